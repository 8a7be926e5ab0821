/* Open windows in the order in which they fall due, as a heap. An entry is not taken out when its
 * window goes, or comes to end later: whoever pops it checks. */
#pragma once

#include "topics/state_file.h"

typedef struct {
    int64_t due_us;
    int64_t serial; /* the window's, which breaks ties and shows whether it still has the slot */
    int64_t slot;
} queued_window;

typedef struct {
    queued_window *items;
    uint32_t count, capacity;
    size_t *meter;
} window_queue;

void window_queue_release(window_queue *self);

/* TIME_MAX if it is empty. */
static inline int64_t window_queue_next(const window_queue *self)
{
    return self->count ? self->items[0].due_us : TIME_MAX;
}

void window_queue_push(window_queue *self, queued_window entry);
/* Takes the first entry, if it is due at or before that time. */
bool window_queue_pop(window_queue *self, int64_t until_us, queued_window *out);

/* Takes out the entries that `is_live` refuses. */
void window_queue_purge(window_queue *self, bool (*is_live)(const void *, const queued_window *),
                        const void *context);

void window_queue_save(const window_queue *self, state_writer *out);
/* Fails the reader if an entry has a slot that is not below `slots`. */
void window_queue_load(window_queue *self, uint32_t slots, state_reader *in);
