-- Window functions over a stream, in each of the ways that they can run.
CREATE STREAM s (k text, n int, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '2 seconds');
CREATE STREAM running AS
  SELECT n, sum(n) OVER (PARTITION BY k ORDER BY ts), lag(n) OVER (ORDER BY ts, n) FROM s;
CREATE STREAM ahead AS SELECT n, lead(n) OVER (PARTITION BY k ORDER BY ts) FROM s;
CREATE STREAM arrivals AS
  SELECT n, row_number() OVER (PARTITION BY k), count(*) OVER (ORDER BY _arrived) FROM s;
CREATE STREAM firsts AS
  SELECT k, n FROM (SELECT *, row_number() OVER (PARTITION BY k) AS place FROM s) q WHERE place = 1;
CREATE STREAM highest AS
  SELECT window_end, n FROM (SELECT *, rank() OVER (PARTITION BY window_end ORDER BY n DESC) AS place
                             FROM TUMBLE(s, ts, INTERVAL '10 seconds')) q
  WHERE place = 1;
CREATE STREAM hottest AS
  SELECT k, window_end, total FROM (
    SELECT k, window_end, sum(n) AS total,
           row_number() OVER (PARTITION BY window_start, window_end ORDER BY sum(n) DESC) AS place
    FROM HOP(s, ts, INTERVAL '10 seconds', INTERVAL '20 seconds') GROUP BY k, window_start, window_end) q
  WHERE place = 1;
CREATE STREAM gaps AS
  SELECT window_end, max(gap) FROM TUMBLE((SELECT ts, ts - lag(ts) OVER (ORDER BY ts) AS gap FROM s), ts,
                                          INTERVAL '10 seconds')
  GROUP BY window_end;
CREATE STREAM rises AS SELECT n - lag(n) OVER (ORDER BY window_end) AS rise FROM highest;
CREATE CTABLE best AS
  SELECT k, n, place FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY n DESC) AS place FROM s) q
  WHERE place <= 2;
CREATE CTABLE newest PRIMARY KEY (k) AS
  SELECT * FROM (SELECT k, n, row_number() OVER (PARTITION BY k ORDER BY ts DESC) AS age FROM s) q
  WHERE age = 1;
CREATE CTABLE shares AS SELECT n, 100 * n / sum(n) OVER (PARTITION BY k) AS percent FROM s;
CREATE CTABLE runner_up AS SELECT k, sum(n) FROM s GROUP BY k ORDER BY 2 DESC LIMIT 1 OFFSET 1;

INSERT INTO s VALUES ('a', 2, '2025-01-01 00:00:02'), ('a', 1, '2025-01-01 00:00:01'),
  ('b', 5, '2025-01-01 00:00:02'), ('a', 3, '2025-01-01 00:00:04');
FLUSH;
SELECT * FROM retained(running);
--= 1,1,
SELECT * FROM retained(arrivals);
--= 2,1,1
--= 1,2,2
--= 5,1,3
--= 3,3,4
SELECT * FROM runner_up;
--= b,5

-- The watermark reaches the end of the first window, so the second of these is late.
INSERT INTO s VALUES ('b', 4, '2025-01-01 00:00:12'), ('b', 9, '2025-01-01 00:00:03');
FLUSH;
SELECT * FROM retained(running);
--= 1,1,
--= 2,3,1
--= 5,5,2
--= 3,6,5
SELECT * FROM retained(ahead);
--= 1,2
--= 2,3
SELECT * FROM retained(highest);
--= 2025-01-01 00:00:10,5
SELECT * FROM retained(hottest);
--= a,2025-01-01 00:00:10,6
SELECT * FROM retained(gaps);
--= 2025-01-01 00:00:10,00:00:02
SELECT * FROM retained(firsts);
--= a,2
--= b,5
SELECT name, late_events FROM weir.views WHERE name IN ('running', 'highest', 'best', 'arrivals');
--= running,1
--= highest,1
--= best,0
--= arrivals,0
SELECT * FROM best;
--= a,3,1
--= a,2,2
--= b,9,1
--= b,5,2
SELECT * FROM newest;
--= a,3,1
--= b,4,1
SELECT * FROM shares WHERE n > 3;
--= 4,22
--= 5,27
--= 9,50
SELECT * FROM runner_up;
--= a,6

ALTER STREAM s CLOSE WINDOWS;
FLUSH;
SELECT * FROM retained(running) WHERE n = 4;
--= 4,9,3
SELECT * FROM retained(rises) WHERE rise IS NOT NULL;
--= -1

-- Views of a CTable. A row whose result fails is left out until it has one again.
CREATE CTABLE scores (id int PRIMARY KEY, score real);
CREATE CTABLE podium AS SELECT * FROM scores ORDER BY score DESC LIMIT 2;
CREATE CTABLE pairs AS SELECT id, sum(score) OVER (ORDER BY id ROWS 1 PRECEDING) FROM scores;
INSERT INTO scores VALUES (1, 1), (2, 3e38), (3, 2e38), (4, -2e38);
FLUSH;
SELECT id FROM pairs;
--= 1
--= 2
--= 4
UPDATE scores SET score = 0 WHERE id = 2;
FLUSH;
SELECT id FROM podium;
--= 1
--= 3
SELECT count(*) FROM pairs;
--= 4

CREATE STREAM bad AS SELECT sum(n) OVER (PARTITION BY k) FROM s;
--! 42P16 would wait for rows without end
CREATE STREAM bad AS SELECT rank() OVER (ORDER BY n) FROM s;
--! 42P16 a later event can change earlier results
SELECT lag(n) OVER (ORDER BY ts DESC) FROM s;
--! 0A000 add EMIT CHANGES
CREATE STREAM bad AS SELECT n FROM s ORDER BY n LIMIT 1;
--! 0A000 a view cannot have ORDER BY
SELECT lag(id, id) OVER () FROM scores;
--! 0A000 must be a constant
SELECT row_numbr() OVER () FROM scores;
--! 42809 did you mean "row_number"
