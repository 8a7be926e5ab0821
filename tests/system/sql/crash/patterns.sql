-- Rows that wait for the watermark, partial matches, PREV and WITHIN.
CREATE STREAM ticks (symbol text, price int, note text, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '2 minutes');
CREATE STREAM dips AS SELECT * FROM ticks MATCH_RECOGNIZE (
  PARTITION BY symbol ORDER BY ts
  MEASURES match_number() AS n, top.note AS note, min(price) AS bottom, count(up.*) AS rises
  AFTER MATCH SKIP TO LAST up
  PATTERN (top down+ up+) WITHIN INTERVAL '10 minutes'
  DEFINE down AS price < PREV(price), up AS price > PREV(price) AND sum(up.price) < 40);
CREATE STREAM recoveries AS SELECT * FROM ticks MATCH_RECOGNIZE (
  PARTITION BY symbol ORDER BY _arrived MEASURES a.ts AS since, c.price AS price
  PATTERN (a b+? c) DEFINE b AS price < a.price, c AS price >= a.price);
INSERT INTO ticks VALUES ('x', 10, 'the opening price of x', '2025-01-01 00:00'), ('y', 20, NULL, '2025-01-01 00:00');
INSERT INTO ticks VALUES ('x', 7, 'lower', '2025-01-01 00:02'), ('y', 15, 'lower', '2025-01-01 00:02');
INSERT INTO ticks VALUES ('x', 8, 'out of order', '2025-01-01 00:01');
INSERT INTO ticks VALUES ('x', 9, 'higher', '2025-01-01 00:03'), ('y', 21, 'higher', '2025-01-01 00:04');
INSERT INTO ticks VALUES ('x', 12, 'the second top of x', '2025-01-01 00:05');
INSERT INTO ticks VALUES ('x', 11, 'lower', '2025-01-01 00:06'), ('y', 1, 'late', '2025-01-01 00:01');
INSERT INTO ticks VALUES ('x', 13, 'higher', '2025-01-01 00:09');
ALTER STREAM ticks ADVANCE WATERMARK TO '2025-01-01 00:12';
INSERT INTO ticks VALUES ('x', 14, 'higher', '2025-01-01 00:13');
ALTER STREAM ticks ADVANCE WATERMARK TO '2025-01-01 01:00';
