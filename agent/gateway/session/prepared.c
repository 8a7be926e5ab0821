/* Prepared statements, whether a Parse message or PREPARE made them. */
#include <inttypes.h>

#include "agent/gateway/session/state.h"

#define SQLSTATE_NO_STATEMENT "26000"
#define SQLSTATE_DUPLICATE_STATEMENT "42P05"

/* Where the statement of that name is, or belongs. */
static size_t locate(const session *self, const char *name, bool *is_there)
{
    size_t low = 0, high = self->statements.count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (strcmp(self->statements.items[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *is_there =
        low < self->statements.count && strcmp(self->statements.items[low]->name, name) == 0;
    return low;
}

void prepared_release(prepared **self)
{
    if (*self && --(*self)->references == 0)
        arena_destroy(&(arena *){(*self)->memory});
    *self = NULL;
}

static void remove_at(session *self, size_t at)
{
    self->statement_bytes -= self->statements.items[at]->counted_bytes;
    prepared_release(&self->statements.items[at]);
    VECTOR_REMOVE(self->statements, at);
}

void session_deallocate(session *self, const char *name)
{
    bool is_there;
    const size_t at = locate(self, name, &is_there);
    if (is_there)
        remove_at(self, at);
}

void session_deallocate_all(session *self)
{
    for (size_t at = self->statements.count; at-- > 0;)
        if (self->statements.items[at]->name[0])
            remove_at(self, at);
}

static const char *quoted(const char *name, arena *memory)
{
    return slice_printable(slice_of(name), MAX_NAME_BYTES, memory);
}

prepared *session_find_prepared(session *self, const char *name, error *err)
{
    bool is_there;
    const size_t at = locate(self, name, &is_there);
    if (is_there)
        return self->statements.items[at];
    arena *memory = arena_new();
    error_fill(err, SQLSTATE_NO_STATEMENT, "%s does not exist",
               name[0] ? arena_printf(memory, "prepared statement \"%s\"", quoted(name, memory))
                       : "unnamed prepared statement");
    arena_destroy(&memory);
    return NULL;
}

const signature *prepared_signature(const prepared *self)
{
    return &self->shape;
}

static prepared *prepared_new(const char *name)
{
    arena *memory = arena_new();
    prepared *self = ARENA_NEW(memory, prepared);
    *self = (prepared){.memory = memory, .references = 1, .name = arena_strdup(memory, name)};
    return self;
}

static bool parse(const session *owner, prepared *self, slice sql, error *err)
{
    const limits *bounds = owner->door->limits;
    if ((int64_t)sql.size > bounds->max_statement_bytes)
        return error_set(err, SQLSTATE_LIMIT,
                         "statement of %zu bytes is over max_statement_bytes (%" PRId64 ")",
                         sql.size, bounds->max_statement_bytes);
    if (sql_is_blank(sql))
        return true;
    self->sql = (slice){arena_strndup(self->memory, sql.data, sql.size), sql.size};
    self->shape.tree = sql_parse(self->sql, (int)bounds->max_nesting, self->memory, err);
    return self->shape.tree && block_admits(owner, self->shape.tree, err);
}

/* What FETCH and EXECUTE would give today. Each portal of theirs looks again. */
static const schema *borrowed_fields(session *owner, const prepared *self)
{
    const statement *tree = self->shape.tree;
    const schema *fields = NULL;
    error ignored;
    if (statement_command(tree, COMMAND_FETCH)) {
        const portal *named = session_find_portal(owner, tree->session->name.name, &ignored);
        fields = named ? named->fields : NULL;
    } else if (statement_command(tree, COMMAND_EXECUTE)) {
        const prepared *named = session_find_prepared(owner, tree->session->name.name, &ignored);
        fields = named ? named->shape.fields : NULL;
    }
    return fields ? schema_copy(fields, self->memory) : NULL;
}

static bool analyse(session *owner, prepared *self, const sql_type *declared,
                    uint32_t declared_count, uint32_t used_count, error *err)
{
    const uint32_t count = MAX(declared_count, used_count);
    sql_type *types = ARENA_ARRAY(self->memory, sql_type, count);
    for (uint32_t at = 0; at < count; at++)
        types[at] = TYPE(at < declared_count ? declared[at].id : TYPE_UNKNOWN);
    self->shape.parameter_types = types;
    self->shape.parameter_count = count;
    if (self->subject && !describe_prepared(owner, self, types, err))
        return false;
    if (self->subject && self->subject == self->shape.tree)
        self->shape.fields =
            statement_is_command(self->subject) ? borrowed_fields(owner, self) : self->found.fields;
    return true;
}

static bool enlist(session *owner, prepared *self, error *err)
{
    const int64_t max_bytes = owner->door->limits->max_prepared_bytes;
    bool is_there;
    const size_t at = locate(owner, self->name, &is_there);
    if (is_there)
        return error_set(err, SQLSTATE_DUPLICATE_STATEMENT,
                         "prepared statement \"%s\" already exists",
                         quoted(self->name, self->memory));
    self->counted_bytes = self->name[0] ? arena_bytes(self->memory) : 0;
    if ((int64_t)(owner->statement_bytes + self->counted_bytes) > max_bytes)
        return error_set(err, SQLSTATE_LIMIT,
                         "this connection's prepared statements are over max_prepared_bytes "
                         "(%" PRId64 "); DEALLOCATE some",
                         max_bytes);
    owner->statement_bytes += self->counted_bytes;
    VECTOR_PUSH(owner->statements, self);
    prepared **place = &owner->statements.items[at];
    memmove(place + 1, place, (owner->statements.count - 1 - at) * sizeof *place);
    *place = self;
    return true;
}

prepared *session_prepare(session *self, const char *name, slice sql, const sql_type *declared,
                          uint32_t declared_count, error *err)
{
    self->running = NULL;
    if (!name[0])
        session_deallocate(self, name);
    prepared *made = prepared_new(name);
    bool ok = parse(self, made, sql, err);
    const statement *tree = made->shape.tree;
    uint32_t used_count = 0;
    /* The parameters of PREPARE are those of the statement that it makes. */
    if (ok && tree && !statement_command(tree, COMMAND_PREPARE)) {
        made->is_inner = statement_inner(tree) != NULL;
        made->subject = made->is_inner ? statement_inner(tree) : tree;
        used_count = tree->parameter_count;
    }
    if (!ok || !analyse(self, made, declared, declared_count, used_count, err) ||
        !enlist(self, made, err))
        prepared_release(&made);
    return made;
}

bool prepared_add_by_sql(session *self, const prepared *outer, error *err)
{
    const ast_session *command = outer->shape.tree->session;
    prepared *made = prepared_new(command->name.name);
    bool ok = parse(self, made, outer->sql, err);
    if (ok) {
        made->subject = made->shape.tree = statement_inner(made->shape.tree);
        made->is_inner = made->is_by_sql = true;
        ok = analyse(self, made, command->types.items, (uint32_t)command->types.count,
                     outer->shape.tree->parameter_count, err) &&
             enlist(self, made, err);
    }
    if (!ok)
        prepared_release(&made);
    return ok;
}
