/* SQL text to tokens, by PostgreSQL's lexical rules. */
#pragma once

#include "base/schema.h"

typedef enum {
    TOKEN_END,
    TOKEN_WORD, /* a keyword or a name, folded to lower case */
    TOKEN_QUOTED_NAME,
    TOKEN_STRING,
    TOKEN_NUMBER,
    TOKEN_PARAMETER,
    TOKEN_OPERATOR,
    TOKEN_PUNCTUATION,
} token_kind;

typedef struct {
    token_kind kind;
    size_t start, end; /* in the source */
    /* Of a word, an operator or punctuation. Empty for the others, so that nothing in quotes is
     * ever taken for syntax. */
    char spelling[MAX_NAME_BYTES + 1];
    /* Of the others: a string or a name without its quotes and escapes, or a number's digits. */
    const char *text;
} token;

/* Fails at the first byte that is zero or not UTF-8. */
bool lexer_check_encoding(slice source, error *err);

/* Reads the first token at or after `offset`. */
bool lexer_read(slice source, size_t offset, arena *memory, token *out, error *err);

/* Whether a lower-case word needs quotes to be a name. */
bool lexer_is_reserved(const char *word);
/* Those words by number; NULL past the last. */
const char *lexer_reserved_word(size_t number);
