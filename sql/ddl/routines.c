/* CREATE and DROP of procedures, triggers and dataflows, and the check that no statement breaks
 * one. A routine names what it uses, so whatever would break it is found by planning it again. */
#include "base/sharding.h"
#include "sql/ddl/change.h"
#include "sql/procedure/graph.h"

#define MAX_TRIGGERS 1000

static const struct {
    relation_kind kind;
    const char *opening;
} kinds[] = {
    [OBJECT_PROCEDURE] = {RELATION_PROCEDURE, "CREATE PROCEDURE "},
    [OBJECT_TRIGGER] = {RELATION_TRIGGER, "CREATE TRIGGER "},
    [OBJECT_DATAFLOW] = {RELATION_DATAFLOW, "CREATE DATAFLOW "},
};

/* The error's position is within the routine's stored statement, which starts differently. */
static bool locate_in_statement(change *self)
{
    const ast_ddl *ddl = self->ddl;
    if (self->err->position)
        self->err->position += ddl->name.position - 1 - (int)strlen(kinds[ddl->object].opening);
    return change_locate(self, ddl->name.position);
}

static bool is_the_new_one(const change *self, const relation *entry)
{
    return self->ddl->kind == DDL_CREATE_ROUTINE && entry->version == self->next->version;
}

static bool check_agent(const relation *trigger, const routine *action, error *err)
{
    return trigger->kind != RELATION_TRIGGER || !action->partition ||
           strcmp(action->partition, trigger->partition) == 0 ||
           error_set(err, SQLSTATE_UNSUPPORTED,
                     "trigger %s runs on agent %s, but \"%s\" is on %s; a trigger runs where its "
                     "relations are, so create it anew without an agent",
                     trigger->name, trigger->partition, action->uses.items[0].subject->name,
                     action->partition);
}

static bool can_run(library *routines, const relation *entry, error *err)
{
    const routine *planned = library_plan(routines, entry, err);
    return planned && check_agent(entry, planned, err);
}

/* One that a mirror's new columns have broken is no reason to refuse a statement. */
static bool ran_before(const change *self, const relation *entry)
{
    const relation *was = catalog_find_id(self->before, entry->id);
    library *routines = library_new(self->before);
    const bool ran = was && can_run(routines, was, &(error){0});
    library_destroy(&routines);
    return ran;
}

static bool check_owner(library *routines, const relation *window, error *err)
{
    const relation *owner = NULL;
    VECTOR_EACH (each, library_catalog(routines)->relations) {
        if (!relation_is_routine(*each) || (*each)->kind == RELATION_DATAFLOW ||
            relation_is_hidden(*each) || relation_reads(*each, window->id))
            continue;
        const routine *user = library_plan(routines, *each, &(error){0});
        for (size_t at = 0; user && at < user->uses.count; at++) {
            if (user->uses.items[at].subject != window || !user->uses.items[at].is_own)
                continue;
            if (owner)
                return error_set(err, SQLSTATE_READ_ONLY,
                                 "window \"%s\" is private, and both %s %s and %s %s would use it; "
                                 "give each a window of its own",
                                 window->name, relation_kind_name(owner->kind), owner->name,
                                 relation_kind_name((*each)->kind), (*each)->name);
            owner = *each;
        }
    }
    return true;
}

/* Fails if the catalog cannot be run. `*broken` is then the routine at fault, or NULL. */
static bool check_all(change *self, library *routines, const relation **broken)
{
    const catalog *relations = library_catalog(routines);
    VECTOR_EACH (each, relations->relations) {
        *broken = *each;
        if (((*each)->kind == RELATION_PROCEDURE || (*each)->kind == RELATION_TRIGGER) &&
            !relation_is_hidden(*each) && !can_run(routines, *each, self->err) &&
            (is_the_new_one(self, *each) || ran_before(self, *each)))
            return false;
    }
    *broken = NULL;
    VECTOR_EACH (each, relations->relations)
        if (relation_is_window(*each) && !check_owner(routines, *each, self->err))
            return false;
    return trigger_graph_build(routines, self->scratch, &(trigger_graph){0}, broken, self->err);
}

static bool refuse_for(change *self, const relation *broken)
{
    if (is_the_new_one(self, broken))
        return locate_in_statement(self);
    const error cause = *self->err;
    const bool drops = self->ddl->kind == DDL_DROP;
    error_fill(self->err, SQLSTATE_DEPENDENTS, "%s %s would no longer work; %s: %s",
               relation_kind_name(broken->kind), broken->name,
               drops ? "drop it first, or add CASCADE" : "drop or replace it first", cause.message);
    return false;
}

static bool has_routines(const catalog *relations)
{
    VECTOR_EACH (each, relations->relations)
        if (relation_is_routine(*each))
            return true;
    return false;
}

static void remove_routine(change *self, uint64_t id)
{
    shards_remove(self, id);
    catalog_remove(self->next, id);
}

bool routines_check(change *self)
{
    bool ok = true, is_settled = !has_routines(self->next);
    while (ok && !is_settled) {
        library *routines = library_new(self->next);
        const relation *broken;
        is_settled = check_all(self, routines, &broken);
        if (!is_settled && broken && self->ddl->cascade) {
            change_note(self, "drop cascades to %s \"%s\"", relation_kind_name(broken->kind),
                        broken->name);
            remove_routine(self, broken->id);
        } else if (!is_settled) {
            ok = broken && refuse_for(self, broken);
        }
        library_destroy(&routines);
    }
    return ok;
}

static bool place_trigger(change *self, relation *made, const routine *action, const relation *old)
{
    const ast_routine *syntax = self->ddl->routine;
    ast_option_list placing = {0};
    VECTOR_EACH (option, self->ddl->options)
        if (strcmp(option->name.name, "agent") == 0)
            ARENA_PUSH(self->scratch, placing, *option);
    if (!options_apply(self, made, placing))
        return false;
    if (!made->partition)
        made->partition = arena_strdup(made->memory, action->partition ? action->partition
                                                     : old             ? old->partition
                                                                       : action->source->partition);
    const sharding *split = &action->source->sharding;
    made->sharding =
        (sharding){.count = split->count,
                   .agent = split->agent ? arena_strdup(made->memory, split->agent) : NULL};
    made->since_now = old ? old->since_now : !syntax->since_start;
    made->is_for_each_batch = syntax->unit == EACH_BATCH;
    if (old &&
        (!relation_reads(old, action->source->id) || strcmp(old->partition, made->partition) != 0 ||
         old->is_for_each_batch != made->is_for_each_batch))
        return change_fail(self, self->ddl->name, SQLSTATE_BAD_DEFINITION,
                           "OR REPLACE keeps the trigger's place in its source, so the source, FOR "
                           "EACH and the agent must stay as they are; else DROP it first");
    return true;
}

static bool check_count(change *self)
{
    size_t count = 0;
    VECTOR_EACH (each, self->next->relations)
        count += (*each)->kind == RELATION_TRIGGER && !relation_is_hidden(*each);
    return count < MAX_TRIGGERS ||
           change_fail(self, self->ddl->name, SQLSTATE_LIMIT,
                       "a cluster can have at most %d triggers", MAX_TRIGGERS);
}

/* Where it runs follows from its plan, for which it must be in a catalog. */
static bool define_trigger(change *self, relation *made, const relation *old)
{
    const identifier name = self->ddl->routine->source;
    const relation *source = catalog_require(self->next, name.name, self->err);
    if (!source || (!old && !check_count(self)))
        return change_locate(self, name.position);
    ARENA_PUSH(made->memory, made->inputs, relation_copy_alone(source));
    catalog *trial = catalog_copy(self->next);
    catalog_put(trial, relation_copy(made));
    library *routines = library_new(trial);
    const routine *action = library_plan(routines, made, self->err);
    const bool ok = action ? place_trigger(self, made, action, old) : locate_in_statement(self);
    library_destroy(&routines);
    catalog_destroy(&trial);
    return ok;
}

/* A part of a trigger follows one shard of its source: there, unless its tables are unsharded. */
static void aim_parts(change *self, const relation *trigger)
{
    const relation *source = catalog_find_id(self->next, trigger->inputs.items[0]->id);
    const bool gathers = strcmp(trigger->partition, source->partition) != 0;
    for (uint32_t at = 0; at < trigger->sharding.count; at++) {
        const relation *followed = catalog_shard(self->next, source, at);
        relation *part = relation_copy_alone(catalog_shard(self->next, trigger, at));
        ARENA_PUSH(part->memory, part->inputs, relation_copy_alone(followed));
        ARENA_PUSH(part->memory, part->source_ids, followed->id);
        if (gathers)
            part->partition = arena_strdup(part->memory, trigger->partition);
        change_put(self, part);
    }
}

bool create_routine(change *self)
{
    const ast_ddl *ddl = self->ddl;
    const relation_kind kind = kinds[ddl->object].kind;
    const relation *old = catalog_find_routine(self->next, kind, ddl->name.name);
    if (old && ddl->conditional)
        return change_note(self, "%s \"%s\" already exists, skipping", relation_kind_name(kind),
                           ddl->name.name);
    if (old && !ddl->or_replace)
        return change_fail(self, ddl->name,
                           kind == RELATION_PROCEDURE ? SQLSTATE_DUPLICATE_FUNCTION
                                                      : SQLSTATE_DUPLICATE_OBJECT,
                           "%s \"%s\" already exists; CREATE OR REPLACE changes it",
                           relation_kind_name(kind), ddl->name.name);
    if (!change_check_spelling(self, ddl->name))
        return false;
    relation *made = relation_new();
    made->id = old ? old->id : self->next->next_id++;
    made->kind = kind;
    made->name = arena_strdup(made->memory, ddl->name.name);
    made->statement =
        arena_printf(made->memory, "%s%s", kinds[ddl->object].opening, ddl->routine->text);
    if (kind == RELATION_TRIGGER && !define_trigger(self, made, old)) {
        relation_release(&made);
        return false;
    }
    change_put(self, made);
    if (relation_is_sharded(made))
        aim_parts(self, made);
    return true;
}

bool drop_routines(change *self)
{
    const relation_kind kind = kinds[self->ddl->object].kind;
    VECTOR_EACH (name, self->ddl->dropped) {
        const relation *found = catalog_require_routine(self->next, kind, name->name, self->err);
        if (!found && !self->ddl->conditional)
            return change_locate(self, name->position);
        if (!found) {
            change_note(self, "%s \"%s\" does not exist, skipping", relation_kind_name(kind),
                        name->name);
            continue;
        }
        remove_routine(self, found->id);
        self->changed = true;
    }
    return true;
}
