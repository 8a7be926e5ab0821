/* A segment of the log, last or sealed, and a state file. */
#include "tests/support/base/virtual_disk.h"
#include "tests/support/fuzz/fuzz.h"
#include "tests/support/fuzz/no_checksums.h"
#include "topics/commit_log.h"
#include "topics/state_file.h"

enum { LAST_SEGMENT, SEALED_SEGMENT, STATE_FILE, KIND_COUNT };
enum { TOPICS = 2, RECORDS = 6 };

#define FIRST_PATH "/log/00000000000000000000.log"
#define STATE_PATH "/log/state"

static commit_log *open_log(disk *storage)
{
    return commit_log_open(storage, "/log", LOG_SEGMENT_BYTES, &(error){0});
}

static void write_log(disk *storage, bool seals)
{
    error err;
    commit_log *log = open_log(storage);
    for (uint64_t at = 0; at < RECORDS; at++) {
        commit_log_append(log, &(log_record){2, 1 + at % TOPICS, 1 + at / TOPICS, 1, (int64_t)at,
                                             FUZZ_BYTES("payload")});
        if (at % 3 < 2)
            continue;
        commit_log_end_commit(log);
        ASSERT(commit_log_flush(log, true, &err));
    }
    ASSERT(!seals || commit_log_roll(log, &err));
    commit_log_destroy(&log);
}

static void write_state(disk *storage, arena *memory)
{
    error err;
    state_writer *out = state_writer_new(storage, STATE_PATH, "fuzz", 1, &err);
    state_write_int(out, -7);
    state_write_bytes(out, FUZZ_BYTES("bytes"));
    state_write_batch(out, fuzz_rows(memory));
    ASSERT(state_writer_commit(out, &err));
    state_writer_destroy(&out);
}

void fuzz_make_seeds(arena *memory)
{
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        disk *storage = virtual_disk_new(1);
        write_log(storage, kind == SEALED_SEGMENT);
        write_state(storage, memory);
        fuzz_seed_choice(
            kind, virtual_disk_contents(storage, kind == STATE_FILE ? STATE_PATH : FIRST_PATH));
        virtual_disk_destroy(&storage);
    }
}

static bool copy_payload(void *memory, const log_record *record, error *err)
{
    (void)err;
    arena_copy(memory, record->payload.data, record->payload.size);
    return true;
}

static void read_topic(commit_log *log, uint64_t topic_id, arena *memory)
{
    error err;
    uint64_t seq;
    log_record record;
    commit_log_seek_time(log, topic_id, 3, &seq, &err);
    commit_log_seek_size(log, topic_id, 100, &seq, &err);
    seq = commit_log_extent(log, topic_id).first_seq;
    while (commit_log_read(log, topic_id, seq, &record, &err) && record.events > 0) {
        copy_payload(memory, &record, &err);
        ASSERT(record.seq + record.events > seq);
        seq = record.seq + record.events;
    }
}

static void read_log(disk *storage, arena *memory)
{
    error err;
    bool more;
    commit_log *log = open_log(storage);
    if (!log)
        return;
    commit_log_replay(log, 0, copy_payload, memory, &err);
    for (uint64_t topic_id = 1; topic_id <= TOPICS; topic_id++)
        read_topic(log, topic_id, memory);
    if (commit_log_release(log, 1, UINT64_MAX, &err) && commit_log_release(log, 2, 3, &err))
        commit_log_collect(log, commit_log_end(log), &more, &err);
    commit_log_destroy(&log);
}

static void read_state(disk *storage, arena *memory)
{
    state_reader *in = state_reader_new(storage, STATE_PATH, "fuzz", 1, &(error){0});
    if (!in)
        return;
    state_read_int(in);
    const slice bytes = state_read_bytes(in);
    arena_copy(memory, bytes.data, bytes.size);
    const batch *rows = state_read_batch(in, fuzz_fields(), memory);
    batch_copy(rows, memory);
    state_reader_destroy(&in);
}

void fuzz_one(slice input, arena *memory)
{
    const unsigned kind = fuzz_choose(&input, KIND_COUNT);
    disk *storage = virtual_disk_new(1);
    if (kind == SEALED_SEGMENT)
        write_log(storage, true);
    fuzz_write_file(storage, kind == STATE_FILE ? STATE_PATH : FIRST_PATH, input);
    (kind == STATE_FILE ? read_state : read_log)(storage, memory);
    virtual_disk_destroy(&storage);
}
