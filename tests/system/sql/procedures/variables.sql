-- Declarations.
DO $$ DECLARE a int; b CONSTANT text := 'b'; c numeric(4,1) NOT NULL DEFAULT 1.25; d int = c * 2;
  e u.price%TYPE := 1.005; f bool; g date := '2024-02-29'; h interval := '90 min'; j jsonb := '{"a":1}';
  k int[] := ARRAY[1, 2]; l uuid := 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'; m bytea := '\x00ff';
BEGIN RAISE NOTICE '% % % % % % % % % % % %', a, b, c, d, e, f, g, h, j, k, l, m; END $$;
DO $$ <<outside>> DECLARE x int := 1; BEGIN
  DECLARE x int := x + 10; BEGIN outside.x := x + 1; RAISE NOTICE '% %', x, outside.x; END;
  RAISE NOTICE '%', x;
END outside $$;
DO $$ BEGIN FOR i IN 1..2 LOOP
  DECLARE x int; y text := 'first value of y, number ' || i; r record; w t%ROWTYPE; BEGIN
    RAISE NOTICE '% % %', x, y, w.id; x := i; y := NULL; SELECT * INTO w FROM t WHERE id = 1;
  END;
END LOOP; END $$;
DO $$ DECLARE "Odd Name" int := 1; value int := 2; name text := 'n'; count int := 3; key int; BEGIN
  value := value + "Odd Name"; key = count; RAISE NOTICE '% % %', value, name, key; -- a comment
  /* another */ END; $$ LANGUAGE plpgsql;
DO $$ DECLARE x int NOT NULL := 1; BEGIN x := NULL; END $$;
--! 22004
DO $$ DECLARE x int NOT NULL := 1; BEGIN SELECT n INTO x FROM t WHERE id = 0; END $$;
--! 22004
DO $$ DECLARE x CONSTANT int := 1; BEGIN x := 2; END $$;
--! 22005
DO $$ DECLARE x int; x text; BEGIN END $$;
--! 42601
DO $$ BEGIN x := 1; END $$;
--! 42601
DO $$ DECLARE n int; BEGIN PERFORM n FROM t; END $$;
--! 42702
DO $$ DECLARE a numeric(4,1); b a%TYPE := 1.26; BEGIN RAISE NOTICE '%', b; END $$;

-- Conversions.
DO $$ DECLARE i int; s text; b bool; f float8; d date; z timestamptz; n numeric(5,2); BEGIN
  i := 2.5; RAISE NOTICE '%', i;
  i := 2.5::float8; RAISE NOTICE '%', i;
  i := '12'; s := i; i := s || '3'; RAISE NOTICE '% %', i, s;
  b := 1; RAISE NOTICE '%', b;
  s := b; RAISE NOTICE '%', s;
  b := 'no'::text; f := 1 / 3.0; n := f; RAISE NOTICE '% % %', b, f, n;
  z := '2024-02-29 23:30+00'; d := z; s := d + 1; RAISE NOTICE '% %', d, s;
  SELECT price, id, '7'::text INTO i, s, f FROM u WHERE id = 1; RAISE NOTICE '% % %', i, s, f;
  SELECT '8', NULL, 'yes' INTO i, d, b; RAISE NOTICE '% % %', i, d, b;
  i := '{"a": 5}'::jsonb -> 'a'; RAISE NOTICE '%', i;
  IF 1 THEN RAISE NOTICE 'one'; END IF;
  IF 'f'::text THEN RAISE NOTICE 'f'; END IF;
END $$;
DO $$ DECLARE i int; BEGIN i := true; END $$;
--! 22P02
DO $$ DECLARE b bool; BEGIN b := 2; END $$;
--! 22P02
DO $$ DECLARE i smallint := 32767; BEGIN i := i + 1; END $$;
--! 22003
DO $$ DECLARE s varchar(3); BEGIN s := 'four'; END $$;
--! 22001
DO $$ DECLARE s u.code%TYPE; BEGIN SELECT tag INTO s FROM t WHERE id = 2; END $$;
--! 22001
DO $$ DECLARE i int; BEGIN SELECT tag INTO i FROM t WHERE id = 1; END $$;
--! 22P02
DO $$ DECLARE c char(4) := 'ab'; BEGIN RAISE NOTICE '[%] %', c, length(c); END $$;

-- A variable's text is its own, whatever becomes of where it came from.
DO $$ DECLARE a text := repeat('abcdefghij', 5); b text := repeat('0123456789', 9); c text; BEGIN
  a := substr(a, 3); a := a; RAISE NOTICE '%', a;
  SELECT b, a INTO a, b; RAISE NOTICE '% %', a, b;
  SELECT b, a, a INTO a, b, c FROM t WHERE id = 1; RAISE NOTICE '% % %', a, b, c;
  SELECT right(b, 20), left(a, 30) INTO a, b FROM t GROUP BY n LIMIT 1; RAISE NOTICE '% %', a, b;
  c := a; a := upper(b); RAISE NOTICE '% %', a, c;
  FOR i IN 1..12 LOOP a := a || a; END LOOP;
  WHILE length(a) > 5 LOOP a := substr(a, length(a) / 3); c := md5(c || a); END LOOP;
  RAISE NOTICE '% %', a, c;
END $$;
DO $$ DECLARE s text := 'the text that the query has read'; r record; BEGIN
  FOR r IN SELECT id, s AS copy, tag FROM t WHERE s LIKE 'the%' ORDER BY id LOOP
    s := upper(s) || r.id; UPDATE t SET tag = s; RAISE NOTICE '% % %', r.id, r.copy, r.tag;
  END LOOP;
  FOR s IN SELECT s || id FROM t UNION ALL SELECT s ORDER BY 1 LOOP RAISE NOTICE '%', s; END LOOP;
  FOR r IN SELECT * FROM t ORDER BY id LOOP
    DELETE FROM t; INSERT INTO t VALUES (1, 1, repeat('z', 40)); RAISE NOTICE '%', r.tag;
  END LOOP;
  s := 'what the row is given, and keeps'; INSERT INTO t VALUES (2, 2, s); s := upper(s);
  UPDATE t SET tag = s WHERE id = 1 RETURNING lower(tag) || tag INTO s; RAISE NOTICE '%', s;
END $$;

-- Arrays and jsonb.
DO $$ DECLARE a int[] := '{}'; s text[]; j jsonb := '{}'; x int; BEGIN
  FOR i IN 1..6 LOOP a := a || i * i; j := j || jsonb_build_object('k' || i, a[i]); END LOOP;
  SELECT array_agg(tag ORDER BY id) INTO s FROM t;
  RAISE NOTICE '% % % % %', a, a[2:3], s, j, j ->> 'k3';
  FOR x IN SELECT unnest(a) LOOP a := array_append(a, x); END LOOP;
  RAISE NOTICE '% %', a, (SELECT count(*) FROM t WHERE id = ANY (a));
END $$;
DO $$ DECLARE a text[] := ARRAY['one that is too long to lie inline', NULL, 'c']; s text; BEGIN
  <<each>> FOREACH s IN ARRAY a LOOP
    CONTINUE each WHEN s IS NULL; a := a || s; RAISE NOTICE '%', s;
  END LOOP each;
  RAISE NOTICE '% % %', found, s, a;
  FOREACH s IN ARRAY '{}'::int[] LOOP RAISE NOTICE 'never'; END LOOP;
  RAISE NOTICE '% %', found, s;
END $$;
DO $$ DECLARE a int[]; x int; BEGIN FOREACH x IN ARRAY a LOOP END LOOP; END $$;
--! 22004

-- Records.
DO $$ DECLARE r record; w t%ROWTYPE; BEGIN
  SELECT * INTO w FROM t WHERE id = 1; w.id := 7; w.n := w.n + 1.6; INSERT INTO t VALUES (w.*);
  w.id := 8; INSERT INTO t SELECT w.*;
  SELECT 9 INTO w; RAISE NOTICE '% % %', w.id, w.n, w.tag;
  SELECT id, tag AS word INTO r FROM t WHERE id = 2; RAISE NOTICE '% %', r.id, r.word;
  SELECT r.word AS id, r.id AS word INTO r; RAISE NOTICE '% %', r.id, r.word;
  SELECT * INTO r FROM u WHERE id = 0; RAISE NOTICE '% %', r.price, found;
  SELECT n, id INTO w.id, w.n FROM t WHERE id = 7; RAISE NOTICE '% %', w.id, w.n;
  UPDATE u SET price = price * 2 WHERE id = 1 RETURNING * INTO r; RAISE NOTICE '%', r.price;
END $$;
DO $$ DECLARE r record; w t%ROWTYPE; before t%ROWTYPE; BEGIN
  RAISE NOTICE '% %', w IS NULL, w IS NOT NULL;
  FOR r IN SELECT * FROM t ORDER BY id LOOP
    before := w; w := r; RAISE NOTICE '% % %', before.id, w.tag, w IS NOT NULL;
  END LOOP;
  w.tag := NULL; RAISE NOTICE '% %', w IS NULL, w IS NOT NULL;
  r := before; RAISE NOTICE '% %', r.id, r.tag;
  RAISE NOTICE '% % % %', w IS DISTINCT FROM r, r IS NOT DISTINCT FROM before, to_jsonb(w), w::text;
  INSERT INTO t VALUES (20, 0, to_jsonb(r) ->> 'n');
  w := NULL; RAISE NOTICE '% %', w.id, w IS NULL;
  FOR r IN SELECT *, 'a "b", \c' AS odd, true AS yes FROM u ORDER BY id LOOP
    RAISE NOTICE 'row % of %', r, r.id;
  END LOOP;
END $$;
DO $$ DECLARE r record; BEGIN RAISE NOTICE '%', r.id; END $$;
--! 55000
DO $$ DECLARE w t%ROWTYPE; BEGIN w.nothing := 1; END $$;
--! 42703
