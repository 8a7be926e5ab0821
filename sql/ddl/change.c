#include "sql/ddl/change.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/partitions.h"
#include "sql/ddl.h"

bool change_locate(change *self, int position)
{
    if (!self->err->position)
        self->err->position = position;
    return false;
}

bool change_note(change *self, const char *format, ...)
{
    char line[sizeof self->err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    buffer_printf(self->notice, "%s%s", self->notice->size ? "; " : "", line);
    return true;
}

void change_put(change *self, relation *definition)
{
    definition->version = self->next->version;
    catalog_put(self->next, definition);
    if (definition->options.history) {
        relation *timeline = relation_timeline(definition);
        self->next->next_id = MAX(self->next->next_id, timeline->id + 1);
        catalog_put(self->next, timeline);
    }
    if (!relation_is_hidden(definition)) {
        shards_put(self, definition);
        stages_refresh(self, definition);
    }
    self->changed = true;
}

static bool is_called(const relation *found, ast_object called)
{
    if (relation_is_window(found) || called == OBJECT_WINDOW)
        return relation_is_window(found) && called == OBJECT_WINDOW;
    switch (called) {
    case OBJECT_STREAM:
        return found->kind == RELATION_STREAM;
    case OBJECT_VIEW:
        return found->query;
    case OBJECT_MATERIALIZED_VIEW:
        return found->query && found->kind == RELATION_CTABLE;
    case OBJECT_SOURCE:
        return found->kind == RELATION_SOURCE;
    case OBJECT_SINK:
        return found->kind == RELATION_SINK;
    case OBJECT_INDEX:
        return found->kind == RELATION_CTABLE || found->kind == RELATION_STREAM;
    default:
        return found->kind == RELATION_CTABLE;
    }
}

static bool check_subject(change *self, const relation *found, identifier name, ast_object called)
{
    static const char *const words[] = {
        [OBJECT_STREAM] = "a stream",
        [OBJECT_CTABLE] = "a CTable",
        [OBJECT_VIEW] = "a view",
        [OBJECT_MATERIALIZED_VIEW] = "a materialized view",
        [OBJECT_INDEX] = "a stream or a CTable, which can have indexes",
        [OBJECT_SOURCE] = "a source",
        [OBJECT_SINK] = "a sink",
        [OBJECT_WINDOW] = "a window",
    };
    if (!found)
        return change_locate(self, name.position);
    if (relation_is_system(found))
        return change_fail(self, name, SQLSTATE_READ_ONLY,
                           "\"%s\" is a system relation and cannot be changed", name.name);
    if (!is_called(found, called))
        return change_fail(self, name, SQLSTATE_WRONG_KIND, "\"%s\" is a %s, not %s", name.name,
                           relation_is_window(found) ? "window" : relation_kind_name(found->kind),
                           words[called]);
    return true;
}

const relation *change_find(change *self, identifier name, ast_object called)
{
    const relation *found = catalog_require(self->next, name.name, self->err);
    return check_subject(self, found, name, called) ? found : NULL;
}

const relation *change_find_index(const change *self, const char *name, size_t *at)
{
    VECTOR_EACH (table, self->next->relations)
        for (*at = 0; *at < (*table)->indexes.count; ++*at)
            if (!relation_is_hidden(*table) && strcmp((*table)->indexes.items[*at].name, name) == 0)
                return *table;
    return NULL;
}

bool change_name_is_taken(const change *self, const char *name)
{
    size_t at;
    return catalog_find(self->next, name) || change_find_index(self, name, &at);
}

bool change_check_spelling(change *self, identifier name)
{
    if (strncmp(name.name, "weir.", strlen("weir.")) == 0)
        return change_fail(self, name, SQLSTATE_READ_ONLY,
                           "the schema weir holds only system relations; leave \"weir.\" out");
    if (strncmp(name.name, "pg_catalog.", strlen("pg_catalog.")) == 0 ||
        strncmp(name.name, "information_schema.", strlen("information_schema.")) == 0)
        return change_fail(self, name, SQLSTATE_READ_ONLY,
                           "that schema holds only system catalogs; leave it out of the name");
    for (const char *c = name.name; *c; c++)
        if ((unsigned char)*c < ' ')
            return change_fail(self, name, SQLSTATE_BAD_DEFINITION,
                               "the name of a relation cannot hold control characters");
    return true;
}

bool change_check_new_name(change *self, identifier name)
{
    if (!change_check_spelling(self, name))
        return false;
    return !change_name_is_taken(self, name.name) ||
           change_fail(self, name, SQLSTATE_DUPLICATE_RELATION, "relation \"%s\" already exists",
                       name.name);
}

static bool apply(change *self)
{
    switch (self->ddl->kind) {
    case DDL_CREATE:
    case DDL_CREATE_VIEW:
    case DDL_CREATE_WINDOW:
        return create_relation(self);
    case DDL_CREATE_ROUTINE:
        return create_routine(self);
    case DDL_CREATE_SOURCE:
    case DDL_CREATE_MIRROR:
    case DDL_CREATE_SINK:
        return create_outside(self);
    case DDL_CREATE_ROUTER:
        return create_router(self);
    case DDL_CREATE_INDEX:
        return create_index(self);
    case DDL_DROP:
        return self->ddl->object == OBJECT_INDEX       ? drop_indexes(self)
               : self->ddl->object >= OBJECT_PROCEDURE ? drop_routines(self)
                                                       : drop_relations(self);
    case DDL_USERS:
        return change_users(self);
    case DDL_PLACEMENT: /* the rest is the broker's, which knows what is up */
        self->changed = true;
        return true;
    case DDL_ALTER:
        return alter_relation(self);
    }
    UNREACHABLE();
}

/* A relation that is new is one that no routine names. */
static bool may_break_routines(const ast_ddl *ddl)
{
    return ddl->kind == DDL_DROP || ddl->kind == DDL_ALTER || ddl->kind == DDL_CREATE_ROUTINE ||
           ddl->or_replace;
}

catalog *ddl_apply(const statement *ddl, const catalog *before, buffer *notice, error *err)
{
    return ddl_apply_as(USER_CLUSTER, ddl, before, notice, err);
}

catalog *ddl_apply_as(uint64_t user_id, const statement *ddl, const catalog *before, buffer *notice,
                      error *err)
{
    ASSERT(ddl->kind == STATEMENT_DDL);
    change self = {.ddl = ddl->ddl,
                   .user_id = user_id,
                   .before = before,
                   .next = catalog_copy(before),
                   .notice = notice,
                   .scratch = arena_new(),
                   .err = err};
    self.next->version++;
    if (!permission_check_statement(&self) || !apply(&self) ||
        (self.changed && may_break_routines(self.ddl) && !routines_check(&self)) ||
        !permission_check_effects(&self))
        catalog_destroy(&self.next);
    else if (!self.changed)
        self.next->version = before->version;
    else
        catalog_drop_empty_partitions(self.next);
    arena_destroy(&self.scratch);
    return self.next;
}
