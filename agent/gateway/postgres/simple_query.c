/* The Query message: a script, whose statements run in turn through the unnamed portal. */
#include "agent/gateway/postgres/stages.h"
#include "sql/plan/planning.h"

static slice rest_of(const query_script *self)
{
    return (slice){self->text.data + self->end, self->text.size - self->end};
}

static slice statement_of(const query_script *self)
{
    return (slice){self->text.data + self->start, self->end - self->start};
}

/* Moves to the next statement that is not blank. False if there is none. */
static bool advance(query_script *self)
{
    while (self->end < self->text.size) {
        const size_t size = sql_statement_size(rest_of(self));
        self->start = self->end;
        self->end = size ? self->end + size : self->text.size;
        if (!sql_is_blank(statement_of(self)))
            return true;
    }
    return false;
}

void fail_run(conversation *self, error *cause)
{
    const query_script *script = &self->script;
    if (script->is_running && cause->position > 0)
        cause->position += (int)script->start;
    fail_statement(self, cause, script->is_running ? buffer_slice(&script->text) : slice_of(""));
}

/* As in PostgreSQL, no statement runs if any is malformed. The first is parsed before it runs in
 * any case. */
static bool check_later_syntax(conversation *self, error *err)
{
    query_script *script = &self->script;
    const limits *bounds = self->door->limits;
    while (advance(script)) {
        const slice sql = statement_of(script);
        if ((int64_t)sql.size <= bounds->max_statement_bytes &&
            !sql_parse(sql, (int)bounds->max_nesting, fresh_scratch(self), err))
            return false;
    }
    return true;
}

bool on_query(conversation *self, message_body *body, error *err)
{
    const slice text = body_string(body);
    if (!body_finish(body, err) || !check_encoding(text, err))
        return false;
    /* A copy, since more input comes while it runs. */
    query_script *script = &self->script;
    script->text.size = script->start = script->end = 0;
    buffer_append(&script->text, text.data, text.size);
    script->is_running = true;
    if (!advance(script)) {
        put_bare_message(output_of(self), SERVER_EMPTY_QUERY);
        self->stage = STAGE_SYNC;
    } else if (!check_later_syntax(self, err)) {
        fail_run(self, err);
    } else {
        script->end = 0;
        self->stage = STAGE_SCRIPT;
    }
    return true;
}

static bool start_statement(conversation *self, error *err)
{
    prepared *source =
        session_prepare(self->session, "", statement_of(&self->script), NULL, 0, err);
    if (!source)
        return false;
    const uint32_t parameters = prepared_signature(source)->parameter_count;
    if (parameters > 0)
        return error_set(err, SQLSTATE_NO_PARAMETER, "there is no parameter $%u", parameters);
    portal *bound = session_bind(self->session, "", source, NULL, err);
    if (!bound)
        return false;
    const schema *fields = described_fields(portal_statement(bound), portal_fields(bound));
    if (fields)
        put_row_description(output_of(self), fields, portal_binary_fields(bound));
    return portal_run_start(self, bound, 0, sql_is_blank(rest_of(&self->script)), err);
}

conversation_need step_script(conversation *self)
{
    if (!advance(&self->script)) {
        self->stage = STAGE_SYNC;
        return NEEDS_TURN;
    }
    put_tag(self);
    error err;
    if (!check_not_canceled(self, &err) || !start_statement(self, &err))
        fail_run(self, &err);
    return NEEDS_TURN;
}
