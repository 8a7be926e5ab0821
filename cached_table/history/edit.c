/* Edits become revisions. Only records in memory change, so a believed one that an edit touches is
 * first brought back from its segment. */
#include "cached_table/history/versions.h"

enum { PREFETCH_ROWS = 8, MAX_KEY_TEXT_BYTES = 300 };

typedef struct {
    history *owner;
    recent *recent;
    const batch *edits;
    tuple *drafts, *merged; /* the edits' values, and room for one more tuple */
    const uint32_t *tags;
    const column *valid_from, *valid_to;
    error *err;

    /* The edit in hand. */
    key_ref key;
    uint32_t key_slot;
    int64_t system_from_us; /* of what it adds */

    bool wants_revisions;
    VECTOR(const tuple *) tuples;
    VECTOR(version_box) boxes;
    VECTOR(uint8_t) signs;
} editor;

/* A key's believed records that overlap a period. Any change to the key outdates it. */
typedef struct {
    const uint32_t *slots;
    uint32_t count;
} overlap;

static editor editor_of(history *owner, const batch *edits, error *err)
{
    ASSERT(owner->is_open);
    arena *scratch = owner->scratch;
    arena_reset(scratch);
    edits = batch_conform(edits, &owner->timeline->schema, scratch);
    tuple_format *format = &owner->recent->format;
    editor self = {.owner = owner,
                   .recent = owner->recent,
                   .edits = edits,
                   .drafts = arena_alloc(scratch, (size_t)edits->rows * tuple_bytes(format)),
                   .merged = arena_alloc(scratch, tuple_bytes(format)),
                   .valid_from = &edits->columns[owner->columns.count],
                   .valid_to = &edits->columns[owner->columns.count + 1],
                   .key = history_keys_of(owner, edits, scratch),
                   .system_from_us = owner->now_us,
                   .err = err};
    self.tags = key_tags(self.key, edits->rows, scratch);
    tuples_pack(format, edits->columns, owner->columns.count, 0, edits->rows, self.drafts);
    return self;
}

static const tuple *values_at(const editor *self, uint32_t row)
{
    return tuple_at(&self->recent->format, self->drafts, row);
}

static period period_of(const editor *self, uint32_t row)
{
    return (period){column_is_null(self->valid_from, row) ? self->owner->now_us
                                                          : self->valid_from->ints[row],
                    column_is_null(self->valid_to, row) ? TIME_MAX : self->valid_to->ints[row]};
}

/* The way from a tag to a record has four steps, each of which is fetched some rows ahead. */
static void prefetch(const editor *self, uint32_t row)
{
    const recent *store = self->recent;
    if (row + 4 * PREFETCH_ROWS >= self->edits->rows)
        return;
    slot_map_prefetch(&store->map, self->tags[row + 4 * PREFETCH_ROWS]);
    for (uint32_t step = 1; step <= 3; step++) {
        slot_search search = slot_map_search(&store->map, self->tags[row + step * PREFETCH_ROWS]);
        uint32_t key_slot = slot_search_next(&search);
        if (key_slot == SLOT_NONE)
            continue;
        const void *next = recent_key(store, key_slot);
        record_list *list = &recent_key(store, key_slot)->believed;
        if (step < 3 && list->count > 0) {
            const uint32_t *newest = record_list_slots(list) + list->count - 1;
            next = step == 2 ? (const void *)newest : recent_at(store, *newest);
        }
        __builtin_prefetch(next);
        __builtin_prefetch((const char *)next + (step == 1 ? store->records.item_bytes - 1 : 0));
    }
}

static void take_row(editor *self, uint32_t row)
{
    prefetch(self, row);
    self->key.row = row;
    self->key_slot = recent_find_key(self->recent, self->key, self->tags[row]);
}

static period valid_of(const editor *self, uint32_t slot)
{
    return recent_at(self->recent, slot)->times.last.valid;
}

static overlap find_overlap(const editor *self, period valid)
{
    if (self->key_slot == SLOT_NONE)
        return (overlap){0};
    key_entry *key = recent_key(self->recent, self->key_slot);
    uint32_t first = recent_seek(self->recent, key, valid.from_us);
    overlap found = {record_list_slots(&key->believed) + first, 0};
    while (first + found.count < key->believed.count &&
           valid_of(self, found.slots[found.count]).from_us < valid.to_us)
        found.count++;
    return found;
}

/* The least period that holds all that is not covered. It is empty if all is. */
static period uncovered(const editor *self, overlap found, period valid)
{
    uint32_t first = 0, end = found.count;
    for (; first < end && valid_of(self, found.slots[first]).from_us <= valid.from_us; first++)
        valid.from_us = valid_of(self, found.slots[first]).to_us;
    for (; first < end && valid_of(self, found.slots[end - 1]).to_us >= valid.to_us; end--)
        valid.to_us = valid_of(self, found.slots[end - 1]).from_us;
    return valid;
}

static void revise(editor *self, uint32_t slot, sign how)
{
    if (!self->wants_revisions)
        return;
    const record *revised = recent_at(self->recent, slot);
    arena *scratch = self->owner->scratch;
    size_t at = self->signs.count;
    if (at == self->signs.capacity) {
        size_t room = MAX(2 * at, 3 * (size_t)self->edits->rows);
#define GROW(v)                                                                                    \
    ((v).items = arena_vector_grow(scratch, (v).items, &(v).capacity, room, sizeof *(v).items))
        GROW(self->tuples);
        GROW(self->boxes);
        GROW(self->signs);
#undef GROW
    }
    self->tuples.items[at] = record_tuple(revised);
    self->boxes.items[at] = revised->times.last;
    self->signs.items[self->signs.count++] = how;
}

static void note_change(history *self)
{
    if (!self->has_changed) {
        ASSERT(self->now_us > self->system_time_us);
        recent_advance(self->recent, self->now_us);
    }
    self->has_changed = true;
    self->quiet = (period){0};
}

static void remember(history *self, uint32_t slot, const record_times *times)
{
    if (self->is_settled)
        return;
    if (self->undo.count == self->undo.capacity)
        VECTOR_RESERVE(self->undo, self->undo.count + 1);
    self->undo.items[self->undo.count++] = (undo_entry){slot, *times};
}

static void add(editor *self, const tuple *values, period valid, sign how)
{
    int64_t from_us = self->system_from_us;
    record_times times = {{valid, {from_us, TIME_MAX}}, TIME_MAX, from_us};
    uint32_t slot =
        recent_add(self->recent, &self->key_slot, self->tags[self->key.row], values, &times);
    times.last.system.to_us = from_us; /* a rollback leaves it empty */
    remember(self->owner, slot, &times);
    revise(self, slot, how);
}

static void end(editor *self, uint32_t slot, sign how)
{
    record_times times = recent_at(self->recent, slot)->times;
    revise(self, slot, how);
    remember(self->owner, slot, &times);
    times.last.system.to_us = self->owner->now_us;
    recent_change(self->recent, slot, &times);
}

/* Goes on believing only the part before that valid time. */
static void cut(editor *self, uint32_t slot, int64_t time_us)
{
    const record *old = recent_at(self->recent, slot);
    record_times times = old->times;
    bool is_new = times.last.system.from_us == self->owner->now_us;
    if (!is_new && record_versions(&times) == 2) {
        end(self, slot, SIGN_UPDATE_OLD);
        add(self, record_tuple(old), (period){times.last.valid.from_us, time_us}, SIGN_UPDATE_NEW);
        return;
    }
    revise(self, slot, SIGN_UPDATE_OLD);
    remember(self->owner, slot, &times);
    if (!is_new) {
        times.first_valid_to_us = times.last.valid.to_us;
        times.last.system.from_us = self->owner->now_us;
    }
    times.last.valid.to_us = time_us;
    recent_change(self->recent, slot, &times);
    revise(self, slot, SIGN_UPDATE_NEW);
}

static bool has_throughout(const editor *self, overlap found, period valid, const tuple *values)
{
    for (uint32_t i = 0; i < found.count; i++)
        if (!recent_same_values(self->recent, values,
                                record_tuple(recent_at(self->recent, found.slots[i]))))
            return false;
    return period_is_empty(uncovered(self, found, valid));
}

/* Gives the period those values, or none if they are NULL. The revisions are so ordered that
 * versions overlap after none of them. Returns whether anything changed. */
static bool replace(editor *self, overlap found, period valid, const tuple *values)
{
    if (values ? has_throughout(self, found, valid, values) : found.count == 0)
        return false;
    note_change(self->owner);
    if (found.count == 0) {
        add(self, values, valid, SIGN_INSERT);
        return true;
    }
    const record *last = recent_at(self->recent, found.slots[found.count - 1]);
    period rest = {valid.to_us, last->times.last.valid.to_us};
    /* From the end, which leaves the earlier slots in their places. */
    for (uint32_t i = found.count - 1; i > 0; i--)
        end(self, found.slots[i], SIGN_DELETE);
    uint32_t first = found.slots[0];
    bool is_update = values && valid_of(self, first).from_us == valid.from_us;
    if (valid_of(self, first).from_us < valid.from_us)
        cut(self, first, valid.from_us);
    else
        end(self, first, is_update ? SIGN_UPDATE_OLD : SIGN_DELETE);
    if (values)
        add(self, values, valid, is_update ? SIGN_UPDATE_NEW : SIGN_INSERT);
    if (!period_is_empty(rest))
        add(self, record_tuple(last), rest, SIGN_INSERT);
    return true;
}

/* The same for each version and each gap in turn, where a version keeps some of its values. */
static bool replace_in_part(editor *self, period valid, const tuple *values, const bool *unchanged)
{
    const tuple_format *format = &self->recent->format;
    bool has_changed = false;
    for (period piece = valid; !period_is_empty(piece);
         piece = (period){piece.to_us, valid.to_us}) {
        memcpy(self->merged, values, tuple_bytes(format));
        key_entry *key =
            self->key_slot == SLOT_NONE ? NULL : recent_key(self->recent, self->key_slot);
        uint32_t at = key ? recent_seek(self->recent, key, piece.from_us) : 0;
        if (key && at < key->believed.count) {
            const record *next = recent_at(self->recent, record_list_slots(&key->believed)[at]);
            period held = next->times.last.valid;
            bool is_gap = held.from_us > piece.from_us;
            piece.to_us = MIN(piece.to_us, is_gap ? held.from_us : held.to_us);
            for (uint32_t i = 0; !is_gap && i < self->recent->column_count; i++)
                if (unchanged[i])
                    tuple_copy_cell(self->merged, &format->cells.items[i], record_tuple(next),
                                    &format->cells.items[i]);
        }
        has_changed |= replace(self, find_overlap(self, piece), piece, self->merged);
    }
    return has_changed;
}

/* Like find_overlap(), but with the records in segments. Those cannot overlap the ones in memory,
 * so a period that memory covers reads nothing. */
static bool fetch_overlap(editor *self, period valid, overlap *found)
{
    *found = find_overlap(self, valid);
    period unknown = uncovered(self, *found, valid);
    if (!history_may_recall(self->owner, unknown))
        return true;
    if (!history_recall(self->owner, self->key, self->tags[self->key.row], unknown, &self->key_slot,
                        self->err))
        return false;
    *found = find_overlap(self, valid);
    return true;
}

static void keep_fetched(editor *self, bool has_changed)
{
    if (self->owner->recalled.count > 0)
        history_end_recall(self->owner, self->key, has_changed);
}

/* Ends the period where the key's next later version starts. */
static bool stop_at_next(editor *self, period *valid)
{
    int64_t free_from_us = valid->from_us;
    if (self->key_slot != SLOT_NONE) {
        key_entry *key = recent_key(self->recent, self->key_slot);
        const uint32_t *slots = record_list_slots(&key->believed);
        uint32_t at = recent_seek(self->recent, key, valid->from_us);
        if (at < key->believed.count && valid_of(self, slots[at]).from_us <= valid->from_us)
            free_from_us = valid_of(self, slots[at++]).to_us;
        if (at < key->believed.count)
            valid->to_us = valid_of(self, slots[at]).from_us;
    }
    period unknown = {free_from_us, valid->to_us};
    if (!history_may_recall(self->owner, unknown))
        return true;
    bool ok = history_find_next_start(self->owner, self->key, valid->from_us, &unknown, self->err);
    valid->to_us = unknown.to_us;
    return ok;
}

static bool fail_as_taken(const editor *self)
{
    buffer text = {0};
    tuple_key_describe(&self->recent->key, values_at(self, self->key.row), &self->owner->columns,
                       &text);
    error_fill(self->err, SQLSTATE_UNIQUE,
               "duplicate key value violates unique constraint \"%s_pkey\": Key %s already "
               "exists in that period",
               self->owner->timeline->name,
               slice_printable(buffer_slice(&text), MAX_KEY_TEXT_BYTES, self->owner->scratch));
    buffer_free(&text);
    return false;
}

static bool holds_recent(const editor *self, overlap found, period valid, int64_t since_us)
{
    for (uint32_t i = 0; i < found.count; i++) {
        version_box held = recent_at(self->recent, found.slots[i])->times.last;
        if (held.system.from_us >= since_us && held.valid.from_us >= valid.from_us &&
            held.valid.to_us <= valid.to_us)
            return true;
    }
    return false;
}

static bool insert(editor *self, period valid, edit_rules rules, int64_t recent_since_us,
                   edit_result *result)
{
    overlap found;
    if ((rules.ends_at_next && valid.to_us == TIME_MAX && !stop_at_next(self, &valid)) ||
        !fetch_overlap(self, valid, &found))
        return false;
    if (found.count > 0 && rules.on_conflict != CONFLICT_REPLACE) {
        keep_fetched(self, false);
        return rules.on_conflict == CONFLICT_SKIP || fail_as_taken(self);
    }
    result->written++;
    result->replaced_recent += holds_recent(self, found, valid, recent_since_us);
    const tuple *values = values_at(self, self->key.row);
    keep_fetched(self, rules.unchanged ? replace_in_part(self, valid, values, rules.unchanged)
                                       : replace(self, found, valid, values));
    return true;
}

/* Adds 1 to `*count` if that changes anything. */
static bool clear(editor *self, period valid, uint32_t *count)
{
    overlap found;
    if (!fetch_overlap(self, valid, &found))
        return false;
    bool has_changed = replace(self, found, valid, NULL);
    keep_fetched(self, has_changed);
    *count += has_changed;
    return true;
}

/* Whether the row and the next are an update that keeps its key and its start. */
static bool is_update_in_place(const editor *self, uint32_t row)
{
    return batch_sign(self->edits, row) == SIGN_UPDATE_OLD && row + 1 < self->edits->rows &&
           period_of(self, row).from_us == period_of(self, row + 1).from_us &&
           key_compare(key_at(self->key, row), key_at(self->key, row + 1)) == 0;
}

static void keep_key(const editor *self)
{
    key_list *kept = self->owner->kept_keys;
    uint32_t tag = self->tags[self->key.row];
    if (kept && !self->owner->sweep && !key_list_has(kept, self->key, tag, 0, UINT64_MAX))
        key_list_add(kept, self->key, tag);
}

bool history_edit(history *owner, const batch *edits, edit_rules rules, int64_t recent_since_us,
                  arena *memory, edit_result *result, error *err)
{
    editor self = editor_of(owner, edits, err);
    self.wants_revisions = true;
    *result = (edit_result){0};
    for (uint32_t row = 0, halves = 0; row < edits->rows; row++) {
        edit_rules own = rules;
        period valid = period_of(&self, row);
        if (is_update_in_place(&self, row) && valid.to_us == period_of(&self, row + 1).to_us) {
            own.on_conflict = CONFLICT_REPLACE;
            row++;
        }
        take_row(&self, row);
        keep_key(&self);
        if (period_is_empty(valid))
            continue;
        uint32_t *count = batch_sign(edits, row) == SIGN_UPDATE_OLD ? &halves : &result->written;
        if (batch_deletes(edits, row) ? !clear(&self, valid, count)
                                      : !insert(&self, valid, own, recent_since_us, result))
            return false;
    }
    if (self.signs.count == 0)
        return true;
    version_list versions = {self.tuples.items, self.boxes.items, (uint32_t)self.signs.count};
    batch *revisions = history_unpack(owner, &versions, &owner->timeline->schema, TIME_MAX, memory);
    revisions->header = edits->header;
    revisions->signs = arena_copy(memory, self.signs.items, versions.count);
    revisions->header.events = batch_count_events(revisions);
    result->revisions = revisions;
    return true;
}

/* An inserted version met no other when it was written, so retention had dropped any that is here.
 */
static bool repeat_insert(editor *self, period valid, const tuple *values)
{
    overlap expired;
    if (!fetch_overlap(self, valid, &expired))
        return false;
    note_change(self->owner);
    while (expired.count > 0)
        end(self, expired.slots[--expired.count], SIGN_DELETE);
    add(self, values, valid, SIGN_INSERT);
    keep_fetched(self, true);
    return true;
}

static bool is_cut(const editor *self, uint32_t row)
{
    return is_update_in_place(self, row) &&
           period_of(self, row + 1).to_us < period_of(self, row).to_us &&
           recent_same_values(self->recent, values_at(self, row), values_at(self, row + 1));
}

bool history_apply(history *owner, const batch *revisions, error *err)
{
    editor self = editor_of(owner, revisions, err);
    const column *since = &self.edits->columns[owner->columns.count + 2];
    bool ok = true;
    for (uint32_t row = 0; ok && row < revisions->rows; row++) {
        take_row(&self, row);
        period valid = period_of(&self, row);
        uint32_t cleared = 0;
        self.system_from_us = owner->now_us;
        if (period_is_empty(valid))
            continue;
        if (is_cut(&self, row)) {
            /* As one step, so that its two versions share a record again. If retention has dropped
             * the old one, the next row is an insert like any other. */
            valid.from_us = period_of(&self, row + 1).to_us;
            ok = clear(&self, valid, &cleared);
            row += cleared;
        } else if (batch_deletes(revisions, row)) {
            ok = clear(&self, valid, &cleared);
        } else {
            if (!column_is_null(since, row))
                self.system_from_us = MIN(since->ints[row], owner->now_us);
            ok = repeat_insert(&self, valid, values_at(&self, row));
        }
    }
    return ok;
}
