#include "agent/gateway/shards/proposal.h"

#include <inttypes.h>

#include "agent/gateway/errand.h"
#include "agent/gateway/transactions/requests.h"
#include "sql/plan/shards/pins.h"

struct proposal {
    request *asked;
    arena *memory, *scratch;
    const write_plan *how;
    const relation *target;
    query *running;
    const errand *sent; /* in place of that */
    uint32_t hands;     /* the shards; or 1 if the rows are not parted */
    dealt_rows *dealt;
    uint64_t count;
    VECTOR(uint8_t) shard_of; /* for each row, if the statement has RETURNING */
};

/* In a transaction the rows come from where they can be read in its snapshot, with its writes. */
static const char *find_reader(request *asked, const plan *source)
{
    const char *name = asked->door->home->name;
    if (!transaction_has_branches(asked))
        return name;
    VECTOR_EACH (input, source->inputs)
        if (input->relation->partition && !relation_is_sharded(input->relation))
            name = input->relation->partition;
    return plan_reads_census(source) ? asked->door->home->name : name;
}

static bool start_reading(proposal *self, const plan *source, const char *reader)
{
    request *asked = self->asked;
    if (strcmp(reader, asked->door->home->name) != 0) {
        buffer body = {0};
        map_writer fields = errand_begin(&body);
        pack_bool(map_key(&fields, "propose"), true);
        transaction_pack_branch(asked, reader, map_key(&fields, "branch"));
        self->sent = errand_pass_on(asked, reader, &fields);
        return true;
    }
    transaction *within = transaction_of(asked);
    self->running = within
                        ? transaction_query(within, source, false, &asked->err)
                        : query_new(asked->door->home, asked->door->cluster, source, &asked->err);
    return self->running != NULL;
}

static placement start(request *asked, const invocation *call, const write_plan *how, bool deals,
                       proposal **started)
{
    arena *memory = call->memory;
    const plan *source = plan_narrow(how->proposed, asked->door->home->catalog, memory);
    const char *reader = find_reader(asked, source);
    placement where = transaction_place(asked, source, NULL, &reader)
                          ? place_reads(asked, call, source, reader)
                          : PLACED_FAILED;
    if (where == PLACED_HERE && strcmp(reader, asked->door->home->name) == 0)
        where = place_here(asked, call, source);
    if (where != PLACED_HERE)
        return where;

    proposal *self = ARENA_NEW(memory, proposal);
    *self = (proposal){.asked = asked,
                       .memory = memory,
                       .how = how,
                       .target = how->target,
                       .hands = deals ? how->target->sharding.count : 1};
    self->dealt = arena_zeroed(memory, self->hands * sizeof *self->dealt);
    if (!start_reading(self, source, reader))
        return PLACED_FAILED;
    self->scratch = arena_new();
    *started = self;
    return PLACED_HERE;
}

/* The keys that a view is to forget need not tell their shard, so every shard gets them all. */
placement proposal_start(request *asked, const invocation *call, const write_plan *how,
                         proposal **started)
{
    return start(asked, call, how, !how->target->query, started);
}

void proposal_stop(proposal *self)
{
    query_destroy(&self->running);
    arena_destroy(&self->scratch);
}

static uint32_t place_of(const proposal *self, uint32_t column_id)
{
    if (!self->how->erases)
        return (uint32_t)schema_find_id(&self->target->schema, column_id);
    uint32_t at = 0;
    while (self->target->key.ids[at] != column_id)
        at++;
    return at;
}

static void add_rows(proposal *self, dealt_rows *hand, const batch *rows)
{
    if (rows->rows == 0)
        return;
    hand->rows += rows->rows;
    ARENA_PUSH(self->memory, hand->frames,
               share_encode(rows, &self->how->proposed->root->schema, self->memory));
}

static void part_rows(proposal *self, const batch *rows)
{
    const column_list key = self->target->sharding.key;
    column *keys = ARENA_ARRAY(self->scratch, column, key.count);
    for (uint32_t at = 0; at < key.count; at++)
        keys[at] = rows->columns[place_of(self, key.ids[at])];
    const uint32_t *shard_of =
        shards_of_keys(keys, key.count, rows->rows, self->hands, self->scratch);
    const shard_rows *lists = shards_list_rows(shard_of, rows->rows, self->hands, self->scratch);
    for (uint32_t shard = 0; shard < self->hands; shard++)
        if (lists[shard].count > 0)
            add_rows(self, &self->dealt[shard],
                     batch_take(rows, lists[shard].rows, lists[shard].count, self->scratch));
    for (uint32_t row = 0; self->how->returning && row < rows->rows; row++)
        ARENA_PUSH(self->memory, self->shard_of, (uint8_t)shard_of[row]);
}

static bool deal(proposal *self, const batch *rows)
{
    self->count += rows->rows;
    if (self->hands > 1)
        part_rows(self, rows);
    else
        add_rows(self, self->dealt, rows);
    arena_reset(self->scratch);
    const int64_t max_bytes = self->asked->door->limits->max_transaction_bytes;
    return (int64_t)arena_bytes(self->memory) <= max_bytes ||
           error_set(&self->asked->err, SQLSTATE_LIMIT,
                     "the statement's rows are over max_transaction_bytes (%" PRId64 ")",
                     max_bytes);
}

static bool deal_reply(proposal *self)
{
    request *asked = self->asked;
    if (self->sent->failure) {
        asked->err = *errand_failure_without_effect(self->sent);
        return false;
    }
    map_reader fields = map_read(self->sent->reply, asked->memory, &asked->err);
    batch_list all = {0};
    if (!share_unpack_frames(&fields, "proposed", &self->how->proposed->root->schema, asked->memory,
                             &all))
        return false;
    VECTOR_EACH (rows, all)
        if (!deal(self, *rows))
            return false;
    return true;
}

query_status proposal_step(proposal *self)
{
    request *asked = self->asked;
    if (self->sent)
        return self->sent->is_waiting ? QUERY_WAITING
               : deal_reply(self)     ? QUERY_DONE
                                      : QUERY_FAILED;
    const batch *rows;
    query_status status;
    while ((status = query_next(self->running, &rows, &asked->err)) == QUERY_READY)
        if (!deal(self, rows))
            return QUERY_FAILED;
    if (status == QUERY_WAITING)
        asked->deadline_us = query_deadline(self->running);
    else
        query_destroy(&self->running);
    return status;
}

const dealt_rows *proposal_rows_of(const proposal *self, uint32_t shard)
{
    return &self->dealt[self->hands > 1 ? shard : 0];
}

uint64_t proposal_count(const proposal *self)
{
    return self->count;
}

const batch *proposal_restore_order(const proposal *self, const batch *by_shard)
{
    ASSERT(by_shard->rows == self->shard_of.count);
    uint32_t next[MAX_SHARDS] = {0};
    for (uint32_t shard = 1; shard < self->hands; shard++)
        next[shard] = next[shard - 1] + (uint32_t)self->dealt[shard - 1].rows;
    uint32_t *order = ARENA_ARRAY(self->memory, uint32_t, by_shard->rows);
    for (uint32_t row = 0; row < by_shard->rows; row++)
        order[row] = next[self->shard_of.items[row]]++;
    return batch_take(by_shard, order, by_shard->rows, self->memory);
}

static bool step_answering(request *asked, void *state)
{
    proposal *self = state;
    const query_status status = proposal_step(self);
    if (status == QUERY_DONE) {
        map_writer answer = request_reply(asked);
        share_pack_frames(map_key(&answer, "proposed"), &self->dealt->frames, 0,
                          self->dealt->frames.count);
    }
    return status != QUERY_FAILED;
}

static void release_answering(void *state)
{
    proposal *self = state;
    proposal_stop(self);
    arena_destroy(&(arena *){self->memory});
}

bool run_proposal(request *asked, invocation call, const write_plan *how)
{
    proposal *self;
    const placement where = start(asked, &call, how, false, &self);
    if (where == PLACED_HERE)
        return request_defer(asked, step_answering, release_answering, self);
    arena_destroy(&call.memory);
    return where == PLACED_ELSEWHERE;
}
