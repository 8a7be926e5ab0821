/* The parts of a view that has or reads shards: an exchange for each way from one stage to the
 * next, of which each writer's first also runs that stage. */
#include "sql/plan/shards/stages.h"
#include "base/partitions.h"
#include "sql/ddl/change.h"

/* Retention waits for the next stage in any case. */
#define EXCHANGE_RETENTION_US MINUTE_US
/* Each pair of shards has its connections and heartbeats, which past this crowd the work out. */
#define MAX_WAYS 1024

static void list_sources(relation *part, const plan *own)
{
    VECTOR_EACH (input, own->inputs) {
        const uint64_t ids[] = {input->relation->id, input->relation->timeline_of};
        for (size_t at = 0; at < COUNT_OF(ids); at++)
            if (ids[at] && !(part->source_ids.count && relation_takes(part, ids[at])))
                ARENA_PUSH(part->memory, part->source_ids, ids[at]);
    }
}

/* Where a stage that runs in one place had best be: with a history that it reads, as those have no
 * copies, and else with its first stream or table. NULL if it reads only exchanges. */
static const char *natural_place(const plan *stage, bool only_histories)
{
    const char *found = NULL;
    VECTOR_EACH (input, stage->inputs) {
        if (input->relation->timeline_of) {
            ASSERT(input->relation->partition);
            return input->relation->partition;
        }
        if (!only_histories && !input->exchange && input->mode != INPUT_LOOKUP)
            found = input->relation->partition;
    }
    return found;
}

static bool check_histories(change *self, const plan *stage, const char *place)
{
    VECTOR_EACH (input, stage->inputs)
        if (input->relation->timeline_of && strcmp(input->relation->partition, place) != 0)
            return change_fail(self, self->ddl->name, SQLSTATE_BAD_DEFINITION,
                               "a view runs where the histories that it reads are, and that of "
                               "\"%s\" is on agent %s, not %s; give the view and those tables one "
                               "agent",
                               input->relation->name, input->relation->partition, place);
    return true;
}

static const char *place_of(change *self, const relation *view, const exchange *of, uint32_t writer)
{
    if (of->from.count)
        return catalog_shard_partition(self->next, writer, of->from.count, of->from.agent,
                                       self->err);
    const char *natural = natural_place(of->origin, false);
    const char *place = natural ? natural : view->partition;
    return check_histories(self, of->origin, place) ? place : NULL;
}

/* The least retention_bytes of the view's streams, or 0. Its exchanges have that too, or they would
 * take without end what the view does not, and those streams' writers would never be held back. */
static int64_t exchange_bytes(const change *self, const relation *view)
{
    int64_t least = 0;
    VECTOR_EACH (input, view->inputs) {
        const relation *read = catalog_find_id(self->next, (*input)->id);
        const int64_t own =
            read && read->kind == RELATION_STREAM ? read->options.retention_bytes : 0;
        least = least && own ? MIN(least, own) : MAX(least, own);
    }
    return least;
}

static relation *new_exchange(const change *self, const relation *view, const exchange *of,
                              uint32_t writer)
{
    relation *made = relation_new();
    made->name = arena_strdup(made->memory, view->name);
    made->kind = RELATION_STREAM;
    made->schema = *schema_copy(&of->origin->root->schema, made->memory);
    made->schema_version = 1;
    made->next_column_id = made->schema.count + 1;
    made->options.retention_us = EXCHANGE_RETENTION_US;
    made->options.retention_bytes = exchange_bytes(self, view);
    /* A delete whose insert was lost would do harm. */
    made->options.durable = view->options.durable || of->origin->root->retracts;
    made->sharding = (sharding){.number = writer, .whole_id = view->id, .stage = of->stage};
    return made;
}

bool stages_place(change *self, relation *view, staged_plan *stages)
{
    if (!plan_view_stages(view, self->scratch, stages, self->err))
        return false;
    VECTOR_EACH (each, stages->exchanges)
        if (exchange_writers(*each) * MAX((*each)->to.count, 1) > MAX_WAYS)
            return change_fail(
                self, self->ddl->name, SQLSTATE_LIMIT,
                "this view would move rows from each of %u shards to each of %u, and "
                "there can be at most %d such pairs; give it fewer shards",
                exchange_writers(*each), (*each)->to.count, MAX_WAYS);
    if (!view->partition) {
        const char *natural = natural_place(stages->last, true);
        view->partition =
            arena_strdup(view->memory, natural ? natural : self->next->partitions.items[0].name);
    }
    if (!view->sharding.count && !check_histories(self, stages->last, view->partition))
        return false;
    VECTOR_EACH (each, stages->exchanges)
        for (uint32_t writer = 0; writer < exchange_writers(*each); writer++)
            if (!place_of(self, view, *each, writer))
                return false;
    self->next->next_id += staged_topic_count(stages);
    return true;
}

static void put_writer(change *self, const relation *view, const staged_plan *stages,
                       const exchange *of, uint32_t writer)
{
    for (uint32_t route = 0; route < exchange_routes(of); route++) {
        relation *made = new_exchange(self, view, of, writer);
        made->id = staged_topic_id(stages, view, of, writer, route);
        made->partition = arena_strdup(made->memory, place_of(self, view, of, writer));
        if (route == 0) {
            made->query = arena_strdup(made->memory, view->query);
            made->since_now = view->since_now;
            list_sources(made, staged_part(stages, view, of->stage, writer, self->scratch));
        }
        change_put(self, made);
    }
}

void stages_refresh(change *self, const relation *changed)
{
    for (size_t at = 0; at < self->next->relations.count; at++) {
        const relation *each = self->next->relations.items[at];
        const relation *view = relation_is_exchange(each) ? catalog_whole(self->next, each) : NULL;
        if (!view || (view->id != changed->id && !relation_reads(view, changed->id)))
            continue;
        const int64_t bytes = exchange_bytes(self, view);
        if (bytes == each->options.retention_bytes && strcmp(each->name, view->name) == 0)
            continue;
        relation *fresh = relation_copy(each);
        fresh->name = arena_strdup(fresh->memory, view->name);
        fresh->options.retention_bytes = bytes;
        change_put(self, fresh);
    }
}

void stages_put(change *self, relation *view, const staged_plan *stages)
{
    VECTOR_EACH (each, stages->exchanges)
        for (uint32_t writer = 0; writer < exchange_writers(*each); writer++)
            put_writer(self, view, stages, *each, writer);
    if (!view->sharding.count)
        list_sources(view, staged_part(stages, view, 0, 0, self->scratch));
    for (uint32_t number = 0; number < view->sharding.count; number++) {
        relation *shard = shards_make(self, view, number);
        list_sources(shard, staged_part(stages, view, 0, number, self->scratch));
        change_put(self, shard);
    }
}
