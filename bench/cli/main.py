"""The `bench` command. Each subcommand parses, calls and prints; its heavy imports wait until it runs."""

import io
import sys
from typing import Any

import click

from bench import __version__
from bench.cli import adapt, coding, data, leaderboard, results, run
from bench.errors import BenchError, system_failure


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, commands in COMMANDS_BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(str(command.name), command.get_short_help_str(80)) for command in commands if not command.hidden]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BenchError as error:
            message = str(error)
            code = error.exit_code
        except KeyboardInterrupt:
            message = "Interrupted. Finished work is saved; the same command goes on from there."
            code = 1
        except MemoryError:
            message = "Out of memory; use fewer rows or a machine with more."
            code = 1
        except Exception as error:
            if isinstance(error, BrokenPipeError) or not (failure := system_failure(error)):
                raise
            place = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
            message = f"{place}{failure}, then repeat the command."
            code = 1
        click.echo(f"Error: {message}", err=True)
        sys.exit(code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="sociobench")
def main() -> None:
    """Measure what a language model encodes about who wrote a text, and how few labels it needs."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Under a Windows redirect the output is cp1252, which lacks most of the world's class names.
        sys.stdout.reconfigure(errors="backslashreplace")


COMMANDS_BY_JOB: dict[str, list[click.Command]] = {
    "Score a model": [run.run, results.compare, results.export, run.study, run.sweep],
    "Your own corpus": [coding.sample, coding.report, coding.label, adapt.adapt],
    "The leaderboard": [results.board, leaderboard.submit, leaderboard.submission, leaderboard.site],
    "Tasks and files": [data.tasks, data.data, data.cache],
}
for commands in COMMANDS_BY_JOB.values():
    for command in commands:
        main.add_command(command)
