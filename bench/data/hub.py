"""Reads one split of a Hub data set, or of a data-set folder, through `datasets`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.cards.schema import Source
from bench.data.cells import Record
from bench.data.tables import read_table, wanted_cells
from bench.data.typed_tables import table_in_memory
from bench.errors import DataUnavailable, InputError, first_line
from bench.storage import DATA_SETS_FOLDER, cache_folder


def read_dataset(source: Source, folder: Path, wanted: Sequence[str]) -> Iterator[Record]:
    import datasets

    name, split = str(source.dataset), source.dataset_split or source.split
    local = (folder / name).is_dir()
    if not local and not re.fullmatch(r"[0-9a-f]{40}", source.revision or ""):
        raise InputError(f"'{name}' is no folder; to read it from the Hub, give its commit as `revision:`.")
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    datasets.disable_progress_bars()
    try:
        builder = datasets.load_dataset_builder(
            str(folder / name) if local else name,
            source.config,
            revision=source.revision,
            cache_dir=str(cache_folder("downloads") / DATA_SETS_FOLDER),
        )
        if split not in builder.config.data_files:
            splits = ", ".join(map(str, builder.config.data_files))
            raise InputError(f"{name} has no split '{split}'; set `dataset_split:` to one of {splits}.")
        if builder.name == "csv":
            # Its CSV loader turns `null` into None and `007` into 7, so it only finds the files.
            for file in builder.config.data_files[split]:
                path = Path(datasets.DownloadManager().download(file))
                yield from read_table(path, wanted, source.model_copy(update={"file": Path(file).name}))
            return
        builder.download_and_prepare()
        table = builder.as_dataset(split)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        if "scripts are no longer supported" in str(error):
            raise InputError(
                f"{name} needs a loading script, which `datasets` no longer runs. Name its table as `file:`, or on "
                "the Hub give a commit of its refs/convert/parquet branch as `revision:`."
            ) from error
        raise DataUnavailable(f"Cannot load the data set {name}: {first_line(error)}.") from error
    yield from wanted_cells(table_in_memory(table, wanted, name), wanted, name, keeps_blank_rows=True)
