"""Input as people save it, through `weir pub` and through HTTP alike."""

import gzip
import http.client
import itertools
import json
import subprocess
from collections import namedtuple
from decimal import Decimal
from urllib.parse import urlencode

import msgpack
import pytest

from harness import Up, wait_until

NUMBERS = itertools.count()
Outcome = namedtuple("Outcome", "status rows said")
STORED, REJECTED, FAILED = "stored", "some rejected", "failed"


class Door:
    """Loads bytes into a new stream. Options are named as Python would: `date_order="dmy"`."""

    def __init__(self, weir):
        self.weir = weir
        self.requests = weir.requests()
        self.topic = None

    def load(self, columns, data, **options):
        self.topic = f"loaded_{next(NUMBERS)}"
        self.requests.call("exec", sql=f"CREATE STREAM {self.topic} ({columns})")
        status, said = self.send(data.encode() if isinstance(data, str) else data, options)
        return Outcome(status, self.weir.rows(f"SELECT * FROM retained({self.topic})"), said)

    def rows(self, columns, data, **options):
        done = self.load(columns, data, **options)
        assert done.status == STORED, done.said
        return done.rows

    def column(self, kind, cells, **options):
        """The cells of one column, among others, in a file with semicolons."""
        done = self.load(f"v {kind}", "k;v\n" + "".join(f"x;{cell}\n" for cell in cells), **options)
        return done._replace(rows=[cell for (cell,) in done.rows])


class Pub(Door):
    @staticmethod
    def spell(name):
        return "--" + name.replace("_", "-")

    def send(self, data, options):
        flags = [self.spell(name) + (f"={text}" if text else "") for name, text in options.items()]
        done = self.weir.pub(self.topic, *flags, text=data, status=None)
        return {0: STORED, 3: REJECTED, 1: FAILED, 2: FAILED}[done.returncode], done.stderr


class Http(Door):
    @staticmethod
    def spell(name):
        return "?" + name

    def send(self, data, options):
        connection = http.client.HTTPConnection("127.0.0.1", self.weir.port + 2)
        connection.request("POST", f"/topics/{self.topic}?{urlencode(options)}", data)
        response = connection.getresponse()
        reply = json.load(response)
        connection.close()
        if "error" in reply:
            return FAILED, reply["error"]["message"]
        said = [each["reason"] for each in reply["errors"]] + reply["notices"]
        return {200: STORED, 422: REJECTED}[response.status], "\n".join(said)


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start()


@pytest.fixture(scope="module", params=[Pub, Http])
def door(request, weir):
    return request.param(weir)


PEOPLE = "id int, full_name text, größe numeric"
PLAIN = 'id,full_name,größe\n1,Zoë,1.5\n2,"",\n'
EVENTS = [{"id": 1, "full_name": "Zoë", "größe": 1.5}, {"full_name": "", "id": 2}]
SAME_FILES = {
    "plain": PLAIN,
    "semicolons": 'id;full_name;größe\n1;Zoë;1,5\n2;"";\n',
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "sep line": "sep=:\n" + PLAIN.replace(",", ":"),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    **{name: PLAIN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"]},
    "empty rows": PLAIN.replace("\n", "\n\n,,\n"),
    "titles": "People of May\nMade by,us,\n\n" + PLAIN,
    "other names and order": ' GRÖßE ,"Full Name",ID\n1.5,Zoë,1\n,"",2\n',
    "names in brackets": PLAIN.replace("id,full_name,größe", "[id],[full_name],[größe]"),
    "names with other code points":
        PLAIN.replace("id,full_name,größe", "i\u00a0d,FULL–NAME,GRO\u0308SSE"),
    **{f"Windows-1252 from {ascii(title)}": f"{title}\n{PLAIN}".encode("cp1252")
       for title in ["€ a month", "Šibenik", "“People”"]},
    "two files joined": PLAIN.replace("\n2", "\n\ufeffid,full_name,größe\n2"),
    "gzip": gzip.compress(PLAIN.encode()),
    "JSON lines": "\n".join(map(json.dumps, EVENTS)),
    "JSON array": json.dumps(EVENTS, indent=1),
    "pretty JSON": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "JSON in UTF-16": json.dumps(EVENTS, ensure_ascii=False).encode("utf-16"),
    "msgpack": msgpack.packb({"ID": 1, "Full Name": "Zoë", "größe": 1.5})
    + msgpack.packb([2, "", None]),
}


@pytest.mark.parametrize("name", SAME_FILES)
def test_a_file_that_means_the_same_gives_the_same_rows(door, name):
    assert door.rows(PEOPLE, SAME_FILES[name]) == [("1", "Zoë", "1.5"), ("2", "", None)]


def test_a_file_without_a_header_needs_the_option(door):
    done = door.load(PEOPLE, "1,a,2\n")
    assert done.status == FAILED and door.spell("no_header") in done.said
    assert door.rows(PEOPLE, "1:a:2\n", no_header="", delimiter=":") == [("1", "a", "2")]


def test_a_text_can_stand_for_null(door):
    assert door.rows("a int, b text", 'a,b\nNA,NA\n1,"NA"\n', null="NA") == \
        [(None, None), ("1", "NA")]
    assert door.column("int", ["-999", "5"], null="-999").rows == [None, "5"]
    assert door.spell("null") in door.column("int", ["N/A"]).said


def test_extra_columns_bring_one_notice(door):
    done = door.load("id int", "age,id,town\n5,1,a\n6,2,b\n")
    assert done.rows == [("1",), ("2",)] and done.said.count('"age", "town"') == 1


def test_a_bad_row_is_reported_and_kept_while_the_rest_go_in(door):
    done = door.load(PEOPLE, "id,full_name\n1,a\nx,b\n3\n4,d\n")
    assert done.status == REJECTED and [row[0] for row in done.rows] == ["1", "4"]
    assert 'line 3: column "id"' in done.said and "line 4" in done.said
    assert door.weir.rows(f"SELECT raw FROM retained(weir.rejected) WHERE topic = '{door.topic}'") \
        == [("x,b",), ("3",)]


def test_an_option_that_makes_no_sense_is_refused(door):
    done = door.load(PEOPLE, PLAIN, decimal="dot")
    assert (done.status, done.rows) == (FAILED, []) and "point|comma" in done.said


# A type, and each cell of one column with the value that it gives.
VALUES = [
    ("int", {" 36 ": "36", "36.0": "36", "1e3": "1000", "+7": "7", "\u221212": "-12"}),
    ("numeric", {"(1,234.50)": "-1234.50", "3.75-": "-3.75"}),
    ("int", {"1,234": "1234", "2,000": "2000"}),
    ("int", {"1.000": "1000", "1.234.567": "1234567", "36,0": "36"}),
    ("int", {"1 234": "1234", "1\u202f234\u00a0": "1234", "1'234'567": "1234567"}),
    ("bigint", {"9007199254740993": "9007199254740993", "9007199254740993.0": "9007199254740993",
                "-9,223,372,036,854,775,808": "-9223372036854775808"}),
    ("numeric", {"1.234": "1.234", "2.500": "2.500"}),
    ("numeric", {"1,234": "1234", "1,234.5": "1234.5", "12,34,567.8": "1234567.8"}),
    ("numeric", {"1.234": "1234", "1,234": "1.234", "-0,5": "-0.5", "1 234,5": "1234.5"}),
    ("numeric", {"0,12345678901234567890123": "0.12345678901234567890123", "1,5E-3": "0.0015"}),
    ("float8", {"30,267": "30.267", "30,2671": "30.2671", "NaN": "NaN"}),
    ("boolean", {"true": "t", "FALSE": "f", "t": "t", "F": "f", "Yes": "t", " no": "f", "1": "t",
                 "0": "f"}),
    ("interval", {"0:05:00": "00:05:00", "26:00:01": "26:00:01", "1 day": "1 day"}),
    ("timestamp", {"2024-03-01T10:15:00,25": "2024-03-01 10:15:00.25",
                   "Mar 1, 2024, 1:15\u202fPM": "2024-03-01 13:15:00"}),
    ("date", dict.fromkeys(["2024-03-01", "2024/03/01", "1 Mar 2024", "1-Mar-2024"], "2024-03-01")),
    ("date", {"01/02/2024": "2024-02-01", "13/02/2024": "2024-02-13", "3.2.2024": "2024-02-03"}),
    ("date", {"02/13/2024": "2024-02-13", "01/02/2024": "2024-01-02"}),
    ("timestamptz", dict.fromkeys(
        ["2024-03-13T22:15:00Z", "2024-03-13 22:15", "2024-03-14T03:45:00+05:30",
         "2024-03-13T16:15:00.000-0600", "20240313T221500Z", "2024/03/13 10:15 PM",
         "3/13/2024 10:15:00 pm", "13 Mar 2024 22:15"], "2024-03-13 22:15:00+00")),
]


@pytest.mark.parametrize("kind, values", VALUES, ids=[ascii(list(v)[:2]) for _, v in VALUES])
def test_values_with_one_reading_in_their_column(door, kind, values):
    done = door.column(kind, values)
    assert (done.status, done.rows) == (STORED, list(values.values())), done.said


@pytest.mark.parametrize("kind, cell, option, readings", [
    ("numeric", "1,234", "decimal", {"point": "1234", "comma": "1.234"}),
    ("int", "1,000", "decimal", {"point": "1000", "comma": "1"}),
    ("int", "1.000", "decimal", {"point": "1", "comma": "1000"}),
    ("date", "01/02/2024", "date_order", {"mdy": "2024-01-02", "dmy": "2024-02-01"}),
    ("date", "13/02/24", "date_order", {"ymd": "2013-02-24", "dmy": "2024-02-13"}),
    ("timestamp", "1709288100", "epoch",
     {"s": "2024-03-01 10:15:00", "ms": "1970-01-20 18:48:08.1", "us": "1970-01-01 00:28:29.2881",
      "ns": "1970-01-01 00:00:01.709288"})])
def test_an_ambiguous_value_names_its_place_and_the_option(door, kind, cell, option, readings):
    done = door.column(kind, ["", cell])
    assert (done.status, done.rows) == (REJECTED, [None])
    assert all(part in done.said for part in ['line 3: column "v"', cell, door.spell(option)])
    for choice, expected in readings.items():
        assert door.column(kind, [cell], **{option: choice}).rows == [expected]


@pytest.mark.parametrize("kind, cells, stored", [
    ("date", ["13/02/2024", "01/02/2024", "02/13/2024"], ["2024-02-13"] * 2),
    ("numeric", ["1.5", "1,234", "2,5"], ["1.5", "2.5"]),
    ("numeric", ["1,23,4", "1,2345.6", "12 34", "1.234,5.6", "0,123,456", "1,", "$1", "1%"], []),
    ("int", ["36.5", "1.234"], []),
    ("int", ["36,5", "1,234", "9.999.999.999"], [])])
def test_nothing_is_guessed_in_a_column_that_makes_no_sense(door, kind, cells, stored):
    done = door.column(kind, cells)
    assert (done.status, done.rows) == (REJECTED, stored)


def test_a_point_is_in_doubt_beside_decimal_commas_or_against_the_option(door):
    done = door.load("a numeric, b numeric", "a;b\n1.234;2,5\n")
    assert done.rows == [] and door.spell("decimal") in done.said
    assert door.column("numeric", ["1.5", "2,5"], decimal="comma").rows == ["2.5"]


def test_json_strings_are_settled_alike_and_its_numbers_need_nothing(door):
    text = '[{"day": "01/02/2024", "n": 1.234, "i": 1.000}, {"day": "13/02/2024", "n": "2,5"}]'
    assert door.rows("day date, n numeric, i int", text, decimal="comma") == \
        [("2024-02-01", "1.234", "1"), ("2024-02-13", "2.5", None)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_row_that_settles_a_column_may_come_megabytes_later(door, pack):
    text = "day;n;pad\n" + f"01/02/2024;1,234;{'x' * 100}\n" * 25_000 + "13/02/2024;0,5;\n"
    assert door.rows("day date, n numeric", pack(text.encode())) == \
        [("2024-02-01", "1.234")] * 25_000 + [("2024-02-13", "0.5")]


def test_a_pipe_holds_an_ambiguous_row_until_another_settles_it(weir):
    weir.sql("CREATE STREAM days (day date)")
    load = weir.spawn("pub", "days", stdin=subprocess.PIPE)
    load.popen.stdin.write(b"day\n01/02/2024\n")
    load.popen.stdin.flush()
    load.wait_for_stderr("waiting for a row")
    load.popen.stdin.write(b"13/02/2024\n")
    load.popen.stdin.flush()
    wait_until(lambda: weir.rows("SELECT * FROM retained(days)")
               == [("2024-02-01",), ("2024-02-13",)])
    load.popen.stdin.close()
    load.wait()
    assert "the day first" in load.stderr


def test_a_row_over_the_limit_is_rejected_alone(door):
    done = door.column("text", ["a", "x" * (1 << 20), "b"])
    assert done.rows == ["a", "b"] and "max_event_bytes (1048576)" in done.said


def test_csv_spectrum(door, shared):
    files = sorted((shared / "data/formats/csv-spectrum/csvs").glob("*.csv"))
    assert files
    for path in files:
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_text())
        columns = ", ".join(f'"{name}" text' for name in expected[0])
        assert door.rows(columns, path.read_bytes()) == [tuple(e.values()) for e in expected], path


def exactly(text):
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)


def test_every_valid_json_text_is_a_value(door, shared):
    texts = {path.stem: path.read_bytes()
             for path in (shared / "data/formats/json-y").glob("y_*.json")}
    done = door.load("name text, v jsonb", b"[" + b",\n".join(
        b'{"name": "%s", "v": %s}' % (name.encode(), text) for name, text in texts.items()) + b"]")
    # As in PostgreSQL, no text holds a zero byte.
    has_zero = {name for name, text in texts.items() if b'"\\u0000' in text or b"o\\u0000" in text}
    assert len(texts) > 90 and done.said.count("\\u0000 cannot") == len(has_zero), done.said
    assert {name: exactly(v or "null") for name, v in done.rows} == \
        {name: exactly(text) for name, text in texts.items() if name not in has_zero}


def msgpack_cases(shared, *kinds):
    """Each encoding of each value of those kinds, as an event, and the value."""
    suite = json.loads((shared / "data/formats/msgpack/msgpack-test-suite.json").read_text())
    cases = [(b"\x81\xa1v" + bytes.fromhex(code.replace("-", "")), case[kind])
             for case in itertools.chain(*suite.values())
             for kind in [k for k in kinds if k in case][:1] for code in case["msgpack"]]
    assert cases
    return b"".join(event for event, _ in cases), [value for _, value in cases]


@pytest.mark.parametrize("kinds, column, read", [
    (["nil", "string"], "text", lambda cell: cell),
    (["bool"], "boolean", lambda cell: cell == "t"),
    (["binary"], "bytea", lambda cell: bytes.fromhex(cell[2:]).hex("-")),
    (["number"], "numeric", Decimal),
    (["bignum"], "numeric", str),
    (["array", "map"], "jsonb", json.loads)])
def test_every_msgpack_encoding_gives_its_value(door, shared, kinds, column, read):
    data, values = msgpack_cases(shared, *kinds)
    assert [read(cell) for (cell,) in door.rows(f"v {column}", data)] == values


def test_msgpack_timestamps_keep_their_microseconds_and_other_extensions_are_named(door, shared):
    data, values = msgpack_cases(shared, "timestamp")
    door.rows("v timestamptz", data)
    seconds = door.weir.rows(f"SELECT extract(epoch FROM v) FROM retained({door.topic})")
    assert [Decimal(s) for (s,) in seconds] == \
        [round(s + Decimal(ns) / 10**9, 6) for s, ns in values]
    done = door.load("v bytea", msgpack_cases(shared, "ext")[0])
    assert (done.status, done.rows) == (REJECTED, []) and "extension" in done.said
