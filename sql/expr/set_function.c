/* A set is a series, or the items of a jsonb value or of an array. Text is split into an array
 * first. */
#include "sql/expr/set_function.h"

#include "base/calendar.h"
#include "base/decimal.h"
#include "sql/expr/function.h"
#include "sql/expr/jsonb_scan.h"
#include "sql/expr/zoned.h"

typedef struct {
    const set_function *function;
    type_id first_type; /* of the row */
    const value *operands;
    set_position *position;
    value *row;
    arena *memory;
    error *err;
} reading;

/* Fills in the operands and the types, and may choose another row of the table. */
typedef bool resolver(const expr *const *args, uint32_t count, set_call *out, arena *memory,
                      error *err);

struct set_function {
    const char *name;
    resolver *resolve;
    set_status (*next)(const reading *self);
    type_id item;    /* of a series; or of the last column */
    json_kind takes; /* JSON_NULL unless it reads jsonb */
    const char *columns[SET_MAX_COLUMNS];
    const char *splitter;  /* the function that makes the array from the arguments; or NULL */
    const time_zone *zone; /* of a series of timestamptz */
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
    else if (!timestamp_add_in(self->function->zone, *last, step, last, self->err))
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

/* A second column, if the function has one, counts the elements from 1. */
static set_status next_element(const reading *self)
{
    slice whole = string_slice(&self->operands[0].as_string);
    size_t offset = self->position->offset;
    array_reader items = {self->first_type, {whole.data + offset, whole.size - offset}};
    if (!array_next(&items, self->row, self->memory))
        return SET_END;
    self->position->offset = whole.size - items.rest.size;
    if (self->function->columns[1])
        self->row[1] = (value){.as_int = self->position->given + 1};
    return SET_ROW;
}

static resolver resolve_series, resolve_subscripts, resolve_items, resolve_elements, resolve_unnest;

#define SERIES(next, type) resolve_series, next, .item = (type)
#define ITEMS(type, kind) resolve_items, next_item, .item = (type), .takes = (kind)
#define ELEMENTS resolve_elements, next_element

static const set_function functions[] = {
    {"generate_series", SERIES(next_integer, INT4)},
    {"generate_series", SERIES(next_integer, INT8)},
    {"generate_series", SERIES(next_numeric, NUMERIC)},
    {"generate_series", SERIES(next_timestamp, TIMESTAMP)},
    {"generate_series", SERIES(next_timestamp, TIMESTAMPTZ)},
    {"generate_subscripts", resolve_subscripts, .item = INT4},
    {"jsonb_array_elements", ITEMS(JSONB, JSON_ARRAY), .columns = {"value"}},
    {"jsonb_array_elements_text", ITEMS(TEXT, JSON_ARRAY), .columns = {"value"}},
    {"jsonb_each", ITEMS(JSONB, JSON_OBJECT), .columns = {"key", "value"}},
    {"jsonb_each_text", ITEMS(TEXT, JSON_OBJECT), .columns = {"key", "value"}},
    {"jsonb_object_keys", ITEMS(TEXT, JSON_OBJECT)},
    {"unnest", resolve_unnest, next_item, JSONB, .takes = JSON_ARRAY},
    {"unnest", ELEMENTS, .splitter = NULL},
    {"_pg_expandarray", ELEMENTS, .columns = {"x", "n"}},
    {"string_to_table", ELEMENTS, .splitter = "string_to_array"},
    {"regexp_split_to_table", ELEMENTS, .splitter = "regexp_split_to_array"},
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

const char *const *set_function_fields(const char *name)
{
    const set_function *found = find(name);
    return found && found->columns[1] ? found->columns : NULL;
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
    if (chosen->result == TIMESTAMPTZ && time_zone_in_use()) {
        set_function *zoned = arena_copy(memory, out->function, sizeof *zoned);
        zoned->zone = time_zone_in_use();
        out->function = zoned;
    }
    out->types[0] = TYPE(chosen->result);
    out->is_unique = true;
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

/* The series from an array's first subscript to its last. */
static bool resolve_subscripts(const expr *const *args, uint32_t count, set_call *out,
                               arena *memory, error *err)
{
    static const function signature = {"generate_subscripts", INT4,
                                       .parameters = {ANY_ARRAY, INT4}};
    if (!function_choose(&signature, 1, args, count, err))
        return false;
    const expr *bounds[] = {expr_call("array_lower", args, count, memory, err),
                            expr_call("array_upper", args, count, memory, err)};
    out->function = find("generate_series");
    return bounds[0] && bounds[1] && resolve_series(bounds, COUNT_OF(bounds), out, memory, err);
}

static bool resolve_items(const expr *const *args, uint32_t count, set_call *out, arena *memory,
                          error *err)
{
    function signature = {out->function->name, JSONB, .parameters = {JSONB}};
    if (!function_choose(&signature, 1, args, count, err))
        return false;
    out->types[0] = TYPE(TEXT);
    out->types[out->width - 1] = TYPE(out->function->item);
    out->is_unique = out->function->takes != JSON_ARRAY;
    out->operand_count = 1;
    out->operands[0] = expr_cast(args[0], TYPE(JSONB), CAST_IMPLICIT, memory, err);
    return out->operands[0];
}

static bool resolve_elements(const expr *const *args, uint32_t count, set_call *out, arena *memory,
                             error *err)
{
    const char *splitter = out->function->splitter;
    function signature = {out->function->name, ANY, .parameters = {ANY_ARRAY}};
    if (!splitter && !function_choose(&signature, 1, args, count, err))
        return false;
    const expr *array = splitter ? expr_call(splitter, args, count, memory, err) : args[0];
    if (array && array->type.id == TYPE_UNKNOWN)
        array = expr_cast(array, TYPE(TYPE_TEXT_ARRAY), CAST_IMPLICIT, memory, err);
    if (!array)
        return false;
    out->types[0] = TYPE(type_element(array->type.id));
    out->types[1] = TYPE(INT4);
    out->operand_count = 1;
    out->operands[0] = array;
    return true;
}

/* Of an array it is the table's next row. A literal is taken for jsonb. */
static bool resolve_unnest(const expr *const *args, uint32_t count, set_call *out, arena *memory,
                           error *err)
{
    if (count == 1 && (args[0]->type.id == JSONB || args[0]->type.id == TYPE_UNKNOWN))
        return resolve_items(args, count, out, memory, err);
    out->function++;
    return resolve_elements(args, count, out, memory, err);
}

bool set_call_resolve(const char *name, const expr *const *args, uint32_t count, set_call *out,
                      arena *memory, error *err)
{
    *out = (set_call){.function = find(name)};
    memcpy(out->names, out->function->columns, sizeof out->names);
    out->width = out->names[1] ? 2 : 1;
    return out->function->resolve(args, count, out, memory, err);
}

set_status set_call_next(const set_call *self, const value *operands, set_position *position,
                         value *row, arena *memory, error *err)
{
    set_status status = self->function->next(
        &(reading){self->function, self->types[0].id, operands, position, row, memory, err});
    position->given += status == SET_ROW;
    position->has_ended = status == SET_END;
    return status;
}
