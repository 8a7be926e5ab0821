/* Include this in one file of a target, and every checksum is right: no mutation would otherwise
 * get past one to the parser behind it. */
#pragma once

#include <xxhash.h>

XXH64_hash_t XXH3_64bits(const void *input, size_t length)
{
    (void)input, (void)length;
    return 1;
}

XXH64_hash_t XXH3_64bits_withSeed(const void *input, size_t length, XXH64_hash_t seed)
{
    (void)input, (void)length, (void)seed;
    return 1;
}
