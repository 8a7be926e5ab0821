#include "agent/operators/over/range_bound.h"

#include <math.h>

#include "base/calendar.h"
#include "base/decimal.h"

/* Each of these compares `number` with `base` moved by the offset: up if `sign` is 1, and down if
 * it is -1. A sum that is out of range lies beyond every finite value. */

static int compare_wide(int128 a, int128 b)
{
    return (a > b) - (a < b);
}

static int compare_times(type_id type, int64_t number, int64_t base, interval offset, int sign)
{
    if (type == TYPE_TIME)
        return compare_wide(number, base + (int128)sign * offset.micros);
    if (number == TIME_MAX || number == TIME_MIN || base == TIME_MAX || base == TIME_MIN)
        return compare_wide(number, base);
    const int64_t unit_us = type == TYPE_DATE ? DAY_US : 1;
    int128 bound_us = (int128)base * unit_us;
    if (offset.months != 0) {
        interval months = {.months = (int32_t)((int64_t)sign * offset.months)};
        int64_t moved_us;
        error ignored;
        if (bound_us != (int64_t)bound_us ||
            !timestamp_add((int64_t)bound_us, months, &moved_us, &ignored))
            return -sign;
        bound_us = moved_us;
    }
    bound_us += sign * ((int128)offset.days * DAY_US + offset.micros);
    return compare_wide((int128)number * unit_us, bound_us);
}

static int compare_floats(double number, double base, double offset, int sign)
{
    double bound = base + sign * offset;
    if (isnan(number) || isnan(base))
        return (isnan(number) != 0) - (isnan(base) != 0);
    /* An infinite offset from the opposite infinity reaches everything. */
    return isnan(bound) ? 0 : (number > bound) - (number < bound);
}

static int compare_decimals(decimal number, decimal base, decimal offset, int sign)
{
    if (number.kind == DECIMAL_NAN || base.kind == DECIMAL_NAN)
        return decimal_compare(number, base);
    decimal bound = sign > 0 ? offset : decimal_negate(offset);
    error ignored;
    if (offset.kind != DECIMAL_FINITE && base.kind != DECIMAL_FINITE && base.kind != bound.kind)
        return 0;
    if (offset.kind == DECIMAL_FINITE && !decimal_add(base, bound, &bound, &ignored))
        return number.kind == DECIMAL_FINITE ? -sign : decimal_compare(number, base);
    return decimal_compare(number, bound);
}

static int compare_cells(type_id type, const void *number, const void *base, const value *offset,
                         int sign)
{
    switch (type) {
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        return compare_wide(*(const int64_t *)number,
                            *(const int64_t *)base + (int128)sign * offset->as_int);
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return compare_floats(*(const double *)number, *(const double *)base, offset->as_float,
                              sign);
    case TYPE_NUMERIC:
        return compare_decimals(*(const decimal *)number, *(const decimal *)base,
                                offset->as_decimal, sign);
    case TYPE_INTERVAL:
        return compare_wide(interval_length_us(*(const interval *)number),
                            interval_length_us(*(const interval *)base) +
                                sign * interval_length_us(offset->as_interval));
    default:
        return compare_times(type, *(const int64_t *)number, *(const int64_t *)base,
                             offset->as_interval, sign);
    }
}

int range_bound_compare(const packing *shape, const frame_bound *bound, const packed_row *row,
                        const packed_row *current)
{
    const sort_key *key = shape->order.items;
    if (bound->kind == BOUND_PEERS || packed_is_null(row, key->column) ||
        packed_is_null(current, key->column))
        return packed_compare_keys(shape, row, current);
    int order = compare_cells(shape->fields[key->column].type, packed_cell(shape, row, key->column),
                              packed_cell(shape, current, key->column), &bound->offset,
                              bound->precedes == key->descending ? 1 : -1);
    return key->descending ? -order : order;
}
