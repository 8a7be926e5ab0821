"""The bus example on a broker and two agents: against PostgreSQL, and under SIGKILL."""

import csv
import gzip
import os
import random
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest

from harness import TIMEOUT_S, WEIR, Cluster, Process, Up, wait_until
from harness.bus import EXAMPLE, RESULTS, STREAMS, find_data, load_tables, result
from harness.drivers import JDBC_JAR, JVM_OPTIONS

ARRIVALS = (EXAMPLE / "arrivals.sql").read_text()
REFERENCE = Path(__file__).with_name("bus_reference.sql").read_text()

# Twice on Saturday, past midnight on Saturday's timetable, and after the clocks change.
MOMENTS = ["2015-03-07T10:30:00-06:00", "2015-03-07T17:15:00-06:00", "2015-03-08T00:20:00-06:00",
           "2015-03-08T20:30:00-05:00"]


@pytest.fixture(scope="module")
def data(shared):
    return find_data(shared)


def start_cluster(weir, data, *agent_args):
    weir.broker.start().wait_ready()
    for name in "a1", "a2":
        weir.add_agent(name, *agent_args)
    weir.run("sql", "-f", EXAMPLE / "bus.sql")
    load_tables(weir, data)
    return weir


def split_at_moments(data, folder):
    """The positions, still in the files' order, as one file for each stretch between moments."""
    moments = [datetime.fromisoformat(text) for text in MOMENTS]
    parts = [[] for _ in range(len(moments) + 1)]
    for day in data.days:
        with day.open(newline="") as file:
            header, *rows = csv.reader(file)
        for row in rows:
            parts[sum(datetime.fromisoformat(row[1]) > moment for moment in moments)].append(row)
    for number, rows in enumerate(parts):
        with (folder / f"part{number}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
    return sorted(folder.glob("part*.csv"))


def compare_boards(weir, postgres):
    """At the stops with the most buses on their way, and at some others."""
    stops = [row[0] for row in postgres.sql(
        "SELECT stop_id FROM arrivals GROUP BY stop_id ORDER BY count(*) DESC, stop_id")]
    assert len(stops) > 100
    display = weir.requests()
    for stop in stops[:20] + stops[20::40]:
        expected = postgres.sql("""SELECT route_id, trip_headsign, local AT TIME ZONE 'UTC',
                                          in_minutes, late_minutes
                                   FROM arrivals WHERE stop_id = %s
                                   ORDER BY expected, trip_id LIMIT 6""", [stop])
        assert display.query(ARRIVALS, stop) == expected, f"stop {stop}"


def test_both_days_give_the_answers_of_postgres(deploy, data, postgres, tmp_path):
    weir = start_cluster(deploy(Cluster), data)
    postgres.sql(REFERENCE)
    for table, path in ("stops", data.stops), ("schedule", data.schedule):
        with gzip.open(path, "rt") as file:
            postgres.load(table, file)

    parts = split_at_moments(data, tmp_path)
    for part in parts:
        is_last = part == parts[-1]
        weir.pub("positions", part, "--order-by", "timestamp", *["--close-windows"] * is_last)
        weir.sql("FLUSH")
        with part.open() as file:
            postgres.load("positions", file)
        postgres.sql("CALL refresh()")
        if not is_last:
            compare_boards(weir, postgres)

    assert weir.value("SELECT count(*) FROM retained(positions)") == 56918
    for name, query in RESULTS.items():
        expected = postgres.rows(query.format(name))
        assert len(expected) > 100, name
        assert sorted(result(weir, name)) == sorted(expected), name
    assert weir.rows("SELECT * FROM retained(weir.rejected)") == []
    assert weir.rows("SELECT DISTINCT agent FROM weir.views ORDER BY 1") == [("a1",), ("a2",)]


def replay(weir, data, disturb):
    """Returns every result, and what live subscribers printed."""
    subscribers = {name: weir.sub(name) for name in ("late_buses", "route_speeds")}
    publisher = weir.spawn("pub", "positions", *data.days, "--order-by", "timestamp",
                           "--producer", "fleet", *(["--speed", 15000] if disturb else []))
    if disturb:
        disturb(publisher)
    publisher.wait()
    weir.sql("ALTER STREAM positions CLOSE WINDOWS; FLUSH")
    results = {name: result(weir, name) for name in RESULTS}
    results |= {name: sorted(rows) for name, rows in results.items() if name not in STREAMS}
    results["positions"] = weir.rows("SELECT * FROM retained(positions)")
    for name, subscriber in subscribers.items():
        results[f"heard {name}"] = subscriber.wait_for_lines(len(results[name]))
    return results


def test_killing_every_process_at_random_changes_no_result(deploy, data):
    seed = int(os.environ.get("WEIR_SEED", random.randrange(2**32)))
    print(f"WEIR_SEED={seed}")
    chance = random.Random(seed)
    calm = replay(start_cluster(deploy(Cluster), data), data, None)
    weir = start_cluster(deploy(Cluster), data, "--checkpoint-bytes", 200_000,
                         "--segment-bytes", 500_000)
    killed = []

    def kill_at_random(publisher):
        victims = {"broker": weir.broker, "pub": publisher, **weir.agents}
        while publisher.is_running and len(killed) < 24:
            for name in chance.sample(sorted(victims), len(victims)):
                time.sleep(chance.uniform(0, 0.5))
                if name == "pub" and not publisher.is_running:
                    continue
                victims[name].kill()
                victims[name].start()
                killed.append(name)
                # A new publisher must find its agent, as a restarted one need not.
                if name in ("a1", "pub") or chance.random() < 0.5:
                    weir.agents["a1"].wait_ready()
                if name == "pub":
                    wait_until(lambda: weir.requests().call("describe", topic="positions"))
        for each in weir.broker, *weir.agents.values():
            each.wait_ready()

    disturbed = replay(weir, data, kill_at_random)
    assert set(killed) == {"broker", "pub", "a1", "a2"}
    for name, expected in calm.items():
        assert len(expected) > 100, name
        assert disturbed[name] == expected, name


def test_the_demo_shows_a_board_and_late_buses():
    done = subprocess.run([EXAMPLE / "demo.sh", WEIR.parent], stdin=subprocess.DEVNULL, text=True,
                          capture_output=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    board = done.stdout.split("== The board now")[1].splitlines()[1:]
    assert board[0].startswith("Central Station")
    assert all(" min" in line for line in board[1:]) and len(board) > 2
    assert " on route " in done.stdout.split("C subscriber")[1]


@pytest.fixture(scope="module")
def fleet(module_deploy, tmp_path_factory):
    """After the simulated fleet's morning."""
    folder = tmp_path_factory.mktemp("fleet")
    subprocess.run([EXAMPLE / "fleet.py", folder], check=True)
    weir = module_deploy(Up).start("-f", EXAMPLE / "bus.sql", agents=2)
    for table in "stops", "schedule":
        weir.pub(table, folder / f"{table}.csv")
    weir.sql("FLUSH")
    weir.pub("positions", folder / "positions.csv", "--order-by", "timestamp")
    weir.sql("FLUSH")
    return weir


@pytest.mark.parametrize("display", [
    [EXAMPLE / "stop_display_odbc.py"],
    ["java", *JVM_OPTIONS, "-cp", JDBC_JAR, EXAMPLE / "StopDisplay.java"],
], ids=["odbc", "jdbc"])
def test_a_stock_driver_shows_the_same_board_as_zeromq(fleet, display):
    stop = fleet.value("SELECT stop_id FROM stops WHERE stop_name = 'Central Station'")
    places = os.environ | {"WEIR_URL": fleet.url, "PGHOST": "127.0.0.1",
                           "PGPORT": str(fleet.postgres_port)}

    def board(*program):
        return subprocess.check_output([*program, str(stop)], env=places, text=True,
                                       timeout=TIMEOUT_S)
    expected = board(EXAMPLE / "stop_display.py")
    assert expected.count(" min") > 2
    assert board(*display) == expected


def test_the_c_example_goes_on_where_it_stopped(fleet, tmp_path):
    heard = []
    for count in 3, 4:
        client = Process(tmp_path / f"late{count}", count, env={"WEIR_URL": fleet.url},
                         program=WEIR.parent / "examples" / "late_buses").start()
        client.wait()
        heard += client.lines
    assert heard == [row[0] for row in fleet.rows("""
        SELECT at || '  bus ' || vehicle_id || ' on route ' || route_id || ' is '
               || floor(extract(epoch FROM delay) / 60) || ' min late'
        FROM late_buses SINCE START LIMIT 7""")]
