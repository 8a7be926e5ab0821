/* SHOW and DESCRIBE. */
#include "base/partitions.h"
#include "base/sharding.h"
#include "sql/ddl.h"
#include "sql/ddl/change.h"
#include "sql/ddl/listing.h"
#include "sql/ddl/recreate.h"
#include "sql/procedure/library.h"
#include "sql/procedure/signature.h"

#define MAX_SHOWN_COLUMNS 6

/* NULL if nothing was written. */
static void add_written(listing *self)
{
    add_text(self, self->text.size ? buffer_string(&self->text) : NULL);
    self->text.size = 0;
}

/* For a sharded relation, that of each shard in turn. */
static void add_owner(listing *self, const relation *each)
{
    if (!relation_is_sharded(each)) {
        add_text(self, catalog_agent_of(self->relations, each));
        return;
    }
    for (uint32_t number = 0; number < each->sharding.count; number++) {
        const relation *shard = catalog_shard(self->relations, each, number);
        buffer_printf(&self->text, "%s%s", number ? ", " : "",
                      catalog_agent_of(self->relations, shard));
    }
    add_written(self);
}

static void add_stream(listing *self, const relation *each)
{
    if (each->kind != RELATION_STREAM)
        return;
    add_text(self, each->name);
    add_owner(self, each);
    add_flag(self, each->query);
    options_format_duration(each->options.retention_us, &self->text);
    add_written(self);
}

static void add_ctable(listing *self, const relation *each)
{
    if (each->kind != RELATION_CTABLE || relation_is_window(each))
        return;
    add_text(self, each->name);
    add_owner(self, each);
    add_flag(self, each->query);
    recreate_columns(each, each->key, &self->text);
    add_written(self);
}

static void add_view(listing *self, const relation *each)
{
    if (!each->query)
        return;
    add_text(self, each->name);
    add_text(self, relation_kind_name(each->kind));
    add_owner(self, each);
    add_text(self, each->query);
}

static void add_connector(listing *self, const relation *each)
{
    add_text(self, each->name);
    add_owner(self, each);
    add_text(self, each->outside.system);
    add_text(self, each->outside.address);
}

static void add_source(listing *self, const relation *each)
{
    if (each->kind == RELATION_SOURCE)
        add_connector(self, each);
}

static void add_sink(listing *self, const relation *each)
{
    if (each->kind != RELATION_SINK)
        return;
    add_connector(self, each);
    recreate_outside_table(&each->outside, &self->text);
    add_written(self);
    add_text(self, catalog_find_id(self->relations, each->inputs.items[0]->id)->name);
}

static void add_window(listing *self, const relation *each)
{
    if (!relation_is_window(each))
        return;
    add_text(self, each->name);
    add_owner(self, each);
    recreate_extent(each, &self->text);
    add_written(self);
}

static void add_procedure(listing *self, const relation *each)
{
    if (each->kind != RELATION_PROCEDURE)
        return;
    const procedure_signature heading = signature_of(each, self->relations, self->memory);
    add_text(self, each->name);
    add_text(self, signature_format_parameters(&heading, true, self->memory));
    add_text(self, signature_format_table(&heading, self->memory));
}

/* NULL if it is of another kind. */
static const ast_ddl *parse_if(listing *self, const relation *each, relation_kind kind)
{
    return each->kind == kind ? routine_parse(each, self->memory, &(error){0}) : NULL;
}

static void add_trigger(listing *self, const relation *each)
{
    static const char *const units[] = {
        [EACH_ROW] = "row", [EACH_BATCH] = "batch", [EACH_SLIDE] = "slide"};
    const ast_ddl *ddl = parse_if(self, each, RELATION_TRIGGER);
    if (!ddl)
        return;
    const relation *dataflow = dataflow_of(self->relations, each);
    add_text(self, each->name);
    add_owner(self, each);
    add_text(self, catalog_find_id(self->relations, each->inputs.items[0]->id)->name);
    add_text(self, units[ddl->routine->unit]);
    add_text(self, dataflow ? dataflow->name : NULL);
}

static void write_members(const ast_routine *dataflow, buffer *out)
{
    const ast_member *members = dataflow->members.items;
    for (size_t at = 0; at < dataflow->members.count; at++) {
        const uint32_t nest = members[at].transaction;
        const bool opens = nest && (at == 0 || members[at - 1].transaction != nest);
        const bool closes =
            nest && (at + 1 == dataflow->members.count || members[at + 1].transaction != nest);
        buffer_printf(out, "%s%s", at ? ", " : "", opens ? "TRANSACTION (" : "");
        sql_quote_name(members[at].name.name, out);
        buffer_append_string(out, closes ? ")" : "");
    }
}

static void add_dataflow(listing *self, const relation *each)
{
    const ast_ddl *ddl = parse_if(self, each, RELATION_DATAFLOW);
    if (!ddl)
        return;
    bool is_weak = false;
    VECTOR_EACH (option, ddl->options)
        is_weak = strcasecmp(option->setting.name, "weak") == 0;
    add_text(self, each->name);
    add_text(self, is_weak ? "weak" : "strong");
    write_members(ddl->routine, &self->text);
    add_written(self);
}

static void add_indexes(listing *self, const relation *each)
{
    VECTOR_EACH (secondary, each->indexes) {
        add_text(self, secondary->name);
        add_text(self, each->name);
        recreate_columns(each, secondary->columns, &self->text);
        add_written(self);
    }
}

static void add_columns(listing *self, const relation *each)
{
    for (uint32_t i = 0; i < relation_shown_columns(each); i++) {
        const field *source = &each->schema.fields[i];
        add_text(self, source->name);
        add_text(self, type_format(source->type, self->memory));
        add_flag(self, !source->not_null);
        recreate_default(source, &self->text);
        add_written(self);
        add_text(self, columns_include(each->key, source->id) ? "key"
                       : source->is_event_time                ? "event time"
                                                              : NULL);
    }
}

static void add_statement(listing *self, const relation *each)
{
    recreate_relation(each, self->relations, &self->text);
    add_written(self);
}

static void add_agents(listing *self)
{
    VECTOR_EACH (agent, self->relations->members) {
        add_text(self, agent->name);
        add_text(self, agent->host);
        ARENA_PUSH(self->memory, self->cells, (value){.as_int = agent->pid});
        add_text(self, agent->tcp.requests);
    }
}

typedef struct {
    const char *name;
    type_id type;
} heading;

static const struct {
    void (*add)(listing *self, const relation *each); /* NULL for agents */
    heading headings[MAX_SHOWN_COLUMNS + 1];
} subjects[] = {
    [SHOW_STREAMS] = {add_stream,
                      {{"name", TYPE_TEXT},
                       {"agent", TYPE_TEXT},
                       {"is_view", TYPE_BOOLEAN},
                       {"retention", TYPE_TEXT}}},
    [SHOW_CTABLES] = {add_ctable,
                      {{"name", TYPE_TEXT},
                       {"agent", TYPE_TEXT},
                       {"is_view", TYPE_BOOLEAN},
                       {"key", TYPE_TEXT}}},
    [SHOW_VIEWS] =
        {add_view,
         {{"name", TYPE_TEXT}, {"kind", TYPE_TEXT}, {"agent", TYPE_TEXT}, {"query", TYPE_TEXT}}},
    [SHOW_SOURCES] = {add_source,
                      {{"name", TYPE_TEXT},
                       {"agent", TYPE_TEXT},
                       {"system", TYPE_TEXT},
                       {"address", TYPE_TEXT}}},
    [SHOW_SINKS] = {add_sink,
                    {{"name", TYPE_TEXT},
                     {"agent", TYPE_TEXT},
                     {"system", TYPE_TEXT},
                     {"address", TYPE_TEXT},
                     {"target", TYPE_TEXT},
                     {"input", TYPE_TEXT}}},
    [SHOW_WINDOWS] = {add_window,
                      {{"name", TYPE_TEXT}, {"agent", TYPE_TEXT}, {"extent", TYPE_TEXT}}},
    [SHOW_PROCEDURES] = {add_procedure,
                         {{"name", TYPE_TEXT}, {"parameters", TYPE_TEXT}, {"returns", TYPE_TEXT}}},
    [SHOW_TRIGGERS] = {add_trigger,
                       {{"name", TYPE_TEXT},
                        {"agent", TYPE_TEXT},
                        {"source", TYPE_TEXT},
                        {"for_each", TYPE_TEXT},
                        {"dataflow", TYPE_TEXT}}},
    [SHOW_DATAFLOWS] = {add_dataflow,
                        {{"name", TYPE_TEXT}, {"recovery", TYPE_TEXT}, {"triggers", TYPE_TEXT}}},
    [SHOW_INDEXES] = {add_indexes,
                      {{"name", TYPE_TEXT}, {"ctable", TYPE_TEXT}, {"columns", TYPE_TEXT}}},
    [SHOW_AGENTS] =
        {NULL,
         {{"name", TYPE_TEXT}, {"host", TYPE_TEXT}, {"pid", TYPE_BIGINT}, {"url", TYPE_TEXT}}},
    [SHOW_USERS] = {NULL,
                    {{"name", TYPE_TEXT},
                     {"is_admin", TYPE_BOOLEAN},
                     {"has_password", TYPE_BOOLEAN},
                     {"key", TYPE_TEXT}}},
    [SHOW_GRANTS] = {NULL,
                     {{"grantee", TYPE_TEXT},
                      {"privilege", TYPE_TEXT},
                      {"kind", TYPE_TEXT},
                      {"name", TYPE_TEXT}}},
    [SHOW_COLUMNS] = {add_columns,
                      {{"name", TYPE_TEXT},
                       {"type", TYPE_TEXT},
                       {"nullable", TYPE_BOOLEAN},
                       {"default", TYPE_TEXT},
                       {"role", TYPE_TEXT}}},
    [SHOW_CREATE] = {add_statement, {{"statement", TYPE_TEXT}}},
};

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const relation *const *)a)->name, (*(const relation *const *)b)->name);
}

/* The users' relations, by name. */
static void add_all(listing *self)
{
    size_t count = self->relations->relations.count;
    const relation **sorted =
        arena_copy(self->memory, self->relations->relations.items, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_names);
    for (size_t i = 0; i < count; i++)
        if (!relation_is_system(sorted[i]) && !relation_is_hidden(sorted[i]))
            subjects[self->request->kind].add(self, sorted[i]);
}

static batch *to_batch(const listing *self)
{
    const heading *headings = subjects[self->request->kind].headings;
    schema *columns = ARENA_NEW(self->memory, schema);
    columns->fields = ARENA_ARRAY(self->memory, field, MAX_SHOWN_COLUMNS);
    uint32_t width = 0;
    do
        columns->fields[width] = (field){
            .id = width + 1, .name = headings[width].name, .type = TYPE(headings[width].type)};
    while (headings[++width].name);
    columns->count = width;
    uint32_t rows = (uint32_t)(self->cells.count / width);
    batch *result = batch_new(columns, rows, self->memory);
    for (uint32_t i = 0; i < self->cells.count; i++)
        column_set(&result->columns[i % width], i / width, &self->cells.items[i], rows,
                   self->memory);
    return result;
}

/* Without a word for its kind, a name that no relation has may be a routine's. */
static const relation *find_named(const listing *self, error *err)
{
    static const struct {
        ast_object object;
        relation_kind kind;
    } routines[] = {{OBJECT_PROCEDURE, RELATION_PROCEDURE},
                    {OBJECT_TRIGGER, RELATION_TRIGGER},
                    {OBJECT_DATAFLOW, RELATION_DATAFLOW}};
    const ast_show *request = self->request;
    const char *name = request->name.name;
    const bool may_be_any = !request->has_object && !catalog_find(self->relations, name);
    for (size_t i = 0;
         (request->kind == SHOW_CREATE || request->kind == SHOW_GRANTS) && i < COUNT_OF(routines);
         i++)
        if ((request->has_object && request->object == routines[i].object) ||
            (may_be_any && catalog_find_routine(self->relations, routines[i].kind, name)))
            return catalog_require_routine(self->relations, routines[i].kind, name, err);
    return catalog_require(self->relations, name, err);
}

static bool find_subject(listing *self, error *err)
{
    identifier name = self->request->name;
    self->subject = find_named(self, err);
    if (self->subject && self->request->kind == SHOW_CREATE && relation_is_system(self->subject)) {
        error_fill(err, SQLSTATE_WRONG_KIND, "\"%s\" is built in; DESCRIBE gives its columns",
                   name.name);
        self->subject = NULL;
    }
    if (!self->subject)
        err->position = name.position;
    return self->subject;
}

batch *ddl_show(const statement *show, const catalog *relations, uint64_t user_id, arena *memory,
                error *err)
{
    ASSERT(show->kind == STATEMENT_SHOW);
    listing self = {show->show, relations, user_id, .memory = memory};
    if (self.request->name.name && !find_subject(&self, err))
        return NULL;
    if (self.request->kind == SHOW_AGENTS)
        add_agents(&self);
    else if (self.request->kind == SHOW_USERS)
        list_users(&self);
    else if (self.request->kind == SHOW_GRANTS)
        list_grants(&self);
    else if (self.subject)
        subjects[self.request->kind].add(&self, self.subject);
    else
        add_all(&self);
    buffer_free(&self.text);
    return to_batch(&self);
}
