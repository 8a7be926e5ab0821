/* A set of whole numbers, such as times, kept as sorted half-open spans that neither overlap nor
 * touch. All zeros is the empty set.
 *
 * A span may also be a seam, [n, n). It holds no number, and overlaps only the spans that hold both
 * n - 1 and n. */
#pragma once

#include "base/memory.h"

typedef struct {
    int64_t from, to;
} span;

typedef VECTOR(span) span_set;

void span_set_add(span_set *self, span added);
void span_set_add_all(span_set *self, const span_set *added);
/* These two are for sets without seams. */
void span_set_remove(span_set *self, span removed);
uint64_t span_set_size(const span_set *self);

/* The position of the first span that ends after the number, or the count. */
size_t span_set_find(const span_set *self, int64_t number);
bool span_set_overlaps(const span_set *self, span other);
/* Fills each gap of at most so many numbers. */
void span_set_bridge(span_set *self, uint64_t max_gap);
/* Fills the smallest gaps, until at most so many spans are left. That is 1 or more. */
void span_set_coarsen(span_set *self, size_t max_count);
