CREATE TABLE d (id int PRIMARY KEY, n int, tags text, doc jsonb);
INSERT INTO d VALUES (1, 2, 'a,b,,a "long" tag at the end', '{"xs": [1, "two", null, {"k": [3]}], "o": {"a": 1, "b\"": null}}'),
  (2, 0, '', '{"xs": [], "o": {}}'), (3, NULL, NULL, NULL), (4, 3, ' é  x ', '{"xs": [true], "o": {"z": "text"}}');

-- Series.
SELECT * FROM generate_series(1, 3);
SELECT g FROM generate_series(10, 1, -4) g;
SELECT * FROM generate_series(9223372036854775806, 9223372036854775807) WITH ORDINALITY AS t (x, place);
SELECT * FROM generate_series(0.5, 2, 0.75);
SELECT * FROM generate_series(timestamp '2024-01-31', '2024-04-30', '1 month');
SELECT * FROM generate_series(date '2024-03-02', date '2024-03-01', '-12 hours');
SELECT * FROM generate_series(1, NULL);
SELECT * FROM generate_series(1, 2, 0);
SELECT * FROM generate_series(true, false);
SELECT count(*), sum(x), max(y) FROM generate_series(1, 10000) x, generate_series(x, x + 2) y;
SELECT count(*), min(length(s) + x) FROM (SELECT repeat(tags, 9000) AS s FROM d) t, generate_series(1, 30) x;
SELECT * FROM generate_series(1, 20000) x LIMIT 2 OFFSET 9000;

-- Beside other items.
SELECT id, x FROM d, generate_series(1, n) AS t (x);
SELECT id, t.* FROM d CROSS JOIN LATERAL generate_series(1, d.n) WITH ORDINALITY t WHERE id > 1;
SELECT id, x, place FROM d LEFT JOIN LATERAL generate_series(1, n) WITH ORDINALITY t (x, place) ON true;
SELECT id, x FROM d LEFT JOIN LATERAL generate_series(1, n) x ON true WHERE x IS NULL;
SELECT id, x FROM d JOIN generate_series(1, n) x ON x <> id;
SELECT id, x FROM d LEFT JOIN generate_series(2, 3) x ON x = id;
SELECT x, n FROM generate_series(0, 2) x LEFT JOIN d ON id = x;
SELECT d.id, e.n FROM d, generate_series(1, d.n) x JOIN d e ON e.id = x;
SELECT * FROM d JOIN generate_series(2, 3) t (id) USING (id);

-- jsonb.
SELECT id, e, value FROM d, jsonb_array_elements(doc -> 'xs') e;
SELECT id, t.* FROM d, jsonb_array_elements_text(doc -> 'xs') WITH ORDINALITY t;
SELECT id, key, value FROM d, jsonb_each(doc -> 'o');
SELECT id, t.* FROM d, jsonb_each_text(doc -> 'o') t;
SELECT id, k FROM d, jsonb_object_keys(doc) k;
SELECT * FROM d, jsonb_array_elements(doc);
SELECT * FROM jsonb_each('[1]');

-- Split text.
SELECT id, tag FROM d, string_to_table(tags, ',') tag;
SELECT id, tag FROM d, unnest(string_to_array(tags, ',', '')) tag;
SELECT * FROM string_to_table('aé', NULL), string_to_table('a,b', '') w, unnest(string_to_array('a--', '--'));
SELECT id, t.* FROM d, regexp_split_to_table(tags, '[ ,]+') WITH ORDINALITY t;
SELECT id, w FROM d, unnest(regexp_split_to_array(tags, '\s*')) w;
SELECT * FROM regexp_split_to_table('aXb', 'x', 'i');

-- In a select list.
SELECT generate_series(1, 2);
SELECT id, generate_series(1, n) * 10 AS x FROM d WHERE id <> 1 ORDER BY x DESC LIMIT 2;
SELECT jsonb_array_elements(doc -> 'xs') -> 'k' AS k, * FROM d;
SELECT unnest(string_to_array(tags, ',')) AS tag, count(*) FROM d GROUP BY 1;
SELECT id FROM d WHERE generate_series(1, 2) = 1;
SELECT sum(generate_series(1, 2));
