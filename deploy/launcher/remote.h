/* Runs shell scripts on several hosts at once, through each one's remote command. */
#pragma once

#include "deploy/cluster_file.h"

typedef struct {
    const cluster_host *host;
    const char *command; /* from remote_command() */
    slice input;
    /* It is given up this long after it last took input; 0 for never. */
    int64_t patience_us;

    int status; /* its exit status, as a shell gives it */
    bool has_timed_out;
    slice output, errors;
} remote_call;

/* What makes any login shell run `script` in sh, with the words, which NULL ends, as $1, $2... */
const char *remote_command(const char *script, const char *const *words, arena *memory);

/* Returns when all have ended. One that cannot be started fails, with the cause in `errors`. */
void remote_run(remote_call *calls, size_t count, arena *memory);
