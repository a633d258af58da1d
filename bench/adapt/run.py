"""An adaptation from start to finish, or from its last checkpoint. Under torchrun, the first process decides."""

import math
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from accelerate import PartialState

from bench.adapt.corpus import CorpusFiles, Survey, survey
from bench.adapt.network import is_shared, load_masked_model, save_for_transformers
from bench.adapt.planning import SHORT_SEQUENCE, Hardware, describe_plan, make_record
from bench.adapt.record import AdaptRequest, Record, check_same_request, model_card, read_record
from bench.adapt.stream import Sequences, Splitter, held_out_examples
from bench.adapt.training import (
    FINISHED,
    checksums_in,
    damaged_files,
    held_out_loss,
    last_sound_step,
    remove_sealed,
    train,
)
from bench.console import notice
from bench.errors import BenchError, InputError
from bench.models.devices import choose_device, default_batch_tokens, full_precision, halved, is_out_of_memory
from bench.models.files import CORPUS_HASHES, weight_files
from bench.models.identity import Model
from bench.models.seen import ADAPTED_ON, hashes_file, lacks_hashes, place_for_hashes
from bench.outputs import claiming
from bench.storage import PARTIAL_SUFFIX, cache_folder, write_text, writing

CHECKPOINTS = "checkpoints"


@full_precision()
def adapt(
    model: Model,
    corpus: CorpusFiles,
    asked: dict[str, Any],
    output: Path,
    device: str | None,
    precision: str,
    batch_tokens: int | None,
    dry_run: bool,
) -> Record | None:
    """Adapts the model, or goes on from its last checkpoint.

    `asked` holds the options that are fields of `AdaptRequest`. Returns None in every process but the first.
    """
    chosen = choose_device(device)
    if chosen.index is not None:
        raise InputError("Choose the GPU with CUDA_VISIBLE_DEVICES, and pass --device cuda.")
    if any(output.resolve().is_relative_to(path.resolve()) for path in corpus.paths):
        raise InputError(f"--output {output} is inside the corpus; name a folder beside it.")
    processes = PartialState(cpu=chosen.type == "cpu")
    place = processes.device if chosen.type == "cuda" else chosen
    hardware = Hardware(place, processes.num_processes, precision, batch_tokens or default_batch_tokens(place))
    with ExitStack() as stack:
        stack.callback(processes.destroy_process_group)
        if is_writer := processes.is_main_process and not dry_run:
            stack.enter_context(claiming(output))
        network, tokenizer = load_masked_model(model, asked["architecture"] == "tess", place)
        hashes, scratch = (stack.enter_context(tempfile.TemporaryFile(dir=cache_folder("corpora"))) for _ in range(2))
        corpus_survey = survey(corpus, hashes, scratch)
        request = AdaptRequest(
            parent=model.id, parent_revision=model.revision, corpus_fingerprint=corpus_survey.fingerprint, **asked
        )
        if record := read_record(output):
            check_same_request(record, request, output)
        if is_writer:
            _keep_hashes(hashes, model, request)
        if record and record.held_out_loss_after is not None:
            _check_finished(record, output)
            if is_writer:
                # A kill can come between finishing and tidying up.
                remove_sealed(output / CHECKPOINTS)
            return record if processes.is_main_process else None
        while True:
            try:
                return _adapt(model, network, tokenizer, corpus_survey, request, output, hardware, dry_run)
            except (RuntimeError, MemoryError) as error:
                # One process cannot start again while the others wait for it.
                if hardware.processes > 1 and is_out_of_memory(error):
                    raise BenchError("Out of memory; lower --batch-tokens, which leaves the batch as it is.") from error
                fewer = halved(error, hardware.batch_tokens, "tokens", smallest=request.max_tokens or SHORT_SEQUENCE)
            hardware = replace(hardware, batch_tokens=fewer)
            network, tokenizer = load_masked_model(model, request.architecture == "tess", place)


def _adapt(
    model: Model,
    network: Any,
    tokenizer: Any,
    corpus_survey: Survey,
    request: AdaptRequest,
    output: Path,
    hardware: Hardware,
    dry_run: bool,
) -> Record | None:
    record = read_record(output)
    is_first = PartialState().is_main_process
    done = last_sound_step(output / CHECKPOINTS)
    PartialState().wait_for_everyone()
    if is_first:
        record = record or make_record(request, network, tokenizer, corpus_survey, hardware, bool(model.commit))
        notice(describe_plan(record, done))
    if dry_run:
        return record if is_first else None
    if is_first and record:
        record.write(output)
    PartialState().wait_for_everyone()
    record = read_record(output)
    assert record

    splitter = Splitter(tokenizer, record.max_tokens)
    part = hardware.part_size(record.batch_size, record.max_tokens)
    if record.steps:
        sequences = Sequences(corpus_survey, splitter, record.batch_size, request.seed, done)
        train(network, splitter, sequences, record, part, output / CHECKPOINTS, done)
    if not is_first:
        return None
    loss = held_out_loss(network, splitter, held_out_examples(splitter, corpus_survey), part)
    if not math.isfinite(loss):
        raise BenchError("Training diverged; try a lower --learning-rate or --precision fp32, in a new folder.")
    return _finish(network, tokenizer, record.model_copy(update={"held_out_loss_after": loss}), output)


def _keep_hashes(hashes: IO[bytes], parent: Model, request: AdaptRequest) -> None:
    """Stores the hashes of this corpus and of the parent's corpus in the cache.

    If the parent's are missing it stores none, so that a later run knows that it cannot check for seen texts.
    """
    if lacks_hashes(parent):
        return
    with writing(place_for_hashes(request.model_dump())) as kept:
        hashes.seek(0)
        shutil.copyfileobj(hashes, kept)
        if parents := hashes_file(parent):
            with parents.open("rb") as inherited:
                shutil.copyfileobj(inherited, kept)


def _check_finished(record: Record, output: Path) -> None:
    damaged = damaged_files(output, record.checksums)
    if damaged or not weight_files(path.name for path in output.iterdir()):
        raise InputError(
            f"The model in {output} was finished, but {', '.join(damaged) or 'its weights'} has been damaged, changed "
            "or removed since. To train it again, name a new folder with --output."
        )


def _finish(network: Any, tokenizer: Any, record: Record, output: Path) -> Record:
    finished = output / CHECKPOINTS / FINISHED
    shutil.rmtree(finished, ignore_errors=True)
    setattr(network.config, ADAPTED_ON, record.request.model_dump(include={"parent_revision", "corpus_fingerprint"}))
    save_for_transformers(network, tokenizer, finished)
    # The card is left out of these, since the user may edit it.
    record = record.model_copy(update={"checksums": checksums_in(finished)})
    write_text(finished / "README.md", model_card(record, is_shared(network)))
    for left_over in [output / CORPUS_HASHES, *output.glob(f".*{PARTIAL_SUFFIX}")]:
        left_over.unlink(missing_ok=True)
    # Without its config the folder is no model, so nothing can score it half made.
    for file in sorted(finished.iterdir(), key=lambda file: file.name == "config.json"):
        file.replace(output / file.name)
    record.write(output)
    shutil.rmtree(output / CHECKPOINTS)
    return record
