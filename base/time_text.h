/* Dates, times and intervals to and from text. */
#pragma once

#include "base/type.h"

/* How to read 01/02/2024. */
typedef enum {
    DATE_ORDER_UNKNOWN, /* only where one reading is possible, and the year has four digits */
    DATE_ORDER_MDY,     /* PostgreSQL's default */
    DATE_ORDER_DMY,
    DATE_ORDER_YMD,
} date_order;

/* The code of the error for a date that needs an order. */
#define SQLSTATE_AMBIGUOUS_DATE "22W01"

/* For date, time, timestamp and timestamptz. */
bool datetime_parse(type_id id, slice text, date_order order, int64_t *out, error *err);
/* With `iso`, as JSON has it: a T before the time, and minutes in the offset. */
void datetime_format(type_id id, int64_t time, bool iso, buffer *out);
/* HH:MM:SS and any fraction. The hours may pass 24. */
void clock_format(uint64_t micros, buffer *out);

bool interval_parse(slice text, interval *out, error *err);
void interval_format(interval self, buffer *out);
