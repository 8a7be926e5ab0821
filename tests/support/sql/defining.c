#include "tests/support/sql/defining.h"

#include "sql/parse/parser.h"

arena *memory;
catalog *cluster;
buffer notice;
error err;

void defining_begin(void)
{
    memory = arena_new();
    cluster = catalog_new();
    catalog_put_member(cluster, &(member){.name = "a1", .host = "h", .pid = 7});
    catalog_put_member(cluster, &(member){.name = "a2", .host = "h", .pid = 8});
}

int defining_tear_down(void **state)
{
    catalog_destroy(&cluster);
    arena_destroy(&memory);
    buffer_free(&notice);
    return 0;
}

statement *try_parse(const char *sql)
{
    return sql_parse(slice_of(sql), 200, memory, &err);
}

statement *parse(const char *sql)
{
    statement *parsed = try_parse(sql);
    if (!parsed)
        fail_test("%s: %s", sql, err.message);
    return parsed;
}

bool adopt(catalog *next)
{
    if (next) {
        catalog_destroy(&cluster);
        cluster = next;
    }
    return next;
}

bool try_run(const char *sql)
{
    notice.size = 0;
    const statement *parsed = try_parse(sql);
    return parsed && adopt(ddl_apply(parsed, cluster, &notice, &err));
}

void run(const char *sql)
{
    if (!try_run(sql))
        fail_test("%s: %s", sql, err.message);
}

const relation *find(const char *name)
{
    const relation *found = catalog_require(cluster, name, &err);
    assert_ok(found, err);
    return found;
}

const batch *show(const char *sql)
{
    const batch *rows = ddl_show(parse(sql), cluster, USER_CLUSTER, memory, &err);
    assert_ok(rows, err);
    return rows;
}
