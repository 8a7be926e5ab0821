/* Plans a procedure or a trigger: its parameters or its event, and then its body. */
#include "base/quantity.h"
#include "sql/procedure/compiler.h"

void declare_fixed_variables(compiler *self)
{
    self->made->parameter_count = (uint32_t)self->made->values.count;
    declare_variable(self, NULL, "found", TYPE(TYPE_BOOLEAN));
    declare_variable(self, HIDDEN_LABEL, ROW_COUNT_VARIABLE, TYPE(TYPE_BIGINT));
    variable_add(self, "sqlstate", TYPE(TYPE_TEXT));
    variable_add(self, "sqlerrm", TYPE(TYPE_TEXT));
}

static bool read_options(compiler *self)
{
    routine *made = self->made;
    const bool is_trigger = made->definition->kind == RELATION_TRIGGER;
    VECTOR_EACH (option, made->options) {
        const char *name = option->name.name;
        if (is_trigger && strcmp(name, "agent") == 0)
            continue;
        if (strcmp(name, "time_limit") != 0)
            return compiler_fail(self, option->name.position, SQLSTATE_BAD_PARAMETER,
                                 "there is no option \"%s\"; a %s", name,
                                 is_trigger ? "trigger has time_limit and agent"
                                            : "procedure has time_limit, and runs where its "
                                              "relations are");
        if (!duration_parse(name, option->setting.name, true, &made->time_limit_us, self->err))
            return compiler_failed_at(self, option->setting.position);
    }
    return true;
}

static bool check_default(compiler *self, const ast_declaration *written, uint32_t parameter)
{
    value unused;
    return !written->initial ||
           plan_value(written->initial, self->made->types.items[parameter], "a parameter's DEFAULT",
                      NULL, (parameters){.now_us = DAY_US}, self->memory, &unused, self->err);
}

static bool declare_heading(compiler *self, ast_declaration_list list, bool are_columns)
{
    routine *made = self->made;
    VECTOR_EACH (written, list) {
        const declared *added = declare_written(self, made->definition->name, written, NULL);
        if (!added || !check_default(self, written, added->variable))
            return false;
        if (are_columns &&
            (!written->name.name || written->passing != PASSED_IN || written->initial))
            return compiler_fail(self, written->name.position, SQLSTATE_SYNTAX,
                                 "a column of RETURNS TABLE is a name and a type");
        if (!are_columns && made->returns_table && written->passing != PASSED_IN)
            return compiler_fail(self, written->name.position, SQLSTATE_BAD_ROUTINE,
                                 "a procedure has OUT parameters or RETURNS TABLE, not both");
        if (are_columns || written->passing & PASSED_OUT)
            ARENA_PUSH(self->memory, made->result_variables, added->variable);
    }
    return true;
}

static void describe_result(compiler *self)
{
    routine *made = self->made;
    schema result = names_types_of(self, made->result_variables);
    for (uint32_t at = 0; at < result.count; at++)
        if (!result.fields[at].name[0])
            result.fields[at].name = arena_printf(self->memory, "column%u", at + 1);
    made->result = result.count ? arena_copy(self->memory, &result, sizeof result) : NULL;
}

bool compile_procedure(compiler *self)
{
    routine *made = self->made;
    made->returns_table = made->syntax->columns.count > 0;
    if (!declare_heading(self, made->syntax->parameters, false))
        return false;
    declare_fixed_variables(self);
    if (!declare_heading(self, made->syntax->columns, true))
        return false;
    describe_result(self);
    return compile_step(self, made->syntax->body, &made->body) && read_options(self);
}

static const char *misfit_of(const ast_routine *syntax, const relation *source)
{
    const bool is_stream = source->kind == RELATION_STREAM, is_window = relation_is_window(source);
    if (syntax->body->kind == AST_STEP_MERGE && !is_stream)
        return "a MERGE follows a stream; for a CTable's changes use FOR EACH ROW and TG_OP";
    if (syntax->unit == EACH_BATCH && !is_stream)
        return "only a stream has batches; use FOR EACH ROW";
    if (syntax->unit == EACH_SLIDE && !is_window)
        return "only a window slides; see CREATE WINDOW";
    if (syntax->unit == EACH_SLIDE && syntax->events_position)
        return "FOR EACH SLIDE takes no AFTER";
    if (syntax->events_position && is_stream && syntax->events != ON_INSERT)
        return "a stream has only inserts";
    if (syntax->events_position && is_window && syntax->events & ON_UPDATE)
        return "rows enter a window (INSERT) and leave it (DELETE), and are never updated";
    if (is_window && syntax->since_start)
        return "a window's trigger starts with the next slide, and takes no SINCE START";
    return NULL;
}

static bool find_source(compiler *self)
{
    routine *made = self->made;
    const identifier name = made->syntax->source;
    const relation *source = made->source = catalog_require(made->relations, name.name, self->err);
    if (!source)
        return compiler_failed_at(self, name.position);
    if (!relation_has_topic(source) || !source->partition)
        return compiler_fail(
            self, name.position, SQLSTATE_WRONG_KIND,
            "a trigger is on a stream, a CTable or a window, and \"%s\" is a %s", name.name,
            source->kind == RELATION_CTABLE ? "system table" : relation_kind_name(source->kind));
    const char *misfit = misfit_of(made->syntax, source);
    if (misfit)
        return compiler_fail(self, name.position, SQLSTATE_WRONG_KIND, "%s", misfit);
    /* Only a stream's events reach another agent exactly once. */
    return source->kind == RELATION_STREAM || use_relation(self, source, false, name.position);
}

static void declare_event(compiler *self)
{
    routine *made = self->made;
    const relation *source = made->source;
    const bool is_stream = source->kind == RELATION_STREAM;
    schema *fields = &made->event_fields;
    fields->fields = ARENA_ARRAY(self->memory, field, source->schema.count + 2);
    fields->count = relation_shown_columns(source);
    memcpy(fields->fields, source->schema.fields, fields->count * sizeof(field));
    if (is_stream) {
        fields->fields[fields->count++] = field_producer;
        fields->fields[fields->count++] = field_arrived;
    }
    made->first_event_variable = (uint32_t)made->values.count;
    if (made->syntax->unit == EACH_ROW) {
        declare_variable(self, NULL, "tg_op", TYPE(TYPE_TEXT));
        declare_record(self, NULL, "new", fields);
        if (!is_stream)
            declare_record(self, NULL, "old", fields);
    } else if (source->options.window.is_by_time) {
        const uint32_t time_column = source->options.window.time_column;
        const sql_type type = time_column ? fields->fields[schema_find_id(fields, time_column)].type
                                          : TYPE(TYPE_TIMESTAMPTZ);
        declare_variable(self, NULL, "window_start", type);
        declare_variable(self, NULL, "window_end", type);
    }
}

static bool compile_action(compiler *self)
{
    routine *made = self->made;
    const ast_routine *syntax = made->syntax;
    if (!syntax->condition)
        return compile_step(self, syntax->body, &made->body);
    step *test = step_add(self, &made->body, STEP_IF, syntax->body);
    branch action = {.condition = compile_value(self, syntax->condition, TYPE(TYPE_BOOLEAN))};
    if (!action.condition || !compile_step(self, syntax->body, &action.body))
        return false;
    ARENA_PUSH(self->memory, test->branches, action);
    return true;
}

bool compile_trigger(compiler *self)
{
    routine *made = self->made;
    declare_fixed_variables(self);
    if (!find_source(self))
        return false;
    declare_event(self);
    made->end_of_event_variables = (uint32_t)made->values.count;
    if (!compile_action(self) || !route_check_trigger(self))
        return false;
    if (made->batch_of && made->batch_of->id != made->source->id)
        return compiler_fail(self, made->syntax->body->position, SQLSTATE_UNSUPPORTED,
                             "this reads the batch of stream \"%s\", so only a trigger on that "
                             "stream can run it",
                             made->batch_of->name);
    return read_options(self);
}
