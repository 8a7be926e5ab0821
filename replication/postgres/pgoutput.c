#include "replication/postgres/pgoutput.h"

#include <xxhash.h>

#include "base/schema.h"

/* Once something is wrong it yields zeros, so that a message is judged once, at its end. */
typedef struct {
    const uint8_t *at, *end;
    bool is_bad;
} reader;

static size_t bytes_left(const reader *in)
{
    return (size_t)(in->end - in->at);
}

static bool require(reader *in, bool condition)
{
    if (!condition) {
        in->is_bad = true;
        in->at = in->end;
    }
    return condition;
}

static inline uint64_t read_number(reader *in, size_t bytes)
{
    uint64_t number = 0;
    if (require(in, bytes_left(in) >= bytes))
        for (size_t i = 0; i < bytes; i++)
            number = number << 8 | *in->at++;
    return number;
}

static int64_t read_time(reader *in)
{
    return (int64_t)(read_number(in, 8) + PG_EPOCH_US);
}

static slice read_string(reader *in)
{
    const slice text = {(const char *)in->at, strnlen((const char *)in->at, bytes_left(in))};
    if (require(in, text.size < bytes_left(in)))
        in->at += text.size + 1;
    return text;
}

static void read_tuple(reader *in, pg_tuple *out)
{
    const size_t count = read_number(in, 2);
    out->count = 0;
    if (!require(in, count <= MAX_COLUMNS))
        return;
    if (count > out->capacity)
        VECTOR_RESERVE(*out, count);
    for (; out->count < count; out->count++) {
        const pg_cell_kind kind = (pg_cell_kind)read_number(in, 1);
        const uint32_t size = kind == CELL_TEXT ? (uint32_t)read_number(in, 4) : 0;
        if (!require(in, size <= bytes_left(in) &&
                             (kind == CELL_TEXT || kind == CELL_NULL || kind == CELL_UNCHANGED)))
            return;
        out->items[out->count] = (pg_cell){(const char *)in->at, size, kind};
        in->at += size;
    }
}

static void read_change(reader *in, pgoutput_kind kind, pgoutput_message *out)
{
    out->kind = kind;
    out->table_oid = (uint32_t)read_number(in, 4);
    uint64_t mark = read_number(in, 1);
    out->has_old = kind != PGOUTPUT_INSERT && (mark == 'K' || mark == 'O');
    if (out->has_old)
        read_tuple(in, &out->old_row);
    if (kind == PGOUTPUT_DELETE) {
        require(in, out->has_old);
        return;
    }
    if (out->has_old)
        mark = read_number(in, 1);
    require(in, mark == 'N');
    read_tuple(in, &out->new_row);
}

static void read_relation(reader *in, pgoutput_message *out)
{
    out->kind = PGOUTPUT_RELATION;
    out->table_oid = (uint32_t)read_number(in, 4);
    read_string(in);    /* schema */
    read_string(in);    /* name */
    read_number(in, 1); /* kind of replica identity */
    const size_t count = read_number(in, 2);
    require(in, count <= MAX_COLUMNS);
    for (out->columns.count = 0; out->columns.count < count && !in->is_bad;) {
        const bool is_identity = read_number(in, 1) & 1;
        const slice name = read_string(in);
        const uint32_t type_oid = (uint32_t)read_number(in, 4);
        read_number(in, 4); /* type modifier */
        VECTOR_PUSH(out->columns,
                    (pg_sent_column){XXH3_64bits(name.data, name.size), type_oid, is_identity});
    }
}

static void read_truncate(reader *in, pgoutput_message *out)
{
    out->kind = PGOUTPUT_TRUNCATE;
    const size_t count = read_number(in, 4);
    read_number(in, 1); /* CASCADE and RESTART IDENTITY */
    require(in, count <= bytes_left(in) / 4);
    for (out->truncated.count = 0; out->truncated.count < count && !in->is_bad;)
        VECTOR_PUSH(out->truncated, (uint32_t)read_number(in, 4));
}

static void read_logical(reader *in, uint8_t tag, pgoutput_message *out)
{
    out->kind = PGOUTPUT_OTHER;
    switch (tag) {
    case 'B':
        out->kind = PGOUTPUT_BEGIN;
        out->lsn = read_number(in, 8);
        out->commit_time_us = read_time(in);
        read_number(in, 4); /* transaction id */
        break;
    case 'C':
        out->kind = PGOUTPUT_COMMIT;
        read_number(in, 1); /* flags */
        read_number(in, 8); /* as in BEGIN */
        out->lsn = read_number(in, 8);
        out->commit_time_us = read_time(in);
        break;
    case 'I':
    case 'U':
    case 'D':
        read_change(in,
                    tag == 'I'   ? PGOUTPUT_INSERT
                    : tag == 'U' ? PGOUTPUT_UPDATE
                                 : PGOUTPUT_DELETE,
                    out);
        break;
    case 'R':
        read_relation(in, out);
        break;
    case 'T':
        read_truncate(in, out);
        break;
    case 'O':
        read_number(in, 8);
        read_string(in);
        break;
    case 'Y':
        read_number(in, 4);
        read_string(in);
        read_string(in);
        break;
    default:
        require(in, false);
    }
}

bool pgoutput_parse(slice bytes, pgoutput_message *out, error *err)
{
    if (bytes.size == 0)
        return error_set(err, SQLSTATE_PROTOCOL, "PostgreSQL sent an empty replication message");
    reader in = {(const uint8_t *)bytes.data, (const uint8_t *)bytes.data + bytes.size, false};
    uint8_t tag = (uint8_t)read_number(&in, 1);
    if (tag == 'k') {
        out->kind = PGOUTPUT_KEEPALIVE;
        out->lsn = read_number(&in, 8);
        out->sent_us = read_time(&in);
        out->wants_reply = read_number(&in, 1) != 0;
    } else if (require(&in, tag == 'w' && bytes_left(&in) > 24)) {
        in.at += 16; /* two positions, which for logical replication say nothing new */
        out->sent_us = read_time(&in);
        tag = (uint8_t)read_number(&in, 1);
        read_logical(&in, tag, out);
    }
    if (in.is_bad || in.at != in.end)
        return error_set(err, SQLSTATE_PROTOCOL,
                         "PostgreSQL sent a malformed replication message (type 0x%02x, %zu bytes)",
                         tag, bytes.size);
    return true;
}

void pgoutput_message_free(pgoutput_message *self)
{
    VECTOR_FREE(self->columns);
    VECTOR_FREE(self->old_row);
    VECTOR_FREE(self->new_row);
    VECTOR_FREE(self->truncated);
}

pg_lsn pg_lsn_parse(const char *text)
{
    char *end;
    const uint64_t high = strtoull(text, &end, 16);
    if (*end != '/')
        return 0;
    const uint64_t low = strtoull(end + 1, &end, 16);
    return *end || high >> 32 || low >> 32 ? 0 : high << 32 | low;
}
