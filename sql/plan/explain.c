#include <inttypes.h>

#include "base/sharding.h"
#include "base/value_text.h"
#include "sql/plan/aggregates.h"
#include "sql/plan/history/bounds.h"
#include "sql/plan/nodes.h"
#include "sql/plan/shards/exchange.h"

typedef struct {
    const plan *source;
    plan_annotator *describe;
    void *context;
    arena *memory;
    buffer line;
} explainer;

static void say(explainer *self, const char *text)
{
    buffer_append_string(&self->line, text);
}

/* Goes before the item of a list with that number. */
static void separate(explainer *self, size_t at, const char *opening)
{
    say(self, at == 0 ? opening : ", ");
}

static void say_expr(explainer *self, const char *before, const expr *item, const schema *input)
{
    if (!item)
        return;
    say(self, before);
    expr_format(item, input, &self->line);
}

static void say_columns(explainer *self, const schema *fields)
{
    for (uint32_t i = 0; i < fields->count; i++) {
        separate(self, i, ": ");
        say(self, fields->fields[i].name);
    }
}

static void say_interval(explainer *self, const char *before, int64_t length_us)
{
    value span = {.as_interval = {.micros = length_us % DAY_US, .days = length_us / DAY_US}};
    say(self, before);
    value_format(TYPE_INTERVAL, &span, &self->line);
}

static void say_window(explainer *self, const window_spec *window, const schema *input)
{
    say(self, " ");
    window_format(window, &input->fields[window->time_column], &self->line);
}

static void say_order(explainer *self, const char *opening, sort_key_list order,
                      const schema *input)
{
    for (size_t i = 0; i < order.count; i++) {
        const sort_key *key = &order.items[i];
        separate(self, i, opening);
        say(self, input->fields[key->column].name);
        say(self, key->descending ? " DESC" : "");
        if (key->nulls_first != key->descending)
            say(self, key->nulls_first ? " NULLS FIRST" : " NULLS LAST");
    }
}

static void say_emit(explainer *self, emit_mode emit)
{
    static const char *const words[] = {[EMIT_AT_END] = "",
                                        [EMIT_CHANGES] = " emitting changes",
                                        [EMIT_CLOSED] = " emitting closed windows",
                                        [EMIT_EACH_BATCH] = " within each batch"};
    say(self, words[emit]);
}

static void say_input(explainer *self, const plan_input *input)
{
    const sharding *split = &input->relation->sharding;
    say(self, input->relation->name);
    if (relation_is_shard(input->relation))
        buffer_printf(&self->line, " (shard %u)", split->number);
    if (input->relation->timeline_of)
        bounds_format(input, &self->line);
}

static void say_scan(explainer *self, const plan_node *node)
{
    const plan_input *input = &self->source->inputs.items[node->scan.input];
    if (input->exchange) {
        exchange_explain(input->exchange, &self->line);
        return;
    }
    const char *what = input->mode == INPUT_EVENTS     ? "events"
                       : input->mode == INPUT_RETAINED ? "retained events"
                       : self->source->continuous      ? "rows and changes"
                                                       : "rows";
    if (input->relation->timeline_of)
        what = self->source->continuous ? "versions and revisions" : "versions";
    buffer_printf(&self->line, "Scan %s of ", what);
    say_input(self, input);
    say_columns(self, &input->schema);
}

static void say_project(explainer *self, const plan_node *node)
{
    say(self, "Project");
    for (size_t i = 0; i < node->project.columns.count; i++) {
        const expr *item = node->project.columns.items[i];
        const char *name = node->schema.fields[i].name;
        say_expr(self, i == 0 ? ": " : ", ", item, &node->input->schema);
        const char *plain =
            item->kind == EXPR_COLUMN ? node->input->schema.fields[item->index].name : "?column?";
        if (strcmp(name, plain) != 0)
            buffer_printf(&self->line, " AS %s", name);
    }
}

static void say_calls(explainer *self, const char *opening, const plan_node *node,
                      const schema *input)
{
    for (size_t i = 0; i < node->aggregate.calls.count; i++) {
        const aggregate_call *call = &node->aggregate.calls.items[i];
        separate(self, i, opening);
        buffer_printf(&self->line, "%s(%s", aggregate_name(call->kind), call->argument ? "" : "*");
        say_expr(self, call->distinct ? "DISTINCT " : "", call->argument, input);
        say_expr(self, ") FILTER (WHERE ", call->filter, input);
        say(self, ")");
    }
}

static void say_summary(explainer *self, const lookup_summary *summary, const schema *row)
{
    say(self, summary->first_only ? " first" : "");
    for (size_t i = 0; i < summary->order.count; i++) {
        say_expr(self, i == 0 ? " by " : ", ", summary->order_values.items[i], row);
        say(self, summary->order.items[i].descending ? " DESC" : "");
    }
    say_calls(self, " giving ", summary->aggregate, row);
}

static void say_lookup(explainer *self, const plan_node *node)
{
    const plan_input *input = &self->source->inputs.items[node->lookup.input];
    const relation *table = input->relation;
    column_list index = node->lookup.index;
    say(self, node->lookup.kind == JOIN_LEFT ? "Left lookup " : "Lookup ");
    say_input(self, input);
    for (uint32_t i = 0; i < index.count; i++) {
        if (index.ids[i] == COLUMN_ID_VALID_FROM) {
            say_expr(self, " valid at ", node->lookup.keys.items[i], &node->input->schema);
            continue;
        }
        separate(self, i, column_list_equal(index, table->key) ? " by key " : " by index ");
        say(self, table->schema.fields[schema_find_id(&table->schema, index.ids[i])].name);
        say_expr(self, " = ", node->lookup.keys.items[i], &node->input->schema);
    }
    say(self, index.count == 0 ? " (every row)" : "");
    schema row = schema_joined(&node->input->schema, &input->schema, self->memory);
    say_expr(self, " where ", node->lookup.condition, &row);
    if (node->lookup.summary)
        say_summary(self, node->lookup.summary, &row);
    say_columns(self, &node->schema);
}

static void say_join(explainer *self, const plan_node *node)
{
    const schema *left = &node->input->schema, *right = &node->right->schema;
    static const char *const kinds[] = {
        [JOIN_INNER] = "Join", [JOIN_LEFT] = "Left join", [JOIN_FULL] = "Full join"};
    say(self, kinds[node->join.kind]);
    for (size_t i = 0; i < node->join.left_keys.count; i++) {
        say_expr(self, i == 0 ? " on " : ", ", node->join.left_keys.items[i], left);
        say_expr(self, " = ", node->join.right_keys.items[i], right);
    }
    const join_range_list ranges = node->join.ranges;
    VECTOR_EACH (range, ranges) {
        static const char *const symbols[2][2] = {{" <= ", " < "}, {" >= ", " > "}};
        say_expr(self, range == ranges.items ? " by range index " : ", ", range->sides[0], left);
        say_expr(self, symbols[range->lower][range->strict], range->sides[1], right);
    }
    say(self, node->join.left_keys.count + ranges.count == 0 ? " (every pair)" : "");
    schema row = schema_joined(left, right, self->memory);
    say_expr(self, " where ", node->join.condition, &row);
    say_columns(self, &node->schema);
}

static void say_aggregate(explainer *self, const plan_node *node)
{
    const schema *input = &node->input->schema;
    say(self, "Aggregate");
    for (size_t i = 0; i < node->aggregate.keys.count; i++)
        say_expr(self, i == 0 ? " by " : ", ", node->aggregate.keys.items[i], input);
    if (node->aggregate.windowed) {
        say(self, " in");
        say_window(self, &node->aggregate.window, input);
    }
    say_emit(self, node->aggregate.emit);
    if (node->aggregate.allowed_lateness_us)
        say_interval(self, " until late by ", node->aggregate.allowed_lateness_us);
    say_calls(self, ": ", node, input);
}

static void say_first(explainer *self, const plan_node *node)
{
    const schema *input = &node->input->schema;
    say(self, "First");
    for (size_t i = 0; i < node->first.key_columns.count; i++) {
        separate(self, i, " of each ");
        say(self, input->fields[node->first.key_columns.items[i]].name);
    }
    say_order(self, " by ", node->first.order, input);
    say_emit(self, node->first.emit);
}

static void say_node(explainer *self, const plan_node *node)
{
    switch (node->kind) {
    case PLAN_SCAN:
        say_scan(self, node);
        break;
    case PLAN_VALUES:
        buffer_printf(&self->line, "Values (%u row%s)", node->values.rows,
                      node->values.rows == 1 ? "" : "s");
        say_columns(self, &node->schema);
        break;
    case PLAN_FILTER:
        say_expr(self, "Filter: ", node->filter.condition, &node->input->schema);
        break;
    case PLAN_PROJECT:
        say_project(self, node);
        break;
    case PLAN_LOOKUP:
        say_lookup(self, node);
        break;
    case PLAN_JOIN:
        say_join(self, node);
        break;
    case PLAN_WINDOW:
        say(self, "Window");
        say_window(self, &node->window, &node->input->schema);
        break;
    case PLAN_AGGREGATE:
        say_aggregate(self, node);
        break;
    case PLAN_FIRST:
        say_first(self, node);
        break;
    case PLAN_SORT:
        say_order(self, "Sort by ", node->sort.order, &node->input->schema);
        if (node->sort.keep >= 0)
            buffer_printf(&self->line, " keeping %" PRId64, node->sort.keep);
        break;
    case PLAN_LIMIT:
        say(self, "Limit");
        if (node->limit.count >= 0)
            buffer_printf(&self->line, " %" PRId64, node->limit.count);
        if (node->limit.offset > 0)
            buffer_printf(&self->line, " offset %" PRId64, node->limit.offset);
        break;
    case PLAN_SPECIAL:
        node->special.kind->explain(node, &self->line);
        break;
    case PLAN_UPDATE:
        say(self, node->update.only_new ? "Replace" : "Update");
        break;
    }
}

static void explain_node(explainer *self, const plan_node *node, int depth, buffer *out)
{
    self->line.size = 0;
    say_node(self, node);
    if (self->describe)
        self->describe(self->context, node, &self->line);
    /* A name or a literal may hold a line break, and an operator still takes one line. */
    for (size_t i = 0; i < self->line.size; i++)
        if (self->line.data[i] == '\n')
            self->line.data[i] = ' ';
    buffer_printf(out, "%*s%s\n", 2 * depth, "", buffer_string(&self->line));
    const exchange *from =
        node->kind == PLAN_SCAN ? self->source->inputs.items[node->scan.input].exchange : NULL;
    if (from) {
        explainer earlier = {.source = from->origin,
                             .describe = self->describe,
                             .context = self->context,
                             .memory = self->memory};
        explain_node(&earlier, from->origin->root, depth + 1, out);
        buffer_free(&earlier.line);
    }
    /* A union has its first operand on the right. */
    const bool swaps = node->kind == PLAN_SPECIAL && node->special.overlays;
    if (node->input)
        explain_node(self, swaps ? node->right : node->input, depth + 1, out);
    if (node->right)
        explain_node(self, swaps ? node->input : node->right, depth + 1, out);
}

void plan_explain(const plan *self, plan_annotator *describe, void *context, buffer *out)
{
    explainer state = {
        .source = self, .describe = describe, .context = context, .memory = arena_new()};
    if (self->rhythm) {
        rhythm_format(self->rhythm, out);
        buffer_append_string(out, ", shown for the interval at its origin\n");
    }
    explain_node(&state, self->root, self->rhythm != NULL, out);
    buffer_free(&state.line);
    arena_destroy(&state.memory);
}
