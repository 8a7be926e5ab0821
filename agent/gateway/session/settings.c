#include "agent/gateway/session/settings.h"

#include <strings.h>

#define MAX_SETTINGS 256

static char *copy_of(const char *text)
{
    return text ? memory_strdup(text) : NULL;
}

static void replace(char **place, const char *text)
{
    char *copy = copy_of(text);
    free(*place);
    *place = copy;
}

static void forget_undo(settings *self)
{
    VECTOR_EACH (each, self->undo) {
        free(each->present);
        free(each->lasting);
    }
    VECTOR_FREE(self->undo);
    self->last_mark = 0;
}

void settings_free(settings *self)
{
    forget_undo(self);
    VECTOR_EACH (each, self->entries) {
        free(each->name);
        free(each->present);
        free(each->lasting);
        free(each->initial);
    }
    VECTOR_FREE(self->entries);
}

static setting_entry *find_entry(const settings *self, const char *name)
{
    VECTOR_EACH (each, self->entries)
        if (strcasecmp(each->name, name) == 0)
            return each;
    return NULL;
}

const char *settings_get(const settings *self, const char *name)
{
    const setting_entry *entry = find_entry(self, name);
    if (entry && entry->present)
        return entry->present;
    const setting *known = setting_find(name);
    return known ? known->default_value : entry ? "" : NULL;
}

static uint64_t bit_of(const setting *known)
{
    ASSERT(setting_count <= 64);
    return UINT64_C(1) << (known - setting_table);
}

static void derive(settings *self)
{
    self->zone = setting_zone(settings_get(self, "TimeZone"));
    self->timeout_us =
        setting_milliseconds(settings_get(self, "statement_timeout")) * MILLISECOND_US;
    self->dropped_digits =
        (int)MAX(0, 1 - strtol(settings_get(self, "extra_float_digits"), NULL, 10));
    self->is_read_only = strcmp(settings_get(self, "default_transaction_read_only"), "on") == 0;
    const char *level = settings_get(self, "default_transaction_isolation");
    self->default_isolation = strcmp(level, "serializable") == 0      ? ISOLATION_SERIALIZABLE
                              : strcmp(level, "repeatable read") == 0 ? ISOLATION_REPEATABLE_READ
                                                                      : ISOLATION_READ_COMMITTED;
}

static void make_present(settings *self, setting_entry *entry, const char *text)
{
    const setting *known = setting_find(entry->name);
    const bool differs =
        known && strcmp(settings_get(self, entry->name), text ? text : known->default_value) != 0;
    replace(&entry->present, text);
    if (!differs)
        return;
    self->reported &= ~bit_of(known);
    derive(self);
}

static setting_entry *require_entry(settings *self, const char *name, error *err)
{
    setting_entry *found = find_entry(self, name);
    if (found)
        return found;
    if (self->entries.count >= MAX_SETTINGS) {
        error_fill(err, SQLSTATE_LIMIT, "a session can set at most %d settings", MAX_SETTINGS);
        return NULL;
    }
    VECTOR_PUSH(self->entries, (setting_entry){.name = memory_strdup(name)});
    return &self->entries.items[self->entries.count - 1];
}

/* Only the first change after a mark is noted, so a loop of them needs no more memory. */
static void change(settings *self, setting_entry *entry, const char *text, bool is_local)
{
    const size_t place = (size_t)(entry - self->entries.items);
    size_t at = self->last_mark;
    while (at < self->undo.count && self->undo.items[at].entry != place)
        at++;
    if (at == self->undo.count)
        VECTOR_PUSH(self->undo,
                    (setting_undo){place, copy_of(entry->present), copy_of(entry->lasting)});
    make_present(self, entry, text);
    if (!is_local)
        replace(&entry->lasting, text);
}

bool settings_configure(settings *self, const char *name, const char *text, error *err)
{
    arena *memory = arena_new();
    const char *checked = setting_check(name, text, memory, err);
    setting_entry *entry = checked ? require_entry(self, name, err) : NULL;
    if (entry) {
        make_present(self, entry, checked);
        replace(&entry->lasting, checked);
        replace(&entry->initial, checked);
    }
    arena_destroy(&memory);
    return entry != NULL;
}

bool settings_set(settings *self, const char *name, const char *text, bool is_local, error *err)
{
    arena *memory = arena_new();
    const char *checked = setting_check(name, text, memory, err);
    setting_entry *entry = checked ? require_entry(self, name, err) : NULL;
    if (entry)
        change(self, entry, text ? checked : entry->initial, is_local);
    arena_destroy(&memory);
    return entry != NULL;
}

void settings_reset_all(settings *self)
{
    VECTOR_EACH (each, self->entries)
        change(self, each, each->initial, false);
}

size_t settings_mark(settings *self)
{
    return self->last_mark = self->undo.count;
}

void settings_release(settings *self, size_t mark)
{
    self->last_mark = mark;
}

void settings_roll_back(settings *self, size_t mark)
{
    while (self->undo.count > mark) {
        const setting_undo last = self->undo.items[--self->undo.count];
        setting_entry *entry = &self->entries.items[last.entry];
        make_present(self, entry, last.present);
        replace(&entry->lasting, last.lasting);
        free(last.present);
        free(last.lasting);
    }
    self->last_mark = mark;
}

void settings_commit(settings *self)
{
    VECTOR_EACH (each, self->undo) {
        setting_entry *entry = &self->entries.items[each->entry];
        make_present(self, entry, entry->lasting);
    }
    forget_undo(self);
}

const setting *settings_next_report(settings *self)
{
    for (size_t at = 0; self->reported != UINT64_MAX && at < setting_count; at++) {
        const setting *each = &setting_table[at];
        if (each->is_reported && !(self->reported & bit_of(each))) {
            self->reported |= bit_of(each);
            return each;
        }
    }
    self->reported = UINT64_MAX;
    return NULL;
}
