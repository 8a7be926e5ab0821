/* Changes to the catalog that come from the replication agent and not from a statement. */
#include "sql/ddl.h"
#include "sql/ddl/change.h"

static bool check_column(change *self, const relation *old, const schema *columns, uint32_t at)
{
    const field *given = &columns->fields[at];
    const int known = schema_find_id(&old->schema, given->id);
    if (!columns_check_new_name(self, NULL, (identifier){given->name, 0}))
        return error_set(self->err, SQLSTATE_DUPLICATE_COLUMN,
                         "the column name \"%s\" is reserved in Weir; rename that column of \"%s\"",
                         given->name, old->outside.table_name);
    if (schema_find(columns, given->name) != (int)at ||
        schema_find_id(columns, given->id) != (int)at)
        return error_set(self->err, SQLSTATE_DUPLICATE_COLUMN, "column \"%s\" is given twice",
                         given->name);
    if (known >= 0 ? !type_equal(old->schema.fields[known].type, given->type)
                   : given->id < old->next_column_id || given->id >= COLUMN_ID_PRODUCER)
        return error_set(self->err, SQLSTATE_BAD_DEFINITION,
                         "column \"%s\" is new or has a new type, and so needs a new id",
                         given->name);
    return true;
}

static bool check_key_is_unused(change *self, const relation *mirror)
{
    VECTOR_EACH (reader, self->next->relations)
        if ((*reader)->kind != RELATION_PLAIN_VIEW && relation_reads(*reader, mirror->id))
            return error_set(self->err, SQLSTATE_DEPENDENTS,
                             "cannot change the key of \"%s\" because \"%s\" reads it; drop that "
                             "first",
                             mirror->name, (*reader)->name);
    return true;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_columns(const schema *a, const schema *b)
{
    for (uint32_t i = 0; a->count == b->count && i < a->count; i++) {
        const field *x = &a->fields[i], *y = &b->fields[i];
        if (x->id != y->id || x->not_null != y->not_null || !same_text(x->name, y->name) ||
            !same_text(x->default_text, y->default_text))
            return false;
    }
    return a->count == b->count;
}

/* Gives the mirror the columns and key of `given`. */
static bool reshape(change *self, relation *mirror, const relation *given)
{
    if (!given->key.count)
        return error_set(self->err, SQLSTATE_BAD_DEFINITION, "mirror \"%s\" needs a key",
                         mirror->name);
    for (uint32_t at = 0; at < given->schema.count; at++)
        if (!check_column(self, mirror, &given->schema, at))
            return false;
    if (mirror->options.history && mirror->key.count && !column_list_equal(mirror->key, given->key))
        return error_set(self->err, SQLSTATE_DEPENDENTS,
                         "cannot change the key of \"%s\" because its history is kept by that key; "
                         "make a new mirror",
                         mirror->name);
    if (!column_list_equal(mirror->key, given->key) && !check_key_is_unused(self, mirror))
        return false;
    for (uint32_t at = 0; at < mirror->schema.count; at++) {
        const field *old = &mirror->schema.fields[at];
        if (schema_find_id(&given->schema, old->id) < 0 &&
            !alter_release_column(self, mirror, (identifier){old->name, 0}, old->id))
            return false;
    }
    mirror->schema = *schema_copy(&given->schema, mirror->memory);
    mirror->key = (column_list){
        arena_copy(mirror->memory, given->key.ids, given->key.count * sizeof *given->key.ids),
        given->key.count};
    for (uint32_t at = 0; at < mirror->schema.count; at++) {
        field *each = &mirror->schema.fields[at];
        each->not_null |= columns_include(mirror->key, each->id);
        mirror->next_column_id = MAX(mirror->next_column_id, each->id + 1);
    }
    return history_check(self, mirror);
}

static bool put_or_release(change *self, relation *changed, bool ok)
{
    if (ok)
        change_put(self, changed);
    else
        relation_release(&changed);
    arena_destroy(&self->scratch);
    return ok;
}

bool ddl_complete(catalog *next, uint64_t draft_id, const relation *prepared, buffer *notice,
                  error *err)
{
    change self = {.next = next, .notice = notice, .scratch = arena_new(), .err = err};
    relation *draft = relation_copy(catalog_find_id(next, draft_id));
    const char *secret = draft->outside.secret;
    draft->outside = outside_link_copy(&prepared->outside, draft->memory);
    draft->outside.secret = secret;
    if (secret && !draft->outside.address)
        draft->outside.address = "";
    return put_or_release(&self, draft, !draft->source_id || reshape(&self, draft, prepared));
}

catalog *ddl_redefine(const relation *changed, const catalog *before, buffer *notice, error *err)
{
    const relation *old = catalog_find_id(before, changed->id);
    if (!old || !old->source_id) {
        error_fill(err, SQLSTATE_NO_RELATION, "there is no longer a mirror \"%s\"", changed->name);
        return NULL;
    }
    if (old->schema_version != changed->schema_version) {
        error_fill(err, SQLSTATE_UNAVAILABLE, "the columns of \"%s\" have changed meanwhile",
                   old->name);
        return NULL;
    }
    change self = {
        .next = catalog_copy(before), .notice = notice, .scratch = arena_new(), .err = err};
    self.next->version++;
    relation *mirror = relation_copy(old);
    const bool ok = reshape(&self, mirror, changed);
    mirror->outside.memo = outside_link_copy(&changed->outside, mirror->memory).memo;
    mirror->schema_version +=
        !same_columns(&old->schema, &mirror->schema) || !column_list_equal(old->key, mirror->key);
    if (!put_or_release(&self, mirror, ok))
        catalog_destroy(&self.next);
    return self.next;
}
