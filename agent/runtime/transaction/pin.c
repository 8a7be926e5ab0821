#include "agent/runtime/transaction/pin.h"

pin *pin_new(const topic *source)
{
    pin *self = NEW(pin);
    *self = (pin){.references = 1,
                  .definition = relation_retain(source->definition),
                  .seq = source->head.seq,
                  .table = source->table,
                  .history = source->history,
                  .logged_bytes = source->bytes};
    if (source->history)
        self->versions = history_snapshot_new(source->history);
    else if (source->table)
        self->rows = ctable_snapshot_new(source->table);
    return self;
}

pin *pin_retain(pin *self)
{
    self->references++;
    return self;
}

void pin_release(pin **self)
{
    pin *it = *self;
    *self = NULL;
    if (!it || --it->references > 0)
        return;
    if (it->versions)
        history_snapshot_destroy(&it->versions);
    ctable_snapshot_destroy(&it->rows);
    relation_release(&it->definition);
    free(it);
}

bool pin_follow(pin *self, const topic *source)
{
    if (self->table != source->table || self->history != source->history)
        return false;
    relation_release(&self->definition);
    self->definition = relation_retain(source->definition);
    return true;
}

size_t pin_bytes(const pin *self, const topic *source)
{
    if (self->rows)
        return source ? ctable_snapshot_kept_bytes(self->rows) : ctable_bytes(self->table);
    if (!self->versions)
        return 0;
    /* A history rewrites its files in proportion to what it takes in. */
    return source ? source->bytes - self->logged_bytes : SIZE_MAX;
}
