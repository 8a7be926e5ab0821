/* PostgreSQL's (a, b) OVERLAPS (c, d). The ends of a pair may come in either order, equal ones are
 * an instant, and one that is NULL is unknown. */
#include "sql/expr/function.h"

typedef struct {
    int64_t start, end; /* if only one is known, it is the start */
    int known;
} time_pair;

static inline time_pair pair_at(const call *self, uint32_t first, uint32_t row)
{
    const bool has_a = !arg_is_null(self, first, row), has_b = !arg_is_null(self, first + 1, row);
    const int64_t a = arg_int(self, first + !has_a, row), b = arg_int(self, first + has_b, row);
    return (time_pair){MIN(a, b), MAX(a, b), has_a + has_b};
}

ROW_KERNEL(pairs_overlap)
{
    const time_pair p = pair_at(self, 0, row), q = pair_at(self, 2, row);
    const time_pair *early = p.start < q.start ? &p : &q, *late = p.start < q.start ? &q : &p;
    if (early->known == 2 && late->known > 0 && early->start < late->start &&
        late->start < early->end)
        return put_bool(self, row, true);
    if (p.known < 2 || q.known < 2)
        return put_null(self, row);
    return put_bool(self, row, p.start == q.start);
}

#define OVERLAP(T)                                                                                 \
    {                                                                                              \
        "overlaps", BOOL, {T, T, T, T}, .run = pairs_overlap, .sees_nulls = true                   \
    }

const function time_overlap_functions[] = {
    OVERLAP(TIMESTAMPTZ),
    OVERLAP(TIMESTAMP),
    OVERLAP(TIME),
    {0},
};
