/* Touching a fresh page costs more than most kernels spend on it, so large blocks are mapped with
 * huge pages and kept for reuse. Small ones come from malloc, which does its own pooling.
 *
 * The pool holds at most as much as has been live at once, and the blocks freed longest ago go
 * first. So a loop reuses its memory, and a run of ever new sizes does not pile it up. */
#include "runtime/memory.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/numbers.h"
#include "runtime/settings.h"

/* AddressSanitizer knows nothing of mappings, so it is told which parts of them hold no array. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POISONS
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(POISONS)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

enum {
    ALIGNMENT = 64,
    MAPPED_FROM = 128 << 10,
    HUGE_PAGE = 2 << 20,
    LARGEST_PAGE = 64 << 10,
    MAX_POOLED_BLOCKS = 64,

    /* Mapped blocks start at different offsets, or a kernel's arrays would all fall into the same
     * sets of the cache. */
    COLOURS = 16,
    COLOUR_STEP = 4096 + 256,
};

/* Lies just before the data. */
typedef struct header {
    alignas(ALIGNMENT) void *start;
    size_t mapped; /* 0 if from malloc */
    size_t bytes;  /* as counted */
} header;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static header *pool[MAX_POOLED_BLOCKS]; /* oldest first */
static int pool_count;
static size_t live, peak, pooled;
static unsigned next_colour;

HOLD_ACROSS_FORK(lock)

/* Eight sizes to each doubling, so that nearly equal requests share blocks. */
static size_t size_class(size_t bytes) {
    if (bytes < MAPPED_FROM)
        return round_up((int64_t)bytes, ALIGNMENT);
    return round_up((int64_t)bytes, (int64_t)1 << (60 - __builtin_clzl(bytes)));
}

static header *remove_pooled(int index) {
    header *block = pool[index];
    for (pool_count--; index < pool_count; index++)
        pool[index] = pool[index + 1];
    pooled -= block->bytes;
    return block;
}

static void shrink_pool(size_t bytes, int blocks) {
    while (pooled > bytes || pool_count > blocks) {
        const header *block = remove_pooled(0);
        ASAN_UNPOISON_MEMORY_REGION(block->start, block->mapped);
        munmap(block->start, block->mapped);
    }
}

static header *map_block(size_t bytes) {
    size_t offset = (size_t)(next_colour++ % COLOURS) * COLOUR_STEP;
    bool huge = bytes >= HUGE_PAGE;
    size_t used = round_up((int64_t)(offset + sizeof(header) + bytes), LARGEST_PAGE);
    size_t mapped = used + (huge ? HUGE_PAGE : 0);
    char *start = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (huge) {
        size_t gap = -(uintptr_t)start % HUGE_PAGE;
        madvise(start + gap, used, MADV_HUGEPAGE);
        offset += gap;
    }
    header *block = (header *)(start + offset);
    ASAN_POISON_MEMORY_REGION(start, mapped);
    ASAN_UNPOISON_MEMORY_REGION(block, sizeof *block);
    *block = (header){start, mapped, bytes};
    return block;
}

static header *find_block(size_t bytes, size_t room) {
    for (int index = pool_count - 1; index >= 0; index--)
        if (pool[index]->bytes == bytes)
            return remove_pooled(index);
    shrink_pool(room, MAX_POOLED_BLOCKS);
    if (bytes < MAPPED_FROM) {
        header *block = aligned_alloc(ALIGNMENT, sizeof *block + bytes);
        if (block)
            *block = (header){block, 0, bytes};
        return block;
    }
    header *block = map_block(bytes);
    if (!block) {
        shrink_pool(0, 0);
        block = map_block(bytes);
    }
    return block;
}

char *memory_take(size_t bytes) {
    size_t limit = settings_memory_limit();
    size_t rounded = bytes < INT64_MAX / 2 ? size_class(bytes) : INT64_MAX / 2;
    pthread_mutex_lock(&lock);
    size_t was_live = live;
    bool allowed = live + rounded <= limit;
    header *block = allowed ? find_block(rounded, limit - live - rounded) : NULL;
    if (block) {
        live += rounded;
        peak = live > peak ? live : peak;
    }
    pthread_mutex_unlock(&lock);
    if (block) {
        ASAN_UNPOISON_MEMORY_REGION(block + 1, round_up((int64_t)bytes, ALIGNMENT));
        return (char *)(block + 1);
    }
    if (allowed)
        fail(JF_ERROR_MEMORY, "cannot allocate %zu bytes", bytes);
    else
        fail(JF_ERROR_MEMORY,
             "cannot allocate %zu bytes: %zu are in use, and JITFUSE_MEMORY_LIMIT is %zu", bytes,
             was_live, limit);
    return NULL;
}

void memory_give(void *data) {
    if (!data)
        return;
    header *block = (header *)data - 1;
    pthread_mutex_lock(&lock);
    live -= block->bytes;
    if (block->mapped) {
        ASAN_POISON_MEMORY_REGION(data, block->bytes);
        shrink_pool(peak - block->bytes, MAX_POOLED_BLOCKS - 1);
        pool[pool_count++] = block;
        pooled += block->bytes;
    } else {
        free(block);
    }
    pthread_mutex_unlock(&lock);
}

void memory_trim(void) {
    pthread_mutex_lock(&lock);
    shrink_pool(0, 0);
    pthread_mutex_unlock(&lock);
}

void memory_count(jf_statistics *statistics) {
    pthread_mutex_lock(&lock);
    statistics->bytes_live = live;
    statistics->bytes_peak = peak;
    statistics->bytes_pooled = pooled;
    pthread_mutex_unlock(&lock);
}
