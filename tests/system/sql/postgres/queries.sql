CREATE TABLE staff (id int PRIMARY KEY, name text, team bigint, pay numeric(8,2), boss int, since date);
CREATE TABLE teams (team int PRIMARY KEY, name varchar(10), floor smallint);
CREATE INDEX ON staff (team);
INSERT INTO staff VALUES (1, 'Ann', 10, 100, NULL, '2020-01-01'), (2, 'Bo', 10, 80.5, 1, '2021-06-01'),
  (3, 'Cy', 20, NULL, 1, NULL), (4, 'Di', NULL, 60, 2, '2021-06-01'), (5, 'Ann', 40, 60, 2, '2023-01-01');
INSERT INTO teams VALUES (10, 'core', 1), (20, 'ops', NULL), (30, 'Ann', 2);

-- Names and literals.
SELECT 1, -1.50, 'a', NULL, 3000000000, 1e3, 1::int8, '1'::text::int, date '2020-01-01', 1 + 1 AS two;
SELECT id::text, lower(name), coalesce(pay, 0), CASE WHEN id > 1 THEN 1 END, CASE WHEN id > 1 THEN 1 ELSE id END FROM staff;
SELECT 1 WHERE false;
VALUES (1, 'a'), (2.5, NULL) ORDER BY 1 DESC;
SELECT * FROM (VALUES (1, 2), (3, 4)) v (a) WHERE column2 > 2;
SELECT s.*, x FROM staff s (x);
SELECT staff.id FROM staff s;
SELECT name FROM staff, teams;
SELECT nothing FROM staff;
SELECT * FROM staff, staff;
SELECT * FROM staff WHERE id;
VALUES (1), (true);

-- Keys and indexes.
SELECT name FROM staff WHERE id = 2;
SELECT name FROM staff WHERE id = 2.0;
SELECT name FROM staff WHERE id = 2 AND id = 3;
SELECT name FROM staff WHERE id = 5000000000;
SELECT name FROM staff WHERE team = NULL;
SELECT count(*) FROM staff WHERE 10 = team AND pay > 90;

-- Joins.
SELECT * FROM staff JOIN teams USING (team);
SELECT * FROM staff LEFT JOIN teams USING (team);
SELECT * FROM staff RIGHT JOIN teams USING (team);
SELECT team, s.team, t.team FROM teams t RIGHT JOIN staff s USING (team);
SELECT * FROM staff NATURAL LEFT JOIN teams;
SELECT * FROM staff JOIN teams USING (name);
SELECT count(*) FROM staff CROSS JOIN teams;
SELECT s.name, b.name, t.name FROM staff s, teams t, staff b WHERE s.boss = b.id AND b.team = t.team;
SELECT id, floor FROM staff s LEFT JOIN teams t ON s.team = t.team AND pay > 90;
SELECT id, t.name FROM staff s LEFT JOIN teams t ON s.team = t.team AND floor = 1;
SELECT id FROM staff s LEFT JOIN teams t ON s.team = t.team WHERE floor IS NULL;
SELECT id, floor FROM staff LEFT JOIN teams ON false;
SELECT id, floor FROM staff JOIN teams ON id < floor OR pay IS NULL;
SELECT id, one, f FROM staff LEFT JOIN (SELECT team, 1 AS one, coalesce(floor, 9) AS f FROM teams) t USING (team);
SELECT id FROM staff LEFT JOIN (SELECT team, 1 AS one FROM teams) t USING (team) WHERE one IS NULL;
SELECT t.name, s.name, b.name FROM teams t LEFT JOIN (staff s JOIN staff b ON s.boss = b.id) ON s.team = t.team;
SELECT x, name FROM (VALUES (60), (7)) v (x) LEFT JOIN staff ON pay = x;
SELECT name, n FROM teams JOIN (SELECT team, count(*) AS n FROM staff GROUP BY team) c USING (team);
SELECT s.id, t.name FROM staff s JOIN teams t ON t.team = s.id * 10 WHERE s.id = 2;

-- Groups.
SELECT count(*), count(pay), count(DISTINCT pay), sum(id), sum(team), avg(id), avg(pay), min(name), max(since) FROM staff;
SELECT count(*), sum(pay), bool_and(id > 1) FROM staff WHERE false;
SELECT team, sum(pay) FILTER (WHERE id > 1), every(pay > 70), bool_or(pay > 70) FROM staff GROUP BY team;
SELECT id % 2 AS odd, count(*) FROM staff GROUP BY odd;
SELECT id % 2 + 1, max(pay) - min(pay) FROM staff GROUP BY id % 2;
SELECT upper(name) AS name, count(*) FROM staff GROUP BY name HAVING count(*) > 1;
SELECT t.*, count(id) FROM teams t LEFT JOIN staff USING (team) GROUP BY t.team;
SELECT team, count(*) FROM staff JOIN teams USING (team) GROUP BY team;
SELECT 'all', count(*) FROM staff GROUP BY 1;
SELECT 1 FROM staff HAVING count(*) > 9;
SELECT 1 FROM staff HAVING true;
SELECT name FROM staff GROUP BY team;
SELECT id FROM staff GROUP BY id % 2;
SELECT sum(count(*)) FROM staff;

-- Order, DISTINCT and limits.
SELECT name FROM staff ORDER BY pay DESC, id;
SELECT -id AS id FROM staff ORDER BY id;
SELECT -id AS id FROM staff ORDER BY id + 0;
SELECT name, pay FROM staff ORDER BY 2 NULLS FIRST, 1 DESC LIMIT 3 OFFSET 1;
SELECT team FROM staff GROUP BY team ORDER BY count(*) DESC, team LIMIT NULL;
SELECT id FROM staff ORDER BY id LIMIT 0;
SELECT * FROM (SELECT id FROM staff ORDER BY id DESC LIMIT 2) t WHERE id < 5;
SELECT DISTINCT name, name FROM staff ORDER BY 1;
SELECT DISTINCT count(*) FROM staff GROUP BY team;
SELECT DISTINCT ON (boss) name FROM staff ORDER BY boss DESC, pay, id;
SELECT * FROM (SELECT DISTINCT ON (boss) boss, id FROM staff ORDER BY boss, id) t WHERE id > 2;
SELECT id AS x, pay AS x FROM staff ORDER BY x;
SELECT id FROM staff ORDER BY 'id';
SELECT id FROM staff OFFSET -1;

-- Lists that a key or an index answers.
SELECT * FROM staff WHERE id IN (4, 1, NULL, 4, 99, 3000000000);
SELECT id FROM staff WHERE id IN (1, 2.0, 2.5);
SELECT id FROM staff WHERE id NOT IN (1, 2);
SELECT count(*) FROM staff WHERE id IN (NULL, NULL);
SELECT id FROM staff WHERE name IN ('Ann', 'Di') AND team IN (10, 40, 10) AND pay > 70;
SELECT s.id, t.name FROM staff s LEFT JOIN teams t ON t.team = s.team AND t.team IN (20, 30) WHERE s.id IN (1, 3, 4);
