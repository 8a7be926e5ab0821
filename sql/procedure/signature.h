/* What a procedure takes and gives, read from its statement without planning its body. */
#pragma once

#include "base/catalog.h"

/* The letters of pg_proc.proargmodes. */
typedef enum { MODE_IN = 'i', MODE_OUT = 'o', MODE_INOUT = 'b', MODE_TABLE = 't' } parameter_mode;

typedef struct {
    const char *name; /* or NULL */
    sql_type type;    /* text, if it borrows that of a column which is gone */
    parameter_mode mode;
    const char *default_text; /* as it was written; or NULL */
} procedure_parameter;

typedef struct {
    VECTOR(procedure_parameter) parameters; /* and then the columns of RETURNS TABLE */
    const char *body;
} procedure_signature;

/* Empty if the statement cannot be parsed. */
procedure_signature signature_of(const relation *procedure, const catalog *relations,
                                 arena *memory);

/* "IN", "OUT" or "INOUT". */
const char *parameter_mode_name(parameter_mode mode);
/* As "IN n integer DEFAULT 1, OUT total bigint", or without the defaults. */
const char *signature_format_parameters(const procedure_signature *self, bool has_defaults,
                                        arena *memory);
/* As "TABLE(n integer)"; NULL without RETURNS TABLE. */
const char *signature_format_table(const procedure_signature *self, arena *memory);
