"""jitcache export and import, on real kernels."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import database, flip_a_byte_of_code, jitcache, run, run_python

pytestmark = pytest.mark.cpu

PROGRAM = """
    x = jf.arange(1000)
    assert int(jf.sum(x * x + 3)) == 332836500
    assert int(jf.max(x ^ 5)) == 999
    jf.wait_compiles()
    report({name: jf.stats()[name] for name in ("compiles", "disk_hits")})
"""
ALL_COMPILED = {"compiles": 2, "disk_hits": 0}
ALL_FOUND = {"compiles": 0, "disk_hits": 2}
REFUSED = 8


def contents(cache):
    fields = "hash, tier, compiler, options, target, build, size, checksum, key, source, code"
    with database(cache) as connection:
        query = f"SELECT {fields}, ifnull(tuning, '') FROM kernels JOIN contents USING (id)"
        return sorted(connection.execute(query))


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """Two kernels on each tier."""
    cache = tmp_path_factory.mktemp("warm") / "cache"
    for tier in ("tcc", "native"):
        assert run_python(PROGRAM, JITFUSE_CACHE=cache, JITFUSE_TIER=tier) == ALL_COMPILED
    with database(cache) as connection:
        connection.execute("UPDATE kernels SET tuning = 'a verdict' WHERE id = 3")
    return cache


@pytest.fixture
def bundle(warm, tmp_path):
    path = tmp_path / "kernels.bundle"
    report = jitcache(warm, "export", path)
    assert (report["rows"], report["file_size"]) == (4, path.stat().st_size)
    return path


def test_rows_arrive_whole_however_often_they_are_imported(warm, bundle, cache):
    for _ in range(2):
        assert jitcache(cache, "import", bundle)["rows"] == 4
        assert contents(cache) == contents(warm)
    assert jitcache(cache, "verify")["ok"]


def test_a_bundle_can_come_through_a_pipe(warm, bundle, cache):
    run("sh", "-c", 'cat "$0" | jitcache import /dev/stdin', bundle, JITFUSE_CACHE=cache)
    assert contents(cache) == contents(warm)


@pytest.mark.parametrize("way", ["|", '> "$1" && < "$1"'])
def test_a_bundle_can_leave_by_standard_output(warm, cache, tmp_path, way):
    script = f'jitcache export --cache "$0" /dev/stdout {way} jitcache import /dev/stdin'
    done = run("sh", "-c", script, warm, tmp_path / "bundle", JITFUSE_CACHE=cache)
    assert "exported 4 rows" in done.stderr
    assert contents(cache) == contents(warm)


def test_standard_output_is_written_and_not_replaced(warm, bundle, tmp_path):
    with (tmp_path / "output").open("w+b") as output:
        command = ["jitcache", "export", "--cache", warm, "/dev/stdout"]
        subprocess.run(command, stdout=output, check=True)
        output.seek(0)
        assert output.read() == bundle.read_bytes()


@pytest.mark.parametrize("policy", ["auto", "native"])
def test_a_baked_cache_serves_another_user_who_has_no_compiler(warm, tmp_path, policy):
    jitcache(warm, "export", "--tier", "native", tmp_path / "bundle")
    # Root may write anything, so the child gives that up. pytest's directories are private.
    with tempfile.TemporaryDirectory() as directory:
        baked = Path(directory)
        assert jitcache(baked, "import", tmp_path / "bundle")["rows"] == 2
        run("chmod", "-R", "a=rX", baked)
        before = (baked / "kernels.sqlite").read_bytes()
        variables = {"JITFUSE_CACHE": baked, "JITFUSE_TIER": policy, "PATH": ""}
        assert (
            run_python("if os.getuid() == 0: os.setuid(65534)", PROGRAM, **variables) == ALL_FOUND
        )
        assert (baked / "kernels.sqlite").read_bytes() == before


def test_a_devices_binaries_move_too(device, cache, tmp_path):
    first = {"JITFUSE_CACHE": tmp_path / "first", "JITFUSE_DEVICE": device}
    compiles = run_python(PROGRAM, **first)["compiles"]
    jitcache(tmp_path / "first", "export", "--tier", device.partition(":")[0], tmp_path / "bundle")
    assert jitcache(cache, "import", tmp_path / "bundle")["rows"] == compiles > 0
    found = run_python(PROGRAM, JITFUSE_CACHE=cache, JITFUSE_DEVICE=device)
    assert found == {"compiles": 0, "disk_hits": compiles}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:], "damaged or incomplete"),
        (lambda data: data[:-1], "damaged or incomplete"),
        (lambda data: data + b"\0", "damaged or incomplete"),
        (lambda data: b"", "damaged or incomplete"),
        (lambda data: data.replace(b"bundle 1", b"bundle 2", 1), "another version"),
        (lambda data: b"SQLite format 3" + data, "not a bundle"),
        (
            lambda _: (Path(__file__).parents[1] / "cache/corpus/format-1.bundle").read_bytes(),
            "another build of jitfuse (0123456789abcdef0123456789abcdef; this is ",
        ),
    ],
)
def test_a_bad_bundle_leaves_the_cache_as_it_was(warm, bundle, cache, change, reason):
    bundle.write_bytes(change(bundle.read_bytes()))
    assert reason in jitcache(cache, "import", bundle, status=REFUSED)["error"]
    assert not cache.exists()
    shutil.copytree(warm, cache)
    jitcache(cache, "purge", "--tier", "native")
    before = (cache / "kernels.sqlite").read_bytes()
    jitcache(cache, "import", bundle, status=REFUSED)
    assert (cache / "kernels.sqlite").read_bytes() == before


def test_an_import_that_fails_midway_adds_nothing(warm, bundle, cache):
    shutil.copytree(warm, cache)
    jitcache(cache, "purge", "--tier", "native")
    before, blocks = contents(cache), (cache / "kernels.sqlite").stat().st_size // 512 + 8
    script = f'trap "" XFSZ; ulimit -f {blocks}; exec jitcache import "$0"'
    run("sh", "-c", script, bundle, status=5, JITFUSE_CACHE=cache)
    assert contents(cache) == before


def test_a_cache_that_others_can_write_takes_no_import(bundle, cache):
    cache.mkdir()
    cache.chmod(0o777)
    assert "other users can write it" in jitcache(cache, "import", bundle, status=5)["error"]
    assert not list(cache.iterdir())


def test_export_leaves_out_other_builds(warm, cache, tmp_path):
    shutil.copytree(warm, cache)
    with database(cache) as connection:
        connection.execute("UPDATE kernels SET build = 'older' WHERE tier = 'tcc'")
    assert jitcache(cache, "export", tmp_path / "bundle")["rows"] == 2


def test_a_failed_export_leaves_the_file_as_it_was(warm, bundle, cache):
    before = bundle.read_bytes()
    assert "nothing to export" in jitcache(cache, "export", bundle, status=3)["error"]
    shutil.copytree(warm, cache)
    assert (
        "nothing to export" in jitcache(cache, "export", "--tier=cuda", bundle, status=3)["error"]
    )
    damaged = flip_a_byte_of_code(cache)
    assert damaged[:12] in jitcache(cache, "export", bundle, status=1)["error"]
    assert bundle.read_bytes() == before


def test_an_export_that_fails_midway_keeps_the_earlier_bundle(warm, bundle):
    before = bundle.read_bytes()
    script = 'trap "" XFSZ; ulimit -f 1; exec jitcache export "$0"'
    assert "cannot write" in run("sh", "-c", script, bundle, status=5, JITFUSE_CACHE=warm).stderr
    assert bundle.read_bytes() == before
    assert [*bundle.parent.iterdir()] == [bundle]


def test_the_cache_is_not_exported_over_itself(warm, cache):
    shutil.copytree(warm, cache)
    refusal = jitcache(cache, "export", cache / "kernels.sqlite", status=2)
    assert "the cache itself" in refusal["error"]
    assert contents(cache) == contents(warm)


def test_an_export_that_lacks_memory_writes_no_bundle(warm, cache, tmp_path):
    shutil.copytree(warm, cache)
    with database(cache) as connection:
        # No checksum covers the verdicts. Each fits the limit, and the four together do not.
        connection.execute("UPDATE kernels SET tuning = ?", ["x" * (3 << 20)])
    script = 'ulimit -d 20000; exec jitcache export "$0"'
    done = run("sh", "-c", script, tmp_path / "bundle", status=5, JITFUSE_CACHE=cache)
    assert "out of memory" in done.stderr
    assert not (tmp_path / "bundle").exists()


def test_files_that_cannot_be_used(warm, cache, tmp_path):
    for command, path, status, reason in [
        ("export", "/dev/full", 5, "No space left"),
        ("export", tmp_path / "no/bundle", 5, "cannot write"),
        ("import", tmp_path / "absent", 5, "cannot read"),
        ("import", tmp_path, 5, "cannot read"),
        ("import", "/dev/zero", REFUSED, "not a bundle"),
    ]:
        assert reason in jitcache(warm, command, path, status=status)["error"]
    assert "import needs a FILE" in jitcache(cache, "import", status=2)["error"]
