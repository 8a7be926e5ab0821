/* Stands between a look-up and its table, for a transaction that notes the keys and adds its own
 * writes. */
#pragma once

#include "agent/operators/pipeline.h"

struct lookup_layer {
    /* As ctable_index_probe(), but one key's matches come in no set order. */
    bool (*probe)(lookup_layer *self, ctable_index *index, ctable_probe *probe,
                  const schema *fields, arena *memory, ctable_matches *out);
    /* As history_probe(), in the input's columns. */
    bool (*probe_versions)(lookup_layer *self, int64_t system_time_us, const column *keys,
                           const column *valid_times, uint32_t key_rows, arena *memory,
                           ctable_matches *out, error *err);
};

static inline bool binding_probe(const input_binding *self, ctable_index *index,
                                 ctable_probe *probe, const schema *fields, arena *memory,
                                 ctable_matches *out)
{
    return self->layer ? self->layer->probe(self->layer, index, probe, fields, memory, out)
                       : ctable_index_probe(index, probe, fields, memory, out);
}
