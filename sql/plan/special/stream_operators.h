/* BSORT, ON_CHANGE, ON_SILENCE and RESAMPLE: functions in FROM that work on each key's events in
 * turn. The operands of each input begin with its PARTITION BY keys, of which NULL is one like any
 * other. No input retracts, and no row is given twice. */
#pragma once

#include "sql/plan/plan.h"

/* The operand by which an input is put in order. In a continuous plan it is an event time. In a
 * finite one nothing is late, and the order is settled when the input ends. */
typedef struct {
    uint32_t column;
    int64_t lag_us;
    int position; /* for the planner's errors */
} time_operand;

/* Holds `slack` rows for each key, and for each further one gives the least by the operand after
 * the keys: NULL first, and of equals the first to arrive. A key is emptied, in order, when no row
 * has arrived for `timeout_us`, the input ends, or windows are closed by hand.
 *
 * The output's watermark is the input's, but stays at or before every event time that is held. Rows
 * are marked as behind by that watermark, so one that the sort puts back in place is not late. */
typedef struct {
    uint32_t key_count;
    uint32_t slack;     /* at least 1 */
    int64_t timeout_us; /* or 0 */
} bsort_settings;

/* Gives a row if the operand after the keys is true, and was not for the key's row before. If
 * `ordered`, it goes by `time` and then by arrival, and adds a copy of `time`, which is the only
 * event time that is still bounded. */
typedef struct {
    uint32_t key_count;
    bool ordered;
    time_operand time;
} on_change_settings;

/* Gives each row that the next of its key does not follow within less than `gap_us`, in the order
 * of `time`, and adds the moment at which the gap is complete. With `by_clock`, a continuous plan
 * goes by arrival and ticks, and these are also its output's watermark. */
typedef struct {
    uint32_t key_count;
    time_operand time;
    bool by_clock;
    int64_t gap_us;
} on_silence_settings;

typedef enum { SAMPLE_INTERPOLATE, SAMPLE_PREVIOUS, SAMPLE_NEAREST } sample_kind;

/* Gives each left row, in the order of its time, once both watermarks have passed its band. It adds
 * a copy of that time, then the calls of `aggregate`, then the samples, all over the right rows of
 * its key that lie within `band_us`. The output's watermark is the lesser of the inputs'.
 *
 * The right input carries nothing. Its operands are the keys, the time, an argument for each
 * sample, and what the calls read. */
typedef struct {
    uint32_t key_count;
    time_operand times[2];
    int64_t band_us;
    /* Not part of the tree. Its calls are over the right operands, and its one key, a bigint, is a
     * place for the number of the left row. */
    const plan_node *aggregate;
    VECTOR(sample_kind) samples;
} resample_settings;

extern const special_kind bsort_special, on_change_special, on_silence_special, resample_special;

/* Saturates, and leaves the infinities, and so WATERMARK_NONE, as they are. */
static inline int64_t time_moved(int64_t time_us, int64_t by_us)
{
    int64_t moved_us;
    if (time_us == TIME_MIN || time_us == TIME_MAX)
        return time_us;
    if (__builtin_add_overflow(time_us, by_us, &moved_us))
        return by_us < 0 ? TIME_MIN : TIME_MAX;
    return moved_us;
}
