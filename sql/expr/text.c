/* String functions. Positions count characters from 1. A result that is part of an argument
 * borrows its bytes. */
#include "base/value_text.h"
#include "sql/expr/byte_search.h"
#include "sql/expr/function.h"
#include "sql/expr/utf8.h"

enum { AT_START = 1, AT_END = 2 };

static slice skip_bytes(slice text, size_t bytes)
{
    return (slice){text.data + bytes, text.size - bytes};
}

static slice first_characters(slice text, int64_t count)
{
    return (slice){text.data, utf8_offset(text, count)};
}

static void append(buffer *out, slice text)
{
    buffer_append(out, text.data, text.size);
}

ROW_KERNEL(join_two)
{
    buffer *out = call_scratch(self);
    append(out, arg_text(self, 0, row));
    append(out, arg_text(self, 1, row));
    return put_scratch(self, row);
}

static const expr *bind_as_text(const function *self, const expr *const *args, uint32_t count,
                                arena *memory, error *err)
{
    const expr *texts[2];
    for (uint32_t i = 0; i < 2; i++) {
        texts[i] = expr_cast(args[i], TYPE(TEXT), CAST_EXPLICIT, memory, err);
        if (!texts[i])
            return NULL;
    }
    return expr_apply(self, TYPE(TEXT), texts, count, memory, err);
}

/* With `variant` 1, the first argument is a separator. */
ROW_KERNEL(join_all)
{
    if (self->variant && arg_is_null(self, 0, row))
        return put_null(self, row);
    buffer *out = call_scratch(self);
    slice separator = slice_of("");
    for (uint32_t i = self->variant; has_arg(self, i) && out->size <= MAX_STRING_BYTES; i++) {
        value item = arg_value(self, i, row);
        if (item.is_null)
            continue;
        append(out, separator);
        value_format(self->node->args[i]->type.id, &item, out);
        if (self->variant)
            separator = arg_text(self, 0, row);
    }
    return put_scratch(self, row);
}

ROW_KERNEL(count_characters)
{
    return put_int(self, row, utf8_length(arg_text(self, 0, row)));
}

ROW_KERNEL(count_bytes)
{
    return put_int(self, row, arg_text(self, 0, row).size);
}

#define EACH_BYTE UINT64_C(0x0101010101010101)
#define HIGH_BITS (0x80 * EACH_BYTE)

/* For eight bytes of ASCII: the bits to flip so that no letter is in the case of `first`. */
static inline uint64_t case_bits(uint64_t bytes, uint64_t first)
{
    uint64_t from_first = bytes + (0x80 - first) * EACH_BYTE;
    uint64_t past_last = bytes + (0x80 - first - 26) * EACH_BYTE;
    return (from_first & ~past_last & HIGH_BITS) >> 2;
}

/* Whether it is all ASCII, with no letter in the case of `first`. It has at least eight bytes. */
static inline bool keeps_its_case(slice text, uint64_t first)
{
    uint64_t marks = 0;
    for (size_t at = 0; at < text.size; at += 8) {
        uint64_t bytes;
        memcpy(&bytes, text.data + MIN(at, text.size - 8), 8);
        marks |= (bytes & HIGH_BITS) | case_bits(bytes, first);
    }
    return marks == 0;
}

static bool change_any_case(call *self, uint32_t row)
{
    slice text = arg_text(self, 0, row);
    if (text.size > STRING_INLINE && keeps_its_case(text, self->variant ? 'a' : 'A'))
        return put_slice(self, row, text);
    utf8_append_cased(text, self->variant, call_scratch(self));
    return put_scratch(self, row);
}

/* Short ASCII is changed as two words. Other rows are left empty, for a second pass. */
VECTORISED static void change_case(call *self)
{
    static const string size_bits = {.size = UINT32_MAX}, inline_bits = {.size = STRING_INLINE};
    const uint64_t first = self->variant ? 'a' : 'A';
    const string *texts = self->args[0].data.strings;
    string *restrict out = self->out.strings;
    uint64_t left_any = 0;
    for (size_t row = 0, rows = self->rows; row < rows; row++) {
        uint64_t head = texts[row].words[0], tail = texts[row].words[1];
        uint64_t letters = head & ~size_bits.words[0];
        uint64_t kept = -(uint64_t)(((head & size_bits.words[0]) <= inline_bits.words[0]) &
                                    (((letters | tail) & HIGH_BITS) == 0));
        out[row].words[0] = (head ^ case_bits(letters, first)) & kept;
        out[row].words[1] = (tail ^ case_bits(tail, first)) & kept;
        left_any |= ~kept;
    }
    for (uint32_t row = 0; left_any && row < self->rows; row++)
        if (out[row].size != texts[row].size && !column_is_null(&self->out, row) &&
            !change_any_case(self, row))
            call_fail(self, row);
}

ROW_KERNEL(substring)
{
    slice text = arg_text(self, 0, row);
    int64_t start = arg_int(self, 1, row) - 1;
    int64_t count = has_arg(self, 2) ? arg_int(self, 2, row) : INT64_MAX;
    if (count < 0)
        return error_set(self->err, SQLSTATE_BAD_SUBSTRING,
                         "negative substring length not allowed");
    count = MAX(count + MIN(start, 0), 0);
    if (self->out.type == BYTEA) {
        text = skip_bytes(text, MIN((size_t)MAX(start, 0), text.size));
        return put_slice(self, row, (slice){text.data, MIN((size_t)count, text.size)});
    }
    text = skip_bytes(text, utf8_offset(text, start));
    return put_slice(self, row, has_arg(self, 2) ? first_characters(text, count) : text);
}

/* A negative count is of the characters to leave out at the other end. */
ROW_KERNEL(left)
{
    slice text = arg_text(self, 0, row);
    int64_t count = arg_int(self, 1, row);
    return put_slice(
        self, row, first_characters(text, count < 0 ? (int64_t)utf8_length(text) + count : count));
}

ROW_KERNEL(right)
{
    slice text = arg_text(self, 0, row);
    int64_t count = arg_int(self, 1, row);
    int64_t skipped = count < 0 ? -count : (int64_t)utf8_length(text) - count;
    return put_slice(self, row, skip_bytes(text, utf8_offset(text, skipped)));
}

ROW_KERNEL(position)
{
    slice text = arg_text(self, 0, row);
    const char *found = bytes_find(text, arg_text(self, 1, row));
    return put_int(self, row, found ? utf8_length((slice){text.data, found - text.data}) + 1 : 0);
}

ROW_KERNEL(starts_with)
{
    slice text = arg_text(self, 0, row), prefix = arg_text(self, 1, row);
    return put_bool(self, row,
                    text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0);
}

/* No character's bytes occur inside another's, so a byte search tells whether a set has one. */
ROW_KERNEL(trim)
{
    slice text = arg_text(self, 0, row);
    slice set = has_arg(self, 1) ? arg_text(self, 1, row) : slice_of(" ");
    while (self->variant & AT_START && text.size > 0 && bytes_find(set, first_characters(text, 1)))
        text = skip_bytes(text, utf8_next(text, 0));
    while (self->variant & AT_END && text.size > 0) {
        size_t last = text.size - 1;
        while (last > 0 && utf8_continues(text.data[last]))
            last--;
        if (!bytes_find(set, skip_bytes(text, last)))
            break;
        text.size = last;
    }
    return put_slice(self, row, text);
}

/* Copies once, since the result can be no longer than the text. `to` has at most one byte. */
static inline bool replace_byte(call *self, uint32_t row, slice text, char from, slice to)
{
    char *result = NULL;
    size_t size = 0, copied = 0;
    for (size_t block = 0; block < text.size; block += SEARCH_BLOCK) {
        uint64_t places = places_of(from, text.data + block, text.size - block);
        for (; places; places &= places - 1) {
            size_t at = block + __builtin_ctzll(places);
            result = result ? result : arena_alloc(self->memory, text.size);
            memcpy(result + size, text.data + copied, at - copied);
            size += at - copied;
            if (to.size > 0)
                result[size++] = to.data[0];
            copied = at + 1;
        }
    }
    if (!result)
        return put_slice(self, row, text);
    memcpy(result + size, text.data + copied, text.size - copied);
    size += text.size - copied;
    if (!call_string_fits(self, size))
        return false;
    self->shared->string_bytes += size;
    return put_slice(self, row, (slice){result, size});
}

ROW_KERNEL(replace)
{
    slice text = arg_text(self, 0, row), from = arg_text(self, 1, row);
    if (from.size == 1 && arg_text(self, 2, row).size <= 1)
        return replace_byte(self, row, text, from.data[0], arg_text(self, 2, row));
    const char *found = from.size > 0 ? bytes_find(text, from) : NULL;
    if (!found)
        return put_slice(self, row, text);
    buffer *out = call_scratch(self);
    for (; found && out->size <= MAX_STRING_BYTES; found = bytes_find(text, from)) {
        buffer_append(out, text.data, found - text.data);
        append(out, arg_text(self, 2, row));
        text = skip_bytes(text, found - text.data + from.size);
    }
    append(out, text);
    return put_scratch(self, row);
}

/* Removes the first part and its delimiter, if there is a delimiter. */
static bool skip_part(slice *text, slice delimiter)
{
    const char *found = delimiter.size > 0 ? bytes_find(*text, delimiter) : NULL;
    if (found)
        *text = skip_bytes(*text, found - text->data + delimiter.size);
    return found != NULL;
}

/* For a text shorter than SEARCH_BLOCK, whose end counts as one more delimiter. */
static inline slice part_between_bytes(slice text, char delimiter, int64_t number)
{
    uint64_t ends = places_of(delimiter, text.data, text.size) | UINT64_C(1) << text.size;
    uint64_t starts = ends << 1 | 1;
    for (; number > 1 && ends; number--) {
        ends &= ends - 1;
        starts &= starts - 1;
    }
    if (!ends)
        return (slice){text.data, 0};
    size_t start = __builtin_ctzll(starts);
    return (slice){text.data + start, __builtin_ctzll(ends) - start};
}

/* Where a long string goes on past the part, a short part is cut from whole words. */
static inline void store_part(string *out, slice text, slice part)
{
    static const uint8_t masks[2 * STRING_INLINE] = {255, 255, 255, 255, 255, 255,
                                                     255, 255, 255, 255, 255, 255};
    if (part.size > STRING_INLINE || text.data + text.size - part.data < STRING_INLINE) {
        *out = string_borrow(part.data, part.size);
        return;
    }
    out->size = (uint32_t)part.size;
    for (size_t at = 0; at < STRING_INLINE; at += sizeof(uint32_t)) {
        uint32_t bytes, mask;
        memcpy(&bytes, part.data + at, sizeof bytes);
        memcpy(&mask, masks + STRING_INLINE - part.size + at, sizeof mask);
        bytes &= mask;
        memcpy(out->bytes + at, &bytes, sizeof bytes);
    }
}

ROW_KERNEL(split_anyhow)
{
    slice text = arg_text(self, 0, row), delimiter = arg_text(self, 1, row), rest = text;
    int64_t number = arg_int(self, 2, row);
    if (number == 0)
        return error_set(self->err, SQLSTATE_BAD_PARAMETER, "field position must not be zero");
    if (number < 0)
        for (number += 2; skip_part(&rest, delimiter);)
            number++;
    while (number > 1 && skip_part(&text, delimiter))
        number--;
    rest = text;
    if (skip_part(&rest, delimiter))
        text.size -= rest.size + delimiter.size;
    return put_slice(self, row, (slice){text.data, number == 1 ? text.size : 0});
}

/* With a constant number and a constant delimiter of one byte, most parts lie in the first block.
 */
VECTORISED static void split_part(call *self)
{
    const int64_t number = arg_int(self, 2, 0);
    if (self->args[1].mask || self->args[2].mask || arg_text(self, 1, 0).size != 1 || number < 1) {
        split_anyhow(self);
        return;
    }
    const char delimiter = arg_text(self, 1, 0).data[0];
    const string *texts = self->args[0].data.strings;
    string *restrict out = self->out.strings;
    for (uint32_t row = 0, rows = self->rows; row < rows; row++) {
        slice text = string_slice(&texts[row]);
        slice head = {text.data, MIN(text.size, SEARCH_BLOCK - 1)};
        slice part = part_between_bytes(head, delimiter, number);
        if (head.size < text.size && (!part.size || part.data + part.size == head.data + head.size))
            split_anyhow_row(self, row);
        else
            store_part(&out[row], text, part);
    }
}

/* A NULL delimiter parts every character. A part that equals the third argument is a null. */
ROW_KERNEL(split_to_array)
{
    if (arg_is_null(self, 0, row))
        return put_null(self, row);
    slice rest = arg_text(self, 0, row), delimiter = arg_text(self, 1, row);
    bool has_null = has_arg(self, 2) && !arg_is_null(self, 2, row);
    buffer *out = call_scratch(self);
    for (bool more = rest.size > 0; more && out->size <= MAX_STRING_BYTES;) {
        slice part = rest;
        if (arg_is_null(self, 1, row)) {
            part = first_characters(rest, 1);
            rest = skip_bytes(rest, part.size);
            more = rest.size > 0;
        } else {
            more = skip_part(&rest, delimiter);
            part.size -= more ? rest.size + delimiter.size : 0;
        }
        value item = {.as_string = string_borrow(part.data, part.size),
                      .is_null = has_null && slice_equal(part, arg_text(self, 2, row))};
        array_append(out, TEXT, &item);
    }
    return put_scratch(self, row);
}

static bool append_repeated(call *self, slice text, int64_t times, buffer *out)
{
    if (times > 0 && !call_string_fits(self, out->size + text.size * times))
        return false;
    for (; times > 0 && text.size > 0; times--)
        append(out, text);
    return true;
}

ROW_KERNEL(repeat)
{
    return append_repeated(self, arg_text(self, 0, row), arg_int(self, 1, row),
                           call_scratch(self)) &&
           put_scratch(self, row);
}

ROW_KERNEL(pad)
{
    int64_t length = arg_int(self, 1, row);
    slice text = first_characters(arg_text(self, 0, row), length);
    slice fill = has_arg(self, 2) ? arg_text(self, 2, row) : slice_of(" ");
    int64_t missing = length - (int64_t)utf8_length(text), fill_length = utf8_length(fill);
    if (missing <= 0 || fill_length == 0)
        return put_slice(self, row, text);
    buffer *out = call_scratch(self);
    if (self->variant == AT_END)
        append(out, text);
    if (!append_repeated(self, fill, missing / fill_length, out))
        return false;
    append(out, first_characters(fill, missing % fill_length));
    if (self->variant == AT_START)
        append(out, text);
    return put_scratch(self, row);
}

ROW_KERNEL(reverse)
{
    slice text = arg_text(self, 0, row);
    buffer *out = call_scratch(self);
    char *to = buffer_reserve(out, text.size);
    for (size_t at = 0, next; at < text.size; at = next) {
        next = utf8_next(text, at);
        memcpy(to + text.size - next, text.data + at, next - at);
    }
    out->size = text.size;
    return put_scratch(self, row);
}

/* clang-format off */
const function text_functions[] = {
    {"||", TEXT, {TEXT, TEXT}, .run = join_two},
    {"||", TEXT, {TEXT, ANY}, .run = join_two, .bind = bind_as_text},
    {"||", TEXT, {ANY, TEXT}, .run = join_two, .bind = bind_as_text},
    {"||", BYTEA, {BYTEA, BYTEA}, .run = join_two},
    {"string_to_array", TYPE_TEXT_ARRAY, {TEXT, TEXT, TEXT}, .run = split_to_array, .optional = 1,
     .sees_nulls = true},
    {"concat", TEXT, {ANY}, .run = join_all, .variadic = true, .sees_nulls = true},
    {"concat_ws", TEXT, {TEXT, ANY}, .run = join_all, .variant = 1, .variadic = true,
     .sees_nulls = true},
    {"length", INT4, {TEXT}, .run = count_characters},
    {"char_length", INT4, {TEXT}, .run = count_characters},
    {"character_length", INT4, {TEXT}, .run = count_characters},
    {"length", INT4, {BYTEA}, .run = count_bytes},
    {"octet_length", INT4, {TEXT}, .run = count_bytes},
    {"octet_length", INT4, {BYTEA}, .run = count_bytes},
    {"lower", TEXT, {TEXT}, .run = change_case, .variant = false},
    {"upper", TEXT, {TEXT}, .run = change_case, .variant = true},
    {"substring", TEXT, {TEXT, INT4, INT4}, .run = substring, .optional = 1},
    {"substring", BYTEA, {BYTEA, INT4, INT4}, .run = substring, .optional = 1},
    {"substr", TEXT, {TEXT, INT4, INT4}, .run = substring, .optional = 1},
    {"substr", BYTEA, {BYTEA, INT4, INT4}, .run = substring, .optional = 1},
    {"left", TEXT, {TEXT, INT4}, .run = left},
    {"right", TEXT, {TEXT, INT4}, .run = right},
    {"strpos", INT4, {TEXT, TEXT}, .run = position},
    {"position", INT4, {TEXT, TEXT}, .run = position},
    {"starts_with", BOOL, {TEXT, TEXT}, .run = starts_with},
    {"^@", BOOL, {TEXT, TEXT}, .run = starts_with},
    {"btrim", TEXT, {TEXT, TEXT}, .run = trim, .variant = AT_START | AT_END, .optional = 1},
    {"ltrim", TEXT, {TEXT, TEXT}, .run = trim, .variant = AT_START, .optional = 1},
    {"rtrim", TEXT, {TEXT, TEXT}, .run = trim, .variant = AT_END, .optional = 1},
    {"replace", TEXT, {TEXT, TEXT, TEXT}, .run = replace},
    {"split_part", TEXT, {TEXT, TEXT, INT4}, .run = split_part},
    {"repeat", TEXT, {TEXT, INT4}, .run = repeat},
    {"lpad", TEXT, {TEXT, INT4, TEXT}, .run = pad, .variant = AT_START, .optional = 1},
    {"rpad", TEXT, {TEXT, INT4, TEXT}, .run = pad, .variant = AT_END, .optional = 1},
    {"reverse", TEXT, {TEXT}, .run = reverse},
    {0},
};
/* clang-format on */
