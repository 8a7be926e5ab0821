/* PLAN_LOOKUP with a summary. Each row asks a question of the table, and rows of a batch that ask
 * the same one share its answer. It keeps nothing from one push to the next. */
#include "agent/operators/aggregation.h"
#include "agent/operators/cells.h"
#include "agent/operators/lookup_layer.h"

typedef struct {
    stage base;
    const lookup_summary *summary;
    const schema *table_fields;
    ctable_index *index;
    schema key_fields;
    uint32_t left_width, width; /* of the input, and of the joined row */
    bool *is_read;              /* for each joined column, by anything but the keys */
    bool shares;                /* whether the keys are all of a question */

    /* The calls, grouped by the number of the question. */
    plan_node grouping;
    stage grouping_stage;
    aggregation work;
    arena *part_memory;
} summary_stage;

/* Joined rows, with only the columns that are read. */
typedef struct {
    batch rows;
    uint32_t *questions;
    column *order; /* the summary's order values, once they are known */
} pair_batch;

typedef struct {
    const pair_batch *pairs;
    uint32_t row;
} first_match;

/* One push. */
typedef struct {
    summary_stage *owner;
    const batch *rows;
    uint32_t count; /* of questions */
    group_set *answers;
    const error **causes; /* for each question, why it failed; or NULL */
    first_match *firsts;
    VECTOR(pair_batch *) candidates; /* what `firsts` points into */
} inquiry;

static void summary_init(stage *base)
{
    summary_stage *self = (summary_stage *)base;
    const plan_node *node = base->node;
    arena *lasting = base->context->lasting;
    self->summary = node->lookup.summary;
    self->table_fields = &base->context->plan->inputs.items[node->lookup.input].schema;
    self->index =
        ctable_index_acquire(base->context->bindings[node->lookup.input].table, node->lookup.index);
    self->key_fields = schema_of_expressions(&node->lookup.keys, lasting);
    self->left_width = node->input->schema.count;
    self->width = self->left_width + self->table_fields->count;
    self->part_memory = arena_new();

    /* The key is never evaluated; accumulate() supplies its column. */
    self->grouping = *self->summary->aggregate;
    self->grouping.aggregate.keys = (expr_list){0};
    ARENA_PUSH(lasting, self->grouping.aggregate.keys,
               expr_slot(UINT32_MAX, TYPE(TYPE_BIGINT), lasting));
    self->grouping_stage = (stage){.node = &self->grouping, .context = base->context};
    aggregation_init(&self->work, &self->grouping_stage);

    self->is_read = arena_zeroed(lasting, self->width);
    if (node->lookup.condition)
        expr_mark_columns(node->lookup.condition, self->is_read);
    VECTOR_EACH (each, self->work.inputs)
        expr_mark_columns(*each, self->is_read);
    VECTOR_EACH (each, self->summary->order_values)
        expr_mark_columns(*each, self->is_read);
    self->shares = !memchr(self->is_read, true, self->left_width);
}

static void summary_release(stage *base)
{
    summary_stage *self = (summary_stage *)base;
    ctable_index_release(&self->index);
    arena_destroy(&self->part_memory);
}

static column number_column(const uint32_t *numbers, uint32_t count, arena *memory)
{
    column result = column_new(TYPE_BIGINT, count, memory);
    for (uint32_t i = 0; i < count; i++)
        result.ints[i] = numbers[i];
    return result;
}

static evaluation part_evaluation(const inquiry *self)
{
    evaluation outcome = stage_evaluation(&self->owner->base);
    outcome.memory = self->owner->part_memory;
    return outcome;
}

/* A question fails as its earliest pair did, wherever the parts were cut. */
static void note_failures(inquiry *self, const evaluation *outcome, const uint32_t *questions,
                          uint32_t count)
{
    arena *memory = stage_memory(&self->owner->base);
    const error **causes = failures_by_row(outcome, count);
    if (causes && !self->causes)
        self->causes = arena_zeroed(memory, self->count * sizeof(const error *));
    for (uint32_t i = 0; causes && i < count; i++)
        if (causes[i] && !self->causes[questions[i]])
            self->causes[questions[i]] = arena_copy(memory, causes[i], sizeof(error));
}

static pair_batch take_pairs(const inquiry *self, const pair_batch *pairs, const uint32_t *rows,
                             uint32_t count, arena *memory)
{
    const summary_stage *owner = self->owner;
    pair_batch taken = {
        .rows = {.rows = count, .columns = ARENA_ARRAY(memory, column, owner->width)},
        .questions = ARENA_ARRAY(memory, uint32_t, count)};
    for (uint32_t i = 0; i < owner->width; i++)
        if (owner->is_read[i])
            taken.rows.columns[i] = column_take(&pairs->rows.columns[i], rows, count, memory);
    for (uint32_t i = 0; i < count; i++)
        taken.questions[i] = pairs->questions[rows[i]];
    return taken;
}

/* The matches that meet the condition. */
static pair_batch pairs_of(inquiry *self, const ctable_matches *matches)
{
    const summary_stage *owner = self->owner;
    arena *memory = owner->part_memory;
    uint32_t count = matches->rows->rows;
    column *columns = ARENA_ARRAY(memory, column, owner->width);
    for (uint32_t i = 0; i < owner->width; i++) {
        if (i >= owner->left_width)
            columns[i] = matches->rows->columns[i - owner->left_width];
        else if (owner->is_read[i])
            columns[i] = column_take(&self->rows->columns[i], matches->key_rows, count, memory);
    }
    pair_batch pairs = {{.rows = count, .columns = columns}, matches->key_rows, NULL};
    const expr *condition = owner->base.node->lookup.condition;
    if (!condition || count == 0)
        return pairs;
    evaluation outcome = part_evaluation(self);
    uint32_t *selected, kept = expr_select(condition, &pairs.rows, &outcome, &selected);
    note_failures(self, &outcome, pairs.questions, count);
    return kept == count ? pairs : take_pairs(self, &pairs, selected, kept, memory);
}

/* A column for each expression from `first` on. */
static column *evaluate_pairs(inquiry *self, const pair_batch *pairs, expr_list items, size_t first)
{
    evaluation outcome = part_evaluation(self);
    column *columns = ARENA_ARRAY(outcome.memory, column, items.count);
    for (size_t i = first; i < items.count; i++)
        columns[i] = expr_evaluate(items.items[i], &pairs->rows, &outcome);
    note_failures(self, &outcome, pairs->questions, pairs->rows.rows);
    return columns;
}

static void accumulate(inquiry *self, const pair_batch *pairs)
{
    const aggregation *work = &self->owner->work;
    arena *memory = self->owner->part_memory;
    batch evaluated = {.schema = &work->input_fields,
                       .rows = pairs->rows.rows,
                       .columns = evaluate_pairs(self, pairs, work->inputs, 1)};
    evaluated.columns[0] = number_column(pairs->questions, evaluated.rows, memory);
    const batch *sound = &evaluated;
    uint32_t *questions = pairs->questions;
    if (self->causes) {
        uint32_t *rows = ARENA_ARRAY(memory, uint32_t, evaluated.rows), count = 0;
        questions = ARENA_ARRAY(memory, uint32_t, evaluated.rows);
        for (uint32_t i = 0; i < evaluated.rows; i++) {
            rows[count] = i;
            questions[count] = pairs->questions[i];
            count += !self->causes[pairs->questions[i]];
        }
        sound = batch_take(&evaluated, rows, count, memory);
    }
    if (sound->rows > 0)
        group_set_accumulate(self->answers, sound, questions, memory);
}

/* Copies the listed pairs, with their order values, out of the part's memory. */
static void keep_candidates(inquiry *self, const pair_batch *pairs, const uint32_t *rows,
                            uint32_t count)
{
    const summary_stage *owner = self->owner;
    arena *memory = stage_memory(&owner->base);
    pair_batch *kept = ARENA_NEW(memory, pair_batch);
    *kept = take_pairs(self, pairs, rows, count, memory);
    for (uint32_t i = 0; i < owner->width; i++)
        if (owner->is_read[i])
            kept->rows.columns[i] = column_copy(&kept->rows.columns[i], count, memory);
    kept->order = ARENA_ARRAY(memory, column, owner->summary->order.count);
    for (size_t i = 0; i < owner->summary->order.count; i++) {
        column taken = column_take(&pairs->order[i], rows, count, owner->part_memory);
        kept->order[i] = column_copy(&taken, count, memory);
    }
    for (uint32_t i = 0; i < count; i++)
        self->firsts[kept->questions[i]] = (first_match){kept, i};
    ARENA_PUSH(memory, self->candidates, kept);
}

static void choose_firsts(inquiry *self, pair_batch *pairs)
{
    const lookup_summary *summary = self->owner->summary;
    pairs->order = evaluate_pairs(self, pairs, summary->order_values, 0);
    uint32_t *best = ARENA_ARRAY(self->owner->part_memory, uint32_t, pairs->rows.rows), count = 0;
    for (uint32_t row = 0; row < pairs->rows.rows; row++) {
        uint32_t question = pairs->questions[row];
        first_match *first = &self->firsts[question];
        if ((self->causes && self->causes[question]) ||
            (first->pairs &&
             rows_order(&summary->order, pairs->order, row, first->pairs->order, first->row) >= 0))
            continue;
        count += first->pairs != pairs;
        best[count - 1] = row;
        *first = (first_match){pairs, row};
    }
    if (count > 0)
        keep_candidates(self, pairs, best, count);
}

static void accumulate_firsts(inquiry *self)
{
    arena *memory = self->owner->part_memory;
    VECTOR_EACH (each, self->candidates) {
        const pair_batch *pairs = *each;
        uint32_t *rows = ARENA_ARRAY(memory, uint32_t, pairs->rows.rows), count = 0;
        for (uint32_t row = 0; row < pairs->rows.rows; row++)
            if (self->firsts[pairs->questions[row]].pairs == pairs)
                rows[count++] = row;
        pair_batch firsts = take_pairs(self, pairs, rows, count, memory);
        if (count > 0)
            accumulate(self, &firsts);
        arena_reset(memory);
    }
}

/* A column for each call, with a row for each question. */
static column *answer(inquiry *self, const column *keys)
{
    summary_stage *owner = self->owner;
    stage *base = &owner->base;
    arena *memory = stage_memory(base);
    const uint32_t *questions = row_numbers(0, self->count, memory);
    column numbers = number_column(questions, self->count, memory);
    self->answers = group_set_new(&owner->work.spec);
    key_table_resolve(&self->answers->table, &numbers, self->count, memory);
    if (owner->summary->first_only)
        self->firsts = arena_zeroed(memory, self->count * sizeof *self->firsts);

    const input_binding *binding = &base->context->bindings[base->node->lookup.input];
    ctable_probe search = {.snapshot = binding->snapshot, .keys = keys, .key_rows = self->count};
    ctable_matches matches;
    while (binding_probe(binding, owner->index, &search, owner->table_fields, owner->part_memory,
                         &matches)) {
        pair_batch pairs = pairs_of(self, &matches);
        if (pairs.rows.rows > 0 && self->firsts)
            choose_firsts(self, &pairs);
        else if (pairs.rows.rows > 0)
            accumulate(self, &pairs);
        arena_reset(owner->part_memory);
    }
    accumulate_firsts(self);

    evaluation outcome = stage_evaluation(base);
    column *results = ARENA_ARRAY(memory, column, owner->work.spec.call_count);
    group_set_results(self->answers, questions, self->count, results, &outcome);
    note_failures(self, &outcome, questions, self->count);
    group_set_destroy(&self->answers);
    return results;
}

/* Row i asked `questions[i]`, or question i if the list is NULL. */
static bool emit_answers(const inquiry *self, const column *results, const uint32_t *questions)
{
    stage *base = &self->owner->base;
    arena *memory = stage_memory(base);
    const batch *rows = self->rows;
    batch *output = stage_output_for(base, rows, NULL, rows->rows);
    for (uint32_t i = 0; i < output->schema->count; i++) {
        uint32_t at = base->node->lookup.output[i], left_width = self->owner->left_width;
        const column *source = at < left_width ? &rows->columns[at] : &results[at - left_width];
        output->columns[i] = at < left_width || !questions
                                 ? *source
                                 : column_take(source, questions, rows->rows, memory);
    }
    if (!self->causes)
        return stage_emit(base, output);
    uint32_t *kept = ARENA_ARRAY(memory, uint32_t, rows->rows), count = 0;
    for (uint32_t row = 0; row < rows->rows; row++) {
        const error *cause = self->causes[questions ? questions[row] : row];
        if (!cause)
            kept[count++] = row;
        else if (!stage_fail_row(base, rows, row, cause))
            return false;
    }
    return stage_emit_selected(base, output, kept, count);
}

static bool summary_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    summary_stage *self = (summary_stage *)base;
    const column *keys = stage_evaluate(base, &base->node->lookup.keys, &rows);
    if (!keys)
        return false;
    if (rows->rows == 0)
        return stage_emit_nothing(base, &rows->header);
    inquiry asked = {.owner = self, .rows = rows, .count = rows->rows};
    if (!self->shares)
        return emit_answers(&asked, answer(&asked, keys), NULL);

    key_table distinct;
    key_table_init(&distinct, &self->key_fields, stage_meter(base));
    const uint32_t *questions = key_table_resolve(&distinct, keys, rows->rows, stage_memory(base));
    asked.count = key_table_count(&distinct);
    const column *results = answer(&asked, distinct.keys.columns);
    key_table_release(&distinct);
    return emit_answers(&asked, results, questions);
}

const operator_kind lookup_summary_operator = {.size = sizeof(summary_stage),
                                               .init = summary_init,
                                               .release = summary_release,
                                               .push = summary_push};
