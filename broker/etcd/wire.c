#include "broker/etcd/wire.h"

#include <inttypes.h>
#include <sodium.h>

#define BASE64 sodium_base64_VARIANT_ORIGINAL

static void append_bytes(buffer *out, const char *name, slice bytes)
{
    const size_t room = sodium_base64_ENCODED_LEN(bytes.size, BASE64);
    buffer_printf(out, "\"%s\":\"", name);
    sodium_bin2base64(buffer_reserve(out, room), room, (const unsigned char *)bytes.data,
                      bytes.size, BASE64);
    out->size += room - 1;
    buffer_append_char(out, '"');
}

static void begin_item(buffer *list)
{
    buffer_append_string(list, list->size ? ",{" : "{");
}

static buffer *begin_condition(etcd_txn *self, const char *key, const char *target)
{
    begin_item(&self->conditions);
    append_bytes(&self->conditions, "key", slice_of(key));
    buffer_printf(&self->conditions, ",\"result\":\"EQUAL\",\"target\":\"%s\",", target);
    return &self->conditions;
}

void etcd_if_absent(etcd_txn *self, const char *key)
{
    buffer_append_string(begin_condition(self, key, "CREATE"), "\"create_revision\":\"0\"}");
}

void etcd_if_value(etcd_txn *self, const char *key, slice value)
{
    append_bytes(begin_condition(self, key, "VALUE"), "value", value);
    buffer_append_char(&self->conditions, '}');
}

void etcd_if_lease(etcd_txn *self, const char *key, uint64_t lease)
{
    /* A key that is missing has the lease 0. */
    ASSERT(lease != 0);
    buffer_printf(begin_condition(self, key, "LEASE"), "\"lease\":\"%" PRIu64 "\"}", lease);
}

void etcd_if_revision(etcd_txn *self, const char *key, uint64_t modified)
{
    buffer_printf(begin_condition(self, key, "MOD"), "\"mod_revision\":\"%" PRIu64 "\"}", modified);
}

static void begin_operation(buffer *operations, const char *name, const char *key)
{
    begin_item(operations);
    buffer_printf(operations, "\"%s\":{", name);
    append_bytes(operations, "key", slice_of(key));
}

void etcd_put(buffer *operations, const char *key, slice value, uint64_t lease)
{
    begin_operation(operations, "request_put", key);
    buffer_printf(operations, ",\"lease\":\"%" PRIu64 "\",", lease);
    append_bytes(operations, "value", value);
    buffer_append_string(operations, "}}");
}

static void add_range(buffer *operations, const char *name, const char *key, const char *end)
{
    begin_operation(operations, name, key);
    if (end) {
        buffer_append_char(operations, ',');
        append_bytes(operations, "range_end", slice_of(end));
    }
    buffer_append_string(operations, "}}");
}

void etcd_get(buffer *operations, const char *key, const char *end)
{
    add_range(operations, "request_range", key, end);
}

void etcd_delete(buffer *operations, const char *key, const char *end)
{
    add_range(operations, "request_delete_range", key, end);
}

void etcd_txn_finish(etcd_txn *self, buffer *out)
{
    buffer_printf(out, "{\"compare\":[%s],\"success\":[%s],\"failure\":[%s]}",
                  buffer_string(&self->conditions), buffer_string(&self->then),
                  buffer_string(&self->otherwise));
    buffer_free(&self->conditions);
    buffer_free(&self->then);
    buffer_free(&self->otherwise);
}

bool etcd_succeeded(const json_node *answer)
{
    return slice_is(etcd_text(answer, "succeeded"), "true");
}

static const json_node *first_element(const json_node *array)
{
    return array && array->kind == JSON_ARRAY ? array->first : NULL;
}

const json_node *etcd_pairs(const json_node *answer, size_t place)
{
    const json_node *response = first_element(etcd_field(answer, "responses"));
    for (; response && place > 0; place--)
        response = response->next;
    return first_element(etcd_field(etcd_field(response, "response_range"), "kvs"));
}

const json_node *etcd_field(const json_node *object, const char *name)
{
    return object && object->kind == JSON_OBJECT ? json_member(object, slice_of(name)) : NULL;
}

slice etcd_text(const json_node *object, const char *name)
{
    const json_node *found = etcd_field(object, name);
    return found && found->kind != JSON_ARRAY && found->kind != JSON_OBJECT ? found->text
                                                                            : slice_of("");
}

uint64_t etcd_number(const json_node *object, const char *name)
{
    const slice text = etcd_text(object, name);
    char digits[24];
    snprintf(digits, sizeof digits, "%.*s", SLICE_ARGS(text));
    return strtoull(digits, NULL, 10);
}

slice etcd_bytes(const json_node *object, const char *name, arena *memory)
{
    const slice text = etcd_text(object, name);
    unsigned char *bytes = arena_alloc(memory, text.size);
    size_t size;
    if (sodium_base642bin(bytes, text.size, text.data, text.size, NULL, &size, NULL, BASE64) != 0)
        size = 0;
    return (slice){(const char *)bytes, size};
}
