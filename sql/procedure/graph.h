/* The graph that a catalog's triggers form: one leads to another if what it writes reaches the
 * other's source, at once or through views. A window's triggers are part of what writes the window,
 * and are not in it. One that runs in shards is in it once, as its whole. */
#pragma once

#include "sql/procedure/library.h"

typedef struct {
    const relation *definition;
    routine *action; /* NULL if it cannot be planned */
    const error *failure;
    const relation *dataflow; /* or NULL */
    bool is_weak;
    uint32_t nest;      /* the nested transaction that it is part of, from 1; or 0 */
    bool is_fed_inside; /* another part of that writes its source */
} graph_node;

typedef struct {
    /* Each comes after those that lead to it, and the parts of a nested transaction are together.
     */
    VECTOR(graph_node) nodes;
    /* For each entry of the catalog, whether rejected rows lead to it. */
    const bool *follows_rejected;
} trigger_graph;

/* Fails on a cycle, and on a dataflow that is wrong in itself or cannot be run as it says. Then
 * `*culprit` is that dataflow, or NULL. */
bool trigger_graph_build(library *routines, arena *memory, trigger_graph *graph,
                         const relation **culprit, error *err);
