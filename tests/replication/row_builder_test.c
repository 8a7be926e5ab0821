#include "replication/postgres/row_builder.h"

#include "base/value_text.h"
#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

static arena *memory;
static error err;

static pg_cell cell_of(const char *text)
{
    return (pg_cell){text, (uint32_t)strlen(text), CELL_TEXT};
}

static value random_value(type_id type, rng *random)
{
    const int64_t number = (int64_t)rng_next(random) >> rng_below(random, 64);
    if (type == TYPE_NUMERIC)
        return (value){
            .as_decimal = {.coefficient = number, .scale = (int32_t)rng_below(random, 22)}};
    int64_t rounded = MIN(MAX(number, type_table[type].min), type_table[type].max);
    for (int64_t unit = 10; unit <= SECOND_US && rng_chance(random, 60); unit *= 10)
        rounded -= rounded % unit;
    return (value){.as_int = rounded};
}

static void text_forms_read_back_as_they_were_written(void **state)
{
    const schema *fields = schema_from_text(
        "a smallint, b bigint, c numeric, d date, e timestamp, f timestamptz", memory);
    row_builder *rows = row_builder_new(fields);
    rng random = {7};
    buffer texts[6] = {0}, again = {0};
    for (int round = 0; round < 20000; round++) {
        pg_cell cells[COUNT_OF(texts)];
        for (size_t i = 0; i < COUNT_OF(texts); i++) {
            const value given = random_value(fields->fields[i].type.id, &random);
            texts[i].size = 0;
            value_format(fields->fields[i].type.id, &given, &texts[i]);
            cells[i] = cell_of(buffer_string(&texts[i]));
        }
        row_builder_clear(rows);
        assert_int_equal(row_builder_add(rows, cells, SIGN_INSERT), -1);
        for (size_t i = 0; i < COUNT_OF(texts); i++) {
            const value read = column_get(&row_builder_batch(rows)->columns[i], 0);
            again.size = 0;
            value_format(fields->fields[i].type.id, &read, &again);
            assert_string_equal(buffer_string(&again), cells[i].data);
        }
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_free(&texts[i]);
    buffer_free(&again);
    row_builder_destroy(&rows);
}

static void value_that_would_be_rounded_or_is_out_of_range_names_its_field(void **state)
{
    row_builder *rows = row_builder_new(schema_from_text("n numeric, t timestamp", memory));
    const char *widest = "-0.0012345678901234567890123456789012345678";
    const pg_cell now = cell_of("2024-03-01 09:30:00");
    assert_int_equal(row_builder_add(rows, (pg_cell[]){cell_of(widest), now}, SIGN_INSERT), -1);
    const pg_cell wider = cell_of(arena_printf(memory, "%s9", widest));
    assert_int_equal(row_builder_add(rows, (pg_cell[]){wider, now}, SIGN_INSERT), 0);
    const pg_cell far = cell_of("294276-01-01 00:00:00");
    assert_int_equal(row_builder_add(rows, (pg_cell[]){cell_of("NaN"), far}, SIGN_INSERT), 1);
    row_builder_destroy(&rows);
}

static void line_of_copy_is_split_and_unescaped(void **state)
{
    char line[] = "1\t\\N\t\t\\\\N\ta\\tb\\nc\n";
    pg_cell cells[5];
    assert_ok(pg_split_copy_line(line, strlen(line), cells, 5, &err), err);
    row_builder *rows =
        row_builder_new(schema_from_text("a int, b text, c text, d text, e text", memory));
    assert_int_equal(row_builder_add(rows, cells, SIGN_DELETE), -1);
    assert_string_equal(batch_to_text(row_builder_batch(rows), memory),
                        batch_to_text(batch_from_text(row_builder_batch(rows)->schema,
                                                      "- 1, NULL, '', '\\N', 'a\tb\nc'", memory),
                                      memory));
    row_builder_destroy(&rows);
}

static void line_with_other_columns_or_no_end_is_refused(void **state)
{
    char line[] = "1\t2\n";
    pg_cell cells[3];
    assert_fails(pg_split_copy_line(line, 4, cells, 1, &err), err, SQLSTATE_PROTOCOL, "1 columns");
    assert_fails(pg_split_copy_line(line, 4, cells, 3, &err), err, SQLSTATE_PROTOCOL, "3 columns");
    assert_fails(pg_split_copy_line(line, 3, cells, 2, &err), err, SQLSTATE_PROTOCOL, "line end");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_forms_read_back_as_they_were_written),
        cmocka_unit_test(value_that_would_be_rounded_or_is_out_of_range_names_its_field),
        cmocka_unit_test(line_of_copy_is_split_and_unescaped),
        cmocka_unit_test(line_with_other_columns_or_no_end_is_refused),
    };
    memory = arena_new();
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_destroy(&memory);
    return failures;
}
