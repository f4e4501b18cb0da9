/* What every public function does on its way in and out: takes the graph's lock, turns handles into
 * vars, and turns a var or a failure into a handle. */
#ifndef JF_API_BOUNDARY_H
#define JF_API_BOUNDARY_H

#include "array/var.h"

/* Takes the lock, and sets the default floating-point mode. */
void enter(void);

/* Undoes enter, and gives `status`. */
jf_status leave(jf_status status);

/* Undoes enter, and gives a handle to `result`, or for NULL an error value. A deep graph is
 * evaluated here. */
jf_var leave_with(var *result);

/* Evaluates what `x` points at, if the graph beneath it has grown enough. It may drop the lock. */
void cut_if_due(const var *x);

/* A function's whole body: gives `result`, with the var of the handle `x` as `v`. */
#define WITH_VAR(x, result)                                                                        \
    enter();                                                                                       \
    const var *v = resolve(x);                                                                     \
    return leave_with(v ? (result) : NULL)

enum {
    NO_DEVICE_CHOSEN = -1
};

/* What jf_use_device sets for this thread, and what follows from that and the settings. */
void choose_device(int device);
device_id device_for_new_arrays(void);

/* The rest need the lock. */

/* NULL, with the error recorded, unless `handle` is live. Moves leaf_device to its array's. */
var *resolve(jf_var handle);
bool resolve_all(const jf_var *handles, int count, var **vars);

/* As resolve, but it gives a recording the array itself, and not a stand-in. */
var *find_var(jf_var handle);

/* Makes sure that the next `count` calls of handle_for succeed. */
jf_status reserve_handles(int count);

/* Takes over `x`. */
jf_var handle_for(var *x);

/* Gives a live handle to whatever lies around an open scope: another scope, or the caller. */
void move_outside(jf_var handle, jf_scope scope);

/* How many handles lead to arrays that were made during a recording. */
int64_t count_handles_from(uint32_t recording);

/* Releases every array, ends every scope and frees the table. */
void handles_close(void);

/* The value that carries this thread's latest failure. */
jf_var error_value(void);

#endif
