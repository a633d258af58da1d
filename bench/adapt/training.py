"""Trains with transformers' `Trainer`, and seals each checkpoint, since Trainer would go on from a damaged one."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from accelerate import PartialState

from bench.adapt.record import Record
from bench.adapt.stream import NOT_PREDICTED, Example, Sequences, Splitter
from bench.console import notice, progress
from bench.storage import digest, file_digest, write_text

SEAL = "whole"
"""The name of the file that is written last into a checkpoint. It holds the checksum of each other file."""
CHECKPOINTS_KEPT = 2
FINISHED = "finished"


def checksums_in(folder: Path) -> dict[str, str]:
    return {file.name: file_digest(file) for file in sorted(folder.iterdir()) if file.is_file() and file.name != SEAL}


def damaged_files(folder: Path, checksums: Mapping[str, str]) -> list[str]:
    return [
        name
        for name, checksum in checksums.items()
        if not (folder / name).is_file() or file_digest(folder / name) != checksum
    ]


def checkpoint_at(folder: Path, step: int) -> Path:
    return folder / f"checkpoint-{step}"


def _sealed_steps(folder: Path) -> list[int]:
    """Lists the steps whose checkpoints are complete, the latest first. One that a kill cut short has no seal."""
    return sorted((int(path.parent.name.split("-")[1]) for path in folder.glob(f"checkpoint-*/{SEAL}")), reverse=True)


def seal(folder: Path, step: int) -> None:
    """Marks a checkpoint as complete. The one before it is kept too, in case this one is damaged later."""
    newest = checkpoint_at(folder, step)
    write_text(newest / SEAL, json.dumps(checksums_in(newest)))
    kept = [earlier for earlier in _sealed_steps(folder) if earlier <= step][:CHECKPOINTS_KEPT]
    for other in set(folder.glob("checkpoint-*")) - {checkpoint_at(folder, kept_step) for kept_step in kept}:
        shutil.rmtree(other)


def last_sound_step(folder: Path) -> int:
    """Returns the latest step with an undamaged checkpoint, or 0 if there is none."""
    for step in _sealed_steps(folder):
        checkpoint = checkpoint_at(folder, step)
        try:
            if not damaged_files(checkpoint, json.loads((checkpoint / SEAL).read_bytes())):
                return step
        except ValueError:
            pass
        notice(f"The checkpoint of step {step:,} is damaged, so those steps are done again.")
    return 0


def remove_sealed(folder: Path) -> None:
    """Removes the sealed checkpoints. Any others stay, since they may be from the user's own further training."""
    for step in _sealed_steps(folder):
        shutil.rmtree(checkpoint_at(folder, step))
    for emptied in (folder / FINISHED, folder):
        with suppress(OSError):
            emptied.rmdir()


WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 5.0
CHECKPOINT_SECONDS = 120


def summed_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    predicted = labels != NOT_PREDICTED
    return torch.nn.functional.cross_entropy(logits[predicted].float(), labels[predicted], reduction="sum")


def _share_of_step(outputs: Any, labels: torch.Tensor, num_items_in_batch: torch.Tensor) -> torch.Tensor:
    """Divides a part's loss by the whole step's masked tokens, so that the parts' gradients add up to one batch's."""
    return summed_loss(outputs.logits, labels) / num_items_in_batch.clamp(min=1)


def loss_on(network: Any, splitter: Splitter, examples: Sequence[Example], bf16: bool) -> tuple[torch.Tensor, int]:
    """Returns the summed loss, and the number of tokens that it covers."""
    inputs = {name: values.to(network.device) for name, values in splitter.padded(examples).items()}
    labels = inputs.pop("labels")
    with torch.autocast(network.device.type, torch.bfloat16, enabled=bf16):
        return summed_loss(network(**inputs).logits, labels), int((labels != NOT_PREDICTED).sum())


@torch.no_grad()
def held_out_loss(
    network: Any, splitter: Splitter, examples: Sequence[Example], part: int, bf16: bool = False
) -> float:
    """Returns the held-out loss, in nats for each masked token."""
    network.eval()
    sums = [loss_on(network, splitter, examples[index : index + part], bf16) for index in range(0, len(examples), part)]
    return sum(float(loss) for loss, _ in sums) / max(1, sum(count for _, count in sums))


class _OneDeviceEach(transformers.TrainingArguments):  # type: ignore[misc]
    @property
    def n_gpu(self) -> int:
        """Reports at most one GPU. Otherwise Trainer would copy the network to every GPU and multiply the batch."""
        return min(1, super().n_gpu)


class _Watcher(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, bar: Any) -> None:
        self._bar = bar

    def on_step_begin(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        # So that a step's dropout is the same whether or not the run was stopped before it.
        torch.manual_seed(int(digest([arguments.seed, arguments.process_index, state.global_step])[:15], 16))

    def on_step_end(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == state.max_steps:
            # The model itself is saved next, and Trainer would go on from here for one step too many.
            control.should_save = False
        if state.is_world_process_zero:
            self._bar.update()

    def on_log(self, arguments: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" in logs:
            self._bar.set_postfix_str(f"loss {float(logs['loss']):.3f}", refresh=False)

    def on_save(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        PartialState().wait_for_everyone()
        if state.is_world_process_zero:
            seal(Path(arguments.output_dir), state.global_step)


class _Trainer(transformers.Trainer):  # type: ignore[misc]
    def save_model(self, output_dir: str, **_: Any) -> None:
        """Saves the weights under their present names.

        Trainer would write the parent's old names, and not load those again.
        """
        if self.args.should_save:
            self.model.save_pretrained(output_dir, save_original_format=False)


def train(
    network: Any, splitter: Splitter, sequences: Sequences, record: Record, part: int, folder: Path, done: int
) -> None:
    """Trains from step `done` on. Each process takes `part` sequences at a time, until together they have a batch."""
    by_time = int(CHECKPOINT_SECONDS / record.estimated_seconds_a_step)
    arguments = _OneDeviceEach(
        output_dir=str(folder),
        max_steps=record.steps,
        per_device_train_batch_size=part,
        gradient_accumulation_steps=record.batch_size // (part * PartialState().num_processes),
        learning_rate=record.request.learning_rate,
        warmup_steps=record.warmup_steps,
        weight_decay=WEIGHT_DECAY,
        max_grad_norm=MAX_GRADIENT_NORM,
        bf16=record.precision == "bf16",
        use_cpu=network.device.type == "cpu",
        seed=record.request.seed,
        save_steps=max(1, min(by_time, record.steps // 10)),
        logging_steps=10,
        disable_tqdm=True,
        report_to="none",
        ignore_data_skip=True,
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=True,
        accelerator_config={"dispatch_batches": False},
    )
    with progress("training", record.steps - done, " steps") as bar:
        trainer = _Trainer(
            network,
            arguments,
            data_collator=splitter.padded,
            train_dataset=sequences,
            compute_loss_func=_share_of_step,
            callbacks=[_Watcher(bar)],
        )
        # It would print on standard output.
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(resume_from_checkpoint=str(checkpoint_at(folder, done)) if done else None)
    # Unwrapping takes the network out of bf16, so that the held-out loss is measured as it was before training.
    trainer.accelerator.unwrap_model(network, keep_fp32_wrapper=False)
