#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Takes a text that may be one byte too long, so that a cut can see which character it splits. */
static void store_message(error *self, const char *text)
{
    size_t size = strlen(text);
    if (size >= sizeof self->message) {
        size = sizeof self->message - 1;
        while (size > 0 && (text[size] & 0xc0) == 0x80)
            size--;
    }
    memcpy(self->message, text, size);
    self->message[size] = '\0';
}

void error_fill(error *self, const char *code, const char *format, ...)
{
    /* The arguments may point into *self. */
    char text[sizeof self->message + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    size_t code_size = strnlen(code, sizeof self->code - 1);
    memmove(self->code, code, code_size);
    self->code[code_size] = '\0';
    self->position = 0;
    store_message(self, text);
}

void error_prepend(error *self, const char *format, ...)
{
    char text[2 * sizeof self->message + 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof self->message + 1, format, arguments);
    va_end(arguments);

    size_t size = strlen(text);
    snprintf(text + size, sizeof text - size, ": %s", self->message);
    store_message(self, text);
}

bool error_is(const error *self, const char *code)
{
    return strncmp(self->code, code, sizeof self->code) == 0;
}

void assertion_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "weir: internal error at %s:%d: %s\n", file, line, condition);
    abort();
}
