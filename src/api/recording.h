/* A jf_plan, from its recording on.
 *
 * While a thread records, an array from before is captured: the thread sees a stand-in, over a
 * cell of its own that starts as a placeholder. So the real array stays as it is for other threads,
 * each run can read it anew, and a stand-in that ends as something else shows a write to replay. */
#ifndef JF_API_RECORDING_H
#define JF_API_RECORDING_H

#include "array/var.h"
#include "runtime/prepared.h"

typedef enum input_kind {
    INPUT_ARRAY,
    INPUT_REAL,
    INPUT_KEY,
    INPUT_CAPTURED,
} input_kind;

/* An array's dtype, shape and device. */
typedef struct form {
    jf_dtype dtype;
    int rank;
    const int64_t *shape;
    int64_t bytes;
    device_id device;
} form;

typedef struct plan_input {
    input_kind kind;
    form form;     /* of a captured array, its cell's */
    int position;  /* among the caller's inputs, unless it is captured */
    int written;   /* the output that has its new value, or -1 */
    bool updated;  /* that output may be made in its own memory */
    var *captured; /* over the real cell; NULL once it is known not to be needed */

    /* During the recording. */
    node *placeholder;
    var *stand_in;
    jf_random_key key;
} plan_input;

struct jf_plan {
    arena memory;
    uint32_t serial;
    bool ready;
    bool writes;
    bool self_contained; /* it captures and writes nothing, and its ends are on the CPU */
    device_id device;    /* where new arrays went when the recording began */

    int input_count, given_count; /* with and without those captured */
    plan_input *inputs;

    int output_count, result_count; /* with and without the new values of what it writes */
    form *outputs;

    /* Views of stand-ins, lent to calls during the recording. */
    struct lent_var *lent;

    prepared program;
};

/* jf_call, for a caller that owns the memory in `data`, and lets the plan's writes go there. The
 * caller sees to it that no other input overlaps such memory. */
jf_status call_writing_data(jf_plan *plan, const jf_var *arrays, const void *const *data,
                            jf_var *results, void *const *destinations);

/* The rest need the graph's lock. */

/* Fails with JF_ERROR_REPLAY if the plan would write to an array that is two of its inputs, or
 * if a gradient is being taken through one. */
jf_status check_replay(const jf_plan *plan, const jf_var *arrays);

/* What this thread is to see in place of `x`, or NULL after a failure. */
var *recording_substitute(var *x);

/* A word of a key, as a uint64 array: a parameter if the key is an input of this thread's
 * recording, and otherwise a constant. */
var *recording_key_word(jf_random_key key, bool draw);

#endif
