"""Six stock PostgreSQL clients, connected to a1, on relations of both agents."""

import contextlib
import itertools

import pytest

from harness import Up, tours

ITEMS = 1000
TEXT = "O'Brien \\ \"é\" 日本; --"
names = (f"t{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def weir(module_deploy):
    made = module_deploy(Up).start(agents=2)
    for agent in made.names:
        made.sql(f"""
            CREATE CTABLE items_{agent}
              (id int PRIMARY KEY, name text, price numeric(8,2), day date)
              WITH (agent = '{agent}');
            INSERT INTO items_{agent} SELECT n, 'é' || n, n * 1.25, DATE '2024-02-20' + n
              FROM generate_series(1, {ITEMS}) n;
            CREATE STREAM once_{agent} (n int) WITH (agent = '{agent}');
            INSERT INTO once_{agent} VALUES (7)""")
    return made


@pytest.fixture(params=tours.ALL, ids=lambda kind: kind.__name__)
def client(request, weir):
    with contextlib.closing(request.param(weir.postgres_port)) as connected:
        yield connected


@pytest.fixture(params=["a1", "a2"])
def agent(request):
    return request.param


def test_it_lists_tables_and_streams(weir, client):
    assert {"items_a1", "items_a2", "once_a1", "once_a2"} <= set(client.tables())


def test_it_runs_a_query_with_a_parameter(client, agent):
    """Often enough that each driver names the statement, and pgJDBC turns to binary."""
    ids = range(1, 10)
    found = client.look_up(f"SELECT name, price, day FROM items_{agent} WHERE id = ?", ids)
    assert found == [f"é{id}|{id * 1.25:.2f}|2024-02-{20 + id}" for id in ids]


def test_it_fetches_in_batches(client, agent):
    rows = client.fetch(f"SELECT id FROM items_{agent} ORDER BY id", 64)
    assert list(rows) == list(range(1, ITEMS + 1))


def test_it_writes_in_transactions(weir, client, agent):
    table = next(names)
    weir.sql(f"CREATE CTABLE {table} (id int PRIMARY KEY, note text) WITH (agent = '{agent}')")
    client.write(f"INSERT INTO {table} VALUES (?, ?)", [1, 2, 3], "undone", "rollback")
    client.write(f"INSERT INTO {table} VALUES (?, ?)", [3, 4], TEXT, "commit")
    assert weir.rows(f"SELECT * FROM {table} ORDER BY id") == [("3", TEXT), ("4", TEXT)]


def test_it_follows_a_stream(weir, client, agent):
    """Each event is published only once the client has shown the one before."""
    stream = next(names)
    weir.sql(f"""CREATE STREAM {stream} (n int) WITH (agent = '{agent}');
                 INSERT INTO {stream} VALUES (0)""")
    with contextlib.closing(client.fetch(f"SELECT n FROM {stream} SINCE START", 1)) as rows:
        for number in range(4):
            assert next(rows) == number
            weir.sql(f"INSERT INTO {stream} VALUES ({number + 1})")


def test_it_cancels_a_push_query_and_goes_on(client, agent):
    state, answer = client.cancel(f"SELECT n FROM once_{agent} SINCE START")
    assert state == (None if isinstance(client, tours.Asyncpg) else "57014")
    assert answer == 1
