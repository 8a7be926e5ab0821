/* EXPLAIN of a view that runs in stages. For ANALYZE, each part says how many rows its nodes have
 * given, and those of a stage's copies are added up. */
#include <inttypes.h>

#include "agent/gateway/handlers.h"
#include "agent/gateway/statements.h"
#include "sql/plan/shards/stages.h"

#define CONNECT_US (2 * SECOND_US)

typedef VECTOR(const plan_node *) node_list;

/* Parents first. What stands for an exchange in a part counts as one node, as it is in the stage.
 */
static void list_nodes(const plan_node *node, node_list *list, arena *memory)
{
    if (!node)
        return;
    ARENA_PUSH(memory, *list, node);
    if (staged_unites_writers(node))
        return;
    list_nodes(node->input, list, memory);
    list_nodes(node->right, list, memory);
}

bool handle_count_rows(request *asked)
{
    const uint64_t id = map_uint(&asked->fields, "topic_id");
    if (asked->fields.failed)
        return false;
    const view *part = partition_view(asked->door->home, id);
    if (!part || !part->pipeline)
        return error_set(&asked->err, SQLSTATE_UNAVAILABLE, "a part of the view does not run in %s",
                         asked->door->home->name);
    node_list nodes = {0};
    list_nodes(part->plan->root, &nodes, asked->memory);
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "stage"), part->definition->sharding.stage);
    pack_array(map_key(&answer, "rows"), nodes.count);
    VECTOR_EACH (node, nodes)
        pack_uint(answer.out, pipeline_node_rows(part->pipeline, *node));
    return true;
}

typedef struct {
    node_list nodes;
    uint64_t *rows;
} stage_count;

typedef struct {
    invocation call;
    staged_plan stages;
    stage_count *counts; /* by stage */
    size_t waiting;
    bool has_failed;
} counting;

static void release_counting(void *state)
{
    counting *self = state;
    if (self->call.memory)
        arena_destroy(&self->call.memory);
}

static void on_counts(void *context, const reply *answer)
{
    request *asked = context;
    counting *self = asked->state;
    self->waiting--;
    if (answer->failure) {
        error_fill(&asked->err, SQLSTATE_UNAVAILABLE, "%s", answer->failure->message);
        self->has_failed = true;
        return;
    }
    map_reader fields = map_read(answer->map, asked->memory, &asked->err);
    const uint64_t stage = map_uint(&fields, "stage");
    const msgpack_object_array rows = map_array(&fields, "rows");
    self->has_failed |= fields.failed;
    if (fields.failed || stage > self->stages.exchanges.count)
        return;
    const stage_count *sums = &self->counts[stage];
    for (size_t at = 0; at < MIN(rows.size, sums->nodes.count); at++)
        sums->rows[at] += rows.ptr[at].via.u64;
}

static void describe_node(void *context, const plan_node *node, buffer *line)
{
    const counting *self = context;
    for (const stage_count *each = self->counts;
         each <= self->counts + self->stages.exchanges.count; each++)
        for (size_t at = 0; at < each->nodes.count; at++)
            if (each->nodes.items[at] == node)
                buffer_printf(line, " (rows=%" PRIu64 ")", each->rows[at]);
}

static bool step_counting(request *asked, void *state)
{
    counting *self = state;
    if (self->has_failed || self->waiting > 0)
        return !self->has_failed;
    const invocation call = self->call;
    self->call.memory = NULL;
    return open_explanation(asked, call, self->stages.last, describe_node, self);
}

static bool ask_parts(request *asked, counting *self, uint64_t view_id)
{
    bool ok = true;
    VECTOR_EACH (each, asked->door->home->catalog->relations) {
        const relation *part = *each;
        if (!relation_runs_stage(part) ||
            (part->id != view_id && part->sharding.whole_id != view_id))
            continue;
        buffer question = {0};
        map_writer fields = request_begin(&question, "count_rows");
        pack_uint(map_key(&fields, "topic_id"), part->id);
        ok = ok && peers_call(asked->door->cluster, part->partition, buffer_slice(&question),
                              (call_timeouts){CONNECT_US, 0}, on_counts, asked, &asked->err);
        self->waiting++;
        buffer_free(&question);
    }
    return ok;
}

bool run_explain_stages(request *asked, invocation call, const relation *subject)
{
    counting *self = ARENA_NEW(asked->memory, counting);
    if (!plan_view_stages(relation_lend(subject, call.memory), call.memory, &self->stages,
                          &asked->err)) {
        arena_destroy(&call.memory);
        return false;
    }
    if (!call.tree->explain.analyze)
        return open_explanation(asked, call, self->stages.last, NULL, NULL);

    const size_t count = self->stages.exchanges.count + 1;
    self->call = call;
    self->counts = arena_zeroed(asked->memory, count * sizeof *self->counts);
    for (size_t stage = 0; stage < count; stage++) {
        stage_count *sums = &self->counts[stage];
        const plan *own =
            stage ? self->stages.exchanges.items[stage - 1]->origin : self->stages.last;
        list_nodes(own->root, &sums->nodes, asked->memory);
        sums->rows = arena_zeroed(asked->memory, sums->nodes.count * sizeof *sums->rows);
    }
    request_keep(asked);
    return request_defer(asked, step_counting, release_counting, self) &&
           ask_parts(asked, self, subject->id);
}
