/* What routines are built from on a device: scans, sorts, searches, and moves at picks. Every
 * pointer is to the device's memory, and numbers there are int64. Only check_indexes waits for the
 * device. No result depends on the order in which threads run. */
#ifndef JF_DEVICE_ROUTINES_ROUTINES_H
#define JF_DEVICE_ROUTINES_ROUTINES_H

#include "device/routines/workspace.h"
#include "graph/routine.h"

/* ---- scan.c ---- */

typedef enum scan_form {
    SCAN_OF_SUMS,
    SCAN_OF_PRODUCTS,
    SCAN_OF_RECURRENCE, /* as in order/gradient.h */
} scan_form;

/* Down the columns of a dense stack of matrices, in an order that follows from the shape. */
typedef struct device_scan {
    scan_form form;
    jf_dtype dtype; /* of 64 bits if it is an integer, and not a half */
    int64_t matrices, rows, columns;
    char *elements, *results;
    bool has_initial; /* each result starts with a row of 0 or 1 */
    char *links;      /* of a recurrence, */
    bool backward;    /* and its direction */
} device_scan;

/* With its dtype, shape and elements filled in. */
device_scan scan_along(const routine_array *x, int axis);

void scan_on_device(workspace *w, const device_scan *scan);

/* The sum of the first k numbers, for each k from 0 to `count`. */
void sum_prefixes(workspace *w, char *numbers, int64_t count, char *sums);

/* ---- sort.c ---- */

/* How elements become keys: see order/loops.h. */
typedef struct device_order {
    int size, parts;
    int64_t flip, infinity;
} device_order;

/* A stable sort of dense rows. Either result may be NULL. */
typedef struct device_sort {
    device_order order;
    int64_t rows, length;
    char *elements, *values, *positions;
} device_sort;

void sort_on_device(workspace *w, const device_sort *sort);

typedef enum search_answer {
    SEARCH_LEFT,
    SEARCH_RIGHT,
    SEARCH_WHETHER, /* a bool */
} search_answer;

/* With no `values`, it seeks the numbers below `count`. */
typedef struct device_search {
    device_order order;
    search_answer answer;
    int64_t length, count;
    char *sorted, *values, *results;
} device_search;

void search_on_device(workspace *w, const device_search *search);

/* `count` places, each from 0 to below `limit`, and not none. Both results are scratch memory. */
device_sort sort_places(workspace *w, char *places, int64_t count, int64_t limit);

/* Takes places as sort_places does. The later of two equal ones stays, and the earlier
 * becomes -1. */
void drop_overwritten(workspace *w, char *places, int64_t count, int64_t limit);

/* Sets each row of a dense float32 or float64 matrix to the sum of those that have it as their
 * place.
 */
void sum_rows_at(workspace *w, char *places, int64_t count, char *rows, const routine_array *table);

/* Fisher and Yates's shuffle, given for each k a place from 0 to k. */
void shuffle_on_device(workspace *w, char *places, int64_t count, char *order);

/* ---- picks.c ---- */

/* Integers of any dtype and strides. A negative one counts from the end. */
typedef struct index_reading {
    const routine_array *indexes;
    int64_t lowest, extent; /* the valid ones */

    /* Unless NULL, receives index * step, on top of `origin` or else of what it holds. */
    char *places;
    int64_t step, origin;
    bool adds;

    /* Unless NULL, receives each index as an int32, or -1 for one that is ignored. */
    char *classes;
    bool ignores;
    int64_t ignored;
} index_reading;

/* An index that is not valid counts as 0. */
void read_indexes(workspace *w, const index_reading *reading);

typedef struct index_verdict {
    bool is_bad;
    int64_t first_bad; /* a uint64 that is too large wraps */
    int64_t counted;   /* the classes that are not ignored */
} index_verdict;

/* The same, and it waits for the verdict. After a failure, no index is bad. */
index_verdict check_indexes(workspace *w, const index_reading *reading);

/* Copies elements between an indexed array and a packed one. The route's steps are in elements of
 * those two, and in picks. Its pick's place, times `step`, is added to an indexed element's offset.
 * A pick is left out if its place is negative, or where there are no places, if `mask` is false. */
typedef struct device_move {
    route route;
    int item;
    char *indexed, *packed;
    bool to_indexed;
    char *places, *mask;
    int64_t step;
} device_move;

void move_on_device(workspace *w, device_move *move);

enum {
    MASK_CHUNK = 16 * ROUTINE_THREADS
};

/* How many elements of a dense mask are true before each chunk, and then in all. */
void count_chunks(workspace *w, const routine_array *mask, char *starts);

/* The coordinates of the `count` true elements, as a row for each axis. */
void list_coordinates(workspace *w, const routine_array *mask, char *starts, int64_t count,
                      char *coordinates);

/* A move whose picks are the `count` true elements of a mask. `spread` has the mask's shape, and
 * its steps in the indexed array. `move` has no places yet. */
void move_at_mask(workspace *w, device_move *move, const routine_array *mask, const route *spread,
                  int64_t count);

#endif
