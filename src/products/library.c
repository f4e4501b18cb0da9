/* oneDNN and CBLAS, found at first use and never unloaded. Each is called from our own threads and
 * held to the one that calls it: oneDNN's threads would hang a forked child, and OpenBLAS's would
 * spin beside ours and hold up a fork. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "backend/cpu.h"
#include "backend/libraries.h"
#include "base/error.h"
#include "base/numbers.h"
#include "graph/dtype.h"
#include "products/product.h"
#include "runtime/settings.h"

enum {
    CBLAS_ROW_MAJOR = 101,
    CBLAS_PLAIN = 111,
    CBLAS_TRANSPOSED = 112,

    /* From here on oneDNN is level with the tiled kernel, and a product outlasts its loading. */
    LARGE_SIDE = 2048,
};

typedef int onednn_gemm(char, char, int64_t, int64_t, int64_t, float, const void *, int64_t,
                        const void *, int64_t, float, void *, int64_t);

#define CBLAS_GEMM(name, factor)                                                                   \
    typedef void name(int, int, int, int, int, int, factor, const void *, int, const void *, int,  \
                      factor, void *, int)
CBLAS_GEMM(cblas_float_gemm, float);
CBLAS_GEMM(cblas_double_gemm, double);
CBLAS_GEMM(cblas_complex_gemm, const void *);

struct library {
    const char *name;
    const char *files[5];
    const char *symbols[DTYPE_COUNT];
    const char *get_threads_symbol, *set_threads_symbol;

    pthread_once_t sought;
    void *gemms[DTYPE_COUNT]; /* all NULL if it is missing */
    int (*get_threads)(void);
    void (*set_threads)(int);
};

static library onednn = {
    .name = "onednn",
    .files = {ONEDNN_FILES},
    .symbols = {[JF_FLOAT32] = "dnnl_sgemm"},
    .get_threads_symbol = "omp_get_max_threads",
    .set_threads_symbol = "omp_set_num_threads",
    .sought = PTHREAD_ONCE_INIT,
};

static library cblas = {
    .name = "cblas",
    .files = {CBLAS_FILES},
    .symbols = {[JF_FLOAT32] = "cblas_sgemm",
                [JF_FLOAT64] = "cblas_dgemm",
                [JF_COMPLEX64] = "cblas_cgemm",
                [JF_COMPLEX128] = "cblas_zgemm"},
    .get_threads_symbol = "openblas_get_num_threads",
    .set_threads_symbol = "openblas_set_num_threads",
    .sought = PTHREAD_ONCE_INIT,
};

static _Atomic uint64_t products;

static bool load_file(library *wanted, const char *file) {
    void *hosts = dlopen(file, RTLD_NOW | RTLD_NOLOAD);
    void *handle = hosts ? hosts : dlopen(file, RTLD_NOW);
    if (!handle || !dlsym(handle, wanted->symbols[JF_FLOAT32]))
        return false;
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        wanted->gemms[dtype] =
            wanted->symbols[dtype] ? dlsym(handle, wanted->symbols[dtype]) : NULL;
    wanted->get_threads = (int (*)(void))dlsym(handle, wanted->get_threads_symbol);
    wanted->set_threads = (void (*)(int))dlsym(handle, wanted->set_threads_symbol);

    /* OpenBLAS has one count for the process, which is the host's to set if the host loaded it. */
    if (wanted == &cblas && !hosts && wanted->set_threads)
        wanted->set_threads(1);
    return true;
}

/* Threads that a library starts as it loads inherit the mask, and so take none of the signals. */
static void load(library *wanted) {
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    for (const char *const *file = wanted->files; *file && !load_file(wanted, *file);)
        file++;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

static void load_onednn(void) {
    load(&onednn);
}

static void load_cblas(void) {
    load(&cblas);
}

/* A matrix as the libraries take it. `leading` is 0 if they cannot. */
typedef struct operand {
    bool transposed;
    int leading;
} operand;

static operand operand_for(const matrix *x, int64_t rows, int64_t columns, jf_dtype dtype) {
    int64_t item = dtypes[dtype].size;
    bool transposed = x->column_step != item;
    int64_t lines = transposed ? columns : rows, length = transposed ? rows : columns;
    int64_t leading = lines == 1 ? length : (transposed ? x->column_step : x->row_step) / item;
    bool fits = (!transposed || x->row_step == item) && leading >= length && leading <= INT_MAX &&
                lines <= INT_MAX && (uintptr_t)x->data % dtypes[dtype_of_parts(dtype)].size == 0;
    return (operand){transposed, fits ? (int)leading : 0};
}

/* oneDNN has fast code only for x86's wider vectors, and knows nothing of our cap on them. A CBLAS
 * is never the default: at its best it is level, and one older than the processor is far slower. */
static bool suits_onednn(const product *whole) {
    return lesser(lesser(whole->rows, whole->columns), whole->depth) >= LARGE_SIDE &&
           isa_vector_bits(settings_isa()) > 128 && settings_isa() == cpu_isa();
}

jf_status library_for(const product *whole, const library **chosen) {
    matmul_policy policy = settings_matmul();
    library *wanted = policy == MATMUL_CBLAS ? &cblas : &onednn;
    *chosen = NULL;
    if (policy == MATMUL_TILED || (policy == MATMUL_AUTO && !suits_onednn(whole)) ||
        !wanted->symbols[whole->dtype] || whole->rows == 1 || whole->columns == 1)
        return JF_OK;
    pthread_once(&wanted->sought, wanted == &cblas ? load_cblas : load_onednn);
    if (!wanted->gemms[whole->dtype] && policy != MATMUL_AUTO)
        return fail(JF_ERROR_VALUE,
                    "matmul: JITFUSE_MATMUL is %s, but no such library (%s, for one) can be loaded",
                    wanted->name, wanted->files[0]);
    if (wanted->gemms[whole->dtype] && whole->c_step / dtypes[whole->dtype].size <= INT_MAX &&
        operand_for(&whole->a, whole->rows, whole->depth, whole->dtype).leading &&
        operand_for(&whole->b, whole->depth, whole->columns, whole->dtype).leading)
        *chosen = wanted;
    return JF_OK;
}

bool library_is_threaded(const library *chosen) {
    return chosen == &cblas && cblas.get_threads && cblas.get_threads() > 1;
}

/* OpenMP's count is the calling thread's own, and that may be one of the host's. */
static bool call_onednn(const product *p, operand a, operand b, int c_leading) {
    int threads = onednn.get_threads && onednn.set_threads ? onednn.get_threads() : 1;
    if (threads > 1)
        onednn.set_threads(1);
    int status = ((onednn_gemm *)onednn.gemms[JF_FLOAT32])(
        a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', p->rows, p->columns, p->depth, 1,
        p->a.data, a.leading, p->b.data, b.leading, p->adds, p->c, c_leading);
    if (threads > 1)
        onednn.set_threads(threads);
    return status == 0;
}

static void call_cblas(const product *p, operand a, operand b, int c_leading) {
#define CALL(type, one, kept)                                                                      \
    ((type *)cblas.gemms[p->dtype])(                                                               \
        CBLAS_ROW_MAJOR, a.transposed ? CBLAS_TRANSPOSED : CBLAS_PLAIN,                            \
        b.transposed ? CBLAS_TRANSPOSED : CBLAS_PLAIN, (int)p->rows, (int)p->columns,              \
        (int)p->depth, one, p->a.data, a.leading, p->b.data, b.leading, kept, p->c, c_leading)
    const float float_one[2] = {1, 0}, float_kept[2] = {p->adds, 0};
    const double double_one[2] = {1, 0}, double_kept[2] = {p->adds, 0};
    if (p->dtype == JF_FLOAT32)
        CALL(cblas_float_gemm, 1, p->adds);
    else if (p->dtype == JF_FLOAT64)
        CALL(cblas_double_gemm, 1, p->adds);
    else if (p->dtype == JF_COMPLEX64)
        CALL(cblas_complex_gemm, float_one, float_kept);
    else
        CALL(cblas_complex_gemm, double_one, double_kept);
#undef CALL
}

bool library_multiply(const library *chosen, const product *part) {
    operand a = operand_for(&part->a, part->rows, part->depth, part->dtype);
    operand b = operand_for(&part->b, part->depth, part->columns, part->dtype);
    int c_leading = (int)(part->c_step / dtypes[part->dtype].size);
    if (chosen == &cblas)
        call_cblas(part, a, b, c_leading);
    else if (!call_onednn(part, a, b, c_leading))
        return false;
    atomic_fetch_add_explicit(&products, 1, memory_order_relaxed);
    return true;
}

uint64_t library_products(void) {
    return products;
}
