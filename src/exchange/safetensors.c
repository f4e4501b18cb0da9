/* Loads and saves safetensors files. Nothing is allocated for elements that a file does not hold.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "api/compose.h"
#include "api/devices.h"
#include "base/numbers.h"
#include "exchange/files.h"
#include "exchange/safetensors_header.h"

typedef struct loaded_weights {
    jf_weights weights;
    arena memory;
} loaded_weights;

static jf_status read_header(const source_file *file, arena *memory, safetensors_header *header) {
    char prefix[SAFETENSORS_PREFIX];
    size_t size;
    TRY(file_read(file, prefix, lesser((int64_t)file->size, sizeof prefix), 0));
    TRY(safetensors_measure(file->path, prefix, file->size, &size));

    /* The length is not read again, since the file may be changing. */
    char *start = malloc(size + sizeof prefix);
    if (!start)
        return fail_memory();
    jf_status status = file_read(file, start, size, 0);
    memcpy(start, prefix, sizeof prefix);
    if (status == JF_OK)
        status = safetensors_parse(file->path, start, file->size, memory, header);
    free(start);
    return status;
}

static jf_var load_tensor(source_file *file, const stored_tensor *t, size_t base, bool mapped) {
    buffer memory = {0};
    jf_status status = file_fetch(file, t->dtype, t->bytes, base + t->offset, mapped, &memory);
    int cause = errno;
    enter();
    jf_var x = leave_with(status == JF_OK ? array_over(&memory, t->dtype, t->rank, t->shape, mapped)
                                          : NULL);
    if (memory.release)
        memory.release(memory.context);
    errno = cause;
    return mapped || status != JF_OK ? x : placed_as_new(x);
}

static jf_status load(source_file *file, bool mapped, loaded_weights *loaded) {
    safetensors_header header = {0};
    TRY(read_header(file, &loaded->memory, &header));
    const char **names = arena_take(&loaded->memory, header.count + 1, sizeof *names);
    jf_var *arrays = arena_take(&loaded->memory, header.count + 1, sizeof *arrays);
    if (!names || !arrays)
        return error_status();
    jf_weights *weights = &loaded->weights;
    *weights = (jf_weights){sizeof *weights,       0,           names,        arrays,
                            header.metadata_count, header.keys, header.values};
    for (int k = 0; k < header.count; weights->count = ++k) {
        names[k] = header.tensors[k].name;
        arrays[k] = load_tensor(file, &header.tensors[k], header.size, mapped);
        TRY(jf_check(arrays[k]));
    }
    return JF_OK;
}

jf_status jf_load_safetensors(const char *path, bool mapped, jf_weights **weights) {
    if (weights)
        *weights = NULL;
    if (!path || !weights)
        return fail(JF_ERROR_VALUE, "load_safetensors: the path or the result is NULL");
    loaded_weights *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return fail_memory();
    source_file file;
    jf_status status = file_open("load_safetensors", path, &file);
    if (status == JF_OK)
        status = load(&file, mapped, loaded);
    file_close(&file);
    if (status == JF_OK) {
        *weights = &loaded->weights;
        return JF_OK;
    }
    int cause = errno;
    for (int k = 0; k < loaded->weights.count; k++)
        jf_release(loaded->weights.arrays[k]);
    jf_free_weights(&loaded->weights);
    errno = cause;
    return status;
}

void jf_free_weights(jf_weights *weights) {
    if (weights)
        arena_free(&((loaded_weights *)weights)->memory);
    free(weights);
}

static jf_status describe_tensor(const char *name, jf_var x, arena *memory, stored_tensor *tensor) {
    array_facts facts;
    TRY(facts_of(x, &facts));
    int64_t *shape = arena_take(memory, facts.rank + 1, sizeof *shape);
    if (!shape)
        return error_status();
    memcpy(shape, facts.shape, facts.rank * sizeof *shape);
    *tensor = (stored_tensor){name, facts.dtype, facts.rank, shape, 0, 0};
    return JF_OK;
}

/* The elements stay where they are until the open scope ends. */
static jf_status find_elements(jf_var x, const stored_tensor *t, file_piece *piece) {
    int64_t strides[JF_MAX_DIMS];
    TRY(jf_check(jf_snapshot(x, &piece->data, strides)));
    if (t->bytes && !layout_is_dense(&(layout){t->rank, t->shape, strides, 0}))
        TRY(jf_check(jf_snapshot(jf_copy(x), &piece->data, strides)));
    piece->bytes = t->bytes;
    return JF_OK;
}

static jf_status save(const char *path, const jf_weights *weights, arena *memory, char **text) {
    const int count = weights->count;
    stored_tensor *tensors = arena_take(memory, count + (size_t)1, sizeof *tensors);
    file_piece *pieces = arena_take(memory, count + (size_t)1, sizeof *pieces);
    if (!tensors || !pieces)
        return error_status();
    for (int k = 0; k < count; k++)
        TRY(describe_tensor(weights->names[k], weights->arrays[k], memory, &tensors[k]));
    safetensors_header header = {
        count, weights->metadata_count, tensors, weights->metadata_keys, weights->metadata_values,
        0};
    TRY(safetensors_format(&header, text));
    TRY(jf_eval(count, weights->arrays));
    file_piece *piece = pieces;
    *piece++ = (file_piece){*text, header.size};
    for (int width = sizeof(int64_t); width; width /= 2)
        for (int k = 0; k < count; k++)
            if (dtypes[tensors[k].dtype].size == width)
                TRY(find_elements(weights->arrays[k], &tensors[k], piece++));
    return file_save("save_safetensors", path, piece - pieces, pieces);
}

jf_status jf_save_safetensors(const char *path, const jf_weights *weights) {
    if (!path)
        return fail(JF_ERROR_VALUE, "save_safetensors: the path is NULL");
    TRY(check_struct("save_safetensors", weights, sizeof *weights));
    if ((weights->count && !weights->names) || weights->metadata_count < 0 ||
        (weights->metadata_count && (!weights->metadata_keys || !weights->metadata_values)))
        return fail(JF_ERROR_VALUE, "save_safetensors: the names or the metadata are not a list");
    const composition c = compose_begin("save_safetensors", weights->count, weights->arrays);
    arena memory = {0};
    char *text = NULL;
    jf_status status = c.open ? save(path, weights, &memory, &text) : JF_ERROR_HANDLE;
    int cause = errno;
    free(text);
    arena_free(&memory);
    status = compose_end_all(&c, status, 0, NULL);
    errno = cause;
    return status;
}
