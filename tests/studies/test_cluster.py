"""A sweep on a real two-node Ray cluster that binds to 127.0.0.1 and contacts nothing else."""

import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests import made

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(monkeypatch):
    # Before Ray is imported: otherwise it finds its address by opening a socket towards a public DNS server.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    pytest.importorskip("ray", reason='install Ray with `pip install ".[ray]"`')
    from ray._private import node, ray_constants
    from ray.cluster_utils import Cluster

    assert not ray_constants.ENABLE_RAY_CLUSTER
    # This process asks cloud metadata addresses even when the dashboard and usage statistics are off.
    monkeypatch.setattr(node.Node, "start_api_server", lambda *_, **__: None)
    nodes = Cluster()
    try:
        for _ in range(2):
            nodes.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False)
        yield nodes.address
    finally:
        nodes.shutdown()


def kill_a_worker_midway(killed, done):
    """Kills one of this test's own workers, once features have been encoded."""
    while not killed and not done.wait(0.02):
        for process in psutil.Process().children(recursive=True) if any(Path("cache").glob("features/*/*.npz")) else ():
            with suppress(psutil.Error):
                if not killed and "".join(process.cmdline()).startswith("ray::work"):
                    process.kill()
                    killed.append(process.pid)


def test_scores_equal_a_local_runs_after_a_worker_is_killed(cli, tiny, cluster, monkeypatch):
    (made.model_folder(Path("broken")) / "model.safetensors").write_bytes(b"half")
    other = made.model_folder(Path("other"), "gpt2")
    words = (
        "sweep",
        "--task",
        "agreement",
        "--layers",
        "all",
        "--precision",
        "fp32",
        "--models",
        tiny,
        other,
    )
    killed, done = [], threading.Event()
    threading.Thread(target=kill_a_worker_midway, args=(killed, done), daemon=True).start()
    first = cli(*words, "broken", "--ray", cluster, code=1)
    done.set()
    assert killed and "Sent 3 jobs to 2 nodes" in first.stderr and "broken failed. Cannot use" in first.stderr
    again = cli(*words, "--ray", cluster)
    assert "Sent" not in again.stderr and "Saved" not in again.stderr

    on_cluster = cli.json(*words)
    monkeypatch.setenv("BENCH_CACHE_DIR", "local-cache")
    local = cli.json(*words, "--output", "local")
    assert [each["mean"] for each in on_cluster] == pytest.approx([each["mean"] for each in local], rel=1e-3, abs=1e-3)
