#include "topics/commit_log.h"

#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_disk.h"
#include "topics/log_check.h"

#define TOPICS 3
#define ENTRY_BYTES 48
#define FIRST_SEGMENT "log/00000000000000000000.log"

typedef struct {
    log_record record;
    bool ends_commit;
} written;

/* A log beside a list of all that it was given. */
typedef struct {
    disk *storage;
    commit_log *log;
    arena *memory;
    rng chance;
    uint64_t segment_bytes, max_payload_bytes;
    VECTOR(written) model;
    log_position acknowledged, checkpoint, replayed;
    uint64_t released[TOPICS];
    error err;
} fixture;

static bool open_log(fixture *f)
{
    commit_log_destroy(&f->log);
    f->log = commit_log_open(f->storage, "log", f->segment_bytes, &f->err);
    return f->log != NULL;
}

static fixture start(uint64_t seed, uint64_t segment_bytes, uint64_t max_payload_bytes)
{
    return (fixture){.storage = virtual_disk_new(seed),
                     .memory = arena_new(),
                     .chance = {seed},
                     .segment_bytes = segment_bytes,
                     .max_payload_bytes = max_payload_bytes};
}

static void finish(fixture *f)
{
    commit_log_destroy(&f->log);
    virtual_disk_destroy(&f->storage);
    arena_destroy(&f->memory);
}

static uint64_t next_seq(const fixture *f, uint64_t topic)
{
    for (size_t i = f->model.count; i-- > 0;) {
        const log_record *record = &f->model.items[i].record;
        if (record->topic_id == topic && record->events > 0)
            return record->seq + record->events;
    }
    return 1;
}

static void commit(fixture *f)
{
    for (int64_t left = rng_between(&f->chance, 1, 4); left > 0; left--) {
        uint64_t topic = rng_below(&f->chance, TOPICS);
        size_t size = rng_below(&f->chance, f->max_payload_bytes);
        char *payload = memset(arena_alloc(f->memory, size), (int)f->model.count + 1, size);
        log_record record = {(uint8_t)left,
                             topic,
                             next_seq(f, topic),
                             rng_below(&f->chance, 4),
                             (int64_t)f->model.count / 2,
                             {payload, size}};
        commit_log_append(f->log, &record);
        ARENA_PUSH(f->memory, f->model, (written){record, left == 1});
    }
    commit_log_end_commit(f->log);
}

static bool flush(fixture *f, bool sync)
{
    if (!commit_log_flush(f->log, sync, &f->err))
        return false;
    if (sync)
        f->acknowledged = f->model.count;
    return true;
}

static bool collect(fixture *f)
{
    for (bool more = true; more;)
        if (!commit_log_collect(f->log, f->checkpoint, &more, &f->err))
            return false;
    return true;
}

/* Topic 0 keeps everything, so that segments get rewritten as well as removed. */
static bool work(fixture *f, int steps)
{
    for (int i = 0; i < steps; i++) {
        commit(f);
        if (!flush(f, rng_chance(&f->chance, 60)))
            return false;
        if (f->acknowledged < f->model.count || !rng_chance(&f->chance, 25))
            continue;
        uint64_t topic = rng_between(&f->chance, 1, TOPICS - 1);
        f->released[topic] = rng_between(&f->chance, f->released[topic], next_seq(f, topic));
        f->checkpoint = rng_chance(&f->chance, 50) ? f->acknowledged : f->checkpoint;
        if (!commit_log_release(f->log, topic, f->released[topic], &f->err) || !collect(f))
            return false;
    }
    return true;
}

static void assert_same(const log_record *a, const log_record *b)
{
    assert_true(a->kind == b->kind && a->topic_id == b->topic_id && a->seq == b->seq &&
                a->events == b->events && a->time_us == b->time_us &&
                slice_equal(a->payload, b->payload));
}

static bool compare_replayed(void *context, const log_record *record, error *err)
{
    fixture *f = context;
    assert_same(record, &f->model.items[f->replayed++].record);
    return true;
}

static bool replay(fixture *f)
{
    f->replayed = f->checkpoint;
    return commit_log_replay(f->log, f->checkpoint, compare_replayed, f, &f->err);
}

static bool is_retained(const fixture *f, const log_record *record, uint64_t topic)
{
    return record->topic_id == topic && record->events > 0 &&
           record->seq + record->events > f->released[topic];
}

static void check_topic(fixture *f, uint64_t topic)
{
    int64_t time_us = rng_between(&f->chance, 0, f->model.count / 2 + 1);
    uint64_t budget = rng_below(&f->chance, commit_log_extent(f->log, topic).bytes * 9 / 8 + 1);
    uint64_t by_time = UINT64_MAX, by_size = UINT64_MAX, seq;
    log_extent extent = {0};
    log_record got;
    for (size_t i = f->model.count; i-- > 0;) {
        const log_record *record = &f->model.items[i].record;
        if (!is_retained(f, record, topic))
            continue;
        extent = (log_extent){record->seq, extent.bytes + ENTRY_BYTES + record->payload.size};
        by_time = record->time_us >= time_us ? record->seq : by_time;
        by_size = extent.bytes <= budget ? record->seq : by_size;
        seq = record->seq + rng_below(&f->chance, record->events);
        assert_ok(commit_log_read(f->log, topic, seq, &got, &f->err), f->err);
        assert_same(&got, record);
    }
    seq = 0;
    VECTOR_EACH (each, f->model) {
        if (is_retained(f, &each->record, topic)) {
            assert_ok(commit_log_read(f->log, topic, seq, &got, &f->err), f->err);
            assert_same(&got, &each->record);
            seq = got.seq + got.events;
        }
    }
    assert_ok(commit_log_read(f->log, topic, seq, &got, &f->err), f->err);
    assert_int_equal(got.events, 0);
    assert_int_equal(commit_log_extent(f->log, topic).first_seq, extent.first_seq);
    assert_int_equal(commit_log_extent(f->log, topic).bytes, extent.bytes);
    assert_ok(commit_log_seek_time(f->log, topic, time_us, &seq, &f->err), f->err);
    assert_int_equal(seq, by_time);
    assert_ok(commit_log_seek_size(f->log, topic, budget, &seq, &f->err), f->err);
    assert_int_equal(seq, by_size);
}

static void check(fixture *f)
{
    assert_ok(replay(f), f->err);
    assert_int_equal(f->replayed, f->model.count);
    for (uint64_t topic = 0; topic < TOPICS; topic++)
        check_topic(f, topic);
}

static name_list segment_paths(fixture *f)
{
    name_list names = {0}, paths = {0};
    f->storage->list(f->storage, "log", f->memory, &names, &f->err);
    VECTOR_EACH (name, names)
        if (!strstr(*name, ".new"))
            ARENA_PUSH(f->memory, paths, arena_printf(f->memory, "log/%s", *name));
    return paths;
}

/* As `weir check` does. `torn` is that of the last segment. */
static bool verify_files(fixture *f, torn_tail *torn)
{
    const name_list paths = segment_paths(f);
    *torn = (torn_tail){0};
    for (size_t at = 0; at < paths.count; at++)
        if (!log_check_segment(f->storage, paths, at, torn, &f->err))
            return false;
    return true;
}

static void crash_and_check(fixture *f, crash_kind kind)
{
    torn_tail torn;
    virtual_disk_crash(f->storage, kind);
    assert_ok(verify_files(f, &torn), f->err);
    assert_ok(open_log(f), f->err);
    assert_int_equal(torn.bytes, commit_log_torn_bytes(f->log));
    log_position end = commit_log_end(f->log);
    assert_in_range(end, f->acknowledged, f->model.count);
    assert_true(end == 0 || (f->model.items && f->model.items[end - 1].ends_commit));
    f->acknowledged = f->model.count = end;
    for (uint64_t topic = 0; topic < TOPICS; topic++)
        assert_ok(commit_log_release(f->log, topic, f->released[topic], &f->err), f->err);
    check(f);
}

static void log_agrees_with_a_list_through_releases_collection_and_crashes(void **state)
{
    static const uint64_t shapes[][2] = {{2000, 100}, {300000, 4000}, {3000000, 90000}};
    for (uint64_t seed = 0; seed < 9; seed++) {
        fixture f = start(seed, shapes[seed % 3][0], shapes[seed % 3][1]);
        assert_ok(open_log(&f), f.err);
        for (int round = 0; round < 4; round++) {
            assert_ok(work(&f, 30), f.err);
            check(&f);
            crash_and_check(&f, (crash_kind)rng_below(&f.chance, 3));
        }
        finish(&f);
    }
}

static void crash_at_any_disk_operation_keeps_whole_acknowledged_commits(void **state)
{
    for (crash_kind kind = CRASH_PROCESS; kind <= CRASH_POWER_TORN; kind++) {
        bool is_finished = false;
        for (uint64_t operations = 0; !is_finished; operations++) {
            fixture f = start(kind + 1, 1500, 300);
            virtual_disk_stop_after(f.storage, operations);
            is_finished = open_log(&f) && work(&f, 40);
            /* Recovery is interrupted too. */
            virtual_disk_crash(f.storage, kind);
            virtual_disk_stop_after(f.storage, operations % 8);
            open_log(&f);
            crash_and_check(&f, kind);
            crash_and_check(&f, CRASH_POWER);
            assert_ok(work(&f, 5), f.err);
            crash_and_check(&f, CRASH_POWER_TORN);
            finish(&f);
        }
    }
}

static void commit_that_did_not_end_is_cut_although_it_was_written(void **state)
{
    fixture f = start(1, LOG_SEGMENT_BYTES, 100);
    assert_ok(open_log(&f) && work(&f, 3), f.err);
    slice large = {arena_zeroed(f.memory, 1 << 20), 1 << 20};
    for (int i = 0; i < 3; i++)
        commit_log_append(f.log, &(log_record){.payload = large});
    crash_and_check(&f, CRASH_PROCESS);
    assert_int_equal(commit_log_torn_bytes(f.log), 2 * (ENTRY_BYTES + large.size));
    finish(&f);
}

static void any_flipped_byte_of_a_synced_commit_is_named_and_left_alone(void **state)
{
    fixture f = start(2, LOG_SEGMENT_BYTES, 40);
    assert_ok(open_log(&f) && work(&f, 4) && flush(&f, true), f.err);
    size_t size = virtual_disk_contents(f.storage, FIRST_SEGMENT).size;
    for (size_t offset = 0; offset < size - ENTRY_BYTES; offset++) {
        virtual_disk_flip_byte(f.storage, FIRST_SEGMENT, offset);
        uint64_t operations = virtual_disk_operations(f.storage);
        assert_fails(open_log(&f), f.err, SQLSTATE_DAMAGED, FIRST_SEGMENT " is damaged at offset");
        assert_int_equal(virtual_disk_operations(f.storage), operations);
        virtual_disk_flip_byte(f.storage, FIRST_SEGMENT, offset);
    }
    finish(&f);
}

static void fill_segments(fixture *f, int segments, int commits)
{
    assert_ok(open_log(f), f->err);
    for (int i = 1; i <= segments * commits; i++) {
        commit(f);
        if (i % commits == 0)
            assert_ok(commit_log_roll(f->log, &f->err), f->err);
    }
}

static void sealed_segments_are_not_read_until_they_are_needed(void **state)
{
    fixture f = start(3, LOG_SEGMENT_BYTES, 4000);
    fill_segments(&f, 3, 100);
    virtual_disk_flip_byte(f.storage, FIRST_SEGMENT, 40);
    assert_ok(open_log(&f), f.err);
    assert_true(virtual_disk_bytes_read(f.storage) < virtual_disk_bytes_stored(f.storage) / 50);
    assert_fails(replay(&f), f.err, SQLSTATE_DAMAGED, FIRST_SEGMENT " is damaged at offset 32");
    finish(&f);
}

static void a_check_names_any_flipped_byte_but_those_of_the_last_sync_mark(void **state)
{
    fixture f = start(8, 600, 40);
    assert_ok(open_log(&f) && work(&f, 30), f.err);
    commit(&f);
    assert_ok(flush(&f, true), f.err);
    commit(&f);
    assert_ok(flush(&f, true), f.err);
    const name_list paths = segment_paths(&f);
    assert_true(paths.count > 2);
    for (size_t at = 0; at < paths.count; at++) {
        const char *path = paths.items[at];
        const size_t size = virtual_disk_contents(f.storage, path).size;
        const bool is_last = at + 1 == paths.count;
        assert_true(size > SEGMENT_HEADER_BYTES);
        for (size_t offset = 0; offset < size; offset++) {
            torn_tail torn;
            virtual_disk_flip_byte(f.storage, path, offset);
            const bool is_sound = log_check_segment(f.storage, paths, at, &torn, &f.err);
            if (is_last && offset >= size - ENTRY_BYTES)
                assert_true(is_sound && torn.offset == size - ENTRY_BYTES);
            else
                assert_fails(is_sound, f.err, SQLSTATE_DAMAGED, path);
            virtual_disk_flip_byte(f.storage, path, offset);
        }
    }
    finish(&f);
}

static void any_missing_segment_is_damage(void **state)
{
    for (size_t lost = 0; lost < 4; lost++) {
        fixture f = start(4, LOG_SEGMENT_BYTES, 100);
        fill_segments(&f, 3, 2);
        name_list names;
        assert_ok(f.storage->list(f.storage, "log", f.memory, &names, &f.err), f.err);
        const char *path = arena_printf(f.memory, "log/%s", names.items[lost]);
        assert_ok(f.storage->remove(f.storage, path, &f.err), f.err);
        assert_fails(open_log(&f) && replay(&f), f.err, SQLSTATE_DAMAGED, "missing");
        finish(&f);
    }
}

static bool is_topic_zero(void *context, uint64_t topic_id)
{
    return topic_id == 0;
}

static void long_retention_of_one_topic_does_not_keep_the_others(void **state)
{
    fixture f = start(5, LOG_SEGMENT_BYTES, 2000);
    fill_segments(&f, 4, 50);
    commit_log_release_unknown(f.log, is_topic_zero, NULL);
    f.released[1] = f.released[2] = UINT64_MAX;
    assert_true(commit_log_pinned_bytes(f.log, 0) > commit_log_extent(f.log, 0).bytes);
    f.checkpoint = commit_log_end(f.log);
    assert_int_equal(commit_log_pinned_bytes(f.log, f.checkpoint), 0);
    assert_ok(collect(&f), f.err);
    assert_true(virtual_disk_bytes_stored(f.storage) < commit_log_extent(f.log, 0).bytes + 2000);
    crash_and_check(&f, CRASH_POWER);
    f.checkpoint = 0;
    assert_fails(replay(&f), f.err, SQLSTATE_DAMAGED, "missing");
    finish(&f);
}

static void many_commits_share_one_sync_and_an_idle_flush_needs_none(void **state)
{
    fixture f = start(6, LOG_SEGMENT_BYTES, 100);
    assert_ok(open_log(&f), f.err);
    uint64_t syncs = virtual_disk_syncs(f.storage);
    for (int i = 0; i < 50; i++)
        commit(&f);
    assert_ok(flush(&f, true), f.err);
    assert_ok(flush(&f, true), f.err);
    assert_int_equal(virtual_disk_syncs(f.storage), syncs + 1);
    finish(&f);
}

static void after_one_failed_write_the_log_refuses_all_others(void **state)
{
    fixture f = start(7, LOG_SEGMENT_BYTES, 100);
    assert_ok(open_log(&f), f.err);
    virtual_disk_fail_after(f.storage, 0);
    for (int i = 0; i < 2; i++)
        assert_fails(work(&f, 1), f.err, SQLSTATE_DISK_FULL, FIRST_SEGMENT);
    crash_and_check(&f, CRASH_PROCESS);
    finish(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(log_agrees_with_a_list_through_releases_collection_and_crashes),
        cmocka_unit_test(crash_at_any_disk_operation_keeps_whole_acknowledged_commits),
        cmocka_unit_test(commit_that_did_not_end_is_cut_although_it_was_written),
        cmocka_unit_test(any_flipped_byte_of_a_synced_commit_is_named_and_left_alone),
        cmocka_unit_test(sealed_segments_are_not_read_until_they_are_needed),
        cmocka_unit_test(a_check_names_any_flipped_byte_but_those_of_the_last_sync_mark),
        cmocka_unit_test(any_missing_segment_is_damage),
        cmocka_unit_test(long_retention_of_one_topic_does_not_keep_the_others),
        cmocka_unit_test(many_commits_share_one_sync_and_an_idle_flush_needs_none),
        cmocka_unit_test(after_one_failed_write_the_log_refuses_all_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
