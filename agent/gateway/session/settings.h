/* One session's settings. It stores only those that were set, and can take changes back. */
#pragma once

#include "agent/gateway/session/setting_table.h"
#include "sql/parse/ast_transaction.h"

/* Each value is NULL for the default. */
typedef struct {
    char *name;
    char *present;
    char *lasting; /* once the transaction has committed: SET LOCAL leaves it alone */
    char *initial; /* what RESET returns to */
} setting_entry;

typedef struct {
    size_t entry;
    char *present, *lasting;
} setting_undo;

/* All zeros has the defaults. */
typedef struct {
    VECTOR(setting_entry) entries;
    VECTOR(setting_undo) undo;
    size_t last_mark;
    uint64_t reported; /* by place in the table: the client knows its present value */

    /* What every statement asks for. */
    const time_zone *zone; /* NULL for UTC */
    int64_t timeout_us;    /* 0 for none */
    int dropped_digits;    /* 0 for exact floats; else 1 more than are left out of the usual */
    isolation_level default_isolation;
    bool is_read_only;
} settings;

void settings_free(settings *self);

/* NULL if there is no such setting. */
const char *settings_get(const settings *self, const char *name);
/* For good, and as what RESET returns to. */
bool settings_configure(settings *self, const char *name, const char *text, error *err);
/* A `text` of NULL resets it. */
bool settings_set(settings *self, const char *name, const char *text, bool is_local, error *err);
void settings_reset_all(settings *self);

/* A point that settings_roll_back() can return to. The transaction's start is 0. */
size_t settings_mark(settings *self);
void settings_roll_back(settings *self, size_t mark);
/* Says that no mark after this one will be returned to. */
void settings_release(settings *self, size_t mark);
void settings_commit(settings *self);

/* A setting that clients are told of, and whose value they have not heard; or NULL. */
const setting *settings_next_report(settings *self);
