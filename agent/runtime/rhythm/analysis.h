/* A RHYTHM view that runs in this partition. It has no pipeline: it hears its inputs' revisions,
 * and computes the intervals that they touch as finite queries, between commits.
 *
 * What it hears gathers in rounds. A round reads each history as of the last revision that it
 * heard, so its intervals agree with each other however long they take, while later revisions wait
 * in the next round. Writes share a round; each import has its own, and gives it its system time.
 *
 * Recovery hears the revisions again, and notes tell it where rounds began and how far they came.
 */
#pragma once

#include "agent/runtime/peers.h"

/* The partition must have the topics of all its inputs. */
analysis *analysis_new(partition *home, topic *output);
void analysis_destroy(analysis **self);

/* NULL if there is none. */
analysis *partition_analysis(const partition *home, uint64_t id);
/* Makes a partition's analyses match its catalog: before its topics go, and after they come. */
void analyses_drop(partition *home);
void analyses_add(partition *home);

/* In the commit that made the batch, whatever topic it is of. */
void analyses_hear(const topic *source, const batch *rows);
/* Between commits: about a millisecond of work. Returns a deadline. */
int64_t analyses_step(partition *home, const peers *cluster);
/* Gives up the queries that are under way, before `cluster` goes. */
void analyses_halt(partition *home);

/* Whether it has filled in the past, and its results follow from that topic's events before `seq`.
 * It has reached any topic that it does not read. */
bool analysis_has_reached(const analysis *self, uint64_t topic_id, uint64_t seq);

typedef struct {
    const char *name;
    const error *failure; /* NULL unless it cannot run at all */
    uint64_t lag_events;  /* heard, and not yet in its results */
    uint64_t pending_intervals, computed_intervals, failed_intervals;
    uint64_t skipped_intervals; /* in gaps that are longer than max_gap */
    const char *trouble;        /* why an interval last failed; NULL if none is failed now */
    size_t state_bytes;
} analysis_stats;

analysis_stats analysis_statistics(const analysis *self);

/* For RECORD_RHYTHM. */
bool analysis_apply_note(partition *home, map_reader *note);
void analyses_save(const partition *home, state_writer *out);
void analyses_load(partition *home, state_reader *in);
