CREATE STREAM s (k int, v int);
CREATE CTABLE t (id int PRIMARY KEY, k int, name text);
INSERT INTO t VALUES (1, 1, 'one'), (2, 1, 'a name too long to lie inline'), (3, 2, NULL);
CREATE STREAM asked AS
  SELECT k, v IN (SELECT id FROM t) AS known, (SELECT count(*) FROM t WHERE t.k = s.k),
    (SELECT name FROM t WHERE id <= v ORDER BY id DESC LIMIT 1) FROM s;
CREATE CTABLE ranked AS
  SELECT id, (SELECT count(*) FROM t x WHERE x.name < t.name), id NOT IN (SELECT k FROM t) AS leaf,
    (SELECT name FROM t x WHERE x.k = t.k ORDER BY id LIMIT 1) FROM t;
CREATE CTABLE seen AS SELECT id, (SELECT sum(v) FROM s WHERE s.k = t.k) FROM t;
INSERT INTO s VALUES (1, 1), (2, 5), (NULL, NULL);
UPDATE t SET k = NULL WHERE id = 1;
INSERT INTO s VALUES (1, 2), (3, 3);
DELETE FROM t WHERE id = 2;
INSERT INTO t VALUES (4, 3, 'four'), (5, 2, 'five');
INSERT INTO s VALUES (2, 4), (1, 2);
UPDATE t SET k = 4 WHERE k IS NULL;
