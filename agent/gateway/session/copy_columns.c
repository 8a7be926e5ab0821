#include "agent/gateway/session/copy_columns.h"

bool *copy_columns_mark(copy_columns chosen, const char *option, const schema *copied,
                        arena *memory, error *err)
{
    bool *marks = memset(ARENA_ARRAY(memory, bool, copied->count), chosen.all, copied->count);
    VECTOR_EACH (name, chosen.names) {
        const int found = schema_find(copied, name->name);
        if (found < 0) {
            error_fill(err, SQLSTATE_NO_COLUMN, "%s names \"%s\", which is not a copied column",
                       option, name->name);
            err->position = name->position;
            return NULL;
        }
        marks[found] = true;
    }
    return marks;
}
