/* Portals: statements with their values, on their way. A cursor is a portal that DECLARE made. */
#include <inttypes.h>

#include "agent/gateway/session/facts.h"
#include "agent/gateway/session/state.h"
#include "topics/events.h"

#define SQLSTATE_DUPLICATE_CURSOR "42P03"

static portal *find(const session *self, const char *name)
{
    VECTOR_EACH (each, self->portals)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    return NULL;
}

static void fail_naming(error *err, const char *code, const char *name, const char *fault)
{
    arena *memory = arena_new();
    error_fill(err, code, "cursor \"%s\" %s",
               slice_printable(slice_of(name), MAX_NAME_BYTES, memory), fault);
    arena_destroy(&memory);
}

portal *session_find_portal(session *self, const char *name, error *err)
{
    portal *found = find(self, name);
    if (!found)
        fail_naming(err, SQLSTATE_NO_CURSOR, name, "does not exist");
    return found;
}

void portal_close(portal *self)
{
    session *owner = self->owner;
    size_t at = owner->portals.count - 1;
    while (owner->portals.items[at] != self)
        at--;
    VECTOR_REMOVE(owner->portals, at);
    if (owner->running == self)
        owner->running = NULL;
    execution_end(&self->run);
    prepared_release(&self->source);
    arena_destroy(&(arena *){self->memory});
}

void session_close_portal(session *self, const char *name)
{
    portal *found = find(self, name);
    if (found)
        portal_close(found);
}

void portals_close(session *self, uint64_t serial, bool (*is_due)(const portal *each))
{
    for (size_t at = self->portals.count; at-- > 0;) {
        portal *each = self->portals.items[at];
        if (each != self->running && each->serial > serial && (!is_due || is_due(each)))
            portal_close(each);
    }
}

static bool has_room(const session *owner, const char *name, error *err)
{
    const int64_t max_cursors = owner->door->limits->max_cursors;
    if (find(owner, name)) {
        fail_naming(err, SQLSTATE_DUPLICATE_CURSOR, name, "already exists");
        return false;
    }
    if (name[0] && (int64_t)owner->portals.count - (find(owner, "") != NULL) >= max_cursors)
        return error_set(err, SQLSTATE_LIMIT,
                         "this connection has max_cursors (%" PRId64 ") open; close some",
                         max_cursors);
    return true;
}

static const value *copy_values(const signature *shape, const value *values, arena *memory)
{
    value *copies = ARENA_ARRAY(memory, value, shape->parameter_count);
    for (uint32_t at = 0; at < shape->parameter_count; at++) {
        copies[at] = values[at];
        if (!values[at].is_null && type_layout(shape->parameter_types[at].id) == LAYOUT_STRING) {
            const slice text = string_slice(&values[at].as_string);
            copies[at].as_string = string_copy(text.data, text.size, memory);
        }
    }
    return copies;
}

static void set_fields(portal *self, const schema *fields)
{
    self->fields = fields;
    self->binary_fields = arena_zeroed(self->memory, fields ? fields->count : 0);
}

portal *portal_new(session *owner, const char *name, prepared *source, const value *values,
                   error *err)
{
    if (!has_room(owner, name, err))
        return NULL;
    arena *memory = arena_new();
    portal *self = ARENA_NEW(memory, portal);
    *self = (portal){.owner = owner,
                     .memory = memory,
                     .name = arena_strdup(memory, name),
                     .serial = ++owner->last_serial,
                     .source = source,
                     .tree = source->subject,
                     .values = copy_values(&source->shape, values, memory)};
    source->references++;
    set_fields(self, source->found.fields);
    VECTOR_PUSH(owner->portals, self);
    return self;
}

/* The cursor may be closed before this portal is. If there is none, running it says so. */
static void take_cursors_fields(portal *self)
{
    const portal *named = find(self->owner, self->tree->session->name.name);
    if (!named || !named->fields)
        return;
    set_fields(self, schema_copy(named->fields, self->memory));
    memset(self->binary_fields, named->is_binary, self->fields->count);
}

static portal *bind_plainly(session *self, const char *name, prepared *source, const value *values,
                            error *err)
{
    portal *made =
        describe_again(self, source, err) ? portal_new(self, name, source, values, err) : NULL;
    if (!made)
        return NULL;
    made->tree = source->shape.tree;
    if (statement_command(made->tree, COMMAND_DECLARE))
        set_fields(made, NULL);
    else if (statement_command(made->tree, COMMAND_FETCH))
        take_cursors_fields(made);
    return made;
}

portal *session_bind(session *self, const char *name, prepared *source, const value *values,
                     error *err)
{
    self->running = NULL;
    if (!name[0])
        session_close_portal(self, name);
    if (!block_admits(self, source->shape.tree, err))
        return NULL;
    const ast_session *execute = statement_command(source->shape.tree, COMMAND_EXECUTE);
    if (!execute)
        return bind_plainly(self, name, source, values, err);
    arena *memory = arena_new();
    prepared *named = command_resolve_execute(self, execute, memory, &values, err);
    portal *made = named ? bind_plainly(self, name, named, values, err) : NULL;
    if (named && !made)
        err->position = 0;
    arena_destroy(&memory);
    return made;
}

const schema *portal_fields(const portal *self)
{
    return self->fields;
}

const statement *portal_statement(const portal *self)
{
    return self->tree;
}

bool portal_is_endless(const portal *self)
{
    return self->run.is_endless;
}

bool *portal_takes_short_batches(portal *self)
{
    return &self->takes_short_batches;
}

bool *portal_binary_fields(portal *self)
{
    return self->binary_fields;
}

static void pack_request(const portal *self, buffer *body)
{
    const session *owner = self->owner;
    const prepared *source = self->source;
    const signature *shape = &source->shape;
    map_writer fields = request_begin(body, self->fields ? "open" : "exec");
    pack_text(map_key(&fields, "sql"), source->sql);
    if (source->is_inner)
        pack_bool(map_key(&fields, "inner"), true);
    if (shape->parameter_count > 0) {
        pack_array(map_key(&fields, "params"), shape->parameter_count);
        for (uint32_t at = 0; at < shape->parameter_count; at++)
            pack_value(body, shape->parameter_types[at].id, &self->values[at]);
        pack_array(map_key(&fields, "types"), shape->parameter_count);
        for (uint32_t at = 0; at < shape->parameter_count; at++)
            pack_uint(body, shape->parameter_types[at].id);
    }
    if (owner->config.zone)
        pack_string(map_key(&fields, "zone"), settings_get(&owner->config, "TimeZone"));
    if (source->found.reads_session)
        facts_pack(session_facts_of(owner, self->memory), map_key(&fields, "session"));
}

static bool note_changes(portal *self, error *err)
{
    const parameters given =
        session_parameters(self->owner, &self->source->shape, self->values, self->memory);
    self->changes = given.session;
    return describe_statement(self->owner, self->tree, given, self->memory, &(description){0}, err);
}

static bool make_changes(portal *self, error *err)
{
    const session_facts *noted = self->changes;
    self->changes = NULL;
    VECTOR_EACH (each, noted->changes)
        if (!settings_set(&self->owner->config, each->name, each->value, each->is_local, err))
            return false;
    return true;
}

query_status portal_start(portal *self, error *err)
{
    if (self->stage == PORTAL_NEW) {
        self->stage = PORTAL_RUNNING;
        if (self->source->found.changes_settings && !note_changes(self, err))
            return QUERY_FAILED;
        buffer body = {0};
        pack_request(self, &body);
        execution_start(&self->run, self->owner, buffer_slice(&body), self->fields);
        buffer_free(&body);
    }
    return execution_settle(&self->run, err);
}

void portal_end(portal *self, query_status status)
{
    self->stage = status == QUERY_DONE ? PORTAL_DONE : PORTAL_FAILED;
    self->count += self->run.count;
    execution_end(&self->run);
}

query_status portal_pull(portal *self, uint32_t max_rows, const batch **rows, error *err)
{
    if (self->stage == PORTAL_DONE)
        return QUERY_DONE;
    if (self->stage == PORTAL_FAILED) {
        fail_naming(err, SQLSTATE_WRONG_STATE, self->name, "cannot be run, since it has failed");
        return QUERY_FAILED;
    }
    query_status status = portal_start(self, err);
    if (status == QUERY_READY)
        status = execution_next(&self->run, max_rows, rows, err);
    if (status == QUERY_READY && self->changes && !make_changes(self, err))
        status = QUERY_FAILED;
    if (status == QUERY_DONE || status == QUERY_FAILED)
        portal_end(self, status);
    return status;
}

static stop_reason reason_to_stop(const session *owner)
{
    if (owner->is_cancelled)
        return STOPPED_BY_USER;
    const bool is_late = owner->timeout_at_us != DEADLINE_NEVER &&
                         clock_steady_us(owner->door->host->clock) >= owner->timeout_at_us;
    return is_late ? STOPPED_BY_TIMEOUT : NOT_STOPPED;
}

/* A client is never told of a failure that is none. So what takes effect at once is let finish, and
 * a write that commits by itself is stopped only by the agent that would commit it. */
static bool may_go_on(portal *self, error *err)
{
    session *owner = self->owner;
    const stop_reason reason = reason_to_stop(owner);
    const statement_kind kind = self->tree->kind;
    if (reason == NOT_STOPPED)
        return true;
    owner->timeout_at_us = DEADLINE_NEVER;
    if (kind == STATEMENT_ERASE || kind == STATEMENT_DDL || kind == STATEMENT_TRANSACTION ||
        kind == STATEMENT_ADVANCE_WATERMARK)
        return true;
    if (!(statement_is_write(self->tree) || kind == STATEMENT_CALL) ||
        transaction_phase_of(owner->door, owner->peer) != TRANSACTION_NONE)
        return check_not_stopped(reason, err);
    execution_withdraw(&self->run, reason);
    return true;
}

static bool take_turn(portal *self, bool is_last, error *err)
{
    session *owner = self->owner;
    if (owner->running == self)
        return may_go_on(self, err);
    owner->running = self;
    owner->is_cancelled = false;
    owner->timeout_at_us = session_timeout_at(owner);
    if (self->stage == PORTAL_DONE && !self->fields) {
        fail_naming(err, SQLSTATE_WRONG_STATE, self->name, "cannot be run a second time");
        return false;
    }
    if (self->stage != PORTAL_NEW)
        return true;
    self->is_last = is_last;
    self->phase_before = transaction_phase_of(owner->door, owner->peer);
    return block_enter(owner, self, err);
}

query_status portal_next(portal *self, uint32_t max_rows, bool is_last, const batch **rows,
                         error *err)
{
    session *owner = self->owner;
    if (!self->tree)
        return QUERY_DONE;
    /* The portal is left as it is, since ROLLBACK TO may let it go on. */
    if (owner->running != self && !block_admits(owner, self->tree, err))
        return QUERY_FAILED;
    owner->deadline_us = DEADLINE_NEVER;
    const bool may_run = take_turn(self, is_last, err);
    const query_status status = !may_run ? QUERY_FAILED
                                : statement_is_command(self->tree)
                                    ? command_run(self, max_rows, rows, err)
                                    : portal_pull(self, max_rows, rows, err);
    if (status == QUERY_READY || status == QUERY_WAITING)
        return status;
    if (status == QUERY_FAILED)
        command_abandon(self);
    portal_end(self, status);
    if (may_run && self->tree->kind == STATEMENT_TRANSACTION)
        block_follow(self, status == QUERY_DONE);
    /* The text that the client sent is not the one that failed. */
    if (status == QUERY_FAILED && self->source->is_by_sql)
        err->position = 0;
    owner->running = NULL;
    return status;
}

void portal_suspend(portal *self)
{
    execution_rest(&self->run);
    self->owner->running = NULL;
}
