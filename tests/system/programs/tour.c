/* Uses each part of libweir against an empty Weir, and exits with 0 if all is as documented. */
#include <signal.h>
#include <unistd.h>

#include "tests/system/programs/check.h"

static weir_client *client;

static void run(const char *sql)
{
    CHECK(weir_exec(client, sql, NULL, 0, NULL) == WEIR_OK);
}

static void statements_give_counts_notices_and_errors(void)
{
    int64_t count;
    run("CREATE CTABLE t (id int PRIMARY KEY, name text DEFAULT 'none', price numeric(6,2), "
        "at timestamptz, ok boolean, raw bytea)");
    run("CREATE CTABLE IF NOT EXISTS t (id int PRIMARY KEY)");
    CHECK(weir_notice(client) != NULL);
    const char *params[] = {"9", NULL};
    CHECK(weir_exec(client, "INSERT INTO t (id, name) VALUES ($1, $2)", params, 2, &count) == 0);
    CHECK(count == 1 && !weir_notice(client));
    CHECK(weir_exec(client, "SELECT nope FROM t", NULL, 0, NULL) == WEIR_ERROR);
    CHECK_TEXT(weir_error_code(), "42703");
    CHECK(weir_error_position() == 8);
    CHECK(!weir_publisher_open(client, "nope", NULL));
    CHECK_TEXT(weir_error_code(), "42P01");
}

static void note_rejection(void *events, uint64_t event, const char *reason)
{
    CHECK(strlen(reason) > 0);
    *(uint64_t *)events |= UINT64_C(1) << event;
}

static void publisher_takes_typed_values_and_reports_rejections(void)
{
    uint64_t rejected = 0;
    weir_publisher *out = weir_publisher_open(client, "t", NULL);
    CHECK(out != NULL);
    weir_publisher_on_reject(out, note_rejection, &rejected);
    weir_set_int(out, 0, 1);
    weir_set_text(out, 1, "a name of some length");
    weir_set_double(out, 2, 2.5);
    weir_set_time(out, 3, 86400000000);
    weir_set_bool(out, 4, true);
    weir_set_bytes(out, 5, "\0\1", 2);
    CHECK(weir_publish(out) == WEIR_OK);
    weir_set_text(out, 0, "two");
    CHECK(weir_publish(out) == WEIR_REJECTED);
    CHECK(weir_publish(out) == WEIR_OK); /* only the owner minds that it has no key */
    weir_set_text(out, 0, "2");
    CHECK(weir_publish(out) == WEIR_OK);
    CHECK(weir_publisher_flush(out, WEIR_FOREVER) == WEIR_REJECTED);
    CHECK(rejected == (1 << 2 | 1 << 3));
    CHECK(weir_publisher_total(out, WEIR_TOTAL_ACCEPTED) == 2);
    CHECK(weir_publisher_total(out, WEIR_TOTAL_REJECTED) == 2);
    CHECK(weir_publisher_close(&out) == WEIR_OK);
}

static void cursor_gives_typed_values(void)
{
    weir_rows *rows;
    size_t size;
    weir_cursor *query = weir_cursor_open(client, "SELECT * FROM t ORDER BY id", NULL, 0);
    CHECK(query && !weir_cursor_is_endless(query));
    CHECK_TEXT(weir_column_type(weir_cursor_columns(query), 2), "numeric(6,2)");
    CHECK(weir_cursor_fetch(query, 2, WEIR_FOREVER, &rows) == WEIR_OK && weir_row_count(rows) == 2);
    CHECK(weir_get_int(rows, 0, 0) == 1 && weir_get_double(rows, 0, 2) == 2.5);
    CHECK(weir_get_time(rows, 0, 3) == 86400000000 && weir_get_bool(rows, 0, 4));
    CHECK(weir_get_bytes(rows, 0, 5, &size) && size == 2);
    CHECK_TEXT(weir_get_text(rows, 0, 1), "a name of some length");
    CHECK_TEXT(weir_get_text(rows, 0, 2), "2.50");
    CHECK_TEXT(weir_get_text(rows, 1, 1), "none");
    CHECK(weir_is_null(rows, 1, 2) && weir_is_null(rows, 5, 0) && !weir_get_text(rows, 0, 99));
    CHECK(weir_cursor_fetch(query, 2, WEIR_FOREVER, &rows) == WEIR_OK && weir_row_count(rows) == 1);
    CHECK(weir_cursor_fetch(query, 2, WEIR_FOREVER, &rows) == WEIR_DONE);
    weir_cursor_close(&query);
}

static void table_gives_rows_and_then_changes_that_need_no_flush(void)
{
    weir_rows *rows;
    weir_subscriber *in = weir_subscriber_open(client, "t", NULL, NULL);
    CHECK(in && weir_subscriber_next(in, WEIR_FOREVER, &rows) == WEIR_SNAPSHOT_BEGIN);
    size_t count = 0;
    weir_status status;
    while ((status = weir_subscriber_next(in, WEIR_FOREVER, &rows)) == WEIR_OK)
        count += weir_row_count(rows);
    CHECK(status == WEIR_SNAPSHOT_END && count == 3);
    CHECK(weir_subscriber_next(in, 0, &rows) == WEIR_TIMEOUT);

    weir_publisher *out = weir_publisher_open(client, "t", NULL);
    weir_set_int(out, 0, 9);
    CHECK(weir_publish(out) == WEIR_OK);
    CHECK(weir_subscriber_next(in, WEIR_FOREVER, &rows) == WEIR_OK && weir_row_count(rows) == 1);
    CHECK_TEXT(weir_row_json(rows, 0), "{\"_op\":\"update\",\"id\":9,\"name\":\"none\","
                                       "\"price\":null,\"at\":null,\"ok\":null,\"raw\":null}");
    weir_set_int(out, 0, 9);
    CHECK(weir_publish_delete(out) == WEIR_OK);
    CHECK(weir_subscriber_next(in, WEIR_FOREVER, &rows) == WEIR_OK);
    CHECK(weir_row_op(rows, 0) == WEIR_DELETE);
    CHECK(weir_publisher_close(&out) == WEIR_OK);
    weir_subscriber_close(&in);
}

static void interrupt(int number)
{
    (void)number;
    weir_interrupt(client); /* NOLINT(bugprone-signal-handler): it is async-signal-safe */
}

static void push_query_outlasts_a_time_out_and_an_interrupt(void)
{
    weir_rows *rows;
    run("CREATE STREAM s (n int)");
    weir_cursor *query = weir_cursor_open(client, "SELECT n FROM s LIMIT 1", NULL, 0);
    CHECK(query && weir_cursor_fetch(query, 0, 1, &rows) == WEIR_TIMEOUT);
    signal(SIGALRM, interrupt);
    ualarm(10000, 0);
    CHECK(weir_cursor_fetch(query, 0, WEIR_FOREVER, &rows) == WEIR_INTERRUPTED);
    run("INSERT INTO s VALUES (7)");
    CHECK(weir_cursor_fetch(query, 0, WEIR_FOREVER, &rows) == WEIR_OK);
    CHECK(weir_get_int(rows, 0, 0) == 7);
    CHECK(weir_cursor_fetch(query, 0, WEIR_FOREVER, &rows) == WEIR_DONE);
    weir_cursor_close(&query);
}

static void writes_to_a_history_take_periods_and_tell_their_time(void)
{
    run("CREATE CTABLE h (id int PRIMARY KEY) WITH (history = true)");
    CHECK(weir_system_time(client) == 0);
    weir_publisher *out = weir_publisher_open(client, "h", NULL);
    CHECK(out != NULL);
    weir_set_int(out, 0, 1);
    weir_set_time(out, weir_column_find(weir_publisher_columns(out), "_valid_from"), 1000);
    CHECK(weir_publish(out) == WEIR_OK && weir_publisher_close(&out) == WEIR_OK);
    run("DELETE FROM h");
    const int64_t deleted_at = weir_system_time(client);

    weir_rows *rows;
    weir_cursor *query = weir_cursor_open(
        client, "SELECT _valid_from, _valid_to FROM h FOR VALID_TIME ALL", NULL, 0);
    CHECK(weir_cursor_fetch(query, 0, WEIR_FOREVER, &rows) == WEIR_OK);
    CHECK(weir_get_time(rows, 0, 0) == 1000);
    CHECK(deleted_at > 0 && weir_get_time(rows, 0, 1) == deleted_at);
    weir_cursor_close(&query);
}

int main(void)
{
    client = weir_connect(NULL);
    CHECK(client != NULL);
    statements_give_counts_notices_and_errors();
    publisher_takes_typed_values_and_reports_rejections();
    cursor_gives_typed_values();
    table_gives_rows_and_then_changes_that_need_no_flush();
    push_query_outlasts_a_time_out_and_an_interrupt();
    writes_to_a_history_take_periods_and_tell_their_time();
    weir_disconnect(&client);
    return 0;
}
