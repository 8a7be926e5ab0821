#include "topics/producer_set.h"

/* A shard that takes longer to answer no longer sets the pace for the others. They go on with small
 * batches, so it may queue many more than its window. */
#define STRAGGLER_US (100 * MILLISECOND_US)
#define STRAGGLER_BATCHES 4096

struct producer_set {
    clock_source *clock;
    producer **members;
    uint32_t count;
    uint64_t first_event;
};

producer_set *producer_set_new(const platform *host, const producer_options *options,
                               uint32_t count, error *err)
{
    producer_set *self = NEW(producer_set);
    *self = (producer_set){host->clock, memory_zeroed(count * sizeof(producer *)), count, 1};
    for (uint32_t shard = 0; self && shard < count; shard++)
        if (!(self->members[shard] = producer_new(host, &options[shard], err)))
            producer_set_destroy(&self);
    return self;
}

void producer_set_destroy(producer_set **self_pointer)
{
    producer_set *self = *self_pointer;
    if (!self)
        return;
    for (uint32_t shard = 0; shard < self->count; shard++)
        producer_destroy(&self->members[shard]);
    free(self->members);
    free(self);
    *self_pointer = NULL;
}

void producer_set_start_at(producer_set *self, uint64_t seq)
{
    self->first_event = seq;
    for (uint32_t shard = 0; shard < self->count; shard++)
        producer_start_at(self->members[shard], seq);
}

producer *producer_set_member(const producer_set *self, uint32_t shard)
{
    return self->members[shard];
}

static bool is_straggler(const producer_set *self, const producer *member)
{
    return self->count > 1 && producer_stall_us(member) >= STRAGGLER_US;
}

bool producer_set_has_room(const producer_set *self)
{
    for (uint32_t shard = 0; shard < self->count; shard++) {
        const producer *member = self->members[shard];
        if (!producer_has_room(member) &&
            (!is_straggler(self, member) || producer_unanswered(member) >= STRAGGLER_BATCHES ||
             producer_unanswered_bytes(member) >= PRODUCER_WINDOW_BYTES))
            return false;
    }
    return true;
}

bool producer_set_offer(producer_set *self, shipment *item)
{
    if (item->waits ? producer_set_unanswered(self) > 0 : !producer_set_has_room(self))
        return false;
    for (uint32_t shard = 0; shard < self->count; shard++)
        producer_submit(self->members[shard], &item->parts[shard]);
    shipment_free(item);
    return true;
}

int64_t producer_set_step(producer_set *self)
{
    int64_t deadline_us = DEADLINE_NEVER;
    for (uint32_t shard = 0; shard < self->count; shard++) {
        producer *member = self->members[shard];
        const int64_t due_us = producer_step(member);
        deadline_us = MIN(deadline_us, due_us);
        if (self->count > 1 && producer_unanswered(member) > 0 && !is_straggler(self, member))
            deadline_us = MIN(deadline_us, clock_steady_us(self->clock) + STRAGGLER_US);
    }
    return deadline_us;
}

size_t producer_set_unanswered(const producer_set *self)
{
    size_t count = 0;
    for (uint32_t shard = 0; shard < self->count; shard++)
        count += producer_unanswered(self->members[shard]);
    return count;
}

size_t producer_set_backlog(const producer_set *self)
{
    size_t most = 0;
    for (uint32_t shard = 0; shard < self->count; shard++)
        if (!is_straggler(self, self->members[shard]))
            most = MAX(most, producer_unanswered(self->members[shard]));
    return most;
}

producer_totals producer_set_totals(const producer_set *self)
{
    producer_totals sum = {0};
    for (uint32_t shard = 0; shard < self->count; shard++) {
        const producer_totals each = producer_get_totals(self->members[shard]);
        sum.submitted += each.submitted;
        sum.accepted += each.accepted;
        sum.rejected += each.rejected;
        sum.duplicates += each.duplicates;
        sum.behind += each.behind;
        sum.overwritten += each.overwritten;
        sum.commit_time_us = MAX(sum.commit_time_us, each.commit_time_us);
    }
    return sum;
}

uint64_t producer_set_acknowledged(const producer_set *self)
{
    uint64_t least = UINT64_MAX;
    for (uint32_t shard = 0; shard < self->count; shard++)
        least = MIN(least, producer_first_pending(self->members[shard]));
    return least - self->first_event;
}

uint32_t producer_set_worst(const producer_set *self)
{
    uint32_t worst = 0;
    for (uint32_t shard = 0; shard < self->count; shard++) {
        if (producer_failure(self->members[shard]))
            return shard;
        if (shard > 0 &&
            producer_stall_us(self->members[shard]) > producer_stall_us(self->members[worst]))
            worst = shard;
    }
    return worst;
}
