"""What HTTP and `weir pub` make one atomic batch, as a FOR EACH BATCH trigger sees it."""

import itertools
import urllib.request

import pytest
from harness import Up

NAMES = (f"s{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start(agents=2)


def measured_stream(weir, options=""):
    name = next(NAMES)
    weir.sql(f"""CREATE STREAM {name} (run int, n int) WITH (agent = 'a2' {options});
                 CREATE STREAM {name}_sizes (run int, size bigint) WITH (agent = 'a1');
                 CREATE TRIGGER {name} ON {name} FOR EACH BATCH
                   INSERT INTO {name}_sizes SELECT min(run), count(*) FROM {name}""")
    return name


def batches(weir, name):
    rows = weir.rows(f"FLUSH; SELECT run, size FROM retained({name}_sizes)")
    return [(int(run), int(size)) for run, size in rows]


def csv_of(*runs):
    return "run,n\n" + "".join(f"{run},{n}\n" for run, size in runs for n in range(size))


def test_an_atomic_load_is_one_batch_and_another_is_a_batch_for_each_event(weir):
    name = measured_stream(weir)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for query, run in [("?atomic", (1, 3)), ("", (2, 2)), ("?atomic", (3, 20000))]:
        url = f"http://127.0.0.1:{weir.port + 2}/topics/{name}{query}"
        opener.open(urllib.request.Request(url, csv_of(run).encode(),
                                           {"Content-Type": "text/csv"})).close()
    weir.pub(name, "--atomic", text=csv_of((4, 20000)))
    weir.pub(name, text=csv_of((5, 2)))
    assert batches(weir, name) == [(1, 3), (2, 1), (2, 1), (3, 20000), (4, 20000), (5, 1), (5, 1)]


def test_publishers_of_files_do_not_come_into_each_others_runs(weir, tmp_path):
    name = measured_stream(weir, ", batch_column = 'run'")
    sizes = [1, 4095, 4096, 3000, 20000, 7] * 3
    loads = [list(enumerate(sizes, first)) for first in (100, 200, 300)]
    for at, runs in enumerate(loads):
        (tmp_path / f"{at}.csv").write_text(csv_of(*runs))
    publishers = [weir.spawn("pub", name, tmp_path / f"{at}.csv") for at in range(len(loads))]
    assert [each.popen.wait() for each in publishers] == [0, 0, 0]
    weir.sql(f"ALTER STREAM {name} CLOSE WINDOWS; INSERT INTO {name} VALUES (0, 0)")
    assert sorted(batches(weir, name)) == [run for runs in loads for run in runs]
    assert weir.value(f"""SELECT max(commits) FROM (SELECT count(DISTINCT _arrived) AS commits
                          FROM retained({name}) GROUP BY run) AS runs""") == 1


def test_bad_rows_and_a_second_attempt_do_not_disturb_runs(weir, tmp_path):
    name = measured_stream(weir, ", batch_column = 'run'")
    lines = csv_of((1, 5000), (2, 5000), (3, 5000)).splitlines(keepends=True)
    for at in (4000, 5002, 9000):
        lines.insert(at, "1,bad\n")
    for count in (7000, len(lines)):
        (tmp_path / "in.csv").write_text("".join(lines[:count]))
        weir.pub(name, tmp_path / "in.csv", "--producer", "loader", status=3)
    weir.sql(f"INSERT INTO {name} VALUES (0, 0)")
    assert batches(weir, name) == [(1, 5000), (2, 5000), (3, 5000)]
    assert weir.value(f"SELECT count(*) FROM retained(weir.rejected) WHERE topic = '{name}'") == 3
