/* Lets a plain search skip most of the text for patterns such as (&|^)id=([^&]*), where PCRE2 would
 * try every place. */
#pragma once

#include "base/buffer.h"

typedef struct {
    slice word;        /* every match holds it; empty if no such word is known */
    size_t most_ahead; /* how many bytes of the match can come before it */
} regex_lead;

/* For a valid pattern that minds letter case. The word is part of the pattern. */
regex_lead regex_lead_of(slice pattern);
/* Moves *from up to where a match could first start. False if there can be none. */
bool regex_lead_skip(const regex_lead *self, slice text, size_t *from);
