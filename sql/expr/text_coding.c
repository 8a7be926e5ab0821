/* Characters and bytes as numbers, as digests, and in hex, base64 and escape notation. */
#include <math.h>
#include <utf8proc.h>

#include "base/scan.h"
#include "base/value_text.h"
#include "sql/expr/function.h"

#define MD5_BLOCK 64
#define BASE64_LINE 76

static const char hex_digits[] = "0123456789abcdef";
static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

ROW_KERNEL(first_code)
{
    slice text = arg_text(self, 0, row);
    utf8proc_int32_t code = 0;
    if (text.size > 0)
        utf8proc_iterate((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, &code);
    return put_int(self, row, code);
}

ROW_KERNEL(character_of)
{
    int64_t code = arg_int(self, 0, row);
    if (code <= 0 || !utf8proc_codepoint_valid((utf8proc_int32_t)code))
        return error_set(self->err, code < 0 ? SQLSTATE_BAD_PARAMETER : SQLSTATE_LIMIT,
                         "text cannot hold a character with the code %d", (int)code);
    uint8_t bytes[4];
    size_t size = utf8proc_encode_char((utf8proc_int32_t)code, bytes);
    return put_slice(self, row, (slice){(const char *)bytes, size});
}

ROW_KERNEL(to_hex)
{
    uint64_t mask = self->node->args[0]->type.id == INT4 ? UINT32_MAX : UINT64_MAX;
    buffer_printf(call_scratch(self), "%llx", (unsigned long long)(arg_int(self, 0, row) & mask));
    return put_scratch(self, row);
}

static void encode_hex(slice bytes, buffer *out)
{
    for (size_t at = 0; at < bytes.size; at++) {
        buffer_append_char(out, hex_digits[(uint8_t)bytes.data[at] >> 4]);
        buffer_append_char(out, hex_digits[bytes.data[at] & 15]);
    }
}

/* RFC 1321. Its constants are the first 32 bits of the sines of 1 to 64. */
static bool prepare_md5(expr *node, arena *memory, error *err)
{
    (void)err;
    uint32_t *sines = ARENA_ARRAY(memory, uint32_t, MD5_BLOCK);
    for (int i = 0; i < MD5_BLOCK; i++)
        sines[i] = (uint32_t)ldexp(fabs(sin(i + 1)), 32);
    node->prepared = sines;
    return true;
}

static void md5_block(uint32_t *state, const uint8_t *block, const uint32_t *sines)
{
    static const uint8_t turns[4][4] = {
        {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
    static const uint8_t firsts[] = {0, 1, 5, 0}, strides[] = {1, 5, 3, 7};
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
#pragma GCC unroll 64
    for (size_t step = 0; step < MD5_BLOCK; step++) {
        size_t round = step / 16;
        uint32_t mixes[] = {(b & c) | (~b & d), (d & b) | (~d & c), b ^ c ^ d, c ^ (b | ~d)};
        const uint8_t *word = block + (firsts[round] + strides[round] * step) % 16 * 4;
        uint32_t sum = a + mixes[round] + sines[step] +
                       (word[0] | word[1] << 8 | word[2] << 16 | (uint32_t)word[3] << 24);
        int turn = turns[round][step % 4];
        a = d, d = c, c = b;
        b += sum << turn | sum >> (32 - turn);
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
}

ROW_KERNEL(md5)
{
    slice text = arg_text(self, 0, row);
    uint32_t state[] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};
    size_t rest = text.size % MD5_BLOCK, whole = text.size - rest;
    for (size_t at = 0; at < whole; at += MD5_BLOCK)
        md5_block(state, (const uint8_t *)text.data + at, self->node->prepared);

    uint8_t tail[2 * MD5_BLOCK] = {0};
    size_t tail_size = rest + sizeof(uint64_t) < MD5_BLOCK ? MD5_BLOCK : sizeof tail;
    memcpy(tail, text.data + whole, rest);
    tail[rest] = 0x80;
    for (size_t i = 0; i < sizeof(uint64_t); i++)
        tail[tail_size - sizeof(uint64_t) + i] = (uint8_t)((uint64_t)text.size * 8 >> 8 * i);
    for (size_t at = 0; at < tail_size; at += MD5_BLOCK)
        md5_block(state, tail + at, self->node->prepared);

    char digest[sizeof state];
    for (size_t i = 0; i < sizeof digest; i++)
        digest[i] = (char)(state[i / 4] >> 8 * (i % 4));
    encode_hex((slice){digest, sizeof digest}, call_scratch(self));
    return put_scratch(self, row);
}

static void encode_base64(slice bytes, buffer *out)
{
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = MIN(bytes.size - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)(uint8_t)bytes.data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            buffer_append_char(out, i <= count ? base64_digits[bits >> (18 - 6 * i) & 63] : '=');
        if (count == 3 && (at / 3 + 1) * 4 % BASE64_LINE == 0)
            buffer_append_char(out, '\n');
    }
}

static void encode_escape(slice bytes, buffer *out)
{
    for (size_t at = 0; at < bytes.size; at++) {
        uint8_t byte = (uint8_t)bytes.data[at];
        if (byte == 0 || byte >= 0x80)
            buffer_printf(out, "\\%03o", byte);
        else
            buffer_append(out, byte == '\\' ? "\\\\" : &bytes.data[at], byte == '\\' ? 2 : 1);
    }
}

/* Each digit has `width` bits. Returns how many digits and pads there were, or -1. */
static int64_t decode_digits(slice text, const char *digits, int width, buffer *out)
{
    uint32_t bits = 0;
    int64_t count = 0, pads = 0;
    for (int held = 0; text.size > 0; text.data++, text.size--) {
        char c = digits == hex_digits && is_letter(*text.data) ? *text.data | 0x20 : *text.data;
        const char *found = strchr(digits, c);
        if (is_space(c))
            continue;
        if (c == '=' && digits == base64_digits && count++ % 4 >= 2) {
            pads++;
            continue;
        }
        if (!found || pads > 0)
            return -1;
        count++;
        bits = bits << width | (uint32_t)(found - digits);
        held += width;
        if (held >= 8)
            buffer_append_char(out, (char)(bits >> (held -= 8)));
    }
    return count;
}

typedef enum { NOTATION_HEX, NOTATION_BASE64, NOTATION_ESCAPE } notation;

static bool read_notation(call *self, uint32_t row, notation *found)
{
    static const char *const names[] = {"hex", "base64", "escape"};
    for (*found = 0; *found < COUNT_OF(names); ++*found)
        if (slice_is_word(arg_text(self, 1, row), names[*found]))
            return true;
    return error_quoting(self->err, SQLSTATE_BAD_PARAMETER,
                         "unrecognized encoding: ", arg_text(self, 1, row),
                         "; use hex, base64 or escape");
}

ROW_KERNEL(encode)
{
    static void (*const encoders[])(slice, buffer *) = {encode_hex, encode_base64, encode_escape};
    notation wanted;
    if (!read_notation(self, row, &wanted))
        return false;
    encoders[wanted](arg_text(self, 0, row), call_scratch(self));
    return put_scratch(self, row);
}

ROW_KERNEL(decode)
{
    slice text = arg_text(self, 0, row);
    notation given;
    if (!read_notation(self, row, &given))
        return false;
    if (given == NOTATION_ESCAPE) {
        value bytes;
        if (text.size >= 2 && memcmp(text.data, "\\x", 2) == 0)
            return error_syntax(self->err, SQLSTATE_BAD_TEXT, "bytea", text);
        return value_parse(TYPE(BYTEA), text, self->memory, &bytes, self->err) &&
               put_value(self, row, &bytes);
    }
    bool is_hex = given == NOTATION_HEX;
    int64_t count = decode_digits(text, is_hex ? hex_digits : base64_digits, is_hex ? 4 : 6,
                                  call_scratch(self));
    if (count % (is_hex ? 2 : 4) != 0)
        return error_quoting(self->err, SQLSTATE_BAD_PARAMETER, "", text,
                             is_hex ? " is not valid hex" : " is not valid base64");
    return put_scratch(self, row);
}

const function text_coding_functions[] = {
    {"ascii", INT4, {TEXT}, .run = first_code},
    {"chr", TEXT, {INT4}, .run = character_of},
    {"to_hex", TEXT, {INT4}, .run = to_hex},
    {"to_hex", TEXT, {INT8}, .run = to_hex},
    {"md5", TEXT, {TEXT}, .run = md5, .prepare = prepare_md5},
    {"md5", TEXT, {BYTEA}, .run = md5, .prepare = prepare_md5},
    {"encode", TEXT, {BYTEA, TEXT}, .run = encode},
    {"decode", BYTEA, {TEXT, TEXT}, .run = decode},
    {0},
};
