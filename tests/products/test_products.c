/* Products on each path, over memory that ends where its elements do. */
#include <sys/wait.h>
#include <unistd.h>

#include "core/support.h"
#include "products/product.h"
#include "runtime/settings.h"

static bool libraries_hidden;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
void *__real_dlopen(const char *file, int mode);
void *__wrap_dlopen(const char *file, int mode);

void *__wrap_dlopen(const char *file, int mode) {
    return libraries_hidden ? NULL : __real_dlopen(file, mode);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Small whole numbers, `skew` bytes into a block of just their size. */
static jf_var random_matrix(int64_t rows, int64_t columns, jf_dtype dtype, bool by_columns,
                            size_t skew) {
    jf_var parts[2];
    for (int k = 0; k < 2; k++)
        parts[k] = jf_random_integers((jf_random_key){random_below(1000), 0}, jf_int(-3), jf_int(3),
                                      JF_INT32, JF_LIST(rows, columns));
    jf_var values = dtype >= JF_COMPLEX64
                        ? jf_add(parts[0], jf_multiply(parts[1], jf_complex(0, 1)))
                        : parts[0];
    size_t bytes = rows * columns * jf_dtype_size(dtype);
    char *block = allocate(skew + bytes - 1);
    CHECK(jf_read(jf_astype(values, dtype), block + skew, bytes) == JF_OK);
    const int64_t strides[] = {1, rows};
    return jf_borrow(block + skew, dtype, JF_LIST(rows, columns), by_columns ? strides : NULL, free,
                     block);
}

/* Gives whether a library computed it. */
static bool check_product(int64_t rows, int64_t depth, int64_t columns, jf_dtype dtype, int layout,
                          size_t skew) {
    jf_scope scope = jf_scope_begin();
    jf_var a = random_matrix(rows, depth, dtype, layout & 1, skew);
    jf_var b = random_matrix(depth, columns, dtype, layout & 2, skew);
    uint64_t before = library_products();
    jf_var want = jf_sum(jf_multiply(jf_expand_dims(a, 2), b), JF_LIST(1), false);
    CHECK_ELEMENTS(jf_all(jf_equal(jf_matmul(a, b), want), JF_ALL_AXES, false), bool, true);
    jf_scope_end(scope);
    return library_products() > before;
}

static const jf_dtype kernel_dtypes[] = {JF_FLOAT32,    JF_FLOAT64, JF_COMPLEX64,
                                         JF_COMPLEX128, JF_INT32,   JF_INT64};

static void every_tile_and_edge(void) {
    static const char *const isas[] = {"baseline", "avx2", "avx512"};
    set_option("matmul", "tiled");
    set_option("threads", "3");
    for (int isa = 0; isa < COUNT(isas); isa++) {
        set_option("isa", isas[isa]);
        for (int d = 0; d < COUNT(kernel_dtypes); d++) {
            for (int columns = 1; columns < 70; columns += 1 + columns / 17)
                for (int rows = 1; rows < 8; rows++)
                    CHECK(!check_product(rows, 2 + random_below(40), columns, kernel_dtypes[d],
                                         (int)random_below(4), random_below(2)));
            for (int layout = 0; layout < 4; layout++) {
                CHECK(!check_product(53, 401, 71, kernel_dtypes[d], layout, 0));
                CHECK(!check_product(1 + layout % 2, 8201, 5, kernel_dtypes[d], layout, 1));
            }
        }
    }
}

static void libraries_take_what_they_can(void) {
    for (int layout = 0; layout < 4; layout++) {
        for (int d = 0; d < COUNT(kernel_dtypes); d++) {
            jf_dtype dtype = kernel_dtypes[d];
            set_option("matmul", "onednn");
            CHECK(check_product(53, 401, 71, dtype, layout, 0) == (dtype == JF_FLOAT32));
            set_option("matmul", "cblas");
            CHECK(check_product(53, 401, 71, dtype, layout, 0) == (dtype >= JF_FLOAT32));
            CHECK(!check_product(5, 6, 7, dtype, layout, 1));
            set_option("matmul", "auto");
            CHECK(!check_product(5, 6, 7, dtype, layout, 0));
        }
    }
}

static bool has_library_by_default(jf_dtype dtype) {
    const int64_t side = 4096, item = (int64_t)jf_dtype_size(dtype);
    const matrix dense = {NULL, side * item, item};
    const library *chosen;
    set_option("matmul", NULL);
    CHECK(library_for(&(product){dtype, side, side, side, dense, dense, NULL, 0, false}, &chosen) ==
          JF_OK);
    return chosen;
}

static void onednn_is_the_default_for_large_float32(void) {
    CHECK(has_library_by_default(JF_FLOAT32) == (isa_vector_bits(settings_isa()) > 128));
    CHECK(!has_library_by_default(JF_FLOAT64));
    set_option("isa", "baseline");
    CHECK(!has_library_by_default(JF_FLOAT32));
    set_option("isa", NULL);
}

/* In a child, since a library is sought only once. */
static void a_missing_library_fails_only_if_asked_for(void) {
    pid_t child = fork();
    if (child == 0) {
        libraries_hidden = true;
        CHECK(!has_library_by_default(JF_FLOAT32));
        jf_var x = jf_ones(JF_FLOAT32, JF_LIST(2, 2)), square = jf_matmul(x, x);
        set_option("matmul", "cblas");
        CHECK(jf_eval(1, &square) == JF_ERROR_VALUE);
        CHECK_CONTAINS(jf_last_error(), "JITFUSE_MATMUL is cblas");
        set_option("matmul", NULL);
        CHECK_ELEMENTS(square, float, 2, 2, 2, 2);
        _exit(checks_failed != 0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void a_product_survives_the_memory_limit(void) {
    jf_var x = evaluated(jf_ones(JF_FLOAT64, JF_LIST(20, 300)));
    jf_var square = jf_matmul(x, jf_permute_dims(x, JF_ALL_AXES));
    set_option("memory_limit", "60K");
    CHECK(jf_eval(1, &square) == JF_ERROR_MEMORY);
    set_option("memory_limit", NULL);
    CHECK_ELEMENTS(jf_min(square, JF_ALL_AXES, false), double, 300);
}

static void tensors(void) {
    jf_var m = jf_reshape(INTEGERS(1, 2, 3, 4), JF_LIST(2, 2)), v = INTEGERS(1, -1);
    jf_var stack = jf_reshape(count_up(8, JF_INT64), JF_LIST(2, 2, 2));
    CHECK_INTEGERS(jf_matmul(stack, stack), 2, 3, 6, 11, 46, 55, 66, 79);
    CHECK_INTEGERS(jf_einsum("ij,jk->ki", 2, (jf_var[]){m, m}), 7, 15, 10, 22);
    CHECK_INTEGERS(jf_einsum("...ii", 1, &stack), 3, 11);
    CHECK_INTEGERS(jf_einsum("i,ij,j,", 4, (jf_var[]){v, m, INTEGERS(1, 2), jf_int(3)}), -18);
    CHECK_INTEGERS(jf_tensordot(stack, m, JF_LIST(0, -1), (int64_t[]){1, 0}), 31, 51);
    CHECK_INTEGERS(jf_tensordot(v, v, 0, NULL, NULL), 1, -1, -1, 1);
    CHECK_INTEGERS(jf_vecdot(m, v, 0), -2, -2);
    CHECK_INTEGERS(jf_dot(v, stack), -2, -2, -2, -2);
    CHECK_ELEMENTS(jf_dot(jf_real(2), ARRAY(float, JF_FLOAT32, 1, 2)), float, 2, 4);
    CHECK_ELEMENTS(jf_outer(jf_int(2), ARRAY(int8_t, JF_INT8, 1, 2)), int8_t, 2, 4);

    CHECK_REFUSED(jf_matmul(m, jf_int(2)), JF_ERROR_VALUE, "matmul: ");
    CHECK_REFUSED(jf_matmul(m, JF_ABSENT), JF_ERROR_HANDLE, "");
    CHECK_REFUSED(jf_dot(JF_ABSENT, m), JF_ERROR_HANDLE, "");
    CHECK_REFUSED(jf_outer(jf_vecdot(m, v, 1), m), JF_ERROR_AXIS, "vecdot: ");
    CHECK_REFUSED(jf_tensordot(m, m, 1, NULL, NULL), JF_ERROR_VALUE, "tensordot: ");
    CHECK_REFUSED(jf_tensordot(m, m, -1, NULL, NULL), JF_ERROR_VALUE, "tensordot: ");
    CHECK_REFUSED(jf_einsum(NULL, 1, &m), JF_ERROR_VALUE, "einsum: ");
    CHECK_REFUSED(jf_einsum("i", 1, NULL), JF_ERROR_VALUE, "einsum: ");
    CHECK_REFUSED(jf_einsum("ij->k", 1, &m), JF_ERROR_VALUE, "'k'");
    CHECK_REFUSED(jf_einsum("i,", 2, (jf_var[]){jf_astype(v, JF_INT8), jf_int(300)}),
                  JF_ERROR_OVERFLOW, "einsum: ");
}

int main(void) {
    set_option("tier", "tcc");
    RUN_SCOPED(a_missing_library_fails_only_if_asked_for);
    RUN_SCOPED(onednn_is_the_default_for_large_float32);
    RUN_SCOPED(every_tile_and_edge);
    RUN_SCOPED(libraries_take_what_they_can);
    RUN_SCOPED(a_product_survives_the_memory_limit);
    RUN_SCOPED(tensors);
    return finish();
}
