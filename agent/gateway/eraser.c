#include "agent/gateway/eraser.h"

#include "agent/gateway/heads.h"
#include "agent/runtime/erasure.h"
#include "agent/runtime/notes.h"

#define CONNECT_US (2 * SECOND_US)
#define FIRST_PAUSE_US SECOND_US
#define LONGEST_PAUSE_US (30 * SECOND_US)

typedef enum { STAGE_IDLE, STAGE_VIEWS, STAGE_SINKS, STAGE_FILES } stage;

struct eraser {
    gateway *door;
    uint64_t table_id;
    uint64_t begun, ended, wanted; /* counts of attempts; `wanted` by statements */
    size_t waiting_statements;
    int64_t retry_at_us, pause_us;

    /* The attempt in hand. */
    stage stage;
    arena *memory;
    uint64_t commit; /* of the last ERASE that it covers */
    head_list heads;
    size_t rounds_left, waiting_calls;
    bool has_failed, has_rejected;
    error failure;

    /* The last that has ended. */
    bool has_succeeded, saw_rejected;
    error last_failure;
};

static void fail(eraser *self, const error *cause)
{
    if (self->has_failed)
        return;
    self->has_failed = true;
    self->failure = *cause;
    if (error_is(cause, SQLSTATE_CONNECTION) || error_is(cause, SQLSTATE_OUTCOME_UNKNOWN))
        error_fill(&self->failure, SQLSTATE_UNAVAILABLE, "%s", cause->message);
}

static void on_answer(void *context, const reply *answer)
{
    eraser *self = context;
    self->waiting_calls--;
    if (answer->failure) {
        fail(self, answer->failure);
        return;
    }
    error err;
    head_list theirs = {0};
    map_reader fields = map_read(answer->map, self->memory, &err);
    self->has_rejected |= map_flag(&fields, "rejected");
    if (!unpack_heads(&fields, &theirs))
        fail(self, &err);
    VECTOR_EACH (head, self->heads) {
        const topic_head *newer = find_head(&theirs, head->topic_id);
        if (newer && self->stage == STAGE_VIEWS)
            *head = *newer;
    }
}

static void send_round(eraser *self, stage next)
{
    const catalog *relations = self->door->home->catalog;
    buffer question = {0};
    map_writer fields = request_begin(&question, "purge");
    pack_uint(map_key(&fields, "version"), relations->version);
    pack_heads(map_key(&fields, "heads"), &self->heads);
    pack_bool(map_key(&fields, "sinks"), next != STAGE_VIEWS);
    pack_bool(map_key(&fields, "files"), next == STAGE_FILES);
    self->stage = next;
    VECTOR_EACH (each, relations->partitions) {
        error err;
        if (peers_call(self->door->cluster, each->name, buffer_slice(&question),
                       (call_timeouts){CONNECT_US, 0}, on_answer, self, &err))
            self->waiting_calls++;
        else
            fail(self, &err);
    }
    buffer_free(&question);
}

static bool run_side_by_side(const relation *a, const relation *b)
{
    return a->sharding.whole_id && a->sharding.whole_id == b->sharding.whole_id &&
           a->sharding.stage == b->sharding.stage;
}

static void begin(eraser *self, const topic *table)
{
    arena_reset(self->memory);
    self->begun++;
    self->commit = table->erased_in_commit;
    self->has_failed = self->has_rejected = false;
    self->heads = (head_list){0};
    self->rounds_left = 0;
    const catalog *relations = self->door->home->catalog;
    const id_list reach = erasure_reach(relations, self->table_id, self->memory);
    const relation *last = NULL;
    VECTOR_EACH (id, reach) {
        const relation *reached = catalog_find_id(relations, *id);
        ARENA_PUSH(self->memory, self->heads, (topic_head){.topic_id = *id});
        if (!reached->query)
            continue;
        self->rounds_left += !last || !run_side_by_side(last, reached);
        last = reached;
    }
    send_round(self, STAGE_VIEWS);
}

static void end(eraser *self, const topic *table)
{
    partition *home = self->door->home;
    self->stage = STAGE_IDLE;
    self->ended = self->begun;
    self->has_succeeded = !self->has_failed;
    self->saw_rejected = self->has_rejected;
    self->last_failure = self->failure;
    if (self->has_failed) {
        if (self->pause_us == 0)
            platform_report(home->host, home->name, "ERASE FROM %s must wait: %s",
                            table->definition->name, self->failure.message);
        self->pause_us = MIN(MAX(2 * self->pause_us, FIRST_PAUSE_US), LONGEST_PAUSE_US);
        self->retry_at_us = clock_steady_us(home->host->clock) + self->pause_us;
    } else if (table->erased_in_commit == self->commit) {
        commit_begin(home, 0);
        note_erasing(home, table, false);
        commit_end(home);
    }
}

/* A statement has the files rewritten that can be. Later attempts do that only to finish. */
static void advance(eraser *self, const topic *table)
{
    if (self->stage == STAGE_FILES || (self->has_failed && self->begun > self->wanted)) {
        end(self, table);
    } else if (self->has_failed || self->stage == STAGE_SINKS) {
        send_round(self, STAGE_FILES);
    } else if (self->rounds_left > 0) {
        self->rounds_left--;
        send_round(self, STAGE_VIEWS);
    } else {
        send_round(self, STAGE_SINKS);
    }
}

static int64_t step(eraser *self, const topic *table)
{
    if (self->stage != STAGE_IDLE) {
        if (self->waiting_calls > 0)
            return DEADLINE_NEVER;
        advance(self, table);
        return DEADLINE_NOW;
    }
    if (self->begun >= self->wanted && clock_steady_us(self->door->host->clock) < self->retry_at_us)
        return self->retry_at_us;
    begin(self, table);
    return DEADLINE_NOW;
}

static eraser *eraser_of(gateway *door, const topic *table)
{
    VECTOR_EACH (each, door->erasers)
        if ((*each)->table_id == table->definition->id)
            return *each;
    eraser *self = NEW(eraser);
    self->door = door;
    self->table_id = table->definition->id;
    self->memory = arena_new();
    VECTOR_PUSH(door->erasers, self);
    return self;
}

static void eraser_destroy(eraser **self)
{
    peers_cancel((*self)->door->cluster, *self);
    arena_destroy(&(*self)->memory);
    free(*self);
    *self = NULL;
}

void erasers_resume(gateway *door)
{
    VECTOR_EACH (each, door->home->topics)
        if ((*each)->erased_in_commit)
            eraser_of(door, *each);
}

int64_t erasers_step(gateway *door)
{
    const partition *home = door->home;
    int64_t deadline_us = DEADLINE_NEVER;
    if (partition_refusal(home))
        return deadline_us;
    for (size_t at = door->erasers.count; at-- > 0;) {
        eraser **each = &door->erasers.items[at];
        const topic *table = partition_topic(home, (*each)->table_id);
        if (table && table->erased_in_commit) {
            const int64_t next_us = step(*each, table);
            deadline_us = MIN(deadline_us, next_us);
        } else if ((*each)->waiting_statements == 0) {
            eraser_destroy(each);
            VECTOR_REMOVE(door->erasers, at);
        }
    }
    return deadline_us;
}

void erasers_destroy(gateway *door)
{
    VECTOR_EACH (each, door->erasers)
        eraser_destroy(each);
    VECTOR_FREE(door->erasers);
}

typedef struct {
    eraser *worker;
    uint64_t attempt, count;
} erase_wait;

static void release_wait(void *state)
{
    ((erase_wait *)state)->worker->waiting_statements--;
}

static bool await_attempt(request *asked, void *state)
{
    const erase_wait *self = state;
    const eraser *worker = self->worker;
    const catalog *relations = asked->door->home->catalog;
    const relation *table = catalog_find_id(relations, worker->table_id);
    if (!table)
        return error_set(&asked->err, SQLSTATE_NO_RELATION,
                         "the table was dropped before ERASE had finished; an ERASE from any other "
                         "table also rids the files of it");
    if (worker->ended < self->attempt)
        return true;
    if (!worker->has_succeeded)
        return error_set(&asked->err, worker->last_failure.code,
                         "the keys are gone from %s, but not yet from every file: %s. ERASE "
                         "finishes by itself when it can; run it again to wait for that",
                         table->name, worker->last_failure.message);
    const char *notice = erasure_notice(relations, table, worker->saw_rejected, asked->memory);
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "count"), self->count);
    if (notice)
        pack_string(map_key(&answer, "notice"), notice);
    return true;
}

bool eraser_answer_when_done(request *asked, const topic *table, uint64_t count)
{
    eraser *worker = eraser_of(asked->door, table);
    erase_wait *self = ARENA_NEW(asked->memory, erase_wait);
    *self = (erase_wait){worker, worker->wanted = worker->begun + 1, count};
    worker->waiting_statements++;
    asked->deadline_us = DEADLINE_NOW;
    return request_defer(asked, await_attempt, release_wait, self);
}
