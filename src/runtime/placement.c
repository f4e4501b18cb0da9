#include "runtime/placement.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "device/device.h"
#include "graph/make.h"
#include "runtime/memory.h"

char *take_on(device_id device, size_t bytes) {
    return device ? device_take(device, bytes) : memory_take(bytes);
}

void give_on(device_id device, char *data) {
    if (device)
        device_give(device, data);
    else
        memory_give(data);
}

static jf_status move_by_way_of_host(device_id to_device, char *to, device_id from_device,
                                     const char *from, size_t bytes) {
    char *host = memory_take(bytes);
    jf_status status = host ? device_download(from_device, host, from, bytes) : error_status();
    if (status == JF_OK)
        status = device_upload(to_device, to, host, bytes);
    memory_give(host);
    return status;
}

jf_status move_bytes(device_id to_device, char *to, device_id from_device, const char *from,
                     size_t bytes) {
    if (!bytes)
        return JF_OK;
    if (to_device && from_device)
        return to_device == from_device
                   ? device_copy(to_device, to, from, bytes)
                   : move_by_way_of_host(to_device, to, from_device, from, bytes);
    if (to_device)
        return device_upload(to_device, to, from, bytes);
    if (from_device)
        return device_download(from_device, to, from, bytes);
    memcpy(to, from, bytes);
    return JF_OK;
}

static void give_block(void *context) {
    device_block *block = context;
    device_give(block->device, block->data);
    free(block);
}

static jf_status buffer_over(device_id device, char *data, buffer *memory) {
    *memory = (buffer){.data = data, .release = memory_give, .context = data, .device = device};
    if (!device)
        return JF_OK;
    device_block *block = malloc(sizeof *block);
    if (!block)
        return fail_memory();
    *block = (device_block){device, data};
    memory->release = give_block;
    memory->context = block;
    return JF_OK;
}

buffer *buffer_take(device_id device, size_t bytes) {
    buffer memory;
    char *data = take_on(device, bytes);
    if (!data || buffer_over(device, data, &memory) != JF_OK) {
        give_on(device, data);
        return NULL;
    }
    buffer *made = buffer_new(&memory);
    if (!made)
        memory.release(memory.context);
    return made;
}

node *node_taking(device_id device, char *data, jf_dtype dtype, int rank, const int64_t *shape) {
    buffer memory;
    if (buffer_over(device, data, &memory) != JF_OK)
        return NULL;
    node *n = node_data(dtype, rank, shape, &memory);
    if (!n && device)
        free(memory.context);
    return n;
}
