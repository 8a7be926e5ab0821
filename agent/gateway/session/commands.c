/* The statements that the session runs itself. */
#include "agent/gateway/session/state.h"

/* How many batches MOVE passes over before it gives way. */
#define MOVES_PER_STEP 8

const ast_session *statement_command(const statement *tree, ast_command command)
{
    return tree && tree->kind == STATEMENT_SESSION && tree->session->command == command
               ? tree->session
               : NULL;
}

bool statement_is_command(const statement *tree)
{
    return tree->kind == STATEMENT_SESSION && tree->session->command != COMMAND_SHOW;
}

static query_status done_if(bool ok)
{
    return ok ? QUERY_DONE : QUERY_FAILED;
}

/* Statements that are sent together are as good as a block. */
static bool is_alone(const portal *self)
{
    return self->is_last && self->owner->statements_run == 1 &&
           session_phase_of(self->owner) == SESSION_IDLE;
}

static query_status run_set(portal *self, const ast_session *command, error *err)
{
    if (command->is_local && is_alone(self)) {
        error warning;
        error_fill(&warning, SQLSTATE_NO_BLOCK, "SET LOCAL can only be used in transaction blocks");
        session_notify(self->owner, "WARNING", &warning);
    }
    VECTOR_EACH (each, command->settings)
        if (!settings_set(&self->owner->config, each->name.name, each->value, command->is_local,
                          err))
            return QUERY_FAILED;
    return QUERY_DONE;
}

static query_status run_reset(portal *self, const ast_session *command, error *err)
{
    if (command->name.name)
        return done_if(settings_set(&self->owner->config, command->name.name, NULL, false, err));
    settings_reset_all(&self->owner->config);
    return QUERY_DONE;
}

static query_status run_discard(portal *self, const ast_session *command, error *err)
{
    session *owner = self->owner;
    if (session_phase_of(owner) != SESSION_IDLE)
        return done_if(error_set(err, SQLSTATE_IN_BLOCK, "%s cannot run inside a transaction block",
                                 command->tag));
    portals_close(owner, 0, NULL);
    session_deallocate_all(owner);
    settings_reset_all(&owner->config);
    return QUERY_DONE;
}

static query_status run_nothing(portal *self, const ast_session *command, error *err)
{
    (void)self;
    (void)command;
    (void)err;
    return QUERY_DONE;
}

/* The cursor is opened at once, so that its snapshot, or its place in a stream, is of this moment.
 */
static query_status run_declare(portal *self, const ast_session *command, error *err)
{
    if (!self->cursor) {
        if (!command->is_held && is_alone(self))
            return done_if(error_set(err, SQLSTATE_NO_BLOCK,
                                     "DECLARE CURSOR can only be used in transaction blocks; "
                                     "BEGIN one, or declare it WITH HOLD"));
        self->cursor = portal_new(self->owner, command->name.name, self->source, self->values, err);
        if (!self->cursor)
            return QUERY_FAILED;
        self->cursor->is_held = command->is_held;
        self->cursor->is_binary = command->is_binary;
    }
    const query_status status = portal_start(self->cursor, err);
    if (status == QUERY_READY)
        self->cursor = NULL;
    return status == QUERY_READY ? QUERY_DONE : status;
}

static query_status run_close(portal *self, const ast_session *command, error *err)
{
    if (!command->name.name) {
        portals_close(self->owner, 0, NULL);
        return QUERY_DONE;
    }
    portal *named = session_find_portal(self->owner, command->name.name, err);
    if (named == self)
        return done_if(error_set(err, "24000", "a portal cannot close itself"));
    if (named)
        portal_close(named);
    return done_if(named != NULL);
}

static query_status run_prepare(portal *self, const ast_session *command, error *err)
{
    (void)command;
    return done_if(prepared_add_by_sql(self->owner, self->source, err));
}

static query_status run_deallocate(portal *self, const ast_session *command, error *err)
{
    const char *name = command->name.name;
    if (name && !session_find_prepared(self->owner, name, err))
        return QUERY_FAILED;
    if (name)
        session_deallocate(self->owner, name);
    else
        session_deallocate_all(self->owner);
    return QUERY_DONE;
}

/* It is looked for at each call, since a FETCH that is suspended may see it closed. */
static portal *find_readable(portal *self, const ast_session *command, error *err)
{
    const char *name = command->name.name;
    portal *named = session_find_portal(self->owner, name, err);
    if (!named)
        return NULL;
    if (!named->fields || statement_is_command(named->tree) || statement_is_write(named->tree))
        error_fill(err, SQLSTATE_WRONG_STATE, "portal \"%s\" is no query, so it is no cursor",
                   name);
    else if (command->command == COMMAND_FETCH && !fields_are_alike(named->fields, self->fields))
        error_fill(err, SQLSTATE_WRONG_STATE,
                   "cursor \"%s\" was declared after this FETCH was bound", name);
    else if (command->rows == 0 && named->count > 0 && named->stage == PORTAL_RUNNING)
        error_fill(err, SQLSTATE_WRONG_STATE,
                   "cursor can only scan forward, and a count of 0 asks for the last row again");
    else
        return named;
    return NULL;
}

static query_status run_fetch(portal *self, uint32_t max_rows, const batch **rows, error *err)
{
    const ast_session *command = self->tree->session;
    portal *named = find_readable(self, command, err);
    if (!named)
        return QUERY_FAILED;
    const uint64_t rows_left = (uint64_t)command->rows - self->count;
    if (rows_left == 0)
        return QUERY_DONE;
    self->stage = PORTAL_RUNNING;
    const query_status status = portal_pull(named, (uint32_t)MIN(max_rows, rows_left), rows, err);
    if (status == QUERY_READY) {
        self->count += (*rows)->rows;
        named->count += (*rows)->rows;
    } else if (status == QUERY_FAILED) {
        err->position = 0;
    }
    return status;
}

static query_status run_move(portal *self, const ast_session *command, error *err)
{
    (void)command;
    for (int moves = 0; moves < MOVES_PER_STEP; moves++) {
        const query_status status = run_fetch(self, BATCH_ROWS, &(const batch *){NULL}, err);
        if (status != QUERY_READY)
            return status;
    }
    self->owner->deadline_us = DEADLINE_NOW;
    return QUERY_WAITING;
}

static query_status (*const runners[])(portal *self, const ast_session *command, error *err) = {
    [COMMAND_SET] = run_set,
    [COMMAND_RESET] = run_reset,
    [COMMAND_DISCARD_ALL] = run_discard,
    [COMMAND_NOTHING] = run_nothing,
    [COMMAND_DECLARE] = run_declare,
    [COMMAND_MOVE] = run_move,
    [COMMAND_CLOSE] = run_close,
    [COMMAND_PREPARE] = run_prepare,
    [COMMAND_DEALLOCATE] = run_deallocate,
};

query_status command_run(portal *self, uint32_t max_rows, const batch **rows, error *err)
{
    const ast_session *command = self->tree->session;
    if (command->command == COMMAND_FETCH)
        return run_fetch(self, max_rows, rows, err);
    return runners[command->command](self, command, err);
}

/* A client throws away the rows of a FETCH that fails. Reading on would pass over them in silence.
 */
void command_abandon(portal *self)
{
    if (self->cursor)
        portal_close(self->cursor);
    self->cursor = NULL;
    if (self->stage != PORTAL_RUNNING || !statement_is_command(self->tree))
        return;
    error ignored;
    portal *named = session_find_portal(self->owner, self->tree->session->name.name, &ignored);
    if (named)
        portal_end(named, QUERY_FAILED);
}

prepared *command_resolve_execute(session *self, const ast_session *command, arena *memory,
                                  const value **values, error *err)
{
    prepared *named = session_find_prepared(self, command->name.name, err);
    if (!named)
        return NULL;
    const signature *shape = &named->shape;
    if (statement_command(shape->tree, COMMAND_EXECUTE)) {
        error_fill(err, SQLSTATE_UNSUPPORTED, "EXECUTE cannot run another EXECUTE");
        return NULL;
    }
    if (command->arguments.count != shape->parameter_count) {
        error_fill(err, SQLSTATE_SYNTAX,
                   "wrong number of parameters for prepared statement \"%s\": it takes %u, not %zu",
                   command->name.name, shape->parameter_count, command->arguments.count);
        return NULL;
    }
    const parameters given = session_parameters(self, &(signature){0}, NULL, memory);
    value *results = ARENA_ARRAY(memory, value, shape->parameter_count);
    for (uint32_t at = 0; at < shape->parameter_count; at++)
        if (!plan_value(command->arguments.items[at], shape->parameter_types[at], "EXECUTE",
                        self->door->home->catalog, given, memory, &results[at], err))
            return NULL;
    *values = results;
    return named;
}
