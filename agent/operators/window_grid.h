/* The arithmetic of TUMBLE and HOP. Window k starts at k times the slide. Panes are the longest
 * equal stretches of time that no window's edge cuts, and pane k starts at k times their length. */
#pragma once

#include "agent/operators/operator.h"

typedef struct {
    int64_t size_us, slide_us, pane_us;
    int64_t earliest_us, latest_us; /* the times whose windows the type can hold */
} window_grid;

/* A pane, and the windows that cover it. There are none if it lies in a gap between two. */
typedef struct {
    int64_t pane, start_us;
    int64_t first_window, last_window;
} pane_position;

window_grid window_grid_new(const window_spec *spec, type_id time_type);

/* For a time from `earliest_us` to `latest_us`. */
pane_position window_grid_locate(const window_grid *self, int64_t time_us);
/* The first window that does not end at or before a watermark less a delay. INT64_MIN for no
 * watermark, and INT64_MAX for an infinite one. */
int64_t window_grid_first_open(const window_grid *self, int64_t watermark_us, int64_t delay_us);
/* Saturates, at WATERMARK_NONE and TIME_MAX. */
int64_t window_grid_end(const window_grid *self, int64_t window);

static inline bool window_grid_takes(const window_grid *self, const column *times, uint32_t row)
{
    return !column_is_null(times, row) && times->ints[row] >= self->earliest_us &&
           times->ints[row] <= self->latest_us;
}

/* For a row that the grid does not take. A finite plan leaves it out without a word. */
void window_reject_timeless(stage *owner, const batch *rows, uint32_t row, uint32_t time_column);
