/* The rules for queries whose input has no end. */
#include "sql/plan/history/versions.h"
#include "sql/plan/nodes.h"
#include "sql/plan/passes.h"
#include "sql/plan/regroup_windows.h"
#include "sql/plan/stream_joins.h"

int event_time_column(const relation *stream)
{
    if (stream->watermark_column)
        return schema_find_id(&stream->schema, stream->watermark_column);
    for (uint32_t i = 0; i < stream->schema.count; i++)
        if (stream->schema.fields[i].is_event_time)
            return (int)i;
    return -1;
}

static plan_node *continue_scan(planner *self, plan_node *scan)
{
    const plan_input *input = &self->sources.items[scan->scan.input].input;
    if (input->mode == INPUT_RETAINED)
        return refuse(self, scan->position, SQLSTATE_UNSUPPORTED,
                      "retained() is for finite queries; name the stream itself%s",
                      self->view ? ", as a new view starts from what it retains"
                                 : " and add SINCE START, or use retained() for every stream");
    scan->retracts = input->mode == INPUT_ROWS || input->mode == INPUT_VERSIONS;
    return scan;
}

static plan_node *continue_aggregate(planner *self, plan_node *node)
{
    plan_node *regrouped = regroup_windows(self, node);
    if (regrouped)
        return regrouped;
    bool windowed = node->aggregate.windowed, closes = windowed && self->mode == RUN_INSERTS;
    node->aggregate.emit = closes ? EMIT_CLOSED : EMIT_CHANGES;
    if (windowed && !closes && self->view)
        node->aggregate.allowed_lateness_us = self->view->options.allowed_lateness_us;
    /* Without calls it is a DISTINCT, whose rows never change once they are given. */
    node->retracts |= !closes && node->aggregate.calls.count > 0;
    node_derive(self, node, 0);
    return node;
}

static plan_node *continue_sort(planner *self, plan_node *sort)
{
    /* The ORDER BY of a DISTINCT ON has done its work in choosing the rows. */
    if (sort->input->kind == PLAN_FIRST)
        return sort->input;
    return refuse(self, sort->position, SQLSTATE_UNSUPPORTED,
                  self->view ? "a view cannot have ORDER BY, as its rows keep coming and have no "
                               "order; sort when you select from it, or add LIMIT in a CTable"
                             : "a push query cannot have ORDER BY, as its rows never end; sort a "
                               "finite query of a CTable or of retained(stream)");
}

static plan_node *continue_limit(planner *self, plan_node *limit)
{
    if (self->view)
        return refuse(self, limit->position, SQLSTATE_UNSUPPORTED,
                      "a view cannot have LIMIT or OFFSET, as it runs without end; limit the rows "
                      "when you select from it, or add ORDER BY in a CTable");
    if (limit->retracts && self->mode == RUN_CHANGES)
        return refuse(self, limit->position, SQLSTATE_UNSUPPORTED,
                      "over rows that change, only the whole query can have a LIMIT, which counts "
                      "changes, and none can have an OFFSET");
    return limit;
}

plan_node *make_continuous(planner *self, plan_node *node)
{
    if (node->kind == PLAN_SCAN)
        return continue_scan(self, node);
    if (node->kind == PLAN_VALUES)
        return node;
    gather_join_terms(self, node);
    node->input = make_continuous(self, node->input);
    if (!node->input)
        return NULL;
    if (node->right) {
        node->right = make_continuous(self, node->right);
        if (!node->right)
            return NULL;
    }
    if (!retime_windows(self, node))
        return NULL;
    node->retracts = node->input->retracts;
    node_derive(self, node, 0);
    switch (node->kind) {
    case PLAN_SPECIAL:
        node = node->special.kind->make_continuous(self, node);
        if (node)
            node_derive(self, node, 0);
        return node;
    case PLAN_JOIN:
        return continue_join(self, node);
    case PLAN_WINDOW:
        if (!node_is_stream(self, node->input))
            return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                          "in a view or push query, windows can only be laid over a stream; for a "
                          "CTable, group by date_trunc() or date_bin(), and make a windowed "
                          "subquery a stream view of its own");
        return node;
    case PLAN_AGGREGATE:
        return continue_aggregate(self, node);
    case PLAN_FIRST:
        node->first.emit = EMIT_CHANGES;
        node->retracts = true;
        return node;
    case PLAN_SORT:
        return continue_sort(self, node);
    case PLAN_LIMIT:
        return continue_limit(self, node);
    default:
        return node;
    }
}

static bool is_volatile(const expr *item)
{
    return item && expr_is_volatile(item);
}

static bool any_volatile(expr_list items)
{
    VECTOR_EACH (item, items)
        if (is_volatile(*item))
            return true;
    return false;
}

static bool has_volatile(const plan_node *node)
{
    switch (node->kind) {
    case PLAN_VALUES:
        return any_volatile(node->values.cells);
    case PLAN_FILTER:
        return is_volatile(node->filter.condition);
    case PLAN_PROJECT:
        return any_volatile(node->project.columns);
    case PLAN_JOIN:
        return is_volatile(node->join.condition);
    case PLAN_AGGREGATE:
        VECTOR_EACH (call, node->aggregate.calls)
            if (is_volatile(call->argument) || is_volatile(call->filter))
                return true;
        return any_volatile(node->aggregate.keys);
    default:
        return false;
    }
}

/* A delete must meet the same expressions as its insert did, or it would not cancel it. */
static bool is_repeatable(const plan_node *node)
{
    bool sees_deletes = node->kind == PLAN_JOIN || !node->input || node->input->retracts;
    return !(sees_deletes && has_volatile(node)) && (!node->input || is_repeatable(node->input)) &&
           (!node->right || is_repeatable(node->right));
}

static bool has_window(const plan_node *node)
{
    return node && (node->kind == PLAN_WINDOW || has_window(node->input));
}

static bool refuse_changes(planner *self, const plan_node *root)
{
    const plan_node *cause = root;
    for (;;) {
        if (cause->input && cause->input->retracts)
            cause = cause->input;
        else if (cause->right && cause->right->retracts)
            cause = cause->right;
        else
            break;
    }
    const char *what = "the rows of a CTable change", *other_way = "";
    if (cause->kind == PLAN_FIRST) {
        what = "DISTINCT ON replaces its rows as events arrive";
    } else if (cause->kind == PLAN_AGGREGATE) {
        what = "this aggregate changes its rows as events arrive";
        other_way = has_window(cause)
                        ? ", or group by window_start, window_end and any PARTITION BY columns "
                          "themselves, and read the window only after grouping"
                        : ", or group by the windows of TUMBLE or HOP";
    }
    if (self->view)
        return refuse(self, cause->position, SQLSTATE_BAD_DEFINITION,
                      "a stream can only be appended to, but %s; use CREATE CTABLE%s", what,
                      other_way);
    return refuse(self, cause->position, SQLSTATE_UNSUPPORTED,
                  "a push query can only give inserts, but %s; add EMIT CHANGES%s, or select from "
                  "retained(stream) for one answer",
                  what, other_way);
}

bool check_continuous(planner *self, const plan_node *root)
{
    if (self->watermarks.count)
        return refuse(self, self->watermarks.items[0].position, SQLSTATE_UNSUPPORTED,
                      "watermark() is for finite queries, not for views or push queries");
    if (!versions_check_continuous(self))
        return false;
    if (self->mode == RUN_INSERTS && root->retracts)
        return refuse_changes(self, root);
    if (!is_repeatable(root))
        return refuse(self, self->volatile_position, SQLSTATE_UNSUPPORTED,
                      "a function such as now() cannot be applied continuously to rows that "
                      "change, as the result would not follow the clock; use it when you select "
                      "from a view");
    return true;
}
