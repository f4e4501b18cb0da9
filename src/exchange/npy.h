/* The header of NumPy's .npy format: a magic string, a version, a length, and then a Python dict
 * such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }. The elements follow it. */
#ifndef JF_EXCHANGE_NPY_H
#define JF_EXCHANGE_NPY_H

#include "jitfuse.h"

enum {
    NPY_LONGEST_READ = 12 + UINT16_MAX, /* only a structured dtype needs a longer header */
    NPY_LONGEST_WRITTEN = 2048,
};

typedef struct npy_header {
    jf_dtype dtype;
    bool swapped; /* not in this machine's byte order */
    bool fortran_order;
    int rank;
    int64_t shape[JF_MAX_DIMS];
    size_t offset, bytes; /* of the elements */
} npy_header;

/* `start` has the first NPY_LONGEST_READ bytes of a file, or all of a shorter one. If this
 * succeeds, the elements lie within the file. `path` is only for messages. */
jf_status npy_parse(const char *path, const char *start, size_t file_size, npy_header *header);

/* Writes the header for a dtype, order and shape as NumPy would, and gives its size. */
size_t npy_format(const npy_header *header, char text[NPY_LONGEST_WRITTEN]);

#endif
