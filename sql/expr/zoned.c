#include "sql/expr/zoned.h"

static bool holds_instants(sql_type type)
{
    return type.id == TIMESTAMPTZ || type.id == type_array_of(TIMESTAMPTZ);
}

/* Hours are the same everywhere, and the planner can reason about a sum of them. */
static bool is_sum_of_fixed_lengths(const expr *node)
{
    const char *name = node->function->name;
    if (strcmp(name, "+") != 0 && strcmp(name, "-") != 0)
        return false;
    for (uint32_t at = 0; at < node->arg_count; at++) {
        const value *span = constant_argument(node, at);
        if (node->args[at]->type.id == INTERVAL &&
            (!span || span->as_interval.days != 0 || span->as_interval.months != 0))
            return false;
    }
    return true;
}

const time_zone *zone_for_call(const expr *node)
{
    const time_zone *zone = time_zone_in_use();
    if (!zone || is_sum_of_fixed_lengths(node))
        return NULL;
    bool depends = holds_instants(node->type) || node->function->is_volatile;
    for (uint32_t at = 0; at < node->arg_count; at++)
        depends |= holds_instants(node->args[at]->type);
    return depends ? zone : NULL;
}

ROW_KERNEL(change_clock)
{
    const int64_t time_us = arg_int(self, 0, row);
    if (time_is_infinite(time_us))
        return put_int(self, row, time_us);
    const int64_t local_us = local_time(self, self->node->args[0]->type.id, time_us);
    return put_checked_int(self, row, from_local_time(self, self->out.type, local_us));
}

const function zone_cast = {"zone_cast", ANY, {ANY}, .run = change_clock};

bool timestamp_add_in(const time_zone *zone, int64_t time_us, interval span, int64_t *out,
                      error *err)
{
    if (!zone)
        return timestamp_add(time_us, span, out, err);
    const interval steps[] = {{.months = span.months}, {.days = span.days}};
    for (size_t at = 0; at < COUNT_OF(steps); at++) {
        if (steps[at].months == 0 && steps[at].days == 0)
            continue;
        if (!timestamp_add(time_zone_to_local(zone, time_us), steps[at], &time_us, err))
            return false;
        time_us = time_zone_to_utc(zone, time_us);
    }
    return timestamp_add(time_us, (interval){.micros = span.micros}, out, err);
}
