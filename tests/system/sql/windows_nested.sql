-- Windows over the windows of a subquery or a plain view, which lag by as much as those are long.
CREATE STREAM s (v int, ts timestamptz, WATERMARK FOR ts AS ts);
CREATE VIEW hops AS
  SELECT sum(v) AS v, window_start AS ts FROM HOP(s, ts, INTERVAL '5 s', INTERVAL '15 s')
  GROUP BY window_start, window_end;
CREATE STREAM totals AS
  SELECT window_start, sum(v) AS v FROM TUMBLE(hops, ts, INTERVAL '10 s') GROUP BY window_start;
CREATE STREAM tops AS
  SELECT window_start, v FROM (
    SELECT *, row_number() OVER (PARTITION BY window_end ORDER BY v DESC) AS place
    FROM TUMBLE(hops, ts, INTERVAL '10 s')) ranked
  WHERE place = 1;
INSERT INTO s VALUES (1, '2024-01-01 00:00:11');
INSERT INTO s VALUES (2, '2024-01-01 00:00:16');
INSERT INTO s VALUES (4, '2024-01-01 00:00:21');
ALTER STREAM s CLOSE WINDOWS;
FLUSH;
SELECT extract(second FROM window_start)::int, v FROM retained(totals);
--= 0,4
--= 10,13
--= 20,4
SELECT extract(second FROM window_start)::int, v FROM retained(tops);
--= 0,3
--= 10,7
--= 20,4
SELECT count(*) FROM retained(weir.rejected);
--= 0

-- The start of a session is no event time.
CREATE STREAM never AS
  SELECT count(*) FROM TUMBLE((
    SELECT window_start AS ts FROM SESSION(s, ts, INTERVAL '5 s') GROUP BY window_start, window_end),
    ts, INTERVAL '10 s')
  GROUP BY window_start;
--! 42P16 would never close

-- In a CTable the windows beneath grow, and sessions cannot take a row back.
CREATE CTABLE changing AS
  SELECT window_start, count(*) FROM SESSION(hops, ts, INTERVAL '10 s')
  GROUP BY window_start, window_end;
--! 0A000 make the source a stream view

-- A refusal names what lost the event time, or what changes, on either side of a union.
CREATE STREAM never AS
  SELECT count(*) FROM TUMBLE((SELECT DISTINCT v, ts FROM s), ts, INTERVAL '10 s') GROUP BY window_start;
--! 42P16 which DISTINCT
CREATE STREAM never AS SELECT v FROM s UNION ALL SELECT max(v) FROM s;
--! 42P16 this aggregate changes
