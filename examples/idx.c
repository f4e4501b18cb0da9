/* An IDX file is two zero bytes, a type code, the number of axes, a big-endian 32-bit extent for
 * each, and the elements. zlib reads it whether it is gzipped or not. */
#include "idx.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    IDX_UNSIGNED_BYTE = 0x08,
    IDX_MAX_DIMS = 3,
};

typedef struct idx_array {
    uint8_t *data;
    int64_t shape[IDX_MAX_DIMS];
} idx_array;

/* These functions return NULL, or what is wrong with the file. */

static const char *stream_fault(gzFile file) {
    int code;
    gzerror(file, &code);
    if (code == Z_OK)
        return NULL;
    if (code == Z_ERRNO)
        return strerror(errno);
    return code == Z_BUF_ERROR ? "the file is truncated" : "the compressed data is damaged";
}

static const char *read_bytes(gzFile file, void *bytes, size_t size) {
    if (gzfread(bytes, 1, size, file) == size)
        return NULL;
    const char *fault = stream_fault(file);
    return fault ? fault : "the file is truncated";
}

static const char *read_array(gzFile file, int ndim, idx_array *array) {
    uint8_t word[4];
    const char *fault = read_bytes(file, word, sizeof word);
    if (fault)
        return fault;
    if (word[0] != 0 || word[1] != 0 || word[2] != IDX_UNSIGNED_BYTE)
        return "not an IDX file of bytes";
    if (word[3] != ndim)
        return "an IDX file with the wrong number of axes";

    size_t size = 1;
    for (int axis = 0; axis < ndim; axis++) {
        fault = read_bytes(file, word, sizeof word);
        if (fault)
            return fault;
        size_t extent = (size_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
        if (extent == 0 || extent > PTRDIFF_MAX / size)
            return "the header gives an empty or impossible shape";
        array->shape[axis] = (int64_t)extent;
        size *= extent;
    }

    array->data = malloc(size);
    if (!array->data)
        return "the header gives a shape too large for memory";
    fault = read_bytes(file, array->data, size);
    if (fault)
        return fault;
    /* Only a read at the end makes zlib compare the checksum. */
    return gzread(file, word, 1) > 0 ? "the file is longer than its header says"
                                     : stream_fault(file);
}

static bool read_file(const char *folder, const char *name, int ndim, idx_array *array) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    gzFile file = gzopen(path, "rb");
    if (!file && errno == ENOENT) {
        snprintf(path, sizeof path, "%s/%s.gz", folder, name);
        file = gzopen(path, "rb");
    }
    if (!file) {
        fprintf(stderr, "cannot open %s or %s.gz in %s: %s\n", name, name, folder, strerror(errno));
        return false;
    }

    array->data = NULL;
    const char *fault = read_array(file, ndim, array);
    gzclose(file);
    if (fault) {
        fprintf(stderr, "%s: %s\n", path, fault);
        free(array->data);
    }
    return !fault;
}

/* jitfuse uses the file's bytes in place, and frees them when it has finished with them. */
static bool load(const char *folder, const char *name, int ndim, jf_var *array) {
    idx_array file;
    if (!read_file(folder, name, ndim, &file))
        return false;
    jf_var borrowed = jf_borrow(file.data, JF_UINT8, ndim, file.shape, NULL, free, file.data);
    if (jf_check(borrowed) != JF_OK)
        free(file.data);

    /* Borrowed memory is the CPU's, and the work is to run on the default device. */
    char device[16];
    jf_get_option("device", device, sizeof device);
    *array = jf_to_device(borrowed, device);
    if (jf_check(*array) == JF_OK)
        return true;
    fprintf(stderr, "%s: %s\n", name, jf_last_error());
    return false;
}

bool idx_load_set(const char *folder, const char *name, data_set *set) {
    char images[64], labels[64];
    snprintf(images, sizeof images, "%s-images-idx3-ubyte", name);
    snprintf(labels, sizeof labels, "%s-labels-idx1-ubyte", name);
    if (!load(folder, images, 3, &set->images) || !load(folder, labels, 1, &set->labels))
        return false;
    if (jf_size(set->labels) == jf_extent(set->images, 0))
        return true;
    fprintf(stderr, "%s does not have one label for each image of %s\n", labels, images);
    return false;
}
