-- Windows over numbers, counts of rows and arrival, on a stream with no watermark.
CREATE STREAM s (k text, seq int, km numeric(6, 2));
CREATE STREAM strict AS
  SELECT k, window_start, window_end, count(*) AS n FROM TUMBLE(s, seq, 10) GROUP BY 1, 2, 3;
CREATE STREAM patient AS
  SELECT k, window_start, count(*) AS n FROM TUMBLE(s, seq, 10, slack => 1) GROUP BY 1, 2;
CREATE STREAM stretches AS
  SELECT window_start, window_end, count(*) AS n FROM HOP(s, km, 0.5, 1.0, slack => 9) GROUP BY 1, 2;
CREATE STREAM pairs AS
  SELECT k, window_start, window_end, sum(seq) FROM TUMBLE(s PARTITION BY k, rows => 2) GROUP BY 1, 2, 3;
CREATE CTABLE sliding AS
  SELECT k, window_start, sum(seq)
  FROM HOP(s PARTITION BY k, rows => 3, advance => 2) GROUP BY 1, 2;
CREATE STREAM copied AS SELECT k FROM s;
CREATE STREAM arrivals AS
  SELECT k, count(*) AS n FROM TUMBLE(copied, _arrived, INTERVAL '36600 days') GROUP BY k, window_end;
FLUSH;

INSERT INTO s VALUES ('a', 1, -0.25), ('a', 12, 0.5), ('b', 3, 0.49), ('a', 2, NULL), ('a', 13, 'NaN'), ('a', 4, 0);
FLUSH;
SELECT * FROM retained(strict);
--= a,0,10,1
SELECT * FROM retained(patient);
--= a,0,2
SELECT name, late_events FROM weir.views WHERE name IN ('strict', 'patient');
--= strict,2
--= patient,1
SELECT reason FROM retained(weir.rejected) WHERE topic = 'patient';
--= "the row is late: its group had gone past its window's end, 10"
SELECT * FROM retained(pairs);
--= a,1,3,13
--= a,3,5,15
SELECT * FROM sliding;
--= a,1,15
--= a,3,19
--= a,5,4
--= b,1,3
SELECT * FROM retained(arrivals);

ALTER STREAM s CLOSE WINDOWS;
FLUSH;
SELECT * FROM retained(strict);
--= a,0,10,1
--= a,10,20,2
--= b,0,10,1
SELECT * FROM retained(stretches);
--= -1.0,0.0,1
--= -0.5,0.5,3
--= 0.0,1.0,3
--= 0.5,1.5,1
SELECT count(*) FROM retained(pairs);
--= 4
SELECT * FROM retained(arrivals);
--= a,5
--= b,1

-- A finite query has every window, and needs no GROUP BY.
SELECT window_start, count(*) FROM TUMBLE(retained(s), seq, 10, slack => 0) GROUP BY 1;
--= 0,4
--= 10,2
SELECT seq, window_start FROM TUMBLE(retained(s), rows => 4) WHERE k = 'a';
--= 1,1
--= 12,1
--= 2,1
--= 13,5
--= 4,5
SELECT column1, window_start, window_end FROM TUMBLE((VALUES (0.3::float8), (0.7), (-0.05)) AS t, column1, 0.1);
--= 0.3,0.3,0.4
--= 0.7,0.7,0.8
--= -0.05,-0.1,0

SELECT 1 FROM TUMBLE(s, seq, 0.5);
--! 22023 whole number
SELECT 1 FROM TUMBLE(s, k, 5);
--! 42804 or a number
SELECT 1 FROM TUMBLE(s, seq, 5, slack => -1);
--! 22023 from 0 up
SELECT 1 FROM HOP(s, rows => 5);
--! 42601 advance => slide
SELECT 1 FROM TUMBLE(s, rows => 5, slack => 1);
--! 42601 takes no argument "slack"
SELECT * FROM TUMBLE(s, seq, 5, timeout => INTERVAL '1 second');
--! 0A000 GROUP BY
SELECT count(*) FROM TUMBLE(s PARTITION BY k, rows => 5) GROUP BY window_start;
--! 0A000 PARTITION BY
CREATE STREAM unmarked (ts timestamp);
SELECT count(*) FROM TUMBLE(unmarked, ts, INTERVAL '1 hour', timeout => INTERVAL '1 second') GROUP BY window_start;
--! 42P16 add slack
