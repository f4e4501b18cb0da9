/* Safetensors files, from C. */
#include <errno.h>
#include <unistd.h>

#include "core/support.h"

static char path[4096];

static jf_weights sample(void) {
    static const char *const names[] = {"bytes", "é\"\n", "none"}, *const keys[] = {"step"},
                             *const values[] = {"12"};
    static jf_var arrays[3];
    arrays[0] = ARRAY(int8_t, JF_INT8, 1, 2, 3);
    arrays[1] = jf_permute_dims(jf_reshape(count_up(6, JF_INT64), JF_LIST(2, 3)), JF_ALL_AXES);
    arrays[2] = jf_zeros(JF_FLOAT32, JF_LIST(0, 2));
    return (jf_weights){sizeof(jf_weights), 3, names, arrays, 1, keys, values};
}

static void arrays_outlive_their_file_and_list(void) {
    for (int mapped = 0; mapped < 2; mapped++) {
        jf_weights saved = sample(), *loaded = NULL;
        CHECK(jf_save_safetensors(path, &saved) == JF_OK);
        CHECK(jf_load_safetensors(path, mapped, &loaded) == JF_OK);
        if (!loaded)
            return;
        CHECK(loaded->count == 3 && loaded->metadata_count == 1);
        CHECK_TEXT(loaded->names[1], saved.names[1]);
        CHECK_TEXT(loaded->metadata_values[0], "12");
        CHECK_ELEMENTS(loaded->arrays[0], int8_t, 1, 2, 3);
        CHECK(jf_extent(loaded->arrays[2], 1) == 2);
        jf_var kept = loaded->arrays[1];
        CHECK(jf_release(loaded->arrays[0]) == JF_OK && unlink(path) == 0);
        jf_free_weights(loaded);
        CHECK_INTEGERS(kept, 0, 3, 1, 4, 2, 5);
        CHECK((jf_assign(kept, jf_int(0)) == JF_OK) == !mapped);
    }
}

static void every_truncation_is_refused(void) {
    jf_weights saved = sample(), *loaded = &saved;
    CHECK(jf_save_safetensors(path, &saved) == JF_OK);
    FILE *file = fopen(path, "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
    CHECK(file && fclose(file) == 0 && size > 51);
    while (size--) {
        CHECK(truncate(path, size) == 0);
        CHECK(jf_load_safetensors(path, size % 2, &loaded) == JF_ERROR_VALUE && !loaded);
        CHECK_CONTAINS(jf_last_error(), size ? "is truncated" : "is empty");
    }
    CHECK(unlink(path) == 0);
}

static void running_out_of_memory_leaves_no_array(void) {
    const jf_var arrays[] = {count_up(8, JF_INT64), count_up(1 << 20, JF_INT64)};
    jf_weights saved = {sizeof saved, 2, (const char *[]){"a", "b"}, arrays, 0, NULL, NULL},
               *loaded;
    CHECK(jf_save_safetensors(path, &saved) == JF_OK);
    uint64_t before = statistics().bytes_live;
    set_option("memory_limit", "12M");
    CHECK(jf_load_safetensors(path, false, &loaded) == JF_ERROR_MEMORY);
    set_option("memory_limit", NULL);
    CHECK(statistics().bytes_live == before && unlink(path) == 0);
}

static void check_unsaved(const jf_weights *weights, const char *words) {
    CHECK(jf_save_safetensors(path, weights) != JF_OK && access(path, F_OK) != 0);
    CHECK_CONTAINS(jf_last_error(), words);
}

static void bad_arguments_are_refused(void) {
    jf_weights weights = sample(), *loaded;
    CHECK(jf_load_safetensors(path, false, &loaded) == JF_ERROR_FILE && errno == ENOENT);
    CHECK(jf_load_safetensors(NULL, false, &loaded) == JF_ERROR_VALUE);
    CHECK(jf_load_safetensors(path, false, NULL) == JF_ERROR_VALUE);
    jf_free_weights(NULL);
    check_unsaved(NULL, "NULL");
    check_unsaved(&(jf_weights){0}, "`size` is not set");
    check_unsaved(&(jf_weights){.size = sizeof weights, .count = 1}, "not a list");
    weights.names = (const char *[]){"a", "b", "a"};
    check_unsaved(&weights, "the name 'a' is repeated");
    weights.names = (const char *[]){"a", NULL, "\xe2"};
    check_unsaved(&weights, "name 1 is NULL");
    weights.names = (const char *[]){"a", "b", "\xe2"};
    check_unsaved(&weights, "name 2 is not UTF-8");
    weights.arrays = (jf_var[]){JF_ABSENT, JF_ABSENT, JF_ABSENT};
    check_unsaved(&weights, "handle");
}

int main(void) {
    const char *parent = getenv("TMPDIR");
    char directory[2048];
    snprintf(directory, sizeof directory, "%s/jitfuse-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(directory))
        return 1;
    snprintf(path, sizeof path, "%s/weights.safetensors", directory);
    RUN_SCOPED(arrays_outlive_their_file_and_list);
    RUN_SCOPED(every_truncation_is_refused);
    RUN_SCOPED(running_out_of_memory_leaves_no_array);
    RUN_SCOPED(bad_arguments_are_refused);
    CHECK(rmdir(directory) == 0);
    return finish() || checks_failed;
}
