/* A routine is a step of a plan that is built into the library, not generated: a sort, a scan or a
 * matrix product. It is a call node, so it is as lazy as any other, but nothing fuses into it. */
#ifndef JF_GRAPH_ROUTINE_H
#define JF_GRAPH_ROUTINE_H

#include "base/device_id.h"

/* An input may be borrowed, and so not aligned. In a bool input, any byte but 0 is true. */
typedef struct routine_array {
    char *data; /* the first element; NULL if there is none */
    jf_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* in elements */
} routine_array;

/* What a routine's gradient is made from. It is made of public functions, in a scope and without
 * the lock, so it has gradients of its own. A routine that writes into an array has that array's
 * old value as its first input, and its new one as its output. */
typedef struct routine_backward {
    const jf_var *inputs;     /* as the routine saw them, broadcast axes and all */
    const jf_var *outputs;    /* JF_ABSENT where the cotangent is */
    const jf_var *cotangents; /* of each output; JF_ABSENT for zeros, but never for all */
    const bool *wanted;       /* for each input */
    const int64_t *arguments;
    int input_count, output_count;
} routine_backward;

/* Sets the cotangent of each wanted input, in that input's dtype and shape, or leaves it JF_ABSENT
 * for zeros. Along an axis that the input is broadcast along, it may have been summed to extent 1.
 */
typedef jf_status routine_gradient(const routine_backward *given, jf_var *results);

typedef struct routine {
    const char *name;

    /* `arrays` has the inputs and then the outputs, which are dense and not initialised. It runs
     * without the graph's lock, in the default floating-point mode, and not at all if every output
     * is empty. It gives the same bits every time. */
    jf_status (*run)(const routine_array *arrays, const int64_t *arguments);

    /* It takes inputs of any strides, zero and negative ones too. Otherwise they are dense. */
    bool strided;

    routine_gradient *gradient; /* or NULL */

    /* As `run`, with the arrays in a device's memory. It only queues the work, unless it has to
     * report on the values. */
    jf_status (*run_on_device)(device_id device, const routine_array *arrays,
                               const int64_t *arguments);

    /* Its output is on the device that its last argument names, and it counts as no launch. */
    bool transfers;

    /* It has an effect, so two threads that both need a call of it must not both run it. */
    bool once;
} routine;

/* How a call's scalars describe each array, before its shape and its strides. The routine's
 * arguments follow the last array. */
enum {
    DESCRIBED_DTYPE,
    DESCRIBED_RANK,
    DESCRIBED_OFFSET,
    DESCRIBED_SHAPE,
};

#endif
