"""The ingest example: files of several formats and a mirror, cleaned and loaded into PostgreSQL."""

import runpy
import subprocess
from decimal import Decimal

import pytest

from harness import ROOT, TIMEOUT_S, WEIR, wait_until
from harness.demos import demo_steps, table_rows
from harness.process import environment

EXAMPLE = ROOT / "examples" / "ingest"
FILES = runpy.run_path(str(EXAMPLE / "files.py"))
TRADES_A_FILE = 1000
REJECTED = [
    ("master_lines", "the file has 2 records, and its trailer says nothing"),
    ("master_lines", "the file has 2 records, and its trailer says nothing"),
    ("reports", 'invalid input syntax for type integer: "1O0"'),
    ("reports", "ac-1050 is not an open account"),
    ("reports", "GONE  is not a listed security"),
    ("reports", "Leihe is neither a buy nor a sale"),
    ("reports", "the quantity and the price must be positive"),
]


def expected_trades():
    """From what the files were written from, and not from their text."""
    ids = {symbol: key for key, (symbol, _) in FILES["SECURITIES"].items()}
    trades = {trade.reference: trade for office in ("CHI", "FRA", "WEB")
              for trade in FILES["trades"](office, TRADES_A_FILE)}
    trades["CHI-1"] = trades["CHI-1"]._replace(price=Decimal("99.99"))
    del trades["CHI-2"]
    return sorted((it.reference, (int(it.account[3:]) - 1000) // 2, ids[it.symbol], it.shares,
                   it.price, FILES["DAY"]) for it in trades.values())


def flush(weir):
    wait_until(lambda: weir.sql("FLUSH", status=None).returncode == 0,
               lambda: weir.sql("FLUSH", status=None).stderr)


@pytest.fixture
def warehouse(weir, upstream, postgres):
    upstream.sql((EXAMPLE / "back_office.sql").read_text())
    weir.sql(f"CREATE SOURCE back_office FROM POSTGRES '{upstream.dsn}'")
    weir.run("sql", "-f", EXAMPLE / "ingest.sql")
    for table in "securities", "trades":
        weir.sql(f"CREATE SINK {table}_out FROM {table} INTO POSTGRES '{postgres.dsn}' "
                 f"TABLE {table}")
    return postgres


def load(weir, directory):
    done = subprocess.run([EXAMPLE / "load.sh", WEIR, directory], capture_output=True, text=True,
                          env=environment({"WEIR_URL": weir.url}), timeout=TIMEOUT_S, check=False)
    assert done.returncode == 0, done.stderr


def test_a_load_that_is_killed_and_run_again_gives_each_clean_trade_once(weir, warehouse, tmp_path):
    FILES["main"](tmp_path, TRADES_A_FILE)
    first = weir.process("load", WEIR, tmp_path, program=EXAMPLE / "load.sh",
                         env={"WEIR_URL": weir.url}).start()
    first.wait_for_stderr("rows to reports")
    weir.server.restart()
    first.wait(status=None)
    flush(weir)
    load(weir, tmp_path)

    assert sorted(warehouse.sql("SELECT * FROM trades")) == expected_trades()
    assert warehouse.sql("SELECT * FROM securities ORDER BY id") == [
        (key, *security) for key, security in FILES["SECURITIES"].items()]
    rejected = weir.rows("SELECT topic, reason FROM retained(weir.rejected)")
    assert sorted((topic, cause) for topic, reason in rejected
                  for _, cause in set(REJECTED) if cause in reason) == sorted(REJECTED)
    assert len(rejected) == len(REJECTED)


def test_reports_are_keyed_by_the_accounts_as_the_database_has_them_now(
        weir, upstream, warehouse, tmp_path):
    FILES["main"](tmp_path, 2)
    load(weir, tmp_path)
    upstream.sql("""INSERT INTO accounts VALUES ('AC-2000', 77, true);
                    UPDATE accounts SET is_open = false WHERE number = 'AC-1001'""")
    weir.sql("""FLUSH; INSERT INTO reports VALUES
                  ('late-1', 'new', 'AC-2000', 'BOLT', 's', 5, 20, '2025-03-14'),
                  ('late-2', 'new', 'AC-1001', 'BOLT', 's', 5, 20, '2025-03-14'); FLUSH""")
    assert warehouse.sql("""SELECT reference, client_id, security_id, shares FROM trades
                            WHERE reference LIKE 'late%'""") == [("late-1", 77, 102, -5)]
    assert weir.value("SELECT count(*) FROM retained(weir.rejected) "
                      "WHERE raw LIKE '%late-2%'") == 1


def test_the_demo_fills_its_warehouse_once():
    _, _, loaded, rejected, again = map(table_rows, demo_steps("ingest", "100"))
    assert sum(int(row[2]) for row in loaded[1:]) == 3 * 100 - 1
    assert len(rejected[1:]) == len(REJECTED) and again == loaded
