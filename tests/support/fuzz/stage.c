#include "tests/support/fuzz/stage.h"

static const char *const statements[] = {
    "CREATE STREAM s (k int, ts timestamptz, WATERMARK FOR ts AS ts) WITH (agent = 'a1')",
    "CREATE CTABLE t (k int PRIMARY KEY, note text, n numeric) WITH (agent = 'a1')",
    "CREATE CTABLE h (k int PRIMARY KEY, x float8) WITH (agent = 'a1', history = true)",
    "CREATE CTABLE v WITH (agent = 'a1') AS SELECT k, count(*) FROM s GROUP BY k",
    "CREATE CTABLE far (k int PRIMARY KEY) WITH (agent = 'a2')",
    "INSERT INTO t VALUES (1, 'a note that is long', 2.5), (2, NULL, NULL)",
    "INSERT INTO s VALUES (1, '2025-01-01')",
};

world *stage_new(void)
{
    world *self = world_new(1);
    for (size_t at = 0; at < COUNT_OF(statements); at++)
        ASSERT(world_exec(self, statements[at]));
    return self;
}

void stage_destroy(world **self)
{
    ASSERT(!(*self)->has_failed);
    world_destroy(self);
}
