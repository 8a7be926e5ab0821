#include "agent/gateway/scatter.h"

#include <xxhash.h>

#include "agent/gateway/placement.h"
#include "agent/gateway/transactions/requests.h"
#include "sql/plan/shards/pins.h"
#include "sql/plan/shards/stages.h"

#define CONNECT_US (2 * SECOND_US)
#define ROWS_PER_FETCH (8 * BATCH_ROWS)
#define KEEPS_PER_IDLE_TIME 8

typedef struct gathering gathering;

/* A stage's cursor at one shard. It is fetched from once ahead of what is being read. */
typedef struct {
    gathering *owner;
    uint32_t input;
    const relation *shard;
    uint64_t cursor_id; /* 0 until it is open, and if it was done at once */
    bool is_open, is_asking, is_done;
    buffer reading, waiting; /* frames, each after its size */
    size_t offset;           /* in `reading` */
} remote_stage;

struct gathering {
    query_supplier base;
    const gateway *door;
    int64_t kept_at_us; /* when the shards last heard that their cursors are wanted */
    const plan *last;
    uint64_t company_id;  /* 0 in a transaction, whose stages read through its branches */
    remote_stage *stages; /* by input, and then by shard */
    size_t count;
    arena *memory, *scratch;
    bool has_failed;
    error failure;
};

bool scatter_applies(const plan *source)
{
    bool reads_rows = false;
    VECTOR_EACH (input, source->inputs)
        reads_rows |= relation_is_sharded(input->relation) && input->mode != INPUT_WATERMARK;
    return reads_rows && !source->continuous && !plan_reads_census(source);
}

static uint64_t digest_of(const exchange *gather)
{
    buffer text = {0};
    plan_explain(gather->origin, NULL, NULL, &text);
    VECTOR_EACH (input, gather->origin->inputs) {
        const uint64_t identity[] = {input->relation->id, input->relation->schema_version};
        buffer_append(&text, identity, sizeof identity);
    }
    const uint64_t digest = XXH3_64bits(text.data, text.size);
    buffer_free(&text);
    return digest;
}

static const relation *shard_of(const exchange *gather, const catalog *relations, uint32_t number)
{
    VECTOR_EACH (input, gather->origin->inputs)
        if (relation_is_sharded(input->relation) && input->mode != INPUT_WATERMARK)
            return catalog_shard(relations, input->relation, number);
    UNREACHABLE();
}

/* The last stage, and then each shard's copy of each of the others. */
static const query_company *company_of(const plan *last, uint64_t id, const exchange *gather,
                                       uint32_t shard, arena *memory)
{
    query_company *company = ARENA_NEW(memory, query_company);
    company->id = id;
    ARENA_PUSH(memory, company->plans, last);
    VECTOR_EACH (input, last->inputs) {
        if (input->exchange && input->exchange == gather)
            company->own = company->plans.count + shard;
        for (uint32_t copy = 0; input->exchange && copy < input->exchange->from.count; copy++)
            ARENA_PUSH(memory, company->plans, input->exchange->origin);
    }
    return company;
}

bool scatter_is_stage(const request *asked)
{
    return map_find(asked->fields.map, "stage") != NULL;
}

int64_t scatter_stage_time(request *asked)
{
    return map_int(&asked->fields, "now");
}

const plan *scatter_stage_of(request *asked, const plan *source, arena *memory,
                             const relation **shard, const query_company **company)
{
    const uint64_t stage = map_uint(&asked->fields, "stage"),
                   number = map_uint(&asked->fields, "shard");
    const uint64_t digest = map_uint(&asked->fields, "digest");
    if (asked->fields.failed)
        return NULL;
    const staged_plan staged =
        scatter_applies(source) ? plan_scatter(source, memory) : (staged_plan){0};
    const exchange *gather =
        stage - 1 < staged.exchanges.count ? staged.exchanges.items[stage - 1] : NULL;
    if (!gather || number >= gather->from.count || digest_of(gather) != digest) {
        error_fill(&asked->err, SQLSTATE_SERIALIZATION,
                   "what the query reads was changed while it began; run it again");
        return NULL;
    }
    const catalog *relations = asked->door->home->catalog;
    *shard = shard_of(gather, relations, (uint32_t)number);
    const uint64_t id = (uint64_t)map_int_or(&asked->fields, "company", 0);
    *company = id ? company_of(staged.last, id, gather, (uint32_t)number, memory) : NULL;
    return plan_scattered_to(gather, (uint32_t)number, relations, memory);
}

static void fail(remote_stage *self, const error *cause)
{
    gathering *owner = self->owner;
    if (owner->has_failed)
        return;
    owner->has_failed = true;
    owner->failure = *cause;
    const relation *shard = self->shard;
    const bool is_lost = error_is(cause, SQLSTATE_NO_CURSOR);
    if (!catalog_find_id(owner->door->home->catalog, shard->id))
        error_fill(&owner->failure, SQLSTATE_NO_RELATION, "%s was dropped", shard->name);
    else if (is_lost || failure_is_transient(cause))
        error_fill(&owner->failure, SQLSTATE_UNAVAILABLE, "shard %u of %s cannot be read: %s",
                   shard->sharding.number, shard->name,
                   is_lost ? "it has moved or restarted since the query began" : cause->message);
}

static reply_handler on_rows;

/* Frees the question. */
static void ask(remote_stage *self, buffer *question)
{
    error err;
    self->is_asking =
        peers_call(self->owner->door->cluster, self->shard->partition, buffer_slice(question),
                   (call_timeouts){CONNECT_US, 0}, on_rows, self, &err);
    if (!self->is_asking)
        fail(self, &err);
    buffer_free(question);
}

static void fetch_ahead(remote_stage *self)
{
    if (self->is_asking || self->is_done || self->waiting.size > 0 || self->owner->has_failed)
        return;
    buffer question = {0};
    map_writer fields = request_begin(&question, "fetch");
    pack_uint(map_key(&fields, "cursor"), self->cursor_id);
    pack_int(map_key(&fields, "rows"), ROWS_PER_FETCH);
    pack_bool(map_key(&fields, "frames"), true);
    ask(self, &question);
}

static bool keep_rows(remote_stage *self, const msgpack_object *answer, arena *memory, error *err)
{
    map_reader fields = map_read(answer, memory, err);
    if (map_has(&fields, "cursor"))
        self->cursor_id = map_uint(&fields, "cursor");
    self->is_open = true;
    self->is_done = map_flag(&fields, "done");
    const msgpack_object_array frames = map_array_or_empty(&fields, "batches");
    for (uint32_t at = 0; at < frames.size; at++) {
        const msgpack_object_bin bytes = frames.ptr[at].via.bin;
        if (frames.ptr[at].type != MSGPACK_OBJECT_BIN)
            return error_set(err, SQLSTATE_PROTOCOL, "\"batches\" holds what is not a frame");
        buffer_append(&self->waiting, &bytes.size, sizeof bytes.size);
        buffer_append(&self->waiting, bytes.ptr, bytes.size);
    }
    return !fields.failed;
}

static void on_rows(void *context, const reply *answer)
{
    remote_stage *self = context;
    error err;
    self->is_asking = false;
    if (answer->failure)
        fail(self, answer->failure);
    else if (!keep_rows(self, answer->map, self->owner->memory, &err))
        fail(self, &err);
    fetch_ahead(self);
}

static void open_stage(remote_stage *self, request *asked, const exchange *gather, uint64_t digest)
{
    static const char *const copied[] = {"sql", "params", "types", "zone", "session", "inner"};
    buffer question = {0};
    map_writer fields = request_begin(&question, "open");
    for (size_t at = 0; at < COUNT_OF(copied); at++) {
        const msgpack_object *given = map_find(asked->fields.map, copied[at]);
        if (given)
            pack_object(map_key(&fields, copied[at]), given);
    }
    pack_bool(map_key(&fields, "forwarded"), true);
    pack_uint(map_key(&fields, "user"), asked->user_id);
    if (transaction_has_branches(asked))
        transaction_pack_branch(asked, self->shard->partition, map_key(&fields, "branch"));
    pack_uint(map_key(&fields, "stage"), gather->stage);
    pack_uint(map_key(&fields, "shard"), self->shard->sharding.number);
    pack_uint(map_key(&fields, "digest"), digest);
    pack_uint(map_key(&fields, "company"), self->owner->company_id);
    pack_int(map_key(&fields, "now"), self->owner->base.now_us);
    pack_int(map_key(&fields, "rows"), ROWS_PER_FETCH);
    pack_bool(map_key(&fields, "frames"), true);
    ask(self, &question);
}

static bool supplies(const query_supplier *base, uint32_t input)
{
    return ((const gathering *)base)->last->inputs.items[input].exchange != NULL;
}

static query_status settle(query_supplier *base, error *err)
{
    const gathering *self = (gathering *)base;
    if (self->has_failed) {
        *err = self->failure;
        return QUERY_FAILED;
    }
    for (size_t at = 0; at < self->count; at++)
        if (!self->stages[at].is_open)
            return QUERY_WAITING;
    return QUERY_READY;
}

static const batch *take_frame(remote_stage *self, error *err)
{
    uint32_t size;
    memcpy(&size, self->reading.data + self->offset, sizeof size);
    const slice bytes = {self->reading.data + self->offset + sizeof size, size};
    self->offset += sizeof size + size;
    gathering *owner = self->owner;
    frame opened;
    arena_reset(owner->scratch);
    return frame_open(bytes, &opened, err)
               ? frame_decode(&opened, &owner->last->inputs.items[self->input].schema,
                              FRAME_TRUSTED, FRAME_NO_LIMIT, owner->scratch, err)
               : NULL;
}

static bool has_frame(remote_stage *self)
{
    if (self->offset == self->reading.size) {
        const buffer spent = {self->reading.data, 0, self->reading.capacity};
        self->reading = self->waiting;
        self->waiting = spent;
        self->offset = 0;
        fetch_ahead(self);
    }
    return self->offset < self->reading.size;
}

/* Shard by shard, so that the same data always gives the same order. A reply brings the next step.
 */
static query_status next(query_supplier *base, uint32_t input, const batch **rows,
                         int64_t *deadline_us, error *err)
{
    (void)deadline_us;
    gathering *self = (gathering *)base;
    query_status status = settle(base, err);
    for (remote_stage *each = self->stages; status == QUERY_READY; each++) {
        if (each == self->stages + self->count)
            return QUERY_DONE;
        if (each->input != input)
            continue;
        if (has_frame(each))
            return (*rows = take_frame(each, err)) ? QUERY_READY : QUERY_FAILED;
        if (!each->is_done)
            status = self->has_failed ? settle(base, err) : QUERY_WAITING;
    }
    return status;
}

/* Nothing waits for the answer: a cursor that is not closed expires, and one that is not kept
 * fails its next fetch. */
static void tell_cursor(const remote_stage *self, const char *op)
{
    error ignored;
    buffer question = {0};
    map_writer fields = request_begin(&question, op);
    pack_uint(map_key(&fields, "cursor"), self->cursor_id);
    peers_call(self->owner->door->cluster, self->shard->partition, buffer_slice(&question),
               (call_timeouts){CONNECT_US, CONNECT_US}, NULL, NULL, &ignored);
    buffer_free(&question);
}

/* The last shard's cursor is idle for as long as the client takes to read the others. */
static void keep_alive(query_supplier *base)
{
    gathering *self = (gathering *)base;
    const int64_t now_us = clock_steady_us(self->door->host->clock);
    if ((now_us - self->kept_at_us) * KEEPS_PER_IDLE_TIME / SECOND_US <
        self->door->limits->cursor_idle_seconds)
        return;
    self->kept_at_us = now_us;
    for (const remote_stage *each = self->stages; each < self->stages + self->count; each++)
        if (each->cursor_id && !each->is_done)
            tell_cursor(each, "keep");
}

static void close_stage(remote_stage *self)
{
    peers_cancel(self->owner->door->cluster, self);
    if (self->cursor_id)
        tell_cursor(self, "close");
    buffer_free(&self->reading);
    buffer_free(&self->waiting);
}

static void destroy(query_supplier *base)
{
    gathering *self = (gathering *)base;
    for (size_t at = 0; at < self->count; at++)
        close_stage(&self->stages[at]);
    arena_destroy(&self->scratch);
    arena_destroy(&(arena *){self->memory});
}

query *scatter_query_new(request *asked, const plan *last, int64_t now_us)
{
    const gateway *door = asked->door;
    arena *memory = arena_new();
    gathering *self = ARENA_NEW(memory, gathering);
    *self = (gathering){.base = {.now_us = now_us,
                                 .supplies = supplies,
                                 .settle = settle,
                                 .next = next,
                                 .keep_alive = keep_alive,
                                 .destroy = destroy},
                        .door = door,
                        .kept_at_us = clock_steady_us(door->host->clock),
                        .last = last,
                        .company_id =
                            transaction_of(asked) ? 0 : clock_random(door->host->clock) >> 1 | 1,
                        .memory = memory,
                        .scratch = arena_new()};
    size_t total = 0;
    VECTOR_EACH (input, last->inputs)
        total += input->exchange ? input->exchange->from.count : 0;
    self->stages = ARENA_ARRAY(memory, remote_stage, total);
    VECTOR_EACH (input, last->inputs) {
        const exchange *gather = input->exchange;
        const uint64_t digest = gather ? digest_of(gather) : 0;
        for (uint32_t number = 0; gather && number < gather->from.count; number++) {
            remote_stage *added = &self->stages[self->count++];
            *added = (remote_stage){
                .owner = self,
                .input = (uint32_t)(input - last->inputs.items),
                .shard = relation_lend(shard_of(gather, door->home->catalog, number), memory)};
            open_stage(added, asked, gather, digest);
        }
    }
    const query_company *company =
        self->company_id ? company_of(last, self->company_id, NULL, 0, memory) : NULL;
    return query_new_among(door->home, door->cluster, last, &self->base, company, &asked->err);
}
