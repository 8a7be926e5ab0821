/* All that a PostgreSQL client may send, to a real agent. What comes back is whole messages. */
#include "agent/gateway/postgres/conversation.h"
#include "tests/support/fuzz/fuzz.h"
#include "tests/support/fuzz/stage.h"

/* An input is messages, each a type, a two-byte size and a body, so that mutations seldom break the
 * framing. After type RAW the body goes as it is. A first byte of 0 leaves out the start-up. */
enum { RAW = 0, HEAD_BYTES = 3 };

#define STARTUP FUZZ_BYTES("\0\0\0\x21\0\3\0\0user\0u\0options\0-c a.b=c\0\0")

typedef struct {
    char type;
    slice body;
} message;

#define M(type, body)                                                                              \
    {                                                                                              \
        type,                                                                                      \
        {                                                                                          \
            body, sizeof(body) - 1                                                                 \
        }                                                                                          \
    }
#define QUERY(sql) M('Q', sql "\0")
#define PARSE(name, sql) M('P', name "\0" sql "\0\0\0")
#define RUN M('D', "P\0"), M('E', "\0\0\0\0\0"), M('S', "")
#define BIND_TEXT(name) M('B', "\0" name "\0\0\0\0\1\0\0\0\0011\0\0")

static const message seeds[][12] = {
    {QUERY(
        "SELECT * FROM t JOIN far USING (k); SHOW ALL; SET TIME ZONE 'Asia/Tokyo'; SELECT now()")},
    {QUERY("BEGIN; UPDATE t SET n = n + 1 RETURNING *; SAVEPOINT a; DELETE FROM t WHERE k = 1;"
           "ROLLBACK TO a; UPSERT INTO h VALUES (1, 2); SELECT * FROM h, t; COMMIT")},
    {QUERY("BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT * FROM s SINCE START; FETCH 1 c; COMMIT"),
     M('D', "Pc\0"), QUERY("MOVE 0 IN c; CLOSE ALL; DISCARD ALL")},
    {QUERY(
        "PREPARE p(int[]) AS SELECT * FROM t WHERE k = ANY($1); EXECUTE p('{1}'); DEALLOCATE p")},
    {QUERY("SELECT relname, format_type(atttypid, atttypmod) FROM pg_class c JOIN pg_attribute "
           "ON attrelid = c.oid WHERE c.oid = 't'::regclass")},
    {PARSE("q", "SELECT note FROM t WHERE k = $1"), M('D', "Sq\0"), M('H', ""), BIND_TEXT("q"), RUN,
     BIND_TEXT("q"), RUN, M('C', "Sq\0")},
    {M('P', "\0INSERT INTO far VALUES ($1)\0\0\1\0\0\0\x17"),
     M('B', "\0\0\0\1\0\1\0\1\0\0\0\4\0\0\0\7\0\1\0\1"), RUN},
    {QUERY("BEGIN"), PARSE("", "SELECT * FROM t"), M('B', "p\0\0\0\0\0\0\0\1\0\1"),
     M('E', "p\0\0\0\0\1"), M('S', ""), M('E', "p\0\0\0\0\1"), M('S', ""), M('X', "")},
    {QUERY("COPY t FROM STDIN (FORMAT csv, HEADER)"), M('d', "k,note,n\n3,a"), M('d', ",1\n"),
     M('c', ""), QUERY("COPY t TO STDOUT BINARY"), QUERY("COPY s FROM STDIN"), M('f', "no\0")},
    {QUERY("COPY far FROM STDIN BINARY"),
     M('d', "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0\0\1\0\0\0\4\0\0\0\1\xff\xff"), M('c', ""),
     QUERY("COPY (SELECT * FROM v EMIT CHANGES) TO STDOUT")},
    {PARSE("q", "CALL p($1, NULL)"), M('D', "Sq\0"), BIND_TEXT("q"), RUN,
     QUERY("BEGIN; CALL p(2); SAVEPOINT a; CALL p(a => 1); ROLLBACK TO a; COMMIT")},
    {QUERY("DO $$ DECLARE r record; BEGIN FOR r IN SELECT * FROM t LOOP INSERT INTO t VALUES (r.k);"
           "END LOOP; EXCEPTION WHEN OTHERS THEN RAISE WARNING '%', SQLERRM; END $$"),
     QUERY("DO $$ BEGIN WHILE true LOOP END LOOP; END $$")},
    {QUERY("CREATE TRIGGER a ON w FOR EACH SLIDE UPSERT INTO h SELECT k, 1 FROM w"),
     QUERY("CREATE TRIGGER b ON t FOR EACH ROW DO $$ BEGIN ASSERT NEW.n < 4, TG_OP; END $$"),
     QUERY("CREATE DATAFLOW f (TRANSACTION (g, b))"), QUERY("INSERT INTO s VALUES (1, now())"),
     QUERY("FLUSH")},
    {QUERY("CREATE TRIGGER m ON s FOR EACH BATCH UPSERT INTO far SELECT max(k) FROM s"),
     QUERY("SHOW TRIGGERS; SHOW CREATE w; EXPLAIN CALL p(1); SELECT * FROM pg_trigger"),
     QUERY("DROP CTABLE t CASCADE")},
};

static void append_message(buffer *out, message each)
{
    const char head[HEAD_BYTES] = {each.type, (char)(each.body.size >> 8), (char)each.body.size};
    buffer_append(out, head, sizeof head);
    buffer_append(out, each.body.data, each.body.size);
}

void fuzz_make_seeds(arena *memory)
{
    buffer seed = {0};
    for (size_t at = 0; at < COUNT_OF(seeds); at++, seed.size = 0) {
        for (const message *each = seeds[at]; each->type; each++)
            append_message(&seed, *each);
        fuzz_seed_choice(1, buffer_slice(&seed));
    }
    append_message(&seed, (message)M(RAW, "\0\0\0\x08\x04\xd2\x16\x2f"));
    append_message(&seed, (message){RAW, STARTUP});
    fuzz_seed_choice(0, buffer_slice(&seed));
    buffer_free(&seed);
}

static void frame_messages(slice input, buffer *out)
{
    while (input.size >= HEAD_BYTES) {
        const size_t claimed = (size_t)(uint8_t)input.data[1] << 8 | (uint8_t)input.data[2];
        const size_t size = MIN(claimed, input.size - HEAD_BYTES);
        if (input.data[0] != RAW) {
            const uint32_t length = htobe32((uint32_t)(size + sizeof length));
            buffer_append_char(out, input.data[0]);
            buffer_append(out, &length, sizeof length);
        }
        buffer_append(out, input.data + HEAD_BYTES, size);
        input = (slice){input.data + HEAD_BYTES + size, input.size - HEAD_BYTES - size};
    }
}

static void check_framing(slice output)
{
    uint32_t length;
    for (size_t at = 0; at < output.size; at += 1 + be32toh(length)) {
        ASSERT(output.size - at > sizeof length);
        memcpy(&length, output.data + at + 1, sizeof length);
        ASSERT(be32toh(length) >= sizeof length && be32toh(length) < output.size - at);
    }
}

void fuzz_one(slice input, arena *memory)
{
    const bool is_started = fuzz_choose(&input, 16) > 0;
    world *cluster = stage_new();
    machine *a1 = &cluster->machines[MACHINE_A1];
    conversation *talk = conversation_new(agent_gateway(turns_first(a1->turns)),
                                          (backend_key){1, 2}, (conversation_host){0});
    buffer bytes = {0};
    if (is_started)
        buffer_append(&bytes, STARTUP.data, STARTUP.size);
    frame_messages(input, &bytes);
    if (bytes.size > 0)
        conversation_feed(talk, buffer_slice(&bytes));
    for (int step = 0; step < STAGE_STEPS; step++) {
        const conversation_need need = conversation_step(talk);
        a1->deadline_us = DEADLINE_NOW;
        world_step(cluster);
        const slice output = conversation_output(talk);
        if (is_started)
            check_framing(output);
        conversation_sent(talk, output.size);
        if (need == NEEDS_INPUT || need == NEEDS_NOTHING)
            break;
        if (step == STAGE_STEPS / 2)
            conversation_cancel(talk);
    }
    conversation_destroy(&talk);
    buffer_free(&bytes);
    stage_destroy(&cluster);
}
