#include "agent/operators/over/over_io.h"

#include "agent/operators/cells.h"
#include "base/value_text.h"

static schema result_fields(const plan_node *node)
{
    const over_settings *settings = over_settings_of(node);
    return (schema){node->special.added.fields + settings->copies.count, settings->calls.count};
}

void over_keys_init(const stage *owner, key_table *keys)
{
    const plan_node *node = owner->node;
    key_table_init(keys,
                   &(schema){node->input->schema.fields, over_settings_of(node)->partition_keys},
                   stage_meter(owner));
}

void over_packing_init(const stage *owner, packing *shape, uint32_t inputs, bool with_results)
{
    const plan_node *node = owner->node;
    schema results = with_results ? result_fields(node) : (schema){0};
    arena *lasting = owner->context->lasting;
    /* An operand is often also a carried column. */
    uint32_t *sources = row_numbers(0, inputs, lasting);
    for (uint32_t i = 0; node->input->kind == PLAN_PROJECT && i < inputs; i++) {
        const expr **columns = node->input->project.columns.items;
        for (uint32_t earlier = MIN(i, node->special.sides[0].operands); earlier-- > 0;)
            if (expr_equal(columns[earlier], columns[i]))
                sources[i] = earlier;
    }
    packing_init(shape, &(schema){node->input->schema.fields, inputs}, sources, &results, lasting,
                 stage_meter(owner));
    shape->order = over_settings_of(node)->order;
    shape->ties_by_contents = node->input->retracts;
}

int64_t over_tag(const packing *shape, int64_t arrivals)
{
    if (shape->order.count == 0 || !shape->order.items[0].descending)
        return arrivals;
    return type_is_timestamp(shape->fields[shape->order.items[0].column].type) ? -arrivals
                                                                               : arrivals;
}

static void reject_row(stage *owner, const batch *rows, uint32_t row, uint32_t time_column)
{
    const column *times = &rows->columns[time_column];
    const char *name = owner->node->input->schema.fields[time_column].name;
    buffer reason = {0};
    if (column_is_null(times, row)) {
        owner->context->statistics.failed_events++;
        buffer_printf(&reason, "the row has no place in its window, because \"%s\" is NULL", name);
    } else {
        owner->context->statistics.late_events++;
        buffer_printf(&reason, "the row is late: the watermark had passed its \"%s\", ", name);
        value_format(times->type, &(value){.as_int = times->ints[row]}, &reason);
    }
    stage_reject(owner, rows, row, buffer_string(&reason));
    buffer_free(&reason);
}

const batch *over_reject_late(stage *owner, const batch *rows, const closing_key *times,
                              size_t count, int64_t watermark_us)
{
    if (count == 0)
        return rows;
    uint32_t *kept = ARENA_ARRAY(stage_memory(owner), uint32_t, rows->rows), kept_count = 0;
    for (uint32_t row = 0; row < rows->rows; row++) {
        const int64_t met_us = rows->behind ? MAX(rows->behind[row], watermark_us) : watermark_us;
        const closing_key *key = times;
        for (; key < times + count; key++) {
            const column *time = &rows->columns[key->operand];
            if (column_is_null(time, row) ||
                (time_plus(time->ints[row], key->delay_us) <= met_us && met_us != WATERMARK_NONE))
                break;
        }
        if (key < times + count)
            reject_row(owner, rows, row, key->operand);
        else
            kept[kept_count++] = row;
    }
    return kept_count == rows->rows ? rows
                                    : batch_take(rows, kept, kept_count, stage_memory(owner));
}

batch *over_output_of(stage *owner, const packing *shape, packed_row *const *rows, uint32_t count,
                      const batch_header *header)
{
    batch *output = stage_output(owner, header, count);
    column *next = output->columns;
    for (uint32_t i = owner->node->special.sides[0].operands; i < shape->inputs; i++)
        *next++ = packed_take(shape, rows, count, i, stage_memory(owner));
    VECTOR_EACH (operand, over_settings_of(owner->node)->copies)
        *next++ = packed_take(shape, rows, count, *operand, stage_memory(owner));
    return output;
}

answers answers_new(const stage *owner, uint32_t capacity)
{
    arena *memory = stage_memory(owner);
    const schema fields = result_fields(owner->node);
    answers made = {.rows = ARENA_ARRAY(memory, packed_row *, capacity),
                    .results = ARENA_ARRAY(memory, column, fields.count),
                    .capacity = capacity,
                    .outcome = stage_evaluation(owner)};
    for (uint32_t i = 0; i < fields.count; i++)
        made.results[i] = column_new(fields.fields[i].type.id, capacity, memory);
    return made;
}

void answers_add(answers *self, frame_program *program, frame_cursor *cursor,
                 const ordered_rows *rows)
{
    arena *memory = self->outcome.memory;
    const uint32_t at = self->count++;
    self->rows[at] = ordered_at(rows, cursor->next);
    if (!frame_cursor_step(program, cursor, rows, memory))
        ARENA_PUSH(memory, self->outcome.failures,
                   (row_failure){at, arena_copy(memory, &program->failure, sizeof(error))});
    for (uint32_t i = 0; i < program->count; i++) {
        column *target = &self->results[i];
        const value *result = &program->results[i];
        if (result->is_null) {
            cell_set_null(target, at, self->capacity, memory);
        } else if (type_layout(target->type) == LAYOUT_STRING) {
            slice text = string_slice(&result->as_string);
            target->strings[at] = string_copy(text.data, text.size, memory);
        } else {
            cell_copy(cell_at(target, at), &result->as_bool, type_width(target->type));
        }
    }
}

bool answers_emit(answers *self, stage *owner, batch *output)
{
    if (self->count == 0)
        return stage_emit_nothing(owner, &output->header);
    const uint32_t count = result_fields(owner->node).count;
    for (uint32_t i = 0; i < count; i++)
        output->columns[output->schema->count - count + i] = self->results[i];
    return stage_emit_checked(owner, output, &self->outcome);
}

static void *regrown(void *items, size_t count, size_t capacity, size_t item_bytes, arena *memory)
{
    void *block = arena_alloc(memory, capacity * item_bytes);
    return count ? memcpy(block, items, count * item_bytes) : block;
}

void row_changes_reserve(row_changes *self, size_t more, arena *memory)
{
    if (self->count + more <= self->capacity)
        return;
    self->capacity = 2 * self->count + more;
    self->rows = regrown(self->rows, self->count, self->capacity, sizeof(packed_row *), memory);
    self->signs = regrown(self->signs, self->count, self->capacity, sizeof *self->signs, memory);
    self->numbers =
        regrown(self->numbers, self->count, self->capacity, sizeof *self->numbers, memory);
}

bool row_changes_emit(const row_changes *self, stage *owner, const packing *shape,
                      const batch_header *header)
{
    const uint32_t results = result_fields(owner->node).count;
    for (size_t first = 0, count; first < self->count; first += count) {
        /* A little over the usual size, so that few pushes are answered in two parts. */
        count = MIN(self->count - first, 2 * (size_t)BATCH_ROWS);
        count += self->signs[first + count - 1] == SIGN_UPDATE_OLD;
        batch *output = over_output_of(owner, shape, self->rows + first, count, header);
        output->header.watermark_us = WATERMARK_NONE;
        uint8_t any_sign = 0;
        for (size_t i = 0; i < count; i++)
            any_sign |= self->signs[first + i];
        output->signs = any_sign ? self->signs + first : NULL;
        for (uint32_t i = 0; i < results; i++)
            output->columns[output->schema->count - results + i] =
                shape->count > shape->inputs
                    ? packed_take(shape, self->rows + first, count, shape->inputs + i,
                                  stage_memory(owner))
                    : (column){.type = TYPE_BIGINT, .ints = self->numbers + first};
        if (!stage_emit(owner, output))
            return false;
    }
    return true;
}
