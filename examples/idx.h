/* Reads IDX files of bytes, the format of MNIST and Fashion-MNIST. */
#ifndef EXAMPLES_IDX_H
#define EXAMPLES_IDX_H

#include <jitfuse.h>

typedef struct data_set {
    jf_var images; /* uint8, (image, row, column) */
    jf_var labels; /* uint8, (image) */
} data_set;

/* Reads the set "train" or "t10k" from its two files in `folder`, gzipped or not. On failure it
 * says why on standard error. */
bool idx_load_set(const char *folder, const char *name, data_set *set);

#endif
