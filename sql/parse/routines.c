/* CREATE PROCEDURE, TRIGGER and DATAFLOW, a window's extent, CALL and DO. */
#include "sql/parse/grammar.h"

#define MAX_ROUTINE_PARAMETERS 100

static const refusal refused_in_procedure[] = {
    {"security", NULL, NULL},
    {"set", "SET in a procedure's heading", "for a time limit write WITH (time_limit = '5 s')"},
    {"begin atomic", NULL, "write AS $$ BEGIN ... END $$"},
    {0},
};

static const refusal refused_in_trigger[] = {
    {"before", "a BEFORE trigger", "a trigger runs after the change, in a transaction of its own"},
    {"instead of", "an INSTEAD OF trigger", NULL},
    {"truncate", "a TRUNCATE trigger", "each row that it removes is a DELETE"},
    {"of", "UPDATE OF", "write WHEN (NEW.column IS DISTINCT FROM OLD.column)"},
    {"referencing", NULL, "under FOR EACH BATCH the stream's name stands for the batch"},
    {"for each statement", NULL, "use FOR EACH BATCH"},
    {"execute function", "a trigger function", "CALL a procedure with NEW.column as arguments"},
    {0},
};

static void accept_language(parser *self)
{
    if (!parser_accept(self, "language"))
        return;
    if (self->current.kind == TOKEN_STRING && strcmp(self->current.text, "plpgsql") == 0)
        parser_advance(self);
    else if (!parser_accept(self, "plpgsql"))
        parser_unsupported(self, "a language other than plpgsql", NULL);
}

static ast_passing parse_passing(parser *self, ast_passing otherwise)
{
    if (parser_at(self, "variadic"))
        parser_unsupported(self, "VARIADIC", "take an array");
    return parser_accept(self, "inout") || parser_accept(self, "in out") ? PASSED_INOUT
           : parser_accept(self, "out")                                  ? PASSED_OUT
           : parser_accept(self, "in")                                   ? PASSED_IN
                                                                         : otherwise;
}

static bool at_lone_type(const parser *self)
{
    error ignored;
    parser ahead = *self;
    ahead.err = &ignored;
    parse_type(&ahead);
    return parser_at(&ahead, ",") || parser_at(&ahead, ")") || parser_at(&ahead, "default") ||
           parser_at(&ahead, "=");
}

static const char *text_since(parser *self, size_t start)
{
    return self->failed
               ? ""
               : arena_strndup(self->memory, self->source.data + start, self->previous_end - start);
}

static ast_declaration parse_parameter(parser *self)
{
    ast_declaration parameter = {.name.position = parser_position(self),
                                 .passing = parse_passing(self, PASSED_IN)};
    if (!at_lone_type(self)) {
        parameter.name = parse_name(self, "the name of a parameter");
        parameter.passing = parse_passing(self, parameter.passing);
    }
    parse_declared_type(self, &parameter);
    if (parser_accept(self, "default") || parser_accept(self, "=")) {
        const size_t start = self->current.start;
        parameter.initial = parse_expression(self);
        parameter.initial_text = text_since(self, start);
    }
    return parameter;
}

static ast_declaration_list parse_parameters(parser *self)
{
    ast_declaration_list list = {0};
    parser_expect(self, "(");
    if (parser_accept(self, ")"))
        return list;
    do {
        if (list.count == MAX_ROUTINE_PARAMETERS)
            parser_fail(self, parser_position(self), SQLSTATE_LIMIT,
                        "a procedure can have at most %d parameters, and as many columns",
                        MAX_ROUTINE_PARAMETERS);
        const ast_declaration next = parse_parameter(self);
        ARENA_PUSH(self->memory, list, next);
    } while (parser_accept(self, ","));
    parser_expect(self, ")");
    return list;
}

static void parse_procedure(parser *self, ast_ddl *ddl, ast_routine *routine)
{
    routine->parameters = parse_parameters(self);
    if (parser_accept(self, "returns table"))
        routine->columns = parse_parameters(self);
    else if (parser_at(self, "returns"))
        parser_unsupported(self, "RETURNS of one value", "use an OUT parameter, or RETURNS TABLE");
    do {
        parser_refuse(self, refused_in_procedure);
        accept_language(self);
        if (!ddl->options.count && parser_accept(self, "with")) {
            ddl->options = parse_options(self, true);
        } else if (!routine->body) {
            parser_expect(self, "as");
            routine->body_text = self->current.text;
            routine->body = parse_body(self);
        } else {
            return;
        }
    } while (!self->failed);
}

static void parse_events(parser *self, ast_routine *routine)
{
    routine->events_position = parser_position(self);
    routine->events = 0;
    do {
        parser_refuse(self, refused_in_trigger);
        if (parser_accept(self, "insert"))
            routine->events |= ON_INSERT;
        else if (parser_accept(self, "update"))
            routine->events |= ON_UPDATE;
        else if (parser_accept(self, "delete"))
            routine->events |= ON_DELETE;
        else
            parser_expected(self, "INSERT, UPDATE or DELETE");
    } while (parser_accept(self, "or"));
    parser_refuse(self, refused_in_trigger);
}

static void parse_trigger_settings(parser *self, ast_ddl *ddl, ast_routine *routine)
{
    for (bool has_since = false;;) {
        if (!has_since && parser_at(self, "since")) {
            has_since = true;
            routine->since_start = !parse_since_now(self);
        } else if (!ddl->options.count && parser_at(self, "with (")) {
            parser_advance(self);
            ddl->options = parse_options(self, true);
        } else {
            return;
        }
    }
}

static ast_step *parse_do(parser *self)
{
    accept_language(self);
    ast_step *block = parse_body(self);
    accept_language(self);
    return block;
}

static ast_step *parse_action(parser *self)
{
    parser_refuse(self, refused_in_trigger);
    if (parser_accept(self, "do"))
        return parse_do(self);
    ast_step *step = step_new(self, AST_STEP_SQL, parser_position(self));
    step->sql = ARENA_NEW(self->memory, statement);
    if (parser_accept(self, "call") || parser_accept(self, "execute procedure"))
        parse_call_step(self, step);
    else if (parser_at(self, "select") || !parse_planned(self, step->sql))
        parser_expected(self, "CALL, DO, INSERT, UPSERT, UPDATE or DELETE");
    return step;
}

static void parse_trigger(parser *self, ast_ddl *ddl, ast_routine *routine)
{
    routine->events = ON_ANY;
    parser_refuse(self, refused_in_trigger);
    if (parser_accept(self, "after")) {
        parse_events(self, routine);
    } else if (!parser_at(self, "on")) {
        parse_trigger_settings(self, ddl, routine);
        routine->body = step_new(self, AST_STEP_MERGE, parser_position(self));
        if (!parser_accept(self, "as merge"))
            parser_expected(self, "ON, AFTER or AS MERGE");
        routine->body->merge = parse_merge(self);
        routine->source = routine->body->merge->source;
        return;
    }
    parser_expect(self, "on");
    routine->source = parse_relation_name(self);
    parser_refuse(self, refused_in_trigger);
    if (parser_accept(self, "for each batch"))
        routine->unit = EACH_BATCH;
    else if (parser_accept(self, "for each slide"))
        routine->unit = EACH_SLIDE;
    else if (!parser_accept(self, "for each row"))
        parser_expected(self, "FOR EACH ROW, FOR EACH BATCH or FOR EACH SLIDE");
    if (parser_accept(self, "when")) {
        parser_expect(self, "(");
        routine->condition = parse_expression(self);
        parser_expect(self, ")");
    }
    parse_trigger_settings(self, ddl, routine);
    routine->body = parse_action(self);
}

static void parse_member(parser *self, ast_routine *routine, uint32_t transaction)
{
    const ast_member listed = {parse_name(self, "the name of a trigger"), transaction};
    ARENA_PUSH(self->memory, routine->members, listed);
}

static void parse_dataflow(parser *self, ast_ddl *ddl, ast_routine *routine)
{
    uint32_t transactions = 0;
    parser_expect(self, "(");
    do {
        if (!parser_accept(self, "transaction (")) {
            parse_member(self, routine, 0);
            continue;
        }
        transactions++;
        do
            parse_member(self, routine, transactions);
        while (parser_accept(self, ","));
        parser_expect(self, ")");
    } while (parser_accept(self, ","));
    parser_expect(self, ")");
    if (parser_accept(self, "with"))
        ddl->options = parse_options(self, true);
}

void parse_create_routine(parser *self, ast_ddl *ddl)
{
    const size_t start = self->current.start;
    ast_routine *routine = ddl->routine = ARENA_NEW(self->memory, ast_routine);
    ddl->kind = DDL_CREATE_ROUTINE;
    parser_accept(self, "public .");
    ddl->name = parse_name(self, "a name");
    if (ddl->object == OBJECT_PROCEDURE)
        parse_procedure(self, ddl, routine);
    else if (ddl->object == OBJECT_TRIGGER)
        parse_trigger(self, ddl, routine);
    else
        parse_dataflow(self, ddl, routine);
    routine->text = text_since(self, start);
}

void parse_window_extent(parser *self, ast_ddl *ddl)
{
    ast_extent *extent = &ddl->extent;
    extent->is_by_time = parser_accept(self, "range");
    if (!extent->is_by_time && !parser_accept(self, "rows"))
        parser_expected(self, "ROWS or RANGE, and the size of the window");
    extent->size = parse_expression(self);
    if (parser_accept(self, "slide"))
        extent->slide = parse_expression(self);
    else if (extent->is_by_time)
        parser_expected(self, "SLIDE, and how far the window moves at a time");
    if (extent->is_by_time && parser_accept(self, "on"))
        extent->time_column = parse_name(self, "a column name");
    if (parser_accept(self, "with"))
        ddl->options = parse_options(self, true);
}

/* Names are not overloaded, so what PostgreSQL needs to tell two apart says nothing here. */
void parse_dropped_routine(parser *self, ast_object object)
{
    if (object == OBJECT_PROCEDURE && parser_at(self, "("))
        parse_parameters(self);
    if (object == OBJECT_TRIGGER && parser_accept(self, "on"))
        parse_relation_name(self);
}

bool parse_invocation(parser *self, statement *out)
{
    ast_step *step;
    if (parser_at(self, "call")) {
        step = step_new(self, AST_STEP_CALL, parser_position(self));
        parser_advance(self);
        parse_call_step(self, step);
    } else if (parser_accept(self, "do")) {
        step = parse_do(self);
    } else {
        return false;
    }
    *out = (statement){STATEMENT_CALL, .call = ARENA_NEW(self->memory, ast_routine)};
    out->call->body = step;
    return true;
}
