/* What a statement may ask about the session that sent it. The answers become constants. */
#pragma once

#include "sql/parse/ast.h"

#define SERVER_VERSION "15.0"
#define SERVER_VERSION_NUMBER "150000"

typedef struct {
    const char *name, *value;
} named_setting;

/* A call of set_config(). The session carries it out. */
typedef struct {
    const ast_expr *call;
    const char *name, *value;
    bool is_local;
} setting_change;

typedef struct session_facts session_facts;

struct session_facts {
    const char *user, *database;
    int32_t process_id;
    VECTOR(named_setting) settings; /* those that do not have their default */
    /* The names of the settings, by number; NULL past the last. */
    const char *(*list)(size_t number, const char **description);
    /* The present value of any setting. */
    const char *(*read)(const session_facts *self, const char *name, error *err);
    /* The value as SHOW would give it once it is set. `text` is NULL for the default. */
    const char *(*check)(const char *name, const char *text, arena *memory, error *err);

    /* Filled by the planner. */
    bool were_consulted;
    VECTOR(setting_change) changes;
};
