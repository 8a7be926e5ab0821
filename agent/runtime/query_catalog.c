/* Notices when DDL takes away what a running query reads. */
#include "agent/runtime/query_state.h"

static bool check_column(const relation *planned, const relation *present, uint32_t id, error *err)
{
    const int at = schema_find_id(&planned->schema, id);
    if (at >= 0 && schema_find_id(&present->schema, id) < 0)
        return error_set(err, SQLSTATE_NO_COLUMN, "column \"%s\" of %s was dropped",
                         planned->schema.fields[at].name, present->name);
    return true;
}

static bool check_columns(const query *self, uint32_t number, column_list keys, error *err)
{
    const plan_input *input = &self->plan->inputs.items[number];
    const relation *planned = input->relation;
    const relation *present = catalog_find_id(self->home->catalog, planned->id);
    if (!present)
        return error_set(err, SQLSTATE_NO_RELATION, "%s was dropped", planned->name);
    if (!column_list_equal(planned->key, present->key))
        return error_set(err, SQLSTATE_WRONG_STATE, "%s has another key now; run the query again",
                         present->name);
    bool ok = true;
    for (uint32_t at = 0; ok && at < input->schema.count; at++)
        ok = check_column(planned, present, input->schema.fields[at].id, err);
    for (uint32_t at = 0; ok && at < keys.count; at++)
        ok = check_column(planned, present, keys.ids[at], err);
    return ok;
}

/* Whether all that the node reads is still in the catalog. */
static bool check_node(const query *self, const plan_node *node, error *err)
{
    if (!node)
        return true;
    if (node->kind == PLAN_SCAN)
        return check_columns(self, node->scan.input, (column_list){0}, err);
    if (node->kind == PLAN_LOOKUP &&
        !check_columns(self, node->lookup.input, node->lookup.index, err))
        return false;
    return check_node(self, node->input, err) && check_node(self, node->right, err);
}

/* A finite query has its snapshots. An endless one would go on with NULLs, or a dead table. */
bool query_follow_catalog(query *self, error *err)
{
    const bool is_done = self->pipeline && pipeline_is_done(self->pipeline);
    if (self->plan->continuous && !is_done &&
        self->catalog_version != self->home->catalog->version &&
        !check_node(self, self->plan->root, err))
        return false;
    self->catalog_version = self->home->catalog->version;
    return true;
}
