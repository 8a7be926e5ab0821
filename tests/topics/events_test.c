/* Messages, and the events and values in them. */
#include "topics/events.h"

#include <stdio.h>

#include "base/json.h"
#include "base/value_text.h"
#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

#define BYTES(literal) ((slice){literal, sizeof(literal) - 1})

static arena *memory;
static error err;

static slice keep(buffer *bytes)
{
    slice kept = {arena_strdup(memory, ""), bytes->size};
    if (bytes->size > 0)
        kept.data = arena_copy(memory, bytes->data, bytes->size);
    buffer_free(bytes);
    return kept;
}

static void pack_json(buffer *out, const json_node *node)
{
    const char *text =
        arena_strndup(memory, node->text.size ? node->text.data : "", node->text.size);
    if (node->kind == JSON_NULL)
        pack_nil(out);
    else if (node->kind == JSON_BOOLEAN)
        pack_bool(out, *text == 't');
    else if (node->kind == JSON_STRING)
        pack_string(out, text);
    else if (node->kind == JSON_NUMBER && strpbrk(text, ".e"))
        pack_float(out, strtod(text, NULL));
    else if (node->kind == JSON_NUMBER)
        pack_int(out, strtoll(text, NULL, 10));
    else
        (node->kind == JSON_ARRAY ? pack_array : pack_map)(out, node->count);
    for (const json_node *child = node->first; child; child = child->next) {
        if (node->kind == JSON_OBJECT)
            pack_text(out, child->key);
        pack_json(out, child);
    }
}

static slice bytes_of(const char *json)
{
    const json_node *tree = json_parse(slice_of(json), memory, &err);
    assert_ok(tree, err);
    buffer out = {0};
    pack_json(&out, tree);
    return keep(&out);
}

static const msgpack_object *parse(slice bytes)
{
    const msgpack_object *object = message_parse(bytes, memory, &err);
    assert_ok(object, err);
    return object;
}

/* The value's text form, or the SQLSTATE of its refusal. */
static const char *unpack_as(const msgpack_object *object, sql_type type)
{
    value item;
    if (!unpack_value(object, type, memory, &item, &err))
        return err.code;
    if (item.is_null)
        return "NULL";
    buffer text = {0};
    value_format(type.id, &item, &text);
    buffer_append_char(&text, '\0');
    return keep(&text).data;
}

static void values_convert_only_where_nothing_is_guessed(void **state)
{
    static const char *const cases[][3] = {
        {"36.0", "a int", "36"},
        {"36.5", "a int", SQLSTATE_BAD_TEXT},
        {"1e18", "a bigint", SQLSTATE_BAD_TEXT},
        {"40000", "a smallint", SQLSTATE_OUT_OF_RANGE},
        {"9007199254740993", "a numeric", "9007199254740993"},
        {"0.1", "a numeric", "0.1"},
        {"2.345", "a numeric(5,2)", "2.35"},
        {"3", "a real", "3"},
        {"1", "a boolean", "t"},
        {"2", "a boolean", SQLSTATE_BAD_TEXT},
        {"true", "a int", SQLSTATE_TYPE_MISMATCH},
        {"12", "a text", "12"},
        {"1700000000", "a timestamptz", SQLSTATE_TYPE_MISMATCH},
        {"\"2024-03-01T10:00+01\"", "a timestamptz", "2024-03-01 09:00:00+00"},
        {"{\"bb\": [1, null], \"a\": \"x\"}", "a jsonb", "{\"a\": \"x\", \"bb\": [1, null]}"},
        {"[1]", "a text", SQLSTATE_TYPE_MISMATCH},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sql_type type = schema_from_text(cases[i][1], memory)->fields[0].type;
        assert_string_equal(unpack_as(parse(bytes_of(cases[i][0])), type), cases[i][2]);
    }
}

static void packed_rows_unpack_to_the_same(void **state)
{
    const schema *fields = schema_from_text(
        "a boolean, b bigint, c real, d numeric, e bytea, f date, g timestamp, h interval", memory);
    const char *text = "t, -5, 0.1, 1.50, \\x00, 2024-02-29, 1969-12-31 23:59:59.5, 1 day; "
                       "- NULL, NULL, NULL, NaN, NULL, infinity, -infinity, NULL";
    const batch *rows = batch_from_text(fields, text, memory);
    buffer out = {0};
    pack_event_maps(&out, rows, true);
    rejection_list rejected = {0};
    const batch *back =
        unpack_events(parse(keep(&out))->via.array, fields, true, 0, memory, &rejected);
    assert_string_equal(batch_to_text(back, memory), batch_to_text(rows, memory));
}

static void bad_events_are_rejected_with_their_index_and_the_rest_kept(void **state)
{
    const schema *fields = schema_from_text("id int not null, name text default 'none'", memory);
    const char *events = "[{\"name\": \"a\", \"id\": 1, \"extra\": 0}, {\"ID\": 2}, [3, null], [4],"
                         " {\"id\": \"x\"}, 7, {\"name\": \"b\"}, {\"id\": 5, \"_op\": \"zap\"}]";
    rejection_list rejected = {0};
    const batch *rows =
        unpack_events(parse(bytes_of(events))->via.array, fields, true, 0, memory, &rejected);
    assert_string_equal(batch_to_text(rows, memory), "1, a; 2, none; 3, NULL");
    const char *reasons[] = {"1 values for 2", "column \"id\"", "map or an array", "not-null",
                             "_op"};
    assert_int_equal(rejected.count, COUNT_OF(reasons));
    for (size_t i = 0; i < rejected.count; i++) {
        assert_int_equal(rejected.items[i].index, i + 3);
        assert_non_null(strstr(rejected.items[i].reason, reasons[i]));
    }
    assert_string_equal(rejected.items[1].raw, "{\"id\":\"x\"}");
}

static void claims_beyond_the_message_reserve_nothing(void **state)
{
    arena *fresh = arena_new();
    assert_fails(message_parse(BYTES("\xdd\x10\0\0\0"), fresh, &err), err, SQLSTATE_PROTOCOL,
                 "claims more");
    assert_true(arena_bytes(fresh) < 1 << 20);
    char deep[1000];
    memset(deep, 0x91, sizeof deep);
    assert_fails(message_parse((slice){deep, sizeof deep}, fresh, &err), err, SQLSTATE_LIMIT,
                 "nests");
    assert_fails(message_parse(BYTES("{}"), fresh, &err), err, SQLSTATE_PROTOCOL, "one msgpack");
    arena_destroy(&fresh);
}

static void error_crosses_as_a_reply_and_the_first_bad_field_is_named(void **state)
{
    buffer out = {0};
    pack_error(&out, &(error){SQLSTATE_SYNTAX, 12, "near \"x\""});
    assert_fails(message_parse_reply(keep(&out), memory, &err), err, SQLSTATE_SYNTAX, "near");
    assert_int_equal(err.position, 12);

    map_reader map = map_read(parse(bytes_of("{\"rows\": \"ten\"}")), memory, &err);
    assert_int_equal(map_int(&map, "rows"), 0);
    assert_string_equal(map_string(&map, "sql"), "");
    assert_fails(!map.failed, err, SQLSTATE_PROTOCOL, "\"rows\" must be");
}

static void mutated_messages_are_read_as_libmsgpack_reads_them(void **state)
{
    slice whole = bytes_of("[{\"a\": -70000, \"b\": \"text\", \"c\": [1, {\"d\": 2.5}]},"
                           " [300, \"2024-03-01\", true], {\"b\": null, \"_op\": \"delete\"}]");
    const schema *fields = schema_from_text("a int, b date, c jsonb", memory);
    arena *round_memory = arena_new();
    rng chance = {1};
    size_t parsed = 0;
    for (int round = 0; round < 30000; round++) {
        char *data = memcpy(memory_alloc(whole.size), whole.data, whole.size);
        for (uint64_t edits = 1 + rng_below(&chance, 2); edits > 0; edits--)
            data[rng_below(&chance, whole.size)] = (char)rng_next(&chance);
        slice bytes = {data, whole.size};
        size_t size;
        bool is_whole = message_measure(bytes, &size, &err) && size == bytes.size;
        const msgpack_object *object = message_parse(bytes, round_memory, &err);
        assert_int_equal(object != NULL, is_whole);
        if (object && object->type == MSGPACK_OBJECT_ARRAY) {
            msgpack_unpacked theirs = {0};
            assert_int_equal(msgpack_unpack_next(&theirs, data, size, NULL),
                             MSGPACK_UNPACK_SUCCESS);
            buffer a = {0}, b = {0};
            pack_object(&a, object);
            pack_object(&b, &theirs.data);
            assert_true(slice_equal(keep(&a), keep(&b)));
            msgpack_unpacked_destroy(&theirs);

            rejection_list rejected = {0};
            const batch *rows =
                unpack_events(object->via.array, fields, true, 0, round_memory, &rejected);
            assert_int_equal(rows->rows + rejected.count, object->via.array.size);
            parsed++;
        }
        free(data);
        arena_reset(round_memory);
    }
    assert_true(parsed > 1000);
    arena_destroy(&round_memory);
}

static slice from_hex(slice text)
{
    buffer out = {0};
    for (size_t at = 0; at + 1 < text.size; at += 3)
        buffer_append_char(&out,
                           (char)strtol((char[]){text.data[at], text.data[at + 1], 0}, 0, 16));
    return keep(&out);
}

static const char *text_of(const json_node *node)
{
    return arena_strndup(memory, node->text.data, node->text.size);
}

/* A case's first member names its kind and gives its value. */
static void check_suite_case(const json_node *expected, const msgpack_object *object)
{
    value item;
    if (slice_is(expected->key, "ext")) {
        assert_string_equal(unpack_as(object, TYPE(TYPE_TEXT)), SQLSTATE_TYPE_MISMATCH);
    } else if (slice_is(expected->key, "timestamp")) {
        assert_ok(unpack_value(object, TYPE(TYPE_TIMESTAMPTZ), memory, &item, &err), err);
        assert_int_equal(item.as_int,
                         strtoll(text_of(expected->first), NULL, 10) * SECOND_US +
                             (strtoll(text_of(expected->first->next), NULL, 10) + 500) / 1000);
    } else if (slice_is(expected->key, "binary") || slice_is(expected->key, "string")) {
        bool is_binary = slice_is(expected->key, "binary");
        assert_ok(
            unpack_value(object, TYPE(is_binary ? TYPE_BYTEA : TYPE_TEXT), memory, &item, &err),
            err);
        assert_true(slice_equal(string_slice(&item.as_string),
                                is_binary ? from_hex(expected->text) : expected->text));
    } else if (slice_is(expected->key, "number") || slice_is(expected->key, "bignum")) {
        assert_string_equal(unpack_as(object, TYPE(TYPE_NUMERIC)), text_of(expected));
    } else {
        buffer json = {0};
        assert_ok(json_format(expected, &json, &err), err);
        assert_string_equal(unpack_as(object, TYPE(TYPE_JSONB)),
                            expected->kind == JSON_NULL ? "NULL" : buffer_string(&json));
        buffer_free(&json);
    }
}

static const json_node *read_suite(void)
{
    const char *shared = getenv("WEIR_SHARED"), *ci = getenv("CI");
    const char *path = arena_printf(memory, "%s/data/formats/msgpack/msgpack-test-suite.json",
                                    shared ? shared : "../shared");
    FILE *file = fopen(path, "r");
    if (!file && ci && strcmp(ci, "true") == 0)
        fail_test("%s is missing", path);
    if (!file)
        return NULL;
    char *text = arena_alloc(memory, 1 << 20);
    size_t size = fread(text, 1, 1 << 20, file);
    fclose(file);
    return json_parse((slice){text, size}, memory, &err);
}

static void every_encoding_in_the_msgpack_test_suite_gives_its_value(void **state)
{
    const json_node *suite = read_suite();
    if (!suite) {
        skip();
        return;
    }
    size_t checked = 0;
    for (const json_node *group = suite->first; group; group = group->next)
        for (const json_node *entry = group->first; entry; entry = entry->next)
            for (const json_node *hex = json_member(entry, slice_of("msgpack"))->first; hex;
                 hex = hex->next, checked++) {
                slice bytes = from_hex(hex->text);
                check_suite_case(entry->first, parse(bytes));
                for (size_t size = 0; size < bytes.size; size++)
                    assert_null(message_parse((slice){bytes.data, size}, memory, &err));
            }
    assert_true(checked > 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_convert_only_where_nothing_is_guessed),
        cmocka_unit_test(packed_rows_unpack_to_the_same),
        cmocka_unit_test(bad_events_are_rejected_with_their_index_and_the_rest_kept),
        cmocka_unit_test(claims_beyond_the_message_reserve_nothing),
        cmocka_unit_test(error_crosses_as_a_reply_and_the_first_bad_field_is_named),
        cmocka_unit_test(mutated_messages_are_read_as_libmsgpack_reads_them),
        cmocka_unit_test(every_encoding_in_the_msgpack_test_suite_gives_its_value),
    };
    memory = arena_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_destroy(&memory);
    return failures;
}
