/* The header of a safetensors file: its length in 8 bytes, and then a JSON object such as
 * {"__metadata__": {"a": "b"}, "w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}.
 * The tensors' elements fill the rest of the file, with no gap or overlap. */
#ifndef JF_EXCHANGE_SAFETENSORS_HEADER_H
#define JF_EXCHANGE_SAFETENSORS_HEADER_H

#include "base/arena.h"
#include "jitfuse.h"

enum {
    SAFETENSORS_PREFIX = 9, /* the length, and the first byte after it */
};

typedef struct stored_tensor {
    const char *name;
    jf_dtype dtype;
    int rank;
    const int64_t *shape;
    size_t offset, bytes; /* of the elements, from the end of the header */
} stored_tensor;

typedef struct safetensors_header {
    int count, metadata_count;
    stored_tensor *tensors;
    const char *const *keys, *const *values;
    size_t size; /* in the file, with its length */
} safetensors_header;

/* `start` has the first SAFETENSORS_PREFIX bytes of a file, or all of a shorter one. If this
 * succeeds, the header lies within the file. `path` is only for messages. */
jf_status safetensors_measure(const char *path, const char *start, size_t file_size, size_t *size);

/* `start` has the whole header. If this succeeds, every tensor lies within the file. What the
 * header points at is in `memory`, and is a few times its size at most. */
jf_status safetensors_parse(const char *path, const char *start, size_t file_size, arena *memory,
                            safetensors_header *header);

/* Sets the size of the header, and places the tensors: those with wider elements first, and
 * otherwise in order. `*text` is the caller's to free, even after a failure. */
jf_status safetensors_format(safetensors_header *header, char **text);

#endif
