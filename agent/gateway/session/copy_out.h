/* Formats the rows of COPY TO STDOUT, which its portal gives. See docs/copy.md.
 *
 * Each function appends what makes one CopyData message. If it appends nothing, none is sent. */
#pragma once

#include "agent/gateway/session/session.h"
#include "sql/parse/ast_copy.h"

typedef struct copy_out copy_out;

/* `how` and `fields` must outlive it. */
copy_out *copy_out_new(const session *owner, const ast_copy *how, const schema *fields, error *err);
void copy_out_destroy(copy_out **self);

void copy_out_header(copy_out *self, buffer *out);
void copy_out_row(copy_out *self, const batch *rows, uint32_t row, buffer *out);
void copy_out_trailer(copy_out *self, buffer *out);
