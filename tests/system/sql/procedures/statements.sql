-- INTO, FOUND and ROW_COUNT.
DO $$ DECLARE a int; b text; c int; BEGIN
  RAISE NOTICE '%', found;
  SELECT id, tag INTO a, b FROM t ORDER BY id DESC; GET DIAGNOSTICS c = ROW_COUNT;
  RAISE NOTICE '% % % %', a, b, c, found;
  SELECT INTO a, b id, tag FROM t WHERE id = 0; RAISE NOTICE '% % %', a, b, found;
  SELECT id, tag, n FROM t WHERE id = 1 INTO a, b; RAISE NOTICE '% %', a, b;
  SELECT n INTO STRICT a, b FROM t WHERE id = 2 FOR UPDATE; RAISE NOTICE '% %', a, b;
  SELECT max(n) INTO a FROM t WHERE id = 0; RAISE NOTICE '% %', a, found;
  SELECT n FROM t INTO a WHERE id = 2; RAISE NOTICE '%', a;
  SELECT DISTINCT n INTO a FROM t UNION SELECT 5 ORDER BY 1; RAISE NOTICE '%', a;
  WITH w AS (SELECT sum(n) AS s FROM t) SELECT s INTO a FROM w; RAISE NOTICE '%', a;
  PERFORM * FROM t WHERE n = 20; GET DIAGNOSTICS c = ROW_COUNT; RAISE NOTICE '% %', c, found;
  PERFORM FROM t WHERE n = 21; RAISE NOTICE '%', found;
  a := (SELECT 1); RAISE NOTICE '%', found;
  UPDATE t SET n = n WHERE n = 20; GET DIAGNOSTICS c = ROW_COUNT; RAISE NOTICE '% %', c, found;
  INSERT INTO t VALUES (1, 1) ON CONFLICT DO NOTHING RETURNING id INTO a; RAISE NOTICE '% %', a, found;
  INSERT INTO t VALUES (4, 4) RETURNING tag INTO b; RAISE NOTICE '% %', b, found;
  DELETE FROM t WHERE id = 9 RETURNING tag INTO b; RAISE NOTICE '% %', b, found;
  DELETE FROM t WHERE id = 4 RETURNING id, tag INTO STRICT a, b; RAISE NOTICE '% %', a, b;
END $$;
DO $$ DECLARE a int; BEGIN SELECT id INTO STRICT a FROM t WHERE id = 0; END $$;
--! P0002
DO $$ DECLARE a int; BEGIN SELECT id INTO STRICT a FROM t; END $$;
--! P0003
DO $$ DECLARE a int; BEGIN UPDATE t SET n = 0 RETURNING id INTO a; END $$;
--! P0003
DO $$ DECLARE a int; BEGIN a := (SELECT id FROM t); END $$;
--! 21000
DO $$ DECLARE a int; BEGIN a := generate_series(1, 2); END $$;
--! 21000
DO $$ BEGIN SELECT 1; END $$;
--! 42601
DO $$ BEGIN DELETE FROM t RETURNING id; END $$;
--! 42601
DO $$ DECLARE z int := 0; BEGIN PERFORM 1 / z; END $$;
--! 22012
DO $$ DECLARE a int; BEGIN SELECT 10 / (2 - id) INTO a FROM t WHERE id <> 2 ORDER BY id; RAISE NOTICE '%', a; END $$;

-- Variables in each clause. A procedure is planned once, and called with several values.
CREATE PROCEDURE ask(k int, word text) LANGUAGE plpgsql AS $$ DECLARE r record; s text; BEGIN
  RAISE NOTICE 'key %', (SELECT tag FROM t WHERE id = k);
  RAISE NOTICE 'index %', (SELECT sum(price) FROM u WHERE t_id = k + 0);
  RAISE NOTICE 'wider key % %', (SELECT n FROM t WHERE id = k * 5000000000), (SELECT n FROM t WHERE id = k / 2.0);
  RAISE NOTICE 'in %', (SELECT count(*) FROM t WHERE id IN (k, k + 1, 1) AND n NOT IN (k, 0));
  RAISE NOTICE 'range %', (SELECT count(*) FROM t WHERE id BETWEEN k AND k + 1);
  RAISE NOTICE 'or %', (SELECT count(*) FROM t WHERE k IS NULL OR id = k);
  RAISE NOTICE 'gate %', (SELECT count(*) FROM t WHERE k > 1);
  RAISE NOTICE 'like % %', (SELECT count(*) FROM t WHERE tag LIKE word || '%'), (SELECT count(*) FROM u WHERE code ~ word);
  RAISE NOTICE 'pattern % % %', 'xa' LIKE '%' || word, regexp_replace('axa', word, '-', 'g'), word SIMILAR TO 'a|b';
  RAISE NOTICE 'join %', (SELECT count(u.id) FROM t LEFT JOIN u ON u.t_id = t.id AND u.id > k);
  RAISE NOTICE 'full %', (SELECT count(*) FROM t FULL JOIN u ON u.id = t.id + k);
  RAISE NOTICE 'correlated %', (SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM u WHERE t_id = t.id AND u.id >= k));
  RAISE NOTICE 'scalar %', (SELECT sum((SELECT max(u.id) + k FROM u WHERE t_id = t.id)) FROM t);
  RAISE NOTICE 'member % %', k IN (SELECT t_id FROM u), k > ALL (SELECT id FROM t WHERE id < 3);
  RAISE NOTICE 'with %', (WITH w AS (SELECT id + k AS v FROM t) SELECT sum(a.v * b.v) FROM w a, w b);
  RAISE NOTICE 'recursive %', (WITH RECURSIVE w (v) AS (SELECT k UNION ALL SELECT v + 1 FROM w WHERE v < k * 3) SELECT sum(v) FROM w);
  RAISE NOTICE 'series %', (SELECT sum(g) FROM generate_series(1, k) g);
  RAISE NOTICE 'values %', (SELECT max(v) FROM (VALUES (k), (2)) x (v));
  RAISE NOTICE 'aggregate % %', (SELECT string_agg(code, word ORDER BY id) FILTER (WHERE id > k) FROM u), (SELECT sum(k) + k FROM t);
  RAISE NOTICE 'limit %', ARRAY(SELECT id FROM u ORDER BY id LIMIT k OFFSET k - 1);
  RAISE NOTICE 'order %', ARRAY(SELECT id FROM u ORDER BY k, abs(id - k), id);
  RAISE NOTICE 'round % %', round(1.23456, k), date_trunc(CASE k WHEN 1 THEN 'day' ELSE 'year' END, timestamp '2024-02-29 10:00');
  FOR r IN SELECT id / k AS g, count(*) + k AS c FROM u GROUP BY id / k HAVING count(*) >= k - 1 ORDER BY 1 LOOP
    RAISE NOTICE 'group % %', r.g, r.c;
  END LOOP;
  FOR r IN SELECT lag(id, 1, -k) OVER w AS a, sum(id * k) OVER (PARTITION BY id > k) AS b, rank() OVER w AS c
           FROM u WINDOW w AS (ORDER BY id) ORDER BY id LOOP
    RAISE NOTICE 'over % % %', r.a, r.b, r.c;
  END LOOP;
  FOR s IN SELECT word UNION SELECT code FROM u EXCEPT SELECT 'y' || k ORDER BY 1 LOOP RAISE NOTICE 'set %', s; END LOOP;
END $$;
CALL ask(1, 'a');
CALL ask(2, 'x');
CALL ask(3, 'a tag too long to');
CALL ask(NULL, NULL);
CREATE PROCEDURE frames(k int) LANGUAGE plpgsql AS $$ BEGIN
  RAISE NOTICE '%', ARRAY(SELECT sum(id) OVER (ORDER BY id ROWS k PRECEDING) FROM u ORDER BY id);
  RAISE NOTICE '%', ARRAY(SELECT id FROM (SELECT id, row_number() OVER (ORDER BY id) AS p FROM u) x WHERE p <= k ORDER BY 1);
  RAISE NOTICE '%', ARRAY(SELECT id FROM u ORDER BY id LIMIT k - 1);
END $$;
CREATE PROCEDURE page(number int, size int, OUT ids int[]) LANGUAGE plpgsql AS $$ BEGIN
  ids := ARRAY(SELECT id FROM u ORDER BY id LIMIT size OFFSET (number - 2) * size);
END $$;
CALL page(3, 2, NULL);
CALL page(1, 2, NULL);
--! 2201X
CALL frames(1);
CALL frames(3);
CALL frames(0);
--! 2201W

-- A plain view's names are its own.
CREATE VIEW priced AS SELECT t_id, sum(price) AS total FROM u WHERE code <> '' GROUP BY t_id;
DO $$ DECLARE price int := 100; code text := ''; BEGIN
  UPDATE u SET price = 3 WHERE id = 3;
  RAISE NOTICE '%', (SELECT sum(total) + price FROM priced WHERE t_id < price);
END $$;

-- Writes.
CREATE PROCEDURE put(id int, n int, tag text) LANGUAGE plpgsql AS $$ DECLARE was int; BEGIN
  INSERT INTO t AS old (id, n, tag) VALUES (id, n, tag) ON CONFLICT DO NOTHING;
  UPDATE t SET n = t.n + put.n, tag = put.tag WHERE t.id = put.id RETURNING t.n - put.n INTO was;
  RAISE NOTICE '%', was;
END $$;
CALL put(1, 5, 'five');
CALL put(5, 5, NULL);
CALL put(6, NULL, 'x');
--! 23502
CREATE PROCEDURE change(k int, step int) LANGUAGE plpgsql AS $$ DECLARE c int; BEGIN
  INSERT INTO t VALUES (k, step), (k + 1, step) ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n * step WHERE t.n > step;
  GET DIAGNOSTICS c = ROW_COUNT; RAISE NOTICE '%', c;
  INSERT INTO u (id, t_id, price) SELECT (SELECT max(id) FROM u) + id, id, step / 3.0 FROM t WHERE id <= k;
  UPDATE u SET price = (SELECT n + step FROM t WHERE t.id = u.t_id) WHERE t_id = k;
  GET DIAGNOSTICS c = ROW_COUNT; RAISE NOTICE '%', c;
  DELETE FROM u WHERE id > k * 3 AND t_id IN (SELECT id FROM t WHERE n > step);
  GET DIAGNOSTICS c = ROW_COUNT; RAISE NOTICE '%', c;
  UPDATE u SET t_id = t_id + step WHERE t_id = k;
  UPDATE t SET id = id + 100, tag = DEFAULT WHERE id = k + 1;
  RAISE NOTICE '%', ARRAY(SELECT id FROM u WHERE t_id = k + step ORDER BY id);
END $$;
CALL change(1, 2);
CALL change(2, 1);
CALL change(1, 1);
--! 23505
CALL change(3, 9999);
--! 22003
DO $$ BEGIN INSERT INTO t VALUES (1, 1), (1, 2) ON CONFLICT (id) DO UPDATE SET n = 0; END $$;
--! 21000
DO $$ DECLARE k int := 50; BEGIN
  INSERT INTO t VALUES (k, 1); DELETE FROM t WHERE id = k; INSERT INTO t VALUES (k, 2);
  UPDATE t SET n = n + 1 WHERE id = k; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, 0);
  TRUNCATE u; RAISE NOTICE '%', found; INSERT INTO u VALUES (1, k);
END $$;

-- More rows than a batch has.
CREATE TABLE big (id int PRIMARY KEY, kind int, word text);
CREATE INDEX ON big (kind);
CREATE PROCEDURE survey(k int) LANGUAGE plpgsql AS $$ DECLARE r record; h text := ''; c int; BEGIN
  FOR r IN SELECT * FROM big WHERE kind = k ORDER BY id DESC LOOP h := md5(h || r.word); END LOOP;
  SELECT * INTO r FROM big ORDER BY word DESC, id LIMIT 1;
  PERFORM 1 FROM big a JOIN big b ON b.id = a.id + k; GET DIAGNOSTICS c = ROW_COUNT;
  RAISE NOTICE '% % % %', h, r.id, c, (SELECT sum(length(word)) FROM big);
END $$;
CALL survey(0);
DO $$ DECLARE c int; last int := 9000; BEGIN
  INSERT INTO big SELECT g, g % 2, 'a word of some length, ' || g FROM generate_series(1, last) g;
  GET DIAGNOSTICS c = ROW_COUNT; RAISE NOTICE '%', c; CALL survey(1);
  BEGIN
    UPDATE big SET kind = 1 - kind, word = upper(word) WHERE id > 10; CALL survey(0);
    DELETE FROM big WHERE kind = 1; UPDATE big SET kind = 1 / (last - 1 - id);
  EXCEPTION WHEN division_by_zero THEN CALL survey(0);
  END;
  DELETE FROM big WHERE id % 3 > 0; GET DIAGNOSTICS c = ROW_COUNT; RAISE NOTICE '%', c;
END $$;
CALL survey(1);
