"""On a GPU every path gives the CPU's results. Where there is no such GPU, the tests run on a stand-in for it."""

from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
import transformers

import bench
from bench.models import devices
from bench.models.encoder import Encoder
from bench.probes import ridge
from tests import made
from tests.masked_models import difference
from tests.pretend_gpu import pretend

TEXTS = ["w1 w2 w3", "the shop", "w9 " * 30]
IS_REAL = {"cuda": torch.cuda.is_available(), "mps": devices.mps_works()}
cuda_only = pytest.mark.parametrize("gpu", ["cuda"], indirect=True)


@pytest.fixture(params=["cuda", "mps"])
def gpu(request):
    if IS_REAL[request.param]:
        yield request.param
        return
    with pretend(request.param):
        yield request.param


@pytest.fixture(autouse=True)
def no_code_is_fetched(monkeypatch):
    def fetch(*_, **__):
        pytest.fail("transformers was about to fetch kernels from the Hub")

    monkeypatch.setattr(transformers.modeling_utils, "kernelize", fetch)


@pytest.fixture
def nli():
    names = dict(enumerate(["entailment", "neutral", "contradiction"]))
    made.write_csv(Path("codebook.csv"), [["label", "description"], ["left", "w1 w2 w3"], ["right", "w11 w12 w13"]])
    return made.model_folder(Path("nli"), auto="AutoModelForSequenceClassification", id2label=names)


def scores(cli, device, *options):
    records = cli.json("run", *options, "--seeds", "0", "--train-sizes", "50", "--device", device, "--output", device)
    return [record["mean"] for record in records if record["metric"] in ("macro_f1", "mdl_gain")]


@pytest.mark.parametrize("kind", made.ARCHITECTURES)
def test_vectors_are_the_cpus(tmp_path, gpu, kind):
    folder = made.model_folder(tmp_path / kind, kind)
    on_cpu, on_gpu = (bench.embed(folder, TEXTS, "fp32", device=device) for device in ("cpu", gpu))
    for cpu_layer, gpu_layer in zip(on_cpu, on_gpu, strict=True):
        np.testing.assert_allclose(gpu_layer, cpu_layer, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "more",
    [
        ["--layers", "all", "--control", "baseline:length"],
        ["--group-column", "author"],
        ["--text-column", "author"],
        ["--codebook", "codebook.csv", "--model", "entails:nli+baseline:tfidf"],
    ],
)
def test_the_linear_probe_and_the_codebook_give_the_cpus_scores(cli, tiny, survey, nli, gpu, more):
    options = ["--model", tiny, *survey, *more, "--precision", "fp32"]
    assert scores(cli, gpu, *options) == pytest.approx(scores(cli, "cpu", *options), abs=0.01)


def test_the_mlp_probe_gives_the_cpus_scores(cli, tiny, survey, gpu, monkeypatch):
    monkeypatch.setattr("bench.probes.mlp.MAX_EPOCHS", 4)
    options = ["--model", tiny, *survey, "--probe", "mlp", "--precision", "fp32"]
    assert scores(cli, gpu, *options) == pytest.approx(scores(cli, "cpu", *options), abs=0.03)


def test_fine_tuning_learns_there(cli, tiny, survey, gpu, monkeypatch):
    # The protocol's rates are too low for a model that starts from random weights.
    monkeypatch.setattr("bench.probes.finetune.LEARNING_RATES", (1e-2,))
    precision = "bf16" if gpu == "cuda" else "fp32"
    assert scores(cli, gpu, "--model", tiny, *survey, "--protocol", "finetune", "--precision", precision)[-1] > 0.75


def test_labels_are_the_cpus(cli, tiny, survey, nli, gpu):
    for device in ("cpu", gpu):
        where = ["--precision", "fp32", "--device", device, "--output", f"{device}.csv"]
        corpus = made.write_csv(Path("corpus.csv"), made.survey_rows(60, seed=1))
        cli(
            "label",
            "--model",
            f"entails:nli+{tiny}",
            "--codebook",
            "codebook.csv",
            *survey,
            "--unlabelled",
            corpus,
            *where,
        )
    np.testing.assert_allclose(pandas.read_csv(f"{gpu}.csv").p_left, pandas.read_csv("cpu.csv").p_left, atol=1e-3)


def test_adapting_gives_the_cpus_weights(cli, adapt, gpu, monkeypatch):
    from accelerate.state import AcceleratorState

    for device in ("cpu", gpu):
        # accelerate remembers one device for the whole process.
        AcceleratorState._reset_state(reset_partial_state=True)
        cli(*adapt, "--steps", 3, "--max-tokens", 32, "--precision", "fp32", "--device", device, "--output", device)
    AcceleratorState._reset_state(reset_partial_state=True)
    assert difference("cpu", gpu) < 1e-4


def test_a_model_too_large_for_the_gpu_is_offloaded(cli, tiny, survey, nli, gpu, monkeypatch, capsys):
    entailment = ["--model", "entails:nli", "--codebook", "codebook.csv", *survey]
    exact, exact_scores = bench.embed(tiny, TEXTS, "fp32", device="cpu"), scores(cli, "cpu", *entailment)
    monkeypatch.setenv("BENCH_MAX_MEMORY", "60kB")
    np.testing.assert_allclose(bench.embed(tiny, TEXTS, "fp32", device=gpu), exact, atol=1e-4)
    assert "does not fit on one device" in capsys.readouterr().err
    assert "does not fit on one device" in cli("run", *entailment, "--seeds", 1, "--device", gpu).stderr
    assert scores(cli, gpu, *entailment) == pytest.approx(exact_scores, abs=0.01)


def test_training_keeps_to_the_memory_that_it_may_use(cli, tiny, survey, adapt, monkeypatch):
    monkeypatch.setenv("BENCH_MAX_MEMORY", "60kB")
    for command in (["run", "--model", tiny, *survey, "--protocol", "finetune"], adapt):
        assert "BENCH_MAX_MEMORY" in cli(*command, "--output", "out", code=1).stderr


def test_weights_go_straight_to_the_device(tiny, gpu, monkeypatch):
    load, places = transformers.AutoModel.from_pretrained, []

    def watched(*arguments, **options):
        network, report = load(*arguments, **options)
        places.extend(weight.device.type for weight in network.parameters())
        return network, report

    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", watched)
    bench.embed(tiny, TEXTS, "fp32", device=gpu)
    assert set(places) == {gpu}


@cuda_only
def test_tf32_is_off_during_a_run_and_on_again_after_it(gpu, request):
    folder = made.model_folder(Path("model"), initializer_range=0.3)
    exact = bench.embed(folder, TEXTS, "fp32", device="cpu")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    pair = made.network(initializer_range=0.3).to(gpu), made.tokenizer()
    rounded = Encoder(*pair, 64)
    assert np.abs(rounded.pool(rounded.tokenize(TEXTS, 64))[-1] - exact[-1]).max() > 1e-3
    for model in (folder, pair):
        np.testing.assert_allclose(bench.embed(model, TEXTS, "fp32", device=gpu), exact, atol=1e-4)
    assert torch.get_float32_matmul_precision() == "high"


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
def test_a_backends_own_precision_is_restored_too(request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    with devices.full_precision():
        assert not torch.backends.cuda.matmul.allow_tf32
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


@pytest.mark.parametrize("failure", ["Invalid buffer size: 9.00 GB", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_batch_that_the_device_cannot_hold_is_halved(tiny, gpu, failure, monkeypatch):
    exact, pool, released = bench.embed(tiny, TEXTS, "fp32", device="cpu"), Encoder.pool, []

    def small_device(encoder, batch, layers=None):
        if len(batch) == len(TEXTS):
            raise RuntimeError(failure)
        return pool(encoder, batch, layers)

    monkeypatch.setattr(Encoder, "pool", small_device)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: released.append(True))
    np.testing.assert_allclose(bench.embed(tiny, TEXTS, "fp32", device=gpu), exact, atol=1e-4)
    assert released


@cuda_only
def test_the_probe_moves_to_the_cpu_when_cusolver_fails(cli, tiny, survey, gpu, monkeypatch):
    eigh, failures = torch.linalg.eigh, []

    def failing(matrix):
        if matrix.is_cuda:
            failures.append(matrix)
            raise RuntimeError(
                "cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`"
            )
        return eigh(matrix)

    monkeypatch.setattr(torch.linalg, "eigh", failing)
    options = ["--model", tiny, *survey, "--precision", "fp32"]
    assert scores(cli, gpu, *options) == pytest.approx(scores(cli, "cpu", *options), abs=0.01)
    assert failures


def test_an_old_gpu_is_told_which_build_it_needs(monkeypatch, capsys):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "mps_works", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", lambda _: "nvidia-smi")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    devices.choose_device(None)
    assert "whl/cu126" in capsys.readouterr().err

    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch, "zeros", no_kernel)
    with pytest.raises(bench.InputError, match="whl/cu126"):
        devices.choose_device("cuda")


def test_a_model_in_half_precision_is_recorded_as_that(survey):
    for _ in range(2):
        results = bench.run((made.network().half(), made.tokenizer()), protocols="mdl", **made.QUICK)
        assert [stored.result.settings.precision for stored in results.stored] == ["fp16"]
    assert len(list(Path("results").rglob("*.json"))) == 1


@pytest.mark.parametrize(
    ("kind", "place", "planted", "failure"),
    [
        ("cuda", (ridge, "_one_hot"), lambda real: lambda *given: real(*given).cpu(), "same device"),
        ("cuda", (Encoder, "_padded"), lambda real: lambda *given: real(*given).cpu(), "same device"),
        ("mps", (Encoder, "pooled_states"), lambda real: lambda *given: [real(*given)[0].double()], "float64"),
        ("mps", (Encoder, "pooled_states"), lambda real: lambda *given: [real(*given)[0].numpy()], "to numpy"),
    ],
)
def test_the_stand_in_fails_on_a_planted_fault(tiny, survey, monkeypatch, kind, place, planted, failure):
    if IS_REAL[kind]:
        pytest.skip("this machine has the real device")
    with pretend(kind) as kernels:
        bench.run(tiny, protocols="mdl", device=kind, output="sound", **made.QUICK)
        assert kernels.products
        monkeypatch.setenv("BENCH_CACHE_DIR", "another cache")
        monkeypatch.setattr(*place, planted(getattr(*place)))
        with pytest.raises((RuntimeError, bench.InputError), match=failure):
            bench.run(tiny, protocols="mdl", device=kind, **made.QUICK)
