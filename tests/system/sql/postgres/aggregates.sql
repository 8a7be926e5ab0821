CREATE TABLE r (id int PRIMARY KEY, k int, i int, big bigint, n numeric, f float8, s text, iv interval);
INSERT INTO r VALUES (1, 1, 3, 9000000000000000000, 1.5, 0.25, 'pear', '1 day'),
  (2, 1, -7, 8999999999999999000, 100.125, 1e9, 'an apple, rather long', '3 hours'),
  (3, 1, 3, 8000000000000000000, -0.001, -2.5, 'pear', '1 month'), (4, 2, 5, 1, 2.50, 4, '', NULL),
  (5, 3, NULL, NULL, NULL, NULL, NULL, NULL), (6, 4, 1, 2, 0.00001, 1e9, 'b', '0'),
  (7, 4, 1, -2, 0.00003, 1000000001, NULL, '-1 min'), (8, 5, 2000000000, 7, 'NaN', 'Infinity', 'é', NULL),
  (9, 5, -2000000000, 7, 1, 1, 'z', NULL);

-- Spread.
SELECT k, variance(i), var_pop(i), stddev(i), stddev_pop(i), var_samp(big), stddev_samp(big) FROM r GROUP BY k;
SELECT k, variance(n), var_pop(n), stddev(n), stddev_pop(n) FROM r GROUP BY k;
SELECT k, variance(f)::real, var_pop(f)::real, stddev(f)::real, stddev_pop(f::real)::real FROM r GROUP BY k;
SELECT stddev(DISTINCT i) FILTER (WHERE k < 5), variance(n) FILTER (WHERE k < 5), var_pop(i) FILTER (WHERE false) FROM r;
SELECT stddev(s) FROM r;

-- Counts.
SELECT k, count(DISTINCT i), count(DISTINCT big) FILTER (WHERE id > 1), count(DISTINCT s) FROM r GROUP BY k;
SELECT count(DISTINCT x / 3), count(DISTINCT x * 1000) FILTER (WHERE x % 2 = 0) FROM generate_series(-9000, 9000) x;

-- Joined.
SELECT k, string_agg(s, ', ' ORDER BY id DESC), string_agg(DISTINCT s, '' ORDER BY s) FROM r GROUP BY k;
SELECT string_agg(id::text, s ORDER BY n DESC NULLS LAST, id), string_agg(id::text, NULL ORDER BY f, iv, id) FROM r;
SELECT string_agg(id::text, '-' ORDER BY s DESC, big NULLS FIRST, id) FILTER (WHERE id <> 4) FROM r;
SELECT string_agg(id::text, '-' ORDER BY iv NULLS FIRST, -n, id), string_agg(s::bytea, '\x00' ORDER BY id) FROM r;
SELECT k, jsonb_agg(s ORDER BY id), jsonb_agg(DISTINCT i), jsonb_agg(n ORDER BY n DESC) FROM r GROUP BY k;
SELECT jsonb_agg(i), string_agg(s, ',') FROM r WHERE id < 0;
SELECT string_agg(DISTINCT s, ',' ORDER BY id) FROM r;
SELECT string_agg(i, ',') FROM r;
SELECT sum(i ORDER BY s) FROM r;
SELECT lower(s ORDER BY s) FROM r;

-- Percentiles.
SELECT k, percentile_cont(0.5) WITHIN GROUP (ORDER BY i), percentile_cont(0.3) WITHIN GROUP (ORDER BY n DESC),
  percentile_disc(0.5) WITHIN GROUP (ORDER BY s), percentile_cont(0.75) WITHIN GROUP (ORDER BY iv) FROM r GROUP BY k;
SELECT percentile_disc(0) WITHIN GROUP (ORDER BY big), percentile_disc(1) WITHIN GROUP (ORDER BY big),
  percentile_disc(0.25) WITHIN GROUP (ORDER BY big DESC) FILTER (WHERE k > 1),
  percentile_cont(NULL::float8) WITHIN GROUP (ORDER BY f) FROM r;
SELECT percentile_cont(1.5) WITHIN GROUP (ORDER BY i) FROM r;
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY s) FROM r;

-- Over frames.
SELECT id, stddev(i) OVER w, var_pop(n) OVER w, variance(f) OVER (PARTITION BY k)::real AS whole FROM r
  WINDOW w AS (ORDER BY id ROWS 2 PRECEDING);
SELECT id, string_agg(s, ',') OVER (ORDER BY id ROWS 2 PRECEDING), jsonb_agg(i) OVER (PARTITION BY k ORDER BY id) FROM r;
