#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

enum {
    CHUNK_BYTES = 16 << 10
};

typedef struct arena_chunk {
    alignas(max_align_t) struct arena_chunk *previous;
} arena_chunk;

void *arena_take(arena *memory, size_t count, size_t size) {
    size_t bytes = round_up((int64_t)(count * size), alignof(max_align_t));
    if (!memory->next || bytes > memory->left) {
        size_t room = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
        arena_chunk *chunk = malloc(sizeof *chunk + room);
        if (!chunk) {
            fail_memory();
            return NULL;
        }
        chunk->previous = memory->chunks;
        memory->chunks = chunk;
        memory->next = (char *)(chunk + 1);
        memory->left = room;
    }
    void *taken = memset(memory->next, 0, bytes);
    memory->next += bytes;
    memory->left -= bytes;
    return taken;
}

void arena_free(arena *memory) {
    while (memory->chunks) {
        arena_chunk *chunk = memory->chunks;
        memory->chunks = chunk->previous;
        free(chunk);
    }
    *memory = (arena){0};
}
