#include "topics/directory.h"

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

static arena *memory;
static error err;

static slice packed(const catalog *source, uint64_t since)
{
    buffer out = {0};
    pack_catalog(&out, source, since);
    slice kept = {arena_copy(memory, out.data, out.size), out.size};
    buffer_free(&out);
    return kept;
}

static catalog *unpacked(slice bytes, const catalog *base)
{
    const msgpack_object *object = message_parse(bytes, memory, &err);
    return object ? unpack_catalog(object, base, &err) : NULL;
}

/* Two agents, a table with an index, and a view of it. */
static catalog *example(void)
{
    catalog *self = catalog_new();
    self->cluster_id = UINT64_MAX;
    self->version = 1;
    catalog_put_member(self, &(member){"a1", 11, "here", 1, .tcp = {"tcp://x:1", "tcp://x:5"}});
    catalog_put_member(self, &(member){"a2", 12, "there", 2, .ipc = {"ipc://r", "ipc://l"}});
    relation *table =
        relation_from_text(200, "t", "id int not null, p numeric(8,2) default 1", "id");
    table->version = 2;
    table->options.retention_bytes = 99;
    index_definition index = {"t_p", column_list_from_text(&table->schema, "p", table->memory)};
    ARENA_PUSH(table->memory, table->indexes, index);
    relation *view = relation_from_text(201, "v", "id int", NULL);
    view->version = self->version = 3;
    view->query = "SELECT id FROM t";
    ARENA_PUSH(view->memory, view->inputs, relation_retain(table));
    catalog_put(self, table);
    catalog_put(self, view);
    return self;
}

static void whole_catalog_survives(void **state)
{
    catalog *source = example(), *empty = catalog_new();
    catalog *copy = unpacked(packed(source, 0), empty);
    assert_ok(copy, err);
    assert_true(slice_equal(packed(copy, 0), packed(source, 0)));
    const relation *table = catalog_find(copy, "v")->inputs.items[0];
    assert_string_equal(type_format(table->schema.fields[1].type, memory), "numeric(8,2)");
    assert_true(table->schema.fields[0].not_null && table->options.durable);
    assert_int_equal(table->indexes.items[0].columns.ids[0], 2);
    assert_int_equal(table->options.retention_bytes, 99);
    assert_string_equal(catalog_find_member(copy, "a2")->ipc.live, "ipc://l");
    assert_string_equal(catalog_find(copy, "weir.rejected")->partition, "a1");
    assert_string_equal(catalog_find(copy, "weir.rejected_a2")->schema.fields[3].name, "raw");
    catalog_destroy(&source);
    catalog_destroy(&empty);
    catalog_destroy(&copy);
}

static void changes_share_what_is_unchanged_and_drop_what_is_gone(void **state)
{
    catalog *before = example(), *after = catalog_copy(before), *empty = catalog_new();
    catalog_remove(after, 201);
    after->version = 4;
    catalog *copy = unpacked(packed(after, 3), before);
    assert_ok(copy, err);
    assert_ptr_equal(catalog_find(copy, "t"), catalog_find(before, "t"));
    assert_null(catalog_find(copy, "v"));
    assert_fails(unpacked(packed(after, 3), empty), err, SQLSTATE_PROTOCOL, "is not in version 0");
    catalog_destroy(&before);
    catalog_destroy(&after);
    catalog_destroy(&empty);
    catalog_destroy(&copy);
}

static void mutated_catalog_is_read_or_refused(void **state)
{
    catalog *source = example();
    slice whole = packed(source, 0);
    rng chance = {1};
    size_t refused = 0;
    for (int round = 0; round < 2000; round++) {
        char *data = arena_copy(memory, whole.data, whole.size);
        data[rng_below(&chance, whole.size)] = (char)rng_next(&chance);
        catalog *copy = unpacked((slice){data, whole.size}, source);
        refused += !copy;
        if (copy)
            catalog_destroy(&copy);
    }
    assert_in_range(refused, 500, 1999);
    catalog_destroy(&source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_catalog_survives),
        cmocka_unit_test(changes_share_what_is_unchanged_and_drop_what_is_gone),
        cmocka_unit_test(mutated_catalog_is_read_or_refused),
    };
    memory = arena_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_destroy(&memory);
    return failures;
}
