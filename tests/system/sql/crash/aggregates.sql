-- Sums of squares, sets of numbers, sketches and values kept in order.
CREATE STREAM ticks (k int, n int, price numeric, f float8, note text, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '1 minute');
CREATE CTABLE latest (n int PRIMARY KEY, k int, price numeric, note text);
CREATE CTABLE totals AS SELECT k, stddev(price), variance(f), count(DISTINCT n) FILTER (WHERE f > 0), first(note, ts), last(price, ts), median(n) FROM ticks GROUP BY k;
CREATE CTABLE sketch AS SELECT k, approx_count_distinct(x) FROM ticks, generate_series(n * 300, n * 300 + 400) x GROUP BY k;
CREATE STREAM hops AS SELECT window_end, var_pop(n), count(DISTINCT n), string_agg(note, ',' ORDER BY ts), last(note, ts), percentile_disc(0.9) WITHIN GROUP (ORDER BY price) FROM HOP(ticks, ts, INTERVAL '1 minute', INTERVAL '3 minutes') GROUP BY window_start, window_end;
CREATE CTABLE kept AS SELECT k, stddev_pop(price), count(DISTINCT n / 2), approx_count_distinct(note), first(note, price), jsonb_agg(note ORDER BY n), median(price) FROM latest GROUP BY k;
INSERT INTO ticks VALUES (1, 1, 1.5, 0.1, 'the first of all notes', '2025-01-01 00:00'), (2, 2, 20, -1e9, NULL, '2025-01-01 00:00:30');
INSERT INTO latest VALUES (1, 1, 2.5, 'a'), (2, 1, 1, 'a note of some length'), (3, 1, 7.25, NULL), (4, 2, 0, 'b');
INSERT INTO ticks VALUES (1, 2, 2.25, 3, 'second', '2025-01-01 00:01:10'), (1, 1, NULL, 1e-5, 'third', '2025-01-01 00:01');
DELETE FROM latest WHERE n = 2;
INSERT INTO ticks VALUES (1, 4, 9, 7, 'fourth', '2025-01-01 00:02:30'), (2, 2, 21.5, 2, 'fifth', '2025-01-01 00:03');
UPDATE latest SET k = 1, price = 3 WHERE n = 4;
INSERT INTO ticks VALUES (1, 9, 4, 2, 'sixth', '2025-01-01 00:04');
ALTER STREAM ticks ADVANCE WATERMARK TO '2025-01-01 01:00';
