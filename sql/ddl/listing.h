/* The answer to a SHOW, while it is being made. */
#pragma once

#include "base/catalog.h"
#include "sql/parse/ast_ddl.h"

typedef struct {
    const ast_show *request;
    const catalog *relations;
    uint64_t user_id;        /* who asks */
    const relation *subject; /* if the statement names one */
    arena *memory;
    VECTOR(value) cells; /* row after row */
    buffer text;         /* the next cell, for add_written() */
} listing;

/* NULL for NULL. */
static inline void add_text(listing *self, const char *text)
{
    value cell = VALUE_NULL;
    if (text)
        cell = (value){.as_string = string_copy(text, strlen(text), self->memory)};
    ARENA_PUSH(self->memory, self->cells, cell);
}

static inline void add_flag(listing *self, bool flag)
{
    ARENA_PUSH(self->memory, self->cells, (value){.as_bool = flag});
}

/* show_users.c */
void list_users(listing *self);
void list_grants(listing *self);
