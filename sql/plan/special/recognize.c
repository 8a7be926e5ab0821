/* Binds and plans MATCH_RECOGNIZE. */
#include "sql/plan/special/recognize.h"

#include "base/calendar.h"
#include "base/value_text.h"
#include "sql/plan/nodes.h"
#include "sql/plan/terms.h"

/* Far below the range of timestamps, so that sums of bounds and lags do not overflow. */
#define MAX_WITHIN_DAYS 36600

static const expr *bind_key(recognition_binder *self, const char *clause_name,
                            const ast_expr *syntax)
{
    clause within = {.names = &self->input, .clause = clause_name};
    return bind_settle(self->planner, bind_expr(self->planner, &within, syntax), TYPE(TYPE_TEXT),
                       syntax->position);
}

static bool bind_keys(recognition_binder *self, const ast_recognize *syntax)
{
    arena *memory = self->planner->memory;
    VECTOR_EACH (each, syntax->partition_by) {
        const expr *key = bind_key(self, "PARTITION BY", *each);
        if (!key)
            return false;
        ARENA_PUSH(memory, self->operands, key);
    }
    self->made->key_count = (uint32_t)self->operands.count;
    VECTOR_EACH (each, syntax->order_by) {
        const expr *key = bind_key(self, "ORDER BY", each->value);
        if (!key)
            return false;
        sort_key made = {pattern_operand(self, key), each->descending, each->nulls_first};
        ARENA_PUSH(memory, self->made->order, made);
    }
    if (syntax->order_by.count)
        self->made->order_position = syntax->order_by.items[0].value->position;
    return true;
}

static bool bind_within(recognition_binder *self, const ast_expr *syntax)
{
    if (!syntax)
        return true;
    const sort_key *time = self->made->order.count ? self->made->order.items : NULL;
    type_id type = time ? self->operands.items[time->column]->type.id : TYPE_UNKNOWN;
    if (!time || time->descending || (type != TYPE_TIMESTAMP && type != TYPE_TIMESTAMPTZ))
        return refuse(self->planner, syntax->position, SQLSTATE_TYPE_MISMATCH,
                      "WITHIN needs an ORDER BY that starts with a timestamp or timestamptz, "
                      "ascending");
    value span;
    if (!bind_constant(self->planner, "WITHIN", syntax, TYPE(TYPE_INTERVAL), &span))
        return false;
    int128 length = span.is_null ? 0 : interval_length_us(span.as_interval);
    if (length <= 0 || length > (int128)MAX_WITHIN_DAYS * DAY_US || span.as_interval.months != 0)
        return refuse(self->planner, syntax->position, SQLSTATE_BAD_PARAMETER,
                      "WITHIN must be more than zero and at most %d days, with no months or years",
                      MAX_WITHIN_DAYS);
    self->made->within_us = (int64_t)length;
    return true;
}

static bool bind_subset(recognition_binder *self, const ast_subset *subset)
{
    VECTOR_EACH (known, self->names)
        if (strcmp(known->name, subset->name.name) == 0)
            return refuse(self->planner, subset->name.position, SQLSTATE_DUPLICATE_ALIAS,
                          "\"%s\" is already the name of a pattern variable", known->name);
    variable_name added = {.name = subset->name.name};
    VECTOR_EACH (member, subset->members) {
        variable_set found = pattern_resolve(self, member->name, member->position);
        if (!found)
            return false;
        added.members |= found;
    }
    ARENA_PUSH(self->planner->memory, self->names, added);
    return true;
}

static bool bind_definition(recognition_binder *self, const ast_assignment *definition)
{
    const identifier *name = &definition->name;
    variable_set defined = pattern_resolve(self, name->name, name->position);
    if (!defined)
        return false;
    pattern_variable *variable = &self->made->variables.items[__builtin_ctz(defined)];
    if (strcmp(variable->name, name->name) != 0)
        return refuse(self->planner, name->position, SQLSTATE_SYNTAX,
                      "\"%s\" is a subset, which cannot have a condition of its own", name->name);
    if (variable->condition)
        return refuse(self->planner, name->position, SQLSTATE_DUPLICATE_OBJECT,
                      "\"%s\" is defined more than once; join its conditions with AND", name->name);
    variable->condition =
        pattern_bind_expr(self, definition->value, defined, &variable->references);
    return variable->condition;
}

static bool bind_variables(recognition_binder *self, const ast_recognize *syntax)
{
    if (!pattern_declare(self, syntax->pattern))
        return false;
    VECTOR_EACH (subset, syntax->subsets)
        if (!bind_subset(self, subset))
            return false;
    VECTOR_EACH (definition, syntax->definitions)
        if (!bind_definition(self, definition))
            return false;
    self->made->skip = syntax->skip;
    if (!syntax->skip_to.name)
        return true;
    self->made->skip_name = arena_strdup(self->planner->memory, syntax->skip_to.name);
    self->made->skip_to = pattern_resolve(self, syntax->skip_to.name, syntax->skip_to.position);
    return self->made->skip_to;
}

/* Points those under PREV at a lag, now that the number of operands is known. */
static void place_lags(recognition_binder *self, reference_list references)
{
    recognition *made = self->made;
    VECTOR_EACH (each, references) {
        if (each->back == 0)
            continue;
        size_t at = 0;
        while (at < made->lags.count && (made->lags.items[at].operand != each->column ||
                                         made->lags.items[at].back != each->back))
            at++;
        if (at == made->lags.count)
            ARENA_PUSH(self->planner->memory, made->lags, (pattern_lag){each->column, each->back});
        each->column = (uint32_t)(self->operands.count + at);
    }
}

/* Finds the terms of a condition that can be evaluated a batch at a time. */
static void split_condition(planner *self, pattern_variable *variable)
{
    const reference_list *references = &variable->references;
    const expr **columns = arena_zeroed(self->memory, references->count * sizeof *columns);
    for (size_t i = 0; i < references->count; i++)
        if (references->items[i].kind == REFERENCE_PRESENT)
            columns[i] =
                expr_column(references->items[i].column, references->items[i].type, self->memory);
    expr_list terms = terms_of(self, variable->condition), of_row = {0};
    VECTOR_EACH (term, terms) {
        bool reads_match = false;
        for (uint32_t i = 0; i < references->count; i++)
            reads_match |= !columns[i] && term_reads(*term, i, i + 1);
        variable->reads_match |= reads_match;
        if (!reads_match)
            ARENA_PUSH(self->memory, of_row, expr_substitute(*term, columns, self->memory));
    }
    variable->of_row = terms_join(self, of_row);
}

typedef struct {
    expr_list columns;
    identifier_list names;
} output_list;

static bool bind_output(recognition_binder *self, const ast_from *call, output_list *output)
{
    planner *planning = self->planner;
    recognition *made = self->made;
    for (uint32_t i = 0; i < made->key_count; i++) {
        const ast_expr *key = call->recognize->partition_by.items[i];
        ARENA_PUSH(planning->memory, output->columns,
                   expr_column(i, self->operands.items[i]->type, planning->memory));
        ARENA_PUSH(planning->memory, output->names,
                   (identifier){bind_output_name(key), key->position});
    }
    VECTOR_EACH (measure, call->recognize->measures) {
        VECTOR_EACH (known, output->names)
            if (strcmp(known->name, measure->name.name) == 0)
                return refuse(planning, measure->name.position, SQLSTATE_DUPLICATE_COLUMN,
                              "\"%s\" is already the name of a measure or of a PARTITION BY column",
                              known->name);
        const expr *item = pattern_bind_expr(self, measure->value, 0, &made->measured);
        if (!item)
            return false;
        ARENA_PUSH(planning->memory, output->columns, term_shift(planning, item, made->key_count));
        ARENA_PUSH(planning->memory, output->names, measure->name);
    }
    if (output->columns.count == 0)
        return refuse(planning, call->position, SQLSTATE_SYNTAX,
                      "MATCH_RECOGNIZE would give no columns; add MEASURES or PARTITION BY");
    if (MAX(self->operands.count, made->key_count + made->measured.count) > MAX_COLUMNS)
        return refuse(planning, call->position, SQLSTATE_TOO_MANY_COLUMNS,
                      "MATCH_RECOGNIZE can read at most %d different values", MAX_COLUMNS);
    return true;
}

static plan_node *make_node(recognition_binder *self, plan_node *input, int position)
{
    planner *planning = self->planner;
    const recognition *made = self->made;
    input = node_operands(planning, input, self->operands, false);
    uint32_t width = made->key_count + (uint32_t)made->measured.count;
    schema added = {ARENA_ARRAY(planning->memory, field, width), width};
    for (uint32_t i = 0; i < made->key_count; i++)
        added.fields[i] =
            (field){.name = input->schema.fields[i].name, .type = input->schema.fields[i].type};
    for (uint32_t i = 0; i < made->measured.count; i++)
        added.fields[made->key_count + i] =
            (field){.name = arena_printf(planning->memory, "measure_%u", i + 1),
                    .type = made->measured.items[i].type};
    return node_make(planning, (plan_node){.kind = PLAN_SPECIAL,
                                           .input = input,
                                           .position = position,
                                           .special = {.kind = &recognize_kind,
                                                       .settings = self->made,
                                                       .sides = {{.operands = input->schema.count}},
                                                       .added = added}});
}

plan_node *bind_match_recognize(planner *self, const ast_from *call, scope *names)
{
    const ast_recognize *syntax = call->recognize;
    if (!syntax)
        return refuse(self, call->position, SQLSTATE_SYNTAX,
                      "write the relation first: FROM trades MATCH_RECOGNIZE (...)");
    recognition *made = ARENA_NEW(self->memory, recognition);
    made->order_position = call->position;
    recognition_binder binder = {.planner = self, .made = made};
    output_list output = {0};
    plan_node *input = bind_from(self, call->source, &binder.input);
    if (!input || !bind_keys(&binder, syntax) || !bind_within(&binder, syntax->within) ||
        !bind_variables(&binder, syntax) || !bind_output(&binder, call, &output))
        return NULL;
    place_lags(&binder, made->measured);
    VECTOR_EACH (variable, made->variables) {
        place_lags(&binder, variable->references);
        split_condition(self, variable);
    }
    if (!pattern_compile(&binder, syntax->pattern))
        return NULL;

    plan_node *result =
        node_project(self, make_node(&binder, input, call->position), output.columns);
    for (uint32_t i = 0; i < result->schema.count; i++)
        result->schema.fields[i].name = output.names.items[i].name;
    *names = scope_of(self, &result->schema, NULL);
    return result;
}

/* A match is given before the watermark is WITHIN past its first row, so the times of its rows
 * are event times again. */
static void bound_measured_times(plan_node *node)
{
    const recognition *settings = node->special.settings;
    field *measured = node->special.added.fields + settings->key_count;
    for (size_t i = 0; i < settings->measured.count; i++) {
        const match_reference *each = &settings->measured.items[i];
        if (each->column == settings->order.items[0].column && each->kind != REFERENCE_COUNT) {
            measured[i].is_event_time = true;
            measured[i].time_lag_us = settings->time_lag_us + settings->within_us;
        }
    }
}

static plan_node *continue_recognize(planner *self, plan_node *node)
{
    recognition *settings = node->special.settings;
    if (!node_is_stream(self, node->input))
        return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                      "in a view or push query, MATCH_RECOGNIZE can only read a stream, as a row "
                      "that changes would undo its matches");
    const sort_key *time = settings->order.count ? settings->order.items : NULL;
    bool ascends = time && !time->descending;
    if (ascends && node->input->schema.fields[time->column].is_event_time) {
        settings->ordering = ORDERED_BY_TIME;
        settings->time_lag_us = node->input->schema.fields[time->column].time_lag_us;
        if (settings->within_us)
            bound_measured_times(node);
    } else if (ascends && settings->order.count == 1 &&
               node_gives_arrival(self, node->input, time->column)) {
        settings->ordering = ORDERED_BY_ARRIVAL;
    } else {
        return refuse(self, settings->order_position, SQLSTATE_UNSUPPORTED,
                      "over a stream, MATCH_RECOGNIZE needs an ORDER BY that starts with the "
                      "column that has the WATERMARK, ascending, or is _arrived alone; over "
                      "retained(stream) any order will do");
    }
    return node;
}

static int64_t close_matches(const plan_node *node, int64_t watermark_us)
{
    const recognition *settings = node->special.settings;
    if (settings->ordering != ORDERED_BY_TIME)
        return watermark_us;
    /* A negative lag marks a window_end, which lies on the watermark and not before it. */
    int128 needed_us = (int128)watermark_us + (settings->time_lag_us < 0) + settings->time_lag_us +
                       settings->within_us;
    return (int64_t)MAX(MIN(needed_us, TIME_MAX), watermark_us);
}

static void explain_recognize(const plan_node *node, buffer *line)
{
    const recognition *settings = node->special.settings;
    const field *operands = node->input->schema.fields;
    buffer_append_string(line, "Match");
    VECTOR_EACH (each, settings->variables)
        buffer_printf(line, "%s %s%s", each == settings->variables.items ? "" : ",", each->name,
                      each->reads_match ? " (row by row)" : "");
    for (uint32_t i = 0; i < settings->key_count; i++)
        buffer_printf(line, "%s %s", i == 0 ? " per" : ",", operands[i].name);
    VECTOR_EACH (key, settings->order)
        buffer_printf(line, "%s %s%s", key == settings->order.items ? " in order of" : ",",
                      operands[key->column].name, key->descending ? " DESC" : "");
    if (settings->within_us) {
        buffer_append_string(line, " within ");
        value_format(TYPE_INTERVAL, &(value){.as_interval = {.micros = settings->within_us}}, line);
    }
}

const special_kind recognize_kind = {.explain = explain_recognize,
                                     .make_continuous = continue_recognize,
                                     .closing_watermark = close_matches};
