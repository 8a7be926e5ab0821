/* Runs SQL text statement by statement. Rows go to standard output; command tags, notices and
 * errors go to standard error. */
#pragma once

#include "cli/output/printer.h"
#include "client/weir.h"

/* Set the first group of fields, and leave the rest zero. */
typedef struct {
    weir_client *client;
    print_format format;
    const char *file_name;      /* may be NULL */
    size_t max_statement_bytes; /* of one that awaits its end; 0 for no limit */
    bool is_quiet;              /* no command tags or row counts */
    bool is_timed;              /* says how long each statement took */
    /* Passes over, with a notice, what fails only because an earlier run has done it. */
    bool may_repeat;

    buffer text;         /* from the start of the line on which the next statement begins */
    size_t done_bytes;   /* of `text` */
    uint64_t done_lines; /* before `text` */
    bool has_repeated;
    bool is_aborted; /* a statement of the open transaction has failed */
} script;

typedef enum {
    SCRIPT_GOES_ON,
    SCRIPT_ENDED,  /* a signal ended a push query, or the output's reader has gone */
    SCRIPT_FAILED, /* and has said why */
} script_status;

/* One with the same client and settings, and no text. */
script script_beside(const script *self, const char *file_name);

/* Adds text, and runs the statements that it completes. */
script_status script_feed(script *self, slice text);
/* These run a whole script, which may have a byte order mark, UTF-16 or gzip. The file is
 * `file_name`, or else standard input, and its statements run as they come. */
script_status script_run_text(script *self, slice text);
script_status script_run_file(script *self);

/* Whether a statement has begun and awaits its end. */
bool script_is_pending(const script *self);
slice script_pending_text(const script *self);
/* Forgets that statement, and counts lines from 1 again. */
void script_reset(script *self);
void script_free(script *self);
