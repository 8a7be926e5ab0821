#include "base/pg_types.h"

#define VARIES (-1)
/* A modifier counts the four bytes of a stored value's length. */
#define MODIFIER_OFFSET 4

static const pg_type pg_types[TYPE_COUNT] = {
    [TYPE_UNKNOWN] = {705, 0, "unknown", -2, 'X'},
    [TYPE_BOOLEAN] = {16, 1000, "bool", 1, 'B'},
    [TYPE_SMALLINT] = {21, 1005, "int2", 2, 'N'},
    [TYPE_INTEGER] = {23, 1007, "int4", 4, 'N'},
    [TYPE_BIGINT] = {20, 1016, "int8", 8, 'N'},
    [TYPE_REAL] = {700, 1021, "float4", 4, 'N'},
    [TYPE_DOUBLE] = {701, 1022, "float8", 8, 'N'},
    [TYPE_NUMERIC] = {1700, 1231, "numeric", VARIES, 'N'},
    [TYPE_TEXT] = {25, 1009, "text", VARIES, 'S'},
    [TYPE_VARCHAR] = {1043, 1015, "varchar", VARIES, 'S'},
    [TYPE_BYTEA] = {17, 1001, "bytea", VARIES, 'U'},
    [TYPE_UUID] = {2950, 2951, "uuid", 16, 'U'},
    [TYPE_DATE] = {1082, 1182, "date", 4, 'D'},
    [TYPE_TIME] = {1083, 1183, "time", 8, 'D'},
    [TYPE_TIMESTAMP] = {1114, 1115, "timestamp", 8, 'D'},
    [TYPE_TIMESTAMPTZ] = {1184, 1185, "timestamptz", 8, 'D'},
    [TYPE_INTERVAL] = {1186, 1187, "interval", 16, 'T'},
    [TYPE_JSONB] = {3802, 3807, "jsonb", VARIES, 'U'},
    [TYPE_OID] = {26, 1028, "oid", 4, 'N'},
    [TYPE_NAME] = {19, 1003, "name", 64, 'S'},
    [TYPE_CHAR] = {18, 1002, "char", 1, 'Z'},
    [TYPE_BPCHAR] = {1042, 1014, "bpchar", VARIES, 'S'},
    [TYPE_REGCLASS] = {2205, 2210, "regclass", 4, 'N'},
    [TYPE_REGTYPE] = {2206, 2211, "regtype", 4, 'N'},
    [TYPE_REGNAMESPACE] = {4089, 4090, "regnamespace", 4, 'N'},
    [TYPE_REGPROC] = {24, 1008, "regproc", 4, 'N'},
    [TYPE_REGROLE] = {4096, 4097, "regrole", 4, 'N'},
    [TYPE_INT2VECTOR] = {22, 0, "int2vector", VARIES, 'A'},
    [TYPE_OIDVECTOR] = {30, 0, "oidvector", VARIES, 'A'},
    [TYPE_BOOLEAN_ARRAY] = {1000, 0, "_bool", VARIES, 'A'},
    [TYPE_SMALLINT_ARRAY] = {1005, 0, "_int2", VARIES, 'A'},
    [TYPE_INTEGER_ARRAY] = {1007, 0, "_int4", VARIES, 'A'},
    [TYPE_BIGINT_ARRAY] = {1016, 0, "_int8", VARIES, 'A'},
    [TYPE_REAL_ARRAY] = {1021, 0, "_float4", VARIES, 'A'},
    [TYPE_DOUBLE_ARRAY] = {1022, 0, "_float8", VARIES, 'A'},
    [TYPE_NUMERIC_ARRAY] = {1231, 0, "_numeric", VARIES, 'A'},
    [TYPE_TEXT_ARRAY] = {1009, 0, "_text", VARIES, 'A'},
    [TYPE_VARCHAR_ARRAY] = {1015, 0, "_varchar", VARIES, 'A'},
    [TYPE_BYTEA_ARRAY] = {1001, 0, "_bytea", VARIES, 'A'},
    [TYPE_UUID_ARRAY] = {2951, 0, "_uuid", VARIES, 'A'},
    [TYPE_DATE_ARRAY] = {1182, 0, "_date", VARIES, 'A'},
    [TYPE_TIME_ARRAY] = {1183, 0, "_time", VARIES, 'A'},
    [TYPE_TIMESTAMP_ARRAY] = {1115, 0, "_timestamp", VARIES, 'A'},
    [TYPE_TIMESTAMPTZ_ARRAY] = {1185, 0, "_timestamptz", VARIES, 'A'},
    [TYPE_INTERVAL_ARRAY] = {1187, 0, "_interval", VARIES, 'A'},
    [TYPE_JSONB_ARRAY] = {3807, 0, "_jsonb", VARIES, 'A'},
    [TYPE_OID_ARRAY] = {1028, 0, "_oid", VARIES, 'A'},
    [TYPE_NAME_ARRAY] = {1003, 0, "_name", VARIES, 'A'},
    [TYPE_CHAR_ARRAY] = {1002, 0, "_char", VARIES, 'A'},
    [TYPE_BPCHAR_ARRAY] = {1014, 0, "_bpchar", VARIES, 'A'},
    [TYPE_REGCLASS_ARRAY] = {2210, 0, "_regclass", VARIES, 'A'},
    [TYPE_REGTYPE_ARRAY] = {2211, 0, "_regtype", VARIES, 'A'},
    [TYPE_REGNAMESPACE_ARRAY] = {4090, 0, "_regnamespace", VARIES, 'A'},
    [TYPE_REGPROC_ARRAY] = {1008, 0, "_regproc", VARIES, 'A'},
    [TYPE_REGROLE_ARRAY] = {4097, 0, "_regrole", VARIES, 'A'},
};

static const struct {
    uint32_t oid;
    type_id id;
} stand_ins[] = {
    {114 /* json */, TYPE_JSONB},
    {199 /* json[] */, TYPE_JSONB_ARRAY},
};

const pg_type *pg_type_of(type_id id)
{
    ASSERT(pg_types[id].oid != 0);
    return &pg_types[id];
}

bool pg_type_find(uint32_t oid, type_id *id)
{
    for (type_id each = TYPE_UNKNOWN; each < TYPE_COUNT; each++) {
        if (pg_types[each].oid == oid) {
            *id = each;
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(stand_ins); i++) {
        if (stand_ins[i].oid == oid) {
            *id = stand_ins[i].id;
            return true;
        }
    }
    return false;
}

/* An array has the modifier of its elements. */
static type_id scalar_of(type_id id)
{
    return type_is_array(id) ? type_element(id) : id;
}

/* A numeric's has the precision in its upper half, and the scale in 11 bits with a sign. */
int32_t pg_type_modifier(sql_type type)
{
    if (type.precision > 0 && scalar_of(type.id) == TYPE_NUMERIC)
        return (type.precision << 16 | (type.scale & 0x7ff)) + MODIFIER_OFFSET;
    if (type.precision > 0 && type_is_text(scalar_of(type.id)))
        return type.precision + MODIFIER_OFFSET;
    return -1;
}

sql_type pg_type_modified(type_id id, int32_t modifier)
{
    if (modifier < MODIFIER_OFFSET)
        return TYPE(id);
    const int32_t bits = modifier - MODIFIER_OFFSET;
    if (scalar_of(id) == TYPE_NUMERIC)
        return (sql_type){
            .id = id, .precision = bits >> 16, .scale = (bits & 0x3ff) - (bits & 0x400)};
    return (sql_type){.id = id, .precision = type_is_text(scalar_of(id)) ? bits : 0};
}
