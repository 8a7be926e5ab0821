/* A procedure's window. Rows that are inserted wait out of sight, and its contents change only
 * when it slides. */
#pragma once

#include "agent/procedures/store.h"

typedef struct {
    /* Rows of the window's table: deletes for those that left, and then inserts for those that
     * entered. Skip any for which window_shows() is false. */
    const batch *changes;
    period covered; /* by a window over time */
} window_slide;

typedef bool slide_handler(void *context, const window_slide *slide);

/* Takes rows in the columns of the window's table, and tells of each slide as it happens. It resets
 * `memory` for each row. */
bool window_insert(store *data, draft *window, const batch *rows, slide_handler *on_slide,
                   void *context, arena *memory, error *err);
bool window_shows(const batch *changes, uint32_t row);
