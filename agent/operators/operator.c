#include "agent/operators/operator.h"

batch *stage_output(const stage *self, const batch_header *header, uint32_t rows)
{
    const schema *fields = &self->node->schema;
    batch *result = ARENA_ARRAY(stage_memory(self), batch, 1);
    *result = (batch){.header = *header,
                      .schema = fields,
                      .rows = rows,
                      .columns = ARENA_ARRAY(stage_memory(self), column, fields->count)};
    return result;
}

batch *stage_output_for(const stage *self, const batch *input, const uint32_t *rows, uint32_t count)
{
    batch *result = stage_output(self, &input->header, count);
    if (!rows) {
        result->signs = input->signs;
        result->behind = input->behind;
        return result;
    }
    result->signs = batch_take_signs(input, rows, count, stage_memory(self));
    if (input->behind) {
        result->behind = ARENA_ARRAY(stage_memory(self), int64_t, count);
        for (uint32_t i = 0; i < count; i++)
            result->behind[i] = input->behind[rows[i]];
    }
    return result;
}

static void note_output(stage *self, const batch_header *header, uint32_t rows)
{
    self->rows_given += rows;
    self->watermark_us = MAX(self->watermark_us, header->watermark_us);
}

bool stage_emit(stage *self, const batch *rows)
{
    note_output(self, &rows->header, rows->rows);
    stage *parent = self->parent;
    if (!parent) {
        const pipeline_host *host = &self->context->host;
        return rows->rows == 0 || host->emit(host->context, rows, self->context->call.err);
    }
    if (parent->ended)
        return true;
    ASSERT(!parent->pending);
    bool ok = parent->kind->push(parent, self->side, rows);
    while (ok && parent->pending) {
        ok = parent->kind->resume(parent);
        if (!stage_is_continuous(self))
            break;
    }
    return ok;
}

bool stage_emit_selected(stage *self, const batch *rows, const uint32_t *selected, uint32_t count)
{
    if (count == 0)
        return stage_emit_nothing(self, &rows->header);
    stage *parent = self->parent;
    if (count < rows->rows && parent && parent->kind->push_selected) {
        note_output(self, &rows->header, count);
        return parent->kind->push_selected(parent, rows, selected, count);
    }
    batch result =
        count < rows->rows ? *batch_take(rows, selected, count, stage_memory(self)) : *rows;
    result.schema = &self->node->schema;
    return stage_emit(self, arena_copy(stage_memory(self), &result, sizeof result));
}

bool stage_emit_nothing(stage *self, const batch_header *header)
{
    if (!self->parent || header->watermark_us <= self->watermark_us) {
        note_output(self, header, 0);
        return true;
    }
    batch *empty = batch_new(&self->node->schema, 0, stage_memory(self));
    empty->header = *header;
    return stage_emit(self, empty);
}

const batch *stage_hold(stage *self, const batch *rows, column *columns, uint32_t count)
{
    self->pending = true;
    if (stage_is_continuous(self))
        return rows;
    if (self->held)
        arena_reset(self->held);
    else
        self->held = arena_new();
    for (uint32_t i = 0; i < count; i++)
        columns[i] = column_copy(&columns[i], rows->rows, self->held);
    return batch_copy(rows, self->held);
}

bool stage_emit_part(stage *self, batch *part, bool last)
{
    self->pending = !last;
    if (!last)
        part->header.watermark_us = self->watermark_us;
    return stage_emit(self, self->held ? batch_copy(part, stage_memory(self)) : part);
}

evaluation stage_evaluation(const stage *self)
{
    return (evaluation){.memory = stage_memory(self),
                        .now_us = self->context->call.now_us,
                        .slots = self->context->slots};
}

void stage_reject(stage *self, const batch *rows, uint32_t row, const char *reason)
{
    const pipeline_host *host = &self->context->host;
    if (host->reject && !batch_deletes(rows, row))
        host->reject(host->context, rows, row, reason);
}

bool stage_fail_row(stage *self, const batch *rows, uint32_t row, const error *cause)
{
    if (!self->context->host.reject) {
        *self->context->call.err = *cause;
        return false;
    }
    self->context->statistics.failed_events += !batch_deletes(rows, row);
    stage_reject(self, rows, row, cause->message);
    return true;
}

const error **failures_by_row(const evaluation *outcome, uint32_t rows)
{
    if (outcome->failures.count == 0)
        return NULL;
    const error **causes = arena_zeroed(outcome->memory, rows * sizeof *causes);
    for (size_t i = outcome->failures.count; i-- > 0;)
        causes[outcome->failures.items[i].row] = outcome->failures.items[i].cause;
    return causes;
}

bool stage_fail_rows(stage *self, const batch *rows, const evaluation *outcome, uint32_t **kept,
                     uint32_t *kept_count)
{
    const error **causes = failures_by_row(outcome, rows->rows);
    uint32_t *others = ARENA_ARRAY(stage_memory(self), uint32_t, rows->rows);
    uint32_t count = 0;
    for (uint32_t row = 0; row < rows->rows; row++) {
        if (!causes || !causes[row])
            others[count++] = row;
        else if (!stage_fail_row(self, rows, row, causes[row]))
            return false;
    }
    if (kept) {
        *kept = others;
        *kept_count = count;
    }
    return true;
}

column *stage_evaluate(stage *self, const expr_list *expressions, const batch **rows)
{
    arena *memory = stage_memory(self);
    evaluation outcome = stage_evaluation(self);
    column *results = ARENA_ARRAY(memory, column, expressions->count);
    for (size_t i = 0; i < expressions->count; i++) {
        const expr *expression = expressions->items[i];
        results[i] = (*rows)->rows > 0 ? expr_evaluate(expression, *rows, &outcome)
                                       : column_new(expression->type.id, 0, memory);
    }
    if (outcome.failures.count == 0)
        return results;

    uint32_t *kept, count;
    if (!stage_fail_rows(self, *rows, &outcome, &kept, &count))
        return NULL;
    for (size_t i = 0; i < expressions->count; i++)
        results[i] = column_take(&results[i], kept, count, memory);
    *rows = batch_take(*rows, kept, count, memory);
    return results;
}

bool stage_emit_checked(stage *self, const batch *rows, const evaluation *outcome)
{
    if (outcome->failures.count == 0)
        return stage_emit(self, rows);
    uint32_t *kept, count;
    return stage_fail_rows(self, rows, outcome, &kept, &count) &&
           stage_emit_selected(self, rows, kept, count);
}

schema schema_of_expressions(const expr_list *expressions, arena *memory)
{
    schema result = {ARENA_ARRAY(memory, field, expressions->count), (uint32_t)expressions->count};
    for (uint32_t i = 0; i < result.count; i++)
        result.fields[i] = (field){.id = i + 1, .name = "", .type = expressions->items[i]->type};
    return result;
}
