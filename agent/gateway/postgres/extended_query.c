/* The messages of an extended query: Parse, Bind, Describe, Execute and Close. */
#include "agent/gateway/postgres/stages.h"
#include "base/pg_types.h"
#include "sql/pg_catalog/inventory.h"

#define FORMAT_BYTES ((size_t)2)
#define OID_BYTES ((size_t)4)

enum { FORMAT_TEXT, FORMAT_BINARY };
enum { TARGET_STATEMENT = 'S', TARGET_PORTAL = 'P' };

static bool read_declared_types(slice oids, sql_type *types, error *err)
{
    for (size_t i = 0; i < oids.size / OID_BYTES; i++) {
        const uint32_t oid = (uint32_t)big_endian_get(oids.data + i * OID_BYTES, OID_BYTES);
        types[i] = TYPE(TYPE_UNKNOWN);
        /* JDBC declares the OUT arguments of a CALL to be void. */
        if (oid != 0 && oid != OID_VOID && !pg_type_find(oid, &types[i].id))
            return error_set(err, SQLSTATE_NO_OBJECT,
                             "parameter $%zu has the type with OID %u, which is not supported; "
                             "send it as text",
                             i + 1, oid);
    }
    return true;
}

bool on_parse(conversation *self, message_body *body, error *err)
{
    const slice name = body_string(body);
    const slice sql = body_string(body);
    const uint16_t count = body_uint16(body);
    const slice oids = body_bytes(body, count * OID_BYTES);
    if (!body_finish(body, err) || !check_encoding(name, err) || !check_encoding(sql, err))
        return false;
    sql_type *types = ARENA_ARRAY(fresh_scratch(self), sql_type, count);
    if (!read_declared_types(oids, types, err))
        return false;
    if (session_prepare(self->session, name.data, sql, types, count, err))
        put_bare_message(output_of(self), SERVER_PARSE_COMPLETE);
    else
        fail_statement(self, err, sql);
    return true;
}

/* No code stands for all text, and one for all alike. */
static slice body_formats(message_body *body)
{
    return body_bytes(body, body_uint16(body) * FORMAT_BYTES);
}

static uint64_t format_at(slice formats, size_t index)
{
    const size_t offset = formats.size > FORMAT_BYTES ? index * FORMAT_BYTES : 0;
    return formats.size ? big_endian_get(formats.data + offset, FORMAT_BYTES) : FORMAT_TEXT;
}

static bool check_formats(slice formats, uint32_t wanted, const char *what, error *err)
{
    const size_t count = formats.size / FORMAT_BYTES;
    if (count > 1 && count != wanted)
        return error_set(err, SQLSTATE_PROTOCOL, "bind message has %zu formats for %u %s", count,
                         wanted, what);
    for (size_t i = 0; i < MIN(count, wanted); i++)
        if (format_at(formats, i) > FORMAT_BINARY)
            return error_set(err, SQLSTATE_BAD_PARAMETER, "unsupported format code: %d",
                             (int16_t)format_at(formats, i));
    return true;
}

typedef struct {
    slice portal_name, statement_name;
    slice parameter_formats, result_formats;
    uint16_t count;
    slice *parameters; /* whose data is NULL for a NULL */
} bind_message;

static bool read_bind(message_body *body, arena *memory, bind_message *out, error *err)
{
    out->portal_name = body_string(body);
    out->statement_name = body_string(body);
    out->parameter_formats = body_formats(body);
    out->count = body_uint16(body);
    out->parameters = ARENA_ARRAY(memory, slice, out->count);
    for (uint16_t i = 0; i < out->count && !body->is_short; i++) {
        const int32_t size = body_int32(body);
        out->parameters[i] = size == NULL_LENGTH ? (slice){0} : body_bytes(body, (uint32_t)size);
    }
    out->result_formats = body_formats(body);
    return body_finish(body, err) && check_encoding(out->portal_name, err) &&
           check_encoding(out->statement_name, err) &&
           check_formats(out->parameter_formats, out->count, "parameters", err);
}

static bool parse_parameter(const session *owner, sql_type type, slice bytes, bool is_binary,
                            arena *memory, value *out, error *err)
{
    if (!bytes.data) {
        *out = VALUE_NULL;
        return true;
    }
    if (is_binary)
        return pg_binary_parse(type, bytes, memory, out, err);
    return check_encoding(bytes, err) && session_parse(owner, type, bytes, memory, out, err);
}

static bool parse_parameters(const session *owner, const bind_message *bind, const signature *takes,
                             arena *memory, value *values, error *err)
{
    if (bind->count != takes->parameter_count)
        return error_set(err, SQLSTATE_PROTOCOL,
                         "bind message supplies %u parameters, but prepared statement \"%s\" "
                         "requires %u",
                         bind->count, bind->statement_name.data, takes->parameter_count);
    for (uint16_t i = 0; i < bind->count; i++)
        if (!parse_parameter(owner, takes->parameter_types[i], bind->parameters[i],
                             format_at(bind->parameter_formats, i) == FORMAT_BINARY, memory,
                             &values[i], err))
            return error_context(err, "parameter $%d", i + 1);
    return true;
}

static bool set_result_formats(portal *bound, slice formats, error *err)
{
    const schema *fields = described_fields(portal_statement(bound), portal_fields(bound));
    if (!fields)
        return true;
    if (!check_formats(formats, fields->count, "result columns", err))
        return false;
    bool *is_binary = portal_binary_fields(bound);
    for (uint32_t i = 0; i < fields->count; i++)
        is_binary[i] = format_at(formats, i) == FORMAT_BINARY;
    return true;
}

bool on_bind(conversation *self, message_body *body, error *err)
{
    arena *memory = fresh_scratch(self);
    bind_message bind;
    if (!read_bind(body, memory, &bind, err))
        return false;
    prepared *source = session_find_prepared(self->session, bind.statement_name.data, err);
    value *values = ARENA_ARRAY(memory, value, bind.count);
    if (!source ||
        !parse_parameters(self->session, &bind, prepared_signature(source), memory, values, err))
        return false;
    portal *bound = session_bind(self->session, bind.portal_name.data, source, values, err);
    if (!bound || !set_result_formats(bound, bind.result_formats, err))
        return false;
    self->just_bound = bind.portal_name.size > 0 ? bound : NULL;
    put_bare_message(output_of(self), SERVER_BIND_COMPLETE);
    return true;
}

static bool read_target(message_body *body, char *kind, const char **name, error *err)
{
    *kind = body_char(body);
    const slice text = body_string(body);
    *name = text.data;
    if (!body_finish(body, err) || !check_encoding(text, err))
        return false;
    return *kind == TARGET_STATEMENT || *kind == TARGET_PORTAL ||
           error_set(err, SQLSTATE_PROTOCOL, "invalid message subtype %d", (uint8_t)*kind);
}

static void put_description(buffer *out, const schema *fields, const bool *is_binary)
{
    if (fields)
        put_row_description(out, fields, is_binary);
    else
        put_bare_message(out, SERVER_NO_DATA);
}

static bool describe_statement(conversation *self, const char *name, error *err)
{
    const prepared *source = session_find_prepared(self->session, name, err);
    if (!source)
        return false;
    const signature *takes = prepared_signature(source);
    buffer *out = output_of(self);
    const size_t start = message_begin(out, SERVER_PARAMETER_DESCRIPTION);
    big_endian_append(out, 2, takes->parameter_count);
    for (uint32_t i = 0; i < takes->parameter_count; i++)
        big_endian_append(out, OID_BYTES, pg_type_of(takes->parameter_types[i].id)->oid);
    message_end(out, start);
    put_description(out, described_fields(takes->tree, takes->fields), NULL);
    return true;
}

static bool describe_portal(conversation *self, const char *name, error *err)
{
    portal *source = session_find_portal(self->session, name, err);
    if (!source)
        return false;
    put_description(output_of(self),
                    described_fields(portal_statement(source), portal_fields(source)),
                    portal_binary_fields(source));
    return true;
}

bool on_describe(conversation *self, message_body *body, error *err)
{
    char kind;
    const char *name;
    if (!read_target(body, &kind, &name, err))
        return false;
    return (kind == TARGET_STATEMENT ? describe_statement : describe_portal)(self, name, err);
}

bool on_execute(conversation *self, message_body *body, error *err)
{
    const slice name = body_string(body);
    const int32_t max_rows = body_int32(body);
    if (!body_finish(body, err) || !check_encoding(name, err))
        return false;
    portal *source = session_find_portal(self->session, name.data, err);
    if (!source)
        return false;
    /* Drivers that iterate, and go on until they hear of the end, bind and execute at once. One
     * that binds apart hands batches to its caller, and takes a short one for the last. */
    if (source == self->just_bound)
        *portal_takes_short_batches(source) = true;
    /* A Sync that has yet to come only costs an implicit transaction. */
    const slice next = queue_slice(&self->input);
    const bool is_last = next.size > 0 && next.data[0] == CLIENT_SYNC;
    return portal_run_start(self, source, (uint32_t)MAX(max_rows, 0), is_last, err);
}

bool on_close(conversation *self, message_body *body, error *err)
{
    char kind;
    const char *name;
    if (!read_target(body, &kind, &name, err))
        return false;
    (kind == TARGET_STATEMENT ? session_deallocate : session_close_portal)(self->session, name);
    put_bare_message(output_of(self), SERVER_CLOSE_COMPLETE);
    return true;
}

/* The messages of one run of a statement through the unnamed portal. */
typedef struct {
    message_body bind;
    bool describes;
    int32_t max_rows;
    size_t bytes;
} whole_run;

static bool peek_message(message_body *input, client_message type, message_body *body)
{
    message_body rest = *input;
    if (body_char(&rest) != (char)type)
        return false;
    const int64_t size = (int64_t)body_int32(&rest) - LENGTH_BYTES;
    *body = (message_body){.rest = body_bytes(&rest, (size_t)size)};
    if (!rest.is_short)
        *input = rest;
    return !rest.is_short;
}

static bool is_all_read(const message_body *body)
{
    return !body->is_short && body->rest.size == 0;
}

static bool peek_whole_run(slice bytes, whole_run *out)
{
    message_body input = {.rest = bytes}, body;
    if (!peek_message(&input, CLIENT_BIND, &out->bind))
        return false;
    out->describes = peek_message(&input, CLIENT_DESCRIBE, &body);
    if (out->describes &&
        (body_char(&body) != TARGET_PORTAL || body_string(&body).size > 0 || !is_all_read(&body)))
        return false;
    if (!peek_message(&input, CLIENT_EXECUTE, &body) || body_string(&body).size > 0)
        return false;
    out->max_rows = body_int32(&body);
    if (!is_all_read(&body) || !peek_message(&input, CLIENT_SYNC, &body) || !is_all_read(&body))
        return false;
    out->bytes = bytes.size - input.rest.size;
    return true;
}

static void put_whole_run(conversation *self, const whole_run *run, const batch *row,
                          const schema *fields, const bool *is_binary)
{
    buffer *out = output_of(self);
    put_bare_message(out, SERVER_BIND_COMPLETE);
    if (run->describes)
        put_row_description(out, fields, is_binary);
    put_data_rows(self, row, fields, is_binary);
    if (row->rows == 1 && run->max_rows == 1) {
        put_bare_message(out, SERVER_PORTAL_SUSPENDED);
    } else {
        buffer_append_string(&self->tag, row->rows ? "SELECT 1" : "SELECT 0");
        put_tag(self);
    }
    put_ready(self);
}

/* Outside a transaction the portal would not outlast the Sync, so none is made. An error is left
 * for the messages to meet one by one. */
bool answer_lookup(conversation *self, lookup_reach reach)
{
    whole_run run;
    if (self->stage != STAGE_MESSAGES || !self->is_ready ||
        !peek_whole_run(queue_slice(&self->input), &run) ||
        (int64_t)run.bytes > self->door->limits->max_frame_bytes)
        return false;
    arena *memory = fresh_scratch(self);
    bind_message bind;
    error err;
    if (!read_bind(&run.bind, memory, &bind, &err) || bind.portal_name.size > 0)
        return false;
    const prepared *source = session_find_prepared(self->session, bind.statement_name.data, &err);
    const signature *takes = source ? prepared_signature(source) : NULL;
    value *values = ARENA_ARRAY(memory, value, bind.count);
    if (!takes || !takes->fields ||
        !check_formats(bind.result_formats, takes->fields->count, "result columns", &err) ||
        !parse_parameters(self->session, &bind, takes, memory, values, &err))
        return false;
    const batch *row = session_look_up(self->session, source, values, reach, memory);
    if (!row)
        return false;
    bool *is_binary = ARENA_ARRAY(memory, bool, takes->fields->count);
    for (uint32_t i = 0; i < takes->fields->count; i++)
        is_binary[i] = format_at(bind.result_formats, i) == FORMAT_BINARY;
    put_whole_run(self, &run, row, takes->fields, is_binary);
    self->input.taken += run.bytes;
    return true;
}
