/* A trigger on a stream or a CTable, in the partition that runs it.
 *
 * It takes its source's rows as a view does, and so from any agent, exactly once, and from the log
 * if it has fallen behind. They wait in its inbox until dataflows.h runs it for them. */
#pragma once

#include "agent/procedures/inbox.h"
#include "agent/runtime/view.h"
#include "sql/procedure/graph.h"

struct trigger {
    view *intake;
    topic *source;
    graph_node node;              /* for the present catalog */
    VECTOR(trigger *) successors; /* the same: those here whose source it writes, also by views */
    bool keeps_up;                /* the same: a stream that goes a row at a time leads to it */
    inbox waiting;
    uint64_t handed; /* rows that it has from a draft, and that have yet to be appended */
    uint64_t committed, aborted;
    bool is_full;  /* it takes no more of a stream, which keeps the events meanwhile */
    bool has_news; /* for the next note of progress */

    /* In the transaction at hand. */
    uint64_t fired;
    bool took_draft; /* from an earlier part of its nested transaction */

    /* As of the last dataflows_step(). */
    bool can_run;
    error obstacle; /* why not; SQLSTATE_UNAVAILABLE if that will pass by itself */
};

trigger *trigger_new(view *intake, topic *source);
void trigger_destroy(trigger **self);

static inline const char *trigger_name(const trigger *self)
{
    return self->intake->definition->name;
}

bool trigger_writes(const trigger *self, const topic *target);

/* Takes a batch of its source. */
void trigger_receive(trigger *self, const batch *rows);
/* Takes the rows that one transaction has written to its source, ahead of their batch. */
void trigger_hand(trigger *self, const batch *rows, row_range some, arena *scratch);
/* Takes the rows that its CTable has, as inserts. */
void trigger_start(trigger *self);
/* The time at which silence ends the last batch of a batch_column, or TIME_MAX. */
int64_t trigger_wake_time(const trigger *self);

/* Whether it has run for all that it can of the events before `seq`, once it has taken them. */
bool trigger_has_reached(const trigger *self, uint64_t seq);
uint64_t trigger_backlog(const trigger *self);

/* Whether what its action uses is ready for it. It may commit. */
bool trigger_check(trigger *self, error *obstacle);
/* What `is_full` should be. */
bool trigger_overflows(const trigger *self);

void trigger_save(const trigger *self, state_writer *out);
void trigger_load(trigger *self, state_reader *in);
