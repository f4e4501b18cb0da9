#include "runtime/summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static void add_op(fused_ops *found, const char *name, size_t length) {
    char own[SUMMARY_NAME_SIZE];
    snprintf(own, sizeof own, "%.*s", (int)lesser((int64_t)length, sizeof own), name);
    int k = 0;
    while (k < found->count && strcmp(found->each[k].name, own) != 0)
        k++;
    if (k == SUMMARY_OPS)
        return;
    if (k == found->count) {
        memcpy(found->each[found->count++].name, own, sizeof own);
        found->each[k].uses = 0;
    }
    found->each[k].uses++;
}

static void add_named(fused_ops *found, const char *name) {
    add_op(found, name, strlen(name));
}

/* The key has the op's expression after its line, and that has its name in a #line. Gives the rest
 * of the key. */
static const char *add_user_op(fused_ops *found, const char *key) {
    char *text;
    size_t length = strtoul(strchr(strstr(key, " = user "), '+') + 1, &text, 10);
    const char *quote = memchr(++text, '"', length), *name = quote ? quote + 1 : "user op";
    add_op(found, name, strcspn(name, "\"\n"));
    return text + length;
}

void summary_ops(const group *g, fused_ops *found) {
    const char *key = g->key;
    found->count = 0;
    for (const stage *nest = g->stages; !g->calls && nest < g->stages + g->stage_count; nest++) {
        for (int k = 0; k < nest->code.count; k++) {
            const instruction *i = &nest->code.instructions[k];
            if (i->kind == INSTRUCTION_OP)
                add_named(found, ops[i->code].name);
            else if (i->kind == INSTRUCTION_USER)
                key = add_user_op(found, key);
            else if (i->kind == INSTRUCTION_CAST || i->kind == INSTRUCTION_GATHER)
                add_named(found, i->kind == INSTRUCTION_CAST ? "astype" : "gather");
        }
        for (int k = 0; k < nest->reduction_count; k++)
            add_named(found, nest->grain ? "scatter" : reducers[nest->reductions[k].reducer].name);
    }
    if (!found->count)
        add_named(found, g->routine ? g->routine->name : g->calls ? "code" : "copy");
}

void summary_line(const group *g, char line[SUMMARY_LINE_SIZE]) {
    fused_ops found;
    summary_ops(g, &found);
    for (int k = 0, length = 0; k < found.count; k++) {
        if (length + SUMMARY_NAME_SIZE + sizeof ",  (2147483647), ..." > SUMMARY_LINE_SIZE) {
            sprintf(line + length, ", ...");
            break;
        }
        length += sprintf(line + length, "%s%s", k ? ", " : "", found.each[k].name);
        if (found.each[k].uses > 1)
            length += sprintf(line + length, " (%d)", found.each[k].uses);
    }
}

/* As a double, since a domain of broadcasts can have more bytes than an integer holds. */
static double bytes_reached(int rank, const int64_t *extents, const int64_t *strides, int item) {
    double bytes = item;
    for (int axis = 0; axis < rank; axis++)
        bytes *= !strides || strides[axis] || !extents[axis] ? (double)extents[axis] : 1;
    return bytes;
}

static double bytes_of_routine_array(const group *g, int array) {
    const int64_t *words = (const int64_t *)g->stages[0].scalars;
    for (int k = 0; k < array; k++)
        words += DESCRIBED_SHAPE + 2 * words[DESCRIBED_RANK];
    const int64_t *shape = words + DESCRIBED_SHAPE, rank = words[DESCRIBED_RANK];
    return bytes_reached((int)rank, shape, shape + rank, dtypes[words[DESCRIBED_DTYPE]].size);
}

static double bytes_of_loop_array(const group *g, int array, bool writes) {
    double bytes = 0;
    for (const stage *nest = g->stages; nest < g->stages + g->stage_count; nest++) {
        for (const stage_access *a = nest->accesses; a < nest->accesses + nest->access_count; a++)
            if (a->array == array && a->writes == writes)
                bytes +=
                    bytes_reached(nest->rank, nest->extents, a->roams ? NULL : a->strides, a->item);
        for (int k = 0; k < nest->reduction_count; k++)
            if (nest->reductions[k].result.array == array)
                bytes += (double)g->arrays[array].bytes;
    }
    return bytes;
}

static void add_bytes(int64_t *total, int64_t bytes) {
    if (__builtin_add_overflow(*total, bytes, total))
        *total = INT64_MAX;
}

traffic summary_traffic(const group *g, char *const *data) {
    traffic moved = {0};
    for (int k = 0; k < g->array_count; k++) {
        const group_array *array = &g->arrays[k];
        bool writes = array->role == ROLE_OUTPUT;
        if (array->role == ROLE_TEMPORARY)
            continue;
        double reached = g->routine ? bytes_of_routine_array(g, k)
                         : g->calls ? (double)array->bytes
                                    : bytes_of_loop_array(g, k, writes);
        int64_t bytes = reached < (double)array->bytes ? (int64_t)reached : array->bytes;
        if (data && array->base != NO_ARRAY && data[k] != data[array->base]) {
            add_bytes(&moved.read, array->bytes - bytes);
            bytes = array->bytes;
        }
        add_bytes(writes ? &moved.written : &moved.read, bytes);
    }
    return moved;
}
