"""`weir pub --create`: the columns that it chooses, and that they lose nothing."""

import datetime
import gzip
import itertools
import json
import subprocess

import msgpack
import pytest

from harness import Up, wait_until

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start()


@pytest.fixture
def topic():
    return f"made_{next(NUMBERS)}"


def columns(weir, topic):
    return {name: kind for name, kind, *_ in weir.rows(f"DESCRIBE {topic}")}


def rows(weir, topic):
    return weir.rows(f"SELECT * FROM retained({topic})")


def test_the_definition_is_printed_and_makes_the_same_stream(weir, tmp_path):
    (tmp_path / "stops.csv").write_text("Stop ID,Order,lat\n1,a,30.25\n")
    printed = weir.pub("My Stops", tmp_path / "stops.csv", "--create").stdout
    assert printed == \
        'CREATE STREAM "My Stops" (\n    stop_id bigint,\n    "order" text,\n    lat numeric\n);\n'
    assert rows(weir, '"My Stops"') == [("1", "a", "30.25")]
    weir.sql('DROP STREAM "My Stops";' + printed)


# The cells of a column, its type, and how they print if that is not as they were written.
CELLS = [
    (["1", "-9223372036854775808"], "bigint", None),
    (["1", "9223372036854775808"], "numeric", None),
    (["1", "1" * 39], "text", None),
    (["0.10", "9007199254740993.000000000000000001"], "numeric", None),
    (["1.5", "0." + "1" * 39], "text", None),
    (["1.234", "2.345"], "numeric", None),
    (["1.5e-3", "NaN"], "numeric", ["0.0015", "NaN"]),
    (["78701", "02134"], "text", None),
    (["+15550100", "5"], "text", None),
    (["555 010 999", "5"], "text", None),
    (["(1,2)", "(30,97)"], "text", None),
    (["(1,234.50)", "3.75-"], "numeric", ["-1234.50", "-3.75"]),
    (["12e3", "5"], "text", None),
    (["192.168.100.200", "10.100.100.100"], "text", None),
    (["1,234", "1,234,567"], "bigint", ["1234", "1234567"]),
    (["1.234", "1.234,5"], "numeric", ["1234", "1234.5"]),
    (["1.5", "2,5"], "text", None),
    (["TRUE", "true"], "boolean", ["t", "t"]),
    (["yes", "no"], "boolean", ["t", "f"]),
    (["F", "F"], "text", None),
    (["2024-03-01", "1 Mar 2024"], "date", ["2024-03-01"] * 2),
    (["01/02/2024", "13/02/2024"], "date", ["2024-02-01", "2024-02-13"]),
    (["2024-02-30", "2024-02-01"], "text", None),
    (["today", "now"], "text", None),
    (["2024-03-01", "2024-03-01 1:15 PM"], "timestamp",
     ["2024-03-01 00:00:00", "2024-03-01 13:15:00"]),
    (["2024-03-01T10:00:00Z", "2024-03-01 10:00-06"], "timestamp with time zone",
     ["2024-03-01 10:00:00+00", "2024-03-01 16:00:00+00"]),
    (["2024-03-01T10:00:00Z", "2024-03-01 10:00:00"], "text", None),
    (["2024-03-01T10:00:00.123456789Z"] * 2, "text", None),
    (["10:15:00", "23:59:59.5"], "time", None),
    (["10:15:00,5", "26:00:00,25"], "interval", ["10:15:00.5", "26:00:00.25"]),
    (["10:15:00", "26:00:00"], "interval", None),
    (["3:45", "2:10"], "text", None),
    (["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"] * 2, "uuid", None),
    ([None, "7"], "bigint", None),
    ([None, None], "text", None),
]


@pytest.mark.parametrize("cells, kind, printed", CELLS, ids=[str(case[0]) for case in CELLS])
def test_a_column_gets_the_type_that_loses_nothing(weir, topic, cells, kind, printed):
    done = weir.pub(topic, "--create", text="k;v\n" + "".join(f"x;{c or ''}\n" for c in cells))
    assert f"    v {kind}" in done.stdout
    assert [v for _, v in rows(weir, topic)] == (printed or cells)


@pytest.mark.parametrize("cell, option, settled", [
    ("1,234", ["--decimal", "comma"], "1.234"),
    ("01/02/2024", ["--date-order", "dmy"], "2024-02-01"),
    ("01/02/24", ["--date-order", "mdy"], "2024-01-02")])
def test_an_ambiguous_column_is_text_until_an_option_settles_it(weir, topic, cell, option, settled):
    said = weir.pub(topic, "--create", text=f"k;v\nx;{cell}\n").stderr
    assert 'column "v" is text' in said and cell in said and option[0] in said
    assert rows(weir, topic) == [("x", cell)]
    weir.pub(topic + "_settled", "--create", *option, text=f"k;v\nx;{cell}\n")
    assert rows(weir, topic + "_settled") == [("x", settled)]


def test_a_stray_cell_that_makes_a_column_text_is_named(weir, topic):
    text = "v\nn/a\n1\n2\n"
    said = weir.pub(topic, "--create", text=text).stderr
    assert 'column "v" is text, because "n/a"' in said and "--null" in said
    assert "v bigint" in weir.pub(topic + "_null", "--create", "--null", "n/a", text=text).stdout


@pytest.mark.parametrize("through", ["file", "pipe", "gzip"])
def test_the_last_row_counts_as_much_as_the_first(weir, topic, tmp_path, through):
    text = ("n,code\n" + "1234567,1234567\n" * 150_000 + "1,007\n").encode()
    (tmp_path / "t").write_bytes(text)
    files = [tmp_path / "t"] if through == "file" else []
    weir.pub(topic, "--create", *files, text=gzip.compress(text, 1) if through == "gzip" else text)
    assert weir.rows(f"SELECT count(*), sum(n), min(code) FROM retained({topic})") == \
        [("150001", str(1234567 * 150_000 + 1), "007")]


@pytest.mark.parametrize("text", [
    "Größe,Name\n1.5,é\n2,b\n".encode("utf-16"),
    "Größe;Name\r\n1,5;é\r\n2;b\r\n".encode("cp1252"),
    "sep=:\nGröße:Name\n1.5:é\n2:b\n",
    "Report of May\n\nGröße\tName\n1,5\té\n\n2\tb\n",
    "Report,,\n,,\nGröße,Name,\n1.5,é,\n2,b,\n",
    "Größe, Name\n1.5, é\n2, b\n"])
def test_the_header_is_found_however_the_file_is_saved(weir, topic, text):
    weir.pub(topic, "--create", text=text)
    assert weir.objects(f"SELECT * FROM retained({topic})") == \
        [{"größe": 1.5, "name": "é"}, {"größe": 2, "name": "b"}]


def test_a_file_of_one_column_keeps_its_commas_to_itself(weir, topic):
    weir.pub(topic, "--create", text='name\nann\n"Doe, Jo"\nbob\n')
    assert rows(weir, topic) == [("ann",), ("Doe, Jo",), ("bob",)]


def test_data_is_not_taken_for_a_header(weir, topic):
    assert "--no-header" in weir.pub(topic, "--create", text="1,a\n2,b\n", status=1).stderr
    weir.pub(topic, "--create", "--no-header", text="1,a\n2,b\n")
    assert columns(weir, topic) == {"column_1": "bigint", "column_2": "text"}
    assert rows(weir, topic) == [("1", "a"), ("2", "b")]


NAMES = ["a", "A", "a_2", "", 'x text); DROP STREAM "y', "%", "\x1b[2J\u202e", "select", "_op",
         "_arrived", "arrived", "é" * 40 + "1", "é" * 40 + "2", "=1+1", "line\nbreak", "2024"]


@pytest.mark.parametrize("form", ["csv", "json", "msgpack"])
def test_every_name_gets_a_column_that_later_loads_find_too(weir, topic, form):
    names = NAMES + ["a", ""] * (form == "csv")
    event = {name: n for n, name in enumerate(names)}
    text = {"csv": ",".join('"' + name.replace('"', '""') + '"' for name in names) + "\n"
                   + ",".join(map(str, range(len(names)))),
            "json": json.dumps(event), "msgpack": msgpack.packb(event)}[form]
    printed = weir.pub(topic, "--create", text=text).stdout
    assert printed.replace("\n", "").isprintable()
    weir.pub(topic, text=text)
    assert rows(weir, topic) == [tuple(map(str, range(len(names))))] * 2


def test_json_keeps_its_own_types(weir, topic):
    weir.pub(topic, "--create", text="""
        {"id": 1, "big": 18446744073709551616, "zip": "78701", "any": 1, "at": "2024-03-01T10:00Z"}
        {"id": null, "big": 0.1, "any": "1", "tags": ["a"], "ok": true}""")
    assert columns(weir, topic) == {
        "id": "bigint", "big": "numeric", "zip": "text", "any": "jsonb",
        "at": "timestamp with time zone", "tags": "jsonb", "ok": "boolean"}
    assert rows(weir, topic) == [
        ("1", "18446744073709551616", "78701", "1", "2024-03-01 10:00:00+00", None, None),
        (None, "0.1", None, '"1"', None, '["a"]', "t")]


def test_msgpack_keeps_its_own_types(weir, topic):
    at = datetime.datetime(2024, 3, 1, tzinfo=datetime.timezone.utc)
    events = [{"n": 1, "u": 2**64 - 1, "x": 1, "b": b"\0", "at": at, "day": "13/02/2024", "m": {}},
              {"x": 0.5}]
    weir.pub(topic, "--create", text=b"".join(msgpack.packb(e, datetime=True) for e in events))
    assert list(columns(weir, topic).values()) == [
        "bigint", "numeric", "double precision", "bytea", "timestamp with time zone", "text",
        "jsonb"]
    assert rows(weir, topic)[0] == \
        ("1", str(2**64 - 1), "1", "\\x00", "2024-03-01 00:00:00+00", "13/02/2024", "{}")


def test_several_files_make_one_stream(weir, topic, tmp_path):
    (tmp_path / "a.csv").write_text("Stop ID,name\n1,a\n")
    (tmp_path / "b.json").write_text('{"lat": 1, "stop_id": 2.5}')
    weir.pub(topic, "--create", tmp_path / "a.csv", tmp_path / "b.json")
    assert rows(weir, topic) == [("1", "a", None), ("2.5", None, "1")]


def test_a_topic_that_exists_keeps_its_columns(weir, topic):
    weir.sql(f"CREATE CTABLE {topic} (id int PRIMARY KEY)")
    done = weir.pub(topic, "--create", text="id,name\n1,a\n")
    assert done.stdout == "" and "exists" in done.stderr
    assert weir.rows(f"SELECT * FROM {topic}") == [("1",)]


def test_a_pipe_that_stays_open_is_judged_by_what_has_come(weir, topic):
    load = weir.spawn("pub", topic, "--create", stdin=subprocess.PIPE)
    load.popen.stdin.write(b"n,name\n1,a\n")
    load.popen.stdin.flush()
    load.wait_for_lines(4)
    wait_until(lambda: rows(weir, topic) == [("1", "a")])
    load.popen.stdin.write(b"x,b\n2,c\n")
    load.popen.stdin.close()
    load.wait(3)
    assert "first 1 row decides" in load.stderr
    assert rows(weir, topic) == [("1", "a"), ("2", "c")]


@pytest.mark.parametrize("text, cause", [
    ("", "no columns"), ("[]", "no columns"), ("PK\3\4", "spreadsheet"),
    (",".join(f"c{n}" for n in range(1601)), "1600 columns")], ids=range(4))
def test_nothing_is_created_from_input_that_has_no_fit_columns(weir, topic, text, cause):
    assert cause in weir.pub(topic, "--create", text=text, status=1).stderr
    assert "does not exist" in weir.error(f"DESCRIBE {topic}")
