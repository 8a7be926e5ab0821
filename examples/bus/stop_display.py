#!/usr/bin/python3
"""Prints the next arrivals at a stop: stop_display.py STOP_ID.

A client with nothing but ZeroMQ and msgpack. It pulls its rows with open, fetch and close.
"""

import os
import sys
from typing import Any

import msgpack
import zmq

from board import show_board


class Weir:
    def __init__(self, url: str) -> None:
        self.url = url
        self.socket = zmq.Context.instance().socket(zmq.REQ)
        self.socket.setsockopt(zmq.LINGER, 0)
        self.socket.connect(url)

    def ask(self, **request: object) -> Any:
        self.socket.send(msgpack.packb(request))
        if not self.socket.poll(10_000):
            sys.exit(f"no answer from {self.url}; is `weir up` running?")
        reply = msgpack.unpackb(self.socket.recv(), timestamp=3)
        if "error" in reply:
            sys.exit(reply["error"]["message"])
        return reply

    def query(self, sql: str, *params: object) -> list[Any]:
        cursor = self.ask(op="open", sql=sql, params=params)["cursor"]
        rows: list[Any] = []
        done = False
        while not done:
            reply = self.ask(op="fetch", cursor=cursor, rows=100)
            rows += reply["rows"]
            done = reply["done"]
        self.ask(op="close", cursor=cursor)
        return rows


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    show_board(Weir(os.environ.get("WEIR_URL", "tcp://127.0.0.1:7400")).query, sys.argv[1])
