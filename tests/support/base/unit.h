/* What every C test includes: cmocka, assertions on errors, and seeded random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"

/* Tests take a `state` that most do not use. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* Unlike cmocka's own, this is known to the compiler and the analyser not to return. */
PRINTF_LIKE(3) _Noreturn void unit_fail(const char *file, int line, const char *format, ...);
#define fail_test(...) unit_fail(__FILE__, __LINE__, __VA_ARGS__)

/* `err` is the `error` that the call fills, or a pointer to it. */
#define ERROR_POINTER(err) _Generic((err), error : &(err), default : (err))

/* The call returns true, or a pointer. */
#define assert_ok(call, err)                                                                       \
    ((call) ? (void)0                                                                              \
            : fail_test("%s failed with %s: %s", #call, ERROR_POINTER(err)->code,                  \
                        ERROR_POINTER(err)->message))

/* The call returns false or NULL, with that SQLSTATE and a message that holds `fragment`. */
#define assert_fails(call, err, code, fragment)                                                    \
    unit_check_failure(!(call), #call, ERROR_POINTER(err), code, fragment, __FILE__, __LINE__)
void unit_check_failure(bool failed, const char *call, const error *err, const char *code,
                        const char *fragment, const char *file, int line);

#define assert_slice_is(bytes, text) unit_check_slice(bytes, text, __FILE__, __LINE__)
void unit_check_slice(slice bytes, const char *text, const char *file, int line);

/* Start with {seed}; any seed will do. */
typedef struct {
    uint64_t state;
} rng;

uint64_t rng_next(rng *self);
/* From 0 to bound - 1. */
uint64_t rng_below(rng *self, uint64_t bound);
/* Both ends included. */
int64_t rng_between(rng *self, int64_t least, int64_t greatest);
bool rng_chance(rng *self, unsigned percent);
