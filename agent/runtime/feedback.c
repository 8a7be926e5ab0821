#include "agent/runtime/feedback.h"

#include "agent/procedures/trigger.h"
#include "agent/runtime/routes.h"

typedef enum { THROUGH_VIEWS, THROUGH_TRIGGERS_TOO } passage;

static bool list_has(const topic_list *list, const topic *wanted)
{
    VECTOR_EACH (each, *list)
        if (*each == wanted)
            return true;
    return false;
}

static void add_ancestors(const partition *self, topic *from, passage way, topic_list *found)
{
    if (list_has(found, from))
        return;
    VECTOR_PUSH(*found, from);
    if (from->timeline || from->current)
        add_ancestors(self, from->timeline ? from->timeline : from->current, way, found);
    const view *writer = from->owned ? routes_writer(self, from) : NULL;
    if (writer)
        VECTOR_EACH (input, writer->inputs)
            if (input->mode != INPUT_LOOKUP)
                add_ancestors(self, input->source, way, found);
    if (way == THROUGH_TRIGGERS_TOO)
        VECTOR_EACH (each, self->views)
            if ((*each)->trigger && trigger_writes((*each)->trigger, from))
                add_ancestors(self, (*each)->trigger->source, way, found);
}

void feedback_add_ancestors(const partition *self, topic *from, topic_list *found)
{
    add_ancestors(self, from, THROUGH_VIEWS, found);
}

static void mark_shared_streams(topic_list *some, topic_list *others)
{
    VECTOR_EACH (shared, *some)
        if (!topic_is_table(*shared) && list_has(others, *shared))
            (*shared)->row_at_a_time = true;
    VECTOR_FREE(*some);
    VECTOR_FREE(*others);
}

static void add_scanned(const view *reader, const plan_node *node, passage way, topic_list *found)
{
    if (!node)
        return;
    if (node->kind == PLAN_SCAN)
        add_ancestors(reader->home, reader->inputs.items[node->scan.input].source, way, found);
    add_scanned(reader, node->input, way, found);
    add_scanned(reader, node->right, way, found);
}

/* Triggers take events one by one, so it takes views on one side at least for a batch to show. */
static const passage sides[][2] = {{THROUGH_VIEWS, THROUGH_TRIGGERS_TOO},
                                   {THROUGH_TRIGGERS_TOO, THROUGH_VIEWS}};

static void find_interleaving(const view *reader, const plan_node *node, const passage ways[2])
{
    if (!node)
        return;
    if (node->kind == PLAN_SPECIAL && node->special.follows_arrival) {
        topic_list of_left = {0}, of_right = {0};
        add_scanned(reader, node->input, ways[0], &of_left);
        add_scanned(reader, node->right, ways[1], &of_right);
        mark_shared_streams(&of_left, &of_right);
    }
    find_interleaving(reader, node->input, ways);
    find_interleaving(reader, node->right, ways);
}

static void examine_view(const view *reader, const passage ways[2])
{
    topic_list of_tables = {0}, of_streams = {0};
    VECTOR_EACH (input, reader->inputs) {
        const bool is_table = input->mode == INPUT_LOOKUP;
        add_ancestors(reader->home, input->source, ways[is_table],
                      is_table ? &of_tables : &of_streams);
    }
    mark_shared_streams(&of_tables, &of_streams);
    /* The order of a table's changes is not promised. */
    if (!reader->output->table)
        find_interleaving(reader, reader->plan->root, ways);
}

/* It may read a view of its own events, or take turns with a trigger on one. */
static void examine_trigger(const partition *self, const trigger *reader)
{
    const routine *action = reader->node.action;
    topic_list of_views = {0}, of_source = {0};
    for (size_t at = 0; action && at < action->uses.count; at++) {
        topic *used = partition_topic(self, action->uses.items[at].subject->id);
        if (used->definition->query && used != reader->source)
            add_ancestors(self, used, THROUGH_VIEWS, &of_views);
    }
    VECTOR_EACH (each, self->views) {
        topic *other = (*each)->trigger ? (*each)->trigger->source : NULL;
        topic_list of_other = {0}, of_own = {0};
        if (!other || other == reader->source)
            continue;
        add_ancestors(self, other, THROUGH_VIEWS, &of_other);
        add_ancestors(self, reader->source, THROUGH_VIEWS, &of_own);
        mark_shared_streams(&of_other, &of_own);
    }
    add_ancestors(self, reader->source, THROUGH_TRIGGERS_TOO, &of_source);
    mark_shared_streams(&of_views, &of_source);
}

static bool follows_marked(const partition *self, const trigger *reader)
{
    topic_list ancestors = {0};
    add_ancestors(self, reader->source, THROUGH_TRIGGERS_TOO, &ancestors);
    bool found = false;
    VECTOR_EACH (each, ancestors)
        found = found || (*each)->row_at_a_time;
    VECTOR_FREE(ancestors);
    return found;
}

void feedback_mark(partition *self)
{
    VECTOR_EACH (each, self->topics)
        (*each)->row_at_a_time = false;
    VECTOR_EACH (each, self->views) {
        if ((*each)->trigger)
            examine_trigger(self, (*each)->trigger);
        for (size_t at = 0; (*each)->inputs.count > 1 && at < COUNT_OF(sides); at++)
            examine_view(*each, sides[at]);
    }
    VECTOR_EACH (each, self->views)
        if ((*each)->trigger)
            (*each)->trigger->keeps_up = follows_marked(self, (*each)->trigger);
}
