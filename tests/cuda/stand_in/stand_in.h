/* A stand-in for NVIDIA's driver, for tests alone. It interprets the PTX that the real NVRTC gives,
 * and is as strict and as late as the real driver may be:
 *
 * - Queued work runs only when the host waits for it, so a missing wait gives a wrong result.
 * - Device addresses cannot be read on the host, and every access is checked against its block.
 * - A fault in a kernel is described on standard error, and fails every later call.
 * - A call that no right program makes, such as one with a stale handle, aborts.
 *
 * The variables STAND_IN_CARDS, _CAPABILITY, _MEMORY and _DRIVER describe the machine. By default
 * its card has a capability that no NVRTC knows, 9.1, so that jitfuse hands it PTX for 9.0.
 *
 * This header is what its parts, and the twins of cuBLAS and cuDNN, share. */
#ifndef JF_TESTS_CUDA_STAND_IN_H
#define JF_TESTS_CUDA_STAND_IN_H

#include "constants.h"

#include <stdbool.h>
#include <stdint.h>

/* ---- For tests ---- */

/* After `skipped` more calls of this function, the next one fails with `status`. */
void stand_in_fail(const char *name, int skipped, nv_status status);

long stand_in_calls(const char *name);

/* Contexts, blocks, streams, events, modules and descriptors that have not been given back. */
long stand_in_objects(void);

/* ---- calls.c ---- */

_Noreturn void misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define REQUIRE(condition) ((condition) ? (void)0 : misuse("%s needs %s", __func__, #condition))

/* Zeroed. */
void *obtain(size_t bytes);

/* Makes room for the element after `count`. */
void *grown(void *array, size_t count, size_t element);

typedef enum object_kind {
    OBJECT_CONTEXT,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_MODULE,
    OBJECT_HANDLE,
    OBJECT_DESCRIPTOR,
} object_kind;

/* No address is used twice, so a stale handle is always found out. */
void *object_make(object_kind kind, size_t bytes);
bool object_is(const void *handle, object_kind kind);
void object_drop(void *handle, object_kind kind);

/* Whether a handle was made in the context that is current. */
bool object_is_current(const void *handle, object_kind kind);

typedef enum call_needs {
    NEEDS_NOTHING,
    NEEDS_START,
    NEEDS_CONTEXT,
} call_needs;

/* Takes the one lock, counts the call, and gives the failure that it is to meet, if any. */
nv_status call_begin(const char *name, call_needs needs);
void call_end(const nv_status *begun);

/* Starts a function of the interface. */
#define BEGIN(needs)                                                                               \
    __attribute__((cleanup(call_end))) const nv_status begun = call_begin(__func__, needs);        \
    if (begun)                                                                                     \
    return begun

/* It lasts until the next call. */
const char *status_text(nv_status status);

long machine_setting(const char *variable, long usual);
int machine_capability(void);

/* The sticky error. */
void card_fail(nv_status status);
nv_status card_failure(void);

/* ---- memory.c ---- */

/* NULL unless one live block holds all of the range. */
char *device_bytes(nv_address address, size_t bytes);
long device_blocks(void);

/* The same, for work that a stream runs, to which a stray range is a misuse. */
char *device_range(const void *address, size_t bytes);

/* ---- streams.c ---- */

/* It copies `size` bytes of arguments. `used` must outlive the work, and may be NULL. */
void stream_queue(nv_stream stream, void (*work)(void *arguments), const void *arguments,
                  size_t size, const void *used);
bool streams_use(const void *used);

/* ---- numbers.c: floats of 16, 32 and 64 bits ---- */

double float_value(uint64_t bits, int size, bool brain);

/* In the present rounding mode. */
uint64_t float_bits(double value, int size, bool brain);

/* ---- The interface, under the names that jitfuse loads ---- */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarations */
#define DECLARE(name, suffix, result, parameters) result name parameters __asm__(#name suffix);
DRIVER_CALLS(DECLARE)
CUBLAS_CALLS(DECLARE)
CUDNN_CALLS(DECLARE)

#endif
