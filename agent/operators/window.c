/* PLAN_WINDOW: repeats each row for each of its windows. Nothing closes here, so nothing is late:
 * rows keep their `behind` marks for whatever reads them. */
#include "agent/operators/window_grid.h"

typedef struct {
    stage base;
    window_grid grid;
    pane_position position; /* of the last row, since the next is likely to share it */
    bool positioned;
    const batch *rows;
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
    self->rows = stage_hold(base, rows, NULL, 0);
    self->next_row = 0;
    return true;
}

static const pane_position *locate(window_stage *self, int64_t time_us)
{
    uint64_t offset_us = (uint64_t)time_us - (uint64_t)self->position.start_us;
    if (!self->positioned || offset_us >= (uint64_t)self->grid.pane_us)
        self->position = window_grid_locate(&self->grid, time_us);
    self->positioned = true;
    return &self->position;
}

/* Lists the next rows of the output, with the starts of their windows. */
static uint32_t expand(window_stage *self, uint32_t room, uint32_t *picked, int64_t *starts)
{
    uint32_t time_column = self->base.node->window.time_column, count = 0;
    const column *times = &self->rows->columns[time_column];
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
            starts[count++] = window * self->grid.slide_us;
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
    int64_t per_row = MIN((self->grid.size_us - 1) / self->grid.slide_us + 1, BATCH_ROWS);
    uint32_t room = (uint32_t)MIN(left * per_row, MAX(left, BATCH_ROWS));

    uint32_t *picked = ARENA_ARRAY(memory, uint32_t, room);
    column starts = column_new(fields->fields[width].type.id, room, memory);
    column ends = column_new(fields->fields[width + 1].type.id, room, memory);
    uint32_t count = expand(self, room, picked, starts.ints);
    for (uint32_t i = 0; i < count; i++)
        ends.ints[i] = starts.ints[i] + self->grid.size_us;

    bool one_to_one = per_row == 1 && count == rows->rows;
    batch *result = stage_output_for(base, rows, one_to_one ? NULL : picked, count);
    for (uint32_t i = 0; i < width; i++)
        result->columns[i] =
            one_to_one ? rows->columns[i] : column_take(&rows->columns[i], picked, count, memory);
    result->columns[width] = starts;
    result->columns[width + 1] = ends;
    return stage_emit_part(base, result, self->next_row == rows->rows);
}

const operator_kind window_operator = {.size = sizeof(window_stage),
                                       .init = window_init,
                                       .push = window_push,
                                       .resume = window_resume};
