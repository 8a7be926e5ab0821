-- Each row meets the version that was valid at its own time.
CREATE CTABLE rates (id int PRIMARY KEY, rate int, kind text) WITH (history = true);
UPSERT INTO rates (id, rate, kind, _valid_from, _valid_to) VALUES
  (1, 10, 'a', '2024-01-01', '2024-02-01'), (1, 11, 'b', '2024-02-01', NULL),
  (2, 20, 'a', '2024-01-15', '2024-03-01');
CREATE STREAM orders (n int, id int, ts timestamp);
CREATE STREAM priced AS
  SELECT n, rate FROM orders o JOIN rates FOR VALID_TIME AS OF o.ts r ON r.id = o.id;
CREATE STREAM dear AS
  SELECT n, rate, _valid_from::date AS since_day
  FROM orders o LEFT JOIN rates FOR VALID_TIME AS OF o.ts r ON r.id = o.id AND rate > 10;
CREATE STREAM present AS SELECT n, rate FROM orders JOIN rates USING (id);
CREATE STREAM asked AS
  SELECT n, (SELECT rate FROM rates FOR VALID_TIME AS OF o.ts WHERE id = o.id) FROM orders o;
CREATE STREAM during_two AS
  SELECT n FROM orders WHERE EXISTS (SELECT 1 FROM rates FOR VALID_TIME AS OF ts WHERE rates.id = 2);
INSERT INTO orders VALUES (1, 1, '2024-01-31 23:59:59.999999'), (2, 1, '2024-02-01'),
  (3, 2, '2024-01-01'), (4, 2, '2024-02-01'), (5, 1, NULL), (6, NULL, '2024-02-01');
FLUSH;
SELECT * FROM retained(priced);
--= 1,10
--= 2,11
--= 4,20
SELECT * FROM retained(dear);
--= 1,,
--= 2,11,2024-02-01
--= 3,,
--= 4,20,2024-01-15
--= 5,,
--= 6,,
SELECT * FROM retained(present);
--= 1,11
--= 2,11
--= 5,11
SELECT * FROM retained(asked) WHERE n < 4;
--= 1,10
--= 2,11
--= 3,
SELECT * FROM retained(during_two);
--= 1
--= 2
--= 4
--= 6
SELECT unmatched_events FROM weir.views WHERE name IN ('priced', 'dear');
--= 3
--= 3

-- A correction reaches later events and pull queries. It revises a view of tables, and no stream.
CREATE CTABLE placed (n int PRIMARY KEY, id int, ts timestamp);
INSERT INTO placed SELECT * FROM retained(orders);
CREATE CTABLE billed AS
  SELECT n, rate FROM placed p JOIN rates FOR VALID_TIME AS OF p.ts USING (id);
UPDATE rates FOR PORTION OF VALID_TIME FROM '2024-01-20' TO '2024-02-01' SET rate = 9 WHERE id = 1;
INSERT INTO orders VALUES (7, 1, '2024-01-25');
FLUSH;
SELECT * FROM retained(priced) WHERE n IN (1, 7);
--= 1,10
--= 7,9
SELECT * FROM billed;
--= 1,9
--= 2,11
--= 4,20
SELECT n, rate FROM placed p LEFT JOIN rates FOR VALID_TIME AS OF p.ts USING (id) WHERE n < 4;
--= 1,9
--= 2,11
--= 3,
SELECT n, rate FROM retained(orders) o, rates FOR VALID_TIME AS OF ts - INTERVAL '20 days' r
  WHERE r.id = o.id;
--= 1,10
--= 2,10
--= 7,10
SELECT n, rate FROM placed p JOIN rates FOR SYSTEM_TIME AS OF now() FOR VALID_TIME AS OF p.ts
  USING (id) WHERE n = 1 AND _system_to IS NULL;
--= 1,9
SELECT count(*) FROM placed p
  JOIN rates FOR SYSTEM_TIME AS OF '2020-01-01' FOR VALID_TIME AS OF p.ts USING (id);
--= 0
SELECT rate FROM placed p JOIN rates FOR SYSTEM_TIME ALL FOR VALID_TIME AS OF p.ts USING (id)
  WHERE n = 1;
--= 9
--= 10

-- Without the whole key, only a query that holds both sides can do it.
SELECT n, rate FROM placed p JOIN rates FOR VALID_TIME AS OF p.ts ON kind = 'a' WHERE n < 4;
--= 1,9
--= 1,20
--= 2,20
--= 3,10
SELECT n, (SELECT sum(rate) FROM rates FOR VALID_TIME AS OF p.ts) FROM placed p WHERE n < 4;
--= 1,29
--= 2,31
--= 3,10
CREATE STREAM bad AS SELECT n FROM orders o JOIN rates FOR VALID_TIME AS OF o.ts ON kind = 'a';
--! 0A000 every column of the primary key
CREATE STREAM bad AS SELECT n FROM orders JOIN rates FOR VALID_TIME ALL USING (id);
--! 0A000 one version of a history at a time
CREATE STREAM bad AS
  SELECT n FROM orders JOIN rates FOR SYSTEM_TIME AS OF '2020-01-01' FOR VALID_TIME AS OF ts USING (id);
--! 0A000 for finite queries
CREATE STREAM bad AS SELECT (SELECT sum(rate) FROM rates FOR VALID_TIME AS OF ts) FROM orders;
--! 0A000 can only pick one version
SELECT * FROM placed p FULL JOIN rates FOR VALID_TIME AS OF p.ts USING (id);
--! 0A000 an inner or a LEFT join

-- No version holds a row's time of infinity, whether the join probes the history or scans it.
CREATE CTABLE endless (id int PRIMARY KEY, n int) WITH (history = true);
UPSERT INTO endless (id, n, _valid_from) VALUES (1, 5, '-infinity');
CREATE CTABLE extremes (ts timestamptz PRIMARY KEY, id int);
INSERT INTO extremes VALUES ('infinity', 1), ('-infinity', 1);
SELECT ts, n FROM extremes x JOIN endless FOR VALID_TIME AS OF ts e ON e.id = x.id;
--= -infinity,5
SELECT ts, n FROM extremes x JOIN endless FOR VALID_TIME AS OF ts e ON e.id + 0 = x.id;
--= -infinity,5

SELECT n FROM extremes JOIN endless FOR SYSTEM_TIME AS OF ts USING (id);
--! 0A000 FOR SYSTEM_TIME cannot read a column
SELECT count(*) FROM extremes JOIN endless FOR VALID_TIME FROM ts TO NULL e USING (id)
  GROUP BY e.VALID_TIME;
--! 0A000 cannot be cut
SELECT n FROM endless FOR SYSTEM_TIME AS OF 'infinity';
--! 22008 system time infinity is in the future
