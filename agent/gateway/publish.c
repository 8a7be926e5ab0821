/* publish and producer. */
#include "agent/gateway/publish.h"

#include "agent/gateway/handlers.h"
#include "agent/gateway/load_target.h"
#include "agent/gateway/publication.h"
#include "agent/gateway/staging.h"
#include "agent/gateway/transactions/requests.h"
#include "base/sharding.h"

/* `unreadable` is what the agent, and not the sender, could not read. */
static bool commit(request *asked, topic *target, const publication *events,
                   rejection_list unreadable)
{
    publication_result result;
    if (!write_publication(asked->door->home, target, events, asked->memory, &result, &asked->err))
        return false;
    publication_answer(asked, &result, unreadable);
    return true;
}

static bool commit_staged(request *asked, staged_transaction *open, topic *target,
                          publication events)
{
    events.seq = open->first_seq;
    events.is_atomic = events.is_one_batch = true;
    events.groups = open->groups.items;
    events.group_count = open->groups.count;
    VECTOR_EACH (group, open->groups)
        group->rows->schema = publication_schema(asked, target->definition);
    return commit(asked, target, &events, (rejection_list){0});
}

static bool continue_transaction(request *asked, topic *target, const publication *part)
{
    const bool is_last = !map_flag(&asked->fields, "more");
    /* An import commits on several shards, so each says beforehand whether it will. */
    if (!is_last && part->seq > 0 && part->system_time_us &&
        relation_is_shard(target->definition) &&
        !write_check_part(asked->door->home, target, part, asked->memory, &asked->err))
        return false;
    staged_transaction *open = staging_add(asked, target->definition, part);
    if (!open || !is_last)
        return open != NULL;
    const bool ok = commit_staged(asked, open, target, *part);
    staging_end(asked->door->staging, open);
    return ok;
}

bool publish_as_statement(request *asked, topic *target, batch *rows)
{
    gateway *door = asked->door;
    const write_plan how = {.target = target->definition,
                            .on_conflict =
                                map_flag(&asked->fields, "insert") ? WRITE_FAIL : WRITE_REPLACE};
    transaction *within = transaction_of(asked), *own = NULL;
    if (!within) {
        within = own = transaction_new(door->home, door->cluster, SNAPSHOT_FOR_EACH, 0);
        transaction_start_statement(own, 1);
    }
    const bool ok = !asked->fields.failed &&
                    transaction_write(within, &how, true, (batch_list){&rows, 1, 1}, asked->memory,
                                      &(write_outcome){0}, &asked->err) &&
                    (!own || transaction_commit_whole(own, &asked->err));
    transaction_destroy(&own);
    return ok;
}

void publish_answer_statement(request *asked, uint64_t rows)
{
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "accepted"), rows);
    pack_array(map_key(&answer, "rejected"), 0);
}

bool handle_publish(request *asked)
{
    const relation *named = request_relation(asked);
    if (!named || !load_target_check_writable(named, &asked->err))
        return false;
    if (relation_is_sharded(named))
        return publish_to_shards(asked, named);
    if (!transaction_enter_publication(asked, named))
        return false;
    if (!partition_owns(asked->door->home, named) && !map_has(&asked->fields, "topic_id"))
        return request_forward(asked, named->partition, NULL);

    topic *target = request_owned_topic(asked);
    publication events;
    if (!target || !publication_read(asked, named, &events))
        return false;
    if (transaction_of(asked) || map_flag(&asked->fields, "insert")) {
        const uint32_t rows = events.groups->rows->rows;
        if (!publication_check_plain(asked, &events) ||
            !publish_as_statement(asked, target, events.groups->rows))
            return false;
        publish_answer_statement(asked, rows);
        return true;
    }
    if (staging_takes(asked, named, &events))
        return continue_transaction(asked, target, &events);
    return !asked->fields.failed &&
           commit(asked, target, &events, publication_own_rejections(asked, &events));
}

bool handle_producer(request *asked)
{
    const topic *target = request_owned_topic(asked);
    const char *name = target ? map_string(&asked->fields, "producer") : NULL;
    if (!target || asked->fields.failed)
        return false;
    const producer_mark *mark = topic_producer(target, name);
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "seq"), mark ? mark->next_seq : 1);
    if (mark && mark->has_digest)
        pack_uint(map_key(&answer, "digest"), mark->digest);
    return true;
}
