#include "sql/parse/parser.h"

#include "sql/parse/ast_ddl.h"
#include "tests/support/base/unit.h"

#define NESTING 200

static arena *memory;
static error err;

static statement *try_parse(const char *sql)
{
    return sql_parse(slice_of(sql), NESTING, memory, &err);
}

static statement *parse(const char *sql)
{
    statement *result = try_parse(sql);
    if (!result)
        fail_test("%s: %s", sql, err.message);
    return result;
}

/* In prefix notation: (+ a 1). */
static const char *show(const ast_expr *node)
{
    static const char *const heads[] = {
        [AST_NULL] = "null", [AST_STAR] = "*",    [AST_DEFAULT] = "default", [AST_AND] = "and",
        [AST_OR] = "or",     [AST_CASE] = "case", [AST_CAST] = NULL};
    const char *text = node->kind == AST_CAST ? type_format(node->type, memory)
                       : node->text           ? node->text
                                              : heads[node->kind];
    if (node->kind == AST_STRING)
        return arena_printf(memory, "'%s'", text);
    if (node->qualifier)
        return arena_printf(memory, "%s.%s", node->qualifier, text);
    if (node->kind < AST_CALL)
        return text;
    VECTOR_EACH (argument, node->args)
        text = arena_printf(memory, "%s %s", text, show(*argument));
    return arena_printf(memory, "(%s%s%s%s%s)", text, node->star ? " *" : "",
                        node->distinct ? " distinct" : "", node->filter ? " where " : "",
                        node->filter ? show(node->filter) : "");
}

typedef struct {
    const char *written, *expected;
} example;

static const ast_expr *expression(const char *text)
{
    const ast_select *query = parse(arena_printf(memory, "SELECT %s", text))->select;
    assert_null(query->targets.items[0].alias);
    return query->targets.items[0].value;
}

static void check_expressions(const example *examples)
{
    for (; examples->written; examples++)
        assert_string_equal(show(expression(examples->written)), examples->expected);
}

static void check_errors(const char *code, const example *examples)
{
    for (; examples->written; examples++) {
        assert_fails(try_parse(examples->written), err, code, examples->expected);
        assert_in_range(err.position, 1, strlen(examples->written) + 1);
    }
}

static void tokens_follow_postgresql(void **state)
{
    static const example examples[] = {
        {"MiXed", "mixed"},
        {"\"Mi\"\"Xed\".\"select\"", "Mi\"Xed.select"},
        {"'it''s \\n'", "'it's \\n'"},
        {"'one'\n  'two'", "'onetwo'"},
        {"E'\\t\\'\\101\\x41\\xz\\u00e9\\ud83d\\ude00\\q'", "'\t'AAxz\u00e9\U0001f600q'"},
        {"$a$ $$ ' $a$", "' $$ ' '"},
        {"1 /* a /* b */ c */ + -- d\n .5e-3", "(+ 1 .5e-3)"},
        {"a<-1", "(< a -1)"},
        {"a*/**/b", "(* a b)"},
        {"j->>'k'", "(->> j 'k')"},
        {"-9223372036854775808", "-9223372036854775808"},
        {0},
    };
    check_expressions(examples);
    assert_int_equal(expression("$12")->number, 12);
}

static void operators_bind_as_in_postgresql(void **state)
{
    static const example examples[] = {
        {"a or b and not c = d or e", "(or a (and b (not (= c d))) e)"},
        {"a - b - c * d ^ e", "(- (- a b) (* c (^ d e)))"},
        {"a || b + c like d", "(~~ (|| a (+ b c)) d)"},
        {"-1::int", "(- (integer 1))"},
        {"- a ^ 2", "(^ (- a) 2)"},
        {"a = b is not null", "(is not null (= a b))"},
        {"a is not distinct from b + 1", "(not (is distinct from a (+ b 1)))"},
        {"a not between 1 and 2 and b", "(and (not (and (>= a 1) (<= a 2))) b)"},
        {"a != b not in (1, 2)", "(<> a (not (in b 1 2)))"},
        {"a not ilike b escape '!'", "(not (~~* a (like_escape b '!')))"},
        {"d + t::timestamp at time zone z", "(+ d (timezone z (timestamp without time zone t)))"},
        {0},
    };
    check_expressions(examples);
}

static void special_forms_become_plain_operators(void **state)
{
    static const example examples[] = {
        {"case x when 1 then a end", "(case (= x 1) a null)"},
        {"cast(x as numeric(12, 4))", "(numeric(12,4) x)"},
        {"x::float(24)::double precision", "(double precision (real x))"},
        {"timestamp with time zone 'epoch'", "(timestamp with time zone 'epoch')"},
        {"interval '1' minute + interval '2' hours",
         "(+ (interval '1 minute') (interval '2 hour'))"},
        {"extract(EPOCH from t)", "(extract 'epoch' t)"},
        {"position('a' in s)", "(position s 'a')"},
        {"substring(s for 2)", "(substring s 1 2)"},
        {"substring(s, 2, 3)", "(substring s 2 3)"},
        {"trim(leading 'x' from s)", "(ltrim s 'x')"},
        {"left(s, 1)", "(left s 1)"},
        {"count(distinct x) filter (where y)", "(count x distinct where y)"},
        {"count(*)", "(count *)"},
        {"current_timestamp", "(now)"},
        {0},
    };
    check_expressions(examples);
    assert_string_equal(expression("1::bigint")->label, "int8");
    assert_null(expression("x::text::bigint")->label);
}

static void common_words_can_name_columns(void **state)
{
    static const char *const words[] = {
        "timestamp", "date", "time",  "interval", "value",    "at",        "size",   "start",
        "count",     "key",  "since", "emit",     "position", "watermark", "stream", "text"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const char *word = words[i];
        assert_string_equal(show(expression(word)), word);
        const char *sql = arena_printf(memory, "CREATE STREAM s (%s int)", word);
        assert_string_equal(parse(sql)->ddl->columns.items[0].name.name, word);
    }
}

static void since_and_emit_are_not_aliases(void **state)
{
    const ast_select *query = parse("SELECT * FROM t SINCE START LIMIT 5")->select;
    assert_true(!query->from->alias && query->since == AST_SINCE_START && query->limit);
    query = parse("TABLE weir.views EMIT CHANGES FETCH FIRST ROW ONLY")->select;
    assert_string_equal(query->from->name, "weir.views");
    assert_true(query->emit_changes && query->limit);
    query = parse("SELECT * FROM public.t x SINCE now() - '1h'")->select;
    assert_string_equal(show(query->since_time), "(- (now) '1h')");
    assert_string_equal(query->from->name, "t");
}

static void joins_lean_left_and_bind_more_tightly_than_commas(void **state)
{
    const ast_from *from = parse("SELECT 1 FROM HOP(retained(s), ts, '1s', '2s', zone => 'UTC') w, "
                                 "a LEFT OUTER JOIN b USING (k) JOIN (VALUES (1)) v (n) ON true")
                               ->select->from;
    assert_int_equal(from->join, AST_CROSS);
    assert_string_equal(from->left->source->source->name, "s");
    assert_true(from->left->args.count == 3 && from->left->named_args.count == 1);
    assert_int_equal(from->right->left->join, AST_LEFT);
    assert_string_equal(from->right->right->column_aliases.items[0].name, "n");
}

static void nulls_sort_as_greatest_unless_told(void **state)
{
    const ast_select *query = parse("TABLE t ORDER BY a, b DESC, c DESC NULLS LAST")->select;
    const ast_order *keys = query->order_by.items;
    assert_true(!keys[0].nulls_first && keys[1].nulls_first && !keys[2].nulls_first);
}

static void writes_keep_their_clauses(void **state)
{
    const ast_write *write = parse("INSERT INTO t AS x (a, b) SELECT * FROM u ON CONFLICT (a) DO "
                                   "UPDATE SET (a, b) = (excluded.a, DEFAULT) WHERE x.b")
                                 ->write;
    assert_true(write->on_conflict == AST_DO_UPDATE && write->columns.count == 2);
    assert_string_equal(show(write->assignments.items[1].value), "default");
    assert_string_equal(show(write->where), "x.b");
    assert_null(parse("UPSERT INTO t DEFAULT VALUES")->write->rows);
    assert_null(parse("UPDATE t SET a = 1")->write->alias);
    assert_int_equal(parse("TRUNCATE TABLE t;")->kind, STATEMENT_DELETE);
    assert_non_null(parse("ALTER STREAM s ADVANCE WATERMARK TO '2025-01-01'")->advance.to);
    assert_null(parse("ALTER STREAM s CLOSE WINDOWS")->advance.to);
    assert_true(parse("EXPLAIN ANALYZE DELETE FROM t")->explain.analyze);
    assert_string_equal(parse("EXPLAIN v")->explain.view.name, "v");
}

static void syntax_errors_say_where_and_what_was_expected(void **state)
{
    static const example examples[] = {
        {"", "at end of input: expected a statement"},
        {"SELECT a, FROM t", "\"FROM\": expected an expression"},
        {"SELECT 1 < 2 < 3", "AND or OR"},
        {"SELECT 1; SELECT 2", "one statement at a time"},
        {"SELECT 'open", "unterminated quoted string"},
        {"SELECT 1 /* /* */", "unterminated /* comment"},
        {"SELECT 12ab", "trailing junk"},
        {"SELECT E'\\ud83d'", "Unicode escape"},
        {"SELECT INTERVAL 5 MINUTE", "INTERVAL '5 minutes'"},
        {"SELECT * FROM a JOIN b", "ON or USING"},
        {"VALUES (1), (1, 2)", "same length"},
        {"CREATE STREAM s (a int, order int)", "double quotes"},
        {0},
    };
    check_errors(SQLSTATE_SYNTAX, examples);
    assert_fails(try_parse("SELECT 1::integr"), err, SQLSTATE_NO_OBJECT, "did you mean integer");
    assert_int_equal(err.position, 11);
    assert_fails(try_parse("SELECT '\xff'"), err, SQLSTATE_BAD_ENCODING, "0xff");
    assert_fails(try_parse("SELECT E'\\0'"), err, SQLSTATE_BAD_ENCODING, "zero byte");
    assert_non_null(try_parse(arena_printf(memory, "SELECT a%062d", 0)));
    assert_fails(try_parse(arena_printf(memory, "SELECT a%063d", 0)), err, SQLSTATE_NAME_TOO_LONG,
                 "63");
}

static void what_is_not_built_is_refused_by_name(void **state)
{
    static const example examples[] = {
        {"WITH a AS (DELETE FROM t) TABLE a", "a write inside WITH"},
        {"SELECT ARRAY[[1]]", "array of arrays"},
        {"SELECT sum(a) OVER (GROUPS 1 PRECEDING)", "GROUPS"},
        {"SELECT a COLLATE \"en_US\"", "collation"},
        {"COMMIT PREPARED 'a'", "two-phase"},
        {"CREATE OR REPLACE STREAM v AS SELECT 1", "OR REPLACE"},
        {"CREATE SCHEMA s", "SCHEMA"},
        {"CREATE TABLE t (a int CHECK (a > 0))", "CHECK"},
        {"CREATE INDEX ON t (lower(a))", "expression"},
        {0},
    };
    check_errors(SQLSTATE_UNSUPPORTED, examples);
}

static const char *repeat(const char *before, const char *core, const char *after, int times)
{
    buffer sql = {0};
    buffer_append_string(&sql, "SELECT ");
    for (int i = 0; i < times; i++)
        buffer_append_string(&sql, before);
    buffer_append_string(&sql, core);
    for (int i = 0; i < times; i++)
        buffer_append_string(&sql, after);
    const char *result = arena_strdup(memory, buffer_string(&sql));
    buffer_free(&sql);
    return result;
}

static void no_tree_is_too_deep_or_too_wide_to_walk(void **state)
{
    const char *const deep[] = {
        repeat("(", "1", ")", 20000),
        repeat("NOT ", "a", "", 20000),
        repeat("", "a", " + a", 20000),
        repeat("", "a", "::int", 20000),
        repeat("", "1 FROM t", " CROSS JOIN t", 20000),
        repeat("* FROM (SELECT ", "1", ") t", 20000),
    };
    for (size_t i = 0; i < COUNT_OF(deep); i++)
        assert_fails(try_parse(deep[i]), err, SQLSTATE_LIMIT, "max_nesting");
    assert_fails(try_parse(repeat("(", "a", " BETWEEN b AND c)", 60)), err, SQLSTATE_LIMIT,
                 "complex");
    assert_fails(try_parse(repeat("CASE ", "a", " WHEN 1 THEN 1 WHEN 2 THEN 2 END", 60)), err,
                 SQLSTATE_LIMIT, "complex");
    parse(repeat("(", "1", ")", NESTING - 2));
    parse(repeat("", "a", " OR a", 20000));
}

static void scripts_split_at_semicolons_outside_quotes_and_comments(void **state)
{
    const char *first = "?? ';' \";\" $x$;$x$ E'\\';' /* ; */ -- ;\n;";
    assert_int_equal(sql_statement_size(slice_of(arena_printf(memory, "%s 2;", first))),
                     strlen(first));
    assert_int_equal(sql_statement_size(slice_of("SELECT ';")), 0);
    assert_true(sql_is_blank(slice_of(" ; -- a\n /* b */ ;")));
    assert_false(sql_is_blank(slice_of("/* open")));
}

static void quoted_names_and_strings_read_back_the_same(void **state)
{
    static const char *const texts[] = {"plain", "Upper", "order", "a \"b\" 'c' \\",
                                        "1st",   "with",  "all"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        buffer sql = {0};
        sql_quote_name(texts[i], &sql);
        assert_string_equal(expression(buffer_string(&sql))->text, texts[i]);
        sql.size = 0;
        sql_quote_literal(slice_of(texts[i]), &sql);
        assert_string_equal(expression(buffer_string(&sql))->text, texts[i]);
        buffer_free(&sql);
    }
}

static void spliced_statements_parse_or_fail_with_a_position(void **state)
{
    static const char *const seeds[] = {
        "SELECT DISTINCT ON (a) t.*, E'\\u00e9\\x4', $q$x$q$, trim(both from \"b\") FROM TUMBLE(s, "
        "ts, "
        "INTERVAL '1' DAY) t JOIN u USING (a) WHERE a BETWEEN $1 AND 2e3 GROUP BY 1 ORDER BY 1 "
        "LIMIT 1",
        "CREATE TABLE t (a numeric(3,1) PRIMARY KEY DEFAULT -1, WATERMARK FOR a AS a) WITH (x = "
        "'1')",
        "CREATE STREAM v (a) AS SELECT CASE a WHEN 1 THEN 'x'\n'y' END /* c */ FROM (VALUES (1)) x",
        "INSERT INTO t (a) VALUES (DEFAULT) ON CONFLICT DO UPDATE SET (a, b) = (1, f(*)::time)",
        "ALTER TABLE t ADD COLUMN a int NOT NULL, RENAME a TO b, SET (a = INTERVAL '1s'), RESET "
        "(a)",
    };
    rng random = {1};
    for (int round = 0; round < 20000; round++) {
        const char *head = seeds[rng_below(&random, COUNT_OF(seeds))];
        const char *tail = seeds[rng_below(&random, COUNT_OF(seeds))];
        const char *sql = arena_printf(memory, "%.*s%s", (int)rng_below(&random, strlen(head)),
                                       head, tail + rng_below(&random, strlen(tail) + 1));
        if (!try_parse(sql))
            assert_in_range(err.position, 1, strlen(sql) + 1);
        arena_reset(memory);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_follow_postgresql),
        cmocka_unit_test(operators_bind_as_in_postgresql),
        cmocka_unit_test(special_forms_become_plain_operators),
        cmocka_unit_test(common_words_can_name_columns),
        cmocka_unit_test(since_and_emit_are_not_aliases),
        cmocka_unit_test(joins_lean_left_and_bind_more_tightly_than_commas),
        cmocka_unit_test(nulls_sort_as_greatest_unless_told),
        cmocka_unit_test(writes_keep_their_clauses),
        cmocka_unit_test(syntax_errors_say_where_and_what_was_expected),
        cmocka_unit_test(what_is_not_built_is_refused_by_name),
        cmocka_unit_test(no_tree_is_too_deep_or_too_wide_to_walk),
        cmocka_unit_test(scripts_split_at_semicolons_outside_quotes_and_comments),
        cmocka_unit_test(quoted_names_and_strings_read_back_the_same),
        cmocka_unit_test(spliced_statements_parse_or_fail_with_a_position),
    };
    memory = arena_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_destroy(&memory);
    return failures;
}
