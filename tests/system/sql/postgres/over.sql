CREATE TABLE r (id int PRIMARY KEY, k text, n int, d numeric, f float8, day date, at timestamp, t time, span interval, note text);
INSERT INTO r VALUES
  (1, 'a', 1, 1.5, 0.1, '2024-01-31', '2024-01-31 10:00', '01:00', '1 hour', 'the first of the long notes'),
  (2, 'a', 1, 1.50, 0.2, '2024-02-29', '2024-02-29 10:00', '02:00', '1 day', 'b'),
  (3, 'a', 3, 2.25, 0.7, '2024-03-01', '2024-03-01 09:00', '02:30', '25 hours', NULL),
  (4, 'a', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'd'),
  (5, 'a', 7, -4, 'NaN', 'infinity', 'infinity', '23:30', '1 month', 'the second of the long notes'),
  (6, 'b', 2147483647, 'NaN', 'Infinity', '2024-03-01', '2024-03-01 09:00', '00:10', '-1 hour', 'f'),
  (7, 'b', -2, 0.0000001, '-Infinity', '-infinity', '-infinity', '00:20', '0', 'g'),
  (8, NULL, 4, 0.0000002, -0.0, '2023-12-31', '2023-12-31', '12:00', '30 days', 'h'),
  (9, NULL, NULL, 1e20, 0, '2024-01-01', '2024-01-01', '12:00', '2 hours', 'i');

-- Numbering.
SELECT id, rank() OVER w, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w FROM r WINDOW w AS (PARTITION BY k ORDER BY n);
SELECT id, row_number() OVER w, ntile(4) OVER w, ntile(20) OVER w, ntile(NULL) OVER w FROM r WINDOW w AS (ORDER BY n DESC NULLS LAST, id);
SELECT id, rank() OVER (ORDER BY d), rank() OVER (ORDER BY f DESC), rank() OVER (ORDER BY note), rank() OVER (ORDER BY span), rank() OVER (ORDER BY n > 1 NULLS FIRST), rank() OVER () FROM r;
SELECT id FROM r ORDER BY rank() OVER (ORDER BY n DESC), id;
SELECT DISTINCT k, count(*) OVER (PARTITION BY k) FROM r;
SELECT count(*) OVER (), row_number() OVER ();
SELECT sum(n) OVER () FROM r WHERE false;

-- Values of other rows.
SELECT id, lag(note) OVER w, lead(note, 2, 'none') OVER w, lag(n, -1, 0.5) OVER w, lag(n, 0) OVER w, lag(n, NULL) OVER w, lead(n, 3, id) OVER w FROM r WINDOW w AS (PARTITION BY k ORDER BY id);
SELECT id, first_value(note) OVER w, last_value(note) OVER w, nth_value(note, 2) OVER w FROM r WINDOW w AS (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING);
SELECT id, last_value(n) OVER (ORDER BY n), id - lag(id) OVER (ORDER BY id) AS gap FROM r;

-- Frames.
SELECT id, sum(n) OVER w, avg(n) OVER w, count(n) OVER w, min(note) OVER w, max(d) OVER w, bool_and(n > 0) OVER w FROM r WINDOW w AS (PARTITION BY k ORDER BY n);
SELECT id, sum(d) OVER w, sum(f) OVER w, avg(f) OVER w, avg(span) OVER w, count(*) FILTER (WHERE n > 1) OVER w FROM r WINDOW w AS (ORDER BY id ROWS 2 PRECEDING);
SELECT id, string_agg(note, '/') OVER w, round(var_pop(id) OVER w, 6) FROM r WINDOW w AS (ORDER BY id DESC ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING);
SELECT id, sum(id) OVER (w ROWS BETWEEN 1 PRECEDING AND 3 PRECEDING), sum(id) OVER (w ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING), sum(id) OVER (w ROWS BETWEEN 9223372036854775807 PRECEDING AND 1 PRECEDING) FROM r WINDOW p AS (PARTITION BY k), w AS (p ORDER BY id);
SELECT id, sum(id) OVER (ORDER BY n RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING), sum(id) OVER (ORDER BY n DESC RANGE BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING), sum(id) OVER (ORDER BY n NULLS FIRST RANGE BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) FROM r;
SELECT id, sum(id) OVER (ORDER BY d RANGE 0.75 PRECEDING), sum(id) OVER (ORDER BY f RANGE BETWEEN 0.15 PRECEDING AND 1 FOLLOWING), sum(id) OVER (ORDER BY f RANGE BETWEEN 'Infinity' PRECEDING AND 'Infinity' PRECEDING), sum(id) OVER (ORDER BY d RANGE BETWEEN CURRENT ROW AND 'Infinity' FOLLOWING) FROM r;
SELECT id, sum(id) OVER (ORDER BY day RANGE '1 month' PRECEDING), sum(id) OVER (ORDER BY at DESC RANGE BETWEEN INTERVAL '23 hours' PRECEDING AND '1 month' FOLLOWING), sum(id) OVER (ORDER BY t RANGE '1 hour' PRECEDING), sum(id) OVER (ORDER BY span RANGE '1 hour' PRECEDING) FROM r;

-- After grouping.
SELECT k, sum(id), rank() OVER (ORDER BY sum(id) DESC), sum(sum(id)) OVER (ORDER BY k), lag(k) OVER (ORDER BY k) FROM r GROUP BY k HAVING count(*) > 1;
SELECT sum(count(*)) OVER () FROM r;

-- Top-N.
SELECT id, place FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY n DESC, id) AS place FROM r) q WHERE place <= 2 AND id > 1;
SELECT id FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY n) AS place FROM r) q WHERE place = 1;
SELECT id FROM (SELECT *, rank() OVER (ORDER BY n) AS place FROM r) q WHERE place = 4;
SELECT id FROM (SELECT *, rank() OVER (ORDER BY n) AS place FROM r) q WHERE 5 > place AND place BETWEEN 2 AND 9;
SELECT id FROM (SELECT *, row_number() OVER (ORDER BY id) AS place FROM r) q WHERE place < 1;
SELECT id FROM (SELECT *, row_number() OVER (ORDER BY id) AS place FROM r) q WHERE place <= 2.5 OR place = 9;
SELECT id, total FROM (SELECT *, dense_rank() OVER w AS place, count(*) OVER () AS total FROM r WINDOW w AS (ORDER BY n)) q WHERE place <= 2;
SELECT r.id, q.id FROM r LEFT JOIN (SELECT *, row_number() OVER (PARTITION BY k ORDER BY id DESC) AS place FROM r) q ON q.k = r.k AND place = 1;
SELECT r.id, q.id FROM r JOIN (SELECT *, row_number() OVER (PARTITION BY k ORDER BY id DESC) AS place FROM r) q ON q.k = r.k AND place = 1;

-- With other clauses.
SELECT id, sum((SELECT max(id) FROM r b WHERE b.k = r.k)) OVER (ORDER BY id), rank() OVER (ORDER BY n) + (SELECT count(*) FROM r) AS later FROM r;
SELECT k, rank() OVER (ORDER BY sum(id)), (SELECT count(*) FROM r b WHERE b.k = r.k) FROM r GROUP BY k;
SELECT id FROM r WHERE id IN (SELECT rank() OVER (ORDER BY n) FROM r);
SELECT rank() OVER (ORDER BY n) FROM r UNION SELECT lag(id) OVER (ORDER BY id) FROM r WHERE id > 7;
SELECT DISTINCT ON (k) k, sum(id) OVER (PARTITION BY k ORDER BY id) FROM r ORDER BY k, id DESC;

-- Mistakes.
SELECT rank() FROM r;
SELECT lower(k) OVER () FROM r;
SELECT id FROM r WHERE rank() OVER () = 1;
SELECT k FROM r GROUP BY k HAVING rank() OVER () = 1;
SELECT rank() OVER () FROM r GROUP BY 1;
SELECT sum(rank() OVER ()) FROM r;
SELECT sum(rank() OVER ()) OVER () FROM r;
SELECT k, rank() OVER (ORDER BY n) FROM r GROUP BY k;
SELECT rank() OVER w FROM r;
SELECT 1 FROM r WINDOW w AS (), w AS ();
SELECT rank() OVER (w PARTITION BY k) FROM r WINDOW w AS ();
SELECT rank() OVER (w) FROM r WINDOW w AS (ROWS CURRENT ROW);
SELECT count(DISTINCT n) OVER () FROM r;
SELECT lag() OVER () FROM r;
SELECT ntile(0) OVER () FROM r;
SELECT nth_value(n, 0) OVER () FROM r;
SELECT sum(n) OVER (ROWS 1 FOLLOWING) FROM r;
SELECT sum(n) OVER (ROWS -1 PRECEDING) FROM r;
SELECT sum(n) OVER (ROWS NULL PRECEDING) FROM r;
SELECT sum(n) OVER (RANGE 1 PRECEDING) FROM r;
SELECT sum(n) OVER (ORDER BY k RANGE 1 PRECEDING) FROM r;
SELECT sum(n) OVER (ORDER BY n RANGE 1.5 PRECEDING) FROM r;
SELECT sum(n) OVER (ORDER BY at RANGE 1 PRECEDING) FROM r;
