#!/usr/bin/python3
"""Writes made-up payments between companies as CSV, for `weir pub payments`.

A payment is one row when it is sent, and a delete when it is settled. Rows come in order of time:
those of the past at once, and later ones when their time comes.
"""

import argparse
import csv
import heapq
import itertools
import math
import random
import signal
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

COMPANIES = ["Alder Freight", "Birch Foods", "Cedar Steel", "Dogwood Media", "Elm Energy"]
BUSIEST_HOUR = 13


class Event(NamedTuple):
    valid_from: datetime
    op: str
    id: int
    payer: str
    payee: str
    amount: str
    sent: datetime


def sending_times(start: datetime, per_minute: float, dice: random.Random) -> Iterator[datetime]:
    """At random, and four times as often at the busiest hour as at night."""
    swing = 0.6
    while True:
        start += timedelta(minutes=dice.expovariate(per_minute * (1 + swing)))
        hours_off = start.hour + start.minute / 60 - BUSIEST_HOUR
        if dice.uniform(0, 1 + swing) < 1 + swing * math.cos(hours_off / 24 * math.tau):
            yield start


def events(start: datetime, per_minute: float) -> Iterator[Event]:
    dice = random.Random(1)
    settlements: list[Event] = []
    for number, sent in enumerate(sending_times(start, per_minute, dice), 1):
        while settlements and settlements[0].valid_from <= sent:
            yield heapq.heappop(settlements)
        payer, payee = dice.sample(COMPANIES, 2)
        payment = Event(sent, "insert", number, payer, payee, f"{dice.lognormvariate(7, 1):.2f}",
                        sent)
        settled = sent + timedelta(minutes=dice.triangular(1, 45, 5))
        heapq.heappush(settlements, payment._replace(valid_from=settled, op="delete"))
        yield payment


def instant(text: str) -> datetime:
    given = datetime.fromisoformat(text)
    return given.astimezone(timezone.utc) if given.tzinfo else given.replace(tzinfo=timezone.utc)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=instant, help="such as 2024-03-01T08:00; UTC by default")
    parser.add_argument("per_minute", type=float, help="payments a minute, over a whole day")
    parser.add_argument("--until", type=instant, default="9999-01-01", help="stop at this time")
    given = parser.parse_args()
    if not 0.001 <= given.per_minute <= 1e6:
        parser.error("per_minute must be from 0.001 to 1000000")

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["_valid_from", "_op", *Event._fields[2:]])
    for event in itertools.takewhile(lambda each: each.valid_from < given.until,
                                     events(given.start, given.per_minute)):
        wait_s = event.valid_from.timestamp() - time.time()
        if wait_s > 0:
            sys.stdout.flush()
            time.sleep(wait_s)
        out.writerow(event)


if __name__ == "__main__":
    main()
