#include "agent/runtime/edits.h"

#include "base/calendar.h"
#include "base/value_text.h"

static column *find_column(const batch *rows, uint32_t id)
{
    const int at = schema_find_id(rows->schema, id);
    ASSERT(at >= 0);
    return &rows->columns[at];
}

period_columns edits_periods(const batch *edits)
{
    return (period_columns){find_column(edits, COLUMN_ID_VALID_FROM),
                            find_column(edits, COLUMN_ID_VALID_TO)};
}

/* A date means its midnight in UTC, and one too far away for a timestamp is an infinity. */
static int64_t instant_at(const column *times, uint32_t row)
{
    int64_t time_us = times->ints[row];
    if (times->type == TYPE_DATE && __builtin_mul_overflow(times->ints[row], DAY_US, &time_us))
        return times->ints[row] < 0 ? TIME_MIN : TIME_MAX;
    return time_us;
}

static column fill_from(const column *given, const column *times, uint32_t rows, arena *memory)
{
    column result = column_new(TYPE_TIMESTAMPTZ, rows, memory);
    for (uint32_t row = 0; row < rows; row++) {
        if (!column_is_null(given, row))
            result.ints[row] = given->ints[row];
        else if (!column_is_null(times, row))
            result.ints[row] = instant_at(times, row);
        else
            column_set(&result, row, &VALUE_NULL, rows, memory);
    }
    return result;
}

/* A delete that says nothing of its period clears the key from now on. */
static column fill_after(const batch *edits, interval span, int64_t system_time_us, arena *memory)
{
    const period_columns periods = edits_periods(edits);
    column result = column_new(TYPE_TIMESTAMPTZ, edits->rows, memory);
    for (uint32_t row = 0; row < edits->rows; row++) {
        const int64_t from_us = edits_period(periods, row, system_time_us).from_us;
        error beyond_the_calendar;
        if (!column_is_null(periods.to, row))
            result.ints[row] = periods.to->ints[row];
        else if ((batch_deletes(edits, row) && column_is_null(periods.from, row)) ||
                 !timestamp_add(from_us, span, &result.ints[row], &beyond_the_calendar))
            column_set(&result, row, &VALUE_NULL, edits->rows, memory);
    }
    return result;
}

batch *edits_from_rows(const relation *timeline, const batch *rows, int64_t system_time_us,
                       arena *memory)
{
    const relation_options *options = &timeline->options;
    batch *edits =
        arena_copy(memory, batch_conform(rows, &timeline->schema, memory), sizeof *edits);
    edits->columns = arena_copy(memory, edits->columns, sizeof(column) * timeline->schema.count);
    column *from = find_column(edits, COLUMN_ID_VALID_FROM);
    column *to = find_column(edits, COLUMN_ID_VALID_TO);
    if (options->valid_from_column)
        *from = fill_from(from, find_column(edits, options->valid_from_column), rows->rows, memory);
    if (options->valid_to_column)
        *to = fill_from(to, find_column(edits, options->valid_to_column), rows->rows, memory);
    if (interval_length_us(options->valid_for) != 0)
        *to = fill_after(edits, options->valid_for, system_time_us, memory);
    return edits;
}

batch *edits_during(const relation *timeline, const batch *rows, period valid, arena *memory)
{
    batch *edits = batch_conform(rows, &timeline->schema, memory);
    *find_column(edits, COLUMN_ID_VALID_FROM) =
        column_repeat(TYPE_TIMESTAMPTZ, &(value){.as_int = valid.from_us}, rows->rows, memory);
    *find_column(edits, COLUMN_ID_VALID_TO) =
        column_repeat(TYPE_TIMESTAMPTZ, &(value){.as_int = valid.to_us}, rows->rows, memory);
    return edits;
}

bool edits_end_at_next(const relation *timeline)
{
    return timeline->options.valid_from_column != 0;
}

bool edits_check_period(period valid, error *err)
{
    if (!period_is_empty(valid))
        return true;
    buffer text = {0};
    value_format(TYPE_TIMESTAMPTZ, &(value){.as_int = valid.from_us}, &text);
    buffer_printf(&text, " to ");
    value_format(TYPE_TIMESTAMPTZ, &(value){.as_int = valid.to_us}, &text);
    error_fill(err, SQLSTATE_DATA,
               "the row would be valid from %s; a period must end after it starts",
               buffer_string(&text));
    buffer_free(&text);
    return false;
}

schema *edits_key_fields(const relation *table, arena *memory)
{
    schema *keys = ARENA_NEW(memory, schema);
    *keys = (schema){ARENA_ARRAY(memory, field, table->key.count), table->key.count};
    for (uint32_t at = 0; at < keys->count; at++)
        keys->fields[at] = table->schema.fields[schema_find_id(&table->schema, table->key.ids[at])];
    return keys;
}

const column *edits_keys(const relation *table, const batch *rows, arena *memory)
{
    column *keys = ARENA_ARRAY(memory, column, table->key.count);
    for (uint32_t at = 0; at < table->key.count; at++)
        keys[at] = *find_column(rows, table->key.ids[at]);
    return keys;
}

bool edits_share_key(const column *keys, uint32_t key_count, uint32_t row, uint32_t other_row)
{
    for (uint32_t at = 0; at < key_count; at++)
        if (!column_equal_at(&keys[at], row, &keys[at], other_row))
            return false;
    return true;
}
