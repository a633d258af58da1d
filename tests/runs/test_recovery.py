"""Interrupted runs, damaged files and full disks lose nothing and change no score."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from bench.models import features as cache
from tests.made import one

# A real process that saves after every batch, and is slow enough to be stopped midway.
# It takes the other tests' kernel, so that its scores can equal theirs.
SLOWED = """
import time
from bench.cli.main import main
from bench.models import features as cache, frozen
frozen.measure_kernels = lambda *_: {"plain": 1e11}
cache.SHARD_SECONDS, add = 0, cache.FeatureCache.add
cache.FeatureCache.add = lambda *given: (add(*given), time.sleep(0.05))
main()
"""


@pytest.fixture
def run(tiny, survey):
    return [
        "run",
        "--model",
        str(tiny),
        *survey,
        "--protocol",
        "mdl",
        "--seeds",
        "0-1",
        "--batch-tokens",
        "40",
        "--precision",
        "fp32",
    ]


def shards():
    return sorted(Path("cache/features").rglob("*.npz"))


def gain(records):
    return one(records, metric="mdl_gain")["mean"]


def start(words):
    command = [sys.executable, "-c", SLOWED, *words, "--json"]
    # A shell's background job would otherwise pass on that it ignores Ctrl-C.
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=None if sys.platform == "win32" else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_resumes_where_it_was(cli, run, stop, monkeypatch):
    process = start(run)
    while len(shards()) < 5:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.send_signal(getattr(signal, stop))
    errors = process.communicate()[1]
    assert "Traceback" not in errors and ("Interrupted" in errors) == (stop == "SIGINT")
    assert not Path("results").exists()
    resumed = gain(cli.json(*run))
    assert sum(len(np.load(shard)["keys"]) for shard in shards()) == 150
    monkeypatch.setenv("BENCH_CACHE_DIR", "other-cache")
    assert resumed == gain(cli.json(*run, "--output", "other"))


def test_two_runs_share_a_cache_and_an_output_folder(cli, run):
    processes = [start(run), start(run)]
    gains = [gain(json.loads(process.communicate()[0])) for process in processes]
    assert gains[0] == pytest.approx(gains[1], abs=0.01)
    assert gain(cli.json(*run)) in gains


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 2 // 3] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("damage", [flip, truncate, lambda path: path.write_bytes(b"")])
def test_a_damaged_cache_is_repaired(cli, run, damage):
    expected = cli.json(*run)
    for path in [path for path in Path("cache").rglob("*") if path.is_file()]:
        damage(path)
    done = cli(*run, "--output", "other", "--json")
    assert json.loads(done.stdout) == expected and "is damaged" in done.stderr


@pytest.mark.parametrize("pattern", ["*.json", "*.npz"])
def test_a_damaged_result_is_named_and_made_again(cli, run, pattern):
    expected = cli.json(*run)
    truncate(next(Path("results").rglob(pattern)))
    assert "damaged" in cli.refuses("compare", "tiny-bert", "tiny-bert")
    assert cli.json(*run) == expected


@pytest.mark.parametrize("writes", range(0, 12, 2))
def test_a_full_disk_gives_a_sentence_and_leaves_nothing_half_written(cli, run, monkeypatch, writes):
    room = [writes]

    def sync(_):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache, "SHARD_BYTES", 4000)
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", sync)
        assert "No space left on device. Free some space" in cli(*run, code=1).stderr
    assert not list(Path().rglob("*.partial"))
    resumed = gain(cli.json(*run))
    monkeypatch.setenv("BENCH_CACHE_DIR", "other-cache")
    assert resumed == pytest.approx(gain(cli.json(*run, "--output", "other")), abs=0.01)
