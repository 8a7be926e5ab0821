#!/usr/bin/python3
"""Prints the next arrivals at a stop: stop_display_odbc.py STOP_ID.

A client that knows only ODBC, with PostgreSQL's driver. PGHOST and PGPORT say where Weir is.
"""

import os
import sys
from typing import Any

import pyodbc  # type: ignore[import]

from board import show_board


def main(stop_id: str) -> None:
    connection = pyodbc.connect(driver="{PostgreSQL Unicode}", database="weir", uid="display",
                                server=os.environ.get("PGHOST", "127.0.0.1"),
                                port=os.environ.get("PGPORT", "7401"), commlog=0, autocommit=True)

    def query(sql: str, parameter: str) -> list[Any]:
        return list(connection.execute(sql.replace("= $1", "= ?"), parameter))
    show_board(query, stop_id)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except pyodbc.Error as failure:
        sys.exit(failure.args[-1])
