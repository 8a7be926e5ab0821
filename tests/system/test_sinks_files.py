"""CREATE SINK ... INTO FILES. tests/replication/files has the details of names and crashes."""

import json
import os

import pytest

from harness import Up, wait_until


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start()


def contents(directory):
    """The texts of each folder's files, oldest first."""
    found = {}
    for path in sorted(directory.rglob("part-*")):
        found.setdefault(str(path.parent.relative_to(directory)), []).append(path.read_text())
    return found


def test_flush_ends_the_files_of_each_partition_and_only_those_are_not_private(weir, tmp_path):
    out = tmp_path / "new" / "out"
    weir.sql(f"""CREATE STREAM visits (day date, page text, n int);
        INSERT INTO visits VALUES ('2026-01-01', '../../up', 1);
        CREATE SINK logs FROM visits INTO FILES '{out}' WITH (partition_by = 'day, page'); FLUSH;
        INSERT INTO visits VALUES ('2026-01-01', '../../up', 2), ('2026-01-02', NULL, 3)""")
    wait_until(lambda: weir.value("SELECT lag_events FROM weir.sinks WHERE name = 'logs'") == 2)
    assert len(contents(out)) == 1
    weir.sql("FLUSH")
    assert contents(out) == {"day=2026-01-01/page=..%2F..%2Fup": ["n\n1\n", "n\n2\n"],
                             "day=2026-01-02/page=__HIVE_DEFAULT_PARTITION__": ["n\n3\n"]}
    umask = os.umask(0)
    os.umask(umask)
    assert next(out.rglob("part-*.csv")).stat().st_mode & 0o777 == 0o666 & ~umask
    assert not [path for path in weir.data.rglob("*") if path.stat().st_mode & 0o077]


@pytest.mark.parametrize("name, stream, sink", [
    ("by_time", "", "WITH (roll_interval = '50 milliseconds')"),
    ("by_size", "", "WITH (roll_bytes = 4, roll_interval = '1 day')"),
    ("by_retention", "WITH (retention_bytes = 64)", "WITH (roll_interval = '1 day')"),
])
def test_files_roll_without_a_flush(weir, tmp_path, name, stream, sink):
    weir.sql(f"""CREATE STREAM {name} (n int) {stream};
                 CREATE SINK {name}_out FROM {name} INTO FILES '{tmp_path}' {sink};
                 INSERT INTO {name} VALUES (100)""")
    assert wait_until(lambda: contents(tmp_path), "a file") == {".": ["n\n100\n"]}


def test_a_ctable_gives_its_rows_and_then_its_changes_as_json(weir, tmp_path):
    weir.sql(f"""CREATE CTABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 4);
        UPDATE stock SET n = 5;
        CREATE SINK history FROM stock INTO FILES '{tmp_path}/all' WITH (format = 'json');
        CREATE SINK news FROM stock INTO FILES '{tmp_path}/new' WITH (format = 'json') SINCE NOW;
        FLUSH; UPDATE stock SET n = 6; DELETE FROM stock; FLUSH""")
    found = {folder: [json.loads(line) for line in "".join(texts).splitlines()]
             for folder, texts in contents(tmp_path).items()}
    changes = [{"_op": "update", "id": 1, "n": 6}, {"_op": "delete", "id": 1, "n": 6}]
    assert found == {"all": [{"_op": "insert", "id": 1, "n": 5}, *changes], "new": changes}


def test_a_sink_that_is_dropped_ends_its_files_and_a_new_one_overwrites_none(weir, tmp_path):
    create = f"CREATE SINK twice FROM ticks INTO FILES '{tmp_path}'"
    weir.sql(f"CREATE STREAM ticks (n int); {create}; INSERT INTO ticks VALUES (1)")
    wait_until(lambda: weir.value("SELECT lag_events FROM weir.sinks WHERE name = 'twice'") == 1)
    weir.sql(f"DROP SINK twice; {create} SINCE NOW; INSERT INTO ticks VALUES (2); FLUSH")
    assert contents(tmp_path) == {".": ["n\n1\n", "n\n2\n"]}


def test_a_folder_that_cannot_be_made_stops_the_sink_and_loses_nothing(weir, tmp_path):
    (tmp_path / "p=1").touch()
    weir.sql(f"""CREATE STREAM blocked (p int, n int); INSERT INTO blocked VALUES (0, 0), (1, 1);
        CREATE SINK waits FROM blocked INTO FILES '{tmp_path}' WITH (partition_by = 'p')""")
    assert "a file has that name" in weir.error("FLUSH")
    (tmp_path / "p=1").unlink()
    wait_until(lambda: weir.sql("FLUSH", status=None).returncode == 0, "the sink to go on")
    assert contents(tmp_path) == {"p=0": ["n\n0\n"], "p=1": ["n\n1\n"]}


@pytest.mark.parametrize("rest, fragment", [
    ("'{}' WITH (format = 'parquet')", "'csv' or 'json'"),
    ("'{}' WITH (partition_by = 'date(a)')", "make a view"),
    ("'{}' WITH (partition_by = 'a, a')", "twice"),
    ("'{}' WITH (partition_by = 'a, b')", "leave a column"),
    ("'{}' WITH (roll_interval = 5)", "length of time"),
    ("'{}' WITH (roll_size = '1MB')", "roll_bytes"),
    ("'{}' TABLE t", "no TABLE"),
    ("'s3://bucket'", "path of a directory"),
])
def test_a_bad_definition_is_refused_before_anything_is_made(weir, tmp_path, rest, fragment):
    assert fragment in weir.error(f"""CREATE STREAM IF NOT EXISTS pairs (a int, b int);
        CREATE SINK bad FROM pairs INTO FILES {rest.format(tmp_path / 'out')}""")
    assert not list(tmp_path.iterdir())
