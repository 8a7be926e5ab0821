#include "agent/operators/patterns/match_rows.h"

#include <math.h>

#include "base/decimal.h"

static bool add_interval(interval *sum, interval more)
{
    return !__builtin_add_overflow(sum->micros, more.micros, &sum->micros) &&
           !__builtin_add_overflow(sum->days, more.days, &sum->days) &&
           !__builtin_add_overflow(sum->months, more.months, &sum->months);
}

static bool add_to_sum(tally *self, type_id type, const void *cell)
{
    switch (type_layout(type)) {
    case LAYOUT_INT:
        self->exact.coefficient += *(const int64_t *)cell;
        return true;
    case LAYOUT_FLOAT: {
        double before = self->approximate, more = *(const double *)cell;
        self->approximate = type == TYPE_REAL ? (float)before + (float)more : before + more;
        return !isinf(self->approximate) || isinf(before) || isinf(more);
    }
    case LAYOUT_DECIMAL: {
        error ignored; /* it can only be an overflow */
        return decimal_add(self->exact, *(const decimal *)cell, &self->exact, &ignored);
    }
    default:
        return add_interval(&self->span, *(const interval *)cell);
    }
}

static void add_value(tally *self, const match_reference *reference, const match_rows *rows,
                      uint32_t at)
{
    const record_layout *cells = rows->layout;
    uint32_t cell = reference->column - rows->settings->key_count;
    if (record_is_null(cells, match_row_at(rows, at), cell))
        return;
    const void *added = record_at(cells, match_row_at(rows, at), cell);
    type_id type = cells->cells[cell].type;
    if (reference->kind == REFERENCE_SUM) {
        self->overflowed |= !add_to_sum(self, type, added);
    } else if (self->count == 0) {
        self->row = at;
    } else if (reference->kind != REFERENCE_COUNT) {
        int order = layout_compare(type_layout(type), added,
                                   record_at(cells, match_row_at(rows, self->row), cell));
        if (reference->kind == REFERENCE_MIN ? order <= 0 : order >= 0)
            self->row = at;
    }
    self->count++;
}

void tally_add(tally *self, const match_reference *reference, const match_rows *rows, uint32_t at)
{
    if (!match_row_is_of(match_row_at(rows, at), reference->variables))
        return;
    bool navigates = reference->kind == REFERENCE_FIRST || reference->kind == REFERENCE_LAST;
    if (!navigates && reference->column != NO_COLUMN_READ) {
        add_value(self, reference, rows, at);
        return;
    }
    if (reference->kind != REFERENCE_FIRST || self->count == reference->offset)
        self->row = at;
    self->count++;
}

static value sum_of(const tally *self, type_id type)
{
    switch (type_layout(type)) {
    case LAYOUT_INT:
        /* A match has too few rows for a sum of integers to leave bigint. */
        return (value){.as_int = (int64_t)self->exact.coefficient};
    case LAYOUT_FLOAT:
        return (value){.as_float = self->approximate};
    case LAYOUT_DECIMAL:
        return (value){.as_decimal = self->exact};
    default:
        return (value){.as_interval = self->span};
    }
}

static uint32_t picked_row(const tally *self, const match_reference *reference,
                           const match_rows *rows)
{
    uint32_t at = self->row;
    for (uint32_t left = reference->kind == REFERENCE_LAST ? reference->offset : 0; left > 0;)
        left -= match_row_is_of(match_row_at(rows, --at), reference->variables);
    return at;
}

bool tally_result(const tally *self, const match_reference *reference, const match_rows *rows,
                  value *out, error *err)
{
    if (self->overflowed)
        return error_set(err, SQLSTATE_OUT_OF_RANGE, "a sum over the match is out of range for %s",
                         type_table[reference->type.id].name);
    if (reference->kind == REFERENCE_MATCH_NUMBER) {
        *out = (value){.as_int = rows->match_number};
    } else if (reference->kind == REFERENCE_COUNT) {
        *out = (value){.as_int = self->count};
    } else if (self->count <= reference->offset) {
        *out = VALUE_NULL;
    } else if (reference->kind == REFERENCE_SUM) {
        *out = sum_of(self, reference->type.id);
    } else if (reference->kind == REFERENCE_CLASSIFIER) {
        const char *name =
            rows->settings->variables.items[match_row_at(rows, self->row)->variable].name;
        *out = (value){.as_string = string_borrow(name, strlen(name))};
    } else {
        *out = match_rows_get(rows, picked_row(self, reference, rows), reference->column);
    }
    return true;
}

bool match_rows_measure(const match_rows *self, const match_reference *reference, uint32_t length,
                        value *out, error *err)
{
    tally total = {0};
    for (uint32_t at = 0; at < length; at++)
        tally_add(&total, reference, self, at);
    return tally_result(&total, reference, self, out, err);
}
