"""Reads one split of a Hub data set, or of a data-set folder, through `datasets`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.cards.schema import Source
from bench.data.cells import Record
from bench.data.layout import column_positions
from bench.data.tables import read_table, scalar_cells
from bench.errors import DataUnavailable, InputError, first_line
from bench.storage import cache_dir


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
            cache_dir=str(cache_dir() / "downloads" / "datasets"),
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
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise DataUnavailable(f"Cannot load the data set {name}: {first_line(error)}.") from error
    columns = [table.column_names[at] for at in column_positions(table.column_names, wanted, name)]
    for line, row in enumerate(table.select_columns(list(set(columns))), 1):
        values = [_class_name(table.features[column], row[column]) for column in columns]
        yield line, scalar_cells(values, name, line)


def _class_name(feature: Any, value: Any) -> Any:
    """A class-label column stores positions in a list of names, and -1 for no label."""
    if value is None or not hasattr(feature, "int2str"):
        return value
    return feature.int2str(value) if value >= 0 else None
