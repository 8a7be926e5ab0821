/* The fields of PostgreSQL's messages, and the messages that are sent from several places. */
#pragma once

#include "base/batch.h"
#include "base/big_endian.h"

/* Every message but a client's first has a letter, and then a length that counts itself. */
#define LENGTH_BYTES 4
#define HEADER_BYTES (1 + LENGTH_BYTES)
#define NULL_LENGTH (-1)

typedef enum {
    CLIENT_BIND = 'B',
    CLIENT_CLOSE = 'C',
    CLIENT_DESCRIBE = 'D',
    CLIENT_EXECUTE = 'E',
    CLIENT_FUNCTION_CALL = 'F',
    CLIENT_FLUSH = 'H',
    CLIENT_PARSE = 'P',
    CLIENT_QUERY = 'Q',
    CLIENT_SYNC = 'S',
    CLIENT_TERMINATE = 'X',
    CLIENT_COPY_DONE = 'c',
    CLIENT_COPY_DATA = 'd',
    CLIENT_COPY_FAIL = 'f',
    CLIENT_SASL = 'p',
} client_message;

typedef enum {
    SERVER_PARSE_COMPLETE = '1',
    SERVER_BIND_COMPLETE = '2',
    SERVER_CLOSE_COMPLETE = '3',
    SERVER_COMMAND_COMPLETE = 'C',
    SERVER_DATA_ROW = 'D',
    SERVER_ERROR = 'E',
    SERVER_COPY_IN = 'G',
    SERVER_COPY_OUT = 'H',
    SERVER_EMPTY_QUERY = 'I',
    SERVER_BACKEND_KEY = 'K',
    SERVER_NOTICE = 'N',
    SERVER_AUTHENTICATION = 'R',
    SERVER_PARAMETER_STATUS = 'S',
    SERVER_ROW_DESCRIPTION = 'T',
    SERVER_READY = 'Z',
    SERVER_COPY_DONE = 'c',
    SERVER_COPY_DATA = 'd',
    SERVER_NO_DATA = 'n',
    SERVER_PORTAL_SUSPENDED = 's',
    SERVER_PARAMETER_DESCRIPTION = 't',
    SERVER_NEGOTIATE_VERSION = 'v',
} server_message;

/* Reads a message's body. Past its end, fields are zero or empty, and body_finish() fails. */
typedef struct {
    slice rest;
    bool is_short;
} message_body;

slice body_bytes(message_body *self, size_t size);
char body_char(message_body *self);
uint16_t body_uint16(message_body *self);
int32_t body_int32(message_body *self);
/* A zero byte follows the result. */
slice body_string(message_body *self);
/* Checks that the fields were all there, and that nothing follows them. */
bool body_finish(const message_body *self, error *err);

bool check_encoding(slice text, error *err);

/* The fields go between these two. The first returns what the second takes. */
size_t message_begin(buffer *out, server_message type);
void message_end(buffer *out, size_t start);
/* The same for a value, whose length does not count itself. */
size_t message_begin_value(buffer *out);
void message_end_value(buffer *out, size_t start);
void message_add_string(buffer *out, const char *text);

void put_bare_message(buffer *out, server_message type);
/* An error or a notice. `position` counts characters from 1, or is 0. */
void put_report(buffer *out, server_message type, const char *severity, const error *cause,
                size_t position);
/* `is_binary` may be NULL, for all text. */
void put_row_description(buffer *out, const schema *fields, const bool *is_binary);
void put_copy_response(buffer *out, server_message type, bool is_binary, uint32_t columns);
