"""Every type in text and in binary, as parameter and as result, with PostgreSQL as the judge."""

import contextlib
import random
import struct

import pytest

from harness import Up
from harness.wire import SYNC, Wire, bind, describe, execute, failure, parse, rows

_generator = random.Random(1)


def random_numeric():
    digits = "".join(_generator.choices("000123456789", k=_generator.randint(1, 38)))
    return f"{_generator.choice('+-')}{digits}e{_generator.randint(-60, 38 - len(digits))}"


SAMPLES = {
    "boolean": ["t", "f"],
    "smallint": ["0", "-1", "32767", "-32768"],
    "integer": ["258", "2147483647", "-2147483648"],
    "bigint": ["-2", "9223372036854775807", "-9223372036854775808"],
    "real": ["1.1", "-0", "1e-45", "3.4028235e38", "Infinity", "-Infinity", "NaN"],
    "double precision": ["0.1", "-0", "5e-324", "1.7976931348623157e308", "-Infinity", "NaN"],
    "numeric": ["0", "0.000", "1", "10000", "1e37", "0.0001", "0.00001", "-12345.67800", "9" * 38,
                "0." + "9" * 38, "1e-300", "NaN", *(random_numeric() for _ in range(200))],
    "text": ["", "plain", "ü€😀 and more than twelve bytes"],
    "varchar": ["", "naïve"],
    "bytea": ["\\x", "\\x00ff0001"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "date": ["2000-01-01", "1969-12-31", "4714-11-24 BC", "5874897-12-31", "infinity", "-infinity"],
    "time": ["00:00", "12:34:56.789012", "24:00"],
    "timestamp": ["1999-12-31 23:59:59.999999", "4714-11-24 00:00 BC", "294246-12-31 23:59:59",
                  "infinity", "-infinity"],
    "timestamptz": ["2024-03-10 02:30-05", "1900-01-01 00:00Z", "infinity", "-infinity"],
    "interval": ["0", "1 year 2 mons -3 days 04:05:06.7", "-178000000 years", "-1 microsecond"],
    "jsonb": ["null", '{"b": [1, 2.50], "a": "é"}'],
    "oid": ["0", "4294967295"],
    "name": ["", "pg_class"],
    '"char"': ["", "r"],
    "int2vector": ["1 2 3"],
    "oidvector": ["23 25"],
    "integer[]": ["{}", "{1,NULL,-3}", "[0:1]={5,6}"],
    "text[]": ['{"",NULL,"a b"}'],
    "numeric[]": ["{1.50,NaN}"],
    "bytea[]": ['{"\\\\x000102"}'],
    "timestamptz[]": ["{2024-01-01,infinity}"],
    "jsonb[]": ['{1,"{\\"a\\": 2}"}'],
}


@pytest.fixture(scope="module")
def weir_wire(module_deploy):
    with contextlib.closing(Wire(module_deploy(Up).start().postgres_port).start()) as wire:
        yield wire


@pytest.fixture(scope="module")
def judge(postgres_server):
    with contextlib.closing(Wire(postgres_server.port)) as wire:
        yield wire.start(user="postgres", database="postgres")


def echo(wire, type_name, values, is_binary):
    """Each value comes back in both forms."""
    return wire.ask(
        parse(f"SELECT $1::{type_name} AS a, $1::{type_name} AS b"), describe("S"),
        *(bind(each, formats=[is_binary], results=[0, 1]) + execute() for each in values), SYNC)


@pytest.mark.parametrize("type_name", SAMPLES)
def test_both_forms_are_postgresqls(weir_wire, judge, type_name):
    texts = [text.encode() for text in SAMPLES[type_name]] + [None]
    expected = echo(judge, type_name, texts, False)
    assert len(rows(expected)) == len(texts)
    assert echo(weir_wire, type_name, texts, False) == expected
    assert echo(weir_wire, type_name, [binary for _, binary in rows(expected)], True) == expected


def numeric(weight, sign, scale, *groups):
    return struct.pack(f"!HhHH{len(groups)}H", len(groups), weight, sign, scale, *groups)


@pytest.mark.parametrize("sent", [
    numeric(1, 0, 2, 0, 12, 3456, 0), numeric(5, 0, 0), numeric(-3, 0x4000, 2, 5),
    numeric(0, 0, 20, 1), numeric(0, 0xd000, 0), numeric(0, 0xf000, 0)], ids=range(6))
def test_a_numeric_need_not_be_in_its_shortest_form(weir_wire, judge, sent):
    ours, theirs = (rows(echo(wire, "numeric", [sent], True)) for wire in (weir_wire, judge))
    assert ours[0][0] == theirs[0][0]


@pytest.mark.parametrize("type_name, sent, code", [
    ("integer", b"\0\1", "22P03"),
    ("boolean", b"", "22P03"),
    ("uuid", bytes(15), "22P03"),
    ("numeric", numeric(0, 0, 0, 10000), "22P03"),
    ("numeric", numeric(0, 1, 0, 1), "22P03"),
    ("numeric", numeric(0, 0, 0, 1)[:-1], "22P03"),
    ("numeric", numeric(32767, 0, 0, 1), "22003"),
    ("date", struct.pack("!i", 2**31 - 2), "22008"),
    ("time", struct.pack("!q", -1), "22008"),
    ("timestamp", struct.pack("!q", 2**63 - 2), "22008"),
    ("timestamptz", struct.pack("!q", 1 - 2**63), "22008"),
    ("jsonb", b"\1{", "22P02"),
    ("integer[]", struct.pack("!5i", 1, 0, 23, 2**31 - 2, 1), "22P03"),
    ("integer[]", struct.pack("!3i", 0, 0, 25), "42804"),
    ("integer[]", struct.pack("!3i", 2, 0, 23), "0A000"),
], ids=range(15))
def test_a_bad_binary_value_is_refused_with_its_number(weir_wire, type_name, sent, code):
    report = failure(echo(weir_wire, type_name, [sent], True))
    assert report["C"] == code and "parameter $1" in report["M"]


def test_json_is_taken_for_jsonb(weir_wire):
    replies = weir_wire.ask(parse("SELECT $1::jsonb", oids=[114]), bind(b"[1,2]", formats=[1]),
                            execute(), SYNC)
    assert rows(replies) == [[b"[1, 2]"]]
