/* For public functions that are made of other public functions. They run without the lock, in a
 * scope of their own, and lean on error values as a user's program does:
 *
 *     static jf_var halve(jf_var x) { return jf_divide(x, jf_int(2)); }
 *     jf_var jf_halve(jf_var x) { COMPOSE("halve", halve(x), x); }
 */
#ifndef JF_API_COMPOSE_H
#define JF_API_COMPOSE_H

#include "array/array.h"
#include "base/error.h"

typedef struct composition {
    const char *name;
    jf_scope scope;
    bool open;      /* false if an argument is not live, */
    jf_var refusal; /* and then the error value to pass on */
} composition;

/* Checks the arguments, but for any that is JF_ABSENT, and opens a scope, whose new arrays go
 * to the device of the first. */
composition compose_begin(const char *name, int count, const jf_var *arguments);

/* Ends the scope, and gives `result` a handle outside it. An error's message takes the name of the
 * composition in place of the function's that failed. */
jf_var compose_end(const composition *c, jf_var result);

/* The same for several results, in place. If `status` or any result is an error, all become one. */
jf_status compose_end_all(const composition *c, jf_status status, int count, jf_var *results);

/* A function's whole body. The arrays among its arguments come last; JF_ABSENT if it has none. */
#define COMPOSE(name, result, ...)                                                                 \
    const jf_var given[] = {__VA_ARGS__};                                                          \
    const composition composed = compose_begin(name, sizeof given / sizeof *given, given);         \
    return compose_end(&composed, composed.open ? (result) : composed.refusal)

typedef struct array_facts {
    jf_dtype dtype;
    int rank;
    int64_t size;
    int64_t shape[JF_MAX_DIMS];
    device_id device;
    bool read_only;
    bool weak;
    weak_scalar value; /* if it is weak, but not for a float: a plan's has no value yet */
} array_facts;

jf_status facts_of(jf_var x, array_facts *facts);

/* "float32 (3, 4)". */
description describe_facts(const array_facts *facts);

/* As check_axis and check_axes. */
jf_status facts_axis(const char *name, const array_facts *facts, int rank, int64_t given,
                     int *axis);
jf_status facts_axes(const char *name, const array_facts *facts, int count, const int64_t *given,
                     uint64_t *axes);

/* The error value for this thread's latest failure. */
jf_var failure(void);

/* Records an error, as fail does, and gives its error value. */
#define REFUSAL(...) (fail(__VA_ARGS__), failure())

/* Returns an error value from the enclosing function if `call` gives a status other than JF_OK. */
#define CHECK_OR_REFUSE(call)                                                                      \
    do {                                                                                           \
        if ((call) != JF_OK)                                                                       \
            return failure();                                                                      \
    } while (0)

/* Any op of the table, public or not. */
jf_var apply_op(op_code op, const jf_var *operands);

/* The int64 numbers that a layout gives. They take no memory. */
jf_var positions_of(const layout *map);

/* Fills `results` with `call->output_count` handles, or after a failure with error values. */
jf_status apply_routine(const routine_call *call, const jf_var *inputs, jf_var *results);

/* Has a routine write into an array or a view, in place if nothing else needs the old value. The
 * call lists no outputs. The routine gets the target's old value before its inputs and the target
 * after them, both of any strides. It must not fail once it has written, and must write the same
 * whatever the target holds. */
jf_status write_with_routine(const routine_call *call, jf_var target, const jf_var *inputs);

#endif
