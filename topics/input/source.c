#include "topics/input/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>
#include <zlib.h>

/* Small enough that a piece is still in the cache when it is parsed. */
#define READ_BYTES (1 << 20)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

typedef enum { UTF16_NONE, UTF16_LITTLE, UTF16_BIG } utf16_order;

struct source {
    int descriptor, stop_descriptor; /* -1 in memory */
    slice memory;
    uint64_t bytes_read;

    /* Of a pipe: what forks have read from it, and whether they have seen its end. */
    buffer ahead;
    bool pipe_has_ended;
    /* A fork reads its origin's `ahead` if it has an origin, and else the file. */
    bool is_fork, is_paused;
    source *origin;
    size_t offset; /* in one of those; if it is no fork, in its own `ahead` */
    int patience_ms;

    bool started, ended, is_unicode;

    bool is_gzip, inside_member, inflater_is_full;
    z_stream inflater;
    size_t inflated_bytes, max_inflated_bytes;
    buffer compressed;

    utf16_order utf16;
    buffer units; /* UTF-16 that is not yet decoded */

    buffer bytes;
    size_t start; /* of the window */

    size_t counted; /* bytes of the window whose line ends are counted */
    uint64_t line_ends;
    bool after_return;
};

static void pad(source *self)
{
    memset(buffer_reserve(&self->bytes, SOURCE_PADDING), 0, SOURCE_PADDING);
}

source *source_open_bytes(slice bytes)
{
    source *self = NEW(source);
    self->descriptor = self->stop_descriptor = -1;
    self->memory = bytes;
    pad(self);
    return self;
}

source *source_open(const char *path, int stop_descriptor, error *err)
{
    int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        error_fill(err, SQLSTATE_NO_FILE, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    /* A larger pipe makes larger batches. It fails harmlessly on anything else. */
    fcntl(descriptor, F_SETPIPE_SZ, READ_BYTES);
    source *self = NEW(source);
    self->descriptor = descriptor;
    self->stop_descriptor = stop_descriptor;
    pad(self);
    return self;
}

void source_limit(source *self, size_t max_inflated_bytes)
{
    self->max_inflated_bytes = max_inflated_bytes;
}

void source_close(source **self)
{
    if (!*self)
        return;
    if ((*self)->is_gzip)
        inflateEnd(&(*self)->inflater);
    if ((*self)->descriptor >= 0 && !(*self)->is_fork)
        close((*self)->descriptor);
    buffer_free(&(*self)->ahead);
    buffer_free(&(*self)->compressed);
    buffer_free(&(*self)->units);
    buffer_free(&(*self)->bytes);
    free(*self);
    *self = NULL;
}

static buffer copy_of(const void *data, size_t size)
{
    buffer copy = {0};
    buffer_reserve(&copy, size + 1);
    buffer_append(&copy, data, size);
    return copy;
}

source *source_fork(source *self)
{
    ASSERT(!self->is_fork);
    source *fork = NEW(source);
    *fork = *self;
    fork->is_fork = true;
    fork->patience_ms = -1;
    fork->ahead = (buffer){0};
    fork->start = 0;
    fork->bytes = copy_of(source_window(self).data, source_window(self).size);
    pad(fork);
    fork->units = copy_of(self->units.data, self->units.size);
    fork->compressed = copy_of(self->inflater.next_in, self->inflater.avail_in);
    if (self->is_gzip)
        ASSERT(inflateCopy(&fork->inflater, &self->inflater) == Z_OK);
    fork->inflater.next_in = (Bytef *)fork->compressed.data;

    struct stat about;
    if (self->descriptor < 0)
        return fork;
    if (fstat(self->descriptor, &about) == 0 && S_ISREG(about.st_mode)) {
        fork->offset = (size_t)lseek(self->descriptor, 0, SEEK_CUR);
        return fork;
    }
    if (self->offset > 0)
        memmove(self->ahead.data, self->ahead.data + self->offset,
                self->ahead.size -= self->offset);
    fork->origin = self;
    fork->offset = self->offset = 0;
    return fork;
}

void source_set_patience(source *self, int patience_ms)
{
    self->patience_ms = patience_ms;
}

bool source_is_paused(const source *self)
{
    return self->is_paused;
}

bool source_would_wait(const source *self)
{
    return self->origin && self->offset == self->origin->ahead.size &&
           poll(&(struct pollfd){self->descriptor, POLLIN, 0}, 1, 0) == 0;
}

static bool pause_reading(source *self, error *err)
{
    self->is_paused = true;
    return error_set(err, SQLSTATE_LIMIT, "cannot look further ahead in a pipe");
}

static bool read_descriptor(source *self, buffer *out, error *err)
{
    for (;;) {
        struct pollfd waits[] = {{self->descriptor, POLLIN, 0}, {self->stop_descriptor, POLLIN, 0}};
        int ready = poll(waits, COUNT_OF(waits), self->is_fork ? self->patience_ms : -1);
        if (ready < 0 && errno == EINTR)
            continue;
        if (ready == 0)
            return pause_reading(self, err);
        if (waits[1].revents)
            return error_set(err, SQLSTATE_CANCELED, "interrupted");
        char *room = buffer_reserve(out, READ_BYTES + SOURCE_PADDING);
        const bool by_offset = self->is_fork && !self->origin;
        ssize_t got = by_offset ? pread(self->descriptor, room, READ_BYTES, (off_t)self->offset)
                                : read(self->descriptor, room, READ_BYTES);
        if (got >= 0) {
            out->size += (size_t)got;
            self->offset += by_offset ? (size_t)got : 0;
            return true;
        }
        if (errno != EINTR && errno != EAGAIN)
            return error_set(err, SQLSTATE_IO, "cannot read: %s", strerror(errno));
    }
}

/* Returns how many bytes it took. */
static size_t read_memory(slice bytes, size_t offset, buffer *out)
{
    const size_t size = MIN(bytes.size - offset, READ_BYTES);
    if (size > 0)
        buffer_append(out, bytes.data + offset, size);
    return size;
}

static bool read_ahead(source *self, buffer *out, error *err)
{
    source *origin = self->origin;
    if (self->offset == origin->ahead.size && !origin->pipe_has_ended) {
        if (origin->ahead.size >= MAX_AHEAD_BYTES)
            return pause_reading(self, err);
        if (!read_descriptor(self, &origin->ahead, err))
            return false;
        origin->pipe_has_ended = self->offset == origin->ahead.size;
    }
    self->offset += read_memory(buffer_slice(&origin->ahead), self->offset, out);
    return true;
}

/* Each of the three stages appends at least a byte, or nothing at the end of the input. */
static bool read_stored(source *self, buffer *out, error *err)
{
    const size_t before = out->size;
    bool ok = true;
    if (self->descriptor < 0)
        read_memory(self->memory, self->bytes_read, out);
    else if (self->origin)
        ok = read_ahead(self, out, err);
    else if (self->offset < self->ahead.size)
        self->offset += read_memory(buffer_slice(&self->ahead), self->offset, out);
    else if (!self->pipe_has_ended)
        ok = read_descriptor(self, out, err);
    self->bytes_read += out->size - before;
    return ok;
}

static bool read_inflated(source *self, buffer *out, error *err)
{
    z_stream *stream = &self->inflater;
    stream->next_out = (Bytef *)buffer_reserve(out, READ_BYTES + SOURCE_PADDING);
    stream->avail_out = READ_BYTES;
    while (stream->avail_out == READ_BYTES) {
        if (stream->avail_in == 0 && !self->inflater_is_full) {
            self->compressed.size = 0;
            if (!read_stored(self, &self->compressed, err))
                return false;
            if (self->compressed.size == 0)
                return !self->inside_member ||
                       error_set(err, SQLSTATE_DATA, "the gzip data is cut short");
            stream->next_in = (Bytef *)self->compressed.data;
            stream->avail_in = (uInt)self->compressed.size;
        }
        int status = inflate(stream, Z_NO_FLUSH);
        self->inside_member = status != Z_STREAM_END;
        self->inflater_is_full = self->inside_member && stream->avail_out == 0;
        if (status == Z_STREAM_END)
            inflateReset(stream);
        else if (status != Z_OK && status != Z_BUF_ERROR)
            return error_set(err, SQLSTATE_DATA, "the gzip data is damaged: %s",
                             stream->msg ? stream->msg : zError(status));
    }
    out->size += READ_BYTES - stream->avail_out;
    self->inflated_bytes += READ_BYTES - stream->avail_out;
    return self->max_inflated_bytes == 0 || self->inflated_bytes <= self->max_inflated_bytes ||
           error_set(err, SQLSTATE_LIMIT,
                     "the gzip data inflates to more than max_frame_bytes (%zu); send it in "
                     "parts, or raise that setting",
                     self->max_inflated_bytes);
}

/* The first read, which looks for gzip's two opening bytes. */
static bool read_first(source *self, buffer *out, error *err)
{
    self->started = true;
    if (!read_stored(self, out, err) ||
        (out->size == 1 && out->data[0] == 0x1f && !read_stored(self, out, err)))
        return false;
    if (out->size < 2 || memcmp(out->data, "\x1f\x8b", 2) != 0)
        return true;
    if (inflateInit2(&self->inflater, GZIP_WINDOW_BITS) != Z_OK)
        return error_set(err, SQLSTATE_IO, "cannot start zlib");
    self->is_gzip = true;
    buffer_append(&self->compressed, out->data, out->size);
    out->size = 0;
    self->inflater.next_in = (Bytef *)self->compressed.data;
    self->inflater.avail_in = (uInt)self->compressed.size;
    return read_inflated(self, out, err);
}

static bool read_plain(source *self, buffer *out, error *err)
{
    return (!self->started  ? read_first
            : self->is_gzip ? read_inflated
                            : read_stored)(self, out, err);
}

static int32_t unit_at(const source *self, size_t at)
{
    const uint8_t *pair = (const uint8_t *)self->units.data + at;
    return self->utf16 == UTF16_BIG ? pair[0] << 8 | pair[1] : pair[1] << 8 | pair[0];
}

/* Half a surrogate pair comes out as bad UTF-8, so that only its own row is rejected. */
static void decode_units(source *self, buffer *out)
{
    size_t at = 0, size = self->units.size;
    uint8_t *to = (uint8_t *)buffer_reserve(out, size * 2);
    while (at + 2 <= size) {
        int32_t point = unit_at(self, at);
        bool leads = (point & 0xfc00) == 0xd800;
        if (leads && at + 4 > size)
            break;
        at += 2;
        if (leads && (unit_at(self, at) & 0xfc00) == 0xdc00) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (unit_at(self, at) & 0x3ff));
            at += 2;
        }
        to += utf8proc_encode_char(point, to);
    }
    out->size = (size_t)((char *)to - out->data);
    memmove(self->units.data, self->units.data + at, self->units.size = size - at);
}

static bool read_utf16(source *self, buffer *out, error *err)
{
    for (size_t before = out->size; out->size == before; decode_units(self, out)) {
        size_t held = self->units.size;
        if (!read_plain(self, &self->units, err))
            return false;
        if (self->units.size == held)
            return held == 0 || error_set(err, SQLSTATE_BAD_ENCODING,
                                          "the UTF-16 text ends in the middle of a character");
    }
    return true;
}

bool source_fill(source *self, error *err)
{
    if (self->ended)
        return true;
    size_t held = self->bytes.size -= self->start;
    memmove(self->bytes.data, self->bytes.data + self->start, held);
    self->start = 0;
    self->is_paused = false;
    bool ok = (self->utf16 ? read_utf16 : read_plain)(self, &self->bytes, err);
    self->ended = ok && self->bytes.size == held;
    pad(self);
    return ok;
}

slice source_window(const source *self)
{
    return (slice){self->bytes.data + self->start, self->bytes.size - self->start};
}

bool source_ended(const source *self)
{
    return self->ended;
}

static bool starts_with(const source *self, const char *mark, size_t size)
{
    return self->bytes.size >= size && memcmp(self->bytes.data, mark, size) == 0;
}

bool source_expect_text(source *self, error *err)
{
    while (!self->ended &&
           (self->bytes.size < 2 || (self->bytes.size < 3 && self->bytes.data[0] == '\xef')))
        if (!source_fill(self, err))
            return false;
    if (starts_with(self, "\xff\xfe\0\0", 4) || starts_with(self, "\0\0\xfe\xff", 4))
        return error_set(err, SQLSTATE_BAD_ENCODING, "UTF-32 is not supported; save it as UTF-8");

    const char *first = self->bytes.data;
    bool two = self->bytes.size >= 2;
    if (starts_with(self, "\xff\xfe", 2) || (two && first[0] && !first[1]))
        self->utf16 = UTF16_LITTLE;
    else if (starts_with(self, "\xfe\xff", 2) || (two && !first[0] && first[1]))
        self->utf16 = UTF16_BIG;
    if (self->utf16) {
        buffer_append(&self->units, first, self->bytes.size);
        self->bytes.size = 0;
        decode_units(self, &self->bytes);
        pad(self);
    }
    self->start = starts_with(self, BYTE_ORDER_MARK, 3) ? 3 : 0;
    self->is_unicode = self->utf16 || self->start > 0;
    return true;
}

bool source_is_unicode(const source *self)
{
    return self->is_unicode;
}

/* Of the bytes after the first. Sums of one byte keep the vectors full. */
VECTORISED static uint64_t count_line_ends(const char *text, size_t size)
{
    enum { RUN = 224 };
    uint64_t total = 0;
    for (size_t at = 1; at < size; at += RUN) {
        uint8_t count = 0;
        for (size_t i = at, end = MIN(size, at + RUN); i < end; i++)
            count += (text[i] == '\r') | ((text[i] == '\n') & (text[i - 1] != '\r'));
        total += count;
    }
    return total;
}

uint64_t source_line_at(source *self, size_t offset)
{
    if (offset > self->counted) {
        const char *text = self->bytes.data + self->start + self->counted;
        size_t size = offset - self->counted;
        self->line_ends += text[0] == '\r' || (text[0] == '\n' && !self->after_return);
        self->line_ends += count_line_ends(text, size);
        self->after_return = text[size - 1] == '\r';
        self->counted = offset;
    }
    return self->line_ends + 1;
}

void source_consume(source *self, size_t bytes)
{
    ASSERT(bytes >= self->counted && bytes <= source_window(self).size);
    source_line_at(self, bytes);
    self->start += bytes;
    self->counted = 0;
}

uint64_t source_bytes_read(const source *self)
{
    return self->bytes_read;
}
