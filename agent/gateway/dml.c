/* INSERT, UPSERT, UPDATE, DELETE and ERASE: the target's owner runs the plan, and writes its rows
 * in one commit, or to the statement's transaction. */
#include <inttypes.h>

#include "agent/gateway/cursor.h"
#include "agent/gateway/eraser.h"
#include "agent/gateway/placement.h"
#include "agent/gateway/shards/share.h"
#include "agent/gateway/transactions/requests.h"
#include "agent/runtime/erasure.h"
#include "sql/plan/shards/pins.h"

typedef struct {
    invocation call;
    const write_plan *how;
    relation *target;
    query *source; /* NULL if `rows` came with the request */
    batch_list rows;
    bool is_insert;
    bool reads_target;   /* outside a transaction */
    uint64_t target_seq; /* when the plan began to read */
} writing;

static void release_writing(void *state)
{
    writing *self = state;
    query_destroy(&self->source);
    relation_release(&self->target);
    if (self->call.memory)
        arena_destroy(&self->call.memory);
}

/* Grows with every change to the table. */
static uint64_t progress_of(const topic *target)
{
    return target->head.seq + (target->timeline ? target->timeline->head.seq : 0);
}

static bool finish_erasing(request *asked, const writing *self, topic *target)
{
    uint64_t count = 0;
    VECTOR_EACH (keys, self->rows)
        count += (*keys)->rows;
    return erasure_commit(asked->door->home, target, self->rows, self->call.memory, &asked->err) &&
           eraser_answer_when_done(asked, target, count);
}

static bool answer_committed(request *asked, const topic *target, uint64_t count)
{
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "count"), count);
    if (target->timeline)
        pack_time(map_key(&answer, "system_time"), asked->door->home->commit_time_us);
    return true;
}

/* The values of RETURNING, for the rows that were written. */
static batch *evaluate_returning(const writing *self, batch_list written, int64_t now_us,
                                 error *err)
{
    arena *memory = self->call.memory;
    const batch *rows =
        batch_concatenate(&self->target->schema, written.items, written.count, memory);
    batch *result = batch_new(self->how->returning, rows->rows, memory);
    evaluation context = {.memory = memory, .now_us = now_us};
    for (uint32_t at = 0; rows->rows > 0 && at < result->schema->count; at++)
        result->columns[at] = expr_evaluate(self->how->returned.items[at], rows, &context);
    if (context.failures.count > 0)
        *err = *context.failures.items[0].cause;
    return context.failures.count > 0 ? NULL : result;
}

static bool buffer_rows(request *asked, const writing *self, transaction *within, uint64_t *count,
                        const batch **returned)
{
    write_outcome outcome;
    if (!transaction_write(within, self->how, self->is_insert, self->rows, self->call.memory,
                           &outcome, &asked->err))
        return false;
    *count = outcome.count;
    *returned = self->how->returning
                    ? evaluate_returning(self, outcome.rows, transaction_now(within), &asked->err)
                    : NULL;
    return *returned || !self->how->returning;
}

static bool answer_share(request *asked, const writing *self, uint64_t count, const batch *returned)
{
    slice encoded = share_encode(returned, returned->schema, self->call.memory);
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "count"), count);
    share_pack_frames(map_key(&answer, "returned"), &(frame_list){&encoded, 1, 1}, 0,
                      returned->rows > 0);
    return true;
}

static bool answer_returned(request *asked, writing *self, uint64_t count, const batch *returned)
{
    if (returned && relation_is_shard(self->target))
        return answer_share(asked, self, count, returned);
    if (!returned || !self->call.wants_cursor) {
        answer_count(asked, count);
        return true;
    }
    const invocation call = self->call;
    self->call.memory = NULL;
    return open_returned(asked, call, returned);
}

static bool finish_in_transaction(request *asked, writing *self, transaction *within)
{
    uint64_t count;
    const batch *returned;
    return buffer_rows(asked, self, within, &count, &returned) &&
           answer_returned(asked, self, count, returned);
}

/* A transaction of its own, so that nothing is written if RETURNING fails. Nothing comes between
 * its write and its commit, so that has no log to check. */
static bool finish_returning(request *asked, writing *self)
{
    gateway *door = asked->door;
    transaction *own =
        transaction_new(door->home, door->cluster, SNAPSHOT_FOR_EACH, self->call.given.now_us);
    uint64_t count;
    const batch *returned;
    transaction_start_statement(own, 1);
    const bool ok = (!self->call.wants_cursor || cursor_check_room(asked)) &&
                    buffer_rows(asked, self, own, &count, &returned) &&
                    transaction_commit_whole(own, &asked->err);
    transaction_destroy(&own);
    return ok && answer_returned(asked, self, count, returned);
}

static bool finish(request *asked, writing *self)
{
    partition *home = asked->door->home;
    topic *target = partition_topic(home, self->target->id);
    if (!target || target->definition->schema_version != self->target->schema_version ||
        (self->reads_target && progress_of(target) != self->target_seq))
        return error_set(&asked->err, SQLSTATE_SERIALIZATION,
                         "%s changed while the statement waited for another agent; run it again",
                         self->target->name);
    query_destroy(&self->source);
    asked->has_taken_effect = true;
    if (self->how->erases)
        return finish_erasing(asked, self, target);
    /* At the commit it may be too late, as other shards have theirs. */
    if (relation_is_shard(self->target) && transaction_of(asked) &&
        !write_has_room(home, target, self->how->deletes, &asked->err))
        return false;
    if (transaction_of(asked))
        return finish_in_transaction(asked, self, transaction_of(asked));
    if (self->how->returning)
        return finish_returning(asked, self);
    uint64_t count;
    arena *memory = self->call.memory;
    return (target->timeline ? write_edits(home, target, self->how, self->is_insert, self->rows,
                                           memory, &count, &asked->err)
                             : write_statement(home, target, self->how, self->rows, memory, &count,
                                               &asked->err)) &&
           answer_committed(asked, target, count);
}

static bool step_writing(request *asked, void *state)
{
    writing *self = state;
    arena *memory = self->call.memory;
    const int64_t max_bytes = asked->door->limits->max_transaction_bytes;
    if (!self->source)
        return finish(asked, self);
    for (;;) {
        const batch *rows;
        const query_status status = query_next(self->source, &rows, &asked->err);
        if (status == QUERY_DONE || status == QUERY_FAILED)
            return status == QUERY_DONE && finish(asked, self);
        if (status == QUERY_READY)
            ARENA_PUSH(memory, self->rows, batch_copy(rows, memory));
        if ((int64_t)arena_bytes(memory) > max_bytes)
            return error_set(&asked->err, SQLSTATE_LIMIT,
                             "the statement's rows are over max_transaction_bytes (%" PRId64 ")",
                             max_bytes);
        /* One that reads its target does not give way, so that no write comes in between. */
        asked->deadline_us = status == QUERY_WAITING ? query_deadline(self->source) : DEADLINE_NOW;
        if (status == QUERY_WAITING && (!self->reads_target || asked->deadline_us != DEADLINE_NOW))
            return true;
    }
}

static bool reads_relation(const plan *source, uint64_t id)
{
    VECTOR_EACH (input, source->inputs)
        if (input->relation->id == id || input->relation->timeline_of == id)
            return true;
    return false;
}

static const write_plan *plan_call(request *asked, const invocation *call)
{
    if (!check_first_attempt(asked))
        return NULL;
    return call->cached_write ? call->cached_write
                              : plan_write(call->tree, asked->door->home->catalog, call->given,
                                           call->memory, &asked->err);
}

static bool start_source(request *asked, writing *self, batch_list proposed)
{
    gateway *door = asked->door;
    const write_plan *how = self->how;
    transaction *within = transaction_of(asked);
    arena *memory = self->call.memory;
    error *err = &asked->err;
    if (how->rows == how->proposed) {
        self->rows = proposed;
        return true;
    }
    if (how->proposed) {
        const batch *all =
            batch_concatenate(&how->proposed->root->schema, proposed.items, proposed.count, memory);
        self->source = within ? transaction_query_of_proposed(within, how->rows, all, err)
                              : share_query(door, how->rows, all, memory, err);
    } else {
        self->source =
            within ? transaction_query(within, how->rows, self->call.tree->is_for_update, err)
                   : query_new(door->home, door->cluster, how->rows, err);
    }
    return self->source != NULL;
}

/* A copy that reads one shard of an input where that will do. */
static const write_plan *narrow(const write_plan *how, const catalog *relations, arena *memory)
{
    if (!plan_reads_shards(how->rows))
        return how;
    write_plan *copy = arena_copy(memory, how, sizeof *how);
    copy->rows = plan_copy_inputs(plan_narrow(how->rows, relations, memory), memory);
    return copy;
}

bool run_write(request *asked, invocation call)
{
    partition *home = asked->door->home;
    const write_plan *how = plan_call(asked, &call);
    batch_list proposed = {0};
    if (how && relation_is_sharded(how->target)) {
        if (!map_has(&asked->fields, "share"))
            return run_sharded_write(asked, call, how);
        how = share_open(asked, &call, how, &proposed);
    }
    how = how ? narrow(how, home->catalog, call.memory) : NULL;
    const placement where = how ? place_plan(asked, &call, how->rows, how->target) : PLACED_FAILED;
    if (where != PLACED_HERE) {
        arena_destroy(&call.memory);
        return where == PLACED_ELSEWHERE;
    }
    const topic *target = topic_as_named(partition_topic(home, how->target->id));
    transaction *within = transaction_of(asked);
    writing *self = ARENA_NEW(asked->memory, writing);
    *self = (writing){.call = call,
                      .how = how,
                      .target = relation_retain(target->definition),
                      .is_insert = call.tree->kind == STATEMENT_INSERT ||
                                   call.tree->kind == STATEMENT_UPSERT,
                      .reads_target = !within && topic_is_table(target) &&
                                      reads_relation(how->rows, target->definition->id),
                      .target_seq = progress_of(target)};
    /* `fields` is read again for the rows of RETURNING. */
    if (call.wants_cursor)
        request_keep(asked);
    return request_defer(asked, step_writing, release_writing, self) &&
           start_source(asked, self, proposed);
}
