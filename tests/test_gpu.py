"""On a GPU every path gives the CPU's scores. Without one these skip, in the project's own CI too."""

import numpy as np
import pytest
import torch

import bench
from tests import made

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
TEXTS = ["w1 w2 w3", "the shop", "w9 " * 30]


@pytest.mark.parametrize("kind", made.ARCHITECTURES)
def test_vectors_are_the_cpus(tmp_path, kind):
    folder = made.model_folder(tmp_path / kind, kind)
    on_cpu, on_gpu = (bench.embed(folder, TEXTS, "fp32", device=device) for device in ("cpu", "cuda"))
    for cpu_layer, gpu_layer in zip(on_cpu, on_gpu, strict=True):
        np.testing.assert_allclose(gpu_layer, cpu_layer, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("more", [[], ["--group-column", "author"], ["--text-column", "author"]])
def test_the_linear_probe_gives_the_cpus_scores(cli, tiny, survey, more, monkeypatch):
    def scores(device):
        monkeypatch.setenv("BENCH_CACHE_DIR", f"cache-{device}")
        options = ["--layers", "all", "--precision", "fp32", "--device", device, "--output", device]
        records = cli.json("run", "--model", tiny, *survey, *more, *options)
        return [record["mean"] for record in records if record["metric"] in ("macro_f1", "mdl_gain")]

    assert scores("cuda") == pytest.approx(scores("cpu"), abs=0.01)


def test_a_model_too_large_for_the_gpu_is_offloaded(tiny, monkeypatch):
    exact = bench.embed(tiny, TEXTS, "fp32", device="cpu")
    monkeypatch.setenv("BENCH_MAX_MEMORY", "60kB")
    np.testing.assert_allclose(bench.embed(tiny, TEXTS, "fp32", device="cuda"), exact, atol=1e-4)


def whole_sample_f1(cli, tiny, survey, *options):
    records = cli.json("run", "--model", tiny, *survey, *options, "--seeds", "0", "--output", options[-1])
    return [record["mean"] for record in records if (record["model"], record["metric"]) == (tiny.name, "macro_f1")][-1]


def test_the_mlp_probe_learns_there(cli, tiny, survey):
    assert whole_sample_f1(cli, tiny, survey, "--probe", "mlp", "--device", "cuda") > 0.75


def test_fine_tuning_learns_there(cli, tiny, survey, monkeypatch):
    # The protocol's rates are too low for a model that starts from random weights.
    monkeypatch.setattr("bench.protocols.finetune.LEARNING_RATES", (3e-3,))
    options = ["--protocol", "finetune", "--precision", "bf16", "--device", "cuda"]
    assert whole_sample_f1(cli, tiny, survey, *options) > 0.75
