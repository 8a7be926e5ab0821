/* The statements that were typed, in this run and in earlier ones.
 *
 * They are kept in $WEIR_HISTORY, or else in ~/.weir_history. Each is added to the file at once, so
 * that shells which run together, or are killed, lose none. */
#pragma once

#include <histedit.h>

History *recall_open(void);
/* One that starts with a space, or may hold a password, stays out of the file. */
void recall_add(History *self, const char *statement);
