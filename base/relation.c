#include "base/relation.h"

relation *relation_new(void)
{
    arena *memory = arena_new();
    relation *self = ARENA_NEW(memory, relation);
    self->options = RELATION_DEFAULTS;
    self->memory = memory;
    self->references = 1;
    return self;
}

static const char *copy_text(const char *text, arena *memory)
{
    return text ? arena_strdup(memory, text) : NULL;
}

static column_list copy_columns(column_list list, arena *memory)
{
    return (column_list){arena_copy(memory, list.ids, list.count * sizeof *list.ids), list.count};
}

outside_link outside_link_copy(const outside_link *link, arena *memory)
{
    outside_link copy = {.system = copy_text(link->system, memory),
                         .address = copy_text(link->address, memory),
                         .secret = copy_text(link->secret, memory),
                         .schema_name = copy_text(link->schema_name, memory),
                         .table_name = copy_text(link->table_name, memory),
                         .memo = copy_text(link->memo, memory),
                         .inherited_from = link->inherited_from,
                         .is_held = link->is_held};
    VECTOR_EACH (option, link->options)
        ARENA_PUSH(
            memory, copy.options,
            (outside_option){copy_text(option->name, memory), copy_text(option->text, memory)});
    return copy;
}

relation *relation_copy(const relation *self)
{
    arena *memory = arena_new();
    relation *copy = arena_copy(memory, self, sizeof *self);
    copy->memory = memory;
    copy->references = 1;
    copy->name = copy_text(self->name, memory);
    copy->partition = copy_text(self->partition, memory);
    copy->query = copy_text(self->query, memory);
    copy->statement = copy_text(self->statement, memory);
    copy->schema = *schema_copy(&self->schema, memory);
    copy->key = copy_columns(self->key, memory);
    copy->outside = outside_link_copy(&self->outside, memory);
    copy->sharding.key = copy_columns(self->sharding.key, memory);
    copy->sharding.agent = copy_text(self->sharding.agent, memory);

    memset(&copy->source_ids, 0, sizeof copy->source_ids);
    VECTOR_EACH (id, self->source_ids)
        ARENA_PUSH(memory, copy->source_ids, *id);
    memset(&copy->indexes, 0, sizeof copy->indexes);
    VECTOR_EACH (index, self->indexes)
        ARENA_PUSH(memory, copy->indexes,
                   (index_definition){copy_text(index->name, memory),
                                      copy_columns(index->columns, memory)});
    memset(&copy->inputs, 0, sizeof copy->inputs);
    VECTOR_EACH (input, self->inputs)
        ARENA_PUSH(memory, copy->inputs, relation_retain(*input));
    return copy;
}

relation *relation_copy_alone(const relation *self)
{
    relation *copy = relation_copy(self);
    VECTOR_EACH (input, copy->inputs)
        relation_release(input);
    copy->inputs.count = copy->source_ids.count = 0;
    copy->query = NULL;
    return copy;
}

relation *relation_retain(const relation *self)
{
    /* The count is no part of the definition, which is what const protects. */
    relation *shared = (relation *)self;
    shared->references++;
    return shared;
}

void relation_release(relation **self)
{
    relation *released = *self;
    *self = NULL;
    if (!released || --released->references > 0)
        return;
    VECTOR_EACH (input, released->inputs)
        relation_release(input);
    arena *memory = released->memory;
    arena_destroy(&memory);
}

static void release_lent(void *lent)
{
    relation_release(&(relation *){lent});
}

const relation *relation_lend(const relation *self, arena *memory)
{
    arena_on_release(memory, release_lent, relation_retain(self));
    return self;
}

relation *relation_timeline(const relation *table)
{
    relation *self = relation_new();
    arena *memory = self->memory;
    self->id = table->id + 1;
    self->timeline_of = table->id;
    self->version = table->version;
    /* To users the two are one relation, so messages and subscribers have one name for them. */
    self->name = copy_text(table->name, memory);
    self->kind = RELATION_CTABLE;
    self->partition = copy_text(table->partition, memory);
    self->options = table->options;
    self->options.history = false;
    self->options.ttl_us = 0;
    self->schema_version = table->schema_version;
    self->next_column_id = table->next_column_id;
    self->sharding = table->sharding;
    self->sharding.key = copy_columns(table->sharding.key, memory);
    self->sharding.agent = copy_text(table->sharding.agent, memory);
    self->sharding.whole_id += table->sharding.whole_id != 0;

    const field periods[] = {field_valid_from, field_valid_to, field_system_from};
    schema wider = {ARENA_ARRAY(memory, field, table->schema.count + COUNT_OF(periods)), 0};
    for (uint32_t at = 0; at < table->schema.count; at++)
        wider.fields[wider.count++] = table->schema.fields[at];
    for (size_t at = 0; at < COUNT_OF(periods); at++)
        wider.fields[wider.count++] = periods[at];
    self->schema = *schema_copy(&wider, memory);

    self->key.ids = ARENA_ARRAY(memory, uint32_t, table->key.count + 1);
    for (uint32_t at = 0; at < table->key.count; at++)
        self->key.ids[self->key.count++] = table->key.ids[at];
    self->key.ids[self->key.count++] = COLUMN_ID_VALID_FROM;
    return self;
}

bool relation_reads(const relation *self, uint64_t input_id)
{
    VECTOR_EACH (input, self->inputs)
        if ((*input)->id == input_id)
            return true;
    return false;
}

uint64_t relation_taken(const relation *self, size_t at)
{
    if (self->source_ids.count || self->sharding.count)
        return at < self->source_ids.count ? self->source_ids.items[at] : 0;
    return at < self->inputs.count ? self->inputs.items[at]->id : 0;
}

bool relation_takes(const relation *self, uint64_t topic_id)
{
    uint64_t id;
    for (size_t at = 0; (id = relation_taken(self, at)) && id != topic_id; at++)
        continue;
    return id != 0;
}

bool relation_is_hidden(const relation *self)
{
    return self->timeline_of || self->sharding.whole_id;
}

bool relation_is_system(const relation *self)
{
    return self->name && strncmp(self->name, "weir.", strlen("weir.")) == 0;
}

bool relation_has_valid_for(const relation *self)
{
    const interval length = self->options.valid_for;
    return length.months || length.days || length.micros;
}

bool relation_has_rhythm(const relation *self)
{
    return rhythm_is_set(&self->options.rhythm);
}

bool relation_has_topic(const relation *self)
{
    return self->kind == RELATION_STREAM || self->kind == RELATION_CTABLE;
}

bool relation_is_connector(const relation *self)
{
    return self->kind == RELATION_SOURCE || self->kind == RELATION_SINK;
}

bool relation_is_routine(const relation *self)
{
    return self->kind >= RELATION_PROCEDURE;
}

bool relation_is_window(const relation *self)
{
    return self->options.window.size > 0;
}

uint32_t relation_shown_columns(const relation *self)
{
    return self->schema.count - (relation_is_window(self) ? WINDOW_HIDDEN_COLUMNS : 0);
}

const char *relation_outside_option(const relation *self, const char *name)
{
    VECTOR_EACH (option, self->outside.options)
        if (strcmp(option->name, name) == 0)
            return option->text;
    return NULL;
}

const char *relation_kind_name(relation_kind kind)
{
    static const char *const names[] = {
        [RELATION_STREAM] = "stream",
        [RELATION_CTABLE] = "CTable",
        [RELATION_PLAIN_VIEW] = "plain view",
        [RELATION_SOURCE] = "source",
        [RELATION_SINK] = "sink",
        [RELATION_PROCEDURE] = "procedure",
        [RELATION_TRIGGER] = "trigger",
        [RELATION_DATAFLOW] = "dataflow",
    };
    return names[kind];
}

int column_list_find(column_list list, uint32_t id)
{
    for (uint32_t at = 0; at < list.count; at++)
        if (list.ids[at] == id)
            return (int)at;
    return -1;
}

bool column_list_equal(column_list a, column_list b)
{
    return a.count == b.count &&
           (a.count == 0 || memcmp(a.ids, b.ids, a.count * sizeof *a.ids) == 0);
}
