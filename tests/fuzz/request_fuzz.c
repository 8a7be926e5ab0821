/* ZeroMQ requests to a real agent, one after another. */
#include "tests/support/fuzz/fuzz.h"
#include "tests/support/fuzz/no_checksums.h"
#include "tests/support/fuzz/stage.h"
#include "topics/events.h"
#include "topics/frame.h"

enum { MAX_REQUESTS = 8 };

static void add_statement(buffer *out, const char *op, const char *sql)
{
    map_writer fields = request_begin(out, op);
    pack_string(map_key(&fields, "sql"), sql);
    pack_int(map_key(&fields, "rows"), 10);
    if (!strstr(sql, "$1"))
        return;
    pack_array(map_key(&fields, "params"), 1);
    pack_int(out, 1);
}

static map_writer add_topic_request(buffer *out, const char *op, const char *topic)
{
    map_writer fields = request_begin(out, op);
    pack_string(map_key(&fields, "topic"), topic);
    pack_string(map_key(&fields, "producer"), "p");
    pack_string(map_key(&fields, "name"), "n");
    pack_int(map_key(&fields, "epoch"), 1);
    pack_int(map_key(&fields, "seq"), 1);
    return fields;
}

static void seed_and_clear(buffer *requests)
{
    fuzz_seed(buffer_slice(requests));
    buffer_free(requests);
}

void fuzz_make_seeds(arena *memory)
{
    static const char *const ops[] = {"describe", "read",  "snapshot", "producer",
                                      "bookmark", "hold",  "await",    "purge",
                                      "report",   "fetch", "close"};
    static const char *const topics[] = {"s", "t", "h", "far"};
    buffer out = {0}, encoded = {0};
    for (size_t at = 0; at < COUNT_OF(ops) * 2; at++) {
        add_topic_request(&out, ops[at / 2], topics[at % 2]);
        seed_and_clear(&out);
    }
    const batch *rows = batch_from_text(schema_from_text("k int", memory), "3; 4", memory);
    frame_encode(rows, false, &encoded);
    for (size_t at = 0; at < COUNT_OF(topics); at++) {
        map_writer fields = add_topic_request(&out, "publish", topics[at]);
        pack_event_maps(map_key(&fields, "events"), rows, false);
        seed_and_clear(&out);
        fields = add_topic_request(&out, "publish", topics[at]);
        pack_bytes(map_key(&fields, "batch"), buffer_slice(&encoded));
        pack_bool(map_key(&fields, "atomic"), at % 2);
        seed_and_clear(&out);
    }
    buffer_free(&encoded);
    add_statement(&out, "exec", "BEGIN");
    add_statement(&out, "exec", "DELETE FROM t WHERE k = $1");
    add_statement(&out, "open", "SELECT * FROM t WHERE k > $1");
    add_statement(&out, "exec", "COMMIT");
    seed_and_clear(&out);
    add_statement(&out, "exec", "ALTER TABLE t ADD x int");
    add_statement(&out, "exec", "FLUSH");
    add_statement(&out, "open", "SELECT * FROM s SINCE START");
    seed_and_clear(&out);
    add_statement(&out, "open", "CALL p($1)");
    add_statement(&out, "exec", "DO $$ BEGIN LOOP DELETE FROM t; END LOOP; END $$");
    add_statement(&out, "open", "SELECT * FROM weir.triggers");
    seed_and_clear(&out);
    add_statement(&out, "exec",
                  "CREATE TRIGGER m SINCE START AS MERGE INTO far USING s ON far.k = s.k WHEN "
                  "MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k)");
    add_statement(&out, "exec", "CREATE DATAFLOW f (g) WITH (recovery = 'weak')");
    add_statement(&out, "exec", "INSERT INTO s VALUES ($1, now()), (2, now())");
    add_statement(&out, "exec", "FLUSH");
    seed_and_clear(&out);
}

static void on_reply(void *is_answered, const reply *answer)
{
    *(bool *)is_answered = true;
    ASSERT(!answer->failure || slice_is_text(slice_of(answer->failure->message)));
}

void fuzz_one(slice input, arena *memory)
{
    world *cluster = stage_new();
    for (int count = 0; count < MAX_REQUESTS && input.size > 0; count++) {
        size_t size;
        if (!message_measure(input, &size, &(error){0}) || size == 0)
            size = input.size;
        bool is_answered = false;
        channel_call(cluster->door, (slice){input.data, size},
                     (call_timeouts){SECOND_US, MINUTE_US}, on_reply, &is_answered);
        for (int step = 0; step < STAGE_STEPS && !is_answered; step++)
            world_step(cluster);
        channel_cancel(cluster->door, &is_answered);
        input = (slice){input.data + size, input.size - size};
    }
    stage_destroy(&cluster);
}
