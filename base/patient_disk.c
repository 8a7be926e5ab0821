#include "base/patient_disk.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A smaller write is over sooner than another thread could wake. */
#define SLOW_WRITE_BYTES (128 << 10)

typedef enum { CALL_WRITE, CALL_SYNC, CALL_RENAME, CALL_REMOVE, CALL_SYNC_DIRECTORY } call_kind;

typedef struct {
    call_kind kind;
    disk_file *file;
    uint64_t offset;
    slice data;
    const char *path, *new_path;
    error *err;
    bool result;
} slow_call;

typedef struct {
    disk face;
    disk *inner;
    pastime meanwhile;
    pthread_t thread;
    /* The helper owns `call` from `asked` until `answered`. A NULL ends it. */
    slow_call *call;
    sem_t asked, answered;
    int done;
} patient_disk;

static bool make_call(disk *inner, const slow_call *call)
{
    switch (call->kind) {
    case CALL_WRITE:
        return inner->write(inner, call->file, call->offset, call->data, call->err);
    case CALL_SYNC:
        return inner->sync(inner, call->file, call->err);
    case CALL_RENAME:
        return inner->rename(inner, call->path, call->new_path, call->err);
    case CALL_REMOVE:
        return inner->remove(inner, call->path, call->err);
    case CALL_SYNC_DIRECTORY:
        return inner->sync_directory(inner, call->path, call->err);
    }
    UNREACHABLE();
}

static void await(sem_t *signal)
{
    while (sem_wait(signal) != 0)
        ASSERT(errno == EINTR);
}

static void *help(void *context)
{
    patient_disk *self = context;
    for (await(&self->asked); self->call; await(&self->asked)) {
        self->call->result = make_call(self->inner, self->call);
        sem_post(&self->answered);
        ASSERT(eventfd_write(self->done, 1) == 0);
    }
    return NULL;
}

static bool call_patiently(disk *face, slow_call call)
{
    patient_disk *self = (patient_disk *)face;
    ASSERT(!self->call);
    if (!self->meanwhile.is_wanted(self->meanwhile.context))
        return make_call(self->inner, &call);
    self->call = &call;
    sem_post(&self->asked);
    self->meanwhile.run(self->meanwhile.context, self->done);
    for (eventfd_t count; eventfd_read(self->done, &count) != 0;)
        ASSERT(errno == EINTR);
    await(&self->answered);
    self->call = NULL;
    return call.result;
}

static disk *inner_of(disk *face)
{
    return ((patient_disk *)face)->inner;
}

static bool write_file(disk *face, disk_file *file, uint64_t offset, slice data, error *err)
{
    const slow_call call = {CALL_WRITE, .file = file, .offset = offset, .data = data, .err = err};
    return data.size < SLOW_WRITE_BYTES ? make_call(inner_of(face), &call)
                                        : call_patiently(face, call);
}

static bool sync_file(disk *face, disk_file *file, error *err)
{
    return call_patiently(face, (slow_call){CALL_SYNC, .file = file, .err = err});
}

static bool rename_file(disk *face, const char *from, const char *to, error *err)
{
    return call_patiently(face, (slow_call){CALL_RENAME, .path = from, .new_path = to, .err = err});
}

static bool remove_file(disk *face, const char *path, error *err)
{
    return call_patiently(face, (slow_call){CALL_REMOVE, .path = path, .err = err});
}

static bool sync_directory(disk *face, const char *path, error *err)
{
    return call_patiently(face, (slow_call){CALL_SYNC_DIRECTORY, .path = path, .err = err});
}

static disk_file *open_file(disk *face, const char *path, disk_mode mode, error *err)
{
    return inner_of(face)->open(inner_of(face), path, mode, err);
}

static void close_file(disk *face, disk_file **file)
{
    inner_of(face)->close(inner_of(face), file);
}

static bool measure_file(disk *face, disk_file *file, uint64_t *bytes, error *err)
{
    return inner_of(face)->size(inner_of(face), file, bytes, err);
}

static bool read_file(disk *face, disk_file *file, uint64_t offset, void *data, size_t size,
                      error *err)
{
    return inner_of(face)->read(inner_of(face), file, offset, data, size, err);
}

static bool truncate_file(disk *face, disk_file *file, uint64_t bytes, error *err)
{
    return inner_of(face)->truncate(inner_of(face), file, bytes, err);
}

static bool make_directory(disk *face, const char *path, error *err)
{
    return inner_of(face)->make_directory(inner_of(face), path, err);
}

static bool list_directory(disk *face, const char *path, arena *memory, name_list *names,
                           error *err)
{
    return inner_of(face)->list(inner_of(face), path, memory, names, err);
}

static disk_file *lock_directory(disk *face, const char *directory, error *err)
{
    return inner_of(face)->lock(inner_of(face), directory, err);
}

/* Signals are for the threads that wait for them. */
static int start_helper(patient_disk *self)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(&self->thread, NULL, help, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static void release(patient_disk *self)
{
    sem_destroy(&self->asked);
    sem_destroy(&self->answered);
    if (self->done >= 0)
        close(self->done);
    free(self);
}

disk *patient_disk_new(disk *inner, pastime meanwhile, error *err)
{
    patient_disk *self = NEW(patient_disk);
    self->face = (disk){open_file,      close_file,     measure_file,  read_file,   write_file,
                        truncate_file,  sync_file,      rename_file,   remove_file, make_directory,
                        sync_directory, list_directory, lock_directory};
    self->inner = inner;
    self->meanwhile = meanwhile;
    sem_init(&self->asked, 0, 0);
    sem_init(&self->answered, 0, 0);
    self->done = eventfd(0, EFD_CLOEXEC);
    const int failure = self->done < 0 ? errno : start_helper(self);
    if (!failure)
        return &self->face;
    char text[128];
    error_fill(err, SQLSTATE_LIMIT, "cannot start a thread for the disk: %s",
               strerror_r(failure, text, sizeof text));
    release(self);
    return NULL;
}

void patient_disk_destroy(disk **face)
{
    patient_disk *self = (patient_disk *)*face;
    if (!self)
        return;
    sem_post(&self->asked);
    pthread_join(self->thread, NULL);
    release(self);
    *face = NULL;
}
