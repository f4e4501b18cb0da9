/* jf_preprocess: definitions, includes, hooks and @expand_op's text. */
#include "core/support.h"

#include <pthread.h>

static const char *include_path[3] = {"/no/such/directory"};

/* The expansion, or else the error. It lasts until the thread's next one. */
static const char *expand(const char *text, jf_status expected) {
    static _Thread_local char result[2048];
    jf_template source = {.size = sizeof source,
                          .text = text,
                          .name = "mine",
                          .definition_count = 1,
                          .definitions = &(jf_definition){"FACTOR", "2"},
                          .include_path = include_path};
    char *expansion;
    jf_status status = jf_preprocess(&source, &expansion);
    CHECK(status == expected);
    snprintf(result, sizeof result, "%s", status == JF_OK ? expansion : jf_last_error());
    if (status == JF_OK)
        jf_free_text(expansion);
    return result;
}

#define GIVES(text, want) CHECK_TEXT(expand(text, JF_OK), want)
#define FAILS(text, words) CHECK_CONTAINS(expand(text, JF_ERROR_TEMPLATE), words)

static void only_the_given_names_are_defined(void) {
    GIVES("@FACTOR @is_def(V)@is_def(FLOAT)@is_def(X86)@is_def(T)", "2 0000");
    FAILS("a\n @V", "mine:2:2: error");
}

static void includes_come_from_the_path_or_the_embedded_set(void) {
    GIVES("@include(twice.jf)", "\nstatic int twice(int x) { return 2 * x; }\n");
    CHECK_CONTAINS(expand("@include(scalar/generic_integer.jf, type=long)", JF_OK), "jf_fabs_long");
    FAILS("@include(absent.jf)", "there is no template 'absent.jf'");
    FAILS("@include(.)", "Is a directory");
}

static void ops_read_as_c(void) {
    GIVES("@expand_op(add,float32,a,float32,b,int8)", "((float32)((float32)(a) + (float32)(b)))");
    GIVES("@expand_op(less,bool,a,int,b,float)", "((bool)((float64)(a) < (float64)(b)))");
    GIVES("@expand_op(cast,unsigned char,f(1, 2),double)", "((uint8)(f(1, 2)))");
    GIVES("@expand_op(negative,int64_t,@expand_op(cast,long,x,int),long)",
          "((int64)(-(int64)(((int64)(x)))))");
    FAILS("@expand_op(frobnicate,int,a,int)", "there is no op 'frobnicate'");
    FAILS("@expand_op(cube,int,a,int)", "there is no op 'cube'");
    FAILS("@expand_op(add,int,a,int)", "add takes 2 operands, not 1");
    FAILS("@expand_op(add,int,a,int,b)", "takes 4, 6 or 8 arguments");
    FAILS("@expand_op(abs,int,,int)", "an operand of abs is empty");
    FAILS("@expand_op(abs,int,a,half)", "'half' is neither a dtype nor a C type");
    FAILS("@expand_op(sqrt,int,a,int)", "sqrt is not defined for int32");
}

static const char *serve(const char *name, int count, const char *const *arguments,
                         const char *statement, const char **error, void *context) {
    static _Thread_local char answer[2048];
    if (strcmp(name, "fail") == 0) {
        *error = "not today";
        return NULL;
    }
    if (strcmp(name, "leave") == 0)
        return jf_set_hook("host", NULL, NULL) == JF_OK ? "" : NULL;
    if (strcmp(name, "again") == 0)
        return expand(arguments[0], JF_OK);
    if (strcmp(name, "forever") == 0) {
        *error = strstr(expand("@host.forever();", JF_ERROR_TEMPLATE), "hooks expand");
        return NULL;
    }
    snprintf(answer, sizeof answer, "%s %s %d %s", (char *)context, name, count, statement);
    return answer;
}

static void hooks_may_call_back_in(void) {
    CHECK(jf_set_hook("host", serve, "first") == JF_OK);
    GIVES("@host.a.b(1, 2) x = @FACTOR;", "first a.b 2 x = 2;");
    CHECK(jf_set_hook("host", serve, "second") == JF_OK);
    GIVES("@host.again(@host.c() y;);", "second c 0 y;");
    FAILS("@host.fail();", "not today");
    FAILS("@host.forever();", "hooks expand templates more than 16 deep");
    FAILS("@host.leave(); @host.c();", "the hook was removed");
    FAILS("@host.c();", "host");
    CHECK(jf_set_hook("two words", serve, NULL) == JF_ERROR_VALUE);
    CHECK(jf_set_hook(NULL, serve, NULL) == JF_ERROR_VALUE);
}

static void *register_and_use(void *word) {
    char text[32], want[32];
    snprintf(text, sizeof text, "@%s.f();", (char *)word);
    snprintf(want, sizeof want, "%s f 0 ;", (char *)word);
    for (int round = 0; round < 200; round++) {
        CHECK(jf_set_hook(word, serve, word) == JF_OK);
        GIVES(text, want);
        CHECK(jf_set_hook(word, NULL, NULL) == JF_OK);
    }
    return NULL;
}

static void threads_share_the_registry(void) {
    char *words[] = {"one", "two", "three"};
    pthread_t threads[COUNT(words)];
    for (int k = 0; k < COUNT(words); k++)
        CHECK(pthread_create(&threads[k], NULL, register_and_use, words[k]) == 0);
    for (int k = 0; k < COUNT(words); k++)
        pthread_join(threads[k], NULL);
}

static void bad_requests_are_refused(void) {
    char *text;
    const size_t size = sizeof(jf_template);
    const jf_template requests[] = {
        {.text = ""},
        {.size = size},
        {.size = size, .text = "", .definition_count = 1},
        {.size = size, .text = "", .definition_count = -1},
        {.size = size,
         .text = "",
         .definition_count = 1,
         .definitions = &(jf_definition){"a b", ""}},
        {.size = size,
         .text = "",
         .definition_count = 1,
         .definitions = &(jf_definition){"a", NULL}},
    };
    for (int k = 0; k < COUNT(requests); k++)
        CHECK(jf_preprocess(&requests[k], &text) == JF_ERROR_VALUE);
    CHECK(jf_preprocess(NULL, &text) == JF_ERROR_VALUE);
}

int main(int argc, char **argv) {
    include_path[1] = argv[argc - 1];
    RUN(only_the_given_names_are_defined);
    RUN(includes_come_from_the_path_or_the_embedded_set);
    RUN(ops_read_as_c);
    RUN(hooks_may_call_back_in);
    RUN(threads_share_the_registry);
    RUN(bad_requests_are_refused);
    return finish();
}
