-- A televised contest. Each ballot passes through three transactions: vote, rank and eliminate.

CREATE STREAM ballots (phone bigint NOT NULL, contestant int NOT NULL);
CREATE STREAM accepted (contestant int);
CREATE STREAM ranked (contestant int);

CREATE CTABLE contestants (id int PRIMARY KEY, votes int NOT NULL DEFAULT 0);
CREATE CTABLE votes (phone bigint PRIMARY KEY, contestant int NOT NULL);
CREATE INDEX ON votes (contestant);
CREATE CTABLE trends (contestant int PRIMARY KEY, votes int NOT NULL DEFAULT 0);
CREATE CTABLE boards (board text PRIMARY KEY, first int, second int, third int);
CREATE CTABLE contest (id int PRIMARY KEY, season int NOT NULL, accepted bigint NOT NULL);

INSERT INTO contestants (id) SELECT generate_series(1, 12);
INSERT INTO trends (contestant) SELECT generate_series(1, 12);
INSERT INTO boards (board) VALUES ('top'), ('bottom'), ('trending');
INSERT INTO contest VALUES (1, 1, 0);

-- The contestant must be in the contest, and a phone has one live vote.
CREATE PROCEDURE vote(caller bigint, choice int) AS $$
BEGIN
  INSERT INTO votes SELECT caller, id FROM contestants WHERE id = choice ON CONFLICT DO NOTHING;
  IF FOUND THEN
    INSERT INTO accepted VALUES (choice);
  END IF;
END $$;

-- The last 100 accepted votes. Its triggers count them in as they enter, and out as they leave.
CREATE WINDOW recent (contestant int) ROWS 100;
CREATE TRIGGER count_in AFTER INSERT ON recent FOR EACH ROW
  UPDATE trends SET votes = votes + 1 WHERE contestant = NEW.contestant;
CREATE TRIGGER count_out AFTER DELETE ON recent FOR EACH ROW
  UPDATE trends SET votes = votes - 1 WHERE contestant = OLD.contestant;

CREATE PROCEDURE post(name text, ids int[]) AS $$
BEGIN
  UPDATE boards SET first = ids[1], second = ids[2], third = ids[3]
   WHERE board = name AND ARRAY[first, second, third] IS DISTINCT FROM ids;
END $$;

CREATE PROCEDURE rank(choice int) AS $$
DECLARE ids int[];
BEGIN
  UPDATE contestants SET votes = votes + 1 WHERE id = choice;
  INSERT INTO recent VALUES (choice);
  ids := ARRAY(SELECT id FROM contestants ORDER BY votes DESC, id LIMIT 3);
  CALL post('top', ids);
  ids := ARRAY(SELECT id FROM contestants ORDER BY votes, id DESC LIMIT 3);
  CALL post('bottom', ids);
  ids := ARRAY(SELECT contestant FROM trends WHERE votes > 0 ORDER BY votes DESC, contestant LIMIT 3);
  CALL post('trending', ids);
  INSERT INTO ranked VALUES (choice);
END $$;

-- Every 1,000 accepted votes the lowest contestant goes, and their voters may vote again.
CREATE PROCEDURE eliminate() AS $$
DECLARE
  so_far bigint;
  lowest int;
BEGIN
  UPDATE contest SET accepted = accepted + 1 WHERE id = 1 RETURNING accepted INTO so_far;
  IF so_far % 1000 <> 0 THEN
    RETURN;
  END IF;
  SELECT id INTO lowest FROM contestants ORDER BY votes, id DESC LIMIT 1;
  DELETE FROM contestants WHERE id = lowest;
  DELETE FROM votes WHERE contestant = lowest;
  IF (SELECT count(*) FROM contestants) = 1 THEN
    DELETE FROM votes;
    DELETE FROM contestants;
    INSERT INTO contestants (id) SELECT generate_series(1, 12);
    UPDATE contest SET season = season + 1 WHERE id = 1;
  END IF;
END $$;

CREATE TRIGGER vote ON ballots FOR EACH ROW CALL vote(NEW.phone, NEW.contestant);
CREATE TRIGGER rank ON accepted FOR EACH ROW CALL rank(NEW.contestant);
CREATE TRIGGER eliminate ON ranked FOR EACH ROW CALL eliminate();
CREATE DATAFLOW contest (vote, rank, eliminate) WITH (recovery = 'strong');
