/* Every way to move arrays of structs gives the same result, for each number of fields and tail.
 *
 * usage: test_structs DEVICE FIELD_STEP TAIL_STEP, where steps of 1 leave no case out. */
#include "core/support.h"
#include "device/fused/pass.h"

enum {
    MOST_STRUCTS = 2 * MAX_BLOCK_THREADS + WARP
};

static const char *device;
static int field_step, tail_step;

/* Field k becomes field `fields - 1 - k` plus k, in one kernel that loads and stores structs. */
static jf_var mirrored(jf_var structs, int fields, int64_t count) {
    jf_var columns[MAX_FIELDS];
    for (int k = 0; k < fields; k++)
        columns[k] =
            jf_add(jf_slice(structs, 0, fields - 1 - k, fields * count, fields), jf_int(k));
    return fields > 1 ? jf_stack(fields, columns, 1) : columns[0];
}

static void check_key(jf_var x, struct_form form, int fields) {
    char *report = NULL, loads[64], stores[64];
    snprintf(loads, sizeof loads, "fields=%d writes=0", fields);
    snprintf(stores, sizeof stores, "fields=%d writes=1", fields);
    CHECK(jf_explain(1, &x, NULL, JF_FORMAT_JSON, &report) == JF_OK);
    if (report) {
        CHECK(!strstr(report, loads) == (form == STRUCTS_PLAIN));
        CHECK(!strstr(report, stores) == (form == STRUCTS_PLAIN));
        CHECK(form == STRUCTS_PLAIN || !strstr(report, " width=1 ") == (form == STRUCTS_VECTOR));
    }
    jf_free_text(report);
}

static void check_case(struct_form form, jf_dtype dtype, int fields, int64_t count) {
    static int64_t given[MOST_STRUCTS * MAX_FIELDS];
    static char wanted[sizeof given];
    jf_scope scope = jf_scope_begin();
    for (int64_t k = 0; k < fields * count; k++)
        given[k] = random_below(INT32_MAX);
    jf_var host = evaluated(jf_astype(jf_asarray(given, JF_INT64, JF_LIST(fields * count)), dtype));
    size_t bytes = (size_t)fields * count * dtypes[dtype].size;
    CHECK(jf_read(mirrored(host, fields, count), wanted, bytes) == JF_OK);

    fused_force(form);
    jf_var result = mirrored(evaluated(jf_to_device(host, device)), fields, count);
    if (count == MOST_STRUCTS)
        check_key(result, form, fields);
    bool same = has_bytes(result, wanted, bytes);
    if (!same)
        fprintf(stderr, "form %d, %s, %d structs of %d\n", form, dtypes[dtype].name, (int)count,
                fields);
    CHECK(same);
    fused_force(STRUCT_FORMS);
    CHECK(jf_scope_end(scope) == JF_OK);
}

static void check_tails(struct_form form, jf_dtype dtype, int fields) {
    for (int count = 2 + fields % tail_step; count <= WARP + 1; count += tail_step)
        check_case(form, dtype, fields, count);
    check_case(form, dtype, fields, MAX_BLOCK_THREADS + fields);
    check_case(form, dtype, fields, MOST_STRUCTS);
}

static void every_count_of_fields(void) {
    for (int fields = MAX_FIELDS; fields >= 1; fields -= field_step)
        for (int form = STRUCTS_VECTOR; form < STRUCT_FORMS; form++)
            check_tails(form, JF_FLOAT32, fields);
    check_tails(STRUCTS_PLAIN, JF_FLOAT32, 5);
}

static void every_size_of_field(void) {
    for (int form = STRUCTS_VECTOR; form < STRUCT_FORMS; form++) {
        check_tails(form, JF_UINT8, 3);
        check_tails(form, JF_INT16, 6);
        check_tails(form, JF_FLOAT64, 2);
    }
}

int main(int count, char **arguments) {
    if (count != 4)
        return 2;
    device = arguments[1];
    field_step = (int)strtol(arguments[2], NULL, 10);
    tail_step = (int)strtol(arguments[3], NULL, 10);
    RUN_SCOPED(every_count_of_fields);
    RUN_SCOPED(every_size_of_field);
    return finish();
}
