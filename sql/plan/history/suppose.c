#include "sql/plan/history/suppose.h"

#include "base/rights.h"
#include "base/sharding.h"
#include "sql/plan/planning.h"

/* Each is worked out on its own, with all the writes. */
#define MAX_SITUATIONS 16

/* Its arrays have an entry for each relation of the catalog. */
typedef struct {
    planner base;
    const statement *query;
    supposed_plan *result;
    bool *is_reached; /* written, or a view that follows from what is */
    bool *is_stale;   /* a view that has yet to follow the writes so far */
} supposing;

static size_t place_of(const supposing *self, const relation *read)
{
    const catalog *relations = self->base.relations;
    const uint64_t id = supposed_table_id(read);
    size_t at = 0;
    while (relations->relations.items[at]->id != id)
        at++;
    return at;
}

static const relation *relation_at(const supposing *self, size_t place)
{
    return self->base.relations->relations.items[place];
}

/* One pass is enough, as a view comes after its inputs. */
static void mark_dependents(supposing *self, const relation *written)
{
    const size_t count = self->base.relations->relations.count, first = place_of(self, written);
    bool *follows = arena_zeroed(self->base.memory, count);
    follows[first] = self->is_reached[first] = true;
    for (size_t at = first + 1; at < count; at++) {
        const relation *view = relation_at(self, at);
        if (!view->query || !relation_has_topic(view))
            continue;
        VECTOR_EACH (input, view->inputs)
            follows[at] |= relation_has_topic(*input) && follows[place_of(self, *input)];
        self->is_reached[at] |= follows[at];
        self->is_stale[at] |= follows[at];
    }
}

static bool refuse_view(supposing *self, const relation *view, const char *reason)
{
    return refuse(&self->base, 0, SQLSTATE_UNSUPPORTED,
                  "SUPPOSE cannot tell what the view \"%s\" would hold, as %s", view->name, reason);
}

static bool check_view(supposing *self, const relation *view, const relation *read)
{
    if (relation_is_sharded(view))
        return refuse_view(self, view, "its rows are in shards; write its query out");
    VECTOR_EACH (input, view->inputs)
        if ((*input)->kind == RELATION_STREAM)
            return refuse_view(self, view,
                               "it met a stream's events one by one; write its query out over "
                               "retained(stream)");
    if (view->kind == RELATION_STREAM || view->options.ttl_us || view->options.valid_from_column ||
        relation_has_valid_for(view) || (read->timeline_of && !relation_has_rhythm(view)))
        return refuse_view(self, view,
                           "that depends on when each change arrived; write its query out, or "
                           "use a RHYTHM view");
    return true;
}

static void note_reads(supposing *self, const plan *rows)
{
    VECTOR_EACH (input, rows->inputs)
        ARENA_PUSH(self->base.memory, self->result->reads.inputs, *input);
}

static void note_named(supposing *self, const plan *rows)
{
    VECTOR_EACH (id, rows->named_ids)
        ARENA_PUSH(self->base.memory, self->result->reads.named_ids, *id);
}

/* What is worked out from a table tells of its rows, by the result and by errors. A grant on a view
 * covers only what the view really holds. */
static bool require_read(supposing *self, const relation *read)
{
    planner *base = &self->base;
    ARENA_PUSH(base->memory, self->result->reads.named_ids, read->id);
    return rights_check(base->relations, base->given.user_id, read, RIGHT_READ, base->err);
}

static bool names_system_time(const plan_input *input)
{
    return input->relation->timeline_of && !input->versions.is_latest;
}

/* Adds the steps that bring a relation up to date with the writes so far. */
static bool follow_writes(supposing *self, situation_plan *within, const relation *read)
{
    planner *base = &self->base;
    const size_t place = place_of(self, read);
    const relation *view = relation_at(self, place);
    if (view->query && self->is_reached[place] && !check_view(self, view, read))
        return false;
    if (!self->is_stale[place])
        return true;
    self->is_stale[place] = false;
    const plan *rows =
        plan_view_supposed(view, (period){0}, within->time_us, base->memory, base->err);
    if (!rows)
        return refuse_view(self, view, arena_strdup(base->memory, base->err->message));
    VECTOR_EACH (input, rows->inputs)
        if (!require_read(self, input->relation) || !follow_writes(self, within, input->relation))
            return false;
    note_reads(self, rows);
    const supposed_step step = relation_has_rhythm(view)
                                   ? (supposed_step){.kind = SUPPOSED_RHYTHM, .target = view}
                                   : (supposed_step){SUPPOSED_VIEW, view, rows, NULL, false};
    ARENA_PUSH(base->memory, within->steps, step);
    return true;
}

static bool add_write(supposing *self, situation_plan *within, const statement *write)
{
    planner *base = &self->base;
    parameters given = base->given;
    given.now_us = within->time_us;
    const write_plan *how = plan_write(write, base->relations, given, base->memory, base->err);
    if (!how || !require_read(self, how->target))
        return false;
    if (how->target->kind != RELATION_CTABLE)
        return refuse(base, write->write->target.position, SQLSTATE_WRONG_KIND,
                      "SUPPOSE changes CTables, and \"%s\" is a stream; add events to a query with "
                      "retained(%s) and UNION ALL",
                      how->target->name, how->target->name);
    if (relation_is_sharded(how->target))
        return refuse(base, write->write->target.position, SQLSTATE_UNSUPPORTED,
                      "SUPPOSE keeps its changes in one place, and \"%s\" is sharded; select what "
                      "it would hold with WITH and UNION ALL",
                      how->target->name);
    VECTOR_EACH (input, how->rows->inputs)
        if (!names_system_time(input) && !follow_writes(self, within, input->relation))
            return false;
    note_reads(self, how->rows);
    note_named(self, how->rows);
    ARENA_PUSH(base->memory, self->result->reads.inputs,
               (plan_input){.relation = how->target, .mode = INPUT_ROWS});
    const bool is_insert = write->kind == STATEMENT_INSERT || write->kind == STATEMENT_UPSERT;
    ARENA_PUSH(base->memory, within->steps,
               (supposed_step){SUPPOSED_WRITE, how->target, how->rows, how, is_insert});
    mark_dependents(self, how->target);
    return true;
}

static bool add_writes(supposing *self, situation_plan *within)
{
    const size_t count = self->base.relations->relations.count;
    self->is_reached = arena_zeroed(self->base.memory, count);
    self->is_stale = arena_zeroed(self->base.memory, count);
    VECTOR_EACH (write, self->query->supposed)
        if (!add_write(self, within, *write))
            return false;
    return true;
}

static bool choose_situation(supposing *self, const plan_input *input, uint32_t *chosen)
{
    planner *base = &self->base;
    supposed_plan *result = self->result;
    const size_t place = place_of(self, input->relation);
    *chosen = NO_SITUATION;
    if (!self->is_reached[place])
        return true;
    const period system =
        names_system_time(input) ? input->versions.system : period_at(result->now_us);
    if (system.from_us + 1 != system.to_us)
        return refuse(base, 0, SQLSTATE_UNSUPPORTED,
                      "SUPPOSE changes what was believed at one time; read \"%s\" FOR SYSTEM_TIME "
                      "AS OF a time, and not over a range",
                      relation_at(self, place)->name);
    for (*chosen = 0; *chosen < result->situations.count; ++*chosen)
        if (result->situations.items[*chosen].time_us == system.from_us)
            return true;
    if (*chosen == MAX_SITUATIONS)
        return refuse(base, 0, SQLSTATE_LIMIT, "SUPPOSE can change at most %d system times at once",
                      MAX_SITUATIONS);
    ARENA_PUSH(base->memory, result->situations, (situation_plan){.time_us = system.from_us});
    return true;
}

static bool plan_situations(supposing *self)
{
    supposed_plan *result = self->result;
    const plan_input *inputs = result->query->inputs.items;
    const size_t count = result->query->inputs.count;
    situation_plan present = {.time_us = result->now_us};
    if (!add_writes(self, &present))
        return false;
    result->situation_of = ARENA_ARRAY(self->base.memory, uint32_t, count);
    for (size_t at = 0; at < count; at++)
        if (!choose_situation(self, &inputs[at], &result->situation_of[at]))
            return false;
    for (uint32_t number = 0; number < result->situations.count; number++) {
        situation_plan *within = &result->situations.items[number];
        if (!add_writes(self, within))
            return false;
        for (size_t at = 0; at < count; at++)
            if (result->situation_of[at] == number &&
                !follow_writes(self, within, inputs[at].relation))
                return false;
    }
    /* A write that would fail does so even if the query does not see it. */
    if (result->situations.count == 0)
        ARENA_PUSH(self->base.memory, result->situations, present);
    return true;
}

supposed_plan *plan_supposition(const statement *query, const catalog *relations, parameters given,
                                arena *memory, error *err)
{
    given.is_supposed = true;
    supposed_plan *result = ARENA_NEW(memory, supposed_plan);
    supposing self = {
        .base = {.memory = memory, .err = err, .relations = relations, .given = given},
        .query = query,
        .result = result};
    result->now_us = given.now_us;
    result->query = plan_query(query, relations, given, memory, err);
    if (!result->query || !plan_situations(&self))
        return NULL;
    ASSERT(!result->query->continuous);
    note_reads(&self, result->query);
    note_named(&self, result->query);
    return result;
}
