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
};

static const struct {
    uint32_t oid;
    type_id id;
} stand_ins[] = {
    {114 /* json */, TYPE_JSONB},
    {1042 /* bpchar */, TYPE_TEXT},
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

/* A numeric's has the precision in its upper half, and the scale in 11 bits with a sign. */
int32_t pg_type_modifier(sql_type type)
{
    if (type.precision > 0 && type.id == TYPE_NUMERIC)
        return (type.precision << 16 | (type.scale & 0x7ff)) + MODIFIER_OFFSET;
    if (type.precision > 0 && type.id == TYPE_VARCHAR)
        return type.precision + MODIFIER_OFFSET;
    return -1;
}

sql_type pg_type_modified(type_id id, int32_t modifier)
{
    if (modifier < MODIFIER_OFFSET)
        return TYPE(id);
    const int32_t bits = modifier - MODIFIER_OFFSET;
    if (id == TYPE_NUMERIC)
        return (sql_type){
            .id = id, .precision = bits >> 16, .scale = (bits & 0x3ff) - (bits & 0x400)};
    return (sql_type){.id = id, .precision = id == TYPE_VARCHAR ? bits : 0};
}
