"""The four queries in each engine's dialect, and their input."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from workload import Query, Table

AUCTIONS = 100_000
BIDS_PER_MILLISECOND = 50
CHANNELS = ["web", "ios", "android", "phone", "partner"]
START = datetime(2025, 1, 1)

TABLES = [
    Table("bid", "auction bigint, bidder bigint, price bigint, channel text, ts timestamp"),
    Table("dim", "id bigint, name text, category integer"),
]

FILTER = "SELECT auction, bidder, price * 908 {} 1000 AS euros, ts FROM bid WHERE bidder % 10 = 0"
WINDOWED = """SELECT auction, window_start, {} FROM {} GROUP BY auction, window_start, window_end"""
COUNT, COUNT_AND_SUM = "count(*) AS bids", "count(*) AS bids, sum(price) AS total"
JOINED = "SELECT b.auction, b.price, b.ts, d.name, d.category FROM bid b {}"
JOIN = JOINED.format("JOIN dim d ON d.id = b.auction")

QUERIES = [
    Query(
        "filter",
        FILTER.format("/"), FILTER.format("/"), FILTER.format("//"),
    ),
    Query(
        "tumble",
        WINDOWED.format(COUNT_AND_SUM, "TUMBLE(bid, ts, INTERVAL '10 seconds')"),
        WINDOWED.format(COUNT_AND_SUM,
                        "TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))"),
        f"""SELECT auction, time_bucket(INTERVAL 10 SECOND, ts) AS window_start, {COUNT_AND_SUM}
            FROM bid GROUP BY ALL""",
    ),
    Query(
        "hop",
        WINDOWED.format(COUNT, "HOP(bid, ts, INTERVAL '2 seconds', INTERVAL '10 seconds')"),
        WINDOWED.format(COUNT, """TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND,
                                            INTERVAL '10' SECOND))"""),
        # Through two-second panes, as the streaming engines do it.
        """SELECT auction, pane - to_seconds(2 * back) AS window_start, sum(n)::BIGINT AS bids
           FROM (SELECT auction, time_bucket(INTERVAL 2 SECOND, ts) AS pane, count(*) AS n
                 FROM bid GROUP BY ALL), range(5) steps(back)
           GROUP BY ALL""",
    ),
    Query(
        "join",
        JOIN, JOINED.format(", LATERAL TABLE(dim_row(b.auction)) d"), JOIN,
    ),
]


def bids(rows: int) -> Iterator[str]:
    """Auction ids advance. Half the bids are on the hot one, and half on the last thousand."""
    chance = random.Random(1)
    for row in range(rows):
        if row % BIDS_PER_MILLISECOND == 0:
            time = START + timedelta(milliseconds=row // BIDS_PER_MILLISECOND)
            stamp = time.isoformat(" ", "milliseconds")
        newest = row * AUCTIONS // rows
        bits = chance.getrandbits(64)
        auction = newest - newest % 100 if bits & 1 else max(newest - (bits >> 1) % 1000, 0)
        yield (f"{auction},{(bits >> 12) % 1_000_000},{100 + (bits >> 32) % 1_000_000},"
               f"{CHANNELS[(bits >> 56) % len(CHANNELS)]},{stamp}\n")


def write_input(data: Path, rows: int) -> None:
    TABLES[0].write(data, bids(rows))
    TABLES[1].write(data, (f"{key},item {key},{key % 20}\n" for key in range(AUCTIONS)))
