/* The operators that queries, writes and views are given. */
#include "tests/support/sql/planning.h"

static void assert_plan_is(market *self, const char *sql, const char *expected)
{
    buffer text = {0};
    plan_explain(market_plan(self, sql), NULL, NULL, &text);
    assert_string_equal(buffer_string(&text), expected);
    buffer_free(&text);
}

static void filters_sink_to_scans_and_unread_columns_go(void **state)
{
    assert_plan_is(*state, "SELECT symbol, price * size AS worth FROM trades WHERE size > 1000",
                   "Project: symbol, (price * size::numeric) AS worth\n"
                   "  Filter: (size > 1000)\n"
                   "    Scan events of trades: symbol, price, size\n");
    assert_plan_is(*state, "SELECT count(*) FROM retained(trades)",
                   "Aggregate: count(*)\n"
                   "  Scan retained events of trades\n");
    assert_plan_is(*state,
                   "SELECT s FROM (SELECT symbol AS s, size + 1 AS n, price FROM trades) t WHERE s "
                   "<> 'A' AND n > 2",
                   "Project: s\n"
                   "  Filter: (n > 2)\n"
                   "    Project: symbol AS s, (size + 1) AS n\n"
                   "      Filter: (symbol <> 'A')\n"
                   "        Scan events of trades: symbol, size\n");
    assert_plan_is(
        *state,
        "SELECT symbol FROM holdings GROUP BY symbol HAVING symbol > 'A' AND sum(shares) > 0",
        "Project: symbol\n"
        "  Filter: (sum > 0)\n"
        "    Aggregate by symbol: sum(shares)\n"
        "      Filter: (symbol > 'A')\n"
        "        Scan rows of holdings: symbol, shares\n");
    assert_plan_is(*state, "SELECT count(*) FROM holdings HAVING false",
                   "Filter: false\n"
                   "  Aggregate: count(*)\n"
                   "    Scan rows of holdings\n");
    assert_plan_is(*state,
                   "SELECT * FROM (SELECT shares FROM holdings ORDER BY opened DESC LIMIT 3 OFFSET "
                   "1) h WHERE shares > 0",
                   "Project: shares\n"
                   "  Filter: (shares > 0)\n"
                   "    Limit 3 offset 1\n"
                   "      Sort by opened DESC keeping 4\n"
                   "        Scan rows of holdings: shares, opened\n");
}

static void a_stream_looks_its_tables_up_by_the_best_index(void **state)
{
    assert_plan_is(
        *state,
        "SELECT size, sector FROM symbols JOIN trades USING (symbol) WHERE size > 5 AND lot < size",
        "Lookup symbols by key symbol = symbol where (lot < size): size, sector\n"
        "  Filter: (size > 5)\n"
        "    Scan events of trades: symbol, size\n");
    assert_plan_is(
        *state,
        "SELECT shares FROM trades t JOIN holdings h ON h.symbol = t.symbol AND account = 7",
        "Lookup holdings by key account = 7, symbol = symbol: shares\n"
        "  Scan events of trades: symbol\n");
    assert_plan_is(*state, "SELECT shares FROM trades t JOIN holdings h ON h.symbol = t.symbol",
                   "Lookup holdings by index symbol = symbol: shares\n"
                   "  Scan events of trades: symbol\n");
    assert_plan_is(
        *state,
        "SELECT s.symbol FROM trades t JOIN symbols s ON s.sector = t.symbol AND s.lot = t.size",
        "Lookup symbols by index sector = symbol where (lot = size): symbol\n"
        "  Scan events of trades: symbol, size\n");
    assert_plan_is(*state, "SELECT s.symbol FROM trades t JOIN symbols s ON s.lot < t.size",
                   "Lookup symbols (every row) where (lot < size): symbol\n"
                   "  Scan events of trades: size\n");
    assert_plan_is(*state,
                   "SELECT region FROM sectors c, symbols s, trades t WHERE c.sector = s.sector "
                   "AND s.symbol = t.symbol",
                   "Lookup sectors by key sector = sector: region\n"
                   "  Lookup symbols by key symbol = symbol: sector\n"
                   "    Scan events of trades: symbol\n");
    assert_plan_is(*state,
                   "SELECT size, odd FROM trades LEFT JOIN (SELECT symbol, true AS odd FROM "
                   "symbols WHERE lot <> 100) s USING (symbol)",
                   "Project: size, CASE WHEN (symbol IS NOT NULL) THEN true ELSE NULL END AS odd\n"
                   "  Left lookup symbols by key symbol = symbol where (lot <> 100): size, symbol\n"
                   "    Scan events of trades: symbol, size\n");
    assert_plan_is(*state,
                   "SELECT size FROM symbols s RIGHT JOIN trades t USING (symbol) WHERE size > 5 "
                   "AND sector IS NULL",
                   "Project: size\n"
                   "  Filter: (sector IS NULL)\n"
                   "    Left lookup symbols by key symbol = symbol: size, sector\n"
                   "      Filter: (size > 5)\n"
                   "        Scan events of trades: symbol, size\n");
}

static void finite_queries_use_keys_and_indexes_and_else_hash(void **state)
{
    assert_plan_is(*state, "SELECT lot FROM symbols WHERE symbol = 'A' AND lot > 1",
                   "Lookup symbols by key symbol = 'A' where (lot > 1): lot\n"
                   "  Values (1 row)\n");
    assert_plan_is(*state, "SELECT lot FROM symbols WHERE symbol IN ('B', 'A', NULL, 'B')",
                   "Lookup symbols by key symbol = member: lot\n"
                   "  Values (2 rows): member\n");
    assert_plan_is(*state, "SELECT symbol FROM symbols WHERE sector = 'tech'",
                   "Lookup symbols by index sector = 'tech': symbol\n"
                   "  Values (1 row)\n");
    assert_plan_is(*state, "SELECT symbol FROM symbols WHERE lot = 5",
                   "Project: symbol\n"
                   "  Filter: (lot = 5)\n"
                   "    Scan rows of symbols: symbol, lot\n");
    assert_plan_is(*state, "SELECT shares FROM holdings WHERE account = 1.5 AND symbol = 'A'",
                   "Project: shares\n"
                   "  Filter: ((account::numeric = 1.5) AND (symbol = 'A'))\n"
                   "    Scan rows of holdings: account, symbol, shares\n");
    assert_plan_is(*state, "SELECT shares, sector FROM symbols JOIN holdings USING (symbol)",
                   "Lookup symbols by key symbol = symbol: shares, sector\n"
                   "  Scan rows of holdings: symbol, shares\n");
    assert_plan_is(*state,
                   "SELECT account FROM holdings h LEFT JOIN symbols s ON shares = lot AND sector "
                   "> 'a' AND account > 1",
                   "Left join on shares = lot where (account > 1): account\n"
                   "  Scan rows of holdings: account, shares\n"
                   "  Project: lot\n"
                   "    Filter: (sector > 'a')\n"
                   "      Scan rows of symbols: sector, lot\n");
}

static void tables_joined_in_a_view_follow_each_other(void **state)
{
    assert_plan_is(*state,
                   "CREATE CTABLE v AS SELECT account, region FROM holdings h, sectors c, symbols "
                   "s WHERE h.symbol = s.symbol AND s.sector = c.sector",
                   "Join on sector = sector: account, region\n"
                   "  Join on symbol = symbol: account, sector\n"
                   "    Scan rows and changes of holdings: account, symbol\n"
                   "    Scan rows and changes of symbols: symbol, sector\n"
                   "  Scan rows and changes of sectors: sector, region\n");
}

static void grouping_by_a_window_takes_the_window_over(void **state)
{
    assert_plan_is(
        *state,
        "SELECT window_end, symbol, max(price) FROM TUMBLE(trades, ts, INTERVAL '1 minute') GROUP "
        "BY symbol, window_start",
        "Project: window_end, symbol, max\n"
        "  Aggregate by symbol in TUMBLE(ts, 00:01:00) emitting closed windows: max(price)\n"
        "    Scan events of trades: symbol, price, ts\n");
    assert_plan_is(
        *state,
        "SELECT sector, window_start, count(*) FROM HOP(trades, ts, '1 minute', '5 minutes') JOIN "
        "symbols USING (symbol) WHERE size > 1 GROUP BY 1, 2",
        "Project: sector, window_start, count\n"
        "  Aggregate by sector in HOP(ts, 00:01:00, 00:05:00) emitting closed windows: count(*)\n"
        "    Lookup symbols by key symbol = symbol: ts, sector\n"
        "      Filter: (size > 1)\n"
        "        Scan events of trades: symbol, size, ts\n");
    assert_plan_is(
        *state,
        "CREATE CTABLE v WITH (allowed_lateness = '1 hour') AS SELECT window_start, count(*) FROM "
        "TUMBLE(trades, ts, '1 day') GROUP BY 1",
        "Project: window_start, count\n"
        "  Aggregate in TUMBLE(ts, 1 day) emitting changes until late by 01:00:00: count(*)\n"
        "    Scan events of trades: ts\n");
    assert_plan_is(
        *state,
        "SELECT window_start, sum(shares) FROM TUMBLE(holdings, opened, '1 day') GROUP BY 1",
        "Project: window_start, sum\n"
        "  Aggregate in TUMBLE(opened, 1 day): sum(shares)\n"
        "    Scan rows of holdings: shares, opened\n");
}

static void a_window_that_is_read_stays(void **state)
{
    assert_plan_is(
        *state,
        "SELECT size, window_end FROM HOP(trades, ts, '1 minute', '5 minutes') WHERE size > 1",
        "Project: size, window_end\n"
        "  Window HOP(ts, 00:01:00, 00:05:00)\n"
        "    Filter: (size > 1)\n"
        "      Scan events of trades: size, ts\n");
    assert_plan_is(
        *state,
        "SELECT max(ts - window_start) FROM TUMBLE(trades, ts, '1 minute') GROUP BY window_end",
        "Project: max\n"
        "  Aggregate in TUMBLE(window_start, 00:01:00) emitting closed windows: max((ts - "
        "window_start))\n"
        "    Window TUMBLE(ts, 00:01:00)\n"
        "      Scan events of trades: ts\n");
    assert_plan_is(
        *state,
        "SELECT window_start, count(*) FROM TUMBLE(quotes, ts, '1 minute') GROUP BY 1 EMIT CHANGES",
        "Aggregate by window_start emitting changes: count(*)\n"
        "  Window TUMBLE(ts, 00:01:00)\n"
        "    Scan events of quotes: ts\n");
}

static void distinct_is_an_aggregate_and_distinct_on_keeps_the_first(void **state)
{
    assert_plan_is(*state, "SELECT DISTINCT symbol FROM trades",
                   "Aggregate by symbol emitting changes\n"
                   "  Scan events of trades: symbol\n");
    assert_plan_is(
        *state, "SELECT DISTINCT ON (symbol) price FROM retained(trades) ORDER BY symbol, ts DESC",
        "Project: price\n"
        "  Sort by symbol, ts DESC\n"
        "    First of each symbol by ts DESC\n"
        "      Project: price, symbol, ts\n"
        "        Scan retained events of trades: symbol, price, ts\n");
    assert_plan_is(*state,
                   "CREATE CTABLE v AS SELECT DISTINCT ON (symbol) symbol, price FROM trades ORDER "
                   "BY symbol, ts DESC",
                   "Project: symbol, price\n"
                   "  First of each symbol by ts DESC emitting changes\n"
                   "    Scan events of trades: symbol, price, ts\n");
}

static void writes_are_queries_of_the_rows_to_write(void **state)
{
    assert_plan_is(*state,
                   "INSERT INTO symbols (sector, symbol) VALUES ('tech', 'A'), (DEFAULT, 'B')",
                   "Project: symbol, sector, 100 AS lot\n"
                   "  Values (2 rows): sector, symbol\n");
    assert_plan_is(*state, "UPDATE symbols SET lot = lot + 1 WHERE symbol = 'A'",
                   "Update\n"
                   "  Project: symbol, sector, lot, symbol, sector, (lot + 1), true\n"
                   "    Lookup symbols by key symbol = 'A': symbol, sector, lot\n"
                   "      Values (1 row)\n");
    assert_plan_is(*state, "DELETE FROM symbols WHERE lot < 0",
                   "Filter: (lot < 0)\n"
                   "  Scan rows of symbols: symbol, sector, lot\n");
    assert_plan_is(
        *state,
        "INSERT INTO sectors VALUES ('a', 'b') ON CONFLICT (sector) DO UPDATE SET region = "
        "excluded.region WHERE sectors.region IS NULL",
        "Update\n"
        "  Project: sector, region, CASE WHEN (sector IS NOT NULL) THEN sector ELSE sector END, "
        "CASE WHEN (sector IS NOT NULL) THEN region ELSE region END, (sector IS NOT NULL)\n"
        "    Filter: CASE WHEN (sector IS NOT NULL) THEN (region IS NULL) ELSE true END\n"
        "      Left lookup sectors by key sector = sector: sector, region, sector, region\n"
        "        Values (1 row): sector, region\n");
}

static void the_right_side_of_a_join_is_pushed_first(void **state)
{
    const plan *query = market_plan(
        *state, "SELECT watermark('trades') FROM holdings JOIN retained(trades) ON size = shares");
    assert_int_equal(query->inputs.count, 3);
    assert_int_equal(query->inputs.items[0].mode, INPUT_WATERMARK);
    assert_int_equal(query->inputs.items[1].mode, INPUT_RETAINED);
    assert_int_equal(query->inputs.items[2].mode, INPUT_ROWS);
    assert_int_equal(query->inputs.items[2].schema.fields[0].id, 3);
    assert_false(query->continuous);
}

static void since_goes_by_event_time_where_there_is_one(void **state)
{
    const plan *query = market_plan(*state, "SELECT size FROM trades SINCE '1970-01-02'");
    assert_int_equal(query->since, SINCE_START);
    assert_int_equal(query->root->input->kind, PLAN_FILTER);
    query = market_plan(*state, "SELECT bid FROM quotes SINCE '1970-01-02'");
    assert_int_equal(query->since, SINCE_TIME);
    assert_int_equal(query->since_us, DAY_US);
    assert_int_equal(market_plan(*state, "SELECT bid FROM quotes")->since, SINCE_NOW);
}

static void a_limit_on_changes_is_left_to_the_cursor(void **state)
{
    const plan *query = market_plan(*state, "SELECT * FROM symbols EMIT CHANGES LIMIT 3");
    assert_true(query->continuous && query->emits_changes && query->root->retracts);
    assert_int_equal(query->root->kind, PLAN_SCAN);
    assert_int_equal(query->change_limit, 3);
}

static void outputs_have_the_names_and_types_of_postgresql(void **state)
{
    market *self = *state;
    self->given =
        (parameters){&TYPE(TYPE_UNKNOWN), &(value){.as_string = string_borrow("7", 1)}, .count = 1};
    const plan *query = market_plan(
        self, "SELECT 'a', 1, 3000000000, 1.5, $1 + 1 AS next, 1::int8, max(price), sum(size), "
              "sum(size::int8), avg(size), avg(size::real), min(_arrived) FROM retained(trades)");
    buffer text = {0};
    for (uint32_t i = 0; i < query->root->schema.count; i++) {
        const field *each = &query->root->schema.fields[i];
        buffer_printf(&text, "%s %s; ", each->name, type_format(each->type, self->memory));
    }
    assert_string_equal(buffer_string(&text),
                        "?column? text; ?column? integer; ?column? bigint; ?column? numeric; "
                        "next integer; int8 bigint; max numeric; sum bigint; sum numeric; "
                        "avg numeric; avg double precision; min timestamp with time zone; ");
    buffer_free(&text);
    assert_int_equal(market_plan(self, "SELECT * FROM trades")->root->schema.count, 4);
}

static const write_plan *plan_of_write(market *self, const char *sql)
{
    const write_plan *write =
        plan_write(market_parse(self, sql), self->relations, self->given, self->memory, &self->err);
    assert_ok(write, self->err);
    return write;
}

static void a_write_says_what_happens_to_taken_keys(void **state)
{
    const write_plan *write =
        plan_of_write(*state, "UPSERT INTO symbols (symbol, lot) VALUES ('A', 1)");
    assert_int_equal(write->on_conflict, WRITE_REPLACE);
    assert_memory_equal(write->unchanged, ((bool[]){false, true, false}), 3);
    assert_null(plan_of_write(*state, "UPSERT INTO sectors VALUES ('a', 'b')")->unchanged);
    write = plan_of_write(*state, "INSERT INTO sectors VALUES ('a') ON CONFLICT DO NOTHING");
    assert_int_equal(write->on_conflict, WRITE_SKIP);
    assert_false(write->deletes);
    assert_true(plan_of_write(*state, "DELETE FROM sectors")->deletes);
}

static void a_long_insert_is_one_values_node(void **state)
{
    enum { ROWS = 100000 };
    buffer sql = {0};
    buffer_append_string(&sql, "INSERT INTO symbols VALUES ");
    for (int i = 0; i < ROWS; i++)
        buffer_printf(&sql, "%s('s%d', NULL, %d)", i ? "," : "", i, i);
    const plan_node *root = market_plan(*state, buffer_string(&sql))->root;
    assert_int_equal(root->kind, PLAN_VALUES);
    assert_int_equal(root->values.rows, ROWS);
    assert_int_equal(root->values.cells.items[3 * ROWS - 1]->constant.as_int, ROWS - 1);
    buffer_free(&sql);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MARKET_TEST(filters_sink_to_scans_and_unread_columns_go),
        MARKET_TEST(a_stream_looks_its_tables_up_by_the_best_index),
        MARKET_TEST(finite_queries_use_keys_and_indexes_and_else_hash),
        MARKET_TEST(tables_joined_in_a_view_follow_each_other),
        MARKET_TEST(grouping_by_a_window_takes_the_window_over),
        MARKET_TEST(a_window_that_is_read_stays),
        MARKET_TEST(distinct_is_an_aggregate_and_distinct_on_keeps_the_first),
        MARKET_TEST(writes_are_queries_of_the_rows_to_write),
        MARKET_TEST(the_right_side_of_a_join_is_pushed_first),
        MARKET_TEST(since_goes_by_event_time_where_there_is_one),
        MARKET_TEST(a_limit_on_changes_is_left_to_the_cursor),
        MARKET_TEST(outputs_have_the_names_and_types_of_postgresql),
        MARKET_TEST(a_write_says_what_happens_to_taken_keys),
        MARKET_TEST(a_long_insert_is_one_values_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
