#include "base/decimal.h"

#include "tests/support/base/unit.h"

#define NINES "99999999999999999999999999999999999999"

typedef bool operation(decimal a, decimal b, decimal *out, error *err);

static decimal number(const char *text)
{
    decimal result;
    error err;
    assert_ok(decimal_parse(slice_of(text), &result, &err), err);
    return result;
}

static void assert_prints(decimal result, const char *expected)
{
    buffer text = {0};
    decimal_format(result, &text);
    assert_slice_is(buffer_slice(&text), expected);
    buffer_free(&text);
}

static decimal apply(decimal a, operation *operate, decimal b)
{
    error err;
    assert_ok(operate(a, b, &a, &err), err);
    return a;
}

static void check(const char *a, operation *operate, const char *b, const char *expected)
{
    assert_prints(apply(number(a), operate, number(b)), expected);
}

static void results_have_the_scale_that_postgresql_chooses(void **state)
{
    check("1.50", decimal_add, "2.125", "3.625");
    check("1.50", decimal_multiply, "-2.0", "-3.000");
    check("1", decimal_divide, "3", "0.33333333333333333333");
    check("10", decimal_divide, "4", "2.5000000000000000");
    check("1000000", decimal_divide, "3", "333333.333333333333");
    check("-7.5", decimal_modulo, "2", "-1.5");
    check("1e30", decimal_modulo, "7e-20", "0.00000000000000000002");
}

static void digits_past_38_are_rounded_away_after_the_point(void **state)
{
    check("1e37", decimal_add, "0.5", "10000000000000000000000000000000000001");
    check("1", decimal_subtract, "1e-100", "1.0000000000000000000000000000000000000");
    check("2e30", decimal_divide, "3.0000000000", "666666666666666666666666666666.66666667");
    assert_prints(number("0." NINES "9"), "1.0000000000000000000000000000000000000");
}

static void overflow_and_division_by_zero_fail(void **state)
{
    decimal out;
    error err;
    assert_fails(decimal_add(number(NINES), number("0.5"), &out, &err), err, SQLSTATE_OUT_OF_RANGE,
                 "38 digits");
    assert_fails(decimal_multiply(number(NINES), number(NINES), &out, &err), err,
                 SQLSTATE_OUT_OF_RANGE, "38 digits");
    assert_fails(decimal_parse(slice_of("1e38"), &out, &err), err, SQLSTATE_OUT_OF_RANGE,
                 "38 digits");
    assert_fails(decimal_divide(number("1"), number("0.0"), &out, &err), err,
                 SQLSTATE_DIVISION_BY_ZERO, "zero");
}

static void infinities_and_nan_follow_postgresql(void **state)
{
    check("inf", decimal_subtract, "inf", "NaN");
    check("-inf", decimal_multiply, "-2", "Infinity");
    check("1", decimal_divide, "inf", "0");
    assert_true(decimal_compare(number("NaN"), number("inf")) > 0);
    assert_true(decimal_compare(number("-inf"), number("-" NINES)) < 0);
}

static void each_rounding_mode_goes_its_own_way(void **state)
{
    const char *expected[][2] = {[ROUND_NEAREST] = {"2.5", "-2.5"},
                                 [ROUND_TOWARD_ZERO] = {"2.4", "-2.4"},
                                 [ROUND_DOWN] = {"2.4", "-2.5"},
                                 [ROUND_UP] = {"2.5", "-2.4"}};
    decimal out;
    error err;
    for (rounding mode = ROUND_NEAREST; mode <= ROUND_UP; mode++) {
        for (int minus = 0; minus < 2; minus++) {
            assert_ok(decimal_round(number(minus ? "-2.45" : "2.45"), 1, mode, &out, &err), err);
            assert_prints(out, expected[mode][minus]);
        }
    }
    assert_ok(decimal_round(number("1250.5"), -2, ROUND_NEAREST, &out, &err), err);
    assert_prints(out, "1300");
}

static void conversions_round_correctly(void **state)
{
    decimal out;
    int64_t whole;
    error err;
    assert_ok(decimal_from_float(0.1 + 0.2, 15, &out, &err), err);
    assert_prints(out, "0.3");
    assert_true(decimal_to_float(number("-0.1234567890123456789012")) == -0.1234567890123456789012);
    assert_ok(decimal_to_int(number("-2.5"), &whole, &err), err);
    assert_int_equal(whole, -3);
    assert_fails(decimal_to_int(number("1e19"), &whole, &err), err, SQLSTATE_OUT_OF_RANGE, "range");
    assert_prints(decimal_normalise(number("100.500")), "100.5");
}

static void operations_undo_each_other(void **state)
{
    rng random = {7};
    for (int i = 0; i < 5000; i++) {
        decimal a = {rng_between(&random, -(INT64_C(1) << 60), INT64_C(1) << 60),
                     (int32_t)rng_below(&random, 15), DECIMAL_FINITE};
        decimal b = {rng_between(&random, 1, INT64_C(1) << rng_below(&random, 60)),
                     (int32_t)rng_below(&random, 15), DECIMAL_FINITE};
        decimal sum = apply(a, decimal_add, b), product = apply(a, decimal_multiply, b);
        assert_true(decimal_compare(sum, a) > 0);
        assert_int_equal(decimal_compare(apply(sum, decimal_subtract, b), a), 0);
        assert_int_equal(decimal_compare(apply(product, decimal_divide, b), a), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_have_the_scale_that_postgresql_chooses),
        cmocka_unit_test(digits_past_38_are_rounded_away_after_the_point),
        cmocka_unit_test(overflow_and_division_by_zero_fail),
        cmocka_unit_test(infinities_and_nan_follow_postgresql),
        cmocka_unit_test(each_rounding_mode_goes_its_own_way),
        cmocka_unit_test(conversions_round_correctly),
        cmocka_unit_test(operations_undo_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
