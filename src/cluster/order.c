/* The order is an array: a count of exchanges, which each of them reads and writes. So each node
 * lies beneath the next, and any evaluation, asked for or not, runs the earlier ones first, be
 * their results dropped or held. A recording captures the count as it does any array, so a plan's
 * run follows what was pending, and has all of its own exchanges. */
#include "cluster/order.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "api/compose.h"
#include "api/recording.h"
#include "base/numbers.h"
#include "cluster/collectives.h"
#include "runtime/executor.h"

enum {
    ARRAY_SENT,
    ARRAY_COUNT_BEFORE,
    ARRAY_RECEIVED,
    ARRAY_COUNT_AFTER,
};

enum {
    ARGUMENT_KIND,
    ARGUMENT_ROOT,
    ARGUMENT_PLACE, /* places_made() when it was made */
    ARGUMENT_PURPOSE,
};

/* Under the graph's lock. */
static var *count;
static int64_t count_at_shutdown, made;

/* A recording counts apart, since a rank may record again when the others do not. */
static int64_t *places_made(void) {
    static _Thread_local int64_t recorded;
    return cell_recording ? &recorded : &made;
}

static jf_status run_exchange(const routine_array *arrays, const int64_t *arguments) {
    const exchange_kind kind = (exchange_kind)arguments[ARGUMENT_KIND];
    const routine_array *sent = &arrays[ARRAY_SENT];
    const int listed = kind == EXCHANGE_SWAP;
    const exchange wanted = {
        .kind = kind,
        .root = (int)arguments[ARGUMENT_ROOT],
        .piece_bytes =
            shape_size(sent->rank - listed, sent->shape + listed) * dtypes[sent->dtype].size,
        .from = sent->data,
        .to = arrays[ARRAY_RECEIVED].data,
        .number = *(const int64_t *)arrays[ARRAY_COUNT_BEFORE].data,
        .purpose = (const char *)(arguments + ARGUMENT_PURPOSE),
    };
    *(int64_t *)arrays[ARRAY_COUNT_AFTER].data = wanted.number + 1;
    return exchange_run(&wanted);
}

static jf_var transposed(exchange_kind kind, int root, jf_var cotangent, const char *purpose) {
    if (kind == EXCHANGE_BROADCAST) {
        jf_var total = sum_over_ranks(cotangent, purpose);
        return jf_where(jf_bool(own_rank == root), total, jf_real(0));
    }
    jf_var swapped = order_exchange(EXCHANGE_SWAP, 0, cotangent, purpose);
    return kind == EXCHANGE_SWAP ? swapped : jf_sum(swapped, JF_LIST(0), false);
}

/* Ranks whose graphs differ may come to two gradients of one shape in different orders. How long
 * ago the exchange was made tells those apart. */
static jf_status exchange_gradient(const routine_backward *given, jf_var *results) {
    enter();
    int64_t age = *places_made() - given->arguments[ARGUMENT_PLACE];
    leave(JF_OK);
    char *purpose;
    if (asprintf(&purpose, "the gradient (%" PRId64 " exchanges later) of %s", age,
                 (const char *)(given->arguments + ARGUMENT_PURPOSE)) < 0)
        return fail_memory();
    results[0] = transposed((exchange_kind)given->arguments[ARGUMENT_KIND],
                            (int)given->arguments[ARGUMENT_ROOT], given->cotangents[0], purpose);
    free(purpose);
    return JF_OK;
}

static const routine exchange_routine = {
    .name = "collective", .run = run_exchange, .gradient = exchange_gradient, .once = true};

/* The count, as this thread is to see it. */
static var *find_count(void) {
    if (!count && (count = var_from(node_scalar(JF_INT64, 0, NULL, count_at_shutdown))))
        count->cell->recording = 0;
    return count ? recording_substitute(count) : NULL;
}

/* An exchange stays pending after its result is dropped, when the owner of borrowed memory has no
 * reason to keep that. So what comes from such memory is computed now. */
static var *with_nothing_borrowed(const var *x) {
    if (!x || !x->cell->node->reads_borrowed || cell_recording)
        return x ? var_alias(x) : NULL;
    var *own = var_from(node_private_copy(var_node(x)));
    if (own && evaluate(&own->cell->node, 1, false) == JF_OK)
        return own;
    var_free(own);
    return NULL;
}

static var *make_exchange(var *x, int64_t *arguments, int argument_count) {
    int64_t shape[JF_MAX_DIMS + 1] = {rank_count};
    const int listed = arguments[ARGUMENT_KIND] == EXCHANGE_GATHER;
    memcpy(shape + listed, x->map.shape, x->map.rank * sizeof *shape);
    const jf_code_output outputs[] = {
        {.dtype = x->dtype, .ndim = x->map.rank + listed, .shape = shape}, {.dtype = JF_INT64}};
    const routine_call call = {&exchange_routine, 2, 2, outputs, argument_count, arguments};
    var *inputs[] = {x, find_count()}, *results[2] = {0};
    arguments[ARGUMENT_PLACE] = *places_made();
    if (inputs[1] && array_routine(&call, inputs, results) == JF_OK) {
        cell_repoint(inputs[1]->cell, results[1]->cell->node);
        ++*places_made();
        cut_if_due(results[1]);
    } else {
        var_free(results[0]);
        results[0] = NULL;
    }
    var_free(results[1]);
    return results[0];
}

jf_var order_exchange(exchange_kind kind, int root, jf_var x, const char *purpose) {
    const size_t size = strlen(purpose) + 1;
    const int argument_count = ARGUMENT_PURPOSE + (int)divide_up((int64_t)size, sizeof(int64_t));
    int64_t *arguments = calloc(argument_count, sizeof *arguments);
    if (!arguments) {
        fail_memory();
        return failure();
    }
    arguments[ARGUMENT_KIND] = kind;
    arguments[ARGUMENT_ROOT] = root;
    memcpy(arguments + ARGUMENT_PURPOSE, purpose, size);
    enter();
    var *sent = with_nothing_borrowed(resolve(x));
    var *received = sent ? make_exchange(sent, arguments, argument_count) : NULL;
    var_free(sent);
    free(arguments);
    return leave_with(received);
}

static jf_status flush_locked(void) {
    if (!count)
        return JF_OK;
    node *latest = node_retain(count->cell->node);
    jf_status status = evaluate(&latest, 1, false);
    if (status == JF_OK)
        memcpy(&count_at_shutdown, latest->buffer->data, sizeof count_at_shutdown);
    node_release(latest);
    return status;
}

jf_status order_flush(void) {
    enter();
    return leave(flush_locked());
}

void cluster_shutdown(void) {
    enter();
    /* No rank will agree with this one again, now that it has lost an exchange. */
    if (flush_locked() != JF_OK)
        count_at_shutdown = INT64_MIN + own_rank;
    var_free(count);
    count = NULL;
    leave(JF_OK);
}
