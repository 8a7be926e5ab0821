/* Writes to a CTable with history, and keeps its rows those that are valid now.
 *
 * A write is a batch of edits: rows of the timeline's schema (history_edit()). They give revisions,
 * which are the batches of the timeline's topic, and the table's own changes follow from those.
 * The log has both, so recovery edits nothing.
 *
 * A file that cannot be read or written stops the partition. Functions that send batches through
 * the views reset the scratch arena; from within a view, use commit_queue() instead. */
#pragma once

#include "agent/runtime/partition.h"

/* In an open commit. */

/* The history, ready for edits, with the table brought up to the commit's time. */
history *timeline_open(partition *home, topic *timeline);
/* The system time of the commit's revisions: the partition's, unless this history is past that. */
int64_t timeline_system_time(const partition *home, const topic *timeline);

/* Applies edits, with their periods as they are, and sends what changes through the views. Not for
 * CONFLICT_FAIL. The result has no `revisions`. See history_edit() for `recent_since_us`. */
edit_result timeline_edit(partition *home, topic *timeline, const batch *edits, edit_rules rules,
                          int64_t recent_since_us);
/* The same for upserts and deletes in the schema of the table or of the timeline, whose periods
 * follow the table's options (edits.h). `unchanged` may be NULL. */
edit_result timeline_write(partition *home, topic *timeline, const batch *rows,
                           const bool *unchanged, int64_t recent_since_us);
/* Sends on what history_edit() has made of the edits, which may be NULL, and settles it. */
void timeline_append(partition *home, topic *timeline, const batch *edits, const batch *revisions);

/* "Replace all contents" within a period: the keys that are not edited between these two calls are
 * cleared from it. */
void timeline_begin_replacing(partition *home, topic *timeline, period valid);
void timeline_end_replacing(partition *home, topic *timeline);

/* For a ttl: ends the versions that the table has for the keys of these rows. */
void timeline_expire(partition *home, topic *timeline, const batch *rows);

/* For commit_drain(): edits for a timeline, or a view's changes for a table with history. */
void timeline_take(partition *home, topic *target, const batch *rows);
/* For recovery. */
bool timeline_replay(partition *home, topic *timeline, const batch *revisions, error *err);

/* Between commits. */

/* What now() is for a statement: every table holds the rows that are valid at this time, and no
 * commit is to come at or before it. */
int64_t timelines_now(partition *home);
/* The same, unless it would take a commit. */
bool timelines_try_now(partition *home, int64_t *now_us);
/* Starts and ends the rows that are due. Returns the wall time at which to call again. */
int64_t timelines_step(partition *home);
