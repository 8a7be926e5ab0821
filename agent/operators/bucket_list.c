#include "agent/operators/bucket_list.h"

#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"

/* Moves the buckets to the start of an array with room for as many again. */
static void repack(bucket_list *self)
{
    size_t count = self->end - self->first;
    if (count > 0)
        memmove(self->items, self->items + self->first, count * sizeof(bucket *));
    self->items = metered_resize(self->spec->meter, self->items, self->capacity * sizeof(bucket *),
                                 2 * count * sizeof(bucket *));
    self->first = 0;
    self->end = count;
    self->capacity = 2 * count;
}

static size_t lower_bound(const bucket_list *self, int64_t number)
{
    size_t low = self->first, high = self->end;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (self->items[middle]->number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void make_room(bucket_list *self)
{
    if (self->end < self->capacity)
        return;
    repack(self);
    if (self->capacity == 0) {
        self->capacity = 1;
        self->items = metered_zeroed(self->spec->meter, sizeof(bucket *));
    }
}

bucket *bucket_list_require(bucket_list *self, int64_t number)
{
    size_t at = lower_bound(self, number);
    if (at < self->end && self->items[at]->number == number)
        return self->items[at];
    size_t later = self->end - at;
    make_room(self);
    at = self->end++ - later;
    memmove(&self->items[at + 1], &self->items[at], later * sizeof(bucket *));
    bucket *made = self->items[at] = metered_zeroed(self->spec->meter, sizeof(bucket));
    made->number = number;
    made->groups = group_set_new(self->spec);
    return made;
}

static void remove_at(bucket_list *self, size_t at)
{
    group_set_destroy(&self->items[at]->groups);
    metered_free(self->spec->meter, self->items[at], sizeof(bucket));
    memmove(&self->items[self->first + 1], &self->items[self->first],
            (at - self->first) * sizeof(bucket *));
    self->first++;
    if (self->end - self->first <= self->capacity / 4)
        repack(self);
}

void bucket_list_remove(bucket_list *self, int64_t number)
{
    size_t at = lower_bound(self, number);
    ASSERT(at < self->end && self->items[at]->number == number);
    remove_at(self, at);
}

void bucket_list_drop_before(bucket_list *self, int64_t number)
{
    while (self->first < self->end && self->items[self->first]->number < number)
        remove_at(self, self->first);
}

void bucket_list_release(bucket_list *self)
{
    while (self->first < self->end)
        remove_at(self, self->first);
}

void bucket_list_save(const bucket_list *self, state_writer *out)
{
    state_write_int(out, (int64_t)(self->end - self->first));
    for (size_t at = self->first; at < self->end; at++) {
        state_write_int(out, self->items[at]->number);
        group_set_save(self->items[at]->groups, out);
    }
}

void bucket_list_load(bucket_list *self, state_reader *in)
{
    for (int64_t left = state_read_int(in); left > 0 && state_is_readable(in); left--)
        group_set_load(bucket_list_require(self, state_read_int(in))->groups, in);
}
