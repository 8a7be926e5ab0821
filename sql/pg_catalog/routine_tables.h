/* Procedures and triggers, as pg_catalog and information_schema have them. */
#pragma once

#include "sql/pg_catalog/virtual_table.h"

/* Sets the columns of a row of pg_proc in which a procedure differs from a built-in function. */
void row_procedure(table_rows *rows, const pg_proc *procedure);

/* Each ends with a row that has no name. */
extern const virtual_table trigger_tables[], routine_views[];
