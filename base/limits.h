/* The limits that settings can raise. An error that one causes names its field. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t max_event_bytes;
    int64_t max_frame_bytes;
    int64_t max_statement_bytes;
    int64_t max_nesting;
    int64_t max_connections; /* for each of the PostgreSQL and HTTP ports */
    int64_t startup_seconds;
    int64_t max_cursors; /* for each connection */
    int64_t cursor_idle_seconds;
    int64_t max_prepared_bytes; /* for each connection */
    int64_t max_transaction_bytes;
    int64_t max_snapshot_bytes; /* of old rows that one transaction keeps alive */
    int64_t transaction_idle_seconds;
    int64_t procedure_timeout_ms; /* of one that has no time_limit of its own */
    int64_t max_memory_bytes;     /* of tables and views' state; 0 for no limit */
} limits;

/* The members apart, since a compound literal cannot stand inside a static initialiser. */
#define LIMITS_DEFAULT_MEMBERS                                                                     \
    .max_event_bytes = 1 << 20, .max_frame_bytes = 64 << 20, .max_statement_bytes = 16 << 20,      \
    .max_nesting = 200, .max_cursors = 256, .cursor_idle_seconds = 600,                            \
    .max_prepared_bytes = 64 << 20, .max_transaction_bytes = 1 << 30,                              \
    .max_snapshot_bytes = 256 << 20, .transaction_idle_seconds = 600, .max_connections = 1024,     \
    .startup_seconds = 60, .procedure_timeout_ms = 2000
#define LIMITS_DEFAULT ((limits){LIMITS_DEFAULT_MEMBERS})
