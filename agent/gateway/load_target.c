#include "agent/gateway/load_target.h"

#include "base/rights.h"
#include "topics/frame.h"

bool load_target_check_writable(const relation *target, error *err)
{
    if (relation_is_system(target) || target->timeline_of)
        return error_set(err, SQLSTATE_READ_ONLY, "%s is a system relation, and is read-only",
                         target->name);
    if (target->source_id)
        return error_set(err, SQLSTATE_READ_ONLY,
                         "%s is a mirror, and is read-only; write to its table in the database",
                         target->name);
    if (target->query)
        return error_set(err, SQLSTATE_WRONG_KIND,
                         "%s is a view, and only its query writes it; publish to its input, %s",
                         target->name, target->inputs.items[0]->name);
    return true;
}

bool load_target_open(load_target *self, const catalog *known, uint64_t user_id, const char *name,
                      error *err)
{
    const relation *found = catalog_require(known, name, err);
    if (!found || !catalog_check_public(found, err) ||
        !rights_check(known, user_id, found, RIGHT_WRITE, err))
        return false;
    if (!relation_has_topic(found))
        return error_set(err, SQLSTATE_WRONG_KIND, "%s is a %s, not a stream or a CTable",
                         found->name, relation_kind_name(found->kind));
    if (!load_target_check_writable(found, err))
        return false;
    *self = (load_target){relation_retain(found), NULL, found->schema};
    if (found->options.history) {
        self->timeline = relation_retain(catalog_find_id(known, found->id + 1));
        self->fields = self->timeline->schema;
        self->fields.count = (uint32_t)schema_find_id(&self->fields, COLUMN_ID_SYSTEM_FROM);
    }
    return true;
}

void load_target_close(load_target *self)
{
    relation_release(&self->definition);
    relation_release(&self->timeline);
}

bool load_target_check_unchanged(const load_target *self, const catalog *known, error *err)
{
    const relation *was = self->definition, *is = catalog_find(known, was->name);
    return (is && is->id == was->id && is->schema_version == was->schema_version) ||
           error_set(err, SQLSTATE_SERIALIZATION, "%s was altered or dropped during the load",
                     was->name);
}

map_writer load_target_request(const load_target *self, const batch *rows, buffer *out)
{
    map_writer fields = request_begin(out, "publish");
    pack_string(map_key(&fields, "topic"), self->definition->name);
    const size_t start = pack_bytes_begin(map_key(&fields, "batch"));
    frame_encode(rows, false, out);
    pack_bytes_end(out, start);
    return fields;
}
