"""The commands for the leaderboard: `bench site`, `bench submit`, and the steps of the workflows."""

import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from bench.cli import options
from bench.console import notice
from bench.errors import BenchError, InputError


@click.group()
def site() -> None:
    """Build and preview a leaderboard site."""


@site.command()
@options.results_folder
@click.option("--output", type=options.folder, default="site", show_default=True)
@click.option(
    "--submissions",
    type=options.folder,
    help="Show only these models.  [default: for leaderboard/, submissions/]",
)
@click.option(
    "--studies", multiple=True, type=options.folder, help="More studies.  [default: studies/ in and beside --results]"
)
@click.option("--repository", metavar="URL", help="The repository to link and cite.  [default: GitHub Actions' own]")
@options.shared_probe
def build(
    results: Path,
    output: Path,
    submissions: Path | None,
    studies: tuple[Path, ...],
    repository: str | None,
    probe: str | None,
) -> None:
    """Write a static site from a folder of results."""
    from bench.leaderboard.site import build_site, submissions_beside

    server = os.environ.get("GITHUB_SERVER_URL")
    name = os.environ.get("GITHUB_REPOSITORY")
    repository = repository or (f"{server}/{name}" if server and name else None)
    built = build_site(results, output, submissions or submissions_beside(results), probe, repository, studies)
    click.echo(f"Wrote {output / 'index.html'} with {len(built.entries)} models. It opens on the {built.probe} probe.")


@site.command()
@click.argument("folder", type=options.folder, default="site")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
def serve(folder: Path, port: int) -> None:
    """Preview a built site on this computer only."""
    from contextlib import suppress
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

    if not (folder / "index.html").is_file():
        raise InputError(f"There is no site in {folder}; run `bench site build` first.")
    with ThreadingHTTPServer(("127.0.0.1", port), partial(SimpleHTTPRequestHandler, directory=str(folder))) as server:
        click.echo(f"Serving {folder} at http://127.0.0.1:{server.server_port}/ until Ctrl-C.")
        with suppress(KeyboardInterrupt):
            server.serve_forever()


submissions_folder = click.option("--submissions", type=options.folder, default="submissions", show_default=True)
leaderboard_folder = click.option("--leaderboard", type=options.folder, default="leaderboard", show_default=True)
artifacts_folder = click.option("--artifacts", type=options.folder, required=True, help="What the jobs uploaded.")


@click.command()
@click.argument("model")
@click.option("--revision", help="A branch, tag or commit.  [default: main]")
@click.option("--description", default="", help="A sentence or two for the model's page.")
@click.option("--link", help="A paper or home page.")
@submissions_folder
def submit(model: str, revision: str | None, description: str, link: str | None, submissions: Path) -> None:
    """Write the file that puts a Hub model on the leaderboard."""
    from bench.leaderboard.submission import check_on_hub, draft, read_submissions
    from bench.storage import write_text

    drafted = draft(model, revision, description, link)
    for path, other in read_submissions(submissions).items() if submissions.is_dir() else ():
        if other.model.lower() == drafted.model.lower() or path.name.lower() == drafted.filename.lower():
            raise InputError(
                f"{path} exists already; to score another commit, set `revision: {drafted.revision}` there."
            )
    check_on_hub(drafted)
    write_text(submissions / drafted.filename, drafted.as_yaml())
    click.echo(
        f"Wrote {submissions / drafted.filename}. Check `trained_on`, then open a pull request with this file alone."
    )


@click.group()
def submission() -> None:
    """Check a submission's file."""


@submission.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option("--offline", is_flag=True, help="Check the schema and duplicates, and do not ask the Hub.")
def validate(files: tuple[Path, ...], offline: bool) -> None:
    """Check the schema, duplicates, the commit, the size and that no remote code is needed."""
    from bench.leaderboard.submission import validate_files

    for path, valid in zip(files, validate_files(files, offline), strict=True):
        click.echo(
            f"{path}: valid ({valid.model} at {valid.revision}; trained on {', '.join(valid.trained_on) or 'no task'})"
        )


@submission.command(hidden=True)
@click.option("--changed-since", metavar="COMMIT", help="The files that a pull request changes, validated first.")
@click.option("--suite", "suites", multiple=True, default=["lite", "coding", "authors"], show_default=True)
@submissions_folder
@leaderboard_folder
@options.output_folder
def matrix(
    changed_since: str | None, suites: tuple[str, ...], submissions: Path, leaderboard: Path, output: Path
) -> None:
    """Print evaluation jobs as JSON: by default, for all that the board lacks."""
    from bench.leaderboard import official
    from bench.leaderboard.official import changed_files, jobs, recording_failure
    from bench.leaderboard.submission import read_submissions, validate_files

    with recording_failure(output):
        everyone = list(read_submissions(submissions).values()) if submissions.is_dir() else []
        if changed_since:
            changed = validate_files(changed_files(submissions, changed_since)) if everyone else []
            listed = jobs(
                {submitted.model: submitted.revision for submitted in changed if not submitted.entailment_only},
                suites,
                [],
            )
        else:
            listed = jobs(
                official.revisions(submitted for submitted in everyone if not submitted.entailment_only),
                suites,
                official.entries_of(official.published(leaderboard), everyone),
            )
    click.echo(json.dumps(listed))


@submission.command(hidden=True)
@click.option("--model", required=True)
@click.option("--revision", required=True)
@click.option("--tasks", required=True, help="Task ids, separated by spaces.")
@options.output_folder
def evaluate(model: str, revision: str, tasks: str, output: Path) -> None:
    """Run one job of the matrix: every layer, strictly, leaving the cause of a failure in the output."""
    from bench.leaderboard.official import is_on_codebook_board, recording_failure
    from bench.leaderboard.submission import is_asked_too
    from bench.models.identity import ASKS, ModelOptions
    from bench.models.resolve import resolve_model, resolve_source
    from bench.results.export import score_table
    from bench.results.schema import READINGS
    from bench.runs.options import Options, select_tasks
    from bench.runs.run import run

    with recording_failure(output):
        # The Hub may have renamed it since. The board knows it by the name in its submission.
        submitted = replace(resolve_model(model, ModelOptions(revision)), alias=model)
        selection = select_tasks(None, tasks.split())
        done = run([submitted], selection, Options(layers="all", strict=True, output=output))
        click.echo(score_table(done.results))
        if described := [task.id for task in selection.tasks if is_on_codebook_board(task)]:
            # The vectors are in the cache by now.
            for reading in READINGS:
                settings = Options(probe="codebook", layers=reading, strict=True, output=output)
                click.echo(score_table(run([submitted], select_tasks(None, described), settings).results))
    about_authors = [task.id for task in selection.tasks if task.card.phrasings]
    if about_authors and submitted.commit and not submitted.untrained and is_asked_too(submitted):
        try:
            asked = resolve_source(ASKS + model, ModelOptions(revision))
            settings = Options(protocols=("mdl",), strict=True, output=output)
            click.echo(score_table(run([asked], select_tasks(None, about_authors), settings).results))
        except BenchError as error:
            # The answers are never ranked, so a model that cannot give them keeps its scores.
            notice(f"The model's own answers are left out. {error}")


@submission.command(hidden=True)
@artifacts_folder
@click.option("--commit", required=True, help="The head commit that was evaluated.")
@click.option("--conclusion", required=True, help="How the evaluation ended.")
@click.option("--repository", envvar="GITHUB_REPOSITORY", show_envvar=True, required=True)
@click.option("--api", envvar="GITHUB_API_URL", show_envvar=True, required=True)
@click.option("--token", envvar="GITHUB_TOKEN", show_envvar=True, required=True)
@submissions_folder
@leaderboard_folder
def comment(
    artifacts: Path,
    commit: str,
    conclusion: str,
    repository: str,
    api: str,
    token: str,
    submissions: Path,
    leaderboard: Path,
) -> None:
    """Check a pull request and its artifact, then post its scores or why it has none."""
    from bench.leaderboard.comment import Repository, comment_on_pulls
    from bench.leaderboard.official import read_upload

    upload = read_upload(artifacts)
    pulls = comment_on_pulls(Repository(api, repository, token), commit, conclusion, upload, leaderboard, submissions)
    click.echo(f"Commented on {', '.join(map(str, pulls))}." if pulls else "No open pull request is at that commit.")


@submission.command(hidden=True)
@artifacts_folder
@click.option("--run-by", type=click.Choice(["ci", "maintainers"]), default="ci", show_default=True)
@submissions_folder
@leaderboard_folder
def collect(artifacts: Path, run_by: str, submissions: Path, leaderboard: Path) -> None:
    """Verify new results, add them to the board and remove those of withdrawn models."""
    from bench.leaderboard.official import on_board, publish, read_upload
    from bench.leaderboard.submission import read_submissions

    upload = read_upload(artifacts)
    for failure in upload.failures:
        notice(f"A job failed: {' '.join(failure.split())}")
    everyone = list(read_submissions(submissions).values())
    added = publish(leaderboard, everyone, upload.results, run_by)
    strangers = (stored.result.model for stored in upload.results if not on_board([stored], everyone))
    for name, commit in sorted({(model.id, model.revision) for model in strangers}):
        notice(f"Not published: no submission names {name} at {commit[:12]}. If it was renamed, edit its file.")
    click.echo(f"Added {added} results.")
    if upload.rejected:
        raise BenchError(f"{len(upload.rejected)} more were not published. {' '.join(upload.rejected[:5])}")
