"""COPY through the stock clients, with PostgreSQL as the judge of bytes, rows and error codes."""

import asyncio
import contextlib
import datetime
import decimal
import io
import random
import struct
import subprocess
import uuid

import asyncpg
import psycopg
import psycopg2
import pytest
from harness import TIMEOUT_S, Up
from harness.drivers import environment, psql

TABLES = """
    CREATE TABLE words (id int PRIMARY KEY, a text, b text DEFAULT 'usual');
    CREATE TABLE kinds (id int PRIMARY KEY, flag boolean, small smallint, big bigint, r real,
        d double precision, n numeric(12,4), v varchar(8), bytes bytea, u uuid, day date, t time,
        ts timestamp, tz timestamptz, span interval, j jsonb);
"""
KINDS = r"""INSERT INTO kinds VALUES (1, true, -7, 9007199254740993, 1.5, -2.5e-300, 12.34, 'é,"',
    '\x00ff5c', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '2024-02-29', '23:59:59.5',
    '1999-12-31 01:02:03.000004', '2024-06-01 12:00+02', '1 year 2 days 03:04:05', '{"a": [1]}');
    INSERT INTO kinds (id) VALUES (2)"""
AWKWARD = ["", " ", "\\N", "\\.", "a,b", 'say "hi"', "it's", "tab\there", "two\nlines",
           "cr\rlf\r\n", "back\\slash", "\b\f\v\x01", "NULL", "a|b;c", "żółć 🚌", None]
SIGNATURE = b"PGCOPY\n\xff\r\n\0"
HEADER = SIGNATURE + bytes(8)
TRAILER = b"\xff\xff"


def binary_row(*fields):
    return struct.pack("!h", len(fields)) + b"".join(
        struct.pack("!i", -1) if each is None else struct.pack("!i", len(each)) + each
        for each in fields)


ROW = binary_row(struct.pack("!i", 1), b"one", None)


def connect(dsn):
    return psycopg.connect(dsn, autocommit=True)


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start(agents=2)


@pytest.fixture(scope="module")
def both(weir, postgres_server):
    """Connections to Weir and to PostgreSQL, which have the same tables."""
    with contextlib.closing(postgres_server.database()) as judge, \
            connect(weir.dsn) as ours, connect(judge.dsn) as theirs:
        for each in ours, theirs:
            each.execute(TABLES)
            each.execute("SET TIME ZONE 'America/Chicago'")
            each.execute(KINDS)
        yield ours, theirs


def copy_in(connection, sql, *pieces):
    with connection.cursor() as cursor:
        with cursor.copy(sql) as copy:
            for piece in pieces:
                copy.write(piece)
        return cursor.rowcount


def copy_out(connection, sql):
    with connection.cursor().copy(sql) as copy:
        return [bytes(message) for message in copy]


def load_words(connection, options, *pieces):
    """The count or the SQLSTATE, and the table's rows after it."""
    connection.execute("DELETE FROM words")
    try:
        outcome = copy_in(connection, f"COPY words {options}", *pieces)
    except psycopg.Error as error:
        outcome = error.sqlstate
    return outcome, connection.execute("SELECT * FROM words ORDER BY id").fetchall()


OPTIONS = ["", "(HEADER)", "(DELIMITER '|', NULL 'NULL')", "(FORMAT csv)", "(FORMAT binary)",
           "(FORMAT csv, HEADER true, DELIMITER ';', NULL 'NULL')", "(FORMAT csv, DELIMITER ' ')",
           "(FORMAT csv, QUOTE '''', ESCAPE '\\')", "WITH DELIMITER AS ',' NULL AS ''", "BINARY",
           "CSV HEADER QUOTE AS '|'"]


@pytest.mark.parametrize("options", OPTIONS + ["(FORMAT csv, FORCE_QUOTE *)", "CSV FORCE QUOTE a"])
def test_copy_to_sends_the_messages_that_postgres_sends(both, options):
    for each in both:
        each.execute("DELETE FROM words")
        each.cursor().executemany("INSERT INTO words VALUES (%s, %s, 'b')", enumerate(AWKWARD))
    for query in ["SELECT * FROM words ORDER BY id", 'SELECT a AS "x,y" FROM words ORDER BY id',
                  "SELECT *, 1 AS a FROM kinds ORDER BY id", "SELECT a FROM words WHERE id < 0"]:
        if "QUOTE a" not in options or "x,y" not in query:
            ours, theirs = (copy_out(each, f"COPY ({query}) TO STDOUT {options}") for each in both)
            assert ours == theirs


@pytest.mark.parametrize("options", OPTIONS)
def test_every_type_comes_in_as_postgres_sent_it(both, options):
    ours, theirs = both
    data = copy_out(theirs, f"COPY kinds TO STDOUT {options}")
    ours.execute("DELETE FROM kinds")
    assert copy_in(ours, f"COPY kinds FROM STDIN {options}", *data) == 2
    sql = "COPY kinds TO STDOUT"
    assert sorted(copy_out(ours, sql)) == copy_out(theirs, sql)


INPUTS = [
    ("", b""),
    ("", b"1\ta\tb\n2\t\\N\t\n3\tlast\tline"),
    ("", b"1\ta\tb\r\n2\tc\td\r\n"),
    ("", b"1\ta\tb\r2\tc\td\r"),
    ("", b"1\t\\b\\f\\n\\r\\t\\v\\\\\\q\\\t\t\\101\\x41\\xg\\7\\303\\251\\18\n"),
    ("", b"1\tsplit\\\nline\t\\\\N\n"),
    ("", b"1\ta\tb\n\\.\nignored\n"),
    ("", b"1\ta\tb\r\n\\.\r\n"),
    ("", b"1\ta\tb\\"),
    ("", b"1\ta\\.b\tc\n"),
    ("", b"1\ta\tb\n2\tc\r\td\n"),
    ("", b"1\ta\tb\r\n2\tc\td\n"),
    ("", b"1\ta\n"),
    ("", b"1\ta\tb\tc\n"),
    ("", b"1\ta\tb\n\n"),
    ("", b"1\t\xff\tb\n"),
    ("", b"1\t\\377\tb\n"),
    ("", b"1\t\\0\tb\n"),
    ("", b"1\ta\0\tb\n"),
    ("", b"\\N\ta\tb\n"),
    ("", b"1\ta\tb\n1\tc\td\n"),
    ("", b"99999999999\ta\tb\n"),
    ("(HEADER match)", b"id\ta\tb\n1\tx\ty\n"),
    ("(HEADER match)", b"id\tb\ta\n1\tx\ty\n"),
    ("(HEADER match)", b"id\ta\n"),
    ("CSV HEADER", b'any,"thing\nat",all,here\n1,x,y\n'),
    ("CSV", b'1,,""\n2,"a,""b""\n\r",c"d,e"f\n 3 , x ,\\N\n'),
    ("CSV", b'1,"\n\\.\n",\\.\n\\.\nignored'),
    ("CSV", b'1,a,"b"\r\n2,"c\n",d\r\n'),
    ("CSV", b'1,a,"b"'),
    ("CSV", b"1,a,b\n\\."),
    ("CSV", b'1,a,"never closed\n2,b,c\n'),
    ("CSV", b"1,a,b\n2,c\r,d\n"),
    ("CSV ESCAPE '\\'", b'1,"a\\"b\\\\",c\\d\n2,"e\\f",""""\n'),
    ("(FORMAT csv, FORCE_NOT_NULL (a), FORCE_NULL (b))", b'1,,""\n2,"",\n'),
    ("CSV NULL 'x' FORCE NOT NULL a, b FORCE NULL b", b'1,x,"x"\n2,"x",x\n'),
    ("BINARY", HEADER + ROW + TRAILER),
    ("BINARY", HEADER + ROW),
    ("BINARY", SIGNATURE + struct.pack("!ii", 1, 3) + b"ext" + ROW + TRAILER),
    ("BINARY", b""),
    ("BINARY", b"1\ta\tb\n" * 5),
    ("BINARY", SIGNATURE + struct.pack("!ii", 1 << 17, 0) + TRAILER),
    ("BINARY", HEADER + ROW[:-6]),
    ("BINARY", HEADER + ROW + TRAILER + b"x"),
    ("BINARY", HEADER + binary_row(bytes(4), b"two fields") + TRAILER),
    ("BINARY", HEADER + binary_row(bytes(8), b"a", b"b") + TRAILER),
    ("BINARY", HEADER + binary_row(bytes(4), b"\xff", b"b") + TRAILER),
    ("BINARY", HEADER + struct.pack("!hi", 3, -2)),
]


@pytest.mark.parametrize("options, data", INPUTS)
def test_copy_from_reads_what_postgres_reads_wherever_the_data_is_cut(both, options, data):
    ours, theirs = both
    expected = load_words(theirs, f"FROM STDIN {options}", data)
    assert load_words(ours, f"FROM STDIN {options}", data) == expected
    bytewise = (data[at:at + 1] for at in range(len(data) + 1))
    assert load_words(ours, f"FROM STDIN {options}", *bytewise) == expected


def test_random_lines_are_read_as_postgres_reads_them(both):
    chance = random.Random(1)
    loaded = 0
    for _ in range(100):
        options = chance.choice(["(DELIMITER ',')", "CSV", "CSV ESCAPE '\\'"])
        data = "1," + "".join(chance.choices(['"', '""', "\\", ",", "\n", "N", "x4", "1"], k=4))
        ours, theirs = (load_words(each, f"(id, a) FROM STDIN {options}", data) for each in both)
        assert ours == theirs, (options, data)
        loaded += ours[0] == 1
    assert loaded > 20


@pytest.mark.parametrize("sql", [
    "nowhere FROM STDIN", "nowhere TO STDOUT", "words (id, nothing) FROM STDIN",
    "words (nothing) TO STDOUT", "words (id, id) FROM STDIN", "(SELECT 1) FROM STDIN",
    "words TO STDOUT (FORMAT xml)", "words TO STDOUT (COLOUR 'red')", "words TO STDOUT CSV CSV",
    "words TO STDOUT (DELIMITER 'ab')", "words TO STDOUT (DELIMITER 'a')",
    "words TO STDOUT (DELIMITER E'\\n')", "words TO STDOUT (NULL E'\\r')",
    "words TO STDOUT (QUOTE '|')", "words TO STDOUT CSV QUOTE ','", "words TO STDOUT CSV NULL ','",
    "words TO STDOUT (FORMAT binary, NULL '')", "words TO STDOUT (FORMAT binary, HEADER)",
    "words TO STDOUT (HEADER match)", "words TO STDOUT (HEADER perhaps)",
    "words FROM STDIN CSV FORCE QUOTE a", "words TO STDOUT CSV FORCE NULL a",
    "words TO STDOUT CSV FORCE QUOTE nothing", "words FROM STDIN CSV FORCE NOT NULL nothing"])
def test_a_bad_statement_has_the_code_that_postgres_gives(both, sql):
    codes = []
    for each in both:
        with pytest.raises(psycopg.Error) as raised:
            copy_out(each, f"COPY {sql}")
        codes.append(raised.value.sqlstate)
    assert codes[0] == codes[1] is not None


@pytest.mark.parametrize("place", ["'rows.csv'", "PROGRAM 'true'"])
def test_files_and_programs_on_the_server_are_refused(both, place):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=r"\\copy"):
        both[0].execute(f"COPY words TO {place}")


@pytest.mark.parametrize("data, message", [
    ('1,"two\nlines",b\nmany,a,b\n', 'COPY words, line 3, column id: .*"many"'),
    ("1,a,b\n,a,b\n", 'COPY words, line 2: null value in column "id"'),
    ('1,a,b\n2,"open\n3,a,b\n', "COPY words, line 2: unterminated"),
    ("1,a,b\n2," + "x" * (2 << 20) + ",b\n", "line 2: .*max_event_bytes"),
    ('1,"' + "x\n" * (5 << 20), "line 1: .*max_event_bytes.*quote")],
    ids=["value", "null", "quote", "large", "endless"])
def test_an_error_names_its_line(both, data, message):
    with pytest.raises(psycopg.Error, match=message):
        copy_in(both[0], "COPY words FROM STDIN CSV", data)


def numbers(count):
    return "".join(f"{n}\n" for n in range(count))


@pytest.mark.parametrize("agent", ["a1", "a2"])
@pytest.mark.parametrize("kind, key, options", [
    ("STREAM", "", ""), ("CTABLE", "PRIMARY KEY", ""), ("CTABLE", "PRIMARY KEY", ", history")])
def test_a_load_is_all_or_nothing_on_any_agent(weir, both, agent, kind, key, options):
    ours = both[0]
    ours.execute(f"CREATE {kind} loaded (n int {key}, at timestamptz DEFAULT now()) "
                 f"WITH (agent = '{agent}'{options})")
    source = "loaded" if key else "retained(loaded)"
    count = f"SELECT count(*), count(DISTINCT at) FROM {source}"
    sql = "COPY loaded (n) FROM STDIN"
    try:
        with pytest.raises(psycopg.DataError, match="line 10001,"):
            copy_in(ours, sql, numbers(10_000), "bad\n")
        with pytest.raises(psycopg.errors.QueryCanceled), ours.cursor().copy(sql) as copy:
            copy.write(numbers(10_000))
            raise KeyError("the client gives up")
        with ours.transaction(force_rollback=True):
            assert copy_in(ours, sql, numbers(10_000)) == 10_000
            assert weir.rows(count) == [("0", "0")]
        assert weir.rows(count) == [("0", "0")]

        assert copy_in(ours, sql, numbers(10_000)) == 10_000
        if key:
            with pytest.raises(psycopg.errors.UniqueViolation):
                copy_in(ours, sql, "-1\n7\n")
        assert weir.rows(count) == [("10000", "1")]
    finally:
        ours.execute(f"DROP {kind} loaded")


def test_a_history_takes_periods(both):
    ours = both[0]
    ours.execute("CREATE CTABLE rates (id int PRIMARY KEY, rate int) WITH (history = true)")
    sql = "COPY rates (id, rate, _valid_from, _valid_to) FROM STDIN CSV"
    copy_in(ours, sql, "1,5,2020-01-01,2021-01-01\n1,6,2021-01-01,\n")
    assert ours.execute("SELECT rate FROM rates FOR VALID_TIME AS OF '2020-06-01' UNION ALL "
                        "SELECT rate FROM rates ORDER BY 1").fetchall() == [(5,), (6,)]
    with pytest.raises(psycopg.DataError, match="line 1"):
        copy_in(ours, sql, "2,5,2021-01-01,2020-01-01\n")


def test_a_load_fails_if_its_table_is_replaced_meanwhile(weir, both):
    weir.sql("CREATE STREAM moving (n int)")
    with pytest.raises(psycopg.errors.SerializationFailure, match="altered or dropped"), \
            both[0].cursor().copy("COPY moving FROM STDIN") as copy:
        weir.sql("DROP STREAM moving; CREATE STREAM moving (other int)")
        copy.write("1\n")
    assert weir.rows("SELECT * FROM retained(moving)") == []


def test_a_view_takes_no_rows(both):
    both[0].execute("CREATE CTABLE word_count AS SELECT count(*) AS n FROM words")
    with pytest.raises(psycopg.errors.WrongObjectType, match="view"):
        copy_in(both[0], "COPY word_count FROM STDIN")


def test_a_load_is_bounded_by_a_named_limit(up):
    small = up("--max-transaction-bytes", "100K")
    with connect(small.dsn) as connection:
        connection.execute("CREATE STREAM s (n int)")
        with pytest.raises(psycopg.Error, match="max_transaction_bytes"):
            copy_in(connection, "COPY s FROM STDIN", numbers(200_000))
        assert copy_in(connection, "COPY s FROM STDIN", numbers(10)) == 10
    assert small.value("SELECT count(*) FROM retained(s)") == 10


def test_a_push_query_is_copied_until_it_is_canceled(weir):
    weir.sql("CREATE STREAM ticks (n int) WITH (agent = 'a2')")
    sql = "COPY (SELECT * FROM ticks SINCE START) TO STDOUT"
    with connect(weir.dsn) as connection:
        with pytest.raises(psycopg.errors.QueryCanceled), connection.cursor().copy(sql) as copy:
            for n in range(3):
                weir.sql(f"INSERT INTO ticks VALUES ({n})")
                assert copy.read_row() == (str(n),)
            connection.cancel()
            copy.read_row()
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_psql_copies_files_and_inline_data(weir, tmp_path):
    source, target = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text('id,name\n1,"Main St, north"\n')
    said = psql(weir.postgres_port, input=f"""
        CREATE TABLE stops (id int PRIMARY KEY, name text);
        \\copy stops from '{source}' with csv header
        COPY stops FROM STDIN;\n2\tDepot\n\\.
        \\copy (SELECT * FROM stops ORDER BY id) to '{target}' (format csv, header)
    """).stdout
    assert said.splitlines() == ["CREATE TABLE", "COPY 1", "COPY 1", "COPY 2"]
    assert target.read_text() == source.read_text() + "2,Depot\n"


def test_the_data_of_pg_dump_loads_through_psql(weir, postgres):
    table = "CREATE TABLE dumped (id int PRIMARY KEY, note text)"
    weir.sql(table)
    postgres.sql(table)
    for number, note in enumerate(AWKWARD):
        postgres.sql("INSERT INTO dumped VALUES (%s, %s)", [number, note])
    dump = subprocess.check_output(["pg_dump", "--data-only", postgres.dsn], encoding="utf-8",
                                   env=environment(), timeout=TIMEOUT_S)
    psql(weir.postgres_port, input=f"SET synchronous_commit = off; SET work_mem = '1GB';\n{dump}")
    with connect(weir.dsn) as connection:
        loaded = connection.execute("SELECT * FROM dumped ORDER BY id").fetchall()
    assert loaded == list(enumerate(AWKWARD))


def test_psycopg2_copies_inside_its_transaction(weir):
    weir.sql("CREATE TABLE pairs (a int PRIMARY KEY, b text)")
    with contextlib.closing(psycopg2.connect(weir.dsn)) as connection:
        cursor, out = connection.cursor(), io.StringIO()
        cursor.copy_from(io.StringIO("-|1\n"), "pairs", sep="|", null="-", columns=["b", "a"])
        cursor.copy_to(out, "pairs", sep=",")
        assert out.getvalue() == "1,\\N\n" and weir.rows("SELECT * FROM pairs") == []
        connection.commit()
    assert weir.rows("SELECT * FROM pairs") == [("1", None)]


def test_asyncpg_copies_records_in_binary(weir):
    weir.sql("CREATE TABLE records (id uuid PRIMARY KEY, amount numeric, at timestamptz)")
    record = (uuid.UUID(int=7), decimal.Decimal("-12.50"),
              datetime.datetime(2024, 3, 1, tzinfo=datetime.timezone.utc))

    async def round_trip():
        connection = await asyncpg.connect(host="127.0.0.1", port=weir.postgres_port, user="weir")
        out = io.BytesIO()
        tags = [await connection.copy_records_to_table("records", records=[record]),
                await connection.copy_from_query("SELECT amount, at FROM records WHERE id = $1",
                                                 record[0], output=out, format="csv")]
        await connection.close()
        return tags, out.getvalue()

    assert asyncio.run(round_trip()) == (["COPY 1", "COPY 1"], b"-12.50,2024-03-01 00:00:00+00\n")
