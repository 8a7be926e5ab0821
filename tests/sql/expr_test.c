/* The mechanisms of expressions. tests/system/test_expressions.py compares the functions
 * themselves with PostgreSQL's. */
#include <math.h>

#include "base/value_text.h"
#include "sql/expr/expr.h"
#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

static arena *memory;
static error err;
static evaluation context;
static batch *input;

#define LIST(...) (const expr *[]){__VA_ARGS__}, COUNT_OF(((const expr *[]){__VA_ARGS__}))
#define TRY(name, ...) expr_call(name, LIST(__VA_ARGS__), memory, &err)
#define CALL(name, ...) made(TRY(name, __VA_ARGS__))
#define SPECIAL(kind, ...) made(expr_special(kind, LIST(__VA_ARGS__), memory, &err))

static int set_up(void **state)
{
    memory = arena_new();
    context = (evaluation){.memory = memory};
    return 0;
}

static int tear_down(void **state)
{
    arena_destroy(&memory);
    return 0;
}

static const expr *made(const expr *result)
{
    assert_ok(result, err);
    return result;
}

static void given(const char *columns, const char *rows)
{
    input = batch_from_text(schema_from_text(columns, memory), rows, memory);
}

static const expr *col(uint32_t index)
{
    return expr_column(index, input->schema->fields[index].type, memory);
}

static const expr *number(int64_t n)
{
    return expr_constant(TYPE(n == (int32_t)n ? TYPE_INTEGER : TYPE_BIGINT), (value){.as_int = n},
                         memory);
}

static const expr *literal(const char *text)
{
    value item = text ? (value){.as_string = string_borrow(text, strlen(text))} : VALUE_NULL;
    return expr_constant(TYPE(TYPE_UNKNOWN), item, memory);
}

static const expr *cast(const expr *from, type_id type)
{
    return made(expr_cast(from, TYPE(type), CAST_EXPLICIT, memory, &err));
}

static column run(const expr *tree)
{
    context.failures.count = 0;
    return expr_evaluate(tree, input, &context);
}

static const error *failure_of(uint32_t row)
{
    VECTOR_EACH (failure, context.failures)
        if (failure->row == row)
            return failure->cause;
    return NULL;
}

/* A row that failed appears as its SQLSTATE in brackets. */
static void assert_gives(const expr *tree, const char *expected)
{
    column result = run(tree);
    buffer text = {0};
    for (uint32_t row = 0; row < input->rows; row++) {
        value item = column_get(&result, row);
        buffer_append_string(&text, row ? "; " : "");
        if (failure_of(row))
            buffer_printf(&text, "[%s]", failure_of(row)->code);
        else if (item.is_null)
            buffer_append_string(&text, "NULL");
        else
            value_format(tree->type.id, &item, &text);
    }
    const char *got = arena_strdup(memory, buffer_string(&text));
    buffer_free(&text);
    assert_string_equal(got, expected);
}

static void only_the_rows_that_overflow_fail(void **state)
{
    given("a smallint, b int, c bigint",
          "1, 1, 1; 32767, 2147483647, 9223372036854775807; -2, -2, -9223372036854775808");
    assert_gives(CALL("+", col(0), col(0)), "2; [22003]; -4");
    assert_gives(CALL("+", col(1), number(1)), "2; [22003]; -1");
    assert_gives(CALL("-", number(0), col(2)), "-1; -9223372036854775807; [22003]");
    assert_gives(CALL("*", col(2), number(2)), "2; [22003]; [22003]");
    assert_gives(CALL("/", col(2), number(-1)), "-1; -9223372036854775807; [22003]");
}

static void a_failure_under_a_null_is_no_failure(void **state)
{
    given("a bigint, b double precision", "NULL, NULL; 4, 2");
    input->columns[0].ints[0] = INT64_MAX;
    assert_gives(CALL("+", col(0), number(1)), "NULL; 5");
    assert_gives(cast(col(0), TYPE_SMALLINT), "NULL; 4");
    assert_gives(CALL("/", number(1), col(1)), "NULL; 0.5");
    assert_gives(CALL("/", col(0), number(0)), "NULL; [22012]");
}

static void a_branch_that_is_not_taken_cannot_fail(void **state)
{
    given("a int, b int", "0, 7; 5, NULL; NULL, 1; 0, NULL");
    const expr *ratio = CALL("/", number(10), col(0)), *zero = CALL("=", col(0), number(0));
    const expr *large = CALL(">", ratio, number(1));
    assert_gives(SPECIAL(EXPR_CASE, zero, number(-1), ratio), "-1; 2; NULL; -1");
    assert_gives(SPECIAL(EXPR_OR, zero, large), "t; t; NULL; t");
    assert_gives(SPECIAL(EXPR_AND, CALL("not", zero), large), "f; t; NULL; f");
    assert_gives(SPECIAL(EXPR_COALESCE, col(1), ratio), "7; 2; 1; [22012]");
}

static void a_constant_that_fails_waits_for_a_row_that_needs_it(void **state)
{
    given("a boolean", "t; f; NULL");
    const expr *broken = CALL("/", number(1), number(0));
    assert_int_equal(broken->kind, EXPR_CALL);
    assert_gives(SPECIAL(EXPR_CASE, col(0), broken, number(2)), "[22012]; 2; 2");
    assert_int_equal(SPECIAL(EXPR_COALESCE, number(1), broken)->kind, EXPR_CONSTANT);
}

static void a_failed_row_reports_only_its_first_error(void **state)
{
    given("a int, b text", "0, x");
    const expr *tree =
        SPECIAL(EXPR_COALESCE, CALL("/", number(1), col(0)), cast(col(1), TYPE_INTEGER));
    assert_gives(tree, "[22012]");
    assert_int_equal(context.failures.count, 1);
}

static int64_t awkward_integer(rng *random)
{
    uint64_t near_power = (UINT64_C(1) << rng_below(random, 64)) + rng_between(random, -2, 2);
    uint64_t bits = rng_chance(random, 50) ? near_power : rng_next(random) >> rng_below(random, 64);
    return (int64_t)(rng_chance(random, 50) ? bits : -bits);
}

static void arithmetic_by_a_constant_equals_plain_arithmetic(void **state)
{
    rng random = {1};
    input = batch_new(schema_from_text("a bigint", memory), 70, memory);
    int64_t *in = input->columns[0].ints;
    for (int round = 0; round < 4000; round++) {
        int64_t b = awkward_integer(&random);
        int narrowing = rng_chance(&random, 50) ? 0 : rng_below(&random, 64);
        bool natural = rng_chance(&random, 50);
        for (uint32_t row = 0; row < input->rows; row++) {
            in[row] = awkward_integer(&random) >> narrowing;
            if (natural && in[row] < 0)
                in[row] = ~in[row];
            /* A wrong quotient shows first at a multiple of the divisor, or just below one. */
            if (natural && b > 0 && in[row] >= b && row % 2)
                in[row] -= in[row] % b + row / 2 % 2;
        }
        for (const char *name = "+-*/%"; *name && b != 0; name++) {
            column result = run(CALL(arena_strndup(memory, name, 1), col(0), number(b)));
            for (uint32_t row = 0; row < input->rows; row++) {
                int128 a = in[row];
                int128 exact = *name == '+'   ? a + b
                               : *name == '-' ? a - b
                               : *name == '*' ? a * b
                               : *name == '/' ? a / b
                                              : a % b;
                if (exact == (int64_t)exact ? failure_of(row) || result.ints[row] != exact
                                            : !failure_of(row))
                    fail_test("%lld %c %lld", (long long)a, *name, (long long)b);
            }
        }
    }
}

typedef enum { NO, YES, UNKNOWN, FAILED } truth;

/* Over columns that hold NULL, 0, 1 or 2: 2 / x = 1 is unknown, fails, is false or is true. */
static const expr *random_condition(rng *random, int depth, truth *model)
{
    if (depth == 0) {
        uint32_t index = rng_below(random, input->schema->count);
        for (uint32_t row = 0; row < input->rows; row++) {
            value x = column_get(&input->columns[index], row);
            model[row] = x.is_null ? UNKNOWN : x.as_int == 0 ? FAILED : x.as_int == 2 ? YES : NO;
        }
        return CALL("=", CALL("/", number(2), col(index)), number(1));
    }
    const expr *args[3];
    truth *of[3];
    for (int i = 0; i < 3; i++) {
        of[i] = ARENA_ARRAY(memory, truth, input->rows);
        args[i] = random_condition(random, rng_below(random, depth), of[i]);
    }
    expr_kind kind = (expr_kind)rng_between(random, EXPR_AND, EXPR_COALESCE);
    for (uint32_t row = 0; row < input->rows; row++) {
        truth a = of[0][row], b = of[1][row], neutral = kind == EXPR_AND ? YES : NO;
        if (kind == EXPR_CASE)
            model[row] = a == FAILED ? a : a == YES ? b : of[2][row];
        else if (kind == EXPR_COALESCE)
            model[row] = a == UNKNOWN ? b : a;
        else
            model[row] = a == neutral || (a == UNKNOWN && b != neutral) ? b : a;
    }
    return made(expr_special(kind, args, kind == EXPR_CASE ? 3 : 2, memory, &err));
}

static void nested_logic_equals_a_row_at_a_time_model(void **state)
{
    rng random = {2};
    const schema *fields = schema_from_text("a int, b int, c int, d int", memory);
    for (int round = 0; round < 400; round++) {
        input = batch_new(fields, rng_below(&random, 200), memory);
        for (uint32_t cell = 0; cell < input->rows * 4; cell++) {
            value item = {.as_int = rng_chance(&random, 5) ? 0 : rng_between(&random, 1, 2),
                          .is_null = rng_chance(&random, round % 3 * 20)};
            column_set(&input->columns[cell % 4], cell / 4, &item, input->rows, memory);
        }
        truth *model = ARENA_ARRAY(memory, truth, input->rows);
        const expr *tree = random_condition(&random, 4, model);
        uint32_t *selected, count = expr_select(tree, input, &context, &selected), seen = 0;
        column result = run(tree);
        for (uint32_t row = 0; row < input->rows; row++) {
            assert_int_equal(failure_of(row)                ? FAILED
                             : column_is_null(&result, row) ? UNKNOWN
                                                            : result.bools[row],
                             model[row]);
            if (model[row] == YES)
                assert_true(seen < count && selected[seen++] == row);
        }
        assert_int_equal(seen, count);
    }
}

static void a_long_list_is_searched_with_sql_nulls(void **state)
{
    given("a bigint", "0; 2997; 2998; NULL");
    const expr *args[1002] = {col(0)};
    for (int i = 0; i < 1000; i++)
        args[i + 1] = number(i * 3);
    args[1001] = literal(NULL);
    assert_gives(made(expr_call("in", args, 1001, memory, &err)), "t; t; f; NULL");
    assert_gives(made(expr_call("in", args, 1002, memory, &err)), "t; t; NULL; NULL");
}

static void widening_an_integer_shares_its_column(void **state)
{
    given("a int", "1; 2");
    column result = run(cast(col(0), TYPE_BIGINT));
    assert_int_equal(result.type, TYPE_BIGINT);
    assert_ptr_equal(result.ints, input->columns[0].ints);
}

static void slots_and_the_clock_are_read_at_each_evaluation(void **state)
{
    given("a int", "1; 2");
    const expr *now = made(expr_call("now", NULL, 0, memory, &err));
    const expr *tree = CALL("-", now, expr_slot(0, TYPE(TYPE_TIMESTAMPTZ), memory));
    assert_true(expr_is_volatile(tree));
    context.now_us = 3 * HOUR_US;
    context.slots = &(value){.as_int = HOUR_US};
    assert_gives(tree, "02:00:00; 02:00:00");
    context.slots = &VALUE_NULL;
    assert_gives(tree, "NULL; NULL");
}

static void substitution_prepares_and_folds_again(void **state)
{
    given("a int, b int", "7, 2; -9, 4");
    const expr *tree = CALL("*", CALL("/", col(0), col(1)), cast(literal("0.5"), TYPE_NUMERIC));
    const expr *by_three = expr_substitute(tree, (const expr *[]){col(0), number(3)}, memory);
    assert_gives(by_three, "1.0; -1.5");
    assert_false(expr_equal(tree, by_three));
    assert_true(expr_equal(tree, expr_substitute(tree, (const expr *[]){col(0), col(1)}, memory)));
    bool used[2] = {0};
    expr_mark_columns(by_three, used);
    assert_true(used[0] && !used[1]);
    assert_int_equal(expr_substitute(tree, (const expr *[]){number(8), number(2)}, memory)->kind,
                     EXPR_CONSTANT);
}

static void an_expression_is_shown_as_sql(void **state)
{
    given("a bigint, s text", "");
    const expr *tree =
        SPECIAL(EXPR_OR, CALL("in", CALL("%", col(0), number(10)), number(1), number(2)),
                CALL("is null", cast(CALL("||", col(1), literal("it's")), TYPE_DATE)));
    buffer text = {0};
    expr_format(tree, input->schema, &text);
    assert_slice_is(buffer_slice(&text),
                    "(((a % 10) IN (1, 2)) OR ((s || 'it''s')::date IS NULL))");
    buffer_free(&text);
}

static void a_call_that_cannot_be_resolved_says_what_would_do(void **state)
{
    given("a int, s text, d date", "");
    assert_fails(TRY("lenght", col(1)), err, "42883", "did you mean length?");
    assert_fails(TRY("left", col(0)), err, "42883",
                 "function left(integer) does not exist; it takes (text, integer)");
    assert_fails(TRY("+", col(0), col(1)), err, "42883", "operator does not exist: integer + text");
    assert_fails(TRY("+", col(2), literal("1")), err, "42725", "not unique: date + unknown");
    assert_fails(TRY("+", col(0), literal("one")), err, "22P02", "\"one\"");
    assert_fails(TRY("timezone", literal("Mars/Olympus"), col(2)), err, "22023", "Mars/Olympus");
    assert_fails(expr_cast(col(1), TYPE(TYPE_INTEGER), CAST_ASSIGNMENT, memory, &err), err, "42804",
                 "explicit cast");
}

static void assignment_refuses_the_text_that_an_explicit_cast_cuts(void **state)
{
    given("s text", "héllo; hé");
    sql_type type = {.id = TYPE_VARCHAR, .precision = 2};
    assert_gives(made(expr_cast(col(0), type, CAST_EXPLICIT, memory, &err)), "hé; hé");
    assert_gives(made(expr_cast(col(0), type, CAST_ASSIGNMENT, memory, &err)), "[22001]; hé");
}

static void letter_case_follows_unicode(void **state)
{
    given("s text", "Straße Ⱥé");
    assert_gives(CALL("upper", col(0)), "STRAßE ȺÉ");
    assert_gives(CALL("lower", col(0)), "straße ⱥé");
    assert_gives(CALL("~~*", col(0), literal("%_É")), "t");
}

static void runaway_strings_and_matches_fail_their_row(void **state)
{
    given("s text, n int", "ab, 2; aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!, 2000000000");
    assert_gives(CALL("repeat", col(0), col(1)), "abab; [54000]");
    assert_gives(CALL("lpad", col(0), col(1)), "ab; [54000]");
    assert_gives(CALL("~", col(0), literal("^(a+)+$")), "f; [54000]");
}

static void distance_is_along_a_great_circle(void **state)
{
    given("a double precision, b double precision", "90, 0; 0, 180; 0.00001, 0; 91, 0");
    column result = run(CALL("distance_m", number(0), number(0), col(0), col(1)));
    const double metres_per_degree = 6371008.8 * M_PI / 180, degrees[] = {90, 180, 0.00001};
    for (size_t row = 0; row < COUNT_OF(degrees); row++)
        assert_true(fabs(result.floats[row] - degrees[row] * metres_per_degree) < 1e-6);
    assert_non_null(failure_of(3));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_the_rows_that_overflow_fail),
        TEST(a_failure_under_a_null_is_no_failure),
        TEST(a_branch_that_is_not_taken_cannot_fail),
        TEST(a_constant_that_fails_waits_for_a_row_that_needs_it),
        TEST(a_failed_row_reports_only_its_first_error),
        TEST(arithmetic_by_a_constant_equals_plain_arithmetic),
        TEST(nested_logic_equals_a_row_at_a_time_model),
        TEST(a_long_list_is_searched_with_sql_nulls),
        TEST(widening_an_integer_shares_its_column),
        TEST(slots_and_the_clock_are_read_at_each_evaluation),
        TEST(substitution_prepares_and_folds_again),
        TEST(an_expression_is_shown_as_sql),
        TEST(a_call_that_cannot_be_resolved_says_what_would_do),
        TEST(assignment_refuses_the_text_that_an_explicit_cast_cuts),
        TEST(letter_case_follows_unicode),
        TEST(runaway_strings_and_matches_fail_their_row),
        TEST(distance_is_along_a_great_circle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
