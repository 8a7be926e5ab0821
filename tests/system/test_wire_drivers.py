"""The parts of the protocol that drivers use in ways of their own."""

import asyncio
import contextlib
import datetime
import decimal
import io
import uuid

import asyncpg
import psycopg
import pyodbc
import pytest

from harness import TIMEOUT_S, Up
from harness.drivers import HOST, odbc

VALUES = {
    "boolean": True,
    "smallint": -7,
    "bigint": 2**62,
    "double precision": 0.1,
    "numeric": decimal.Decimal("-12345678901234567890.000120"),
    "text": "naïve 😀",
    "bytea": b"\0\xff",
    "uuid": uuid.UUID(int=2**100 + 1),
    "date": datetime.date(1969, 7, 20),
    "time": datetime.time(20, 17, 40, 1),
    "timestamp": datetime.datetime(1999, 12, 31, 23, 59, 59, 999999),
    "timestamptz": datetime.datetime(2024, 2, 29, tzinfo=datetime.timezone.utc),
    "interval": datetime.timedelta(days=-3, microseconds=5),
}
COLUMNS = ", ".join(f"c{number} {name}" for number, name in enumerate(VALUES))
ROW = tuple(VALUES.values())


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start(agents=2)


@pytest.fixture(params=["a1", "a2"])
def agent(request):
    """The owner of a test's relations. Clients connect to a1."""
    return request.param


def with_asyncpg(weir, work):
    async def run():
        connection = await asyncpg.connect(host=HOST, port=weir.postgres_port, user="weir")
        try:
            return await work(connection)
        finally:
            connection.terminate()
    return asyncio.run(asyncio.wait_for(run(), TIMEOUT_S))


def test_asyncpg_stores_and_reads_every_type_in_binary(weir, agent):
    weir.sql(f"CREATE STREAM typed_{agent} ({COLUMNS}) WITH (agent = '{agent}')")

    async def work(connection):
        places = ", ".join(f"${number + 1}" for number in range(len(ROW)))
        await connection.execute(f"INSERT INTO typed_{agent} VALUES ({places})", *ROW)
        return await connection.fetch(f"SELECT * FROM retained(typed_{agent})")
    assert [tuple(row) for row in with_asyncpg(weir, work)] == [ROW]


def test_psycopg_pipelines_writes_and_reads_in_both_formats(weir, agent):
    weir.sql(f"CREATE STREAM piped_{agent} ({COLUMNS}) WITH (agent = '{agent}')")
    with psycopg.connect(weir.dsn) as connection:
        places = ", ".join(["%s"] * len(ROW))
        connection.cursor().executemany(f"INSERT INTO piped_{agent} VALUES ({places})", [ROW] * 50)
        connection.commit()
        for binary in False, True:
            found = connection.execute(f"SELECT * FROM retained(piped_{agent})", binary=binary)
            assert found.fetchall() == [ROW] * 50


def test_asyncpg_prepares_again_when_a_table_gains_a_column(weir, agent):
    weir.sql(f"""CREATE CTABLE grown_{agent} (id int PRIMARY KEY) WITH (agent = '{agent}');
                 INSERT INTO grown_{agent} VALUES (1)""")

    async def work(connection):
        before = await connection.fetchrow(f"SELECT * FROM grown_{agent}")
        weir.sql(f"ALTER TABLE grown_{agent} ADD COLUMN note text")
        return tuple(before), tuple(await connection.fetchrow(f"SELECT * FROM grown_{agent}"))
    assert with_asyncpg(weir, work) == ((1,), (1, None))


def test_asyncpg_resets_a_connection_for_its_pool_and_copies_a_query_with_arguments(weir):
    async def work(connection):
        await connection.execute("SET app.who = me; DECLARE c CURSOR WITH HOLD FOR SELECT 1")
        await connection.reset()
        await connection.execute("DECLARE c CURSOR WITH HOLD FOR SELECT 1")
        copied = io.BytesIO()
        await connection.copy_from_query("SELECT current_setting('app.who'), $1::text, $2::int",
                                         "it's", 7, output=copied)
        return copied.getvalue()
    assert with_asyncpg(weir, work) == b"\tit's\t7\n"


def test_odbc_undoes_only_the_statement_that_failed(weir, agent):
    """By savepoints of its own, and with a cursor open."""
    table = f"kept_{agent}"
    weir.sql(f"CREATE CTABLE {table} (id int PRIMARY KEY) WITH (agent = '{agent}')")
    with contextlib.closing(odbc(weir.postgres_port, autocommit=False, UseDeclareFetch=1,
                                 Fetch=1)) as connection:
        connection.execute(f"INSERT INTO {table} VALUES (1), (2), (3)")
        cursor = connection.execute(f"SELECT id FROM {table} ORDER BY id")
        with pytest.raises(pyodbc.IntegrityError):
            connection.execute(f"INSERT INTO {table} VALUES (4), (?)", 1)
        assert [row.id for row in cursor] == [1, 2, 3]
        connection.commit()
    assert weir.value(f"SELECT count(*) FROM {table}") == 3


def test_asyncpg_cancels_at_its_time_out_and_goes_on(weir, agent):
    weir.sql(f"CREATE STREAM quiet_{agent} (n int) WITH (agent = '{agent}')")

    async def work(connection):
        statement = await connection.prepare(f"SELECT n FROM quiet_{agent}")
        with pytest.raises(asyncio.TimeoutError):
            await statement.fetch(timeout=0.05)
        return await connection.fetchval("SELECT 1")
    assert with_asyncpg(weir, work) == 1


def test_asyncpg_iterates_over_a_slow_stream_and_fetches_whole_batches(weir, agent):
    weir.sql(f"CREATE STREAM slow_{agent} (n int) WITH (agent = '{agent}')")
    follow = f"SELECT n FROM slow_{agent} SINCE START"

    def publish(number):
        weir.sql(f"INSERT INTO slow_{agent} VALUES ({number})")

    async def work(connection):
        await connection.transaction().start()
        publish(1)
        async for row in connection.cursor(follow, prefetch=50):
            if row["n"] == 3:
                break
            publish(row["n"] + 1)
        cursor = await connection.cursor(follow)
        batch, _ = await asyncio.gather(cursor.fetch(4), asyncio.to_thread(publish, 4))
        return [row["n"] for row in batch]
    assert with_asyncpg(weir, work) == [1, 2, 3, 4]
