/* Joins two inputs that only append, and itself only appends.
 *
 * The first operand of each side is its time, and the keys follow. Two rows join if their keys are
 * equal, their times are within the band, and the condition holds. A row is late, and rejected, if
 * its time is before its side's watermark less the lag.
 *
 * The join has a clock, which a left row's time reaches by adding `shift_us` and a right row's as
 * it is. The frontier is the time on that clock before which neither side can bring a row. Once it
 * is past the end of a row's band, that row is dropped, and padded if it had no match. */
#pragma once

#include "sql/plan/plan.h"

/* Both ends are included. TIME_MIN and TIME_MAX stand for no bound. */
typedef struct {
    int64_t least_us, most_us;
} time_range;

/* Saturates, and leaves an infinite time infinite. */
static inline int64_t time_add(int64_t time_us, int64_t by_us)
{
    int64_t sum_us;
    if (time_us == TIME_MIN || time_us == TIME_MAX)
        return time_us;
    if (by_us == TIME_MIN || by_us == TIME_MAX || __builtin_add_overflow(time_us, by_us, &sum_us))
        return by_us < 0 ? TIME_MIN : TIME_MAX;
    return sum_us;
}

static inline time_range time_range_add(time_range a, time_range b)
{
    return (time_range){time_add(a.least_us, b.least_us), time_add(a.most_us, b.most_us)};
}

static inline time_range time_range_negate(time_range self)
{
    return (time_range){self.most_us == TIME_MAX ? TIME_MIN : -self.most_us,
                        self.least_us == TIME_MIN ? TIME_MAX : -self.least_us};
}

typedef enum {
    /* Inner, with no times and no band: a pair comes with its second row, and no row is dropped. */
    STREAM_JOIN_FOR_GOOD,
    /* Inner: a pair comes with its second row. */
    STREAM_JOIN_AT_ONCE,
    /* A pair comes when the frontier has passed both its rows, in the order of the clock. That
     * order does not depend on how the inputs interleave. */
    STREAM_JOIN_IN_ORDER,
    /* As in order, with a band that has no start, of which only the last right row joins. */
    STREAM_JOIN_AS_OF,
} stream_join_method;

typedef struct {
    uint32_t side, operand;
} operand_place;

typedef VECTOR(operand_place) operand_list;

/* What an operand less its side's time must be for the band to be right. */
typedef struct {
    uint32_t operand;
    time_range gap;
} assumed_gap;

typedef struct {
    stream_join_method method;
    join_kind kind;
    uint32_t key_count;
    time_range band;                /* of the right time less the left */
    int64_t shift_us;               /* within the band */
    int64_t lag_us[2];              /* of each side's time */
    int64_t lead_us;                /* how far the output's watermark is ahead of the frontier */
    VECTOR(assumed_gap) assumed[2]; /* a row that is not so is rejected */

    const expr *condition; /* over `tested`; or NULL */
    operand_list tested;
    operand_list times; /* the added columns: copies that the output's watermark bounds */

    int64_t closing_us; /* how far past an event the watermarks go before it has all come out */
    const char *description;
} stream_join;

extern const special_kind stream_join_kind;
