/* CREATE INDEX and DROP INDEX. */
#include "sql/ddl/change.h"

#define MAX_INDEXES 64

/* table_column_idx, then table_column_idx1 and so on, as in PostgreSQL. */
static const char *choose_name(change *self)
{
    buffer stem = {0};
    buffer_append_string(&stem, self->ddl->name.name);
    VECTOR_EACH (name, self->ddl->column_names)
        buffer_printf(&stem, "_%s", name->name);
    const char *name = NULL;
    for (int attempt = 0; !name || change_name_is_taken(self, name); attempt++) {
        const char *suffix = attempt ? arena_printf(self->scratch, "_idx%d", attempt) : "_idx";
        slice kept = {stem.data, MIN(stem.size, MAX_NAME_BYTES - strlen(suffix))};
        while (!slice_is_text(kept))
            kept.size--;
        name = arena_printf(self->scratch, "%.*s%s", SLICE_ARGS(kept), suffix);
    }
    buffer_free(&stem);
    return name;
}

bool create_index(change *self)
{
    const ast_ddl *ddl = self->ddl;
    const char *name = ddl->index_name.name;
    const relation *found = change_find(self, ddl->name, OBJECT_INDEX);
    if (!found)
        return false;
    if (ddl->conditional && change_name_is_taken(self, name))
        return change_note(self, "relation \"%s\" already exists, skipping", name);
    if (name && !change_check_new_name(self, ddl->index_name))
        return false;
    if (found->indexes.count == MAX_INDEXES)
        return change_fail(self, ddl->name, SQLSTATE_LIMIT,
                           "a relation can have at most %d indexes", MAX_INDEXES);
    relation *table = relation_copy(found);
    index_definition made = {.name = arena_strdup(table->memory, name ? name : choose_name(self))};
    if (!columns_resolve(self, table, ddl->column_names, &made.columns)) {
        relation_release(&table);
        return false;
    }
    ARENA_PUSH(table->memory, table->indexes, made);
    change_put(self, table);
    return true;
}

bool drop_indexes(change *self)
{
    VECTOR_EACH (name, self->ddl->dropped) {
        size_t at;
        const relation *found = change_find_index(self, name->name, &at);
        if (found) {
            relation *table = relation_copy(found);
            VECTOR_REMOVE(table->indexes, at);
            change_put(self, table);
        } else if (catalog_find(self->next, name->name)) {
            return change_fail(self, *name, SQLSTATE_WRONG_KIND, "\"%s\" is not an index",
                               name->name);
        } else if (self->ddl->conditional) {
            change_note(self, "index \"%s\" does not exist, skipping", name->name);
        } else {
            return change_fail(self, *name, SQLSTATE_NO_OBJECT,
                               "index \"%s\" does not exist; SHOW INDEXES lists them", name->name);
        }
    }
    return true;
}
