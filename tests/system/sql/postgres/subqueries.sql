CREATE TABLE dept (id int PRIMARY KEY, name text, budget numeric(8,2), open boolean, info jsonb);
CREATE TABLE emp (id int PRIMARY KEY, dept int, name varchar(40), pay bigint, hired date);
CREATE TABLE nothing (id int PRIMARY KEY);
INSERT INTO dept VALUES (1, 'a name too long to lie inline', 100, true, '{"tags": ["x", "y"]}'),
  (2, 'sales', 20.5, false, '{"tags": []}'), (3, NULL, NULL, NULL, NULL);
INSERT INTO emp VALUES (1, 1, 'Ann', 50, '2020-01-01'), (2, 1, 'Bob', 30, '2021-01-01'),
  (3, 2, 'sales', 30, NULL), (4, NULL, 'Dee', NULL, '2019-05-05'), (5, 9, NULL, 10, '2022-02-02');

-- Scalars, their names and their types.
SELECT (SELECT 1), (SELECT max(pay) FROM emp), (SELECT id AS x FROM nothing), EXISTS (SELECT 1);
SELECT (SELECT name FROM dept WHERE id = 1)::varchar(5), ((SELECT 1) + 1) * 2, ((SELECT 3));
SELECT (SELECT open FROM dept WHERE budget > 50), (SELECT info FROM dept WHERE name = 'sales');
SELECT id, (SELECT budget FROM dept d WHERE d.id = e.dept) FROM emp e;
SELECT id, (SELECT e.pay + 1), (VALUES (e.id)) FROM emp e;
SELECT (SELECT id FROM emp);
SELECT id, (SELECT name FROM emp WHERE dept = d.id) FROM dept d;
SELECT id, (SELECT name FROM emp WHERE dept = d.id) FROM dept d WHERE id > 1;
SELECT id, CASE WHEN id > 1 THEN (SELECT name FROM emp WHERE dept = d.id) END FROM dept d;
SELECT (SELECT id, pay FROM emp);
SELECT 1 IN (SELECT id, pay FROM emp);
SELECT (1, 2) IN (SELECT id FROM emp);
SELECT id IN (SELECT name FROM emp) FROM dept;
SELECT (SELECT nope FROM emp) FROM dept;
SELECT (SELECT x.id FROM emp) FROM dept;
SELECT (SELECT d.pay FROM emp) FROM dept d;

-- NULLs and empty sets.
SELECT NULL IN (SELECT id FROM nothing), NULL NOT IN (SELECT id FROM nothing), NULL IN (SELECT 1);
SELECT id, id IN (SELECT dept FROM emp), id NOT IN (SELECT dept FROM emp) FROM dept;
SELECT id FROM dept WHERE id NOT IN (SELECT dept FROM emp WHERE dept IS NOT NULL);
SELECT id, pay >= ALL (SELECT pay FROM emp WHERE pay > 0), pay < SOME (SELECT pay FROM emp) FROM emp;
SELECT id, pay = ALL (SELECT pay FROM emp x WHERE x.dept = e.dept) FROM emp e;
SELECT id, name LIKE ANY (VALUES ('s%'), ('%b')), name NOT LIKE ALL (VALUES ('s%'), (NULL)) FROM emp;
SELECT id, name NOT ILIKE ANY (SELECT 'a%'), name IN (SELECT name FROM dept) FROM emp;
SELECT '1' IN (SELECT id FROM emp), 30.0 IN (SELECT pay FROM emp), 20.5 > ANY (SELECT pay FROM emp);
SELECT id FROM emp WHERE hired IN (SELECT '2020-01-01'::timestamp);
SELECT id FROM emp WHERE (dept, pay) IN (SELECT dept, max(pay) FROM emp GROUP BY dept);
SELECT id FROM emp WHERE (SELECT dept FROM emp WHERE id = 3) IN (SELECT id FROM dept WHERE id < emp.id);

-- Every clause.
SELECT id, (SELECT count(*) FROM emp WHERE dept = d.id) FROM dept d ORDER BY 2, 1;
SELECT name FROM dept d ORDER BY (SELECT sum(pay) FROM emp WHERE dept = d.id) DESC;
SELECT (SELECT name FROM dept WHERE id = dept) AS d, count(*) FROM emp GROUP BY d;
SELECT dept, (SELECT name FROM dept WHERE id = dept) FROM emp GROUP BY dept;
SELECT dept, (SELECT name FROM dept WHERE budget = pay) FROM emp GROUP BY dept;
SELECT dept FROM emp GROUP BY dept HAVING sum(pay) > (SELECT avg(pay) FROM emp);
SELECT dept FROM emp GROUP BY dept HAVING EXISTS (SELECT 1 FROM dept WHERE budget > sum(pay));
SELECT (SELECT max(e.pay)) FROM emp e;
SELECT id FROM emp e WHERE pay = (SELECT max(e.pay));
SELECT count(*) FILTER (WHERE dept IN (SELECT id FROM dept)) FROM emp;
SELECT DISTINCT EXISTS (SELECT 1 FROM dept WHERE id = dept) FROM emp;
SELECT id FROM emp WHERE (SELECT budget FROM dept WHERE id = dept) BETWEEN 10 AND 50;
SELECT d.id, e.id FROM dept d FULL JOIN emp e ON e.dept = d.id AND pay > (SELECT min(pay) + 20 FROM emp);
VALUES ((SELECT min(id) FROM emp), 'a'), (7, (SELECT name FROM dept WHERE id = 2));

-- Other shapes inside.
SELECT id, (SELECT name FROM emp WHERE dept = d.id ORDER BY hired DESC LIMIT 1) FROM dept d ORDER BY id;
SELECT id, (SELECT string_agg(name, ',' ORDER BY pay) FROM emp WHERE dept <= d.id AND pay <> 30) FROM dept d
  ORDER BY id;
SELECT id FROM emp WHERE id IN (SELECT id FROM emp ORDER BY pay, id LIMIT 2) ORDER BY id;
SELECT id, EXISTS (SELECT 1 FROM emp WHERE dept = d.id LIMIT 5), EXISTS (SELECT 1 LIMIT 0) FROM dept d;
SELECT id, EXISTS (SELECT count(*) FROM emp WHERE dept = d.id) FROM dept d;
SELECT id FROM dept d WHERE 0 IN (SELECT count(*) FROM emp WHERE dept = d.id);
SELECT id FROM dept d WHERE EXISTS (SELECT 1 FROM emp WHERE dept = d.id GROUP BY dept HAVING count(*) > 1);
SELECT id, (SELECT count(*) FROM dept x WHERE x.info <> d.info OR x.open > d.open OR x.name < d.name OR x.budget < d.budget) FROM dept d;
SELECT id FROM emp WHERE id IN ((SELECT id FROM dept) EXCEPT SELECT 2) OR id IN ((SELECT 5 UNION SELECT 6));
SELECT id FROM dept WHERE EXISTS (SELECT 1 FROM jsonb_array_elements_text(info -> 'tags') t WHERE t = 'y');
SELECT id, (SELECT sum(g) FROM generate_series(1, d.id) g) FROM dept d;
SELECT id, (SELECT count(*) FROM (SELECT id FROM emp WHERE dept = d.id UNION SELECT d.id) t) FROM dept d;
SELECT id, 30 IN (SELECT pay FROM emp EXCEPT ALL SELECT pay FROM emp WHERE dept <= d.id) FROM dept d;
SELECT id FROM dept d WHERE EXISTS (SELECT pay FROM emp WHERE dept = d.id INTERSECT SELECT 50);
SELECT id, (SELECT pay FROM emp WHERE dept = d.id ORDER BY pay LIMIT 1 OFFSET 1) FROM dept d ORDER BY id;
SELECT id, EXISTS (SELECT 1 FROM emp WHERE dept = d.id OFFSET 1) FROM dept d;
SELECT id, sum((SELECT count(*) FROM emp WHERE dept = d.id)) OVER (PARTITION BY id IN (SELECT dept FROM emp)) FROM dept d;
SELECT id, (SELECT sum(d.id) OVER () FROM emp WHERE id = 1) FROM dept d;
SELECT * FROM (WITH rich AS (SELECT * FROM emp WHERE pay > 20)
  SELECT id FROM rich r WHERE pay >= (SELECT max(pay) FROM rich WHERE dept = r.dept)) t;
SELECT id, (WITH mine AS (SELECT pay FROM emp WHERE dept = d.id)
  SELECT count(*) FROM emp d WHERE pay IN (SELECT pay FROM mine)) FROM dept d;

-- Writes read the tables as they were before the statement.
UPDATE emp SET pay = (SELECT max(pay) FROM emp x WHERE x.dept = emp.dept) + 1 WHERE dept IN (SELECT id FROM dept);
UPDATE dept SET name = (SELECT name FROM emp WHERE dept = dept.id);
INSERT INTO emp VALUES ((SELECT max(id) + 1 FROM emp), 3, (SELECT name FROM dept WHERE id = 2), 1, NULL),
  ((SELECT max(id) + 2 FROM emp), 3, 'Eve', (SELECT count(*) FROM emp), '2024-01-01');
INSERT INTO nothing SELECT id FROM emp WHERE id NOT IN (SELECT id FROM nothing) AND id < 3;
INSERT INTO dept (id) VALUES (1), (4) ON CONFLICT (id) DO UPDATE
  SET budget = (SELECT sum(pay) FROM emp WHERE dept = excluded.id) WHERE EXISTS (SELECT 1 FROM nothing WHERE id = dept.id);
DELETE FROM emp e WHERE NOT EXISTS (SELECT 1 FROM dept WHERE id = e.dept);
DELETE FROM emp WHERE id IN (SELECT id + 1 FROM nothing);
SELECT * FROM emp;
SELECT * FROM dept;
