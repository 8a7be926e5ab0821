#include "sql/plan/keys.h"

#include "sql/plan/terms.h"

typedef struct {
    const plan *source;
    arena *memory;
    uint32_t next_label;
} inference;

static row_key key_of(inference *self, const plan_node *node);

int key_find_part(const row_key *self, uint32_t label, const bool *allowed)
{
    for (uint32_t i = 0; i < self->width; i++)
        if (self->labels[i] == label && (!allowed || allowed[i]))
            return (int)i;
    return -1;
}

bool key_is_within(const row_key *self, const bool *allowed)
{
    VECTOR_EACH (part, self->parts)
        if (key_find_part(self, *part, allowed) < 0)
            return false;
    return self->exists;
}

/* Columns that have nothing to do with each other, and no key. */
static row_key unrelated(inference *self, uint32_t width)
{
    row_key key = {.labels = ARENA_ARRAY(self->memory, uint32_t, width), .width = width};
    for (uint32_t i = 0; i < width; i++)
        key.labels[i] = self->next_label++;
    return key;
}

static void add_part(inference *self, row_key *key, uint32_t label)
{
    VECTOR_EACH (part, key->parts)
        if (*part == label)
            return;
    ARENA_PUSH(self->memory, key->parts, label);
}

static row_key key_of_input(inference *self, uint32_t number)
{
    const plan_input *input = &self->source->inputs.items[number];
    const relation *table = input->relation;
    row_key key = unrelated(self, input->schema.count);
    key.exists = table->kind == RELATION_CTABLE && !table->is_bag && input->mode != INPUT_VERSIONS;
    /* At one instant, a key has one version. */
    const bool is_instant = input->versions.at_instant || input->versions.at_own_times;
    for (uint32_t i = 0; i < table->key.count - is_instant; i++) {
        int at = schema_find_id(&input->schema, table->key.ids[i]);
        add_part(self, &key, at >= 0 ? key.labels[at] : self->next_label++);
    }
    return key;
}

/* Labels the first columns by what `items` copy from the input. */
static row_key copied(inference *self, const row_key *input, expr_list items, uint32_t width)
{
    row_key key = unrelated(self, width);
    for (size_t i = 0; i < items.count; i++) {
        int from = term_column(items.items[i]);
        if (from >= 0)
            key.labels[i] = input->labels[from];
    }
    return key;
}

static row_key key_of_aggregate(inference *self, const plan_node *node)
{
    row_key input = key_of(self, node->input);
    row_key key = copied(self, &input, node->aggregate.keys, node->schema.count);
    size_t count = node->aggregate.keys.count;
    key.exists = true;
    for (size_t i = 0; i < count; i++)
        if (node->aggregate.keys.items[i]->kind != EXPR_CONSTANT)
            add_part(self, &key, key.labels[i]);
    if (node->aggregate.windowed) {
        if (window_is_named_by(&node->aggregate.window, false))
            key.labels[count + 1] = key.labels[count];
        add_part(self, &key, key.labels[count + 1]);
    }
    return key;
}

static bool is_equated(inference *self, const row_key *side, expr_list keys)
{
    bool *equated = arena_zeroed(self->memory, side->width);
    VECTOR_EACH (key, keys)
        if (term_column(*key) >= 0)
            equated[term_column(*key)] = true;
    return key_is_within(side, equated);
}

static void relabel(row_key *key, uint32_t from, uint32_t to)
{
    for (uint32_t i = 0; i < key->width; i++)
        if (key->labels[i] == from)
            key->labels[i] = to;
    VECTOR_EACH (part, key->parts)
        if (*part == from)
            *part = to;
}

/* A side whose rows the other side's settle adds nothing to the key. */
static row_key joined(inference *self, const row_key sides[2], const bool settled[2],
                      const uint32_t *output, uint32_t width)
{
    row_key key = unrelated(self, width);
    for (uint32_t i = 0; i < width; i++)
        key.labels[i] = output[i] < sides[0].width ? sides[0].labels[output[i]]
                                                   : sides[1].labels[output[i] - sides[0].width];
    key.exists = true;
    for (int side = 0; side < 2; side++) {
        if (settled[side])
            continue;
        key.exists &= sides[side].exists;
        VECTOR_EACH (part, sides[side].parts)
            add_part(self, &key, *part);
    }
    return key;
}

/* Such a side has its key only beside one left row, so it cannot settle which row that is. */
static bool is_read_at_own_times(const inference *self, const plan_node *node)
{
    while (node->kind == PLAN_FILTER || node->kind == PLAN_PROJECT)
        node = node->input;
    return node->kind == PLAN_SCAN &&
           self->source->inputs.items[node->scan.input].versions.at_own_times;
}

static row_key key_of_join(inference *self, const plan_node *node)
{
    row_key sides[] = {key_of(self, node->input), key_of(self, node->right)};
    /* An unmatched row from each side could have NULLs in all of both keys. */
    if (node->join.kind == JOIN_FULL)
        return unrelated(self, node->schema.count);
    bool is_inner = node->join.kind == JOIN_INNER;
    bool settled[2] = {false, is_equated(self, &sides[1], node->join.right_keys)};
    settled[0] = is_inner && !settled[1] && !is_read_at_own_times(self, node->right) &&
                 is_equated(self, &sides[0], node->join.left_keys);
    for (size_t i = 0; is_inner && i < node->join.left_keys.count; i++) {
        int left = term_column(node->join.left_keys.items[i]);
        int right = term_column(node->join.right_keys.items[i]);
        if (left < 0 || right < 0)
            continue;
        uint32_t from = sides[1].labels[right], to = sides[0].labels[left];
        relabel(&sides[0], from, to);
        relabel(&sides[1], from, to);
    }
    return joined(self, sides, settled, node->join.output, node->schema.count);
}

static row_key key_of_lookup(inference *self, const plan_node *node)
{
    const relation *table = self->source->inputs.items[node->lookup.input].relation;
    row_key sides[] = {key_of(self, node->input), key_of_input(self, node->lookup.input)};
    bool settled[] = {false, !table->is_bag && column_list_equal(node->lookup.index, table->key)};
    if (node->lookup.summary) {
        sides[1] = unrelated(self, node->lookup.summary->aggregate->schema.count);
        settled[1] = true;
    } else if (node->input->kind == PLAN_VALUES && node->input->values.are_members) {
        settled[0] = true;
        settled[1] = false;
    }
    return joined(self, sides, settled, node->lookup.output, node->schema.count);
}

static row_key key_of_special(inference *self, const plan_node *node)
{
    row_key key = unrelated(self, node->schema.count);
    key.exists = node->special.has_key;
    if (node->special.keeps_key || node->special.key_operands) {
        const row_key input = key_of(self, node->input);
        const uint32_t operands = node->special.sides[0].operands;
        memcpy(key.labels, input.labels + operands, (input.width - operands) * sizeof *key.labels);
        for (uint32_t i = 0; i < node->special.key_operands; i++)
            add_part(self, &key, input.labels[i]);
        if (node->special.keeps_key) {
            key.exists = input.exists;
            VECTOR_EACH (part, input.parts)
                add_part(self, &key, *part);
        }
    }
    VECTOR_EACH (index, node->special.key_columns)
        add_part(self, &key, key.labels[key.width - node->special.added.count + *index]);
    return key;
}

static row_key key_of(inference *self, const plan_node *node)
{
    row_key key;
    switch (node->kind) {
    case PLAN_SCAN:
        return key_of_input(self, node->scan.input);
    case PLAN_FILTER:
    case PLAN_SORT:
    case PLAN_LIMIT:
        return key_of(self, node->input);
    case PLAN_PROJECT: {
        row_key input = key_of(self, node->input);
        key = copied(self, &input, node->project.columns, node->schema.count);
        key.exists = input.exists;
        key.parts = input.parts;
        return key;
    }
    case PLAN_LOOKUP:
        return key_of_lookup(self, node);
    case PLAN_JOIN:
        return key_of_join(self, node);
    case PLAN_AGGREGATE:
        return key_of_aggregate(self, node);
    case PLAN_FIRST:
        key = key_of(self, node->input);
        key.exists = true;
        key.parts.count = 0;
        VECTOR_EACH (index, node->first.key_columns)
            add_part(self, &key, key.labels[*index]);
        return key;
    case PLAN_SPECIAL:
        return key_of_special(self, node);
    case PLAN_VALUES:
    case PLAN_WINDOW:
    case PLAN_UPDATE:
        key = unrelated(self, node->schema.count);
        key.exists = node->kind == PLAN_VALUES && node->values.rows == 1;
        return key;
    }
    UNREACHABLE();
}

row_key key_of_plan(const plan *source, arena *memory)
{
    return key_of(&(inference){.source = source, .memory = memory}, source->root);
}
