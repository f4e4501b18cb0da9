/* A routine's work on a device: scratch memory, and launches of the templates in ops/gpu/routines/.
 * After a failure nothing more is taken or queued, so only the end needs a check. */
#ifndef JF_DEVICE_ROUTINES_WORKSPACE_H
#define JF_DEVICE_ROUTINES_WORKSPACE_H

#include "device/device.h"

enum {
    ROUTINE_THREADS = 256,
    MOST_SCRATCH_BLOCKS = 12,
};

/* It starts as {.device = device}. */
typedef struct workspace {
    device_id device;
    jf_status status;
    int taken;
    char *blocks[MOST_SCRATCH_BLOCKS];
} workspace;

/* NULL after a failure. */
char *workspace_take(workspace *w, int64_t count, int64_t size);

/* Gives back all but the first `kept` blocks. */
void workspace_keep(workspace *w, int kept);

void workspace_zero(workspace *w, char *to, int64_t bytes);

/* Gives back everything, and reports the failure if there was one. */
jf_status workspace_end(workspace *w);

typedef struct route_axis {
    int64_t extent, steps[3];
} route_axis;

/* The elements of a shape in row-major order, with their steps in up to three arrays. It starts as
 * {.size = 1}. */
typedef struct route {
    int64_t size;
    int rank;
    route_axis axes[JF_MAX_DIMS];
} route;

/* Adds an axis inside the others, as part of the last if every array allows it. */
void route_add(route *r, route_axis axis);

/* A definition is its text, or else its number. */
typedef struct setting {
    const char *name, *text;
    int number;
} setting;

typedef struct routine_launch {
    const char *name;
    setting settings[4];
    int64_t blocks;
    int pointer_count, word_count;
    char *const *pointers;
    const int64_t *words;
    const route *route; /* or NULL; it follows the words */
} routine_launch;

#define WITH_POINTERS(...)                                                                         \
    .pointers = (char *[]){__VA_ARGS__},                                                           \
    .pointer_count = sizeof((char *[]){__VA_ARGS__}) / sizeof(char *)

#define WITH_WORDS(...)                                                                            \
    .words = (int64_t[]){__VA_ARGS__},                                                             \
    .word_count = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

void workspace_launch(workspace *w, const routine_launch *launch);

/* For small_quotient, in common.jf. */
static inline int64_t reciprocal_of(int64_t divisor) {
    return ((int64_t)1 << 32) / divisor + 1;
}

#endif
