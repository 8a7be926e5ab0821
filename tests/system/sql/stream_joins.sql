-- Bands, window joins, joins with no band, and ASOF.
CREATE STREAM auction (id int, seller text, ts timestamp, WATERMARK FOR ts AS ts);
CREATE STREAM bid (auction int, price int, ts timestamp, WATERMARK FOR ts AS ts);
CREATE CTABLE sellers (seller text PRIMARY KEY, city text);
INSERT INTO sellers VALUES ('ann', 'Oslo'), ('bob', 'Rome');

CREATE STREAM quick AS
  SELECT id, city, price, a.ts AS opened, b.ts FROM auction a, sellers s, bid b
  WHERE s.seller = a.seller AND b.auction = a.id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '10 s';
CREATE STREAM by_opening AS
  SELECT window_start, sum(price) FROM TUMBLE(quick, opened, INTERVAL '1 minute') GROUP BY 1;
CREATE STREAM by_bid AS
  SELECT window_start, sum(price)
  FROM TUMBLE((SELECT price, b.ts FROM auction a JOIN bid b ON b.auction = a.id
               AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '10 s'), ts, INTERVAL '1 minute')
  GROUP BY 1;
CREATE STREAM hopping AS
  SELECT window_end, sum(price) FROM HOP(auction, ts, INTERVAL '1 minute', INTERVAL '2 minutes') a
  JOIN bid b ON b.auction = a.id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '10 s' GROUP BY 1;
CREATE STREAM unsold AS
  SELECT id FROM auction a LEFT JOIN bid b
    ON b.auction = a.id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '10 s'
  WHERE price IS NULL;
CREATE STREAM highest AS
  SELECT auction, price FROM bid JOIN (
    SELECT max(price) AS top, window_start, window_end FROM TUMBLE(bid, ts, INTERVAL '1 minute')
    GROUP BY 2, 3) m ON price = top AND ts >= window_start AND ts < window_end;
CREATE STREAM tops AS
  SELECT max(price) AS top, window_start, window_end FROM TUMBLE(bid, ts, INTERVAL '1 minute')
  GROUP BY 2, 3;
CREATE STREAM highest_of_view AS
  SELECT auction, price FROM tops JOIN bid ON price = top AND ts >= window_start AND ts < window_end;
CREATE STREAM hottest AS
  SELECT window_end, auction, n FROM (
    SELECT auction, count(*) AS n, window_start, window_end
    FROM TUMBLE(bid, ts, INTERVAL '1 minute') GROUP BY 1, 3, 4) counts
  JOIN (SELECT count(*) AS total, window_start, window_end
        FROM TUMBLE(bid, ts, INTERVAL '1 minute') GROUP BY 2, 3) totals
  USING (window_start, window_end) WHERE 2 * n > total;
CREATE STREAM hottest_hop AS
  WITH counts AS (SELECT auction, count(*) AS n, window_start, window_end
                  FROM HOP(bid, ts, INTERVAL '1 minute', INTERVAL '2 minutes') GROUP BY 1, 3, 4)
  SELECT window_end, auction, n FROM counts
  JOIN (SELECT max(n) AS most, window_start FROM counts GROUP BY window_start, window_end) m
  USING (window_start) WHERE n >= most;
CREATE STREAM regrouped AS SELECT window_end, count(*) FROM hottest_hop GROUP BY 1;
CREATE STREAM same_minute AS
  SELECT a.window_start, count(*) FROM TUMBLE(auction, ts, INTERVAL '1 minute') a
  JOIN TUMBLE(bid, ts, INTERVAL '1 minute') b ON a.window_start = b.window_start AND auction = id
  GROUP BY 1;
CREATE STREAM ever AS SELECT id, price FROM bid JOIN auction ON auction = id WHERE seller = 'ann';
CREATE CTABLE either AS SELECT id, price FROM auction FULL JOIN bid ON auction = id;
CREATE CTABLE best AS
  SELECT auction, ts FROM bid JOIN (SELECT auction, max(price) AS price FROM bid GROUP BY 1) m
  USING (auction, price);
CREATE CTABLE cities AS
  SELECT city, n FROM (SELECT seller, count(*) AS n FROM auction GROUP BY 1) c
  JOIN sellers USING (seller);
CREATE STREAM newest AS SELECT price, id FROM bid ASOF LEFT JOIN auction ON bid.ts > auction.ts;

INSERT INTO bid VALUES (9, 1, '2025-01-01 00:00:01'), (1, 10, '2025-01-01 00:00:15'),
  (1, 20, '2025-01-01 00:00:16');
INSERT INTO auction VALUES (1, 'ann', '2025-01-01 00:00:05'), (2, 'bob', '2025-01-01 00:00:20'),
  (3, 'ann', '2025-01-01 00:00:55');
FLUSH;
SELECT id, city, price FROM retained(quick);
--= 1,Oslo,10
SELECT * FROM retained(ever);
--= 1,10
--= 1,20
SELECT * FROM retained(unsold);
SELECT * FROM retained(highest);
SELECT * FROM either;
--= 1,10
--= 1,20
--= 2,
--= 3,
--= ,1
SELECT * FROM retained(newest);
--= 1,
--= 10,1

-- The windows close when both watermarks reach their end.
ALTER STREAM bid ADVANCE WATERMARK TO '2025-01-01 00:01:00';
ALTER STREAM auction ADVANCE WATERMARK TO '2025-01-01 00:01:00';
FLUSH;
SELECT * FROM retained(unsold);
--= 2
SELECT * FROM retained(highest);
--= 1,20
SELECT * FROM retained(highest_of_view);
--= 1,20
SELECT * FROM retained(hottest);
--= 2025-01-01 00:01:00,1,2
SELECT * FROM retained(hottest_hop);
--= 2025-01-01 00:01:00,1,2
SELECT * FROM retained(regrouped);
--= 2025-01-01 00:01:00,1
SELECT * FROM retained(same_minute);
--= 2025-01-01 00:00:00,2
SELECT * FROM retained(by_bid);
--= 2025-01-01 00:00:00,10
SELECT * FROM retained(by_opening);
SELECT * FROM retained(hopping);

-- The second of these is late for a band, but not for a join that has none.
INSERT INTO bid VALUES (3, 30, '2025-01-01 00:01:02'), (1, 5, '2025-01-01 00:00:06');
INSERT INTO auction VALUES (4, 'bob', '2025-01-01 00:01:02');
UPDATE sellers SET city = 'Bern' WHERE seller = 'bob';
ALTER STREAM bid CLOSE WINDOWS;
ALTER STREAM auction CLOSE WINDOWS;
FLUSH;
SELECT * FROM retained(by_opening);
--= 2025-01-01 00:00:00,40
SELECT * FROM retained(by_bid);
--= 2025-01-01 00:00:00,10
--= 2025-01-01 00:01:00,30
SELECT * FROM retained(hopping);
--= 2025-01-01 00:01:00,40
--= 2025-01-01 00:02:00,40
SELECT * FROM retained(unsold);
--= 2
--= 4
SELECT * FROM retained(highest);
--= 1,20
--= 3,30
SELECT * FROM retained(hottest_hop);
--= 2025-01-01 00:01:00,1,2
--= 2025-01-01 00:02:00,1,3
--= 2025-01-01 00:03:00,3,1
SELECT count(*) FROM retained(regrouped);
--= 3
SELECT count(*) FROM retained(ever);
--= 4
SELECT * FROM best;
--= 1,2025-01-01 00:00:16
--= 3,2025-01-01 00:01:02
--= 9,2025-01-01 00:00:01
SELECT * FROM cities;
--= Oslo,2
--= Bern,2
SELECT * FROM retained(newest);
--= 1,
--= 10,1
--= 20,1
--= 30,3
SELECT late_events FROM weir.views WHERE name = 'quick';
--= 1

-- ASOF in a finite query looks either way, by any ordered type.
SELECT price, id FROM retained(bid) b ASOF JOIN retained(auction) a ON b.ts <= a.ts AND auction = id;
SELECT price, id FROM retained(bid) b ASOF LEFT JOIN retained(auction) a ON a.ts > b.ts;
--= 1,1
--= 5,2
--= 10,2
--= 20,2
--= 30,
SELECT x, name FROM (VALUES (0.5), (1.0), (2.5), (NULL)) v (x)
  ASOF LEFT JOIN (VALUES (2.0, 'two'), (1.0, 'old'), (1.0, 'one'), (NULL, 'none')) w (x, name) USING (x);
--= 0.5,
--= 1.0,one
--= 2.5,two
--= ,
SELECT asof.x FROM (VALUES (1)) asof (x);
--= 1

SELECT 1 FROM bid ASOF JOIN auction ON bid.ts <= auction.ts;
--! 0A000 look back
SELECT 1 FROM bid ASOF JOIN sellers ON price::text > city;
--! 0A000 a stream on each side
SELECT 1 FROM bid ASOF JOIN auction ON auction = id;
--! 42601 exactly one inequality
SELECT 1 FROM bid ASOF FULL JOIN auction USING (ts);
--! 0A000 inner or LEFT
SELECT 1 FROM bid JOIN auction ON bid.ts > auction.ts;
--! 0A000 every event
SELECT 1 FROM bid LEFT JOIN auction ON auction = id;
--! 0A000 add EMIT CHANGES
SELECT 1 FROM bid b JOIN auction a ON b.ts BETWEEN a.ts + INTERVAL '1 s' AND a.ts;
--! 22023 earlier bound first
SELECT count(*) FROM TUMBLE(bid, ts, INTERVAL '1 s') JOIN auction ON auction = id GROUP BY window_end;
--! 42P16 never close

-- Windows of uneven length, a chain of three streams, and a view whose windows differ.
CREATE STREAM s (n int, ts timestamptz, WATERMARK FOR ts AS ts);
CREATE STREAM months AS
  SELECT n FROM s JOIN (SELECT max(n) AS top, window_start, window_end
                        FROM TUMBLE(s, ts, INTERVAL '1 month') GROUP BY 2, 3) m
  ON n = top AND ts >= window_start AND ts < window_end;
CREATE STREAM chain AS
  SELECT a.n AS a, b.n AS b, c.n AS c FROM s a, s b, s c
  WHERE b.ts > a.ts AND b.ts <= a.ts + INTERVAL '1 month' AND c.ts > b.ts
    AND c.ts - a.ts < INTERVAL '40 days';
CREATE STREAM mixed AS
  SELECT window_start, window_end FROM TUMBLE(s, ts, INTERVAL '1 hour') GROUP BY 1, 2 UNION ALL
  SELECT window_start, window_end FROM TUMBLE(s, ts, INTERVAL '1 day') GROUP BY 1, 2;
CREATE STREAM within AS SELECT n FROM s JOIN mixed ON ts >= window_start AND ts < window_end;
INSERT INTO s VALUES (1, '2025-01-31'), (3, '2025-02-28'), (2, '2025-03-01'), (4, '2025-03-31');
ALTER STREAM s CLOSE WINDOWS;
FLUSH;
SELECT * FROM retained(months);
--= 1
--= 3
--= 4
SELECT * FROM retained(chain);
--= 1,3,2
--= 3,2,4
SELECT count(*) FROM retained(weir.rejected) WHERE reason LIKE '%further from window_end%';
--= 4
