CREATE STREAM trades (symbol text, size int, ts timestamptz, WATERMARK FOR ts AS ts);
CREATE CTABLE limits (id int PRIMARY KEY, symbol text, most int);
INSERT INTO limits VALUES (1, 'A', 10), (2, 'B', 5), (3, 'B', 0);

-- An event for which a subquery fails is rejected, and the others go on.
CREATE STREAM capped AS
  SELECT symbol, (SELECT most FROM limits l WHERE l.symbol = t.symbol) FROM trades t;
CREATE STREAM shares AS
  SELECT symbol, (SELECT sum(size / most) FROM limits l WHERE l.symbol = t.symbol) FROM trades t;
CREATE STREAM unlisted AS
  SELECT window_start, count(*) FROM TUMBLE(trades, ts, INTERVAL '1 minute')
  WHERE symbol NOT IN (SELECT symbol FROM limits) GROUP BY window_start, window_end
  HAVING count(*) < (SELECT max(most) FROM limits);
CREATE CTABLE traded AS
  SELECT id, (SELECT sum(size) FROM trades t WHERE t.symbol = l.symbol) FROM limits l
  WHERE symbol IN (SELECT symbol FROM trades);
CREATE CTABLE above PRIMARY KEY (id) AS
  SELECT id FROM limits l WHERE EXISTS (SELECT 1 FROM limits x WHERE x.most < l.most);
CREATE CTABLE lone AS
  SELECT id, (SELECT x.id FROM limits x WHERE x.symbol = l.symbol) AS twin FROM limits l;
INSERT INTO trades VALUES ('A', 20, '2024-01-01 00:00'), ('B', 1, '2024-01-01 00:00'),
  ('C', 1, '2024-01-01 00:00'), ('A', 30, '2024-01-01 00:01');
FLUSH;
SELECT * FROM retained(capped);
--= A,10
--= C,
--= A,10
SELECT * FROM retained(shares);
--= A,2
--= C,
--= A,3
SELECT topic, reason FROM retained(weir.rejected) WHERE topic <> 'lone';
--= capped,more than one row returned by a subquery used as an expression
--= shares,division by zero
SELECT count FROM retained(unlisted);
--= 1
SELECT * FROM traded;
--= 1,50
--= 2,1
--= 3,1
SELECT * FROM lone;
--= 1,1
DELETE FROM limits WHERE id = 3;
FLUSH;
SELECT * FROM lone;
--= 1,1
--= 2,2
SELECT * FROM above;
--= 1
ALTER CTABLE limits DROP COLUMN most;
--! 2BP01 most

-- Subqueries of streams.
CREATE STREAM bids (id int, price int, ts timestamp, WATERMARK FOR ts AS ts);
CREATE STREAM payments (bid int, ts timestamp, WATERMARK FOR ts AS ts);
CREATE STREAM unpaid AS SELECT id FROM bids b WHERE NOT EXISTS (
  SELECT 1 FROM payments p WHERE bid = id AND p.ts BETWEEN b.ts AND b.ts + INTERVAL '1 minute');
CREATE STREAM highest AS SELECT id FROM TUMBLE(bids, ts, INTERVAL '1 minute') b WHERE price = (
  SELECT max(price) FROM TUMBLE(bids, ts, INTERVAL '1 minute') WHERE window_start = b.window_start);
CREATE STREAM paid AS SELECT id, EXISTS (
  SELECT 1 FROM TUMBLE(payments, ts, INTERVAL '1 minute') WHERE window_end = b.window_end AND bid = id)
  FROM TUMBLE(bids, ts, INTERVAL '1 minute') b;
CREATE CTABLE record AS SELECT id FROM bids WHERE price = (SELECT max(price) FROM bids);
CREATE STREAM gaps AS SELECT id, lag(id) OVER (ORDER BY ts), id IN (SELECT id FROM limits) AS known
  FROM bids WHERE price > (SELECT min(most) FROM limits);
CREATE STREAM numbered AS SELECT id, row_number() OVER (ORDER BY _arrived) FROM bids
  WHERE price > (SELECT min(most) FROM limits);
INSERT INTO bids VALUES (1, 5, '2024-01-01 00:00:10'), (2, 9, '2024-01-01 00:00:20'),
  (3, 7, '2024-01-01 00:01:10');
INSERT INTO payments VALUES (1, '2024-01-01 00:00:30'), (1, '2024-01-01 00:00:40'),
  (2, '2024-01-01 00:01:30');
ALTER STREAM bids ADVANCE WATERMARK TO '2024-01-01 01:00';
ALTER STREAM payments ADVANCE WATERMARK TO '2024-01-01 01:00';
FLUSH;
SELECT * FROM retained(unpaid);
--= 2
--= 3
SELECT * FROM retained(highest);
--= 2
--= 3
SELECT * FROM retained(paid);
--= 1,t
--= 2,f
--= 3,f
SELECT * FROM retained(numbered);
--= 2,1
--= 3,2
SELECT * FROM record;
--= 2
SELECT * FROM retained(gaps);
--= 2,,t
--= 3,2,f

CREATE STREAM v AS SELECT * FROM trades WHERE size = (SELECT max(size) FROM trades);
--! 0A000 own window
CREATE STREAM v AS SELECT * FROM trades WHERE size IN (SELECT max(most) FROM limits GROUP BY symbol);
--! 0A000 must read one CTable
CREATE CTABLE v AS SELECT id FROM limits WHERE EXISTS (SELECT 1 FROM trades WHERE size > most);
--! 0A000 equalities
DELETE FROM limits WHERE symbol IN (SELECT symbol FROM trades);
--! 0A000 retained(trades)
SELECT id FROM limits l WHERE EXISTS (SELECT 1 FROM limits a FULL JOIN limits b ON a.id = l.id);
--! 0A000 FULL JOIN
SELECT 1 FROM limits a LEFT JOIN limits b ON a.id IN (SELECT id FROM limits WHERE most = b.most);
--! 0A000 not both
SELECT id FROM limits LIMIT (SELECT 1);
--! 0A000 needs a constant
SELECT (id, most) FROM limits;
--! 0A000 row value
SELECT (SELECT mots FROM limits) FROM retained(trades);
--! 42703 did you mean "most"
