/* Random edits on both axes against a naive model. The thresholds are tiny, so that nearly every
 * version passes through segments and merges. WEIR_ROUNDS asks for more seeds. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_disk.h"
#include "tests/support/cached_table/naive_history.h"

enum {
    KEYS = 12,
    STEPS = 350,
    SNAPSHOTS = 3,
    EXTRA_DEFAULT = 7,
    RETENTION_US = 400,
    START_US = 1000
};

/* Each column holds a number of the model, in its own way. 0 is NULL. */
static const struct {
    const char *columns, *key;
    uint32_t key_count;
} shapes[] = {
    {"k bigint, a int, b text", "k", 1},
    {"k text, a numeric, b double precision", "k", 1},
    {"k double precision, l text, a timestamptz, b text", "k, l", 2},
    {"a int, b text", "", 0},
};

/* What a restart repeats after the checkpoint. */
typedef struct {
    int64_t time_us;
    VECTOR(batch *) revisions;
    const column *erased_key;
    const relation *altered;
} log_entry;

typedef struct {
    history_snapshot *snapshot;
    naive_history model;
    const relation *timeline;
    int64_t horizon_us;
    /* A scan of everything, which takes a step now and then. */
    history_scan *scan;
    naive_history scanned;
} reader;

typedef struct {
    rng random;
    uint64_t seed;
    disk *storage;
    history_options options;
    VECTOR(relation *) relations;
    const relation *table, *timeline, *saved_timeline;
    history *store;
    naive_history model;
    int64_t now_us, horizon_us;
    VECTOR(log_entry) log;
    reader readers[SNAPSHOTS];
    arena *memory, *lasting;
} world;

static const history_filter everything = {
    {TIME_MIN, TIME_MAX}, {TIME_MIN, TIME_MAX}, false, NULL, false};

static value value_of(type_id type, int64_t number, arena *memory)
{
    if (number == 0)
        return VALUE_NULL;
    if (type == TYPE_TEXT)
        return (value){.as_string = string_copy(arena_printf(memory, "%040" PRId64, number) +
                                                    (number % 2 ? 0 : 36),
                                                number % 2 ? 40 : 4, memory)};
    if (type == TYPE_NUMERIC)
        return (value){.as_decimal = {.coefficient = number}};
    return type == TYPE_DOUBLE ? (value){.as_float = (double)number} : (value){.as_int = number};
}

static int64_t number_at(const column *values, uint32_t row, arena *memory)
{
    if (column_is_null(values, row))
        return 0;
    if (values->type == TYPE_TEXT) {
        slice text = string_slice(&values->strings[row]);
        return strtoll(arena_strndup(memory, text.data, text.size), NULL, 10);
    }
    if (values->type == TYPE_NUMERIC)
        return (int64_t)values->decimals[row].coefficient;
    return values->type == TYPE_DOUBLE ? (int64_t)values->floats[row] : values->ints[row];
}

static uint32_t key_count(const world *self)
{
    return self->table->key.count;
}

static int64_t random_key(world *self)
{
    return key_count(self) == 0
               ? 0
               : (int64_t)rng_below(&self->random, 1 + rng_below(&self->random, KEYS));
}

/* The last key column tells keys apart, and one before it is shared by several. */
static void set_key(const world *self, batch *rows, uint32_t row, int64_t key, arena *memory)
{
    for (uint32_t i = 0; i < key_count(self); i++) {
        value item =
            value_of(rows->columns[i].type, i + 1 == key_count(self) ? key : key % 3, memory);
        column_set(&rows->columns[i], row, &item, rows->rows, memory);
    }
}

static const column *key_columns(const world *self, int64_t key, arena *memory)
{
    batch *one = batch_new(&self->timeline->schema, 1, memory);
    set_key(self, one, 0, key, memory);
    return one->columns;
}

static uint32_t value_count(const relation *timeline)
{
    return timeline->schema.count - 3 - (timeline->key.count - 1);
}

static const schema *all_fields(const relation *timeline, arena *memory)
{
    schema *fields = ARENA_NEW(memory, schema);
    fields->fields = ARENA_ARRAY(memory, field, timeline->schema.count + 1);
    for (; fields->count < timeline->schema.count; fields->count++)
        fields->fields[fields->count] = timeline->schema.fields[fields->count];
    fields->fields[fields->count++] = field_system_to;
    return fields;
}

static int64_t end_at(const column *ends, uint32_t row)
{
    assert_true(column_is_null(ends, row) || ends->ints[row] != TIME_MAX);
    return column_is_null(ends, row) ? TIME_MAX : ends->ints[row];
}

static naive_version version_at(const world *self, const batch *rows, uint32_t row)
{
    const column *values = rows->columns + key_count(self);
    const column *times = &rows->columns[schema_find_id(rows->schema, COLUMN_ID_VALID_FROM)];
    bool has_end = schema_find_id(rows->schema, COLUMN_ID_SYSTEM_TO) >= 0;
    naive_version found = {
        .key = key_count(self) ? number_at(values - 1, row, self->memory) : 0,
        .valid = {times[0].ints[row], end_at(&times[1], row)},
        .system = {times[2].ints[row], has_end ? end_at(&times[3], row) : TIME_MAX}};
    for (int i = 0; values + i < times; i++)
        found.values[i] = number_at(&values[i], row, self->memory);
    return found;
}

/* Retention may or may not have dropped such a version yet. */
static bool may_be_gone(const naive_version *each, int64_t horizon_us)
{
    return each->system.to_us <= horizon_us ||
           (each->valid.to_us == each->system.from_us && each->valid.to_us <= horizon_us);
}

static void compare(const world *self, naive_history *expected, naive_history *found,
                    int64_t horizon_us, const char *what)
{
    naive_history *both[] = {expected, found};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        size_t kept = 0;
        VECTOR_EACH (each, *both[i])
            if (!may_be_gone(each, horizon_us))
                both[i]->items[kept++] = *each;
        both[i]->count = kept;
    }
    naive_assert_same(expected, found,
                      arena_printf(self->memory, "with seed %" PRIu64 " at %" PRId64 ", %s",
                                   self->seed, self->now_us, what));
    VECTOR_FREE(*expected);
    VECTOR_FREE(*found);
}

static int64_t random_time(world *self)
{
    int64_t reach_us = rng_chance(&self->random, 50) ? 40 : self->now_us - START_US + 100;
    return self->now_us + rng_between(&self->random, -reach_us, 20);
}

static period random_period(world *self)
{
    int64_t from_us = rng_chance(&self->random, 3) ? TIME_MIN : random_time(self);
    if (from_us == TIME_MIN)
        return (period){from_us, random_time(self)};
    int64_t length_us = rng_between(&self->random, 1, rng_chance(&self->random, 80) ? 30 : 600);
    return (period){from_us, rng_chance(&self->random, 10) ? TIME_MAX : from_us + length_us};
}

static bool scan_on(const world *self, history_scan *scan, naive_history *found)
{
    batch *rows;
    error err;
    assert_ok(history_scan_next(scan, self->memory, &rows, &err), err);
    for (uint32_t row = 0; rows && row < rows->rows; row++)
        VECTOR_PUSH(*found, version_at(self, rows, row));
    return rows;
}

static void check_scan(world *self, const reader *from, history_filter filter, bool has_key)
{
    int64_t key = random_key(self);
    filter.key = has_key ? key_columns(self, key, self->memory) : NULL;
    naive_history expected = {0}, found = {0};
    VECTOR_EACH (each, from->model)
        if (naive_passes(each, &filter) && (!has_key || each->key == key))
            VECTOR_PUSH(expected, *each);
    history_scan *scan =
        history_scan_new(from->snapshot, &filter, all_fields(from->timeline, self->memory));
    while (scan_on(self, scan, &found))
        continue;
    history_scan_destroy(&scan);
    compare(self, &expected, &found, from->horizon_us, "a scan");
}

static void check_probe(world *self, const reader *from)
{
    enum { ROWS = 10 };
    int64_t system_us = rng_chance(&self->random, 50) ? TIME_MAX : random_time(self), keys[ROWS];
    batch *wanted = batch_new(&self->timeline->schema, ROWS, self->memory);
    column times = column_new(TYPE_TIMESTAMPTZ, ROWS, self->memory);
    naive_history expected = {0}, found = {0};
    for (uint32_t row = 0; row < ROWS; row++) {
        keys[row] = random_key(self);
        set_key(self, wanted, row, keys[row], self->memory);
        times.ints[row] = random_time(self);
        bool has_null =
            key_count(self) > 0 && (column_is_null(wanted->columns, row) || keys[row] == 0);
        history_filter point = {.valid = period_at(times.ints[row]),
                                .system = period_at(system_us)};
        VECTOR_EACH (each, from->model)
            if (each->key == keys[row] && !has_null && naive_passes(each, &point))
                VECTOR_PUSH(expected, *each);
    }
    ctable_matches matches;
    error err;
    assert_ok(history_probe(self->store, from->snapshot, system_us, wanted->columns, &times, ROWS,
                            all_fields(from->timeline, self->memory), self->memory, &matches, &err),
              err);
    for (uint32_t i = 0; i < matches.rows->rows; i++) {
        naive_version each = version_at(self, matches.rows, i);
        assert_int_equal(each.key, keys[matches.key_rows[i]]);
        assert_true(period_contains(each.valid, times.ints[matches.key_rows[i]]));
        VECTOR_PUSH(found, each);
    }
    compare(self, &expected, &found, from->horizon_us, "a probe");
}

static void check_reader(world *self, const reader *from)
{
    rng *random = &self->random;
    bool is_point = rng_chance(random, 50);
    history_filter filter = {.valid = is_point ? period_at(random_time(self)) : random_period(self),
                             .system =
                                 is_point ? period_at(random_time(self)) : random_period(self),
                             .is_latest = rng_chance(random, 30),
                             .only_edges = rng_chance(random, 10)};
    check_scan(self, from, rng_chance(random, 15) ? everything : filter, rng_chance(random, 50));
    check_probe(self, from);
}

static void check_newest(world *self)
{
    check_probe(self, &(reader){.model = self->model,
                                .timeline = self->timeline,
                                .horizon_us = self->horizon_us});
    int64_t after_us = rng_chance(&self->random, 70) ? self->now_us : random_time(self), next_us;
    after_us = MAX(after_us, self->horizon_us);
    error err;
    assert_ok(history_next_change(self->store, after_us, &next_us, &err), err);
    assert_int_equal(next_us, naive_next_change(&self->model, after_us));
}

static void close_reader(world *self, reader *closed)
{
    if (!closed->snapshot)
        return;
    history_snapshot_destroy(&closed->snapshot);
    while (scan_on(self, closed->scan, &closed->scanned))
        continue;
    history_scan_destroy(&closed->scan);
    compare(self, &closed->model, &closed->scanned, closed->horizon_us, "a slow scan");
}

static void use_reader(world *self, const naive_history *committed)
{
    reader *used = &self->readers[rng_below(&self->random, SNAPSHOTS)];
    if (rng_chance(&self->random, used == self->readers ? 60 : 5)) {
        close_reader(self, used);
        *used = (reader){.snapshot = history_snapshot_new(self->store),
                         .model = naive_copy(committed),
                         .timeline = self->timeline,
                         .horizon_us = self->horizon_us};
        used->scan = history_scan_new(used->snapshot, &everything,
                                      all_fields(self->timeline, self->lasting));
    }
    if (!used->snapshot)
        return;
    check_reader(self, used);
    if (rng_chance(&self->random, 10))
        scan_on(self, used->scan, &used->scanned);
}

/* The revisions alone must keep a list of the believed versions right, and never overlapping. */
static void follow(world *self, const batch *revisions, naive_history *believed, log_entry *entry)
{
    for (uint32_t row = 0; row < revisions->rows; row++) {
        naive_version revised = version_at(self, revisions, row);
        size_t at = 0;
        while (at < believed->count &&
               !naive_is_believed_in(&believed->items[at], revised.key, revised.valid))
            at++;
        if (batch_sign(revisions, row) == SIGN_UPDATE_NEW)
            assert_int_equal(version_at(self, revisions, row - 1).valid.from_us,
                             revised.valid.from_us);
        if (batch_deletes(revisions, row)) {
            if (at == believed->count)
                fail_test("a revision ends a version that is not believed");
            assert_memory_equal(&believed->items[at], &revised, sizeof revised);
            VECTOR_REMOVE(*believed, at);
        } else {
            assert_int_equal(at, believed->count);
            VECTOR_PUSH(*believed, revised);
        }
    }
    ARENA_PUSH(self->lasting, entry->revisions, batch_copy(revisions, self->lasting));
}

static naive_history believed_of(const naive_history *model)
{
    naive_history believed = {0};
    VECTOR_EACH (each, *model)
        if (each->system.to_us == TIME_MAX)
            VECTOR_PUSH(believed, *each);
    return believed;
}

/* Edits keep clear of what retention may have dropped. */
static period editable(const world *self, period valid)
{
    return (period){MAX(valid.from_us, self->horizon_us), valid.to_us};
}

static naive_version random_edit(world *self, batch *edits, uint32_t row)
{
    bool is_ordinary = rng_chance(&self->random, 65);
    naive_version edit = {.key = random_key(self), .system = {self->now_us, TIME_MAX}};
    edit.valid = is_ordinary ? edit.system : editable(self, random_period(self));
    set_key(self, edits, row, edit.key, self->memory);
    column *next = edits->columns + key_count(self);
    for (uint32_t i = 0; i < value_count(self->timeline); i++, next++) {
        edit.values[i] = (int64_t)rng_below(&self->random, i == 1 ? 3 : 2);
        value item = value_of(next->type, edit.values[i], self->memory);
        column_set(next, row, &item, edits->rows, self->memory);
    }
    const value times[] = {{.as_int = edit.valid.from_us, .is_null = is_ordinary},
                           {.as_int = edit.valid.to_us, .is_null = edit.valid.to_us == TIME_MAX},
                           VALUE_NULL};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        column_set(next++, row, &times[i], edits->rows, self->memory);
    edits->signs[row] = rng_chance(&self->random, 12) ? SIGN_DELETE : SIGN_INSERT;
    return edit;
}

static bool edit_at_random(world *self, bool may_fail, bool *is_edited, batch **revisions)
{
    rng *random = &self->random;
    bool unchanged[8] = {0};
    unchanged[key_count(self) + rng_below(random, 2)] = true;
    edit_rules rules = {.on_conflict = rng_chance(random, 85)               ? CONFLICT_REPLACE
                                       : may_fail && rng_chance(random, 50) ? CONFLICT_FAIL
                                                                            : CONFLICT_SKIP,
                        .unchanged = rng_chance(random, 10) ? unchanged : NULL,
                        .ends_at_next = rng_chance(random, 30)};
    edit_rules for_model = rules;
    for_model.unchanged = rules.unchanged ? unchanged + key_count(self) : NULL;
    batch *edits =
        batch_new(&self->timeline->schema, 1 + (uint32_t)rng_below(random, 6), self->memory);
    edits->signs = arena_alloc(self->memory, edits->rows);
    bool ok = true;
    for (uint32_t row = 0; row < edits->rows; row++) {
        naive_version edit = random_edit(self, edits, row);
        ok = ok && naive_edit(&self->model, edit, batch_deletes(edits, row), for_model);
        is_edited[edit.key] = true;
    }
    edit_result result;
    error err;
    if (ok)
        assert_ok(history_edit(self->store, edits, rules, TIME_MAX, self->memory, &result, &err),
                  err);
    else
        assert_fails(history_edit(self->store, edits, rules, TIME_MAX, self->memory, &result, &err),
                     err, SQLSTATE_UNIQUE, "already exists");
    *revisions = ok ? result.revisions : NULL;
    return ok;
}

static void sweep(world *self, period valid, const bool *is_edited, naive_history *believed,
                  log_entry *entry)
{
    for (int64_t key = 0; key < KEYS; key++)
        if (!is_edited[key])
            naive_edit(&self->model, (naive_version){key, {0}, valid, {self->now_us, TIME_MAX}},
                       true, (edit_rules){0});
    for (;;) {
        batch *revisions;
        error err;
        assert_ok(history_sweep(self->store, self->memory, &revisions, &err), err);
        if (!revisions)
            return;
        follow(self, revisions, believed, entry);
    }
}

static void commit_at_random(world *self)
{
    rng *random = &self->random;
    log_entry entry = {.time_us = self->now_us += rng_between(random, 1, 6)};
    naive_history before = naive_copy(&self->model), believed = believed_of(&self->model);
    bool is_final = rng_chance(random, 40), replaces = rng_chance(random, 4), ok = true,
         is_edited[KEYS] = {0};
    period replaced = editable(self, random_period(self));
    history_begin(self->store, self->now_us);
    if (replaces)
        history_mark(self->store, replaced);
    for (uint64_t left = 1 + rng_below(random, rng_chance(random, 5) ? 20 : 2); ok && left > 0;
         left--) {
        batch *revisions;
        error err;
        ok = edit_at_random(self, !is_final, is_edited, &revisions);
        if (revisions)
            follow(self, revisions, &believed, &entry);
        if (is_final)
            assert_ok(history_settle(self->store, &err), err);
        if (ok && rng_chance(random, 15)) {
            check_newest(self);
            use_reader(self, &before);
        }
    }
    if (ok && replaces)
        sweep(self, replaced, is_edited, &believed, &entry);
    if (ok && (is_final || rng_chance(random, 90))) {
        history_commit(self->store);
        VECTOR_PUSH(self->log, entry);
        naive_history expected = believed_of(&self->model);
        compare(self, &expected, &believed, TIME_MIN, "the list of revisions");
        VECTOR_FREE(before);
    } else {
        history_rollback(self->store);
        VECTOR_FREE(self->model);
        VECTOR_FREE(believed);
        self->model = before;
    }
}

static bool maintain(world *self, uint64_t slices)
{
    bool is_busy = true, ok = true;
    for (error err; ok && is_busy && slices > 0; slices--) {
        ok = history_maintain(self->store, self->now_us, &is_busy, &err);
        assert_true(ok || virtual_disk_has_failed(self->storage));
    }
    self->horizon_us = MAX(self->horizon_us, history_horizon(self->store));
    return ok;
}

static void save(world *self)
{
    error err;
    state_writer *out = state_writer_new(self->storage, "/d/checkpoint", "test", 1, &err);
    assert_ok(out, err);
    assert_ok(history_save(self->store, out, &err), err);
    /* Another checkpoint may be given up. */
    if (rng_chance(&self->random, 80)) {
        assert_ok(state_writer_commit(out, &err), err);
        history_saved(self->store);
        assert_int_equal(history_waste_bytes(self->store), 0);
        self->log.count = 0;
        self->saved_timeline = self->timeline;
    }
    state_writer_destroy(&out);
}

static void repeat(world *self, const log_entry *entry)
{
    error err;
    if (entry->erased_key)
        history_erase(self->store, entry->erased_key, 1);
    if (entry->altered)
        history_alter(self->store, entry->altered);
    if (entry->revisions.count == 0)
        return;
    history_begin(self->store, entry->time_us);
    VECTOR_EACH (revisions, entry->revisions) {
        assert_ok(history_apply(self->store, *revisions, &err), err);
        assert_ok(history_settle(self->store, &err), err);
    }
    history_commit(self->store);
}

static void start(world *self)
{
    error err;
    self->store = history_new(self->saved_timeline, &self->options);
    state_reader *in = state_reader_new(self->storage, "/d/checkpoint", "test", 1, &err);
    assert_true(in || error_is(&err, SQLSTATE_NO_FILE));
    assert_ok(history_load(self->store, in, &err), err);
    state_reader_destroy(&in);
    VECTOR_EACH (entry, self->log)
        repeat(self, entry);
}

/* The disk stops in the middle of upkeep, and loses what was not synced. */
static void crash(world *self)
{
    for (int i = 0; i < SNAPSHOTS; i++)
        close_reader(self, &self->readers[i]);
    virtual_disk_stop_after(self->storage, rng_below(&self->random, 8));
    maintain(self, 10);
    virtual_disk_stop_after(self->storage, 0);
    history_destroy(&self->store);
    virtual_disk_crash(self->storage, (crash_kind)rng_below(&self->random, CRASH_POWER_TORN + 1));
    start(self);
}

static void fill_the_disk(world *self)
{
    virtual_disk_fail_after(self->storage, rng_below(&self->random, 4));
    maintain(self, 5);
    virtual_disk_fail_after(self->storage, UINT32_MAX);
}

static void define(world *self, relation *table)
{
    relation *timeline = relation_timeline(table);
    VECTOR_PUSH(self->relations, table);
    VECTOR_PUSH(self->relations, timeline);
    self->table = table;
    self->timeline = timeline;
}

/* Adds a third column of values, or drops it. */
static void alter(world *self)
{
    bool adds = value_count(self->timeline) < NAIVE_VALUES;
    relation *table = relation_copy(self->table);
    schema *fields = &table->schema;
    field *wider = ARENA_ARRAY(table->memory, field, fields->count + 1);
    fields->fields = memcpy(wider, fields->fields, fields->count * sizeof(field));
    wider[fields->count] = (field){.id = 100 + (uint32_t)self->relations.count,
                                   .name = "c",
                                   .type = TYPE(TYPE_BIGINT),
                                   .default_text = "7"};
    fields->count = adds ? fields->count + 1 : fields->count - 1;
    define(self, table);
    history_alter(self->store, self->timeline);
    VECTOR_EACH (each, self->model)
        each->values[NAIVE_VALUES - 1] = adds ? EXTRA_DEFAULT : 0;
    VECTOR_PUSH(self->log, (log_entry){.altered = self->timeline});
}

static void erase(world *self)
{
    int64_t key = random_key(self);
    log_entry entry = {.erased_key = key_columns(self, key, self->lasting)};
    history_erase(self->store, entry.erased_key, 1);
    naive_erase(&self->model, key);
    VECTOR_PUSH(self->log, entry);
}

static void step(world *self)
{
    static void (*const rare_events[])(world *) = {
        save, save, save, crash, crash, fill_the_disk, fill_the_disk, alter, erase};
    arena_reset(self->memory);
    commit_at_random(self);
    uint64_t event = rng_below(&self->random, 100);
    if (event < COUNT_OF(rare_events))
        rare_events[event](self);
    maintain(self, rng_below(&self->random, 2 + self->seed * 3 % 7));
    check_newest(self);
    use_reader(self, &self->model);
}

/* Once upkeep is done and saved, the folder has the segments and nothing else. */
static void finish(world *self)
{
    for (int i = 0; i < SNAPSHOTS; i++)
        close_reader(self, &self->readers[i]);
    assert_true(maintain(self, UINT64_MAX));
    assert_false(history_is_erasing(self->store));
    while (self->log.count > 0)
        save(self);
    history_stats stats = history_statistics(self->store);
    if (self->horizon_us == TIME_MIN)
        assert_int_equal(stats.versions, self->model.count);
    history_destroy(&self->store);
    start(self);
    name_list names = {0};
    error err;
    assert_ok(self->storage->list(self->storage, "/d/h", self->memory, &names, &err), err);
    assert_int_equal(names.count, history_statistics(self->store).segments);
}

static void run(uint64_t seed, int64_t retention_us)
{
    world self = {.random = {seed},
                  .seed = seed,
                  .storage = virtual_disk_new(seed),
                  .now_us = START_US,
                  .horizon_us = TIME_MIN,
                  .memory = arena_new(),
                  .lasting = arena_new()};
    self.options = (history_options){.storage = self.storage,
                                     .directory = "/d/h",
                                     .recent_bytes = 200 + rng_below(&self.random, 3000)};
    error err;
    assert_ok(self.storage->make_directory(self.storage, "/d", &err), err);
    size_t shape = seed % COUNT_OF(shapes);
    relation *table = relation_from_text(1, "t", shapes[shape].columns, shapes[shape].key);
    assert_int_equal(table->key.count, shapes[shape].key_count);
    table->options.history_retention_us = retention_us;
    define(&self, table);
    self.saved_timeline = self.timeline;
    start(&self);
    for (int i = 0; i < STEPS; i++)
        step(&self);
    finish(&self);

    history_destroy(&self.store);
    VECTOR_EACH (each, self.relations)
        relation_release(each);
    VECTOR_FREE(self.relations);
    VECTOR_FREE(self.model);
    VECTOR_FREE(self.log);
    virtual_disk_destroy(&self.storage);
    arena_destroy(&self.memory);
    arena_destroy(&self.lasting);
}

static uint64_t count_seeds(void)
{
    const char *rounds = getenv("WEIR_ROUNDS");
    return 4 * (rounds ? strtoull(rounds, NULL, 10) : 1);
}

static void all_reads_agree_with_a_naive_model_through_merges_and_power_cuts(void **state)
{
    for (uint64_t seed = 0; seed < count_seeds(); seed++)
        run(seed, 0);
}

static void retention_leaves_all_that_is_after_its_horizon(void **state)
{
    for (uint64_t seed = 0; seed < count_seeds(); seed++)
        run(1000 + seed, RETENTION_US);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_reads_agree_with_a_naive_model_through_merges_and_power_cuts),
        cmocka_unit_test(retention_leaves_all_that_is_after_its_horizon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
