/* libFuzzer target: any bytes as a .npy file. What is accepted lies within the file, and reads back
 * the same once it is written again. */
#include <stdlib.h>

#include "exchange/npy.h"
#include "graph/layout.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char text[NPY_LONGEST_READ];
    npy_header first, second;
    if (npy_parse("input", (const char *)data, size, &first) != JF_OK)
        return 0;
    if (first.offset > size || first.bytes > size - first.offset ||
        npy_parse("output", text, npy_format(&first, text) + first.bytes, &second) != JF_OK ||
        first.dtype != second.dtype || first.fortran_order != second.fortran_order ||
        !shapes_equal(first.rank, first.shape, second.rank, second.shape))
        abort();
    return 0;
}
