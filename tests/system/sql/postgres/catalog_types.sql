-- The types and the syntax that clients use in their queries of the catalog.
CREATE TABLE d (id int PRIMARY KEY, word text);
INSERT INTO d VALUES (1, 'rose'), (2, 'Two words'), (3, NULL), (-1, 'it''s \ é');

SELECT id::oid, id::oid::int, id::oid::bigint, id::oid = '2', id::oid > 1, id::oid IN (1, '3'), id::oid::text FROM d;
SELECT '4294967295'::pg_catalog.oid, 1::int2::oid, CASE WHEN true THEN 1::oid ELSE 0 END, max(id::oid) FROM d;
SELECT 4294967296::oid;
SELECT 'x'::oid;
SELECT a.id FROM d a JOIN (SELECT id::oid AS o FROM d) b ON b.o = a.id;
SELECT word::name, word::name = 'rose', word::name LIKE 'T%', word::name || '!', length(word::name), nullif(word::name, 'rose') FROM d;
SELECT length(repeat('é', 40)::name), string_agg(word::name, ',' ORDER BY id) FROM d;
SELECT word::"char", word::"char" IN ('r', ''), word::pg_catalog.char <> 'T', CASE word::"char" WHEN 'r' THEN 1 END, ''::"char" FROM d;
SELECT 'r' = ANY ('{r,v}'::"char"[]), '{0}'::oid[] = '{0}', 1::oid = ANY ('{1}'::oid[]), ARRAY['a'::name] || 'b'::text;
SELECT word::char(6), word::char, word::character(3) || '|', length(word::char(20)), word::char(6) = 'rose', word::char(6) IN ('rose', 'x'), word::bpchar FROM d;
SELECT v, v[0], v[2], array_upper(v, 1), v::int2[], 3 = ANY (v), array_to_string(v, ',') FROM (SELECT '3 1'::int2vector) t (v);
SELECT '23 25'::oidvector, ''::int2vector, unnest('5 6'::oidvector);

SELECT timestamp(0) '2024-01-01 00:00:00.5', '1999-01-01 00:00:00.5'::timestamp(0), CAST('2024-01-01 00:00:00.12345' AS timestamp(3) with time zone);
SELECT '10:00:00.96'::time(1), '-1.25 seconds'::interval(1), 'infinity'::timestamptz(2), extract(microseconds FROM current_timestamp(0)) % 1000000;

SELECT word OPERATOR(pg_catalog.~) '^(rose)$' COLLATE pg_catalog.default, word OPERATOR(pg_catalog.!~) 'o', 2 OPERATOR(*) 3 + 1, id OPERATOR("pg_catalog".=) ANY ('{1}') FROM d;
SELECT word COLLATE "C" FROM d ORDER BY word COLLATE "POSIX";
SELECT pg_catalog.length(word), "pg_catalog"."reverse"(word), id::"pg_catalog"."int8", s FROM d, pg_catalog.generate_series(1, 1) s;

SELECT quote_ident(word), quote_literal(word), quote_nullable(word), quote_literal(id), quote_ident('select'), quote_ident('') FROM d;
SELECT format('%I.%-8I|%L', 'a"b', 'c', word), quote_literal(true), quote_literal(ARRAY['a b']) FROM d;
SELECT format('%I', NULL);

-- As psycopg2 writes its parameters.
SELECT E'a\\b''c', '\x00ff'::bytea, '2024-01-01T10:00:00+02:00'::timestamptz, '1 days 2.000000 seconds'::interval, 'NaN'::float, ARRAY[ -1, 2], '10:00:00'::time;

SELECT id, (SELECT string_agg(e.word, ', ' ORDER BY s) FROM generate_series(0, array_upper(ARRAY[1, d.id], 1)) s, d e WHERE e.id = (ARRAY[1, d.id])[s]) FROM d;
SELECT word, NULL, NULL FROM d UNION SELECT word, 'x', word FROM d UNION SELECT 'y', NULL, NULL ORDER BY 1, 2;

SELECT * FROM upper('a'), pg_catalog.abs(-1) AS size, length('ab') t (n);
SELECT date(timestamp '2024-01-01 10:00'), text(id), int8('2'), float8(id) / 2, char(2) 'abc' FROM d;

-- Row values.
SELECT a, b, (a, b) = (1, 2), (a, b) <> (1, 2), (a, b) < (1, 2), (a, b, 0) <= (1, 2, 0), (a, b) > (1, 2), (a, b) >= (1, NULL),
  (a, b) IN ((0, 2), (1, 3)), (a, b) NOT IN ((1, 2)) FROM (VALUES (0), (1), (2), (NULL)) s (a), (VALUES (1), (2), (3), (NULL)) t (b);
SELECT id FROM d WHERE NOT (id, word) = (1, 'rose') AND (id, word) > (1, '');
SELECT a, b, (a, b) IS DISTINCT FROM (1, NULL), ROW(a, b) IS NOT DISTINCT FROM ROW(NULL, 2), ROW(a) = ROW(1), ROW(a) < ROW(b),
  ROW(a, b) IN (ROW(1, 2)) FROM (VALUES (1), (NULL)) s (a), (VALUES (2), (NULL)) t (b);
SELECT (1, 2) = (1, 2, 3);
