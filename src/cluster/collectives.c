/* The collectives, made of exchanges and the library's own reductions. To reduce, each rank gets
 * one part of every rank's array, and reduces those over the ranks. An element is thus computed
 * once, in an order that follows from the number of ranks alone: not from its place, nor from MPI.
 */
#include "cluster/collectives.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/compose.h"
#include "base/arena.h"
#include "base/numbers.h"
#include "cluster/order.h"
#include "cluster/ranks.h"

enum {
    /* Beyond this, copying an array into a bucket costs more than the messages that it saves. */
    SMALL_BYTES = 256 << 10,
    BUCKET_BYTES = 4 << 20,

    PURPOSE_SIZE = sizeof(description) + 64,
};

typedef jf_var reduction_function(jf_var x, int count, const int64_t *axes, bool keepdims);

static jf_status find_reduction(const char *name, reduction_function **found) {
    static const struct {
        const char *name;
        reduction_function *function;
    } known[] = {
        {"sum", jf_sum}, {"mean", jf_mean}, {"prod", jf_prod}, {"min", jf_min}, {"max", jf_max}};
    for (size_t k = 0; name && k < sizeof known / sizeof *known; k++) {
        *found = known[k].function;
        if (strcmp(name, known[k].name) == 0)
            return JF_OK;
    }
    fail(JF_ERROR_VALUE, "reduce: the reduction must be sum, mean, prod, min or max, not '%.40s'",
         name ? name : "NULL");
    return JF_ERROR_VALUE;
}

/* All that can refuse a call comes before its first exchange, so that a refused call has none. */
static jf_status check_reducible(reduction_function *reduce, const array_facts *facts) {
    if (dtype_is_complex(facts->dtype) && (reduce == jf_min || reduce == jf_max))
        return fail(JF_ERROR_TYPE, "reduce: min and max are not defined for %s",
                    describe_facts(facts).text);
    return JF_OK;
}

/* Within the composition's scope. */
static jf_status begin(void) {
    TRY(ranks_join());
    return rank_count > 1 ? jf_use_device("cpu") : JF_OK;
}

static jf_var moved(jf_var x, const char *device) {
    const char *own = jf_device(x);
    return own && device && strcmp(own, device) == 0 ? x : jf_to_device(x, device);
}

static jf_var on_host(jf_var x) {
    return rank_count > 1 ? moved(x, "cpu") : x;
}

static jf_var shaped_like(jf_var result, jf_var x, const array_facts *facts) {
    result = jf_reshape(result, facts->rank, facts->shape);
    return rank_count > 1 ? moved(result, jf_device(x)) : jf_copy(result);
}

/* `x` has few axes. A complex one goes as its parts, which have gradients. */
static jf_var exchanged(exchange_kind kind, int root, jf_var x, const char *purpose) {
    jf_dtype dtype;
    if (rank_count == 1 || jf_dtype_of(x, &dtype) != JF_OK)
        return kind == EXCHANGE_GATHER ? jf_expand_dims(x, 0) : x;
    if (!dtype_is_complex(dtype))
        return order_exchange(kind, root, x, purpose);
    jf_var parts = jf_stack(2, (const jf_var[]){jf_real_part(x), jf_imag_part(x)}, -1);
    parts = order_exchange(kind, root, parts, purpose);
    return jf_squeeze(jf_make_complex(jf_slice(parts, -1, 0, 1, 1), jf_slice(parts, -1, 1, 2, 1)),
                      JF_LIST(-1));
}

/* A rank alone changes only the dtype, which costs no kernel of its own. */
static jf_var over_ranks(reduction_function *reduce, jf_var list) {
    jf_dtype dtype;
    jf_var reduced = reduce(list, JF_LIST(0), false);
    if (rank_count > 1 || jf_dtype_of(reduced, &dtype) != JF_OK)
        return reduced;
    return jf_astype(jf_squeeze(list, JF_LIST(0)), dtype);
}

static jf_var flat(jf_var x) {
    return jf_reshape(x, JF_LIST(jf_size(x)));
}

/* ---- all_reduce ---- */

/* Of the vectors end to end, with something after them. `vectors` has room for one more. */
static jf_var reduce_vectors(reduction_function *reduce, jf_var *vectors, int count,
                             const char *purpose) {
    jf_dtype dtype;
    int64_t size = 0;
    for (int k = 0; k < count; k++) {
        CHECK_OR_REFUSE(jf_check(vectors[k]));
        size += jf_size(vectors[k]);
    }
    const int64_t part = divide_up(size, rank_count);
    if (size % rank_count) {
        CHECK_OR_REFUSE(jf_dtype_of(vectors[0], &dtype));
        vectors[count++] = jf_zeros(dtype, JF_LIST(part * rank_count - size));
    }
    jf_var whole = count > 1 ? jf_concat(count, vectors, 0) : vectors[0];
    jf_var list =
        exchanged(EXCHANGE_SWAP, 0, jf_reshape(whole, JF_LIST(rank_count, part)), purpose);
    return flat(exchanged(EXCHANGE_GATHER, 0, over_ranks(reduce, list), purpose));
}

jf_var sum_over_ranks(jf_var x, const char *purpose) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    jf_var total = reduce_vectors(jf_sum, (jf_var[2]){flat(x)}, 1, purpose);
    return jf_reshape(jf_slice(total, 0, 0, facts.size, 1), facts.rank, facts.shape);
}

/* A call of jf_all_reduce_together. */
typedef struct reducing {
    reduction_function *reduce;
    int count;
    const jf_var *arrays;
    array_facts *facts;
    bool *done;
    int *members; /* of the bucket at hand */
    jf_var *vectors;
    char *purpose;
} reducing;

static int64_t bytes_of(const array_facts *facts) {
    return facts->size * dtypes[facts->dtype].size;
}

/* Array `first`, and if it is small, the next small ones of its dtype. Gives how many. */
static int fill_bucket(const reducing *r, int first) {
    int count = 0;
    int64_t bytes = 0;
    for (int k = first; k < r->count && bytes < BUCKET_BYTES; k++) {
        const array_facts *facts = &r->facts[k];
        const bool small = bytes_of(facts) <= SMALL_BYTES && rank_count > 1;
        if (k == first || (small && !r->done[k] && facts->dtype == r->facts[first].dtype)) {
            r->done[k] = true;
            r->members[count] = k;
            r->vectors[count++] = flat(on_host(r->arrays[k]));
            bytes += small ? bytes_of(facts) : BUCKET_BYTES;
        }
    }
    return count;
}

static jf_status reduce_bucket(const reducing *r, int first, jf_var *results) {
    const int count = fill_bucket(r, first);
    const jf_var whole = reduce_vectors(r->reduce, r->vectors, count, r->purpose);
    int64_t at = 0;
    for (const int *k = r->members; k < r->members + count; at += r->facts[*k++].size) {
        jf_var own = jf_slice(whole, 0, at, at + r->facts[*k].size, 1);
        results[*k] = shaped_like(count > 1 ? jf_copy(own) : own, r->arrays[*k], &r->facts[*k]);
        TRY(jf_check(results[*k]));
    }
    return JF_OK;
}

static jf_status reduce_all(arena *memory, reducing *r, const char *reduction, jf_var *results) {
    TRY(find_reduction(reduction, &r->reduce));
    TRY(begin());
    if (!(r->facts = arena_take(memory, r->count, sizeof *r->facts)) ||
        !(r->done = arena_take(memory, r->count, sizeof *r->done)) ||
        !(r->members = arena_take(memory, r->count, sizeof *r->members)) ||
        !(r->vectors = arena_take(memory, r->count + 1L, sizeof *r->vectors)) ||
        !(r->purpose = arena_take(memory, r->count + 1L, PURPOSE_SIZE)))
        return JF_ERROR_MEMORY;
    char *const list = r->purpose + sprintf(r->purpose, "all_reduce (%s) of", reduction);
    char *end = list;
    for (int k = 0; k < r->count; k++) {
        TRY(facts_of(r->arrays[k], &r->facts[k]));
        TRY(check_reducible(r->reduce, &r->facts[k]));
        end += sprintf(end, "\n%s", describe_facts(&r->facts[k]).text);
        if (r->count > 1)
            end += sprintf(end, " as array %d of %d", k, r->count);
    }
    for (int k = 0; k < r->count; k++) {
        if (r->done[k])
            continue;
        /* The first bucket vouches for every array. */
        if (k)
            sprintf(list, "\narray %d of %d", k, r->count);
        TRY(reduce_bucket(r, k, results));
    }
    return JF_OK;
}

jf_status jf_all_reduce_together(int count, const jf_var *arrays, const char *reduction,
                                 jf_var *results) {
    if (count < 0 || (count && (!arrays || !results)))
        return fail(JF_ERROR_VALUE, "all_reduce: the arrays or the results are not a list");
    const composition c = compose_begin("all_reduce", count, arrays);
    arena memory = {0};
    reducing r = {.count = count, .arrays = arrays};
    jf_status status = c.open ? reduce_all(&memory, &r, reduction, results) : JF_OK;
    arena_free(&memory);
    return compose_end_all(&c, status, count, results);
}

jf_var jf_all_reduce(jf_var x, const char *reduction) {
    jf_var result;
    jf_all_reduce_together(1, &x, reduction, &result);
    return result;
}

/* ---- The others ---- */

static jf_var broadcast(jf_var x, int root) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    CHECK_OR_REFUSE(begin());
    if (root < 0 || root >= rank_count)
        return REFUSAL(JF_ERROR_VALUE, "broadcast: the root must be a rank from 0 to %d, not %d",
                       rank_count - 1, root);
    char purpose[PURPOSE_SIZE];
    snprintf(purpose, sizeof purpose, "broadcast (from rank %d) of\n%s", root,
             describe_facts(&facts).text);
    return shaped_like(exchanged(EXCHANGE_BROADCAST, root, flat(on_host(x)), purpose), x, &facts);
}

jf_var jf_broadcast(jf_var x, int root) {
    COMPOSE("broadcast", broadcast(x, root), x);
}

static jf_var all_gather(jf_var x, int axis) {
    array_facts facts;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    CHECK_OR_REFUSE(facts_axis("all_gather", &facts, facts.rank, axis, &axis));
    CHECK_OR_REFUSE(begin());
    char purpose[PURPOSE_SIZE];
    snprintf(purpose, sizeof purpose, "all_gather (along axis %d) of\n%s", axis,
             describe_facts(&facts).text);
    if (__builtin_mul_overflow(facts.shape[axis], rank_count, &facts.shape[axis]))
        facts.shape[axis] = INT64_MAX;
    CHECK_OR_REFUSE(check_shape("all_gather", facts.dtype, facts.rank, facts.shape));
    const int64_t rows = facts.size ? shape_size(axis, facts.shape) : 1;
    jf_var piece = jf_reshape(on_host(x), JF_LIST(rows, facts.size / rows));
    jf_var list = exchanged(EXCHANGE_GATHER, 0, piece, purpose);
    return shaped_like(flat(jf_permute_dims(list, JF_LIST(1, 0, 2))), x, &facts);
}

jf_var jf_all_gather(jf_var x, int axis) {
    COMPOSE("all_gather", all_gather(x, axis), x);
}

static jf_var reduce_scatter(jf_var x, const char *reduction, int axis) {
    array_facts facts;
    reduction_function *reduce;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    CHECK_OR_REFUSE(find_reduction(reduction, &reduce));
    CHECK_OR_REFUSE(check_reducible(reduce, &facts));
    CHECK_OR_REFUSE(facts_axis("reduce_scatter", &facts, facts.rank, axis, &axis));
    CHECK_OR_REFUSE(begin());
    if (facts.shape[axis] % rank_count)
        return REFUSAL(JF_ERROR_VALUE, "reduce_scatter: axis %d of %s has no %d equal parts", axis,
                       describe_facts(&facts).text, rank_count);
    char purpose[PURPOSE_SIZE];
    snprintf(purpose, sizeof purpose, "reduce_scatter (%s, along axis %d) of\n%s", reduction, axis,
             describe_facts(&facts).text);
    facts.shape[axis] /= rank_count;
    const int64_t rows = facts.size ? shape_size(axis, facts.shape) : 1;
    jf_var parts =
        jf_reshape(on_host(x), JF_LIST(rows, rank_count, facts.size / rows / rank_count));
    jf_var list = exchanged(EXCHANGE_SWAP, 0, jf_permute_dims(parts, JF_LIST(1, 0, 2)), purpose);
    return shaped_like(over_ranks(reduce, list), x, &facts);
}

jf_var jf_reduce_scatter(jf_var x, const char *reduction, int axis) {
    COMPOSE("reduce_scatter", reduce_scatter(x, reduction, axis), x);
}
