/* FLUSH, and the `await` requests that it is made of.
 *
 * Each round sends every agent the heads of all topics, and each answers with its own heads once
 * its views have reached those. So a round carries what was acknowledged one view further, and
 * FLUSH ends when the heads stand still, or after as many rounds as the longest chain has views.
 * Before the rounds the sources catch up, and after them the sinks. */
#include "agent/gateway/connectors.h"
#include "agent/gateway/handlers.h"
#include "agent/gateway/heads.h"
#include "agent/procedures/trigger.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/mirror_gate.h"
#include "agent/runtime/mirrors.h"
#include "agent/runtime/rhythm/analysis.h"
#include "base/partitions.h"
#include "base/rights.h"
#include "base/sharding.h"

/* An agent answers after this long even if it is not there yet, so that an agent that went down
 * meanwhile is noticed. */
#define AWAIT_US SECOND_US
#define CONNECT_US (2 * SECOND_US)
/* A join is waited for while its mirror is so close to the time that it needs, and to the clock. */
#define MAX_MIRROR_SHORTFALL_US (10 * SECOND_US)

typedef struct {
    head_list heads;
    uint64_t catalog_version;
    int64_t answer_at_us;
} awaited;

static bool has_reached(const view_input *input, const head_list *heads)
{
    const topic_head *head = find_head(heads, input->source->definition->id);
    if (!head)
        return true;
    if (topic_is_table(input->source))
        return input->source->head.seq >= head->seq;
    return input->position.seq > head->seq ||
           (input->position.seq == head->seq && input->watermark_us >= head->watermark_us);
}

static bool check_wait_is_short(const view_input *input, error *err)
{
    int64_t time_us;
    const topic *mirror = mirror_gate_awaited(input->gate, &time_us);
    const int64_t now_us = clock_wall_us(input->owner->home->host->clock);
    if (!mirror || mirror->reached_us >= MAX(time_us, now_us) - MAX_MIRROR_SHORTFALL_US)
        return true;
    buffer text = {0};
    mirror_gate_describe(mirror, time_us, &text);
    error_fill(err, SQLSTATE_WRONG_STATE,
               "view %s waits for %s, the time of an event; see weir.sources, and check the clocks "
               "of the publisher and the database",
               input->owner->output->definition->name, buffer_string(&text));
    buffer_free(&text);
    return false;
}

static bool check_trigger(const trigger *subject, const head_list *heads, bool *reached, error *err)
{
    const topic_head *head = find_head(heads, subject->source->definition->id);
    const bool is_there = !head || (trigger_has_reached(subject, head->seq) &&
                                    has_reached(subject->intake->inputs.items, heads));
    *reached = *reached && is_there;
    if (is_there || subject->can_run || error_is(&subject->obstacle, SQLSTATE_UNAVAILABLE))
        return true;
    return error_set(err, SQLSTATE_WRONG_STATE, "trigger %s cannot run: %s", trigger_name(subject),
                     subject->obstacle.message);
}

static bool analysis_is_there(const analysis *subject, const head_list *heads)
{
    bool reached = analysis_has_reached(subject, 0, 0);
    VECTOR_EACH (head, *heads)
        reached = reached && analysis_has_reached(subject, head->topic_id, head->seq);
    return reached;
}

static bool step_await(request *asked, void *state)
{
    const awaited *self = state;
    const partition *home = asked->door->home;
    const bool has_catalog = home->catalog->version >= self->catalog_version;
    bool reached = has_catalog;
    VECTOR_EACH (each, home->topics)
        if (!mirror_check_not_stopped(*each, &asked->err))
            return false;
    VECTOR_EACH (each, home->views) {
        if ((*each)->has_failed)
            return error_set(&asked->err, SQLSTATE_WRONG_STATE, "view %s has stopped: %s",
                             (*each)->output->definition->name, (*each)->failure.message);
        if ((*each)->is_paused) {
            memory_explain_pause(*each, &asked->err);
            return false;
        }
        if ((*each)->trigger &&
            !check_trigger((*each)->trigger, &self->heads, &reached, &asked->err))
            return false;
        reached = reached && (*each)->started;
        VECTOR_EACH (input, (*each)->inputs) {
            if (has_reached(input, &self->heads))
                continue;
            if (!check_wait_is_short(input, &asked->err))
                return false;
            reached = false;
        }
    }
    VECTOR_EACH (each, home->analyses) {
        const analysis_stats counts = analysis_statistics(*each);
        if (counts.failure)
            return error_set(&asked->err, SQLSTATE_WRONG_STATE, "view %s has stopped: %s",
                             counts.name, counts.failure->message);
        reached = reached && analysis_is_there(*each, &self->heads);
    }
    asked->deadline_us = self->answer_at_us;
    if (!reached && clock_steady_us(home->host->clock) < self->answer_at_us)
        return true;
    if (!has_catalog && home->broker_contact == BROKER_LOST)
        return error_set(&asked->err, SQLSTATE_UNAVAILABLE,
                         "agent %s cannot reach the broker for the latest catalog", home->agent);

    head_list own = {0};
    VECTOR_EACH (each, home->topics) {
        const topic *it = *each;
        if (it->owned && it->definition->partition)
            ARENA_PUSH(asked->memory, own,
                       (topic_head){it->definition->id, it->head.seq, it->watermark_us});
    }
    map_writer answer = request_reply(asked);
    pack_bool(map_key(&answer, "reached"), reached);
    pack_heads(map_key(&answer, "heads"), &own);
    return true;
}

bool handle_await(request *asked)
{
    awaited *self = ARENA_NEW(asked->memory, awaited);
    self->catalog_version = map_uint(&asked->fields, "version");
    self->answer_at_us = clock_steady_us(asked->door->host->clock) + AWAIT_US;
    return unpack_heads(&asked->fields, &self->heads) &&
           request_defer(asked, step_await, NULL, self);
}

typedef enum { FLUSH_NEW, FLUSH_VIEWS, FLUSH_SINKS } flush_stage;

typedef struct {
    flush_stage stage;
    head_list sent, received;
    uint64_t catalog_version;
    size_t rounds_left, waiting;
    bool has_begun, all_reached, has_failed;
} flush;

static void on_answer(void *context, const reply *answer)
{
    request *asked = context;
    flush *self = asked->state;
    self->waiting--;
    if (self->has_failed)
        return;
    if (answer->failure) {
        const bool is_down = error_is(answer->failure, SQLSTATE_CONNECTION) ||
                             error_is(answer->failure, SQLSTATE_OUTCOME_UNKNOWN);
        /* The error of a view or a sink may quote any row. */
        const bool may_know =
            is_down || rights_allow(asked->door->home->catalog, asked->user_id, NULL, RIGHT_READ);
        error_fill(&asked->err, is_down ? SQLSTATE_UNAVAILABLE : answer->failure->code,
                   "FLUSH cannot finish: %s",
                   may_know ? answer->failure->message
                            : "a view, trigger, source or sink is held up; the cause is shown to "
                              "those with READ ON CLUSTER");
        self->has_failed = true;
    }
}

static void on_await(void *context, const reply *answer)
{
    request *asked = context;
    flush *self = asked->state;
    on_answer(context, answer);
    if (self->has_failed)
        return;
    map_reader fields = map_read(answer->map, asked->memory, &asked->err);
    self->all_reached = map_flag(&fields, "reached") && self->all_reached;
    self->has_failed = !unpack_heads(&fields, &self->received);
}

static bool send_round(request *asked, flush *self)
{
    buffer question = {0};
    map_writer fields = request_begin(&question, "await");
    pack_uint(map_key(&fields, "version"), self->catalog_version);
    pack_heads(map_key(&fields, "heads"), &self->sent);
    self->received = (head_list){0};
    self->has_begun = self->all_reached = true;
    bool ok = true;
    const catalog *cluster = asked->door->home->catalog;
    VECTOR_EACH (each, cluster->partitions) {
        /* Such is often all that is down of an agent whose replicas have taken over. */
        if (each->rejected_id != TOPIC_REJECTED && !partition_holds_relations(cluster, each))
            continue;
        ok = ok && peers_call(asked->door->cluster, each->name, buffer_slice(&question),
                              (call_timeouts){CONNECT_US, 0}, on_await, asked, &asked->err);
        self->waiting++;
    }
    buffer_free(&question);
    return ok;
}

static bool holds_any(const catalog *relations, relation_kind kind, const char *agent)
{
    VECTOR_EACH (each, relations->relations)
        if (connector_is_on(*each, kind, agent))
            return true;
    return false;
}

static bool send_catch_up(request *asked, flush *self, relation_kind kind)
{
    const catalog *relations = asked->door->home->catalog;
    buffer question = {0};
    map_writer fields = request_begin(&question, "catch_up");
    pack_uint(map_key(&fields, "version"), self->catalog_version);
    pack_bool(map_key(&fields, "sinks"), kind == RELATION_SINK);
    bool ok = true;
    VECTOR_EACH (each, relations->partitions) {
        if (!holds_any(relations, kind, each->name))
            continue;
        ok = ok && peers_call(asked->door->cluster, each->name, buffer_slice(&question),
                              (call_timeouts){CONNECT_US, 0}, on_answer, asked, &asked->err);
        self->waiting++;
    }
    buffer_free(&question);
    self->stage = kind == RELATION_SINK ? FLUSH_SINKS : FLUSH_VIEWS;
    asked->deadline_us = DEADLINE_NOW;
    return ok;
}

static bool have_moved(const head_list *before, const head_list *after)
{
    VECTOR_EACH (head, *after) {
        const topic_head *earlier = find_head(before, head->topic_id);
        if (!earlier || earlier->seq != head->seq || earlier->watermark_us != head->watermark_us)
            return true;
    }
    return false;
}

static bool step_flush(request *asked, void *state)
{
    flush *self = state;
    if (self->has_failed)
        return false;
    if (self->waiting > 0)
        return true;
    if (self->stage == FLUSH_NEW)
        return send_catch_up(asked, self, RELATION_SOURCE);
    if (self->stage == FLUSH_SINKS) {
        map_writer answer = request_reply(asked);
        pack_int(map_key(&answer, "count"), 0);
        return true;
    }
    if (self->has_begun && self->all_reached) {
        if (!have_moved(&self->sent, &self->received) || self->rounds_left-- == 0)
            return send_catch_up(asked, self, RELATION_SINK);
        self->sent = self->received;
    }
    return send_round(asked, self);
}

/* Inputs have lower ids than their views, so one pass finds every depth. Each trigger may join one
 * such chain to another. */
static size_t longest_chain(const catalog *relations, arena *memory)
{
    size_t *depths = arena_zeroed(memory, sizeof *depths * relations->relations.count), longest = 0;
    size_t triggers = 0;
    for (size_t at = 0; at < relations->relations.count; at++) {
        const relation *reader = relations->relations.items[at];
        uint64_t id;
        for (size_t input = 0; reader->query && (id = relation_taken(reader, input)); input++)
            if (catalog_find_id(relations, id))
                depths[at] = MAX(depths[at], depths[catalog_place(relations, id)] + 1);
        if (reader->timeline_of || (relation_is_exchange(reader) && !reader->query))
            depths[at] = depths[at - 1];
        longest = MAX(longest, depths[at]);
        triggers += reader->kind == RELATION_TRIGGER;
    }
    return longest + triggers * (longest + 1);
}

bool handle_flush(request *asked)
{
    const catalog *relations = asked->door->home->catalog;
    flush *self = ARENA_NEW(asked->memory, flush);
    self->catalog_version = relations->version;
    /* The last view may reject a row, which goes to weir.rejected and then through its views. */
    self->rounds_left = 2 * longest_chain(relations, asked->memory) + 1;
    return request_defer(asked, step_flush, NULL, self);
}
