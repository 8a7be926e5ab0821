/* Finds the columns that hold some input without loss. The readers show it every value. */
#pragma once

#include "base/json.h"
#include "topics/input/options.h"
#include "topics/message.h"

typedef struct profile profile;

/* Borrows the options, whose `notice` hears of columns that are text for want of a choice. */
profile *profile_new(const input_options *options);
void profile_destroy(profile **self);

uint64_t profile_rows(const profile *self);
/* The columns, in the order in which they came. They live as long as the profile. `mark` is the
 * decimal mark that the load must be given to read them alike, if any. */
const schema *profile_columns(profile *self, decimal_mark *mark);

/* For the readers. */

void profile_next_row(profile *self);
void profile_next_header(profile *self);
/* The number of a header's cell or an event's key; -1 if there are too many. */
int profile_key(profile *self, slice name, error *err);
void profile_see_null(profile *self, int key);
void profile_see_cell(profile *self, int key, slice text);
void profile_see_json(profile *self, int key, const json_node *node);
void profile_see_msgpack(profile *self, int key, const msgpack_object *object);
