"""`weir pub` against a running Weir. The readers have their own tests in tests/cli."""

import gzip
import signal
import subprocess

import msgpack
import pytest

from harness import run, wait_until

TICKS = """CREATE STREAM ticks (id int, at timestamptz, WATERMARK FOR at AS at);"""
NAMES = """CREATE CTABLE names (id int PRIMARY KEY, name text);"""


@pytest.fixture
def weir(weir):
    weir.sql(TICKS + NAMES)
    return weir


def ticks(ids):
    return "id,at\n" + "".join(f"{n},2024-03-01 10:{n // 60 % 60:02}:{n % 60:02}\n" for n in ids)


def stored(weir):
    return [int(n) for (n,) in weir.rows("SELECT id FROM retained(ticks)")]


def test_files_of_all_formats_make_one_load(weir, tmp_path):
    files = {"a.csv": b"ID;Name\r\n1;ann\r\n", "b.json.gz": gzip.compress(b'[{"id": 2}]'),
             "c": msgpack.packb({"id": 3, "name": "cy"}) + msgpack.packb([1, "al"])}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    done = weir.pub("names", *(tmp_path / name for name in files))
    assert done.stdout == ""
    assert "published 4 rows to names, last commit at 2" in done.stderr
    assert "1 row overwrote" in done.stderr
    assert weir.rows("SELECT * FROM names ORDER BY id") == [("1", "al"), ("2", None), ("3", "cy")]


def test_bad_rows_are_reported_and_kept_while_the_rest_go_in(weir):
    done = weir.pub("ticks", text=ticks([1]) + "x,2024-03-01\n3,2999-01-01\n", status=3)
    assert 'line 3: column "id"' in done.stderr
    assert "row 3 of the load" in done.stderr
    assert "rejected 2 rows" in done.stderr
    assert stored(weir) == [1]
    assert ("x,2024-03-01",) in weir.rows("SELECT raw FROM retained(weir.rejected)")


def test_rows_behind_the_watermark_bring_a_hint(weir):
    said = weir.pub("ticks", text=ticks([5, 1])).stderr
    assert "1 row came behind" in said and "--order-by at" in said


@pytest.mark.parametrize("pace", [[], ["--speed", "1000"]])
def test_order_by_sorts_all_input(weir, pace):
    said = weir.pub("ticks", "--order-by", "at", *pace, text=ticks([5, 1, 3])).stderr
    assert "behind" not in said
    assert stored(weir) == [1, 3, 5]


def test_speed_holds_back_rows_that_are_not_due(weir, tmp_path):
    (tmp_path / "t.csv").write_text(ticks([1, 3000]))
    load = weir.spawn("pub", "ticks", tmp_path / "t.csv", "--order-by", "at", "--speed", "1")
    load.wait_for(lambda: stored(weir), "the first row")
    load.stop(1, signal.SIGINT)
    assert "published 1 row" in load.stderr
    assert stored(weir) == [1]


def test_close_windows_ends_the_last_window_only(weir):
    weir.sql("""CREATE STREAM minutes AS SELECT window_start, count(*) AS n
                FROM TUMBLE(ticks, at, INTERVAL '1 minute') GROUP BY window_start, window_end""")
    weir.pub("ticks", "--close-windows", text=ticks([1, 2]))
    weir.pub("ticks", "--close-windows", text=ticks([61]))
    weir.sql("FLUSH")
    assert weir.rows("SELECT n FROM retained(minutes)") == [("2",), ("1",)]


def test_atomic_load_is_all_or_nothing(weir):
    text = "id,name\n" + "".join(f"{n},a\n" for n in range(10000))
    said = weir.pub("names", "--atomic", text=text + "x,y\n", status=1).stderr
    assert "line 10002" in said and "nothing was written" in said
    assert weir.value("SELECT count(*) FROM names") == 0
    weir.pub("names", "--atomic", text=text)
    assert weir.value("SELECT count(*) FROM names") == 10000


def test_atomic_load_that_the_agent_refuses_leaves_no_doubt(weir):
    said = weir.pub("ticks", "--atomic", text=ticks([1]) + "2,2999-01-01\n", status=1).stderr
    assert "nothing was written" in said and "may or may not" not in said
    assert stored(weir) == []


def test_producer_sends_only_what_is_missing(weir):
    weir.pub("ticks", "--producer", "p", text=ticks(range(5000)))
    for held in 5000, 9000:
        said = weir.pub("ticks", "--producer", "p", text=ticks(range(9000))).stderr
        assert f"skipped {held} rows" in said
        assert stored(weir) == list(range(9000))


@pytest.mark.parametrize("other", [[1, 9, 3], [1]])
def test_producer_refuses_other_input(weir, other):
    weir.pub("ticks", "--producer", "p", text=ticks([1, 2]))
    said = weir.pub("ticks", "--producer", "p", text=ticks(other), status=1).stderr
    assert "another --producer" in said
    assert stored(weir) == [1, 2]


def test_rows_from_a_pipe_go_out_before_it_ends(weir):
    load = weir.spawn("pub", "ticks", stdin=subprocess.PIPE)
    load.popen.stdin.write(ticks([1]).encode())
    load.popen.stdin.flush()
    wait_until(lambda: stored(weir) == [1], lambda: "the row")
    load.popen.stdin.close()
    load.wait()


@pytest.mark.parametrize("form", ["csv", "json"])
def test_output_of_sub_pipes_back_in(weir, form):
    weir.sql("CREATE CTABLE twin (id int PRIMARY KEY, name text);"
             "INSERT INTO names VALUES (1, 'a'), (2, '')")
    changes = weir.sub("names", "--format", form, "--count", "3")
    changes.wait_for_lines(3 if form == "csv" else 2)
    weir.sql("DELETE FROM names WHERE id = 1")
    changes.wait()
    weir.pub("twin", text=changes.stdout)
    assert weir.rows("SELECT * FROM twin") == [("2", "")]


def test_every_type_prints_as_in_postgresql(weir, postgres):
    cells = {"boolean": "yes", "bigint": "-9223372036854775808", "real": "1234567",
             "double precision": "1e23", "numeric(8,2)": "-1.005", "varchar(3)": "é",
             "bytea": "ab", "uuid": "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "date": "1 Mar 2024",
             "time": "10:15 PM", "timestamp": "0044-03-15 12:00 BC", "interval": "P1.5M",
             "timestamptz": "2024-11-03 01:30 America/Chicago", "jsonb": "[1e2]"}
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(cells))
    weir.sql(f"CREATE STREAM every ({columns})")
    weir.pub("every", "--no-header", text=",".join(cells.values()))
    casts = ", ".join(f"'{text}'::{kind} AS c{n}" for n, (kind, text) in enumerate(cells.items()))
    assert weir.rows("SELECT * FROM retained(every)") == postgres.rows(f"SELECT {casts}")


def test_nothing_is_published_if_a_file_is_missing(weir, tmp_path):
    (tmp_path / "t.csv").write_text(ticks([1]))
    said = weir.pub("ticks", tmp_path / "t.csv", tmp_path / "gone.csv", status=1).stderr
    assert "gone.csv" in said
    assert stored(weir) == []


def test_wrong_usage_has_status_2(weir):
    assert "--order-by" in run("pub", "ticks", "--speed", "2", status=2).stderr
    assert "no column" in weir.pub("ticks", "--order-by", "when", status=2).stderr
    assert "needs a stream" in weir.pub("names", "--close-windows", status=2).stderr
