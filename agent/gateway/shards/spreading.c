/* INSERT, UPSERT, UPDATE, DELETE and ERASE on a sharded relation: gives each shard that they
 * concern its share, and gathers the answers.
 *
 * A statement that concerns several, and is in no transaction, has one of its own. So every shard
 * has read, checked and buffered before any commits. A shard whose commit then meets a conflict, or
 * that has restarted or moved, runs its share again by itself, where nothing can come in between.
 */
#include <inttypes.h>

#include "agent/gateway/cursor.h"
#include "agent/gateway/errand.h"
#include "agent/gateway/shards/proposal.h"
#include "agent/gateway/transactions/joint_commit.h"
#include "agent/gateway/transactions/requests.h"
#include "sql/plan/shards/pins.h"

typedef struct {
    const relation *shard;
    frame_list frames; /* its proposed rows */
    size_t frames_sent;
    const errand *sent; /* NULL once its answer is taken */
    const error *failure;
    uint64_t count;
    int64_t system_time_us;
    batch_list returned;
} share;

typedef struct {
    invocation call;
    const write_plan *how;
    relation *shards[MAX_SHARDS];
    uint32_t shard_count;
    proposal *proposed; /* or NULL */
    VECTOR(share) shares;
    bool may_repeat; /* a share gives the same if it runs after the others have committed */
    client_transaction *own;
    joint_commit *commit;
    const outcome_list *outcomes; /* of that, once it has ended */
    int64_t repeat_at_us, pause_us, give_up_at_us;
    const char *notice;
} spreading;

static void release_spreading(void *state)
{
    spreading *self = state;
    if (self->own)
        client_transaction_end(self->own);
    if (self->proposed)
        proposal_stop(self->proposed);
    for (uint32_t at = 0; at < self->shard_count; at++)
        relation_release(&self->shards[at]);
    arena_destroy(&self->call.memory);
}

static bool go_on(request *asked, spreading *self, request_stepper *step)
{
    return request_defer(asked, step, release_spreading, self);
}

/* NULL if each share commits by itself. */
static client_transaction *buffering_in(const request *asked, const spreading *self)
{
    return self->outcomes ? NULL : self->own ? self->own : client_transaction_joined(asked);
}

/* The end of the frames that the next request has room for. */
static size_t end_of_piece(const request *asked, const share *part)
{
    const size_t room = (size_t)asked->door->limits->max_frame_bytes / 2;
    size_t end = part->frames_sent, bytes = 0;
    while (end < part->frames.count &&
           ((bytes += part->frames.items[end].size) <= room || end == part->frames_sent))
        end++;
    return end;
}

static void send_piece(request *asked, spreading *self, share *part)
{
    const char *owner = part->shard->partition;
    const size_t first = part->frames_sent;
    part->frames_sent = end_of_piece(asked, part);
    buffer body = {0};
    map_writer fields = errand_begin(&body);
    share_pack(map_key(&fields, "share"), part->shard, &part->frames, first, part->frames_sent);
    client_transaction *within = buffering_in(asked, self);
    if (within)
        branch_pack(within, owner, first > 0, map_key(&fields, "branch"));
    else
        asked->has_taken_effect = true;
    part->sent = errand_pass_on(asked, owner, &fields);
}

static void take_answer(request *asked, spreading *self, share *part)
{
    const errand *sent = part->sent;
    part->sent = NULL;
    part->failure = buffering_in(asked, self) ? errand_failure_without_effect(sent) : sent->failure;
    if (part->failure)
        return;
    map_reader fields = map_read(sent->reply, asked->memory, &asked->err);
    part->count += map_uint(&fields, "count");
    part->system_time_us = map_has(&fields, "system_time") ? map_time(&fields, "system_time") : 0;
    const char *notice = map_string_or(&fields, "notice", "");
    if (strlen(notice) > (self->notice ? strlen(self->notice) : 0))
        self->notice = notice;
    if (fields.failed ||
        (self->how->returning && !share_unpack_frames(&fields, "returned", self->how->returning,
                                                      self->call.memory, &part->returned)))
        part->failure = arena_copy(asked->memory, &asked->err, sizeof asked->err);
    else if (part->frames_sent < part->frames.count)
        send_piece(asked, self, part);
}

/* Whether every share has its last answer. */
static bool gather(request *asked, spreading *self)
{
    bool has_all = true;
    VECTOR_EACH (part, self->shares) {
        while (part->sent && !part->sent->is_waiting)
            take_answer(asked, self, part);
        has_all = has_all && !part->sent;
    }
    return has_all;
}

static const batch *join_returned(const spreading *self)
{
    arena *memory = self->call.memory;
    batch_list all = {0};
    VECTOR_EACH (part, self->shares)
        VECTOR_EACH (rows, part->returned)
            ARENA_PUSH(memory, all, *rows);
    const batch *joined = batch_concatenate(self->how->returning, all.items, all.count, memory);
    /* Clients match what an INSERT returns to its rows by their order. */
    return self->proposed && joined->rows == proposal_count(self->proposed)
               ? proposal_restore_order(self->proposed, joined)
               : joined;
}

static bool answer(request *asked, spreading *self)
{
    if (self->how->returning && self->call.wants_cursor) {
        const batch *returned = join_returned(self);
        const invocation call = self->call;
        if (self->proposed)
            proposal_stop(self->proposed);
        self->proposed = NULL;
        self->call.memory = NULL;
        return open_returned(asked, call, returned);
    }
    uint64_t count = 0;
    int64_t system_time_us = 0;
    VECTOR_EACH (part, self->shares) {
        count += part->count;
        system_time_us = MAX(system_time_us, part->system_time_us);
    }
    map_writer fields = request_reply(asked);
    pack_uint(map_key(&fields, "count"),
              self->how->erases ? proposal_count(self->proposed) : count);
    if (system_time_us)
        pack_time(map_key(&fields, "system_time"), system_time_us);
    if (self->notice)
        pack_string(map_key(&fields, "notice"), self->notice);
    return true;
}

static share *share_of(const spreading *self, const commit_outcome *outcome)
{
    VECTOR_EACH (part, self->shares)
        if (part->shard->sharding.number == outcome->writer.shard)
            return part;
    UNREACHABLE();
}

/* Whether it has surely written nothing, and may succeed next time. */
static bool is_worth_repeating(const share *part)
{
    const error *cause = part->failure;
    return cause && (error_is(cause, SQLSTATE_SERIALIZATION) ||
                     (failure_is_transient(cause) && !error_is(cause, SQLSTATE_OUTCOME_UNKNOWN)));
}

static bool repeat_shares(request *asked, spreading *self, int64_t now_us)
{
    if (now_us < self->repeat_at_us) {
        asked->deadline_us = self->repeat_at_us;
        return true;
    }
    VECTOR_EACH (part, self->shares) {
        if (is_worth_repeating(part)) {
            *part = (share){.shard = part->shard, .frames = part->frames};
            send_piece(asked, self, part);
        }
    }
    self->pause_us = next_backoff_us(self->pause_us);
    self->repeat_at_us = now_us + self->pause_us;
    return true;
}

static bool step_repeating(request *asked, void *state)
{
    spreading *self = state;
    if (!gather(asked, self))
        return true;
    const int64_t now_us = clock_steady_us(asked->door->host->clock);
    const bool has_time = self->pause_us == 0 || now_us < self->give_up_at_us;
    VECTOR_EACH (part, self->shares)
        if (self->may_repeat && has_time && is_worth_repeating(part))
            return repeat_shares(asked, self, now_us);
    VECTOR_EACH (outcome, *self->outcomes)
        outcome->failure = share_of(self, outcome)->failure;
    return outcomes_check(self->outcomes, &(int64_t){0}, &asked->err) && answer(asked, self);
}

static bool step_committing(request *asked, void *state)
{
    spreading *self = state;
    if (!(self->outcomes = joint_commit_step(self->commit)))
        return true;
    VECTOR_EACH (outcome, *self->outcomes) {
        share *part = share_of(self, outcome);
        part->failure = outcome->failure;
        part->system_time_us = outcome->system_time_us;
    }
    return go_on(asked, self, step_repeating);
}

static bool check_shares(request *asked, const spreading *self)
{
    VECTOR_EACH (part, self->shares) {
        if (!part->failure)
            continue;
        asked->err = *part->failure;
        if (self->how->erases)
            error_prepend(&asked->err, "ERASE has not finished in shard %" PRIu32 " of %s",
                          part->shard->sharding.number, part->shard->name);
        else if (error_is(&asked->err, SQLSTATE_UNAVAILABLE))
            error_prepend(&asked->err,
                          "nothing was written, as shard %" PRIu32 " of %s is not ready",
                          part->shard->sharding.number, part->shard->name);
        return false;
    }
    return true;
}

static bool step_running(request *asked, void *state)
{
    spreading *self = state;
    if (!gather(asked, self))
        return true;
    if (!check_shares(asked, self))
        return false;
    client_transaction *within = buffering_in(asked, self);
    VECTOR_EACH (part, self->shares)
        if (within && part->count > 0 &&
            !client_transaction_note_write(within, part->shard, &asked->err))
            return false;
    if (!self->own)
        return answer(asked, self);
    self->give_up_at_us = clock_steady_us(asked->door->host->clock) + COMMIT_PATIENCE_US;
    self->commit = joint_commit_new(asked, self->own, !self->may_repeat);
    return go_on(asked, self, step_committing);
}

static void begin_own(request *asked, spreading *self)
{
    client_transaction *own = self->own = ARENA_NEW(asked->memory, client_transaction);
    own->door = asked->door;
    client_transaction_begin(own, (transaction_modes){.isolation = ISOLATION_READ_COMMITTED});
    own->state.is_implicit = true;
    own->state.now_us = self->call.given.now_us;
    own->state.statement = 1;
}

static bool send_shares(request *asked, spreading *self)
{
    const write_plan *how = self->how;
    plan_loan_end(self->call.loan);
    bool has_pieces = false;
    VECTOR_EACH (part, self->shares)
        has_pieces = has_pieces || end_of_piece(asked, part) < part->frames.count;
    if (has_pieces && how->rows != how->proposed)
        return error_set(&asked->err, SQLSTATE_LIMIT,
                         "with ON CONFLICT DO UPDATE, the rows for one shard may take half of "
                         "max_frame_bytes (%" PRId64 "); write fewer at a time, or use UPSERT",
                         asked->door->limits->max_frame_bytes);
    self->may_repeat = self->may_repeat && !has_pieces;
    if ((has_pieces || self->shares.count > 1) && !how->erases && !client_transaction_joined(asked))
        begin_own(asked, self);
    VECTOR_EACH (part, self->shares)
        send_piece(asked, self, part);
    return go_on(asked, self, step_running);
}

/* Even with no keys, an ERASE waits for those before it. */
static bool step_proposing(request *asked, void *state)
{
    spreading *self = state;
    const query_status status = proposal_step(self->proposed);
    if (status != QUERY_DONE)
        return status != QUERY_FAILED;
    for (uint32_t at = 0; at < self->shard_count; at++) {
        const dealt_rows *dealt = proposal_rows_of(self->proposed, at);
        if (dealt->rows > 0 || self->how->erases)
            ARENA_PUSH(asked->memory, self->shares,
                       (share){.shard = self->shards[at], .frames = dealt->frames});
    }
    return send_shares(asked, self);
}

static bool step_starting(request *asked, void *state)
{
    return send_shares(asked, state);
}

/* What the shards read, apart from their own part of the target. */
static const plan *other_reads(request *asked, const spreading *self)
{
    arena *memory = self->call.memory;
    plan *others = ARENA_NEW(memory, plan);
    if (self->how->rows == self->how->proposed)
        return others;
    const plan *narrowed = plan_narrow(self->how->rows, asked->door->home->catalog, memory);
    VECTOR_EACH (input, narrowed->inputs)
        if (!input->is_target && !input->is_batch)
            ARENA_PUSH(memory, others->inputs, *input);
    return others;
}

static bool reads_target(const catalog *relations, const plan *source, const relation *target)
{
    VECTOR_EACH (input, source->inputs) {
        const relation *read = catalog_whole(relations, input->relation);
        if (read->id == target->id || read->timeline_of == target->id)
            return true;
    }
    return false;
}

/* Those that an UPDATE or a DELETE can find rows in. */
static void choose_shards(request *asked, spreading *self)
{
    const plan *rows = self->how->rows;
    uint32_t first = 0, end = self->shard_count;
    for (uint32_t at = 0; at < rows->inputs.count; at++)
        if (rows->inputs.items[at].is_target &&
            plan_pins_input(rows, at, self->call.memory, &first))
            end = first + 1;
    for (uint32_t at = first; at < end; at++)
        ARENA_PUSH(asked->memory, self->shares, (share){.shard = self->shards[at]});
}

static placement prepare(request *asked, spreading *self)
{
    const write_plan *how = self->how;
    const catalog *relations = asked->door->home->catalog;
    const client_transaction *within = client_transaction_joined(asked);
    if ((within && !client_transaction_may_spread(within, &asked->err)) ||
        (how->returning && self->call.wants_cursor && !cursor_check_room(asked)))
        return PLACED_FAILED;
    for (; self->shard_count < how->target->sharding.count; self->shard_count++)
        self->shards[self->shard_count] =
            relation_retain(catalog_shard(relations, how->target, self->shard_count));
    if (!how->proposed)
        choose_shards(asked, self);
    const plan *others = other_reads(asked, self);
    self->may_repeat = !reads_target(relations, others, how->target);
    const placement where =
        place_reads(asked, &self->call, others,
                    self->shares.count == 1 ? self->shares.items[0].shard->partition : NULL);
    return where == PLACED_HERE && how->proposed
               ? proposal_start(asked, &self->call, how, &self->proposed)
               : where;
}

static void release_target(void *target)
{
    relation_release(&(relation *){target});
}

bool run_sharded_write(request *asked, invocation call, const write_plan *how)
{
    arena_on_release(call.memory, release_target, relation_retain(how->target));
    if (how->proposed && map_flag(&asked->fields, "propose"))
        return run_proposal(asked, call, how);
    request_keep(asked);
    spreading *self = ARENA_NEW(asked->memory, spreading);
    *self = (spreading){.call = call, .how = how};
    const placement where = prepare(asked, self);
    if (where == PLACED_HERE)
        return go_on(asked, self, how->proposed ? step_proposing : step_starting);
    release_spreading(self);
    return where == PLACED_ELSEWHERE;
}
