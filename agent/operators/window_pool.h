/* The open windows of an aggregate whose groups each have their own: what sessions share with
 * windows that close by slack, count or time-out.
 *
 * A window has a slot, which holds its accumulators or, where those cannot be merged, its rows. The
 * operator goes through a batch row by row and says what is to happen. The pool notes that, and
 * does it column by column when it is settled: first merges, then additions, then results. */
#pragma once

#include "agent/operators/aggregation.h"
#include "agent/operators/window_queue.h"

/* Slot 0 is never used, so that a state of zeros has no windows. */
#define NO_SLOT 0

typedef struct {
    int64_t start_us, end_us;
    int64_t serial; /* rises with each window opened; 0 once it is dropped */
    uint32_t group;
    uint32_t earlier, later;      /* in its group */
    uint32_t first_row, last_row; /* among the kept rows, plus one */
    bool shown;                   /* it has a row in the output, under EMIT_CHANGES */
    bool touched, absorbed;
    bool timed_out;         /* for the operator */
    int64_t number, events; /* for the operator */
} open_window;

/* What an operator's state for a group begins with. It is all 64-bit words. */
typedef struct {
    uint32_t oldest, newest;
} window_group;

/* A row of the output: a window as it was when it was noted, and the slots that make it up. */
typedef struct {
    uint32_t slot, parts;
    int64_t start_us, end_us;
} window_view;

typedef struct {
    uint32_t into, from;
} window_merge;

typedef VECTOR(uint32_t) slot_list;
typedef VECTOR(window_view) window_view_list;

typedef struct {
    stage *owner;
    aggregation work; /* as if it grouped by slot; its inputs end with the real keys */
    plan_node by_slot;
    schema keys, arguments;
    bool merges, grows;

    key_table groups;
    uint32_t group_array;
    size_t group_bytes;
    bool keeps_groups; /* one stays when it has no window */

    group_set *slots;
    uint32_t window_array;
    open_window *windows; /* by slot; they move when one is opened */
    uint32_t free_slot, open_count;
    int64_t last_serial;
    row_store rows; /* column 0 links each to the next of its window, or to the next free one */
    uint32_t free_row;
    window_queue by_end, by_timeout;

    /* What is noted, in the arena of the call. */
    struct {
        const batch *evaluated;
        slot_list added_rows, added_slots, dropped, emptied;
        VECTOR(window_merge) merged;
        window_view_list views; /* windows to give or, if they grow, as they were */
    } noted;
} window_pool;

void window_pool_init(window_pool *self, stage *owner, size_t group_bytes, bool keeps_groups);
void window_pool_release(window_pool *self);

/* The time, the arguments and the keys of *rows, as aggregation_evaluate() gives them. */
const batch *window_pool_evaluate(window_pool *self, const batch **rows);
/* Starts on such a batch, and gives each row's group. */
const uint32_t *window_pool_begin(window_pool *self, const batch *evaluated);

static inline void *window_pool_group(const window_pool *self, uint32_t group)
{
    return (char *)key_table_states(&self->groups, self->group_array) + group * self->group_bytes;
}

/* A new window, which follows `earlier` in its group, or comes first if that is NO_SLOT. */
uint32_t window_pool_open(window_pool *self, uint32_t group, uint32_t earlier, int64_t start_us,
                          int64_t end_us);
/* Notes a window that grows as it is now. This must come before any change to its edges. */
void window_pool_touch(window_pool *self, uint32_t slot);
void window_pool_reserve(window_pool *self);

static inline void window_pool_add(window_pool *self, uint32_t slot, uint32_t row)
{
    if (self->grows && !self->windows[slot].touched)
        window_pool_touch(self, slot);
    size_t at = self->noted.added_rows.count;
    if (at == self->noted.added_rows.capacity)
        window_pool_reserve(self);
    self->noted.added_rows.items[at] = row;
    self->noted.added_slots.items[at] = slot;
    self->noted.added_rows.count++;
}

/* Drops `from`, and gives its rows to `into`. No addition may be noted yet. */
void window_pool_merge(window_pool *self, uint32_t into, uint32_t from);
/* Gives the window, unless it grows, with the rows of `parts` slots of its group from its own on.
 */
void window_pool_give(window_pool *self, uint32_t slot, uint32_t parts);
/* Takes it out of its group's list, though it keeps its link to the next until the pool settles. */
void window_pool_drop(window_pool *self, uint32_t slot);
/* For the group of a row that went to no window, and so may have none. */
void window_pool_check_group(window_pool *self, uint32_t group);

void window_pool_enqueue(window_pool *self, window_queue *queue, uint32_t slot, int64_t due_us);
/* The next open window that is due by then, or NO_SLOT. By end, that is the end it has now. */
uint32_t window_pool_next_due(window_pool *self, window_queue *queue, int64_t until_us);

static inline bool window_pool_is_full(const window_pool *self)
{
    return self->noted.views.count >= BATCH_ROWS ||
           self->noted.added_rows.count >= 4 * (size_t)BATCH_ROWS;
}

/* Does what was noted, and emits at most one batch, which leaves the watermark where it is. */
bool window_pool_settle(window_pool *self, const batch_header *header);
/* The same, as the last thing in a call of the operator. It renumbers groups. */
bool window_pool_end(window_pool *self, const batch_header *header);

void window_pool_save(const window_pool *self, state_writer *out);
void window_pool_load(window_pool *self, state_reader *in);
