#include "base/suggest.h"

#include <limits.h>

#include "base/memory.h"

#define MAX_COMPARED_BYTES 128
#define MAX_DISTANCE 3

static bool same_letter(char a, char b)
{
    return a == b || ((a ^ b) == 0x20 && (a | 0x20) >= 'a' && (a | 0x20) <= 'z');
}

/* How many insertions, deletions, changes and swaps of neighbours turn one into the other. Letter
 * case is free. */
static int edit_distance(const char *a, const char *b)
{
    int a_size = (int)strnlen(a, MAX_COMPARED_BYTES), b_size = (int)strnlen(b, MAX_COMPARED_BYTES);
    if (a_size == MAX_COMPARED_BYTES || b_size == MAX_COMPARED_BYTES)
        return INT_MAX;

    int rows[3][MAX_COMPARED_BYTES] = {{0}};
    for (int j = 0; j <= b_size; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_size; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_size; j++) {
            int changed = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            row[j] = MIN(changed, MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void suggestion_offer(suggestion *self, const char *candidate)
{
    int allowed = MIN((int)strnlen(self->typed, MAX_COMPARED_BYTES) + 1, 3 * MAX_DISTANCE) / 3;
    int distance = edit_distance(self->typed, candidate);
    if (distance <= allowed && (!self->best || distance < self->distance)) {
        self->best = candidate;
        self->distance = distance;
    }
}
