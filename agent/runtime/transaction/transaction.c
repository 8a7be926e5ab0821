/* A transaction's life, and its snapshots. */
#include <inttypes.h>

#include "agent/runtime/mirrors.h"
#include "agent/runtime/timeline.h"
#include "agent/runtime/transaction/state.h"

transaction *transaction_new(partition *home, const peers *cluster, snapshot_rule rule,
                             int64_t now_us)
{
    transaction *self = NEW(transaction);
    *self = (transaction){
        .home = home, .cluster = cluster, .rule = rule, .now_us = now_us, .reads = read_set_new()};
    return self;
}

void transaction_renew_snapshot(transaction *self)
{
    VECTOR_EACH (each, self->pins)
        pin_release(&each->snapshot);
    self->pins.count = 0;
    self->snapshot_us = 0;
}

void transaction_destroy(transaction **self)
{
    transaction *it = *self;
    if (!it)
        return;
    transaction_renew_snapshot(it);
    VECTOR_EACH (each, it->writes)
        arena_destroy(&(arena *){(*each)->memory});
    VECTOR_EACH (each, it->targets) {
        shadow_destroy(&(*each)->own);
        relation_release(&(*each)->definition);
        free(*each);
    }
    it->home->buffered_bytes -= it->buffered_bytes;
    read_set_release(&it->reads);
    VECTOR_FREE(it->pins);
    VECTOR_FREE(it->writes);
    VECTOR_FREE(it->targets);
    free(it->receipt_name);
    free(it);
    *self = NULL;
}

bool transaction_covers(const transaction *self, const relation *definition)
{
    return definition->partition && partition_owns(self->home, definition);
}

/* A snapshot copies nothing. What waits for a mirror is left until it can be read. */
static void pin_all(transaction *self)
{
    VECTOR_EACH (each, self->home->topics) {
        const topic *source = *each;
        if (transaction_covers(self, source->definition) &&
            !(topic_is_table(source) && mirror_in_the_way(self->home, source)))
            VECTOR_PUSH(self->pins, (pinned_topic){source->definition->id, pin_new(source)});
    }
}

int64_t transaction_start_statement(transaction *self, uint64_t number)
{
    transaction_end_statement(self);
    self->statement = number;
    if (self->snapshot_us)
        return self->snapshot_us;
    self->snapshot_us = timelines_now(self->home);
    if (!self->now_us)
        self->now_us = self->snapshot_us;
    /* A single statement opens all its inputs at once, so it need not pin the rest. */
    if (self->rule == SNAPSHOT_FOR_ALL)
        pin_all(self);
    return self->snapshot_us;
}

void transaction_end_statement(transaction *self)
{
    if (self->rule == SNAPSHOT_FOR_EACH)
        transaction_renew_snapshot(self);
}

int64_t transaction_now(const transaction *self)
{
    return self->now_us;
}

int64_t transaction_snapshot_time(const transaction *self)
{
    return self->snapshot_us;
}

pin *transaction_pin(transaction *self, const topic *source, error *err)
{
    VECTOR_EACH (each, self->pins) {
        if (each->topic_id != source->definition->id)
            continue;
        if (!each->snapshot) {
            error_fill(err, SQLSTATE_SNAPSHOT_TOO_OLD,
                       "snapshot too old: %s has changed by more than max_snapshot_bytes (%" PRId64
                       ") since the transaction began; end transactions sooner, or use READ "
                       "COMMITTED",
                       topic_as_named(source)->definition->name,
                       self->home->options.limits.max_snapshot_bytes);
        } else if (!pin_follow(each->snapshot, source)) {
            pin_release(&each->snapshot);
            each->snapshot = pin_new(source);
        }
        return each->snapshot;
    }
    pin *taken = pin_new(source);
    VECTOR_PUSH(self->pins, (pinned_topic){source->definition->id, taken});
    return taken;
}

void transaction_trim(transaction *self)
{
    const size_t max_bytes = (size_t)self->home->options.limits.max_snapshot_bytes;
    for (;;) {
        pinned_topic *largest = NULL;
        size_t largest_bytes = 0, total_bytes = 0;
        VECTOR_EACH (each, self->pins) {
            if (!each->snapshot)
                continue;
            const size_t bytes =
                MIN(pin_bytes(each->snapshot, partition_topic(self->home, each->topic_id)),
                    max_bytes + 1);
            total_bytes += bytes;
            if (bytes > largest_bytes) {
                largest = each;
                largest_bytes = bytes;
            }
        }
        if (!largest || total_bytes <= max_bytes)
            return;
        pin_release(&largest->snapshot);
    }
}
