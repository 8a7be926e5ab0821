#include "base/catalog.h"

#include "base/partitions.h"
#include "base/suggest.h"

#define MAX_SYSTEM_COLUMNS 16

/* Column ids follow the order here, so a new column goes last. */
typedef struct {
    uint64_t id;
    const char *name;
    uint32_t key_columns; /* the first ones; none in a stream */
    struct {
        const char *name;
        type_id type;
    } columns[MAX_SYSTEM_COLUMNS];
} system_definition;

static const system_definition system_relations[] = {
    {TOPIC_AGENTS,
     "weir.agents",
     1,
     {{"name", TYPE_TEXT},
      {"pid", TYPE_INTEGER},
      {"host", TYPE_TEXT},
      {"state", TYPE_TEXT},
      {"url", TYPE_TEXT},
      {"error", TYPE_TEXT},
      {"draining", TYPE_BOOLEAN},
      {"partitions", TYPE_INTEGER},
      {"copies", TYPE_INTEGER}}},
    {TOPIC_PARTITIONS,
     "weir.partitions",
     1,
     {{"name", TYPE_TEXT},
      {"agent", TYPE_TEXT},
      {"state", TYPE_TEXT},
      {"epoch", TYPE_BIGINT},
      {"replicas", TYPE_INTEGER},
      {"in_sync", TYPE_INTEGER},
      {"replica_agents", TYPE_TEXT},
      {"in_sync_agents", TYPE_TEXT},
      {"moving_to", TYPE_TEXT},
      {"error", TYPE_TEXT}}},
    {TOPIC_SHARDS,
     "weir.shards",
     2,
     {{"topic", TYPE_TEXT},
      {"shard", TYPE_INTEGER},
      {"agent", TYPE_TEXT},
      {"events", TYPE_BIGINT},
      {"bytes", TYPE_BIGINT},
      {"kind", TYPE_TEXT},
      {"retained_events", TYPE_BIGINT},
      {"expired_events", TYPE_BIGINT},
      {"rejected_events", TYPE_BIGINT},
      {"rows", TYPE_BIGINT},
      {"watermark", TYPE_TIMESTAMPTZ}}},
    {TOPIC_VIEWS,
     "weir.views",
     1,
     {{"name", TYPE_TEXT},
      {"state", TYPE_TEXT},
      {"lag_events", TYPE_BIGINT},
      {"state_bytes", TYPE_BIGINT},
      {"late_events", TYPE_BIGINT},
      {"shed_events", TYPE_BIGINT},
      {"agent", TYPE_TEXT},
      {"unmatched_events", TYPE_BIGINT},
      {"failed_events", TYPE_BIGINT},
      {"missed_events", TYPE_BIGINT},
      {"waits_for", TYPE_TEXT},
      {"pending_intervals", TYPE_BIGINT},
      {"computed_intervals", TYPE_BIGINT},
      {"failed_intervals", TYPE_BIGINT},
      {"skipped_intervals", TYPE_BIGINT},
      {"error", TYPE_TEXT}}},
    {TOPIC_SOURCES,
     "weir.sources",
     1,
     {{"name", TYPE_TEXT},
      {"state", TYPE_TEXT},
      {"lag_bytes", TYPE_BIGINT},
      {"error", TYPE_TEXT},
      {"agent", TYPE_TEXT},
      {"replicator", TYPE_TEXT}}},
    {TOPIC_REJECTED,
     "weir.rejected",
     0,
     {{"at", TYPE_TIMESTAMPTZ}, {"topic", TYPE_TEXT}, {"reason", TYPE_TEXT}, {"raw", TYPE_TEXT}}},
    {TOPIC_SINKS,
     "weir.sinks",
     1,
     {{"name", TYPE_TEXT},
      {"state", TYPE_TEXT},
      {"lag_events", TYPE_BIGINT},
      {"error", TYPE_TEXT},
      {"agent", TYPE_TEXT},
      {"replicator", TYPE_TEXT}}},
    {TOPIC_MIRRORS,
     "weir.mirrors",
     1,
     {{"name", TYPE_TEXT},
      {"source", TYPE_TEXT},
      {"upstream", TYPE_TEXT},
      {"state", TYPE_TEXT},
      {"error", TYPE_TEXT}}},
    {TOPIC_HISTORIES,
     "weir.histories",
     1,
     {{"name", TYPE_TEXT},
      {"agent", TYPE_TEXT},
      {"versions", TYPE_BIGINT},
      {"segments", TYPE_BIGINT},
      {"disk_bytes", TYPE_BIGINT},
      {"memory_bytes", TYPE_BIGINT},
      {"system_time", TYPE_TIMESTAMPTZ},
      {"horizon", TYPE_TIMESTAMPTZ}}},
    {TOPIC_TRIGGERS,
     "weir.triggers",
     1,
     {{"name", TYPE_TEXT},
      {"source", TYPE_TEXT},
      {"dataflow", TYPE_TEXT},
      {"agent", TYPE_TEXT},
      {"state", TYPE_TEXT},
      {"lag_events", TYPE_BIGINT},
      {"committed", TYPE_BIGINT},
      {"aborted", TYPE_BIGINT},
      {"missed_events", TYPE_BIGINT},
      {"state_bytes", TYPE_BIGINT},
      {"error", TYPE_TEXT}}},
    {TOPIC_MULTICAST,
     "weir.multicast",
     2,
     {{"topic", TYPE_TEXT},
      {"shard", TYPE_INTEGER},
      {"agent", TYPE_TEXT},
      {"address", TYPE_TEXT},
      {"listeners", TYPE_INTEGER},
      {"fallen_back", TYPE_INTEGER},
      {"sent_bytes", TYPE_BIGINT},
      {"queued_bytes", TYPE_BIGINT},
      {"skipped_bytes", TYPE_BIGINT},
      {"key_changes", TYPE_BIGINT},
      {"error", TYPE_TEXT}}},
    {TOPIC_LISTENERS,
     "weir.listeners",
     3,
     {{"topic", TYPE_TEXT},
      {"shard", TYPE_INTEGER},
      {"listener", TYPE_BIGINT},
      {"name", TYPE_TEXT},
      {"state", TYPE_TEXT},
      {"fallbacks", TYPE_BIGINT},
      {"repairs", TYPE_BIGINT},
      {"reason", TYPE_TEXT}}},
};

static relation *system_relation_new(const system_definition *definition)
{
    relation *self = relation_new();
    self->id = definition->id;
    self->name = definition->name;
    self->kind = definition->key_columns > 0 ? RELATION_CTABLE : RELATION_STREAM;
    self->schema_version = 1;
    self->schema.fields = ARENA_ARRAY(self->memory, field, MAX_SYSTEM_COLUMNS);
    self->key.ids = ARENA_ARRAY(self->memory, uint32_t, definition->key_columns);
    for (uint32_t i = 0; i < MAX_SYSTEM_COLUMNS && definition->columns[i].name; i++) {
        bool is_key = i < definition->key_columns;
        self->schema.fields[self->schema.count++] =
            (field){.id = i + 1,
                    .name = definition->columns[i].name,
                    .type = TYPE(definition->columns[i].type),
                    .not_null = is_key};
        if (is_key)
            self->key.ids[self->key.count++] = i + 1;
    }
    self->next_column_id = self->schema.count + 1;
    return self;
}

catalog *catalog_new(void)
{
    catalog *self = NEW(catalog);
    self->next_id = TOPIC_FIRST_FREE;
    for (size_t i = 0; i < COUNT_OF(system_relations); i++)
        catalog_put(self, system_relation_new(&system_relations[i]));
    return self;
}

catalog *catalog_copy(const catalog *self)
{
    catalog *copy = NEW(catalog);
    copy->cluster_id = self->cluster_id;
    copy->version = self->version;
    copy->next_id = self->next_id;
    copy->users = users_copy(&self->users);
    VECTOR_EACH (each, self->relations)
        VECTOR_PUSH(copy->relations, relation_retain(*each));
    VECTOR_EACH (each, self->members)
        VECTOR_PUSH(copy->members, *each);
    VECTOR_EACH (each, self->partitions)
        VECTOR_PUSH(copy->partitions, *each);
    return copy;
}

void catalog_destroy(catalog **self)
{
    if (!*self)
        return;
    VECTOR_EACH (each, (*self)->relations)
        relation_release(each);
    VECTOR_FREE((*self)->relations);
    VECTOR_FREE((*self)->members);
    users_free(&(*self)->users);
    VECTOR_FREE((*self)->partitions);
    free(*self);
    *self = NULL;
}

static bool is_named_as_relation(const relation *entry)
{
    return !relation_is_hidden(entry) && !relation_is_routine(entry);
}

const relation *catalog_find(const catalog *self, const char *name)
{
    VECTOR_EACH (each, self->relations)
        if (is_named_as_relation(*each) && strcmp((*each)->name, name) == 0)
            return *each;
    return NULL;
}

const relation *catalog_find_routine(const catalog *self, relation_kind kind, const char *name)
{
    VECTOR_EACH (each, self->relations)
        if ((*each)->kind == kind && !relation_is_hidden(*each) && strcmp((*each)->name, name) == 0)
            return *each;
    return NULL;
}

/* Sets *at to where the id is, or belongs. */
static bool locate(const catalog *self, uint64_t id, size_t *at)
{
    size_t low = 0, high = self->relations.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (self->relations.items[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    *at = low;
    return low < self->relations.count && self->relations.items[low]->id == id;
}

const relation *catalog_find_id(const catalog *self, uint64_t id)
{
    size_t at;
    return locate(self, id, &at) ? self->relations.items[at] : NULL;
}

size_t catalog_place(const catalog *self, uint64_t id)
{
    size_t at;
    const bool is_there = locate(self, id, &at);
    ASSERT(is_there);
    return at;
}

const relation *catalog_followed(const catalog *self, const relation *named)
{
    return relation_has_rhythm(named) && !named->timeline_of ? catalog_find_id(self, named->id + 1)
                                                             : named;
}

const member *catalog_find_member(const catalog *self, const char *name)
{
    VECTOR_EACH (each, self->members)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

const relation *catalog_require(const catalog *self, const char *name, error *err)
{
    const relation *found = catalog_find(self, name);
    if (found)
        return found;

    suggestion near = {.typed = name};
    VECTOR_EACH (each, self->relations)
        if (is_named_as_relation(*each))
            suggestion_offer(&near, (*each)->name);
    if (near.best)
        error_fill(err, SQLSTATE_NO_RELATION,
                   "relation \"%s\" does not exist; did you mean \"%s\"?", name, near.best);
    else
        error_fill(err, SQLSTATE_NO_RELATION, "relation \"%s\" does not exist", name);
    return NULL;
}

const relation *catalog_require_routine(const catalog *self, relation_kind kind, const char *name,
                                        error *err)
{
    const relation *found = catalog_find_routine(self, kind, name);
    if (found)
        return found;

    suggestion near = {.typed = name};
    VECTOR_EACH (each, self->relations)
        if ((*each)->kind == kind)
            suggestion_offer(&near, (*each)->name);
    error_fill(err, kind == RELATION_PROCEDURE ? SQLSTATE_NO_FUNCTION : SQLSTATE_NO_OBJECT,
               "%s \"%s\" does not exist%s%s%s", relation_kind_name(kind), name,
               near.best ? "; did you mean \"" : "", near.best ? near.best : "",
               near.best ? "\"?" : "");
    return NULL;
}

bool catalog_check_public(const relation *named, error *err)
{
    return !relation_is_window(named) ||
           error_set(err, SQLSTATE_READ_ONLY,
                     "\"%s\" is a window, which is private to its procedure; have that write what "
                     "others need to a CTable or a stream",
                     named->name);
}

void catalog_put(catalog *self, relation *definition)
{
    size_t at;
    if (locate(self, definition->id, &at)) {
        relation_release(&self->relations.items[at]);
    } else {
        VECTOR_PUSH(self->relations, NULL);
        memmove(&self->relations.items[at + 1], &self->relations.items[at],
                (self->relations.count - 1 - at) * sizeof *self->relations.items);
    }
    self->relations.items[at] = definition;
}

void catalog_remove(catalog *self, uint64_t id)
{
    size_t at;
    if (!locate(self, id, &at))
        return;
    relation_release(&self->relations.items[at]);
    VECTOR_REMOVE(self->relations, at);
    users_forget_relation(&self->users, id);
}

void catalog_put_member(catalog *self, const member *joined)
{
    member *known = (member *)catalog_find_member(self, joined->name);
    if (known) {
        const bool is_draining = known->is_draining;
        *known = *joined;
        known->is_draining = is_draining;
        catalog_locate_partitions(self);
        return;
    }
    VECTOR_PUSH(self->members, *joined);
    if (!catalog_find_partition(self, joined->name))
        catalog_add_partition(self, joined->name, joined);
}
