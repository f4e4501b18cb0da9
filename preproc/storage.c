/* The buffer, the arena and the hash table of jfpp_storage.h. */
#include "jfpp_storage.h"

#include <stdlib.h>

slice jfpp_decimal(decimal *room, int64_t value) {
    char *end = room->digits + sizeof room->digits, *at = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        *--at = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        *--at = '-';
    return between(at, end);
}

bool jfpp_reserve(buffer *bytes, size_t extra) {
    if (bytes->capacity - bytes->length > extra)
        return true;
    size_t capacity = 2 * (bytes->length + extra) + 1024;
    char *data = extra < SIZE_MAX / 4 - bytes->length ? realloc(bytes->data, capacity) : NULL;
    if (!data) {
        bytes->failed = true;
        return false;
    }
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

typedef struct chunk {
    struct chunk *older;
    size_t size;
    char data[];
} chunk;

enum {
    CHUNK_SIZE = 16 << 10,
    ALIGNMENT = sizeof(int64_t),
};

void *jfpp_arena_take(arena *memory, size_t size) {
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!memory->chunk || memory->chunk->size - memory->used < size) {
        size_t room = size > CHUNK_SIZE ? size : CHUNK_SIZE;
        chunk *fresh = malloc(sizeof *fresh + room);
        if (!fresh)
            return NULL;
        fresh->older = memory->chunk;
        fresh->size = room;
        *memory = (arena){fresh, 0};
    }
    memory->used += size;
    return memory->chunk->data + memory->used - size;
}

void jfpp_arena_rewind(arena *memory, arena mark) {
    while (memory->chunk != mark.chunk) {
        chunk *older = memory->chunk->older;
        free(memory->chunk);
        memory->chunk = older;
    }
    memory->used = mark.used;
}

void jfpp_arena_free(arena *memory) {
    jfpp_arena_rewind(memory, (arena){0});
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 32;
}

uint32_t jfpp_hash(slice name) {
    uint64_t hash = mix(0, name.length), word = 0;
    if (name.length < sizeof word) {
        for (size_t i = 0; i < name.length; i++)
            word = word << 8 | (unsigned char)name.start[i];
    } else {
        const char *last = end_of(name) - sizeof word;
        for (const char *at = name.start; at < last; at += sizeof word) {
            memcpy(&word, at, sizeof word);
            hash = mix(hash, word);
        }
        memcpy(&word, last, sizeof word);
    }
    return (uint32_t)mix(mix(hash, word), 0);
}

/* There are twice as many slots as there is room for entries, so a free one ends every search. */
static uint32_t *slot_for(const table *names, slice name, uint32_t hash) {
    size_t mask = 2 * names->capacity - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        if (!names->slots[i])
            return &names->slots[i];
        const entry *held = &names->entries[names->slots[i] - 1];
        if (held->hash == hash && same((slice){held->name, held->length}, name))
            return &names->slots[i];
    }
}

bool jfpp_table_reserve(table *names, size_t count) {
    if (count <= names->capacity)
        return true;
    if (count > UINT32_MAX / sizeof(entry) / 2)
        return false;
    size_t capacity = 32;
    while (capacity < count)
        capacity *= 2;
    entry *entries = realloc(names->entries, capacity * sizeof *entries);
    if (!entries)
        return false;
    names->entries = entries;
    uint32_t *slots = calloc(2 * capacity, sizeof *slots);
    if (!slots)
        return false;
    free(names->slots);
    names->slots = slots;
    names->capacity = capacity;
    for (uint32_t i = 0; i < names->count; i++)
        *slot_for(names, (slice){entries[i].name, entries[i].length}, entries[i].hash) = i + 1;
    return true;
}

entry *jfpp_table_find(const table *names, slice name, uint32_t hash) {
    uint32_t position = names->count ? *slot_for(names, name, hash) : 0;
    return position ? &names->entries[position - 1] : NULL;
}

entry *jfpp_table_add(table *names, slice name, uint32_t hash) {
    if (!jfpp_table_reserve(names, names->count + 1))
        return NULL;
    uint32_t *slot = slot_for(names, name, hash);
    if (!*slot) {
        names->entries[names->count++] = (entry){name.start, (uint32_t)name.length, hash, 0, 0};
        *slot = (uint32_t)names->count;
    }
    return &names->entries[*slot - 1];
}

void jfpp_table_free(table *names) {
    free(names->entries);
    free(names->slots);
}
