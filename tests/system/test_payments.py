"""The payments example: its figures, against sums worked out here from the generator's rows."""

import collections
import contextlib
import csv
import subprocess
from datetime import datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal

import pytest

from harness import ROOT, TIMEOUT_S, WEIR, Ports, Up

EXAMPLE = ROOT / "examples" / "payments"
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
Payment = collections.namedtuple("Payment", "payer amount sent settled")


def rounded(number):
    return number.quantize(1, ROUND_HALF_UP)


def totals(payments):
    return str(len(payments)), str(sum(each.amount for each in payments))


class Example:
    """Five days that are over, with the last as the scripts' today, whatever the clock says."""

    today = datetime(2024, 3, 5, tzinfo=timezone.utc)

    def __init__(self, weir):
        self.weir = weir
        text = subprocess.check_output(
            [EXAMPLE / "generate.py", "2024-03-01", "2", "--until", "2024-03-06"], text=True)
        rows = list(csv.DictReader(text.splitlines()))
        ends = {row["id"]: row["_valid_from"] for row in rows if row["_op"] == "delete"}
        self.payments = [
            Payment(row["payer"], Decimal(row["amount"]), datetime.fromisoformat(row["sent"]),
                    datetime.fromisoformat(ends.get(row["id"], "2024-03-06T00:00Z")))
            for row in rows if row["_op"] == "insert"]
        self.run("payments")
        weir.pub("payments", text=text)
        # Open payments would have the analyses go on to the present.
        weir.sql("DELETE FROM payments FOR PORTION OF VALID_TIME FROM '2024-03-06' TO NULL")
        self.run("analyses")
        weir.sql("FLUSH")

    def run(self, name):
        script = (EXAMPLE / f"{name}.sql").read_text()
        return self.weir.rows(script.replace("current_date", "DATE '2024-03-05'")
                              .replace("now()", "'2024-03-05 23:30'"))

    def sent(self, start, length):
        return [each for each in self.payments if start <= each.sent < start + length]


@pytest.fixture(scope="module")
def it(module_deploy):
    return Example(module_deploy(Up).start())


def test_the_generator_keeps_to_its_rate(it):
    assert len(it.payments) == pytest.approx(5 * 24 * 60 * 2, rel=0.03)


def test_payments_in_process_are_those_sent_and_not_yet_settled(it):
    found = [each for each in it.payments if each.sent <= it.today - 12 * HOUR < each.settled]
    assert len(found) > 10
    assert it.run("in_process") == [
        (payer, *totals([each for each in found if each.payer == payer]))
        for payer in sorted({each.payer for each in found})]


def test_new_payments_add_up_from_each_midnight(it):
    assert it.run("five_days") == [
        (f"{hour:02}:00", *(str(len(it.sent(it.today - ago * DAY, (hour + 1) * HOUR)))
                            for ago in range(4, -1, -1)))
        for hour in range(24)]


def test_each_hour_of_today_stands_beside_that_of_yesterday(it):
    def row(hour):
        today, yesterday = (sum(each.amount for each in it.sent(day + hour * HOUR, HOUR))
                            for day in (it.today, it.today - DAY))
        return f"{hour:02}:00", str(today), str(yesterday), str(rounded(100 * today / yesterday))
    assert it.run("beside_yesterday") == [row(hour) for hour in range(24)]


def test_the_forecast_is_the_mean_of_four_days_and_is_valid_tomorrow(it):
    def mean(hour):
        counts = [len(it.sent(it.today - ago * DAY + hour * HOUR, HOUR)) for ago in range(1, 5)]
        return str(rounded(Decimal(sum(counts)) / 4))
    assert it.run("forecast") == [
        (f"2024-03-06 {hour:02}:00:00+00", mean(hour)) for hour in range(12)]


def test_the_what_if_leaves_one_payer_out(it):
    others = [each for each in it.sent(it.today - DAY, DAY) if each.payer != "Alder Freight"]
    assert it.run("what_if") == [totals(others)]


def test_a_late_payment_revises_the_figures_and_the_old_ones_stay(it):
    yesterday = it.today - DAY
    before = totals(it.sent(yesterday, DAY))
    sent = yesterday + timedelta(hours=9, minutes=20)
    it.payments.append(Payment("Alder Freight", Decimal(2500000), sent, sent + HOUR))
    old, new = it.run("correction")
    assert (old[:2], new[:2]) == (before, totals(it.sent(yesterday, DAY)))
    assert (old[3], new[3]) == (new[2], None)


def test_the_generator_loads_the_past_and_goes_on_live(weir):
    weir.sql((EXAMPLE / "payments.sql").read_text())
    now = datetime.now(timezone.utc)
    command = [EXAMPLE / "generate.py", (now - timedelta(minutes=1)).isoformat(), "600",
               "--until", (now + timedelta(seconds=2)).isoformat()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as generator:
        subprocess.run([WEIR, "pub", "payments", "--url", weir.url], stdin=generator.stdout,
                       check=True, timeout=TIMEOUT_S)
    assert weir.value(f"SELECT count(*) FROM payments WHERE sent > '{now}'") > 0
    assert weir.value("SELECT count(*) FROM payments WHERE sent < now() - INTERVAL '30 s'") > 0
    assert weir.value("SELECT count(*) FROM payments FOR VALID_TIME ALL "
                      "WHERE sent > _system_from") == 0


def test_the_demo_runs_every_script(monkeypatch):
    with contextlib.closing(Ports()) as ports:
        monkeypatch.setenv("WEIR_PORT", str(ports.first))
        done = subprocess.run([EXAMPLE / "demo.sh", WEIR.parent, "", "2"], stdin=subprocess.DEVNULL,
                              text=True, capture_output=True, timeout=2 * TIMEOUT_S, check=False)
    assert done.returncode == 0, done.stderr
    for script in EXAMPLE.glob("*.sql"):
        assert script.read_text().splitlines()[0].replace("--", "==") in done.stdout
    assert "(0 rows)" not in done.stdout + done.stderr
