/* CREATE of sources, mirrors and sinks. What is made here is a draft, which the replication agent
 * completes before it is committed. */
#include "base/sharding.h"
#include "sql/ddl/change.h"

#define MAX_ADDRESS_BYTES 8192
#define MAX_OUTSIDE_OPTIONS 64

static const char *keep(relation *owner, const char *text)
{
    return text ? arena_strdup(owner->memory, text) : NULL;
}

bool connectors_set_address(change *self, relation *owner, identifier address)
{
    if (strlen(address.name) > MAX_ADDRESS_BYTES)
        return change_fail(self, address, SQLSTATE_LIMIT, "an address can have at most %d bytes",
                           MAX_ADDRESS_BYTES);
    owner->outside.secret = keep(owner, address.name);
    owner->outside.address = NULL;
    owner->outside.is_held = false;
    return true;
}

static bool add_outside_option(change *self, relation *owner, const ast_option *written)
{
    const identifier name = written->name;
    if (relation_outside_option(owner, name.name))
        return change_fail(self, name, SQLSTATE_BAD_PARAMETER, "the option %s is given twice",
                           name.name);
    if (owner->outside.options.count == MAX_OUTSIDE_OPTIONS)
        return change_fail(self, name, SQLSTATE_LIMIT, "a %s can have at most %d options",
                           relation_kind_name(owner->kind), MAX_OUTSIDE_OPTIONS);
    ARENA_PUSH(owner->memory, owner->outside.options,
               (outside_option){keep(owner, name.name), keep(owner, written->setting.name)});
    return true;
}

/* Of a connector's options, Weir itself knows only `agent`. */
static bool define_connector(change *self, relation *made)
{
    ast_option_list own = {0};
    VECTOR_EACH (written, self->ddl->options) {
        if (strcmp(written->name.name, "agent") == 0)
            ARENA_PUSH(self->scratch, own, *written);
        else if (!add_outside_option(self, made, written))
            return false;
    }
    made->outside.system = keep(made, self->ddl->outside.system.name);
    return options_apply(self, made, own) &&
           connectors_set_address(self, made, self->ddl->outside.address);
}

static bool define_source(change *self, relation *made)
{
    made->kind = RELATION_SOURCE;
    return define_connector(self, made) && create_place(self, made);
}

static bool define_mirror(change *self, relation *made)
{
    const relation *source = change_find(self, self->ddl->outside.from, OBJECT_SOURCE);
    if (!source)
        return false;
    made->kind = RELATION_CTABLE;
    made->source_id = source->id;
    made->partition = keep(made, source->partition);
    made->outside.system = keep(made, source->outside.system);
    return options_apply(self, made, self->ddl->options) && history_check(self, made);
}

static bool define_sink(change *self, relation *made)
{
    const identifier from = self->ddl->outside.from;
    const relation *input = catalog_require(self->next, from.name, self->err);
    if (!input || !catalog_check_public(input, self->err))
        return change_locate(self, from.position);
    if (!relation_has_topic(input) || !input->partition)
        return change_fail(self, from, SQLSTATE_WRONG_KIND,
                           "a sink reads a stream or a CTable, and \"%s\" is a %s", from.name,
                           relation_has_topic(input) ? "system table"
                                                     : relation_kind_name(input->kind));
    ARENA_PUSH(made->memory, made->inputs,
               relation_copy_alone(catalog_followed(self->next, input)));
    for (uint32_t number = 0; number < input->sharding.count; number++)
        ARENA_PUSH(made->memory, made->source_ids,
                   relation_shard_id(made->inputs.items[0], number));
    made->kind = RELATION_SINK;
    made->partition = keep(made, input->partition);
    made->since_now = self->ddl->since_now;
    return define_connector(self, made);
}

bool create_outside(change *self)
{
    const ast_ddl *ddl = self->ddl;
    if (ddl->conditional && change_name_is_taken(self, ddl->name.name))
        return change_note(self, "relation \"%s\" already exists, skipping", ddl->name.name);
    if (!change_check_new_name(self, ddl->name))
        return false;
    relation *made = relation_new();
    made->id = self->next->next_id++;
    made->name = keep(made, ddl->name.name);
    made->schema_version = made->next_column_id = 1;
    made->outside.schema_name = keep(made, ddl->outside.schema.name);
    made->outside.table_name = keep(made, ddl->outside.table.name);
    const bool ok = ddl->kind == DDL_CREATE_SOURCE   ? define_source(self, made)
                    : ddl->kind == DDL_CREATE_MIRROR ? define_mirror(self, made)
                                                     : define_sink(self, made);
    if (ok)
        change_put(self, made);
    else
        relation_release(&made);
    return ok;
}
