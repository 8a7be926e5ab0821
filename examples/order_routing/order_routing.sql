-- A broker buys shares for its clients, each order at the venue with the best offer.

CREATE STREAM quotes (
  venue text NOT NULL, symbol text NOT NULL, ask numeric(12,2) NOT NULL, ts timestamptz NOT NULL);
CREATE STREAM orders (
  id bigint NOT NULL, client text NOT NULL, symbol text NOT NULL,
  shares int NOT NULL, max_price numeric(12,2) NOT NULL);
CREATE STREAM funded (id bigint, symbol text, shares int, max_price numeric(12,2));
CREATE STREAM routed (order_id bigint, venue text, symbol text, shares int, price numeric(12,2));
CREATE STREAM fills (order_id bigint NOT NULL, shares int NOT NULL, price numeric(12,2) NOT NULL);

CREATE CTABLE deposits (
  reference text PRIMARY KEY, client text NOT NULL, amount numeric(16,2) NOT NULL);
CREATE CTABLE accounts (
  client text PRIMARY KEY,
  cash numeric(16,2) NOT NULL DEFAULT 0,
  reserved numeric(16,2) NOT NULL DEFAULT 0);
CREATE CTABLE book (
  id bigint PRIMARY KEY, client text NOT NULL, symbol text NOT NULL,
  unfilled int NOT NULL, max_price numeric(12,2) NOT NULL, venue text);
CREATE CTABLE positions (client text, symbol text, shares bigint, PRIMARY KEY (client, symbol));
CREATE CTABLE payouts (venue text PRIMARY KEY, paid numeric(16,2) NOT NULL);
CREATE CTABLE offers (symbol text PRIMARY KEY, venue text NOT NULL, ask numeric(12,2) NOT NULL);

-- All that was deposited is free, reserved or paid out: `missing` is always 0.
CREATE VIEW audit AS
SELECT *, deposited - cash - reserved - paid AS missing
  FROM (SELECT coalesce(sum(amount), 0) AS deposited FROM deposits) d,
       (SELECT coalesce(sum(cash), 0) AS cash, coalesce(sum(reserved), 0) AS reserved
          FROM accounts) a,
       (SELECT coalesce(sum(paid), 0) AS paid FROM payouts) p;

-- An ordinary transaction. The reference makes it safe to call again after a lost reply.
CREATE PROCEDURE deposit(ref text, who text, sum numeric(16,2)) AS $$
BEGIN
  IF sum <= 0 THEN
    RAISE EXCEPTION 'a deposit must be positive, and % is not', sum;
  END IF;
  INSERT INTO deposits VALUES (ref, who, sum) ON CONFLICT DO NOTHING;
  IF FOUND THEN
    INSERT INTO accounts (client, cash) VALUES (who, sum)
      ON CONFLICT (client) DO UPDATE SET cash = accounts.cash + excluded.cash;
  END IF;
END $$;

-- Each second, the best offer is the lowest of the venues' latest. A venue that has been silent for
-- five seconds has left the window, and gets no orders.
CREATE WINDOW live_quotes (venue text, symbol text, ask numeric(12,2), ts timestamptz)
  RANGE INTERVAL '5 seconds' SLIDE INTERVAL '1 second' ON ts;
CREATE TRIGGER take_quote ON quotes FOR EACH ROW INSERT INTO live_quotes VALUES (NEW.*);
CREATE TRIGGER pick_offers ON live_quotes FOR EACH SLIDE DO $$
BEGIN
  DELETE FROM offers WHERE symbol NOT IN (SELECT symbol FROM live_quotes);
  UPSERT INTO offers
  SELECT DISTINCT ON (symbol) symbol, venue, last(ask, ts) AS latest
    FROM live_quotes GROUP BY symbol, venue ORDER BY symbol, latest, venue;
END $$;

CREATE TRIGGER reserve ON orders FOR EACH ROW DO $$
DECLARE cost numeric := NEW.shares * NEW.max_price;
BEGIN
  IF NEW.shares <= 0 OR NEW.max_price <= 0 THEN
    RAISE EXCEPTION 'order % needs positive shares and a positive price', NEW.id;
  END IF;
  UPDATE accounts SET cash = cash - cost, reserved = reserved + cost
   WHERE client = NEW.client AND cash >= cost;
  IF NOT FOUND THEN
    RAISE EXCEPTION '% lacks the % for order %', NEW.client, cost, NEW.id;
  END IF;
  INSERT INTO book VALUES (NEW.id, NEW.client, NEW.symbol, NEW.shares, NEW.max_price);
  INSERT INTO funded VALUES (NEW.id, NEW.symbol, NEW.shares, NEW.max_price);
END $$;

CREATE TRIGGER route ON funded FOR EACH ROW DO $$
DECLARE best offers%ROWTYPE;
BEGIN
  SELECT * INTO best FROM offers WHERE symbol = NEW.symbol AND ask <= NEW.max_price;
  IF NOT FOUND THEN
    RAISE EXCEPTION 'no venue offers % at % for order %', NEW.symbol, NEW.max_price, NEW.id;
  END IF;
  UPDATE book SET venue = best.venue WHERE id = NEW.id;
  INSERT INTO routed VALUES (NEW.id, best.venue, NEW.symbol, NEW.shares, best.ask);
END $$;

-- A fill may be for part of an order. What it saves on the order's price goes back to the client.
CREATE TRIGGER settle ON fills FOR EACH ROW DO $$
DECLARE
  placed book%ROWTYPE;
  cost numeric := NEW.shares * NEW.price;
  held numeric;
BEGIN
  UPDATE book SET unfilled = unfilled - NEW.shares
   WHERE id = NEW.order_id AND NEW.shares BETWEEN 1 AND unfilled
     AND NEW.price BETWEEN 0 AND max_price
  RETURNING * INTO placed;
  IF NOT FOUND THEN
    RAISE EXCEPTION 'order % has no room for % at %', NEW.order_id, NEW.shares, NEW.price;
  END IF;
  held := NEW.shares * placed.max_price;
  UPDATE accounts SET reserved = reserved - held, cash = cash + held - cost
   WHERE client = placed.client;
  INSERT INTO payouts VALUES (placed.venue, cost)
    ON CONFLICT (venue) DO UPDATE SET paid = payouts.paid + excluded.paid;
  INSERT INTO positions VALUES (placed.client, placed.symbol, NEW.shares)
    ON CONFLICT (client, symbol) DO UPDATE SET shares = positions.shares + excluded.shares;
END $$;

-- One nested transaction, so that an order that cannot be routed gives back what it reserved.
CREATE DATAFLOW trading (take_quote, TRANSACTION (reserve, route), settle);
