#include "tests/support/fuzz/stage.h"

#include "agent/gateway/gateway.h"

/* The clock stands still within a step unless it creeps, and an endless loop would never end. */
#define CREEP_US 20
#define PROCEDURE_TIMEOUT_MS 2

static const char *const statements[] = {
    "CREATE STREAM s (k int, ts timestamptz, WATERMARK FOR ts AS ts) WITH (agent = 'a1')",
    "CREATE CTABLE t (k int PRIMARY KEY, note text, n numeric) WITH (agent = 'a1')",
    "CREATE CTABLE h (k int PRIMARY KEY, x float8) WITH (agent = 'a1', history = true)",
    "CREATE CTABLE v WITH (agent = 'a1') AS SELECT k, count(*) FROM s GROUP BY k",
    "CREATE CTABLE far (k int PRIMARY KEY) WITH (agent = 'a2')",
    "CREATE WINDOW w (k int) ROWS 2 WITH (agent = 'a1')",
    ("CREATE PROCEDURE p(a int, OUT b numeric) AS $$ BEGIN INSERT INTO w VALUES (a);"
     "UPDATE t SET n = n + 1 WHERE k = a RETURNING n INTO b; RAISE NOTICE '%', b; END $$"),
    "CREATE TRIGGER g ON s FOR EACH ROW CALL p(NEW.k)",
    "INSERT INTO t VALUES (1, 'a note that is long', 2.5), (2, NULL, NULL)",
    "INSERT INTO s VALUES (1, '2025-01-01')",
};

world *stage_new(void)
{
    world *self = world_new(1);
    for (size_t at = 0; at < COUNT_OF(statements); at++)
        ASSERT(world_exec(self, statements[at]));
    self->clock.creep_us = CREEP_US;
    for (int at = MACHINE_A1; at <= MACHINE_A2; at++)
        agent_gateway(turns_first(self->machines[at].turns))
            ->home->options.limits.procedure_timeout_ms = PROCEDURE_TIMEOUT_MS;
    return self;
}

void stage_destroy(world **self)
{
    ASSERT(!(*self)->has_failed);
    world_destroy(self);
}
