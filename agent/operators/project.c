/* PLAN_PROJECT. */
#include "agent/operators/operator.h"

/* Under a filter, only the input columns that are read get copied. `narrow` has those. */
typedef struct {
    stage base;
    schema narrow;
    uint32_t *sources;           /* for each of its columns, the position in the input */
    const expr **narrow_columns; /* the projection, over it */
} project_stage;

static void project_init(stage *base)
{
    project_stage *self = (project_stage *)base;
    arena *memory = base->context->lasting;
    const expr_list *columns = &base->node->project.columns;
    const schema *input = &base->node->input->schema;

    bool *used = arena_zeroed(memory, input->count * sizeof *used);
    VECTOR_EACH (each, *columns)
        expr_mark_columns(*each, used);

    const expr **moved = arena_zeroed(memory, input->count * sizeof *moved);
    self->narrow.fields = ARENA_ARRAY(memory, field, input->count);
    self->sources = ARENA_ARRAY(memory, uint32_t, input->count);
    for (uint32_t i = 0; i < input->count; i++) {
        if (!used[i])
            continue;
        uint32_t at = self->narrow.count++;
        self->narrow.fields[at] = input->fields[i];
        self->sources[at] = i;
        moved[i] = expr_column(at, input->fields[i].type, memory);
    }
    self->narrow_columns = ARENA_ARRAY(memory, const expr *, columns->count);
    for (size_t i = 0; i < columns->count; i++)
        self->narrow_columns[i] = expr_substitute(columns->items[i], moved, memory);
}

static bool emit_result(stage *self, batch *result)
{
    /* A cast that changes no bytes, as from varchar to text, may hand its argument through. */
    for (uint32_t i = 0; i < result->schema->count; i++)
        result->columns[i].type = result->schema->fields[i].type.id;
    return stage_emit(self, result);
}

static bool project_push(stage *self, input_side side, const batch *rows)
{
    (void)side;
    column *columns = stage_evaluate(self, &self->node->project.columns, &rows);
    if (!columns)
        return false;
    batch *result = stage_output_for(self, rows, NULL, rows->rows);
    result->columns = columns;
    return emit_result(self, result);
}

static bool project_push_selected(stage *base, const batch *rows, const uint32_t *selected,
                                  uint32_t count)
{
    project_stage *self = (project_stage *)base;
    arena *memory = stage_memory(base);
    batch narrow = {.header = rows->header,
                    .schema = &self->narrow,
                    .rows = count,
                    .columns = ARENA_ARRAY(memory, column, self->narrow.count)};
    for (uint32_t i = 0; i < self->narrow.count; i++)
        narrow.columns[i] = column_take(&rows->columns[self->sources[i]], selected, count, memory);

    batch *result = stage_output_for(base, rows, selected, count);
    evaluation outcome = stage_evaluation(base);
    for (uint32_t i = 0; i < result->schema->count; i++)
        result->columns[i] = expr_evaluate(self->narrow_columns[i], &narrow, &outcome);
    /* A row that fails is reported with all its columns. */
    if (outcome.failures.count > 0)
        return project_push(base, SIDE_LEFT, batch_take(rows, selected, count, memory));
    return emit_result(base, result);
}

const operator_kind project_operator = {.size = sizeof(project_stage),
                                        .init = project_init,
                                        .push = project_push,
                                        .push_selected = project_push_selected};
