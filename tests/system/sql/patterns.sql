-- MATCH_RECOGNIZE, in views and in finite queries.
CREATE STREAM ticks (symbol text, price numeric(8,2), size int, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '1 minute');
CREATE STREAM dips AS
  SELECT * FROM ticks MATCH_RECOGNIZE (
    PARTITION BY symbol ORDER BY ts
    MEASURES top.price AS top, LAST(down.price) AS bottom, LAST(up.ts) AS ts, sum(size) AS shares
    AFTER MATCH SKIP TO LAST up
    PATTERN (top down+ up+) WITHIN INTERVAL '10 minutes'
    DEFINE down AS price < PREV(price), up AS price > PREV(price));
CREATE STREAM hourly AS
  SELECT window_end, count(*) FROM TUMBLE(dips, ts, INTERVAL '1 hour') GROUP BY 1;
CREATE STREAM jumps AS
  SELECT m.* FROM ticks AS t MATCH_RECOGNIZE (
    PARTITION BY symbol ORDER BY _arrived MEASURES b.price - a.price AS rise
    PATTERN (a b) DEFINE b AS b.price > a.price * 1.3) AS m;

INSERT INTO ticks VALUES ('x', 10, 1, '2025-01-01 00:00'), ('x', 7, 4, '2025-01-01 00:02'),
  ('x', 8, 2, '2025-01-01 00:01'), ('y', 5, 1, '2025-01-01 00:02'), ('x', 9, 8, '2025-01-01 00:03'),
  ('x', 12, 16, '2025-01-01 00:04'), ('x', 11, 32, '2025-01-01 00:05');
FLUSH;
SELECT * FROM retained(dips);
SELECT * FROM retained(jumps);
--= x,3.00

-- The watermark releases the row that ends the first dip. The last row here is late.
INSERT INTO ticks VALUES ('x', 13, 64, '2025-01-01 00:06'), ('y', 5, 1, '2025-01-01 00:00:30');
FLUSH;
SELECT * FROM retained(dips);
--= x,10.00,7.00,2025-01-01 00:04:00,31
SELECT late_events FROM weir.views WHERE name = 'dips';
--= 1
SELECT topic, reason FROM retained(weir.rejected);
--= dips,the row is late for MATCH_RECOGNIZE: the watermark had reached 2025-01-01 00:05:00

-- WITHIN ends the second.
ALTER STREAM ticks ADVANCE WATERMARK TO '2025-01-01 00:13:59';
FLUSH;
SELECT count(*) FROM retained(dips);
--= 1
ALTER STREAM ticks ADVANCE WATERMARK TO '2025-01-01 01:00';
FLUSH;
SELECT top, bottom, shares FROM retained(dips);
--= 10.00,7.00,31
--= 12.00,11.00,112
SELECT * FROM retained(hourly);
ALTER STREAM ticks ADVANCE WATERMARK TO '2025-01-01 01:10';
FLUSH;
SELECT * FROM retained(hourly);
--= 2025-01-01 01:00:00,2

CREATE CTABLE t (i int PRIMARY KEY, x int, r real, gap interval, note text);
INSERT INTO t VALUES (1, 1, 0.5, '1 hour', 'one'), (2, 2, 1.5, '1 day', NULL), (3, 3, 2.5, NULL, 'three'),
  (4, NULL, 1, '2 hours', 'four'), (5, 5, 2, '4 hours', 'a note that is long');
SELECT * FROM t MATCH_RECOGNIZE (ORDER BY i
  MEASURES count(*) AS n, count(x) AS xs, avg(x) AS mean, sum(r) AS r, avg(r) AS mean_r, avg(gap) AS gap,
    min(note) AS note, FINAL FIRST(x, 1) AS second, LAST(x, 9) AS missing, max(x * 2) - min(x) AS spread
  PATTERN (a+));
--= 5,4,2.7500000000000000,7.5,1.5,07:45:00,a note that is long,2,,9
SELECT * FROM t MATCH_RECOGNIZE (ORDER BY i DESC MEASURES FIRST(i) AS i, count(*) AS n PATTERN (a{2,3}?));
--= 5,2
--= 3,2
SELECT * FROM t MATCH_RECOGNIZE (ORDER BY i MEASURES match_number() AS m, classifier() AS c, i AS i
  PATTERN (low|"High"|other) DEFINE low AS x < 2, "High" AS x > 2) WHERE m <> 2;
--= 1,low,1
--= 3,High,3
--= 4,other,4
--= 5,High,5
SELECT * FROM t MATCH_RECOGNIZE (ORDER BY i MEASURES sum(ends.i) AS total, PREV(FIRST(b.note), 1) AS note
  PATTERN (a b+ c) SUBSET ends = (a, c));
--= 6,one
-- An empty match gives a row too.
SELECT * FROM t MATCH_RECOGNIZE (ORDER BY i MEASURES count(*) AS n, a.i AS i PATTERN (a*) DEFINE a AS x < 4);
--= 3,3
--= 0,
--= 0,
SELECT odd, n FROM (SELECT i, i % 2 = 1 AS odd FROM t) MATCH_RECOGNIZE (PARTITION BY odd ORDER BY i
  MEASURES count(*) AS n PATTERN (a+) DEFINE a AS sum(i) < 7) ORDER BY 1, 2;
--= f,2
--= t,1
--= t,2
EXPLAIN SELECT * FROM ticks MATCH_RECOGNIZE (PARTITION BY symbol ORDER BY ts MEASURES a.size AS size
  PATTERN (a b) WITHIN INTERVAL '1 minute' DEFINE b AS size > a.size);

SELECT * FROM t MATCH_RECOGNIZE (ORDER BY i MEASURES count(*) AS n PATTERN (a b) DEFINE b AS 1 / (x - 2) > 0);
--! 22012 division by zero
SELECT * FROM t MATCH_RECOGNIZE (ORDER BY i MEASURES count(*) AS n AFTER MATCH SKIP TO a PATTERN (a b));
--! 22000 first row of the match
SELECT * FROM t MATCH_RECOGNIZE (MEASURES dwon.x AS x PATTERN (down));
--! 42704 "down"
SELECT * FROM t MATCH_RECOGNIZE (MEASURES a.nte AS x PATTERN (a));
--! 42703 "note"
SELECT * FROM t MATCH_RECOGNIZE (MEASURES sum(a.x + b.x) AS x PATTERN (a b));
--! 42601 one pattern variable
SELECT * FROM t MATCH_RECOGNIZE (MEASURES sum(prev(x)) AS x PATTERN (a));
--! 42601 prev() cannot stand here
SELECT * FROM t MATCH_RECOGNIZE (MEASURES stddev(x) AS x PATTERN (a));
--! 0A000 stddev
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN (a) DEFINE a AS x < next(x));
--! 0A000 NEXT
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN (a) DEFINE a AS x);
--! 42804 DEFINE
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN (a) DEFINE a AS true, a AS false);
--! 42710 more than once
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x ALL ROWS PER MATCH PATTERN (a));
--! 0A000 ALL ROWS PER MATCH
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN (^a+$));
--! 0A000 anchor
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN (a {- b -} c));
--! 0A000 exclusion
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN ((a?)*));
--! 0A000 can match no rows
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN (a{3,2}));
--! 42601 upper bound
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN (a++));
--! 42601 a pattern variable
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN ((a{1000}){1000}));
--! 54000 10000 parts
SELECT * FROM t MATCH_RECOGNIZE (ORDER BY i MEASURES x AS x PATTERN (a) WITHIN INTERVAL '1 hour');
--! 42804 WITHIN needs
SELECT * FROM t MATCH_RECOGNIZE (PATTERN (a));
--! 42601 no columns
SELECT * FROM match_recognize(1);
--! 42601 write the relation first
CREATE CTABLE bad AS SELECT * FROM t MATCH_RECOGNIZE (ORDER BY i MEASURES x AS x PATTERN (a));
--! 0A000 can only read a stream
CREATE STREAM bad AS SELECT * FROM ticks MATCH_RECOGNIZE (ORDER BY size MEASURES size AS size PATTERN (a));
--! 0A000 WATERMARK
SELECT * FROM t MATCH_RECOGNIZE (MEASURES sum(x) OVER () AS x PATTERN (a));
--! 0A000 OVER cannot stand in MEASURES
SELECT * FROM t MATCH_RECOGNIZE (MEASURES x AS x PATTERN (a) DEFINE a AS x IN (SELECT 1));
--! 0A000 a subquery cannot stand in DEFINE
