"""Lists as the drivers pass them, and recursions that do not end by themselves."""

import asyncio
import contextlib

import asyncpg
import psycopg
import psycopg2
import pytest

from harness import TIMEOUT_S, Up
from harness.drivers import DATABASE, HOST, USER
from harness.memory import measures_memory, memory_of

# Each list follows another, so a plan that is kept must not keep the elements.
LISTS = [[1, 2], [3, 4], [5], [], [7, None, 7, 2000], [8, 9], list(range(500, 1500))]
ENDLESS = "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT 1 - n FROM r) SELECT count(*) FROM r"


@pytest.fixture(scope="module")
def weir(module_deploy):
    weir = module_deploy(Up).start(agents=2)
    weir.sql("""CREATE CTABLE t (id int PRIMARY KEY, name text) WITH (agent = 'a2');
                INSERT INTO t SELECT n, 'n' || n FROM generate_series(1, 1000) n""")
    return weir


def found(wanted):
    return sorted({key for key in wanted if key and key <= 1000})


def with_asyncpg(weir, work):
    async def run():
        connection = await asyncpg.connect(host=HOST, port=weir.postgres_port, user=USER,
                                           database=DATABASE, command_timeout=TIMEOUT_S)
        try:
            await work(connection)
        finally:
            await connection.close()
    asyncio.run(run())


@pytest.mark.parametrize("driver", [psycopg, psycopg2], ids=["psycopg3", "psycopg2"])
def test_psycopg_passes_and_receives_lists(weir, driver):
    with contextlib.closing(driver.connect(weir.dsn)) as connection:
        cursor = connection.cursor()
        for wanted in LISTS * 2:
            cursor.execute("SELECT ARRAY(SELECT id FROM t WHERE id = ANY (%s) ORDER BY id)",
                           [wanted])
            assert cursor.fetchall() == [(found(wanted),)]
        names = ["n7", 'a "b", {c}\\', None, "NULL", ""]
        cursor.execute("SELECT id, %s::text[] FROM t WHERE name = ANY (%s)", [names, names])
        assert cursor.fetchall() == [(7, names)]


def test_asyncpg_learns_the_type_of_a_list_from_its_use(weir):
    async def work(connection):
        statement = await connection.prepare("SELECT id FROM t WHERE id = ANY ($1) ORDER BY id")
        assert [each.name for each in statement.get_parameters()] == ["int4[]"]
        for wanted in LISTS * 2:
            assert [row["id"] for row in await statement.fetch(wanted)] == found(wanted)
        assert await statement.fetch(None) == []
        rows = await connection.fetch("SELECT * FROM unnest($1::int8[], $2::text[])", [1, 2], ["a"])
        assert [tuple(row) for row in rows] == [(1, "a"), (2, None)]
    with_asyncpg(weir, work)


def test_the_elements_of_an_array_are_looked_up_by_key(weir):
    plan = "\n".join(
        line for (line,) in weir.rows("EXPLAIN SELECT * FROM t WHERE id = ANY ('{1,2}')"))
    assert "Lookup t by key" in plan and "Scan" not in plan


def test_an_endless_recursion_is_cancelled_and_the_connection_goes_on(weir):
    async def work(connection):
        with pytest.raises(asyncio.TimeoutError):
            await connection.fetch(ENDLESS, timeout=0.2)
        assert await connection.fetchval("SELECT count(*) FROM t") == 1000
    with_asyncpg(weir, work)


def test_arrays_in_a_views_state_and_in_the_catalog_outlast_a_crash(up):
    weir = up()
    rows = "INSERT INTO s VALUES (1, 1.5, 'a'), (1, 2.5, NULL)"
    # ERASE returns once there is a checkpoint.
    weir.sql(f"""CREATE STREAM s (k int, x numeric, t text);
        CREATE CTABLE seen AS SELECT k, count(DISTINCT ARRAY[x, k]) AS kinds,
            max(k::oid)::bigint AS top, array_agg(t)::text AS texts FROM s GROUP BY k;
        CREATE VIEW listed AS SELECT ARRAY[k::oid] AS keys, 'seen'::regclass AS source FROM seen;
        CREATE CTABLE other (id int PRIMARY KEY);
        {rows}; ERASE FROM other WHERE true""")
    assert list(weir.data.rglob("checkpoint"))
    weir.server.kill()
    weir.start()
    weir.sql(f"{rows}; FLUSH")
    assert weir.rows("SELECT * FROM seen, listed") == [
        ("1", "2", "1", "{a,a,NULL,NULL}", "{1}", "seen")]


def test_any_of_a_subquerys_array_is_a_join(weir):
    assert weir.rows("EXPLAIN SELECT name FROM t WHERE id = ANY (ARRAY(SELECT id + 1 FROM t))") == \
        weir.rows("EXPLAIN SELECT name FROM t WHERE id IN (SELECT id + 1 FROM t)")


@measures_memory
def test_a_large_array_is_not_copied_for_each_row_that_it_is_joined_to(up):
    weir = up()
    query = ("SELECT count(*) FROM generate_series(1, 2000) n WHERE "
             "ARRAY[n] < (SELECT array_agg(m) FROM generate_series(1001, 21000) m)")
    before = memory_of(weir.agent_pid("a1"), "VmHWM")
    assert weir.rows(query) == [("1001",)]
    assert memory_of(weir.agent_pid("a1"), "VmHWM") - before < 50 << 20
