"""The same bytes go to Weir and to PostgreSQL, which must answer alike, message by message."""

import contextlib
import struct

import pytest

from harness import Up
from harness.wire import (COPY_DONE, FLUSH, GSS_REQUEST, SYNC, TERMINATE, TLS_REQUEST, VERSION,
                          Wire, bind, close, copy_data, describe, execute, failure, kinds, message,
                          packet, parse, query, rows, startup)

INT2, INT8 = 21, 20
TABLE = """
    DROP TABLE IF EXISTS t;
    CREATE TABLE t (id int PRIMARY KEY, name varchar(10), price numeric(8,2));
    INSERT INTO t VALUES (1, 'one', 1.5), (2, NULL, 2), (3, 'três', NULL)"""
ALL = "SELECT * FROM t ORDER BY id"


def run(sql, *values):
    return parse(sql) + bind(*values) + execute()


def until(last, *messages):
    """A step whose replies end with that kind of message, and not with ReadyForQuery."""
    return b"".join(messages), last


# Each step is sent whole, and answered before the next.
EXCHANGES = {
    "rows": [query(ALL), query("SELECT id FROM t WHERE id = 0"),
             query("SELECT 'a' AS a, NULL AS b")],
    "blank queries": [query(""), query(" ; -- nothing\n;"), query(";;SELECT 1 AS a;; /* ; */")],
    "tags": [query("INSERT INTO t VALUES (4); UPDATE t SET price = 0; DELETE FROM t WHERE id > 2")],
    "a script is one transaction": [
        query("INSERT INTO t VALUES (4); INSERT INTO t VALUES (1); SELECT 1"), query(ALL)],
    "a malformed script does not start": [query("SELECT 1; DROP TABLE t; SELEC 2"), query(ALL)],
    "positions count characters": [
        query("SELECT 'ü€😀' AS a; SELECT 'é', nope FROM t"),
        parse("SELECT 'é', nope FROM t") + SYNC],
    "text that is not UTF-8": [query(b"SELECT '\xff'")],
    "transaction status": [query("BEGIN"), query("SELECT 1 / (id - id) FROM t"), query("SELECT 1"),
                           run("SELECT 1") + SYNC, query("COMMIT")],
    "notices": [query("COMMIT"), query("BEGIN; BEGIN"), query("ROLLBACK")],
    "changed settings are reported": [
        query("SET application_name = 'x'"), query("BEGIN; SET TimeZone = 'Asia/Tokyo'"),
        query("SELECT timestamptz '2024-01-01 00:00+00' AS t"), query("ROLLBACK")],
    "describe": [
        parse("SELECT name, price FROM t WHERE id = $1 AND price < $2", "s") + describe("S", "s")
        + bind(b"1", b"9", statement="s", results=[1, 0]) + describe("P") + execute() + SYNC,
        parse("DELETE FROM t WHERE id = $1") + describe("S") + bind(b"1") + describe("P") + SYNC],
    "declared types": [
        parse("SELECT $1 AS a, $2 AS b, $3 AS c", oids=[INT2, 0, INT8]) + describe("S")
        + bind(b"\0\7", b"x", None, formats=[1, 0, 1], results=[1]) + execute() + SYNC],
    "a blank statement": [parse("") + describe("S") + bind() + describe("P") + execute() + SYNC],
    "flush and a bare sync": [until("1", parse(ALL), FLUSH), until("C", bind(), execute(), FLUSH),
                              SYNC, SYNC],
    "row limits": [
        parse(ALL) + bind() + execute(limit=2) + execute(limit=2) + execute(limit=2) + SYNC,
        bind() + execute(limit=3) + execute(limit=3) + SYNC, bind() + execute(limit=-1) + SYNC],
    "a portal ends with its transaction": [
        parse(ALL) + bind(portal="p") + execute("p", 1) + SYNC, execute("p", 1) + SYNC,
        query("BEGIN"), parse(ALL) + bind(portal="p") + execute("p", 1) + SYNC,
        execute("p", 1) + SYNC, query("COMMIT"), execute("p", 1) + SYNC],
    "cursors are portals": [
        query(f"BEGIN; DECLARE c CURSOR FOR {ALL}"), describe("P", "c") + execute("c", 1) + SYNC,
        query("FETCH 1 FROM c"), close("P", "c") + SYNC, query("FETCH 1 FROM c")],
    "a binary cursor": [query(f"BEGIN; DECLARE c BINARY CURSOR FOR {ALL}; FETCH 1 FROM c"),
                        run("FETCH 1 FROM c") + SYNC],
    "an error skips to sync": [
        run("INSERT INTO t VALUES (4)") + run("SELECT 1 / (id - id) FROM t") + query("SELECT 1")
        + run("INSERT INTO t VALUES (5)") + SYNC, query(ALL)],
    "a pipeline": [
        parse("INSERT INTO t VALUES ($1)")
        + b"".join(bind(b"%d" % key) + execute() for key in range(4, 300)) + SYNC,
        query("SELECT count(*) FROM t")],
    "names": [parse(ALL, "s") + parse(ALL, "s") + SYNC, close("S", "s") + close("S", "s")
              + close("P", "none") + bind(statement="s") + SYNC, describe("P", "none") + SYNC,
              describe("S", "none") + SYNC, describe("X") + SYNC, close("X") + SYNC],
    "a simple query drops the unnamed statement": [parse(ALL) + SYNC, query(ALL), bind() + SYNC],
    "bad binds": [
        parse("SELECT $1::int AS a, $2::text AS b", "s") + SYNC,
        *(each + SYNC for each in [
            bind(b"1", statement="s"), bind(b"x", b"", statement="s"),
            bind(b"1", b"\xc3", statement="s"), bind(b"1", b"a\0b", statement="s"),
            bind(b"1", b"\xc3", statement="s", formats=[0, 1]),
            bind(b"\0\0\0\0\1", b"", statement="s", formats=[1]),
            bind(b"1", b"", statement="s", formats=[0, 0, 0]),
            bind(b"1", b"", statement="s", formats=[2]),
            bind(b"1", b"", statement="s", results=[0, 0, 0])])],
    "malformed bodies": [
        message("Q", b"SELECT 1"), message("Q", b"SELECT 1\0x"), message("P", b"\0SELECT 1\0\0\1")
        + SYNC, message("B", b"\0") + SYNC, message("E", b"\0") + SYNC, message("D") + SYNC,
        query(ALL)],
    "copy out": [query(f"COPY ({ALL}) TO STDOUT CSV HEADER; SELECT 1 AS a"),
                 parse(f"COPY ({ALL}) TO STDOUT") + describe("S") + bind() + describe("P")
                 + execute(limit=1) + SYNC],
    "copy in": [
        until("G", query("COPY t (id, name) FROM STDIN; SELECT count(*) FROM t")),
        copy_data(b"4\tfo") + FLUSH + SYNC + copy_data(b"")
        + copy_data(b"ur\n5\t\\N\n") + COPY_DONE,
        until("G", run("COPY t (id) FROM STDIN") + SYNC), copy_data(b"6\n") + COPY_DONE + SYNC,
        query(ALL)],
    "copy in fails": [
        until("G", query("COPY t (id) FROM STDIN")), copy_data(b"4\n") + message("f", b"no\0"),
        until("G", query("COPY t (id) FROM STDIN")), copy_data(b"4\nx\n") + COPY_DONE,
        until("G", run("COPY t (id) FROM STDIN") + SYNC), copy_data(b"1\n") + COPY_DONE + SYNC,
        copy_data(b"7\n") + COPY_DONE + query(ALL)],
    "terminate": [query(ALL), TERMINATE],
}


@pytest.fixture(scope="module")
def ports(module_deploy, postgres_server):
    return module_deploy(Up).start().postgres_port, postgres_server.port


@pytest.fixture(scope="module")
def database(postgres_server):
    with contextlib.closing(postgres_server.database()) as made:
        yield made.name


@pytest.fixture
def wire(ports):
    """A connection to Weir that has sent nothing."""
    with contextlib.closing(Wire(ports[0])) as connection:
        yield connection


def without_wording(replies):
    return [(kind, {key: content.get(key) for key in "SVCP"} if kind in "EN" else content)
            for kind, content in replies]


def transcript(port, steps, database):
    with contextlib.closing(Wire(port).start(user="postgres", database=database)) as connection:
        connection.sql(TABLE)
        steps = [step if isinstance(step, tuple) else (step, "Z") for step in steps]
        return [without_wording(connection.ask(sent, until=last + "Z")) for sent, last in steps]


@pytest.mark.parametrize("name", EXCHANGES)
def test_weir_answers_as_postgresql_does(ports, database, name):
    ours, theirs = (transcript(port, EXCHANGES[name], database) for port in ports)
    assert ours == theirs


def test_messages_may_be_cut_anywhere(wire):
    for byte in startup() + parse("SELECT $1::int") + bind(b"7") + execute() + SYNC:
        wire.send(bytes([byte]))
    wire.until()
    assert rows(wire.until()) == [[b"7"]]


def test_encryption_is_declined_and_the_session_starts(wire):
    for request in GSS_REQUEST, TLS_REQUEST:
        wire.send(packet(request))
        assert wire.input.read(1) == b"N"
    wire.start(user="anyone", database="anything")
    assert wire.sql("SELECT current_user, current_database()") == [[b"anyone", b"anything"]]


def test_the_settings_that_postgresql_15_reports_are_reported(wire):
    assert set(wire.start().settings) >= {
        "server_version", "server_encoding", "client_encoding", "DateStyle", "IntervalStyle",
        "TimeZone", "integer_datetimes", "standard_conforming_strings", "application_name",
        "is_superuser", "session_authorization", "default_transaction_read_only", "in_hot_standby"}


def test_a_startup_packet_sets_settings(wire):
    wire.start(options=r" -c application_name=two\ words --extra-float-digits=2 -cTimeZone=UTC",
               TimeZone="Asia/Tokyo", client_encoding="'utf-8'")
    assert wire.sql("RESET ALL; SHOW application_name; SHOW extra_float_digits; SHOW TimeZone") == [
        [b"two words"], [b"2"], [b"Asia/Tokyo"]]


def test_a_newer_client_is_told_to_speak_3_0(wire):
    replies = wire.ask(startup(VERSION + 2, **{"_pq_.novelty": "on"}))
    assert replies[0] == ("v", struct.pack("!II", VERSION, 1) + b"_pq_.novelty\0")
    assert replies[-1] == ("Z", "I")


@pytest.mark.parametrize("sent, code, words", [
    (startup(4 << 16), "0A000", "4.0"),
    (startup(user=None), "28000", "user"),
    (startup(user=b"\xff"), "22021", "UTF8"),
    (startup(no_such_setting="1"), "42704", "no_such_setting"),
    (startup(options="-c"), "42601", "name=value"),
    (startup(replication="database"), "0A000", "EMIT CHANGES"),
    (packet(VERSION, b"user\0weir"), "08P01", "startup packet"),
    (b"GET / HTTP/1.1\r\n\r\n", "08P01", "PostgreSQL's protocol"),
], ids=range(8))
def test_a_bad_start_is_explained_and_ends_the_connection(wire, sent, code, words):
    report = failure(wire.ask(sent))
    assert (report["S"], report["C"]) == ("FATAL", code) and words in report["M"]
    assert wire.receive() is None


@pytest.mark.parametrize("sent", [message("?"), b"Q\0\0\0\3", b"Q\xff\xff\xff\xff"], ids=range(3))
def test_a_message_that_cannot_be_framed_ends_the_connection(wire, sent):
    replies = wire.start().ask(sent)
    assert kinds(replies) == "E" and (failure(replies)["S"], failure(replies)["C"]) == (
        "FATAL", "08P01")


@pytest.mark.parametrize("sent, code", [
    (message("F", bytes(10)), "0A000"),
    (parse("SELECT $1", oids=[869]) + SYNC, "42704"),
    (query("SELECT $1::int"), "42P02"),
    (parse("SELECT 1; SELECT 2") + SYNC, "42601"),
], ids=["function call", "foreign type", "parameter", "two statements"])
def test_what_is_not_supported_leaves_the_session_usable(wire, sent, code):
    assert failure(wire.start().ask(sent))["C"] == code
    assert wire.sql("SELECT 1") == [[b"1"]]
