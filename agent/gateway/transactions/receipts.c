#include "agent/gateway/transactions/receipts.h"

#include <inttypes.h>

typedef struct {
    gateway *door;
    size_t slot;
} held_slot;

static void give_back(void *resource)
{
    const held_slot *self = resource;
    self->door->receipts.are_held.items[self->slot] = false;
}

commit_receipt receipt_new(request *asked)
{
    gateway *door = asked->door;
    if (door->receipts.issued++ == 0)
        door->receipts.series = clock_random(door->host->clock);
    size_t slot = 0;
    while (slot < door->receipts.are_held.count && door->receipts.are_held.items[slot])
        slot++;
    if (slot == door->receipts.are_held.count)
        VECTOR_PUSH(door->receipts.are_held, true);
    door->receipts.are_held.items[slot] = true;
    arena_on_release(asked->memory, give_back,
                     arena_copy(asked->memory, &(held_slot){door, slot}, sizeof(held_slot)));
    return (commit_receipt){
        arena_printf(asked->memory, "~commit.%016" PRIx64 ".%zu", door->receipts.series, slot),
        door->receipts.issued};
}

void receipt_pack(commit_receipt self, map_writer *fields)
{
    pack_string(map_key(fields, "receipt"), self.name);
    pack_uint(map_key(fields, "receipt_number"), self.number);
}

static commit_receipt read_receipt(request *asked)
{
    const char *name = map_string_or(&asked->fields, "receipt", NULL);
    return (commit_receipt){name, name ? map_uint(&asked->fields, "receipt_number") : 0};
}

bool receipt_take(request *asked, transaction *part)
{
    const commit_receipt wanted = read_receipt(asked);
    if (wanted.name && part && !asked->fields.failed)
        transaction_leave_receipt(part, wanted);
    return !asked->fields.failed;
}

bool receipt_answer(request *asked)
{
    const commit_receipt wanted = read_receipt(asked);
    if (!wanted.name || asked->fields.failed)
        return !asked->fields.failed;
    bool is_overwritten = false;
    VECTOR_EACH (each, asked->door->home->topics) {
        const producer_mark *mark = topic_producer(*each, wanted.name);
        is_overwritten = is_overwritten || (mark && mark->next_seq > wanted.number);
        if (!mark || mark->next_seq != wanted.number)
            continue;
        map_writer answer = request_reply(asked);
        if ((*each)->timeline)
            pack_time(map_key(&answer, "system_time"), mark->last_time_us);
        return true;
    }
    return !is_overwritten ||
           error_set(&asked->err, SQLSTATE_OUTCOME_UNKNOWN, "%s no longer knows of that commit",
                     asked->door->home->name);
}
