/* Everything is a map with named keys, and what is at its default is left out, so a later release
 * can add fields and still read these. */
#include "topics/relation_codec.h"

#include <inttypes.h>

#include "base/sharding.h"

static void pack_nonzero(map_writer *map, const char *key, int64_t number)
{
    if (number != 0)
        pack_int(map_key(map, key), number);
}

static void pack_optional(map_writer *map, const char *key, const char *text)
{
    if (text)
        pack_string(map_key(map, key), text);
}

static void pack_field(buffer *out, const field *definition)
{
    map_writer map = map_begin(out);
    pack_uint(map_key(&map, "id"), definition->id);
    pack_string(map_key(&map, "name"), definition->name);
    pack_uint(map_key(&map, "type"), definition->type.id);
    pack_nonzero(&map, "precision", definition->type.precision);
    pack_nonzero(&map, "scale", definition->type.scale);
    pack_flag(&map, "not_null", definition->not_null);
    pack_flag(&map, "default_now", definition->default_now);
    pack_optional(&map, "default", definition->default_text);
    pack_flag(&map, "event_time", definition->is_event_time);
    pack_nonzero(&map, "time_lag_us", definition->time_lag_us);
}

static void pack_column_list(buffer *out, column_list columns)
{
    pack_array(out, columns.count);
    for (uint32_t i = 0; i < columns.count; i++)
        pack_uint(out, columns.ids[i]);
}

static void pack_rhythm(map_writer *map, const rhythm *beat)
{
    pack_nonzero(map, "rhythm_months", beat->every.months);
    pack_nonzero(map, "rhythm_days", beat->every.days);
    pack_nonzero(map, "rhythm_us", beat->every.micros);
    pack_nonzero(map, "rhythm_origin_us", beat->origin_us);
    pack_optional(map, "rhythm_zone", beat->zone[0] ? beat->zone : NULL);
    pack_nonzero(map, "max_gap_us", beat->max_gap_us);
}

static void pack_options(map_writer *map, const relation_options *options)
{
    pack_bool(map_key(map, "durable"), options->durable);
    if (options->multicast)
        pack_bool(map_key(map, "multicast"), true);
    pack_int(map_key(map, "retention_us"), options->retention_us);
    pack_nonzero(map, "retention_bytes", options->retention_bytes);
    if (options->replicas > 1)
        pack_int(map_key(map, "replicas"), options->replicas);
    pack_int(map_key(map, "max_future_us"), options->max_future_us);
    pack_nonzero(map, "allowed_lateness_us", options->allowed_lateness_us);
    pack_nonzero(map, "ttl_us", options->ttl_us);
    pack_nonzero(map, "idle_timeout_us", options->idle_timeout_us);
    pack_flag(map, "history", options->history);
    pack_nonzero(map, "history_retention_us", options->history_retention_us);
    pack_nonzero(map, "valid_from_column", options->valid_from_column);
    pack_nonzero(map, "valid_to_column", options->valid_to_column);
    pack_nonzero(map, "valid_for_months", options->valid_for.months);
    pack_nonzero(map, "valid_for_days", options->valid_for.days);
    pack_nonzero(map, "valid_for_us", options->valid_for.micros);
    pack_rhythm(map, &options->rhythm);
    pack_nonzero(map, "batch_column", options->batch_column);
    pack_nonzero(map, "window_size", options->window.size);
    pack_nonzero(map, "window_slide", options->window.slide);
    pack_flag(map, "window_by_time", options->window.is_by_time);
    pack_nonzero(map, "window_time_column", options->window.time_column);
}

static void pack_outside(buffer *out, const outside_link *link, bool with_secret)
{
    map_writer map = map_begin(out);
    pack_string(map_key(&map, "system"), link->system);
    pack_optional(&map, "address", link->address);
    pack_optional(&map, "secret", with_secret ? link->secret : NULL);
    pack_optional(&map, "schema", link->schema_name);
    pack_optional(&map, "table", link->table_name);
    pack_optional(&map, "memo", link->memo);
    if (link->inherited_from)
        pack_uint(map_key(&map, "inherited_from"), link->inherited_from);
    pack_flag(&map, "held", link->is_held);
    pack_array(map_key(&map, "options"), link->options.count);
    VECTOR_EACH (option, link->options) {
        map_writer entry = map_begin(out);
        pack_string(map_key(&entry, "name"), option->name);
        pack_string(map_key(&entry, "text"), option->text);
    }
}

static void pack_sharding(map_writer *map, const relation *self)
{
    const sharding *split = &self->sharding;
    pack_nonzero(map, "shards", split->count);
    pack_nonzero(map, "shard", split->number);
    if (split->key.count)
        pack_column_list(map_key(map, "shard_by"), split->key);
    pack_optional(map, "shards_on", split->agent);
    pack_nonzero(map, "whole_id", (int64_t)split->whole_id);
    pack_nonzero(map, "stage", split->stage);
    if (self->source_ids.count)
        pack_array(map_key(map, "source_ids"), self->source_ids.count);
    VECTOR_EACH (id, self->source_ids)
        pack_uint(map->out, *id);
}

void pack_definition(buffer *out, const relation *self, extent wanted)
{
    map_writer map = map_begin(out);
    pack_uint(map_key(&map, "id"), self->id);
    pack_uint(map_key(&map, "version"), self->version);
    pack_string(map_key(&map, "name"), self->name);
    pack_uint(map_key(&map, "kind"), self->kind);
    pack_optional(&map, "partition", self->partition);
    pack_options(&map, &self->options);
    if (wanted == WITHOUT_COLUMNS)
        return;

    pack_array(map_key(&map, "columns"), self->schema.count);
    for (uint32_t i = 0; i < self->schema.count; i++)
        pack_field(out, &self->schema.fields[i]);
    pack_uint(map_key(&map, "schema_version"), self->schema_version);
    pack_uint(map_key(&map, "next_column_id"), self->next_column_id);
    pack_column_list(map_key(&map, "key"), self->key);
    pack_flag(&map, "bag", self->is_bag);
    pack_array(map_key(&map, "indexes"), self->indexes.count);
    VECTOR_EACH (index, self->indexes) {
        map_writer entry = map_begin(out);
        pack_string(map_key(&entry, "name"), index->name);
        pack_column_list(map_key(&entry, "columns"), index->columns);
    }
    pack_nonzero(&map, "watermark_column", self->watermark_column);
    pack_nonzero(&map, "watermark_delay_us", self->watermark_delay_us);
    pack_optional(&map, "query", self->query);
    pack_flag(&map, "since_now", self->since_now);
    pack_optional(&map, "statement", self->statement);
    pack_flag(&map, "each_batch", self->is_for_each_batch);
    pack_nonzero(&map, "timeline_of", (int64_t)self->timeline_of);
    pack_nonzero(&map, "source_id", (int64_t)self->source_id);
    pack_sharding(&map, self);
    if (self->outside.system)
        pack_outside(map_key(&map, "outside"), &self->outside, wanted == WITH_SECRET);
    pack_array(map_key(&map, "inputs"), self->inputs.count);
    VECTOR_EACH (input, self->inputs)
        pack_relation(out, *input);
}

void pack_relation(buffer *out, const relation *definition)
{
    pack_definition(out, definition, WITH_COLUMNS);
}

void pack_relation_with_secret(buffer *out, const relation *definition)
{
    pack_definition(out, definition, WITH_SECRET);
}

static int64_t map_within(map_reader *map, const char *key, int64_t min, int64_t max)
{
    int64_t number = map_int_or(map, key, 0);
    if (number >= min && number <= max)
        return number;
    if (!map->failed)
        error_fill(map->err, SQLSTATE_PROTOCOL,
                   "field \"%s\" is %" PRId64 ", which this release does not know", key, number);
    map->failed = true;
    return min;
}

static bool unpack_field(const msgpack_object *object, arena *memory, field *out, error *err)
{
    map_reader map = map_read(object, memory, err);
    *out = (field){0};
    out->id = (uint32_t)map_within(&map, "id", 1, UINT32_MAX);
    out->name = map_string(&map, "name");
    out->type.id = (type_id)map_within(&map, "type", 0, TYPE_COUNT - 1);
    bool is_numeric = out->type.id == TYPE_NUMERIC;
    out->type.precision = (int32_t)map_within(&map, "precision", 0, is_numeric ? 1000 : INT32_MAX);
    out->type.scale = (int32_t)map_within(&map, "scale", -1000, 1000);
    out->not_null = map_flag(&map, "not_null");
    out->default_now = map_flag(&map, "default_now");
    out->default_text = map_string_or(&map, "default", NULL);
    out->is_event_time = map_flag(&map, "event_time");
    out->time_lag_us = map_int_or(&map, "time_lag_us", 0);
    return !map.failed;
}

static bool require_column(const relation *self, uint64_t id, error *err)
{
    return (id <= UINT32_MAX && schema_find_id(&self->schema, (uint32_t)id) >= 0) ||
           error_set(err, SQLSTATE_PROTOCOL, "it refers to a column that it does not have");
}

static bool unpack_column_list(msgpack_object_array ids, relation *self, column_list *out,
                               error *err)
{
    out->ids = ARENA_ARRAY(self->memory, uint32_t, ids.size);
    for (out->count = 0; out->count < ids.size; out->count++) {
        const msgpack_object *id = &ids.ptr[out->count];
        uint64_t number = id->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? id->via.u64 : 0;
        if (!require_column(self, number, err))
            return false;
        out->ids[out->count] = (uint32_t)number;
    }
    return true;
}

static bool unpack_index(const msgpack_object *object, relation *self, error *err)
{
    map_reader map = map_read(object, self->memory, err);
    index_definition index = {.name = map_string_or(&map, "name", NULL)};
    msgpack_object_array ids = map_array(&map, "columns");
    if (map.failed || !unpack_column_list(ids, self, &index.columns, err))
        return false;
    ARENA_PUSH(self->memory, self->indexes, index);
    return true;
}

static bool unpack_outside(const msgpack_object *object, relation *self, error *err)
{
    map_reader map = map_read(object, self->memory, err);
    outside_link *link = &self->outside;
    link->system = map_string(&map, "system");
    link->address = map_string_or(&map, "address", NULL);
    link->secret = map_string_or(&map, "secret", NULL);
    link->schema_name = map_string_or(&map, "schema", NULL);
    link->table_name = map_string_or(&map, "table", NULL);
    link->memo = map_string_or(&map, "memo", NULL);
    link->inherited_from = map_has(&map, "inherited_from") ? map_uint(&map, "inherited_from") : 0;
    link->is_held = map_flag(&map, "held");
    const msgpack_object_array options = map_array_or_empty(&map, "options");
    for (uint32_t i = 0; i < options.size && !map.failed; i++) {
        map_reader entry = map_read(&options.ptr[i], self->memory, err);
        outside_option option = {.name = map_string(&entry, "name")};
        option.text = map_string(&entry, "text");
        ARENA_PUSH(self->memory, link->options, option);
        map.failed = entry.failed;
    }
    return !map.failed;
}

static bool unpack_sharding(map_reader *map, relation *self, error *err)
{
    sharding *split = &self->sharding;
    split->count = (uint32_t)map_within(map, "shards", 0, MAX_SHARDS);
    split->number = (uint32_t)map_within(map, "shard", 0, MAX_SHARDS - 1);
    split->agent = map_string_or(map, "shards_on", NULL);
    split->whole_id = (uint64_t)map_within(map, "whole_id", 0, INT64_MAX);
    split->stage = (uint32_t)map_within(map, "stage", 0, UINT32_MAX);
    const msgpack_object_array key = map_array_or_empty(map, "shard_by");
    const msgpack_object_array ids = map_array_or_empty(map, "source_ids");
    for (uint32_t i = 0; i < ids.size; i++) {
        if (ids.ptr[i].type != MSGPACK_OBJECT_POSITIVE_INTEGER)
            return error_set(err, SQLSTATE_PROTOCOL, "\"source_ids\" holds what is not an id");
        ARENA_PUSH(self->memory, self->source_ids, ids.ptr[i].via.u64);
    }
    return !map->failed && unpack_column_list(key, self, &split->key, err);
}

/* The columns, and all that refers to them. */
static bool unpack_structure(map_reader *map, relation *self, error *err)
{
    msgpack_object_array columns = map_array(map, "columns");
    msgpack_object_array key = map_array_or_empty(map, "key");
    msgpack_object_array indexes = map_array_or_empty(map, "indexes");
    msgpack_object_array inputs = map_array_or_empty(map, "inputs");
    self->schema_version = (uint32_t)map_within(map, "schema_version", 0, UINT32_MAX);
    self->next_column_id = (uint32_t)map_within(map, "next_column_id", 0, UINT32_MAX);
    self->is_bag = map_flag(map, "bag");
    self->watermark_column = (uint32_t)map_within(map, "watermark_column", 0, UINT32_MAX);
    self->watermark_delay_us = map_int_or(map, "watermark_delay_us", 0);
    self->query = map_string_or(map, "query", NULL);
    self->since_now = map_flag(map, "since_now");
    self->statement = relation_is_routine(self) ? map_string(map, "statement") : NULL;
    self->is_for_each_batch = map_flag(map, "each_batch");
    self->timeline_of = (uint64_t)map_within(map, "timeline_of", 0, INT64_MAX);
    self->source_id = (uint64_t)map_within(map, "source_id", 0, INT64_MAX);
    const msgpack_object *outside = map_find(map->map, "outside");
    if (map->failed || (outside && !unpack_outside(outside, self, err)))
        return false;
    if (columns.size > MAX_COLUMNS)
        return error_set(err, SQLSTATE_LIMIT, "it has more than %d columns", MAX_COLUMNS);

    self->schema = (schema){ARENA_ARRAY(self->memory, field, columns.size), columns.size};
    for (uint32_t i = 0; i < columns.size; i++)
        if (!unpack_field(&columns.ptr[i], self->memory, &self->schema.fields[i], err))
            return false;
    if (!unpack_column_list(key, self, &self->key, err) || !unpack_sharding(map, self, err))
        return false;
    const uint32_t named[] = {self->watermark_column, self->options.valid_from_column,
                              self->options.valid_to_column, self->options.batch_column,
                              self->options.window.time_column};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (named[i] && !require_column(self, named[i], err))
            return false;
    for (uint32_t i = 0; i < indexes.size; i++)
        if (!unpack_index(&indexes.ptr[i], self, err))
            return false;
    for (uint32_t i = 0; i < inputs.size; i++) {
        relation *input = unpack_relation(&inputs.ptr[i], err);
        if (!input)
            return false;
        ARENA_PUSH(self->memory, self->inputs, input);
    }
    return true;
}

static void unpack_rhythm(map_reader *map, rhythm *beat)
{
    beat->every.months = (int32_t)map_within(map, "rhythm_months", 0, INT32_MAX);
    beat->every.days = (int32_t)map_within(map, "rhythm_days", 0, INT32_MAX);
    beat->every.micros = map_within(map, "rhythm_us", 0, INT64_MAX);
    beat->origin_us = map_int_or(map, "rhythm_origin_us", 0);
    snprintf(beat->zone, sizeof beat->zone, "%s", map_string_or(map, "rhythm_zone", ""));
    beat->max_gap_us = map_within(map, "max_gap_us", 0, INT64_MAX);
}

static void unpack_history_options(map_reader *map, relation_options *options)
{
    options->history = map_flag(map, "history");
    options->history_retention_us = map_within(map, "history_retention_us", 0, INT64_MAX);
    options->valid_from_column = (uint32_t)map_within(map, "valid_from_column", 0, UINT32_MAX);
    options->valid_to_column = (uint32_t)map_within(map, "valid_to_column", 0, UINT32_MAX);
    options->valid_for.months = (int32_t)map_within(map, "valid_for_months", 0, INT32_MAX);
    options->valid_for.days = (int32_t)map_within(map, "valid_for_days", 0, INT32_MAX);
    options->valid_for.micros = map_within(map, "valid_for_us", 0, INT64_MAX);
    unpack_rhythm(map, &options->rhythm);
}

static void unpack_window(map_reader *map, window_options *window)
{
    window->size = map_within(map, "window_size", 0, INT64_MAX);
    window->slide = map_within(map, "window_slide", window->size > 0, INT64_MAX);
    window->is_by_time = map_flag(map, "window_by_time");
    window->time_column = (uint32_t)map_within(map, "window_time_column", 0, UINT32_MAX);
}

relation *unpack_definition(const msgpack_object *object, relation *self, bool with_columns,
                            error *err)
{
    map_reader map = map_read(object, self->memory, err);
    self->id = map_uint(&map, "id");
    self->version = map_uint(&map, "version");
    self->name = map_string(&map, "name");
    self->kind = (relation_kind)map_within(&map, "kind", RELATION_STREAM, RELATION_DATAFLOW);
    self->partition = map_string_or(&map, "partition", NULL);
    self->options.durable = map_flag(&map, "durable");
    self->options.multicast = map_flag(&map, "multicast");
    self->options.retention_us = map_int(&map, "retention_us");
    self->options.replicas = map_int_or(&map, "replicas", 1);
    self->options.retention_bytes = map_int_or(&map, "retention_bytes", 0);
    self->options.max_future_us = map_int(&map, "max_future_us");
    self->options.allowed_lateness_us = map_int_or(&map, "allowed_lateness_us", 0);
    self->options.ttl_us = map_int_or(&map, "ttl_us", 0);
    self->options.idle_timeout_us = map_int_or(&map, "idle_timeout_us", 0);
    self->options.batch_column = (uint32_t)map_within(&map, "batch_column", 0, UINT32_MAX);
    unpack_history_options(&map, &self->options);
    unpack_window(&map, &self->options.window);
    if (map.failed || (with_columns && !unpack_structure(&map, self, err))) {
        error_prepend(err, "definition of relation \"%s\"", self->name);
        relation_release(&self);
    }
    return self;
}

relation *unpack_relation(const msgpack_object *object, error *err)
{
    return unpack_definition(object, relation_new(), true, err);
}
