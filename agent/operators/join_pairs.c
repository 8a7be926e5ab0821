#include "agent/operators/join_pairs.h"

join_spec join_spec_new(const stage *owner, join_kind kind, const schema *right,
                        const expr *condition, const uint32_t *output)
{
    const schema *left = &owner->node->input->schema;
    uint32_t width = left->count + right->count;
    schema joined = {ARENA_ARRAY(owner->context->lasting, field, width), width};
    for (uint32_t i = 0; i < width; i++) {
        joined.fields[i] = i < left->count ? left->fields[i] : right->fields[i - left->count];
        joined.fields[i].id = i + 1;
    }
    return (join_spec){kind, condition, output, joined, left->count};
}

uint8_t *join_judge(stage *owner, const join_spec *spec, const batch *pairs)
{
    uint8_t *verdicts = arena_zeroed(stage_memory(owner), pairs->rows);
    if (pairs->rows == 0)
        return verdicts;
    owner->pairs_tried += pairs->rows;
    evaluation outcome = stage_evaluation(owner);
    uint32_t *selected;
    uint32_t count = expr_select(spec->condition, pairs, &outcome, &selected);
    for (uint32_t i = 0; i < count; i++)
        verdicts[selected[i]] = PAIR_JOINED;
    VECTOR_EACH (failure, outcome.failures)
        verdicts[failure->row] = PAIR_FAILED;
    if (outcome.failures.count > 0 && !stage_fail_rows(owner, pairs, &outcome, NULL, NULL))
        return NULL;
    return verdicts;
}

static uint8_t *judge_part(stage *owner, const join_spec *spec, const batch *left, join_part part)
{
    arena *memory = stage_memory(owner);
    batch pairs = {.header = left->header,
                   .schema = &spec->joined,
                   .rows = part.count,
                   .columns = ARENA_ARRAY(memory, column, spec->joined.count),
                   .signs = batch_take_signs(left, part.left_rows, part.count, memory)};
    for (uint32_t i = 0; i < spec->joined.count; i++)
        pairs.columns[i] = i < spec->left_width
                               ? column_take(&left->columns[i], part.left_rows, part.count, memory)
                               : part.right[i - spec->left_width];
    return join_judge(owner, spec, &pairs);
}

/* The rows of the output. A list is NULL where it would name each row of its side once. */
typedef struct {
    uint32_t *left, *right;
    uint32_t count;
} picked_rows;

VECTORISED static bool is_identity(const uint32_t *rows, uint32_t count)
{
    uint32_t differences = 0;
    for (uint32_t i = 0; i < count; i++)
        differences |= rows[i] ^ i;
    return differences == 0;
}

static void settle_until(const join_spec *spec, join_probe *probe, uint32_t end, picked_rows *out)
{
    for (; probe->settled < end; probe->settled++) {
        probe->unmatched += !batch_deletes(probe->left, probe->settled);
        if (spec->kind != JOIN_INNER) {
            out->left[out->count] = probe->settled;
            out->right[out->count++] = ROW_NONE;
        }
    }
}

static picked_rows pick(const join_spec *spec, join_probe *probe, join_part part,
                        const uint8_t *verdicts, arena *memory)
{
    uint32_t rows = probe->left->rows;
    if (!verdicts && part.count == rows && is_identity(part.left_rows, rows)) {
        probe->settled = rows;
        return (picked_rows){.count = rows};
    }
    size_t room = (size_t)part.count + rows - probe->settled;
    picked_rows result = {ARENA_ARRAY(memory, uint32_t, room), ARENA_ARRAY(memory, uint32_t, room),
                          0};
    for (uint32_t i = 0; i < part.count; i++) {
        if (verdicts && verdicts[i] == PAIR_APART)
            continue;
        settle_until(spec, probe, part.left_rows[i], &result);
        probe->settled = part.left_rows[i] + 1;
        result.left[result.count] = part.left_rows[i];
        result.right[result.count] = i;
        result.count += !verdicts || verdicts[i] == PAIR_JOINED;
    }
    if (part.last)
        settle_until(spec, probe, rows, &result);
    if (result.count == rows && is_identity(result.left, rows))
        result.left = NULL;
    if (result.count == part.count && is_identity(result.right, part.count))
        result.right = NULL;
    return result;
}

bool join_emit_part(stage *owner, const join_spec *spec, join_probe *probe, join_part part)
{
    arena *memory = stage_memory(owner);
    const uint8_t *verdicts = NULL;
    if (spec->condition && part.count > 0) {
        verdicts = judge_part(owner, spec, probe->left, part);
        if (!verdicts)
            return false;
    }
    for (uint32_t i = 0; part.matched && i < part.count; i++)
        part.matched[part.right_rows[i]] |= !verdicts || verdicts[i] != PAIR_APART;
    picked_rows picked = pick(spec, probe, part, verdicts, memory);
    batch *result = stage_output_for(owner, probe->left, picked.left, picked.count);
    for (uint32_t i = 0; i < result->schema->count; i++) {
        uint32_t at = spec->output[i];
        bool is_left = at < spec->left_width;
        const column *source =
            is_left ? &probe->left->columns[at] : &part.right[at - spec->left_width];
        const uint32_t *rows = is_left ? picked.left : picked.right;
        if (!rows)
            result->columns[i] = *source;
        else if (is_left || spec->kind == JOIN_INNER)
            result->columns[i] = column_take(source, rows, picked.count, memory);
        else
            result->columns[i] = column_take_or_null(source, rows, picked.count, memory);
    }
    return stage_emit_part(owner, result, part.last);
}
