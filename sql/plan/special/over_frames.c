#include "sql/plan/special/over_frames.h"

#include "base/calendar.h"
#include "base/suggest.h"
#include "sql/plan/bind.h"

#define SQLSTATE_BAD_FRAME_OFFSET "22013"

static const ast_window *find_window(planner *self, const window_list *named, identifier name)
{
    suggestion near = {.typed = name.name};
    VECTOR_EACH (each, *named) {
        if (strcmp(each->name.name, name.name) == 0)
            return each;
        suggestion_offer(&near, each->name.name);
    }
    return refuse(self, name.position, SQLSTATE_NO_OBJECT, "window \"%s\" does not exist%s",
                  name.name, planner_hint(self, near.best));
}

bool window_inherit(planner *self, const window_list *named, ast_window *window)
{
    if (!window->base.name)
        return true;
    const ast_window *base = find_window(self, named, window->base);
    if (!base)
        return false;
    if (window->is_bare) {
        *window = *base;
        return true;
    }
    if (window->partition_by.count || (window->order_by.count && base->order_by.count))
        return refuse(self, window->base.position, SQLSTATE_WINDOWING,
                      "cannot override the %s clause of window \"%s\"",
                      window->partition_by.count ? "PARTITION BY" : "ORDER BY", base->name.name);
    if (base->has_frame)
        return refuse(self, window->base.position, SQLSTATE_WINDOWING,
                      "cannot build on window \"%s\", because it has a frame; use it as it is, "
                      "without parentheses",
                      base->name.name);
    window->partition_by = base->partition_by;
    if (base->order_by.count)
        window->order_by = base->order_by;
    return true;
}

/* TYPE_UNKNOWN for a key that has no distances. */
static type_id distance_type(type_id key)
{
    static const type_id distances[TYPE_COUNT] = {
        [TYPE_SMALLINT] = TYPE_BIGINT,      [TYPE_INTEGER] = TYPE_BIGINT,
        [TYPE_BIGINT] = TYPE_BIGINT,        [TYPE_REAL] = TYPE_DOUBLE,
        [TYPE_DOUBLE] = TYPE_DOUBLE,        [TYPE_NUMERIC] = TYPE_NUMERIC,
        [TYPE_DATE] = TYPE_INTERVAL,        [TYPE_TIME] = TYPE_INTERVAL,
        [TYPE_TIMESTAMP] = TYPE_INTERVAL,   [TYPE_INTERVAL] = TYPE_INTERVAL,
        [TYPE_TIMESTAMPTZ] = TYPE_INTERVAL,
    };
    return distances[key];
}

static bool is_distance(type_id type, const value *offset)
{
    switch (type) {
    case TYPE_BIGINT:
        return offset->as_int >= 0;
    case TYPE_DOUBLE:
        return offset->as_float >= 0;
    case TYPE_NUMERIC:
        return offset->as_decimal.kind == DECIMAL_FINITE
                   ? offset->as_decimal.coefficient >= 0
                   : offset->as_decimal.kind == DECIMAL_INFINITY;
    default:
        return interval_length_us(offset->as_interval) >= 0;
    }
}

static bool bind_offset(planner *self, const ast_expr *syntax, type_id type, value *offset)
{
    if (!bind_constant(self, "a frame's offset", syntax, TYPE(type), offset))
        return false;
    if (offset->is_null)
        return refuse(self, syntax->position, SQLSTATE_NULL_NOT_ALLOWED,
                      "a frame's offset must not be NULL");
    return is_distance(type, offset) || refuse(self, syntax->position, SQLSTATE_BAD_FRAME_OFFSET,
                                               "a frame's offset must not be negative or NaN");
}

static bool bind_range(planner *self, const ast_window *window, const ast_expr *syntax,
                       const expr *key, value *offset)
{
    if (window->order_by.count != 1 || !key)
        return refuse(self, syntax->position, SQLSTATE_WINDOWING,
                      "RANGE with an offset needs exactly one ORDER BY column");
    sql_type type = TYPE(distance_type(key->type.id));
    if (type.id == TYPE_UNKNOWN)
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "RANGE with an offset needs an ORDER BY of numbers or times, not of %s; use "
                      "ROWS",
                      type_table[key->type.id].name);
    const expr *given =
        bind_expr(self, &(clause){.names = &scope_empty, .clause = "RANGE"}, syntax);
    if (!bind_settle(self, given, type, syntax->position))
        return false;
    if (!bind_cast(self, given, type, CAST_IMPLICIT, syntax->position))
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "a RANGE over %s takes an offset of type %s, not %s",
                      type_table[key->type.id].name, type_table[type.id].name,
                      type_table[given->type.id].name);
    return bind_offset(self, syntax, type.id, offset);
}

static bool bind_bound(planner *self, const ast_window *window, const ast_bound *syntax,
                       const expr *key, frame_bound *bound)
{
    *bound = (frame_bound){.kind = BOUND_NONE, .precedes = syntax->kind == AST_PRECEDING};
    if (syntax->kind == AST_CURRENT_ROW && (window->counts_rows || key))
        bound->kind = window->counts_rows ? BOUND_ROWS : BOUND_PEERS;
    if (!syntax->offset)
        return true;
    if (!window->counts_rows) {
        bound->kind = BOUND_RANGE;
        return bind_range(self, window, syntax->offset, key, &bound->offset);
    }
    value rows;
    if (!bind_offset(self, syntax->offset, TYPE_BIGINT, &rows))
        return false;
    bound->kind = BOUND_ROWS;
    bound->rows = MIN(rows.as_int, OVER_MAX_ROWS) * (bound->precedes ? -1 : 1);
    return true;
}

bool window_bind_frame(planner *self, const ast_window *window, const expr *key, over_call *call)
{
    return bind_bound(self, window, &window->start, key, &call->start) &&
           bind_bound(self, window, &window->end, key, &call->end);
}
