"""`weir check` on real directories, with bytes flipped and files taken away."""

import os
import random
import re
import shutil

import pytest

from harness import Up, run, wait_until

SMALL_FILES = ["--segment-bytes", "8k", "--checkpoint-bytes", "16k", "--recent-bytes", "4k"]
SYNC_MARK_BYTES = 48
SOCKETS = shutil.ignore_patterns("*.sock")


def load(weir, first):
    for start in range(first, first + 1200, 100):
        rows = "".join(f"{n % 150},name {n},{n}\n" for n in range(start, start + 100))
        weir.pub("s", "--no-header", text=rows)
    weir.sql("FLUSH")


@pytest.fixture(scope="module")
def made(module_deploy):
    """`data` of a stopped `weir up` with a replica, an `earlier` state of it, and a `backup`."""
    weir = module_deploy(Up).start(*SMALL_FILES, agents=2)
    weir.sql("""
        CREATE STREAM s (id int, name text, n int) WITH (agent = 'a1');
        CREATE CTABLE past PRIMARY KEY (id) WITH (agent = 'a2', history = true, replicas = 2)
            AS SELECT * FROM s""")
    wait_until(lambda: weir.value("SELECT in_sync FROM weir.partitions WHERE name = 'a2'") == 2)
    load(weir, 0)
    weir.server.stop()
    shutil.copytree(weir.data, weir.directory / "earlier", ignore=SOCKETS)
    weir.server.start().wait_ready()
    load(weir, 1200)
    weir.run("backup", weir.directory / "backup")
    weir.server.stop()
    return weir.directory


@pytest.fixture
def data(made, tmp_path):
    return shutil.copytree(made / "data", tmp_path / "data", ignore=SOCKETS)


@pytest.fixture
def backup(made, tmp_path):
    return shutil.copytree(made / "backup", tmp_path / "backup")


def flip(path, offset):
    contents = bytearray(path.read_bytes())
    contents[offset] ^= 0x40
    path.write_bytes(contents)


def faults(directory, *args):
    lines = run("check", directory, *args, status=1).stdout.split("\n")[:-1]
    assert lines[-1].startswith("failed")
    return [line for line in lines if line.startswith(("damaged", "misfit"))]


def state_of(directory):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
            for path in directory.rglob("*")}


def largest(directory, pattern):
    return max(directory.glob(pattern), key=lambda path: path.stat().st_size)


def test_each_kind_of_directory_is_sound_and_is_left_as_it_was(data, backup):
    for directory in (data, data / "a1", data / "broker", backup):
        before = state_of(directory)
        assert run("check", directory).stdout.split("\n")[-2].startswith("sound")
        assert state_of(directory) == before


@pytest.mark.parametrize("kind, pattern", [
    ("data", "broker/catalog"),
    ("data", "a1/agent"),
    ("data", "a1/partitions/a1/checkpoint"),
    ("data", "a1/partitions/a1/log/*.log"),
    ("data", "a2/partitions/a2/history/*/*.segment"),
    ("data", "a1/partitions/a2/log/*.log"),
    ("data", "a1/partitions/a2/history/*/*.segment"),
    ("data", "a1/partitions/a2/replica/fence"),
    ("backup", "manifest"),
    ("backup", "catalog"),
    ("backup", "partitions/a2/checkpoint"),
    ("backup", "partitions/a1/log/*.log")])
def test_a_flipped_byte_is_named_with_its_file_and_offset(request, kind, pattern):
    directory = request.getfixturevalue(kind)
    path = largest(directory, pattern)
    size = path.stat().st_size - (SYNC_MARK_BYTES if path.suffix == ".log" else 0)
    for offset in (0, random.Random(pattern).randrange(size), size - 1):
        flip(path, offset)
        (fault,) = faults(directory, "--quick")
        named = re.search(f"{re.escape(str(path))} is damaged at offset (\\d+)", fault)
        assert int(named[1]) <= offset
        flip(path, offset)


def test_every_damaged_file_is_named_and_not_only_the_first(data):
    paths = [data / "broker" / "catalog", data / "a2" / "agent",
             *sorted(data.glob("a1/partitions/a1/log/*.log"))[:2],
             largest(data, "a2/partitions/a2/history/*/*.segment")]
    for path in paths:
        flip(path, 20)
    assert sorted(fault.split()[1] for fault in faults(data)) == sorted(map(str, paths))


def test_what_a_crash_leaves_is_told_from_damage(data):
    partition = data / "a2" / "partitions" / "a2"
    last = max((partition / "log").iterdir())
    size = last.stat().st_size
    with last.open("ab") as log:
        log.write(b"half of a commit")
    (partition / "checkpoint.new").write_bytes(b"half")
    segment = largest(partition, "history/*/*.segment")
    (segment.parent / "000000999999.segment").write_bytes(segment.read_bytes()[:100])
    lines = run("check", data).stdout.split("\n")
    assert any(line.startswith(f"torn: {last} ends with 16 bytes, from offset {size}")
               for line in lines)
    for name in ("checkpoint.new", "999999.segment"):
        assert any(line.startswith("unfinished") and name in line for line in lines)


def test_a_backup_has_no_tail_that_may_be_torn(backup):
    last = max((backup / "partitions" / "a1" / "log").iterdir())
    flip(last, -1)
    assert str(last) in faults(backup)[0]


def test_a_directory_that_was_killed_under_load_is_sound(deploy, data):
    weir = deploy(Up)
    shutil.copytree(data, weir.data)
    weir.start(*SMALL_FILES, agents=2)
    assert "is in use" in run("check", weir.data, status=1).stderr
    asks = weir.requests()
    for n in range(300):
        asks.send({"op": "publish", "topic": "s", "events": [[n, f"more {n}", n]] * 20})
    asks.receive()
    weir.server.kill()
    wait_until(lambda: "is in use" not in run("check", weir.data, "--quick", status=None).stderr)
    run("check", weir.data)


@pytest.mark.parametrize("pattern, choose, message", [
    ("a1/partitions/a1/log/*.log", min, "is missing from"),
    ("a1/partitions/a1/log/*.log", max, "missing"),
    ("a2/partitions/a2/history/*/*.segment", min, ".segment"),
    ("a2/partitions/a2/checkpoint", min, "cannot be recovered"),
    ("a1/agent", min, "a1/agent"),
    ("a1/partitions/a1", min, "a1/partitions/a1/log is missing")])
def test_a_file_that_is_missing_is_noticed(data, pattern, choose, message):
    path = choose(data.glob(pattern))
    (shutil.rmtree if path.is_dir() else os.unlink)(path)
    assert message in faults(data)[0]


@pytest.mark.parametrize("part, message", [
    ("a1/partitions/a1", "has read 2400 events of s, whose own files have 1200"),
    ("broker", "and the broker only")])
def test_parts_from_different_times_do_not_fit(made, data, part, message):
    shutil.rmtree(data / part)
    shutil.copytree(made / "earlier" / part, data / part)
    assert message in faults(data)[0]


def test_a_part_of_another_cluster_does_not_fit(data, backup):
    shutil.rmtree(data / "a2")
    run("restore", backup, "--dir", data, "--only", "a2", "--as", "other")
    assert f"{data}/a2 belongs to another cluster" in faults(data)[0]


def test_what_is_no_data_directory_is_refused(tmp_path):
    assert "is not the directory of" in run("check", tmp_path, status=1).stderr
    assert "No such file" in run("check", tmp_path / "absent", status=1).stderr
    run("check", status=2)
