/* Upkeep. */
#include "cached_table/history/store.h"

bool history_settle(history *self, error *err)
{
    (void)err;
    self->is_settled = true;
    return true;
}

bool history_is_erasing(const history *self)
{
    (void)self;
    return false;
}

bool history_maintain(history *self, int64_t now_us, bool *is_busy, error *err)
{
    (void)err;
    int64_t retention_us = self->timeline->options.history_retention_us;
    if (retention_us > 0)
        self->horizon_us = MAX(self->horizon_us, now_us - retention_us);
    *is_busy = false;
    return true;
}

uint64_t history_waste_bytes(const history *self)
{
    (void)self;
    return 0;
}
