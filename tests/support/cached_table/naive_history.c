#include "tests/support/cached_table/naive_history.h"

#include <inttypes.h>

#include "tests/support/base/unit.h"

naive_history naive_copy(const naive_history *self)
{
    naive_history copy = {0};
    VECTOR_EACH (each, *self)
        VECTOR_PUSH(copy, *each);
    return copy;
}

bool naive_is_believed_in(const naive_version *self, int64_t key, period valid)
{
    return self->key == key && self->system.to_us == TIME_MAX &&
           period_overlaps(self->valid, valid);
}

static const naive_version *believed_at(const naive_history *self, int64_t key, int64_t time_us)
{
    VECTOR_EACH (each, *self)
        if (naive_is_believed_in(each, key, period_at(time_us)))
            return each;
    return NULL;
}

static int64_t next_start(const naive_history *self, int64_t key, int64_t after_us)
{
    int64_t start_us = TIME_MAX;
    VECTOR_EACH (each, *self)
        if (naive_is_believed_in(each, key, PERIOD_ALL) && each->valid.from_us > after_us)
            start_us = MIN(start_us, each->valid.from_us);
    return start_us;
}

static bool changes_nothing(const naive_history *self, const naive_version *edit)
{
    for (int64_t at_us = edit->valid.from_us; at_us < edit->valid.to_us;) {
        const naive_version *held = believed_at(self, edit->key, at_us);
        if (!held || memcmp(held->values, edit->values, sizeof edit->values) != 0)
            return false;
        at_us = held->valid.to_us;
    }
    return true;
}

static void replace(naive_history *self, naive_version edit, bool deletes)
{
    if (!deletes && changes_nothing(self, &edit))
        return;
    for (size_t at = self->count; at-- > 0;) {
        naive_version old = self->items[at];
        if (!naive_is_believed_in(&old, edit.key, edit.valid))
            continue;
        self->items[at].system.to_us = edit.system.from_us;
        if (period_is_empty(self->items[at].system))
            VECTOR_REMOVE(*self, at);
        const period rests[] = {{old.valid.from_us, edit.valid.from_us},
                                {edit.valid.to_us, old.valid.to_us}};
        old.system = edit.system;
        for (size_t i = 0; i < COUNT_OF(rests); i++) {
            old.valid = rests[i];
            if (!period_is_empty(old.valid))
                VECTOR_PUSH(*self, old);
        }
    }
    if (!deletes)
        VECTOR_PUSH(*self, edit);
}

/* `unchanged` is indexed like the values. */
static void replace_in_part(naive_history *self, naive_version edit, const bool *unchanged)
{
    for (int64_t at_us = edit.valid.from_us; at_us < edit.valid.to_us;) {
        const naive_version *held = believed_at(self, edit.key, at_us);
        naive_version piece = edit;
        piece.valid =
            (period){at_us, MIN(edit.valid.to_us,
                                held ? held->valid.to_us : next_start(self, edit.key, at_us))};
        for (int i = 0; held && i < NAIVE_VALUES; i++)
            piece.values[i] = unchanged[i] ? held->values[i] : edit.values[i];
        replace(self, piece, false);
        at_us = piece.valid.to_us;
    }
}

bool naive_edit(naive_history *self, naive_version edit, bool deletes, edit_rules rules)
{
    if (period_is_empty(edit.valid))
        return true;
    if (!deletes && rules.ends_at_next && edit.valid.to_us == TIME_MAX)
        edit.valid.to_us = next_start(self, edit.key, edit.valid.from_us);
    VECTOR_EACH (each, *self)
        if (!deletes && rules.on_conflict != CONFLICT_REPLACE &&
            naive_is_believed_in(each, edit.key, edit.valid))
            return rules.on_conflict == CONFLICT_SKIP;
    if (!deletes && rules.unchanged)
        replace_in_part(self, edit, rules.unchanged);
    else
        replace(self, edit, deletes);
    return true;
}

void naive_erase(naive_history *self, int64_t key)
{
    for (size_t at = self->count; at-- > 0;)
        if (self->items[at].key == key)
            VECTOR_REMOVE(*self, at);
}

bool naive_passes(const naive_version *self, const history_filter *filter)
{
    bool is_believed = self->system.to_us == TIME_MAX;
    if (filter->only_edges)
        return is_believed && (period_contains(filter->valid, self->valid.from_us) ||
                               period_contains(filter->valid, self->valid.to_us));
    return period_overlaps(self->valid, filter->valid) &&
           (filter->is_latest ? is_believed : period_overlaps(self->system, filter->system));
}

int64_t naive_next_change(const naive_history *self, int64_t after_us)
{
    int64_t next_us = TIME_MAX;
    VECTOR_EACH (each, *self)
        if (each->system.to_us == TIME_MAX && each->valid.to_us > after_us)
            next_us = MIN(next_us,
                          each->valid.from_us > after_us ? each->valid.from_us : each->valid.to_us);
    return next_us;
}

static int compare_versions(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(naive_version));
}

void naive_assert_same(naive_history *expected, naive_history *found, const char *what)
{
    naive_history *both[] = {expected, found};
    for (size_t i = 0; i < COUNT_OF(both); i++)
        if (both[i]->count > 1)
            qsort(both[i]->items, both[i]->count, sizeof(naive_version), compare_versions);
    for (size_t at = 0; at < MAX(expected->count, found->count); at++) {
        int order = at >= found->count ? -1
                    : at >= expected->count
                        ? 1
                        : compare_versions(&expected->items[at], &found->items[at]);
        if (order == 0)
            continue;
        const naive_version *odd = order < 0 ? &expected->items[at] : &found->items[at];
        fail_test("%s %s key %" PRId64 " (%" PRId64 ", %" PRId64 ", %" PRId64 "), valid [%" PRId64
                  ", %" PRId64 "), believed [%" PRId64 ", %" PRId64 ")",
                  what, order < 0 ? "lacks" : "has too many of", odd->key, odd->values[0],
                  odd->values[1], odd->values[2], odd->valid.from_us, odd->valid.to_us,
                  odd->system.from_us, odd->system.to_us);
    }
}
