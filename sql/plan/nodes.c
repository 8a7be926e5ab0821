#include "sql/plan/nodes.h"

#include "sql/plan/aggregates.h"
#include "sql/plan/terms.h"

typedef VECTOR(field) field_list;

schema schema_joined(const schema *left, const schema *right, arena *memory)
{
    schema joined = {ARENA_ARRAY(memory, field, left->count + right->count), 0};
    for (uint32_t i = 0; i < left->count; i++)
        joined.fields[joined.count++] = left->fields[i];
    for (uint32_t i = 0; i < right->count; i++)
        joined.fields[joined.count++] = right->fields[i];
    return joined;
}

const schema *node_right_schema(const planner *self, const plan_node *node)
{
    if (node->kind == PLAN_LOOKUP && node->lookup.summary)
        return &node->lookup.summary->aggregate->schema;
    return node->kind == PLAN_JOIN ? &node->right->schema
                                   : &self->sources.items[node->lookup.input].input.schema;
}

static void add_fields(planner *self, field_list *fields, const field *more, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        ARENA_PUSH(self->memory, *fields, more[i]);
}

static field field_of(const expr *item, const schema *input)
{
    if (item->kind != EXPR_COLUMN)
        return (field){.name = "?column?", .type = item->type};
    field result = input->fields[item->index];
    result.type = item->type;
    return result;
}

static void derive_project(planner *self, const plan_node *node, field_list *fields)
{
    for (size_t i = 0; i < node->project.columns.count; i++) {
        field made = field_of(node->project.columns.items[i], &node->input->schema);
        if (i < node->schema.count)
            made.name = node->schema.fields[i].name;
        ARENA_PUSH(self->memory, *fields, made);
    }
}

static void derive_join(planner *self, const plan_node *node, uint32_t width, field_list *fields)
{
    const uint32_t *output = node->kind == PLAN_JOIN ? node->join.output : node->lookup.output;
    schema row = schema_joined(&node->input->schema, node_right_schema(self, node), self->memory);
    for (uint32_t i = 0; i < (output ? width : row.count); i++)
        ARENA_PUSH(self->memory, *fields, row.fields[output ? output[i] : i]);
}

static void add_window_fields(planner *self, const plan_node *node, field_list *fields)
{
    const field *input = node->input->schema.fields;
    field bounds[2];
    if (node->kind == PLAN_WINDOW)
        window_fields_of_rows(&node->window, &input[node->window.time_column], bounds);
    else
        window_fields_of_groups(&node->aggregate.window, &input[node->aggregate.window.time_column],
                                node->aggregate.emit == EMIT_CLOSED, bounds);
    add_fields(self, fields, bounds, COUNT_OF(bounds));
}

static void derive_aggregate(planner *self, const plan_node *node, field_list *fields)
{
    VECTOR_EACH (key, node->aggregate.keys) {
        field made = field_of(*key, &node->input->schema);
        const int64_t *lags_us = node->aggregate.key_lags_us;
        int64_t lag_us = lags_us ? lags_us[key - node->aggregate.keys.items] : TIME_MAX;
        made.is_event_time = lag_us != TIME_MAX;
        made.time_lag_us = made.is_event_time ? lag_us : 0;
        ARENA_PUSH(self->memory, *fields, made);
    }
    if (node->aggregate.windowed)
        add_window_fields(self, node, fields);
    VECTOR_EACH (call, node->aggregate.calls) {
        field made = {.name = aggregate_name(call->kind), .type = call->type};
        ARENA_PUSH(self->memory, *fields, made);
    }
}

static void derive_overlay(planner *self, const plan_node *node, field_list *fields)
{
    for (uint32_t i = 0; i < node->right->schema.count; i++) {
        field both = node->right->schema.fields[i];
        const field *other = &node->input->schema.fields[i];
        both.is_event_time &= other->is_event_time;
        both.time_lag_us = both.is_event_time ? MAX(both.time_lag_us, other->time_lag_us) : 0;
        ARENA_PUSH(self->memory, *fields, both);
    }
}

static void derive_special(planner *self, const plan_node *node, field_list *fields)
{
    if (node->special.overlays) {
        derive_overlay(self, node, fields);
        return;
    }
    const plan_node *inputs[] = {node->input, node->right};
    for (size_t side = 0; side < COUNT_OF(inputs) && inputs[side]; side++) {
        const special_input *use = &node->special.sides[side];
        for (uint32_t i = use->operands; i < inputs[side]->schema.count; i++) {
            field carried = inputs[side]->schema.fields[i];
            carried.is_event_time &= use->keeps_event_time;
            carried.time_lag_us =
                carried.is_event_time ? carried.time_lag_us + use->extra_lag_us : 0;
            ARENA_PUSH(self->memory, *fields, carried);
        }
    }
    add_fields(self, fields, node->special.added.fields, node->special.added.count);
}

void node_derive(planner *self, plan_node *node, uint32_t width)
{
    ASSERT(node->input || node->kind == PLAN_SCAN || node->kind == PLAN_VALUES);
    field_list fields = {0};
    const schema *input = node->input ? &node->input->schema : &node->schema;
    switch (node->kind) {
    case PLAN_SCAN:
        input = &self->sources.items[node->scan.input].input.schema;
        add_fields(self, &fields, input->fields, input->count);
        break;
    case PLAN_PROJECT:
        derive_project(self, node, &fields);
        break;
    case PLAN_LOOKUP:
    case PLAN_JOIN:
        derive_join(self, node, width, &fields);
        break;
    case PLAN_WINDOW:
        add_fields(self, &fields, input->fields, input->count);
        add_window_fields(self, node, &fields);
        break;
    case PLAN_AGGREGATE:
        derive_aggregate(self, node, &fields);
        break;
    case PLAN_SPECIAL:
        derive_special(self, node, &fields);
        break;
    case PLAN_UPDATE:
        add_fields(self, &fields, input->fields, input->count / 2);
        break;
    case PLAN_VALUES:
    case PLAN_FILTER:
    case PLAN_FIRST:
    case PLAN_SORT:
    case PLAN_LIMIT:
        add_fields(self, &fields, input->fields, input->count);
        break;
    }
    node->schema = (schema){ARENA_ARRAY(self->memory, field, fields.count), fields.count};
    for (uint32_t i = 0; i < fields.count; i++)
        node->schema.fields[i] = (field){.id = i + 1,
                                         .name = fields.items[i].name,
                                         .type = fields.items[i].type,
                                         .is_event_time = fields.items[i].is_event_time,
                                         .time_lag_us = fields.items[i].time_lag_us};
}

plan_node *node_make(planner *self, plan_node shape)
{
    plan_node *node = arena_copy(self->memory, &shape, sizeof shape);
    node->retracts |= node->input && node->input->retracts;
    node_derive(self, node, 0);
    return node;
}

plan_node *node_scan(planner *self, const relation *target, input_mode mode, int position)
{
    field of_events[] = {field_producer, field_arrived};
    schema extra = {of_events, target->kind == RELATION_STREAM ? COUNT_OF(of_events) : 0};
    schema columns = schema_joined(&target->schema, &extra, self->memory);
    for (uint32_t i = 0; i < columns.count; i++)
        columns.fields[i].is_event_time |= columns.fields[i].id == target->watermark_column;
    ARENA_PUSH(self->memory, self->sources,
               (source){.input = {.relation = target, .mode = mode, .schema = columns},
                        .position = position});
    return node_make(self, (plan_node){.kind = PLAN_SCAN,
                                       .position = position,
                                       .scan.input = self->sources.count - 1});
}

plan_node *node_values(planner *self, schema columns, expr_list cells, uint32_t rows)
{
    return node_make(self, (plan_node){.kind = PLAN_VALUES,
                                       .schema = columns,
                                       .values = {.cells = cells, .rows = rows}});
}

plan_node *node_one_row(planner *self)
{
    return node_values(self, (schema){0}, (expr_list){0}, 1);
}

plan_node *node_filter(planner *self, plan_node *input, expr_list conditions)
{
    const expr *condition = terms_join(self, conditions);
    if (!condition)
        return input;
    return node_make(self, (plan_node){.kind = PLAN_FILTER, .input = input, .filter = {condition}});
}

plan_node *node_project(planner *self, plan_node *input, expr_list columns)
{
    return node_make(self, (plan_node){.kind = PLAN_PROJECT, .input = input, .project = {columns}});
}

plan_node *node_operands(planner *self, plan_node *input, expr_list operands, bool carries)
{
    expr_list columns = {0};
    terms_append(self, &columns, operands);
    if (carries)
        terms_append(self, &columns, node_columns(self, input));
    return node_project(self, input, columns);
}

expr_list node_columns(planner *self, const plan_node *node)
{
    return terms_columns(self, &node->schema, 0);
}

static bool reads_events(const planner *self, const plan_node *node)
{
    if (node->kind == PLAN_SCAN)
        return self->sources.items[node->scan.input].input.mode == INPUT_EVENTS;
    return (node->input && reads_events(self, node->input)) ||
           (node->right && reads_events(self, node->right));
}

bool node_is_stream(const planner *self, const plan_node *node)
{
    return !node->retracts && reads_events(self, node);
}

bool node_gives_arrival(const planner *self, const plan_node *node, uint32_t index)
{
    for (; node->kind != PLAN_SCAN; node = node->input) {
        if (node->kind == PLAN_PROJECT && node->project.columns.items[index]->kind == EXPR_COLUMN)
            index = node->project.columns.items[index]->index;
        else if (node->kind == PLAN_JOIN && !node_is_stream(self, node->input))
            return !node->join.output && index >= node->input->schema.count &&
                   node_gives_arrival(self, node->right, index - node->input->schema.count);
        else if (node->kind != PLAN_FILTER &&
                 ((node->kind != PLAN_JOIN && node->kind != PLAN_LOOKUP) ||
                  index >= node->input->schema.count))
            return false;
    }
    return self->sources.items[node->scan.input].input.schema.fields[index].id == COLUMN_ID_ARRIVED;
}
