/* Depth, steps and output size, at and past their limits. All of it runs on a 256 KiB stack. Costs
 * are checked in steps, which unlike time are the same on every machine. */
#include "expanding.h"
#include "jfpp_expression.h"

#include <pthread.h>
#include <stdlib.h>

/* Clang's AddressSanitizer pads every local, which makes unoptimised frames about six times as
 * large. Every other build, GCC's sanitised one included, gets the promised stack. */
#ifdef __clang__
#define STACK_SIZE (__has_feature(address_sanitizer) ? 1024 << 10 : 256 << 10)
#else
#define STACK_SIZE (256 << 10)
#endif

static char text[1 << 20];

static char *repeat(char *to, const char *part, int count) {
    *to = '\0';
    for (int i = 0; i < count; i++)
        to = stpcpy(to, part);
    return to;
}

static char *nest(char *to, const char *opening, const char *middle, const char *closing,
                  int count) {
    repeat(stpcpy(repeat(to, opening, count), middle), closing, count);
    return to;
}

static const char *again(void *context, const jfpp_call *call, const char **error) {
    (void)context, (void)error;
    return *call->statement ? "@hook.f();" : "@expand_op(f,T,a,T)";
}

static void depth(void) {
    GIVEN({"t_dim", "1"}, {"t", ""});
    EXPANDS(nest(text, "@(", "x", ")", JFPP_MAX_DEPTH - 1), "x");
    FAILS(nest(text, "@(", "x", ")", JFPP_MAX_DEPTH), "nest more than 128 deep");

    const char *forms[][2] = {
        {"@{", "}"},
        {"@if(", ",1)"},
        {"@if(1,", ")"},
        {"@for(i,0,1,", ")"},
        {"@for(i,0,", ",1)"},
        {"@strcmp(1,", ")"},
        {"@is_def(", ")"},
        {"@t(", ")"},
        {"@define(k,", ")"},
        {"@include(t,k=", ")"},
        {"@alias(a,", ")"},
        {"@each(", ",1)"},
        {"@assert(0,", ")"},
        {"@expand_macro(", ")"},
        {"#define a ", " "},
        {"#define f(a) @t ", ""},
        {"#ifndef JIT\n", "#endif\n"},
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        FAILS(nest(text, forms[i][0], "1", forms[i][1], 1000), "nest more than 128 deep");
}

static void endless_recursion(void) {
    GIVEN({"n", "@for(i,0,1,@{n})"});
    TEMPLATES({"self", "@include(self)"}, {"defs.h", "#include \"defs.h\""});
    request.expand_op = again;
    request.hooks = &(jfpp_hook){"hook", again};
    request.hook_count = 1;
    FAILS("@include(self)", "nest more than");
    FAILS("#include \"defs.h\"", "nest more than");
    FAILS("#define M(a) @if(a,@expand_macro(M,a))\n@expand_macro(M,1)", "nest more than");
    FAILS("@expand_op(f,T,a,T)", "nest more than");
    FAILS("@hook.f();", "nest more than");
    FAILS("@{n}", "nest more than");
}

/* Names that stand for names cost the most stack, and the deepest expression comes on top. */
static void deepest_expression_at_the_deepest_name(void) {
    enum {
        LINKS = JFPP_MAX_DEPTH - 1
    };
    static char names[LINKS][8], texts[LINKS][16];
    static jfpp_definition chain[LINKS + 1];
    for (int i = 0; i < LINKS; i++) {
        snprintf(names[i], sizeof *names, "n%d", i);
        snprintf(texts[i], sizeof *texts, "n%d/**/", i + 1);
        chain[i] = (jfpp_definition){names[i], i + 1 < LINKS ? texts[i] : text};
    }
    reset_request(chain);
    nest(text, "(", "7", ")", JFPP_MAX_NESTING - 1);
    EXPANDS("@{n0}", "7");
    FAILS("@(@{n0})", "nest more than 128 deep");
    nest(text, "(", "7", ")", JFPP_MAX_NESTING);
    FAILS("@{n0}", "the expression nests too deeply");
}

static void long_expressions(void) {
    GIVEN({"e", text});
    stpcpy(repeat(text, "1+", 100000), "1");
    EXPANDS("@{e}", "100001");
    nest(text, "!", "1", "", 100000);
    FAILS("@{e}", "nests too deeply");
    nest(text, "0?0:", "1", "", 100000);
    FAILS("@{e}", "nests too deeply");
}

static void nested_records(void) {
    GIVEN({"r_count", "1"}, {"r0_r0_r0_x", "deep"});
    EXPANDS(nest(text, "@each(r,", "@x", ")", JFPP_MAX_EACH), "deep");
    FAILS(nest(text, "@each(r,", "@x", ")", JFPP_MAX_EACH + 1), "@each nests more than 8 deep");
}

static void steps(void) {
    GIVEN({"r_count", "1000000000000"}, {"big", text});
    EXPANDS("@for(i,0,1000,@for(j,0,1000,@if(i*j==999*999,@i)))", "999");
    FAILS("@each(r,)", "more than 50000000 steps");
    request.step_limit = 100000;
    FAILS("@for(i,0,4096,@for(j,0,4096,))", "more than 100000 steps");
    repeat(text, "x", 100000);
    EXPANDS("@strcmp(@big,x)", "1");
    FAILS("@for(i,0,100,@strcmp(@big,x))", "more than 100000 steps");
}

static void bodies_are_scanned_once(void) {
    GIVEN_NOTHING();
    request.step_limit = 200000;
    char *end = repeat(stpcpy(text, "@for(i,0,4096,@if(0,"), "skipped ", 10000);
    stpcpy(repeat(stpcpy(end, ")/*"), "comment ", 10000), "*/)");
    EXPANDS(text, "");
}

static void output_size(void) {
    GIVEN({"big", text});
    repeat(text, "x", 100000);
    FAILS("@for(i,0,1000,@big)", "longer than 67108864 bytes");
    request.output_limit = 5;
    EXPANDS("@for(i,0,5,@i)", "01234");
    FAILS("@for(i,0,6,@i)", "longer than 5 bytes");
}

static void many_names(void) {
    GIVEN_NOTHING();
    EXPANDS("@is_def(@for(i,0,4096,@define(name_@i,@{i*i})))@name_0 @name_77 @name_4095",
            "00 5929 16769025");
}

static void *run_all(void *unused) {
    RUN(depth);
    RUN(endless_recursion);
    RUN(deepest_expression_at_the_deepest_name);
    RUN(long_expressions);
    RUN(nested_records);
    RUN(steps);
    RUN(bodies_are_scanned_once);
    RUN(output_size);
    RUN(many_names);
    return unused;
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, STACK_SIZE) ||
        pthread_create(&thread, &attributes, run_all, NULL) || pthread_join(thread, NULL))
        return EXIT_FAILURE;
    pthread_attr_destroy(&attributes);
    return finish();
}
