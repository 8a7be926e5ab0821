-- The aggregates that PostgreSQL lacks.
CREATE TABLE r (id int PRIMARY KEY, k int, at timestamp, price numeric(6,2), note text);
INSERT INTO r VALUES (1, 1, '2025-01-02', 5, 'b'), (2, 1, '2025-01-01', 7, NULL), (3, 1, NULL, 9, 'a'),
  (4, 1, '2025-01-02', 6, 'b'), (5, 2, NULL, 1, NULL);
CREATE CTABLE summary AS SELECT k, first(price, at), last(price, at), first(note, at) AS note, median(price),
  approx_count_distinct(note) AS notes, string_agg(note, '+') AS joined FROM r GROUP BY k;
FLUSH;
SELECT * FROM summary;
--= 1,7.00,6.00,,6.5,2,a+b+b
--= 2,,,,1,0,
DELETE FROM r WHERE id IN (2, 3);
FLUSH;
SELECT * FROM summary WHERE k = 1;
--= 1,5.00,6.00,b,5.5,1,b+b
SELECT approx_count_distinct(x % 700), abs(approx_count_distinct(x::text) - 50000) < 1000,
  approx_count_distinct(round(1, x % 3)) FROM generate_series(1, 50000) x;
--= 700,t,1
SELECT first(price) FROM r;
--! 42883 a value and the time
SELECT percentile_cont(price, 0.5) FROM r;
--! 42809 WITHIN GROUP
SELECT percentile_cont(k) WITHIN GROUP (ORDER BY price) FROM r;
--! 0A000 must be a constant

-- Sets keep event time, and a row whose set fails is rejected whole.
CREATE STREAM posts (words jsonb, copies int, ts timestamp, WATERMARK FOR ts AS ts);
CREATE STREAM counts AS SELECT word, count(*) FROM TUMBLE((SELECT ts, unnest(words) #>> '{}' AS word FROM posts),
  ts, INTERVAL '1 minute') GROUP BY word, window_start, window_end;
CREATE CTABLE copied AS SELECT count(*) FROM posts, generate_series(1, copies);
INSERT INTO posts VALUES ('["a", "b", "a"]', 2, '2025-01-01 00:00:01'), ('{}', 100001, '2025-01-01 00:00:02'),
  ('["c"]', 100000, '2025-01-01 00:01:00');
FLUSH;
SELECT * FROM retained(counts);
--= a,2
--= b,1
SELECT * FROM copied;
--= 100002
SELECT topic, reason FROM retained(weir.rejected);
--= counts,"unnest needs a jsonb array, not a jsonb object"
--= copied,generate_series gives more than the limit of 100000 rows for one row of a view or push query

-- Under updates and deletes.
CREATE CTABLE letters AS SELECT id, letter FROM r, string_to_table(note, NULL) letter;
CREATE CTABLE places AS SELECT id, x FROM r, generate_series(1, length(note)) x;
UPDATE r SET note = 'aab' WHERE id = 1;
DELETE FROM r WHERE id = 4;
UPDATE r SET note = 'aa' WHERE id = 1;
FLUSH;
SELECT id, letter FROM letters;
--= 1,a
--= 1,a
SELECT * FROM places;
--= 1,1
--= 1,2
SELECT * FROM generate_series(1, 9000000000000000000) LIMIT 1;
--= 1
SELECT generate_series(1, generate_series(1, 3));
--! 0A000 in a select list
SELECT * FROM r LEFT JOIN generate_series(1, k) x ON x > 1;
--! 0A000 ON true
SELECT * FROM generate_serie(1, 2);
--! 42883 generate_series
