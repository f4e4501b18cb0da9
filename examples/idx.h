/* Reads IDX files of bytes, the format of MNIST and Fashion-MNIST. */
#ifndef EXAMPLES_IDX_H
#define EXAMPLES_IDX_H

#include <stdbool.h>
#include <stdint.h>

enum {
    IDX_MAX_DIMS = 3
};

typedef struct idx_array {
    uint8_t *data; /* row-major; the caller frees it */
    int64_t shape[IDX_MAX_DIMS];
} idx_array;

/* Reads `name` or `name`.gz in `folder`, which must hold bytes along `ndim` axes, none of them
 * empty. On failure it says why on standard error. */
bool idx_read(const char *folder, const char *name, int ndim, idx_array *array);

#endif
