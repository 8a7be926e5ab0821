/* How windows are laid over rows, and what closes them. */
#pragma once

#include "base/calendar.h"
#include "base/schema.h"

typedef enum {
    WINDOW_HOP,      /* one of the size starts every slide; the two are equal for TUMBLE */
    WINDOW_CUMULATE, /* they start every size, and one ends every slide */
    WINDOW_SESSION,  /* a group's rows that are less than the size apart */
} window_shape;

typedef enum {
    CLOSE_BY_WATERMARK,
    CLOSE_BY_ARRIVAL, /* the column is `_arrived`, and the clock stands for the watermark */
    CLOSE_BY_SLACK,   /* once more than `slack` rows of its group lie at or past a window's end */
    CLOSE_BY_COUNT,   /* the column numbers the rows from 1, and a window closes with its last */
} window_closing;

/* Windows are aligned to the epoch, or to zero. A row whose time is NULL or infinite is in none. */
typedef struct {
    window_shape shape;
    window_closing closing;
    uint32_t time_column; /* of the input; it may hold numbers instead */
    int64_t time_lag_us;  /* that column's: subtracted from every watermark before it is used */
    /* Over numbers these count units of ten to the power of minus `scale`. For a length in months
     * they are the longest that it can be. */
    int64_t size_us, slide_us;
    int32_t scale;
    int32_t size_months, slide_months;
    const time_zone *zone; /* or NULL */
    const char *zone_name;
    int64_t slack;
    int64_t timeout_us;            /* or 0 */
    VECTOR(uint32_t) partition_by; /* columns of the input, until windows are fused */
} window_spec;

static inline bool type_is_timestamp(type_id id)
{
    return id == TYPE_TIMESTAMP || id == TYPE_TIMESTAMPTZ;
}

static inline bool window_tumbles(const window_spec *self)
{
    return self->shape == WINDOW_HOP && self->size_us == self->slide_us;
}

/* Whether edges follow a calendar, so that windows differ in length. */
static inline bool window_follows_calendar(const window_spec *self)
{
    return self->zone || self->size_months;
}

/* Whether the rows of its own group close a window. */
static inline bool window_closes_by_rows(const window_spec *self)
{
    return self->closing == CLOSE_BY_SLACK || self->closing == CLOSE_BY_COUNT;
}

/* Whether window_start alone, or window_end alone, tells one window of a group from the others. */
static inline bool window_is_named_by(const window_spec *self, bool end)
{
    return end || self->shape != WINDOW_CUMULATE;
}

/* The lag of a window_end of which it is only known that the next lies after the watermark. */
#define UNEVEN_END_LAG_US (-1)

/* Sets the types and event-time bounds of window_start and window_end: for rows that pass through
 * with them, or else for an aggregate, which `closes` if it gives each window once. */
void window_fields_of_rows(const window_spec *self, const field *time, field bounds[2]);
void window_fields_of_groups(const window_spec *self, const field *time, bool closes,
                             field bounds[2]);

/* Appends the call, much as it is written. */
void window_format(const window_spec *self, const field *time, buffer *out);
