/* Column names for what a header or a key says. `weir pub --create` chooses among them, and every
 * load looks for them, so a file finds again the columns that were made from it. */
#pragma once

#include "base/schema.h"

typedef struct {
    char text[MAX_NAME_BYTES + 1];
} column_name;

/* Letters and digits in lower case, with an underscore for each run of anything else between them:
 * stop_id for "Stop ID". Empty if there are none. If too long, it is name_with_checksum(). */
column_name name_plain(slice written);
/* The start of the plain name and a checksum of the text, for what has no better name. */
column_name name_with_checksum(slice written);
/* Whether the text can be a column's name as it is, and shows as itself on a terminal. */
bool name_can_be_kept(slice written);
/* Whether they differ only in case, spaces, punctuation and the encoding of accents. */
bool names_are_alike(slice a, slice b);
/* For a value that has only a position, from 0. */
slice name_of_position(uint32_t position, arena *memory);
