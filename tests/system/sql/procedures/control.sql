-- Choices.
CREATE PROCEDURE choose(x int) LANGUAGE plpgsql AS $$ BEGIN
  IF x < 0 THEN RAISE NOTICE 'below'; ELSIF x = 0 THEN NULL; ELSEIF x IN (SELECT id FROM t) THEN
    RAISE NOTICE 'known'; ELSE RAISE NOTICE 'else'; END IF;
  IF NOT EXISTS (SELECT 1 FROM u WHERE t_id = x) THEN RAISE NOTICE 'unused'; END IF;
  CASE x WHEN 1, 2 THEN
    CASE 'k' || x WHEN 'k1' THEN RAISE NOTICE 'one'; ELSE RAISE NOTICE 'two'; END CASE;
  WHEN NULL THEN RAISE NOTICE 'never'; ELSE RAISE NOTICE 'other'; END CASE;
  CASE WHEN x IS NULL OR x < 2 THEN RETURN; WHEN 10 / (x - 3) < 0 THEN RAISE NOTICE 'on'; END CASE;
END $$;
CALL choose(-1);
CALL choose(0);
CALL choose(1);
CALL choose(2);
CALL choose(NULL);
CALL choose(3);
--! 22012
CALL choose(4);
--! 20000
DO $$ BEGIN ASSERT 1 < 2; ASSERT (SELECT count(*) FROM t) = 3, 'three'; END $$;
DO $$ BEGIN ASSERT NULL, 'unknown'; END $$;
--! P0004
DO $$ BEGIN ASSERT false; EXCEPTION WHEN others THEN NULL; END $$;
--! P0004
DO $$ BEGIN ASSERT false, 'no'; EXCEPTION WHEN assert_failure THEN RAISE NOTICE '%', SQLERRM; END $$;
DO $$ BEGIN ASSERT false, NULL; EXCEPTION WHEN assert_failure THEN RAISE NOTICE '%', SQLERRM; END $$;

-- Loops.
DO $$ DECLARE i text := 'outer'; last int := 3; BEGIN
  FOR i IN 1..last LOOP last := 10; RAISE NOTICE '%', i; i := i + 5; END LOOP;
  RAISE NOTICE '% %', i, found;
  FOR i IN REVERSE 10..1 BY 4 LOOP RAISE NOTICE '%', i; END LOOP;
  FOR i IN REVERSE (last - 8)..(1) LOOP RAISE NOTICE '%', i; END LOOP;
  FOR i IN 2..1 LOOP RAISE NOTICE 'never'; END LOOP; RAISE NOTICE '%', found;
  FOR i IN 2147483646..2147483647 LOOP RAISE NOTICE '%', i; END LOOP;
  FOR i IN 0.6 .. '2' LOOP RAISE NOTICE '%', i; END LOOP;
  FOR i IN (SELECT min(id) FROM t)..(SELECT max(id) FROM t) BY 2 LOOP RAISE NOTICE '%', i; END LOOP;
END $$;
DO $$ BEGIN FOR i IN 1..NULL LOOP END LOOP; END $$;
--! 22004
DO $$ BEGIN FOR i IN 1..2 BY 0 LOOP END LOOP; END $$;
--! 22023
DO $$ DECLARE k int := 0; BEGIN
  WHILE NULL LOOP RAISE NOTICE 'never'; END LOOP;
  <<rows>> LOOP
    k := k + 1;
    <<columns>> FOR j IN 1..4 LOOP
      CONTINUE WHEN j = 1; CONTINUE rows WHEN j > k; EXIT rows WHEN k = 4; EXIT WHEN NULL;
      <<part>> BEGIN EXIT part WHEN j = 2; RAISE NOTICE 'rest'; EXIT; END part;
      RAISE NOTICE '% %', k, columns.j;
    END LOOP columns;
  END LOOP rows;
  WHILE (SELECT max(n) FROM t) < 23 LOOP UPDATE t SET n = n + 1; END LOOP;
END $$;
DO $$ DECLARE a int := 5; b text := 'b'; r record; BEGIN
  FOR a, b IN SELECT id, tag FROM t WHERE id > 5 LOOP END LOOP; RAISE NOTICE '% % %', a, b, found;
  FOR a, b IN SELECT id, tag FROM t ORDER BY id DESC LOOP EXIT WHEN a = 2; END LOOP;
  RAISE NOTICE '% % %', a, b, found;
  FOR a IN (SELECT id FROM t ORDER BY id) LOOP
    FOR r IN SELECT * FROM u WHERE t_id = a ORDER BY id LOOP RAISE NOTICE '% %', a, r.id; END LOOP;
    INSERT INTO t VALUES (a + 10, 0);
  END LOOP;
  FOR a IN (SELECT 2) UNION (SELECT 1) ORDER BY 1 LOOP RAISE NOTICE '%', a; END LOOP;
  FOR a, b IN VALUES (1, 'x'), (2, 'y') LOOP RAISE NOTICE '% %', a, b; END LOOP;
  FOR a IN SELECT 7 LOOP RAISE NOTICE '%', a; END LOOP;
  FOR a IN WITH w AS (SELECT 8 AS v) SELECT v FROM w LOOP RAISE NOTICE '%', a; END LOOP;
  b := 0; FOR a IN DELETE FROM t WHERE id > 10 RETURNING id LOOP b := b::int + a; END LOOP;
  RAISE NOTICE '%', b;
END $$;
DO $$ BEGIN EXIT; END $$;
--! 42601
DO $$ <<b>> BEGIN LOOP CONTINUE b; END LOOP; END $$;
--! 42601

-- Messages.
DO $$ BEGIN
  RAISE NOTICE '100%% of %, %%%', NULL::int, 'it''s'; RAISE WARNING 'w'; RAISE INFO 'i %', 1e3;
  RAISE DEBUG 'd'; RAISE LOG 'l'; RAISE NOTICE USING MESSAGE = 'm' || 1; RAISE NOTICE division_by_zero;
  RAISE NOTICE E'a\tb %', NULL; RAISE NOTICE '';
END $$;
DO $$ BEGIN RAISE 'account % is %', 1, 'empty'; END $$;
--! P0001
DO $$ BEGIN RAISE EXCEPTION USING MESSAGE = 'by option'; END $$;
--! P0001
DO $$ BEGIN RAISE unique_violation USING MESSAGE = 'twice', HINT = 'once'; END $$;
--! 23505
DO $$ BEGIN RAISE SQLSTATE 'AB123'; END $$;
--! AB123
DO $$ BEGIN RAISE 'x' USING ERRCODE = 'check' || '_violation', DETAIL = 1; END $$;
--! 23514
DO $$ BEGIN RAISE 'x' USING ERRCODE = 'nonsense'; END $$;
--! 42704
DO $$ BEGIN RAISE 'x' USING HINT = NULL; END $$;
--! 22004
DO $$ BEGIN RAISE '% %', 1; END $$;
--! 42601
DO $$ BEGIN RAISE undefined_object; END $$;
--! 42704
DO $$ BEGIN NULL; EXCEPTION WHEN deadlock_detected OR lock_not_available OR undefined_table
  OR transaction_rollback OR invalid_transaction_state OR datatype_mismatch THEN NULL; END $$;

-- Handlers.
DO $$ DECLARE x int := 1; BEGIN
  UPDATE t SET n = 100 WHERE id = 1;
  BEGIN
    x := 2; UPDATE t SET n = 200; DELETE FROM u WHERE t_id = 1; INSERT INTO u VALUES (9, 1, 1, 'n');
    INSERT INTO t VALUES (5, 5), (1, 1);
  EXCEPTION WHEN division_by_zero THEN RAISE NOTICE 'wrong';
    WHEN not_null_violation OR unique_violation THEN
      RAISE NOTICE '% % % %', SQLSTATE, x, (SELECT sum(n) FROM t), (SELECT sum(id) FROM u WHERE t_id = 1);
      INSERT INTO t VALUES (5, 50);
  END;
END $$;
DO $$ BEGIN
  BEGIN
    INSERT INTO t VALUES (6, 6);
    BEGIN INSERT INTO t VALUES (7, 7); EXCEPTION WHEN others THEN NULL; END;
    BEGIN TRUNCATE u; RAISE 'the first, with a text of some length';
    EXCEPTION WHEN raise_exception THEN
      INSERT INTO t VALUES (8, 8);
      BEGIN RAISE SQLSTATE '22012' USING MESSAGE = 'the second';
      EXCEPTION WHEN data_exception THEN RAISE NOTICE '% %', SQLSTATE, SQLERRM; END;
      RAISE NOTICE '% %', SQLSTATE, SQLERRM;
      BEGIN RAISE; EXCEPTION WHEN others THEN RAISE NOTICE 'again %', SQLERRM; END;
      RAISE;
    END;
  EXCEPTION WHEN SQLSTATE 'P0001' THEN RAISE NOTICE '% %', SQLERRM, (SELECT count(*) FROM t);
  END;
END $$;
DO $$ BEGIN DELETE FROM t; RAISE 'a'; EXCEPTION WHEN raise_exception THEN DELETE FROM u; RAISE 'b %', SQLERRM;
  WHEN others THEN NULL; END $$;
--! P0001
DO $$ DECLARE z int := 0; x int := 1 / z; BEGIN NULL; EXCEPTION WHEN others THEN NULL; END $$;
--! 22012
DO $$ BEGIN FOR i IN 1..6 LOOP
  <<attempt>> BEGIN
    INSERT INTO t VALUES (i, 60 / (i - 4)); EXIT attempt WHEN i = 6; RAISE NOTICE 'in %', i;
  EXCEPTION WHEN integrity_constraint_violation THEN CONTINUE WHEN i < 3; UPDATE t SET n = -i WHERE id = i;
    WHEN others THEN EXIT attempt;
  END;
  RAISE NOTICE 'after %', i;
END LOOP; END $$;
DO $$ DECLARE a text; BEGIN GET STACKED DIAGNOSTICS a = MESSAGE_TEXT; END $$;
--! 0Z002
DO $$ DECLARE a text; b text; c bigint; d int; BEGIN
  UPDATE t SET n = n WHERE id < 3; GET DIAGNOSTICS c = ROW_COUNT, d := ROW_COUNT;
  RAISE 'mine' USING ERRCODE = '22023';
EXCEPTION WHEN others THEN
  GET STACKED DIAGNOSTICS a = RETURNED_SQLSTATE, b = MESSAGE_TEXT; RAISE NOTICE '% % % %', a, b, c, d;
END $$;

-- Calls.
CREATE PROCEDURE split(whole text, OUT head text, INOUT tail text, size int DEFAULT 20) AS $$ BEGIN
  RAISE NOTICE '% % %', $1, head, $4; head := left(whole, size); tail := substr(split.whole, size) || tail;
  whole := 'changed, but only in here';
END $$ LANGUAGE plpgsql;
CALL split('a text that is long enough for two long parts', NULL, '!');
CALL split('abc', 'ignored', size => 2, tail => NULL);
CALL split(tail := 'z', whole := NULL, head := NULL);
CALL split('abc');
--! 42883
CALL split('abc', NULL, 'x', 1, 2);
--! 42883
CALL split('abc', NULL, 'x', size => true);
--! 42883
CALL nowhere();
--! 42883
DO $$ DECLARE a text := repeat('abcdefg', 9); b text := repeat('12345', 9); w t%ROWTYPE; BEGIN
  CALL split(a, b, a); RAISE NOTICE '% %', a, b;
  CALL split(b, a, b, 15); RAISE NOTICE '% %', a, b;
  CALL split(a || b, w.tag, tail => a); RAISE NOTICE '% %', a, w.tag;
END $$;
DO $$ BEGIN CALL split('a', 'b', 'c'); END $$;
--! 42601
CREATE PROCEDURE swap(INOUT a text, INOUT b text) AS $$ BEGIN SELECT a, b INTO b, a; END $$ LANGUAGE plpgsql;
CREATE PROCEDURE untouched(INOUT a text, INOUT b text) AS $$ BEGIN END $$ LANGUAGE plpgsql;
DO $$ DECLARE a text := repeat('a', 20); b text := repeat('b', 300); BEGIN
  CALL swap(a, b); CALL untouched(b, a); CALL swap(b, a); RAISE NOTICE '% %', a, b;
END $$;
CREATE PROCEDURE unnamed(int, numeric, varchar, OUT bigint, OUT numeric, OUT text) AS $$
BEGIN $4 := $1 * 2; $5 := $2; SELECT $3 INTO $6; END $$ LANGUAGE plpgsql;
CALL unnamed('4', 1.25, 'abc', NULL, NULL, NULL);
CREATE PROCEDURE take(k int, INOUT rest int) AS $$ DECLARE calls int := 0; BEGIN
  calls := calls + 1; RAISE NOTICE '% %', calls, found;
  UPDATE t SET n = n - 60 WHERE id = k RETURNING n INTO rest;
  IF rest < 0 THEN RAISE 'only % left', rest + 60; END IF;
END $$ LANGUAGE plpgsql;
DO $$ DECLARE rest int; BEGIN
  PERFORM 1 WHERE false; CALL take(1, rest); RAISE NOTICE '% %', rest, found;
  BEGIN CALL take(1, rest); EXCEPTION WHEN others THEN RAISE NOTICE '% %', SQLERRM, rest; END;
END $$;
CALL take(1, 0);
--! P0001
CREATE PROCEDURE take(k int, INOUT rest int) AS $$ BEGIN END $$ LANGUAGE plpgsql;
--! 42723
CREATE PROCEDURE tagged(k int, OUT word text) AS $$ BEGIN
  CALL split('a text that is to be split', $2, word, $1); word := k;
END $$ LANGUAGE plpgsql;
CALL tagged(3, NULL);
DROP PROCEDURE take(int, int);
DROP PROCEDURE take;
--! 42883
