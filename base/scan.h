/* A cursor over text, for the small parsers of values. Knows only ASCII, whatever the locale. */
#pragma once

#include <strings.h>

#include "base/buffer.h"

typedef struct {
    const char *at, *end;
} scanner;

static inline bool is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

static inline bool is_letter(char c)
{
    return (unsigned char)((c | 0x20) - 'a') < 26;
}

static inline bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline slice slice_trim(slice text)
{
    while (text.size > 0 && is_space(text.data[0]))
        text.data++, text.size--;
    while (text.size > 0 && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

static inline bool slice_is_word(slice text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

/* Over the text without its surrounding spaces. */
static inline scanner scan_start(slice text)
{
    text = slice_trim(text.size > 0 ? text : slice_of(""));
    return (scanner){text.data, text.data + text.size};
}

static inline bool scan_done(const scanner *self)
{
    return self->at == self->end;
}

/* Zero past the end. */
static inline char scan_peek(const scanner *self, size_t ahead)
{
    return ahead < (size_t)(self->end - self->at) ? self->at[ahead] : '\0';
}

static inline bool scan_take(scanner *self, char c)
{
    bool found = self->at < self->end && *self->at == c;
    self->at += found;
    return found;
}

/* Takes a sign if there is one, and returns whether it was a minus. */
static inline bool scan_minus(scanner *self)
{
    return !scan_take(self, '+') && scan_take(self, '-');
}

static inline slice scan_while(scanner *self, bool (*belongs)(char))
{
    const char *start = self->at;
    while (self->at < self->end && belongs(*self->at))
        self->at++;
    return (slice){start, (size_t)(self->at - start)};
}

/* INT64_MAX if they are worth more. */
static inline int64_t digits_value(slice digits)
{
    int64_t number = 0;
    for (size_t i = 0; i < digits.size; i++)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, digits.data[i] - '0', &number))
            return INT64_MAX;
    return number;
}

/* Takes a point and the digits after it, if they are there. */
static inline double scan_fraction(scanner *self)
{
    if (!scan_take(self, '.'))
        return 0;
    slice digits = scan_while(self, is_digit);
    digits.size = MIN(digits.size, 15);
    double divisor = 1;
    for (size_t i = 0; i < digits.size; i++)
        divisor *= 10;
    return (double)digits_value(digits) / divisor;
}

/* Fills the error with `before`, the text in quotes and fit to print, and `after`. */
__attribute__((cold)) void error_fill_quoting(error *err, const char *code, const char *before,
                                              slice text, const char *after);
/* PostgreSQL's "invalid input syntax for type ...". */
__attribute__((cold)) void error_fill_syntax(error *err, const char *code, const char *type_name,
                                             slice text);

#define error_quoting(...) (error_fill_quoting(__VA_ARGS__), error_failed())
#define error_syntax(...) (error_fill_syntax(__VA_ARGS__), error_failed())
