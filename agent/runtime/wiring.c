/* Makes a partition's topics and views, and the links between them, match the catalog. */
#include "agent/runtime/history_files.h"
#include "agent/runtime/rhythm/analysis.h"

typedef VECTOR(topic *) topic_list;

/* The first agent gathers the rows that each other agent rejects. */
static bool is_rejected_outbox(const catalog *relations, uint64_t id)
{
    VECTOR_EACH (agent, relations->members)
        if (agent->rejected_id == id)
            return id != TOPIC_REJECTED;
    return false;
}

static bool gathers_rejected(const partition *self)
{
    return partition_owns(self, catalog_find_id(self->catalog, TOPIC_REJECTED));
}

static bool is_read_here(const partition *self, uint64_t id)
{
    VECTOR_EACH (each, self->catalog->relations)
        if (relation_reads(*each, id) && partition_owns(self, *each))
            return true;
    return is_rejected_outbox(self->catalog, id) && gathers_rejected(self);
}

static void drop_views(partition *self)
{
    for (size_t at = self->views.count; at-- > 0;) {
        if (!catalog_find_id(self->catalog, self->views.items[at]->id)) {
            view_destroy(&self->views.items[at]);
            VECTOR_REMOVE(self->views, at);
        }
    }
}

static void match_topics(partition *self)
{
    topic_list next = {0};
    VECTOR_EACH (each, self->catalog->relations) {
        const bool owned = partition_owns(self, *each);
        if (!relation_has_topic(*each) || (!owned && !is_read_here(self, (*each)->id)))
            continue;
        topic *kept = partition_topic(self, (*each)->id);
        if (kept)
            topic_redefine(kept, *each, self->commit_time_us);
        VECTOR_PUSH(next, kept ? kept : topic_new(*each, owned));
    }

    topic_list before = {self->topics.items, self->topics.count, self->topics.capacity};
    self->topics.items = next.items;
    self->topics.count = next.count;
    self->topics.capacity = next.capacity;
    VECTOR_EACH (each, before) {
        const uint64_t id = (*each)->definition->id;
        error ignored; /* forgetting a topic reads nothing */
        if (partition_topic(self, id))
            continue;
        if (!self->replaying)
            commit_log_release(self->log, id, UINT64_MAX, &ignored);
        self->has_dropped_history |= (*each)->history != NULL;
        topic_destroy(each);
    }
    VECTOR_FREE(before);
}

static void link_timelines(partition *self)
{
    VECTOR_EACH (each, self->topics) {
        topic *timeline = *each;
        if (!timeline->owned || !timeline->definition->timeline_of || timeline->history)
            continue;
        timeline->current = partition_topic(self, timeline->definition->timeline_of);
        timeline->current->timeline = timeline;
        history_files_attach(self, timeline);
    }
}

static void add_dependant(topic *source, uint64_t view_id, bool since_now)
{
    if (!source || !source->owned || topic_dependant(source, view_id))
        return;
    const uint64_t start = since_now ? source->head.seq : source->first_seq;
    VECTOR_PUSH(source->dependants, (dependant){view_id, start, start});
}

static void match_dependants(partition *self)
{
    VECTOR_EACH (each, self->topics) {
        topic *source = *each;
        for (size_t at = source->dependants.count; at-- > 0;)
            if (!catalog_find_id(self->catalog, source->dependants.items[at].view_id))
                VECTOR_REMOVE(source->dependants, at);
        if (is_rejected_outbox(self->catalog, source->definition->id))
            add_dependant(source, source->definition->id, false);
    }
    /* A view can do without a CTable's past changes, but a sink may be writing them down. */
    VECTOR_EACH (reader, self->catalog->relations) {
        VECTOR_EACH (input, (*reader)->inputs) {
            const bool is_table = (*input)->kind == RELATION_CTABLE;
            if (is_table ? (*reader)->kind == RELATION_SINK
                         : (*reader)->kind != RELATION_PLAIN_VIEW)
                add_dependant(partition_topic(self, (*input)->id), (*reader)->id,
                              (*reader)->since_now || is_table);
        }
    }
}

/* Whether rejected rows lead to that relation. Inputs have lower ids than their views, so one pass
 * finds all that they lead to, however many paths there are. */
static bool derives_from_rejected(const catalog *relations, uint64_t id)
{
    VECTOR(uint64_t) reached = {0};
    bool is_reached = false;
    VECTOR_EACH (each, relations->relations) {
        is_reached = relation_is_system(*each) && (*each)->kind == RELATION_STREAM;
        VECTOR_EACH (source, reached)
            is_reached = is_reached || relation_reads(*each, *source);
        if ((*each)->id == id)
            break;
        if (is_reached)
            VECTOR_PUSH(reached, (*each)->id);
    }
    VECTOR_FREE(reached);
    return is_reached;
}

/* Ids only grow, so new views go at the end. */
static void add_views(partition *self)
{
    VECTOR_EACH (each, self->topics) {
        const relation *definition = (*each)->definition;
        if (partition_view(self, definition->id) || relation_has_rhythm(definition))
            continue;
        if ((*each)->owned && definition->query) {
            view *added = view_new(self, *each);
            added->keeps_rejected = !derives_from_rejected(self->catalog, definition->id);
            VECTOR_PUSH(self->views, added);
        } else if (is_rejected_outbox(self->catalog, definition->id) && gathers_rejected(self)) {
            topic *all = partition_topic(self, TOPIC_REJECTED);
            VECTOR_PUSH(self->views, view_new_forwarder(self, *each, all));
        }
    }
}

static bool list_has(const topic_list *list, const topic *wanted)
{
    VECTOR_EACH (each, *list)
        if (*each == wanted)
            return true;
    return false;
}

/* Adds the topic and all in this partition whose batches lead to its batches. */
static void add_ancestors(const partition *self, topic *from, topic_list *found)
{
    if (list_has(found, from))
        return;
    VECTOR_PUSH(*found, from);
    if (from->timeline || from->current)
        add_ancestors(self, from->timeline ? from->timeline : from->current, found);
    const view *writer = from->owned ? partition_view(self, from->definition->id) : NULL;
    if (writer)
        VECTOR_EACH (input, writer->inputs)
            if (input->mode != INPUT_LOOKUP)
                add_ancestors(self, input->source, found);
}

static void mark_shared_streams(topic_list *some, topic_list *others)
{
    VECTOR_EACH (shared, *some)
        if (!topic_is_table(*shared) && list_has(others, *shared))
            (*shared)->row_at_a_time = true;
    VECTOR_FREE(*some);
    VECTOR_FREE(*others);
}

static void add_scanned(const partition *self, const view *reader, const plan_node *node,
                        topic_list *found)
{
    if (!node)
        return;
    if (node->kind == PLAN_SCAN)
        add_ancestors(self, reader->inputs.items[node->scan.input].source, found);
    add_scanned(self, reader, node->input, found);
    add_scanned(self, reader, node->right, found);
}

static void find_interleaving(const partition *self, const view *reader, const plan_node *node)
{
    if (!node)
        return;
    if (node->kind == PLAN_SPECIAL && node->special.follows_arrival) {
        topic_list of_left = {0}, of_right = {0};
        add_scanned(self, reader, node->input, &of_left);
        add_scanned(self, reader, node->right, &of_right);
        mark_shared_streams(&of_left, &of_right);
    }
    find_interleaving(self, reader, node->input);
    find_interleaving(self, reader, node->right);
}

/* Where a stream is joined to a table that the same events also write, or reaches an operator such
 * as a union by both sides, the result would depend on the batch that an event came in. Such events
 * go through the views one at a time (promise 5). */
static void find_feedback(const partition *self, const view *reader)
{
    topic_list of_tables = {0}, of_streams = {0};
    VECTOR_EACH (input, reader->inputs)
        add_ancestors(self, input->source, input->mode == INPUT_LOOKUP ? &of_tables : &of_streams);
    mark_shared_streams(&of_tables, &of_streams);
    /* The order of a table's changes is not promised. */
    if (!reader->output->table)
        find_interleaving(self, reader, reader->plan->root);
}

static void link_bounded(partition *self)
{
    topic_list ancestors = {0};
    VECTOR_EACH (each, self->topics)
        (*each)->bounded.count = 0;
    VECTOR_EACH (each, self->topics) {
        ancestors.count = 0;
        if ((*each)->owned && (*each)->definition->options.retention_bytes)
            add_ancestors(self, *each, &ancestors);
        VECTOR_EACH (ancestor, ancestors)
            VECTOR_PUSH((*ancestor)->bounded, *each);
    }
    VECTOR_FREE(ancestors);
}

static void link_consumers(partition *self)
{
    VECTOR_EACH (each, self->topics) {
        (*each)->consumers.count = 0;
        (*each)->row_at_a_time = false;
    }
    VECTOR_EACH (each, self->views) {
        VECTOR_EACH (input, (*each)->inputs)
            if (input->mode != INPUT_LOOKUP)
                VECTOR_PUSH(input->source->consumers, input);
        if ((*each)->inputs.count > 1)
            find_feedback(self, *each);
    }
}

void partition_adopt_catalog(partition *self, catalog *next)
{
    if (self->catalog)
        catalog_destroy(&self->catalog);
    self->catalog = next;
    drop_views(self);
    analyses_drop(self);
    match_topics(self);
    link_timelines(self);
    match_dependants(self);
    add_views(self);
    analyses_add(self);
    link_consumers(self);
    link_bounded(self);
}
