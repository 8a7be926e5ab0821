#include "agent/gateway/plans/plan_cache.h"

#include <xxhash.h>

#include "agent/runtime/point_lookup.h"
#include "sql/parse/ast_session.h"

/* How many statements that came once are remembered. */
#define SIGHTINGS 1024

typedef struct {
    arena *memory; /* holds the entry itself */
    uint32_t references;
    uint64_t last_use;

    slice sql;
    const sql_type *types;
    uint32_t type_count;
    const time_zone *zone;
    uint64_t user_id; /* whose rights the plan was made with */

    cached_statement kept;
    const plan *lookup;
    late_parameters late; /* its values are NULL unless the plan is running */
    bool is_lent;
} entry;

struct plan_cache {
    int max_nesting;
    uint64_t catalog_version;
    uint64_t uses;
    size_t count;
    uint64_t hashes[MAX_CACHED_STATEMENTS];
    entry *entries[MAX_CACHED_STATEMENTS];
    uint64_t sightings[SIGHTINGS];
};

plan_cache *plan_cache_new(int max_nesting)
{
    plan_cache *self = NEW(plan_cache);
    self->max_nesting = max_nesting;
    return self;
}

static void release(void *resource)
{
    entry *self = resource;
    if (--self->references == 0)
        arena_destroy(&(arena *){self->memory});
}

static void clear(plan_cache *self)
{
    while (self->count > 0)
        release(self->entries[--self->count]);
}

void plan_cache_destroy(plan_cache **self)
{
    clear(*self);
    free(*self);
    *self = NULL;
}

static uint64_t hash_of(slice sql, parameters given)
{
    uint64_t hash = XXH3_64bits(sql.data, sql.size) + given.user_id;
    for (uint32_t at = 0; at < given.count; at++)
        hash = hash * 31 + given.types[at].id;
    return hash;
}

static bool is_for(const entry *self, slice sql, parameters given)
{
    bool is_same = slice_equal(self->sql, sql) && self->type_count == given.count &&
                   self->zone == given.zone && self->user_id == given.user_id;
    for (uint32_t at = 0; is_same && at < given.count; at++)
        is_same = type_equal(self->types[at], given.types[at]);
    return is_same;
}

static entry *find(plan_cache *self, uint64_t hash, slice sql, const catalog *relations,
                   parameters given)
{
    if (self->catalog_version != relations->version)
        clear(self);
    self->catalog_version = relations->version;
    for (size_t at = 0; at < self->count; at++) {
        if (self->hashes[at] == hash && is_for(self->entries[at], sql, given)) {
            self->entries[at]->last_use = ++self->uses;
            return self->entries[at];
        }
    }
    return NULL;
}

static bool have_same_operators(const plan_node *a, const plan_node *b)
{
    if (!a || !b)
        return a == b;
    return a->kind == b->kind && (a->kind != PLAN_SPECIAL || a->special.kind == b->special.kind) &&
           (a->kind != PLAN_LOOKUP || column_list_equal(a->lookup.index, b->lookup.index)) &&
           have_same_operators(a->input, b->input) && have_same_operators(a->right, b->right);
}

/* Which versions of a history are read is settled in planning, by the values and by the time. The
 * relations that describe the agents and the session are not the catalog's alone. */
static bool reads_only_stored_rows(const plan *source)
{
    VECTOR_EACH (input, source->inputs)
        if (input->relation->timeline_of || !input->relation->partition)
            return false;
    return !source->continuous;
}

static bool serves_as_well(const entry *self, const plan *general, const plan *particular)
{
    return !self->late.shape_the_plan && reads_only_stored_rows(general) && particular &&
           have_same_operators(general->root, particular->root);
}

static parameters without_values(entry *self, parameters given)
{
    self->late.values = given.values;
    given.late = &self->late;
    given.now_us = 0;
    given.session = NULL;
    return given;
}

static const statement *planned_part(const entry *self)
{
    const statement *inner = statement_inner(self->kept.tree);
    return inner ? inner : self->kept.tree;
}

static void plan_select(entry *self, const catalog *relations, parameters given, arena *scratch)
{
    const statement *tree = planned_part(self);
    error ignored;
    const plan *general =
        plan_query(tree, relations, without_values(self, given), self->memory, &ignored);
    if (!general)
        return;
    if (!self->late.shape_the_plan && plan_is_point_lookup(general))
        self->lookup = general;
    if (serves_as_well(self, general, plan_query(tree, relations, given, scratch, &ignored)))
        self->kept.query = general;
}

static void plan_change(entry *self, const catalog *relations, parameters given, arena *scratch)
{
    const statement *tree = planned_part(self);
    error ignored;
    const write_plan *general =
        plan_write(tree, relations, without_values(self, given), self->memory, &ignored);
    /* The edits of a history have the statement's time in them. */
    if (!general || general->target->timeline_of || general->target->options.history)
        return;
    const write_plan *particular = plan_write(tree, relations, given, scratch, &ignored);
    if (particular && serves_as_well(self, general->rows, particular->rows) &&
        (!general->proposed || serves_as_well(self, general->proposed, particular->proposed)))
        self->kept.write = general;
}

static void make_plan(entry *self, const catalog *relations, parameters given)
{
    const statement_kind kind = planned_part(self)->kind;
    arena *scratch = arena_new();
    if (kind == STATEMENT_SELECT && planned_part(self)->supposed.count == 0)
        plan_select(self, relations, given, scratch);
    else if (kind == STATEMENT_INSERT || kind == STATEMENT_UPSERT || kind == STATEMENT_UPDATE ||
             kind == STATEMENT_DELETE)
        plan_change(self, relations, given, scratch);
    self->late.values = NULL;
    arena_destroy(&scratch);
}

static entry *entry_new(slice sql, parameters given)
{
    arena *memory = arena_new();
    entry *self = ARENA_NEW(memory, entry);
    *self = (entry){.memory = memory,
                    .references = 1,
                    .sql = {arena_strndup(memory, sql.data, sql.size), sql.size},
                    .types = arena_copy(memory, given.types, given.count * sizeof *given.types),
                    .type_count = given.count,
                    .zone = given.zone,
                    .user_id = given.user_id};
    return self;
}

/* One that is wrong or too large is kept with no tree, so that it is not tried again. */
static entry *study(const plan_cache *cache, slice sql, const catalog *relations, parameters given)
{
    entry *self = entry_new(sql, given);
    error ignored;
    self->kept.tree = sql_parse(self->sql, cache->max_nesting, self->memory, &ignored);
    if (self->kept.tree)
        make_plan(self, relations, given);
    if (arena_bytes(self->memory) <= MAX_CACHED_PLAN_BYTES)
        return self;
    release(self);
    return entry_new(sql, given);
}

static size_t make_room(plan_cache *self)
{
    if (self->count < MAX_CACHED_STATEMENTS)
        return self->count++;
    size_t oldest = 0;
    for (size_t at = 1; at < self->count; at++)
        if (self->entries[at]->last_use < self->entries[oldest]->last_use)
            oldest = at;
    release(self->entries[oldest]);
    return oldest;
}

static entry *find_or_add(plan_cache *self, slice sql, const catalog *relations, parameters given)
{
    const uint64_t hash = hash_of(sql, given);
    entry *found = find(self, hash, sql, relations, given);
    if (found)
        return found;
    /* A second place, so that two statements which take turns do not keep each other out. */
    uint64_t *first = &self->sightings[hash % SIGHTINGS];
    uint64_t *second = &self->sightings[(hash >> 32) % SIGHTINGS];
    if (*first != hash && *second != hash) {
        *first = *second = hash;
        return NULL;
    }
    const size_t at = make_room(self);
    self->hashes[at] = hash;
    self->entries[at] = study(self, sql, relations, given);
    self->entries[at]->last_use = ++self->uses;
    return self->entries[at];
}

struct plan_loan {
    entry *lent; /* NULL once it is back */
};

void plan_loan_end(plan_loan *self)
{
    if (!self || !self->lent)
        return;
    self->lent->is_lent = false;
    self->lent->late.values = NULL;
    self->lent = NULL;
}

static void take_back(void *loan)
{
    plan_loan_end(loan);
}

cached_statement plan_cache_borrow(plan_cache *self, slice sql, const catalog *relations,
                                   parameters given, arena *borrower)
{
    entry *found =
        sql.size <= MAX_CACHED_TEXT_BYTES ? find_or_add(self, sql, relations, given) : NULL;
    if (!found)
        return (cached_statement){0};
    found->references++;
    arena_on_release(borrower, release, found);
    if (found->is_lent)
        return (cached_statement){.tree = found->kept.tree};
    found->is_lent = true;
    found->late.values = given.values;
    cached_statement lent = found->kept;
    lent.loan = arena_copy(borrower, &(plan_loan){found}, sizeof(plan_loan));
    arena_on_release(borrower, take_back, lent.loan);
    return lent;
}

const batch *plan_cache_with_lookup(plan_cache *self, slice sql, const catalog *relations,
                                    parameters given, lookup_user *use, void *context)
{
    entry *found = sql.size <= MAX_CACHED_TEXT_BYTES
                       ? find(self, hash_of(sql, given), sql, relations, given)
                       : NULL;
    if (!found || !found->lookup)
        return NULL;
    /* A look-up is over before a query that has borrowed the plan goes on. */
    const value *borrowers = found->late.values;
    found->late.values = given.values;
    const batch *result = use(found->lookup, context);
    found->late.values = borrowers;
    return result;
}
