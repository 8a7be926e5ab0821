CREATE TABLE d (id int PRIMARY KEY, n int, tags text);
INSERT INTO d VALUES (1, 2, 'b,a,,a "long" tag at the end'), (2, 0, ''), (3, NULL, NULL), (4, 3, '10,9');

-- Text forms.
SELECT '{1, NULL ,-3}'::int[], ' { } '::text[], '[0:1]={t,f}'::bool[], '{1}'::int ARRAY, '{1}'::_int8 AS big, '{2}'::int[3];
SELECT '{a b , "",NULL,"null",\NULL,"x\"y\\","{,}",é\ }'::text[];
SELECT ARRAY[1.50, -2, 0.0, 'NaN'], ARRAY[1e300::float8, '-Infinity', -0.5], ARRAY['\x000102'::bytea, ''];
SELECT ARRAY[timestamptz '2024-01-01 10:00+02', 'infinity'], ARRAY[interval '1 mon -2 days'], ARRAY[date '2024-02-29'];
SELECT ARRAY['00000000-0000-0001-0000-000000000100'::uuid], ARRAY['{"a": [1]}'::jsonb], ARRAY[E'\001a'];
SELECT '{1,}'::int[];
SELECT '{1'::int[];
SELECT '{"a"b}'::text[];
SELECT '{1} x'::int[];
SELECT '[1:3]={1}'::int[];
SELECT '1'::int[];
SELECT '{x}'::int[];
SELECT '{40000}'::int2[];

-- Making and casting.
SELECT id, ARRAY[id, n, NULL], ARRAY[id, 0.5], ARRAY[tags, 'x'] FROM d;
SELECT ARRAY[]::int[], ARRAY['1', '2']::int[], ARRAY[NULL], CAST(ARRAY[1.5, 2.5] AS int[]), ARRAY[1, 'a']::text[];
SELECT ARRAY[];
SELECT ARRAY[1, true];
SELECT ARRAY[n, 1]::text, ARRAY[n]::text[]::bigint[], string_to_array(tags, ',')::varchar(2)[] FROM d;
SELECT '{1.234,5}'::numeric(4,1)[], '[2:3]={1,2}'::int[]::text[];
SELECT string_to_array(tags, ',')::int[] FROM d;
SELECT (SELECT ARRAY[id] FROM d WHERE id = 1)::date[];
SELECT CASE WHEN n > 0 THEN ARRAY[id] ELSE ARRAY[0.5] END AS chosen, coalesce(string_to_array(tags, ','), '{none}') FROM d;
SELECT ARRAY[1] UNION SELECT '{1}' UNION SELECT ARRAY[2::bigint] UNION SELECT NULL;
SELECT to_jsonb(ARRAY[1, NULL]), to_jsonb(ARRAY['a"']), jsonb_build_object('k', ARRAY[1e20::float8]), concat(ARRAY[1, 2]);

-- Subscripts and sizes.
SELECT a[1], a[n], a[0], a[9], a[2:3], a[:1], a[2:], a[3:1], a[n:n] FROM (SELECT n, string_to_array(tags, ',') a FROM d) t;
SELECT (ARRAY[5, 6])[2], (string_to_array('a b', ' '))[1], ('[-1:0]={7,8}'::int[])[-1], -(ARRAY[1])[1];
SELECT (ARRAY[1])[1.0], (ARRAY[1])[NULL], ('{"a": [5]}'::jsonb)['a'][0];
SELECT id[1] FROM d;
SELECT cardinality(a), array_length(a, 1), array_length(a, 2), array_lower(a, 1), array_upper(a, 1), array_ndims(a)
  FROM (VALUES ('{}'::int[]), ('{1,NULL}'), ('[5:6]={1,2}'), (NULL)) t (a);

-- Order and equality.
SELECT a FROM (VALUES ('{10}'::int[]), ('{9,1}'), ('{9}'), ('{}'), ('{NULL}'), ('{-1}'), (NULL)) t (a) ORDER BY a;
SELECT a FROM (VALUES ('{10.5}'::numeric[]), ('{9}'), ('{-10}'), ('{-9.5}'), ('{0}'), ('{0.01}'), ('{NaN}')) t (a) ORDER BY a;
SELECT a FROM (VALUES ('{1.5}'::float8[]), ('{-2}'), ('{-1}'), ('{NaN}'), ('{Infinity}')) t (a) ORDER BY a DESC;
SELECT a FROM (VALUES ('{ab}'::text[]), ('{a,c}'), ('{a}'), ('{""}')) t (a) ORDER BY a;
SELECT a FROM (VALUES ('{"1 mon"}'::interval[]), ('{"29 days"}'), ('{"-1 hour"}')) t (a) ORDER BY a;
SELECT ARRAY[n] = '{2}', ARRAY[n] <> ARRAY[id], ARRAY[n] IS DISTINCT FROM '{NULL}', nullif(ARRAY[n], '{0}'), ARRAY[n] IN ('{2}', '{3}') FROM d;
SELECT ARRAY[id % 2] AS a, count(*), max(ARRAY[id]) FROM d GROUP BY 1;
SELECT ARRAY[1] = 1;

-- ANY and ALL.
SELECT id FROM d WHERE id = ANY ('{4,1,1,7}');
SELECT id FROM d WHERE id <> ALL (ARRAY[1::int2, 2::int2]);
SELECT n = ANY (a), n <> ALL (a), n > SOME (a), n <= ALL (a), n, a FROM d, (VALUES ('{}'::int[]), ('{2,NULL}'), ('{0,3}'), (NULL)) t (a);
SELECT n = ANY ('{}'), n = ALL ('{}'), n = ANY ('{2,NULL}'), n <> ALL ('{2,NULL}'), n = ANY (NULL), n = ANY (ARRAY[2.0, 2.5]) FROM d;
SELECT 'a' = ANY (string_to_array(tags, ',')), tags LIKE ANY (ARRAY['b%', '']), tags NOT LIKE ALL ('{b%,1%}'), tags !~ ANY ('{^b,a}') FROM d;
SELECT id FROM d WHERE id = ANY ((SELECT array_agg(n) FROM d)::int[]);
SELECT 1 = ANY (1);
SELECT 1 + ANY (ARRAY[1]);
SELECT 1 = ANY (ARRAY['a']);

-- Functions.
SELECT a || 1, 1 || a, a || a, a || '{7}', a || 2.5, array_append(a, NULL), array_prepend(0, a), array_cat(NULL, a)
  FROM (VALUES ('{}'::int[]), ('{1,NULL}'), ('[5:6]={1,2}'), (NULL)) t (a);
SELECT ARRAY['a'] || tags, 'x' || tags, id || 'y' FROM d;
SELECT array_position(a, 2), array_position(a, NULL), array_position(a, 1, 2), array_remove(a, 1), array_remove(a, NULL), array_replace(a, NULL, 0)
  FROM (VALUES ('{}'::int[]), ('{1,NULL,1}'), ('[5:6]={1,2}'), (NULL)) t (a);
SELECT a, b, a @> b, a <@ b, a && b FROM (VALUES ('{}'::int[]), ('{3,1,2}'), ('{1,NULL}')) s (a), (VALUES ('{}'::int[]), ('{1,1}'), ('{NULL}'), ('{4,2}')) t (b);
SELECT array_to_string(ARRAY[id, n], '-'), array_to_string(ARRAY[n, id], '', '*'), array_to_string(ARRAY[n > 0], NULL) FROM d;
SELECT string_to_array(tags, ',', ''), string_to_array('aé', NULL), regexp_split_to_array(tags, '[, ]+') FROM d;
SELECT j #> ARRAY['a', 'b c'], j #>> ARRAY['a'], j #- ARRAY['a'], j ?| ARRAY[tags, 'a'], jsonb_set(j, ARRAY['n'], '1') FROM d, (SELECT '{"a": {"b c": 1}}'::jsonb) t (j);

-- From rows, and to rows.
SELECT array_agg(n ORDER BY id DESC), array_agg(DISTINCT id % 2), array_agg(tags ORDER BY n NULLS FIRST), array_agg(id) FILTER (WHERE false) FROM d;
SELECT id % 2, array_agg(id::numeric / 2 ORDER BY id) FROM d GROUP BY 1;
SELECT ARRAY(SELECT id FROM d ORDER BY n DESC), ARRAY(SELECT tags FROM d ORDER BY -id LIMIT 2), ARRAY(SELECT id FROM d WHERE false);
SELECT id, ARRAY(SELECT e.id FROM d e WHERE e.id < d.id ORDER BY e.n DESC LIMIT 2), ARRAY(SELECT generate_series(1, n) ORDER BY 1 DESC) FROM d;
SELECT ARRAY(SELECT DISTINCT id % 2 FROM d ORDER BY 1 DESC), ARRAY(SELECT 2 UNION SELECT 1 ORDER BY 1), ARRAY(VALUES (1));
SELECT id, CASE WHEN n > 0 THEN ARRAY(SELECT 'x.' || x FROM pg_catalog.unnest(string_to_array(tags, ',')) x ORDER BY 1) END FROM d;
SELECT ARRAY(SELECT id, n FROM d);
SELECT * FROM unnest(ARRAY[1.5, NULL]) WITH ORDINALITY;
SELECT * FROM unnest(ARRAY[1, 2, 3], '{a}'::text[], NULL::bool[]) WITH ORDINALITY t (x, y);
SELECT id, x, place FROM d LEFT JOIN unnest(string_to_array(tags, ',')) WITH ORDINALITY t (x, place) ON true;
SELECT id, unnest(ARRAY[id, n]), generate_series(1, n), generate_subscripts('[4:4]={1}'::int[], 1) FROM d;
SELECT count(*), count(b), sum(a) FROM unnest(ARRAY(SELECT generate_series(1, 9000)), ARRAY(SELECT generate_series(1, 5000))) t (a, b);
SELECT unnest(1);
INSERT INTO d (id, tags) SELECT * FROM unnest('{8,9}'::int[], '{x,y}'::text[]);
DELETE FROM d WHERE tags = ANY ('{x,y,z}');

-- Records.
SELECT (information_schema._pg_expandarray('7 8'::int2vector)).n, information_schema._pg_expandarray(ARRAY['a b', NULL, '']);
SELECT * FROM (SELECT id, information_schema._pg_expandarray(ARRAY[n, id]) AS keys FROM d) t WHERE (t.keys).x = id AND (keys).n > 0;
SELECT * FROM information_schema._pg_expandarray(ARRAY['a']);
SELECT (jsonb_each('{"a": "x"}')).key, jsonb_each('{"a": "x"}');
SELECT (jsonb_each('{}')).nothing;
SELECT (abs(1)).x;

-- The array of a subquery, under ANY and ALL.
SELECT n, n = ANY (ARRAY(SELECT m FROM (VALUES (1), (NULL)) s (m))), n <> ALL (ARRAY(SELECT 1 WHERE n > 1)),
  n = ANY (ARRAY(SELECT m FROM (VALUES (1), (2), (3)) s (m) WHERE m <= n ORDER BY m DESC LIMIT 1)),
  n < ANY (ARRAY(SELECT 2.5)) FROM (VALUES (1), (2), (4), (NULL)) t (n);
