/* Reads or maps a .npy file. Nothing is allocated for elements that the file does not hold. */
#include <errno.h>
#include <stdlib.h>

#include "api/boundary.h"
#include "api/compose.h"
#include "api/devices.h"
#include "base/numbers.h"
#include "exchange/files.h"
#include "exchange/npy.h"

static jf_status read_header(const source_file *file, npy_header *header) {
    size_t bytes = lesser((int64_t)file->size, NPY_LONGEST_READ);
    char *start = malloc(bytes + 1);
    jf_status status = start ? file_read(file, start, bytes, 0) : fail_memory();
    if (status == JF_OK)
        status = npy_parse(file->path, start, file->size, header);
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

/* Elements in the other byte order are read, even if they were to be mapped. */
static jf_status fetch(source_file *file, bool mapped, npy_header *header, buffer *memory) {
    TRY(read_header(file, header));
    TRY(file_fetch(file, header->dtype, header->bytes, header->offset, mapped && !header->swapped,
                   memory));
    if (header->swapped && memory->data)
        swap_bytes(memory->data, header->bytes, dtypes[dtype_of_parts(header->dtype)].size);
    return JF_OK;
}

/* A file in Fortran's order holds the transpose. */
static var *array_in_order(buffer *memory, const npy_header *header, bool read_only) {
    int64_t shape[JF_MAX_DIMS];
    for (int axis = 0; axis < header->rank; axis++)
        shape[axis] = header->shape[header->fortran_order ? header->rank - 1 - axis : axis];
    var *stored = array_over(memory, header->dtype, header->rank, shape, read_only);
    if (!stored || !header->fortran_order)
        return stored;
    var *transposed = array_permute_dims(stored, JF_ALL_AXES);
    var_free(stored);
    return transposed;
}

jf_var jf_load(const char *path, bool mapped) {
    if (!path)
        return REFUSAL(JF_ERROR_VALUE, "load: the path is NULL");
    source_file file;
    npy_header header = {0};
    buffer memory = {0};
    jf_status status = file_open("load", path, &file);
    if (status == JF_OK)
        status = fetch(&file, mapped, &header, &memory);
    file_close(&file);
    int cause = errno;
    enter();
    jf_var x = leave_with(status == JF_OK ? array_in_order(&memory, &header, mapped) : NULL);
    if (memory.release)
        memory.release(memory.context);
    errno = cause;
    return mapped || status != JF_OK ? x : placed_as_new(x);
}
