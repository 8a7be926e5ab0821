/* How far topics have come, as agents tell each other. */
#pragma once

#include "topics/message.h"

typedef struct {
    uint64_t topic_id, seq;
    int64_t watermark_us;
} topic_head;

typedef VECTOR(topic_head) head_list;

void pack_heads(buffer *out, const head_list *heads);
/* Adds the message's "heads", in its memory. */
bool unpack_heads(map_reader *message, head_list *heads);
/* NULL if there is none. */
const topic_head *find_head(const head_list *heads, uint64_t topic_id);
