#include "topics/input/digest.h"

#include <xxhash.h>

/* `now` is what DEFAULT now() gave, which differs from run to run, or NULL. */
static void append_value(buffer *out, const column *values, uint32_t row, const column *now)
{
    if (column_is_null(values, row) || (now && column_equal_at(values, row, now, 0))) {
        buffer_append_char(out, column_is_null(values, row) ? 'N' : 'D');
        return;
    }
    buffer_append_char(out, 'V');
    if (type_layout(values->type) == LAYOUT_STRING) {
        slice text = string_slice(&values->strings[row]);
        buffer_append(out, &values->strings[row].size, sizeof values->strings[row].size);
        buffer_append(out, text.data, text.size);
    } else {
        size_t width = type_width(values->type);
        buffer_append(out, (const char *)values->values + row * width, width);
    }
}

uint64_t digest_events(uint64_t digest, const input_part *events)
{
    const batch *rows = events->rows;
    arena *memory = arena_new();
    column *nows = arena_zeroed(memory, rows->schema->count * sizeof *nows);
    for (uint32_t i = 0; i < rows->schema->count; i++) {
        const field *about = &rows->schema->fields[i];
        if (about->default_now) {
            value now = field_default(about, events->now_us, memory);
            nows[i] = column_repeat(about->type.id, &now, 1, memory);
        }
    }

    buffer bytes = {0};
    uint32_t passed = 0;
    for (uint32_t index = 0; index < input_part_events(events); index++) {
        bytes.size = 0;
        if (passed < events->rejected.count && events->rejected.items[passed].index == index) {
            buffer_append_char(&bytes, 'R');
            buffer_append_string(&bytes, events->rejected.items[passed++].raw);
        } else {
            buffer_append_char(&bytes, (char)batch_sign(rows, index - passed));
            for (uint32_t i = 0; i < rows->schema->count; i++)
                append_value(&bytes, &rows->columns[i], index - passed,
                             nows[i].values ? &nows[i] : NULL);
        }
        digest = XXH3_64bits_withSeed(bytes.data, bytes.size, digest);
    }
    buffer_free(&bytes);
    arena_destroy(&memory);
    return digest;
}
