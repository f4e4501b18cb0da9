/* What a group does, in a few words and numbers. These read none of its nodes. */
#ifndef JF_RUNTIME_SUMMARY_H
#define JF_RUNTIME_SUMMARY_H

#include "fuse/plan.h"

enum {
    SUMMARY_OPS = 128,
    SUMMARY_NAME_SIZE = 64,
    SUMMARY_LINE_SIZE = 256,
};

/* The ops that were fused, in the order of their first use. A call is one op. */
typedef struct fused_ops {
    int count;
    struct {
        char name[SUMMARY_NAME_SIZE];
        int uses;
    } each[SUMMARY_OPS];
} fused_ops;

void summary_ops(const group *g, fused_ops *found);

/* "multiply (2), add, sum", cut short if need be. */
void summary_line(const group *g, char line[SUMMARY_LINE_SIZE]);

/* The least that a launch must move: each element once, and no temporary. */
typedef struct traffic {
    int64_t read, written;
} traffic;

/* `data` is as for launch. With NULL, every update is taken to run in place. */
traffic summary_traffic(const group *g, char *const *data);

#endif
