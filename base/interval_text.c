#include <math.h>

#include "base/number_text.h"
#include "base/scan.h"
#include "base/time_text.h"

typedef struct {
    const char *names; /* each between spaces */
    int months, days;
    int64_t micros;
} unit;

enum { YEAR, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, MILLISECOND, MICROSECOND };

static const unit units[] = {
    [YEAR] = {" y yr yrs year years ", 12, 0, 0},
    [MONTH] = {" mon mons month months ", 1, 0, 0},
    [WEEK] = {" w week weeks ", 0, 7, 0},
    [DAY] = {" d day days ", 0, 1, 0},
    [HOUR] = {" h hr hrs hour hours ", 0, 0, HOUR_US},
    [MINUTE] = {" m min mins minute minutes ", 0, 0, MINUTE_US},
    [SECOND] = {" s sec secs second seconds ", 0, 0, SECOND_US},
    [MILLISECOND] = {" ms msec msecs msecond mseconds millisecond milliseconds ", 0, 0,
                     MILLISECOND_US},
    [MICROSECOND] = {" us usec usecs usecond useconds microsecond microseconds ", 0, 0, 1},
    {" dec decs decade decades ", 120, 0, 0},
    {" c cent century centuries ", 1200, 0, 0},
    {" mil mils millennium millennia ", 12000, 0, 0},
};

/* Wide enough that no sum of fields overflows. */
typedef struct {
    int128 months, days, micros;
    uint32_t units_seen;
    bool out_of_range;
} total;

typedef struct {
    int sign;
    int64_t whole;
    double fraction;
} amount;

static int find_unit(slice word)
{
    char key[20] = " ";
    if (word.size > sizeof key - 3)
        return -1;
    for (size_t i = 0; i < word.size; i++)
        key[i + 1] = (char)(word.data[i] | 0x20);
    key[word.size + 1] = ' ';
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strstr(units[i].names, key))
            return (int)i;
    return -1;
}

/* A fraction of a year stops at months; other fractions spill down, at 30 days a month. */
static bool add(total *self, amount count, int unit_at)
{
    if (unit_at < 0 || self->units_seen >> unit_at & 1)
        return false;
    self->units_seen |= 1U << unit_at;
    self->out_of_range |= count.whole == INT64_MAX;
    const unit *by = &units[unit_at];
    double days = count.fraction * (unit_at == MONTH ? 30 : by->days);
    double micros = count.fraction * (double)by->micros + (days - trunc(days)) * DAY_US;
    int64_t months = unit_at == MONTH ? 0 : llrint(count.fraction * by->months);
    self->months += count.sign * ((int128)count.whole * by->months + months);
    self->days += count.sign * ((int128)count.whole * by->days + (int64_t)days);
    self->micros += count.sign * ((int128)count.whole * by->micros + llrint(micros));
    return true;
}

static bool read_amount(scanner *in, amount *out)
{
    out->sign = scan_minus(in) ? -1 : 1;
    scan_while(in, is_space);
    if (!is_digit(scan_peek(in, scan_peek(in, 0) == '.')))
        return false;
    out->whole = digits_value(scan_while(in, is_digit));
    out->fraction = scan_fraction(in);
    return true;
}

/* A later field of H:M:S or Y-M, which takes the first one's sign. */
static bool read_field(total *self, scanner *in, int sign, int64_t most, amount *out)
{
    if (!is_digit(scan_peek(in, 0)) || !read_amount(in, out))
        return false;
    out->sign = sign;
    self->out_of_range |= out->whole > most;
    return true;
}

/* After the first colon of H:M, H:M:S or M:S.F. */
static bool read_clock(total *self, scanner *in, amount first)
{
    amount second, third = {.sign = 1};
    const char *start = in->at;
    if (first.fraction != 0 || !read_field(self, in, first.sign, 59, &second))
        return false;
    if (memchr(start, '.', (size_t)(in->at - start)))
        return add(self, third, HOUR) && add(self, first, MINUTE) && add(self, second, SECOND);
    if (scan_take(in, ':') && !read_field(self, in, first.sign, 60, &third))
        return false;
    return add(self, first, HOUR) && add(self, second, MINUTE) && add(self, third, SECOND);
}

static bool is_filler(char c)
{
    return is_space(c) || c == ',';
}

static bool read_quantity(total *self, scanner *in)
{
    amount count, month;
    if (!read_amount(in, &count))
        return false;
    if (scan_take(in, ':'))
        return read_clock(self, in, count);
    if (scan_take(in, '-'))
        return read_field(self, in, count.sign, 11, &month) && add(self, count, YEAR) &&
               add(self, month, MONTH);
    scan_while(in, is_space);
    if (is_letter(scan_peek(in, 0)))
        return add(self, count, find_unit(scan_while(in, is_letter)));
    if (scan_done(in))
        return add(self, count, SECOND);
    /* A number with no unit is the days before a time. */
    scanner ahead = *in;
    return read_amount(&ahead, &month) && scan_take(&ahead, ':') && add(self, count, DAY);
}

static bool read_verbose(total *self, scanner *in)
{
    scan_take(in, '@');
    for (scan_while(in, is_filler); !scan_done(in); scan_while(in, is_filler)) {
        if (slice_is_word((slice){in->at, (size_t)(in->end - in->at)}, "ago")) {
            self->months = -self->months;
            self->days = -self->days;
            self->micros = -self->micros;
            break;
        }
        if (!read_quantity(self, in))
            return false;
    }
    return self->units_seen != 0;
}

/* After the P of P1Y2M3DT4H5M6S or P0001-02-03T04:05:06. */
static bool read_iso(total *self, scanner *in)
{
    bool in_time = false;
    while (!scan_done(in)) {
        amount count, month, day;
        if (!in_time && scan_take(in, 'T')) {
            in_time = true;
            continue;
        }
        if (!read_amount(in, &count) || scan_done(in))
            return false;
        char mark = *in->at++;
        const char *marks = in_time ? "HMS" : "YMWD", *found = mark ? strchr(marks, mark) : NULL;
        bool ok = false;
        if (found)
            ok = add(self, count, (in_time ? HOUR : YEAR) + (int)(found - marks));
        else if (in_time && mark == ':')
            ok = read_clock(self, in, count);
        else if (!in_time && mark == '-')
            ok = read_amount(in, &month) && scan_take(in, '-') && read_amount(in, &day) &&
                 add(self, count, YEAR) && add(self, month, MONTH) && add(self, day, DAY);
        if (!ok)
            return false;
    }
    return self->units_seen != 0;
}

bool interval_parse(slice text, interval *out, error *err)
{
    scanner in = scan_start(text);
    total sum = {0};
    if (!(scan_take(&in, 'P') ? read_iso(&sum, &in) : read_verbose(&sum, &in)))
        return error_syntax(err, SQLSTATE_BAD_DATETIME, "interval", text);
    *out = (interval){(int64_t)sum.micros, (int32_t)sum.days, (int32_t)sum.months};
    if (sum.out_of_range || out->micros != sum.micros || out->days != sum.days ||
        out->months != sum.months)
        return error_quoting(err, "22015", "interval field value out of range: ", text, "");
    return true;
}

/* A positive field shows its sign only after a negative one. */
static void start_field(int64_t number, int64_t *previous, buffer *out)
{
    if (*previous != 0)
        buffer_append_char(out, ' ');
    if (*previous < 0 && number > 0)
        buffer_append_char(out, '+');
    *previous = number;
}

void interval_format(interval self, buffer *out)
{
    static const char *const names[] = {"year", "mon", "day"};
    int64_t fields[] = {self.months / 12, self.months % 12, self.days}, previous = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i] == 0)
            continue;
        start_field(fields[i], &previous, out);
        integer_format(fields[i], out);
        buffer_printf(out, " %s%s", names[i], fields[i] == 1 ? "" : "s");
    }
    if (self.micros == 0 && previous != 0)
        return;
    start_field(self.micros, &previous, out);
    if (self.micros < 0)
        buffer_append_char(out, '-');
    clock_format(self.micros < 0 ? -(uint64_t)self.micros : (uint64_t)self.micros, out);
}
