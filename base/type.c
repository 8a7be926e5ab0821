#include "base/type.h"

#include <math.h>

#include "base/calendar.h"
#include "base/decimal.h"

/* PostgreSQL's ranges, in days since 1970. Its timestamps go 30 years further than 64 bits of
 * microseconds from our epoch do, so ours end with the last year that fits whole. */
#define FIRST_DAY INT64_C(-2440588)          /* 4714-11-24 BC */
#define LAST_DAY INT64_C(2145042905)         /* 5874897-12-31 */
#define TIMESTAMP_END_DAY INT64_C(106751982) /* 294247-01-01 */

#define AS_INT(least, greatest) LAYOUT_INT, sizeof(int64_t), least, greatest, TYPE_UNKNOWN
#define AS_TIMESTAMP AS_INT(DAY_US *FIRST_DAY, DAY_US *TIMESTAMP_END_DAY - 1)
#define AS_FLOAT LAYOUT_FLOAT, sizeof(double), 0, 0, TYPE_UNKNOWN
#define AS_OID AS_INT(0, UINT32_MAX)
#define AS_ARRAY(element) LAYOUT_STRING, sizeof(string), 0, 0, element
#define AS_STRING AS_ARRAY(TYPE_UNKNOWN)

const type_info type_table[TYPE_COUNT] = {
    [TYPE_UNKNOWN] = {"unknown", AS_STRING},
    [TYPE_BOOLEAN] = {"boolean", LAYOUT_BOOL, sizeof(uint8_t), 0, 0, TYPE_UNKNOWN},
    [TYPE_SMALLINT] = {"smallint", AS_INT(INT16_MIN, INT16_MAX)},
    [TYPE_INTEGER] = {"integer", AS_INT(INT32_MIN, INT32_MAX)},
    [TYPE_BIGINT] = {"bigint", AS_INT(INT64_MIN, INT64_MAX)},
    [TYPE_REAL] = {"real", AS_FLOAT},
    [TYPE_DOUBLE] = {"double precision", AS_FLOAT},
    [TYPE_NUMERIC] = {"numeric", LAYOUT_DECIMAL, sizeof(decimal), 0, 0, TYPE_UNKNOWN},
    [TYPE_TEXT] = {"text", AS_STRING},
    [TYPE_VARCHAR] = {"character varying", AS_STRING},
    [TYPE_BYTEA] = {"bytea", AS_STRING},
    [TYPE_UUID] = {"uuid", AS_STRING},
    [TYPE_DATE] = {"date", AS_INT(FIRST_DAY, LAST_DAY)},
    [TYPE_TIME] = {"time without time zone", AS_INT(0, DAY_US)},
    [TYPE_TIMESTAMP] = {"timestamp without time zone", AS_TIMESTAMP},
    [TYPE_TIMESTAMPTZ] = {"timestamp with time zone", AS_TIMESTAMP},
    [TYPE_INTERVAL] = {"interval", LAYOUT_INTERVAL, sizeof(interval), 0, 0, TYPE_UNKNOWN},
    [TYPE_JSONB] = {"jsonb", AS_STRING},
    [TYPE_OID] = {"oid", AS_OID},
    [TYPE_NAME] = {"name", AS_STRING},
    [TYPE_CHAR] = {"\"char\"", AS_STRING},
    [TYPE_BPCHAR] = {"character", AS_STRING},
    [TYPE_REGCLASS] = {"regclass", AS_OID},
    [TYPE_REGTYPE] = {"regtype", AS_OID},
    [TYPE_REGNAMESPACE] = {"regnamespace", AS_OID},
    [TYPE_REGPROC] = {"regproc", AS_OID},
    [TYPE_REGROLE] = {"regrole", AS_OID},
    [TYPE_INT2VECTOR] = {"int2vector", AS_ARRAY(TYPE_SMALLINT)},
    [TYPE_OIDVECTOR] = {"oidvector", AS_ARRAY(TYPE_OID)},
    [TYPE_BOOLEAN_ARRAY] = {"boolean[]", AS_ARRAY(TYPE_BOOLEAN)},
    [TYPE_SMALLINT_ARRAY] = {"smallint[]", AS_ARRAY(TYPE_SMALLINT)},
    [TYPE_INTEGER_ARRAY] = {"integer[]", AS_ARRAY(TYPE_INTEGER)},
    [TYPE_BIGINT_ARRAY] = {"bigint[]", AS_ARRAY(TYPE_BIGINT)},
    [TYPE_REAL_ARRAY] = {"real[]", AS_ARRAY(TYPE_REAL)},
    [TYPE_DOUBLE_ARRAY] = {"double precision[]", AS_ARRAY(TYPE_DOUBLE)},
    [TYPE_NUMERIC_ARRAY] = {"numeric[]", AS_ARRAY(TYPE_NUMERIC)},
    [TYPE_TEXT_ARRAY] = {"text[]", AS_ARRAY(TYPE_TEXT)},
    [TYPE_VARCHAR_ARRAY] = {"character varying[]", AS_ARRAY(TYPE_VARCHAR)},
    [TYPE_BYTEA_ARRAY] = {"bytea[]", AS_ARRAY(TYPE_BYTEA)},
    [TYPE_UUID_ARRAY] = {"uuid[]", AS_ARRAY(TYPE_UUID)},
    [TYPE_DATE_ARRAY] = {"date[]", AS_ARRAY(TYPE_DATE)},
    [TYPE_TIME_ARRAY] = {"time without time zone[]", AS_ARRAY(TYPE_TIME)},
    [TYPE_TIMESTAMP_ARRAY] = {"timestamp without time zone[]", AS_ARRAY(TYPE_TIMESTAMP)},
    [TYPE_TIMESTAMPTZ_ARRAY] = {"timestamp with time zone[]", AS_ARRAY(TYPE_TIMESTAMPTZ)},
    [TYPE_INTERVAL_ARRAY] = {"interval[]", AS_ARRAY(TYPE_INTERVAL)},
    [TYPE_JSONB_ARRAY] = {"jsonb[]", AS_ARRAY(TYPE_JSONB)},
    [TYPE_OID_ARRAY] = {"oid[]", AS_ARRAY(TYPE_OID)},
    [TYPE_NAME_ARRAY] = {"name[]", AS_ARRAY(TYPE_NAME)},
    [TYPE_CHAR_ARRAY] = {"\"char\"[]", AS_ARRAY(TYPE_CHAR)},
    [TYPE_BPCHAR_ARRAY] = {"character[]", AS_ARRAY(TYPE_BPCHAR)},
    [TYPE_REGCLASS_ARRAY] = {"regclass[]", AS_ARRAY(TYPE_REGCLASS)},
    [TYPE_REGTYPE_ARRAY] = {"regtype[]", AS_ARRAY(TYPE_REGTYPE)},
    [TYPE_REGNAMESPACE_ARRAY] = {"regnamespace[]", AS_ARRAY(TYPE_REGNAMESPACE)},
    [TYPE_REGPROC_ARRAY] = {"regproc[]", AS_ARRAY(TYPE_REGPROC)},
    [TYPE_REGROLE_ARRAY] = {"regrole[]", AS_ARRAY(TYPE_REGROLE)},
};

static const struct {
    const char *name;
    type_id id;
} aliases[] = {
    {"bool", TYPE_BOOLEAN},         {"int2", TYPE_SMALLINT},
    {"int", TYPE_INTEGER},          {"int4", TYPE_INTEGER},
    {"int8", TYPE_BIGINT},          {"float4", TYPE_REAL},
    {"float", TYPE_DOUBLE},         {"float8", TYPE_DOUBLE},
    {"double", TYPE_DOUBLE},        {"decimal", TYPE_NUMERIC},
    {"dec", TYPE_NUMERIC},          {"varchar", TYPE_VARCHAR},
    {"char varying", TYPE_VARCHAR}, {"time", TYPE_TIME},
    {"timestamp", TYPE_TIMESTAMP},  {"timestamptz", TYPE_TIMESTAMPTZ},
    {"bpchar", TYPE_BPCHAR},        {"char", TYPE_CHAR},
};

type_id type_array_of(type_id element)
{
    for (type_id each = TYPE_BOOLEAN_ARRAY; each < TYPE_COUNT; each++)
        if (type_element(each) == element)
            return each;
    return TYPE_UNKNOWN;
}

bool type_find(const char *name, type_id *id)
{
    for (type_id each = TYPE_BOOLEAN; each < TYPE_COUNT; each++) {
        if (strcmp(type_table[each].name, name) == 0) {
            *id = each;
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(aliases); i++) {
        if (strcmp(aliases[i].name, name) == 0) {
            *id = aliases[i].id;
            return true;
        }
    }
    return false;
}

const char *type_format(sql_type type, arena *memory)
{
    const char *name = type_table[type.id].name;
    if (type.precision > 0 && type_is_array(type.id)) {
        type.id = type_element(type.id);
        return arena_printf(memory, "%s[]", type_format(type, memory));
    }
    if (type.precision > 0 && type.id == TYPE_NUMERIC)
        return arena_printf(memory, "%s(%d,%d)", name, type.precision, type.scale);
    if (type.precision > 0 && type_is_text(type.id))
        return arena_printf(memory, "%s(%d)", name, type.precision);
    return name;
}

bool type_equal(sql_type a, sql_type b)
{
    return a.id == b.id && a.precision == b.precision && a.scale == b.scale;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

int string_compare(const string *a, const string *b)
{
    /* The first four bytes are at hand, and mostly decide. */
    int order = memcmp(a->bytes, b->bytes, 4);
    if (order == 0)
        order = memcmp(string_slice(a).data, string_slice(b).data, MIN(a->size, b->size));
    return order != 0 ? COMPARE(order, 0) : COMPARE(a->size, b->size);
}

static int float_compare(double a, double b)
{
    if (isnan(a) || isnan(b))
        return (isnan(a) != 0) - (isnan(b) != 0);
    return COMPARE(a, b);
}

int layout_compare(layout shape, const void *a, const void *b)
{
    switch (shape) {
    case LAYOUT_BOOL:
        return COMPARE(*(const uint8_t *)a, *(const uint8_t *)b);
    case LAYOUT_INT:
        return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
    case LAYOUT_FLOAT:
        return float_compare(*(const double *)a, *(const double *)b);
    case LAYOUT_DECIMAL:
        return decimal_compare(*(const decimal *)a, *(const decimal *)b);
    case LAYOUT_STRING:
        return string_compare(a, b);
    case LAYOUT_INTERVAL:
        return COMPARE(interval_length_us(*(const interval *)a),
                       interval_length_us(*(const interval *)b));
    }
    UNREACHABLE();
}

int value_compare(type_id id, const value *a, const value *b)
{
    return layout_compare(type_layout(id), a, b);
}
