#include "sql/plan/window_spec.h"

#include <inttypes.h>

#include "base/value_text.h"

static void plain_fields(const field *time, field bounds[2])
{
    bounds[0] = (field){.name = "window_start", .type = TYPE(time->type.id)};
    bounds[1] = (field){.name = "window_end", .type = TYPE(time->type.id)};
}

static void bound_field(field *made, int64_t lag_us)
{
    made->is_event_time = true;
    made->time_lag_us = lag_us;
}

/* No zone has put its clocks back by more than a day. */
static int64_t longest_us(const window_spec *self)
{
    return self->size_us + (self->zone ? DAY_US : 0);
}

void window_fields_of_rows(const window_spec *self, const field *time, field bounds[2])
{
    plain_fields(time, bounds);
    if (!time->is_event_time)
        return;
    bound_field(&bounds[0], self->time_lag_us + longest_us(self));
    bound_field(&bounds[1], self->time_lag_us);
}

/* Every window that ends at or before the output's watermark has been given. But for sessions, that
 * watermark is itself a window's end. */
void window_fields_of_groups(const window_spec *self, const field *time, bool closes,
                             field bounds[2])
{
    plain_fields(time, bounds);
    if (!closes || window_closes_by_rows(self))
        return;
    if (self->shape == WINDOW_SESSION) {
        bound_field(&bounds[1], UNEVEN_END_LAG_US);
    } else if (window_follows_calendar(self)) {
        bound_field(&bounds[0], window_tumbles(self) ? 0 : longest_us(self));
        bound_field(&bounds[1], UNEVEN_END_LAG_US);
    } else {
        bound_field(&bounds[0], self->size_us - self->slide_us);
        bound_field(&bounds[1], -self->slide_us);
    }
}

static void format_interval(const char *before, int32_t months, int64_t length_us, buffer *out)
{
    interval fixed = {.micros = length_us % DAY_US, .days = (int32_t)(length_us / DAY_US)};
    buffer_append_string(out, before);
    value_format(TYPE_INTERVAL,
                 &(value){.as_interval = months ? (interval){.months = months} : fixed}, out);
}

static void format_length(const window_spec *self, const field *time, bool is_size, buffer *out)
{
    int64_t length = is_size ? self->size_us : self->slide_us;
    if (type_is_timestamp(time->type.id)) {
        format_interval(", ", is_size ? self->size_months : self->slide_months, length, out);
        return;
    }
    buffer_append_string(out, ", ");
    value_format(TYPE_NUMERIC, &(value){.as_decimal = {length, self->scale, DECIMAL_FINITE}}, out);
}

void window_format(const window_spec *self, const field *time, buffer *out)
{
    static const char *const names[] = {
        [WINDOW_HOP] = "HOP", [WINDOW_CUMULATE] = "CUMULATE", [WINDOW_SESSION] = "SESSION"};
    buffer_printf(out, "%s(%s", window_tumbles(self) ? "TUMBLE" : names[self->shape],
                  self->closing == CLOSE_BY_COUNT ? "row number" : time->name);
    if (!window_tumbles(self) && self->shape != WINDOW_SESSION)
        format_length(self, time, false, out);
    format_length(self, time, true, out);
    if (self->zone)
        buffer_printf(out, ", zone => '%s'", self->zone_name);
    if (self->closing == CLOSE_BY_SLACK)
        buffer_printf(out, ", slack => %" PRId64, self->slack);
    if (self->timeout_us)
        format_interval(", timeout => ", 0, self->timeout_us, out);
    buffer_append_string(out, ")");
}
