#include "agent/runtime/validation.h"

#include <inttypes.h>

#include "agent/runtime/edits.h"
#include "base/sharding.h"
#include "base/value_text.h"

typedef struct {
    const relation *target;
    const batch *rows;
    arena *memory;
    const error **faults;
} validation;

/* A row's later fault takes the place of an earlier one. */
static void set_fault(validation *self, uint32_t row, const error *fault)
{
    if (!self->faults)
        self->faults = arena_zeroed(self->memory, sizeof *self->faults * self->rows->rows);
    self->faults[row] = fault;
}

/* Where to describe the row's fault. */
static error *fault_at(validation *self, uint32_t row)
{
    error *fault = ARENA_NEW(self->memory, error);
    set_fault(self, row, fault);
    return fault;
}

static bool is_key(const relation *target, uint32_t column_id)
{
    for (uint32_t at = 0; at < target->key.count; at++)
        if (target->key.ids[at] == column_id)
            return true;
    return false;
}

static void check_not_null(validation *self, const field *definition, const column *values)
{
    const bool deletes_need_it = is_key(self->target, definition->id);
    /* The rows share it, since a NULL takes one bit to send and an error hundreds of bytes. */
    error *fault = ARENA_NEW(self->memory, error);
    error_fill(fault, SQLSTATE_NOT_NULL,
               "null value in column \"%s\" of relation \"%s\" violates not-null constraint",
               definition->name, self->target->name);
    for (uint32_t row = 0; row < self->rows->rows; row++)
        if (column_is_null(values, row) && (deletes_need_it || !batch_deletes(self->rows, row)))
            set_fault(self, row, fault);
}

VECTORISED static int64_t greatest(const int64_t *numbers, uint32_t count)
{
    int64_t result = INT64_MIN;
    for (uint32_t at = 0; at < count; at++)
        result = MAX(result, numbers[at]);
    return result;
}

static void check_future(validation *self, const field *definition, const column *times,
                         int64_t now_us)
{
    int64_t latest_us;
    if (__builtin_add_overflow(now_us, self->target->options.max_future_us, &latest_us))
        latest_us = TIME_MAX - 1;
    if (greatest(times->ints, self->rows->rows) <= latest_us)
        return;
    buffer text = {0};
    for (uint32_t row = 0; row < self->rows->rows; row++) {
        if (times->ints[row] <= latest_us || column_is_null(times, row))
            continue;
        const value time = column_get(times, row);
        text.size = 0;
        value_format(times->type, &time, &text);
        error_fill(fault_at(self, row), SQLSTATE_DATETIME_RANGE,
                   "column \"%s\": %s is more than max_future (%" PRId64 " s) ahead of the clock",
                   definition->name, buffer_string(&text),
                   self->target->options.max_future_us / SECOND_US);
    }
    buffer_free(&text);
}

/* At least the size of the longest, and at most twice that. */
VECTORISED static uint32_t size_bound(const string *strings, uint32_t count)
{
    uint32_t bits = 0;
    for (uint32_t at = 0; at < count; at++)
        bits |= strings[at].size;
    return bits;
}

static int64_t row_bytes(const batch *rows, uint32_t row)
{
    int64_t bytes = 0;
    for (uint32_t at = 0; at < rows->schema->count; at++) {
        const column *values = &rows->columns[at];
        if (!column_is_null(values, row))
            bytes += type_layout(values->type) == LAYOUT_STRING ? values->strings[row].size
                                                                : type_width(values->type);
    }
    return bytes;
}

static void check_sizes(validation *self, int64_t max_bytes)
{
    const batch *rows = self->rows;
    int64_t bound = 0;
    for (uint32_t at = 0; at < rows->schema->count; at++) {
        const column *values = &rows->columns[at];
        bound += type_layout(values->type) == LAYOUT_STRING
                     ? size_bound(values->strings, rows->rows)
                     : type_width(values->type);
    }
    for (uint32_t row = 0; bound > max_bytes && row < rows->rows; row++) {
        const int64_t bytes = row_bytes(rows, row);
        if (bytes > max_bytes && !batch_deletes(rows, row))
            error_fill(fault_at(self, row), SQLSTATE_LIMIT,
                       "event of %" PRId64 " bytes is over max_event_bytes (%" PRId64 ")", bytes,
                       max_bytes);
    }
}

VECTORISED static bool are_all(const uint32_t *numbers, uint32_t count, uint32_t wanted)
{
    uint32_t differences = 0;
    for (size_t at = 0; at < count; at++)
        differences |= numbers[at] ^ wanted;
    return differences == 0;
}

static void check_shard(validation *self)
{
    const sharding *split = &self->target->sharding;
    const uint32_t *shard_of = shards_of_rows(self->target, self->rows, self->memory);
    if (are_all(shard_of, self->rows->rows, split->number))
        return;
    error *faults[MAX_SHARDS] = {0};
    for (uint32_t row = 0; row < self->rows->rows; row++) {
        const uint32_t right = shard_of[row];
        if (right == split->number)
            continue;
        if (!faults[right]) {
            faults[right] = ARENA_NEW(self->memory, error);
            error_fill(faults[right], SQLSTATE_UNSUPPORTED,
                       "the row belongs to shard %" PRIu32 " of %s, and this write stays in shard "
                       "%" PRIu32,
                       right, self->target->name, split->number);
        }
        set_fault(self, row, faults[right]);
    }
}

const error **validate_periods(const relation *timeline, const batch *rows, int64_t system_time_us,
                               const error **faults, arena *memory)
{
    validation self = {timeline, rows, memory, faults};
    const period_columns periods =
        edits_periods(edits_from_rows(timeline, rows, system_time_us, memory));
    for (uint32_t row = 0; row < rows->rows; row++) {
        const period valid = edits_period(periods, row, system_time_us);
        if (period_is_empty(valid))
            edits_check_period(valid, fault_at(&self, row));
    }
    return self.faults;
}

const error **validate_rows(const relation *target, const batch *rows, const limits *bounds,
                            int64_t now_us, arena *memory)
{
    validation self = {target, rows, memory, NULL};
    if (relation_is_shard(target) && !target->query && rows->rows > 0)
        check_shard(&self);
    check_sizes(&self, bounds->max_event_bytes);
    for (uint32_t at = target->schema.count; at-- > 0;) {
        const field *definition = &target->schema.fields[at];
        if (definition->not_null && rows->columns[at].nulls)
            check_not_null(&self, definition, &rows->columns[at]);
        if (definition->id == target->watermark_column)
            check_future(&self, definition, &rows->columns[at], now_us);
    }
    return self.faults;
}

bool first_fault(const error **faults, uint32_t rows, error *err)
{
    for (uint32_t row = 0; faults && row < rows; row++) {
        if (faults[row]) {
            *err = *faults[row];
            return true;
        }
    }
    return false;
}
