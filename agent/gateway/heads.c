#include "agent/gateway/heads.h"

void pack_heads(buffer *out, const head_list *heads)
{
    pack_array(out, heads->count);
    VECTOR_EACH (head, *heads) {
        map_writer fields = map_begin(out);
        pack_uint(map_key(&fields, "topic_id"), head->topic_id);
        pack_uint(map_key(&fields, "seq"), head->seq);
        pack_int(map_key(&fields, "watermark"), head->watermark_us);
    }
}

bool unpack_heads(map_reader *message, head_list *heads)
{
    const msgpack_object_array items = map_array(message, "heads");
    for (uint32_t at = 0; at < items.size && !message->failed; at++) {
        map_reader fields = map_read(&items.ptr[at], message->memory, message->err);
        topic_head head = {.topic_id = map_uint(&fields, "topic_id")};
        head.seq = map_uint(&fields, "seq");
        head.watermark_us = map_int(&fields, "watermark");
        ARENA_PUSH(message->memory, *heads, head);
        message->failed = fields.failed;
    }
    return !message->failed;
}

const topic_head *find_head(const head_list *heads, uint64_t topic_id)
{
    VECTOR_EACH (head, *heads)
        if (head->topic_id == topic_id)
            return head;
    return NULL;
}
