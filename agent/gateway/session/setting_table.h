/* The settings that a session has, and the values that each takes. See docs/sessions.md. */
#pragma once

#include "base/calendar.h"

typedef struct setting setting;

struct setting {
    const char *name; /* in PostgreSQL's letter case */
    const char *default_value;
    /* Gives the value as SHOW has it. NULL if the setting cannot be changed. */
    const char *(*check)(const setting *self, const char *text, arena *memory, error *err);
    const char *choices; /* for some checks: the values that Weir honours, with "|" between */
    const char *description;
    bool is_reported; /* clients are told whenever it changes */
};

extern const setting setting_table[];
extern const size_t setting_count;

/* In any letter case. NULL if it is not in the table. */
const setting *setting_find(const char *name);
/* A name with a dot is the application's own, and takes any text. */
bool setting_is_custom(const char *name);
/* Fills the error for a name that is no setting, and is false. */
bool setting_refuse_name(const char *name, error *err);
/* The value that the setting would have, or why it cannot. A `text` of NULL is its default. */
const char *setting_check(const char *name, const char *text, arena *memory, error *err);

/* These read values that have been checked. UTC gives NULL. */
const time_zone *setting_zone(const char *checked);
int64_t setting_milliseconds(const char *checked);
