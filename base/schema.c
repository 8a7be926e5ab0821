#include "base/schema.h"

#include "base/calendar.h"
#include "base/value_text.h"

const field field_producer = {
    .id = COLUMN_ID_PRODUCER, .name = "_producer", .type = {.id = TYPE_TEXT}};
const field field_arrived = {
    .id = COLUMN_ID_ARRIVED, .name = "_arrived", .type = {.id = TYPE_TIMESTAMPTZ}};
const field field_valid_from = {
    .id = COLUMN_ID_VALID_FROM, .name = "_valid_from", .type = {.id = TYPE_TIMESTAMPTZ}};
const field field_valid_to = {
    .id = COLUMN_ID_VALID_TO, .name = "_valid_to", .type = {.id = TYPE_TIMESTAMPTZ}};
const field field_system_from = {
    .id = COLUMN_ID_SYSTEM_FROM, .name = "_system_from", .type = {.id = TYPE_TIMESTAMPTZ}};
const field field_system_to = {
    .id = COLUMN_ID_SYSTEM_TO, .name = "_system_to", .type = {.id = TYPE_TIMESTAMPTZ}};
const field *const period_fields[] = {&field_valid_from, &field_valid_to, &field_system_from,
                                      &field_system_to};

int schema_find(const schema *self, const char *name)
{
    for (uint32_t i = 0; i < self->count; i++)
        if (self->fields[i].name && strcmp(self->fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

int schema_find_id(const schema *self, uint32_t id)
{
    for (uint32_t i = 0; i < self->count; i++)
        if (self->fields[i].id == id)
            return (int)i;
    return -1;
}

uint32_t schema_own_count(const schema *self)
{
    const int at = schema_find_id(self, COLUMN_ID_VALID_FROM);
    return at < 0 ? self->count : (uint32_t)at;
}

bool schema_takes_row_of(const schema *self, size_t values)
{
    const uint32_t own = schema_own_count(self);
    return values == own || (own < self->count && values == own + 2);
}

schema *schema_copy(const schema *self, arena *memory)
{
    schema *copy = ARENA_NEW(memory, schema);
    copy->count = self->count;
    copy->fields = arena_copy(memory, self->fields, self->count * sizeof(field));
    for (field *each = copy->fields; each < copy->fields + copy->count; each++) {
        if (each->name)
            each->name = arena_strdup(memory, each->name);
        if (each->default_text)
            each->default_text = arena_strdup(memory, each->default_text);
    }
    return copy;
}

static value now_as(sql_type type, int64_t now_us, arena *memory)
{
    value now = {.as_int = now_us};
    int64_t today = floor_divide(now_us, DAY_US);
    if (type.id == TYPE_DATE) {
        now.as_int = today;
    } else if (type.id == TYPE_TIME) {
        now.as_int = now_us - today * DAY_US;
    } else if (type_layout(type.id) == LAYOUT_STRING) {
        buffer text = {0};
        value_format(TYPE_TIMESTAMPTZ, &now, &text);
        now.as_string = string_copy(text.data, text.size, memory);
        buffer_free(&text);
    }
    return now;
}

value field_default(const field *self, int64_t now_us, arena *memory)
{
    if (self->default_now)
        return now_as(self->type, now_us, memory);
    if (!self->default_text)
        return VALUE_NULL;
    /* DDL has checked the text, but a schema can also come from a peer. */
    value result;
    error ignored;
    slice text = slice_of(arena_strdup(memory, self->default_text));
    return value_parse(self->type, text, memory, &result, &ignored) ? result : VALUE_NULL;
}
