/* A record is one row of values with one or two versions. An ordinary update ends a version and
 * goes on believing its past part, so that part and the version it was cut from share a record. */
#pragma once

#include "base/batch.h"
#include "base/period.h"

typedef struct {
    period valid, system;
} version_box;

/* The last version is empty if one commit both added and ended it. The first was valid from the
 * same time, and believed until the last began; it is empty if the record was never cut. */
typedef struct {
    version_box last;
    int64_t first_valid_to_us, first_system_from_us;
} record_times;
_Static_assert(sizeof(record_times) == 6 * sizeof(int64_t), "checkpoints store it as it is");

static inline version_box record_first(const record_times *self)
{
    return (version_box){{self->last.valid.from_us, self->first_valid_to_us},
                         {self->first_system_from_us, self->last.system.from_us}};
}

static inline bool record_is_believed(const record_times *self)
{
    return self->last.system.to_us == TIME_MAX;
}

static inline uint32_t record_versions(const record_times *self)
{
    return !period_is_empty(self->last.system) + !period_is_empty(record_first(self).system);
}

/* The horizon at which retention drops the record, or TIME_MAX: when it ceased to be believed, or
 * when a write without a period replaced it. Facts about a period that was given stay. */
static inline int64_t record_expiry(const record_times *self, bool expires_all_past)
{
    const version_box *last = &self->last;
    bool is_replaced = expires_all_past || last->valid.to_us == last->system.from_us;
    return MIN(last->system.to_us,
               is_replaced ? MAX(last->valid.to_us, last->system.from_us) : TIME_MAX);
}

/* Whether a version that is not empty overlaps the window on both axes. It does not branch. */
static inline bool version_is_within(version_box self, version_box window)
{
    return (self.system.from_us < self.system.to_us) & (self.valid.from_us < window.valid.to_us) &
           (window.valid.from_us < self.valid.to_us) & (self.system.from_us < window.system.to_us) &
           (window.system.from_us < self.system.to_us);
}

#define BOX_NONE ((version_box){{TIME_MAX, TIME_MIN}, {TIME_MAX, TIME_MIN}})
#define SYSTEM_LATEST ((period){TIME_MAX - 1, TIME_MAX})

static inline period period_union(period a, period b)
{
    return (period){MIN(a.from_us, b.from_us), MAX(a.to_us, b.to_us)};
}

static inline version_box box_union(version_box a, version_box b)
{
    return (version_box){period_union(a.valid, b.valid), period_union(a.system, b.system)};
}

/* The minima and maxima of some records. One box around both kinds of version would be open on both
 * axes, and exclude nothing. */
typedef struct {
    version_box first, last;
} record_bounds;

#define BOUNDS_NONE ((record_bounds){BOX_NONE, BOX_NONE})

static inline void bounds_add(record_bounds *self, const record_times *times)
{
    if (!period_is_empty(record_first(times).system))
        self->first = box_union(self->first, record_first(times));
    if (!period_is_empty(times->last.system))
        self->last = box_union(self->last, times->last);
}

static inline bool bounds_touch(const record_bounds *self, version_box window)
{
    return version_is_within(self->first, window) || version_is_within(self->last, window);
}

/* One row of a table's key columns. NULL equals NULL, and comes last. */
typedef struct {
    const column *columns;
    uint32_t count, row;
} key_ref;

static inline int key_compare(key_ref a, key_ref b)
{
    for (uint32_t i = 0; i < a.count; i++) {
        const column *in_a = &a.columns[i], *in_b = &b.columns[i];
        int order =
            type_layout(in_a->type) == LAYOUT_INT && !in_a->nulls && !in_b->nulls
                ? (in_a->ints[a.row] > in_b->ints[b.row]) - (in_a->ints[a.row] < in_b->ints[b.row])
                : column_compare_at(in_a, a.row, in_b, b.row);
        if (order != 0)
            return order;
    }
    return 0;
}

static inline bool key_has_null(key_ref self)
{
    for (uint32_t i = 0; i < self.count; i++)
        if (column_is_null(&self.columns[i], self.row))
            return true;
    return false;
}

static inline key_ref key_at(key_ref self, uint32_t row)
{
    self.row = row;
    return self;
}

/* A copy that borrows nothing. */
key_ref key_copy(key_ref self, arena *memory);
/* A hash for each of the first rows, for a slot_map. */
uint32_t *key_tags(key_ref self, uint32_t rows, arena *memory);
