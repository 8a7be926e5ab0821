#include "topics/multicast/piece.h"

#include <sodium.h>

#include "base/big_endian.h"

/* Where the header's fields start, after the version. */
enum { AT_TOPIC = 1, AT_KEY_ID = 9, AT_NUMBER = 17, HEADER_BYTES = 25 };
#define KEY_ID_BYTES 8
#define TAG_BYTES crypto_aead_chacha20poly1305_ietf_ABYTES
#define NONCE_BYTES crypto_aead_chacha20poly1305_ietf_NPUBBYTES
/* The frame's size, the part's offset in it, and the part's size. */
#define PART_HEADER_BYTES 10

_Static_assert(PIECE_OVERHEAD_BYTES == HEADER_BYTES + TAG_BYTES + crypto_sign_BYTES, "");
_Static_assert(sizeof(piece_key){0}.cipher == crypto_aead_chacha20poly1305_ietf_KEYBYTES, "");
_Static_assert(sizeof(piece_key){0}.signer == crypto_sign_PUBLICKEYBYTES, "");
_Static_assert(sizeof(piece_sealer){0}.secret == crypto_sign_SECRETKEYBYTES, "");

typedef struct {
    uint8_t bytes[crypto_generichash_BYTES];
} digest;

/* What is signed. Ed25519 by itself would hash the piece twice, and more slowly. */
static digest digest_of(const uint8_t *bytes, size_t size)
{
    digest result;
    crypto_generichash(result.bytes, sizeof result.bytes, bytes, size, NULL, 0);
    return result;
}

void piece_sealer_start(piece_sealer *self, uint64_t topic_id)
{
    ASSERT(sodium_init() >= 0);
    self->topic_id = topic_id;
    self->next = 0;
    crypto_aead_chacha20poly1305_ietf_keygen(self->key.cipher);
    crypto_sign_keypair(self->key.signer, self->secret);
}

void piece_seal(piece_sealer *self, slice content, buffer *out)
{
    ASSERT(content.size <= PIECE_MAX_CONTENT_BYTES);
    out->size = 0;
    buffer_reserve(out, content.size + PIECE_OVERHEAD_BYTES);
    buffer_append_char(out, PIECE_VERSION);
    big_endian_append(out, 8, (int64_t)self->topic_id);
    buffer_append(out, self->key.signer, KEY_ID_BYTES);
    big_endian_append(out, 8, (int64_t)self->next++);

    uint8_t *piece = (uint8_t *)out->data, nonce[NONCE_BYTES] = {0};
    memcpy(nonce, piece + AT_NUMBER, 8);
    crypto_aead_chacha20poly1305_ietf_encrypt(piece + HEADER_BYTES, NULL,
                                              (const uint8_t *)content.data, content.size, piece,
                                              HEADER_BYTES, NULL, nonce, self->key.cipher);
    out->size += content.size + TAG_BYTES;
    const digest sealed = digest_of(piece, out->size);
    crypto_sign_detached(piece + out->size, NULL, sealed.bytes, sizeof sealed.bytes, self->secret);
    out->size += crypto_sign_BYTES;
}

/* The tag is checked first, since that turns away a stranger's pieces at less cost. */
static bool is_authentic(const piece_key *key, slice sealed, buffer *content)
{
    const uint8_t *piece = (const uint8_t *)sealed.data;
    const size_t signed_bytes = sealed.size - crypto_sign_BYTES;
    uint8_t nonce[NONCE_BYTES] = {0};
    memcpy(nonce, piece + AT_NUMBER, 8);
    if (crypto_aead_chacha20poly1305_ietf_decrypt(
            (uint8_t *)buffer_reserve(content, sealed.size), NULL, NULL, piece + HEADER_BYTES,
            signed_bytes - HEADER_BYTES, piece, HEADER_BYTES, nonce, key->cipher) != 0)
        return false;
    const digest claimed = digest_of(piece, signed_bytes);
    return crypto_sign_verify_detached(piece + signed_bytes, claimed.bytes, sizeof claimed.bytes,
                                       key->signer) == 0;
}

piece_verdict piece_open(piece_opener *self, slice piece, buffer *content)
{
    ASSERT(sodium_init() >= 0);
    content->size = 0;
    if (piece.size < PIECE_OVERHEAD_BYTES || piece.size > PIECE_MAX_BYTES ||
        piece.data[0] != PIECE_VERSION ||
        big_endian_get(piece.data + AT_TOPIC, 8) != self->topic_id)
        return PIECE_REFUSED;
    if (memcmp(piece.data + AT_KEY_ID, self->key.signer, KEY_ID_BYTES) != 0)
        return PIECE_OTHER_KEY;
    const uint64_t number = big_endian_get(piece.data + AT_NUMBER, 8);
    if (number < self->next || !is_authentic(&self->key, piece, content))
        return PIECE_REFUSED;
    self->next = number + 1;
    content->size = piece.size - PIECE_OVERHEAD_BYTES;
    return PIECE_OPENED;
}

size_t piece_add_part(buffer *content, slice frame, size_t offset)
{
    if (content->size + PART_HEADER_BYTES >= PIECE_MAX_CONTENT_BYTES)
        return 0;
    const size_t size =
        MIN(frame.size - offset, PIECE_MAX_CONTENT_BYTES - PART_HEADER_BYTES - content->size);
    big_endian_append(content, 4, (int64_t)frame.size);
    big_endian_append(content, 4, (int64_t)offset);
    big_endian_append(content, 2, (int64_t)size);
    buffer_append(content, frame.data + offset, size);
    return size;
}

void frame_assembler_forget(frame_assembler *self)
{
    self->frame_bytes = 0;
}

/* A part that does not continue the frame at hand is passed over, and that frame with it. */
static void take_part(frame_assembler *self, size_t frame_bytes, size_t offset, slice part)
{
    if (offset == 0) {
        self->frame.size = 0;
        self->frame_bytes = frame_bytes;
    }
    if (frame_bytes == self->frame_bytes && frame_bytes <= PIECE_MAX_FRAME_BYTES &&
        offset == self->frame.size && offset + part.size <= frame_bytes)
        buffer_append(&self->frame, part.data, part.size);
    else
        frame_assembler_forget(self);
}

bool frame_assembler_take(frame_assembler *self, slice *content)
{
    while (content->size >= PART_HEADER_BYTES) {
        const char *header = content->data;
        const slice part = {header + PART_HEADER_BYTES, big_endian_get(header + 8, 2)};
        if (part.size > content->size - PART_HEADER_BYTES)
            break;
        *content = (slice){part.data + part.size, content->size - PART_HEADER_BYTES - part.size};
        take_part(self, big_endian_get(header, 4), big_endian_get(header + 4, 4), part);
        if (self->frame_bytes > 0 && self->frame.size == self->frame_bytes) {
            frame_assembler_forget(self);
            return true;
        }
    }
    content->size = 0;
    return false;
}
