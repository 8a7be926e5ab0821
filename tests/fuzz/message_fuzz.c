/* msgpack, and what is read from it: events, parameters, catalogs and the steps of a source. */
#include "sql/ddl.h"
#include "sql/parse/parser.h"
#include "tests/support/fuzz/fuzz.h"
#include "tests/support/fuzz/no_checksums.h"
#include "topics/directory.h"
#include "topics/events.h"
#include "topics/mirror_steps.h"

static void seed_and_clear(buffer *bytes, size_t skipped)
{
    fuzz_seed((slice){bytes->data + skipped, bytes->size - skipped});
    buffer_free(bytes);
}

static void seed_catalogs(arena *memory)
{
    static const char *const statements[] = {
        "CREATE STREAM s (k int DEFAULT 1, ts timestamptz, WATERMARK FOR ts AS ts)",
        "CREATE CTABLE t (k int PRIMARY KEY, v numeric(4,2)) WITH (history = true)",
        "CREATE INDEX ON t (v)",
        "CREATE CTABLE v AS SELECT k, count(*) FROM s GROUP BY k",
        "CREATE SOURCE shop FROM POSTGRES 'dbname=shop'",
    };
    catalog *relations = catalog_new();
    catalog_put_member(relations, &(member){.name = "a1"});
    for (size_t at = 0; at < COUNT_OF(statements); at++) {
        error err;
        buffer bytes = {0};
        catalog *next = ddl_apply(sql_parse(slice_of(statements[at]), 20, memory, &err), relations,
                                  &bytes, &err);
        ASSERT(next);
        catalog_destroy(&relations);
        relations = next;
        bytes.size = 0;
        pack_catalog_with_secrets(&bytes, relations, 0);
        seed_and_clear(&bytes, 0);
        pack_relation(&bytes, relations->relations.items[relations->relations.count - 1]);
        seed_and_clear(&bytes, 0);
    }
    catalog_destroy(&relations);
}

static void seed_steps(arena *memory)
{
    enum { SIZE_BYTES = 4 };
    buffer bytes = {0};
    relation *mirror = relation_from_text(100, "m", "k int, v text", "k");
    pack_rows_step(&bytes, mirror, batch_from_text(&mirror->schema, "1, a", memory),
                   (bool[]){false, true}, (int64_t[]){7});
    seed_and_clear(&bytes, SIZE_BYTES);
    pack_replace_step(&bytes, mirror, 7, true);
    seed_and_clear(&bytes, SIZE_BYTES);
    pack_standing_step(&bytes, mirror, (mirror_standing){MIRROR_STOPPED, "reason", "memo"});
    seed_and_clear(&bytes, SIZE_BYTES);
    relation_release(&mirror);
}

void fuzz_make_seeds(arena *memory)
{
    const batch *rows = fuzz_rows(memory);
    buffer bytes = {0};
    pack_event_maps(&bytes, rows, true);
    seed_and_clear(&bytes, 0);
    pack_array(&bytes, rows->rows);
    for (uint32_t row = 0; row < rows->rows; row++)
        pack_row_array(&bytes, rows, row);
    seed_and_clear(&bytes, 0);
    pack_error(&bytes, &(error){SQLSTATE_SYNTAX, 3, "no"});
    seed_and_clear(&bytes, 0);
    seed_catalogs(memory);
    seed_steps(memory);
}

/* Each event is either accepted or rejected. */
static void read_events(msgpack_object_array events, arena *memory)
{
    rejection_list rejected = {0};
    const batch *rows = unpack_events(events, fuzz_fields(), true, 0, memory, &rejected);
    ASSERT(rows->rows + rejected.count == events.size);
    ASSERT(slice_is_text(fuzz_format(rows, memory)));
    VECTOR_EACH (each, rejected)
        ASSERT(slice_is_text(slice_of(each->reason)) && slice_is_text(slice_of(each->raw)));
}

static void read_definitions(const msgpack_object *object)
{
    error err;
    relation *definition = unpack_relation(object, &err);
    if (definition)
        relation_release(&definition);
    catalog *base = catalog_new(), *next = unpack_catalog(object, base, &err);
    if (next)
        catalog_destroy(&next);
    catalog_destroy(&base);
}

void fuzz_one(slice input, arena *memory)
{
    error err;
    size_t size;
    const bool is_measured = message_measure(input, &size, &err);
    message_parse_reply(input, memory, &err);
    unpack_mirror_step(input, &(mirror_step){0}, memory, &err);
    const msgpack_object *object = message_parse(input, memory, &err);
    if (!object)
        return;
    ASSERT(is_measured && size == input.size);

    buffer json = {0};
    if (object_format_json(object, memory, &json))
        ASSERT(slice_is_text(buffer_slice(&json)));
    buffer_free(&json);
    unpack_parameter(object, memory, &(sql_type){0}, &(value){0}, &err);
    if (object->type == MSGPACK_OBJECT_ARRAY)
        read_events(object->via.array, memory);
    read_definitions(object);
}
