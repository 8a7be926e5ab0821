/* Finds the name that a user probably meant. */
#pragma once

/* Start with {.typed = name}, offer each candidate, and read `best`: NULL if none is near. */
typedef struct {
    const char *typed;
    const char *best;
    int distance;
} suggestion;

void suggestion_offer(suggestion *self, const char *candidate);
