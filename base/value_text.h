/* Values to and from PostgreSQL's text forms, in time_zone_in_use(). */
#pragma once

#include "base/type.h"

/* Reads what PostgreSQL's input function for the type reads, and applies value_fit(). The result
 * may borrow from `text` or from `memory`. */
bool value_parse(sql_type type, slice text, arena *memory, value *out, error *err);

/* Appends the text form of a value that is not NULL. */
void value_format(type_id id, const value *self, buffer *out);

/* Appends the value as JSON, as PostgreSQL's to_json() does. */
void value_format_json(type_id id, const value *self, buffer *out);

/* Makes a value of the right layout fit the type, as an assignment does: rounds a numeric to its
 * scale or a double to a real, and refuses what is out of range or too long. */
bool value_fit(sql_type type, value *self, error *err);
