/* Works out window functions for one row after another of an ordered partition. Frames only move
 * forward, so a row enters and leaves each accumulator once. */
#pragma once

#include "agent/operators/accumulator.h"
#include "agent/operators/over/row_list.h"
#include "sql/plan/special/over.h"

/* A partition, of which `dropped` rows after the first `head` may be gone. Positions count them. */
typedef struct {
    packed_row *const *rows;
    int64_t count, head, dropped;
} ordered_rows;

static inline packed_row *ordered_at(const ordered_rows *self, int64_t position)
{
    return self->rows[position < self->head ? position : position - self->dropped];
}

typedef struct {
    const over_call *call;
    /* A min or max whose frame's start moves. Its state is a row_list of the rows that can still
     * come to be the extreme, best first. */
    bool keeps_contenders;
    accumulator accumulator; /* of any other aggregate; else its `kind` is NULL */
    size_t state_offset;     /* from the start of a cursor */
} frame_function;

/* What the partitions of one window have in common. */
typedef struct {
    const packing *shape;
    frame_function *functions;
    uint32_t count;
    bool counts_peers;
    int64_t head;        /* how many of a partition's first rows any later one may read */
    size_t cursor_words; /* the positions, which the accumulators' states follow */
    size_t cursor_bytes;
    value *results; /* of the last step; long strings may be borrowed from the partition's rows */
    error failure;
} frame_program;

/* Starts as `cursor_bytes` zeros, at the first row. */
typedef struct {
    int64_t next;
    int64_t peers_start, peers_end, earlier_peer_groups;
    struct frame_position {
        int64_t start, end;
        int64_t added_start, added_end; /* the rows that the accumulator has */
    } frames[];
} frame_cursor;

void frame_program_init(frame_program *self, const over_settings *settings, const packing *shape,
                        arena *lasting);

/* Frees what the cursor holds, and leaves it at the first row. */
void frame_cursor_reset(frame_program *self, frame_cursor *cursor);
/* Moves forward to a row of a partition that has dropped none. */
void frame_cursor_skip(const frame_program *self, frame_cursor *cursor, const ordered_rows *rows,
                       int64_t position);
/* Sets `results` for the next row, whose frames are whole. If one fails it is NULL, and this is
 * false with `failure` set. */
bool frame_cursor_step(frame_program *self, frame_cursor *cursor, const ordered_rows *rows,
                       arena *memory);
/* The first position after the head that later steps can read. */
int64_t frame_cursor_reach(const frame_program *self, const frame_cursor *cursor);

typedef struct {
    int64_t start, end;
} position_range;

/* The rows whose results can change when `row` comes or goes. `place` is where its equals lie. */
position_range frame_program_affected(const frame_program *self, const ordered_rows *rows,
                                      const packed_row *row, position_range place);

void frame_cursors_save(const frame_program *self, frame_cursor *const *cursors, uint32_t count,
                        state_writer *out);
void frame_cursors_load(frame_program *self, frame_cursor *const *cursors, uint32_t count,
                        state_reader *in);
