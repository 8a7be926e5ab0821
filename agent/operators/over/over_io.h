/* How rows enter and leave the operators of an over_special node. */
#pragma once

#include "agent/operators/key_table.h"
#include "agent/operators/operator.h"
#include "agent/operators/over/frames.h"

/* Sets up a table of the partitions' keys, which are the first columns of the input. */
void over_keys_init(const stage *owner, key_table *keys);
/* To keep the input's first `inputs` columns, and room for the calls' results if asked. */
void over_packing_init(const stage *owner, packing *shape, uint32_t inputs, bool with_results);
/* The tag of the row that arrives after so many others. */
int64_t over_tag(const packing *shape, int64_t arrivals);

/* Rejects the rows that have no time in one of those columns, or of which one is `delay_us` or
 * more behind the watermark that they met, which is at least `watermark_us`. Returns the rest. */
const batch *over_reject_late(stage *owner, const batch *rows, const closing_key *times,
                              size_t count, int64_t watermark_us);

static inline int64_t time_plus(int64_t time_us, int64_t span_us)
{
    int64_t sum_us;
    if (__builtin_add_overflow(time_us, span_us, &sum_us))
        return span_us > 0 ? TIME_MAX : TIME_MIN;
    return sum_us;
}

/* A batch of the owner's schema, with all but the calls' results filled in from the rows. */
batch *over_output_of(stage *owner, const packing *shape, packed_row *const *rows, uint32_t count,
                      const batch_header *header);

/* Rows with their results, on their way to one batch of inserts. It lives in the call's arena. */
typedef struct {
    packed_row **rows;
    column *results;
    uint32_t count, capacity;
    evaluation outcome;
} answers;

answers answers_new(const stage *owner, uint32_t capacity);
/* Steps the cursor, and adds its row. There must be room. */
void answers_add(answers *self, frame_program *program, frame_cursor *cursor,
                 const ordered_rows *rows);
/* Puts the results into `output`, and emits it without the rows for which one failed. */
bool answers_emit(answers *self, stage *owner, batch *output);

/* Changes to rows that were given. The lists live in the call's arena. */
typedef struct {
    packed_row **rows;
    uint8_t *signs;
    int64_t *numbers; /* the result of top-N; other results are in the rows */
    size_t count, capacity;
} row_changes;

void row_changes_reserve(row_changes *self, size_t more, arena *memory);

static inline void row_changes_add(row_changes *self, packed_row *row, sign change, int64_t number)
{
    self->rows[self->count] = row;
    self->signs[self->count] = change;
    self->numbers[self->count++] = number;
}

/* In batches of bounded size, with no watermark. */
bool row_changes_emit(const row_changes *self, stage *owner, const packing *shape,
                      const batch_header *header);
