/* libFuzzer target: any bytes as a safetensors file. What is accepted lies within the file, and
 * reads back the same once it is written again. */
#include <stdlib.h>
#include <string.h>

#include "exchange/safetensors_header.h"
#include "graph/layout.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool are_same(const safetensors_header *a, const safetensors_header *b) {
    bool same = a->count == b->count && a->metadata_count == b->metadata_count;
    for (int k = 0; same && k < a->count; k++) {
        const stored_tensor *s = &a->tensors[k], *t = &b->tensors[k];
        same = strcmp(s->name, t->name) == 0 && s->dtype == t->dtype && s->offset == t->offset &&
               shapes_equal(s->rank, s->shape, t->rank, t->shape);
    }
    for (int k = 0; same && k < a->metadata_count; k++)
        same = strcmp(a->keys[k], b->keys[k]) == 0 && strcmp(a->values[k], b->values[k]) == 0;
    return same;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    arena memory = {0};
    safetensors_header first, second;
    char *text = NULL;
    if (safetensors_parse("input", (const char *)data, size, &memory, &first) == JF_OK) {
        const size_t room = size - first.size;
        for (const stored_tensor *t = first.tensors; t < first.tensors + first.count; t++)
            if (first.size > size || t->offset > room || t->bytes > room - t->offset)
                abort();
        if (safetensors_format(&first, &text) != JF_OK ||
            safetensors_parse("output", text, first.size + room, &memory, &second) != JF_OK ||
            !are_same(&first, &second))
            abort();
    }
    free(text);
    arena_free(&memory);
    return 0;
}
