CREATE STREAM s (k int, v numeric, at timestamptz, WATERMARK FOR at AS at - INTERVAL '1 minute');
CREATE CTABLE names (k int PRIMARY KEY, name text);
INSERT INTO names VALUES (1, 'one'), (2, 'a name too long to lie inline'), (3, 'three');
CREATE STREAM hops AS
  SELECT name, window_end, count(DISTINCT v), avg(v), min(v)
  FROM HOP(s, at, INTERVAL '1 minute', INTERVAL '3 minutes') JOIN names USING (k)
  GROUP BY name, window_start, window_end;
CREATE CTABLE open_windows WITH (allowed_lateness = '2 minutes') AS
  SELECT k, window_start, sum(v) FROM TUMBLE(s, at, INTERVAL '2 minutes') GROUP BY k, window_start;
CREATE CTABLE newest AS SELECT DISTINCT ON (k) * FROM s ORDER BY k, at DESC;
CREATE CTABLE extremes AS SELECT min(v), max(v), count(name) FROM newest LEFT JOIN names USING (k);
INSERT INTO s VALUES (1, 1.5, '2024-01-01 00:00'), (2, 7, '2024-01-01 00:01');
INSERT INTO s VALUES (1, 2.25, '2024-01-01 00:03'), (4, NULL, '2024-01-01 00:02:30');
UPDATE names SET name = 'uno' WHERE k = 1;
INSERT INTO s VALUES (1, 2.25, '2024-01-01 00:00:30'), (3, -1, '2024-01-01 00:04');
DELETE FROM names WHERE k = 2;
INSERT INTO s VALUES (2, 3, '2024-01-01 00:07'), (3, 9, '2024-01-01 00:01');
ALTER STREAM s CLOSE WINDOWS;
