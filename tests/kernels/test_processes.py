"""Kernel caches, odd installs, other CPUs, threads and child processes."""

import compileall
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from catalogue import SMALL

import idxgen as ig

ROOT = Path(__file__).parents[2]
JOB = "import idxgen; print(idxgen.shuffled(99).indices(seed=0, epoch=0).tolist())"
EXPECTED = str(ig.shuffled(99).indices(seed=0, epoch=0).tolist())
HITS = f"{JOB}; print(sum(idxgen.kernels.laps.shuffle_one_lap.stats.cache_hits.values()))"
# Permissions do not stop root, so this refuses each write instead.
READ_ONLY = """
import os, sys
def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError(arguments[0])
sys.addaudithook(refuse)
"""


def start(code, folder=None, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.Popen(command, cwd=folder, env=inherited | environment, stdout=subprocess.PIPE, text=True)


def output(process):
    text = process.communicate(timeout=600)[0]
    assert process.returncode == 0, text
    return text.strip()


@pytest.fixture
def install():
    """A copy of the package with nothing cached, in a folder that any user can read."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        shutil.copytree(ROOT / "idxgen", Path(folder, "idxgen"), ignore=shutil.ignore_patterns("__pycache__"))
        yield Path(folder)


def test_eight_processes_start_cold_at_once_and_leave_a_good_cache(install):
    assert {output(process) for process in [start(JOB, install) for _ in range(8)]} == {EXPECTED}
    assert output(start(HITS, install)).splitlines() == [EXPECTED, "1"]


def test_a_damaged_cache_is_compiled_again(install):
    output(start(JOB, install))
    for damage in (lambda data: data[: len(data) // 2], lambda data: data[:900] + bytes(200) + data[1100:]):
        files = list(install.rglob("*.nbc"))
        for path in files:
            path.write_bytes(damage(path.read_bytes()))
        assert files and output(start(JOB, install)) == EXPECTED


def edit_a_callee(install):
    keys = install / "idxgen" / "kernels" / "keys.py"
    keys.write_text(keys.read_text().replace("word, 31)", "word, 29)"))


def test_editing_a_callee_leaves_no_stale_caller_and_no_old_entries(install):
    assert output(start(JOB, install)) == EXPECTED
    entries = len(list(install.rglob("*.nbc")))
    edit_a_callee(install)
    edited = output(start(JOB, install))
    assert len(list(install.rglob("*.nbc"))) == entries
    assert edited != EXPECTED and edited == output(start(JOB, install, NUMBA_CACHE_DIR=str(install / "fresh")))


def test_kernels_import_only_from_the_sources_that_name_their_cache():
    sources = (ROOT / "idxgen" / "kernels").glob("*.py")
    assert [path.name for path in sources if re.search(r"(from|import) (\.\.|idxgen)", path.read_text())] == []


def test_a_users_kernel_follows_its_edits(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from idxgen.kernels.jit import kernel\nfrom steps import STEP\n@kernel\ndef add(x):\n    return x + STEP\n"
    )
    for step in (1, 20):
        (tmp_path / "steps.py").write_text(f"STEP = {step}")
        assert output(start("import mine; print(mine.add(100))", tmp_path, PYTHONPATH=str(ROOT))) == str(100 + step)


def zipped(install):
    return shutil.make_archive(str(install / "packed"), "zip", install, "idxgen")


def without_sources(install):
    """As a frozen program has it."""
    frozen = shutil.copytree(install / "idxgen", install / "frozen" / "idxgen", dirs_exist_ok=True)
    compileall.compile_dir(frozen, quiet=1, force=True, legacy=True)
    for source in frozen.rglob("*.py"):
        source.unlink()
    return str(frozen.parent)


@pytest.mark.parametrize("pack, hits", [(zipped, "1"), (without_sources, "0")])
def test_a_packed_install_follows_an_upgrade(pack, hits, install, tmp_path):
    environment = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": pack(install)}
    assert output(start(JOB, tmp_path, **environment)) == EXPECTED
    assert output(start(HITS, tmp_path, **environment)).splitlines() == [EXPECTED, hits]
    edit_a_callee(install)
    pack(install)
    assert output(start(JOB, tmp_path, **environment)) != EXPECTED


def test_a_zip_install_with_nowhere_to_write(install, tmp_path):
    environment = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": zipped(install)}
    assert output(start(READ_ONLY + JOB, tmp_path, **environment)) == EXPECTED


@pytest.mark.parametrize("own_folder", [False, True])
def test_a_warm_cache_is_used_where_nothing_can_be_written(own_folder, install):
    environment = {"NUMBA_CACHE_DIR": str(install / "cache")} if own_folder else {}
    output(start(JOB, install, **environment))
    assert output(start(READ_ONLY + HITS, install, **environment)).splitlines() == [EXPECTED, "1"]


def test_without_the_compiler_the_error_names_the_setting():
    code = f"try:\n    {JOB}\nexcept RuntimeError as error:\n    print(error)"
    assert "Unset NUMBA_DISABLE_JIT" in output(start(code, NUMBA_DISABLE_JIT="1"))


def test_an_install_with_nowhere_to_write(install):
    # Permissions do not stop root, so plain files stand where the cache folders would go.
    (install / "idxgen" / "kernels" / "__pycache__").touch()
    (install / "home").touch()
    assert output(start(JOB, install, HOME=str(install / "home"), XDG_CACHE_HOME=str(install / "home"))) == EXPECTED
    assert not list(install.rglob("*.nbc"))


def test_importing_compiles_nothing_and_imports_no_framework(install):
    code = "import sys, idxgen, idxgen_adapters.plain; print({'torch', 'tqdm', 'matplotlib'} & set(sys.modules))"
    assert output(start(code, install)) == "set()" and not list(install.rglob("*.nbc"))


def test_streams_are_the_same_on_a_generic_cpu_with_one_signature_per_kernel(tmp_path):
    code = f"""
import sys, pytest
code = pytest.main(["-q", "-W", "default", "-p", "no:cacheprovider", {str(ROOT / "tests/core/test_streams.py")!r}])
from numba.core.dispatcher import Dispatcher
kernels = [k for name, m in list(sys.modules.items()) if name.startswith("idxgen.kernels") for k in vars(m).values()]
cached = [k for k in kernels if isinstance(k, Dispatcher) and not k.targetoptions.get("no_cpython_wrapper")]
print(len(cached) > 30, [k for k in cached if len(k.signatures) > 1])
sys.exit(code)
"""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    optional_features = " ".join(np.show_config(mode="dicts")["SIMD Extensions"].get("found", []))
    process = start(code, NPY_DISABLE_CPU_FEATURES=optional_features, **generic)
    assert output(process).splitlines()[-1] == "True []"


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_oversized_requests_are_refused_under_a_memory_cap():
    code = """
import resource, idxgen as ig
big, when = ig.shuffled(10**12), {"seed": 0, "epoch": 0}
scenes = ig.scenes([0, 0], batch_size=2, num_batches=10**12, frames_per_sequence=2)
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
for call in (
    lambda: big.indices(**when),
    lambda: list(big.shard(**when)),
    lambda: big.shard(**when)[::2],
    lambda: big.shard(**when).padding(),
    lambda: big.batch(2).shard(**when)[:],
    lambda: next(iter(big.batch(10**11).shard(**when))),
    lambda: scenes.indices(**when),
    lambda: scenes.shard(**when).padding(),
    lambda: ig.balanced(range(10**12)),
    lambda: ig.capped_choice(5, 10**12, replace=True, seed=0),
):
    try:
        call()
    except MemoryError:
        print("refused")
print(len(next(iter(big.batch(32).shard(**when)))))
"""
    assert output(start(code)).split() == ["refused"] * 10 + ["32"]


def read(job):
    plan, epoch = job
    return plan.indices(seed=0, epoch=epoch).tolist()


JOBS = [(plan, epoch) for plan in SMALL.values() for epoch in range(8)]


def test_threads_share_plans():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, JOBS * 5)) == list(map(read, JOBS)) * 5


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_child_processes(method):
    expected = list(map(read, JOBS))
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(read, JOBS) == expected


def test_compiling_ahead_leaves_nothing_to_compile(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    assert str(tmp_path) in output(start("import runpy; runpy.run_module('idxgen', run_name='__main__')", **settings))
    compiled = set(tmp_path.rglob("*.nbc"))
    output(start("from catalogue import SMALL; [p.indices(seed=0, epoch=0) for p in SMALL.values()]", **settings))
    assert compiled and set(tmp_path.rglob("*.nbc")) == compiled
