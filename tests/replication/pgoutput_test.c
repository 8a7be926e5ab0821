#include "replication/postgres/pgoutput.h"

#include "tests/support/base/unit.h"
#include "tests/support/replication/pgoutput_samples.h"

static pgoutput_message message;
static error err;
static char *exact;

/* From a block of just that size, so that the sanitizer sees a read past it. */
static bool parse(slice bytes)
{
    free(exact);
    exact = memcpy(memory_alloc(MAX(bytes.size, 1)), bytes.data, bytes.size);
    return pgoutput_parse((slice){exact, bytes.size}, &message, &err);
}

static void assert_cell(const pg_tuple *row, size_t at, const char *text)
{
    assert_true(at < row->count);
    assert_int_equal(row->items[at].kind, CELL_TEXT);
    assert_slice_is(((slice){row->items[at].data, row->items[at].size}), text);
}

static void positions_and_times_are_read(void **state)
{
    assert_ok(parse(KEEPALIVE), err);
    assert_true(message.kind == PGOUTPUT_KEEPALIVE && message.wants_reply);
    assert_int_equal(message.lsn, pg_lsn_parse("1/2"));
    assert_ok(parse(BEGIN), err);
    assert_true(message.kind == PGOUTPUT_BEGIN && message.lsn == 0x100);
    assert_int_equal(message.sent_us, PG_EPOCH_US + 1);
    assert_ok(parse(COMMIT), err);
    assert_true(message.kind == PGOUTPUT_COMMIT && message.lsn == 0x130);
    assert_int_equal(message.commit_time_us, PG_EPOCH_US + 7);
    assert_int_equal(pg_lsn_parse("16/B374D848"), 0x16B374D848);
    assert_int_equal(pg_lsn_parse("") | pg_lsn_parse("1/2x") | pg_lsn_parse("1/100000000"), 0);
}

static void relation_gives_types_and_identity(void **state)
{
    assert_ok(parse(RELATION), err);
    assert_true(message.kind == PGOUTPUT_RELATION && message.table_oid == 0x4001);
    assert_int_equal(message.columns.count, 2);
    assert_true(message.columns.items[0].type_oid == 23 && message.columns.items[0].is_identity);
    assert_true(message.columns.items[1].type_oid == 25 && !message.columns.items[1].is_identity);
}

static void changes_tell_null_from_empty_from_unchanged(void **state)
{
    assert_ok(parse(INSERT), err);
    assert_cell(&message.new_row, 0, "42");
    assert_int_equal(message.new_row.items[1].kind, CELL_NULL);
    assert_cell(&message.new_row, 2, "");

    assert_ok(parse(KEY_UPDATE), err);
    assert_true(message.kind == PGOUTPUT_UPDATE && message.has_old);
    assert_cell(&message.old_row, 0, "1");
    assert_cell(&message.new_row, 0, "2");
    assert_ok(parse(UPDATE), err);
    assert_false(message.has_old);
    assert_int_equal(message.new_row.items[1].kind, CELL_UNCHANGED);

    assert_ok(parse(DELETE), err);
    assert_true(message.kind == PGOUTPUT_DELETE && message.has_old);
    assert_cell(&message.old_row, 0, "9");
    assert_ok(parse(TRUNCATE), err);
    assert_true(message.truncated.count == 2 && message.truncated.items[1] == 5);
}

static void message_that_is_cut_short_or_goes_on_is_refused(void **state)
{
    const slice samples[] = SAMPLES;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        assert_ok(parse(samples[i]), err);
        /* The one byte more is the zero that ends the literal. */
        for (size_t size = 0; size <= samples[i].size + 1; size++)
            if (size != samples[i].size)
                assert_fails(parse((slice){samples[i].data, size}), err, SQLSTATE_PROTOCOL,
                             "replication message");
    }
}

static void malformed_message_is_refused_without_trusting_its_counts(void **state)
{
    /* clang-format off */
    const slice samples[] = {
        BYTES("x" ZERO ZERO "\0"),
        BYTES(DATA "Z"),
        BYTES(DATA "I" TABLE "K" "\0\0" "N" "\0\0"),
        BYTES(DATA "D" TABLE "N" "\0\0"),
        BYTES(DATA "U" TABLE "K" "\0\0" "O" "\0\0"),
        BYTES(DATA "I" TABLE "N" "\0\1" "b\0\0\0\1" "1"),
        BYTES(DATA "I" TABLE "N" "\0\1" "t\xff\xff\xff\xff" "1"),
        BYTES(DATA "I" TABLE "N" "\xff\xff" "n"),
        BYTES(DATA "R" TABLE "public\0" "t\0" "d" "\xff\xff"),
        BYTES(DATA "T" "\xff\xff\xff\xff" "\0" TABLE),
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        assert_fails(parse(samples[i]), err, SQLSTATE_PROTOCOL, "malformed");
    assert_true(message.new_row.capacity + message.columns.capacity + message.truncated.capacity <
                1000);
}

static void mutated_message_is_refused_or_lies_within_its_bytes(void **state)
{
    const slice samples[] = SAMPLES;
    rng random = {1};
    size_t refused = 0, cells = 0;
    for (int round = 0; round < 100000; round++) {
        const slice sample = samples[rng_below(&random, COUNT_OF(samples))];
        char bytes[128];
        memcpy(bytes, sample.data, sample.size);
        for (int64_t left = rng_between(&random, 1, 3); left > 0; left--)
            bytes[rng_below(&random, sample.size)] = (char)rng_next(&random);
        if (!parse((slice){bytes, sample.size})) {
            refused++;
        } else if (message.kind == PGOUTPUT_INSERT || message.kind == PGOUTPUT_UPDATE) {
            VECTOR_EACH (cell, message.new_row)
                assert_true(cell->data >= exact && cell->data + cell->size <= exact + sample.size);
            cells += message.new_row.count;
        }
    }
    assert_true(refused > 0 && cells > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(positions_and_times_are_read),
        cmocka_unit_test(relation_gives_types_and_identity),
        cmocka_unit_test(changes_tell_null_from_empty_from_unchanged),
        cmocka_unit_test(message_that_is_cut_short_or_goes_on_is_refused),
        cmocka_unit_test(malformed_message_is_refused_without_trusting_its_counts),
        cmocka_unit_test(mutated_message_is_refused_or_lies_within_its_bytes),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pgoutput_message_free(&message);
    free(exact);
    return failures;
}
