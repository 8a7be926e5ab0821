/* What the planner refuses, and how it says so. */
#include "tests/support/sql/planning.h"

typedef struct {
    const char *sql; /* a ^ marks where the error points */
    const char *code, *fragment;
} refusal;

static void assert_refused(market *self, const refusal *cases, size_t count)
{
    for (const refusal *each = cases; each < cases + count; each++) {
        const char *mark = strchr(each->sql, '^');
        int before = mark ? (int)(mark - each->sql) : 0;
        const char *sql =
            mark ? arena_printf(self->memory, "%.*s%s", before, each->sql, mark + 1) : each->sql;
        const error *err = &self->err;
        if (market_try(self, sql))
            fail_test("%s was accepted", sql);
        if (!error_is(err, each->code) || !strstr(err->message, each->fragment) ||
            (mark && err->position != before + 1))
            fail_test("%s gave %s at %d: %s", each->sql, err->code, err->position, err->message);
    }
}

static void names_that_do_not_resolve_are_located(void **state)
{
    static const refusal cases[] = {
        {"SELECT ^symbl FROM trades", "42703", "did you mean \"symbol\""},
        {"SELECT * FROM ^trads", "42P01", "did you mean \"trades\""},
        {"SELECT ^trades.size FROM trades t", "42P01", "did you mean \"t\""},
        {"SELECT ^symbol FROM symbols, holdings", "42702", "symbols.symbol or holdings.symbol"},
        {"SELECT 1 FROM symbols, ^symbols", "42712", "alias"},
        {"SELECT 1 FROM symbols JOIN sectors USING (^lot)", "42703", "on the right of the join"},
        {"SELECT ^$1", "42P02", "$1"},
        {"SELECT lot FROM symbols ORDER BY ^2", "42P10", "not in select list"},
        {"SELECT 1 FROM symbols WHERE ^lot", "42804", "must be type boolean"},
        {"SELECT 1 LIMIT ^-1", "2201W", "negative"},
        {"SELECT watermark(^'symbols')", "42809", "only a stream"},
    };
    assert_refused(*state, cases, COUNT_OF(cases));
}

static void grouping_follows_postgresql(void **state)
{
    static const refusal cases[] = {
        {"SELECT ^shares FROM holdings GROUP BY account", "42803", "\"shares\" must appear"},
        {"SELECT 1 FROM holdings WHERE ^count(*) > 1", "42803", "not allowed in WHERE"},
        {"SELECT max(^sum(shares)) FROM holdings", "42803", "another aggregate"},
        {"SELECT count(*) FROM holdings GROUP BY ^1", "42803", "GROUP BY"},
        {"SELECT ^sum(symbol) FROM holdings", "42883", "sum(text)"},
        {"SELECT DISTINCT symbol FROM holdings ORDER BY ^shares", "42P10", "select list"},
        {"SELECT DISTINCT ON (symbol) * FROM holdings ORDER BY ^shares", "42P10",
         "initial ORDER BY"},
    };
    assert_refused(*state, cases, COUNT_OF(cases));
}

static void push_queries_that_need_an_end_say_what_to_do(void **state)
{
    static const refusal cases[] = {
        {"SELECT ^count(*) FROM trades", "0A000", "add EMIT CHANGES"},
        {"SELECT * FROM trades ORDER BY ^ts", "0A000", "retained(stream)"},
        {"SELECT ^watermark('trades') FROM trades", "0A000", "finite"},
        {"SELECT * FROM symbols SINCE START", "42809", "needs a stream"},
        {"SELECT ^now() FROM symbols EMIT CHANGES", "0A000", "now()"},
        {"SELECT 1 FROM trades LEFT JOIN quotes USING (symbol)", "0A000", "will never come"},
        {"SELECT 1 FROM symbols LEFT JOIN trades USING (symbol)", "0A000",
         "write the stream first"},
        {"SELECT 1 FROM trades, (SELECT count(*) FROM symbols) n", "0A000",
         "put these rows in a CTable"},
        {"SELECT 1 FROM trades, ^retained(quotes)", "0A000", "SINCE START"},
        {"SELECT 1 FROM trades FULL JOIN symbols USING (symbol)", "0A000", "no event matches"},
    };
    assert_refused(*state, cases, COUNT_OF(cases));
}

static void windows_are_checked(void **state)
{
    static const refusal cases[] = {
        {"SELECT 1 FROM ^TUMBLE(quotes, ts, '1 hour') GROUP BY window_end", "42P16",
         "WATERMARK FOR ts"},
        {"SELECT 1 FROM TUMBLE(trades, ^size, INTERVAL '1 hour')", "42804", "timestamp"},
        {"SELECT 1 FROM TUMBLE(trades, ts, ^'0 s')", "22023", "more than zero"},
        {"SELECT 1 FROM TUMBLE(trades, ts, ^'1 month 1 day')", "22023", "months"},
        {"SELECT 1 FROM TUMBLE(trades, ts, '1 day', ^zon => 'UTC')", "42601", "mean \"zone\""},
        {"SELECT 1 FROM HOP(trades, ts, '1 hour', ^'1 minute')", "22023", "slide, size"},
        {"SELECT 1 FROM HOP(trades, ts, '1 ms', ^'1 day')", "54000", "10000 windows"},
        {"SELECT 1 FROM ^TUMBLE(holdings, opened, '1 day') EMIT CHANGES", "0A000", "over a stream"},
    };
    assert_refused(*state, cases, COUNT_OF(cases));
}

static void views_that_could_not_stay_right_are_refused(void **state)
{
    static const refusal cases[] = {
        {"CREATE STREAM v AS SELECT ^count(*) FROM trades", "42P16", "use CREATE CTABLE"},
        {"CREATE STREAM v AS SELECT * FROM ^symbols", "42P16", "rows of a CTable change"},
        {"CREATE CTABLE v AS SELECT * FROM trades", "42P16", "add PRIMARY KEY"},
        {"CREATE CTABLE v PRIMARY KEY (sector) AS SELECT * FROM symbols", "42P16", "DISTINCT ON"},
        {"CREATE CTABLE v AS SELECT count(*) FROM TUMBLE(trades, ts, '1 day') GROUP BY window_end",
         "42P16", "must select"},
        {"CREATE CTABLE v AS SELECT * FROM symbols ORDER BY ^lot", "0A000", "ORDER BY"},
        {"CREATE STREAM v AS SELECT * FROM trades LIMIT ^1", "0A000", "LIMIT"},
        {"CREATE CTABLE v AS SELECT * FROM holdings WHERE opened < ^now()", "0A000", "now()"},
        {"CREATE CTABLE v AS SELECT 1", "42P16", "in FROM"},
        {"CREATE STREAM v AS SELECT size, size FROM trades", "42701", "two columns"},
        {"CREATE STREAM v AS SELECT _arrived FROM trades", "42701", "reserved"},
        {"CREATE CTABLE v WITH (allowed_lateness = '1 s') AS SELECT count(*) FROM trades", "42P16",
         "allowed_lateness"},
    };
    assert_refused(*state, cases, COUNT_OF(cases));
}

static void writes_are_checked(void **state)
{
    static const refusal cases[] = {
        {"UPDATE ^trades SET size = 1", "42809", "only takes INSERT"},
        {"DELETE FROM weir.agents", "42501", "read-only"},
        {"INSERT INTO symbols (symbol, ^lots) VALUES ('a', 1)", "42703", "did you mean \"lot\""},
        {"INSERT INTO symbols (lot, ^lot) VALUES (1, 1)", "42701", "more than once"},
        {"INSERT INTO symbols (symbol) VALUES ('a', 1)", "42601", "2 values"},
        {"INSERT INTO symbols VALUES ('a', 'b', ^true)", "42804",
         "column \"lot\" is of type integer"},
        {"INSERT INTO symbols VALUES ('a', 'b', ^'many')", "22P02", "column \"lot\""},
        {"INSERT INTO symbols SELECT symbol FROM ^trades", "0A000", "retained(trades)"},
        {"INSERT INTO symbols VALUES ('a') ON CONFLICT (^lot) DO NOTHING", "42P10", "primary key"},
    };
    assert_refused(*state, cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MARKET_TEST(names_that_do_not_resolve_are_located),
        MARKET_TEST(grouping_follows_postgresql),
        MARKET_TEST(push_queries_that_need_an_end_say_what_to_do),
        MARKET_TEST(windows_are_checked),
        MARKET_TEST(views_that_could_not_stay_right_are_refused),
        MARKET_TEST(writes_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
