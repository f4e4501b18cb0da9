/* Memory that is handed out piece by piece and freed all at once. */
#ifndef JF_BASE_ARENA_H
#define JF_BASE_ARENA_H

#include <stddef.h>

/* A zeroed arena is empty. */
typedef struct arena {
    struct arena_chunk *chunks;
    char *next;
    size_t left;
} arena;

/* Zeroed memory for `count` items. On failure, records the error and gives NULL. */
void *arena_take(arena *memory, size_t count, size_t size);

void arena_free(arena *memory);

#endif
