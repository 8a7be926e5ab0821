"""One history of accounts, kept by Weir, by PostgreSQL and by MariaDB."""

import getpass
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import engines
from engines import Bench, quoted, run
from harness.postgres import Server, find_programs  # type: ignore[import]

KEYS, ROUNDS = 100_000, 250
START = datetime(2024, 1, 1)
STEP = timedelta(hours=1)
COLUMNS = "id int, region int, balance bigint, status varchar(10)"
TOTALS = "SELECT region, count(*), sum(balance) FROM accounts {} GROUP BY region"
ONE_KEY = "SELECT region, balance, status FROM accounts {}"


@dataclass
class Store:
    driver: str  # of the program `ask`
    address: str
    totals: str  # takes a time
    one_key: str  # takes a time and a key
    disk_bytes: int


def write_input(bench: Bench, versions: int) -> None:
    """A file for each round of writes, and one of all versions with their periods. A tenth of the
    keys never change."""
    if (bench.data / "versions.csv").exists():
        return
    bench.data.mkdir(parents=True, exist_ok=True)
    share = (versions - KEYS) / (ROUNDS - 1) / (KEYS * 0.9)
    rounds = "".join(
        f"COPY (SELECT * EXCLUDE (round) FROM writes WHERE round = {number}) "
        f"TO {quoted(bench.data / f'{number}.csv')};" for number in range(ROUNDS))
    run(*engines.duckdb_command(bench, f"""
        CREATE TABLE writes AS
        SELECT round, id, id % 50 AS region, hash(round, id, 1) % 100000000 AS balance,
               ['open', 'overdrawn', 'frozen'][(hash(round, id, 2) % 3)::INT + 1] AS status
        FROM range({ROUNDS}) a(round), range({KEYS}) b(id)
        WHERE round = 0 OR (id % 10 > 0 AND hash(round * {KEYS} + id) % 1000000 < {share * 1e6})
        ORDER BY round, id;
        {rounds}
        COPY (SELECT * EXCLUDE (round), TIMESTAMP '{START}' + round * INTERVAL '{STEP}' AS since,
                     lead(since) OVER (PARTITION BY id ORDER BY round) AS until
              FROM writes ORDER BY round, id) TO {quoted(bench.data / 'versions.csv')}"""))


def bytes_under(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def load_weir(bench: Bench, server: engines.Server, rounds: range) -> None:
    """Rounds past the last file go through the files again."""
    for number in rounds:
        run(bench.build / "weir", "pub", "accounts", bench.data / f"{number % ROUNDS}.csv",
            "--url", server.url, "--system-time", START + number * STEP)


def await_idle(server: engines.Server) -> None:
    """Until merging has ended."""
    before = -1.0
    while (now := server.cpu_seconds()) - before > 0.05:
        before = now
        time.sleep(2)


def weir(bench: Bench, server: engines.Server) -> Store:
    run(bench.build / "weir", "sql", "--url", server.url, "-c", f"""
        CREATE CTABLE accounts ({COLUMNS}, PRIMARY KEY (id))
        WITH (history = true, retention_bytes = '1MB')""")
    load_weir(bench, server, range(ROUNDS))
    await_idle(server)
    data = bench.work / "weir/a1/partitions/a1"
    as_of = "FOR SYSTEM_TIME AS OF $1"
    return Store("postgres", server.dsn, TOTALS.format(as_of),
                 ONE_KEY.format(f"{as_of} WHERE id = $2"),
                 bytes_under(data) - bytes_under(data / "log"))


@contextmanager
def postgres(bench: Bench) -> Iterator[Store]:
    """SP-GiST and a B-tree answer faster than GiST does, and are smaller."""
    settings = ["shared_buffers=4GB", "maintenance_work_mem=2GB", "max_wal_size=16GB",
                "random_page_cost=1.1", "wal_level=minimal", "max_wal_senders=0"]
    with closing(Server(find_programs(), settings)) as server, \
         closing(server.database()) as database, open(bench.data / "versions.csv") as rows:
        database.sql(f"CREATE UNLOGGED TABLE loaded ({COLUMNS}, since timestamptz, "
                     "until timestamptz)")
        database.load("loaded", rows)
        database.sql("""
            CREATE TABLE accounts AS
            SELECT id, region, balance, status, tstzrange(since, until) AS known FROM loaded;
            DROP TABLE loaded;
            CREATE UNIQUE INDEX ON accounts (id, lower(known));
            CREATE INDEX ON accounts USING spgist (known)""")
        database.sql("VACUUM ANALYZE accounts")
        database.sql("CHECKPOINT")
        yield Store("postgres", database.dsn, TOTALS.format("WHERE known @> $1::timestamptz"),
                    ONE_KEY.format("WHERE lower(known) <= $1 AND id = $2 AND known @> $1 "
                                   "ORDER BY lower(known) DESC LIMIT 1"),
                    database.sql("SELECT pg_total_relation_size('accounts')")[0][0])


@contextmanager
def mariadb_server(data: Path, port: int) -> Iterator[list[str]]:
    """Gives the command of its client."""
    shutil.rmtree(data, ignore_errors=True)
    common = ["--no-defaults", f"--datadir={data}", f"--user={getpass.getuser()}"]
    run("mariadb-install-db", *common, "--auth-root-authentication-method=normal", "--skip-test-db")
    client = ["mariadb", "--no-defaults", "--host=127.0.0.1", f"--port={port}", "--user=root",
              "--local-infile", "--execute"]
    with subprocess.Popen(
            ["/usr/sbin/mariadbd", *common, "--bind-address=127.0.0.1", f"--port={port}",
             "--socket=socket", "--default-time-zone=+00:00", "--innodb-buffer-pool-size=4G",
             "--innodb-log-file-size=2G"], stderr=subprocess.DEVNULL) as process:
        try:
            while subprocess.run([*client, "DO 1"], capture_output=True).returncode != 0:
                if process.poll() is not None:
                    raise SystemExit("MariaDB did not start")
                time.sleep(0.1)
            yield client
        finally:
            process.kill()
    shutil.rmtree(data)


@contextmanager
def mariadb(bench: Bench) -> Iterator[Store]:
    """Loaded in key order, which fills its pages."""
    data, port, rows = bench.work / "mariadb", engines.free_ports(), bench.work / "by-key.csv"
    run(*engines.duckdb_command(bench, f"""
        COPY (SELECT * REPLACE (coalesce(until, '2038-01-19 03:14:07.999999') AS until)
              FROM {quoted(bench.data / 'versions.csv')} ORDER BY id, since) TO {quoted(rows)}"""))
    with mariadb_server(data, port) as client:
        run(*client, f"""
            CREATE DATABASE bench; USE bench;
            CREATE TABLE accounts ({COLUMNS}, PRIMARY KEY (id)) WITH SYSTEM VERSIONING;
            SET system_versioning_insert_history = ON;
            LOAD DATA LOCAL INFILE {quoted(rows)} INTO TABLE accounts FIELDS TERMINATED BY ','
                IGNORE 1 LINES (id, region, balance, status, row_start, row_end);
            ANALYZE TABLE accounts""")
        rows.unlink()
        as_of = "FOR SYSTEM_TIME AS OF TIMESTAMP ?"
        yield Store("mariadb", str(port), TOTALS.format(as_of),
                    ONE_KEY.format(f"{as_of} WHERE id = ? LIMIT 1"), bytes_under(data / "bench"))
