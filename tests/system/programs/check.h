/* For the programs that test_library.py builds. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/weir.h"

static inline void check(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s; the last error is %s: %s\n", line, condition, weir_error_code(),
            weir_error_message());
    exit(1);
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CHECK_TEXT(text, expected) check(is_text(text, expected), #text " is " #expected, __LINE__)

static inline bool is_text(const char *text, const char *expected)
{
    if (text && strcmp(text, expected) == 0)
        return true;
    fprintf(stderr, "found %s\n", text ? text : "NULL");
    return false;
}
