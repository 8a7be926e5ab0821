CREATE TABLE edges (source int, target int, PRIMARY KEY (source, target));
INSERT INTO edges VALUES (1, 2), (1, 3), (2, 4), (3, 4), (4, 1), (5, 6), (6, 7);
CREATE TABLE staff (id int PRIMARY KEY, boss int, name text);
INSERT INTO staff VALUES (1, NULL, 'Ada Augusta King'), (2, 1, 'Bo'), (3, 1, 'Cy'), (4, 3, 'Di'), (5, NULL, 'Ed');

WITH RECURSIVE t (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM t WHERE n < 5000) SELECT count(*), sum(n) FROM t;
WITH RECURSIVE t AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM t) SELECT n FROM t LIMIT 3 OFFSET 20;
WITH RECURSIVE t AS (SELECT 1 AS n WHERE false UNION ALL SELECT n + 1 FROM t) SELECT * FROM t;
-- Rounds of more than a batch.
WITH RECURSIVE t (n, depth) AS (SELECT 1, 0 UNION ALL SELECT n * 30 + g, depth + 1 FROM t, generate_series(1, 30) g WHERE depth < 3)
  SELECT depth, count(*), sum(n) FROM t GROUP BY depth;
WITH RECURSIVE t (n) AS (SELECT g % 6000 FROM generate_series(1, 9000) g UNION SELECT (n + g) % 10000 FROM generate_series(4000, 4001) g, t)
  SELECT count(*), sum(n) FROM t;

-- UNION ends a cycle, and so does a path.
WITH RECURSIVE reached (id) AS (SELECT 1 UNION SELECT target FROM edges JOIN reached ON source = id) SELECT * FROM reached;
WITH RECURSIVE t (a, b) AS (VALUES (NULL::int, 'x'), (NULL, 'x') UNION SELECT a, 'y' FROM t) SELECT * FROM t;
WITH RECURSIVE walk (id, path) AS (
  SELECT 1, ARRAY[1] UNION ALL SELECT target, path || target FROM walk, edges WHERE source = id AND target <> ALL (path))
  SELECT * FROM walk ORDER BY path;
WITH RECURSIVE tree AS (
  SELECT id, name AS line FROM staff WHERE boss IS NULL
  UNION ALL SELECT s.id, line || '/' || s.name FROM staff s JOIN tree t ON s.boss = t.id)
  SELECT a.line, b.line, name FROM staff JOIN tree a USING (id) LEFT JOIN tree b ON b.id = boss WHERE a.id > 1;
WITH RECURSIVE up (id) AS (SELECT 4 UNION ALL SELECT boss FROM up LEFT JOIN staff USING (id) WHERE id IS NOT NULL) SELECT * FROM up;
WITH RECURSIVE up (id) AS (SELECT 4 UNION ALL SELECT (SELECT boss FROM staff WHERE id = up.id) FROM up
  WHERE EXISTS (SELECT 1 FROM edges WHERE target = id)) SELECT * FROM up;

-- Beside other queries, and without recurring.
WITH RECURSIVE a (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM a WHERE n < 3), plain AS (SELECT 1 AS x UNION SELECT 2.5 ORDER BY 1),
  b (n) AS (SELECT n FROM a UNION SELECT a.n * b.n FROM a, b WHERE b.n < 5) SELECT * FROM b, plain;
WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT 1 UNION ALL (WITH u AS (SELECT * FROM t) SELECT n + 1 FROM u WHERE n < 3)) SELECT * FROM t;

-- In writes.
INSERT INTO edges WITH RECURSIVE t (n) AS (SELECT 10 UNION SELECT n + 1 FROM t WHERE n < 12) SELECT n, n + 1 FROM t;
DELETE FROM edges WHERE source IN (WITH RECURSIVE r (n) AS (SELECT 11 UNION SELECT target FROM r, edges WHERE source = n) TABLE r);

-- In a subquery that reads the outer query.
SELECT id, CASE WHEN boss IS NOT NULL THEN (WITH RECURSIVE up (id, depth) AS (
    SELECT boss, 0 FROM staff i WHERE i.id = s.id UNION ALL SELECT i.boss, depth + 1 FROM staff i, up WHERE up.id = i.id AND i.boss <> 0)
  SELECT id FROM up ORDER BY depth DESC LIMIT 1) END AS top FROM staff s;
SELECT boss, (WITH RECURSIVE t (n) AS (SELECT 0 UNION SELECT n + 1 FROM t WHERE n < boss) SELECT sum(n) FROM t) FROM staff;
SELECT id FROM staff WHERE 4 IN (WITH RECURSIVE r (n) AS (SELECT id UNION SELECT target FROM r, edges WHERE source = n AND target > id) TABLE r);

WITH RECURSIVE t (n) AS (SELECT n FROM t UNION SELECT 1) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT n FROM t) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT 1 EXCEPT SELECT n FROM t) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT a.n FROM t a, t b) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT (SELECT n FROM t)) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT max(n) FROM t) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT n FROM staff LEFT JOIN t ON n = id) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT n FROM t LIMIT 1) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT n + 0.5 FROM t) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT n, n FROM t) SELECT * FROM t;
WITH RECURSIVE t (n) AS (SELECT 3 UNION ALL SELECT n - 1 + 0 / n FROM t) SELECT * FROM t;
