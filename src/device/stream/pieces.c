/* What of each array a tile moves. An operand that uses most of a run of memory takes the whole
 * run, and shares it with its neighbours in a stencil. Any other is packed, so a few columns of a
 * wide matrix cost only their own bytes. A store is always packed, since the gaps are not its to
 * write. */
#include "device/stream/cut.h"

#include "base/copy.h"
#include "base/numbers.h"

enum {
    MOST_AXES = JF_MAX_DIMS + 2
};

jf_status pieces_open(arena *memory, const group *whole, pieces *made) {
    int most = 0;
    for (int s = 0; s < whole->stage_count; s++) {
        int count = operand_count(&whole->stages[s]);
        if (!(made->of_operand[s] = arena_take(memory, count, sizeof(int))))
            return JF_ERROR_MEMORY;
        most += count;
    }
    made->list = arena_take(memory, most, sizeof *made->list);
    return made->list ? JF_OK : JF_ERROR_MEMORY;
}

static instruction_kind kind_of_access(const stage *nest, int access) {
    const instruction *i = nest->code.instructions;
    while (!instruction_has_step(i) || access-- > 0)
        i++;
    return i->kind;
}

static bool is_passed_on(const group *g, int array) {
    for (const stage *nest = g->stages; nest < g->stages + g->stage_count; nest++)
        for (int k = 0; k < nest->access_count; k++)
            if (nest->accesses[k].array == array && !nest->accesses[k].writes)
                return g->arrays[array].role != ROLE_INPUT;
    return false;
}

static int64_t run_length(const piece *one) {
    return one->high - one->low + 1;
}

static piece piece_for(const cut *how, const group *tile, int s, int k) {
    const stage *nest = &tile->stages[s];
    const stage_access *access = operand_of(nest, k);
    const group_array *array = &how->whole->arrays[access->array];
    int64_t size = array->bytes / access->item, elements = 1;
    piece one = {.array = access->array,
                 .item = access->item,
                 .role = array->role,
                 .step = access->strides[how->axis] *
                         (how->whole->stages[s].extents[how->axis] / how->units),
                 .stage = s,
                 .operand = k,
                 .low = access->offset,
                 .high = access->offset};
    for (int axis = 0; axis < nest->rank; axis++) {
        int64_t reach = access->strides[axis] * (nest->extents[axis] - 1);
        *(reach < 0 ? &one.low : &one.high) += reach;
        elements *= reach ? nest->extents[axis] : 1;
    }
    if (array->role == ROLE_TEMPORARY || is_passed_on(how->whole, access->array)) {
        one.step = size / how->units;
        one.low = 0;
        one.high = one.step * how->tile_units - 1;
    } else if (access->roams && kind_of_access(nest, k) == INSTRUCTION_GATHER) {
        one.step = one.low = 0;
        one.high = size - 1;
    } else {
        one.is_packed =
            access->writes || (!access->roams && run_length(&one) - elements > elements / 2);
    }
    one.stays = one.role == ROLE_INPUT && !one.step;
    one.bytes = (one.is_packed ? elements : run_length(&one)) * one.item;
    return one;
}

/* Gives the number of the piece that has it. */
static int add_piece(pieces *all, piece one) {
    for (piece *other = all->list; !one.is_packed && other < all->list + all->count; other++) {
        int64_t low = lesser(one.low, other->low), high = greater(one.high, other->high);
        if (other->is_packed || other->array != one.array || other->step != one.step ||
            high - low >= run_length(&one) + run_length(other))
            continue;
        other->low = low;
        other->high = high;
        other->bytes = run_length(other) * other->item;
        return (int)(other - all->list);
    }
    all->list[all->count] = one;
    return all->count++;
}

void pieces_find(const cut *how, const group *first_tile, pieces *found) {
    found->count = 0;
    for (int s = 0; s < first_tile->stage_count; s++)
        for (int k = 0; k < operand_count(&first_tile->stages[s]); k++)
            found->of_operand[s][k] = operand_of(&first_tile->stages[s], k)->array == NO_ARRAY
                                          ? NO_ARRAY
                                          : add_piece(found, piece_for(how, first_tile, s, k));

    found->input_bytes = found->output_bytes = found->other_bytes = 0;
    for (piece *one = found->list; one < found->list + found->count; one++) {
        if (one->stays || one->role == ROLE_TEMPORARY) {
            found->other_bytes += (int64_t)pool_block_size(one->bytes);
        } else {
            int64_t *end = one->role == ROLE_INPUT ? &found->input_bytes : &found->output_bytes;
            one->at = *end;
            *end += round_up(one->bytes, DEVICE_ALIGNMENT);
        }
    }
}

/* The axes along which an operand moves, nearest neighbours first. */
static int order_axes(const stage *nest, const stage_access *access, int *axes) {
    int count = 0;
    for (int axis = nest->rank - 1; axis >= 0; axis--) {
        if (!access->strides[axis])
            continue;
        int place = count++;
        for (; place &&
               magnitude(access->strides[axes[place - 1]]) > magnitude(access->strides[axis]);
             place--)
            axes[place] = axes[place - 1];
        axes[place] = axis;
    }
    return count;
}

static void copy_packed(const stage *nest, const stage_access *access, char *array, char *dense) {
    int axes[MOST_AXES], count = order_axes(nest, access, axes), outer = 0;
    int64_t item = access->item, length = 1, stride = count ? access->strides[axes[0]] : 1;
    while (outer < count && access->strides[axes[outer]] == stride * length)
        length *= nest->extents[axes[outer++]];
    int64_t at[MOST_AXES] = {0}, offset = access->offset;
    for (int k;; dense += length * item) {
        if (access->writes)
            copy_strided(array + offset * item, stride * item, dense, item, length, (int)item);
        else
            copy_strided(dense, item, array + offset * item, stride * item, length, (int)item);
        for (k = outer; k < count && ++at[k] == nest->extents[axes[k]]; k++) {
            offset -= (at[k] - 1) * access->strides[axes[k]];
            at[k] = 0;
        }
        if (k == count)
            return;
        offset += access->strides[axes[k]];
    }
}

/* A window's run, and the last tile's, may pass the ends of the array. */
void piece_copy(const cut *how, const group *tile, int64_t first, const piece *one, char *dense) {
    char *array = how->data[one->array];
    if (one->is_packed) {
        const stage *nest = &tile->stages[one->stage];
        copy_packed(nest, operand_of(nest, one->operand), array, dense);
        return;
    }
    int64_t start = (one->low + first * one->step) * one->item, low = greater(start, 0);
    int64_t end = lesser(start + one->bytes, how->whole->arrays[one->array].bytes);
    if (low < end && one->role == ROLE_INPUT)
        memcpy(dense + (low - start), array + low, end - low);
    else if (low < end)
        memcpy(array + low, dense + (low - start), end - low);
}

static void make_dense(const stage *nest, stage_access *access) {
    int axes[MOST_AXES], count = order_axes(nest, access, axes);
    int64_t stride = 1;
    for (int k = 0; k < count; stride *= nest->extents[axes[k++]])
        access->strides[axes[k]] = stride;
    access->offset = 0;
}

void pieces_adopt(const pieces *all, int64_t first, group *tile) {
    for (int s = 0; s < tile->stage_count; s++) {
        for (int k = 0; k < operand_count(&tile->stages[s]); k++) {
            stage_access *access = operand_of(&tile->stages[s], k);
            access->pack = access->field = 0;
            if ((access->array = all->of_operand[s][k]) == NO_ARRAY)
                continue;
            const piece *one = &all->list[access->array];
            if (one->is_packed)
                make_dense(&tile->stages[s], access);
            else if (one->role != ROLE_TEMPORARY)
                access->offset -= one->low + first * one->step;
        }
    }
}
