#include "client/draft.h"

#include <inttypes.h>

#include "base/calendar.h"
#include "base/clock.h"
#include "base/value_text.h"
#include "topics/events.h"

void draft_init(draft *self, const schema *fields, arena *lasting)
{
    *self = (draft){
        .fields = fields,
        .values = ARENA_ARRAY(lasting, const value *, fields->count),
        .given = ARENA_ARRAY(lasting, value, fields->count),
        .defaults = ARENA_ARRAY(lasting, value, fields->count),
        .is_bad = arena_zeroed(lasting, fields->count * sizeof(bool)),
        .memory = arena_new(),
    };
    for (uint32_t i = 0; i < fields->count; i++) {
        self->defaults[i] = field_default(&fields->fields[i], 0, lasting);
        self->has_default_now |= fields->fields[i].default_now;
    }
    draft_clear(self);
}

void draft_free(draft *self)
{
    arena_destroy(&self->memory);
}

void draft_clear(draft *self)
{
    for (uint32_t i = 0; i < self->fields->count; i++)
        self->values[i] = &self->defaults[i];
    if (self->has_fault)
        memset(self->is_bad, 0, self->fields->count * sizeof(bool));
    if (self->has_memory)
        arena_reset(self->memory);
    self->has_fault = self->has_memory = false;
}

static arena *event_memory(draft *self)
{
    self->has_memory = true;
    return self->memory;
}

void draft_finish(draft *self)
{
    if (!self->has_default_now)
        return;
    int64_t now_us = clock_wall_us(clock_system());
    for (uint32_t i = 0; i < self->fields->count; i++)
        if (self->fields->fields[i].default_now)
            self->defaults[i] = field_default(&self->fields->fields[i], now_us, event_memory(self));
}

const char *draft_to_raw(draft *self)
{
    buffer text = {0};
    buffer_append_char(&text, '{');
    for (uint32_t i = 0; i < self->fields->count; i++) {
        const field *definition = &self->fields->fields[i];
        const value *item = &self->given[i];
        if (self->values[i] != item)
            continue;
        value name = {.as_string = string_borrow(definition->name, strlen(definition->name))};
        buffer_append_string(&text, text.size > 1 ? "," : "");
        value_format_json(TYPE_TEXT, &name, &text);
        buffer_append_char(&text, ':');
        if (item->is_null)
            buffer_append_string(&text, "null");
        else
            value_format_json(self->is_bad[i] ? TYPE_JSONB : definition->type.id, item, &text);
    }
    buffer_append_char(&text, '}');
    const char *raw = slice_printable(buffer_slice(&text), MAX_RAW_BYTES, event_memory(self));
    buffer_free(&text);
    return raw;
}

/* TYPE_COUNT if there is no such column, or if the event is beyond help. */
static type_id type_at(const draft *self, size_t column)
{
    return column < self->fields->count && !self->has_fault ? self->fields->fields[column].type.id
                                                            : TYPE_COUNT;
}

static value *give(draft *self, size_t column)
{
    self->values[column] = &self->given[column];
    self->given[column].is_null = false;
    return &self->given[column];
}

static bool check_column(draft *self, size_t column)
{
    if (column < self->fields->count)
        return true;
    if (!self->has_fault)
        error_fill(&self->fault, SQLSTATE_NO_COLUMN,
                   "a value is set for a column that does not exist; the topic has %u, from 0",
                   self->fields->count);
    self->has_fault = true;
    return false;
}

static void note_bad_value(draft *self, size_t column, const msgpack_object *object, error *fault)
{
    error_prepend(fault, "column \"%s\"", self->fields->fields[column].name);
    if (!self->has_fault)
        self->fault = *fault;
    self->has_fault = self->is_bad[column] = true;
    buffer text = {0};
    object_format_json(object, event_memory(self), &text);
    give(self, column)->as_string = string_copy(text.data, text.size, self->memory);
    buffer_free(&text);
}

void draft_set_object(draft *self, size_t column, msgpack_object object)
{
    if (!check_column(self, column))
        return;
    sql_type type = self->fields->fields[column].type;
    value *item = give(self, column);
    error fault;
    self->is_bad[column] = false;
    if (!unpack_value(&object, type, event_memory(self), item, &fault))
        note_bad_value(self, column, &object, &fault);
    else if (!item->is_null && type_layout(type.id) == LAYOUT_STRING &&
             item->as_string.size > STRING_INLINE)
        item->as_string = string_copy(item->as_string.pointer, item->as_string.size, self->memory);
}

static msgpack_object object_of_int(int64_t number)
{
    return (msgpack_object){number < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER
                                       : MSGPACK_OBJECT_POSITIVE_INTEGER,
                            {.i64 = number}};
}

static bool is_within(type_id type, int64_t number)
{
    return number >= type_table[type].min && number <= type_table[type].max;
}

void draft_set_int(draft *self, size_t column, int64_t number)
{
    type_id type = type_at(self, column);
    if (type >= TYPE_SMALLINT && type <= TYPE_BIGINT && is_within(type, number))
        give(self, column)->as_int = number;
    else
        draft_set_object(self, column, object_of_int(number));
}

void draft_set_double(draft *self, size_t column, double number)
{
    if (type_at(self, column) == TYPE_DOUBLE)
        give(self, column)->as_float = number;
    else
        draft_set_object(self, column, (msgpack_object){MSGPACK_OBJECT_FLOAT64, {.f64 = number}});
}

void draft_set_time(draft *self, size_t column, int64_t time_us)
{
    if (!check_column(self, column))
        return;
    type_id type = self->fields->fields[column].type.id;
    bool is_instant = type == TYPE_DATE || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
    bool is_infinite = is_instant && (time_us == TIME_MIN || time_us == TIME_MAX);
    int64_t number = type == TYPE_DATE && !is_infinite ? floor_divide(time_us, DAY_US) : time_us;
    self->is_bad[column] = false;
    if (type == TYPE_INTERVAL) {
        give(self, column)->as_interval = (interval){.micros = time_us};
    } else if (is_infinite || ((is_instant || type == TYPE_TIME) && is_within(type, number))) {
        give(self, column)->as_int = number;
    } else {
        error fault;
        error_fill(&fault, SQLSTATE_DATETIME_RANGE,
                   "a time of %" PRId64 " microseconds is no value of type %s", time_us,
                   type_table[type].name);
        msgpack_object object = object_of_int(time_us);
        note_bad_value(self, column, &object, &fault);
    }
}

static msgpack_object object_of_bytes(msgpack_object_type type, slice bytes)
{
    msgpack_object object = {.type = type};
    uint32_t size = (uint32_t)MIN(bytes.size, UINT32_MAX);
    if (type == MSGPACK_OBJECT_STR)
        object.via.str = (msgpack_object_str){size, bytes.data};
    else
        object.via.bin = (msgpack_object_bin){size, bytes.data};
    return object;
}

void draft_set_text(draft *self, size_t column, slice text)
{
    if (type_at(self, column) == TYPE_TEXT && text.size <= STRING_INLINE && slice_is_text(text))
        give(self, column)->as_string = string_borrow(text.data, text.size);
    else
        draft_set_object(self, column, object_of_bytes(MSGPACK_OBJECT_STR, text));
}

void draft_set_bytes(draft *self, size_t column, slice bytes)
{
    if (type_at(self, column) == TYPE_JSONB)
        draft_set_text(self, column, bytes);
    else
        draft_set_object(self, column, object_of_bytes(MSGPACK_OBJECT_BIN, bytes));
}
