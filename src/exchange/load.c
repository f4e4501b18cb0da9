/* Reads or maps a .npy file. Nothing is allocated for elements that the file does not hold. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/boundary.h"
#include "api/compose.h"
#include "base/numbers.h"
#include "exchange/npy.h"
#include "runtime/memory.h"

typedef struct source {
    const char *path;
    int descriptor;
    npy_header header;
} source;

static jf_status read_at(const source *file, char *to, size_t bytes, size_t offset) {
    for (size_t done = 0; done < bytes;) {
        ssize_t count = pread(file->descriptor, to + done, bytes - done, (off_t)(offset + done));
        if (count == 0)
            return fail(JF_ERROR_VALUE, "load: " PATH_FORMAT " was truncated while it was read",
                        file->path);
        if (count < 0 && errno != EINTR)
            return fail_file("load", "read", file->path);
        done += greater(count, 0);
    }
    return JF_OK;
}

static jf_status read_header(source *file) {
    struct stat about;
    if (fstat(file->descriptor, &about) != 0)
        return fail_file("load", "read", file->path);
    if (!S_ISREG(about.st_mode)) {
        errno = S_ISDIR(about.st_mode) ? EISDIR : ESPIPE;
        return fail(JF_ERROR_FILE, "load: " PATH_FORMAT " is not a regular file", file->path);
    }
    size_t bytes = lesser(about.st_size, NPY_LONGEST_READ);
    char *start = malloc(bytes + 1);
    jf_status status = start ? read_at(file, start, bytes, 0) : fail_memory();
    if (status == JF_OK)
        status = npy_parse(file->path, start, about.st_size, &file->header);
    free(start);
    return status;
}

static void swap_bytes(char *data, size_t bytes, int width) {
    for (size_t k = 0; width == 2 && k < bytes / 2; k++)
        ((uint16_t *)data)[k] = __builtin_bswap16(((uint16_t *)data)[k]);
    for (size_t k = 0; width == 4 && k < bytes / 4; k++)
        ((uint32_t *)data)[k] = __builtin_bswap32(((uint32_t *)data)[k]);
    for (size_t k = 0; width == 8 && k < bytes / 8; k++)
        ((uint64_t *)data)[k] = __builtin_bswap64(((uint64_t *)data)[k]);
}

static jf_status read_elements(const source *file, buffer *memory) {
    const npy_header *header = &file->header;
    char *data = memory_take(header->bytes);
    if (!data)
        return error_status();
    *memory = (buffer){.data = data, .release = memory_give, .context = data};
    TRY(read_at(file, data, header->bytes, header->offset));
    if (header->swapped)
        swap_bytes(data, header->bytes, dtypes[dtype_of_parts(header->dtype)].size);
    return JF_OK;
}

typedef struct mapping {
    char *start;
    size_t size;
} mapping;

static void unmap(void *context) {
    mapping *pages = context;
    munmap(pages->start, pages->size);
    free(pages);
}

static jf_status map_elements(const source *file, buffer *memory) {
    mapping *pages = malloc(sizeof *pages);
    if (!pages)
        return fail_memory();
    pages->size = file->header.offset + file->header.bytes;
    pages->start = mmap(NULL, pages->size, PROT_READ, MAP_SHARED, file->descriptor, 0);
    if (pages->start == MAP_FAILED) {
        jf_status status = fail_file("load", "map", file->path);
        free(pages);
        return status;
    }
    *memory = (buffer){.data = pages->start + file->header.offset,
                       .release = unmap,
                       .context = pages,
                       .borrowed = true};
    return JF_OK;
}

/* `*taken` says whether the graph took over the memory. A file in Fortran's order holds the
 * transpose. */
static var *array_over(const buffer *memory, const npy_header *header, bool read_only,
                       bool *taken) {
    int64_t shape[JF_MAX_DIMS];
    for (int axis = 0; axis < header->rank; axis++)
        shape[axis] = header->shape[header->fortran_order ? header->rank - 1 - axis : axis];
    storage form = storage_for(header->dtype, header->rank, shape);
    node *n = header->bytes ? node_data(form.dtype, form.rank, form.shape, memory)
                            : node_empty(form.dtype, form.rank, form.shape);
    *taken = n != NULL;
    var *stored = var_typed(n, header->dtype, header->rank, shape);
    if (stored)
        stored->read_only = read_only;
    if (!stored || !header->fortran_order)
        return stored;
    var *transposed = array_permute_dims(stored, JF_ALL_AXES);
    var_free(stored);
    return transposed;
}

/* Elements that cannot be used where they lie are read, even if they were to be mapped. */
static jf_status fetch(source *file, bool mapped, buffer *memory) {
    const npy_header *header = &file->header;
    TRY(read_header(file));
    if (!header->bytes)
        return JF_OK;
    bool aligned = header->offset % dtypes[dtype_of_parts(header->dtype)].size == 0;
    return mapped && aligned && !header->swapped ? map_elements(file, memory)
                                                 : read_elements(file, memory);
}

jf_var jf_load(const char *path, bool mapped) {
    if (!path)
        return REFUSAL(JF_ERROR_VALUE, "load: the path is NULL");

    /* Without O_NONBLOCK, a named pipe would wait for a writer before it could be refused. */
    source file = {path, open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK), {0}};
    buffer memory = {0};
    jf_status status =
        file.descriptor < 0 ? fail_file("load", "open", path) : fetch(&file, mapped, &memory);
    int cause = errno;
    if (file.descriptor >= 0)
        close(file.descriptor);
    bool taken = false;
    enter();
    jf_var x =
        leave_with(status == JF_OK ? array_over(&memory, &file.header, mapped, &taken) : NULL);
    if (!taken && memory.release)
        memory.release(memory.context);
    errno = cause;
    return x;
}
