"""Models that do not fit: counting them, the memory that there is, bf16 weights and offloading."""

from pathlib import Path

import pytest
import torch
import transformers

import bench
from bench.models import devices, frozen
from bench.models.files import count_parameters
from bench.models.resolve import resolve_model
from tests import made
from tests.helpers import BROKEN, CPU, TEXTS, assert_same

LONG = " ".join(made.WORDS)


@pytest.mark.parametrize(
    ("kind", "shape", "billions"),
    [
        ("mixtral", {}, 46.6),
        ("olmoe", {"intermediate_size": 1024}, 6.8),
        (
            "t5",
            {"d_model": 2048, "d_ff": 5120, "num_layers": 24, "num_heads": 32, "feed_forward_proj": "gated-gelu"},
            2.8,
        ),
    ],
)
def test_every_expert_and_the_decoder_are_counted(kind, shape, billions):
    transformers.AutoConfig.for_model(kind, **shape).save_pretrained("model")
    Path("model/model.safetensors").touch()
    assert count_parameters(resolve_model("model")) / 1e9 == pytest.approx(billions, abs=0.06)


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/", {"memory.max": "5000000"}),
        ("0::/slurm/job/step", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": "5000000"}),
        ("3:cpu,cpuacct:/docker/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "5000000"}),
    ],
)
def test_a_containers_limit_is_the_memory_that_there_is(monkeypatch, own, limits):
    monkeypatch.setattr(devices, "CGROUPS", Path("groups"))
    monkeypatch.setattr(devices, "OWN_CGROUPS", Path("own"))
    Path("own").write_text(own + "\n")
    for name, limit in limits.items():
        (file := Path("groups", name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(limit + "\n")
    assert devices.total_memory(CPU) == 5_000_000


def test_a_slurm_jobs_limit_counts_without_a_group(monkeypatch):
    monkeypatch.delenv("SLURM_MEM_PER_NODE", raising=False)
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert devices.total_memory(CPU) == 200 * 2**20


def test_weights_too_large_for_fp32_load_in_bf16(tiny, monkeypatch):
    exact = bench.embed(tiny, TEXTS)
    monkeypatch.setattr(devices, "total_memory", lambda _: 80_000)
    assert frozen.FrozenModel(resolve_model(str(tiny)), CPU, "auto").encoder.network.dtype == torch.bfloat16
    assert_same(bench.embed(tiny, TEXTS), exact, 0.1)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in made.ARCHITECTURES),
        ("deberta-v2", made.DEBERTA_V3),
        *((kind, {"auto": "AutoModelForMaskedLM"}) for kind in ("bert", "roberta", "albert")),
        ("mpnet", {"auto": "AutoModelForMaskedLM", **made.ARCHITECTURES["bert"]}),
    ],
)
@pytest.mark.parametrize(("precision", "memory", "tolerance"), [("fp32", "30kB", 2e-5), ("auto", "15kB", 0.1)])
def test_a_model_too_large_for_the_device_is_offloaded_to_disk(
    monkeypatch, kind, options, precision, memory, tolerance
):
    folder = made.model_folder(Path("model"), kind, **options)
    exact = bench.embed(folder, [*TEXTS, LONG], "fp32")
    monkeypatch.setenv("BENCH_MAX_MEMORY", memory)
    network = frozen.FrozenModel(resolve_model(str(folder)), CPU, precision).encoder.network
    assert any(weight.is_meta for weight in network.parameters())
    assert_same(bench.embed(folder, [*TEXTS, LONG], precision), exact, tolerance)


def test_an_offloaded_model_that_lacks_a_weight_is_refused(monkeypatch):
    BROKEN["encoder.layer.1.output.dense.bias"](made.model_folder(Path("model")))
    monkeypatch.setenv("BENCH_MAX_MEMORY", "60kB")
    with pytest.raises(bench.InputError, match="lacks weights"):
        bench.embed("model", TEXTS, "fp32")
