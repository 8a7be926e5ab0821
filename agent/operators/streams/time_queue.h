/* Holds the rows of one input until its watermark settles their order: by time, then by arrival. */
#pragma once

#include "agent/operators/operator.h"
#include "agent/operators/streams/row_log.h"
#include "agent/operators/streams/time_heap.h"
#include "sql/plan/special/stream_operators.h"

typedef struct {
    stage *owner;
    time_operand time;
    int64_t earliest_us, latest_us; /* the times that it takes */
    int64_t watermark_us;           /* the input's */
    row_log log;
    time_heap stragglers; /* the rows that came after one with a later time */
    int64_t newest_us;
} time_queue;

/* `reach_us` is how much the owner may add to a time, and still have a value of its type. */
void time_queue_init(time_queue *self, stage *owner, const schema *fields, time_operand time,
                     int64_t reach_us);
void time_queue_release(time_queue *self);

/* Takes the rows and the watermark of a push, which are kept as the columns `stored`. A row that
 * is late, or whose time is NULL or infinite, is rejected; a finite plan leaves the latter out
 * without a word. False if there is no room. */
bool time_queue_add(time_queue *self, const batch *rows, const column *stored);

/* No row that is still to be added lies before this. */
static inline int64_t time_queue_horizon(const time_queue *self)
{
    return self->owner->finishing ? TIME_MAX : time_moved(self->watermark_us, -self->time.lag_us);
}

/* Whether it holds a row at or before that time. */
bool time_queue_has(const time_queue *self, int64_t through_us);
/* Takes out the first of those rows, up to BATCH_ROWS. The time is at most the horizon. */
batch *time_queue_take(time_queue *self, int64_t through_us);

void time_queue_save(const time_queue *self, state_writer *out);
void time_queue_load(time_queue *self, state_reader *in);
