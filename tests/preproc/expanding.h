/* A small host for the preprocessor's tests, and checks of what a text expands to. */
#ifndef JF_TESTS_EXPANDING_H
#define JF_TESTS_EXPANDING_H

#include "check.h"
#include "jfpp.h"

/* The tests' request. Each test starts with GIVEN, which resets it. */
static jfpp_request request;
static const jfpp_definition *templates;

static inline const char *find_template(void *context, const char *name) {
    (void)context;
    for (const jfpp_definition *at = templates; at && at->name; at++)
        if (strcmp(at->name, name) == 0)
            return at->text;
    return NULL;
}

static inline void reset_request(const jfpp_definition *definitions) {
    request = (jfpp_request){.name = "main", .definitions = definitions, .include = find_template};
    while (definitions[request.definition_count].name)
        request.definition_count++;
    templates = NULL;
}

/* The lists last to the end of the enclosing block. */
#define GIVEN(...) reset_request((const jfpp_definition[]){__VA_ARGS__, {0}})
#define GIVEN_NOTHING() GIVEN({0})
#define TEMPLATES(...) (templates = (const jfpp_definition[]){__VA_ARGS__, {0}})

static inline void check_expands(const char *file, int line, const char *text, const char *want) {
    jfpp_result result;
    request.text = text;
    bool ok = jfpp_expand(&request, &result);
    check_equal(file, line, ok ? result.text : result.error, want);
    check_that(ok && !result.error && result.length == strlen(want), file, line, "it succeeds");
    jfpp_result_free(&result);
}

static inline void check_fails(const char *file, int line, const char *text, const char *want,
                               bool is_whole) {
    jfpp_result result;
    request.text = text;
    bool ok = jfpp_expand(&request, &result);
    (is_whole ? check_equal : check_contains)(file, line, ok ? result.text : result.error, want);
    check_that(!ok && !result.text && !result.origins, file, line, "it fails");
    jfpp_result_free(&result);
}

#define EXPANDS(text, want) check_expands(__FILE__, __LINE__, text, want)
#define UNCHANGED(text) EXPANDS(text, text)
#define FAILS(text, part_of_error) check_fails(__FILE__, __LINE__, text, part_of_error, false)
#define REPORTS(text, whole_error) check_fails(__FILE__, __LINE__, text, whole_error, true)

#endif
