/* Lines typed at a terminal, with libedit's keys, the history, and completion on Tab. */
#pragma once

#include "cli/sql/script.h"

typedef struct editor editor;

/* Borrows the script, whose pending text comes before the line that is being typed. NULL if the
 * terminal cannot be used. */
editor *editor_new(const script *session);
void editor_destroy(editor **self);

/* With its line end, and valid until the next call. NULL at the end of the input, or if a stop is
 * requested. A statement that is recalled may be several lines. */
const char *editor_read(editor *self, const char *prompt);
void editor_remember(editor *self, const char *statement);
/* After Ctrl-C, at which the terminal drops the rest of a paste, with its closing mark. */
void editor_interrupt(editor *self);
