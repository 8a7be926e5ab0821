/* Multicast: pieces as they come from the group, their content once it is opened, and both sides
 * of `listen`. */
#include "tests/support/fuzz/fuzz.h"
#include "topics/multicast/terms.h"

enum { AS_PIECE, AS_CONTENT, AS_REPORT, AS_OFFER, CHOICES };

#define TOPIC_ID 100

static piece_sealer *sealer(void)
{
    static piece_sealer only;
    if (!only.topic_id)
        piece_sealer_start(&only, TOPIC_ID);
    return &only;
}

static void seed_and_clear(unsigned choice, buffer *bytes)
{
    fuzz_seed_choice(choice, buffer_slice(bytes));
    bytes->size = 0;
}

void fuzz_make_seeds(arena *memory)
{
    (void)memory;
    buffer content = {0}, out = {0};
    piece_add_part(&content, slice_of("one frame"), 0);
    piece_add_part(&content, slice_of("the end of another"), 8);
    piece_seal(sealer(), buffer_slice(&content), &out);
    seed_and_clear(AS_PIECE, &out);
    seed_and_clear(AS_CONTENT, &content);

    map_writer map = map_begin(&out);
    listener_report_pack(&(listener_report){1, "a2", LISTENER_FALLBACK, true, "why", 1, 2}, &map);
    seed_and_clear(AS_REPORT, &out);
    const multicast_offer offers[] = {
        {.kind = OFFER_REFUSED, .refusal = "why"},
        {.kind = OFFER_MADE, .group = {0xefc00001, 1, 7600, 1 << 20, 1000, 1}}};
    for (size_t at = 0; at < COUNT_OF(offers); at++) {
        map = map_begin(&out);
        multicast_offer_pack(&offers[at], &map);
        seed_and_clear(AS_OFFER, &out);
    }
    buffer_free(&content);
    buffer_free(&out);
}

/* No input has this run's keys. It is given their id, so that it reaches the cipher. */
static void try_piece(slice input, arena *memory)
{
    piece_opener opener = {.topic_id = TOPIC_ID, .key = sealer()->key};
    char *piece = arena_copy(memory, input.data, input.size);
    if (input.size >= 17)
        memcpy(piece + 9, opener.key.signer, 8);
    buffer content = {0};
    ASSERT(piece_open(&opener, (slice){piece, input.size}, &content) != PIECE_OPENED);
    ASSERT(opener.next == 0);
    buffer_free(&content);
}

static void try_content(slice input)
{
    frame_assembler assembler = {0};
    size_t whole_bytes = 0;
    for (slice unread = input; frame_assembler_take(&assembler, &unread);)
        whole_bytes += assembler.frame.size;
    ASSERT(whole_bytes <= input.size);
    buffer_free(&assembler.frame);
}

static void try_message(unsigned choice, slice input, arena *memory)
{
    error err;
    const msgpack_object *parsed = message_parse(input, memory, &err);
    if (!parsed)
        return;
    map_reader map = map_read(parsed, memory, &err);
    listener_report report;
    multicast_offer offer;
    if (choice == AS_REPORT && listener_report_read(&map, &report))
        ASSERT(slice_is_text(slice_of(report.name)) && slice_is_text(slice_of(report.reason)));
    if (choice == AS_OFFER && multicast_offer_read(&map, &offer))
        ASSERT(offer.kind != OFFER_MADE || net_group_check(&offer.group, &err));
}

void fuzz_one(slice input, arena *memory)
{
    const unsigned choice = fuzz_choose(&input, CHOICES);
    if (choice == AS_PIECE)
        try_piece(input, memory);
    else if (choice == AS_CONTENT)
        try_content(input);
    else
        try_message(choice, input, memory);
}
