#include "agent/runtime/event_index.h"

#define ZONE_EVENTS 4096
/* With these, at worst one zone in 40 is read in vain. */
#define FILTER_BITS_PER_EVENT 8
#define FILTER_PROBES 4

typedef struct {
    uint64_t first_seq, end_seq;
    int64_t earliest_us, latest_us;
    uint64_t room;     /* how many events its filters are made for */
    uint64_t *filters; /* one for each index, in a row; NULL if they have yet to be filled */
} zone;

struct event_index {
    relation *stream;
    uint32_t time_id; /* of the event-time column, or 0 */
    VECTOR(zone) zones;
    size_t filter_bytes; /* of all zones */
    size_t unfilled_end; /* all zones from here on have */
};

static size_t filter_words(const zone *of)
{
    return bitmap_words(of->room * FILTER_BITS_PER_EVENT);
}

static size_t filters_bytes(const event_index *self, const zone *of)
{
    return self->stream->indexes.count * filter_words(of) * sizeof(uint64_t);
}

static void add_filters(event_index *self, zone *to)
{
    to->filters = memory_zeroed(filters_bytes(self, to));
    self->filter_bytes += filters_bytes(self, to);
}

static void drop_filters(event_index *self, zone *from)
{
    self->filter_bytes -= from->filters ? filters_bytes(self, from) : 0;
    free(from->filters);
    from->filters = NULL;
}

static void drop_all_filters(event_index *self)
{
    VECTOR_EACH (each, self->zones)
        drop_filters(self, each);
    self->unfilled_end = self->zones.count;
}

event_index *event_index_new(const relation *stream)
{
    event_index *self = NEW(event_index);
    self->stream = relation_retain(stream);
    for (uint32_t at = stream->schema.count; at-- > 0;)
        if (stream->schema.fields[at].is_event_time)
            self->time_id = stream->schema.fields[at].id;
    return self;
}

void event_index_destroy(event_index **self)
{
    if (!*self)
        return;
    drop_all_filters(*self);
    VECTOR_FREE((*self)->zones);
    relation_release(&(*self)->stream);
    free(*self);
    *self = NULL;
}

void event_index_redefine(event_index *self, const relation *stream)
{
    bool is_same = stream->indexes.count == self->stream->indexes.count;
    for (size_t at = 0; is_same && at < stream->indexes.count; at++)
        is_same = column_list_equal(stream->indexes.items[at].columns,
                                    self->stream->indexes.items[at].columns);
    if (!is_same)
        drop_all_filters(self);
    relation_release(&self->stream);
    self->stream = relation_retain(stream);
}

size_t event_index_bytes(const event_index *self)
{
    return self->zones.capacity * sizeof(zone) + self->filter_bytes;
}

static size_t probe_bit(const zone *of, uint64_t hash, uint32_t probe)
{
    const uint32_t place = (uint32_t)hash + probe * (uint32_t)(hash >> 32);
    return place * (filter_words(of) * 64) >> 32;
}

/* False if `fields` lacks one of the index's columns. */
static bool hash_rows(column_list indexed, const schema *fields, const column *columns,
                      uint32_t rows, column *room, uint64_t *hashes)
{
    for (uint32_t at = 0; at < indexed.count; at++) {
        const int found = schema_find_id(fields, indexed.ids[at]);
        if (found < 0)
            return false;
        room[at] = columns[found];
    }
    columns_hash(room, indexed.count, rows, hashes);
    return true;
}

static void add_to_filters(const event_index *self, const zone *to, const batch *rows,
                           arena *memory)
{
    uint64_t *filter = to->filters, *hashes = ARENA_ARRAY(memory, uint64_t, rows->rows);
    VECTOR_EACH (index, self->stream->indexes) {
        const bool has_columns =
            hash_rows(index->columns, rows->schema, rows->columns, rows->rows,
                      ARENA_ARRAY(memory, column, index->columns.count), hashes);
        ASSERT(has_columns);
        for (uint32_t row = 0; row < rows->rows; row++)
            for (int probe = 0; probe < FILTER_PROBES; probe++)
                bitmap_set(filter, probe_bit(to, hashes[row], probe));
        filter += filter_words(to);
    }
}

/* What lies under a NULL only makes the range wider than it need be. */
VECTORISED static void widen(zone *range, const int64_t *times, uint32_t count)
{
    int64_t earliest = range->earliest_us, latest = range->latest_us;
    for (uint32_t at = 0; at < count; at++) {
        earliest = MIN(earliest, times[at]);
        latest = MAX(latest, times[at]);
    }
    range->earliest_us = earliest;
    range->latest_us = latest;
}

void event_index_add(event_index *self, const batch *rows, arena *memory)
{
    const uint64_t seq = rows->header.seq;
    zone *last = self->zones.count ? &self->zones.items[self->zones.count - 1] : NULL;
    if (rows->rows == 0)
        return;
    if (!last || seq + rows->rows - last->first_seq > last->room) {
        VECTOR_PUSH(self->zones,
                    (zone){seq, seq, TIME_MAX, TIME_MIN, MAX(rows->rows, ZONE_EVENTS), NULL});
        last = &self->zones.items[self->zones.count - 1];
        if (self->stream->indexes.count > 0)
            add_filters(self, last);
    }
    last->end_seq = seq + rows->rows;
    if (self->time_id)
        widen(last, rows->columns[schema_find_id(rows->schema, self->time_id)].ints, rows->rows);
    if (last->filters)
        add_to_filters(self, last, rows, memory);
}

/* The first zone that has an event at or after `seq`. */
static size_t find_zone(const event_index *self, uint64_t seq)
{
    size_t low = 0, high = self->zones.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (self->zones.items[middle].end_seq <= seq)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void event_index_release(event_index *self, uint64_t seq)
{
    const size_t gone = find_zone(self, seq);
    if (gone == 0)
        return;
    for (size_t at = 0; at < gone; at++)
        drop_filters(self, &self->zones.items[at]);
    self->zones.count -= gone;
    memmove(self->zones.items, self->zones.items + gone, self->zones.count * sizeof(zone));
    self->unfilled_end -= MIN(self->unfilled_end, gone);
}

/* The newest first, as queries want those most. */
bool event_index_find_unfilled(event_index *self, uint64_t *first_seq, uint64_t *end_seq)
{
    while (self->unfilled_end > 0 && self->zones.items[self->unfilled_end - 1].filters)
        self->unfilled_end--;
    if (self->unfilled_end == 0 || self->stream->indexes.count == 0)
        return false;
    zone *next = &self->zones.items[self->unfilled_end - 1];
    add_filters(self, next);
    *first_seq = next->first_seq;
    *end_seq = next->end_seq;
    return true;
}

void event_index_fill(event_index *self, const batch *rows, arena *memory)
{
    add_to_filters(self, &self->zones.items[self->unfilled_end - 1], rows, memory);
}

void event_index_filled(event_index *self)
{
    self->unfilled_end--;
}

static bool may_hold(const zone *candidate, size_t index, uint64_t hash)
{
    for (int probe = 0; candidate->filters && probe < FILTER_PROBES; probe++)
        if (!bitmap_get(candidate->filters + index * filter_words(candidate),
                        probe_bit(candidate, hash, probe)))
            return false;
    return true;
}

uint64_t event_index_skip(const event_index *self, const event_wish *wish, uint64_t seq)
{
    /* Of the indexes that the wish covers, the widest. */
    const index_definition *best = NULL;
    uint64_t hash = 0;
    column *room = memory_alloc(sizeof *room * (wish->equal_fields.count + 1));
    VECTOR_EACH (index, self->stream->indexes)
        if (index->columns.count <= wish->equal_fields.count &&
            (!best || index->columns.count > best->columns.count) &&
            hash_rows(index->columns, &wish->equal_fields, wish->equal_values, 1, room, &hash))
            best = index;
    free(room);

    for (size_t at = find_zone(self, seq); at < self->zones.count; at++) {
        const zone *next = &self->zones.items[at];
        const bool is_in_time = !self->time_id || (next->latest_us >= wish->earliest_us &&
                                                   next->earliest_us <= wish->latest_us);
        if (is_in_time && (!best || may_hold(next, best - self->stream->indexes.items, hash)))
            break;
        seq = next->end_seq;
    }
    return seq;
}

/* Hashes may change between versions, and filters that were made with others are made again. */
static int64_t hash_fingerprint(void)
{
    int64_t number = 1;
    double fraction = 1.5;
    decimal exact = {.coefficient = 15, .scale = 1};
    string texts[] = {string_borrow("short", 5), string_borrow("long enough to lie outside", 26)};
    interval span = {1, 2, 3};
    uint8_t flag = 1;
    const column samples[] = {
        {TYPE_BIGINT, {&number}, NULL}, {TYPE_DOUBLE, {&fraction}, NULL},
        {TYPE_NUMERIC, {&exact}, NULL}, {TYPE_TEXT, {texts}, NULL},
        {TYPE_TEXT, {texts + 1}, NULL}, {TYPE_INTERVAL, {&span}, NULL},
        {TYPE_BOOLEAN, {&flag}, NULL},
    };
    uint64_t fingerprint = 0;
    for (uint32_t count = 1; count <= COUNT_OF(samples); count++) {
        uint64_t alone, together;
        columns_hash(&samples[count - 1], 1, 1, &alone);
        columns_hash(samples, count, 1, &together);
        fingerprint = fingerprint * 31 + alone * 7 + together;
    }
    return (int64_t)fingerprint;
}

void event_index_save(const event_index *self, state_writer *out)
{
    state_write_int(out, hash_fingerprint());
    state_write_int(out, (int64_t)self->zones.count);
    VECTOR_EACH (each, self->zones) {
        state_write_int(out, (int64_t)each->first_seq);
        state_write_int(out, (int64_t)each->end_seq);
        state_write_int(out, each->earliest_us);
        state_write_int(out, each->latest_us);
        state_write_int(out, (int64_t)each->room);
        state_write_bytes(out, each->filters
                                   ? (slice){(char *)each->filters, filters_bytes(self, each)}
                                   : slice_of(""));
    }
}

void event_index_load(event_index *self, state_reader *in)
{
    const bool hashes_agree = state_read_int(in) == hash_fingerprint();
    for (int64_t left = state_read_int(in); left > 0; left--) {
        zone next = {.first_seq = (uint64_t)state_read_int(in)};
        next.end_seq = (uint64_t)state_read_int(in);
        next.earliest_us = state_read_int(in);
        next.latest_us = state_read_int(in);
        next.room = (uint64_t)state_read_int(in);
        const slice filters = state_read_bytes(in);
        if (hashes_agree && filters.size > 0 && filters.size == filters_bytes(self, &next)) {
            add_filters(self, &next);
            memcpy(next.filters, filters.data, filters.size);
        }
        VECTOR_PUSH(self->zones, next);
    }
    self->unfilled_end = self->zones.count;
}
