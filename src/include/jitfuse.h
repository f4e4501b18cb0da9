/* jitfuse: lazy arrays, fused into native kernels at run time.
 *
 *     jf_scope scope = jf_scope_begin();
 *     jf_var y = jf_keep(jf_add(jf_multiply(a, b), c));
 *     jf_scope_end(scope);
 *     if (jf_read(y, out, sizeof out) != JF_OK)
 *         puts(jf_last_error());
 *     jf_release(y);
 *
 * Ownership. A function borrows its arguments. The handle it returns belongs to the calling
 * thread's innermost scope, or to the caller if no scope is open.
 *
 * Errors. A function that fails changes no array. If it returns a jf_var, it returns an error
 * value, which every later function passes on, so nested calls need one check. Error values need
 * no release. Errors of shape and type arise at the call, not at evaluation.
 *
 * Threads. Every function may be called from any thread, on any handle.
 *
 * Structs. One that starts with `size` is zeroed, and then has that set to its sizeof. Later
 * versions may add fields at its end, and values to any enum: see docs/compatibility.md.
 *
 * Names, broadcasting and promotion follow the Python array API standard and NumPy 2. */
#ifndef JITFUSE_H
#define JITFUSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define JF_API __attribute__((visibility("default")))

#define JF_MAX_DIMS 64

/* A count and a list, for any pair of arguments that takes a shape or axes (C only):
 * jf_reshape(x, JF_LIST(10, 784)). */
#define JF_LIST(...)                                                                               \
    (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)),                               \
        ((const int64_t[]){__VA_ARGS__})

/* In place of a count and a list of axes: jf_sum(x, JF_ALL_AXES, false). */
#define JF_ALL_AXES -1, NULL

/* A handle to an array. Using one after its release is an error, never undefined. */
typedef struct jf_var {
    uint64_t id;
} jf_var;

/* In place of an optional array (C only; in C++ it is jf_var{}). */
#define JF_ABSENT ((jf_var){0})

typedef struct jf_scope {
    uint64_t id;
} jf_scope;

typedef enum jf_dtype {
    JF_BOOL = 0, /* one byte; any value but 0 reads as true */
    JF_INT8 = 1,
    JF_INT16 = 2,
    JF_INT32 = 3,
    JF_INT64 = 4,
    JF_UINT8 = 5,
    JF_UINT16 = 6,
    JF_UINT32 = 7,
    JF_UINT64 = 8,
    JF_FLOAT32 = 9,
    JF_FLOAT64 = 10,
    JF_FLOAT16 = 11, /* this and bfloat16 compute in float32, and round after each op */
    JF_BFLOAT16 = 12,
    JF_COMPLEX64 = 13, /* a real part and then an imaginary one, as in C */
    JF_COMPLEX128 = 14,
} jf_dtype;

typedef enum jf_status {
    JF_OK = 0,
    JF_ERROR_VALUE = 1,        /* a bad shape, size, setting or other argument */
    JF_ERROR_TYPE = 2,         /* a dtype that the function does not take */
    JF_ERROR_INDEX = 3,        /* a subscript out of range */
    JF_ERROR_AXIS = 4,         /* an axis out of range */
    JF_ERROR_OVERFLOW = 5,     /* a weak integer that does not fit the array's dtype */
    JF_ERROR_HANDLE = 6,       /* a released or invalid handle or scope */
    JF_ERROR_MEMORY = 7,       /* no memory, or JITFUSE_MEMORY_LIMIT reached */
    JF_ERROR_COMPILE = 8,      /* a kernel could not be compiled or loaded */
    JF_ERROR_TEMPLATE = 9,     /* a fault in a template or in an index expression */
    JF_ERROR_FILE = 10,        /* the system refused to read or write a file; errno says why */
    JF_ERROR_REPLAY = 11,      /* a plan cannot stand in for its recording on these inputs */
    JF_ERROR_DEVICE = 12,      /* a device is missing, lacks something, or has failed */
    JF_ERROR_INTERRUPTED = 13, /* the interrupt callback asked for an evaluation to stop */
    JF_ERROR_CLUSTER = 14,     /* MPI is missing or has failed, or the ranks disagree */
} jf_status;

/* ---- Errors, handles and scopes ---- */

/* JF_OK for a live array. Otherwise the error, whose message becomes jf_last_error(). */
JF_API jf_status jf_check(jf_var x);

/* The message of this thread's latest failure. Valid until its next call into jitfuse. */
JF_API const char *jf_last_error(void);

/* Opens a scope on this thread. Ending it releases the handles that it owns, and ends any scope
 * still open inside it. A scope must be ended by the thread that began it. */
JF_API jf_scope jf_scope_begin(void);
JF_API jf_status jf_scope_end(jf_scope scope);

/* Takes `x` out of its scope and returns it. The caller must then release it. */
JF_API jf_var jf_keep(jf_var x);

/* Releases a handle, whoever owns it. Pending results that use the array are unaffected. Given
 * JF_ABSENT or an error value, it does nothing. */
JF_API jf_status jf_release(jf_var x);

/* ---- Creation ---- */

/* Weak scalars, which promote as Python's do: float32 * jf_real(2) is float32. Their values are
 * launch arguments, so a new value compiles nothing. As with NumPy's functions, the result of an op
 * on them is an array: jf_negative(jf_real(2)) is a float64. */
JF_API jf_var jf_bool(bool value);
JF_API jf_var jf_int(int64_t value);
JF_API jf_var jf_uint(uint64_t value);
JF_API jf_var jf_real(double value);
JF_API jf_var jf_complex(double real, double imag);

/* Copies dense row-major memory. */
JF_API jf_var jf_asarray(const void *data, jf_dtype dtype, int ndim, const int64_t *shape);

/* Uses memory in place, as a read-only array. `strides` count elements, may be negative or zero,
 * and default to row-major if NULL. Leave the memory alone while results that read it are pending.
 * `release`, unless NULL, is called once with `context`, on any thread, when jitfuse no longer
 * needs the memory. It is not called if jf_borrow fails. */
JF_API jf_var jf_borrow(const void *data, jf_dtype dtype, int ndim, const int64_t *shape,
                        const int64_t *strides, void (*release)(void *context), void *context);

/* These take no memory until they are evaluated. `value` is broadcast and cast. */
JF_API jf_var jf_full(jf_var value, jf_dtype dtype, int ndim, const int64_t *shape);
JF_API jf_var jf_zeros(jf_dtype dtype, int ndim, const int64_t *shape);
JF_API jf_var jf_ones(jf_dtype dtype, int ndim, const int64_t *shape);

/* start, start + step, ... up to but without stop. All three are weak scalars. */
JF_API jf_var jf_arange(jf_var start, jf_var stop, jf_var step, jf_dtype dtype);

/* `count` evenly spaced numbers from one scalar to another. */
JF_API jf_var jf_linspace(jf_var start, jf_var stop, int64_t count, bool endpoint, jf_dtype dtype);

/* Ones on a diagonal, and zeros elsewhere. Diagonal 0 is the main one, and 1 lies above it. */
JF_API jf_var jf_eye(int64_t rows, int64_t columns, int64_t diagonal, jf_dtype dtype);

/* The matrices in the last two axes, with zeros above a diagonal, or below it. */
JF_API jf_var jf_tril(jf_var x, int64_t diagonal);
JF_API jf_var jf_triu(jf_var x, int64_t diagonal);

/* A matrix with the vector `x` on a diagonal, or a diagonal of the matrix `x`. */
JF_API jf_var jf_diag(jf_var x, int64_t diagonal);

/* Fills `results` with a grid for each vector. `cartesian` swaps the grids' first two axes. */
JF_API jf_status jf_meshgrid(int count, const jf_var *vectors, bool cartesian, jf_var *results);

/* An array with the present value of `x`, which later writes to either do not share. */
JF_API jf_var jf_copy(jf_var x);

/* Like jf_copy, in another dtype. A float too large for an integer saturates; NaN gives 0. A
 * complex array becomes only complex or bool. */
JF_API jf_var jf_astype(jf_var x, jf_dtype dtype);

/* ---- Inspection. None of these evaluates. ---- */

/* Each gives -1 for an invalid handle or axis. A negative axis counts from the end. */
JF_API int jf_ndim(jf_var x);
JF_API int64_t jf_size(jf_var x);
JF_API int64_t jf_extent(jf_var x, int axis);

/* Whether the elements lie side by side in row-major order, as a computed array's do. False for an
 * invalid handle. */
JF_API bool jf_is_contiguous(jf_var x);

/* `shape` has room for jf_ndim(x) extents. */
JF_API jf_status jf_shape(jf_var x, int64_t *shape);
JF_API jf_status jf_dtype_of(jf_var x, jf_dtype *dtype);

/* "float32" and its size in bytes; NULL and 0 for an invalid dtype. */
JF_API const char *jf_dtype_name(jf_dtype dtype);
JF_API size_t jf_dtype_size(jf_dtype dtype);

/* The dtype of the sum of these arrays and weak scalars. */
JF_API jf_status jf_result_type(int count, const jf_var *operands, jf_dtype *dtype);

/* Whether `to` is the common type of the two. */
JF_API bool jf_can_cast(jf_dtype from, jf_dtype to);

/* Broadcasts a shape into `*ndim` and `shape`, which has room for JF_MAX_DIMS extents. */
JF_API jf_status jf_broadcast_shapes(int other_ndim, const int64_t *other, int *ndim,
                                     int64_t *shape);

/* ---- Elementwise functions. docs/accuracy.md has their errors. ---- */

JF_API jf_var jf_add(jf_var a, jf_var b);
JF_API jf_var jf_subtract(jf_var a, jf_var b);
JF_API jf_var jf_multiply(jf_var a, jf_var b);
JF_API jf_var jf_divide(jf_var a, jf_var b);
JF_API jf_var jf_floor_divide(jf_var a, jf_var b);
JF_API jf_var jf_remainder(jf_var a, jf_var b);
JF_API jf_var jf_pow(jf_var a, jf_var b);
JF_API jf_var jf_maximum(jf_var a, jf_var b);
JF_API jf_var jf_minimum(jf_var a, jf_var b);
JF_API jf_var jf_copysign(jf_var a, jf_var b);
JF_API jf_var jf_negative(jf_var a);
JF_API jf_var jf_positive(jf_var a);
JF_API jf_var jf_abs(jf_var a);
JF_API jf_var jf_sign(jf_var a);
JF_API jf_var jf_square(jf_var a);
JF_API jf_var jf_sqrt(jf_var a);
JF_API jf_var jf_floor(jf_var a);
JF_API jf_var jf_ceil(jf_var a);
JF_API jf_var jf_trunc(jf_var a);
JF_API jf_var jf_round(jf_var a);
JF_API jf_var jf_reciprocal(jf_var a);
JF_API jf_var jf_conj(jf_var a);
JF_API jf_var jf_hypot(jf_var a, jf_var b);
JF_API jf_var jf_nextafter(jf_var a, jf_var b);
JF_API jf_var jf_fmod(jf_var a, jf_var b);
JF_API jf_var jf_fma(jf_var a, jf_var b, jf_var c); /* a * b + c, rounded once */

JF_API jf_var jf_equal(jf_var a, jf_var b);
JF_API jf_var jf_not_equal(jf_var a, jf_var b);
JF_API jf_var jf_less(jf_var a, jf_var b);
JF_API jf_var jf_less_equal(jf_var a, jf_var b);
JF_API jf_var jf_greater(jf_var a, jf_var b);
JF_API jf_var jf_greater_equal(jf_var a, jf_var b);
JF_API jf_var jf_isnan(jf_var a);
JF_API jf_var jf_isinf(jf_var a);
JF_API jf_var jf_isfinite(jf_var a);
JF_API jf_var jf_signbit(jf_var a);

JF_API jf_var jf_logical_and(jf_var a, jf_var b);
JF_API jf_var jf_logical_or(jf_var a, jf_var b);
JF_API jf_var jf_logical_xor(jf_var a, jf_var b);
JF_API jf_var jf_logical_not(jf_var a);
JF_API jf_var jf_where(jf_var a, jf_var b, jf_var c); /* b where a is nonzero, else c */

JF_API jf_var jf_bitwise_and(jf_var a, jf_var b);
JF_API jf_var jf_bitwise_or(jf_var a, jf_var b);
JF_API jf_var jf_bitwise_xor(jf_var a, jf_var b);
JF_API jf_var jf_bitwise_invert(jf_var a);
JF_API jf_var jf_bitwise_left_shift(jf_var a, jf_var b);
JF_API jf_var jf_bitwise_right_shift(jf_var a, jf_var b);

JF_API jf_var jf_exp(jf_var a);
JF_API jf_var jf_expm1(jf_var a);
JF_API jf_var jf_log(jf_var a);
JF_API jf_var jf_log1p(jf_var a);
JF_API jf_var jf_log2(jf_var a);
JF_API jf_var jf_log10(jf_var a);
JF_API jf_var jf_sin(jf_var a);
JF_API jf_var jf_cos(jf_var a);
JF_API jf_var jf_tan(jf_var a);
JF_API jf_var jf_asin(jf_var a);
JF_API jf_var jf_acos(jf_var a);
JF_API jf_var jf_atan(jf_var a);
JF_API jf_var jf_atan2(jf_var a, jf_var b);
JF_API jf_var jf_sinh(jf_var a);
JF_API jf_var jf_cosh(jf_var a);
JF_API jf_var jf_tanh(jf_var a);
JF_API jf_var jf_asinh(jf_var a);
JF_API jf_var jf_acosh(jf_var a);
JF_API jf_var jf_atanh(jf_var a);
JF_API jf_var jf_exp2(jf_var a);
JF_API jf_var jf_cbrt(jf_var a);
JF_API jf_var jf_logaddexp(jf_var a, jf_var b);
JF_API jf_var jf_erf(jf_var a);
JF_API jf_var jf_erfc(jf_var a);

/* `x` held between two bounds, in its own dtype if that is of their kind or a higher one. Either
 * bound may be JF_ABSENT. */
JF_API jf_var jf_clip(jf_var x, jf_var low, jf_var high);

/* Whether |a - b| <= absolute + relative * |b|, or the two are the same infinity. */
JF_API jf_var jf_isclose(jf_var a, jf_var b, double relative, double absolute, bool equal_nan);

/* A complex array from its parts, which broadcast. */
JF_API jf_var jf_make_complex(jf_var real, jf_var imag);

/* Views of a complex array's parts. A real array gives a view of itself, and read-only zeros. */
JF_API jf_var jf_real_part(jf_var x);
JF_API jf_var jf_imag_part(jf_var x);

/* ---- Views, which share their array's elements, and writes ---- */

/* An omitted start, stop or step of a slice. */
#define JF_NONE INT64_MIN

typedef enum jf_subscript_kind {
    JF_SUBSCRIPT_INDEX = 0,    /* x[start] */
    JF_SUBSCRIPT_SLICE = 1,    /* x[start:stop:step] */
    JF_SUBSCRIPT_NEW_AXIS = 2, /* x[None] */
    JF_SUBSCRIPT_ELLIPSIS = 3, /* x[...] */
    JF_SUBSCRIPT_ARRAY = 4,    /* x[array], of integers or bools */
} jf_subscript_kind;

typedef struct jf_subscript {
    jf_subscript_kind kind;
    int64_t start, stop, step;
    jf_var array;
} jf_subscript;

/* NumPy's indexing. An index for every axis and nothing else gives, as there, a copy of the element
 * and not a view; add an ellipsis for a view. With an array among the subscripts the result is a
 * copy. An integer array is checked when the result is evaluated, or here if its subscript's
 * `start` is not 0. A mask is evaluated here. */
JF_API jf_var jf_index(jf_var x, int count, const jf_subscript *subscripts);

/* The elements that `indices` picks along an axis, whose place its own axes take. */
JF_API jf_var jf_take(jf_var x, jf_var indices, int axis);

/* The same, where `indices` has the axes of `x` and picks separately in each row. */
JF_API jf_var jf_take_along_axis(jf_var x, jf_var indices, int axis);

/* start:stop:step along one axis. */
JF_API jf_var jf_slice(jf_var x, int axis, int64_t start, int64_t stop, int64_t step);

/* One extent may be -1. The result is a view where NumPy's would be, and otherwise a copy. */
JF_API jf_var jf_reshape(jf_var x, int ndim, const int64_t *shape);

/* The same, but an error where that would be a copy. */
JF_API jf_var jf_reshape_view(jf_var x, int ndim, const int64_t *shape);

/* JF_ALL_AXES reverses the axes. */
JF_API jf_var jf_permute_dims(jf_var x, int count, const int64_t *axes);
JF_API jf_var jf_expand_dims(jf_var x, int axis);
JF_API jf_var jf_moveaxis(jf_var x, int count, const int64_t *from, const int64_t *to);
JF_API jf_var jf_flip(jf_var x, int count, const int64_t *axes);

/* A read-only view of a diagonal of two axes, which becomes the last axis. */
JF_API jf_var jf_diagonal(jf_var x, int64_t diagonal, int first_axis, int second_axis);

/* JF_ALL_AXES drops every axis of extent 1. */
JF_API jf_var jf_squeeze(jf_var x, int count, const int64_t *axes);

/* The view is read-only. */
JF_API jf_var jf_broadcast_to(jf_var x, int ndim, const int64_t *shape);

/* Writes `value`, broadcast and cast, into an array or a view. Every view of the same array sees
 * the write. No result computed before it does, evaluated or not. */
JF_API jf_status jf_assign(jf_var target, jf_var value);

/* x[subscripts] = value. Integer arrays are evaluated and checked here, so that a bad index changes
 * nothing. Where an element is picked twice, the later value stays. Arrays index at most 30 axes.
 */
JF_API jf_status jf_assign_at(jf_var x, int count, const jf_subscript *subscripts, jf_var value);

/* ---- Joining and rearranging. The results are copies. ---- */

/* Joins arrays along an axis that they have, or along a new one. */
JF_API jf_var jf_concat(int count, const jf_var *arrays, int axis);
JF_API jf_var jf_stack(int count, const jf_var *arrays, int axis);

/* Moves the elements along each axis by its shift, and round from the end to the start. */
JF_API jf_var jf_roll(jf_var x, int count, const int64_t *axes, const int64_t *shifts);

/* Repeats the whole array along each of the last `count` axes. */
JF_API jf_var jf_tile(jf_var x, int count, const int64_t *repetitions);

/* Repeats each element along an axis. `repeats` is a weak scalar, or an array that is evaluated. */
JF_API jf_var jf_repeat(jf_var x, jf_var repeats, int axis);

typedef enum jf_pad_mode {
    JF_PAD_CONSTANT = 0,  /* v v | a b c */
    JF_PAD_EDGE = 1,      /* a a | a b c */
    JF_PAD_WRAP = 2,      /* b c | a b c */
    JF_PAD_REFLECT = 3,   /* c b | a b c */
    JF_PAD_SYMMETRIC = 4, /* b a | a b c */
} jf_pad_mode;

/* `before` and `after` have a width for each axis. Only JF_PAD_CONSTANT reads the scalar `value`,
 * and takes JF_ABSENT for 0. */
JF_API jf_var jf_pad(jf_var x, const int64_t *before, const int64_t *after, jf_pad_mode mode,
                     jf_var value);

/* ---- Reductions. The order of operations follows from the shape and the axes alone. ---- */

/* Sums and products of bools and integers are 64 bits wide; their means are float64. */
JF_API jf_var jf_sum(jf_var x, int count, const int64_t *axes, bool keepdims);
JF_API jf_var jf_prod(jf_var x, int count, const int64_t *axes, bool keepdims);
JF_API jf_var jf_mean(jf_var x, int count, const int64_t *axes, bool keepdims);
JF_API jf_var jf_all(jf_var x, int count, const int64_t *axes, bool keepdims);
JF_API jf_var jf_any(jf_var x, int count, const int64_t *axes, bool keepdims);

/* A NaN wins. An empty axis is an error. */
JF_API jf_var jf_min(jf_var x, int count, const int64_t *axes, bool keepdims);
JF_API jf_var jf_max(jf_var x, int count, const int64_t *axes, bool keepdims);

/* The int64 position of the first winner, counted row-major over the reduced axes. */
JF_API jf_var jf_argmin(jf_var x, int count, const int64_t *axes, bool keepdims);
JF_API jf_var jf_argmax(jf_var x, int count, const int64_t *axes, bool keepdims);

JF_API jf_var jf_count_nonzero(jf_var x, int count, const int64_t *axes, bool keepdims);

/* The squared distances from the mean, summed and divided by their count less `correction`, and the
 * square root of that. The first is the standard's `var`. */
JF_API jf_var jf_variance(jf_var x, int count, const int64_t *axes, bool keepdims,
                          double correction);
JF_API jf_var jf_std(jf_var x, int count, const int64_t *axes, bool keepdims, double correction);

/* Running sums and products, in the dtypes of jf_sum. `include_initial` puts 0 or 1 first. */
JF_API jf_var jf_cumulative_sum(jf_var x, int axis, bool include_initial);
JF_API jf_var jf_cumulative_prod(jf_var x, int axis, bool include_initial);

/* The differences of neighbours along an axis, taken `order` times. */
JF_API jf_var jf_diff(jf_var x, int axis, int order);

/* ---- Sorting, searching and sets ----
 *
 * NaN sorts last, and complex numbers by their real parts first. Positions are int64. A function
 * whose result's shape depends on the data evaluates its argument at the call. */

/* Both are stable: equal elements keep their order, descending too. */
JF_API jf_var jf_sort(jf_var x, int axis, bool descending);
JF_API jf_var jf_argsort(jf_var x, int axis, bool descending);

/* Where each value would go in a sorted vector: before its equals, or with `right` after them. */
JF_API jf_var jf_searchsorted(jf_var sorted, jf_var values, bool right);

/* Fills `results` with jf_ndim(x) vectors: the coordinates of the nonzero elements, in order. */
JF_API jf_status jf_nonzero(jf_var x, jf_var *results);

/* The distinct elements, sorted; each NaN is distinct. Those of the pointers that are not NULL
 * receive where each first occurs, which of them each element of `x` is, and how often each occurs.
 */
JF_API jf_var jf_unique(jf_var x, jf_var *indices, jf_var *inverse, jf_var *counts);

/* Whether each element of `x` equals some element of `set`. */
JF_API jf_var jf_isin(jf_var x, jf_var set);

/* ---- Products of matrices and tensors ---- */

/* The last two axes are matrices, and the others broadcast. A vector is a row or a column. */
JF_API jf_var jf_matmul(jf_var a, jf_var b);

/* Sums products over `count` pairs of axes. */
JF_API jf_var jf_tensordot(jf_var a, jf_var b, int count, const int64_t *a_axes,
                           const int64_t *b_axes);

/* Sums conj(a) * b over an axis. The other axes broadcast. */
JF_API jf_var jf_vecdot(jf_var a, jf_var b, int axis);

/* As NumPy's functions of these names: jf_einsum("ij,jk->ik", 2, (jf_var[]){a, b}). */
JF_API jf_var jf_dot(jf_var a, jf_var b);
JF_API jf_var jf_outer(jf_var a, jf_var b);
JF_API jf_var jf_einsum(const char *subscripts, int count, const jf_var *operands);

/* ---- Convolution and pooling. docs/convolution.md is their manual. ----
 *
 * `x` is (batch, channels) and then 1 to 3 spatial axes, of real floats. */

/* A number for each spatial axis. A stride or a dilation of 0 stands for the default. */
typedef struct jf_window {
    size_t size;
    int64_t stride[3];   /* by default 1, but in pooling the window's extent */
    int64_t padding[3];  /* on each side */
    int64_t dilation[3]; /* the distance between a window's elements; by default 1 */
} jf_window;

/* Correlates `x` with `weights`, which is (filters, channels / groups) and then a window's shape,
 * and adds a bias to each filter's result. `bias` may be JF_ABSENT, and `window` NULL. */
JF_API jf_var jf_conv(jf_var x, jf_var weights, jf_var bias, int64_t groups,
                      const jf_window *window);

/* The largest element, or the mean, of each window: jf_max_pool(x, JF_LIST(2, 2), NULL). A NaN is
 * the largest. Padding is never the largest, and counts as zeros in a mean. */
JF_API jf_var jf_max_pool(jf_var x, int ndim, const int64_t *shape, const jf_window *window);
JF_API jf_var jf_average_pool(jf_var x, int ndim, const int64_t *shape, const jf_window *window);

/* ---- Random numbers. docs/random.md is their manual. ----
 *
 * An element is a function of the key and of its row-major position alone, so it fuses, and is the
 * same on any tier and thread count. Count `draw` up for each new array. Not for cryptography. */

typedef struct jf_random_key {
    uint64_t seed, draw;
} jf_random_key;

/* Floats from 0 up to but without 1, and floats with mean 0 and variance 1. */
JF_API jf_var jf_random_uniform(jf_random_key key, jf_dtype dtype, int ndim, const int64_t *shape);
JF_API jf_var jf_random_normal(jf_random_key key, jf_dtype dtype, int ndim, const int64_t *shape);

/* Integers from one weak scalar to another, both included. */
JF_API jf_var jf_random_integers(jf_random_key key, jf_var lowest, jf_var highest, jf_dtype dtype,
                                 int ndim, const int64_t *shape);

/* The int64 numbers below `count`, shuffled. */
JF_API jf_var jf_random_permutation(jf_random_key key, int64_t count);

/* ---- Files and other libraries ---- */

/* Reads a NumPy .npy file. With `mapped`, the array is read-only and its pages are read as they are
 * needed; the file must then not be cut short or overwritten in place. */
JF_API jf_var jf_load(const char *path, bool mapped);

/* Computes `x` and writes it as a .npy file. After a failure an earlier file is as it was. */
JF_API jf_status jf_save(const char *path, jf_var x);

/* The named arrays of a safetensors file, and its metadata. All text is UTF-8. */
typedef struct jf_weights {
    size_t size;
    int count;
    const char *const *names;
    const jf_var *arrays;
    int metadata_count;
    const char *const *metadata_keys;
    const char *const *metadata_values;
} jf_weights;

/* Reads or maps a file as jf_load does. The handles are owned as any result is. jf_free_weights
 * frees the lists and the text, and leaves the arrays alone. */
JF_API jf_status jf_load_safetensors(const char *path, bool mapped, jf_weights **weights);
JF_API void jf_free_weights(jf_weights *weights);

/* Computes the arrays and writes them. After a failure an earlier file is as it was. */
JF_API jf_status jf_save_safetensors(const char *path, const jf_weights *weights);

struct DLManagedTensorVersioned;

/* Takes over a DLPack tensor on the CPU or on CUDA, as jf_borrow uses memory. Its values must be
 * ready. After a failure it is still the caller's. */
JF_API jf_var jf_from_dlpack(struct DLManagedTensorVersioned *tensor);

/* Computes `x` and lends its memory, on the CPU or on CUDA, until the tensor's deleter is called.
 * With `copy`, the memory is the tensor's alone and may be written. */
JF_API jf_status jf_to_dlpack(jf_var x, bool copy, struct DLManagedTensorVersioned **tensor);

/* ---- Templates and users' own ops. docs/custom-ops.md is their manual. ----
 *
 * Nothing in a struct is kept after the call. Faults in a template, and the C compiler's errors,
 * arise at the call. */

#define JF_MAX_OP_INPUTS 16   /* of jf_elementwise */
#define JF_MAX_CODE_ARRAYS 32 /* inputs of jf_code, and outputs */

typedef struct jf_definition {
    const char *name;
    const char *text;
} jf_definition;

typedef struct jf_template {
    size_t size;
    const char *text;
    const char *name; /* in messages; may be NULL */
    int definition_count;
    const jf_definition *definitions;
    const char *const *include_path; /* directories for @include, ending in NULL; may be NULL */
} jf_template;

/* Expands a template. `*text` is the caller's, to be freed with jf_free_text. */
JF_API jf_status jf_preprocess(const jf_template *source, char **text);
JF_API void jf_free_text(char *text);

/* Serves `@word.name(arguments) statement`. It returns a template to expand in their place, or NULL
 * to fail, and may then set `*error`. Both strings are copied before the thread's next hook runs.
 */
typedef const char *jf_hook(const char *name, int argument_count, const char *const *arguments,
                            const char *statement, const char **error, void *context);

/* Registers a hook for every later expansion. A NULL hook removes the word's. */
JF_API jf_status jf_set_hook(const char *word, jf_hook *hook, void *context);

typedef struct jf_elementwise_op {
    size_t size;
    const char *name;
    int input_count;
    const char *const *input_names;
    const char *expression; /* a template for a C expression: "@x / (1 + fabs(@x))" */

    /* NULL, or for each input its partial derivative or NULL. These may use @out. */
    const char *const *grads;
} jf_elementwise_op;

/* Applies a user's op to `input_count` arrays. It broadcasts, promotes and fuses as jf_add does. */
JF_API jf_var jf_elementwise(const jf_elementwise_op *op, const jf_var *inputs);

typedef struct jf_code_output {
    jf_dtype dtype;
    int ndim;
    const int64_t *shape;
} jf_code_output;

/* A launch argument, so a new value compiles nothing. */
typedef struct jf_code_datum {
    const char *name;
    jf_var value; /* a weak scalar: a double in the source if real, and otherwise an int64_t */
} jf_code_datum;

typedef struct jf_code_op {
    size_t size;
    const char *cpu_src;    /* a template for a C function's body */
    const char *cpu_header; /* a template for what goes before it; may be NULL */
    int input_count;
    const jf_var *inputs;
    int output_count;
    const jf_code_output *outputs;
    int data_count;
    const jf_code_datum *data;
    const char *const *include_path; /* as in jf_template */

    /* Each output's first extent is an upper bound, and the source stores the real one in
     * outK_rows. The results' shapes then depend on data, so the kernel runs at the call. */
    bool bounded;

    /* NULL, or for each input a body that computes its gradient, or NULL. */
    const char *const *cpu_grad_src;

    /* The same three for arrays on a GPU, where every thread runs the body, and outK_rows starts at
     * 0. Only the texts for the inputs' device are read, and they must be there. */
    const char *gpu_src, *gpu_header;
    const char *const *gpu_grad_src;
    int block;    /* threads in a block: a multiple of 32 up to 256, or 0 for 256 */
    int64_t grid; /* blocks; 0 for a thread to each element of the first output */
} jf_code_op;

/* A kernel with its own loops, over dense arrays. Its outputs start as zeros. It fills `results`
 * with `output_count` handles, or after a failure with error values. */
JF_API jf_status jf_code(const jf_code_op *op, jf_var *results);

/* Integer expressions in the coordinates i0, i1, ... They are parsed, never compiled, and whatever
 * they give, nothing outside an array is touched. */
typedef struct jf_index_map {
    size_t size;
    int ndim; /* the result's shape */
    const int64_t *shape;
    int index_count;
    const char *const *indexes;
    int condition_count; /* an element is out of range where any of these holds */
    const char *const *overflow_conditions;
    int extra_count; /* integer arrays, which the expressions read as @e0(...), @e1(...) */
    const jf_var *extras;
} jf_index_map;

/* Gathers: result[i0, i1, ...] = x[indexes], or the scalar `overflow_value` where out of range. */
JF_API jf_var jf_reindex(jf_var x, const jf_index_map *map, jf_var overflow_value);

typedef enum jf_combiner {
    JF_COMBINE_ADD = 0,
    JF_COMBINE_MULTIPLY = 1,
    JF_COMBINE_MAXIMUM = 2,
    JF_COMBINE_MINIMUM = 3,
} jf_combiner;

/* Scatters: combines y[i0, i1, ...] into result[indexes], and skips what is out of range. The
 * result has the dtype of `y`, and starts at the combiner's identity. */
JF_API jf_var jf_reindex_reduce(jf_var y, jf_combiner combiner, const jf_index_map *map);

/* ---- Gradients. docs/gradients.md is their manual. ---- */

/* A copy of a real float array, whose uses are noted until it is released with all its views, or is
 * given to jf_unwatch. Until then, what is computed from it keeps what it was computed from. */
JF_API jf_var jf_watch(jf_var x);
JF_API jf_status jf_unwatch(jf_var watched);

/* Fills `gradients` with that of `y`, a real float with one element, by each array from jf_watch as
 * it was then. They are as lazy as any result, and have gradients in their turn. */
JF_API jf_status jf_grad(jf_var y, int count, const jf_var *watched, jf_var *gradients);

/* A copy that gradients take for a constant. */
JF_API jf_var jf_stop_gradient(jf_var x);

/* ---- Neural networks. docs/neural.md is their manual. ----
 *
 * Names, layouts and formulas are PyTorch's. A weight, a bias or a mask may be JF_ABSENT, but for
 * the weight of jf_linear and of jf_embedding. */

/* x @ weight.T + bias, for a weight of shape (outputs, inputs). */
JF_API jf_var jf_linear(jf_var x, jf_var weight, jf_var bias);

/* The rows of the matrix `weight` that `indices` picks. They are checked when it is evaluated. */
JF_API jf_var jf_embedding(jf_var indices, jf_var weight);

/* Normalises each channel, along axis 1. Training uses the batch's statistics, and moves the
 * running ones, unless they are JF_ABSENT, towards them by `momentum`, in place, which evaluates
 * them. Inference uses those. */
JF_API jf_var jf_batch_norm(jf_var x, jf_var running_mean, jf_var running_variance, jf_var weight,
                            jf_var bias, bool training, double momentum, double epsilon);

/* Normalises over the last `ndim` axes, which have this shape, as `weight` and `bias` do. */
JF_API jf_var jf_layer_norm(jf_var x, int ndim, const int64_t *shape, jf_var weight, jf_var bias,
                            double epsilon);

/* Zeroes each element with this probability, and scales the others so that the mean stays. */
JF_API jf_var jf_dropout(jf_var x, double probability, jf_random_key key);

JF_API jf_var jf_relu(jf_var x);
JF_API jf_var jf_hardtanh(jf_var x, double low, double high);
JF_API jf_var jf_sigmoid(jf_var x);
JF_API jf_var jf_gelu(jf_var x, bool tanh_approximation);
JF_API jf_var jf_softmax(jf_var x, int axis);
JF_API jf_var jf_log_softmax(jf_var x, int axis);

/* softmax(query @ key.mT * scale + mask) @ value. A bool mask is true where a key takes part. With
 * `causal`, the last query sees every key, and each earlier one a key fewer. A query that sees no
 * key gives zeros. `scale` is a scalar, or JF_ABSENT for 1 / sqrt(the queries' width). */
JF_API jf_var jf_scaled_dot_product_attention(jf_var query, jf_var key, jf_var value, jf_var mask,
                                              bool causal, jf_var scale);

typedef enum jf_loss_reduction {
    JF_LOSS_MEAN = 0,
    JF_LOSS_SUM = 1,
    JF_LOSS_NONE = 2,
} jf_loss_reduction;

/* The classes lie along axis 1, or along a vector. `target` has the other axes, and holds classes
 * or `ignore_index`; any other number is an error when the loss is evaluated. `weight` has an
 * element for each class. */
JF_API jf_var jf_nll_loss(jf_var log_probabilities, jf_var target, jf_var weight,
                          int64_t ignore_index, jf_loss_reduction reduction);
JF_API jf_var jf_cross_entropy(jf_var logits, jf_var target, jf_var weight, int64_t ignore_index,
                               jf_loss_reduction reduction);

/* ---- Optimisers ---- */

/* One step of training. */
typedef struct jf_update {
    size_t size;
    int count;
    const jf_var *parameters; /* written in place */
    const jf_var *gradients;  /* JF_ABSENT leaves a parameter and its state as they are */
    jf_var rate;              /* a weak float, or an array with no axes */
    double weight_decay;
    int result_count;
    const jf_var *results; /* evaluated with the step, such as the loss */
} jf_update;

/* Each evaluates the step, unless a plan is being recorded. The state is the caller's: for each
 * parameter an array of its shape, zeros at first, and written in place. `velocities` may be NULL
 * if `momentum` is 0. `steps` is an int64 array with no axes that counts the calls. */
JF_API jf_status jf_sgd(const jf_update *update, const jf_var *velocities, double momentum,
                        bool nesterov);
JF_API jf_status jf_adagrad(const jf_update *update, const jf_var *sums, double epsilon);
JF_API jf_status jf_adamw(const jf_update *update, const jf_var *means, const jf_var *squares,
                          jf_var steps, double beta1, double beta2, double epsilon);

/* Each fills `clipped`, which may be `gradients`, with new arrays that fuse into a step. The first
 * scales them all alike, to a joint Euclidean norm of at most `limit`; `norm`, unless NULL,
 * receives the norm before. The second holds each element within `limit` of 0. */
JF_API jf_status jf_clip_grad_norm(int count, const jf_var *gradients, double limit,
                                   jf_var *clipped, jf_var *norm);
JF_API jf_status jf_clip_grad_value(int count, const jf_var *gradients, double limit,
                                    jf_var *clipped);

/* ---- Evaluation ---- */

/* Computes the arrays together, sharing kernels between them, and returns when they are ready. */
JF_API jf_status jf_eval(int count, const jf_var *arrays);

/* Computes `x` and copies it out, dense and row-major. `size` must be its size in bytes. */
JF_API jf_status jf_read(jf_var x, void *out, size_t size);

/* Computes the arrays together, straight into the caller's memory, dense and row-major. `sizes` has
 * the size of each in bytes. The arrays stay pending. After a failure the memory holds anything. */
JF_API jf_status jf_eval_into(int count, const jf_var *arrays, void *const *destinations,
                              const size_t *sizes);

/* Computes `x` and shows its memory without a copy. `strides` receives jf_ndim(x) strides, in
 * elements. The memory stays valid and unchanged until the returned handle is released. An array on
 * another device is copied to the CPU. */
JF_API jf_var jf_snapshot(jf_var x, const void **data, int64_t *strides);

/* ---- Devices. docs/devices.md is their manual. ----
 *
 * A device is "cpu", "cuda" or "opencl", with an optional ":N". A function runs where its arrays
 * are, and arrays on two devices are an error. Weak scalars are on none. */

/* Puts on this device the arrays that the thread makes from nothing or from the host's memory,
 * until its innermost scope ends. NULL stands for JITFUSE_DEVICE. Borrowed memory is always the
 * CPU's. */
JF_API jf_status jf_use_device(const char *device);

/* A copy of `x` on that device, as lazy as any other; or a view of `x`, if it is there already. */
JF_API jf_var jf_to_device(jf_var x, const char *device);

/* The name of the array's device, which lasts; NULL for an invalid handle. */
JF_API const char *jf_device(jf_var x);

/* How many devices of a kind can be used. With none, jf_last_error() says why. */
JF_API int jf_device_count(const char *kind);

/* As jf_eval, for arrays on the CPU, with a device's help. Their data passes through it in tiles,
 * so they may be larger than its memory. */
JF_API jf_status jf_stream(int count, const jf_var *arrays, const char *device);

/* ---- Many processes, on MPI. docs/cluster.md is their manual. ----
 *
 * Every rank calls the same collectives in the same order, on arrays of one dtype and shape. They
 * are lazy, and have gradients. A program that mpirun did not start is one rank alone. */

/* This process's number from 0, and how many there are; -1 after a failure. */
JF_API int jf_rank(void);
JF_API int jf_rank_count(void);

/* `reduction` is "sum", "mean", "prod", "min" or "max", over the ranks. */
JF_API jf_var jf_all_reduce(jf_var x, const char *reduction);

/* The same for several arrays, of any dtypes and shapes. The small ones travel together. After a
 * failure every result is the error value. */
JF_API jf_status jf_all_reduce_together(int count, const jf_var *arrays, const char *reduction,
                                        jf_var *results);

/* The value that `x` has on the rank `root`. */
JF_API jf_var jf_broadcast(jf_var x, int root);

/* Every rank's `x`, joined along an axis in the order of the ranks. */
JF_API jf_var jf_all_gather(jf_var x, int axis);

/* This rank's equal part, along an axis, of what jf_all_reduce would give. */
JF_API jf_var jf_reduce_scatter(jf_var x, const char *reduction, int axis);

/* ---- Prepared plans: record once, and run on new data. docs/plans.md is their manual. ---- */

typedef struct jf_plan jf_plan;

/* Starts to record on this thread. Until jf_prepare or jf_free_plan, the arrays that were made
 * before are captured: they and the inputs have no values to read, and writes to them wait for the
 * runs. */
JF_API jf_status jf_record(jf_plan **plan);

/* Each of these three adds the plan's next input: an array, a weak float, or the key of all random
 * numbers that are then drawn with `key`. */
JF_API jf_var jf_input(jf_plan *plan, jf_dtype dtype, int ndim, const int64_t *shape);
JF_API jf_var jf_real_input(jf_plan *plan);
JF_API jf_status jf_key_input(jf_plan *plan, jf_random_key key);

/* Ends the recording, even if it fails. Plans and compiles the work, and takes its memory. */
JF_API jf_status jf_prepare(jf_plan *plan, int count, const jf_var *results);

/* Runs on dense row-major memory. For a float or a key, `inputs` points at a double or a
 * jf_random_key. It allocates, locks and compiles nothing, but in the cases that the manual lists.
 * Each output needs room for its result, whose dtype and size jf_dtype_of and jf_size give. Outputs
 * may overlap inputs. After a failure they hold anything. */
JF_API jf_status jf_run(jf_plan *plan, const void *const *inputs, void *const *outputs);

/* The same, on arrays. Input k is arrays[k], or data[k] if that is JF_ABSENT or the input is a
 * float or a key. Result k goes to destinations[k], or if that is NULL becomes the new array
 * results[k]. A list that would be unused may be NULL. */
JF_API jf_status jf_call(jf_plan *plan, const jf_var *arrays, const void *const *data,
                         jf_var *results, void *const *destinations);

/* Whether the recording wrote to an input. Only jf_call, given an array for it, can do so again. */
JF_API bool jf_writes_input(const jf_plan *plan, int input);

/* No run may be under way. A plan that is still being recorded is its own thread's to free. */
JF_API void jf_free_plan(jf_plan *plan);

/* What an input of a plan becomes in exported source. Each field may be NULL. */
typedef struct jf_export_input {
    /* Its parameter's. Keys of one name are one parameter, and take its draws in turn. */
    const char *name;

    /* Either of these fixes it, so that it is no parameter. A value is what jf_run would take. A
     * formula is for a float: a C expression in which $k is the earlier float input k. */
    const void *value;
    const char *formula;
} jf_export_input;

typedef struct jf_export_options {
    size_t size;
    const char *device;              /* "cpu", which NULL means too, or "cuda" */
    const jf_export_input *inputs;   /* one for each, or NULL */
    const char *const *result_names; /* likewise */
} jf_export_options;

/* Writes `name`.h, and `name`.c or `name`.cu, in a directory that exists. They define
 * `void name(inputs..., results...)`, which needs no jitfuse. Captured arrays become constants, or
 * state if the plan writes them, with the values that they have now. `options` may be NULL. */
JF_API jf_status jf_export(jf_plan *plan, const char *name, const char *directory,
                           const jf_export_options *options);

/* ---- Diagnosis ---- */

typedef enum jf_format {
    JF_FORMAT_TEXT = 0,
    JF_FORMAT_JSON = 1,
    JF_FORMAT_GRAPHVIZ = 2, /* for jf_explain alone */
} jf_format;

/* Describes the plan that jf_eval would run, and changes nothing. With a `device`, present
 * or not, it is the plan for such arrays there. `*report` is the caller's, to be freed with
 * jf_free_text. */
JF_API jf_status jf_explain(int count, const jf_var *arrays, const char *device, jf_format format,
                            char **report);

/* Sums up each kernel's launches, by all threads, between the two calls. A process has one profile
 * at a time. `*report` is as for jf_explain; a NULL `report` drops the profile. */
JF_API jf_status jf_profile_begin(void);
JF_API jf_status jf_profile_end(jf_format format, char **report);

/* ---- The runtime ---- */

typedef struct jf_statistics {
    size_t size;                /* set to sizeof(jf_statistics) before the call */
    uint64_t launches;          /* kernels run, each once however many threads shared it */
    uint64_t compiles;          /* compiles that a launch waited for, on either tier */
    uint64_t native_compiles;   /* compiles by the system's compiler, waited for or not */
    uint64_t disk_hits;         /* kernels loaded from the cache on disk */
    uint64_t bytes_live;        /* memory of arrays and running kernels, borrowed memory aside */
    uint64_t bytes_peak;        /* the most that bytes_live has been */
    uint64_t bytes_pooled;      /* freed memory kept for reuse */
    uint64_t device_bytes_live; /* as bytes_live, over all other devices */
    uint64_t device_bytes_peak; /* the most that they have held, pooled memory included */
    uint64_t device_tiles;      /* of streamed work: those that a device took, */
    uint64_t host_tiles;        /* and those that the CPU did */
} jf_statistics;

JF_API jf_status jf_stats(jf_statistics *statistics);

/* Returns when background compiles have finished and the cache on disk is up to date. */
JF_API void jf_wait_compiles(void);

/* Gives pooled memory back to the system. */
JF_API void jf_trim(void);

/* Stops all threads, frees all arrays, kernels and memory, ends any trace or profile, and removes
 * hooks and callbacks; dlclose does the same. No other call may be under way, and no plan left.
 * Handles from before are stale. Settings and statistics stay, and a later call starts afresh. */
JF_API void jf_shutdown(void);

/* Sends warnings to `log`, a line at a time and from any thread, and not to standard error. It must
 * not call jitfuse. NULL restores the default. */
JF_API void jf_set_log_callback(void (*log)(const char *line, void *context), void *context);

/* Has evaluations ask `interrupted` at most every few milliseconds, on the thread that started
 * them. If it gives true, the evaluation fails with JF_ERROR_INTERRUPTED and its arrays stay
 * pending. It must not call jitfuse. NULL removes it. docs/embedding.md says what cannot be
 * stopped. */
JF_API void jf_set_interrupt_callback(bool (*interrupted)(void *context), void *context);

/* Settings, as text; docs/settings.md lists them. The name is the environment variable's, without
 * JITFUSE_ and in lower case: jf_set_option("threads", "4"). A NULL value restores the default. */
JF_API jf_status jf_set_option(const char *name, const char *value);
JF_API jf_status jf_get_option(const char *name, char *value, size_t size);

/* The library's version, as "major.minor.patch". */
JF_API const char *jf_version(void);

#ifdef __cplusplus
}
#endif

#endif
