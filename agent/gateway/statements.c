/* open and exec: parses a statement, and sends it to what runs its kind. */
#include "agent/gateway/statements.h"

#include <inttypes.h>

#include "agent/gateway/access.h"
#include "agent/gateway/handlers.h"
#include "agent/gateway/session/facts.h"
#include "agent/gateway/session/setting_table.h"
#include "agent/gateway/transactions/requests.h"
#include "agent/runtime/timeline.h"
#include "sql/parse/ast_session.h"

#define BROKER_CONNECT_US (2 * SECOND_US)

void answer_count(request *asked, uint64_t count)
{
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "count"), count);
}

typedef struct {
    bool is_done, has_failed;
    uint64_t version;
    const char *notice;
} ddl_wait;

static void on_ddl_reply(void *context, const reply *answer)
{
    request *asked = context;
    ddl_wait *self = asked->state;
    self->is_done = true;
    self->has_failed = answer->failure != NULL;
    if (answer->failure && error_is(answer->failure, SQLSTATE_CONNECTION)) {
        error_fill(&asked->err, SQLSTATE_UNAVAILABLE, "DDL needs the broker: %s",
                   answer->failure->message);
    } else if (answer->failure) {
        asked->err = *answer->failure;
    } else {
        map_reader fields = map_read(answer->map, asked->memory, &asked->err);
        self->version = map_uint(&fields, "version");
        self->notice = map_string_or(&fields, "notice", NULL);
        self->has_failed = fields.failed;
    }
}

static bool await_ddl(request *asked, void *state)
{
    const ddl_wait *self = state;
    if (self->is_done && !self->has_failed &&
        asked->door->home->catalog->version >= self->version) {
        map_writer answer = request_reply(asked);
        pack_int(map_key(&answer, "count"), 0);
        if (self->notice)
            pack_string(map_key(&answer, "notice"), self->notice);
    }
    return !self->has_failed;
}

static bool run_ddl(request *asked, const invocation *call)
{
    if (call->given.count > 0)
        return error_set(&asked->err, SQLSTATE_UNSUPPORTED, "DDL takes no parameters");
    if (!request_defer(asked, await_ddl, NULL, ARENA_NEW(asked->memory, ddl_wait)))
        return false;
    buffer question = {0};
    map_writer fields = request_begin(&question, "ddl");
    pack_uint(map_key(&fields, "user"), asked->user_id);
    pack_object(map_key(&fields, "sql"), map_find(asked->fields.map, "sql"));
    channel_call(asked->door->broker, buffer_slice(&question),
                 (call_timeouts){BROKER_CONNECT_US, 0}, on_ddl_reply, asked);
    buffer_free(&question);
    return true;
}

static bool read_typed(const msgpack_object *id, const msgpack_object *object, arena *memory,
                       sql_type *type, value *out, error *err)
{
    if (id->type != MSGPACK_OBJECT_POSITIVE_INTEGER || id->via.u64 == TYPE_UNKNOWN ||
        id->via.u64 >= TYPE_COUNT)
        return error_set(err, SQLSTATE_PROTOCOL, "\"types\" does not have the number of a type");
    *type = TYPE((type_id)id->via.u64);
    return unpack_value(object, *type, memory, out, err);
}

static bool read_session(request *asked, invocation *call)
{
    const char *zone = map_string_or(&asked->fields, "zone", NULL);
    if (zone && !(zone = setting_check("TimeZone", zone, call->memory, &asked->err)))
        return false;
    call->given.zone = zone ? setting_zone(zone) : NULL;
    call->given.session =
        facts_unpack(map_find(asked->fields.map, "session"), call->memory, &asked->err);
    const user_entry *user = users_find_id(&asked->door->home->catalog->users, asked->user_id);
    if (user && call->given.session)
        call->given.session->user = arena_strdup(call->memory, user->name);
    if (zone && call->given.session)
        ARENA_PUSH(call->memory, call->given.session->settings, (named_setting){"TimeZone", zone});
    return call->given.session && !asked->fields.failed;
}

static bool read_parameters(request *asked, invocation *call)
{
    const msgpack_object_array items = map_array_or_empty(&asked->fields, "params");
    const msgpack_object_array ids = map_array_or_empty(&asked->fields, "types");
    sql_type *types = ARENA_ARRAY(call->memory, sql_type, items.size);
    value *values = ARENA_ARRAY(call->memory, value, items.size);
    for (uint32_t at = 0; at < items.size; at++) {
        value *item = &values[at];
        if (!(at < ids.size
                  ? read_typed(&ids.ptr[at], &items.ptr[at], call->memory, &types[at], item,
                               &asked->err)
                  : unpack_parameter(&items.ptr[at], call->memory, &types[at], item, &asked->err)))
            return error_context(&asked->err, "parameter $%" PRIu32, at + 1);
        if (!item->is_null && type_layout(types[at].id) == LAYOUT_STRING) {
            const slice text = string_slice(&item->as_string);
            item->as_string = string_copy(text.data, text.size, call->memory);
        }
    }
    const int64_t now_us = timelines_now(asked->door->home);
    call->given = (parameters){.types = types,
                               .values = values,
                               .count = items.size,
                               .user_id = asked->user_id,
                               .now_us = asked->first_now_us ? asked->first_now_us : now_us};
    return !asked->fields.failed;
}

static bool parse(request *asked, invocation *call)
{
    const limits *bounds = asked->door->limits;
    const char *sql = map_string(&asked->fields, "sql");
    if (asked->fields.failed)
        return false;
    const size_t size = strlen(sql);
    if ((int64_t)size > bounds->max_statement_bytes)
        return error_set(&asked->err, SQLSTATE_LIMIT,
                         "statement of %zu bytes is over max_statement_bytes (%" PRId64 ")", size,
                         bounds->max_statement_bytes);
    if (!read_parameters(asked, call) || !read_session(asked, call))
        return false;
    const cached_statement kept =
        plan_cache_borrow(asked->door->plans, (slice){sql, size}, asked->door->home->catalog,
                          call->given, call->memory);
    call->cached_query = kept.query;
    call->cached_write = kept.write;
    call->loan = kept.loan;
    call->tree = kept.tree ? kept.tree
                           : sql_parse((slice){arena_strndup(call->memory, sql, size), size},
                                       (int)bounds->max_nesting, call->memory, &asked->err);
    if (call->tree && statement_inner(call->tree) && map_flag(&asked->fields, "inner"))
        call->tree = statement_inner(call->tree);
    return call->tree && access_admit_statement(asked, call->tree);
}

/* For statements that are done with their tree once they have started. */
static bool run_command(request *asked, invocation call)
{
    const statement_kind kind = call.tree->kind;
    const bool ok = kind == STATEMENT_DDL     ? run_ddl(asked, &call)
                    : kind == STATEMENT_FLUSH ? handle_flush(asked)
                                              : run_advance(asked, &call);
    arena_destroy(&call.memory);
    return ok;
}

static bool refuse_copy(request *asked, invocation call)
{
    arena_destroy(&call.memory);
    return error_set(&asked->err, SQLSTATE_UNSUPPORTED,
                     "COPY needs a PostgreSQL client, such as psql; here, load files with weir pub "
                     "and save rows with weir sql --format csv");
}

static const struct {
    bool (*run)(request *asked, invocation call);
    bool gives_rows;
} kinds[] = {
    [STATEMENT_SELECT] = {run_select, true},
    [STATEMENT_SHOW] = {run_show, true},
    [STATEMENT_SESSION] = {run_session_statement, true},
    [STATEMENT_EXPLAIN] = {run_explain, true},
    [STATEMENT_INSERT] = {run_write, false},
    [STATEMENT_UPSERT] = {run_write, false},
    [STATEMENT_UPDATE] = {run_write, false},
    [STATEMENT_ERASE] = {run_write, false},
    [STATEMENT_DELETE] = {run_write, false},
    [STATEMENT_CALL] = {run_call, true},
    [STATEMENT_COPY] = {refuse_copy, true},
    [STATEMENT_TRANSACTION] = {run_transaction, false},
    [STATEMENT_DDL] = {run_command, false},
    [STATEMENT_FLUSH] = {run_command, false},
    [STATEMENT_ADVANCE_WATERMARK] = {run_command, false},
};

bool check_first_attempt(request *asked)
{
    return !map_flag(&asked->fields, "again") ||
           error_set(&asked->err, SQLSTATE_OUTCOME_UNKNOWN,
                     "the connection broke after the write was sent, and it may have been made");
}

static bool check_gives_rows(request *asked, const statement *tree)
{
    const bool returns = kinds[tree->kind].run == run_write && tree->write->returning;
    return returns || kinds[tree->kind].gives_rows ||
           error_set(&asked->err, SQLSTATE_WRONG_KIND,
                     "this statement gives no rows, so it has no cursor; send it with \"exec\"");
}

static bool run(request *asked, bool wants_cursor)
{
    invocation call = {.memory = arena_new(), .wants_cursor = wants_cursor};
    const bool is_valid =
        parse(asked, &call) && (!wants_cursor || check_gives_rows(asked, call.tree));
    const statement_entry entry =
        is_valid ? transaction_enter_statement(asked, &call) : ENTRY_REFUSED;
    if (entry == ENTRY_GRANTED)
        return kinds[call.tree->kind].run(asked, call);
    arena_destroy(&call.memory);
    return entry == ENTRY_PUT_OFF;
}

bool handle_open(request *asked)
{
    return run(asked, true);
}

bool handle_exec(request *asked)
{
    return run(asked, false);
}
