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

relation *relation_copy(const relation *self)
{
    arena *memory = arena_new();
    relation *copy = arena_copy(memory, self, sizeof *self);
    copy->memory = memory;
    copy->references = 1;
    copy->name = copy_text(self->name, memory);
    copy->agent = copy_text(self->agent, memory);
    copy->query = copy_text(self->query, memory);
    copy->schema = *schema_copy(&self->schema, memory);
    copy->key = copy_columns(self->key, memory);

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

bool relation_reads(const relation *self, uint64_t input_id)
{
    VECTOR_EACH (input, self->inputs)
        if ((*input)->id == input_id)
            return true;
    return false;
}

bool relation_is_system(const relation *self)
{
    return self->name && strncmp(self->name, "weir.", strlen("weir.")) == 0;
}

const char *relation_kind_name(relation_kind kind)
{
    return kind == RELATION_STREAM ? "stream" : kind == RELATION_CTABLE ? "CTable" : "plain view";
}

bool column_list_equal(column_list a, column_list b)
{
    return a.count == b.count &&
           (a.count == 0 || memcmp(a.ids, b.ids, a.count * sizeof *a.ids) == 0);
}
