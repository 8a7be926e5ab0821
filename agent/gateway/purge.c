/* purge: one agent's part in one round of an ERASE (eraser.h). */
#include "agent/gateway/handlers.h"
#include "agent/gateway/heads.h"
#include "agent/procedures/trigger.h"
#include "agent/runtime/checkpointer.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/retention.h"
#include "agent/runtime/rhythm/analysis.h"
#include "base/sharding.h"

#define PATIENCE_US (10 * SECOND_US)
/* Enough for a sink to report to an agent that has just started. */
#define STUCK_PATIENCE_US (3 * SECOND_US)
#define CONNECT_US (2 * SECOND_US)

typedef struct {
    head_list heads; /* `seq` is 0 where the owner has not said yet */
    uint64_t catalog_version;
    bool awaits_sinks;
    bool has_asked_sinks;
    bool has_reached; /* when the files were begun */
    int64_t began_us;
    uint64_t ticket;
} purge;

static const relation *sink_behind(const partition *home, const topic *table, uint64_t seq)
{
    if (!topic_is_table(table))
        return NULL;
    VECTOR_EACH (reader, table->dependants)
        if (reader->needed_seq < seq)
            return catalog_find_id(home->catalog, reader->view_id);
    return NULL;
}

/* A view that has stopped takes no deletes, and so keeps the rows. */
static bool check_view(const partition *home, const head_list *heads, uint64_t id, error *err)
{
    const view *plain = partition_view(home, id);
    const analysis *on_rhythm = partition_analysis(home, id);
    if (!plain && !on_rhythm)
        return true;
    const char *name = partition_topic(home, id)->definition->name;
    if (plain ? plain->has_failed : analysis_statistics(on_rhythm).failure != NULL)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "view %s has stopped, and keeps its rows until it is dropped", name);
    VECTOR_EACH (head, *heads)
        if (on_rhythm && !analysis_has_reached(on_rhythm, head->topic_id, head->seq))
            return error_set(err, SQLSTATE_UNAVAILABLE, "view %s is still computing", name);
    return true;
}

/* Checkpoints hold the changes that a trigger has yet to run for. */
static bool check_triggers(const partition *home, const topic_head *head, error *err)
{
    VECTOR_EACH (each, home->views) {
        const trigger *reader = (*each)->trigger;
        if (reader && reader->source->definition->id == head->topic_id &&
            !trigger_has_reached(reader, head->seq))
            return error_set(err, SQLSTATE_UNAVAILABLE,
                             "trigger %s has yet to run for changes that it keeps (see "
                             "weir.triggers, or drop it)",
                             trigger_name(reader));
    }
    return true;
}

/* Its readers must have taken the deletes, and in the end must have told its owner so. */
static bool check_exchange(const partition *home, const purge *self, const topic *exchange,
                           uint64_t seq, error *err)
{
    bool is_taken =
        !exchange->owned || !self->awaits_sinks || retention_first_needed(home, exchange) >= seq;
    VECTOR_EACH (input, exchange->consumers)
        is_taken = is_taken && (*input)->position.seq >= seq;
    return is_taken || error_set(err, SQLSTATE_UNAVAILABLE, "view %s is behind (see weir.views)",
                                 exchange->definition->name);
}

static bool check_reached(const partition *home, const purge *self, error *err)
{
    if (home->catalog->version < self->catalog_version)
        return error_set(err, SQLSTATE_UNAVAILABLE, "agent %s has not got the latest catalog",
                         home->agent);
    VECTOR_EACH (head, self->heads) {
        const topic *table = partition_topic(home, head->topic_id);
        const bool is_exchange = table && relation_is_exchange(table->definition);
        if (is_exchange && !check_exchange(home, self, table, head->seq, err))
            return false;
        if (table && !is_exchange && !table->owned && table->head.seq < head->seq)
            return error_set(err, SQLSTATE_UNAVAILABLE, "the copy of %s on agent %s is behind",
                             table->definition->name, home->agent);
        if (!check_view(home, &self->heads, head->topic_id, err) ||
            !check_triggers(home, head, err))
            return false;
        const relation *sink =
            table && self->awaits_sinks ? sink_behind(home, table, head->seq) : NULL;
        if (sink)
            return error_set(err, SQLSTATE_UNAVAILABLE,
                             "sink %s has yet to write changes that would be lost (see weir.sinks, "
                             "or drop it)",
                             sink->name);
    }
    return true;
}

/* A sink may otherwise sit on what it has gathered for hours. Its hold tells when it is done. */
static void hurry_sinks(request *asked, purge *self)
{
    buffer question = {0};
    error ignored;
    map_writer fields = request_begin(&question, "catch_up");
    pack_uint(map_key(&fields, "version"), self->catalog_version);
    pack_bool(map_key(&fields, "sinks"), true);
    /* A sink of shards reports to the first one's partition. */
    VECTOR_EACH (head, self->heads) {
        const topic *table = partition_topic(asked->door->home, head->topic_id);
        const relation *sink = table ? sink_behind(asked->door->home, table, head->seq) : NULL;
        if (sink)
            peers_call(asked->door->cluster, sink->partition, buffer_slice(&question),
                       (call_timeouts){CONNECT_US, PATIENCE_US}, NULL, asked->door, &ignored);
    }
    buffer_free(&question);
    self->has_asked_sinks = true;
}

static void release_past(partition *home, const head_list *heads)
{
    commit_begin(home, 0);
    VECTOR_EACH (head, *heads) {
        const topic *table = partition_topic(home, head->topic_id);
        if (table && table->history)
            history_erase_expired(table->history);
        if (!table || !table->owned || sink_behind(home, table, head->seq))
            continue;
        const uint64_t unneeded_seq = topic_is_table(table) ? table->head.seq
                                      : relation_is_exchange(table->definition)
                                          ? retention_first_needed(home, table)
                                          : 0;
        if (MIN(head->seq, unneeded_seq) > table->first_seq)
            note_release(home, table, MIN(head->seq, unneeded_seq));
    }
    commit_end(home);
}

static void answer(request *asked, const purge *self)
{
    const partition *home = asked->door->home;
    head_list own = {0};
    VECTOR_EACH (head, self->heads) {
        const topic *table = partition_topic(home, head->topic_id);
        if (table && table->owned)
            ARENA_PUSH(asked->memory, own,
                       (topic_head){head->topic_id, table->head.seq, table->watermark_us});
    }
    const topic *rejected =
        partition_topic(home, catalog_find_partition(home->catalog, home->name)->rejected_id);
    map_writer fields = request_reply(asked);
    pack_heads(map_key(&fields, "heads"), &own);
    pack_bool(map_key(&fields, "rejected"), rejected->first_seq < rejected->head.seq);
}

/* What can go does so even if something is behind, and the answer then tells of that. */
static bool step_files(request *asked, void *state)
{
    purge *self = state;
    partition *home = asked->door->home;
    if (!self->ticket) {
        self->has_reached = check_reached(home, self, &asked->err);
        release_past(home, &self->heads);
        self->ticket = checkpointer_purge(home->checkpoints);
    }
    bool is_done;
    if (!checkpointer_check_purge(home->checkpoints, self->ticket, &is_done, &asked->err))
        return error_context(&asked->err, "agent %s", home->agent);
    if (is_done && self->has_reached)
        answer(asked, self);
    return !is_done || self->has_reached;
}

static bool has_stuck_sink(const partition *home, const purge *self)
{
    error ignored;
    VECTOR_EACH (head, self->heads) {
        const topic *table = partition_topic(home, head->topic_id);
        const relation *sink = table ? sink_behind(home, table, head->seq) : NULL;
        if (sink && partition_owns(home, sink) && !roster_check_up(&home->roster, sink, &ignored))
            return true;
    }
    return false;
}

static bool step_wait(request *asked, void *state)
{
    purge *self = state;
    if (check_reached(asked->door->home, self, &asked->err)) {
        answer(asked, self);
        return true;
    }
    if (self->awaits_sinks && !self->has_asked_sinks)
        hurry_sinks(asked, self);
    const int64_t waited_us = clock_steady_us(asked->door->host->clock) - self->began_us;
    asked->deadline_us = self->began_us + PATIENCE_US;
    return waited_us < (self->awaits_sinks && has_stuck_sink(asked->door->home, self)
                            ? STUCK_PATIENCE_US
                            : PATIENCE_US);
}

bool handle_purge(request *asked)
{
    purge *self = ARENA_NEW(asked->memory, purge);
    self->catalog_version = map_uint(&asked->fields, "version");
    self->awaits_sinks = map_flag(&asked->fields, "sinks");
    self->began_us = clock_steady_us(asked->door->host->clock);
    request_stepper *step = map_flag(&asked->fields, "files") ? step_files : step_wait;
    return unpack_heads(&asked->fields, &self->heads) && request_defer(asked, step, NULL, self);
}
