"""The template language through jf.preprocess: its forms, errors, limits and the python hook."""

import re
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same

pytestmark = pytest.mark.cpu

DEFINITIONS = {
    **{"T": "float", "P": "@T*", "n": 3, "i": 1, "sum": "1+2", "JIT_cpu": 1, "R": "@R"},
    **{"in1_dim": 4, "t_dim": 2, "in0_dim": 2, "in0_type": "float", "XDIM": 1, "EDIM0": 1},
}

EXPANSIONS = [
    ("", ""),
    ("@P p;", "float* p;"),
    ("in@i@@_p", "in1_p"),
    ("@{n*2+1} @{sum*2} @{in@i@@_dim-1}", "7 6 3"),
    ("@if(1,@(a,b))", "a,b"),
    ("@for(k,0,n,[@k])", "[0][1][2]"),
    ("@for(i,5,7,@i)@i", "561"),
    ("@for(k,3,0,-1,a,@k;)", "a,3;a,2;a,1;"),
    ("@for(k,2,2,@missing)", ""),
    ("@if(n>2, yes , no )|@if(0,x)|@if(0,@missing,n)", " yes ||n"),
    ("@is_def(T)@is_def( in@i@@_dim )@is_def(U)", "110"),
    ("@strcmp(@T,float) @strcmp(a,z) @strcmp(z,a)", "0 -1 1"),
    ("@define(@T@@_one, 1,\n2)|@float_one", "#define float_one  1, \\\n2| 1,\n2"),
    ("@if(1,@define(K,4))\n@{K*K}", "#define K 4\n16"),
    ("#define M(a,b) a+ab+b\n@expand_macro(M,@n,f(1,2))", "#define M(a,b) a+ab+b\n3+ab+f(1,2)"),
    ("@t(i,j) = 0", "t_p[(i)*t_stride0+(j)*t_stride1] = 0"),
    ("@x(i) @e0(i)", "xp[(i)*xstride0] extras0p[(i)*extras0stride0]"),
    ("@assert(n==3,@missing)ok", "ok"),
    ("a // @missing\nb/* @missing */c", "a \nbc"),
    ("@if(1,a/* , */b)", "ab"),
    ("#ifdef JIT_cpu\nA\n#else\n@missing\n#endif\nB", "A\nB"),
    ("x #ifndef JIT_cpu\nA #else B #endif C", "x B C"),
    ("#ifdef JIT_cpu\n#ifdef JIT_gpu\nA\n#else\nB\n#endif\n#endif\n", "B\n"),
    ("#ifdef JIT_cpu\n#if @n\nA\n#else\nB\n#endif\n#endif\n", "#if 3\nA\n#else\nB\n#endif\n"),
    ("#pragma unroll @{n*2}\n", "#pragma unroll 6\n"),
    ("mail @", "mail @"),
    ("@{0x10+0b11} @{1+2*3<<1} @{1|2&3==3} @{-7/2} @{-7%2} @{~0}", "19 14 1 -3 -1 -1"),
    ("@{1||1/0} @{0?1/0:2} @{1<<62}", "1 2 4611686018427387904"),
    ("@{5-0} @{5/1} @{2*-3}", "5 5 -6"),
    ("@{0&&1/0}", "0"),
    ("@if(4294967296,y,n)", "y"),
    ('@if(1,"a,b") @if(1,a[1,2])', '"a,b" a[1,2]'),
    ('"http://x" "a@b.c"', '"http://x" "a@b.c"'),
    ("@for(i,0,5,2,@i) @for( i,0,2,@i)", "024 01"),
    ("@for(k,0,4096,x)", "x" * 4096),
    ("#define K 3\n@is_def(K)", "#define K 3\n1"),
    ('@for(\tk\t,0,2,@k) // größer\n"größer"', '01 \n"größer"'),
]

FAULTS = [
    ("@missing", "unknown name 'missing'"),
    ("@if(1)", "at least 2 arguments"),
    ("@if(1,a,b,c)", "at most 3 arguments"),
    ("@define(K,1)@define(K,2)", "'K' is already defined"),
    ("#define M(a,b) a\n@expand_macro(M,1)", "takes 2 arguments, not 1"),
    ("@t(i)", "@t takes 2 indexes, not 1"),
    ("@alias(m,in9)", "in9_dim is not defined"),
    ("@alias(m,in0)@m(i)", "@m takes 2 indexes, not 1"),
    ("@assert(n==4,n is @n)", "assertion failed: n is 3"),
    ("@include(missing)", "there is no template 'missing'"),
    ("@expand_op(missing,float32,a,float32)", "missing"),
    ("@{4/0}", "division by zero"),
    ("@{n=1}", "error"),
    ("@{n++}", "there is no ++ or --"),
    ("@{(int)1}", "error"),
    ("@{f(1)}", "error"),
    ("@{010}", "octal"),
    ("@for(i,3,0,x)", "cannot get from 3 to 0"),
    ("@for(i,0,3,0,x)", "step of @for is zero"),
    ("@for(i,0,4097,x)", "4097 rounds"),
    ("@R", "R -> R"),
]


def brief(value):
    return value[:40]


@pytest.mark.parametrize(("text", "expansion"), EXPANSIONS, ids=brief)
def test_expansions(text, expansion):
    assert jf.preprocess(text, DEFINITIONS) == expansion
    from_windows = "\ufeff" + text.replace("\n", "\r\n")
    assert jf.preprocess(from_windows, DEFINITIONS) == expansion
    assert jf.preprocess(from_windows.encode(), DEFINITIONS) == expansion


@pytest.mark.parametrize(("text", "message"), FAULTS, ids=brief)
def test_faults(text, message):
    with pytest.raises(jf.TemplateError, match=re.escape(message)) as caught:
        jf.preprocess(text, DEFINITIONS)
    assert isinstance(caught.value, ValueError)
    assert caught.value.__cause__ is None


def test_alias_defines_each_name_and_indexes_the_tensor():
    empty, *lines, element = jf.preprocess("@alias(m,in0)@m(i,j)", DEFINITIONS).split("\n")
    names = ["", "_p", "_stride0", "_stride1", "_shape0", "_shape1"]
    wanted = [f"#define m{name} in0{name}" for name in names]
    assert sorted(lines) == sorted([*wanted, "#define m_dim 2", "#define m_type float"])
    assert (empty, element) == ("", "m_p[(i)*m_stride0+(j)*m_stride1]")


def test_definitions_are_texts_or_integers():
    definitions = {"a": -3, "b": np.uint8(200), "c": True, "d": b"text"}
    assert jf.preprocess("@a @b @c @d @{a*b}", definitions) == "-3 200 1 text -600"
    with pytest.raises(TypeError, match="the definition of a must be text or an integer"):
        jf.preprocess("@a", {"a": 0.5})
    with pytest.raises(TypeError, match="must be text, not NoneType"):
        jf.preprocess(None)


def test_bytes_that_are_not_utf8_pass_through():
    assert jf.preprocess(b'"\xe9" // \xe9').encode(errors="surrogateescape") == b'"\xe9" '


@pytest.mark.parametrize(
    "call",
    [
        lambda: jf.preprocess("a\0b"),
        lambda: jf.preprocess("a".encode("utf-16")),
        lambda: jf.preprocess("@a", {"a": "1\0 2"}),
        lambda: jf.preprocess("@a", {"a\0b": "1"}),
        lambda: jf.preprocess("a", name="a\0b"),
        lambda: jf.preprocess("a", include_path="a\0b"),
        lambda: jf.elementwise("cut", ["x"], "@x\0 + 1"),
        lambda: jf.code(1, "int32", [], cpu_src=";\0@out(0) = 1;"),
        lambda: jf.code(1, "int32", [], cpu_src=";", cpu_header="\0"),
        lambda: jf.reindex([1, 2], [1], ["i0\0 + 1"]),
        lambda: jf.reindex_reduce([1, 2], "add", [1], ["i0"], ["0\0 + 1"]),
    ],
)
def test_a_nul_is_refused(call):
    with pytest.raises(jf.TemplateError, match="NUL character on line 1"):
        call()


def test_an_error_gives_the_place_the_line_and_the_trail():
    with pytest.raises(jf.TemplateError) as caught:
        jf.preprocess("first\n@for(i,0,2,\n  a + @inner)", {"inner": "b @oops"}, name="mine.jf")
    assert str(caught.value).splitlines() == [
        "<inner>:1:3: error: unknown name 'oops'",
        "    b @oops",
        "      ^",
        "  in @inner at mine.jf:3:7",
        "  in @for at mine.jf:2:1",
    ]


def test_includes_are_searched_in_order(tmp_path):
    first, second = tmp_path / "first", tmp_path / "zweiter größer"
    for directory, files in [
        (first, {"both.jf": "1", "my_defs.h": "#define WIDTH 8\nint dropped;\n"}),
        (second, {"both.jf": "2", "only.jf": "\ufeff[@k]\r\n", "bad.jf": "\n @oops"}),
    ]:
        directory.mkdir()
        for name, text in files.items():
            (directory / name).write_bytes(text.encode())
    path = [first, str(second)]
    assert jf.preprocess("@include(both.jf)@include(only.jf,k=7)", include_path=path) == "1[7]\n"
    assert jf.preprocess("@include(both.jf)", include_path=str(second)) == "2"
    assert jf.preprocess('#include "my_defs.h"\n@{WIDTH}', include_path=first).strip() == "8"
    with pytest.raises(jf.TemplateError, match=r"bad\.jf:2:2"):
        jf.preprocess("@include(bad.jf)", include_path=path)


def test_the_embedded_templates_can_be_included():
    assert "typedef" in jf.preprocess("@include(abi.h)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@(" * 5000 + ")" * 5000, "nest more than 128 deep"),
        ("@{" + "(" * 5000 + "1" + ")" * 5000 + "}", "nests too deeply"),
        ("@for(i,0,4096,@for(j,0,4096,@for(k,0,4096,)))", "more than 50000000 steps"),
        ("@for(i,0,4096,@big)", "longer than 67108864 bytes"),
    ],
    ids=["depth", "expression", "steps", "size"],
)
def test_past_a_limit(text, message):
    with pytest.raises(jf.TemplateError, match=message) as caught:
        jf.preprocess(text, {"big": "x" * 100_000})
    assert len(str(caught.value)) < 5000


def test_a_long_text_is_within_the_limits():
    assert jf.preprocess("a[@{n+1}] = @T;\n" * 200_000, DEFINITIONS) == "a[4] = float;\n" * 200_000


# ---- The python hook ----


@pytest.fixture
def hooks(monkeypatch):
    """The module that `@python.my.hooks.NAME` looks in."""
    module = types.ModuleType("my.hooks")
    monkeypatch.setitem(sys.modules, "my", types.ModuleType("my"))
    monkeypatch.setitem(sys.modules, "my.hooks", module)
    return module


def test_a_hook_gets_python_values_and_the_statement(hooks):
    calls = []

    def record(*arguments, src, **keywords):
        calls.append((arguments, keywords, src.strip()))
        return "<@T>"

    hooks.record, hooks.WIDTH = record, 8
    text = """@python.my.hooks.record(2*WIDTH, "a, b", (1, 2), block=256) f(@T); then
              @python.my.hooks.record() void g() { a; { b; } } end"""
    assert jf.preprocess(text, DEFINITIONS).split() == ["<float>", "then", "<float>", "end"]
    assert calls == [
        ((16, "a, b", (1, 2)), {"block": 256}, "f(@T);"),
        ((), {}, "void g() { a; { b; } }"),
    ]


@pytest.mark.cpu
def test_a_hook_is_imported_and_serves_kernels(tmp_path, monkeypatch, tier):
    name = f"repeating_{tier}"
    (tmp_path / f"{name}.py").write_text("def repeat(count, src): return src * count\n")
    monkeypatch.syspath_prepend(tmp_path)
    source = f"@python.{name}.repeat(3) @out(0) += @in0(0);"
    assert_same(jf.code(1, "int64", [[5]], cpu_src=source), np.array([15]))


def test_hooks_may_expand_templates_on_any_thread(hooks):
    hooks.down = lambda n, src: f"{n} " + jf.preprocess(f"@if({n},@python.my.hooks.down({n}-1);)")
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(jf.preprocess, [f"@python.my.hooks.down({n % 9});" for n in range(99)])
    for n, result in enumerate(results):
        assert result.split() == [str(k) for k in range(n % 9, -1, -1)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("my.hooks.fail()", ZeroDivisionError),
        ("my.hooks.fail(1, 2)", TypeError),
        ("my.hooks.fail(unknown)", NameError),
        ("my.hooks.fail(1 +)", SyntaxError),
        ("my.hooks.nothing()", TypeError),
        ("my.hooks.nul()", jf.TemplateError),
        ("my.hooks.missing()", AttributeError),
        ("my.missing.function()", ModuleNotFoundError),
        ("function()", ValueError),
    ],
)
@pytest.mark.cpu
def test_a_failed_hook_is_the_cause_of_a_template_error(hooks, call, cause):
    hooks.fail, hooks.nothing, hooks.nul = lambda src: 1 / 0, lambda src: None, lambda src: "a\0b"
    text = f"\n@python.{call};"
    for expand in (
        lambda: jf.preprocess(text),
        lambda: jf.code(1, "int32", [], cpu_src=text),
        lambda: jf.elementwise("hooked", ["x"], text)(1.0),
    ):
        with pytest.raises(jf.TemplateError, match=f":2:1: error: .*{cause.__name__}") as caught:
            expand()
        assert type(caught.value.__cause__) is cause
    with pytest.raises(jf.TemplateError) as caught:
        jf.preprocess("@unrelated")
    assert caught.value.__cause__ is None


def test_an_interrupt_in_a_hook_stays_one(hooks):
    def interrupt(src):
        raise KeyboardInterrupt

    hooks.interrupt = interrupt
    with pytest.raises(KeyboardInterrupt):
        jf.preprocess("@python.my.hooks.interrupt();")


@pytest.mark.parametrize("line_end", ["\r", "\r\n", "\n"])
@pytest.mark.parametrize("blanks", ["", " \t"])
def test_any_line_end_ends_a_comment_and_continues_a_macro(line_end, blanks):
    text = f"// a comment\n#define A 1 + \\{blanks}\n2\n@{{A}} \\ x".replace("\n", line_end)
    assert jf.preprocess(text) == "\n#define A 1 + \\\n2\n3 \\ x"
