/* Fails each allocation of an expansion in turn. The linker's --wrap sends the library's calls
 * here. Every outcome must be the usual one or a plain failure, with nothing left allocated. */
#include "expanding.h"

#include <stdlib.h>

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);

/* Volatile, since the compiler takes it that malloc and free leave a program's variables alone. */
static volatile long allocations, doomed = -1, live;
static volatile bool stays_failing;

static bool may_allocate(void) {
    long position = allocations++;
    return doomed < 0 || position < doomed || (position > doomed && !stays_failing);
}

static void *counted(void *block) {
    live += block != NULL;
    return block;
}

void *__wrap_malloc(size_t size) {
    return may_allocate() ? counted(__real_malloc(size)) : NULL;
}

void *__wrap_calloc(size_t count, size_t size) {
    return may_allocate() ? counted(__real_calloc(count, size)) : NULL;
}

void *__wrap_realloc(void *block, size_t size) {
    if (!block)
        return __wrap_malloc(size);
    return may_allocate() ? __real_realloc(block, size) : NULL;
}

void __wrap_free(void *block) {
    live -= block != NULL;
    __real_free(block);
}

static bool same_text(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static void fail_each_allocation(const char *text, bool succeeds) {
    jfpp_result usual, result;
    request.text = text;
    allocations = 0;
    CHECK(jfpp_expand(&request, &usual) == succeeds);
    long total = allocations, held = live;
    CHECK(total > 0);
    for (long trial = 0; trial < 2 * total; trial++) {
        allocations = 0;
        doomed = trial / 2;
        stays_failing = trial % 2;
        bool ok = jfpp_expand(&request, &result);
        doomed = -1;
        bool ran_out = !ok && !result.text && !result.error && !result.origins;
        CHECK(ran_out || (ok == succeeds && same_text(result.text, usual.text) &&
                          same_text(result.error, usual.error)));
        jfpp_result_free(&result);
        CHECK(live == held);
    }
    jfpp_result_free(&usual);
    CHECK(live == 0);
}

static const char *answer(void *context, const jfpp_call *call, const char **error) {
    (void)context, (void)error;
    return *call->statement ? call->statement : "(@a)";
}

static const char every_form[] =
    "@V @{n*(n+1)} @(a,b) @for(i,0,n,1,@if(i%2,{a,b},[@i])) @is_def(V) @strcmp(@V,a)\r\n"
    "@assert(n,no) @include(t,K=1,J=2) @require(t,K=@V) @each(r,@each(r,@x@r_index))\n"
    "@define(D,1\n2) @define(F(a),a) @alias(m,t) @m(1) @x(2)\n"
    "#define M(a,b) @for(i,0,a,b)\n#define P @n\n#undef P\n@expand_macro(M,2,y)\n"
    "#include \"defs.h\"\n#ifdef JIT\n#elif A\n#endif\n@expand_op(f,T,a,T) @hook.f(1,2) z;\n";

/* Most requests for memory are served from an arena's chunk. Padding moves the point at which a
 * chunk runs out, so that each of those requests is at some time the one that fails. */
static void every_form_at_every_alignment(void) {
    static char text[32 << 10];
    GIVEN({"V", "@n@@x"}, {"n", "3"}, {"r_count", "2"}, {"x", "y"}, {"t_dim", "1"}, {"XDIM", "1"});
    TEMPLATES({"t", "@K\r\n"}, {"defs.h", "#define Q 1"});
    request.expand_op = answer;
    request.hooks = &(jfpp_hook){"hook", answer};
    request.hook_count = 1;
    request.map_lines = true;
    for (int padding = 0; padding < 17 << 10; padding += 56) {
        snprintf(text, sizeof text, "@strcmp(@n%*s,%s)", padding, "", every_form);
        fail_each_allocation(text, true);
    }
    fail_each_allocation(every_form, true);
}

static void growing_tables_and_buffers(void) {
    GIVEN_NOTHING();
    TEMPLATES({"t", "@k"});
    fail_each_allocation("@for(i,0,300,@define(d@i,1)\n#define m@i\n@require(t,k=@i,k@i=))"
                         "@{@for(i,0,300,@i+)0}",
                         true);
}

static void while_reporting(void) {
    GIVEN({"A", "@B"}, {"B", "@A"}, {"L", "@for(i,0,1,@L)"});
    fail_each_allocation("@if(1,@A)", false);
    fail_each_allocation("@L", false);
    fail_each_allocation("@{1+}", false);
    fail_each_allocation("@missing(1)", false);
    fail_each_allocation("@assert(0,@for(i,0,2000,@i))", false);
}

int main(void) {
    RUN(every_form_at_every_alignment);
    RUN(growing_tables_and_buffers);
    RUN(while_reporting);
    return finish();
}
