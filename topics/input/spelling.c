#include "topics/input/spelling.h"

#include "base/scan.h"

#define NO_BREAK_SPACE "\u00a0"
#define NARROW_SPACE "\u202f"
#define MINUS_SIGN "\u2212"

/* These group digits under either decimal mark: spaces of four kinds, and Swiss apostrophes. */
static const char *const group_marks[] = {" ", NO_BREAK_SPACE, NARROW_SPACE, "\u2009",
                                          "'", "\u2019"};

static bool take_text(scanner *in, const char *text)
{
    const size_t size = strlen(text);
    const bool found = (size_t)(in->end - in->at) >= size && memcmp(in->at, text, size) == 0;
    in->at += found ? size : 0;
    return found;
}

static void skip_spaces(scanner *in)
{
    do
        scan_while(in, is_space);
    while (take_text(in, NO_BREAK_SPACE));
}

static char *put(char *to, slice text)
{
    return text.size > 0 ? mempcpy(to, text.data, text.size) : to;
}

/* The mark that stands next, if a digit follows it; else NULL. */
static const char *find_group_mark(scanner in, decimal_mark mark)
{
    const char *found = mark == DECIMAL_MARK_POINT ? "," : ".";
    for (size_t i = 0; !take_text(&in, found); found = group_marks[i++])
        if (i == COUNT_OF(group_marks))
            return NULL;
    return is_digit(scan_peek(&in, 0)) ? found : NULL;
}

/* Groups have three digits, or in India two, but for the last. NULL if they do not. */
static char *read_whole(scanner *in, decimal_mark mark, char *to)
{
    const slice head = scan_while(in, is_digit);
    const char *between = find_group_mark(*in, mark);
    to = put(to, head);
    if (!between)
        return to;
    size_t inner_size = 0, last_size = 0;
    while (find_group_mark(*in, mark) == between && take_text(in, between)) {
        if (inner_size && last_size != inner_size)
            return NULL;
        inner_size = last_size;
        const slice group = scan_while(in, is_digit);
        last_size = group.size;
        to = put(to, group);
    }
    const bool is_indian = inner_size == 2 && *between == ',';
    const bool is_sound = head.size > 0 && head.size <= (is_indian ? 2 : 3) && *head.data != '0' &&
                          last_size == 3 && (inner_size == 0 || inner_size == 3 || is_indian);
    return is_sound ? to : NULL;
}

/* Also as accounts have it: (12.50) and 12.50-. */
static bool take_minus(scanner *in)
{
    const size_t size = (size_t)(in->end - in->at);
    if (size > 2 && *in->at == '(' && in->end[-1] == ')') {
        *in = (scanner){in->at + 1, in->end - 1};
        return true;
    }
    if (size > 1 && is_digit(*in->at) && in->end[-1] == '-') {
        in->end--;
        return true;
    }
    return take_text(in, MINUS_SIGN) || scan_minus(in);
}

bool spelling_of_number(slice text, decimal_mark mark, arena *memory, slice *plain)
{
    scanner in = scan_start(text);
    char *start = arena_alloc(memory, text.size + 1), *to = start;
    skip_spaces(&in);
    if (take_minus(&in))
        *to++ = '-';
    const char *first_digit = in.at, *first_written = to;
    if (!(to = read_whole(&in, mark, to)))
        return false;
    const bool is_grouped = in.at - first_digit > to - first_written;
    if (scan_take(&in, mark == DECIMAL_MARK_POINT ? '.' : ',')) {
        *to++ = '.';
        to = put(to, scan_while(&in, is_digit));
        if (mark == DECIMAL_MARK_COMMA && to[-1] == '.')
            return false;
    }
    const char *exponent = in.at;
    if (!is_grouped && (scan_take(&in, 'e') || scan_take(&in, 'E'))) {
        scan_minus(&in);
        scan_while(&in, is_digit);
        to = put(to, (slice){exponent, (size_t)(in.at - exponent)});
    }
    skip_spaces(&in);
    *plain = (slice){start, (size_t)(to - start)};
    numeral ignored;
    return scan_done(&in) && numeral_parse(*plain, &ignored);
}

static bool is_comma_after_seconds(slice text, const char *at)
{
    return *at == ',' && at - text.data >= 6 && at[-3] == ':' && at[-6] == ':' &&
           at + 1 < text.data + text.size && is_digit(at[1]);
}

slice spelling_of_time(slice text, arena *memory)
{
    size_t plain = 0;
    while (plain < text.size && text.data[plain] != ',' && !(text.data[plain] & 0x80))
        plain++;
    if (plain == text.size)
        return text;
    char *start = arena_alloc(memory, text.size), *to = start;
    for (scanner in = {text.data, text.data + text.size}; !scan_done(&in);) {
        if (take_text(&in, NO_BREAK_SPACE) || take_text(&in, NARROW_SPACE)) {
            *to++ = ' ';
        } else {
            *to++ = is_comma_after_seconds(text, in.at) ? '.' : *in.at;
            in.at++;
        }
    }
    return slice_trim((slice){start, (size_t)(to - start)});
}

static bool is_between_numbers(char c)
{
    return c == '/' || c == '-' || c == '.' || c == ' ';
}

readings spelling_of_date(slice text)
{
    scanner in = scan_start(text);
    slice numbers[3];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        numbers[i] = scan_while(&in, is_digit);
        scan_while(&in, is_between_numbers);
    }
    if (numbers[0].size > 2 || numbers[1].size > 2 || numbers[2].size != 4)
        return 0;
    return (digits_value(numbers[0]) <= 12 ? DATE_ORDER_MDY : 0) |
           (digits_value(numbers[1]) <= 12 ? DATE_ORDER_DMY : 0);
}

bool numeral_to_integer(const numeral *number, int shift, int64_t *out, bool *exact)
{
    int64_t count = (int64_t)(number->whole.size + number->fraction.size);
    int64_t point = (int64_t)number->whole.size + number->exponent + shift;
    *out = 0;
    *exact = true;
    for (int64_t at = 0; at < count || (at < point && *out != 0); at++) {
        int digit = numeral_digit(number, (size_t)at) - '0';
        if (at >= point)
            *exact &= digit == 0;
        else if (__builtin_mul_overflow(*out, 10, out) ||
                 __builtin_add_overflow(*out, number->negative ? -digit : digit, out))
            return false;
    }
    return true;
}
