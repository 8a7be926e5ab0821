/* What a history should hold, as one list of versions that every operation goes through. */
#pragma once

#include "cached_table/history/history.h"

#define NAIVE_VALUES 3

typedef struct {
    int64_t key, values[NAIVE_VALUES];
    period valid, system;
} naive_version;

typedef VECTOR(naive_version) naive_history;

naive_history naive_copy(const naive_history *self);
bool naive_is_believed_in(const naive_version *self, int64_t key, period valid);
/* The edit's `system` starts at the commit's time. False if it breaks CONFLICT_FAIL. */
bool naive_edit(naive_history *self, naive_version edit, bool deletes, edit_rules rules);
void naive_erase(naive_history *self, int64_t key);
bool naive_passes(const naive_version *self, const history_filter *filter);
int64_t naive_next_change(const naive_history *self, int64_t after_us);
/* Sorts both, and fails the test at their first difference. */
void naive_assert_same(naive_history *expected, naive_history *found, const char *what);
