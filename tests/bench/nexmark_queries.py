"""Nexmark's queries, for Weir and for Flink."""

from dataclasses import dataclass

from workload import Query, Table

TABLES = [
    Table("person", "id bigint, name text, email text, card text, city text, state text, "
                    "ts timestamp, extra text"),
    Table("auction", "id bigint, item text, description text, initial_bid bigint, reserve bigint, "
                     "ts timestamp, expires timestamp, seller bigint, category bigint, extra text"),
    Table("bid", "auction bigint, bidder bigint, price bigint, channel text, url text, "
                 "ts timestamp, extra text"),
    Table("side", "id bigint, label text"),
]
SIDE_ROWS = 10_000

# Their state is bounded by their windows.
WINDOWED = ["q5", "q7", "q8", "q11", "q12"]

# Their output goes to CSV files, in folders by these columns.
PARTITIONED = {"q10": "dt, hm"}


@dataclass(frozen=True)
class Dialect:
    is_flink: bool

    def choose(self, weir: str, flink: str) -> str:
        return flink if self.is_flink else weir

    def window(self, kind: str, source: str, *seconds: int, time: str = "ts") -> str:
        sizes = ", ".join(f"INTERVAL '{each}' SECOND" for each in seconds)
        return self.choose(f"{kind}({source}, {time}, {sizes})",
                           f"TABLE({kind}(TABLE {source}, DESCRIPTOR({time}), {sizes}))")

    def text_of(self, time: str, weir: str, flink: str) -> str:
        return self.choose(f"to_char({time}, '{weir}')", f"DATE_FORMAT({time}, '{flink}')")


def mean(column: str) -> str:
    """Flink's avg() of integers is an integer."""
    return f"CAST(sum({column}) AS BIGINT) / count(*)"


def by_price(aggregate: str, name: str) -> str:
    bands = ["price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]
    return ", ".join([f"{aggregate} AS {name}"] + [
        f"{aggregate} FILTER (WHERE {band}) AS {name}{at}" for at, band in enumerate(bands)])


def texts(sql: Dialect) -> dict[str, tuple[str, str]]:
    """For each query, whether it is a stream or a table that changes, and its text."""
    day = sql.text_of("ts", "YYYY-MM-DD", "yyyy-MM-dd")
    counts = ", ".join([by_price("count(*)", "bids"), by_price("count(DISTINCT bidder)", "bidders"),
                        by_price("count(DISTINCT auction)", "auctions")])
    # No auction lasts a second. Weir is told so; Flink's regular join is its faster one.
    in_time = "a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires" + sql.choose(
        " AND b.ts <= a.ts + INTERVAL '1' SECOND", "")
    winners = f"""SELECT * FROM (
        SELECT a.id, a.item, a.description, a.initial_bid, a.reserve, a.ts AS opened, a.expires,
               a.seller, a.category, a.extra, b.bidder, b.price, b.ts AS bid_at,
               b.extra AS bid_extra,
               row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts, b.bidder) AS place
        FROM auction a JOIN bid b ON {in_time}) ranked WHERE place <= 1"""
    hopped = f"""SELECT auction, count(*) AS bids, window_start, window_end
                 FROM {sql.window("HOP", "bid", 2, 10)}
                 GROUP BY auction, window_start, window_end"""
    channel_id = sql.choose("substring(url FROM '(?:&|^)channel_id=([^&]*)')",
                            "REGEXP_EXTRACT(url, '(?:&|^)channel_id=([^&]*)', 1)")
    folders = ", ".join(
        sql.choose(f"split_part(url, '/', {at + 1})", f"SPLIT_INDEX(url, '/', {at})")
        + f" AS folder{at}" for at in (3, 4, 5))
    return {
        "q0": ("STREAM", "SELECT auction, bidder, price, ts, extra FROM bid"),
        "q1": ("STREAM", "SELECT auction, bidder, 0.908 * price AS euros, ts, extra FROM bid"),
        "q2": ("STREAM", "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0"),
        "q3": ("STREAM", """SELECT p.name, p.city, p.state, a.id
                            FROM auction a JOIN person p ON a.seller = p.id
                            WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')"""),
        "q4": ("CTABLE", f"""SELECT category, {mean("best")} AS mean_price
            FROM (SELECT max(b.price) AS best, a.category FROM auction a JOIN bid b ON {in_time}
                  GROUP BY a.id, a.category) closing
            GROUP BY category"""),
        "q5": ("STREAM", sql.choose(
            f"""SELECT auction, bids, window_end
                FROM (SELECT *, rank() OVER (PARTITION BY window_start, window_end
                                             ORDER BY bids DESC) AS place
                      FROM ({hopped}) counted) ranked
                WHERE place = 1""",
            f"""SELECT c.auction, c.bids, c.window_end FROM ({hopped}) c
                JOIN (SELECT max(bids) AS most, window_start, window_end FROM ({hopped})
                      GROUP BY window_start, window_end) m
                ON c.window_start = m.window_start AND c.window_end = m.window_end
                   AND c.bids >= m.most""")),
        "q6": ("CTABLE", f"""SELECT seller, {mean("price")} AS mean_price
            FROM (SELECT seller, price,
                         row_number() OVER (PARTITION BY seller ORDER BY expires DESC, id) AS age
                  FROM ({winners}) won) aged
            WHERE age <= 10 GROUP BY seller"""),
        "q7": ("STREAM", f"""SELECT b.auction, b.price, b.bidder, b.ts, b.extra FROM bid b
            JOIN (SELECT max(price) AS best, window_end FROM {sql.window("TUMBLE", "bid", 10)}
                  GROUP BY window_start, window_end) m
            ON b.price = m.best
               AND b.ts >= m.window_end - INTERVAL '10' SECOND AND b.ts < m.window_end"""),
        "q8": ("STREAM", f"""SELECT p.id, p.name, p.window_start
            FROM (SELECT id, name, window_start, window_end
                  FROM {sql.window("TUMBLE", "person", 10)}
                  GROUP BY id, name, window_start, window_end) p
            JOIN (SELECT seller, window_start, window_end FROM {sql.window("TUMBLE", "auction", 10)}
                  GROUP BY seller, window_start, window_end) a
            ON p.id = a.seller AND p.window_start = a.window_start
               AND p.window_end = a.window_end"""),
        "q9": ("CTABLE", winners),
        "q10": ("STREAM", f"""SELECT auction, bidder, price, ts, extra, {day} AS dt,
                                     {sql.text_of("ts", "HH24:MI", "HH:mm")} AS hm
                              FROM bid"""),
        "q11": ("STREAM", f"""SELECT bidder, count(*) AS bids, window_start, window_end
            FROM {sql.window("SESSION", sql.choose("bid", "bid PARTITION BY bidder"), 10)}
            GROUP BY bidder, window_start, window_end"""),
        "q12": ("STREAM", f"""SELECT bidder, count(*) AS bids, window_start, window_end
            FROM {sql.window("TUMBLE", sql.choose("bid", "timed_bid"), 10,
                             time=sql.choose("_arrived", "arrived"))}
            GROUP BY bidder, window_start, window_end"""),
        "q13": ("STREAM", "SELECT auction, bidder, price, ts, " + sql.choose(
            f"label FROM bid JOIN side ON side.id = MOD(auction, {SIDE_ROWS})",
            f"side_label(MOD(auction, {SIDE_ROWS})) AS label FROM bid")),
        "q14": ("STREAM", """SELECT auction, bidder, 0.908 * price AS euros,
                CASE WHEN EXTRACT(HOUR FROM ts) BETWEEN 8 AND 18 THEN 'day'
                     WHEN EXTRACT(HOUR FROM ts) NOT BETWEEN 7 AND 19 THEN 'night'
                     ELSE 'between' END AS part_of_day,
                ts, extra, char_length(extra) - char_length(replace(extra, 'c', '')) AS cs
            FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000"""),
        "q15": ("CTABLE", f"SELECT {day} AS on_day, {counts} FROM bid GROUP BY {day}"),
        "q16": ("CTABLE", f"""SELECT channel, {day} AS on_day,
                                     max({sql.text_of("ts", "HH24:MI", "HH:mm")}) AS latest,
                                     {counts}
                              FROM bid GROUP BY channel, {day}"""),
        "q17": ("CTABLE", f"""SELECT auction, {day} AS on_day, {by_price("count(*)", "bids")},
                                     min(price) AS lowest, max(price) AS highest,
                                     {mean("price")} AS mean_price, sum(price) AS total
                              FROM bid GROUP BY auction, {day}"""),
        "q18": ("CTABLE", """SELECT auction, bidder, price, channel, url, ts, extra
            FROM (SELECT *, row_number() OVER (PARTITION BY bidder, auction
                                               ORDER BY ts DESC, price, extra) AS age
                  FROM bid) aged
            WHERE age <= 1"""),
        "q19": ("CTABLE", """SELECT *
            FROM (SELECT *, row_number() OVER (PARTITION BY auction
                                               ORDER BY price DESC, extra) AS place
                  FROM bid) ranked
            WHERE place <= 10"""),
        "q20": ("STREAM", """SELECT b.*, a.item, a.description, a.initial_bid, a.reserve,
                                    a.ts AS opened, a.expires, a.seller, a.category,
                                    a.extra AS auction_extra
                             FROM bid b JOIN auction a ON b.auction = a.id
                             WHERE a.category = 10"""),
        "q21": ("STREAM", f"""SELECT auction, bidder, price, channel,
                CASE WHEN lower(channel) = 'web' THEN '0' WHEN lower(channel) = 'mobile' THEN '1'
                     WHEN lower(channel) = 'kiosk' THEN '2' WHEN lower(channel) = 'phone' THEN '3'
                     ELSE {channel_id} END AS channel_id
            FROM bid
            WHERE {channel_id} IS NOT NULL
               OR lower(channel) IN ('web', 'mobile', 'kiosk', 'phone')"""),
        "q22": ("STREAM", f"SELECT auction, bidder, price, channel, {folders} FROM bid"),
    }


_FLINK = texts(Dialect(is_flink=True))
QUERIES = [Query(name, weir, _FLINK[name][1], kind=kind, partition_by=PARTITIONED.get(name, ""))
           for name, (kind, weir) in texts(Dialect(is_flink=False)).items()]
