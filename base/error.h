/* Errors for users, and assertions for our own invariants.
 *
 * A function that can fail takes an `error *` last, and returns false or NULL once it has filled
 * it. The message says what happened and, where there is one, the remedy. */
#pragma once

#include <stdbool.h>

/* PostgreSQL's codes, under short names. */
#define SQLSTATE_CONNECTION "08006"
#define SQLSTATE_OUTCOME_UNKNOWN "08007"
#define SQLSTATE_PROTOCOL "08P01"
#define SQLSTATE_UNSUPPORTED "0A000"
#define SQLSTATE_CARDINALITY "21000"
#define SQLSTATE_DATA "22000"
#define SQLSTATE_TOO_LONG "22001"
#define SQLSTATE_OUT_OF_RANGE "22003"
#define SQLSTATE_NULL_NOT_ALLOWED "22004"
#define SQLSTATE_BAD_DATETIME "22007"
#define SQLSTATE_DATETIME_RANGE "22008"
#define SQLSTATE_DIVISION_BY_ZERO "22012"
#define SQLSTATE_BAD_ENCODING "22021"
#define SQLSTATE_BAD_PARAMETER "22023"
#define SQLSTATE_BAD_TEXT "22P02"
#define SQLSTATE_NOT_NULL "23502"
#define SQLSTATE_UNIQUE "23505"
#define SQLSTATE_BAD_LOGIN "28000"
#define SQLSTATE_BAD_PASSWORD "28P01"
#define SQLSTATE_DEPENDENTS "2BP01"
#define SQLSTATE_NO_CURSOR "34000"
#define SQLSTATE_NO_SCHEMA "3F000"
#define SQLSTATE_SERIALIZATION "40001"
#define SQLSTATE_READ_ONLY "42501"
#define SQLSTATE_DENIED "42501"
#define SQLSTATE_SYNTAX "42601"
#define SQLSTATE_NAME_TOO_LONG "42622"
#define SQLSTATE_DUPLICATE_COLUMN "42701"
#define SQLSTATE_AMBIGUOUS_COLUMN "42702"
#define SQLSTATE_NO_COLUMN "42703"
#define SQLSTATE_NO_OBJECT "42704"
#define SQLSTATE_DUPLICATE_OBJECT "42710"
#define SQLSTATE_DUPLICATE_FUNCTION "42723"
#define SQLSTATE_DUPLICATE_ALIAS "42712"
#define SQLSTATE_GROUPING "42803"
#define SQLSTATE_TYPE_MISMATCH "42804"
#define SQLSTATE_WRONG_KIND "42809"
#define SQLSTATE_CANNOT_CAST "42846"
#define SQLSTATE_NO_FUNCTION "42883"
#define SQLSTATE_NO_RELATION "42P01"
#define SQLSTATE_DUPLICATE_RELATION "42P07"
#define SQLSTATE_BAD_DEFINITION "42P16"
#define SQLSTATE_DISK_FULL "53100"
#define SQLSTATE_OUT_OF_MEMORY "53200"
#define SQLSTATE_LIMIT "54000"
#define SQLSTATE_WRONG_STATE "55000"
#define SQLSTATE_CANCELED "57014"
#define SQLSTATE_UNAVAILABLE "57P03" /* trying again later may succeed */
#define SQLSTATE_IO "58030"
#define SQLSTATE_NO_FILE "58P01"
#define SQLSTATE_DAMAGED "XX001"
/* Weir's own class. */
#define SQLSTATE_GAP "WE001"            /* events were lost or expired unread */
#define SQLSTATE_SEQUENCE "WE002"       /* a producer skipped numbers */
#define SQLSTATE_WRONG_AGENT "WE003"    /* another agent owns the topic */
#define SQLSTATE_LOADING "WE004"        /* a mirror is not live yet */
#define SQLSTATE_PARTLY_WRITTEN "WE005" /* some shards have committed, and others not */

typedef struct {
    char code[6];
    int position; /* one past the byte offset of the fault in a SQL text; 0 if there is none */
    char message[640];
} error;

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* A message that is too long is cut at a character boundary. */
PRINTF_LIKE(3)
__attribute__((cold)) void error_fill(error *self, const char *code, const char *format, ...);
/* Puts context, and ": ", before the message. */
PRINTF_LIKE(2) __attribute__((cold)) void error_prepend(error *self, const char *format, ...);
bool error_is(const error *self, const char *code);

static inline bool error_failed(void)
{
    return false;
}

/* The same, as expressions that are false, for `return error_set(...)`. */
#define error_set(...) (error_fill(__VA_ARGS__), error_failed())
#define error_context(...) (error_prepend(__VA_ARGS__), error_failed())

__attribute__((noreturn)) void assertion_failed(const char *condition, const char *file, int line);

/* Stays on in release builds. Never used on outside input. */
#define ASSERT(condition) ((condition) ? (void)0 : assertion_failed(#condition, __FILE__, __LINE__))
#define UNREACHABLE() assertion_failed("unreachable", __FILE__, __LINE__)
