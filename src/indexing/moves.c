/* The routines that move elements between an indexed array and a packed one, which has the shape of
 * the result. A pick is a place on the indexed axes, and its row is all that the other axes hold
 * there. Each routine finds the offsets of a block of picks, and then copies their rows. */
#include "base/copy.h"
#include "base/numbers.h"
#include "indexing/indexing.h"
#include "runtime/memory.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    INDEXED,
    PACKED
};

enum {
    CACHE_LINE = 64,
    PREFETCH_DISTANCE = 64,
    INTO_L2 = 2, /* a prefetch's locality; L2 can wait for more lines at once than L1 */
    SHORT_ROW = 4,
    MOST_MASK_TASKS = 256,
    MASK_TASKS_PER_THREAD = 8,
};

typedef struct mover {
    char *data[2];
    int to; /* INDEXED or PACKED */
    int item;
    int indexed_axes;
    walk row;        /* in both arrays */
    walk packed;     /* from pick to pick */
    bool row_by_row; /* or else element by element, through all the picks of a block */
} mover;

typedef struct block {
    int count;
    int64_t offsets[2][PICKS_PER_BLOCK]; /* in bytes */
} block;

static void mover_start(mover *m, const routine_array *indexed, const routine_array *packed, int to,
                        const int64_t *arguments) {
    m->data[INDEXED] = indexed->data;
    m->data[PACKED] = packed->data;
    m->to = to;
    m->item = dtypes[indexed->dtype].size;
    m->indexed_axes = (int)arguments[MOVE_INDEXED_AXES];
    int place = (int)arguments[MOVE_PLACE], row_rank = indexed->rank - m->indexed_axes;
    int index_rank = packed->rank - row_rank;
    int64_t strides[JF_MAX_DIMS];
    for (int axis = 0; axis < row_rank; axis++)
        strides[axis] = packed->strides[axis < place ? axis : axis + index_rank];
    walk_start(&m->row, row_rank, indexed->shape + m->indexed_axes,
               indexed->strides + m->indexed_axes, strides, m->item);
    walk_axes(&m->packed, packed, place, index_rank);
    m->row_by_row =
        m->row.axes[0].extent > SHORT_ROW && magnitude(m->row.axes[0].steps[INDEXED]) < CACHE_LINE;
}

static inline void copy_elements(char *to, const int64_t *to_offsets, const char *from,
                                 const int64_t *from_offsets, int count, int item) {
    int i = 0;
    for (; i + PREFETCH_DISTANCE < count; i++) {
        __builtin_prefetch(to + to_offsets[i + PREFETCH_DISTANCE], 1, INTO_L2);
        memcpy(to + to_offsets[i], from + from_offsets[i], item);
    }
    for (; i < count; i++)
        memcpy(to + to_offsets[i], from + from_offsets[i], item);
}

/* Calls a function with a constant size of element last, so that each memcpy becomes a move. */
#define WITH_ITEM(item, function, ...)                                                             \
    ((item) == 16  ? function(__VA_ARGS__, 16)                                                     \
     : (item) == 8 ? function(__VA_ARGS__, 8)                                                      \
     : (item) == 4 ? function(__VA_ARGS__, 4)                                                      \
     : (item) == 2 ? function(__VA_ARGS__, 2)                                                      \
                   : function(__VA_ARGS__, 1))

/* Each element takes its picks in order, so of two that are the same the later stays. */
static void copy_rows(const mover *m, const block *b) {
    const int to = m->to, from = !m->to;
    for (int64_t done = 0; done < m->row.size;) {
        run r = walk_run(&m->row, done, m->row.size);
        char *target = m->data[to] + r.offsets[to];
        const char *source = m->data[from] + r.offsets[from];
        if (m->row_by_row)
            for (int i = 0; i < b->count; i++)
                copy_strided(target + b->offsets[to][i], r.steps[to], source + b->offsets[from][i],
                             r.steps[from], r.count, m->item);
        else
            for (int64_t k = 0; k < r.count; k++)
                WITH_ITEM(m->item, copy_elements, target + k * r.steps[to], b->offsets[to],
                          source + k * r.steps[from], b->offsets[from], b->count);
        done += r.count;
    }
}

static void find_packed(const mover *m, int64_t first, block *b) {
    for (int64_t done = 0; done < b->count;) {
        run r = walk_run(&m->packed, first + done, first + b->count);
        for (int64_t i = 0; i < r.count; i++)
            b->offsets[PACKED][done + i] = r.offsets[0] + i * r.steps[0];
        done += r.count;
    }
}

static double work_of(const mover *m, int64_t picks) {
    return (double)picks * (double)m->row.size * m->item;
}

/* ---- Masks ---- */

int64_t count_true(const char *mask, int64_t size) {
    enum {
        BYTE_SUM = 240 /* a multiple of the vector's width that a byte can count to */
    };
    int64_t count = 0, done = 0;
    for (; done + BYTE_SUM <= size; done += BYTE_SUM) {
        uint8_t sum = 0;
        for (int i = 0; i < BYTE_SUM; i++)
            sum += mask[done + i] != 0;
        count += sum;
    }
    for (; done < size; done++)
        count += mask[done] != 0;
    return count;
}

typedef struct masking {
    mover move;
    walk places; /* of the indexed axes */
    const char *mask;
    int64_t share;                       /* of the places, for each task */
    int64_t before[MOST_MASK_TASKS + 1]; /* how many picks come before a task's */
} masking;

/* A bit for each of 64 bytes, set if it is not 0. The product moves the bytes' top bits together.
 */
static uint64_t true_bits(const char *mask) {
    const uint64_t low = 0x7f7f7f7f7f7f7f7f, gathering = 0x0002040810204081;
    uint64_t words[8], any = 0, bits = 0;
    memcpy(words, mask, sizeof words);
    for (int k = 0; k < 8; k++)
        any |= words[k];
    for (int k = 0; any && k < 8; k++)
        bits |= ((((words[k] & low) + low) | words[k]) & ~low) * gathering >> 56 << 8 * k;
    return bits;
}

/* Adds the run's places that are true. A branch on each would be mispredicted. */
static void add_true_places(block *b, const char *mask, run r) {
    int64_t *next = b->offsets[INDEXED] + b->count, i = 0;
    for (; i + 64 <= r.count; i += 64)
        for (uint64_t bits = true_bits(mask + i); bits; bits &= bits - 1)
            *next++ = r.offsets[0] + (i + __builtin_ctzll(bits)) * r.steps[0];
    for (; i < r.count; i++) {
        *next = r.offsets[0] + i * r.steps[0];
        next += mask[i] != 0;
    }
    b->count = (int)(next - b->offsets[INDEXED]);
}

static void count_task(void *context, int64_t task, int thread) {
    masking *job = context;
    int64_t first = task * job->share;
    (void)thread;
    job->before[task + 1] =
        count_true(job->mask + first, lesser(job->share, job->places.size - first));
}

/* A run of single elements that are all picked. */
static void copy_run(const mover *m, run places, int64_t picked) {
    const int64_t step = m->packed.axes[0].steps[0];
    char *const data[] = {m->data[INDEXED] + places.offsets[0], m->data[PACKED] + picked * step};
    const int64_t steps[] = {places.steps[0], step};
    copy_strided(data[m->to], steps[m->to], data[!m->to], steps[!m->to], places.count, m->item);
}

static void mask_task(void *context, int64_t task, int thread) {
    const masking *job = context;
    const mover *m = &job->move;
    const int64_t last = lesser((task + 1) * job->share, job->places.size);
    int64_t picked = job->before[task];
    block b = {0};
    (void)thread;
    for (int64_t first = task * job->share; first < last; first += PICKS_PER_BLOCK) {
        int64_t end = lesser(first + PICKS_PER_BLOCK, last);
        run r = walk_run(&job->places, first, end);
        if (m->row.size == 1 && r.count == end - first && !memchr(job->mask + first, 0, r.count)) {
            copy_run(m, r, picked);
            picked += r.count;
            continue;
        }
        b.count = 0;
        for (int64_t at = first; at < end; at += r.count) {
            r = walk_run(&job->places, at, end);
            add_true_places(&b, job->mask + at, r);
        }
        if (b.count) {
            find_packed(m, picked, &b);
            copy_rows(m, &b);
        }
        picked += b.count;
    }
}

static jf_status move_masked(const routine_array *indexed, const routine_array *mask,
                             const routine_array *packed, int to, const int64_t *arguments) {
    masking job = {.mask = mask->data};
    mover_start(&job.move, indexed, packed, to, arguments);
    walk_axes(&job.places, indexed, 0, job.move.indexed_axes);

    /* One packed row serves every pick, however many there are. */
    bool repeats = job.move.packed.size == 1;
    job.move.packed.axes[0].extent = job.places.size;
    int threads = schedule_threads(work_of(&job.move, job.places.size));
    int64_t tasks =
        threads > 1 ? lesser((int64_t)threads * MASK_TASKS_PER_THREAD, MOST_MASK_TASKS) : 1;
    job.share = divide_up(job.places.size, tasks);
    tasks = divide_up(job.places.size, job.share);
    if (!repeats)
        threads_run(threads, tasks - 1, count_task, &job);
    for (int64_t task = 1; task < tasks; task++)
        job.before[task] += job.before[task - 1];
    threads_run(threads, tasks, mask_task, &job);
    return JF_OK;
}

static jf_status run_compress(const routine_array *arrays, const int64_t *arguments) {
    return move_masked(&arrays[0], &arrays[1], &arrays[2], PACKED, arguments);
}

static jf_status run_expand(const routine_array *arrays, const int64_t *arguments) {
    return move_masked(&arrays[3], &arrays[2], &arrays[1], INDEXED, arguments);
}

const routine compress_routine = {.name = "compress",
                                  .run = run_compress,
                                  .strided = true,
                                  .gradient = compress_gradient,
                                  .run_on_device = queue_compress};
const routine expand_routine = {.name = "expand",
                                .run = run_expand,
                                .strided = true,
                                .gradient = expand_gradient,
                                .run_on_device = queue_expand};

/* ---- Integer arrays ---- */

/* Every task goes through all the picks and writes those in its own part of the target, so that
 * picks of one element stay in order. */
typedef struct scattering {
    mover move;
    const routine_array *target, *indexes;
    walk *walks;          /* of the indexes */
    int64_t lowest, part; /* offsets: the least that a pick can have, and how many a task owns */
    int64_t tasks;
} scattering;

/* The indexes have been checked, but borrowed memory may have changed since. */
static inline int64_t from_start(int64_t index, uint64_t extent) {
    uint64_t counted = (uint64_t)index + (index < 0 ? extent : 0);
    return (int64_t)(counted < extent ? counted : 0);
}

static void find_indexed(const scattering *job, int64_t first, block *b) {
    int64_t room[PICKS_PER_BLOCK], *offsets = b->offsets[INDEXED];
    const int count = b->count;
    for (int k = 0; k < job->move.indexed_axes; k++) {
        const int64_t *indexes = load_indexes(&job->indexes[k], &job->walks[k], first, count, room);
        const uint64_t extent = job->target->shape[k];
        const int64_t step = job->target->strides[k] * job->move.item;
        for (int i = 0; i < count; i++)
            offsets[i] = (k ? offsets[i] : 0) + from_start(indexes[i], extent) * step;
    }
}

static void keep_part(block *b, int64_t lowest, uint64_t part) {
    int kept = 0;
    for (int i = 0, count = b->count; i < count; i++) {
        int64_t offset = b->offsets[INDEXED][i];
        b->offsets[INDEXED][kept] = offset;
        b->offsets[PACKED][kept] = b->offsets[PACKED][i];
        kept += (uint64_t)(offset - lowest) < part;
    }
    b->count = kept;
}

static void scatter_task(void *context, int64_t task, int thread) {
    const scattering *job = context;
    const int64_t picks = job->move.packed.size;
    block b = {0};
    (void)thread;
    for (int64_t first = 0; first < picks; first += PICKS_PER_BLOCK) {
        b.count = (int)lesser(PICKS_PER_BLOCK, picks - first);
        find_indexed(job, first, &b);
        find_packed(&job->move, first, &b);
        if (job->tasks > 1)
            keep_part(&b, job->lowest + task * job->part, job->part);
        copy_rows(&job->move, &b);
    }
}

static inline void put_elements(const scattering *job, const int64_t *indexes, run values,
                                int item) {
    char *const to = job->move.data[INDEXED];
    const char *const from = job->move.data[PACKED] + values.offsets[0];
    const int64_t extent = job->target->shape[0], step = job->target->strides[0] * item;
    for (int64_t i = 0; i < values.count; i++) {
        if (i + PREFETCH_DISTANCE < values.count)
            __builtin_prefetch(to + from_start(indexes[i + PREFETCH_DISTANCE], extent) * step, 1,
                               INTO_L2);
        memcpy(to + from_start(indexes[i], extent) * step, from + i * values.steps[0], item);
    }
}

/* With single elements and one array of indexes, finding offsets first would double the work. */
static void scatter_into_vector(const scattering *job) {
    const int64_t picks = job->move.packed.size;
    int64_t room[PICKS_PER_BLOCK];
    for (int64_t first = 0; first < picks;) {
        run values = walk_run(&job->move.packed, first, lesser(first + PICKS_PER_BLOCK, picks));
        WITH_ITEM(job->move.item, put_elements, job,
                  load_indexes(job->indexes, job->walks, first, (int)values.count, room), values);
        first += values.count;
    }
}

static jf_status run_scatter(const routine_array *arrays, const int64_t *arguments) {
    const int count = (int)arguments[MOVE_INDEXED_AXES];
    scattering job = {.indexes = &arrays[2], .target = &arrays[2 + count]};
    if (!(job.walks = (walk *)memory_take(count * sizeof(walk))))
        return JF_ERROR_MEMORY;
    mover_start(&job.move, job.target, &arrays[1], INDEXED, arguments);
    int64_t span = 1;
    for (int k = 0; k < count; k++) {
        walk_axes(&job.walks[k], &job.indexes[k], 0, job.indexes[k].rank);
        int64_t reach = (job.target->shape[k] - 1) * job.target->strides[k] * job.move.item;
        job.lowest += lesser(reach, 0);
        span += magnitude(reach);
    }
    /* All tasks read all the indexes, so it takes long rows to keep many of them busy. */
    job.tasks =
        lesser(schedule_threads(work_of(&job.move, job.move.packed.size)), job.move.row.size);
    job.part = divide_up(span, job.tasks);
    if (count == 1 && job.move.row.size == 1)
        scatter_into_vector(&job);
    else
        threads_run((int)job.tasks, job.tasks, scatter_task, &job);
    memory_give(job.walks);
    return JF_OK;
}

const routine scatter_routine = {.name = "scatter",
                                 .run = run_scatter,
                                 .strided = true,
                                 .gradient = scatter_gradient,
                                 .run_on_device = queue_scatter};
