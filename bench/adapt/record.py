"""What an adaptation was asked to do and did. It is kept in the output folder, and marks that folder as its own."""

import json
from pathlib import Path
from typing import Literal

from bench.errors import InputError
from bench.models.files import ADAPT_RECORD
from bench.schema import Written, read_versioned
from bench.storage import PARTIAL_SUFFIX, check_is_plain, write_text
from bench.tables.printing import markdown


class AdaptRequest(Written):
    """Everything that changes the result. A folder can be continued only by an equal request."""

    parent: str
    parent_revision: str
    corpus_fingerprint: str
    architecture: str | None
    steps: int | None
    minutes: float | None
    batch_size: int | None
    max_tokens: int | None
    learning_rate: float
    seed: int


class Record(Written):
    format_version: Literal[1] = 1
    request: AdaptRequest
    parent_is_on_hub: bool
    parameters: int
    documents: int
    held_out_documents: int
    steps: int
    warmup_steps: int
    batch_size: int
    max_tokens: int
    tokens_a_step: int
    passes: float
    precision: str
    device: str
    processes: int
    estimated_seconds_a_step: float
    held_out_loss_before: float
    held_out_loss_after: float | None = None
    """None until it is finished."""
    checksums: dict[str, str] = {}
    """The checksum of each file of the finished model, by name."""

    def write(self, folder: Path) -> None:
        write_text(folder / ADAPT_RECORD, self.model_dump_json(indent=1) + "\n")


def read_record(folder: Path) -> Record | None:
    """Reads the folder's record, or returns None for a new or empty folder. Any other folder is refused."""
    check_is_plain(folder)
    path = folder / ADAPT_RECORD
    if not path.is_file():
        held = [file for file in folder.iterdir() if file.suffix != PARTIAL_SUFFIX] if folder.is_dir() else []
        if held or folder.is_file():
            raise InputError(f"{folder} holds something else; name a new or empty folder with --output.")
        return None
    fields = read_versioned(path, 1, "name a new folder with --output")
    return Record.parse(fields, str(path))


def check_same_request(record: Record, request: AdaptRequest, folder: Path) -> None:
    before = record.request.model_dump()
    if changed := [name.replace("_", " ") for name, value in request.model_dump().items() if before[name] != value]:
        raise InputError(
            f"{folder} holds another adaptation, which differs in its {', '.join(changed)}; "
            "repeat that command to go on with it, or name a new folder with --output."
        )


def model_card(record: Record, is_tess: bool) -> str:
    request = record.request
    parent = markdown(record.request.parent)
    header = ["library_name: transformers", "pipeline_tag: fill-mask", "tags: [sociobench]"]
    if record.parent_is_on_hub:
        header.append(f"base_model: {json.dumps(request.parent)}")
    facts = {
        "parent": f"{parent} at {request.parent_revision[:12]}",
        "distinct parameters": f"{record.parameters:,}",
        "corpus": f"{record.documents:,} documents, {record.held_out_documents:,} of them held out; "
        f"SHA-256 {request.corpus_fingerprint[:12]}",
        "objective": "15% of tokens masked, in spans of one to three whole words; no sentence-pair task",
        "training": f"{record.steps:,} steps of {record.batch_size:,} sequences of at most {record.max_tokens} "
        f"tokens, about {record.passes:.1f} passes; seed {request.seed}",
        "optimiser": f"AdamW at {request.learning_rate:g}, {record.warmup_steps:,} steps of warm-up, linear decay, "
        "gradients clipped at 5",
        "hardware": f"{record.processes} x {markdown(record.device)}, {record.precision}",
        "held-out loss": f"{record.held_out_loss_before:.3f} before, {record.held_out_loss_after:.3f} after",
    }
    tess = (
        "It has the architecture of TESS (Ge and others): one attention block for all layers, and a feed-forward "
        "block for each. It is saved as an ALBERT with a copy of the attention block in each layer. sociobench ties "
        "the copies again; fine-tuning with plain transformers lets them drift apart.\n\n"
    )
    return (
        "\n".join(["---", *header, "---"])
        + f"\n\n# {parent}, adapted\n\nMade with sociobench's `bench adapt`. The parent's licence applies.\n\n"
        + (tess if is_tess else "")
        + "| | |\n|---|---|\n"
        + "".join(f"| {name} | {value} |\n" for name, value in facts.items())
    )
