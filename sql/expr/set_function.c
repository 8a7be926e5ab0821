/* A set is a series, or the items of a jsonb value. Text is split into a jsonb array first. */
#include "sql/expr/set_function.h"

#include "base/calendar.h"
#include "base/decimal.h"
#include "sql/expr/function.h"
#include "sql/expr/jsonb_scan.h"

typedef struct {
    const set_function *function;
    const value *operands;
    set_position *position;
    value *row;
    arena *memory;
    error *err;
} reading;

struct set_function {
    const char *name;
    set_status (*next)(const reading *self);
    type_id item;    /* of a series; or of the last column */
    json_kind takes; /* JSON_NULL for a series */
    const char *columns[SET_MAX_COLUMNS];
    const function *splitter; /* makes the jsonb from the arguments; or NULL */
};

enum { START, STOP, STEP };

/* Gives the position's last value, unless it is past the stop. */
static set_status give_in_series(const reading *self, int direction)
{
    if (direction == 0) {
        error_fill(self->err, SQLSTATE_BAD_PARAMETER, "step size cannot equal zero");
        return SET_FAILED;
    }
    *self->row = self->position->last;
    int order = value_compare(self->function->item, self->row, &self->operands[STOP]);
    return (direction > 0 ? order > 0 : order < 0) ? SET_END : SET_ROW;
}

static set_status next_integer(const reading *self)
{
    int64_t step = self->operands[STEP].as_int, *last = &self->position->last.as_int;
    if (self->position->given == 0)
        *last = self->operands[START].as_int;
    else if (__builtin_add_overflow(*last, step, last))
        return SET_END;
    return give_in_series(self, (step > 0) - (step < 0));
}

static set_status next_numeric(const reading *self)
{
    decimal step = self->operands[STEP].as_decimal, *last = &self->position->last.as_decimal;
    if (self->operands[START].as_decimal.kind || self->operands[STOP].as_decimal.kind ||
        step.kind) {
        error_fill(self->err, SQLSTATE_BAD_PARAMETER,
                   "the start, stop and step of a series cannot be NaN or infinity");
        return SET_FAILED;
    }
    if (self->position->given == 0)
        *last = self->operands[START].as_decimal;
    else if (!decimal_add(*last, step, last, self->err))
        return SET_FAILED;
    return give_in_series(self, (step.coefficient > 0) - (step.coefficient < 0));
}

static set_status next_timestamp(const reading *self)
{
    interval step = self->operands[STEP].as_interval;
    int64_t *last = &self->position->last.as_int;
    if (time_is_infinite(self->operands[START].as_int)) {
        error_fill(self->err, SQLSTATE_BAD_PARAMETER, "a series cannot start at infinity");
        return SET_FAILED;
    }
    if (self->position->given == 0)
        *last = self->operands[START].as_int;
    else if (!timestamp_add(*last, step, last, self->err))
        return SET_FAILED;
    return give_in_series(self, (interval_length_us(step) > 0) - (interval_length_us(step) < 0));
}

static value part_as(type_id type, slice part, arena *memory)
{
    if (type == TEXT && jsonb_kind(part) == JSON_NULL)
        return VALUE_NULL;
    part = type == TEXT ? jsonb_text(part, memory) : part;
    return (value){.as_string = string_borrow(part.data, part.size)};
}

static set_status next_item(const reading *self)
{
    const set_function *called = self->function;
    jsonb_cursor items = jsonb_open(string_slice(&self->operands[0].as_string));
    if (jsonb_kind(items.whole) != called->takes) {
        error_fill(self->err, SQLSTATE_BAD_PARAMETER, "%s needs a jsonb %s, not a jsonb %s",
                   called->name, called->takes == JSON_ARRAY ? "array" : "object",
                   jsonb_kind_name(items.whole));
        return SET_FAILED;
    }
    items.at = MAX(items.at, self->position->offset);
    if (!jsonb_next(&items))
        return SET_END;
    self->position->offset = items.at;
    if (items.key.data)
        self->row[0] = part_as(TEXT, items.key, self->memory);
    if (!items.key.data || called->columns[1])
        self->row[items.key.data != NULL] = part_as(called->item, items.value, self->memory);
    return SET_ROW;
}

static const set_function functions[] = {
    {"generate_series", next_integer, .item = INT4},
    {"generate_series", next_integer, .item = INT8},
    {"generate_series", next_numeric, .item = NUMERIC},
    {"generate_series", next_timestamp, .item = TIMESTAMP},
    {"generate_series", next_timestamp, .item = TIMESTAMPTZ},
    {"jsonb_array_elements", next_item, JSONB, JSON_ARRAY, .columns = {"value"}},
    {"jsonb_array_elements_text", next_item, TEXT, JSON_ARRAY, .columns = {"value"}},
    {"jsonb_each", next_item, JSONB, JSON_OBJECT, .columns = {"key", "value"}},
    {"jsonb_each_text", next_item, TEXT, JSON_OBJECT, .columns = {"key", "value"}},
    {"jsonb_object_keys", next_item, TEXT, .takes = JSON_OBJECT},
    {"unnest", next_item, JSONB, .takes = JSON_ARRAY},
    {"string_to_table", next_item, TEXT, JSON_ARRAY, .splitter = &split_text_function},
    {"regexp_split_to_table", next_item, TEXT, JSON_ARRAY, .splitter = &split_regex_function},
};

static const set_function *find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}

bool set_function_is_known(const char *name)
{
    return find(name);
}

void set_functions_offer(suggestion *near)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        suggestion_offer(near, functions[i].name);
}

static bool resolve_series(const expr *const *args, uint32_t count, set_call *out, arena *memory,
                           error *err)
{
    static const function signatures[] = {
        {"generate_series", INT4, {INT4, INT4, INT4}, .optional = 1},
        {"generate_series", INT8, {INT8, INT8, INT8}, .optional = 1},
        {"generate_series", NUMERIC, {NUMERIC, NUMERIC, NUMERIC}, .optional = 1},
        {"generate_series", TIMESTAMP, .parameters = {TIMESTAMP, TIMESTAMP, INTERVAL}},
        {"generate_series", TIMESTAMPTZ, .parameters = {TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL}},
    };
    const function *chosen = function_choose(signatures, COUNT_OF(signatures), args, count, err);
    if (!chosen)
        return false;
    while (out->function->item != chosen->result)
        out->function++;
    out->operand_count = SET_MAX_OPERANDS;
    for (uint32_t i = 0; i < out->operand_count; i++) {
        const expr *given =
            i < count ? args[i] : expr_constant(TYPE(INT4), (value){.as_int = 1}, memory);
        out->operands[i] =
            expr_cast(given, TYPE(chosen->parameters[i]), CAST_IMPLICIT, memory, err);
        if (!out->operands[i])
            return false;
    }
    return true;
}

static bool resolve_items(const expr *const *args, uint32_t count, set_call *out, arena *memory,
                          error *err)
{
    const function *splitter = out->function->splitter;
    function plain = {out->function->name, JSONB, .parameters = {JSONB}};
    if (!function_choose(splitter ? splitter : &plain, 1, args, count, err))
        return false;
    const expr **typed = expr_cast_all(args, count, TYPE(splitter ? TEXT : JSONB), memory, err);
    if (!typed)
        return false;
    out->operand_count = 1;
    out->operands[0] =
        splitter ? expr_apply(splitter, TYPE(JSONB), typed, count, memory, err) : typed[0];
    return out->operands[0];
}

bool set_call_resolve(const char *name, const expr *const *args, uint32_t count, set_call *out,
                      arena *memory, error *err)
{
    *out = (set_call){.function = find(name)};
    bool is_series = out->function->next != next_item;
    if (!(is_series ? resolve_series : resolve_items)(args, count, out, memory, err))
        return false;
    memcpy(out->names, out->function->columns, sizeof out->names);
    out->width = out->names[1] ? 2 : 1;
    out->types[0] = TYPE(TEXT);
    out->types[out->width - 1] = TYPE(out->function->item);
    out->is_unique = out->function->takes != JSON_ARRAY;
    return true;
}

set_status set_function_next(const set_function *self, const value *operands,
                             set_position *position, value *row, arena *memory, error *err)
{
    set_status status = self->next(&(reading){self, operands, position, row, memory, err});
    position->given += status == SET_ROW;
    return status;
}
