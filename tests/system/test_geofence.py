"""The geofence example: events joined to mirrors of two databases."""

import contextlib
import json
import subprocess

from harness import ROOT, TIMEOUT_S, WEIR, Ports

EXAMPLE = ROOT / "examples" / "geofence"


def report(weir, first, end):
    weir.pub("locations", text=subprocess.check_output(
        [EXAMPLE / "monitors.py", str(first), str(end)]))
    weir.sql("FLUSH")


def test_a_departure_or_silence_alerts_once_and_the_databases_change_the_alerts(upstreams, weir):
    supervision, offices = upstreams(), upstreams()
    for name, database in ("supervision", supervision), ("offices", offices):
        database.sql((EXAMPLE / f"{name}.sql").read_text())
        weir.sql(f"CREATE SOURCE {name} FROM POSTGRES '{database.dsn}'")
    weir.run("sql", "-f", EXAMPLE / "geofence.sql")

    def alerts():
        return weir.rows("""SELECT to_char(ts, 'MI'), kind, wearer, office
                            FROM retained(alerts) ORDER BY ts""")

    report(weir, 0, 15)
    weir.server.restart()  # while Blake is away
    report(weir, 15, 30)
    raised = [("10", "outside", "Blake", "South office"), ("19", "silent", "Drew", "North office"),
              ("25", "outside", "Casey", "South office")]
    assert alerts() == raised

    board = weir.sub("open_alerts", "--format", "json")

    def change(number):
        row = json.loads(board.wait_for_lines(number)[number - 1])
        return row["_op"], row["kind"], row["wearer"], row["office"]

    assert change(1) == ("insert", "silent", "Drew", "North office")
    supervision.sql((EXAMPLE / "redraw.sql").read_text())
    assert change(2) == ("insert", "outside", "Ellis", "North office")
    offices.sql("UPDATE duties SET office = 'Night desk' WHERE district = 'Hillcrest'")
    assert {change(3), change(4)} == {("update", "silent", "Drew", "Night desk"),
                                      ("update", "outside", "Ellis", "Night desk")}
    report(weir, 30, 35)
    assert alerts() == [*raised, ("30", "outside", "Ellis", "Night desk")]

    supervision.sql("""UPDATE districts SET shape = '{"type": "Polygon", "coordinates":
                         [[[-98, 30], [-97, 30], [-97, 31], [-98, 31], [-98, 30]]]}'""")
    assert change(5) == ("delete", "outside", "Ellis", "Night desk")


def test_the_demo_starts_its_databases_and_shows_the_alerts(monkeypatch):
    with contextlib.closing(Ports()) as ports:
        monkeypatch.setenv("WEIR_PORT", str(ports.first))
        done = subprocess.run([EXAMPLE / "demo.sh", WEIR.parent], stdin=subprocess.DEVNULL,
                              text=True, capture_output=True, timeout=2 * TIMEOUT_S, check=False)
    assert done.returncode == 0, done.stderr
    _, _, raised, still_open, redrawn, handed_over = done.stdout.split("\n== ")
    assert [raised.count(name) for name in ("Alex", "Blake", "Casey", "Drew")] == [0, 1, 1, 1]
    assert "Drew" in still_open and "Ellis" not in still_open and "Ellis" in redrawn
    assert handed_over.count("Night desk") == 1
