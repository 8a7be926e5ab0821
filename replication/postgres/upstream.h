/* A source's database as a whole: its settings, its log, and the slot and publication in it. */
#pragma once

#include "replication/postgres/connection.h"
#include "replication/postgres/pgoutput.h"

#define QUOTED_NAME_BYTES (2 * MAX_NAME_BYTES + 3)

/* A slot or publication that the source was not given is its own, to make, alter and drop. */
typedef struct {
    char own[MAX_NAME_BYTES + 1]; /* what it calls both; also how temporary slots' names begin */
    char slot[MAX_NAME_BYTES + 1];
    char publication[MAX_NAME_BYTES + 1], quoted_publication[QUOTED_NAME_BYTES];
    bool owns_slot, owns_publication;
} pg_names;

/* Of connector_definition(). Fails on an option that is unknown or no name. */
bool pg_names_of(const connector *source, pg_names *out, error *err);

/* Which log a position is in, and which publication chose its changes. */
typedef struct {
    uint64_t system_id;
    uint32_t database_oid, publication_oid;
} pg_identity;

typedef struct {
    pg_identity identity; /* with 0 for a publication that does not exist */
    pg_lsn flushed;
    bool publishes_all;
    bool has_slot;
    bool is_slot_usable; /* of pgoutput, in this database, and not invalidated */
    pg_lsn confirmed;
    int64_t free_slots;
} pg_survey;

/* Fails, with the remedy, where the source cannot mend what is wrong by itself. */
bool pg_survey_take(pg_connection *connection, const pg_names *names, pg_survey *out, error *err);

/* Makes or mends the source's own publication, and brings the survey up to date. */
bool pg_publication_ensure(pg_connection *connection, const pg_names *names, pg_survey *survey,
                           error *err);
/* Takes all other tables out of the source's own publication, since PostgreSQL refuses updates of
 * a published table that has lost its key. `*is_done` is false if some are locked for now. */
bool pg_publication_keep(pg_connection *connection, const pg_names *names, const uint32_t *oids,
                         size_t count, bool *is_done, error *err);
bool pg_publication_drop(pg_connection *connection, const pg_names *names, error *err);

/* Ends whatever sessions still hold the source's temporary slots; with `own_too`, also the one that
 * holds its own slot, which is then dropped. */
bool pg_slots_drop(connector *source, pg_connection *connection, const pg_names *names,
                   bool own_too, error *err);

/* How far the log is on disk. */
bool pg_log_flushed(pg_connection *connection, pg_lsn *out, error *err);
/* The server's clock, and where its log ended just after that, on disk or not. */
bool pg_log_now(pg_connection *connection, int64_t *time_us, pg_lsn *end, error *err);
/* A position that is past every commit so far, and that a stream is sure to reach at once. */
bool pg_log_barrier(pg_connection *connection, pg_lsn *out, error *err);

/* Waits a moment for a session that is ending to let go of a slot, unless `err` is of another cause
 * or `*tries` have been enough. */
bool pg_wait_for_slot(connector *source, int *tries, error *err);
