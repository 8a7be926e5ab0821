-- Valid time: writes split periods, and each form of FOR VALID_TIME reads them.
CREATE CTABLE rates (id int PRIMARY KEY, rate numeric, note text DEFAULT 'none')
  WITH (history = true);
UPSERT INTO rates (id, rate, _valid_from, _valid_to)
  VALUES (1, 2.5, '2024-01-01', NULL), (2, 7, '2024-02-01', '2024-05-01');
UPDATE rates FOR PORTION OF VALID_TIME FROM '2024-03-01' TO '2024-04-01' SET rate = 3 WHERE id = 1;
DELETE FROM rates FOR PORTION OF VALID_TIME FROM '2024-06-01' TO '2024-07-01' WHERE id = 1;

SELECT * FROM rates;
--= 1,2.5,none
SELECT *, _valid_from::date, _valid_to::date, _system_to FROM rates FOR VALID_TIME ALL;
--= 1,2.5,none,2024-01-01,2024-03-01,
--= 1,3,none,2024-03-01,2024-04-01,
--= 1,2.5,none,2024-04-01,2024-06-01,
--= 1,2.5,none,2024-07-01,,
--= 2,7,none,2024-02-01,2024-05-01,
SELECT id, _valid_from::date, _system_from <= now() FROM rates;
--= 1,2024-07-01,t
SELECT id, rate FROM rates FOR VALID_TIME AS OF '2024-03-01';
--= 1,3
--= 2,7
SELECT r.rate FROM rates r FOR VALID_TIME AS OF DATE '2024-03-01' + 31 WHERE id = 1;
--= 2.5
SELECT id FROM rates FOR VALID_TIME AS OF '2024-06-01';
SELECT id FROM rates FOR VALID_TIME AS OF 'infinity';
--= 1
SELECT id, rate FROM rates FOR VALID_TIME AS OF '2024-03-15' WHERE id IN (2, 1, 9, 2);
--= 1,3
--= 2,7
SELECT rate FROM rates FOR VALID_TIME FROM '2024-01-15' TO '2024-03-01' WHERE id = 1;
--= 2.5
SELECT rate FROM rates FOR VALID_TIME BETWEEN '2024-01-15' AND '2024-03-01' WHERE id = 1;
--= 2.5
--= 3
SELECT count(*) FROM rates FOR VALID_TIME FROM NULL TO '2024-02-01';
--= 1
SELECT count(*) FROM rates FOR VALID_TIME FROM '2024-05-01' TO NULL;
--= 2
SELECT count(*) FROM rates FOR VALID_TIME FROM '2024-02-20' TO '2024-02-10';
--= 0
SELECT id, rate, count(*) FROM rates FOR VALID_TIME AS OF '2024-03-15' GROUP BY id;
--= 1,3,1
--= 2,7,1
SELECT id, rate FROM rates FOR VALID_TIME ALL GROUP BY id;
--! 42803 rate

-- Filters on the periods narrow the read, and keep their meaning at each edge.
SELECT count(*) FROM rates FOR VALID_TIME ALL WHERE _valid_from < '2024-03-01';
--= 2
SELECT count(*) FROM rates FOR VALID_TIME ALL WHERE '2024-03-01' >= _valid_from;
--= 3
SELECT rate FROM rates FOR VALID_TIME ALL WHERE _valid_from = '2024-03-01';
--= 3
SELECT rate FROM rates FOR VALID_TIME ALL WHERE _valid_to = '2024-04-01';
--= 3
SELECT count(*) FROM rates FOR VALID_TIME ALL WHERE _valid_to >= '2024-05-01';
--= 2
SELECT count(*) FROM rates FOR VALID_TIME ALL WHERE _valid_to IS NULL OR _valid_to >= '2024-05-01';
--= 3
SELECT count(*) FROM rates FOR VALID_TIME ALL WHERE _valid_to <= '2024-04-01';
--= 2
SELECT id FROM rates FOR VALID_TIME ALL
  WHERE _valid_from <= '2024-02-15' AND coalesce(_valid_to, 'infinity') > '2024-04-15';
--= 2

-- System time.
SELECT count(*), count(_system_to) FROM rates FOR SYSTEM_TIME ALL FOR VALID_TIME ALL;
--= 7,2
SELECT rate, _system_to IS NULL FROM rates FOR VALID_TIME AS OF '2024-03-15' FOR SYSTEM_TIME ALL
  WHERE id = 1 ORDER BY _system_from;
--= 2.5,f
--= 3,t
SELECT count(*) FROM rates FOR SYSTEM_TIME AS OF '2020-01-01' FOR VALID_TIME ALL;
--= 0
SELECT * FROM rates FOR SYSTEM_TIME AS OF now();
--= 1,2.5,none
SELECT count(*) FROM rates FOR SYSTEM_TIME ALL FOR VALID_TIME ALL WHERE _system_from < '2999-01-01';
--= 7

-- A conflict is a version of the key within the period.
INSERT INTO rates (id, rate, _valid_from) VALUES (2, 8, '2024-04-01');
--! 23505 id
INSERT INTO rates (id, rate, _valid_from, _valid_to)
  VALUES (2, 8, '2024-05-01', '2024-06-01'), (1, 9, '2024-05-01', '2024-08-01')
  ON CONFLICT DO NOTHING;
INSERT INTO rates AS r (id, rate, _valid_from, _valid_to)
  VALUES (2, 10, '2024-03-01', '2024-04-01'), (2, 1, '2023-01-01', '2023-02-01'),
         (2, 0, '2024-05-10', '2024-05-20')
  ON CONFLICT (id) DO UPDATE SET rate = r.rate + excluded.rate, note = 'added'
  WHERE excluded.rate > 0;
UPSERT INTO rates (id, note, _valid_from, _valid_to) VALUES (2, 'kept', '2024-04-01', '2024-06-01');
SELECT rate, note, _valid_from::date, _valid_to::date FROM rates FOR VALID_TIME ALL WHERE id = 2
  ORDER BY _valid_from;
--= 1,none,2023-01-01,2023-02-01
--= 7,none,2024-02-01,2024-03-01
--= 17,added,2024-03-01,2024-04-01
--= 7,kept,2024-04-01,2024-05-01
--= 8,kept,2024-05-01,2024-06-01
INSERT INTO rates VALUES (5, 1), (5, 2) ON CONFLICT (id) DO UPDATE SET rate = 0;
--! 21000 second time
INSERT INTO rates VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET id = 4;
--! 0A000 cannot change the key

-- A change of key moves the portion, and all keys move at once.
CREATE CTABLE seats (seat int PRIMARY KEY, guest text) WITH (history = true);
INSERT INTO seats (seat, guest, _valid_from) VALUES (1, 'ann', '2024-01-01'), (2, 'bob', '2024-01-01');
UPDATE seats FOR PORTION OF VALID_TIME FROM '2024-02-01' TO '2024-03-01' SET seat = seat + 1;
SELECT * FROM seats FOR VALID_TIME AS OF '2024-02-15';
--= 2,ann
--= 3,bob
UPDATE seats SET seat = 2 WHERE guest = 'ann';
--! 23505 seat
SELECT * FROM seats;
--= 1,ann
--= 2,bob

-- Without a portion, a write holds from its commit on, over what is future-dated too.
INSERT INTO seats (seat, guest, _valid_from) VALUES (9, 'eve', '2999-01-01');
UPDATE seats SET guest = upper(guest) WHERE seat <> 2;
SELECT seat, guest, _valid_from = _system_from FROM seats FOR VALID_TIME AS OF '3000-01-01';
--= 1,ANN,t
--= 2,bob,f
--= 9,EVE,f
SELECT * FROM seats FOR VALID_TIME AS OF '2024-06-01';
--= 1,ann
--= 2,bob
TRUNCATE seats;
SELECT count(*) FROM seats FOR VALID_TIME FROM now() TO NULL;
--= 0
SELECT count(*) FROM seats FOR VALID_TIME AS OF '2024-06-01';
--= 2

-- Periods from a row's own columns, in any order.
CREATE CTABLE prices (item text PRIMARY KEY, day date, price int)
  WITH (history = true, valid_from = 'day');
UPSERT INTO prices VALUES ('tea', '2024-03-01', 3), ('tea', '2024-01-01', 1), ('tea', '2024-02-01', 2);
INSERT INTO prices VALUES ('tea', '2024-02-10', 5)
  ON CONFLICT (item) DO UPDATE SET price = prices.price + excluded.price;
SELECT day, price, _valid_to::date FROM prices FOR VALID_TIME ALL ORDER BY _valid_from;
--= 2024-01-01,1,2024-02-01
--= 2024-02-01,2,2024-02-10
--= 2024-02-10,7,2024-03-01
--= 2024-03-01,3,
UPDATE prices SET day = '2024-01-05';
--! 42501 SET cannot change day

-- Views over valid time follow revisions, and keep their meaning through ALTER.
CREATE CTABLE spans AS SELECT item, count(*), max(price) FROM prices FOR VALID_TIME ALL GROUP BY item;
CREATE CTABLE february AS SELECT item, price FROM prices FOR VALID_TIME AS OF '2024-02-05';
CREATE CTABLE versions AS SELECT item, _valid_from, price FROM prices FOR VALID_TIME ALL;
CREATE VIEW dated AS SELECT item, price, _valid_from::date AS since_day FROM prices;
ALTER CTABLE prices RENAME COLUMN price TO cost;
ALTER CTABLE prices ADD COLUMN shop text DEFAULT 'main';
ALTER CTABLE prices RENAME TO costs;
UPSERT INTO costs VALUES ('tea', '2024-02-03', 9);
FLUSH;
SELECT * FROM spans;
--= tea,5,9
SELECT * FROM february;
--= tea,9
SELECT price FROM versions ORDER BY _valid_from;
--= 1
--= 2
--= 9
--= 7
--= 3
SELECT * FROM dated;
--= tea,3,2024-03-01
SELECT * FROM costs FOR VALID_TIME AS OF '2024-01-02';
--= tea,2024-01-01,1,main
ALTER CTABLE costs DROP COLUMN cost;
--! 2BP01 view "spans" reads it
ALTER CTABLE costs DROP COLUMN day;
--! 2BP01 valid_from
DROP CTABLE costs;
--! 2BP01 CASCADE: "spans", "february", "versions", "dated"
DROP CTABLE costs CASCADE;
CREATE CTABLE costs (item text PRIMARY KEY) WITH (history = true);
SELECT count(*) FROM costs FOR SYSTEM_TIME ALL FOR VALID_TIME ALL;
--= 0

-- What is refused.
CREATE CTABLE plain (id int PRIMARY KEY, at date);
SELECT * FROM plain FOR VALID_TIME ALL;
--! 42809 "plain" has no history
DELETE FROM plain FOR PORTION OF VALID_TIME FROM NULL TO NULL;
--! 42809 "plain" has no history
SELECT * FROM rates FOR VALID_TIME ALL FOR VALID_TIME ALL;
--! 42601 given twice
SELECT * FROM rates FOR VALID_TIME AS OF NULL;
--! 22023 cannot be NULL
SELECT * FROM rates FOR SYSTEM_TIME AS OF 5;
--! 42804 needs a date or a timestamp
SELECT * FROM rates FOR SYSTEM_TIME AS OF (SELECT max(at) FROM plain);
--! 0A000 needs a constant
DELETE FROM rates FOR PORTION OF VALID_TIME FROM '2024-02-01' TO '2024-01-01';
--! 22023 must start before it ends
UPDATE rates SET _valid_to = now();
--! 42501 FOR PORTION OF
INSERT INTO rates (id, _system_from) VALUES (3, now());
--! 42501 time of a commit
SELECT * FROM rates FOR SYSTEM_TIME AS OF '2999-01-01';
--! 22008 in the future
CREATE CTABLE bad AS SELECT * FROM rates FOR SYSTEM_TIME ALL FOR VALID_TIME ALL;
--! 0A000 for finite queries
CREATE CTABLE bad AS SELECT id, _valid_from FROM rates;
--! 0A000 changes with the clock
CREATE CTABLE bad WITH (history = true) AS SELECT rate FROM rates;
--! 42P16 history needs a key
CREATE CTABLE bad (id int PRIMARY KEY, _valid_to date) WITH (history = true);
--! 42701 reserved
CREATE STREAM bad (id int) WITH (history = true);
--! 22023 only to CTables
CREATE CTABLE bad (id int PRIMARY KEY, at date) WITH (valid_from = 'at');
--! 42P16 needs history = true
CREATE CTABLE bad (id int PRIMARY KEY) WITH (history = true, valid_from = 'id');
--! 42804 needs a date
CREATE CTABLE bad (id int PRIMARY KEY) WITH (history = true, valid_for = '1 day');
--! 42P16 need valid_from
CREATE CTABLE bad (id int PRIMARY KEY, at date) WITH (history, valid_from = at, valid_for = '0');
--! 22023 above zero
ALTER CTABLE plain SET (history = true);
--! 0A000 cannot be turned on or off
ALTER CTABLE rates RESET (history);
--! 0A000 cannot be turned on or off
