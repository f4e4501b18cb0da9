/* device.h, on the device that the argument names. A key that starts with "test" is its own
 * template: the linker sends device_source here first. */
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "codegen/templates.h"
#include "core/support.h"
#include "device/state.h"

#define KERNEL(parameters) "test\n@require(gpu/dialect.jf)\n@include(gpu/kernel.jf, " parameters ")"
#define CHECK_OK(call)                                                                             \
    check_text((call) == JF_OK, __FILE__, __LINE__, error_message(), "no failure")
#define CHECK_FAILED(status, words)                                                                \
    (CHECK(error_status() == (status)), CHECK_CONTAINS(error_message(), words),                    \
     CHECK(strncmp(error_message(), device_name(gpu), strlen(device_name(gpu))) == 0))

static device_id gpu;

static const char *include(void *context, const char *name) {
    (void)context;
    return template_find(name);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
jf_status __real_device_source(device_kind kind, const char *key, char **source);
jf_status __wrap_device_source(device_kind kind, const char *key, char **source);

jf_status __wrap_device_source(device_kind kind, const char *key, char **source) {
    if (strncmp(key, "test\n", 5) != 0)
        return __real_device_source(kind, key, source);
    jfpp_definition dialect = {"DIALECT", device_name(device_with(kind, 0))};
    jfpp_request request = {.name = "test",
                            .text = key + 5,
                            .definitions = &dialect,
                            .definition_count = 1,
                            .include = include};
    jfpp_result result;
    jf_status status =
        jfpp_expand(&request, &result) ? JF_OK : fail(JF_ERROR_COMPILE, "%s", result.error);
    *source = result.text;
    result.text = NULL;
    jfpp_result_free(&result);
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static const char add_key[] = KERNEL(
    "THREADS=32, POINTERS=2, WORDS=2") "{"
                                       "GLOBAL i64 *out = POINTER(i64, 0), *in = POINTER(i64, 1);"
                                       "for (i64 i = grid_thread(); i < WORD(0); i += "
                                       "grid_threads())"
                                       "    out[i] = (in ? in[i] : i) + WORD(1);"
                                       "}";

static jf_status add(char *out, char *in, int64_t count, int64_t amount) {
    device_call call = {2, 32, 2, 2, (char *[]){out, in}, (int64_t[]){count, amount}};
    return device_launch(gpu, add_key, &call);
}

static int64_t word_at(const char *data, int64_t index) {
    int64_t word = -1;
    CHECK_OK(device_download(gpu, &word, data + 8 * index, 8));
    return word;
}

static void on_signal(int number) {
    (void)number;
}

/* Must be first, to see the libraries start. */
static void test_leaves_the_host_as_it_was(void) {
    struct sigaction before[NSIG] = {0}, after;
    signal(SIGFPE, on_signal);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    stack_t stack_before, stack_after;
    sigaltstack(NULL, &stack_before);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);

    char *data = device_take(gpu, 80);
    CHECK_OK(add(data, NULL, 10, 5));
    CHECK(word_at(data, 9) == 14);
    device_give(gpu, data);

    CHECK(fegetround() == FE_UPWARD && !fetestexcept(FE_ALL_EXCEPT));
    fesetround(FE_TONEAREST);
    for (int number = 1; number < NSIG; number++)
        CHECK(sigaction(number, NULL, &after) || after.sa_handler == before[number].sa_handler);
    sigaltstack(NULL, &stack_after);
    CHECK(stack_after.ss_sp == stack_before.ss_sp);
    signal(SIGFPE, SIG_DFL);
}

static void test_copies_of_every_length(void) {
    const size_t sizes[] = {0, 1, 255, 2 << 20, (2 << 20) + 1, (11 << 20) + 3};
    for (int k = 0; k < COUNT(sizes); k++) {
        size_t size = sizes[k];
        char *sent = allocate(size), *got = allocate(size);
        for (size_t i = 0; i < size; i++)
            sent[i] = (char)(i * 2654435761U >> 13);
        char *a = device_take(gpu, size + 3), *b = device_take(gpu, size + 1);
        CHECK_OK(device_upload(gpu, a + 3, sent, size));
        CHECK_OK(device_copy(gpu, b + 1, a + 3, size));
        CHECK_OK(device_zero(gpu, b + 1 + size / 3, size / 64));
        memset(sent + size / 3, 0, size / 64);
        CHECK_OK(device_download(gpu, got, b + 1, size));
        CHECK(memcmp(got, sent, size) == 0);
        device_give(gpu, a);
        device_give(gpu, b);
        free(sent);
        free(got);
    }
}

static void test_uploads_outlast_their_source(void) {
    enum {
        PIECES = 1200,
        WORDS = 1000
    };
    char *data = device_take(gpu, sizeof(int64_t[PIECES][WORDS]));
    for (int64_t piece = 0; piece < PIECES; piece++) {
        int64_t words[WORDS] = {piece};
        CHECK_OK(device_upload(gpu, data + piece * sizeof words, words, sizeof words));
    }
    for (int64_t piece = 0; piece < PIECES; piece += 7)
        CHECK(word_at(data, piece * WORDS) == piece);
    device_give(gpu, data);
}

static void test_the_dialect(void) {
    static const char key[] = KERNEL(
        "THREADS=64, POINTERS=3, WORDS=0") "{"
                                           "WARP_SCRATCH; SHARED_ARRAY(f32, tile, 256);"
                                           "int t = thread_number();"
                                           "store16_shared(tile + 4 * t, load16(POINTER(f32, 0) + "
                                           "4 * grid_thread()));"
                                           "block_barrier();"
                                           "PACK(f32) p; p.bits = load16_shared(tile + 4 * (63 - "
                                           "t));"
                                           "p.at[0] = shuffle_f32(p.at[0], lane_number() + 1);"
                                           "p.at[1] = (f32)(shuffle_i64(-((i64)t << 40), 3) >> 40);"
                                           "p.at[2] = p.at[2] * 2396747.f - p.at[2] * "
                                           "f32_from_bits(f32_bits(2396747.f));"
                                           "store16(POINTER(f32, 1) + 4 * grid_thread(), p.bits);"
                                           "atomic_add_u64(POINTER(u64, 2), 1UL << 33);"
                                           "atomic_max_u32(POINTER(u32, 2) + 2, grid_thread());"
                                           "}";
    float in[128][4], out[128][4];
    for (int i = 0; i < 512; i++)
        in[i / 4][i % 4] = (float)i;
    char *a = device_take(gpu, sizeof in), *b = device_take(gpu, sizeof in);
    char *counts = device_take(gpu, 16);
    CHECK_OK(device_upload(gpu, a, in, sizeof in));
    CHECK_OK(device_zero(gpu, counts, 16));
    CHECK_OK(device_launch(gpu, key, &(device_call){2, 64, 3, 0, (char *[]){a, b, counts}, NULL}));
    CHECK_OK(device_download(gpu, out, b, sizeof out));
    for (int i = 0; i < 128; i++) {
        CHECK(out[i][0] == in[((i & ~31) | ((i + 1) & 31)) ^ 63][0]);
        CHECK(out[i][1] == -(float)((i & 32) + 3));
        CHECK(out[i][2] == 0 && out[i][3] == in[i ^ 63][3]);
    }
    CHECK(word_at(counts, 0) == (int64_t)128 << 33 && word_at(counts, 1) == 127);
    device_give(gpu, a);
    device_give(gpu, b);
    device_give(gpu, counts);
}

/* On both sides of each dialect's limit on parameters. */
static void test_long_calls(void) {
    const int shapes[][2] = {{2, 124}, {2, 125}, {80, 432}, {MAX_POINTERS, 386}};
    char *data = device_take(gpu, sizeof(int64_t[MAX_POINTERS])), *pointers[MAX_POINTERS];
    int64_t words[432];
    for (int i = 0; i < COUNT(words); i++)
        words[i] = 1000 + i;
    for (int64_t i = 0; i < MAX_POINTERS; i++)
        pointers[i] = data + 8 * i;
    for (int k = 0; k < COUNT(shapes); k++) {
        int pointer_count = shapes[k][0], word_count = shapes[k][1];
        char key[256];
        snprintf(key, sizeof key,
                 KERNEL("THREADS=32, POINTERS=%d, WORDS=%d") "{ if (thread_number() == 1)"
                                                             "*POINTER(i64, %d) = WORD(0) * "
                                                             "WORD(%d + thread_number()); }",
                 pointer_count, word_count, pointer_count - 1, word_count - 2);
        device_call call = {1, 32, pointer_count, word_count, pointers, words};
        CHECK_OK(device_launch(gpu, key, &call));
        CHECK(word_at(data, pointer_count - 1) == words[0] * words[word_count - 1]);
    }
    device_give(gpu, data);
}

static void test_the_pool_reuses_and_keeps_its_limit(void) {
    devices_trim();
    set_option("device_memory_limit", "1M");
    char *a = device_take(gpu, 600 << 10);
    CHECK(a && statistics().device_bytes_live == 640 << 10);
    CHECK(!device_take(gpu, 500 << 10));
    CHECK_FAILED(JF_ERROR_MEMORY, "JITFUSE_DEVICE_MEMORY_LIMIT is 1048576");
    char *rest = device_take(gpu, 384 << 10);
    CHECK(rest != NULL);
    device_give(gpu, a);
    CHECK(device_take(gpu, 601 << 10) == a);
    device_give(gpu, a);
    device_give(gpu, rest);
    char *all = device_take(gpu, 1 << 20);
    CHECK(all != NULL);
    device_give(gpu, all);

    set_option("device_memory_limit", NULL);
    CHECK(!device_take(gpu, SIZE_MAX) && !device_take(gpu, (size_t)1 << 50));
    CHECK_FAILED(JF_ERROR_MEMORY, device_open(gpu)->name);
    char *many[1000];
    for (int i = 0; i < COUNT(many); i++)
        CHECK((many[i] = device_take(gpu, i)) && (uintptr_t)many[i] % DEVICE_ALIGNMENT == 0);
    for (int i = 0; i < COUNT(many); i++)
        device_give(gpu, many[i]);
}

static void test_failures_name_their_cause(void) {
    CHECK(device_prepare(gpu, KERNEL("THREADS=32, POINTERS=1, WORDS=0") "{ unheard_of; }"));
    CHECK_FAILED(JF_ERROR_COMPILE, "unheard_of");
    CHECK(device_prepare(gpu, "gpu template\nabsent.jf\n"));
    CHECK_FAILED(JF_ERROR_COMPILE, "no template absent.jf");
    CHECK(device_launch(gpu, add_key, &(device_call){.blocks = (int64_t)1 << 31}));
    CHECK_FAILED(JF_ERROR_VALUE, "blocks");
    CHECK(!device_open(device_with(device_kind_of(gpu), DEVICES_PER_KIND - 1)));
    CHECK_FAILED(JF_ERROR_DEVICE, ":63: there is no such device");
}

static void test_a_templates_key_keeps_its_definitions(void) {
    const jfpp_definition definitions[] = {{"THREADS", "32 *\n\t(1 == 1)\n* 3\n"},
                                           {"POINTERS", "1"},
                                           {"IS_CUDA", "1"},
                                           {"WORDS", "7"}};
    char *key = template_key("gpu/kernel.jf", definitions, COUNT(definitions)), *source = NULL;
    CHECK_OK(device_source(DEVICE_CUDA, key, &source));
    CHECK_CONTAINS(source, "BLOCK_THREADS 96");
    CHECK_CONTAINS(source, "words[7]");
    free(source);
    free(key);
}

static void *count_up_on_device(void *result) {
    char *data = device_take(gpu, 800);
    add(data, NULL, 100, 0);
    for (int i = 0; i < 150; i++)
        add(data, data, 100, 1);
    device_download(gpu, result, data + 792, 8);
    device_give(gpu, data);
    return NULL;
}

static void test_threads_share_one_compile(void) {
    devices_close();
    uint64_t before = statistics().compiles;
    pthread_t threads[8];
    int64_t results[COUNT(threads)] = {0};
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    for (int i = 0; i < COUNT(threads); i++)
        pthread_create(&threads[i], &small, count_up_on_device, &results[i]);
    for (int i = 0; i < COUNT(threads); i++) {
        pthread_join(threads[i], NULL);
        CHECK(results[i] == 249);
    }
    pthread_attr_destroy(&small);
    CHECK(statistics().compiles == before + 1);
}

static void run_afresh(uint64_t compiles, uint64_t disk_hits) {
    jf_wait_compiles();
    devices_close();
    jf_statistics before = statistics();
    int64_t result = 0;
    count_up_on_device(&result);
    CHECK(result == 249);
    CHECK(statistics().compiles == before.compiles + compiles);
    CHECK(statistics().disk_hits == before.disk_hits + disk_hits);
}

static void test_the_cache_on_disk(void) {
    char directory[] = "device-cache-XXXXXX", file[64];
    CHECK(mkdtemp(directory));
    set_option("cache", directory);
    run_afresh(1, 0);
    run_afresh(0, 1);

    disk_address address;
    open_device *locked = device_lock(gpu);
    CHECK_OK(device_unlock(locked, device_address(locked, add_key, &address)));
    disk_write *writes = NULL;
    disk_add_row(&writes, &address, add_key, "", (object_code){(char[64]){"no binary"}, 64});
    jf_wait_compiles();
    disk_submit(writes);
    run_afresh(1, 0);
    run_afresh(0, 1);

    jf_wait_compiles();
    set_option("cache", "off");
    snprintf(file, sizeof file, "%s/" STORE_FILE_NAME, directory);
    CHECK(unlink(file) == 0);
    rmdir(directory);
}

static void test_a_child_of_fork_is_refused(void) {
    char *data = device_take(gpu, 80);
    pid_t child = fork();
    if (child == 0) {
        checks_failed = 0;
        CHECK(add(data, NULL, 10, 0) == JF_ERROR_DEVICE);
        CHECK_FAILED(JF_ERROR_DEVICE, "child of fork");
        CHECK(device_count(device_kind_of(gpu)) == 0);
        device_give(gpu, data);
        devices_trim();
        devices_close();
        CHECK_INTEGERS(jf_add(INTEGERS(1, 2), jf_int(1)), 2, 3);
        _exit(checks_failed != 0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK_OK(add(data, NULL, 10, 0));
    CHECK(word_at(data, 3) == 3);
    device_give(gpu, data);
}

static void test_a_timer_covers_its_work(void) {
    char *data = device_take(gpu, 8000);
    device_timer *timer = device_start_timer(gpu);
    CHECK_OK(add(data, NULL, 1000, 0));
    CHECK(device_stop_timer(gpu, timer) > 0);
    CHECK(device_stop_timer(gpu, NULL) == 0);
    device_give(gpu, data);
}

static void test_streaming(void) {
    enum {
        SIDE = 256
    };
    jf_scope scope = jf_scope_begin();
    set_option("device_memory_limit", "64K");
    jf_var x = evaluated(count_up((int64_t)SIDE * SIDE, JF_INT64));
    jf_var ones = evaluated(jf_ones(JF_INT64, JF_LIST(SIDE, SIDE)));
    jf_var results[] = {
        jf_sum(jf_matmul(jf_reshape(x, JF_LIST(SIDE, SIDE)), ones), JF_ALL_AXES, false),
        jf_argmax(x, JF_ALL_AXES, false)};
    CHECK(jf_stream(-1, results, device_name(gpu)) == JF_ERROR_VALUE);
    CHECK(jf_stream(1, NULL, device_name(gpu)) == JF_ERROR_VALUE);
    CHECK(jf_stream(2, results, NULL) == JF_ERROR_VALUE);
    CHECK_OK(jf_stream(2, results, device_name(gpu)));
    CHECK(statistics().device_tiles > 0 && statistics().host_tiles > 0);
    CHECK_INTEGERS(results[0], (int64_t)SIDE * 65535 * 32768);
    CHECK_INTEGERS(results[1], 65535);
    set_option("device_memory_limit", NULL);
    CHECK_OK(jf_scope_end(scope));
}

static int loaded_count;

static jf_status compile_nothing(void *context, const char *source, object_code *binary) {
    (void)context, (void)source, (void)binary;
    return JF_OK;
}

static jf_status count_load(void *context, object_code binary, void **module) {
    (void)context, (void)binary, (void)module;
    loaded_count++;
    return JF_OK;
}

static void count_drop(void *context, void *module) {
    (void)context, (void)module;
    loaded_count--;
}

static void test_the_least_recently_used_kernels_go(void) {
    static driver counting;
    devices_close();
    open_device *locked = device_lock(gpu);
    counting = *locked->calls;
    counting.compile = compile_nothing;
    counting.load = count_load;
    counting.drop_module = count_drop;
    locked->calls = &counting;
    device_unlock(locked, JF_OK);

    uint64_t before = statistics().compiles;
    for (int k = 0; k < MAX_LOADED_KERNELS + 10; k++) {
        char key[32];
        snprintf(key, sizeof key, "test\n%d", k);
        CHECK_OK(device_prepare(gpu, key));
        CHECK_OK(device_prepare(gpu, "test\n0"));
    }
    CHECK(loaded_count == MAX_LOADED_KERNELS);
    CHECK(statistics().compiles == before + MAX_LOADED_KERNELS + 10);
    devices_close();
    CHECK(loaded_count == 0);
}

/* It would take years. */
static int exit_with_work_queued(void) {
    static const char key[] =
        KERNEL("THREADS=32, POINTERS=1, WORDS=1") "{"
                                                  "for (i64 i = 0; i < WORD(0); i++) "
                                                  "atomic_add_u32(POINTER(u32, 0), 1); }";
    jf_release(INTEGERS(1)); /* as in any program that has work to queue */
    char *data = device_take(gpu, 4);
    CHECK_OK(device_launch(gpu, key, &(device_call){1, 32, 1, 1, &data, &(int64_t){1}}));
    CHECK_OK(device_launch(gpu, key, &(device_call){1, 32, 1, 1, &data, &(int64_t){INT64_MAX}}));
    return checks_failed;
}

int main(int count, char **arguments) {
    if (count < 2 || !device_parse(arguments[1], &gpu))
        return 2;
    if (count > 2)
        return exit_with_work_queued();
    RUN(test_leaves_the_host_as_it_was);
    RUN(test_copies_of_every_length);
    RUN(test_uploads_outlast_their_source);
    RUN(test_the_dialect);
    RUN(test_long_calls);
    RUN(test_the_pool_reuses_and_keeps_its_limit);
    RUN(test_failures_name_their_cause);
    RUN(test_a_templates_key_keeps_its_definitions);
    RUN(test_a_timer_covers_its_work);
    RUN(test_streaming);
    RUN(test_a_child_of_fork_is_refused);
    RUN(test_threads_share_one_compile);
    RUN(test_the_cache_on_disk);
    RUN(test_the_least_recently_used_kernels_go);
    CHECK(statistics().device_bytes_live == 0);
    devices_close();
    return finish() || checks_failed;
}
