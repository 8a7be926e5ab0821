#include "cli/pub/digest.h"

#include <xxhash.h>

static void append_value(buffer *out, const field *about, const column *values, uint32_t row,
                         int64_t now_us)
{
    if (column_is_null(values, row)) {
        buffer_append_char(out, 'N');
        return;
    }
    /* What DEFAULT now() gave differs from run to run. */
    if (about->default_now && type_layout(values->type) == LAYOUT_INT) {
        int64_t time = values->ints[row], of_day = now_us % DAY_US;
        if (time == (values->type == TYPE_DATE   ? now_us / DAY_US
                     : values->type == TYPE_TIME ? of_day
                                                 : now_us)) {
            buffer_append_char(out, 'D');
            return;
        }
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
                append_value(&bytes, &rows->schema->fields[i], &rows->columns[i], index - passed,
                             events->now_us);
        }
        digest = XXH3_64bits_withSeed(bytes.data, bytes.size, digest);
    }
    buffer_free(&bytes);
    return digest;
}
