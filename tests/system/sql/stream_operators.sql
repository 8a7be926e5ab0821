-- BSORT holds the slack back on a stream, and drains a finite input. All these rows arrive at once
-- and ORDER BY is stable, so it only has the test compare them in order.
CREATE STREAM numbers (n int);
CREATE STREAM sorted AS SELECT * FROM BSORT(numbers, n, 2);
INSERT INTO numbers VALUES (1), (3), (1), (2), (4), (4), (8), (3), (4), (4);
FLUSH;
SELECT n FROM retained(sorted) ORDER BY _arrived;
--= 1
--= 1
--= 2
--= 3
--= 4
--= 3
--= 4
--= 4
SELECT n FROM BSORT(retained(numbers), n, 2) ORDER BY _arrived;
--= 1
--= 1
--= 2
--= 3
--= 4
--= 3
--= 4
--= 4
--= 4
--= 8
SELECT n FROM BSORT(retained(numbers), -n, 100) WHERE n <> 4 ORDER BY _arrived LIMIT 2;
--= 8
--= 3
SELECT n FROM BSORT(retained(numbers), n, 0) ORDER BY _arrived LIMIT 3;
--= 1
--= 3
--= 1
SELECT count(*) FROM BSORT(retained(numbers) PARTITION BY (n % 2, n > 3), n, 1);
--= 10
ALTER STREAM numbers CLOSE WINDOWS;
FLUSH;
SELECT count(*) FROM retained(sorted);
--= 10

-- Alerts, and windows over them.
CREATE STREAM heat (room text, degrees int, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '1 minute');
CREATE STREAM hot AS SELECT * FROM ON_CHANGE(heat PARTITION BY room, degrees > 30);
CREATE STREAM hot_in_order AS
  SELECT h.* FROM ON_CHANGE(heat PARTITION BY room, 600 / degrees < 20, order => ts) h;
CREATE STREAM hot_hours AS
  SELECT window_start, count(*) FROM TUMBLE(hot_in_order, ts, INTERVAL '1 hour') GROUP BY 1;
CREATE STREAM quiet AS SELECT * FROM ON_SILENCE(heat PARTITION BY room, ts, INTERVAL '5 minutes');
CREATE STREAM quiet_hours AS
  SELECT window_start, count(*)
  FROM TUMBLE(ON_SILENCE(heat PARTITION BY room, ts, '5 minutes'), silent_at, '1 hour') GROUP BY 1;
INSERT INTO heat VALUES ('a', 35, '2025-01-01 10:00:30'), ('a', 36, '2025-01-01 10:00:00'),
  ('b', 20, '2025-01-01 10:01'), ('a', NULL, '2025-01-01 10:02'), ('a', 31, '2025-01-01 10:07'),
  ('a', 0, '2025-01-01 10:07:30'), ('b', 40, '2025-01-01 10:03'), ('a', 32, '2025-01-01 10:08');
FLUSH;
SELECT room, degrees FROM retained(hot);
--= a,35
--= a,31
--= b,40
--= a,32
SELECT * FROM retained(hot_in_order);
--= a,36,2025-01-01 10:00:00
--= a,31,2025-01-01 10:07:00
SELECT * FROM retained(quiet);
--= b,20,2025-01-01 10:01:00,2025-01-01 10:06:00
--= a,,2025-01-01 10:02:00,2025-01-01 10:07:00
SELECT late_events, failed_events FROM weir.views WHERE name = 'hot_in_order';
--= 1,1
SELECT reason FROM retained(weir.rejected) WHERE topic = 'quiet';
--= the row is late: the watermark of ts had reached 2025-01-01 10:06:30
ALTER STREAM heat CLOSE WINDOWS;
FLUSH;
SELECT * FROM retained(hot_hours);
--= 2025-01-01 10:00:00,2
SELECT * FROM retained(quiet_hours);
--= 2025-01-01 10:00:00,3

-- In a finite query nothing is late, and every key falls silent in the end.
SELECT degrees FROM ON_CHANGE(retained(heat) PARTITION BY room, degrees > 30, order => ts);
--= 36
--= 40
--= 31
--= 32
SELECT room, silent_at::time FROM ON_SILENCE(retained(heat) PARTITION BY room, ts, '5 minutes');
--= a,10:07:00
--= b,10:08:00
--= a,10:13:00
SELECT room, degrees FROM ON_SILENCE(retained(heat) PARTITION BY room, _arrived, '1 day');
--= b,40
--= a,32

-- RESAMPLE waits for both watermarks.
CREATE STREAM asks (k int, ts timestamptz, WATERMARK FOR ts AS ts);
CREATE STREAM levels (k bigint, x numeric, at timestamptz, WATERMARK FOR at AS at);
CREATE STREAM answers AS
  SELECT * FROM RESAMPLE(asks PARTITION BY k, levels AS l PARTITION BY l.k, ts, l.at, '10 seconds',
    line => interpolate(l.x), n => count(*), high => max(x) FILTER (WHERE x < 30),
    held => previous(x), near => nearest(x), xs => string_agg(x::text, ' '), newest => last(x, at));
CREATE STREAM answered AS
  SELECT window_start, count(*) FROM TUMBLE(answers, ts, INTERVAL '1 minute') GROUP BY 1;
INSERT INTO asks VALUES (1, '2025-01-01 00:00:06'), (2, '2025-01-01 00:00:06'),
  (1, '2025-01-01 00:00:08'), (1, '2025-01-01 00:00:12'), (1, '2025-01-01 00:01:00');
INSERT INTO levels VALUES (1, 10, '2025-01-01 00:00:00'), (1, 30, '2025-01-01 00:00:08'),
  (1, NULL, '2025-01-01 00:00:16');
FLUSH;
SELECT count(*) FROM retained(answers);
--= 0
ALTER STREAM levels ADVANCE WATERMARK TO '2025-01-01 01:00';
FLUSH;
SELECT k, line, n, high, held, near, xs FROM retained(answers);
--= 1,25,3,10,10,30,10 30
--= 2,,0,,,,
--= 1,30,3,10,30,30,10 30
--= 1,,2,,30,30,30
ALTER STREAM asks CLOSE WINDOWS;
FLUSH;
SELECT count FROM retained(answered) ORDER BY window_start;
--= 4
--= 1
SELECT k, n FROM RESAMPLE(retained(asks), retained(asks), ts, ts, '0', n => count(*)) WHERE k = 2;
--= 2,2

-- More rows than a batch holds.
CREATE CTABLE digits (d int PRIMARY KEY);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE CTABLE seconds (i int PRIMARY KEY, ts timestamp);
INSERT INTO seconds SELECT i, timestamp '2025-01-01' + i * 7919 % 10000 * INTERVAL '1 second'
  FROM (SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS i FROM digits a, digits b, digits c, digits e) n;
SELECT count(*), sum(n) FROM RESAMPLE(seconds, seconds, ts, ts, '2 seconds', n => count(i));
--= 10000,49994
SELECT count(*) FROM ON_SILENCE(seconds PARTITION BY i, ts, '1 day');
--= 10000
SELECT count(*) FROM ON_CHANGE(seconds, extract(second FROM ts) % 2 = 0, order => ts);
--= 5000
SELECT count(DISTINCT i) FROM BSORT(seconds PARTITION BY i % 3, ts, 3000);
--= 10000

-- Refusals.
SELECT * FROM BSORT(numbers, n);
--! 42601 write this as BSORT(
SELECT * FROM BSORT(numbers, n, -1);
--! 22023 the slack must be from 0
SELECT * FROM BSORT(numbers, n, 2, timeuot => '1 second');
--! 42601 did you mean "timeout"?
SELECT * FROM BSORT(numbers, n, 2, timeout => '1 month');
--! 22023 cannot be in months
SELECT * FROM BSORT(seconds, ts, 2) EMIT CHANGES;
--! 0A000 BSORT takes a stream
SELECT * FROM ON_CHANGE(heat PARTITION BY room, degrees, degrees > 1);
--! 42601 several keys stand in parentheses
SELECT * FROM ON_CHANGE(heat, degrees);
--! 42804 boolean
SELECT * FROM ON_CHANGE(heat, max(degrees) > 1);
--! 42803 not allowed in ON_CHANGE
SELECT * FROM ON_CHANGE(heat, degrees > 1, order => _arrived);
--! 0A000 leave the order out
SELECT * FROM ON_SILENCE(heat, ts + INTERVAL '1 second', '1 minute');
--! 0A000 or _arrived to go by the clock
SELECT * FROM ON_SILENCE(heat, degrees, '1 minute');
--! 42804 needs a timestamp
SELECT * FROM ON_SILENCE(heat, ts, '0');
--! 22023 more than zero
SELECT * FROM RESAMPLE(asks PARTITION BY k, levels, ts, at, '1 second', n => count(*));
--! 42601 equally many PARTITION BY keys
SELECT * FROM RESAMPLE(asks, levels, ts, at, '1 second');
--! 42601 needs a result
SELECT * FROM RESAMPLE(asks, levels, ts, at, '1 second', v => interpolat(x));
--! 42883 did you mean "interpolate"?
SELECT * FROM RESAMPLE(asks, levels, ts, at, '1 second', v => interpolate(at));
--! 42883 takes a number
SELECT * FROM RESAMPLE(asks, levels, ts, at, '1 second', v => previous(x) OVER ());
--! 42883 takes one argument
SELECT * FROM ON_CHANGE(retained(heat PARTITION BY room), degrees > 30);
--! 42601 takes the name of one stream
SELECT * FROM RESAMPLE(asks, levels, ts, at, '1 second', k => max(k));
--! 42701 choose another name
