#include "sql/procedure/graph.h"

#include <strings.h>

#include "base/sharding.h"

#define SQLSTATE_CYCLE "42P17"

typedef struct {
    graph_node node;
    const bool *reaches; /* for each entry of the catalog */
    bool is_placed;
} vertex;

typedef struct {
    library *routines;
    const catalog *relations;
    arena *memory;
    error *err;
    VECTOR(vertex) vertices;
    const plan **view_plans; /* by place in the catalog, once they are needed */
    uint32_t nests;
} building;

static size_t place_of(const building *self, const relation *entry)
{
    entry = catalog_whole(self->relations, entry);
    return catalog_place(self->relations, entry->timeline_of ? entry->timeline_of : entry->id);
}

static const relation *source_of(const building *self, const vertex *trigger)
{
    return catalog_find_id(self->relations, trigger->node.definition->inputs.items[0]->id);
}

/* A table that a view only looks rows up in causes no output. */
static bool is_driven(building *self, size_t place, const bool *reached)
{
    const relation *view = self->relations->relations.items[place];
    bool reads = false;
    VECTOR_EACH (input, view->inputs)
        reads = reads || reached[place_of(self, *input)];
    if (!reads || relation_has_rhythm(view))
        return reads;
    if (!self->view_plans[place])
        self->view_plans[place] = plan_view(view, self->memory, &(error){0});
    if (!self->view_plans[place])
        return true;
    VECTOR_EACH (input, self->view_plans[place]->inputs)
        if (input->mode != INPUT_LOOKUP && reached[place_of(self, input->relation)])
            return true;
    return false;
}

/* A view comes after its inputs, so one pass finds all. */
static void reach_views(building *self, bool *reached)
{
    for (size_t place = 0; place < self->relations->relations.count; place++) {
        const relation *view = self->relations->relations.items[place];
        if (view->query && relation_has_topic(view) && !reached[place])
            reached[place] = is_driven(self, place, reached);
    }
}

static bool writes(const vertex *trigger, const relation *subject)
{
    const relation_use *use = routine_use_of(trigger->node.action, subject->id);
    return use && use->is_written;
}

static void add_vertex(building *self, const relation *definition)
{
    error failure;
    routine *action = library_plan(self->routines, definition, &failure);
    bool *reaches = arena_zeroed(self->memory, self->relations->relations.count);
    for (size_t at = 0; action && at < action->uses.count; at++)
        reaches[place_of(self, action->uses.items[at].subject)] = action->uses.items[at].is_written;
    reach_views(self, reaches);
    const graph_node node = {
        .definition = definition,
        .action = action,
        .failure = action ? NULL : arena_copy(self->memory, &failure, sizeof failure)};
    ARENA_PUSH(self->memory, self->vertices, (vertex){node, reaches, false});
}

static bool leads_to(const building *self, const vertex *from, const vertex *to)
{
    return from->reaches[place_of(self, source_of(self, to))];
}

static vertex *find_member(building *self, identifier name)
{
    const relation *named =
        catalog_require_routine(self->relations, RELATION_TRIGGER, name.name, self->err);
    VECTOR_EACH (each, self->vertices) {
        if (each->node.definition != named)
            continue;
        if (!each->node.dataflow)
            return each;
        error_fill(self->err, SQLSTATE_DUPLICATE_OBJECT, "trigger %s is in dataflow %s already",
                   name.name, each->node.dataflow->name);
        named = NULL;
    }
    if (named)
        error_fill(
            self->err, SQLSTATE_WRONG_KIND,
            "trigger %s is on a window, and is part of the transaction that slides it; leave "
            "it out",
            name.name);
    self->err->position = name.position;
    return NULL;
}

static bool read_recovery(ast_option_list options, bool *is_weak, error *err)
{
    *is_weak = false;
    VECTOR_EACH (option, options) {
        *is_weak = strcasecmp(option->setting.name, "weak") == 0;
        if (strcmp(option->name.name, "recovery") == 0 &&
            (*is_weak || strcasecmp(option->setting.name, "strong") == 0))
            continue;
        error_fill(err, SQLSTATE_BAD_PARAMETER,
                   "a dataflow has one option: recovery = 'strong' or 'weak'");
        err->position = option->name.position;
        return false;
    }
    return true;
}

static bool add_dataflow(building *self, const relation *dataflow)
{
    const ast_ddl *ddl = routine_parse(dataflow, self->memory, self->err);
    const uint32_t nests_before = self->nests;
    bool is_weak;
    if (!ddl || !read_recovery(ddl->options, &is_weak, self->err))
        return false;
    VECTOR_EACH (listed, ddl->routine->members) {
        vertex *member = find_member(self, listed->name);
        if (!member)
            return false;
        member->node.dataflow = dataflow;
        member->node.is_weak = is_weak;
        member->node.nest = listed->transaction ? nests_before + listed->transaction : 0;
        self->nests = MAX(self->nests, member->node.nest);
    }
    return true;
}

/* `to` takes what `from` wrote before either has committed, so that must be known at once. */
static bool check_pair(const building *self, const vertex *from, vertex *to)
{
    const relation *first = from->node.definition, *second = to->node.definition;
    const relation *source = source_of(self, to);
    if (relation_is_sharded(second) && strcmp(second->partition, source->partition) != 0)
        return error_set(self->err, SQLSTATE_UNSUPPORTED,
                         "trigger %s gathers the shards of \"%s\" on one agent, and cannot be part "
                         "of a TRANSACTION; put it on a stream view of that without shards",
                         second->name, source->name);
    if (strcmp(first->partition, second->partition) != 0)
        return error_set(
            self->err, SQLSTATE_UNSUPPORTED,
            "a transaction stays on one agent, but trigger %s runs on %s and %s on "
            "%s; put their relations on one agent, or end the TRANSACTION between them",
            first->name, first->partition, second->name, second->partition);
    if (!leads_to(self, from, to))
        return true;
    const char *obstacle = !writes(from, source)          ? "is a view, which cannot be undone"
                           : source->options.history      ? "has history"
                           : source->options.batch_column ? "has a batch_column"
                                                          : NULL;
    to->node.is_fed_inside = true;
    return !obstacle || error_set(self->err, SQLSTATE_UNSUPPORTED,
                                  "triggers %s and %s cannot be one transaction, as \"%s\" between "
                                  "them %s; connect them by a plain stream",
                                  first->name, second->name, source->name, obstacle);
}

static bool check_nests(const building *self, const relation **culprit)
{
    VECTOR_EACH (from, self->vertices) {
        VECTOR_EACH (to, self->vertices) {
            *culprit = from->node.dataflow;
            if (from->node.nest && from->node.nest == to->node.nest && !check_pair(self, from, to))
                return false;
        }
    }
    *culprit = NULL;
    return true;
}

static bool go_together(const vertex *a, const vertex *b)
{
    return a == b || (a->node.nest && a->node.nest == b->node.nest);
}

/* One that leads to the trigger and has no place yet, or NULL. With `as_nest`, to any part of its
 * nested transaction, from outside. */
static const vertex *find_blocker(const building *self, const vertex *trigger, bool as_nest)
{
    VECTOR_EACH (part, self->vertices) {
        if (as_nest ? !go_together(part, trigger) : part != trigger)
            continue;
        VECTOR_EACH (other, self->vertices)
            if (!other->is_placed && !(as_nest && go_together(other, trigger)) &&
                leads_to(self, other, part))
                return other;
    }
    return NULL;
}

/* Going back from a trigger that has no place, one is in a cycle before long. */
static bool fail_as_cycle(const building *self, const vertex *stuck)
{
    for (size_t count = 0; count < self->vertices.count; count++)
        stuck = find_blocker(self, stuck, false);
    const char *path = stuck->node.definition->name;
    const vertex *at = stuck;
    do {
        const char *source = source_of(self, at)->name;
        at = find_blocker(self, at, false);
        path =
            arena_printf(self->memory, "%s -> %s -> %s", at->node.definition->name, source, path);
    } while (at != stuck);
    return error_set(self->err, SQLSTATE_CYCLE, "triggers cannot form a cycle, and these would: %s",
                     path);
}

/* Places all that can be, or only the parts of one nested transaction. */
static void place_free(building *self, const vertex *nest, trigger_graph *graph)
{
    for (bool has_placed = true; has_placed;) {
        has_placed = false;
        VECTOR_EACH (each, self->vertices) {
            if (each->is_placed || (nest && !go_together(each, nest)) ||
                find_blocker(self, each, false))
                continue;
            each->is_placed = has_placed = true;
            ARENA_PUSH(self->memory, graph->nodes, each->node);
        }
    }
}

static const vertex *first_unplaced(const building *self, bool needs_nest)
{
    VECTOR_EACH (each, self->vertices)
        if (!each->is_placed && (each->node.nest || !needs_nest))
            return each;
    return NULL;
}

static bool check_acyclic(building *self)
{
    place_free(self, NULL, &(trigger_graph){0});
    const vertex *stuck = first_unplaced(self, false);
    if (stuck)
        return fail_as_cycle(self, stuck);
    VECTOR_EACH (each, self->vertices)
        each->is_placed = false;
    return true;
}

static bool sort(building *self, trigger_graph *graph, const relation **culprit)
{
    for (size_t before = SIZE_MAX; before != graph->nodes.count;) {
        before = graph->nodes.count;
        VECTOR_EACH (each, self->vertices)
            if (!each->is_placed && !find_blocker(self, each, true))
                place_free(self, each, graph);
    }
    const vertex *stuck = first_unplaced(self, true);
    if (!stuck)
        return true;
    *culprit = stuck->node.dataflow;
    return error_set(self->err, SQLSTATE_CYCLE,
                     "trigger %s would have to run in the middle of the TRANSACTION that has %s; "
                     "add it to that",
                     find_blocker(self, stuck, true)->node.definition->name,
                     stuck->node.definition->name);
}

static const bool *follow_rejected(building *self)
{
    const size_t count = self->relations->relations.count;
    bool *reached = ARENA_ARRAY(self->memory, bool, count);
    for (size_t place = 0; place < count; place++) {
        const relation *entry = self->relations->relations.items[place];
        reached[place] = relation_is_system(entry) && entry->kind == RELATION_STREAM;
    }
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        reach_views(self, reached);
        VECTOR_EACH (each, self->vertices) {
            bool *own = &reached[place_of(self, each->node.definition)];
            if (*own || !reached[place_of(self, source_of(self, each))])
                continue;
            *own = has_grown = true;
            for (size_t place = 0; place < count; place++)
                reached[place] |= each->reaches[place];
        }
    }
    return reached;
}

bool trigger_graph_build(library *routines, arena *memory, trigger_graph *graph,
                         const relation **culprit, error *err)
{
    const catalog *relations = library_catalog(routines);
    building self = {.routines = routines,
                     .relations = relations,
                     .memory = memory,
                     .err = err,
                     .view_plans =
                         arena_zeroed(memory, relations->relations.count * sizeof(plan *))};
    *graph = (trigger_graph){0};
    *culprit = NULL;
    VECTOR_EACH (each, relations->relations)
        if ((*each)->kind == RELATION_TRIGGER && !relation_is_hidden(*each) &&
            !relation_is_window((*each)->inputs.items[0]))
            add_vertex(&self, *each);
    if (!check_acyclic(&self))
        return false;
    VECTOR_EACH (each, relations->relations) {
        *culprit = *each;
        if ((*each)->kind == RELATION_DATAFLOW && !add_dataflow(&self, *each))
            return false;
    }
    graph->follows_rejected = follow_rejected(&self);
    return check_nests(&self, culprit) && sort(&self, graph, culprit);
}
