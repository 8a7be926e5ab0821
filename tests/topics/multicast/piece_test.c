#include "topics/multicast/piece.h"

#include "tests/support/base/unit.h"

#define TOPIC_ID 100

typedef struct {
    piece_sealer sealer;
    piece_opener opener;
    buffer piece, content;
} pair;

static int make_pair(void **state)
{
    pair *self = *state = NEW(pair);
    piece_sealer_start(&self->sealer, TOPIC_ID);
    self->opener = (piece_opener){.topic_id = TOPIC_ID, .key = self->sealer.key};
    return 0;
}

static int free_pair(void **state)
{
    pair *self = *state;
    buffer_free(&self->piece);
    buffer_free(&self->content);
    free(self);
    return 0;
}

static piece_verdict open_piece(pair *self)
{
    return piece_open(&self->opener, buffer_slice(&self->piece), &self->content);
}

static void a_piece_hides_its_content_and_opens_once(void **state)
{
    pair *self = *state;
    piece_seal(&self->sealer, slice_of("a secret price"), &self->piece);
    assert_null(memmem(self->piece.data, self->piece.size, "secret", 6));
    assert_int_equal(open_piece(self), PIECE_OPENED);
    assert_slice_is(buffer_slice(&self->content), "a secret price");
    assert_int_equal(open_piece(self), PIECE_REFUSED);
}

static void a_piece_with_any_byte_changed_or_cut_off_does_not_open(void **state)
{
    pair *self = *state;
    piece_seal(&self->sealer, slice_of("content"), &self->piece);
    const size_t size = self->piece.size;
    for (size_t at = 0; at < size; at++) {
        self->piece.data[at] ^= 1;
        assert_int_not_equal(open_piece(self), PIECE_OPENED);
        self->piece.data[at] ^= 1;
        self->piece.size = at;
        assert_int_not_equal(open_piece(self), PIECE_OPENED);
        self->piece.size = size;
    }
    assert_int_equal(open_piece(self), PIECE_OPENED);
}

static void a_reader_cannot_write_with_the_key_that_it_was_given(void **state)
{
    pair *self = *state;
    piece_sealer reader;
    piece_sealer_start(&reader, TOPIC_ID);
    reader.key = self->opener.key;
    piece_seal(&reader, slice_of("forged"), &self->piece);
    assert_int_equal(open_piece(self), PIECE_REFUSED);
    assert_int_equal(self->opener.next, 0);
}

static void a_sender_that_starts_again_has_other_keys_for_the_same_numbers(void **state)
{
    pair *self = *state;
    piece_sealer_start(&self->sealer, TOPIC_ID);
    assert_memory_not_equal(self->sealer.key.cipher, self->opener.key.cipher, 32);
    piece_seal(&self->sealer, slice_of("content"), &self->piece);
    assert_int_equal(open_piece(self), PIECE_OTHER_KEY);
}

static void frames_of_any_size_come_whole_or_not_at_all_when_pieces_are_lost(void **state)
{
    rng chance = {1};
    frame_assembler assembler = {0};
    buffer frame = {0}, content = {0};
    size_t whole = 0, torn = 0;
    for (int round = 0; round < 300; round++) {
        frame.size = 0;
        for (int64_t left = rng_between(&chance, 1, 3 * PIECE_MAX_BYTES / 8); left > 0; left--)
            buffer_append(&frame, &(uint64_t){rng_next(&chance)}, 8);
        bool has_lost = false, is_whole = false;
        for (size_t offset = 0; offset < frame.size; content.size = 0) {
            offset += piece_add_part(&content, buffer_slice(&frame), offset);
            assert_true(content.size <= PIECE_MAX_CONTENT_BYTES);
            if (rng_chance(&chance, 20)) {
                has_lost = true;
                frame_assembler_forget(&assembler);
            } else {
                slice unread = buffer_slice(&content);
                is_whole = frame_assembler_take(&assembler, &unread);
            }
        }
        assert_int_equal(is_whole, !has_lost);
        assert_true(has_lost || slice_equal(buffer_slice(&assembler.frame), buffer_slice(&frame)));
        ++*(is_whole ? &whole : &torn);
    }
    assert_true(whole > 50 && torn > 50);
    buffer_free(&frame);
    buffer_free(&content);
    buffer_free(&assembler.frame);
}

#define WITH_PAIR(test) cmocka_unit_test_setup_teardown(test, make_pair, free_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_PAIR(a_piece_hides_its_content_and_opens_once),
        WITH_PAIR(a_piece_with_any_byte_changed_or_cut_off_does_not_open),
        WITH_PAIR(a_reader_cannot_write_with_the_key_that_it_was_given),
        WITH_PAIR(a_sender_that_starts_again_has_other_keys_for_the_same_numbers),
        cmocka_unit_test(frames_of_any_size_come_whole_or_not_at_all_when_pieces_are_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
