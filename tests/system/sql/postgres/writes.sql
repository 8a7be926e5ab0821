CREATE TABLE t (id int PRIMARY KEY, name varchar(4) DEFAULT 'none', n numeric(5,1) NOT NULL DEFAULT 0, day date);
INSERT INTO t VALUES (1, 'a', 1.26, '2020-01-01'), (2.4, DEFAULT, '3', NULL);
INSERT INTO t (day, id) VALUES (timestamp '2020-02-02 10:00', 3);
INSERT INTO t VALUES (4, 44);
INSERT INTO t SELECT id + 10, name, n * 2, '2021-01-01' FROM t WHERE id < 3;
SELECT * FROM t;

-- A statement that fails writes nothing.
INSERT INTO t VALUES (5), (1);
INSERT INTO t VALUES (6), (6);
INSERT INTO t VALUES (7, 'too long');
INSERT INTO t VALUES (8, 'a', NULL);
INSERT INTO t VALUES (9, 'a', 1e6);
INSERT INTO t (id, day) VALUES (9, 1);
INSERT INTO t DEFAULT VALUES;
UPDATE t SET n = 1 / (id - 3);
UPDATE t SET id = 2 WHERE id = 1;
UPDATE t SET n = 1, n = 2;
INSERT INTO t VALUES (1), (1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1;
INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET n = n + 1;
SELECT * FROM t;

INSERT INTO t VALUES (1, 'x'), (20, 'y'), (20, 'z') ON CONFLICT DO NOTHING;
INSERT INTO t VALUES (1, 'x', 5), (21, 'y', 5) ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n;
INSERT INTO t AS o VALUES (1, 'p'), (2, 'q'), (22, 'r')
  ON CONFLICT (id) DO UPDATE SET name = excluded.name, day = DEFAULT WHERE o.n > 4;
SELECT * FROM t;

UPDATE t SET id = id + 100, name = DEFAULT WHERE id > 20;
UPDATE t x SET n = x.id, day = day + 1 WHERE id = 11;
UPDATE t SET n = n;
DELETE FROM t WHERE id = 2;
DELETE FROM t WHERE day IS NULL AND n = 0;
SELECT * FROM t;
DELETE FROM t;
SELECT count(*) FROM t;

CREATE TABLE listed (a int, b text, n int, PRIMARY KEY (a, b));
INSERT INTO listed VALUES (1, 'x', 0), (2, 'x', 0), (2, 'y', 0), (3, 'x', 0);
UPDATE listed SET n = n + 1, a = a + 10 WHERE a IN (1, 2, 2, 11) AND b = 'x';
DELETE FROM listed WHERE a = 2 AND b IN ('y', 'y', 'z');
SELECT * FROM listed;
