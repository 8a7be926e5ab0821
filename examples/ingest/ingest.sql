-- A brokerage's files become two clean, keyed tables: securities and trades. The source back_office
-- must exist.

CREATE CTABLE accounts FROM SOURCE back_office TABLE accounts;

-- The security master comes as fixed-width files, each one atomic batch. A file whose trailer does
-- not count its records is rejected whole.

CREATE STREAM master_lines (line text NOT NULL);
CREATE STREAM master_changes (action text, id int, symbol text, name text);
CREATE CTABLE securities (id int PRIMARY KEY, symbol text NOT NULL, name text NOT NULL);
CREATE INDEX ON securities (symbol);

CREATE TRIGGER read_master ON master_lines FOR EACH BATCH DO $$
DECLARE
  promised int;
  records int;
BEGIN
  SELECT substr(line, 4, 6)::int INTO promised FROM master_lines WHERE line LIKE 'END%';
  INSERT INTO master_changes
  SELECT left(line, 3), substr(line, 4, 6)::int, trim(substr(line, 10, 6)), trim(substr(line, 16))
    FROM master_lines WHERE line NOT LIKE 'END%';
  GET DIAGNOSTICS records = ROW_COUNT;
  IF records IS DISTINCT FROM promised THEN
    RAISE EXCEPTION 'the file has % records, and its trailer says %',
                    records, coalesce(promised::text, 'nothing');
  END IF;
END $$;

CREATE TRIGGER keep_securities AS
MERGE INTO securities s USING master_changes c ON s.id = c.id
WHEN MATCHED AND c.action = 'DEL' THEN DELETE
WHEN MATCHED THEN UPDATE SET symbol = c.symbol, name = c.name
WHEN NOT MATCHED AND c.action <> 'DEL' THEN INSERT VALUES (c.id, c.symbol, c.name);

-- The branches report trades as CSV, each in its own dialect, which `weir pub` reads as it is. The
-- web site writes JSON of another shape.

CREATE STREAM reports (
  reference text NOT NULL, status text NOT NULL, account text, symbol text, side text,
  quantity int, price numeric(12,2), trade_date date);
CREATE STREAM web_events (id text NOT NULL, type text NOT NULL, at timestamptz, ticket jsonb);

CREATE TRIGGER read_web ON web_events FOR EACH ROW WHEN (NEW.type = 'execution')
INSERT INTO reports VALUES (
  NEW.id, 'new', NEW.ticket ->> 'account', NEW.ticket ->> 'symbol', NEW.ticket ->> 'side',
  (NEW.ticket ->> 'quantity')::int, (NEW.ticket ->> 'cents')::numeric / 100, NEW.at::date);

-- Each report gets the warehouse's keys, or goes to weir.rejected with the reason.

CREATE STREAM keyed (
  reference text, is_cancelled boolean, client_id int, security_id int,
  shares int, price numeric(12,2), trade_date date);
CREATE CTABLE trades (
  reference text PRIMARY KEY, client_id int NOT NULL, security_id int NOT NULL,
  shares int NOT NULL, price numeric(12,2) NOT NULL, trade_date date NOT NULL);

CREATE TRIGGER clean ON reports FOR EACH ROW DO $$
DECLARE
  client int;
  security int;
  direction int := CASE WHEN lower(trim(NEW.side)) IN ('b', 'buy', 'kauf') THEN 1
                        WHEN lower(trim(NEW.side)) IN ('s', 'sell', 'verkauf') THEN -1 END;
BEGIN
  IF lower(NEW.status) = 'cancelled' THEN
    INSERT INTO keyed (reference, is_cancelled) VALUES (NEW.reference, true);
    RETURN;
  END IF;
  SELECT client_id INTO client FROM accounts WHERE number = upper(trim(NEW.account)) AND is_open;
  SELECT id INTO security FROM securities WHERE symbol = upper(trim(NEW.symbol));
  IF client IS NULL THEN
    RAISE EXCEPTION '% is not an open account', NEW.account;
  ELSIF security IS NULL THEN
    RAISE EXCEPTION '% is not a listed security', NEW.symbol;
  ELSIF direction IS NULL THEN
    RAISE EXCEPTION '% is neither a buy nor a sale', NEW.side;
  ELSIF (NEW.quantity > 0 AND NEW.price > 0) IS NOT TRUE THEN
    RAISE EXCEPTION 'the quantity and the price must be positive';
  END IF;
  INSERT INTO keyed VALUES (NEW.reference, false, client, security, direction * NEW.quantity,
                            NEW.price, NEW.trade_date);
END $$;

-- A later report of a trade corrects or cancels it.
CREATE TRIGGER keep_trades AS
MERGE INTO trades t USING keyed k ON t.reference = k.reference
WHEN MATCHED AND k.is_cancelled THEN DELETE
WHEN MATCHED THEN UPDATE SET client_id = k.client_id, security_id = k.security_id,
                             shares = k.shares, price = k.price, trade_date = k.trade_date
WHEN NOT MATCHED AND NOT k.is_cancelled THEN
  INSERT VALUES (k.reference, k.client_id, k.security_id, k.shares, k.price, k.trade_date);
