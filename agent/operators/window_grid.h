/* The arithmetic of TUMBLE, HOP and CUMULATE. Panes are the longest stretches that no window's edge
 * cuts, and a window is a range of panes. Both are numbered in order, from 0 at the epoch.
 *
 * Over numbers, a "time" counts units of the window's scale. */
#pragma once

#include "agent/operators/operator.h"
#include "base/ruler.h"

/* A pane, and the windows that cover it. */
typedef struct {
    int64_t pane, start_us, end_us;
    int64_t first_window, last_window;
} pane_position;

#define RECENT_PANES 4

typedef struct {
    const window_spec *spec;
    ruler panes;
    ruler periods; /* of CUMULATE, whose window k ends with pane k */
    int64_t slide_panes, size_panes;
    int64_t earliest_us, latest_us; /* the times whose windows the type can hold */
    pane_position recent[RECENT_PANES];
    uint32_t next_recent;
} window_grid;

window_grid window_grid_new(const window_spec *spec, type_id time_type);

/* For a time from `earliest_us` to `latest_us`. */
pane_position window_grid_locate(window_grid *self, int64_t time_us);
/* The first window that does not end at or before a watermark less a delay. INT64_MIN for no
 * watermark, and INT64_MAX for an infinite one. */
int64_t window_grid_first_open(window_grid *self, int64_t watermark_us, int64_t delay_us);
/* The watermark of an output that has given the windows before that one. */
int64_t window_grid_watermark(const window_grid *self, int64_t first_open);

int64_t window_grid_first_window(const window_grid *self, int64_t pane);
int64_t window_grid_first_pane(const window_grid *self, int64_t window);
/* The one after its last. */
int64_t window_grid_end_pane(const window_grid *self, int64_t window);
int64_t window_grid_start(const window_grid *self, int64_t window);
int64_t window_grid_end(const window_grid *self, int64_t window);

static inline bool window_grid_takes(const window_grid *self, const column *times, uint32_t row)
{
    return !column_is_null(times, row) && times->ints[row] >= self->earliest_us &&
           times->ints[row] <= self->latest_us;
}

/* A column's values as times, rounded down. One that is too large, or not a number, is TIME_MAX. */
column window_times_of(const window_spec *spec, const column *values, uint32_t rows, arena *memory);
/* The reverse, for the edges of windows. It may share `times`. */
column window_values_of(const window_spec *spec, type_id type, int64_t *times, uint32_t rows,
                        arena *memory);

/* How far past a window's end the watermark is when an aggregate closes it. */
int64_t window_delay(const plan_node *aggregate);
/* When that is, for one window. */
static inline int64_t window_due_time(int64_t end_us, int64_t delay_us)
{
    return (int64_t)MIN((int128)end_us + delay_us, TIME_MAX);
}

/* What stands for the watermark after a batch, and for its `behind` marks, in an aggregate. */
int64_t window_progress(const plan_node *aggregate, const batch *rows);
const int64_t *window_marks(const plan_node *aggregate, const batch *rows);

/* For a row that the grid does not take. A finite plan leaves it out without a word. */
void window_reject_timeless(stage *owner, const batch *rows, uint32_t row, uint32_t time_column);
/* For a row that has missed its last window, which ends at `end_us`. `cause` leads up to that end.
 */
void window_reject_late(stage *owner, const batch *rows, uint32_t row, const char *cause,
                        int64_t end_us);
