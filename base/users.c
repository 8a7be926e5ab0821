#include "base/users.h"

user_list users_copy(const user_list *self)
{
    user_list copy = {.are_set_up = self->are_set_up};
    VECTOR_EACH (each, self->entries)
        VECTOR_PUSH(copy.entries, *each);
    VECTOR_EACH (each, self->grants)
        VECTOR_PUSH(copy.grants, *each);
    return copy;
}

void users_free(user_list *self)
{
    VECTOR_FREE(self->entries);
    VECTOR_FREE(self->grants);
}

const user_entry *users_find(const user_list *self, const char *name)
{
    VECTOR_EACH (each, self->entries)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

static int compare_ids(const void *id, const void *entry)
{
    const uint64_t a = *(const uint64_t *)id, b = ((const user_entry *)entry)->id;
    return (a > b) - (a < b);
}

const user_entry *users_find_id(const user_list *self, uint64_t id)
{
    return self->entries.count > 0 ? bsearch(&id, self->entries.items, self->entries.count,
                                             sizeof(user_entry), compare_ids)
                                   : NULL;
}

const user_entry *users_find_key(const user_list *self, slice key)
{
    if (key.size == CURVE_KEY_CHARS)
        VECTOR_EACH (each, self->entries)
            if (memcmp(each->password_key.text, key.data, key.size) == 0 ||
                memcmp(each->own_key.text, key.data, key.size) == 0)
                return each;
    return NULL;
}

void users_remove(user_list *self, uint64_t id)
{
    for (size_t at = self->entries.count; at-- > 0;)
        if (self->entries.items[at].id == id)
            VECTOR_REMOVE(self->entries, at);
    for (size_t at = self->grants.count; at-- > 0;)
        if (self->grants.items[at].user_id == id)
            VECTOR_REMOVE(self->grants, at);
}

/* Sets *at to where the grant is, or belongs. */
static bool locate(const user_list *self, uint64_t user_id, uint64_t relation_id, size_t *at)
{
    const grant_entry *grants = self->grants.items;
    size_t low = 0, high = self->grants.count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (grants[middle].user_id < user_id ||
            (grants[middle].user_id == user_id && grants[middle].relation_id < relation_id))
            low = middle + 1;
        else
            high = middle;
    }
    *at = low;
    return low < self->grants.count && grants[low].user_id == user_id &&
           grants[low].relation_id == relation_id;
}

unsigned users_granted(const user_list *self, uint64_t user_id, uint64_t relation_id)
{
    size_t at;
    return locate(self, user_id, relation_id, &at) ? self->grants.items[at].rights : 0;
}

void users_set_granted(user_list *self, grant_entry changed)
{
    size_t at;
    if (locate(self, changed.user_id, changed.relation_id, &at))
        VECTOR_REMOVE(self->grants, at);
    if (!changed.rights)
        return;
    VECTOR_PUSH(self->grants, changed);
    grant_entry *place = &self->grants.items[at];
    memmove(place + 1, place, (self->grants.count - 1 - at) * sizeof *place);
    *place = changed;
}

void users_forget_relation(user_list *self, uint64_t relation_id)
{
    for (size_t at = self->grants.count; at-- > 0;)
        if (self->grants.items[at].relation_id == relation_id)
            VECTOR_REMOVE(self->grants, at);
}
