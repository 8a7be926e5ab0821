/* Fits a partition's triggers to its catalog. */
#include "agent/procedures/state.h"
#include "agent/runtime/feedback.h"
#include "base/sharding.h"

dataflows *dataflows_new(partition *home)
{
    dataflows *self = NEW(dataflows);
    self->home = home;
    self->scratch = arena_new();
    self->running.err = &self->failure;
    return self;
}

void dataflows_destroy(dataflows **self)
{
    dataflows *it = *self;
    dataflows_unwire(it);
    interpreter_free(&it->running);
    VECTOR_FREE(it->journal);
    VECTOR_FREE(it->entries);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

void dataflows_unwire(dataflows *self)
{
    library_destroy(&self->routines);
    store_destroy(&self->data);
    arena_destroy(&self->memory);
    self->triggers = (trigger_list){0};
}

library *dataflows_library(const dataflows *self)
{
    return self->routines;
}

static void add_trigger(dataflows *self, graph_node node)
{
    const view *intake = partition_view(self->home, node.definition->id);
    if (!intake)
        return;
    trigger *added = intake->trigger;
    added->node = node;
    added->can_run = false;
    memset(&added->successors, 0, sizeof added->successors);
    error_fill(&added->obstacle, SQLSTATE_UNAVAILABLE, "it is starting");
    inbox_redefine(&added->waiting, added->source->definition);
    ARENA_PUSH(self->memory, self->triggers, added);
}

static void add_node(dataflows *self, graph_node node)
{
    const relation *whole = node.definition;
    add_trigger(self, node);
    for (uint32_t at = 0; relation_is_sharded(whole) && at < whole->sharding.count; at++) {
        node.definition = catalog_shard(library_catalog(self->routines), whole, at);
        add_trigger(self, node);
    }
}

/* The broker lets no such catalog through, but one from another release might be. */
static void fail_all(dataflows *self, const error *cause)
{
    const error *kept = arena_copy(self->memory, cause, sizeof *cause);
    VECTOR_EACH (each, self->home->catalog->relations)
        if ((*each)->kind == RELATION_TRIGGER)
            add_trigger(self, (graph_node){.definition = *each, .failure = kept});
}

static bool is_read_by_trigger(const dataflows *self, const topic *subject)
{
    VECTOR_EACH (each, self->triggers)
        if ((*each)->source == subject ||
            routine_use_of((*each)->node.action, subject->definition->id))
            return true;
    return false;
}

/* Views come after their inputs, so going backwards finds what each leads to settled. */
static void find_watchers(const dataflows *self)
{
    VECTOR_EACH (each, self->home->topics)
        (*each)->is_watched = false;
    for (size_t at = self->home->views.count; at-- > 0;) {
        const view *reader = self->home->views.items[at];
        const topic *output = reader->output;
        const bool is_prompt = output && (reader->inputs.count > 1 || output->is_watched ||
                                          output->timeline || is_read_by_trigger(self, output));
        VECTOR_EACH (input, reader->inputs)
            input->source->is_watched |= is_prompt && input->mode != INPUT_LOOKUP;
    }
}

/* A stream that no trigger here reads is where a dataflow's results leave it. */
static bool is_followed(const dataflows *self, const topic *subject)
{
    VECTOR_EACH (input, subject->consumers)
        if (!(*input)->owner->trigger)
            return true;
    VECTOR_EACH (reader, subject->dependants)
        if (!partition_view(self->home, reader->view_id))
            return true;
    return subject->listeners.count > 0 || (!subject->table && subject->consumers.count == 0);
}

static void add_as_successor(const dataflows *self, trigger *subject)
{
    topic_list ancestors = {0};
    feedback_add_ancestors(self->home, subject->source, &ancestors);
    VECTOR_EACH (other, self->triggers) {
        bool leads_here = false;
        VECTOR_EACH (ancestor, ancestors)
            leads_here = leads_here || trigger_writes(*other, *ancestor);
        if (leads_here)
            ARENA_PUSH(self->memory, (*other)->successors, subject);
    }
    VECTOR_FREE(ancestors);
}

void dataflows_wire(dataflows *self)
{
    partition *home = self->home;
    self->routines = library_new_for(home->catalog, home->name);
    self->memory = arena_new();
    self->running.data = self->data = store_new(home);
    trigger_graph graph;
    error err;
    if (!trigger_graph_build(self->routines, self->memory, &graph, &(const relation *){NULL},
                             &err)) {
        fail_all(self, &err);
        return;
    }
    VECTOR_EACH (node, graph.nodes)
        add_node(self, *node);
    VECTOR_EACH (each, self->triggers)
        add_as_successor(self, *each);
    VECTOR_EACH (each, home->views) {
        const relation *whole =
            catalog_whole(home->catalog, catalog_find_id(home->catalog, (*each)->id));
        (*each)->keeps_rejected = !graph.follows_rejected[catalog_place(home->catalog, whole->id)];
    }
    find_watchers(self);
    VECTOR_EACH (each, home->topics)
        (*each)->is_followed = is_followed(self, *each);
}
