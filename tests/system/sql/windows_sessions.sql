-- Sessions: closed in a stream, growing in a CTable, and in a finite query.
CREATE STREAM s (k text, n int, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '30 seconds');
CREATE STREAM closed AS
  SELECT k, window_start, window_end, sum(n) AS n FROM SESSION(s, ts, INTERVAL '10 seconds')
  GROUP BY k, window_start, window_end;
CREATE CTABLE growing AS
  SELECT k, window_start, window_end, sum(n) AS n, count(DISTINCT n % 2) AS kinds
  FROM SESSION(s, ts, INTERVAL '10 seconds') GROUP BY k, window_start, window_end;
CREATE STREAM per_minute AS
  SELECT window_start, count(*) FROM TUMBLE(closed, window_end, INTERVAL '1 minute') GROUP BY 1;

-- Rows a whole gap apart are in different sessions.
INSERT INTO s VALUES ('a', 1, '2025-01-01 00:00:05'), ('a', 2, '2025-01-01 00:00:15'),
  (NULL, 4, '2025-01-01 00:00:06'), ('a', 0, NULL);
FLUSH;
SELECT k, window_start::time, window_end::time, n FROM growing;
--= a,00:00:05,00:00:15,1
--= a,00:00:15,00:00:25,2
--= ,00:00:06,00:00:16,4

-- One row joins two sessions, and another moves the start.
INSERT INTO s VALUES ('a', 8, '2025-01-01 00:00:10'), ('a', 16, '2025-01-01 00:00:00');
FLUSH;
SELECT k, window_start::time, window_end::time, n, kinds FROM growing;
--= a,00:00:00,00:00:25,27,2
--= ,00:00:06,00:00:16,4,1
SELECT * FROM retained(closed);

INSERT INTO s VALUES ('b', 32, '2025-01-01 00:00:55'), ('a', 64, '2025-01-01 00:00:12');
FLUSH;
SELECT k, window_start::time, window_end::time, n FROM retained(closed);
--= ,00:00:06,00:00:16,4
--= a,00:00:00,00:00:25,27
SELECT late_events FROM weir.views WHERE name = 'closed';
--= 1

ALTER STREAM s CLOSE WINDOWS;
FLUSH;
SELECT * FROM retained(per_minute);
--= 2025-01-01 00:00:00,2
--= 2025-01-01 00:01:00,1
SELECT k, window_end - window_start, sum(n) FROM SESSION(retained(s), ts, INTERVAL '10 seconds')
  WHERE n > 0 GROUP BY k, window_start, window_end HAVING window_start < '2025-01-01 00:00:30';
--= a,00:00:25,91
--= ,00:00:10,4

-- More sessions than fit in a batch, from rows in no order.
CREATE CTABLE digits (d int PRIMARY KEY);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE CTABLE times (ts timestamp PRIMARY KEY);
INSERT INTO times
  SELECT timestamp '2025-01-01' + (a.d + 10 * b.d + 100 * c.d + 1000 * e.d) * 7919 % 10000 * INTERVAL '1 second'
  FROM digits a, digits b, digits c, digits e;
SELECT count(*), sum(n)
  FROM (SELECT count(*) AS n FROM SESSION(times, ts, INTERVAL '1 second') GROUP BY window_start) AS sessions;
--= 10000,10000
SELECT count(*) FROM SESSION(times, ts, INTERVAL '2 seconds') GROUP BY window_start;
--= 10000

SELECT * FROM SESSION(s, ts, INTERVAL '10 seconds');
--! 0A000 GROUP BY window_start
SELECT 1 FROM SESSION(s PARTITION BY k, ts, INTERVAL '10 seconds') GROUP BY k, window_start;
--! 42601 other columns of GROUP BY
SELECT 1 FROM SESSION(s, ts, INTERVAL '1 month') GROUP BY window_start;
--! 22023 months
SELECT 1 FROM SESSION(s, ts, INTERVAL '1 hour', zone => 'UTC') GROUP BY window_start;
--! 42601 takes no argument "zone"
CREATE CTABLE again AS SELECT window_start FROM SESSION(growing, window_end, INTERVAL '1 hour') GROUP BY 1;
--! 0A000 in a stream
SELECT 1 FROM sesion(s, ts, INTERVAL '1 hour');
--! 42883 did you mean "session"
