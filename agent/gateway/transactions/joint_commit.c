#include "agent/gateway/transactions/joint_commit.h"

#include "agent/gateway/errand.h"
#include "agent/gateway/transactions/receipts.h"
#include "base/sharding.h"

/* What another partition is asked. */
typedef struct {
    slice body;
    const errand *sent;  /* NULL once its answer is taken */
    int64_t again_at_us; /* 0 unless it is to be sent again */
    int64_t pause_us;
} question;

struct joint_commit {
    request *asked;
    client_transaction *ending;
    bool is_checking;
    commit_receipt receipt; /* if there are several writers */
    int64_t give_up_at_us;
    outcome_list outcomes;
    question *questions; /* for each of those */
};

static bool is_local(const joint_commit *self, const commit_outcome *outcome)
{
    return self->ending->state.part &&
           strcmp(outcome->writer.partition, self->asked->door->home->name) == 0;
}

static void send_round(joint_commit *self)
{
    for (size_t at = 0; at < self->outcomes.count; at++) {
        const commit_outcome *each = &self->outcomes.items[at];
        question *asking = &self->questions[at];
        if (is_local(self, each))
            continue;
        buffer body = {0};
        map_writer fields =
            branch_pack_commit(self->ending, each->writer.partition, self->is_checking, &body);
        if (self->receipt.name)
            receipt_pack(self->receipt, &fields);
        asking->body = (slice){arena_copy(self->asked->memory, body.data, body.size), body.size};
        asking->sent = errand_send(self->asked, each->writer.partition, asking->body);
        buffer_free(&body);
    }
}

static void fail_all(joint_commit *self, const error *cause)
{
    for (size_t at = 0; at < self->outcomes.count; at++) {
        self->outcomes.items[at].failure = cause;
        self->questions[at].sent = NULL;
    }
}

/* This partition goes first, so that its failure is still a failure of all. */
static void commit_all(joint_commit *self)
{
    request *asked = self->asked;
    transaction *part = self->ending->state.part;
    self->is_checking = false;
    asked->has_taken_effect = true;
    VECTOR_EACH (each, self->outcomes) {
        if (!is_local(self, each))
            continue;
        if (!transaction_commit_whole(part, &asked->err)) {
            fail_all(self, arena_copy(asked->memory, &asked->err, sizeof asked->err));
            return;
        }
        if (transaction_writes_history(part))
            each->system_time_us = asked->door->home->commit_time_us;
    }
    if (self->outcomes.count > 1) {
        self->receipt = receipt_new(asked);
        self->give_up_at_us = clock_steady_us(asked->door->host->clock) + COMMIT_PATIENCE_US;
    }
    send_round(self);
}

joint_commit *joint_commit_new(request *asked, client_transaction *ending, bool checks_first)
{
    arena *memory = asked->memory;
    joint_commit *self = ARENA_NEW(memory, joint_commit);
    *self = (joint_commit){.asked = asked, .ending = ending};
    VECTOR_EACH (each, ending->state.writers) {
        commit_outcome outcome = {.writer = *each};
        outcome.writer.partition = arena_strdup(memory, each->partition);
        ARENA_PUSH(memory, self->outcomes, outcome);
    }
    self->questions = arena_zeroed(memory, self->outcomes.count * sizeof *self->questions);
    self->is_checking = checks_first && self->outcomes.count > 1;
    (self->is_checking ? send_round : commit_all)(self);
    return self;
}

static void step_check(joint_commit *self)
{
    const error *failure = NULL;
    for (size_t at = 0; at < self->outcomes.count; at++) {
        const errand *sent = self->questions[at].sent;
        if (sent && sent->is_waiting)
            return;
        failure = failure || !sent ? failure : errand_failure_without_effect(sent);
    }
    self->is_checking = false;
    if (failure)
        fail_all(self, failure);
    else
        commit_all(self);
}

/* Of failures, only a conflict or a branch that is gone without a receipt ends a doubt. */
static const error *later_failure(const error *before, const error *now)
{
    const bool is_in_doubt = before && now && error_is(before, SQLSTATE_OUTCOME_UNKNOWN) &&
                             !error_is(now, SQLSTATE_SERIALIZATION);
    return is_in_doubt ? before : now;
}

/* A COMMIT that waits behind the first finds that the transaction has ended. */
static void take_answer(joint_commit *self, size_t at, int64_t now_us)
{
    question *asking = &self->questions[at];
    commit_outcome *outcome = &self->outcomes.items[at];
    const errand *sent = asking->sent;
    asking->sent = NULL;
    outcome->failure = later_failure(outcome->failure, sent->failure);
    const msgpack_object *time = sent->reply ? map_find(sent->reply, "system_time") : NULL;
    if (time)
        object_time(time, &outcome->system_time_us);
    if (sent->failure && now_us < self->give_up_at_us &&
        (failure_is_transient(sent->failure) ||
         error_is(sent->failure, SQLSTATE_LOST_TRANSACTION))) {
        asking->pause_us = next_backoff_us(asking->pause_us);
        asking->again_at_us = now_us + asking->pause_us;
    }
}

const outcome_list *joint_commit_step(joint_commit *self)
{
    request *asked = self->asked;
    if (self->is_checking)
        step_check(self);
    if (self->is_checking)
        return NULL;
    const int64_t now_us = clock_steady_us(asked->door->host->clock);
    bool is_over = true;
    for (size_t at = 0; at < self->outcomes.count; at++) {
        question *asking = &self->questions[at];
        if (asking->sent && !asking->sent->is_waiting)
            take_answer(self, at, now_us);
        if (asking->again_at_us && now_us >= asking->again_at_us) {
            asking->again_at_us = 0;
            asking->sent =
                errand_send(asked, self->outcomes.items[at].writer.partition, asking->body);
        }
        if (asking->again_at_us)
            asked->deadline_us = MIN(asked->deadline_us, asking->again_at_us);
        is_over = is_over && !asking->sent && !asking->again_at_us;
    }
    return is_over ? &self->outcomes : NULL;
}

typedef enum { WRITTEN, NOT_WRITTEN, IN_DOUBT, VERDICT_COUNT } verdict;

/* A partition that stops for its disk gives that as its answer to a commit that may be there. */
static verdict verdict_of(const commit_outcome *outcome)
{
    static const char *const doubtful[] = {SQLSTATE_OUTCOME_UNKNOWN, SQLSTATE_IO,
                                           SQLSTATE_DISK_FULL, SQLSTATE_DAMAGED};
    if (!outcome->failure)
        return WRITTEN;
    for (size_t at = 0; at < COUNT_OF(doubtful); at++)
        if (error_is(outcome->failure, doubtful[at]))
            return IN_DOUBT;
    return NOT_WRITTEN;
}

/* "shards 0, 2-5 of 8". */
static void format_shards(uint64_t numbers, uint32_t count, buffer *out)
{
    const char *before = numbers & (numbers - 1) ? "shards " : "shard ";
    for (uint32_t first = 0, end; first < count; first = end + 1) {
        for (end = first; end < count && numbers >> end & 1;)
            end++;
        if (end == first)
            continue;
        buffer_printf(out, "%s%u", before, first);
        if (end - first > 1)
            buffer_printf(out, "-%u", end - 1);
        before = ", ";
    }
    buffer_printf(out, " of %u", count);
}

static void format_writers(const outcome_list *outcomes, verdict wanted, buffer *out)
{
    static const char *const openings[] = {
        [WRITTEN] = "written in ", [NOT_WRITTEN] = "not written in ", [IN_DOUBT] = "unknown in "};
    const char *before = NULL;
    uint64_t numbers[MAX_SHARDS + 1] = {0}; /* by the count of shards */
    const char *unsharded = NULL;
    VECTOR_EACH (each, *outcomes) {
        if (verdict_of(each) != wanted)
            continue;
        before = openings[wanted];
        if (each->writer.shard_count)
            numbers[each->writer.shard_count] |= UINT64_C(1) << each->writer.shard;
        else
            unsharded = each->writer.partition;
    }
    if (before && out->size)
        buffer_append_string(out, "; ");
    for (uint32_t count = 1; count <= MAX_SHARDS; count++) {
        if (!numbers[count])
            continue;
        buffer_append_string(out, before);
        format_shards(numbers[count], count, out);
        before = " and ";
    }
    if (unsharded)
        buffer_printf(out, "%sthe unsharded relations of %s", before, unsharded);
}

bool outcomes_check(const outcome_list *outcomes, int64_t *system_time_us, error *err)
{
    size_t counts[VERDICT_COUNT] = {0};
    const error *cause = NULL;
    *system_time_us = 0;
    VECTOR_EACH (each, *outcomes) {
        counts[verdict_of(each)]++;
        cause = cause ? cause : each->failure;
        *system_time_us = MAX(*system_time_us, each->system_time_us);
    }
    if (!cause)
        return true;
    *err = *cause;
    if (counts[NOT_WRITTEN] == outcomes->count && error_is(cause, SQLSTATE_UNAVAILABLE))
        return error_context(err, "nothing was committed");
    if (outcomes->count == 1 || counts[NOT_WRITTEN] == outcomes->count)
        return false;
    buffer account = {0};
    for (verdict each = 0; each < VERDICT_COUNT; each++)
        format_writers(outcomes, each, &account);
    error_fill(err, SQLSTATE_PARTLY_WRITTEN, "the commit did not reach every shard (%s): %s",
               buffer_string(&account), cause->message);
    buffer_free(&account);
    return false;
}
