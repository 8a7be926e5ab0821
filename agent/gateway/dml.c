/* INSERT, UPSERT, UPDATE, DELETE and ERASE: the target's owner runs the plan, and writes its rows
 * in one commit. */
#include <inttypes.h>

#include "agent/gateway/eraser.h"
#include "agent/gateway/placement.h"
#include "agent/runtime/erasure.h"
#include "agent/runtime/query.h"
#include "agent/runtime/writes.h"

typedef struct {
    arena *memory;
    const write_plan *how;
    relation *target;
    query *source;
    batch_list rows;
    bool is_insert;
    bool reads_target;
    uint64_t target_seq; /* when the plan began to read */
} writing;

static void release_writing(void *state)
{
    writing *self = state;
    query_destroy(&self->source);
    relation_release(&self->target);
    arena_destroy(&self->memory);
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
    return erasure_commit(asked->door->home, target, self->rows, self->memory, &asked->err) &&
           eraser_answer_when_done(asked, target, count);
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
    uint64_t count;
    query_destroy(&self->source);
    if (self->how->erases)
        return finish_erasing(asked, self, target);
    if (!(target->timeline ? write_edits(home, target, self->how, self->is_insert, self->rows,
                                         self->memory, &count, &asked->err)
                           : write_statement(home, target, self->how, self->rows, self->memory,
                                             &count, &asked->err)))
        return false;
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "count"), count);
    if (target->timeline)
        pack_time(map_key(&answer, "system_time"), home->commit_time_us);
    return true;
}

static bool step_writing(request *asked, void *state)
{
    writing *self = state;
    const int64_t max_bytes = asked->door->limits->max_transaction_bytes;
    for (;;) {
        const batch *rows;
        const query_status status = query_next(self->source, &rows, &asked->err);
        if (status == QUERY_DONE || status == QUERY_FAILED)
            return status == QUERY_DONE && finish(asked, self);
        if (status == QUERY_READY)
            ARENA_PUSH(self->memory, self->rows, batch_copy(rows, self->memory));
        if ((int64_t)arena_bytes(self->memory) > max_bytes)
            return error_set(&asked->err, SQLSTATE_LIMIT,
                             "the statement's rows are over max_transaction_bytes (%" PRId64 ")",
                             max_bytes);
        /* One that reads its target does not give way, so that no write comes in between. */
        asked->deadline_us = status == QUERY_WAITING ? query_deadline(self->source) : DEADLINE_NOW;
        if (status == QUERY_WAITING && (!self->reads_target || asked->deadline_us != DEADLINE_NOW))
            return true;
    }
}

bool run_write(request *asked, invocation call)
{
    partition *home = asked->door->home;
    const write_plan *how = call.cached_write ? call.cached_write
                                              : plan_write(call.tree, home->catalog, call.given,
                                                           call.memory, &asked->err);
    const placement where = how ? place_plan(asked, &call, how->rows, how->target) : PLACED_FAILED;
    if (where != PLACED_HERE) {
        arena_destroy(&call.memory);
        return where == PLACED_ELSEWHERE;
    }
    writing *self = ARENA_NEW(asked->memory, writing);
    self->memory = call.memory;
    self->how = how;
    const topic *target = topic_as_named(partition_topic(home, how->target->id));
    self->is_insert = call.tree->kind == STATEMENT_INSERT || call.tree->kind == STATEMENT_UPSERT;
    self->target = relation_retain(target->definition);
    self->target_seq = progress_of(target);
    VECTOR_EACH (input, how->rows->inputs)
        self->reads_target |=
            topic_is_table(target) && (input->relation->id == self->target->id ||
                                       input->relation->timeline_of == self->target->id);
    self->source = query_new(home, asked->door->cluster, how->rows, &asked->err);
    return request_defer(asked, step_writing, release_writing, self) && self->source;
}
