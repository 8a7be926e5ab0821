"""libweir, through the C programs in programs/, built against the library beside `weir`."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, Up
from harness.process import TIMEOUT_S

BUILD = Path(os.environ.get("WEIR", ROOT / "build" / "weir")).resolve().parent
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    flags = output_of("pkg-config", "--libs", BUILD / "weir.pc").split()
    for source in (ROOT / "tests" / "system" / "programs").glob("*.c"):
        output_of("cc", "-Wall", "-Werror", f"-I{ROOT}", source, *flags, "-o", folder / source.stem)
    return folder


@pytest.fixture
def start(programs):
    """Starts a program with that WEIR_URL. It ends with the test."""
    started = []

    def start_one(url, name, *args):
        started.append(subprocess.Popen([programs / name, *map(str, args)], text=True, **PIPES,
                                        env={**os.environ, "WEIR_URL": url}))
        return started[-1]

    yield start_one
    for each in started:
        with each:
            each.kill()


def finish(program, text="", status=0):
    """Its standard output, or if it must fail, its standard error."""
    out, err = program.communicate(text, timeout=TIMEOUT_S)
    assert program.returncode == status, err
    return err if status else out


def count_to(program, number):
    print(number, file=program.stdin, flush=True)
    assert program.stdout.readline() == f"{number}\n"


@pytest.fixture
def numbers(weir):
    weir.sql("CREATE STREAM numbers (n bigint)")
    return weir


@pytest.mark.parametrize("library, option", [("libweir.a", "-g"), ("libweir.so", "-D")])
def test_library_exports_only_its_own_names(library, option):
    names = output_of("nm", option, "--defined-only", "-j", BUILD / library).split()
    assert "weir_connect" in names
    assert [name for name in names if not name.startswith("weir_") and name[-1] != ":"] == []


@pytest.mark.parametrize("compiler, standard", [("cc", "c99"), ("c++", "c++11")])
def test_header_stands_alone(compiler, standard, tmp_path):
    (tmp_path / "use.c").write_text("#include <weir.h>\nint main(void) { return WEIR_OK; }\n")
    assert output_of(compiler, f"-std={standard}", "-pedantic", "-Wall", "-Werror", "-fsyntax-only",
                     f"-I{ROOT / 'client'}", tmp_path / "use.c") == ""


def test_without_an_agent_the_message_says_how_to_start_one(deploy, start):
    assert "`weir up`" in finish(start(deploy(Up).url, "tour"), status=1)
    assert "tcp://HOST:PORT" in finish(start("127.0.0.1", "tour"), status=1)


def test_every_part_works_through_the_url_that_answers(deploy, weir, start):
    assert finish(start(f"{deploy(Up).url}, {weir.url}", "tour")) == ""


def test_every_part_works_through_an_agent_that_owns_nothing(up, start):
    assert finish(start(up(agents=2).at("a2").url, "tour")) == ""


def test_events_flow_over_ipc(numbers, start):
    url = numbers.requests().call("describe", topic="numbers")["owner"]["ipc_requests"]
    assert url.startswith("ipc://")
    reader = start(url, "follow", "start", 50000)
    finish(start(url, "count", -1), "50000\n")
    assert finish(reader).startswith("1 50000 ")


def test_publisher_and_subscriber_outlast_kills_of_the_agent(numbers, start):
    reader = start(numbers.url, "follow", "start", 900_000)
    writer = start(numbers.url, "count", -1)
    for number in (300_000, 600_000):
        count_to(writer, number)
        numbers.server.kill()
        numbers.start()
    assert finish(writer, "900000\n").endswith("accepted 900000, duplicates 0\n")
    assert finish(reader).startswith("1 900000 ")
    assert numbers.value("SELECT count(*) FROM retained(numbers)") == 900_000


def test_event_is_retried_although_the_application_never_calls_again(numbers, start):
    writer = start(numbers.url, "count", -1)
    count_to(writer, 0)
    numbers.server.kill()
    count_to(writer, 1)
    numbers.start()
    assert finish(start(numbers.url, "follow", "start", 1)).startswith("1 1 ")


def test_publisher_gives_up_when_told_to(numbers, start):
    writer = start(numbers.url, "count", 200)
    count_to(writer, 0)
    numbers.server.kill()
    assert "gave up publishing" in finish(writer, "5\n", status=1)


def test_program_may_exit_with_a_busy_publisher_open(numbers, start):
    for _ in range(10):
        assert finish(start(numbers.url, "count", -1), "20000\nexit\n") == "20000\n"


def test_named_producer_that_runs_again_adds_only_what_is_missing(numbers, start):
    finish(start(numbers.url, "count", -1, "load"), "700\n")
    again = finish(start(numbers.url, "count", -1, "load"), "1000\n")
    assert again.endswith("accepted 1000, duplicates 700\n")
    assert numbers.value("SELECT count(*) FROM retained(numbers)") == 1000


def test_subscriber_resumes_inside_a_batch_by_position_and_by_name(numbers, start):
    def follow(*args):
        return finish(start(numbers.url, "follow", *args)).split()

    numbers.requests().call("publish", topic="numbers", events=[[n] for n in range(1, 101)])
    position = follow("start", 37, "board")[2]
    numbers.server.kill()
    numbers.start()
    assert follow(position, 3)[:2] == ["38", "40"]
    assert follow("start", 10, "board")[:2] == ["38", "47"]
    assert follow("now", 1, "board")[:2] == ["48", "48"]

    numbers.sql("DROP STREAM numbers; CREATE STREAM numbers (n bigint)")
    assert "created again" in finish(start(numbers.url, "follow", position, 1), status=1)


def test_name_holds_its_place_from_a_first_run_that_saw_nothing(numbers, start):
    finish(start(numbers.url, "follow", "now", 0, "board"))
    finish(start(numbers.url, "count", -1), "3\n")
    assert finish(start(numbers.url, "follow", "now", 3, "board")).startswith("1 3 ")


def test_statements_after_a_lost_transaction_are_refused_until_it_is_rolled_back(weir, start):
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY)")
    program = start(weir.url, "statements")

    def run(sql):
        print(sql, file=program.stdin, flush=True)
        return program.stdout.readline().strip()

    assert [run("BEGIN"), run("INSERT INTO t VALUES (1)")] == ["00000 open"] * 2
    weir.server.kill()
    weir.start()
    # The first may leave on the connection that has broken.
    assert run("INSERT INTO t VALUES (2)") in ("25P03 open", "08007 open")
    assert run("INSERT INTO t VALUES (3)") == "25P03 open"
    assert run("ROLLBACK") == "00000 none"

    assert [run("BEGIN"), run("INSERT INTO t VALUES (4)")] == ["00000 open"] * 2
    weir.sql("INSERT INTO t VALUES (4)")
    assert [run("COMMIT"), run("INSERT INTO t VALUES (5)")] == ["40001 none", "00000 none"]
    assert weir.rows("SELECT id FROM t ORDER BY id") == [("4",), ("5",)]


def test_a_marked_batch_is_whole_or_absent_and_a_call_gives_rows_and_notices(weir, start):
    weir.sql("""CREATE STREAM parts (n bigint); CREATE STREAM sizes (size bigint);
                CREATE TRIGGER measure ON parts FOR EACH BATCH
                  INSERT INTO sizes SELECT count(*) FROM parts;
                CREATE PROCEDURE twice(INOUT n int) AS $$
                BEGIN RAISE NOTICE 'got %', n; n := 2 * n; END $$""")
    printed = finish(start(weir.url, "batches", 3, 0, 4096, 50000, 2))
    assert printed == 'WARNING 01000 first\nNOTICE 00000 got 21\n{"n":42}\n'
    assert [int(size) for size, in weir.rows("FLUSH; SELECT size FROM retained(sizes)")] == [
        1, 3, 1, 1, 4096, 1, 50000, 1, 2]


@pytest.mark.parametrize("producer", [[], ["named"]], ids=["unnamed", "named"])
def test_events_for_shards_keep_their_numbers_and_come_back_with_their_shard(weir, start, producer):
    weir.sql("CREATE STREAM keyed (k int, n int NOT NULL) WITH (shards = 4, shard_by = 'k')")
    printed = [line.split() for line in finish(start(weir.url, "shards", 60000,
                                                     *producer)).splitlines()]
    rejected = sorted(int(line[1]) for line in printed if line[0] == "rejected")
    assert rejected == list(range(1000, 60001, 1000))
    events = [tuple(map(int, line)) for line in printed if line[0] != "rejected"]
    assert sorted(n for _, _, n in events) == [n for n in range(60000) if n % 1000 != 999]
    assert len({(shard, k) for shard, k, _ in events}) == 37
    by_shard = [[n for each, _, n in events if each == shard] for shard in range(4)]
    assert all(numbers == sorted(numbers) for numbers in by_shard)
    assert weir.rows("SELECT events FROM weir.shards ORDER BY shard") == [
        (str(len(numbers)),) for numbers in by_shard]
