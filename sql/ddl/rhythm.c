/* The RHYTHM clause of CREATE CTABLE ... AS. */
#include "base/time_text.h"
#include "sql/ddl/change.h"
#include "sql/plan/planner.h"

#define MAX_EVERY_US ((int128)100 * 366 * DAY_US)

static bool evaluate(change *self, const char *clause, const ast_expr *written, type_id type,
                     value *out)
{
    if (!plan_constant(written, TYPE(type), self->scratch, out, self->err)) {
        error_prepend(self->err, "%s", clause);
        return change_locate(self, written->position);
    }
    return !out->is_null ||
           change_fail(self, *written, SQLSTATE_BAD_DEFINITION, "%s cannot be NULL", clause);
}

static bool define_length(change *self, const ast_expr *written, rhythm *made)
{
    value given;
    if (!evaluate(self, "RHYTHM", written, TYPE_INTERVAL, &given))
        return false;
    const interval every = made->every = given.as_interval;
    if (every.months && (every.days || every.micros))
        return change_fail(self, *written, SQLSTATE_BAD_DEFINITION,
                           "a rhythm is in months, or in days and smaller units, but not in both");
    if (every.days < 0 || every.micros < 0 || interval_length_us(every) < SECOND_US ||
        interval_length_us(every) > MAX_EVERY_US)
        return change_fail(self, *written, SQLSTATE_BAD_DEFINITION,
                           "a rhythm's interval is from 1 second to 100 years");
    return true;
}

static bool define_zone(change *self, const ast_expr *written, rhythm *made, const time_zone **zone)
{
    value given;
    if (!evaluate(self, "ZONE", written, TYPE_TEXT, &given))
        return false;
    const slice name = string_slice(&given.as_string);
    *zone = time_zone_find(name, self->err);
    if (!*zone)
        return change_locate(self, written->position);
    if (name.size > MAX_ZONE_BYTES)
        return change_fail(self, *written, SQLSTATE_LIMIT, "a zone's name has at most %d bytes",
                           MAX_ZONE_BYTES);
    memcpy(made->zone, name.data, name.size);
    return true;
}

/* Whether it names an instant, and not a reading of the zone's clock. A literal does if it has an
 * offset of its own, which shows in that another cannot be put after it. */
static bool is_instant(change *self, const ast_expr *written)
{
    if (written->kind != AST_STRING)
        return written->kind == AST_CAST && written->type.id == TYPE_TIMESTAMPTZ;
    error ignored;
    int64_t time_us;
    return !datetime_parse(TYPE_TIMESTAMPTZ,
                           slice_of(arena_printf(self->scratch, "%s UTC", written->text)),
                           DATE_ORDER_MDY, &time_us, &ignored);
}

static bool define_origin(change *self, const ast_expr *written, const time_zone *zone,
                          rhythm *made)
{
    value given;
    if (!evaluate(self, "ORIGIN", written, TYPE_TIMESTAMPTZ, &given))
        return false;
    if (!rhythm_reaches(given.as_int))
        return change_fail(self, *written, SQLSTATE_DATETIME_RANGE,
                           "a rhythm's ORIGIN is in the years 1 to 9998");
    made->origin_us =
        zone && is_instant(self, written) ? time_zone_to_local(zone, given.as_int) : given.as_int;
    return true;
}

static bool check_options(change *self)
{
    static const char *const unfit[] = {"valid_from", "valid_to", "valid_for", "ttl",
                                        "allowed_lateness"};
    VECTOR_EACH (given, self->ddl->options)
        for (size_t at = 0; at < COUNT_OF(unfit); at++)
            if (strcmp(given->name.name, unfit[at]) == 0)
                return change_fail(self, given->name, SQLSTATE_BAD_PARAMETER,
                                   "a RHYTHM view takes no %s: each result is valid for its "
                                   "interval, and follows facts however late they come",
                                   unfit[at]);
    return true;
}

bool rhythm_define(change *self, relation *view)
{
    const ast_rhythm *written = &self->ddl->rhythm;
    rhythm *made = &view->options.rhythm;
    const time_zone *zone = NULL;
    if (!written->every)
        return true;
    if (view->kind != RELATION_CTABLE || !view->query)
        return change_fail(self, *written->every, SQLSTATE_BAD_DEFINITION,
                           "only CREATE CTABLE ... AS SELECT can have a RHYTHM");
    view->options.history = true;
    return check_options(self) && define_length(self, written->every, made) &&
           (!written->zone || define_zone(self, written->zone, made, &zone)) &&
           (!written->origin || define_origin(self, written->origin, zone, made));
}
