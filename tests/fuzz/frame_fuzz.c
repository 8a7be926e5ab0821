/* Batches as frames. What a client's frame decodes to survives being encoded again. */
#include "topics/frame.h"

#include "tests/support/fuzz/fuzz.h"
#include "tests/support/fuzz/no_checksums.h"

enum { MAX_BYTES = 1 << 16 };

void fuzz_make_seeds(arena *memory)
{
    const batch *rows = fuzz_rows(memory);
    uint32_t repeats[64];
    for (uint32_t at = 0; at < COUNT_OF(repeats); at++)
        repeats[at] = at % 2;
    const schema *pair = schema_from_text("k int, yes boolean", memory);
    batch *changes = batch_from_text(pair, "1, t; - 2, f; < 3, t; > 3, NULL", memory);
    changes->behind = (int64_t[]){WATERMARK_NONE, 5, 6, 7};
    const batch *samples[] = {rows, batch_slice(rows, 0, 0, memory),
                              batch_slice(rows, 0, 1, memory),
                              batch_take(rows, repeats, COUNT_OF(repeats), memory), changes};
    for (size_t at = 0; at < 2 * COUNT_OF(samples); at++) {
        buffer bytes = {0};
        frame_encode(samples[at / 2], at % 2, &bytes);
        fuzz_seed(buffer_slice(&bytes));
        buffer_free(&bytes);
    }
}

static void check_round_trip(const batch *rows, arena *memory)
{
    error err;
    frame opened;
    buffer bytes = {0};
    frame_encode(rows, true, &bytes);
    ASSERT(frame_open(buffer_slice(&bytes), &opened, &err));
    const batch *again =
        frame_decode(&opened, rows->schema, FRAME_FOREIGN, FRAME_NO_LIMIT, memory, &err);
    ASSERT(again && slice_equal(fuzz_format(rows, memory), fuzz_format(again, memory)));
    buffer_free(&bytes);
}

void fuzz_one(slice input, arena *memory)
{
    error err;
    frame opened;
    if (!frame_open(input, &opened, &err))
        return;
    const schema *own = frame_schema(&opened, MAX_BYTES, memory, &err);
    if (own)
        frame_decode(&opened, own, FRAME_TRUSTED, MAX_BYTES, memory, &err);
    const batch *rows =
        frame_decode(&opened, fuzz_fields(), FRAME_FOREIGN, MAX_BYTES, memory, &err);
    if (rows)
        check_round_trip(rows, memory);
}
