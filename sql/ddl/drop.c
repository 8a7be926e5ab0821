/* DROP of streams, CTables, views, sources and sinks. */
#include "sql/ddl/change.h"

typedef VECTOR(uint64_t) id_list;

static bool is_listed(const id_list *ids, uint64_t id)
{
    VECTOR_EACH (listed, *ids)
        if (*listed == id)
            return true;
    return false;
}

static bool needs_any(const relation *dependant, const id_list *ids)
{
    VECTOR_EACH (input, dependant->inputs)
        if (is_listed(ids, (*input)->id) || is_listed(ids, (*input)->timeline_of))
            return true;
    return is_listed(ids, dependant->source_id);
}

static bool list_named(change *self, id_list *doomed)
{
    VECTOR_EACH (name, self->ddl->dropped) {
        if (self->ddl->conditional && !catalog_find(self->next, name->name)) {
            change_note(self, "relation \"%s\" does not exist, skipping", name->name);
            continue;
        }
        const relation *found = change_find(self, *name, self->ddl->object);
        if (!found)
            return false;
        if (!is_listed(doomed, found->id))
            ARENA_PUSH(self->scratch, *doomed, found->id);
    }
    return true;
}

/* Returns whether it found any. A replaced view may come before its inputs in the catalog, so one
 * pass may not find all. */
static bool list_dependants(change *self, id_list *doomed, buffer *names)
{
    const size_t before = doomed->count;
    VECTOR_EACH (view, self->next->relations) {
        if (relation_is_hidden(*view) || !needs_any(*view, doomed) ||
            is_listed(doomed, (*view)->id))
            continue;
        ARENA_PUSH(self->scratch, *doomed, (*view)->id);
        buffer_printf(names, "%s\"%s\"", names->size ? ", " : "", (*view)->name);
    }
    return doomed->count > before;
}

static const char *name_kinds(const change *self, const id_list *doomed, size_t first)
{
    for (size_t i = first; i < doomed->count; i++) {
        const relation *dependant = catalog_find_id(self->next, doomed->items[i]);
        if (dependant->kind == RELATION_TRIGGER)
            return "triggers";
        if (!dependant->query)
            return dependant->source_id ? "mirrors" : "sinks";
    }
    return "views";
}

bool drop_relations(change *self)
{
    id_list doomed = {0};
    if (!list_named(self, &doomed))
        return false;
    const size_t named = doomed.count;
    buffer dependants = {0};
    while (list_dependants(self, &doomed, &dependants))
        continue;
    bool ok = self->ddl->cascade || !dependants.size;
    if (!ok) {
        error_fill(self->err, SQLSTATE_DEPENDENTS,
                   "cannot drop \"%s\"%s because %s depend on it; drop them first or add "
                   "CASCADE: %s",
                   self->ddl->dropped.items[0].name,
                   self->ddl->dropped.count > 1 ? " and the rest" : "",
                   name_kinds(self, &doomed, named), buffer_string(&dependants));
    } else if (dependants.size) {
        change_note(self, "drop cascades to ");
        buffer_append(self->notice, dependants.data, dependants.size);
    }
    buffer_free(&dependants);
    for (size_t i = 0; ok && i < doomed.count; i++) {
        if (catalog_find_id(self->next, doomed.items[i])->options.history) {
            shards_remove(self, doomed.items[i] + 1);
            catalog_remove(self->next, doomed.items[i] + 1);
        }
        shards_remove(self, doomed.items[i]);
        catalog_remove(self->next, doomed.items[i]);
        self->changed = true;
    }
    return ok;
}
