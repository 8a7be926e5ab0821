#include "agent/gateway/transactions/joint_commit.h"

#include "agent/gateway/errand.h"
#include "base/sharding.h"

struct joint_commit {
    request *asked;
    client_transaction *ending;
    bool is_checking;
    outcome_list outcomes;
    errand **errands; /* for each of those; NULL for this partition's own writes */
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
        if (is_local(self, each))
            continue;
        buffer body = {0};
        branch_pack_commit(self->ending, each->writer.partition, self->is_checking, &body);
        self->errands[at] = errand_send(self->asked, each->writer.partition, buffer_slice(&body));
        buffer_free(&body);
    }
}

static void fail_all(joint_commit *self, const error *cause)
{
    for (size_t at = 0; at < self->outcomes.count; at++) {
        self->outcomes.items[at].failure = cause;
        self->errands[at] = NULL;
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
    self->errands = arena_zeroed(memory, self->outcomes.count * sizeof *self->errands);
    self->is_checking = checks_first && self->outcomes.count > 1;
    (self->is_checking ? send_round : commit_all)(self);
    return self;
}

static bool is_waiting(const joint_commit *self)
{
    for (size_t at = 0; at < self->outcomes.count; at++)
        if (self->errands[at] && self->errands[at]->is_waiting)
            return true;
    return false;
}

static void end_check(joint_commit *self)
{
    for (size_t at = 0; at < self->outcomes.count; at++) {
        if (self->errands[at] && self->errands[at]->failure) {
            fail_all(self, errand_failure_without_effect(self->errands[at]));
            return;
        }
    }
    commit_all(self);
}

const outcome_list *joint_commit_step(joint_commit *self)
{
    if (self->is_checking && !is_waiting(self))
        end_check(self);
    if (is_waiting(self))
        return NULL;
    for (size_t at = 0; at < self->outcomes.count; at++) {
        const errand *sent = self->errands[at];
        commit_outcome *outcome = &self->outcomes.items[at];
        if (!sent)
            continue;
        outcome->failure = sent->failure;
        const msgpack_object *time = sent->reply ? map_find(sent->reply, "system_time") : NULL;
        if (time)
            object_time(time, &outcome->system_time_us);
    }
    return &self->outcomes;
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
