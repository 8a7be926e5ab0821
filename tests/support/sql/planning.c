#include "tests/support/sql/planning.h"

#include "sql/ddl.h"

static const char *const definitions[] = {
    "CREATE STREAM trades (symbol text, price numeric(12,4), size int, ts timestamptz, "
    "WATERMARK FOR ts AS ts - INTERVAL '5 seconds')",
    "CREATE STREAM quotes (symbol text, bid float8, ts timestamptz) WITH (durability = 'none')",
    "CREATE CTABLE symbols (symbol text PRIMARY KEY, sector text, lot int DEFAULT 100)",
    "CREATE INDEX ON symbols (sector)",
    "CREATE CTABLE sectors (sector varchar(20) PRIMARY KEY, region text)",
    "CREATE CTABLE holdings (account bigint, symbol text, shares int, opened timestamptz, "
    "PRIMARY KEY (account, symbol))",
};

const statement *market_parse(market *self, const char *sql)
{
    const statement *parsed = sql_parse(slice_of(sql), 200, self->memory, &self->err);
    if (!parsed)
        fail_test("%s: %s", sql, self->err.message);
    return parsed;
}

static const relation *try_define(market *self, const statement *ddl)
{
    buffer notice = {0};
    catalog *next = ddl_apply(ddl, self->relations, &notice, &self->err);
    buffer_free(&notice);
    if (!next)
        return NULL;
    catalog_destroy(&self->relations);
    self->relations = next;
    return next->relations.items[next->relations.count - 1];
}

const relation *market_define(market *self, const char *sql)
{
    const relation *newest = try_define(self, market_parse(self, sql));
    if (!newest)
        fail_test("%s: %s", sql, self->err.message);
    return newest;
}

const plan *market_try(market *self, const char *sql)
{
    const statement *parsed = market_parse(self, sql);
    if (parsed->kind == STATEMENT_SELECT)
        return plan_query(parsed, self->relations, self->given, self->memory, &self->err);
    if (parsed->kind == STATEMENT_DDL) {
        const relation *view = try_define(self, parsed);
        return view ? plan_view(view, self->memory, &self->err) : NULL;
    }
    const write_plan *write =
        plan_write(parsed, self->relations, self->given, self->memory, &self->err);
    return write ? write->rows : NULL;
}

const plan *market_plan(market *self, const char *sql)
{
    const plan *result = market_try(self, sql);
    if (!result)
        fail_test("%s: %s", sql, self->err.message);
    return result;
}

int market_set_up(void **state)
{
    market *self = NEW(market);
    *state = self;
    self->memory = arena_new();
    self->relations = catalog_new();
    catalog_put_member(self->relations, &(member){.name = "a1"});
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        market_define(self, definitions[i]);
    return 0;
}

int market_tear_down(void **state)
{
    market *self = *state;
    catalog_destroy(&self->relations);
    arena_destroy(&self->memory);
    free(self);
    return 0;
}
