/* What the parts of a session share. Private to this folder. */
#pragma once

#include "agent/gateway/session/execution.h"
#include "agent/gateway/session/settings.h"
#include "agent/gateway/transactions.h"
#include "sql/parse/ast_session.h"
#include "sql/plan/planner.h"
#include "sql/plan/session_facts.h"

#define SQLSTATE_IN_BLOCK "25001"
#define SQLSTATE_NO_BLOCK "25P01"

/* What planning tells of a statement. */
typedef struct {
    const schema *fields; /* NULL if it gives no rows */
    bool reads_session, changes_settings;
    bool calls_writer; /* it is a CALL or DO that may write */
} description;

struct prepared {
    arena *memory;
    unsigned references;
    const char *name;
    slice sql;
    signature shape;
    /* What the gateway is asked to run: the statement, or the one inside a DECLARE or a COPY TO. */
    const statement *subject;
    bool is_inner;  /* `subject` is not the whole of `sql` */
    bool is_by_sql; /* PREPARE made it */
    description found;
    uint64_t catalog_version; /* for which that holds */
    size_t counted_bytes;     /* against max_prepared_bytes */
};

typedef enum { PORTAL_NEW, PORTAL_RUNNING, PORTAL_DONE, PORTAL_FAILED } portal_stage;

struct portal {
    session *owner;
    arena *memory;
    const char *name;
    uint64_t serial; /* rises with each portal of the session */
    prepared *source;
    const statement *tree; /* for a cursor, its query */
    const value *values;
    const schema *fields;
    bool *binary_fields;
    bool takes_short_batches;
    bool is_binary, is_held;
    bool is_committed; /* it is held, and its transaction is over */

    portal_stage stage;
    execution run;
    const session_facts *changes; /* of set_config(), until its row is given */
    uint64_t count;               /* the rows that it fetched, moved over or wrote */
    portal *cursor;               /* that its DECLARE is opening */
    bool is_last;
    transaction_phase phase_before;
};

typedef struct {
    char *name;
    size_t settings_mark;
    uint64_t last_serial; /* of the portals before it */
} savepoint_mark;

struct session {
    gateway *door;
    arena *memory;
    slice peer;
    uint64_t user_id;
    const char *user, *database;
    int32_t process_id;
    notice_handler *on_notice;
    void *context;
    settings config;

    VECTOR(prepared *) statements; /* by name */
    size_t statement_bytes;
    VECTOR(portal *) portals;
    uint64_t last_serial;
    VECTOR(savepoint_mark) savepoints;

    portal *running;         /* whose statement a cancel or the time-out would stop */
    uint64_t statements_run; /* since the last sync */
    bool is_cancelled;
    int64_t timeout_at_us, deadline_us;
    execution ending; /* the COMMIT of session_sync() */
};

/* session.c */
void session_notify(const session *self, const char *severity, const error *notice);
session_facts *session_facts_of(const session *self, arena *memory);
/* For planning in this session. */
parameters session_parameters(const session *self, const signature *shape, const value *values,
                              arena *memory);

/* blocks.c. In a failed block, only what ends it or returns to a savepoint is let through. */
bool block_admits(const session *self, const statement *tree, error *err);
/* Starts an implicit transaction if the statement needs one. */
bool block_enter(session *self, const portal *next, error *err);
/* Keeps settings and portals in step with a BEGIN, a COMMIT or the like that has ended. */
void block_follow(portal *ended, bool has_succeeded);
void block_forget(session *self);
bool statement_is_write(const statement *tree);

/* describe.c */
bool describe_statement(const session *self, const statement *tree, parameters given, arena *memory,
                        description *out, error *err);
/* Fills in the statement's description, and the types that are unknown. */
bool describe_prepared(const session *self, prepared *source, sql_type *types, error *err);
/* Again, if the catalog has changed. Fails if the result's columns have. */
bool describe_again(const session *self, prepared *source, error *err);
bool fields_are_alike(const schema *a, const schema *b);

/* prepared.c. The first runs PREPARE. */
bool prepared_add_by_sql(session *self, const prepared *outer, error *err);
void prepared_release(prepared **self);
/* But for the one without a name. */
void session_deallocate_all(session *self);

/* portal.c. A new portal is in the session, and has the source's subject as its statement. */
portal *portal_new(session *owner, const char *name, prepared *source, const value *values,
                   error *err);
void portal_close(portal *self);
/* Closes the portals after `serial` for which that holds, or all, but for the one that is running.
 */
void portals_close(session *self, uint64_t serial, bool (*is_due)(const portal *each));
/* Sends its statement on its way. */
query_status portal_start(portal *self, error *err);
/* With QUERY_DONE or QUERY_FAILED. */
void portal_end(portal *self, query_status status);
/* portal_next() for a portal whose statement the gateway runs. */
query_status portal_pull(portal *self, uint32_t max_rows, const batch **rows, error *err);

/* commands.c. The first gives the statement that an EXECUTE stands for, and its values. */
prepared *command_resolve_execute(session *self, const ast_session *command, arena *memory,
                                  const value **values, error *err);
query_status command_run(portal *self, uint32_t max_rows, const batch **rows, error *err);
/* For a portal that has failed: sees to the cursor that its command was working on. */
void command_abandon(portal *self);
/* Whether the session runs it itself. */
bool statement_is_command(const statement *tree);
/* Its tree if it is that command, or NULL. */
const ast_session *statement_command(const statement *tree, ast_command command);
