/* The options `shards` and `shard_by`, and the hidden relations that a sharded one brings. */
#include <stdlib.h>

#include "base/partitions.h"
#include "base/sharding.h"
#include "sql/ddl/change.h"
#include "sql/parse/parser.h"
#include "sql/plan/shards/stages.h"

static const ast_option *find_option(const change *self, const char *name)
{
    VECTOR_EACH (written, self->ddl->options)
        if (strcmp(written->name.name, name) == 0)
            return written;
    return NULL;
}

bool shards_read_count(change *self, relation *owner, identifier setting)
{
    char *end;
    const long count = strtol(setting.name, &end, 10);
    if (end == setting.name || *end || count < 1 || count > MAX_SHARDS)
        return change_fail(self, setting, SQLSTATE_BAD_PARAMETER,
                           "shards is a number from 1 to %d, not '%s'", MAX_SHARDS, setting.name);
    const char *fixed = owner->source_id ? "a mirror stays with its source's other mirrors"
                        : !relation_has_topic(owner) || self->ddl->kind == DDL_CREATE_WINDOW
                            ? "only a stream or a CTable has shards"
                        : relation_has_rhythm(owner) ? "a RHYTHM view runs in one place"
                                                     : NULL;
    if (fixed && count > 1)
        return change_fail(self, setting, SQLSTATE_UNSUPPORTED, "%s; leave shards out", fixed);
    owner->sharding.count = count > 1 ? (uint32_t)count : 0;
    return true;
}

/* Each name is taken as it is spelled if there is such a column, and else as SQL would fold it. */
static identifier_list split_names(change *self, const relation *owner, identifier setting)
{
    identifier_list names = {0};
    if (schema_find(&owner->schema, setting.name) >= 0) {
        ARENA_PUSH(self->scratch, names, setting);
        return names;
    }
    char *rest = arena_strdup(self->scratch, setting.name);
    for (char *name; (name = strsep(&rest, ","));) {
        name += strspn(name, " ");
        for (size_t size = strlen(name); size > 0 && name[size - 1] == ' ';)
            name[--size] = '\0';
        const bool folds = schema_find(&owner->schema, name) < 0;
        for (char *c = name; folds && *c; c++)
            *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
        ARENA_PUSH(self->scratch, names, (identifier){name, setting.position});
    }
    return names;
}

static bool read_key(change *self, relation *made, const ast_option *written)
{
    column_list *key = &made->sharding.key;
    if (!columns_resolve(self, made, split_names(self, made, written->setting), key))
        return false;
    for (uint32_t at = 0; made->kind == RELATION_CTABLE && !made->is_bag && at < key->count; at++)
        if (!columns_include(made->key, key->ids[at]))
            return change_fail(
                self, written->setting, SQLSTATE_BAD_DEFINITION,
                "shard_by can name only columns of the primary key, so that a key "
                "leads to one shard, and \"%s\" is not among them",
                made->schema.fields[schema_find_id(&made->schema, key->ids[at])].name);
    return true;
}

static bool refuse_lone_key(change *self, const ast_option *key)
{
    return change_fail(self, key->name, SQLSTATE_BAD_DEFINITION,
                       "shard_by needs shards, the number of them");
}

static bool define_stored(change *self, relation *made)
{
    sharding *split = &made->sharding;
    const ast_option *count = find_option(self, "shards"), *key = find_option(self, "shard_by");
    if (key && !count)
        return refuse_lone_key(self, key);
    if (split->count && !key && made->kind == RELATION_STREAM)
        return change_fail(self, count->name, SQLSTATE_BAD_DEFINITION,
                           "a sharded stream needs shard_by, the columns that choose an event's "
                           "shard; events keep their order only within a shard");
    if (!key)
        split->key = made->key;
    for (uint32_t at = 0; split->count && at < made->schema.count; at++)
        if (made->schema.fields[at].default_now &&
            columns_include(split->key, made->schema.fields[at].id))
            return change_fail(
                self, count->name, SQLSTATE_BAD_DEFINITION,
                "\"%s\" has DEFAULT now() and so cannot choose the shard, as an "
                "event that is sent again would go to another; name other columns in shard_by",
                made->schema.fields[at].name);
    return true;
}

static const char *partition_of(change *self, const relation *whole, uint32_t number)
{
    return catalog_shard_partition(self->next, number, whole->sharding.count, whole->sharding.agent,
                                   self->err);
}

static bool place_shards(change *self, relation *made)
{
    if (made->sharding.count == 0) {
        made->sharding = (sharding){0};
        return true;
    }
    for (uint32_t number = 0; number < made->sharding.count; number++)
        if (!partition_of(self, made, number))
            return false;
    made->partition = arena_strdup(made->memory, partition_of(self, made, 0));
    return true;
}

static bool define_view(change *self, relation *view)
{
    const ast_option *count = find_option(self, "shards"), *key = find_option(self, "shard_by");
    if (relation_has_rhythm(view))
        return change_fail(self, self->ddl->name, SQLSTATE_UNSUPPORTED,
                           "a RHYTHM view runs in one place, and cannot read a sharded history; "
                           "keep a view of that WITH (shards = 1, history = true) for it");
    if (!plan_shard_view(view, count || view->partition, self->err))
        return false;
    if (key && !count && !view->sharding.count)
        return refuse_lone_key(self, key);
    if (view->sharding.count && view->kind == RELATION_CTABLE && !view->is_bag && !view->key.count)
        return change_fail(self, self->ddl->name, SQLSTATE_BAD_DEFINITION,
                           "this view has only one row; leave shards out");
    staged_plan stages;
    if (!place_shards(self, view) || !stages_place(self, view, &stages))
        return false;
    view->id = self->next->next_id++;
    stages_put(self, view, &stages);
    return true;
}

bool shards_define(change *self, relation *made)
{
    const ast_option *key = find_option(self, "shard_by");
    if (key && !read_key(self, made, key))
        return false;
    made->sharding.agent = made->partition;
    if (made->query && relation_has_topic(made) && view_needs_stages(made)) {
        if (define_view(self, made))
            return true;
        self->err->position = self->ddl->name.position;
        return false;
    }
    if (!define_stored(self, made) || !place_shards(self, made))
        return false;
    /* New partitions have taken the ids after its first. */
    if (relation_is_sharded(made))
        made->id = self->next->next_id++;
    return true;
}

relation *shards_make(change *self, const relation *whole, uint32_t number)
{
    relation *shard = relation_copy_alone(whole);
    shard->id = relation_shard_id(whole, number);
    shard->query = whole->query ? arena_strdup(shard->memory, whole->query) : NULL;
    shard->partition = arena_strdup(shard->memory, partition_of(self, whole, number));
    shard->sharding.whole_id = whole->id;
    shard->sharding.number = number;
    self->next->next_id = MAX(self->next->next_id, shard->id + 1);
    return shard;
}

void shards_put(change *self, const relation *whole)
{
    for (uint32_t number = 0; number < whole->sharding.count; number++) {
        relation *shard = shards_make(self, whole, number);
        const relation *before = catalog_find_id(self->next, shard->id);
        for (size_t at = 0; before && at < before->source_ids.count; at++)
            ARENA_PUSH(shard->memory, shard->source_ids, before->source_ids.items[at]);
        change_put(self, shard);
    }
}

void shards_remove(change *self, uint64_t whole_id)
{
    for (size_t at = self->next->relations.count; at-- > 0;)
        if (self->next->relations.items[at]->sharding.whole_id == whole_id)
            catalog_remove(self->next, self->next->relations.items[at]->id);
}

void shards_format(const relation *whole, buffer *out)
{
    const column_list key = whole->sharding.key;
    buffer names = {0};
    for (uint32_t at = 0; at < key.count; at++)
        buffer_printf(&names, "%s%s", at ? ", " : "",
                      whole->schema.fields[schema_find_id(&whole->schema, key.ids[at])].name);
    buffer_printf(out, "shards = %u", whole->sharding.count);
    if (key.count) {
        buffer_append_string(out, ", shard_by = ");
        sql_quote_literal(buffer_slice(&names), out);
    }
    buffer_free(&names);
    if (whole->sharding.agent) {
        buffer_append_string(out, ", agent = ");
        sql_quote_literal(slice_of(whole->sharding.agent), out);
    }
}
