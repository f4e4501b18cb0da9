/* Device and pinned memory, and copies. A device address holds its block's number, and a high bit
 * that makes it a fault to the CPU. It is aligned to 256 bytes, and no better. */
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>

#define DEVICE_BIT (1ULL << 54)

enum {
    OFFSET_BITS = 34,
    FIRST_OFFSET = 256,
    POISON = 0xa5,
};

typedef struct range {
    char *bytes; /* NULL once it is freed */
    size_t size;
} range;

static range *blocks, *pinned;
static size_t block_count, pinned_count, used_bytes;
static long live_blocks;

static size_t total_bytes(void) {
    return (size_t)machine_setting("STAND_IN_MEMORY", 8L << 30);
}

static char *poisoned(size_t bytes) {
    char *memory = malloc(bytes);
    return memory ? memset(memory, POISON, bytes) : NULL;
}

char *device_bytes(nv_address address, size_t bytes) {
    size_t number = (address - DEVICE_BIT) >> OFFSET_BITS;
    size_t offset = (address & ((1ULL << OFFSET_BITS) - 1)) - FIRST_OFFSET;
    if (number >= block_count || offset > blocks[number].size ||
        bytes > blocks[number].size - offset || !blocks[number].bytes)
        return NULL;
    return blocks[number].bytes + offset;
}

char *device_range(const void *address, size_t bytes) {
    char *found = device_bytes((uintptr_t)address, bytes);
    if (!found)
        misuse("%zu bytes at %p are not in a live block", bytes, address);
    return found;
}

long device_blocks(void) {
    return live_blocks;
}

nv_status cuMemGetInfo(size_t *left, size_t *total) {
    BEGIN(NEEDS_CONTEXT);
    *total = total_bytes();
    *left = *total - used_bytes;
    return 0;
}

nv_status cuMemAlloc(nv_address *address, size_t bytes) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(bytes);
    char *memory = bytes <= total_bytes() - used_bytes ? poisoned(bytes) : NULL;
    if (!memory)
        return NV_CUDA_ERROR_OUT_OF_MEMORY;
    blocks = grown(blocks, block_count, sizeof *blocks);
    blocks[block_count] = (range){memory, bytes};
    *address = DEVICE_BIT + (block_count++ << OFFSET_BITS) + FIRST_OFFSET;
    used_bytes += bytes;
    live_blocks++;
    return 0;
}

/* It does not wait, so work that still needs the block will fault. */
nv_status cuMemFree(nv_address address) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(device_bytes(address, 1) && !device_bytes(address - 1, 1));
    range *block = &blocks[(address - DEVICE_BIT) >> OFFSET_BITS];
    free(block->bytes);
    block->bytes = NULL;
    used_bytes -= block->size;
    live_blocks--;
    return 0;
}

static range *pinned_holding(const void *host) {
    for (size_t i = 0; i < pinned_count; i++)
        if ((uintptr_t)host - (uintptr_t)pinned[i].bytes < pinned[i].size)
            return &pinned[i];
    return NULL;
}

nv_status cuMemHostAlloc(void **host, size_t bytes, unsigned flags) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(bytes && flags <= NV_CU_MEMHOSTALLOC_PORTABLE);
    *host = poisoned(bytes);
    if (!*host)
        return NV_CUDA_ERROR_OUT_OF_MEMORY;
    pinned = grown(pinned, pinned_count, sizeof *pinned);
    pinned[pinned_count++] = (range){*host, bytes};
    live_blocks++;
    return 0;
}

nv_status cuMemFreeHost(void *host) {
    BEGIN(NEEDS_CONTEXT);
    range *block = pinned_holding(host);
    REQUIRE(block && block->bytes == host && !streams_use(host));
    free(host);
    *block = pinned[--pinned_count];
    live_blocks--;
    return 0;
}

/* ---- Copies ---- */

/* An end that has no host memory is on the device. With no source at all, it fills. */
typedef struct transfer {
    nv_address to, from;
    void *to_host;
    const void *from_host;
    size_t bytes;
    unsigned char filling;
} transfer;

static void run_transfer(void *arguments) {
    const transfer *t = arguments;
    void *to = t->to_host ? t->to_host : device_bytes(t->to, t->bytes);
    const void *from = t->from_host ? t->from_host : device_bytes(t->from, t->bytes);
    REQUIRE(to && (from || !t->from));
    if (from)
        memcpy(to, from, t->bytes);
    else
        memset(to, t->filling, t->bytes);
}

static nv_status queue_transfer(transfer t, nv_stream stream) {
    const char *host = t.to_host ? t.to_host : t.from_host;
    const range *block = pinned_holding(host);
    REQUIRE(t.to_host || device_bytes(t.to, t.bytes));
    REQUIRE(!t.from || device_bytes(t.from, t.bytes));
    REQUIRE(!block || host + t.bytes <= block->bytes + block->size);
    stream_queue(stream, run_transfer, &t, sizeof t, block ? block->bytes : NULL);
    return 0;
}

nv_status cuMemcpyHtoDAsync(nv_address to, const void *from, size_t bytes, nv_stream stream) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(from);
    return queue_transfer((transfer){.to = to, .from_host = from, .bytes = bytes}, stream);
}

nv_status cuMemcpyDtoHAsync(void *to, nv_address from, size_t bytes, nv_stream stream) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(from);
    return queue_transfer((transfer){.to_host = to, .from = from, .bytes = bytes}, stream);
}

nv_status cuMemcpyDtoDAsync(nv_address to, nv_address from, size_t bytes, nv_stream stream) {
    BEGIN(NEEDS_CONTEXT);
    REQUIRE(from && (to + bytes <= from || from + bytes <= to));
    return queue_transfer((transfer){.to = to, .from = from, .bytes = bytes}, stream);
}

nv_status cuMemsetD8Async(nv_address to, unsigned char value, size_t bytes, nv_stream stream) {
    BEGIN(NEEDS_CONTEXT);
    return queue_transfer((transfer){.to = to, .bytes = bytes, .filling = value}, stream);
}
