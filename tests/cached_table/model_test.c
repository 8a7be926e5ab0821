/* Random histories of a CTable, against a sorted array that is copied for every snapshot. */
#include "tests/support/base/unit.h"

#include "cached_table/checkpoint.h"
#include "tests/support/base/rows.h"
#include "tests/support/base/virtual_disk.h"

enum { KEYS = 40, MAX_ROWS = 400, MAX_SNAPSHOTS = 4, SEEDS = 40, STEPS = 400, NONE = -1 };
enum { ID, KIND, NAME, EXTRA, COLUMNS };

/* Small numbers, or NONE for NULL. NAME stands for a text, and EXTRA is 0 while it is dropped. */
typedef struct {
    int at[COLUMNS];
} row;

typedef struct {
    row rows[MAX_ROWS];
    size_t count;
} contents;

typedef struct {
    ctable_snapshot *snapshot;
    relation *definition; /* as it was then */
    contents all;
} reader;

typedef struct {
    rng random;
    arena *memory;
    bool is_bag, is_open, is_final;
    relation *definition;
    ctable *table;
    ctable_index *held;
    uint64_t commit;
    contents newest, committed;
    contents replayed; /* from the changes alone */
    reader readers[MAX_SNAPSHOTS];
} world;

/* NULL comes last. */
static int compare_rows(const void *a, const void *b)
{
    for (int i = 0; i < COLUMNS; i++) {
        unsigned in_a = ((const row *)a)->at[i], in_b = ((const row *)b)->at[i];
        if (in_a != in_b)
            return in_a < in_b ? -1 : 1;
    }
    return 0;
}

static row *find(contents *self, row wanted, bool whole)
{
    for (row *each = self->rows; each < self->rows + self->count; each++)
        if (whole ? compare_rows(each, &wanted) == 0 : each->at[ID] == wanted.at[ID])
            return each;
    return NULL;
}

static void add(contents *self, row added)
{
    assert_true(self->count < MAX_ROWS);
    size_t at = self->count++;
    for (; at > 0 && compare_rows(&self->rows[at - 1], &added) > 0; at--)
        self->rows[at] = self->rows[at - 1];
    self->rows[at] = added;
}

static void drop(contents *self, row *gone)
{
    if (!gone)
        fail_test("a row came out that the model does not have");
    memmove(gone, gone + 1, (size_t)(self->rows + --self->count - gone) * sizeof *gone);
}

static value value_of(int place, int number, arena *memory)
{
    if (number == NONE)
        return VALUE_NULL;
    if (place != NAME)
        return (value){.as_int = number};
    const char *text = arena_printf(memory, "%d%s", number, number % 2 ? " and a long tail" : "");
    return (value){.as_string = string_borrow(text, strlen(text))};
}

static row row_of(const batch *rows, uint32_t at)
{
    row result = {{0}};
    for (uint32_t i = 0; i < rows->schema->count; i++) {
        value item = column_get(&rows->columns[i], at);
        if (item.is_null || i != NAME) {
            result.at[i] = item.is_null ? NONE : (int)item.as_int;
            continue;
        }
        slice text = string_slice(&item.as_string);
        result.at[i] = text.data[0] - '0';
        assert_slice_is(((slice){text.data + 1, text.size - 1}),
                        result.at[i] % 2 ? " and a long tail" : "");
    }
    return result;
}

static int random_cell(world *self, int place)
{
    if (rng_chance(&self->random, 5))
        return NONE;
    return (int)rng_below(&self->random, place == ID ? (self->is_bag ? 3 : KEYS) : 4);
}

static row random_row(world *self)
{
    if (self->newest.count > 0 && rng_chance(&self->random, 25))
        return self->newest.rows[rng_below(&self->random, self->newest.count)];
    row result = {{0}};
    for (uint32_t i = 0; i < self->definition->schema.count; i++)
        result.at[i] = random_cell(self, (int)i);
    return result;
}

static void append(world *self, batch *rows, row item, sign row_sign, uint32_t room)
{
    for (uint32_t i = 0; i < rows->schema->count; i++) {
        value cell = value_of((int)i, item.at[i], self->memory);
        column_set(&rows->columns[i], rows->rows, &cell, room, self->memory);
    }
    rows->signs[rows->rows++] = row_sign;
}

static void replay(world *self, const batch *changes)
{
    for (uint32_t i = 0; i < changes->rows; i++) {
        row changed = row_of(changes, i);
        if (batch_deletes(changes, i))
            drop(&self->replayed, find(&self->replayed, changed, true));
        else
            add(&self->replayed, changed);
    }
}

static void assert_same(const contents *a, const contents *b)
{
    assert_int_equal(a->count, b->count);
    assert_memory_equal(a->rows, b->rows, a->count * sizeof(row));
}

static void open_commit(world *self)
{
    if (self->is_open)
        return;
    ctable_begin(self->table, ++self->commit, UINT64_MAX);
    self->is_open = true;
    self->is_final = rng_chance(&self->random, 50);
    if (self->is_final)
        ctable_make_final(self->table);
}

static void commit(world *self)
{
    if (self->is_open)
        ctable_commit(self->table);
    self->is_open = self->is_final = false;
    self->committed = self->newest;
}

static void roll_back(world *self)
{
    if (self->is_final)
        commit(self);
    if (self->is_open)
        ctable_rollback(self->table);
    self->is_open = false;
    self->newest = self->replayed = self->committed;
}

/* An insert, or with `before` an update. Returns whether it was written. */
static bool model_write(world *self, const row *before, row after, write_rules rules, bool *fails)
{
    contents *model = &self->newest;
    row *old = before ? find(model, *before, self->is_bag) : NULL;
    row *taken = self->is_bag ? NULL : find(model, after, false);
    if (taken && taken != old && rules.on_conflict != CONFLICT_REPLACE) {
        *fails |= rules.on_conflict == CONFLICT_FAIL;
        return false;
    }
    if (rules.unchanged && (old || taken))
        after.at[NAME] = (old ? old : taken)->at[NAME];
    if (old)
        drop(model, old);
    if (taken && taken != old)
        drop(model, find(model, after, false));
    add(model, after);
    return true;
}

static void write_some(world *self)
{
    static const bool keeps_name[COLUMNS] = {[NAME] = true};
    uint32_t room = 2 + (uint32_t)rng_below(&self->random, rng_chance(&self->random, 5) ? 300 : 12);
    batch *rows = batch_new(&self->definition->schema, room, self->memory);
    rows->signs = arena_alloc(self->memory, room);
    rows->rows = 0;
    open_commit(self);
    uint64_t draw = self->is_final ? CONFLICT_REPLACE : rng_below(&self->random, 8);
    write_rules rules = {.on_conflict = (conflict_rule)MIN(draw, CONFLICT_REPLACE),
                         .unchanged = rng_chance(&self->random, 20) ? keeps_name : NULL};
    bool fails = false;
    uint32_t written = 0;
    while (rows->rows + 2 <= room) {
        row first = random_row(self), second = random_row(self);
        if (self->newest.count > MAX_ROWS / 2 || rng_chance(&self->random, 30)) {
            append(self, rows, first, SIGN_DELETE, room);
            row *gone = find(&self->newest, first, self->is_bag);
            written += gone != NULL;
            if (gone)
                drop(&self->newest, gone);
        } else if (rng_chance(&self->random, 40)) {
            second.at[ID] = rng_chance(&self->random, 70) ? first.at[ID] : second.at[ID];
            append(self, rows, first, SIGN_UPDATE_OLD, room);
            append(self, rows, second, SIGN_UPDATE_NEW, room);
            written += model_write(self, &first, second, rules, &fails);
        } else {
            append(self, rows, first, SIGN_INSERT, room);
            written += model_write(self, NULL, first, rules, &fails);
        }
    }

    write_result result;
    error err;
    assert_int_equal(ctable_write(self->table, rows, rules, self->memory, &result, &err), !fails);
    if (fails) {
        roll_back(self);
        return;
    }
    assert_int_equal(result.written, written);
    replay(self, result.changes);
}

static void replace_all(world *self)
{
    open_commit(self);
    ctable_mark(self->table);
    contents staying = {0};
    batch *rows = batch_new(&self->definition->schema, KEYS, self->memory);
    rows->signs = arena_alloc(self->memory, KEYS);
    rows->rows = 0;
    for (uint64_t tries = rng_below(&self->random, KEYS); tries > 0; tries--) {
        row item = random_row(self);
        if (self->is_bag || !find(&staying, item, false)) {
            add(&staying, item);
            append(self, rows, item, SIGN_INSERT, KEYS);
        }
    }
    write_result result;
    error err;
    write_rules rules = {.on_conflict = CONFLICT_REPLACE};
    assert_ok(ctable_write(self->table, rows, rules, self->memory, &result, &err), err);
    for (batch *changes = result.changes; changes;
         changes = ctable_sweep(self->table, self->memory))
        replay(self, changes);
    self->newest = staying;
}

static reader *random_reader(world *self)
{
    return &self->readers[rng_below(&self->random, MAX_SNAPSHOTS)];
}

static void close_reader(world *self, reader *it)
{
    if (!it->snapshot)
        return;
    for (batch *rows;
         (rows = ctable_snapshot_next(it->snapshot, &it->definition->schema, self->memory));)
        for (uint32_t i = 0; i < rows->rows; i++)
            drop(&it->all, find(&it->all, row_of(rows, i), true));
    assert_int_equal(it->all.count, 0);
    ctable_snapshot_destroy(&it->snapshot);
    relation_release(&it->definition);
}

static void toggle_snapshot(world *self)
{
    reader *it = random_reader(self);
    if (it->snapshot) {
        close_reader(self, it);
        return;
    }
    if (self->is_final)
        commit(self);
    it->snapshot = ctable_snapshot_new(self->table);
    it->definition = relation_retain(self->definition);
    it->all = self->committed;
}

static const struct {
    uint32_t count;
    int places[2];
} key_choices[] = {{1, {ID}},         {1, {KIND}},     {1, {NAME}},
                   {2, {NAME, KIND}}, {2, {KIND, ID}}, {0, {0}}};

static column_list key_columns(size_t choice, arena *memory)
{
    column_list result = {ARENA_ARRAY(memory, uint32_t, 2), key_choices[choice].count};
    for (uint32_t i = 0; i < result.count; i++)
        result.ids[i] = key_choices[choice].places[i] + 1;
    return result;
}

static bool has_key(row item, row key, size_t choice)
{
    for (uint32_t i = 0; i < key_choices[choice].count; i++) {
        int place = key_choices[choice].places[i];
        if (key.at[place] == NONE || key.at[place] != item.at[place])
            return false;
    }
    return true;
}

static void probe(world *self)
{
    enum { PROBED = 5 };
    reader *it = random_reader(self);
    const contents *model = it->snapshot ? &it->all : &self->newest;
    const schema *fields = &(it->snapshot ? it->definition : self->definition)->schema;
    size_t choice = rng_below(&self->random, COUNT_OF(key_choices));
    batch *keys = batch_new(fields, PROBED, self->memory);
    keys->signs = arena_alloc(self->memory, PROBED);
    for (keys->rows = 0; keys->rows < PROBED;)
        append(self, keys, random_row(self), SIGN_INSERT, PROBED);
    column picked[] = {keys->columns[key_choices[choice].places[0]],
                       keys->columns[key_choices[choice].places[1]]};

    ctable_index *index = ctable_index_acquire(self->table, key_columns(choice, self->memory));
    ctable_probe search = {.snapshot = it->snapshot, .keys = picked, .key_rows = PROBED};
    ctable_matches found = {0};
    uint32_t count =
        ctable_index_probe(index, &search, fields, self->memory, &found) ? found.rows->rows : 0;
    uint32_t seen = 0;
    for (uint32_t key = 0; key < PROBED; key++) {
        for (const row *each = model->rows; each < model->rows + model->count; each++) {
            if (!has_key(*each, row_of(keys, key), choice))
                continue;
            if (seen == count)
                fail_test("a match is missing");
            assert_int_equal(found.key_rows[seen], key);
            row match = row_of(found.rows, seen++);
            /* An old snapshot of a bag is ordered by the columns that the bag has now. */
            assert_memory_equal(&match, each,
                                self->is_bag && it->snapshot ? EXTRA * sizeof(int) : sizeof match);
        }
    }
    assert_int_equal(seen, count);
    if (rng_chance(&self->random, 10)) {
        ctable_index_release(&self->held);
        self->held = index;
    } else {
        ctable_index_release(&index);
    }
}

/* Adds or drops EXTRA, and declares other indexes. */
static void alter(world *self)
{
    commit(self);
    relation *next = relation_copy(self->definition);
    bool adds = next->schema.count < COLUMNS;
    next->schema =
        *schema_from_text("id bigint, kind int, name text, extra smallint default 2", next->memory);
    next->schema.fields[EXTRA].id = next->next_column_id++;
    next->schema.count -= !adds;
    next->indexes.count = 0;
    for (size_t choice = 0; key_choices[choice].count > 0; choice++)
        if (rng_chance(&self->random, 50))
            ARENA_PUSH(next->memory, next->indexes,
                       (index_definition){"i", key_columns(choice, next->memory)});
    ctable_alter(self->table, next);
    relation_release(&self->definition);
    self->definition = next;
    for (size_t i = 0; i < self->newest.count; i++)
        self->newest.rows[i].at[EXTRA] = adds ? 2 : 0;
    self->committed = self->replayed = self->newest;
}

/* Goes on with a table that is loaded from a checkpoint, during which writes went on. */
static void restart(world *self)
{
    commit(self);
    contents saved = self->committed;
    ctable_snapshot *snapshot = ctable_snapshot_new(self->table);
    disk *files = virtual_disk_new(1);
    error err;
    assert_ok(files->make_directory(files, "/data", &err), err);
    state_writer *out = state_writer_new(files, "/data/checkpoint", "test", 1, &err);
    assert_ok(out, err);
    do
        write_some(self);
    while (ctable_save_step(snapshot, &self->definition->schema, out, self->memory));
    assert_ok(state_writer_commit(out, &err), err);
    state_writer_destroy(&out);
    ctable_snapshot_destroy(&snapshot);
    commit(self);

    ctable_destroy(&self->table);
    for (size_t i = 0; i < MAX_SNAPSHOTS; i++)
        close_reader(self, &self->readers[i]);
    self->table = ctable_new(self->definition);
    state_reader *in = state_reader_new(files, "/data/checkpoint", "test", 1, &err);
    assert_ok(in, err);
    ctable_load(self->table, self->commit, in);
    assert_ok(state_reader_check(in, &err), err);
    state_reader_destroy(&in);
    virtual_disk_destroy(&files);
    self->newest = self->committed = self->replayed = saved;
}

static const struct {
    void (*act)(world *self);
    unsigned percent;
} actions[] = {{write_some, 35}, {probe, 30}, {commit, 17},     {toggle_snapshot, 8},
               {roll_back, 5},   {alter, 2},  {replace_all, 2}, {restart, 1}};

static void run_history(uint64_t seed, bool is_bag)
{
    world *self = NEW(world);
    self->random = (rng){seed};
    self->memory = arena_new();
    self->definition =
        relation_from_text(100, "t", "id bigint, kind int, name text", is_bag ? "" : "id");
    self->is_bag = self->definition->is_bag = is_bag;
    self->table = ctable_new(self->definition);
    for (int step = 0; step < STEPS; step++) {
        size_t choice = 0;
        for (uint64_t draw = rng_below(&self->random, 100); draw >= actions[choice].percent;)
            draw -= actions[choice++].percent;
        actions[choice].act(self);
        assert_same(&self->replayed, &self->newest);
        assert_int_equal(ctable_rows(self->table), self->newest.count);
        arena_reset(self->memory);
    }
    ctable_destroy(&self->table);
    for (size_t i = 0; i < MAX_SNAPSHOTS; i++)
        close_reader(self, &self->readers[i]);
    ctable_index_release(&self->held);
    relation_release(&self->definition);
    arena_destroy(&self->memory);
    free(self);
}

static void a_keyed_table_agrees_with_the_model(void **state)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        run_history(seed, false);
}

static void a_bag_agrees_with_the_model(void **state)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        run_history(seed, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_keyed_table_agrees_with_the_model),
        cmocka_unit_test(a_bag_agrees_with_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
