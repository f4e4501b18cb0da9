"""JITFUSE_TRACE, from one process and from several."""

import json
import signal

import pytest

import jitfuse as jf
from support import python_command, run, run_python

pytestmark = pytest.mark.cpu


def events(path, category):
    found = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
    return [event for event in found if event.get("cat", event["ph"]) == category]


def launches(path):
    return [event["name"] for event in events(path, "launch")]


def test_compiles_loads_and_launches_are_on_their_threads(tmp_path, cache):
    trace = tmp_path / "trace.json"
    program = """
        x = jf.asarray([1.0]) * jf.arange(1 << 20)
        while not jf.stats()["native_compiles"] + jf.stats()["disk_hits"]:
            jf.eval(jf.sum(jf.sin(x)))
            jf.wait_compiles()
        report(os.getpid())
    """
    main = run_python(program, JITFUSE_TRACE=trace, JITFUSE_CACHE=cache)
    names = {event["tid"]: event["args"]["name"] for event in events(trace, "M")}
    compiles = {(e["name"], e["args"]["tier"], e["tid"] == main) for e in events(trace, "compile")}
    assert compiles == {("compile", "tcc", True), ("promote", "native", False)}
    assert "jitfuse-compile" in names.values()
    first, compiled = events(trace, "launch")[0], events(trace, "compile")[0]
    assert first["args"]["kernel"] == compiled["args"]["kernel"]
    assert compiled["ts"] + compiled["dur"] <= first["ts"]

    run_python(program, JITFUSE_TRACE=trace, JITFUSE_CACHE=cache)
    assert [event["name"] for event in events(trace, "cache")][:1] == ["cache hit"]


def test_pool_threads_have_shares_within_launches(tmp_path):
    trace = tmp_path / "trace.json"
    jf.set_option("threads", 2)
    jf.set_option("trace", trace)
    for _ in range(1000):
        jf.eval(jf.sum(jf.sin(jf.arange(1 << 22, dtype=jf.float64))))
        shares = events(trace, "share")
        if len({share["tid"] for share in shares}) != 1:
            break
    jf.set_option("trace", None)
    assert len({share["tid"] for share in shares}) > 1
    spans = [(event["ts"], event["ts"] + event["dur"]) for event in events(trace, "launch")]
    assert all(any(start <= share["ts"] <= end for start, end in spans) for share in shares)


def test_the_option_moves_the_trace_and_names_are_escaped(tmp_path):
    first, second, x = tmp_path / "first", tmp_path / "second", jf.asarray([1.0])
    odd = jf.elementwise('"\\\n\N{GREEK SMALL LETTER PI}' * 20, ["x"], "@x + 1")
    jf.set_option("trace", first)
    assert launches(first) == []
    jf.eval(x + x)
    with pytest.raises(ValueError, match="it takes a regular file that can be written"):
        jf.set_option("trace", tmp_path / "no" / "such")
    jf.eval(odd(x))
    for _ in range(2):
        jf.set_option("trace", second)
        jf.eval(x * x)
    assert jf.get_option("trace") == str(second)
    jf.set_option("trace", "off")
    jf.eval(x - x)
    assert launches(first)[0] == "add"
    assert launches(first)[1].startswith("___\N{GREEK SMALL LETTER PI}___")
    assert launches(second) == ["multiply"]
    assert sorted(tmp_path.iterdir()) == [first, second]


def test_children_have_files_of_their_own(tmp_path):
    program = """
        import subprocess
        x = jf.asarray([1.0])
        jf.eval(x + x)
        os.chdir("/")
        if not (forked := os.fork()):
            jf.eval(x * x)
            os._exit(0)
        os.wait()
        code = "import jitfuse as jf; jf.eval(-jf.asarray([1]))"
        started = subprocess.Popen([sys.executable, "-c", code], cwd=os.environ["HERE"])
        started.wait()
        jf.eval(x - x)
        report([forked, started.pid])
    """
    done = run(*python_command(program), cwd=tmp_path, JITFUSE_TRACE="trace", HERE=tmp_path)
    forked, started = json.loads(done.stdout)
    assert {path.name: launches(path) for path in tmp_path.iterdir()} == {
        "trace": ["add", "subtract"],
        f"trace.{forked}": ["multiply"],
        f"trace.{started}": ["negative"],
    }


def test_a_killed_process_leaves_a_whole_trace(tmp_path):
    command = python_command("jf.eval(-jf.asarray([1])); os.kill(os.getpid(), 9)")
    run(*command, status=-signal.SIGKILL, JITFUSE_TRACE=tmp_path / "trace")
    assert launches(tmp_path / "trace") == ["negative"]


@pytest.mark.parametrize("limit_first", [True, False])
def test_a_trace_that_runs_out_of_room_ends_whole(tmp_path, limit_first):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    start = "jf.set_option('trace', 'trace')"
    work = "report(sum(int(-jf.asarray(k)) for k in range(100)))"
    parts = (limit, start) if limit_first else (start, limit)
    done = run(*python_command(*parts, work), cwd=tmp_path)
    assert (done.stdout, done.stderr.count("\n")) == ("-4950\n", 1)
    assert "ends early" in done.stderr
    assert 0 < len(launches(tmp_path / "trace")) < 100


@pytest.mark.parametrize("name", ["no/such", "."])
def test_a_path_that_cannot_be_written_is_named(tmp_path, name):
    command = python_command("jf.eval(-jf.asarray([1]))")
    done = run(*command, status=1, cwd=tmp_path, JITFUSE_TRACE=name)
    assert f"JITFUSE_TRACE cannot be '{name}': it takes a regular file" in done.stderr
