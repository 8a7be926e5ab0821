/* PLAN_WINDOW: repeats each row for each of its windows. Nothing closes here, so nothing is late:
 * rows keep their `behind` marks for whatever reads them. */
#include "agent/operators/window_grid.h"

typedef struct {
    stage base;
    window_grid grid;
    pane_position position;   /* of the last row, since the next is likely to share it */
    int64_t start_us, end_us; /* of the first window of that pane */
    const batch *rows;
    column times; /* of those rows */
    uint32_t next_row;
    int64_t windows_given; /* of that row */
} window_stage;

static void window_init(stage *base)
{
    const window_spec *spec = &base->node->window;
    type_id time_type = base->node->input->schema.fields[spec->time_column].type.id;
    ((window_stage *)base)->grid = window_grid_new(spec, time_type);
}

static bool window_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    window_stage *self = (window_stage *)base;
    if (rows->rows == 0)
        return stage_emit_nothing(base, &rows->header);
    const window_spec *spec = &base->node->window;
    self->times =
        window_times_of(spec, &rows->columns[spec->time_column], rows->rows, stage_memory(base));
    self->rows = stage_hold(base, rows, &self->times, 1);
    self->next_row = 0;
    return true;
}

static const pane_position *locate(window_stage *self, int64_t time_us)
{
    if (time_us < self->position.start_us || time_us >= self->position.end_us) {
        self->position = window_grid_locate(&self->grid, time_us);
        self->start_us = window_grid_start(&self->grid, self->position.first_window);
        self->end_us = window_grid_end(&self->grid, self->position.first_window);
    }
    return &self->position;
}

/* Lists the next rows of the output, with the edges of their windows. */
static uint32_t expand(window_stage *self, uint32_t room, uint32_t *picked, int64_t *starts,
                       int64_t *ends)
{
    uint32_t time_column = self->base.node->window.time_column, count = 0;
    const column *times = &self->times;
    for (; self->next_row < self->rows->rows; self->next_row++, self->windows_given = 0) {
        uint32_t row = self->next_row;
        if (!window_grid_takes(&self->grid, times, row)) {
            window_reject_timeless(&self->base, self->rows, row, time_column);
            continue;
        }
        const pane_position *position = locate(self, times->ints[row]);
        for (int64_t window = position->first_window + self->windows_given;
             window <= position->last_window; window++, self->windows_given++) {
            if (count == room)
                return count;
            picked[count] = row;
            bool known = window == position->first_window;
            starts[count] = known ? self->start_us : window_grid_start(&self->grid, window);
            ends[count++] = known ? self->end_us : window_grid_end(&self->grid, window);
        }
    }
    return count;
}

static bool window_resume(stage *base)
{
    window_stage *self = (window_stage *)base;
    arena *memory = stage_memory(base);
    const batch *rows = self->rows;
    const schema *fields = &base->node->schema;
    uint32_t width = fields->count - 2, left = rows->rows - self->next_row;
    const window_spec *spec = &base->node->window;
    int64_t per_row = MIN((spec->size_us - 1) / spec->slide_us + 1, BATCH_ROWS);
    uint32_t room = (uint32_t)MIN(left * per_row, MAX(left, BATCH_ROWS));

    uint32_t *picked = ARENA_ARRAY(memory, uint32_t, room);
    int64_t *starts = ARENA_ARRAY(memory, int64_t, room),
            *ends = ARENA_ARRAY(memory, int64_t, room);
    uint32_t count = expand(self, room, picked, starts, ends);

    bool one_to_one = window_tumbles(spec) && count == rows->rows;
    batch *result = stage_output_for(base, rows, one_to_one ? NULL : picked, count);
    for (uint32_t i = 0; i < width; i++)
        result->columns[i] =
            one_to_one ? rows->columns[i] : column_take(&rows->columns[i], picked, count, memory);
    type_id type = fields->fields[width].type.id;
    result->columns[width] = window_values_of(spec, type, starts, count, memory);
    result->columns[width + 1] = window_values_of(spec, type, ends, count, memory);
    return stage_emit_part(base, result, self->next_row == rows->rows);
}

const operator_kind window_operator = {.size = sizeof(window_stage),
                                       .init = window_init,
                                       .push = window_push,
                                       .resume = window_resume};
