#include "topics/splitter.h"

#include <inttypes.h>

#include "base/row_buffer.h"
#include "base/sharding.h"

/* For one shard, and for all together. A shard wakes and syncs for each batch, where one busy
 * partition would do so for several, so these are twice what a part of a CSV file has. */
#define FULL_ROWS (8 * BATCH_ROWS)
#define FULL_BYTES (2 * BATCH_BYTES)
#define FULL_TOTAL_BYTES (16 << 20)
/* At a time, so that they stay in the cache while each shard takes its own. */
#define DEALT_ROWS 2048
/* An event that has no key must go to the same shard each time that it is sent. */
#define SHARD_OF_UNREADABLE 0
#define NO_SHARD UINT32_MAX

typedef struct {
    row_buffer rows;
    buffer own;
} pile;

struct splitter {
    splitter_options options;
    pile *piles;
    uint32_t count;
    arena *scratch;

    /* What has gathered. */
    uint32_t span;
    rejection_list unreadable;
    arena *memory;         /* of those */
    parcel_options latest; /* of the last batch */
    int64_t system_time_us;

    bool is_in_transaction;
    uint32_t transaction_shard, transaction_span;
};

splitter *splitter_new(const splitter_options *options)
{
    splitter *self = NEW(splitter);
    self->options = *options;
    self->count = options->whole->sharding.count;
    self->piles = memory_zeroed(self->count * sizeof(pile));
    for (uint32_t shard = 0; shard < self->count; shard++)
        self->piles[shard].rows = row_buffer_make(options->fields);
    self->scratch = arena_new();
    self->memory = arena_new();
    return self;
}

void splitter_destroy(splitter **self_pointer)
{
    splitter *self = *self_pointer;
    if (!self)
        return;
    for (uint32_t shard = 0; shard < self->count; shard++) {
        row_buffer_free(&self->piles[shard].rows);
        buffer_free(&self->piles[shard].own);
    }
    free(self->piles);
    arena_destroy(&self->scratch);
    arena_destroy(&self->memory);
    free(self);
    *self_pointer = NULL;
}

static void widen(splitter *self, uint32_t events)
{
    self->span += events;
    const size_t bytes = ((size_t)self->span + 7) / 8;
    for (pile *each = self->piles; each < self->piles + self->count; each++) {
        const size_t added = bytes - each->own.size;
        memset(buffer_reserve(&each->own, added), 0, added);
        each->own.size = bytes;
    }
}

/* Copies a bitmap of so many rows to their places in the span. */
static void mark_rows(pile *self, const uint64_t *bits, uint32_t rows, uint32_t first_place)
{
    uint8_t *own = (uint8_t *)self->own.data + first_place / 8;
    const uint32_t shift = first_place % 8;
    uint32_t carried = own[0];
    for (uint32_t at = 0; at * 8 < shift + rows; at++, carried >>= 8) {
        if (at * 8 < rows)
            carried |= (uint32_t)(uint8_t)(bits[at / 8] >> at % 8 * 8) << shift;
        own[at] = (uint8_t)carried;
    }
}

static void deal_unreadable(splitter *self, const rejection *bad)
{
    const uint32_t place = self->span;
    widen(self, 1);
    mark_rows(&self->piles[SHARD_OF_UNREADABLE], &(uint64_t){1}, 1, place);
    ARENA_PUSH(self->memory, self->unreadable,
               (rejection){place, arena_strdup(self->memory, bad->reason),
                           bad->raw ? arena_strdup(self->memory, bad->raw) : NULL});
}

static void deal_rows(splitter *self, const batch *all, uint32_t first, uint32_t end)
{
    for (; first < end; first += DEALT_ROWS) {
        const uint32_t place = self->span, count = MIN(end - first, DEALT_ROWS);
        arena_reset(self->scratch);
        const batch *rows = batch_slice(all, first, count, self->scratch);
        const shard_rows *lists =
            shards_list_rows(shards_of_rows(self->options.whole, rows, self->scratch), count,
                             self->count, self->scratch);
        widen(self, count);
        for (uint32_t shard = 0; shard < self->count; shard++) {
            mark_rows(&self->piles[shard], lists[shard].bits, count, place);
            row_buffer_gather(&self->piles[shard].rows, rows, lists[shard].rows,
                              lists[shard].count);
        }
    }
}

static void deal(splitter *self, const batch *rows, rejection_list unreadable)
{
    uint32_t row = 0, passed = 0;
    VECTOR_EACH (bad, unreadable) {
        deal_rows(self, rows, row, bad->index - passed);
        deal_unreadable(self, bad);
        row = bad->index - passed++;
    }
    deal_rows(self, rows, row, rows->rows);
}

static bool is_full(const splitter *self)
{
    size_t total_bytes = arena_bytes(self->memory);
    bool has_full_pile = total_bytes >= FULL_BYTES;
    for (const pile *each = self->piles; each < self->piles + self->count; each++) {
        const size_t bytes = row_buffer_bytes(&each->rows);
        has_full_pile |= each->rows.all.rows >= FULL_ROWS || bytes >= FULL_BYTES;
        total_bytes += bytes + each->own.size;
    }
    return has_full_pile || total_bytes >= FULL_TOTAL_BYTES;
}

static parcel pack_pile(splitter *self, uint32_t shard, parcel_options options, uint32_t span)
{
    const pile *from = &self->piles[shard];
    arena_reset(self->scratch);
    batch *rows = batch_slice(&from->rows.all, 0, from->rows.all.rows, self->scratch);
    rows->header = (batch_header){.topic_id = relation_shard_id(self->options.whole, shard),
                                  .shard = shard,
                                  .schema_version = self->options.whole->schema_version,
                                  .watermark_us = WATERMARK_NONE};
    if (shard == SHARD_OF_UNREADABLE)
        options.rejected = &self->unreadable;
    parcel packed = parcel_pack(rows, &options, self->options.compressed >> shard & 1);
    parcel_spread(&packed, span, buffer_slice(&from->own));
    return packed;
}

/* From their places in the span to their indexes among the events of their shard. */
static void index_unreadable(splitter *self)
{
    const uint8_t *own = (const uint8_t *)self->piles[SHARD_OF_UNREADABLE].own.data;
    uint32_t bytes = 0, before = 0;
    VECTOR_EACH (bad, self->unreadable) {
        before += own_count(own + bytes, (bad->index / 8 - bytes) * 8);
        bytes = bad->index / 8;
        bad->index = before + own_count(own + bytes, bad->index % 8);
    }
}

static void clear(splitter *self)
{
    for (pile *each = self->piles; each < self->piles + self->count; each++) {
        row_buffer_truncate(&each->rows, 0);
        each->own.size = 0;
    }
    self->span = 0;
    self->unreadable = (rejection_list){0};
    arena_reset(self->memory);
}

static bool has_events(const splitter *self, uint32_t shard)
{
    return self->piles[shard].rows.all.rows > 0 ||
           (shard == SHARD_OF_UNREADABLE && self->unreadable.count > 0);
}

static shipment pack_all(splitter *self, parcel_options options, bool is_for_all)
{
    shipment packed = shipment_make(self->count);
    index_unreadable(self);
    for (uint32_t shard = 0; shard < self->count; shard++)
        packed.parts[shard] = is_for_all || has_events(self, shard)
                                  ? pack_pile(self, shard, options, self->span)
                                  : (parcel){.span = self->span};
    clear(self);
    return packed;
}

bool splitter_has_loose_events(const splitter *self)
{
    return self->span > 0 && !self->is_in_transaction;
}

void splitter_flush(splitter *self, shipment_list *out)
{
    if (splitter_has_loose_events(self))
        VECTOR_PUSH(*out, pack_all(self, self->latest, self->options.shares_numbers));
}

/* A shard checks what it stages, so none commits what another would refuse. */
static void ship_import(splitter *self, bool is_last, shipment_list *out)
{
    parcel_options options = self->latest;
    options.more = true;
    if (self->span > 0)
        VECTOR_PUSH(*out, pack_all(self, options, true));
    if (!is_last)
        return;
    options.more = false;
    shipment end = pack_all(self, options, true);
    end.waits = true;
    VECTOR_PUSH(*out, end);
}

/* The other shards pass its numbers only once it is committed: if it fails, those are free. */
static void ship_transaction(splitter *self, bool is_last, shipment_list *out)
{
    const uint32_t chosen = self->transaction_shard;
    if (chosen == NO_SHARD)
        return;
    shipment part = shipment_make(self->count);
    part.parts[chosen] = pack_pile(self, chosen, self->latest, self->span);
    VECTOR_PUSH(*out, part);
    self->transaction_span += self->span;
    clear(self);
    if (!is_last)
        return;
    const parcel_options mark = {.has_digest = self->latest.has_digest,
                                 .digest = self->latest.digest};
    shipment rest = shipment_make(self->count);
    rest.waits = self->options.shares_numbers;
    for (uint32_t shard = 0; shard < self->count; shard++)
        if (shard != chosen)
            rest.parts[shard] = rest.waits ? pack_pile(self, shard, mark, self->transaction_span)
                                           : (parcel){.span = self->transaction_span};
    VECTOR_PUSH(*out, rest);
}

static bool check_transaction(splitter *self, error *err)
{
    if (self->unreadable.count > 0)
        return error_set(err, SQLSTATE_DATA,
                         "nothing was written, as the transaction has a bad event: %s",
                         self->unreadable.items[0].reason);
    for (uint32_t shard = 0; !self->latest.system_time_us && shard < self->count; shard++) {
        if (!has_events(self, shard) || shard == self->transaction_shard)
            continue;
        if (self->transaction_shard != NO_SHARD)
            return error_set(err, SQLSTATE_UNSUPPORTED,
                             "an atomic batch has to keep to one shard, and this one has events "
                             "for shards %" PRIu32 " and %" PRIu32 " of %s, so none is stored; "
                             "make a batch for each value of shard_by, or number the events with "
                             "a producer, so that a second try adds only what is missing",
                             self->transaction_shard, shard, self->options.whole->name);
        self->transaction_shard = shard;
    }
    return true;
}

bool splitter_add(splitter *self, const batch *rows, const parcel_options *options,
                  shipment_list *out, error *err)
{
    if (!self->is_in_transaction && (options->more || options->is_atomic)) {
        splitter_flush(self, out);
        self->is_in_transaction = true;
        self->transaction_shard = NO_SHARD;
        self->transaction_span = 0;
    }
    deal(self, rows, options->rejected ? *options->rejected : (rejection_list){0});
    self->latest = *options;
    self->latest.rejected = NULL;
    if (options->system_time_us) {
        self->system_time_us = *options->system_time_us;
        self->latest.system_time_us = &self->system_time_us;
    }
    if (!self->is_in_transaction) {
        if (is_full(self))
            splitter_flush(self, out);
        return true;
    }
    if (!check_transaction(self, err))
        return false;
    self->is_in_transaction = options->more;
    self->latest.is_atomic = !options->more;
    if (!options->more || is_full(self))
        (options->system_time_us ? ship_import : ship_transaction)(self, !options->more, out);
    return true;
}
