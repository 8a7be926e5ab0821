#include "tests/support/base/unit.h"

#include "cached_table/ctable.h"
#include "tests/support/base/rows.h"

#define FAIL ((write_rules){.on_conflict = CONFLICT_FAIL})
#define SKIP ((write_rules){.on_conflict = CONFLICT_SKIP})
#define REPLACE ((write_rules){.on_conflict = CONFLICT_REPLACE})

static arena *memory;
static relation *definition;
static ctable *table;
static uint64_t last_commit;
static error err;

static int set_up(void **state)
{
    memory = arena_new();
    last_commit = 0;
    return 0;
}

static int tear_down(void **state)
{
    ctable_destroy(&table);
    relation_release(&definition);
    arena_destroy(&memory);
    return 0;
}

/* With no key, a bag. */
static void create(const char *columns, const char *key)
{
    definition = relation_from_text(100, "t", columns, key ? key : "");
    definition->is_bag = !key;
    table = ctable_new(definition);
}

static void begin(void)
{
    ctable_begin(table, ++last_commit, UINT64_MAX);
}

static write_result write_rows(const char *rows, write_rules rules)
{
    write_result result;
    batch *input = batch_from_text(&definition->schema, rows, memory);
    assert_ok(ctable_write(table, input, rules, memory, &result, &err), err);
    return result;
}

/* Returns the changes. */
static const char *commit(const char *rows, write_rules rules)
{
    begin();
    write_result result = write_rows(rows, rules);
    ctable_commit(table);
    return batch_to_text(result.changes, memory);
}

static const char *scan(ctable_snapshot **snapshot, const schema *fields)
{
    batch *rows = ctable_snapshot_next(*snapshot, fields, memory);
    assert_null(ctable_snapshot_next(*snapshot, fields, memory));
    ctable_snapshot_destroy(snapshot);
    return rows ? batch_to_sorted_text(rows, memory) : "";
}

static const char *contents(void)
{
    ctable_snapshot *snapshot = ctable_snapshot_new(table);
    return scan(&snapshot, &definition->schema);
}

static ctable_index *index_on(const char *columns)
{
    return ctable_index_acquire(table, column_list_from_text(&definition->schema, columns, memory));
}

static const char *look_up(const char *columns, const char *key_types, const char *keys)
{
    ctable_index *index = index_on(columns);
    batch *wanted = batch_from_text(schema_from_text(key_types, memory), keys, memory);
    ctable_probe probe = {.keys = wanted->columns, .key_rows = wanted->rows};
    ctable_matches found;
    bool any = ctable_index_probe(index, &probe, &definition->schema, memory, &found);
    ctable_index_release(&index);
    return any ? batch_to_text(found.rows, memory) : "";
}

/* Rows (first + i, (first + i) % 2, value) of three bigints. */
static batch *numbered_rows(int64_t first, uint32_t count, int64_t content)
{
    batch *rows = batch_new(&definition->schema, count, memory);
    for (uint32_t i = 0; i < count; i++) {
        rows->columns[0].ints[i] = first + i;
        rows->columns[1].ints[i] = (first + i) % 2;
        rows->columns[2].ints[i] = content;
    }
    return rows;
}

static void commit_batch(const batch *rows)
{
    begin();
    ctable_apply(table, rows);
    ctable_commit(table);
}

static void every_type_comes_back_as_it_went_in(void **state)
{
    create("a smallint, b boolean, c int, d bigint, e real, f float8, g numeric, h text, i bytea, "
           "j uuid, k date, l time, m timestamptz, n interval, o jsonb",
           "a");
    const char *rows =
        "-32768, t, -2147483648, 9223372036854775807, 0.1, -0, 2.50, a text that is long, \\x00ff, "
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11, infinity, 24:00:00, -infinity, 1 mon, [1];"
        "0, f, 1, 2, NaN, 1e+300, NaN, '', \\x, NULL, -infinity, NULL, NULL, NULL, NULL;"
        "32767, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 5874897-12-31, NULL, NULL, "
        "NULL, NULL";
    const char *expected =
        batch_to_sorted_text(batch_from_text(&definition->schema, rows, memory), memory);
    commit(rows, FAIL);
    assert_string_equal(contents(), expected);
    assert_string_equal(commit(rows, REPLACE), "");
}

static void writes_to_one_key_in_one_batch_come_out_in_order(void **state)
{
    create("id int, v text", "id");
    assert_string_equal(commit("1, a; 1, b; 1, b; - 1, NULL; - 1, NULL; 1, c", REPLACE),
                        "1, a; < 1, a; > 1, b; - 1, b; 1, c");
    assert_string_equal(contents(), "1, c");
}

static void a_taken_key_fails_as_in_postgresql(void **state)
{
    create("a int, b text, v int", "a, b");
    commit("1, x, 0", FAIL);
    begin();
    write_result result;
    batch *rows = batch_from_text(&definition->schema, "2, x, 0; 1, x, 9", memory);
    assert_fails(ctable_write(table, rows, FAIL, memory, &result, &err), err, SQLSTATE_UNIQUE,
                 "violates unique constraint \"t_pkey\": Key (a, b)=(1, x) already exists");
    ctable_rollback(table);
    assert_string_equal(contents(), "1, x, 0");
    assert_string_equal(commit("1, x, 9; 2, x, 9", SKIP), "2, x, 9");
}

static void keys_compare_by_value_and_rows_by_their_form(void **state)
{
    create("n numeric, f float8, i interval", "n, f, i");
    commit("2.5, 0, 1 day", FAIL);
    assert_string_equal(commit("2.50, -0, 24:00:00", REPLACE),
                        "< 2.5, 0, 1 day; > 2.50, -0, 24:00:00");
    assert_string_equal(look_up("n", "n numeric", "2.500"), "2.50, -0, 24:00:00");
}

static void a_wide_key_does_not_match_a_narrow_one_by_its_low_bits(void **state)
{
    create("id int, small smallint", "id");
    commit("1, 1; NULL, NULL", FAIL);
    assert_string_equal(look_up("id", "k bigint", "4294967297; NULL; 0"), "");
    assert_string_equal(look_up("small", "k bigint", "65537; NULL; 0; 1"), "1, 1");
}

static void
an_update_of_the_key_is_a_delete_and_an_insert_that_keeps_unchanged_columns(void **state)
{
    create("id int, body text, v int", "id");
    commit("1, a body that lies on the heap, 0", FAIL);
    write_rules rules = {.on_conflict = CONFLICT_REPLACE,
                         .unchanged = (const bool[]){false, true, false}};
    begin();
    write_rows("1, NULL, 1", rules);
    write_result moved = write_rows("< 1, NULL, 0; > 2, NULL, 2", rules);
    ctable_commit(table);
    assert_string_equal(batch_to_text(moved.changes, memory),
                        "- 1, a body that lies on the heap, 1; 2, a body that lies on the heap, 2");
}

static void a_load_can_tell_that_it_overwrote_its_own_keys(void **state)
{
    create("id int, v int", "id");
    commit("1, 0", FAIL);
    commit("2, 0", FAIL);
    ctable_begin(table, 3, 2);
    write_result result = write_rows("1, 1; 2, 1; 3, 1; 3, 2", REPLACE);
    assert_int_equal(result.written, 4);
    assert_int_equal(result.replaced, 3);
    assert_int_equal(result.replaced_recent, 2);
}

static void a_table_with_no_key_has_one_row(void **state)
{
    create("total int", "");
    assert_string_equal(commit("1; 2", REPLACE), "1; < 1; > 2");
    assert_string_equal(look_up("", "k int", "7; 8"), "2; 2");
}

static void a_bag_deletes_the_row_of_the_same_form(void **state)
{
    create("n numeric", NULL);
    commit("2.5; 2.50; 2.50; NULL", FAIL);
    commit("- 2.5; - NULL", FAIL);
    assert_string_equal(contents(), "2.50; 2.50");
}

static void a_snapshot_reads_a_dropped_column_of_a_destroyed_table(void **state)
{
    create("id int, v text", "id");
    commit("1, a value that lies on the heap", FAIL);
    ctable_snapshot *snapshot = ctable_snapshot_new(table);
    relation *altered = relation_copy(definition);
    altered->schema.count = 1;
    ctable_alter(table, altered);
    commit_batch(batch_from_text(&altered->schema, "- 1; 2", memory));
    relation_release(&altered);
    ctable_destroy(&table);
    assert_string_equal(scan(&snapshot, &definition->schema), "1, a value that lies on the heap");
}

static void a_held_snapshot_keeps_one_old_version_a_row_and_no_longer_than_it_lives(void **state)
{
    enum { ROWS = 50000 };
    create("id bigint, parity bigint, v bigint", "id");
    commit_batch(numbered_rows(0, ROWS, 0));
    size_t alone = ctable_bytes(table), held = 0;
    ctable_snapshot *snapshot = ctable_snapshot_new(table);
    for (int round = 1; round <= 6; round++) {
        for (int first = 0; first < ROWS; first += 1000)
            commit_batch(numbered_rows(first, 1000, round));
        held = round == 2 ? ctable_bytes(table) : held;
    }
    assert_int_equal(ctable_bytes(table), held);
    ctable_snapshot_destroy(&snapshot);
    assert_in_range(ctable_bytes(table), alone, alone + (held - alone) / 3);
}

static void a_long_list_comes_in_parts_and_in_order_while_its_rows_are_deleted(void **state)
{
    enum { ROWS = 5 * BATCH_ROWS };
    create("id bigint, parity bigint, v bigint", "id");
    ctable_index *index = index_on("parity");
    commit_batch(numbered_rows(ROWS / 2, ROWS / 2, 0));
    commit_batch(numbered_rows(0, ROWS / 2, 0));
    ctable_snapshot *snapshot = ctable_snapshot_new(table);
    column keys = {.type = TYPE_BIGINT, .ints = (int64_t[]){0, 1}};
    ctable_probe probe = {.snapshot = snapshot, .keys = &keys, .key_rows = 2};

    int64_t seen = 0;
    for (ctable_matches part;
         ctable_index_probe(index, &probe, &definition->schema, memory, &part);) {
        assert_in_range(part.rows->rows, 1, BATCH_ROWS);
        for (uint32_t i = 0; i < part.rows->rows; i++, seen++)
            assert_int_equal(part.rows->columns[0].ints[i],
                             seen % (ROWS / 2) * 2 + part.key_rows[i]);
        batch *gone = numbered_rows(ROWS - seen, BATCH_ROWS, 0);
        gone->signs = memset(arena_alloc(memory, BATCH_ROWS), SIGN_DELETE, BATCH_ROWS);
        commit_batch(gone);
    }
    assert_int_equal(seen, ROWS);
    assert_int_equal(ctable_rows(table), 0);
    ctable_snapshot_destroy(&snapshot);
    ctable_index_release(&index);
}

/* So many keys that the map is cut into parts, and that some share a tag. */
static void a_large_table_is_compact_and_finds_exactly_its_keys(void **state)
{
    enum { ROWS = 100 * BATCH_ROWS };
    create("id bigint, parity bigint, v bigint", "id");
    for (int first = 0; first < ROWS; first += BATCH_ROWS, arena_reset(memory))
        commit_batch(numbered_rows(first, BATCH_ROWS, first));
    assert_int_equal(ctable_rows(table), ROWS);
    assert_in_range(ctable_bytes(table) / ROWS, 24, 24 + 45);

    ctable_index *index = index_on("id");
    for (int first = 0; first < 2 * ROWS; first += BATCH_ROWS, arena_reset(memory)) {
        batch *keys = numbered_rows(first, BATCH_ROWS, 0);
        ctable_probe probe = {.keys = keys->columns, .key_rows = BATCH_ROWS};
        ctable_matches found;
        bool any = ctable_index_probe(index, &probe, &definition->schema, memory, &found);
        assert_int_equal(any ? found.rows->rows : 0, first < ROWS ? BATCH_ROWS : 0);
        if (any)
            assert_memory_equal(found.rows->columns[0].ints, keys->columns[0].ints, BATCH_ROWS * 8);
    }
    ctable_index_release(&index);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_type_comes_back_as_it_went_in),
        TEST(writes_to_one_key_in_one_batch_come_out_in_order),
        TEST(a_taken_key_fails_as_in_postgresql),
        TEST(keys_compare_by_value_and_rows_by_their_form),
        TEST(a_wide_key_does_not_match_a_narrow_one_by_its_low_bits),
        TEST(an_update_of_the_key_is_a_delete_and_an_insert_that_keeps_unchanged_columns),
        TEST(a_load_can_tell_that_it_overwrote_its_own_keys),
        TEST(a_table_with_no_key_has_one_row),
        TEST(a_bag_deletes_the_row_of_the_same_form),
        TEST(a_snapshot_reads_a_dropped_column_of_a_destroyed_table),
        TEST(a_held_snapshot_keeps_one_old_version_a_row_and_no_longer_than_it_lives),
        TEST(a_long_list_comes_in_parts_and_in_order_while_its_rows_are_deleted),
        TEST(a_large_table_is_compact_and_finds_exactly_its_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
