#include "sql/procedure/library.h"

#include "base/sharding.h"
#include "sql/plan/expand.h"
#include "sql/procedure/compiler.h"

/* Planning and running both recurse into what a routine calls. */
#define MAX_CALL_DEPTH 32

typedef struct {
    routine *planned;
    const error *failure;
    bool is_being_planned;
} entry;

struct library {
    catalog *relations;
    arena *memory;
    entry *entries; /* one for each of the catalog's */
    uint32_t shard;
    uint32_t depth; /* how many are being planned */
};

library *library_new(const catalog *relations)
{
    library *self = NEW(library);
    self->relations = catalog_copy(relations);
    self->memory = arena_new();
    self->entries = arena_zeroed(self->memory, relations->relations.count * sizeof(entry));
    return self;
}

library *library_new_for(const catalog *relations, const char *partition_name)
{
    library *self = library_new(relations);
    VECTOR_EACH (each, relations->relations)
        if (relation_is_shard(*each) && strcmp((*each)->partition, partition_name) == 0)
            self->shard = (*each)->sharding.number;
    return self;
}

void library_destroy(library **self)
{
    if (!*self)
        return;
    arena_destroy(&(*self)->memory);
    catalog_destroy(&(*self)->relations);
    free(*self);
    *self = NULL;
}

const catalog *library_catalog(const library *self)
{
    return self->relations;
}

const ast_ddl *routine_parse(const relation *definition, arena *memory, error *err)
{
    const statement *tree =
        sql_parse(slice_of(definition->statement), VIEW_MAX_NESTING, memory, err);
    if (tree && tree->kind == STATEMENT_DDL && tree->ddl->routine)
        return tree->ddl;
    if (tree)
        error_fill(err, SQLSTATE_DAMAGED, "the catalog has no statement for %s", definition->name);
    return NULL;
}

const relation *dataflow_of(const catalog *relations, const relation *trigger)
{
    arena *scratch = arena_new();
    const relation *found = NULL;
    VECTOR_EACH (each, relations->relations) {
        const ast_ddl *ddl = !found && (*each)->kind == RELATION_DATAFLOW
                                 ? routine_parse(*each, scratch, &(error){0})
                                 : NULL;
        for (size_t at = 0; ddl && at < ddl->routine->members.count; at++)
            if (strcmp(ddl->routine->members.items[at].name.name, trigger->name) == 0)
                found = *each;
    }
    arena_destroy(&scratch);
    return found;
}

bool routine_writes(const routine *self)
{
    VECTOR_EACH (use, self->uses)
        if (use->is_written)
            return true;
    return false;
}

const relation_use *routine_use_of(const routine *self, uint64_t relation_id)
{
    for (size_t at = 0; self && at < self->uses.count; at++)
        if (self->uses.items[at].subject->id == relation_id ||
            self->uses.items[at].subject->sharding.whole_id == relation_id)
            return &self->uses.items[at];
    return NULL;
}

static void free_texts(void *resource)
{
    routine *self = resource;
    VECTOR_EACH (each, self->variables)
        buffer_free(&each->text);
}

static compiler compiler_new(library *routines, const ast_routine *syntax, arena *memory,
                             error *err)
{
    routine *made = ARENA_NEW(memory, routine);
    *made = (routine){.syntax = syntax,
                      .memory = memory,
                      .relations = routines->relations,
                      .shard = routines->shard};
    arena_on_release(memory, free_texts, made);
    return (compiler){.routines = routines, .made = made, .memory = memory, .err = err};
}

static bool fail_as_too_deep(error *err)
{
    return error_set(err, SQLSTATE_LIMIT, "procedures can call each other at most %d deep",
                     MAX_CALL_DEPTH);
}

static routine *compile(library *self, const relation *definition, error *err)
{
    const ast_ddl *ddl = routine_parse(definition, self->memory, err);
    if (!ddl)
        return NULL;
    compiler it = compiler_new(self, ddl->routine, self->memory, err);
    it.made->definition = definition;
    it.made->options = ddl->options;
    const bool ok =
        (definition->kind == RELATION_PROCEDURE ? compile_procedure : compile_trigger)(&it) &&
        (it.made->depth < MAX_CALL_DEPTH || fail_as_too_deep(err));
    return ok ? it.made : NULL;
}

routine *library_plan(library *self, const relation *definition, error *err)
{
    entry *known = &self->entries[catalog_place(self->relations, definition->id)];
    if (known->failure)
        *err = *known->failure;
    if (known->planned || known->failure)
        return known->planned;
    if (known->is_being_planned) {
        error_fill(err, SQLSTATE_BAD_ROUTINE, "%s %s would %s itself, and a cycle is not allowed",
                   relation_kind_name(definition->kind), definition->name,
                   definition->kind == RELATION_PROCEDURE ? "call" : "fire");
        return NULL;
    }
    if (self->depth > MAX_CALL_DEPTH) {
        fail_as_too_deep(err);
        return NULL;
    }
    known->is_being_planned = true;
    self->depth++;
    known->planned = compile(self, catalog_find_id(self->relations, definition->id), err);
    self->depth--;
    known->is_being_planned = false;
    /* Below another routine it may have failed for that one's sake. */
    if (!known->planned && self->depth == 0)
        known->failure = arena_copy(self->memory, err, sizeof *err);
    return known->planned;
}

routine *library_plan_call(library *self, const statement *call, parameters given, arena *memory,
                           error *err)
{
    compiler it = compiler_new(self, call->call, memory, err);
    routine *made = it.made;
    const bool is_call = call->call->body->kind == AST_STEP_CALL;
    made->user_id = given.user_id;
    it.client = is_call ? &given : NULL;
    declare_fixed_variables(&it);
    if (!compile_step(&it, call->call->body, &made->body))
        return NULL;
    if (made->batch_of)
        return compiler_fail(&it, call->call->body->position, SQLSTATE_UNSUPPORTED,
                             "this reads the batch of stream \"%s\", and only a trigger on that "
                             "has one; retained(%s) has the stream's past events",
                             made->batch_of->name, made->batch_of->name);
    VECTOR_EACH (use, made->uses)
        if (use->is_own && !catalog_check_public(use->subject, err))
            return NULL;
    if (is_call)
        made->result = made->body.items[0]->callee->result;
    return made;
}
