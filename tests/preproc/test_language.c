/* The @ forms that need no host, and how text is scanned around them. */
#include "expanding.h"

static void names(void) {
    GIVEN({"T", "float"}, {"P", "@T*"}, {"none", ""}, {"i", "3"}, {"twice", "1"}, {"twice", "2"});
    EXPANDS("", "");
    EXPANDS("@T x; @P p;", "float x; float* p;");
    EXPANDS("[@none]", "[]");
    EXPANDS("@twice", "2");
    EXPANDS("in@i@@_p @T@@(1) @T.x", "in3_p float(1) float.x");
    EXPANDS("a@@@@b", "ab");
    EXPANDS("mail @", "mail @");
    EXPANDS("@(@)T", "@T");
    FAILS("@Tx", "unknown name 'Tx'");
    FAILS("@ T", "expected a name");
    FAILS("@for x", "expected '(' after @for");
    FAILS("@T(1)", "write @T@@");
}

static void values(void) {
    GIVEN({"i", "1"}, {"in1_dim", "4"}, {"sum", "1+2"}, {"minus", "-3"}, {"via", "@sum"},
          {"word", "float"}, {"padded", " 7 "});
    EXPANDS("@{5-0} @{5/1} @{2*-3}", "5 5 -6");
    EXPANDS("@{0&&1/0}", "0");
    FAILS("@{4/0}", "division by zero in '4/0'");
    EXPANDS("@{in@i@@_dim-1}", "3");
    EXPANDS("@{sum*2} @{via*2} @{@sum*2}", "6 6 5");
    EXPANDS("@{5-@minus} @{-@minus} @{5-minus} @{padded}", "8 3 8 7");
    EXPANDS("@{@{-9223372036854775807-1}+1}", "-9223372036854775807");
    EXPANDS("@{1 /* } */ + 1}", "2");
    EXPANDS("@{1||missing}", "1");
    FAILS("@{missing}", "unknown name 'missing'");
    FAILS("@{word}", "unknown name 'float'");
    FAILS("@{5--3}", "there is no ++ or --");
    FAILS("@{}", "expected a number");
    FAILS("@{010}", "octal");
    FAILS("@{@(@)e0(1)}", "has no value while expanding");
    FAILS("@{1", "'{' is never closed");
}

static void loops(void) {
    GIVEN({"n", "3"}, {"i", "outer"}, {"item", "x@i"});
    EXPANDS("@for(i,0,n,@i)", "012");
    EXPANDS("@for(i,0,5,2,@i)", "024");
    EXPANDS("@for( i,0,2,@i)", "01");
    EXPANDS("@for(i, n-1, -1, -1, @i)", " 2 1 0");
    EXPANDS("@for(i,7,0,-3,@i)", "741");
    EXPANDS("@for(i,0,2,1,a,@i;)", "a,0;a,1;");
    EXPANDS("@for(i,4,4,@missing)", "");
    EXPANDS("@for(i,0,2,@item)@item", "x0x1xouter");
    EXPANDS("@for(i,1,3,@for(i,0,i,@i)/@i;)", "0/1;01/2;");
    EXPANDS("@for(i,0,2,for (;;) {)@for(i,0,2,})", "for (;;) {for (;;) {}}");
    EXPANDS("@for(i,0,4096,)", "");
    EXPANDS("@for(i,-9223372036854775808,9223372036854775807,9223372036854775807,@{i>>62};)",
            "-2;-1;1;");
    FAILS("@for(j,0,1,)@j", "unknown name 'j'");
    FAILS("@for(i,3,0,x)", "cannot get from 3 to 0");
    FAILS("@for(i,0,3,-1,x)", "cannot get from 0 to 3");
    FAILS("@for(i,0,3,0,x)", "step of @for is zero");
    FAILS("@for(i,0,4097,x)", "4097 rounds");
    FAILS("@for(i,0,3)", "at least 4 arguments, not 3");
    FAILS("@for(a b,0,3,x)", "'a b' is not a name");
    FAILS("@for(i,0,3,x", "'(' is never closed");
}

static void branches(void) {
    GIVEN_NOTHING();
    EXPANDS("@if(2>1, yes , no )|@if(0, yes , no )|@if(0,x)|", " yes | no ||");
    EXPANDS("@if(1,y,@missing)@if(0,@{1/0} @ ,n)", "yn");
    EXPANDS("@if(4294967296,y,n)", "y");
    FAILS("@if(1)", "at least 2 arguments, not 1");
    FAILS("@if(1,a,b,c)", "at most 3 arguments, not 4");
}

static void shielded_commas(void) {
    GIVEN({"pair", "a,b"});
    EXPANDS("@if(1,\"a,b\")", "\"a,b\"");
    EXPANDS("@if(1,a[1,2])", "a[1,2]");
    EXPANDS("@if(1,f(1,2))@if(1,{1,{2,3}})", "f(1,2){1,{2,3}}");
    EXPANDS("@if(1,',')@if(1,')')@if(1,\"\\\",)\")", "','')'\"\\\",)\"");
    EXPANDS("@if(1,a/* , ) */b// , )\n)", "ab\n");
    EXPANDS("@if(1,@(a,b))@if(1,@pair)", "a,ba,b");
    EXPANDS("@if(0,if (a) {,while (b) {)", "while (b) {");
    EXPANDS("@if(1,} else {,})", "} else {,}");
    EXPANDS("@if(1,@(} else {),})", "} else {");
}

static void tests_of_names_and_texts(void) {
    GIVEN({"T", "int"}, {"int_max", "@missing"}, {"none", ""});
    EXPANDS("@is_def(T)@is_def( @T@@_max )@is_def(none)@is_def(U)@is_def()", "11100");
    EXPANDS("@for(k,0,1,@is_def(k))@is_def(k)", "10");
    EXPANDS("@strcmp(@T,int) @strcmp(a,z) @strcmp(z,a) @strcmp(int,int8)", "0 -1 1 -1");
    EXPANDS("@strcmp(@T, int) @strcmp(@none,) @strcmp(\xc3\xa9,z)", "0 0 1");
    FAILS("@is_def(a,b)", "takes 1 argument, not 2");
    FAILS("@strcmp(a)", "takes 2 arguments, not 1");
}

static void assertions(void) {
    GIVEN({"N", "3"});
    EXPANDS("@assert(N==3, @missing)ok", "ok");
    FAILS("@assert(N%2==0, N is @N, which isn't even)",
          "assertion failed: N is 3, which isn't even");
    FAILS("@assert(1)", "at least 2 arguments");
}

static void literals_and_comments(void) {
    GIVEN({"x", "1"});
    UNCHANGED("\"http://x\" \"a@b.c\" '@' \"/* \\\" @x */\" '\\''");
    EXPANDS("'\"' @x '\"'", "'\"' 1 '\"'");
    EXPANDS("\"\\\\\" @x", "\"\\\\\" 1");
    EXPANDS("it's @x and that's @x\n\" @x\n", "it's 1 and that's 1\n\" 1\n");
    EXPANDS("a // @missing\nb /* @missing\n */c/*/ */ / d//", "a \nb c / d");
    FAILS("a /* b", "the comment never ends");
}

static void encodings(void) {
    GIVEN({"JIT_on", "1"}, {"lines", "a\r\nb"});
    TEMPLATES({"other", "\xef\xbb\xbfx\r\n"});
    EXPANDS("\xef\xbb\xbf#ifdef\tJIT_on\r\n\t@lines // \xc3\xa9\r\n#endif\r\n@include(other)",
            "\ta\nb \nx\n");
    EXPANDS("#define A 1 \\\r\n+ 2\r\n@{A}", "#define A 1 \\\n+ 2\n3");
    EXPANDS("@for(\ti\t,\r\n0,\t2,@i)", "01");
    UNCHANGED("a\nb \xff\xfe");
}

static void indexing(void) {
    GIVEN({"t_dim", "2"}, {"s_dim", "0"}, {"XDIM", "1"}, {"EDIM0", "1"}, {"k", "5"},
          {"bad_dim", "65"});
    EXPANDS("@t(i,j) = 0", "t_p[(i)*t_stride0+(j)*t_stride1] = 0");
    EXPANDS("@x(@e0(@k+1))", "xp[(extras0p[(5+1)*extras0stride0])*xstride0]");
    EXPANDS("@s()", "s_p[0]");
    FAILS("@t(i)", "@t takes 2 indexes, not 1");
    FAILS("@x()", "@x takes 1 index, not 0");
    FAILS("@e1(i)", "e1_dim is not defined");
    FAILS("@bad(i)", "must be between 0 and 64");
}

static void new_directives_yield_to_tensors(void) {
    GIVEN({"each_dim", "3"}, {"include_dim", "1"}, {"require_dim", "1"}, {"assert_dim", "1"},
          {"if_dim", "2"});
    EXPANDS("@each(a,b,c)", "each_p[(a)*each_stride0+(b)*each_stride1+(c)*each_stride2]");
    EXPANDS("@include(i)", "include_p[(i)*include_stride0]");
    EXPANDS("@require(i)", "require_p[(i)*require_stride0]");
    EXPANDS("@assert(i)", "assert_p[(i)*assert_stride0]");
    EXPANDS("@if(1,y)", "y");
}

#define ALIAS_LINES                                                                                \
    "\n#define m in0\n#define m_p in0_p\n#define m_dim 2\n#define m_type float\n"                  \
    "#define m_stride0 in0_stride0\n#define m_shape0 in0_shape0\n"                                 \
    "#define m_stride1 in0_stride1\n#define m_shape1 in0_shape1\n"

static void aliases(void) {
    GIVEN({"in0_dim", "2"}, {"in0_type", "float"}, {"s_dim", "0"});
    EXPANDS("@alias(m, in0)@m(i,j)", ALIAS_LINES "m_p[(i)*m_stride0+(j)*m_stride1]");
    EXPANDS("@for(k,0,1,@alias(m,in@k))@m @m_p @m_type @{m_dim} @m_shape1",
            ALIAS_LINES "in0 in0_p float 2 in0_shape1");
    EXPANDS("@alias(a,s)@alias(b,a)",
            "\n#define a s\n#define a_p s_p\n#define a_dim 0\n#define a_type s_type\n"
            "\n#define b s\n#define b_p s_p\n#define b_dim 0\n#define b_type s_type\n");
    EXPANDS("@alias(m,in0)@alias(m,in0)", ALIAS_LINES ALIAS_LINES);
    FAILS("@alias(m,in0)@m(i)", "@m takes 2 indexes, not 1");
    FAILS("@alias(m,in1)", "in1_dim is not defined");
}

static void defines(void) {
    GIVEN({"T", "int"});
    EXPANDS("@define( @T@@_zero ,(@T)0)|@int_zero", "#define int_zero (int)0|(int)0");
    EXPANDS("@define(L, a,\nb)|@L", "#define L  a, \\\nb| a,\nb");
    EXPANDS("@define(F)@is_def(F)", "#define F1");
    EXPANDS("@if(1,@for(i,2,3,@define(K,@i)))@{K*K}@expand_macro(K)", "#define K 242");
    EXPANDS("@define(F(a),a+1) @expand_macro(F,2)", "#define F(a) a+1 2+1");
    FAILS("@define(K,1)@define(K,1)", "'K' is already defined");
    FAILS("#define K 1\n@define(K,2)", "'K' is already defined");
    FAILS("@define(T,1)", "'T' is already defined");
    FAILS("@define(a b,1)", "not a name");
}

static void macros(void) {
    GIVEN({"N", "2"});
    EXPANDS("#define K 3\n@is_def(K)", "#define K 3\n1");
    EXPANDS("#define K (@N+1) // three\n@{K*2} @K", "#define K (2+1) \n6 (2+1)");
    EXPANDS("#define K 1\n#undef K\n@is_def(K)", "#define K 1\n#undef K\n0");
    EXPANDS("#define N 5\n@N", "#define N 5\n2");
    EXPANDS("@for(i,0,2,# define A@i @i\n)@A1", "# define A0 0\n# define A1 1\n1");
    EXPANDS("#define S @for(i,0,2,\n@i)\n", "#define S \n0\n1\n");
    EXPANDS("#define M(a, b) a+ab+b \"a\" @N\n@expand_macro(M, f(1,2), @N)",
            "#define M(a, b) a+ab+b \"a\" 2\nf(1,2)+ab+2 \"a\" 2");
    EXPANDS("#define Z() z\n@expand_macro(Z)", "#define Z() z\nz");
    EXPANDS("#define R(n) @for(i,0,n,@i)\n@expand_macro(R,3)", "#define R(n) @for(i,0,n,@i)\n012");
    UNCHANGED("#define JOIN(a, b) a##b #a\n");
    FAILS("#define R(n) @for(i,0,m,@i)\n", "unknown name 'm'");
    FAILS("#define M(a,b) a\n@expand_macro(M,1)", "takes 2 arguments, not 1");
    FAILS("@expand_macro(M,1)", "unknown macro 'M'");
}

static void conditionals(void) {
    GIVEN({"JIT_cpu", "1"}, {"N", "4"}, {"device", "cpu"});
    EXPANDS("#ifdef JIT_cpu\nA\n#else\n@missing\n#endif\nB", "A\nB");
    EXPANDS("#ifndef JIT_cpu\nA\n#else\nB\n#endif\n\nC", "B\n\nC");
    EXPANDS("x #ifdef JIT_gpu // no\nA #else B #endif  C", "x B  C");
    EXPANDS("#ifdef JIT_cpu\n#ifndef JIT_gpu\nA\n#endif\nB\n#else\nC\n#endif", "A\nB\n");
    EXPANDS("#ifdef JIT_cpu\n#if N\nA\n#else\nB\n#endif\n#else\nC\n#endif\n",
            "#if N\nA\n#else\nB\n#endif\n");
    EXPANDS("#ifdef OTHER\n#ifdef JIT_gpu\nA\n#endif\n#else\nB\n#endif\n",
            "#ifdef OTHER\n#else\nB\n#endif\n");
    EXPANDS("#ifdef JIT_cpu\n\"#endif\" /* #else */\n#endif\n", "\"#endif\" \n");
    EXPANDS("#ifdef JIT_@device\nA#endif", "A");
    EXPANDS("#define JIT_mine\n#ifdef JIT_mine\nA#endif", "#define JIT_mine\nA");
    EXPANDS("#ifdef JIT_cpu\nA\n#elif X\nB\n#else\nC\n#endif\n", "A\n");
    EXPANDS("#ifdef JIT_gpu\nA\n#elif X\nB\n#else\nC\n#endif\n", "#if X\nB\n#else\nC\n#endif\n");
    EXPANDS("#if @N > 2\n#pragma unroll @{N*2}\n#endif", "#if 4 > 2\n#pragma unroll 8\n#endif");
    FAILS("#ifdef JIT_cpu\nA\n", "has no #endif");
    FAILS("#ifdef JIT_cpu\n#else\n#else\n#endif", "a branch after its #else");
}

static void records(void) {
    GIVEN({"stage_count", "2"}, {"stage0_name", "load"}, {"stage0_value_count", "2"},
          {"stage0_value0_op", "add"}, {"stage0_value1_op", "neg"}, {"stage0_value1_name", "own"},
          {"stage1_name", "store"}, {"stage1_value_count", "1"}, {"stage1_value0_op", "@name@T"},
          {"stage1_last", ""}, {"name", "global"}, {"T", "32"}, {"list", "stage"},
          {"empty_count", "0"}, {"bad_count", "-1"});
    EXPANDS("@each( @list ,@stage_index:@name,)@name", "0:load,1:store,global");
    EXPANDS("@each(stage,@each(value,@stage_index@value_index @name @op;))",
            "00 load add;01 own neg;10 store store32;");
    EXPANDS("@each(stage,@is_def(last)@{value_count})@is_def(last)@is_def(stage_index)", "021100");
    EXPANDS("@each(stage,@stage0_name/@value0_op;)", "load/add;load/store32;");
    EXPANDS("@each(stage,@each(stage,@stage_index)@stage_index;)", "010;011;");
    EXPANDS("@for(name,7,8,@each(stage,@name@for(name,8,9,@name))@name)", "load8store87");
    EXPANDS("@each(empty,@missing)", "");
    FAILS("@each(stage,@op)", "unknown name 'op'");
    FAILS("@each(missing,x)", "unknown name 'missing_count'");
    FAILS("@each(bad,x)", "bad_count is negative");
    FAILS("@each(stage)", "at least 2 arguments");
}

int main(void) {
    RUN(names);
    RUN(values);
    RUN(loops);
    RUN(branches);
    RUN(shielded_commas);
    RUN(tests_of_names_and_texts);
    RUN(assertions);
    RUN(literals_and_comments);
    RUN(encodings);
    RUN(indexing);
    RUN(new_directives_yield_to_tensors);
    RUN(aliases);
    RUN(defines);
    RUN(macros);
    RUN(conditionals);
    RUN(records);
    return finish();
}
