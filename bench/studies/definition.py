"""A study: one research question, the models that a paper asked it of, and how to analyse their runs."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from bench.errors import InputError, suggestion
from bench.schema import OneOrMore, Schema
from bench.storage import shipped
from bench.yamlfile import read_yaml


class StudyModel(Schema):
    id: str
    words: PositiveInt | None = None
    """How many words it was pre-trained on."""
    base: str | None = None
    """The model that it was instruction-tuned from."""


class Study(Schema):
    question: str
    analysis: Literal["families", "pretraining-data", "layers", "stilts", "small-sample", "transfer", "chat"]
    suite: OneOrMore[str] = []
    tasks: OneOrMore[str] = []
    protocols: OneOrMore[str] = []
    models: list[
        Annotated[StudyModel, BeforeValidator(lambda model: {"id": model} if isinstance(model, str) else model)]
    ] = Field(min_length=1)


def load_study(name: str) -> Study:
    built_in = {path.stem: path for path in sorted(shipped("tasks").glob("studies/*.yaml"))}
    path = built_in.get(name.lower(), Path(name))
    if not path.is_file():
        raise InputError(
            f"There is no study '{name}'.{suggestion(name, built_in)} The studies are {', '.join(built_in)}."
        )
    return Study.parse(read_yaml(path), name)
