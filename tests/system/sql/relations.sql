-- Each kind of view, and each way to read a stream or a CTable.
CREATE STREAM trades (symbol text, price numeric(12,4), size int, ts timestamptz,
                      WATERMARK FOR ts AS ts - INTERVAL '5 seconds') WITH (retention = '2 hours');
CREATE CTABLE symbols (symbol text PRIMARY KEY, sector text);
CREATE INDEX ON symbols (sector);
INSERT INTO symbols VALUES ('A', 'tech'), ('B', 'food');

CREATE STREAM big AS
  SELECT t.*, s.sector FROM trades t JOIN symbols s USING (symbol) WHERE size > 1000;
CREATE CTABLE last_seen PRIMARY KEY (symbol) AS SELECT symbol, price FROM trades;
CREATE CTABLE latest AS SELECT DISTINCT ON (symbol) * FROM trades ORDER BY symbol, ts DESC;
CREATE MATERIALIZED VIEW volume AS SELECT symbol, sum(size) AS shares FROM trades GROUP BY symbol;
CREATE STREAM bars AS
  SELECT symbol, window_start, max(price) AS high FROM TUMBLE(trades, ts, INTERVAL '1 minute')
  GROUP BY symbol, window_start, window_end;

INSERT INTO trades VALUES ('A', 10, 2000, '2025-01-01 09:30:10'), ('A', 12, 5, '2025-01-01 09:30:08'),
                          ('C', 1, 3000, '2025-01-01 09:30:20'), ('B', 7, 1, '2025-01-01 09:31:05');
FLUSH;
SELECT * FROM retained(big);
--= A,10.0000,2000,2025-01-01 09:30:10+00,tech
SELECT price FROM last_seen WHERE symbol = 'A';
--= 12.0000
SELECT price FROM latest WHERE symbol = 'A';
--= 10.0000
SELECT * FROM volume ORDER BY shares DESC LIMIT 2;
--= C,3000
--= A,2005
SELECT * FROM retained(bars);
--= A,2025-01-01 09:30:00+00,12.0000
--= C,2025-01-01 09:30:00+00,1.0000
SELECT watermark('trades');
--= 2025-01-01 09:31:00+00
SELECT unmatched_events FROM weir.views WHERE name = 'big';
--= 1
CREATE STREAM food AS SELECT size FROM trades JOIN symbols USING (symbol) WHERE sector = 'food';
FLUSH;
SELECT unmatched_events FROM weir.views WHERE name = 'food';
--= 1

-- An event sees the row as it is then, and a new view starts from today's rows.
UPDATE symbols SET sector = 'cars' WHERE symbol = 'A';
CREATE STREAM again AS SELECT size, sector FROM trades LEFT JOIN symbols USING (symbol) WHERE size > 1000;
CREATE STREAM fresh AS SELECT size FROM trades SINCE NOW;
FLUSH;
INSERT INTO trades VALUES ('A', 11, 4000, '2025-01-01 09:31:06');
FLUSH;
SELECT size, sector FROM retained(big);
--= 2000,tech
--= 4000,cars
SELECT * FROM retained(again);
--= 2000,cars
--= 3000,
--= 4000,cars
SELECT * FROM retained(fresh);
--= 4000

SELECT size FROM trades SINCE START LIMIT 2;
--= 2000
--= 5
SELECT size FROM trades SINCE '2025-01-01 09:31+00' LIMIT 2;
--= 1
--= 4000
CREATE STREAM beats (n int, ts timestamptz, WATERMARK FOR ts AS ts - INTERVAL '1 second');
INSERT INTO beats VALUES (1, now() - INTERVAL '2 hours'), (2, now());
SELECT n FROM beats SINCE now() - INTERVAL '1 hour' LIMIT 1;
--= 2
SELECT size, sector FROM symbols JOIN trades USING (symbol) WHERE size < 5 SINCE START LIMIT 1;
--= 1,food
SELECT * FROM volume WHERE symbol = 'B' EMIT CHANGES LIMIT 1;
--= insert,B,1
SELECT count(*), count(_arrived) FROM retained(trades);
--= 5,5
SELECT count(*) FROM trades;
--! 0A000 EMIT CHANGES

UPSERT INTO symbols (symbol) VALUES ('A'), ('D');
UPSERT INTO symbols VALUES ('B', 'x'), ('B', 'drink');
SELECT * FROM symbols;
--= A,cars
--= B,drink
--= D,
INSERT INTO volume VALUES ('Z', 1);
--! 42809 is a view
DROP STREAM trades;
--! 2BP01 CASCADE
DROP STREAM trades CASCADE;
SELECT * FROM volume;
--! 42P01 does not exist

SET timezone = 2;
--! 0A000 needs a session
SELECT set_config('timezone', '2', false);
--! 0A000 needs a session
SHOW streamz;
--! 42704 STREAMS
EXPLAIN ANALYZE SELECT * FROM beats;
--! 42809 query that ends
CREATE STREAM stamped (n int, ts timestamptz DEFAULT now(), WATERMARK FOR ts AS ts);
CREATE STREAM tenths AS SELECT 10 / n AS share, ts FROM stamped WHERE 5 / (n - 1) <> 99;
INSERT INTO stamped (n) VALUES (0), (1), (5);
FLUSH;
SELECT share FROM retained(tenths);
--= 2
SELECT failed_events FROM weir.views WHERE name = 'tenths';
--= 2
