-- Arrays are worked with anywhere, and stored nowhere.
CREATE CTABLE t (id int PRIMARY KEY, tags text[]);
--! 0A000 use jsonb
CREATE STREAM s (code char(3));
--! 0A000 use text or varchar
CREATE STREAM s (at timestamp(0));
--! 0A000 only supported in a cast
CREATE STREAM posts (author text, tags text, score int);
ALTER STREAM posts ADD COLUMN owner oid;
--! 0A000 use bigint
CREATE CTABLE scores AS SELECT author, array_agg(score) FROM posts GROUP BY author;
--! 0A000 to_jsonb()
CREATE CTABLE scores AS SELECT author, to_jsonb(array_agg(score ORDER BY score DESC)) AS best FROM posts GROUP BY author;
CREATE STREAM news AS SELECT (string_to_array(tags, ','))[1] AS tag FROM posts WHERE 'news' = ANY (string_to_array(tags, ','));
CREATE VIEW lists AS SELECT author, string_to_array(tags, ',') AS tags FROM retained(posts);
INSERT INTO posts VALUES ('a', 'sport,news', 1), ('a', 'art', 3), ('b', NULL, NULL);
FLUSH;
SELECT * FROM scores;
--= a,"[3, 1]"
--= b,[null]
SELECT * FROM retained(news);
--= sport
SELECT * FROM lists WHERE tags @> '{news}';
--= a,"{sport,news}"

SELECT '{{1},{2}}'::int[];
--! 0A000 one dimension
SELECT ARRAY[ARRAY[1]];
--! 0A000 one dimension
SELECT array_agg(tags) FROM lists;
--! 0A000 one dimension
SELECT ARRAY(SELECT repeat('x', 1000000) FROM generate_series(1, 17));
--! 54000 array_agg

-- A subquery that is asked of each event.
CREATE CTABLE follows (author text, reader text, PRIMARY KEY (author, reader));
CREATE INDEX ON follows (author);
INSERT INTO follows VALUES ('a', 'x'), ('a', 'y');
CREATE STREAM mail AS SELECT author, ARRAY(SELECT reader FROM follows f WHERE f.author = p.author ORDER BY reader DESC)::text AS readers FROM posts p;
FLUSH;
SELECT DISTINCT * FROM retained(mail);
--= a,"{y,x}"
--= b,{}
