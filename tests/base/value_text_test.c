/* Expected texts and codes are PostgreSQL 15's. */
#include "base/value_text.h"

#include <math.h>

#include "base/calendar.h"
#include "tests/support/base/unit.h"

typedef struct {
    const char *text;
    const char *expected; /* as it is printed, or "!" and the error's code */
} example;

#define CHECK(type, ...) check(type, value_format, (const example[]){__VA_ARGS__, {0}})
#define CHECK_JSON(id, ...) check(TYPE(id), value_format_json, (const example[]){__VA_ARGS__, {0}})

static void check(sql_type type, void (*format)(type_id, const value *, buffer *),
                  const example *examples)
{
    arena *memory = arena_new();
    buffer out = {0};
    for (const example *at = examples; at->text; at++, out.size = 0) {
        value item;
        error err;
        if (value_parse(type, slice_of(at->text), memory, &item, &err))
            format(type.id, &item, &out);
        else
            buffer_printf(&out, "!%s", err.code);
        if (!slice_is(buffer_slice(&out), at->expected))
            fail_test("\"%s\" gave %s, not %s", at->text, buffer_string(&out), at->expected);
    }
    buffer_free(&out);
    arena_destroy(&memory);
}

static void booleans_and_integers_are_read_strictly(void **state)
{
    CHECK(TYPE(TYPE_BOOLEAN), {" TRUE ", "t"}, {"of", "f"}, {"o", "!22P02"}, {"", "!22P02"});
    CHECK(TYPE(TYPE_SMALLINT), {"-32768", "-32768"}, {"32768", "!22003"}, {" +7 ", "7"});
    CHECK(TYPE(TYPE_BIGINT), {"-9223372036854775808", "-9223372036854775808"},
          {"9223372036854775808", "!22003"}, {"1.0", "!22P02"}, {"-", "!22P02"});
}

static void floats_print_in_their_shortest_form(void **state)
{
    CHECK(TYPE(TYPE_DOUBLE), {"0.1", "0.1"}, {"0.30000000000000004", "0.30000000000000004"},
          {"1e14", "100000000000000"}, {"1e15", "1e+15"}, {"0.0001", "0.0001"},
          {"0.00001", "1e-05"}, {"1e23", "9.999999999999999e+22"}, {"5e-324", "5e-324"},
          {"-0", "-0"}, {"-inf", "-Infinity"}, {"nan", "NaN"}, {"1e400", "!22003"},
          {"1e", "!22P02"});
    CHECK(TYPE(TYPE_REAL), {"0.1", "0.1"}, {"1234567", "1.234567e+06"}, {"1e39", "!22003"});
}

static void any_double_reads_back_from_its_text(void **state)
{
    rng random = {1};
    buffer text = {0};
    for (int i = 0; i < 5000; i++, text.size = 0) {
        value item = {.as_int = (int64_t)rng_next(&random)}, back;
        error err;
        value_format(TYPE_DOUBLE, &item, &text);
        assert_ok(value_parse(TYPE(TYPE_DOUBLE), buffer_slice(&text), NULL, &back, &err), err);
        assert_true(isnan(item.as_float) || back.as_int == item.as_int);
    }
    buffer_free(&text);
}

static void values_are_made_to_fit_their_declared_size(void **state)
{
    CHECK(((sql_type){TYPE_NUMERIC, 5, 2}), {"1.5", "1.50"}, {"-1.005", "-1.01"},
          {"999.995", "!22003"}, {"NaN", "NaN"}, {"inf", "!22003"});
    CHECK(((sql_type){TYPE_VARCHAR, 2, 0}), {"éé", "éé"}, {"ab  ", "ab"}, {"abc", "!22001"},
          {"\xff", "!22021"});
}

static void bytea_and_uuid_have_two_forms_each(void **state)
{
    CHECK(TYPE(TYPE_BYTEA), {"\\xDE ad", "\\xdead"}, {"a\\\\\\001", "\\x615c01"},
          {"\\xd", "!22023"}, {"\\9", "!22P02"});
    CHECK(TYPE(TYPE_UUID),
          {"{A0EEBC999C0B4EF8BB6D6BB9BD380A11}", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
          {"a0eebc99", "!22P02"});
}

static void times_are_read_in_their_usual_forms(void **state)
{
    CHECK(TYPE(TYPE_TIMESTAMPTZ), {"2024-03-01T10:15:00Z", "2024-03-01 10:15:00+00"},
          {"2024-03-01 10:15:00.1234567+05:30", "2024-03-01 04:45:00.123457+00"},
          {"Fri, 01 Mar 2024 10:15 PM EST", "2024-03-02 03:15:00+00"},
          {"20240301T101500", "2024-03-01 10:15:00+00"},
          {"0044-03-15 12:00 BC", "0044-03-15 12:00:00+00 BC"},
          {"1969-12-31 23:59:59.5", "1969-12-31 23:59:59.5+00"}, {"-infinity", "-infinity"},
          {"2024-02-30", "!22008"}, {"2024-03-01 10:00+16", "!22009"},
          {"2024-03-01 10:00 Mars/Base", "!22023"}, {"2024-03", "!22007"});
    CHECK(TYPE(TYPE_TIMESTAMP), {"2024/03/01 10:15+02", "2024-03-01 10:15:00"});
    CHECK(TYPE(TYPE_DATE), {"01/02/2024", "2024-01-02"}, {"March 1, 2024", "2024-03-01"},
          {"0000-01-01", "!22008"});
    CHECK(TYPE(TYPE_TIME), {"12:30 am", "00:30:00"}, {"24:00", "24:00:00"}, {"24:00:01", "!22008"});
}

static void skipped_and_repeated_local_times_are_read_as_standard_time(void **state)
{
    CHECK(TYPE(TYPE_TIMESTAMPTZ), {"2024-03-10 02:30 America/Chicago", "2024-03-10 08:30:00+00"},
          {"2024-11-03 01:30 america/chicago", "2024-11-03 07:30:00+00"},
          {"2024-07-01 12:00 America/Chicago", "2024-07-01 17:00:00+00"});
}

static void zone_names_cannot_be_paths(void **state)
{
    const char *names[] = {
        "/usr/share/zoneinfo/UTC", "../zoneinfo/UTC", "Europe/../UTC", "Europe", "localtime", ""};
    error err;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_fails(time_zone_find(slice_of(names[i]), &err), err, SQLSTATE_BAD_PARAMETER,
                     "not recognized");
}

static void zone_offset_changes_at_the_very_microsecond(void **state)
{
    error err;
    const time_zone *zone = time_zone_find(slice_of("Europe/London"), &err);
    int64_t change = days_from_civil((civil_date){2024, 3, 31}) * DAY_US + HOUR_US;
    for (int64_t time = change - 3 * DAY_US; time < change + 3 * DAY_US; time += HOUR_US) {
        assert_int_equal(time_zone_to_local(zone, time) - time, time >= change ? HOUR_US : 0);
        assert_int_equal(time_zone_to_local(zone, time - 1) - (time - 1),
                         time > change ? HOUR_US : 0);
        assert_int_equal(time_zone_to_utc(zone, time_zone_to_local(zone, time)), time);
    }
}

static void calendar_agrees_with_counting_days(void **state)
{
    civil_date date = {-400, 1, 1};
    for (int64_t day = days_from_civil(date); date.year < 2400; day++) {
        civil_date found = civil_from_days(day);
        if (memcmp(&found, &date, sizeof date) != 0 || days_from_civil(date) != day)
            fail_test("wrong at %d-%d-%d", date.year, date.month, date.day);
        if (++date.day > days_in_month(date.year, date.month))
            date = (civil_date){date.year + date.month / 12, date.month % 12 + 1, 1};
    }
    assert_int_equal(days_from_civil((civil_date){1970, 1, 1}), 0);
}

static void adding_a_month_keeps_the_day_within_it(void **state)
{
    int64_t start = days_from_civil((civil_date){2024, 1, 31}) * DAY_US, sum;
    error err;
    assert_ok(timestamp_add(start, (interval){.months = 1, .micros = 5}, &sum, &err), err);
    assert_int_equal(sum, days_from_civil((civil_date){2024, 2, 29}) * DAY_US + 5);
    assert_fails(timestamp_add(start, (interval){.months = INT32_MAX}, &sum, &err), err,
                 SQLSTATE_DATETIME_RANGE, "out of range");
}

static void intervals_are_read_in_three_styles(void **state)
{
    CHECK(TYPE(TYPE_INTERVAL),
          {"1 year 2 mons 3 days 04:05:06.5", "1 year 2 mons 3 days 04:05:06.5"},
          {"P1Y2M3DT4H5M6.5S", "1 year 2 mons 3 days 04:05:06.5"}, {"25:10:00", "25:10:00"},
          {"-1 day 2 hours", "-1 days +02:00:00"}, {"@ 1 hour ago", "-01:00:00"},
          {"1.5 months", "1 mon 15 days"}, {"100ms", "00:00:00.1"},
          {"1-2 3 4:05", "1 year 2 mons 3 days 04:05:00"}, {"0", "00:00:00"},
          {"1 day 1 day", "!22007"}, {"3000000000 days", "!22015"});
}

static void jsonb_is_made_canonical(void **state)
{
    CHECK(
        TYPE(TYPE_JSONB),
        {"{\"b\":1,\"aa\":[],\"a\":{},\"b\":null}", "{\"a\": {}, \"b\": null, \"aa\": []}"},
        {"[1.0,1e2,1.5e-3,-0]", "[1.0, 100, 0.0015, 0]"},
        {"12345678901234567890123456789012345678901", "12345678901234567890123456789012345678901"},
        {"\"\\u00e9\\/\\u001f\\n\"", "\"é/\\u001f\\n\""}, {"\"\\u0000\"", "!22P05"},
        {"1 2", "!22P02"}, {"1],[2", "!22P02"}, {"01", "!22P02"}, {"[1,]", "!22P02"},
        {"tru", "!22P02"}, {"", "!22P02"});
    char deep[2 * 5000 + 1] = {0};
    memset(deep, '[', 5000);
    memset(deep + 5000, ']', 5000);
    CHECK(TYPE(TYPE_JSONB), {deep, "!54000"});
}

static void json_output_quotes_all_but_finite_numbers(void **state)
{
    CHECK_JSON(TYPE_DOUBLE, {"1.5", "1.5"}, {"NaN", "\"NaN\""});
    CHECK_JSON(TYPE_BOOLEAN, {"t", "true"});
    CHECK_JSON(TYPE_TEXT, {"a\"\t", "\"a\\\"\\t\""});
    CHECK_JSON(TYPE_BYTEA, {"a", "\"\\\\x61\""});
    CHECK_JSON(TYPE_TIMESTAMPTZ, {"2024-03-01 10:15", "\"2024-03-01T10:15:00+00:00\""});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(booleans_and_integers_are_read_strictly),
        cmocka_unit_test(floats_print_in_their_shortest_form),
        cmocka_unit_test(any_double_reads_back_from_its_text),
        cmocka_unit_test(values_are_made_to_fit_their_declared_size),
        cmocka_unit_test(bytea_and_uuid_have_two_forms_each),
        cmocka_unit_test(times_are_read_in_their_usual_forms),
        cmocka_unit_test(skipped_and_repeated_local_times_are_read_as_standard_time),
        cmocka_unit_test(zone_names_cannot_be_paths),
        cmocka_unit_test(zone_offset_changes_at_the_very_microsecond),
        cmocka_unit_test(calendar_agrees_with_counting_days),
        cmocka_unit_test(adding_a_month_keeps_the_day_within_it),
        cmocka_unit_test(intervals_are_read_in_three_styles),
        cmocka_unit_test(jsonb_is_made_canonical),
        cmocka_unit_test(json_output_quotes_all_but_finite_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
