/* The characters that steer a terminal, or reorder what it shows. */
#pragma once

#include "base/buffer.h"

/* The size of the one that starts the text, or 0: C0, DEL, C1, the line and paragraph separators,
 * and the marks, embeddings, overrides and isolates of bidirectional text. */
static inline size_t control_character_size(slice text)
{
    const uint8_t *at = (const uint8_t *)text.data;
    if (text.size >= 1 && (at[0] < ' ' || at[0] == 0x7f))
        return 1;
    if (text.size >= 2 &&
        ((at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) || (at[0] == 0xd8 && at[1] == 0x9c)))
        return 2;
    if (text.size < 3 || at[0] != 0xe2)
        return 0;
    const unsigned point = 0x2000U | (at[1] & 0x3fU) << 6 | (at[2] & 0x3fU);
    return point == 0x200e || point == 0x200f || (point >= 0x2028 && point <= 0x202e) ||
                   (point >= 0x2066 && point <= 0x2069)
               ? 3
               : 0;
}
