/* One catalog, which a test changes with DDL. */
#pragma once

#include "sql/ddl.h"
#include "tests/support/base/unit.h"

extern arena *memory;
extern catalog *cluster;
extern buffer notice; /* of the last statement */
extern error err;

/* The catalog starts with the agents a1 and a2, and no relations. */
void defining_begin(void);
/* A cmocka fixture. */
int defining_tear_down(void **state);

/* These fail with `err`. */
statement *try_parse(const char *sql);
bool try_run(const char *sql);
/* Makes it the catalog, unless it is NULL. */
bool adopt(catalog *next);

/* These must succeed. */
statement *parse(const char *sql);
void run(const char *sql);
const relation *find(const char *name);
const batch *show(const char *sql);
