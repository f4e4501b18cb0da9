#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/support.h"
#include "exchange/dlpack.h"
#include "exchange/npy.h"

static int deletions;

static void count_deletion(DLManagedTensorVersioned *tensor) {
    (void)tensor;
    deletions++;
}

static DLManagedTensorVersioned sample_tensor(void) {
    static int64_t data[] = {0, 1, 2, 3, 4, 5}, shape[] = {2, 2};
    return (DLManagedTensorVersioned){
        .version = {1, 9},
        .deleter = count_deletion,
        .dl_tensor = {data, {kDLCPU, 0}, 2, {kDLInt, 64, 1}, shape, NULL, 2 * sizeof *data}};
}

static void test_importing(void) {
    DLManagedTensorVersioned tensor = sample_tensor();
    jf_var x = jf_from_dlpack(&tensor), pending = jf_negative(x);
    CHECK_INTEGERS(x, 2, 3, 4, 5);
    CHECK(jf_release(x) == JF_OK && deletions == 0);
    CHECK_INTEGERS(pending, -2, -3, -4, -5);
    CHECK(deletions == 1);

    tensor.dl_tensor.strides = (int64_t[]){-2, 3};
    tensor.deleter = NULL;
    CHECK_INTEGERS(x = jf_from_dlpack(&tensor), 2, 5, 0, 3);
    jf_release(x);
    tensor.dl_tensor.data = NULL;
    tensor.dl_tensor.shape = (int64_t[]){0, 2};
    CHECK(jf_size(x = evaluated(jf_from_dlpack(&tensor))) == 0);
    jf_release(x);
}

#define CHECK_SPOILED(change, status, words)                                                       \
    (tensor = sample_tensor(), (change), CHECK_REFUSED(jf_from_dlpack(&tensor), status, words))

static void test_refused_tensors(void) {
    DLManagedTensorVersioned tensor;
    DLTensor *inner = &tensor.dl_tensor;
    deletions = 0;
    CHECK_SPOILED(tensor.version.major = 2, JF_ERROR_VALUE, "DLPack 2.9");
    CHECK_SPOILED(inner->device.device_type = 7, JF_ERROR_VALUE, "device of type 7");
    CHECK_SPOILED(inner->dtype.lanes = 4, JF_ERROR_TYPE, "4 lanes");
    CHECK_SPOILED(inner->dtype.bits = 4, JF_ERROR_TYPE, "code 0 with 4 bits");
    CHECK_SPOILED(inner->ndim = 65, JF_ERROR_VALUE, "from_dlpack: an array has");
    CHECK_SPOILED(inner->shape = NULL, JF_ERROR_VALUE, "shape is NULL");
    CHECK_SPOILED(inner->data = NULL, JF_ERROR_VALUE, "data is NULL");
    CHECK_SPOILED(inner->strides = ((int64_t[]){INT64_MIN, 1}), JF_ERROR_VALUE, "too large");
    CHECK_REFUSED(jf_from_dlpack(NULL), JF_ERROR_VALUE, "NULL");
    CHECK(deletions == 0);
}

static void test_exporting(void) {
    for (int copy = 0; copy < 2; copy++) {
        DLManagedTensorVersioned *tensor;
        jf_scope scope = jf_scope_begin();
        jf_var x = INTEGERS(1, 2, 3), reversed = jf_slice(x, 0, JF_NONE, JF_NONE, -2);
        CHECK(jf_to_dlpack(reversed, copy, &tensor) == JF_OK);
        CHECK(jf_assign(x, jf_int(0)) == JF_OK && jf_eval(1, &x) == JF_OK);
        jf_scope_end(scope);
        CHECK(tensor->flags ==
              (copy ? DLPACK_FLAG_BITMASK_IS_COPIED : DLPACK_FLAG_BITMASK_READ_ONLY));
        CHECK(tensor->dl_tensor.strides[0] == (copy ? 1 : -2));
        CHECK_INTEGERS(jf_from_dlpack(tensor), 3, 1);

        CHECK(jf_to_dlpack(jf_zeros(JF_BFLOAT16, JF_LIST(0, 2)), copy, &tensor) == JF_OK);
        CHECK(!tensor->dl_tensor.data && tensor->dl_tensor.dtype.code == kDLBfloat);
        tensor->deleter(tensor);
        CHECK(jf_to_dlpack(jf_int(5), copy, &tensor) == JF_OK);
        CHECK_INTEGERS(jf_from_dlpack(tensor), 5);

        set_option("memory_limit", "1000000");
        CHECK(jf_to_dlpack(count_up(1 << 20, JF_INT64), copy, &tensor) == JF_ERROR_MEMORY &&
              !tensor);
        set_option("memory_limit", NULL);
        CHECK(jf_to_dlpack(x, copy, &tensor) == JF_ERROR_HANDLE);
        CHECK(jf_to_dlpack(jf_int(5), copy, NULL) == JF_ERROR_VALUE);
    }
}

static void test_round_trips(void) {
    for (int mapped = 0; mapped < 2; mapped++) {
        jf_var matrix = jf_reshape(INTEGERS(0, 1, 2, 3, 4, 5), JF_LIST(2, 3));
        CHECK(jf_save("a", jf_permute_dims(matrix, JF_ALL_AXES)) == JF_OK);
        jf_var transposed = jf_load("a", mapped);
        CHECK(jf_save("a", jf_slice(transposed, 0, JF_NONE, JF_NONE, -2)) == JF_OK);
        CHECK_INTEGERS(transposed, 0, 3, 1, 4, 2, 5);
        CHECK_INTEGERS(jf_load("a", mapped), 2, 5, 0, 3);
        CHECK((jf_assign(transposed, jf_int(1)) == JF_OK) == !mapped);
        CHECK(jf_save("a", jf_complex(1, 2)) == JF_OK);
        CHECK_ELEMENTS(jf_load("a", mapped), double, 1, 2);
        CHECK(jf_save("a", jf_zeros(JF_COMPLEX64, JF_LIST(3, 0))) == JF_OK);
        CHECK(jf_extent(evaluated(jf_load("a", mapped)), 0) == 3);
    }
    CHECK(unlink("a") == 0);
}

static void test_a_file_without_a_name(void) {
    char path[32];
    int descriptor = memfd_create("nameless", 0);
    snprintf(path, sizeof path, "/dev/fd/%d", descriptor);
    CHECK(jf_save(path, INTEGERS(4, 2)) == JF_OK);
    CHECK_INTEGERS(jf_load(path, false), 4, 2);
    close(descriptor);
}

/* The default action of SIGXFSZ and of SIGPIPE would end this program. */
static void test_failed_saves(void) {
    jf_var large = evaluated(count_up(1 << 16, JF_INT64));
    CHECK(jf_save("a", INTEGERS(7)) == JF_OK);
    struct rlimit before;
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max}) == 0);
    bool refused = jf_save("a", large) == JF_ERROR_FILE && errno == EFBIG;
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0 && refused);
    CHECK_CONTAINS(jf_last_error(), "save: cannot write 'a': ");
    CHECK(jf_save("a", jf_ones(JF_BFLOAT16, 0, NULL)) == JF_ERROR_TYPE);
    CHECK(jf_save("a", JF_ABSENT) == JF_ERROR_HANDLE);
    CHECK(jf_save("a", jf_zeros(JF_BOOL, JF_LIST(-1))) == JF_ERROR_VALUE);
    CHECK_INTEGERS(jf_load("a", false), 7);

    int ends[2];
    char path[5000] = {0};
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[1]);
    CHECK(jf_save(path, large) == JF_ERROR_FILE && errno == EPIPE);
    close(ends[1]);
    memset(path, 'x', sizeof path - 1);
    CHECK(jf_save(path, large) == JF_ERROR_FILE && errno == ENAMETOOLONG);
    CHECK(jf_save("", large) == JF_ERROR_FILE && errno == ENOENT);
    CHECK(jf_save(NULL, large) == JF_ERROR_VALUE);
    CHECK(unlink("a") == 0);
}

static void test_failed_loads(void) {
    jf_var missing = jf_load("a", false);
    CHECK(errno == ENOENT);
    CHECK_REFUSED(missing, JF_ERROR_FILE, "load: cannot open 'a': ");
    CHECK_REFUSED(jf_load(".", true), JF_ERROR_FILE, "not a regular file");
    CHECK_REFUSED(jf_load(NULL, true), JF_ERROR_VALUE, "NULL");
    CHECK(jf_save("a", count_up(1 << 18, JF_INT64)) == JF_OK);
    set_option("memory_limit", "1000000");
    CHECK_REFUSED(jf_load("a", false), JF_ERROR_MEMORY, "MEMORY_LIMIT");
    CHECK(jf_size(jf_load("a", true)) == 1 << 18);
    set_option("memory_limit", NULL);
    CHECK(unlink("a") == 0);
}

/* Each copy has just the file's size, so that a sanitizer sees a read beyond it. */
static void test_damaged_headers(void) {
    static const char tokens[] = "{}()[],:'\"019 Lu<>TF\n";
    char intact[NPY_LONGEST_WRITTEN] = {0};
    size_t whole = npy_format(&(npy_header){JF_INT16, .rank = 2, .shape = {3, 5}}, intact) + 30;
    int accepted = 0, rounds = 20000;
    for (int round = 0; round < rounds; round++) {
        size_t size = round % 4 ? whole : (size_t)random_below((int64_t)whole) + 1;
        char *file = memcpy(allocate(size - 1), intact, size);
        for (int64_t count = random_below(3); count >= 0; count--)
            file[random_below((int64_t)size)] =
                (char)(round % 2 ? random_below(256) : tokens[random_below(sizeof tokens)]);
        npy_header header;
        if (npy_parse("a", file, size, &header) == JF_OK)
            CHECK(++accepted && header.offset + header.bytes <= size);
        else
            CHECK_CONTAINS(jf_last_error(), "load: 'a' ");
        free(file);
    }
    CHECK(accepted > 0 && accepted < rounds / 2);
}

static void test_the_longest_header(void) {
    static char text[NPY_LONGEST_READ];
    npy_header header = {JF_COMPLEX128, .rank = JF_MAX_DIMS}, parsed;
    for (int axis = 0; axis < JF_MAX_DIMS; axis++)
        header.shape[axis] = INT64_MAX;
    size_t size = npy_format(&header, text);
    CHECK(size <= NPY_LONGEST_WRITTEN && npy_parse("a", text, size, &parsed) == JF_ERROR_VALUE);
    CHECK_CONTAINS(jf_last_error(), "too large");
}

int main(void) {
    char directory[] = "exchange-XXXXXX";
    if (!mkdtemp(directory) || chdir(directory) != 0)
        return 1;
    RUN_SCOPED(test_importing);
    RUN_SCOPED(test_refused_tensors);
    RUN_SCOPED(test_exporting);
    RUN_SCOPED(test_round_trips);
    RUN_SCOPED(test_a_file_without_a_name);
    RUN_SCOPED(test_failed_saves);
    RUN_SCOPED(test_failed_loads);
    RUN(test_damaged_headers);
    RUN(test_the_longest_header);

    /* Only an empty directory can be removed, so no save left a file behind. */
    return finish() || chdir("..") != 0 || rmdir(directory) != 0;
}
