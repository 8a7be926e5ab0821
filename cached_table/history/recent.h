/* The records of a history that are in memory, by key: those that are valid now or later, and those
 * that wait to be written out. Does no I/O.
 *
 * Stamps order the comings and goings of records among the snapshots. A record that has gone to
 * disk stays here, as departed, while a snapshot from before that needs it. */
#pragma once

#include "cached_table/history/record.h"
#include "cached_table/key.h"
#include "cached_table/slot_map.h"

#define STAMP_NEVER UINT64_MAX

/* A tuple follows it, whose `stamp` says when the record came, `older` is the slot of its key, and
 * `is_dead` marks a vacant slot. The values never change. */
typedef struct {
    record_times times;
    uint64_t departed; /* a stamp */
} record;

/* Slots of records. Most keys have few, and then allocate nothing. */
typedef struct {
    uint32_t count, capacity; /* no capacity while they lie inside */
    union {
        uint32_t inside[2];
        uint32_t *outside;
    };
} record_list;

typedef struct {
    record_list believed; /* in the order of valid time */
    record_list others;   /* ended or departed */
    uint32_t tag;
} key_entry;

typedef struct {
    int64_t time_us;
    uint32_t slot;
} record_edge;

#define GROUP_SLOTS 128

/* Lets scans skip a run of slots. A write only marks it, and the next scan finds its bounds. */
typedef struct {
    record_bounds bounds;
    bool is_stale;
} slot_group;

typedef enum { KIND_BELIEVED, KIND_ENDED, KIND_COUNT } record_kind;

typedef struct {
    tuple_format format; /* the table's columns, then any dropped ones that snapshots may read */
    uint32_t column_count;
    tuple_key key;
    slot_pool records, keys;
    slot_map map;
    VECTOR(slot_group) groups;
    VECTOR(uint64_t) leaving; /* a bit a slot; all clear between calls */
    size_t list_bytes;
    uint64_t versions;
    uint64_t stamp; /* what happens now is hidden from snapshots with a lower one */
    slot_list departed;

    /* Records that can go to disk, oldest first; and a heap of the starts and ends of believed
     * versions after `edges_after_us`. Entries of both go stale, and are checked when taken. */
    slot_list retired[KIND_COUNT];
    size_t retired_string_bytes[KIND_COUNT]; /* too high by stale entries, until the list empties */
    VECTOR(record_edge) edges;
    int64_t edges_after_us;
} recent;

recent *recent_new(const schema *columns, column_list key);
void recent_destroy(recent **self);
void recent_alter(recent *self, const schema *columns, bool keeps_dropped, arena *scratch);
size_t recent_bytes(const recent *self);

static inline record *recent_at(const recent *self, uint32_t slot)
{
    return slot_pool_at(&self->records, slot);
}

static inline tuple *record_tuple(const record *self)
{
    return (tuple *)(self + 1);
}

#define PREFETCH_RECORDS 12

static inline void recent_prefetch(const recent *self, uint32_t slot)
{
    const char *start = (const char *)recent_at(self, slot);
    __builtin_prefetch(start);
    __builtin_prefetch(start + sizeof(record) + sizeof(tuple) - 4);
    __builtin_prefetch(start + self->records.item_bytes - 1);
}

static inline bool record_is_seen(const record *self, uint64_t stamp)
{
    const tuple *row = record_tuple(self);
    return !row->is_dead && row->stamp <= stamp && stamp < self->departed;
}

static inline key_entry *recent_key(const recent *self, uint32_t key_slot)
{
    return slot_pool_at(&self->keys, key_slot);
}

static inline uint32_t *record_list_slots(record_list *self)
{
    return self->capacity ? self->outside : self->inside;
}

/* SLOT_NONE if no record has the key. */
uint32_t recent_find_key(const recent *self, key_ref key, uint32_t tag);
/* The place in `believed` of the first record that ends after that valid time. */
uint32_t recent_seek(const recent *self, key_entry *key, int64_t time_us);
bool recent_same_values(const recent *self, const tuple *a, const tuple *b);

/* Copies the values, and returns the slot. A `*key_slot` of SLOT_NONE gets a new key. */
uint32_t recent_add(recent *self, uint32_t *key_slot, uint32_t tag, const tuple *values,
                    const record_times *times);
/* The start of the valid time stays. */
void recent_change(recent *self, uint32_t slot, const record_times *times);
/* Takes records away from new readers, and frees those that came after `needed_stamp`. It is
 * quickest if the records of a key are together. */
void recent_remove(recent *self, const uint32_t *slots, uint32_t count, uint64_t needed_stamp);
/* Frees the departed records that no snapshot with one of these stamps sees. */
void recent_reclaim(recent *self, const uint64_t *stamps, size_t count);

/* Notes the times of a record that has come or changed. */
void recent_schedule(recent *self, uint32_t slot);
/* Retires the believed records that end by then. */
void recent_advance(recent *self, int64_t time_us);
/* The first start or end after `edges_after_us`, or TIME_MAX. */
int64_t recent_next_edge(recent *self);
size_t recent_retired_bytes(const recent *self, record_kind kind);
/* How many of a kind's oldest entries stay within both limits, but for the last one's bytes. */
uint32_t recent_count_oldest(const recent *self, record_kind kind, uint32_t most, size_t most_bytes,
                             size_t *string_bytes);
/* The oldest retired records of a kind, each once, from at most `most` entries. Returns how many
 * there are. The caller removes them, and then has the entries dropped. */
uint32_t recent_oldest(recent *self, record_kind kind, uint32_t most, uint32_t *slots);
void recent_drop_oldest(recent *self, record_kind kind, uint32_t count, size_t string_bytes);
/* Drops the stale entries of `retired`. */
void recent_prune_retired(recent *self);
