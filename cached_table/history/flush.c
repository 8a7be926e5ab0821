/* Writes the oldest retired records of one kind as a new segment. */
#include "cached_table/history/store.h"

enum { CORE_SAMPLES = 64, FLUSH_BYTES = 4 << 20 };

typedef struct {
    uint64_t prefix; /* orders keys, except those that share it */
    uint32_t row;
} sort_item;

static uint32_t shared_bytes(const string *strings, uint32_t count)
{
    slice first = string_slice(&strings[0]);
    size_t shared = first.size;
    for (uint32_t i = 1; i < count && shared > 0; i++) {
        slice other = string_slice(&strings[i]);
        size_t same = 0;
        while (same < MIN(shared, other.size) && first.data[same] == other.data[same])
            same++;
        shared = same;
    }
    return (uint32_t)shared;
}

static void find_prefixes(key_ref keys, uint32_t count, sort_item *items)
{
    for (uint32_t i = 0; i < count; i++)
        items[i] = (sort_item){0, i};
    const column *first = keys.columns;
    if (keys.count == 0 || first->nulls)
        return;
    if (type_layout(first->type) == LAYOUT_INT) {
        for (uint32_t i = 0; i < count; i++)
            items[i].prefix = (uint64_t)first->ints[i] ^ UINT64_C(1) << 63;
    } else if (type_layout(first->type) == LAYOUT_STRING) {
        uint32_t skipped = shared_bytes(first->strings, count);
        for (uint32_t i = 0; i < count; i++) {
            slice text = string_slice(&first->strings[i]);
            uint64_t word = 0;
            memcpy(&word, text.data + skipped, MIN(text.size - skipped, sizeof word));
            items[i].prefix = __builtin_bswap64(word);
        }
    }
}

/* A stable radix sort over the bytes that differ. The result is in one of the two arrays. */
static sort_item *sort_prefixes(sort_item *items, sort_item *spare, uint32_t count)
{
    uint64_t differing = 0;
    for (uint32_t i = 0; i < count; i++)
        differing |= items[i].prefix ^ items[0].prefix;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(differing >> shift) == 0)
            continue;
        uint32_t starts[256 + 1] = {0};
        for (uint32_t i = 0; i < count; i++)
            starts[(uint8_t)(items[i].prefix >> shift) + 1]++;
        for (size_t digit = 1; digit < COUNT_OF(starts); digit++)
            starts[digit] += starts[digit - 1];
        for (uint32_t i = 0; i < count; i++)
            spare[starts[(uint8_t)(items[i].prefix >> shift)]++] = items[i];
        sort_item *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

static int compare_rows(const void *a, const void *b, void *context)
{
    const key_ref *keys = context;
    uint32_t row_a = *(const uint32_t *)a, row_b = *(const uint32_t *)b;
    int order = key_compare(key_at(*keys, row_a), key_at(*keys, row_b));
    return order != 0 ? order : (row_a > row_b) - (row_a < row_b);
}

/* The rows by key. Those of one key keep their order, which is mostly that of time. */
static uint32_t *order_by_key(key_ref keys, uint32_t count, arena *memory)
{
    sort_item *items = ARENA_ARRAY(memory, sort_item, 2 * (size_t)count);
    find_prefixes(keys, count, items);
    items = sort_prefixes(items, items + count, count);
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, count);
    for (uint32_t first = 0, end; first < count; first = end) {
        bool is_one_key = true;
        rows[first] = items[first].row;
        for (end = first + 1; end < count && items[end].prefix == items[first].prefix; end++) {
            rows[end] = items[end].row;
            is_one_key =
                is_one_key && key_compare(key_at(keys, rows[first]), key_at(keys, rows[end])) == 0;
        }
        if (!is_one_key)
            qsort_r(rows + first, end - first, sizeof *rows, compare_rows, &keys);
    }
    return rows;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Leaves out an eighth at each end, so that corrections of the far past do not stretch it. */
static period find_core(const int64_t *ends_us, uint32_t count)
{
    int64_t samples[CORE_SAMPLES];
    for (size_t i = 0; i < CORE_SAMPLES; i++)
        samples[i] = ends_us[i * count / CORE_SAMPLES];
    qsort(samples, CORE_SAMPLES, sizeof *samples, compare_times);
    return (period){samples[CORE_SAMPLES / 8], samples[CORE_SAMPLES - 1 - CORE_SAMPLES / 8]};
}

/* The records as the columns of a segment. */
static column *unpack_records(const history *self, const schema *fields, const uint32_t *slots,
                              uint32_t count, arena *memory)
{
    column *columns = ARENA_ARRAY(memory, column, fields->count);
    const tuple **tuples = ARENA_ARRAY(memory, const tuple *, count);
    for (uint32_t i = 0; i < TIME_COLUMNS; i++)
        columns[i] = column_new(TYPE_TIMESTAMPTZ, count, memory);
    for (uint32_t i = 0; i < count; i++) {
        if (i + PREFETCH_RECORDS < count)
            recent_prefetch(self->recent, slots[i + PREFETCH_RECORDS]);
        const record *each = recent_at(self->recent, slots[i]);
        times_set(columns, i, &each->times);
        tuples[i] = record_tuple(each);
    }
    schema stored = {fields->fields + TIME_COLUMNS, fields->count - TIME_COLUMNS};
    const batch *values = tuples_unpack(&self->recent->format, tuples, count, &stored, memory);
    for (uint32_t i = 0; i < stored.count; i++)
        columns[TIME_COLUMNS + i] = values->columns[i];
    return columns;
}

/* Leaves the slots in the order of their keys. */
static bool write_records(history *self, record_kind kind, uint32_t *slots, uint32_t count,
                          error *err)
{
    arena *memory = self->scratch;
    segment_plan plan = history_plan_segment(self, memory);
    const column *columns = unpack_records(self, plan.fields, slots, count, memory);
    plan.facts.kind = kind;
    plan.facts.core =
        find_core(columns[kind == KIND_BELIEVED ? AT_VALID_TO : AT_SYSTEM_TO].ints, count);
    const uint32_t *rows =
        order_by_key((key_ref){columns + TIME_COLUMNS, self->key_columns.count, 0}, count, memory);

    record_writer *writer = record_writer_new(self->folder, &plan);
    record_writer_add(writer, (row_picks){&columns, NULL, rows, count});
    segment *made;
    bool ok = record_writer_finish(writer, &made, err);
    if (ok)
        history_reshelve(self, &made, 1);
    segment_release(&made);
    record_writer_destroy(&writer);

    const uint32_t *unsorted = arena_copy(memory, slots, count * sizeof *slots);
    for (uint32_t i = 0; i < count; i++)
        slots[i] = unsorted[rows[i]];
    return ok;
}

bool history_flush(history *self, error *err)
{
    recent *store = self->recent;
    record_kind kind =
        recent_retired_bytes(store, KIND_ENDED) > recent_retired_bytes(store, KIND_BELIEVED)
            ? KIND_ENDED
            : KIND_BELIEVED;
    size_t string_bytes;
    uint32_t most =
        recent_count_oldest(store, kind, self->flush_records, FLUSH_BYTES, &string_bytes);
    arena_reset(self->scratch);
    uint32_t *slots = ARENA_ARRAY(self->scratch, uint32_t, most);
    uint32_t count = recent_oldest(store, kind, most, slots), kept = 0;
    /* Those that are not worth keeping go to the end. */
    for (uint32_t i = 0; i < count; i++) {
        uint32_t slot = slots[i];
        const record_times *times = &recent_at(store, slot)->times;
        if (record_versions(times) > 0 &&
            record_expiry(times, self->expires_all_past) > self->horizon_us) {
            slots[i] = slots[kept];
            slots[kept++] = slot;
        }
    }
    if (kept > 0 && !write_records(self, kind, slots, kept, err))
        return false;
    recent_remove(store, slots, count, history_needed_stamp(self));
    recent_drop_oldest(store, kind, most, string_bytes);
    return true;
}
