/* Decides what is written out, merged and dropped, and when.
 *
 * Four segments of a level become one of the next. Once they are large enough, and cover successive
 * stretches of time, the merge sifts them: records that lie near that stretch settle in a segment
 * that is never merged again, and only those that reach far go on. So a few long-lived versions do
 * not widen the bounds of all the rest, and a read as of any time meets few segments of each level.
 */
#include "cached_table/history/store.h"

enum {
    /* In units of a full flush. */
    SIFTED_FLUSHES = 3,
    LARGEST_FLUSHES = 256,
    MOVED_FLUSHES = 4,

    LARGEST_BYTES = 512 << 20,
    LARGEST_BLOCKS = 1 << 15,

    /* With this many waiting on a level, writers are made to wait for several slices. */
    BEHIND_SEGMENTS = 3 * MERGE_INPUTS,
    CATCH_UP_SLICES = 16,
    STEP_ERASURES = 256,
    STEP_SLOTS = 1 << 16,
};

segment_plan history_plan_segment(const history *self, arena *memory)
{
    const schema *columns = schema_copy(&self->columns, memory);
    schema *fields = ARENA_NEW(memory, schema);
    fields->fields = ARENA_ARRAY(memory, field, TIME_COLUMNS + columns->count);
    while (fields->count < TIME_COLUMNS)
        fields->fields[fields->count++] = (field){.type = TYPE(TYPE_TIMESTAMPTZ)};
    for (uint32_t i = 0; i < self->key_columns.count; i++)
        fields->fields[fields->count++] =
            columns->fields[schema_find_id(columns, self->key_columns.fields[i].id)];
    for (uint32_t i = 0; i < columns->count; i++)
        if (schema_find_id(&self->key_columns, columns->fields[i].id) < 0)
            fields->fields[fields->count++] = columns->fields[i];
    return (segment_plan){.fields = fields,
                          .block_rows = MIN(BLOCK_MAX_ROWS, MAX(2, self->flush_records / 4)),
                          .expires_all_past = self->expires_all_past,
                          .facts.erased_through = (int64_t)key_list_end(self->erased)};
}

static size_t retired_bytes(const history *self)
{
    return recent_retired_bytes(self->recent, KIND_BELIEVED) +
           recent_retired_bytes(self->recent, KIND_ENDED);
}

/* What the segments need. Those that a merge is reading count only towards `is_behind`. */
typedef struct {
    segment *crowded; /* the first of the lowest level that has enough to merge */
    segment *unerased, *expired, *most_moved;
    bool is_behind;
} survey;

static bool has_expired(const history *self, const segment_facts *facts)
{
    int64_t grace_us = self->timeline->options.history_retention_us / 2;
    return facts->first_expiry_us <= self->horizon_us &&
           (facts->last_expiry_us <= self->horizon_us ||
            facts->first_expiry_us <= self->horizon_us - grace_us);
}

static survey take_survey(const history *self)
{
    survey found = {0};
    uint32_t waiting[KIND_COUNT][MAX_LEVELS] = {0};
    size_t moved = 0, moved_limit = (size_t)MOVED_FLUSHES * self->flush_records;
    segment *most_moved = NULL;
    VECTOR_EACH (item, self->shelf->segments) {
        segment *each = *item;
        moved += each->moved.count;
        if (each->merge)
            continue;
        if (!each->facts.is_settled) {
            uint32_t count = ++waiting[each->facts.kind][each->facts.level];
            if (count == MERGE_INPUTS &&
                (!found.crowded || each->facts.level < found.crowded->facts.level))
                found.crowded = each;
            found.is_behind |= count == BEHIND_SEGMENTS;
        }
        if ((uint64_t)each->facts.erased_through < key_list_end(self->erased) && !found.unerased)
            found.unerased = each;
        if (each->is_overdue || has_expired(self, &each->facts))
            found.expired = each;
        if ((int64_t)each->moved.count > each->facts.records / 2)
            found.most_moved = each;
        if (each->moved.count > (most_moved ? most_moved->moved.count : 0))
            most_moved = each;
    }
    if (moved > moved_limit)
        found.most_moved = most_moved;
    found.is_behind |= moved > 2 * moved_limit;
    return found;
}

static uint64_t span_of(period self)
{
    return (uint64_t)self.to_us - (uint64_t)self.from_us;
}

static period widen(period self, int64_t by_us)
{
    return (period){MAX(self.from_us, TIME_MIN + by_us) - by_us,
                    MIN(self.to_us, TIME_MAX - by_us) + by_us};
}

static void start_merge(history *self, const segment_facts *like)
{
    merge_plan plan = {.result = {.kind = like->kind, .level = like->level + 1, .core = like->core},
                       .near = {TIME_MAX, TIME_MIN}};
    int64_t records = 0, bytes = 0, blocks = 0;
    uint64_t widest_us = 0;
    VECTOR_EACH (item, self->shelf->segments) {
        const segment_facts *facts = &(*item)->facts;
        if (plan.count == MERGE_INPUTS || (*item)->merge || facts->is_settled ||
            facts->kind != like->kind || facts->level != like->level)
            continue;
        plan.inputs[plan.count++] = *item;
        plan.result.core = period_union(plan.result.core, facts->core);
        widest_us = MAX(widest_us, span_of(facts->core));
        records += facts->records;
        bytes += facts->bytes;
        blocks += facts->blocks;
    }
    uint64_t span_us = span_of(plan.result.core);
    if (records >= (int64_t)SIFTED_FLUSHES * self->flush_records && span_us / 2 > widest_us)
        plan.near = widen(plan.result.core, (int64_t)(span_us / 2));
    plan.result.is_settled = records >= (int64_t)LARGEST_FLUSHES * self->flush_records ||
                             bytes >= LARGEST_BYTES || blocks >= LARGEST_BLOCKS ||
                             plan.result.level == MAX_LEVELS - 1;
    VECTOR_PUSH(self->merges, merge_new(self, &plan));
}

static void start_rewrite(history *self, segment *input)
{
    merge_plan plan = {{input}, 1, input->facts, {TIME_MAX, TIME_MIN}};
    VECTOR_PUSH(self->merges, merge_new(self, &plan));
}

static bool step_merge(history *self, error *err)
{
    merge **newest = &self->merges.items[self->merges.count - 1];
    bool is_done, ok = merge_step(*newest, &is_done, err);
    if (!ok || is_done) {
        merge_destroy(newest);
        self->merges.count--;
    }
    return ok;
}

static bool find_key(segment *source, key_ref key, bool *is_found, error *err)
{
    segment_cursor cursor = {.source = source, .window = {PERIOD_ALL, PERIOD_ALL}, .key = &key};
    block_entry entry;
    *is_found = false;
    if (!segment_next(&cursor, &entry, err))
        return false;
    if (entry.bytes == 0)
        return true;
    block *read = segment_read_cached(source, &entry, err);
    uint32_t first = 0;
    *is_found = read && block_find_key(read, key, &first) > first;
    return read && segment_check(source, &entry, read, err);
}

/* Only a segment that has one of the keys is written again. */
static bool step_erasing(history *self, segment *source, error *err)
{
    int64_t *through = &source->facts.erased_through;
    int64_t end = MIN((int64_t)key_list_end(self->erased), *through + STEP_ERASURES);
    for (bool is_found; *through < end; ++*through) {
        if (!find_key(source, key_list_at(self->erased, (uint64_t)*through), &is_found, err))
            return false;
        if (is_found) {
            start_rewrite(self, source);
            break;
        }
    }
    return true;
}

static void expire_segment(history *self, segment *source)
{
    if (source->facts.expiring < source->facts.records ||
        source->facts.last_expiry_us > self->horizon_us) {
        start_rewrite(self, source);
        return;
    }
    source->is_replaced = true;
    history_reshelve(self, NULL, 0);
}

/* The records in memory are gone through whenever the horizon has moved on by a share of the
 * retention. Returns whether that is under way. */
static bool expire_recent(history *self)
{
    recent *store = self->recent;
    int64_t retention_us = self->timeline->options.history_retention_us;
    if (self->expiry_slot == 0) {
        if (retention_us == 0 || self->horizon_us <= self->expired_through_us + retention_us / 8)
            return false;
        self->expired_through_us = self->horizon_us;
    }
    arena_reset(self->scratch);
    uint32_t end = MIN(store->records.end, self->expiry_slot + STEP_SLOTS), count = 0;
    uint32_t *slots = ARENA_ARRAY(self->scratch, uint32_t, end - self->expiry_slot);
    for (uint32_t slot = self->expiry_slot; slot < end; slot++) {
        const record *each = recent_at(store, slot);
        if (record_is_seen(each, store->stamp) &&
            record_expiry(&each->times, self->expires_all_past) <= self->horizon_us)
            slots[count++] = slot;
    }
    recent_remove(store, slots, count, history_needed_stamp(self));
    self->expiry_slot = end < store->records.end ? end : 0;
    if (self->expiry_slot == 0)
        recent_prune_retired(store);
    return true;
}

/* A merge of a lower level goes ahead of one that is under way, so new segments do not pile up
 * behind a long one. */
static bool work_on_segments(history *self, const survey *needs, bool *has_worked, error *err)
{
    const merge *running = self->merges.count ? self->merges.items[self->merges.count - 1] : NULL;
    *has_worked = true;
    /* Erasing is finite, and a statement waits for it, so even a backlog does not go first. */
    if (!running && needs->unerased)
        return step_erasing(self, needs->unerased, err);
    if (needs->crowded && (!running || needs->crowded->facts.level + 1 < merge_level(running)))
        start_merge(self, &needs->crowded->facts);
    else if (!running && needs->expired)
        expire_segment(self, needs->expired);
    else if (!running && needs->most_moved)
        start_rewrite(self, needs->most_moved);
    else
        *has_worked = running;
    return self->merges.count == 0 || step_merge(self, err);
}

/* Does more than a slice, and so holds the writers back, when they are faster than upkeep. */
static bool catch_up(history *self, error *err)
{
    for (uint32_t slices = CATCH_UP_SLICES;;) {
        survey needs = take_survey(self);
        bool has_worked;
        if (needs.is_behind && slices > 0) {
            slices--;
            if (!work_on_segments(self, &needs, &has_worked, err))
                return false;
        } else if (retired_bytes(self) / 2 > self->recent_limit_bytes) {
            slices = CATCH_UP_SLICES;
            if (!history_flush(self, err))
                return false;
        } else {
            return true;
        }
    }
}

bool history_settle(history *self, error *err)
{
    ASSERT(self->is_open);
    self->is_settled = true;
    self->undo.count = 0;
    return catch_up(self, err);
}

void history_drop_merges(history *self)
{
    VECTOR_EACH (each, self->merges)
        merge_destroy(each);
    VECTOR_FREE(self->merges);
}

/* A record that was moved may have expired since, and a merge under way may have copied either. */
void history_erase_expired(history *self)
{
    bool is_merging_one = false;
    VECTOR_EACH (item, self->shelf->segments) {
        segment *each = *item;
        each->is_overdue = each->facts.first_expiry_us <= self->horizon_us ||
                           (each->moved.count > 0 && self->horizon_us != TIME_MIN);
        is_merging_one |= each->is_overdue && each->merge;
    }
    if (is_merging_one)
        history_drop_merges(self);
}

bool history_is_erasing(const history *self)
{
    VECTOR_EACH (each, self->shelf->segments)
        if ((*each)->is_overdue ||
            (uint64_t)(*each)->facts.erased_through < key_list_end(self->erased))
            return true;
    return false;
}

bool history_maintain(history *self, int64_t now_us, bool *is_busy, error *err)
{
    ASSERT(!self->is_open);
    int64_t retention_us = self->timeline->options.history_retention_us;
    if (retention_us > 0)
        self->horizon_us = MAX(self->horizon_us, now_us - retention_us);
    *is_busy = true;
    if (!catch_up(self, err))
        return false;
    if (retired_bytes(self) > self->recent_limit_bytes)
        return history_flush(self, err);
    bool is_expiring = expire_recent(self);
    survey needs = take_survey(self);
    if (!work_on_segments(self, &needs, is_busy, err))
        return false;
    *is_busy |= is_expiring && self->expiry_slot > 0;

    uint64_t erased_end = key_list_end(self->erased);
    if (key_list_first(self->erased) < erased_end && self->merges.count == 0 &&
        !history_is_erasing(self)) {
        key_list_release(&self->erased);
        self->erased = key_list_new(erased_end);
    }
    return true;
}
