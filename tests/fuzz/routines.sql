-- Seeds for sql_fuzz.c. Each statement is one, after the definitions that it names.
CREATE STREAM s (k int, n numeric, ts timestamptz) WITH (batch_column = 'k');
CREATE STREAM o (k int, note text);
CREATE CTABLE t (k int PRIMARY KEY, n numeric);
CREATE WINDOW w (k int) ROWS 3 SLIDE 2;
CREATE WINDOW r (n numeric, ts timestamptz) RANGE INTERVAL '1 minute' SLIDE INTERVAL '1 second' ON ts;
CREATE PROCEDURE p (a int, INOUT b t.n%TYPE DEFAULT 1) WITH (time_limit = '1 second') AS $$
BEGIN
  UPDATE t SET n = n + b WHERE k = a RETURNING n INTO b;
  IF NOT FOUND THEN RAISE EXCEPTION 'no %', a USING ERRCODE = '22000', HINT = 'add it';
  ELSIF b > 9 THEN DELETE FROM t WHERE k = a; END IF;
EXCEPTION WHEN unique_violation OR SQLSTATE '22012' THEN RAISE NOTICE '%', SQLERRM; RAISE;
END $$;
CREATE PROCEDURE q (top int) RETURNS TABLE (i int) AS $$
DECLARE one t%ROWTYPE; each record; c CONSTANT int NOT NULL := 2;
BEGIN
  <<outside>> FOR j IN REVERSE top..1 BY c LOOP
    FOR each IN SELECT * FROM t LIMIT j LOOP CONTINUE outside WHEN each.k = j; END LOOP;
    SELECT * INTO STRICT one FROM t WHERE k = j;
    CASE one.k WHEN 1, 2 THEN i := j; RETURN NEXT; ELSE EXIT; END CASE;
  END LOOP;
  RETURN QUERY SELECT k FROM t;
END $$;
CALL p (1, b => 2.5);
CALL q (3);
EXPLAIN CALL q (1);
DO $$ DECLARE x numeric; c bigint; BEGIN
  WHILE x IS NULL LOOP CALL p (1, x); END LOOP;
  PERFORM random() FROM retained(o); GET DIAGNOSTICS c = ROW_COUNT; ASSERT c < 9, 'many';
END $$;
CREATE TRIGGER a ON s FOR EACH BATCH SINCE START INSERT INTO o SELECT k, 'x' FROM s;
CREATE TRIGGER b ON o FOR EACH ROW WHEN (NEW.k > 0) INSERT INTO w VALUES (NEW.k);
CREATE TRIGGER c ON w FOR EACH SLIDE UPSERT INTO t SELECT k, count(*) FROM w GROUP BY k;
CREATE TRIGGER d AFTER UPDATE OR DELETE ON t FOR EACH ROW DO $$
BEGIN IF TG_OP = 'UPDATE' THEN INSERT INTO r VALUES (NEW.n - OLD.n, now()); END IF; END $$;
CREATE TRIGGER e AS MERGE INTO t USING s ON t.k = s.k
  WHEN MATCHED AND s.n = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET n = t.n + s.n
  WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.n);
CREATE DATAFLOW f (TRANSACTION (a, b)) WITH (recovery = 'weak');
SHOW CREATE DATAFLOW f;
SHOW CREATE WINDOW r;
SELECT proargnames, pg_get_function_arguments(oid) AS p FROM pg_proc WHERE prokind = 'p';
DROP PROCEDURE p CASCADE;
