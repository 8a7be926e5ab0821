/* A small market's catalog, and statements planned against it. */
#pragma once

#include "sql/plan/planner.h"
#include "tests/support/base/unit.h"

typedef struct {
    arena *memory;
    catalog *relations;
    parameters given;
    error err;
} market;

/* cmocka fixtures that make *state a market. */
int market_set_up(void **state);
int market_tear_down(void **state);
#define MARKET_TEST(name) cmocka_unit_test_setup_teardown(name, market_set_up, market_tear_down)

const statement *market_parse(market *self, const char *sql);
/* The plan of a query, a write or a new view, which joins the catalog; or NULL with `err`. */
const plan *market_try(market *self, const char *sql);
/* The same, where it must succeed. */
const plan *market_plan(market *self, const char *sql);
/* Runs DDL, and gives the relation with the highest id. */
const relation *market_define(market *self, const char *sql);
