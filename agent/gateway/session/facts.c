#include "agent/gateway/session/facts.h"

#include <strings.h>

#include "agent/gateway/session/setting_table.h"

#define DEFAULT_NAME "weir"

static const char *read_setting(const session_facts *self, const char *name, error *err)
{
    if (strcasecmp(name, "session_authorization") == 0)
        return self->user;
    VECTOR_EACH (each, self->settings)
        if (strcasecmp(each->name, name) == 0)
            return each->value;
    const setting *known = setting_find(name);
    if (!known)
        setting_refuse_name(name, err);
    return known ? known->default_value : NULL;
}

static const char *list_setting(size_t number, const char **description)
{
    if (number >= setting_count)
        return NULL;
    *description = setting_table[number].description;
    return setting_table[number].name;
}

session_facts *facts_new(const char *user, const char *database, int32_t process_id, arena *memory)
{
    session_facts *self = ARENA_NEW(memory, session_facts);
    *self = (session_facts){.user = user,
                            .database = database,
                            .process_id = process_id,
                            .list = list_setting,
                            .read = read_setting,
                            .check = setting_check};
    return self;
}

void facts_pack(const session_facts *self, buffer *out)
{
    map_writer fields = map_begin(out);
    pack_string(map_key(&fields, "user"), self->user);
    pack_string(map_key(&fields, "database"), self->database);
    pack_int(map_key(&fields, "pid"), self->process_id);
    pack_array(map_key(&fields, "settings"), self->settings.count);
    VECTOR_EACH (each, self->settings) {
        map_writer pair = map_begin(out);
        pack_string(map_key(&pair, "name"), each->name);
        pack_string(map_key(&pair, "value"), each->value);
    }
}

static const char *refuse_change(const char *name, const char *text, arena *memory, error *err)
{
    (void)name;
    (void)text;
    (void)memory;
    error_fill(err, SQLSTATE_UNSUPPORTED,
               "set_config() needs a session, which only a PostgreSQL client such as psql has");
    return NULL;
}

session_facts *facts_unpack(const msgpack_object *packed, arena *memory, error *err)
{
    if (!packed) {
        session_facts *defaults = facts_new(DEFAULT_NAME, DEFAULT_NAME, 0, memory);
        defaults->check = refuse_change;
        return defaults;
    }
    map_reader fields = map_read(packed, memory, err);
    session_facts *self = facts_new(map_string(&fields, "user"), map_string(&fields, "database"),
                                    (int32_t)map_int(&fields, "pid"), memory);
    const msgpack_object_array pairs = map_array_or_empty(&fields, "settings");
    for (uint32_t at = 0; at < pairs.size && !fields.failed; at++) {
        map_reader pair = map_read(&pairs.ptr[at], memory, err);
        const named_setting each = {map_string(&pair, "name"), map_string(&pair, "value")};
        ARENA_PUSH(memory, self->settings, each);
        fields.failed = pair.failed;
    }
    return fields.failed ? NULL : self;
}

static batch *new_listing(const char *const *names, uint32_t columns, uint32_t rows, arena *memory)
{
    schema *fields = ARENA_NEW(memory, schema);
    *fields = (schema){ARENA_ARRAY(memory, field, columns), columns};
    for (uint32_t at = 0; at < columns; at++)
        fields->fields[at] = (field){.id = at + 1, .name = names[at], .type = TYPE(TYPE_TEXT)};
    return batch_new(fields, rows, memory);
}

static void put_text(batch *listing, uint32_t at, uint32_t row, const char *text)
{
    listing->columns[at].strings[row] = string_borrow(text, strlen(text));
}

batch *facts_show(session_facts *self, identifier name, arena *memory, error *err)
{
    self->were_consulted = true;
    if (name.name) {
        const setting *known = setting_find(name.name);
        const char *text = read_setting(self, name.name, err);
        batch *answer = text ? new_listing(known ? &known->name : &name.name, 1, 1, memory) : NULL;
        if (answer)
            put_text(answer, 0, 0, text);
        else
            error_prepend(err,
                          "SHOW takes a setting, STREAMS, CTABLES, VIEWS, SOURCES, SINKS, INDEXES, "
                          "AGENTS, COLUMNS FROM or CREATE");
        return answer;
    }
    static const char *const names[] = {"name", "setting", "description"};
    batch *listing = new_listing(names, COUNT_OF(names), (uint32_t)setting_count, memory);
    for (uint32_t row = 0; row < setting_count; row++) {
        put_text(listing, 0, row, setting_table[row].name);
        put_text(listing, 1, row, read_setting(self, setting_table[row].name, err));
        put_text(listing, 2, row, setting_table[row].description);
    }
    return listing;
}
