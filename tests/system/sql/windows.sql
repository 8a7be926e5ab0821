-- Closing, lateness, and windows over windows.
CREATE STREAM s (n int, ts timestamp, WATERMARK FOR ts AS ts);
CREATE STREAM minutes AS
  SELECT window_start, window_end, sum(n) AS n FROM TUMBLE(s, ts, INTERVAL '1 minute') GROUP BY 1, 2;
CREATE STREAM pairs AS
  SELECT window_start, sum(n) AS n FROM TUMBLE(minutes, window_start, INTERVAL '2 minutes') GROUP BY 1;
CREATE STREAM hops AS
  SELECT window_end, sum(n) AS n FROM HOP(s, ts, INTERVAL '1 minute', INTERVAL '2 minutes') GROUP BY 1;
CREATE STREAM spans AS
  SELECT window_end, max(ts - window_start) FROM TUMBLE(s, ts, INTERVAL '1 minute') GROUP BY 1;
CREATE CTABLE growing WITH (allowed_lateness = '1 minute') AS
  SELECT window_start, sum(n) AS n FROM TUMBLE(s, ts, INTERVAL '1 minute') GROUP BY 1;

INSERT INTO s VALUES (1, '2025-01-01 00:00:10'), (2, '2025-01-01 00:00:59');
FLUSH;
SELECT * FROM retained(minutes);
SELECT n FROM growing;
--= 3

-- The first of these closes a minute, so the second is late for the streams only.
INSERT INTO s VALUES (4, '2025-01-01 00:01:00'), (8, '2025-01-01 00:00:30');
FLUSH;
SELECT * FROM retained(minutes);
--= 2025-01-01 00:00:00,2025-01-01 00:01:00,3
SELECT * FROM retained(spans);
--= 2025-01-01 00:01:00,00:00:59
SELECT * FROM retained(pairs);
SELECT n FROM growing ORDER BY window_start;
--= 11
--= 4
SELECT late_events FROM weir.views WHERE name = 'minutes';
--= 1

ALTER STREAM s ADVANCE WATERMARK TO '2025-01-01 00:02:00';
INSERT INTO s VALUES (16, '2025-01-01 00:00:40');
FLUSH;
SELECT * FROM retained(pairs);
--= 2025-01-01 00:00:00,7
SELECT * FROM retained(hops);
--= 2025-01-01 00:01:00,3
--= 2025-01-01 00:02:00,15
SELECT n FROM growing ORDER BY window_start;
--= 11
--= 4

-- In a finite query nothing is late.
SELECT sum(n) FROM TUMBLE(retained(s), ts, INTERVAL '1 minute') GROUP BY window_start ORDER BY window_end;
--= 27
--= 4
SELECT window_start FROM HOP(retained(s), ts, INTERVAL '1 minute', INTERVAL '2 minutes') WHERE n = 4;
--= 2025-01-01 00:00:00
--= 2025-01-01 00:01:00
SELECT window_end, count(*) FROM TUMBLE(s, ts, INTERVAL '1 minute') GROUP BY 1 SINCE START LIMIT 1;
--= 2025-01-01 00:01:00,2
