/* Integers that mostly repeat, or lie close to, others that the reader has already: a version
 * usually starts where the one before it ends. See docs/formats.md. */
#pragma once

#include "base/buffer.h"

/* Where a row's prediction comes from. These numbers are stored. */
typedef enum {
    PREDICT_NOTHING = 0,
    PREDICT_REPEAT = 1,       /* the row before */
    PREDICT_SAME = 2,         /* the same row of the reference */
    PREDICT_SAME_EARLIER = 3, /* the reference's row before */
    PREDICT_NEAR = 4,         /* a difference from the same row of the reference */
    PREDICT_COUNT
} prediction;

/* That many bytes after the input of ints_restore() must be readable. */
#define PREDICTED_SLACK 8

/* About how many bits ints_predict() would give. `scratch` has room for `count` values. */
size_t ints_predicted_bits(const int64_t *values, uint32_t count, prediction how,
                           const int64_t *reference, int64_t *scratch);
void ints_predict(const int64_t *values, uint32_t count, prediction how, const int64_t *reference,
                  int64_t *scratch, buffer *out);
/* Whether the values are just those of the reference, which can then stand for them. */
bool ints_are_reference(slice bytes, prediction how);
/* False if the bytes are not exactly that many values. */
bool ints_restore(slice bytes, uint32_t count, prediction how, const int64_t *reference,
                  int64_t *scratch, int64_t *values);
