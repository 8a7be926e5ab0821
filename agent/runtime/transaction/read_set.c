#include "agent/runtime/transaction/read_set.h"

#include "agent/operators/key_table.h"
#include "agent/runtime/reads.h"
#include "sql/expr/copy.h"

#define MAX_READ_SET_BYTES (64 << 20)
#define MAX_CONDITIONS_PER_TOPIC 64
#define FIRST_SLICE_BYTES (1 << 20)
#define NEVER_READ UINT64_MAX

typedef struct {
    column_list columns;
    const schema *fields;
    key_table keys;
    uint32_t since_array; /* has for each key the first event that can spoil it */
} key_reads;

typedef struct {
    const schema *fields;
    const expr *condition;
    uint64_t since_seq;
} scan_read;

typedef struct {
    uint64_t topic_id;
    uint32_t schema_version; /* at the first read */
    uint64_t unchecked_seq;
    uint64_t whole_since_seq;
    VECTOR(key_reads *) lookups;
    VECTOR(scan_read) scans;
} topic_reads;

struct read_set {
    uint32_t references;
    arena *memory;
    size_t key_bytes;
    size_t slice_bytes;
    VECTOR(topic_reads *) topics;
};

read_set *read_set_new(void)
{
    arena *memory = arena_new();
    read_set *self = ARENA_NEW(memory, read_set);
    *self = (read_set){.references = 1, .memory = memory, .slice_bytes = FIRST_SLICE_BYTES};
    return self;
}

read_set *read_set_retain(read_set *self)
{
    self->references++;
    return self;
}

void read_set_release(read_set **self)
{
    read_set *it = *self;
    *self = NULL;
    if (!it || --it->references > 0)
        return;
    VECTOR_EACH (reads, it->topics)
        VECTOR_EACH (lookup, (*reads)->lookups)
            key_table_release(&(*lookup)->keys);
    arena_destroy(&(arena *){it->memory});
}

static topic_reads *reads_of(read_set *self, const pin *source)
{
    VECTOR_EACH (each, self->topics)
        if ((*each)->topic_id == source->definition->id)
            return *each;
    topic_reads *reads = ARENA_NEW(self->memory, topic_reads);
    *reads = (topic_reads){.topic_id = source->definition->id,
                           .schema_version = source->definition->schema_version,
                           .unchecked_seq = source->seq,
                           .whole_since_seq = NEVER_READ};
    ARENA_PUSH(self->memory, self->topics, reads);
    return reads;
}

/* NULL if a read of the whole topic stands for this one. */
static topic_reads *begin_read(read_set *self, const pin *source, bool is_whole)
{
    topic_reads *reads = reads_of(self, source);
    reads->unchecked_seq = MIN(reads->unchecked_seq, source->seq);
    if (is_whole || self->key_bytes + arena_bytes(self->memory) > MAX_READ_SET_BYTES)
        reads->whole_since_seq = MIN(reads->whole_since_seq, source->seq);
    return reads->whole_since_seq <= source->seq ? NULL : reads;
}

static key_reads *lookup_on(read_set *self, topic_reads *reads, const schema *all,
                            column_list columns)
{
    VECTOR_EACH (each, reads->lookups)
        if (column_list_equal((*each)->columns, columns))
            return *each;
    schema fields = {ARENA_ARRAY(self->memory, field, columns.count), columns.count};
    for (uint32_t at = 0; at < columns.count; at++)
        fields.fields[at] = all->fields[schema_find_id(all, columns.ids[at])];
    key_reads *lookup = ARENA_NEW(self->memory, key_reads);
    lookup->fields = schema_copy(&fields, self->memory);
    lookup->columns = columns;
    lookup->columns.ids = arena_copy(self->memory, columns.ids, columns.count * sizeof(uint32_t));
    key_table_init(&lookup->keys, lookup->fields, &self->key_bytes);
    lookup->since_array = key_table_attach(&lookup->keys, sizeof(uint64_t));
    ARENA_PUSH(self->memory, reads->lookups, lookup);
    return lookup;
}

void read_set_add_keys(read_set *self, const pin *source, column_list columns, const column *keys,
                       uint32_t rows, arena *memory)
{
    topic_reads *reads = begin_read(self, source, columns.count == 0);
    if (!reads)
        return;
    key_reads *lookup = lookup_on(self, reads, &source->definition->schema, columns);
    const uint32_t *groups = key_table_resolve(&lookup->keys, keys, rows, memory);
    uint64_t *since = key_table_states(&lookup->keys, lookup->since_array);
    for (uint32_t row = 0; row < rows; row++)
        if (since[groups[row]] == 0 || since[groups[row]] > source->seq)
            since[groups[row]] = source->seq;
}

void read_set_add_scan(read_set *self, const pin *source, const schema *fields,
                       const expr *condition)
{
    const topic_reads *earlier = reads_of(self, source);
    if (earlier->whole_since_seq <= source->seq)
        return;
    const expr *kept = condition && earlier->scans.count < MAX_CONDITIONS_PER_TOPIC
                           ? expr_copy(condition, self->memory)
                           : NULL;
    topic_reads *reads = begin_read(self, source, !kept);
    if (reads)
        ARENA_PUSH(self->memory, reads->scans,
                   (scan_read){schema_copy(fields, self->memory), kept, source->seq});
}

static bool spoils_lookup(const key_reads *lookup, const batch *changes, uint64_t seq,
                          arena *memory)
{
    const batch *keys = batch_conform(changes, lookup->fields, memory);
    const uint32_t *groups = key_table_find(&lookup->keys, keys->columns, keys->rows, memory);
    const uint64_t *since = key_table_states(&lookup->keys, lookup->since_array);
    for (uint32_t row = 0; row < keys->rows; row++)
        if (groups[row] != ROW_NONE && since[groups[row]] <= seq)
            return true;
    return false;
}

/* A row for which the condition fails would have failed the read. */
static bool spoils_scan(const scan_read *scan, const batch *changes, int64_t now_us, arena *memory)
{
    evaluation context = {.memory = memory, .now_us = now_us};
    uint32_t *selected;
    return expr_select(scan->condition, batch_conform(changes, scan->fields, memory), &context,
                       &selected) > 0 ||
           context.failures.count > 0;
}

/* No pin falls inside a batch, so its first event speaks for all. */
static bool spoils(const topic_reads *reads, const batch *changes, uint64_t seq, int64_t now_us,
                   arena *memory)
{
    VECTOR_EACH (lookup, reads->lookups)
        if (spoils_lookup(*lookup, changes, seq, memory))
            return true;
    VECTOR_EACH (scan, reads->scans)
        if (scan->since_seq <= seq && spoils_scan(scan, changes, now_us, memory))
            return true;
    return false;
}

static bool fail_as_conflict(const topic *source, error *err)
{
    return error_set(err, SQLSTATE_SERIALIZATION,
                     "could not serialize access: another commit changed what this transaction "
                     "read or wrote in %s; run the transaction again",
                     topic_as_named(source)->definition->name);
}

/* Adds the size of the batch to `bytes`. */
static bool check_batch(topic_reads *reads, partition *home, const topic *source, int64_t now_us,
                        size_t *bytes, error *err)
{
    /* Changes that have expired, or that have other columns, cannot be told to be harmless. */
    if (reads->whole_since_seq < source->head.seq || reads->unchecked_seq < source->first_seq ||
        reads->schema_version != source->definition->schema_version)
        return fail_as_conflict(source, err);
    log_record record;
    frame opened;
    if (!read_batch(home, source, reads->unchecked_seq, &record, err) ||
        !frame_open(record.payload, &opened, err))
        return false;
    const batch *changes = frame_decode(&opened, &source->definition->schema, FRAME_TRUSTED,
                                        FRAME_NO_LIMIT, home->scratch, err);
    const bool ok = changes && (!spoils(reads, changes, record.seq, now_us, home->scratch) ||
                                fail_as_conflict(source, err));
    arena_reset(home->scratch);
    reads->unchecked_seq = record.seq + record.events;
    *bytes += record.payload.size;
    return ok;
}

query_status read_set_check(read_set *self, partition *home, int64_t now_us, error *err)
{
    size_t bytes = 0;
    VECTOR_EACH (each, self->topics) {
        const topic *source = partition_topic(home, (*each)->topic_id);
        while (source && (*each)->unchecked_seq < source->head.seq) {
            if (bytes >= self->slice_bytes) {
                /* Slices grow, so that the check overtakes any writer. */
                self->slice_bytes += self->slice_bytes / 8;
                return QUERY_WAITING;
            }
            if (!check_batch(*each, home, source, now_us, &bytes, err))
                return QUERY_FAILED;
        }
    }
    return QUERY_DONE;
}
