/* Writes a .npy file. */
#include <errno.h>
#include <string.h>

#include "api/compose.h"
#include "exchange/files.h"
#include "exchange/npy.h"

typedef struct contents {
    char header[NPY_LONGEST_WRITTEN];
    size_t header_size;
    const void *elements;
    size_t bytes;
} contents;

static bool is_column_major(const layout *map) {
    int64_t stride = 1;
    for (int axis = 0; axis < map->rank; stride *= map->shape[axis++])
        if (map->shape[axis] > 1 && map->strides[axis] != stride)
            return false;
    return true;
}

/* The elements stay where they are until the open scope ends. */
static jf_status find_contents(jf_var x, contents *file) {
    array_facts facts;
    TRY(facts_of(x, &facts));
    if (facts.dtype == JF_BFLOAT16)
        return fail(JF_ERROR_TYPE, "save: a .npy file cannot hold bfloat16; cast it to float32");
    npy_header header = {.dtype = facts.dtype, .rank = facts.rank};
    memcpy(header.shape, facts.shape, sizeof header.shape);
    int64_t strides[JF_MAX_DIMS];
    const layout map = {facts.rank, facts.shape, strides, 0};
    TRY(jf_check(jf_snapshot(x, &file->elements, strides)));
    if (facts.size && !layout_is_dense(&map) && !(header.fortran_order = is_column_major(&map)))
        TRY(jf_check(jf_snapshot(jf_copy(x), &file->elements, strides)));
    file->header_size = npy_format(&header, file->header);
    file->bytes = facts.size * dtypes[facts.dtype].size;
    return JF_OK;
}

jf_status jf_save(const char *path, jf_var x) {
    if (!path)
        return fail(JF_ERROR_VALUE, "save: the path is NULL");
    const composition c = compose_begin("save", 1, &x);
    contents file = {0};
    jf_status status = c.open ? find_contents(x, &file) : JF_ERROR_HANDLE;
    const file_piece pieces[] = {{file.header, file.header_size}, {file.elements, file.bytes}};
    if (status == JF_OK)
        status = file_save("save", path, 2, pieces);
    int cause = errno;
    status = compose_end_all(&c, status, 0, NULL);
    errno = cause;
    return status;
}
