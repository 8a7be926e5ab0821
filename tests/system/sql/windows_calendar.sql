-- Zones, months and CUMULATE. Chicago's clocks changed on 9 March and 2 November 2025.
CREATE STREAM s (n int, ts timestamptz, WATERMARK FOR ts AS ts);
CREATE STREAM days AS
  SELECT window_start, window_end, sum(n) AS n
  FROM TUMBLE(s, ts, INTERVAL '1 day', zone => 'America/Chicago') GROUP BY 1, 2;
CREATE STREAM months AS
  SELECT window_start, window_end, sum(n) AS n
  FROM TUMBLE(days, window_start, INTERVAL '1 month', zone => 'America/Chicago') GROUP BY 1, 2;
CREATE STREAM hours_so_far AS
  SELECT window_start, window_end, sum(n) AS n
  FROM CUMULATE(s, ts, INTERVAL '1 hour', INTERVAL '1 day', zone => 'America/Chicago') GROUP BY 1, 2;
CREATE CTABLE month_so_far AS
  SELECT window_start, window_end, sum(n) AS n
  FROM CUMULATE(s, ts, INTERVAL '1 day', INTERVAL '1 month') GROUP BY 1, 2;
CREATE STREAM quarters AS
  SELECT window_start, sum(n) AS n FROM HOP(s, ts, INTERVAL '3 months', INTERVAL '6 months') GROUP BY 1;

INSERT INTO s VALUES (1, '2025-03-09 00:00-06'), (2, '2025-03-09 23:59-05'), (4, '2025-03-10 00:00-05'),
  (8, '2025-11-02 00:00-05'), (16, '2025-11-02 01:30-05'), (32, '2025-11-02 01:30-06');
FLUSH;
ALTER STREAM s CLOSE WINDOWS;
FLUSH;
SELECT window_start, extract(epoch FROM window_end - window_start)::int / 3600, n FROM retained(days);
--= 2025-03-09 06:00:00+00,23,3
--= 2025-03-10 05:00:00+00,24,4
--= 2025-11-02 05:00:00+00,25,56
SELECT * FROM retained(months);
--= 2025-03-01 06:00:00+00,2025-04-01 05:00:00+00,7
--= 2025-11-01 05:00:00+00,2025-12-01 06:00:00+00,56
SELECT window_start, count(*), min(n), max(n) FROM retained(hours_so_far) GROUP BY 1;
--= 2025-03-09 06:00:00+00,23,1,3
--= 2025-03-10 05:00:00+00,24,4,4
--= 2025-11-02 05:00:00+00,25,8,56
SELECT window_start, count(*), min(n), max(window_end) FROM month_so_far GROUP BY 1;
--= 2025-03-01 00:00:00+00,23,1,2025-04-01 00:00:00+00
--= 2025-11-01 00:00:00+00,29,56,2025-12-01 00:00:00+00
SELECT window_start::date, n FROM retained(quarters);
--= 2024-10-01,7
--= 2025-01-01,7
--= 2025-07-01,56
--= 2025-10-01,56

-- Hours keep their length, and longer windows follow the clock, which skips 02:00 in March.
SELECT window_start, n FROM TUMBLE(retained(s), ts, INTERVAL '1 hour', zone => 'Asia/Kolkata') WHERE n >= 16;
--= 2025-11-02 06:30:00+00,16
--= 2025-11-02 07:30:00+00,32
SELECT window_start, window_end, sum(n)
  FROM TUMBLE(retained(s), ts, INTERVAL '90 minutes', zone => 'America/Chicago') WHERE n >= 8 GROUP BY 1, 2;
--= 2025-11-02 05:00:00+00,2025-11-02 06:30:00+00,8
--= 2025-11-02 06:30:00+00,2025-11-02 09:00:00+00,48
SELECT window_start, window_end
  FROM TUMBLE((SELECT timestamptz '2025-03-09 03:00-05' AS ts) AS t, ts, INTERVAL '144 minutes', zone => 'America/Chicago');
--= 2025-03-09 08:00:00+00,2025-03-09 09:48:00+00
SELECT window_start, window_end FROM TUMBLE((SELECT timestamp '1969-02-28' AS ts) AS t, ts, INTERVAL '1 year');
--= 1969-01-01 00:00:00,1970-01-01 00:00:00
SELECT window_start::date, count(*) FROM CUMULATE(retained(s), ts, INTERVAL '6 months', INTERVAL '1 year') GROUP BY 1;
--= 2025-01-01,9

SELECT 1 FROM TUMBLE(s, ts, INTERVAL '1 day', zone => 'America/Chicgo');
--! 22023 Chicgo
SELECT 1 FROM TUMBLE((SELECT ts::timestamp FROM s) AS t, ts, INTERVAL '1 day', zone => 'UTC');
--! 42804 timestamptz
SELECT 1 FROM HOP(s, ts, INTERVAL '1 day', INTERVAL '1 month');
--! 22023 both lengths in months
SELECT 1 FROM CUMULATE(s, ts, INTERVAL '7 hours', INTERVAL '1 day');
--! 22023 whole number of steps
SELECT count(*) FROM CUMULATE(s, ts, INTERVAL '1 hour', INTERVAL '1 day') GROUP BY window_start;
--! 0A000 window_end
