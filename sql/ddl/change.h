/* What the parts of ddl_apply() share. They work on a copy of the catalog that is thrown away if
 * the statement fails, so none has anything to undo. */
#pragma once

#include "base/catalog.h"
#include "sql/parse/ast_ddl.h"
#include "sql/plan/shards/exchange.h"

typedef struct {
    const ast_ddl *ddl;
    uint64_t user_id;
    const catalog *before;
    catalog *next; /* with its new version already */
    bool changed;
    buffer *notice;
    arena *scratch;
    error *err;
} change;

/* Fails at a name in the statement, as an expression that is false. */
#define change_fail(self, where, ...)                                                              \
    (error_fill((self)->err, __VA_ARGS__), (self)->err->position = (where).position, false)

/* Gives the error this position, unless it has one. Returns false. */
bool change_locate(change *self, int position);
/* Adds to the notice. Returns true. */
PRINTF_LIKE(2) bool change_note(change *self, const char *format, ...);
/* Takes the reference, and marks the relation with the new version. Keeps what it hides in step. */
void change_put(change *self, relation *definition);

/* A relation that users may change, and that is what the statement calls it. */
const relation *change_find(change *self, identifier name, ast_object called);
/* The CTable that has an index of this name, and where it is in its list; or NULL. */
const relation *change_find_index(const change *self, const char *name, size_t *at);
/* Relations and indexes share one space of names. */
bool change_name_is_taken(const change *self, const char *name);
bool change_check_new_name(change *self, identifier name);
/* The part of that which does not ask whether the name is taken. */
bool change_check_spelling(change *self, identifier name);

/* The column's position, or -1 with an error that suggests a near name. */
int columns_require(change *self, const relation *owner, identifier name);
/* Without an owner, only checks that the name is not reserved. */
bool columns_check_new_name(change *self, const relation *owner, identifier name);
/* The owner's fields must have room for one more. */
bool columns_check_type(change *self, identifier name, sql_type type);
bool columns_add(change *self, relation *owner, const ast_column *added);
/* The list lives in the owner's memory. */
bool columns_resolve(change *self, relation *owner, identifier_list names, column_list *out);
bool columns_include(column_list list, uint32_t id);

/* The relation's kind and query must be set. An option without a setting is reset. */
bool options_apply(change *self, relation *owner, ast_option_list options);
/* For a view that turns out to have no key. */
bool options_refuse_ttl(change *self, identifier at);
/* Appends " WITH (...)", with the owner and what differs from the defaults. */
void options_format(const relation *owner, buffer *out);
/* Appends a length of time as an interval's text. */
void options_format_duration(int64_t duration_us, buffer *out);

/* Gives the options that name a column that column, once there are some. */
bool options_find_columns(change *self, relation *owner, ast_option_list options);
/* The same for valid_from and valid_to. */
bool history_find_columns(change *self, relation *owner, ast_option_list options);
/* Whether the relation's columns, key and options fit its history, or its lack of one. */
bool history_check(change *self, const relation *owner);

bool shards_read_count(change *self, relation *owner, identifier setting);
/* Once a new relation has its columns and key: if it has or reads shards, places it, gives it a new
 * id, and adds a view's parts. */
bool shards_define(change *self, relation *made);
relation *shards_make(change *self, const relation *whole, uint32_t number);
/* For change_put(): brings a relation's shards in step with it. */
void shards_put(change *self, const relation *whole);
/* Removes its shards and exchanges. */
void shards_remove(change *self, uint64_t whole_id);
/* Appends the options that place a sharded relation. */
void shards_format(const relation *whole, buffer *out);

/* Cuts a view into stages, makes their partitions, and sets ids aside for its exchanges. */
bool stages_place(change *self, relation *view, staged_plan *stages);
/* Once the view has the id after those: adds the exchanges and its shards. */
void stages_put(change *self, relation *view, const staged_plan *stages);
/* For change_put(): brings in step the exchanges of that view, or of those that read it. */
void stages_refresh(change *self, const relation *changed);

/* Takes the RHYTHM clause, if there is one, before the options. */
bool rhythm_define(change *self, relation *view);

bool connectors_set_address(change *self, relation *owner, identifier address);
/* Chooses the owner, unless an option has. */
bool create_place(change *self, relation *made);
/* Fails if a view or a sink needs the column, and else drops the indexes that have it. */
bool alter_release_column(change *self, relation *owner, identifier name, uint32_t id);

/* The columns and the extent of a procedure's window. */
bool window_define(change *self, relation *window);
/* After any change: fails if a routine can no longer run, or under CASCADE drops that too. */
bool routines_check(change *self);

/* Whether the user may: the first before the statement is applied, and the second after. */
bool permission_check_statement(const change *self);
bool permission_check_effects(const change *self);

bool change_users(change *self);
bool create_relation(change *self);
bool create_routine(change *self);
bool drop_routines(change *self);
bool create_outside(change *self);
bool create_router(change *self);
bool create_index(change *self);
bool drop_relations(change *self);
bool drop_indexes(change *self);
bool alter_relation(change *self);
