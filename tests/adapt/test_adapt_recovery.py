"""A run of `bench adapt` that is stopped, damaged or shared."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from bench.adapt import training
from bench.outputs import claiming
from tests.masked_models import difference, masked_model

# Another process times the real kernels and may choose bf16, whose rounding depends on how a batch is split.
EXACTLY = ["--device", "cpu", "--precision", "fp32"]


@pytest.fixture
def old_bert():
    """With dropout, and with LayerNorms under the names that bert-base-uncased has."""
    folder = masked_model(Path("bert"), "bert", hidden_dropout_prob=0.1)
    weights = load_file(folder / "model.safetensors")
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight + 0.3 * ("Norm" in name)
        for name, weight in weights.items()
    }
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})
    return folder


def zeroed(checkpoint):
    file = checkpoint / "model.safetensors"
    save_file({name: 0 * weight for name, weight in load_file(file).items()}, file, {"format": "pt"})


DAMAGE = {
    "none": (lambda checkpoint: None, 12),
    "zeroed weights": (zeroed, 10),
    "no optimiser": (lambda checkpoint: (checkpoint / "optimizer.pt").unlink(), 10),
    "half a seal": (lambda checkpoint: (checkpoint / "whole").write_text("{"), 10),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_stopped_run_goes_on_from_a_sound_checkpoint_to_the_same_weights(cli, adapt, old_bert, monkeypatch, damage):
    command, seal = [*adapt, "--model", old_bert, "--steps", "20", "--learning-rate", "0.01"], training.seal
    cli(*command, "--output", "whole")

    def stopping(folder, step):
        seal(folder, step)
        if step == 12:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training, "seal", stopping)
        cli(*command, "--output", "stopped", code=1)
    harm, step = DAMAGE[damage]
    harm(Path("stopped/checkpoints/checkpoint-12"))
    assert f"going on from step {step}" in cli(*command, "--output", "stopped").stderr
    assert difference("stopped", "whole") < 1e-6


def test_a_finished_model_that_was_cut_short_is_not_called_done(cli, adapt):
    cli(*adapt, "--steps", "1", "--output", "out")
    os.truncate("out/model.safetensors", 5000)
    assert "model.safetensors has been damaged" in cli.refuses(*adapt, "--steps", "1", "--output", "out")


def test_a_second_run_on_one_folder_is_refused(cli, adapt):
    with claiming(Path("out")):
        assert "Another run is writing out" in cli.refuses(*adapt, "--steps", "1", "--output", "out")


def test_a_folder_that_holds_something_else_is_left_alone(cli, adapt):
    cli(*adapt, "--steps", "1", "--output", "out")
    before = Path("out/model.safetensors").read_bytes()
    assert "differs in its steps" in cli.refuses(*adapt, "--steps", "2", "--output", "out")
    assert "holds something else" in cli.refuses(*adapt, "--steps", "2", "--output", ".")
    assert "Held-out loss" in cli(*adapt, "--steps", "1", "--output", "out").stdout
    assert Path("out/model.safetensors").read_bytes() == before


def test_parts_add_up_to_the_batch(cli, adapt):
    for name, tokens in (("whole", 512), ("parts", 128)):
        cli(*adapt, "--steps", "5", "--learning-rate", "0.01", "--batch-tokens", tokens, "--output", name)
    assert difference("whole", "parts") < 1e-3


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_after_a_kill_the_same_command_gives_the_uninterrupted_result(cli, adapt):
    command = [*map(str, adapt), "--architecture", "tess", "--steps", "100", "--learning-rate", "0.003", *EXACTLY]
    with subprocess.Popen([sys.executable, "-m", "bench", *command, "--output", "killed"]) as process:
        while process.poll() is None and not list(Path().glob("killed/checkpoints/*/whole")):
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    Path("killed/checkpoints/checkpoint-99").mkdir()
    assert "going on from step" in cli(*command, "--output", "killed").stderr
    cli(*command, "--output", "whole")
    assert difference("killed", "whole") < 1e-4


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.slow
def test_two_processes_give_one_processs_result(cli, adapt):
    command = [*map(str, adapt), "--architecture", "tess", "--steps", "5", "--learning-rate", "0.01", *EXACTLY]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    printed = subprocess.check_output(
        [sys.executable, *torchrun, "-m", "bench", *command, "--output", "two", "--json"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        timeout=300,
    )
    cli(*command, "--output", "one")
    assert json.loads(printed)["processes"] == 2
    assert difference("one", "two") < 1e-4
