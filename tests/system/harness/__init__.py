"""What system tests use to run Weir and PostgreSQL. The fixtures are in conftest.py.

    def test_rows_survive_a_crash(cluster):
        weir = cluster("a1", "a2")
        weir.sql("CREATE CTABLE t (id int PRIMARY KEY) WITH (agent = 'a2')")
        weir.pub("t", text="id\\n1\\n")
        weir.agents["a2"].restart()
        assert weir.rows("SELECT id FROM t") == [("1",)]
"""

from .client import Client, RequestError, Requests, parse_csv
from .deployment import Cluster, Up
from .ports import Ports
from .postgres import Postgres
from .process import ROOT, TIMEOUT_S, WEIR, Process, run, wait_until

__all__ = [
    "Client", "Cluster", "Ports", "Postgres", "Process", "RequestError", "Requests", "ROOT",
    "TIMEOUT_S", "Up", "WEIR", "parse_csv", "run", "wait_until",
]
