#include "base/relay_tag.h"

/* A channel's tag has eight bytes, so none starts like this. */
static const char opening[] = "relayed by";
#define FIXED_BYTES (sizeof opening + sizeof(uint32_t) + 1)

void relay_tag_write(const relay_tag *tag, buffer *out)
{
    ASSERT(tag->key.size <= UINT8_MAX);
    buffer_append(out, opening, sizeof opening);
    buffer_append(out, &tag->slot, sizeof tag->slot);
    buffer_append_char(out, (char)tag->key.size);
    buffer_append(out, tag->key.data, tag->key.size);
    buffer_append_char(out, '>');
    buffer_append(out, tag->peer.data, tag->peer.size);
}

bool relay_tag_read(slice bytes, relay_tag *out)
{
    if (bytes.size <= FIXED_BYTES || memcmp(bytes.data, opening, sizeof opening) != 0)
        return false;
    const size_t key_size = (uint8_t)bytes.data[FIXED_BYTES - 1], rest = bytes.size - FIXED_BYTES;
    if (key_size >= rest)
        return false;
    memcpy(&out->slot, bytes.data + sizeof opening, sizeof out->slot);
    out->key = (slice){bytes.data + FIXED_BYTES, key_size};
    out->peer = (slice){out->key.data + key_size, rest - key_size};
    return true;
}
