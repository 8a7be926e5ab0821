#include "topics/log_check.h"

typedef struct {
    log_position first;
    bool is_last;
    /* Unless it is the last: where the next starts, and whether that is the last and is empty, so
     * that a crash may have come before this one was sealed. */
    log_position next_first;
    bool may_lack_seal;
} segment_place;

typedef struct {
    uint64_t offset;        /* of the first entry that is bad, or the end */
    uint64_t whole_offset;  /* after the last whole commit */
    log_position whole_end; /* the position there */
    bool is_sealed;
} walk;

static bool walk_entries(segment_reader *reader, walk *seen, error *err)
{
    log_position position = seen->whole_end;
    for (log_entry entry; seen->offset < reader->limit; seen->offset += entry_bytes(&entry)) {
        slice payload;
        if (seen->is_sealed)
            return log_segment_damaged(reader->segment, seen->offset, "bytes follow its seal", err);
        if (!segment_read_entry(reader, seen->offset, &entry, err) ||
            !segment_read_payload(reader, seen->offset, &entry, &payload, err))
            return false;
        position += entry_is_record(&entry);
        seen->is_sealed = entry.type == ENTRY_SEAL;
        if (entry.type == ENTRY_LAST_RECORD || entry.type == ENTRY_SYNCED) {
            seen->whole_offset = seen->offset + entry_bytes(&entry);
            seen->whole_end = position;
        }
    }
    return true;
}

static bool check_entries(segment_reader *reader, segment_place place, torn_tail *torn, error *err)
{
    walk seen = {SEGMENT_HEADER_BYTES, SEGMENT_HEADER_BYTES, place.first, false};
    const bool is_read = walk_entries(reader, &seen, err);
    if (is_read && seen.is_sealed)
        return !place.is_last ||
               error_set(err, SQLSTATE_DAMAGED,
                         "the log segment after %s is missing; restore it from a copy",
                         reader->segment->path);
    const bool may_be_torn =
        !reader->segment->is_compacted && !seen.is_sealed &&
        (place.is_last || (place.may_lack_seal && seen.whole_end == place.next_first));
    if (is_read && !may_be_torn)
        return log_segment_damaged(reader->segment, seen.offset, "its end is missing", err);
    /* As in recovery: a bad entry is damage if a later one says that it had been synced. */
    bool was_synced = false;
    if (!is_read && (!may_be_torn || !error_is(err, SQLSTATE_DAMAGED) ||
                     !segment_find_synced(reader, seen.offset, &was_synced, err) || was_synced))
        return false;
    *torn = (torn_tail){seen.whole_offset, reader->limit - seen.whole_offset};
    return true;
}

static log_position first_of(const char *path)
{
    return strtoull(strrchr(path, '/') + 1, NULL, 10);
}

static bool is_empty(disk *storage, const char *path)
{
    error ignored; /* it is told when that segment's turn comes */
    uint64_t bytes = 0;
    disk_file *file = storage->open(storage, path, DISK_READ, &ignored);
    if (!file)
        return false;
    storage->size(storage, file, &bytes, &ignored);
    storage->close(storage, &file);
    return bytes == SEGMENT_HEADER_BYTES;
}

bool log_check_segment(disk *storage, name_list paths, size_t at, torn_tail *torn, error *err)
{
    const char *next = at + 1 < paths.count ? paths.items[at + 1] : NULL;
    const segment_place place = {.first = first_of(paths.items[at]),
                                 .is_last = !next,
                                 .next_first = next ? first_of(next) : 0,
                                 .may_lack_seal = at + 2 == paths.count && is_empty(storage, next)};
    char *directory = disk_parent(paths.items[at]);
    log_segment *segment = log_segment_new(directory, place.first);
    free(directory);
    segment_reader reader = {.storage = storage};
    *torn = (torn_tail){0};
    const bool ok =
        segment_reader_inspect(&reader, segment, err) && check_entries(&reader, place, torn, err);
    segment_reader_close(&reader);
    log_segment_destroy(&segment);
    return ok;
}
