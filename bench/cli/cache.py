import click

from bench.console import readable_size
from bench.errors import InputError


@click.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """Show and free the space that features and data take."""
    if context.invoked_subcommand is None:
        context.invoke(list_entries)


@cache.command("list")
def list_entries() -> None:
    """Show what the cache holds."""
    from tabulate import tabulate

    from bench.cache import entries
    from bench.storage import cache_dir

    found = [(entry, entry.size) for entry in entries()]
    if found:
        click.echo(
            tabulate([[each.kind, each.about, readable_size(size)] for each, size in found], ["kind", "of", "size"])
        )
    click.echo(f"{readable_size(sum(size for _, size in found))} in {cache_dir()}")


@cache.command()
@click.option("--model", help="Only this model's features, named as `bench cache list` names it.")
@click.option("--downloads", is_flag=True, help="Downloaded data too.")
def clear(model: str | None, downloads: bool) -> None:
    """Delete what can be computed again. Results, added files and accepted terms stay."""
    from bench.cache import KEPT, entries

    if model:
        chosen = [each for each in entries() if each.kind == "features" and each.about.lower() == model.lower()]
        if not chosen:
            raise InputError(f"The cache has no features of '{model}'; `bench cache list` shows what it has.")
    else:
        chosen = [each for each in entries() if each.kind not in KEPT or (downloads and each.kind == "downloads")]
    freed = sum(entry.size for entry in chosen)
    for entry in chosen:
        entry.remove()
    click.echo(f"Freed {readable_size(freed)}.")
