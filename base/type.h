/* SQL types, and how their values lie in memory. */
#pragma once

#include "base/buffer.h"

/* These numbers are stored and sent. */
typedef enum {
    TYPE_UNKNOWN = 0, /* a NULL or quoted literal that awaits a type; laid out as text */
    TYPE_BOOLEAN = 1,
    TYPE_SMALLINT = 2,
    TYPE_INTEGER = 3,
    TYPE_BIGINT = 4,
    TYPE_REAL = 5,
    TYPE_DOUBLE = 6,
    TYPE_NUMERIC = 7,
    TYPE_TEXT = 8,
    TYPE_VARCHAR = 9,
    TYPE_BYTEA = 10,
    TYPE_UUID = 11,
    TYPE_DATE = 12,        /* days since 1970-01-01 */
    TYPE_TIME = 13,        /* microseconds since midnight */
    TYPE_TIMESTAMP = 14,   /* microseconds since 1970-01-01 00:00 */
    TYPE_TIMESTAMPTZ = 15, /* the same, in UTC */
    TYPE_INTERVAL = 16,
    TYPE_JSONB = 17, /* its canonical text */
    /* The rest are for expressions, parameters and results: no stream or CTable holds them. */
    TYPE_OID = 18,
    TYPE_NAME = 19,     /* text of at most 63 bytes */
    TYPE_CHAR = 20,     /* "char": text of at most one byte */
    TYPE_BPCHAR = 21,   /* char(n): text that is padded with spaces */
    TYPE_REGCLASS = 22, /* this and the next four are oids that are written as names */
    TYPE_REGTYPE = 23,
    TYPE_REGNAMESPACE = 24,
    TYPE_REGPROC = 25,
    TYPE_REGROLE = 26,
    TYPE_INT2VECTOR = 27, /* from here on they are arrays; see array.h */
    TYPE_OIDVECTOR = 28,
    TYPE_BOOLEAN_ARRAY = 29,
    TYPE_SMALLINT_ARRAY = 30,
    TYPE_INTEGER_ARRAY = 31,
    TYPE_BIGINT_ARRAY = 32,
    TYPE_REAL_ARRAY = 33,
    TYPE_DOUBLE_ARRAY = 34,
    TYPE_NUMERIC_ARRAY = 35,
    TYPE_TEXT_ARRAY = 36,
    TYPE_VARCHAR_ARRAY = 37,
    TYPE_BYTEA_ARRAY = 38,
    TYPE_UUID_ARRAY = 39,
    TYPE_DATE_ARRAY = 40,
    TYPE_TIME_ARRAY = 41,
    TYPE_TIMESTAMP_ARRAY = 42,
    TYPE_TIMESTAMPTZ_ARRAY = 43,
    TYPE_INTERVAL_ARRAY = 44,
    TYPE_JSONB_ARRAY = 45,
    TYPE_OID_ARRAY = 46,
    TYPE_NAME_ARRAY = 47,
    TYPE_CHAR_ARRAY = 48,
    TYPE_BPCHAR_ARRAY = 49,
    TYPE_REGCLASS_ARRAY = 50,
    TYPE_REGTYPE_ARRAY = 51,
    TYPE_REGNAMESPACE_ARRAY = 52,
    TYPE_REGPROC_ARRAY = 53,
    TYPE_REGROLE_ARRAY = 54,
    TYPE_COUNT
} type_id;

typedef struct {
    type_id id;
    int32_t precision; /* numeric's digits or a text type's characters; 0 if not declared */
    int32_t scale;     /* numeric's, when it has a precision */
} sql_type;

#define TYPE(type) ((sql_type){.id = (type)})

/* Types share six layouts, so that one kernel serves several. */
typedef enum {
    LAYOUT_BOOL,     /* uint8_t, 0 or 1 */
    LAYOUT_INT,      /* int64_t: all integers, dates and times */
    LAYOUT_FLOAT,    /* double; a real is a double that a float can hold */
    LAYOUT_DECIMAL,  /* decimal */
    LAYOUT_STRING,   /* string: text, bytea, jsonb, arrays, and a uuid's 16 bytes */
    LAYOUT_INTERVAL, /* interval */
} layout;

/* `infinity` and `-infinity` for dates and timestamps. */
#define TIME_MAX INT64_MAX
#define TIME_MIN INT64_MIN

#define MILLISECOND_US INT64_C(1000)
#define SECOND_US INT64_C(1000000)
#define MINUTE_US (60 * SECOND_US)
#define HOUR_US (60 * MINUTE_US)
#define DAY_US (24 * HOUR_US)

__extension__ typedef __int128 int128 __attribute__((aligned(8)));

#define DECIMAL_DIGITS 38

typedef enum { DECIMAL_FINITE, DECIMAL_NAN, DECIMAL_INFINITY, DECIMAL_MINUS_INFINITY } decimal_kind;

/* coefficient / 10^scale. As in PostgreSQL each value has its own scale: 2.50 equals 2.5, and
 * prints as written. */
typedef struct {
    int128 coefficient; /* under 10^38 in magnitude */
    int32_t scale;      /* 0 or more */
    int32_t kind;       /* a decimal_kind */
} decimal;

typedef struct {
    int64_t micros;
    int32_t days;
    int32_t months;
} interval;

#define STRING_INLINE 12

/* Sixteen bytes. A short string lies inside, padded with zeros, so that it is copied, hashed and
 * compared as two words. A longer one keeps its first four bytes there and borrows the rest. */
typedef union {
    struct {
        uint32_t size;
        char bytes[STRING_INLINE];
    };
    struct {
        uint64_t head;
        const char *pointer;
    };
    uint64_t words[2];
} string;

static inline string string_borrow(const char *data, size_t size)
{
    string result = {.words = {0, 0}};
    result.size = (uint32_t)size;
    if (size > STRING_INLINE) {
        memcpy(result.bytes, data, 4);
        result.pointer = data;
    } else if (size > 0) {
        memcpy(result.bytes, data, size);
    }
    return result;
}

static inline string string_copy(const char *data, size_t size, arena *memory)
{
    return string_borrow(size > STRING_INLINE ? (char *)arena_copy(memory, data, size) : data,
                         size);
}

/* May point into *self. */
static inline slice string_slice(const string *self)
{
    slice result = {self->size > STRING_INLINE ? self->pointer : self->bytes, self->size};
    return result;
}

static inline bool string_equal(const string *a, const string *b)
{
    return a->words[0] == b->words[0] &&
           (a->words[1] == b->words[1] ||
            (a->size > STRING_INLINE && memcmp(a->pointer, b->pointer, a->size) == 0));
}

/* By bytes. */
int string_compare(const string *a, const string *b);

/* One value, for constants and for the edges of the system. Data in bulk is in columns. */
typedef struct {
    union {
        uint8_t as_bool;
        int64_t as_int;
        double as_float;
        decimal as_decimal;
        string as_string;
        interval as_interval;
    };
    bool is_null;
} value;

#define VALUE_NULL ((value){.is_null = true})

typedef struct {
    const char *name; /* as PostgreSQL's format_type() gives it */
    layout layout;
    uint32_t width;   /* bytes a value takes in a column */
    int64_t min, max; /* the finite range, for LAYOUT_INT */
    type_id element;  /* of an array or a vector; else TYPE_UNKNOWN */
} type_info;

extern const type_info type_table[TYPE_COUNT];

static inline layout type_layout(type_id id)
{
    return type_table[id].layout;
}

static inline size_t type_width(type_id id)
{
    return type_table[id].width;
}

static inline type_id type_element(type_id id)
{
    return type_table[id].element;
}

/* Vectors are arrays too. Their subscripts start at 0, and their text has no braces. */
static inline bool type_is_array(type_id id)
{
    return type_element(id) != TYPE_UNKNOWN;
}

static inline bool type_is_vector(type_id id)
{
    return id == TYPE_INT2VECTOR || id == TYPE_OIDVECTOR;
}

static inline bool type_is_object_reference(type_id id)
{
    return id >= TYPE_REGCLASS && id <= TYPE_REGROLE;
}

/* Whether its values are UTF-8 that stands for itself. */
static inline bool type_is_text(type_id id)
{
    return id == TYPE_TEXT || id == TYPE_VARCHAR || (id >= TYPE_NAME && id <= TYPE_BPCHAR);
}

/* Whether a column of a stream or CTable may have it. */
static inline bool type_is_storable(type_id id)
{
    return id <= TYPE_JSONB;
}

/* TYPE_UNKNOWN if there is none, as for an array. */
type_id type_array_of(type_id element);

/* Finds a type by any of its lower-case names: "int4", "timestamp with time zone". */
bool type_find(const char *name, type_id *id);
/* With its modifiers: "numeric(12,4)". */
const char *type_format(sql_type type, arena *memory);
bool type_equal(sql_type a, sql_type b);

/* PostgreSQL's order for values that are not NULL: NaN is greatest and equals itself. */
int value_compare(type_id id, const value *a, const value *b);
/* The same for two values as they lie in columns. */
int layout_compare(layout shape, const void *a, const void *b);
