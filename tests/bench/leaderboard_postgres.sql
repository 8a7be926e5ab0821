-- examples/leaderboard for PostgreSQL: the same tables, kept by one function in few statements.

-- A low fillfactor has a hot page pruned early, so that scans pass few dead rows. Finding the
-- votes of one contestant by a scan costs less than an index on them would.
CREATE TABLE contestants (id int PRIMARY KEY, votes int NOT NULL DEFAULT 0) WITH (fillfactor = 10);
CREATE TABLE votes (phone bigint PRIMARY KEY, contestant int NOT NULL);
CREATE TABLE trends (contestant int PRIMARY KEY, votes int NOT NULL DEFAULT 0)
  WITH (fillfactor = 10);
CREATE TABLE boards (board text PRIMARY KEY, first int, second int, third int)
  WITH (fillfactor = 10);
-- The window, and what the boards last showed, ride in a row that every vote updates anyway.
CREATE TABLE contest (
  season int NOT NULL, accepted bigint NOT NULL,
  recent smallint[] NOT NULL, top int[], bottom int[], trending int[]
) WITH (fillfactor = 10);

INSERT INTO contestants (id) SELECT generate_series(1, 12);
INSERT INTO trends (contestant) SELECT generate_series(1, 12);
INSERT INTO boards (board) VALUES ('top'), ('bottom'), ('trending');
INSERT INTO contest VALUES (1, 0, '{}');
ANALYZE contestants, trends, boards, contest;

CREATE FUNCTION cast_ballot(caller bigint, choice int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  was contest;
  leaving int;
  ranking int[];
  standing int;
  highest int[];
  lowest int[];
  rising int[];
BEGIN
  INSERT INTO votes SELECT caller, id FROM contestants WHERE id = choice ON CONFLICT DO NOTHING;
  IF NOT FOUND THEN
    RETURN;
  END IF;

  SELECT * INTO was FROM contest;
  UPDATE contestants SET votes = votes + 1 WHERE id = choice;
  SELECT ARRAY(SELECT id FROM contestants ORDER BY votes DESC, id) INTO ranking;
  standing := cardinality(ranking);
  highest := ranking[1:3];
  lowest := ARRAY[ranking[standing], ranking[standing - 1], ranking[standing - 2]];
  leaving := was.recent[100];
  IF leaving = choice THEN
    rising := was.trending;
  ELSE
    UPDATE trends SET votes = votes + CASE contestant WHEN choice THEN 1 ELSE -1 END
     WHERE contestant = choice OR contestant = leaving;
    SELECT ARRAY(SELECT contestant FROM trends WHERE votes > 0
                  ORDER BY votes DESC, contestant LIMIT 3) INTO rising;
  END IF;
  IF highest IS DISTINCT FROM was.top THEN
    UPDATE boards SET first = highest[1], second = highest[2], third = highest[3]
     WHERE board = 'top';
  END IF;
  IF lowest IS DISTINCT FROM was.bottom THEN
    UPDATE boards SET first = lowest[1], second = lowest[2], third = lowest[3]
     WHERE board = 'bottom';
  END IF;
  IF rising IS DISTINCT FROM was.trending THEN
    UPDATE boards SET first = rising[1], second = rising[2], third = rising[3]
     WHERE board = 'trending';
  END IF;
  UPDATE contest SET accepted = accepted + 1, recent = choice::smallint || recent[1:99],
                     top = highest, bottom = lowest, trending = rising;

  IF (was.accepted + 1) % 1000 <> 0 THEN
    RETURN;
  ELSIF standing > 2 THEN
    DELETE FROM contestants WHERE id = lowest[1];
    DELETE FROM votes WHERE contestant = lowest[1];
  ELSE
    TRUNCATE votes;
    DELETE FROM contestants;
    INSERT INTO contestants (id) SELECT generate_series(1, 12);
    UPDATE contest SET season = season + 1;
  END IF;
END $$;
