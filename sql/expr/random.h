/* The sequence behind random() and gen_random_uuid(). Each thread has its own. */
#pragma once

#include <stdint.h>

/* Makes the calls that follow draw the sequence that this number stands for, so that they can be
 * repeated. Returns the number that resumes the sequence before it. */
uint64_t random_use(uint64_t seed);
