-- A union of streams closes windows by the slower one.
CREATE STREAM web (who text, ts timestamptz, WATERMARK FOR ts AS ts);
CREATE STREAM app (who text, ts timestamptz, other timestamptz, WATERMARK FOR ts AS ts);
CREATE VIEW clicks AS SELECT * FROM web UNION ALL SELECT who, ts FROM app;
CREATE STREAM minutes AS
  SELECT window_start, count(*) FROM TUMBLE(clicks, ts, INTERVAL '1 minute') GROUP BY 1;
CREATE STREAM people AS SELECT who FROM web UNION SELECT who FROM app;
CREATE CTABLE web_only AS SELECT who FROM web EXCEPT SELECT who FROM app;
INSERT INTO web VALUES ('a', '2025-01-01 00:00:10'), ('b', '2025-01-01 00:05:00');
FLUSH;
SELECT * FROM retained(minutes);
INSERT INTO app VALUES ('a', '2025-01-01 00:00:20'), ('c', '2025-01-01 00:01:00');
FLUSH;
SELECT * FROM retained(minutes);
--= 2025-01-01 00:00:00+00,2
SELECT * FROM retained(people);
--= a
--= b
--= c
SELECT * FROM web_only;
--= b
SELECT count(*) FROM retained(clicks);
--= 4
SELECT who FROM clicks WHERE who > 'a' SINCE START LIMIT 2;
--= b
--= c
CREATE STREAM no AS SELECT who FROM web INTERSECT SELECT who FROM app;
--! 0A000 INTERSECT of a stream revises its rows
CREATE STREAM no AS WITH mixed AS (TABLE web UNION ALL SELECT who, other FROM app)
  SELECT count(*) FROM TUMBLE(mixed, ts, INTERVAL '1 minute') GROUP BY window_start;
--! 42P16 not an event-time column
SELECT who FROM web SINCE START UNION ALL SELECT who FROM app;
--! 42601 after the last query
CREATE VIEW counted AS WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < 2) TABLE r;
SELECT n FROM counted;
--= 1
--= 2
CREATE CTABLE kept AS SELECT n FROM counted;
--! 0A000 WITH RECURSIVE cannot be kept up to date
WITH RECURSIVE r (who) AS (SELECT who FROM web UNION SELECT who FROM r) TABLE r;
--! 0A000 retained(stream)

-- The router.
CREATE STREAM readings (id int, n int);
INSERT INTO readings VALUES (1, 0), (2, 95), (3, 75), (4, NULL), (5, 10);
CREATE STREAMS FROM readings WITH (retention = '1 day')
  WHEN n = 0 OR n > 90 THEN alarms WHEN 100 / n < 2 THEN warnings ELSE normal;
CREATE STREAMS FROM readings r WHEN r.n > 0 THEN fresh SINCE NOW;
INSERT INTO readings VALUES (6, 99), (7, -1);
FLUSH;
SELECT id FROM retained(alarms);
--= 1
--= 2
--= 6
SELECT id FROM retained(warnings);
--= 3
--= 7
SELECT id FROM retained(normal);
--= 4
--= 5
SELECT id FROM retained(fresh);
--= 6
SELECT count(*) FROM retained(weir.rejected);
--= 0
CREATE STREAMS FROM readings WHEN n > 0 THEN first_out WHEN m > 0 THEN second_out;
--! 42703 column "m" does not exist
CREATE STREAMS FROM readings WHEN n > 0 THEN first_out ELSE normal;
--! 42P07 already exists
SELECT * FROM first_out;
--! 42P01 does not exist

-- A stored view keeps the plain views that it was made with.
CREATE CTABLE parts (id int PRIMARY KEY, unused int, weight int);
CREATE VIEW heavy AS SELECT id, weight FROM (SELECT * FROM parts) p WHERE weight > 10;
ALTER CTABLE parts DROP COLUMN unused, RENAME COLUMN weight TO grams, ADD COLUMN weight int;
CREATE CTABLE load AS SELECT sum(heavy.weight) FROM heavy JOIN parts USING (id);
ALTER VIEW heavy RENAME TO massive;
INSERT INTO parts VALUES (1, 20, 1), (2, 5, 100);
FLUSH;
SELECT * FROM load;
--= 20
ALTER CTABLE parts DROP COLUMN grams;
--! 2BP01 view "massive" reads it
CREATE OR REPLACE VIEW massive AS SELECT id, weight FROM parts;
--! 2BP01 the rows of "load" were made with it
DROP VIEW massive;
--! 2BP01 "load"
INSERT INTO massive VALUES (1, 1);
--! 42809 is a view
CREATE VIEW no WITH (agent = 'a1') AS SELECT 1;
--! 22023 takes no options
CREATE VIEW no AS SELECT * FROM web SINCE START;
--! 42601 SINCE can only end a whole query

-- A replaced view may read a later one, but not itself.
CREATE VIEW early AS SELECT 1 AS id;
CREATE VIEW above AS TABLE early;
CREATE OR REPLACE VIEW early AS TABLE above;
--! 42P16 would read itself
CREATE CTABLE later (id int PRIMARY KEY);
CREATE VIEW latest AS TABLE later;
CREATE OR REPLACE VIEW early AS TABLE latest;
DROP CTABLE later CASCADE;
SELECT * FROM above;
--! 42P01 does not exist
