/* The inside of a partition's dataflows, for the files that wire, schedule and journal them. */
#pragma once

#include "agent/procedures/dataflows.h"
#include "agent/procedures/trigger.h"

typedef VECTOR(trigger *) trigger_list;

/* Of an entry of the journal, which is a trigger's id times 4, plus these. */
enum { JOURNAL_ABORTED = 1, JOURNAL_JOINS = 2 /* the transaction before it */, JOURNAL_FLAGS = 4 };

struct dataflows {
    partition *home;

    /* For the present catalog. */
    library *routines;
    arena *memory;
    trigger_list triggers; /* in the graph's order */
    store *data;

    interpreter running;
    error failure; /* of the last transaction */
    arena *scratch;

    bool is_running;
    bool is_weak;            /* are the transactions whose writes are in the drafts */
    VECTOR(int64_t) journal; /* of those, if they are */
    trigger_list entries;    /* whose items the transaction at hand takes */
    uint64_t kept_up_in_commit;
    int64_t keeps_up_until_us;
    int64_t next_notice_us;
};

/* firing.c: the transaction of `entries`, with the rest of their nested transaction. */

/* Whether it has to run within an ordinary transaction, in a commit of its own. */
bool firing_needs_snapshot(const dataflows *self);
/* Begins it and runs it. The rules' `time_limit_us` is the default, and 0 in recovery. */
bool firing_run(dataflows *self, store_rules rules);
/* Ends it, in an open commit. True if the drafts must be flushed before the next. */
bool firing_commit(dataflows *self);
void firing_abort(dataflows *self);

/* journal.c: in an open commit. */

void journal_add(dataflows *self, bool is_committed);
/* Appends the drafts, after the note that derives them again if they are weak. */
void journal_flush(dataflows *self);
bool journal_has_progress(const dataflows *self);
void journal_note_progress(dataflows *self);
