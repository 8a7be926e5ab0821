/* The syntax of configuration and cluster files: `name = value` lines, [headings] and comments. */
#pragma once

#include "base/buffer.h"

typedef struct {
    int number;
    bool is_heading;
    const char *name;    /* a heading's as it is; a setting's in lower case, with dashes */
    const char *value;   /* without its quotes; empty for a name that stands alone */
    const char *written; /* the value as the file has it, which reads the same in another file */
} config_line;

typedef VECTOR(config_line) config_lines;

/* Refuses a setting that comes twice under one heading. `path` is for errors. */
bool config_parse(slice text, const char *path, arena *memory, config_lines *out, error *err);

/* An error that starts with "PATH:LINE: ", as an expression that is false. */
#define config_error(err, path, line, ...)                                                         \
    (error_fill(err, SQLSTATE_BAD_PARAMETER, __VA_ARGS__), error_context(err, "%s:%d", path, line))
