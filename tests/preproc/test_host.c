/* What passes between the preprocessor and its host: templates, ops, hooks, errors and origins. */
#include "expanding.h"

static void includes(void) {
    GIVEN({"V", "@K@B@@x@N"}, {"K", "i"}, {"which", "t"}, {"R", "@if(n,@include(down,n=@{n-1}))"});
    TEMPLATES({"t", "@V"}, {"u", "@include(t, K=@K@K, N=4)/@K"}, {"dir/k.h", "[@K]"},
              {"down", "@n@R"}, {"maker", "@define(made,@K)"}, {"list", "@each(row,@x)"});
    EXPANDS("@include(t, K=f, B=32, N=16)", "f32x16");
    EXPANDS("@include( @which , N = 2 , B=8)@K@is_def(N)", "i8x2i0");
    EXPANDS("@include(u, K=f, B=64)", "ff64x4/f");
    EXPANDS("@include(t, K=f, B=@K, N=1)", "fix1");
    EXPANDS("@include(dir/k.h, K=)@include(dir/k.h, K=a==f(b, c))", "[][a==f(b, c)]");
    EXPANDS("@include(down, n=3)", "3210");
    EXPANDS("@include(maker, K=f) @made", "#define made f f");
    EXPANDS("@include(list, row_count=2, row0_x=a, row1_x=b)", "ab");
    FAILS("@include(absent)", "there is no template 'absent'");
    FAILS("@include(t, K)", "expected key=value, not 'K'");
    FAILS("@include(t, =1)", "expected key=value");
    FAILS("@include(t, K=1, N=2, K=3)", "'K' is given twice");
    request.include = NULL;
    FAILS("@include(t)", "there is no template 't'");
}

static void includes_inside_records(void) {
    GIVEN({"row_count", "1"}, {"row0_K", "field"});
    TEMPLATES({"t", "[@K]"});
    EXPANDS("@each(row,@include(t)@include(t, K=key)@K)", "[field][key]field");
}

static void requirements(void) {
    GIVEN({"F", "f"}, {"N", "0"});
    TEMPLATES({"t", "[@K@N]"}, {"a", "a@require(b)"}, {"b", "b@require(a)"});
    EXPANDS("@require(t,K=f)@require(t, K = @F)@require(t,K=i)", "[f0][i0]");
    EXPANDS("@require(t,K=f,N=1)@require(t,N=1,K=f)@require(t,K=f1,N=)", "[f1][f1]");
    EXPANDS("@include(t,K=f)@require(t,K=f)@include(t,K=f)", "[f0][f0][f0]");
    EXPANDS("@require(a)@require(b)", "ab");
    FAILS("@require(absent)", "there is no template 'absent'");
}

static void headers_of_macros(void) {
    GIVEN_NOTHING();
    TEMPLATES({"ops/my_defs.h", "int dropped;\n#define TWICE(x) (2*x)\n"},
              {"other.h", "#define O"});
    EXPANDS("#include \"ops/my_defs.h\"\n@expand_macro(TWICE,y)", "(2*y)");
    EXPANDS("#include \"other.h\"\n@is_def(O)", "#include \"other.h\"\n0");
    UNCHANGED("#include \"absent_defs.h\"\n#include <math.h>\n");
}

/* Answers with a description of the question. */
static const char *describe(void *context, const jfpp_call *call, const char **error) {
    if (strcmp(call->name, "bad") == 0) {
        *error = "the host's reason";
        return NULL;
    }
    if (strcmp(call->name, "silent") == 0)
        return NULL;
    if (strcmp(call->name, "add") == 0)
        return "((@T)(@a)+(@T)(@b))";
    if (strcmp(call->name, "types") == 0)
        return "@Ta @Tb @Tc @c";
    char *text = context;
    int length = sprintf(text, "%s<", call->name);
    for (size_t i = 0; i < call->argument_count; i++)
        length += sprintf(text + length, "%s|", call->arguments[i]);
    sprintf(text + length, ">%s$", call->statement);
    return text;
}

static void ops(void) {
    char room[256];
    GIVEN({"T", "int"});
    FAILS("@expand_op(neg,int,x,int)", "needs an op table");
    request.expand_op = describe;
    request.context = room;
    EXPANDS("@expand_op(neg, @T, f(x,y), bool)", "neg<int|f(x,y)|bool|>$");
    EXPANDS("@expand_op(add,long,x,@T,y,@T) @T", "((long)(x)+(long)(y)) int");
    EXPANDS("@expand_op(add,A,@expand_op(add,B,x,B,y,B),B,z,A)", "((A)(((B)(x)+(B)(y)))+(A)(z))");
    EXPANDS("@expand_op(types,R,x,A,y,B,z,C)", "A B C z");
    FAILS("@expand_op(bad,int,x,int)", "@expand_op: the host's reason");
    FAILS("@expand_op(add,int,x,int,y)", "4, 6 or 8 arguments, not 5");
}

static void hooks(void) {
    char room[256];
    GIVEN({"N", "2"});
    FAILS("@python.m.f() x;", "unknown name 'python'");
    request.hooks = &(jfpp_hook){"python", describe};
    request.hook_count = 1;
    request.context = room;
    EXPANDS("@python.m.f(1, g(a,b)) x = @N; y;", "m.f<1|g(a,b)|>x = 2;$ y;");
    EXPANDS("@python.f()\n{ a; { \"}\"; } } b;", "f<>{ a; { \"}\"; } }$ b;");
    EXPANDS("@python.f() for (;;) { a; } b;", "f<>for (;;) { a; }$ b;");
    EXPANDS("@python.f() if (a) b; else { c; } d;", "f<>if (a) b; else { c; }$ d;");
    EXPANDS("@python.f() if (a) b; /* c */ else d; e;", "f<>if (a) b;  else d;$ e;");
    EXPANDS("@python.f() do { a; } while (b); c;", "f<>do { a; } while (b);$ c;");
    EXPANDS("@python.f() int a[] = {1, 2}; b;", "f<>int a[] = {1, 2};$ b;");
    EXPANDS("@python.f() return @{N}; b;", "f<>return 2;$ b;");
    EXPANDS("@python.f() @python.g() a; b;", "f<>g<>a;$$ b;");
    EXPANDS("@N.f", "2.f");
    FAILS("@python.bad() x;", "@python.bad: the host's reason");
    FAILS("@python.silent() x;", "the host gave no text");
    FAILS("@python.f x;", "expected '(' after the hook's name");
    FAILS("@python.f() x", "expected a statement");
    FAILS("@python.f(x", "never closed");
}

static void reports(void) {
    GIVEN({"D", "1 + @{2/0}"});
    TEMPLATES({"inner", "\n  @D"});
    REPORTS("one\r\n\t\xc3\xa9 @nope two\r\nthree", "main:2:4: error: unknown name 'nope'\n"
                                                    "    \t\xc3\xa9 @nope two\n"
                                                    "    \t  ^");
    REPORTS("@for(i,0,1,\n @(@include(inner)))", "<D>:1:5: error: division by zero in '2/0'\n"
                                                 "    1 + @{2/0}\n"
                                                 "        ^\n"
                                                 "  in @D at inner:2:3\n"
                                                 "  in @include at main:2:4\n"
                                                 "  in @(...) at main:2:2\n"
                                                 "  in @for at main:1:1");
    FAILS("@first @{", "unknown name 'first'");
    request.name = NULL;
    FAILS("@x", "<template>:1:1: error");
    REPORTS(NULL, "<template>: error: there is no text to expand");
    GIVEN({"empty", NULL});
    FAILS("x", "definition 0 has no name or no text");
}

static void long_lines_are_clipped(void) {
    char text[1000] = "", want[1000];
    memset(text, '.', sizeof text - 1);
    text[500] = '@';
    text[501] = 'x';
    snprintf(want, sizeof want, "main:1:501: error: unknown name 'x'\n    %.200s\n    %100s^",
             text + 400, "");
    GIVEN_NOTHING();
    REPORTS(text, want);
}

static void cycles(void) {
    GIVEN({"R", "@R"}, {"A", "x@B"}, {"B", "@if(1,@A)"}, {"n", "m+1"}, {"m", "n"},
          {"L", "@for(i,0,1,@L)"});
    FAILS("@R", "'R' is defined by itself: R -> R");
    FAILS("@A", "A -> B -> A");
    FAILS("@{n}", "n -> m -> n");
    FAILS("@L", "nest more than 128 deep");
    FAILS("@L", "in @L at <L>:1:12\n  in @for at <L>:1:1\n  in @L at <L>:1:12");
    FAILS("@L", " more\n  in @L at main:1:1");
}

static void check_origins(int line, const char *text, const char *want) {
    char got[256] = "";
    jfpp_result result;
    request.text = text;
    CHECK(jfpp_expand(&request, &result));
    for (size_t i = 0; i < result.origin_count; i++)
        sprintf(got + strlen(got), "%s:%zu ", result.origins[i].name, result.origins[i].line);
    check_equal(__FILE__, line, got, want);
    jfpp_result_free(&result);
}

static void origins(void) {
    GIVEN({"D", "d\nd\n"}, {"both", "@include(t)after\n"}, {"s_dim", "0"});
    TEMPLATES({"t", "/* one\n two */\nt\n"});
    check_origins(__LINE__, "a\nb", "");
    request.map_lines = true;
    check_origins(__LINE__, "", "");
    check_origins(__LINE__, "a\r\n\r\nb", "main:1 main:2 main:3 ");
    check_origins(__LINE__, "/*\n\n*/a\n  /*\n*/b\n", "main:3 main:5 ");
    check_origins(__LINE__, "@for(i,0,2,a\nb\n)c", "main:1 main:2 main:1 main:2 main:3 ");
    check_origins(__LINE__, "#ifdef JIT\na\n#else\nb\n#endif\nc", "main:4 main:6 ");
    check_origins(__LINE__, "a\n@D@@b", "main:1 main:2 main:2 main:2 ");
    check_origins(__LINE__, "\n@both", "main:1 t:2 t:3 main:2 ");
    check_origins(__LINE__, "@strcmp(\n@D,\n@D)\n@{\n@s_dim}", "main:1 main:4 ");
    check_origins(__LINE__, "\n@alias(a,s)b", "main:1 main:2 main:2 main:2 main:2 main:2 main:2 ");
}

int main(void) {
    RUN(includes);
    RUN(includes_inside_records);
    RUN(requirements);
    RUN(headers_of_macros);
    RUN(ops);
    RUN(hooks);
    RUN(reports);
    RUN(long_lines_are_clipped);
    RUN(cycles);
    RUN(origins);
    return finish();
}
