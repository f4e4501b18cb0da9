/* A prepared plan, as source that needs no jitfuse.
 *
 *   export.c    the public function, and the order of the files' parts
 *   storage.c   where each array lies: in a parameter, a constant, the state or the arena
 *   steps.c     each step's function, and the call of it
 *   loops.c     the loops of fused stages
 *   routines.c  the plain forms of routines, and users' kernels
 *   cuda.c      the launches that a device would make
 *   names.c     which names C allows
 *   text.c      definitions, numbers and layout
 *
 * The text is in ops/export/, and each template there lists the definitions that it takes. */
#ifndef JF_EXPORT_EXPORT_H
#define JF_EXPORT_EXPORT_H

#include <inttypes.h>
#include <stdio.h>

#include "api/recording.h"
#include "base/error.h"
#include "base/numbers.h"
#include "codegen/definitions.h"

enum {
    /* Of what lies in the arena, as of a device's blocks. */
    ARENA_ALIGNMENT = 256
};

typedef enum region_kind {
    REGION_ARENA,
    REGION_PARAMETER,
    REGION_CONSTANT,
    REGION_STATE,
    REGION_FORMULA, /* a float that follows from others */
} region_kind;

/* What the exported function knows by a name. */
typedef struct region {
    region_kind kind;
    input_kind holds; /* an array, a float or a key */
    const char *name;
    form form;
    bool is_result, written, used;
    const char *contents; /* the bytes of a constant or of state, or a formula's text */
    const void *origin;   /* a constant's buffer, or the name that a key was given */
    int draws;            /* how many of the plan's keys a key stands for */
    int number;
    struct region *next;
} region;

/* With no region, there is no memory. */
typedef struct location {
    region *in;
    int64_t offset; /* bytes; for a key, draws */
} location;

/* A failure of memory is recorded in `list`, and the work goes on with empty texts. */
typedef struct exporting {
    jf_plan *plan;
    const char *name;
    bool cuda;
    definitions list;

    region *regions; /* the first is the arena */
    int region_count;
    location *inputs, *outputs;
    int64_t *blocks; /* the offset of each of the plan's blocks on a device */

    /* A step's scratch lies between the first two. */
    int64_t scratch_start, scratch_end, arena_bytes;

    FILE *kernels; /* text that is complete already, and must not be expanded again */
} exporting;

/* A step's function, while its parameters are listed. */
typedef struct function {
    const char *record;
    int number; /* from 1 */
    int parameter_count;
} function;

/* ---- text.c ---- */

void *take(exporting *e, size_t count, size_t size);
const char *text_of(exporting *e, const char *format, ...) __attribute__((format(printf, 2, 3)));
void put(exporting *e, const char *record, const char *field, const char *text);
void put_number(exporting *e, const char *record, const char *field, int64_t number);
void put_dtype(exporting *e, const char *record, jf_dtype dtype);

/* Names record `index` of a list, and makes it the last so far. */
const char *put_record(exporting *e, const char *outer, const char *list, int index);

/* `sum` plus `factor` times `term`, where an empty sum is 0 and a NULL term is 1. */
const char *add_term(exporting *e, const char *sum, const char *term, int64_t factor);

/* A C literal for the element at `bytes`, which does not depend on the locale. */
const char *literal(exporting *e, jf_dtype dtype, const void *bytes);

/* A stream into memory. It starts zeroed, and must not move. */
typedef struct text_file {
    FILE *stream;
    char *bytes; /* the caller's to free; a string once the stream is closed */
    size_t size;
} text_file;

jf_status text_open(text_file *text);
jf_status text_close(text_file *text);

/* Indents by braces, and drops #line. */
void write_tidily(FILE *to, const char *text);

/* An #undef for each #define. */
void write_undefines(FILE *to, const char *text);

/* ---- names.c ---- */

/* Of the identifier that starts there, or 0. */
size_t identifier_length(const char *text);

jf_status check_function_name(const char *name, bool cuda);

/* Fails if `text` declares `name` at file scope. */
jf_status check_name_is_free(const char *name, const char *text);

/* `wanted`, with what it needs to be a parameter's name, and unlike those so far. */
const char *parameter_name(exporting *e, const char *wanted);

/* Writes what sets aside each macro that a user's `text` may have another use for, or with
 * `restores` what brings them back. */
void write_hidden_macros(FILE *to, const char *text, bool restores);

/* Writes a #define that puts `prefix` before each name in `header` that may be the user's own. */
void write_renames(FILE *to, const char *prefix, const char *header, const char *end,
                   const char *whole);

/* Copies `text`, with `prefix` before each name that an #if tests and `renames` has made a macro.
 */
void write_with_conditions_renamed(FILE *to, const char *text, const char *prefix,
                                   const char *renames);

/* ---- storage.c ---- */

jf_status storage_make(exporting *e, const jf_export_options *options);

/* `dtype` is what a constant is written as. */
jf_status locate(exporting *e, const step *s, int array, jf_dtype dtype, location *found);
location take_scratch(exporting *e, int64_t bytes);

/* An expression for a pointer to elements of `dtype` there. */
const char *pointer_to(exporting *e, location at, jf_dtype dtype);

/* An expression for the word that a patch reads: a double, or a uint64_t. */
const char *patch_source(exporting *e, const patch *p);

/* After the steps: the records of export/header.jf, and the constants' definitions. */
void storage_describe(exporting *e);
void storage_write(exporting *e, FILE *to);

/* ---- steps.c ---- */

jf_status steps_describe(exporting *e);
void add_parameter(exporting *e, function *f, const char *declaration, const char *argument);
void add_pointer(exporting *e, function *f, const char *name, jf_dtype dtype, bool written,
                 location at);
void add_scratch(exporting *e, function *f, const char *name, jf_dtype dtype, int64_t count);

/* The dtype that the step takes one of its arrays as. */
jf_dtype dtype_in_step(const group *g, int array);

/* A few words on what a step does. */
const char *step_title(exporting *e, const group *g);

/* A copy of a stage whose reductions are all instructions, whatever form it was planned in. With
 * `scatters`, so is a scatter's. */
stage with_plain_reductions(exporting *e, const stage *nest, bool scatters);

/* ---- loops.c, routines.c and cuda.c ---- */

jf_status describe_loops(exporting *e, function *f, const step *s);
jf_status describe_routine(exporting *e, function *f, const step *s);
jf_status describe_code(exporting *e, function *f, const step *s);
jf_status refuse_routine(const routine *called);
jf_status cuda_describe(exporting *e);

#endif
