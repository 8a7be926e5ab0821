/* What a trigger has yet to run for: rows in their source's order, taken an *item* at a time. An
 * item is an event, a change, or an atomic batch. Does no I/O.
 *
 * Rows are numbered from 0 over the trigger's life. Each has a *wave*, which tells the rows of
 * different inboxes that arrived as one. An item that is *due* belongs to the wave that is on its
 * way through the graph. */
#pragma once

#include "base/relation.h"
#include "base/row_buffer.h"
#include "topics/state_file.h"

typedef struct {
    arena *memory;
    const schema *fields; /* the source's, and for a stream _producer and _arrived */
    bool takes_batches;
    int batch_column; /* its place, or -1 */

    row_buffer rows;
    VECTOR(uint64_t)
    marks;          /* for each of those, its wave times 2, plus 1 if an item starts there */
    uint64_t first; /* the number of the first */
    uint64_t taken, due;
    uint64_t whole;    /* the items before this row have all their rows */
    uint64_t next_end; /* of the next item; `taken` if there is none */
} inbox;

inbox inbox_make(const relation *source, bool takes_batches);
void inbox_free(inbox *self);
/* Follows the source's columns. */
void inbox_redefine(inbox *self, const relation *source);

/* Rows of the source, whose waves count up from `wave`. `is_whole` says that an atomic batch that
 * its writer has marked goes no further. */
void inbox_add(inbox *self, const batch *rows, bool is_whole, uint64_t wave, arena *scratch);
/* Ends the last batch of a batch_column. */
void inbox_close(inbox *self);

static inline uint64_t inbox_received(const inbox *self)
{
    return self->first + self->rows.all.rows;
}

static inline bool inbox_has_item(const inbox *self)
{
    return self->next_end > self->taken;
}

static inline bool inbox_is_due(const inbox *self)
{
    return inbox_has_item(self) && self->taken < self->due;
}

/* The next item, within `rows.all`; and its wave, which is that of its last row. */
static inline row_range inbox_item(const inbox *self)
{
    return (row_range){(uint32_t)(self->taken - self->first),
                       (uint32_t)(self->next_end - self->first)};
}

static inline uint64_t inbox_wave(const inbox *self)
{
    return self->marks.items[inbox_item(self).end - 1] / 2;
}

/* Lets go of the rows before that number. */
void inbox_take(inbox *self, uint64_t until);
size_t inbox_bytes(const inbox *self);

void inbox_save(const inbox *self, state_writer *out);
/* Raises `*next_wave` past the waves that it has. */
void inbox_load(inbox *self, state_reader *in, uint64_t *next_wave);
