/* The operator of sql/plan/periods/period_windows.h. A long period comes in parts. */
#include "sql/plan/periods/period_windows.h"

#include "agent/operators/window_grid.h"

enum { OPERAND_START, OPERAND_END, OPERANDS };

typedef struct {
    stage base;
    window_grid grid;
    const batch *rows;
    uint32_t next_row;
    int64_t next_window, end_window; /* of the row before that one */
} windows_stage;

static void windows_init(stage *base)
{
    const period_windows *settings = base->node->special.settings;
    ((windows_stage *)base)->grid =
        window_grid_new(&settings->window, base->node->special.added.fields->type.id);
}

static bool windows_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    windows_stage *self = (windows_stage *)base;
    if (rows->rows == 0)
        return stage_emit_nothing(base, &rows->header);
    self->rows = stage_hold(base, rows, NULL, 0);
    self->next_row = 0;
    return true;
}

static const char *remedy(const windows_stage *self)
{
    const period_windows *settings = self->base.node->special.settings;
    return settings->of_version
               ? arena_printf(stage_memory(&self->base), "bound it with FOR %s FROM a TO b",
                              settings->period_name)
               : "bound it with greatest() and least()";
}

static bool find_windows(windows_stage *self, period span, error *err)
{
    if (span.from_us < self->grid.earliest_us || span.to_us > self->grid.latest_us)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "a period with an open %s is in endlessly many windows; %s",
                         span.to_us > self->grid.latest_us ? "end" : "start", remedy(self));
    const int64_t first = window_grid_locate(&self->grid, span.from_us).first_window;
    const int64_t last = window_grid_locate(&self->grid, span.to_us - 1).last_window;
    const int most = stage_is_continuous(&self->base) ? MAX_CONTINUOUS_WINDOWS_PER_PERIOD
                                                      : MAX_WINDOWS_PER_PERIOD;
    if ((int128)last - first >= most)
        return error_set(err, SQLSTATE_LIMIT,
                         "a period is in more than %d windows; use longer ones, or %s", most,
                         remedy(self));
    self->next_window = first;
    self->end_window = last + 1;
    return true;
}

/* False if the row fails, and that stops the pipeline. */
static bool begin_row(windows_stage *self, uint32_t row)
{
    const column *start = &self->rows->columns[OPERAND_START];
    const column *end = &self->rows->columns[OPERAND_END];
    const period span = {start->ints[row], end->ints[row]};
    if (column_is_null(start, row) || column_is_null(end, row) || period_is_empty(span))
        return true;
    error cause;
    return find_windows(self, span, &cause) || stage_fail_row(&self->base, self->rows, row, &cause);
}

static bool has_more(const windows_stage *self)
{
    return self->next_window < self->end_window || self->next_row < self->rows->rows;
}

static bool windows_resume(stage *base)
{
    windows_stage *self = (windows_stage *)base;
    arena *memory = stage_memory(base);
    const type_id type = base->node->special.added.fields->type.id;
    column starts = column_new(type, BATCH_ROWS, memory),
           ends = column_new(type, BATCH_ROWS, memory);
    uint32_t *picked = ARENA_ARRAY(memory, uint32_t, BATCH_ROWS), count = 0;
    while (count < BATCH_ROWS && has_more(self)) {
        if (self->next_window == self->end_window) {
            if (!begin_row(self, self->next_row++))
                return false;
            continue;
        }
        picked[count] = self->next_row - 1;
        starts.ints[count] = window_grid_start(&self->grid, self->next_window);
        ends.ints[count] = window_grid_end(&self->grid, self->next_window++);
        /* A zone may skip a whole window. */
        count += starts.ints[count] < ends.ints[count];
    }

    batch *result = stage_output_for(base, self->rows, picked, count);
    /* The windows of an old period and of a new one do not pair up as updates. */
    for (uint32_t row = 0; result->signs && row < count; row++)
        result->signs[row] &= SIGN_DELETE;
    column *next = result->columns;
    for (uint32_t i = OPERANDS; i < self->rows->schema->count; i++)
        *next++ = column_take(&self->rows->columns[i], picked, count, memory);
    next[0] = starts;
    next[1] = ends;
    return stage_emit_part(base, result, !has_more(self));
}

const operator_kind period_windows_operator = {.size = sizeof(windows_stage),
                                               .init = windows_init,
                                               .push = windows_push,
                                               .resume = windows_resume};
