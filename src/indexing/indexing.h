/* Indexing with arrays. subscripts.c turns subscripts into a view and the picks from it, and the
 * rest read or write those. Everything here is called without the graph's lock, inside a scope. */
#ifndef JF_INDEXING_INDEXING_H
#define JF_INDEXING_INDEXING_H

#include "api/compose.h"
#include "indexing/walk.h"

/* Routines work through their indexes this many at a time. */
enum {
    PICKS_PER_BLOCK = 1024
};

/* Who is indexing, for an error that arises only at evaluation. */
typedef enum indexer {
    INDEXER_INDEX,
    INDEXER_TAKE,
    INDEXER_TAKE_ALONG_AXIS,
} indexer;

typedef enum check_time {
    CHECK_AT_EVALUATION,
    CHECK_AT_CALL,
    CHECK_NEVER, /* the indexes are known to be in range */
} check_time;

/* What becomes of one axis of an array. */
typedef struct pick {
    jf_var indexes;  /* JF_ABSENT if the axis is taken whole */
    int result_axis; /* which it then becomes; otherwise where the axes of `indexes` end */
    int given_axis;  /* its number in messages */
    check_time check;
} pick;

typedef struct selection {
    indexer caller;
    jf_var array;
    array_facts facts; /* of `array` */
    pick picks[JF_MAX_DIMS];

    /* The result's shape. The indexes broadcast to `index_rank` of its axes, from `place` on. */
    int rank, place, index_rank;
    int64_t shape[JF_MAX_DIMS];

    /* A mask that is the only array among the subscripts stands in for the indexes of `mask_rank`
     * axes, from `mask_axis` on. The result's extent at `place` is 1 until it has been counted. */
    jf_var mask;
    int mask_axis, mask_rank;
} selection;

static inline bool is_indexed(const selection *s, int axis) {
    return s->picks[axis].indexes.id ||
           (axis >= s->mask_axis && axis < s->mask_axis + s->mask_rank);
}

/* bounds.c */

/* Elements `first` and on of an integer array, which `w` walks. A uint64 that is too large for an
 * int64 wraps. They are put in `room` unless they already lie as they are needed. */
const int64_t *load_indexes(const routine_array *array, const walk *w, int64_t first, int count,
                            int64_t *room);

/* Evaluates the indexes of an axis, and fails if any is out of range. */
jf_status check_now(const selection *s, int axis);

/* For indexes that broadcast to nothing. As in NumPy, only those with no axes must be in range. */
jf_status check_unused(const selection *s);

/* A bool with no axes that is true, or whose evaluation fails as check_now would. */
jf_var check_later(const selection *s, int axis);

/* device_moves.c */

typedef jf_status device_mover(device_id device, const routine_array *arrays,
                               const int64_t *arguments);

device_mover queue_compress, queue_expand, queue_scatter;

/* gather.c */

jf_var gather(const selection *s);

/* gradient.c */

routine_gradient compress_gradient, expand_gradient, scatter_gradient;

/* moves.c */

/* Each of these routines moves elements between an array whose indexed axes come first, and one
 * with the shape of the result. */
enum {
    MOVE_INDEXED_AXES, /* their arguments */
    MOVE_PLACE,
    MOVE_ARGUMENT_COUNT,

    MOST_SCATTERED_AXES = JF_MAX_CODE_ARRAYS - 2,
};

extern const routine compress_routine; /* from the array and a dense mask */
extern const routine expand_routine;   /* writes the values where a dense mask is true */
extern const routine scatter_routine;  /* writes the values at indexes of one shape, in order */

int64_t count_true(const char *mask, int64_t size);

/* selected.c */

/* The kind of node that an array's cell points at just now. */
node_kind kind_beneath(jf_var x);

/* A routine holds the whole of each input's array until it has run, and a write to that array must
 * meanwhile copy it. This gives a copy of `input` if it is a small part of its array, or a part of
 * the routine's own target, which may be JF_ABSENT. */
jf_var apart_from(jf_var target, jf_var input);

/* Each of these may change the selection. */
jf_var read_selected(selection *s);
jf_status write_selected(selection *s, jf_var value);

#endif
