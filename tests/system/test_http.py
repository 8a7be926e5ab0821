"""The HTTP port, through real sockets and curl."""

import contextlib
import gzip
import http.client
import itertools
import json
import os
import socket
import subprocess
from dataclasses import dataclass

import pytest
from harness import TIMEOUT_S, Cluster, Up, wait_until
from harness.memory import measures_memory, memory_of

EVENTS = {"Accept": "text/event-stream"}
FRIEND = "https://app.example:8443"


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.text.splitlines()]

    @property
    def json(self):
        return json.loads(self.text)

    def fails(self, status, code, words=""):
        error = self.json["error"]
        assert (self.status, error["code"]) == (status, code) and words in error["message"], error
        return error


def connect(weir):
    return contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", weir.port + 2, timeout=TIMEOUT_S))


@contextlib.contextmanager
def stream(weir, path, body=None, headers=None, method="POST"):
    """The response, once its head has come."""
    with connect(weir) as connection:
        connection.request(method, path, body.encode() if isinstance(body, str) else body,
                           headers or {})
        with connection.getresponse() as response:
            yield response


def call(*request, **options):
    with stream(*request, **options) as response:
        return Reply(response.status, response.headers, response.read().decode())


def health(weir, headers=None):
    return call(weir, "/healthz", headers=headers, method="GET")


def open_descriptors(weir):
    return len(os.listdir(f"/proc/{weir.server.pid}/fd"))


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start("--http-hosts", "weir.example, other.example",
                                   "--http-origins", FRIEND, agents=2)


@pytest.fixture(scope="module")
def small(module_deploy):
    made = module_deploy(Up).start("--max-frame-bytes", "64K", "--max-statement-bytes", "1K")
    made.sql("CREATE STREAM s (n int)")
    return made


@pytest.fixture
def topic(weir, names=itertools.count()):
    """The name of a new stream, on the agent that is not asked."""
    name = f"topic{next(names)}"
    weir.sql(f"CREATE STREAM {name} (n int, word text) WITH (agent = 'a2')")
    return name


def count(weir, topic):
    return weir.value(f"SELECT count(*) FROM retained({topic})")


def test_statements_give_json_lines(weir):
    reply = call(weir, "/sql", """\ufeff
        CREATE CTABLE items (id bigint PRIMARY KEY, name text, tags jsonb); -- a; comment
        INSERT INTO items VALUES (9007199254740993, 'a;\n"b"', '[1]'), (2, NULL, NULL);;
        SELECT * FROM items ORDER BY id; SELECT 1 WHERE false""")
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/x-ndjson")
    assert reply.lines[0]["command"].startswith("CREATE")
    assert reply.lines[1:] == [{"command": "INSERT", "count": 2},
                               {"id": 2, "name": None, "tags": None},
                               {"id": 9007199254740993, "name": 'a;\n"b"', "tags": [1]}]
    assert "absent" in call(weir, "/sql", "DROP TABLE IF EXISTS absent").json["notices"][0]


def test_parameters_stay_values(weir):
    sql = "SELECT $1 + 1 AS n, $2 AS word"
    reply = call(weir, "/sql?param=41&param=%27%3B+--%C3%A9", sql)
    assert reply.json == {"n": 42, "word": "'; --é"}
    call(weir, "/sql?param=41", sql).fails(400, "22023", "$2")
    call(weir, "/sql?param=many&param=", sql).fails(400, "22P02", "$1")
    call(weir, "/sql?param=%FF", sql).fails(400, "22021")
    call(weir, "/sql?parm=1", sql).fails(400, "22023", "parm")


def test_a_script_stops_at_its_first_error(weir, topic):
    insert = f"INSERT INTO {topic} VALUES (1);"
    error = call(weir, "/sql", f"{insert} SELECT nothing; {insert}").fails(400, "42703")
    assert (error["statement"], error["position"]) == (2, len(insert) + 9)
    call(weir, "/sql", f"BEGIN; {insert} SELECT 1 / 0; COMMIT").fails(400, "22012")
    call(weir, "/sql", f"BEGIN; {insert}").fails(400, "25001", "COMMIT")
    assert count(weir, topic) == 1
    assert call(weir, "/sql", f"BEGIN; {insert} {insert} COMMIT").status == 200
    assert count(weir, topic) == 3


@pytest.mark.parametrize("path, body, status, code", [
    ("/sql", " -- nothing", 400, "42601"), ("/sql", "SELEKT", 400, "42601"),
    ("/sql", b"SELECT '\xff'", 400, "22021"), ("/sql", b"SELECT 1\0; oops", 400, "22021"),
    ("/sql", "SELECT * FROM nowhere", 404, "42P01"),
    ("/sql", "COPY (SELECT 1) TO STDOUT", 400, "0A000"),
    ("/topics/nowhere", "{}", 404, "42P01"), ("/topics/weir.rejected", "", 403, "42501"),
    ("/topics/", "{}", 404, "42704"), ("/topics/%FF%0D%0AX:1", "{}", 404, "42704"),
    ("/sqlite", "SELECT 1", 404, "42704"), ("/healthz", "", 405, "0A000")])
def test_an_error_has_a_code_and_a_fitting_status(weir, path, body, status, code):
    reply = call(weir, path, body)
    reply.fails(status, code)
    assert reply.headers["Content-Type"] == "application/json"


def test_sql_is_never_run_by_a_get(weir):
    reply = call(weir, "/sql", method="GET")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")


def test_a_push_query_gives_each_row_as_it_comes(weir, topic):
    with stream(weir, "/sql", f"SELECT n FROM {topic} LIMIT 3") as response:
        for n in range(3):
            call(weir, f"/topics/{topic}", json.dumps({"n": n}))
            assert json.loads(response.readline()) == {"n": n}
        assert response.read() == b""


def test_text_cannot_break_out_of_a_server_sent_event(weir, topic):
    word = "x\r\n\r\nevent: error\ndata: {}\n\n"
    with stream(weir, "/sql", f'SELECT word AS "a\n\nb" FROM {topic}', EVENTS) as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        call(weir, f"/topics/{topic}", json.dumps({"word": word}))
        field, _, data = response.readline().partition(b": ")
        assert (field, json.loads(data), response.readline()) == (b"data", {"a\n\nb": word}, b"\n")
    assert call(weir, "/sql", f"INSERT INTO {topic} VALUES (1)", EVENTS).text == \
        'event: result\ndata: {"command":"INSERT","count":1}\n\n'


def test_an_error_in_mid_stream_cannot_be_taken_for_the_end(weir, topic):
    query = f"SELECT n FROM {topic}"
    with stream(weir, "/sql", query) as lines, stream(weir, "/sql", query, EVENTS) as events:
        weir.sql(f"DROP STREAM {topic}")
        with pytest.raises(http.client.IncompleteRead) as cut:
            lines.read()
        assert json.loads(cut.value.partial)["error"]["code"] == "42P01"
        assert events.read().startswith(b'event: error\ndata: {"error":{"code":"42P01"')


@measures_memory
def test_a_client_that_does_not_read_costs_little_and_misses_nothing(up):
    weir = up()
    weir.sql("CREATE STREAM s (n int)")
    weir.pub("s", text="n\n" + "".join(f"{n}\n" for n in range(5000)))
    pid = weir.server.pid
    before = memory_of(pid, "VmRSS")
    with stream(weir, "/sql", "SELECT n, repeat('x', 1000) AS pad FROM s SINCE START") as slow, \
            stream(weir, "/sql", "SELECT repeat('x', 1000) FROM generate_series(1, 1000000000)"):
        for _ in range(300):
            assert health(weir).status == 200
        assert memory_of(pid, "VmRSS") - before < 40 << 20
        assert [json.loads(slow.readline())["n"] for _ in range(5000)] == list(range(5000))


def test_a_query_ends_when_its_client_goes(up):
    weir = up()
    call(weir, "/sql", "CREATE STREAM quiet (n int)")
    before = open_descriptors(weir)
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(stream(weir, "/sql", "SELECT * FROM quiet"))
        busy = stack.enter_context(connect(weir))
        busy.request("POST", "/sql", "SELECT count(*) FROM generate_series(1, 1000000000000)")
        wait_until(lambda: open_descriptors(weir) >= before + 20)
    wait_until(lambda: open_descriptors(weir) <= before)
    with stream(weir, "/sql", "SELECT * FROM quiet"):
        weir.server.stop()


def test_one_connection_serves_many_requests(weir):
    with connect(weir) as connection:
        for n, sql in enumerate(["SELECT 1", "SELEKT", "SELECT generate_series(1, 50000)"] * 2):
            connection.request("POST", "/sql", sql)
            response = connection.getresponse()
            assert response.read().count(b"\n") == (50000 if n % 3 == 2 else 1)
            assert not response.will_close


@pytest.mark.parametrize("query, headers, body", [
    ("", {"Content-Type": "text/csv; charset=utf-8"}, "Word;N\r\na;1\r\nb;2\r\n"),
    ("", {"Content-Type": "application/json"}, '[{"n": 1, "word": "a"},\n {"word": "b", "n": 2}]'),
    ("", {"Content-Type": "application/x-www-form-urlencoded"},
     '{"n": 1, "word": "a"}\n{"n": 2, "word": "b"}'),
    ("", {"Content-Encoding": "gzip"}, gzip.compress(b"n,word\n1,a\n2,b\n")),
    ("", {}, "n\tword\n1\ta\n2\tb\n".encode("utf-16")),
    ("?no_header&delimiter=%7C&format=csv", {"Content-Type": "application/json"}, "1|a\n2|b\n"),
    ("", {}, (b"n,wo", b"rd\n1,a\n2", b",b\n"))],
    ids=["csv", "array", "lines", "gzip", "utf-16", "parameters", "chunks"])
def test_a_topic_takes_what_weir_pub_takes(weir, topic, query, headers, body):
    reply = call(weir, f"/topics/{topic}{query}", body, headers)
    assert (reply.status, reply.json["accepted"], reply.json["rejected"]) == (200, 2, 0)
    assert weir.rows(f"SELECT * FROM retained({topic})") == [("1", "a"), ("2", "b")]


def test_bad_rows_are_reported_and_kept_while_good_ones_go_in(weir):
    weir.sql("CREATE STREAM timed (n int, ts timestamptz, WATERMARK FOR ts AS ts)")
    reply = call(weir, "/topics/timed", "n,ts,extra\n1,2020-01-02,\nmany,2020-01-01,\n"
                                        "3,2999-01-01,\n4,2020-01-01,\n")
    summary = reply.json
    assert reply.status == 422
    assert (summary["accepted"], summary["rejected"], summary["behind"]) == (2, 2, 1)
    unreadable, ahead = (each["reason"] for each in summary["errors"])
    assert "3" in unreadable and "many" in unreadable
    assert "row 3 of the body" in ahead and "max_future" in ahead
    assert "extra" in summary["notices"][0]
    assert weir.value("SELECT count(*) FROM retained(weir.rejected) WHERE topic = 'timed'") == 2


def test_the_list_of_bad_rows_is_bounded(weir, topic):
    summary = call(weir, f"/topics/{topic}", "n,word\n" + "x,y\n" * 500).json
    assert (summary["rejected"], len(summary["errors"])) == (500, 100)


def rows(number):
    return "n,word\n" + "".join(f"{n},word\n" for n in range(number))


def test_a_large_body_takes_many_commits_unless_it_is_atomic(weir, topic):
    commits = f"SELECT count(DISTINCT _arrived) FROM retained({topic})"
    call(weir, f"/topics/{topic}?atomic", rows(20_000) + "x,y\n").fails(400, "22000", "20002")
    assert count(weir, topic) == 0
    assert call(weir, f"/topics/{topic}?atomic=true", rows(20_000)).json["accepted"] == 20_000
    assert weir.value(commits) == 1
    assert call(weir, f"/topics/{topic}", rows(20_000)).json["accepted"] == 20_000
    assert weir.value(commits) > 2 and count(weir, topic) == 40_000


def test_numbered_rows_are_safe_to_send_again(weir, topic):
    path = f"/topics/{topic}?producer=p&seq="
    assert call(weir, path + "1", rows(5000)).json["duplicates"] == 0
    assert call(weir, path + "1", rows(6000)).json["duplicates"] == 5000
    call(weir, path + "7000", rows(1)).fails(409, "WE002")
    call(weir, path + "0", rows(1)).fails(400, "22023", "?seq")
    assert count(weir, topic) == 6000


def test_a_table_takes_upserts_deletes_and_an_archive(weir):
    weir.sql("CREATE CTABLE rates (id int PRIMARY KEY, rate int) WITH (history = true)")
    call(weir, "/topics/rates?system_time=2020-01-01", "id,rate,_valid_from\n1,5,2019-01-01\n")
    call(weir, "/topics/rates",
         '[{"id": 2, "rate": 6}, {"id": 2, "rate": 7}, {"id": 1, "_op": "delete"}]')
    assert weir.rows("SELECT * FROM rates") == [("2", "7")]
    assert weir.rows("SELECT * FROM rates FOR SYSTEM_TIME AS OF '2020-01-02'") == [("1", "5")]


def test_a_body_that_cannot_be_read_whole_writes_nothing(weir, topic):
    path = f"/topics/{topic}"
    assert call(weir, path, gzip.compress(rows(50_000).encode())[:-100]).status == 400
    call(weir, path + "?colour=red", rows(1)).fails(400, "22023", "colour")
    call(weir, path, rows(1), {"Content-Encoding": "br"}).fails(415, "0A000", "br")
    call(weir, path, rows(1), {"Content-Type": "multipart/form-data; a=b"}).fails(415, "0A000")
    with socket.create_connection(("127.0.0.1", weir.port + 2), TIMEOUT_S) as cut:
        cut.sendall(f"POST {path} HTTP/1.1\r\nContent-Length: 999\r\n\r\n{rows(5)}".encode())
        cut.shutdown(socket.SHUT_WR)
        assert b" 200 " not in cut.recv(100)
    assert count(weir, topic) == 0


def test_what_was_acknowledged_survives_a_crash(up):
    weir = up()
    call(weir, "/sql", "CREATE STREAM s (n int, word text)")
    assert call(weir, "/topics/s", rows(10)).status == 200
    weir.server.restart()
    assert count(weir, "s") == 10


def test_limits_name_their_settings(small):
    large = b"n\n" + b"1\n" * (4 << 20)
    for body in large, (large,), gzip.compress(large):
        call(small, "/topics/s", body).fails(413, "54000", "max_frame_bytes")
    call(small, "/topics/s", b"", {"Content-Length": str(1 << 40)}).fails(413, "54000")
    call(small, "/sql", f"SELECT '{'x' * 2000}'").fails(413, "54000", "max_statement_bytes")
    assert count(small, "s") == 0


def test_unfinished_bodies_have_a_bound_together(small):
    with contextlib.ExitStack() as stack:
        for _ in range(16):
            each = stack.enter_context(socket.create_connection(("127.0.0.1", small.port + 2)))
            each.sendall(b"POST /sql HTTP/1.1\r\nContent-Length: 65536\r\n\r\n" + b" " * 65535)
        wait_until(lambda: "max_frame_bytes" in call(small, "/sql", "SELECT 1" + " " * 20).text)
    wait_until(lambda: call(small, "/sql", "SELECT 1" + " " * 20).status == 200)


def test_one_connection_too_many_is_told_so(up):
    weir = up("--max-connections", 2)
    weir.sql("CREATE STREAM s (n int)")
    with stream(weir, "/sql", "SELECT * FROM s"), stream(weir, "/sql", "SELECT * FROM s"):
        health(weir).fails(503, "53300", "max_connections")
    wait_until(lambda: health(weir).status == 200)


@pytest.mark.parametrize("headers", [
    {"Origin": "http://elsewhere.example"}, {"Origin": "null"}, {"Origin": ""},
    {"Origin": "http://127.0.0.1:1"}, {"Origin": FRIEND + "0"},
    {"Origin": "http://app.example:8443"},
    {"Host": "elsewhere.example"}, {"Host": "localhost.elsewhere.example"}, {"Host": ""},
    {"Host": "127.0.0.1.elsewhere.example"}, {"Host": "localhost:1@elsewhere.example"},
    {"Host": "elsewhere.example:80", "Origin": "http://elsewhere.example:80"},
    {"Referer": "http://elsewhere.example/form"}, {"Sec-Fetch-Site": "cross-site"}], ids=str)
def test_a_page_elsewhere_can_neither_run_sql_nor_publish(small, headers):
    headers = headers | {"Content-Type": "text/plain"}
    for path, body in ("/sql", "INSERT INTO s VALUES (1)"), ("/topics/s", "n\n1\n"):
        reply = call(small, path, body, headers)
        reply.fails(403, "42501", "--http-hosts" if "Host" in headers else "--http-origins")
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert count(small, "s") == 0


@pytest.mark.parametrize("headers", [
    {"Host": "LocalHost:7402"}, {"Host": "[::1]:7402"}, {"Host": "192.0.2.1"},
    {"Host": "other.example"}, {"Host": "localhost:7402", "Origin": "http://localhost:7402"},
    {"Host": "weir.example", "Origin": "https://weir.example"},
    {"Host": "weir.example", "Referer": "https://weir.example/?page"}], ids=str)
def test_the_agents_own_names_and_pages_are_let_in(weir, headers):
    assert call(weir, "/sql", "SELECT 1 AS n", headers).json == {"n": 1}


def test_only_a_listed_origin_gets_cors_headers(weir):
    for method, status in ("OPTIONS", 204), ("POST", 200):
        reply = call(weir, "/sql", "SELECT 1", {"Origin": FRIEND}, method=method)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, FRIEND)
        assert call(weir, "/sql", "SELECT 1", {"Origin": FRIEND + "0"}, method=method).status == 403


@pytest.mark.parametrize("option, text", [
    ("--http-origins", "null"), ("--http-origins", "*"), ("--http-origins", "https://a.example/"),
    ("--http-hosts", "a.example:80")])
def test_a_setting_that_could_match_nothing_is_refused(up, option, text):
    server = up(option, text, wait=False).server
    server.wait(status=1)
    assert option in server.stderr and text in server.stderr


def test_health_tells_of_an_agent_that_is_not_serving(deploy):
    weir = deploy(Cluster)
    agent = weir.add_agent("a1", "--segment-bytes", 4096, start=False).start()
    agent.wait_for_stderr("waiting for the broker")
    health(weir).fails(503, "57P03", "broker")
    weir.broker.start().wait_ready()
    agent.wait_ready()
    assert health(weir).json == {"status": "ok", "agent": "a1"}
    assert call(weir, "/healthz", method="HEAD").status == 200

    call(weir, "/sql", "CREATE STREAM s (v text); INSERT INTO s VALUES ('Qz7#kW');"
         + "INSERT INTO s VALUES ('filler');" * 100)
    agent.stop()
    path = next(path for path in (weir.data / "a1").rglob("*")
                if path.is_file() and b"Qz7#kW" in path.read_bytes())
    path.write_bytes(path.read_bytes().replace(b"Qz7#kW", b"Qz8#kW"))
    agent.restart()
    call(weir, "/sql", "SELECT * FROM retained(s)").fails(503, "XX001", path.name)
    health(weir).fails(503, "XX001", path.name)


def test_curl_publishes_a_file_and_reads_it_back(weir, topic, tmp_path):
    def curl(path, *args):
        return subprocess.run(["curl", "-q", "--silent", "--noproxy", "*", "--fail", *args,
                               f"http://127.0.0.1:{weir.port + 2}{path}"],
                              capture_output=True, timeout=TIMEOUT_S, check=True).stdout

    (tmp_path / "rows.csv").write_text(rows(100_000))
    sent = curl(f"/topics/{topic}", "--data-binary", f"@{tmp_path / 'rows.csv'}")
    assert json.loads(sent)["accepted"] == 100_000
    lines = curl("/sql", "-d", f"SELECT n FROM {topic} SINCE START LIMIT 100000").splitlines()
    assert lines == [b'{"n":%d}' % n for n in range(100_000)]
