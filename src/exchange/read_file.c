/* Reads or maps parts of a file as arrays. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"
#include "exchange/files.h"
#include "runtime/memory.h"

typedef struct mapping {
    char *start;
    size_t size;
    atomic_size_t users;
} mapping;

jf_status fail_file(const char *caller, const char *action, const char *path) {
    int cause = errno;
    fail(JF_ERROR_FILE, "%s: cannot %s " PATH_FORMAT ": %m", caller, action, path);
    errno = cause;
    return JF_ERROR_FILE;
}

jf_status file_open(const char *caller, const char *path, source_file *file) {
    /* Without O_NONBLOCK, a named pipe would wait for a writer before it could be refused. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    *file = (source_file){.caller = caller, .path = path, .descriptor = descriptor};
    struct stat about;
    if (descriptor < 0)
        return fail_file(caller, "open", path);
    if (fstat(descriptor, &about) != 0)
        return fail_file(caller, "read", path);
    if (!S_ISREG(about.st_mode)) {
        errno = S_ISDIR(about.st_mode) ? EISDIR : ESPIPE;
        return fail(JF_ERROR_FILE, "%s: " PATH_FORMAT " is not a regular file", caller, path);
    }
    file->size = about.st_size;
    return JF_OK;
}

static void unmap(void *context) {
    mapping *pages = context;
    if (--pages->users)
        return;
    munmap(pages->start, pages->size);
    free(pages);
}

void file_close(source_file *file) {
    int cause = errno;
    if (file->pages)
        unmap(file->pages);
    if (file->descriptor >= 0)
        close(file->descriptor);
    errno = cause;
}

jf_status file_read(const source_file *file, char *to, size_t bytes, size_t offset) {
    for (size_t done = 0; done < bytes;) {
        ssize_t count = pread(file->descriptor, to + done, bytes - done, (off_t)(offset + done));
        if (count == 0)
            return fail(JF_ERROR_VALUE, "%s: " PATH_FORMAT " was truncated while it was read",
                        file->caller, file->path);
        if (count < 0 && errno != EINTR)
            return fail_file(file->caller, "read", file->path);
        done += greater(count, 0);
    }
    return JF_OK;
}

static jf_status map_file(source_file *file) {
    char *start = mmap(NULL, file->size, PROT_READ, MAP_SHARED, file->descriptor, 0);
    if (start == MAP_FAILED)
        return fail_file(file->caller, "map", file->path);
    if (!(file->pages = malloc(sizeof *file->pages))) {
        munmap(start, file->size);
        return fail_memory();
    }
    *file->pages = (mapping){start, file->size, 1};
    return JF_OK;
}

jf_status file_fetch(source_file *file, jf_dtype dtype, size_t bytes, size_t offset, bool mapped,
                     buffer *memory) {
    if (!bytes)
        return JF_OK;
    if (mapped && offset % dtypes[dtype_of_parts(dtype)].size == 0) {
        if (!file->pages && map_file(file) != JF_OK)
            return error_status();
        file->pages->users++;
        *memory = (buffer){.data = file->pages->start + offset,
                           .release = unmap,
                           .context = file->pages,
                           .borrowed = true};
        return JF_OK;
    }
    char *data = memory_take(bytes);
    if (!data)
        return error_status();
    *memory = (buffer){.data = data, .release = memory_give, .context = data};
    return file_read(file, data, bytes, offset);
}

var *array_over(buffer *memory, jf_dtype dtype, int rank, const int64_t *shape, bool read_only) {
    storage form = storage_for(dtype, rank, shape);
    node *n = memory->data ? node_data(form.dtype, form.rank, form.shape, memory)
                           : node_empty(form.dtype, form.rank, form.shape);
    if (n)
        *memory = (buffer){0};
    var *stored = var_typed(n, dtype, rank, shape);
    if (stored)
        stored->read_only = read_only;
    return stored;
}
