/* Scripts of SQL: each statement is split off, parsed, and planned or applied to the catalog. */
#include <glob.h>

#include "sql/ddl.h"
#include "sql/plan/planner.h"
#include "sql/procedure/explain.h"
#include "sql/procedure/library.h"
#include "tests/support/fuzz/fuzz.h"

enum { MAX_NESTING = 40, MAX_SEED_BYTES = 1000 };

static catalog *empty_catalog(void)
{
    catalog *relations = catalog_new();
    catalog_put_member(relations, &(member){.name = "a1"});
    return relations;
}

static slice take_statement(slice *script)
{
    const size_t size = sql_statement_size(*script);
    ASSERT(size <= script->size);
    const slice first = {script->data, size > 0 ? size : script->size};
    *script = (slice){script->data + first.size, script->size - first.size};
    return first;
}

/* Gives the relation that the statement made, if any. A view that was accepted can be planned. */
static const relation *define(const statement *ddl, catalog **relations, arena *memory)
{
    error err;
    buffer notice = {0};
    catalog *next = ddl_apply(ddl, *relations, &notice, &err);
    buffer_free(&notice);
    if (!next)
        return NULL;
    const relation *made = catalog_find_id(next, (*relations)->next_id);
    catalog_destroy(relations);
    *relations = next;
    if (made && made->query && relation_has_topic(made))
        ASSERT(plan_view(made, memory, &err));
    return made;
}

static void plan_call(const statement *call, const catalog *relations, parameters given)
{
    library *routines = library_new(relations);
    arena *memory = arena_new();
    const routine *planned = library_plan_call(routines, call, given, memory, &(error){0});
    buffer lines = {0};
    if (planned)
        routine_explain(planned, &lines);
    buffer_free(&lines);
    arena_destroy(&memory);
    library_destroy(&routines);
}

static const relation *run(slice text, catalog **relations, arena *memory)
{
    error err = {0};
    const statement *tree = sql_parse(text, MAX_NESTING, memory, &err);
    const parameters given = {.now_us = DAY_US};
    const plan *rows = NULL;
    if (!tree) {
        ASSERT(slice_is_text(slice_of(err.message)) && (size_t)err.position <= text.size + 1);
        return NULL;
    }
    switch (tree->kind) {
    case STATEMENT_DDL:
        return define(tree, relations, memory);
    case STATEMENT_SHOW:
        ddl_show(tree, *relations, USER_CLUSTER, memory, &err);
        break;
    case STATEMENT_CALL:
        plan_call(tree, *relations, given);
        break;
    case STATEMENT_SELECT:
        rows = plan_query(tree, *relations, given, memory, &err);
        break;
    case STATEMENT_INSERT:
    case STATEMENT_UPSERT:
    case STATEMENT_UPDATE:
    case STATEMENT_DELETE: {
        const write_plan *write = plan_write(tree, *relations, given, memory, &err);
        rows = write ? write->rows : NULL;
        break;
    }
    default:
        break;
    }
    buffer lines = {0};
    if (rows)
        plan_explain(rows, NULL, NULL, &lines);
    buffer_free(&lines);
    return NULL;
}

typedef struct {
    const char *name;
    slice text;
} definition;

/* Without the comment lines before it, which hold the expected rows of the last statement. */
static slice without_comments(slice text)
{
    const char *end = text.data + text.size, *line_end;
    while (text.size > 0 && (*text.data == '\n' || *text.data == '-') &&
           (line_end = memchr(text.data, '\n', text.size)))
        text = (slice){line_end + 1, (size_t)(end - line_end - 1)};
    return text;
}

static bool mentions(slice text, const char *name)
{
    const size_t size = strlen(name);
    for (size_t at = 1; at + size < text.size; at++)
        if (memcmp(text.data + at, name, size) == 0 && strchr(" (", text.data[at - 1]) &&
            strchr(" (),;\n", text.data[at + size]))
            return true;
    return false;
}

/* Each statement of a test's script, after the definitions that it names. */
static void seed_script(slice script, arena *memory)
{
    VECTOR(definition) known = {0};
    catalog *relations = empty_catalog();
    while (script.size > 0) {
        const slice text = without_comments(take_statement(&script));
        buffer seed = {0};
        VECTOR_EACH (each, known)
            if (mentions(text, each->name))
                buffer_append(&seed, each->text.data, each->text.size);
        buffer_append(&seed, text.data, text.size);
        if (seed.size <= MAX_SEED_BYTES)
            fuzz_seed(buffer_slice(&seed));
        const relation *made = run(text, &relations, memory);
        if (made)
            ARENA_PUSH(memory, known,
                       (definition){arena_strdup(memory, made->name),
                                    {arena_copy(memory, seed.data, seed.size), seed.size}});
        buffer_free(&seed);
    }
    catalog_destroy(&relations);
}

static slice read_file(const char *path, arena *memory)
{
    error err;
    uint64_t size;
    disk *storage = disk_system();
    disk_file *file = storage->open(storage, path, DISK_READ, &err);
    ASSERT(file && storage->size(storage, file, &size, &err));
    char *text = arena_alloc(memory, size);
    ASSERT(storage->read(storage, file, 0, text, size, &err));
    storage->close(storage, &file);
    return (slice){text, size};
}

void fuzz_make_seeds(arena *memory)
{
    glob_t found;
    ASSERT(glob("tests/{fuzz,system/sql,system/sql/postgres}/*.sql", GLOB_BRACE, NULL, &found) ==
           0);
    for (size_t at = 0; at < found.gl_pathc; at++)
        seed_script(read_file(found.gl_pathv[at], memory), memory);
    globfree(&found);
}

void fuzz_one(slice input, arena *memory)
{
    catalog *relations = empty_catalog();
    sql_may_hold_password(input);
    while (input.size > 0) {
        run(take_statement(&input), &relations, memory);
        arena_reset(memory);
    }
    catalog_destroy(&relations);
}
