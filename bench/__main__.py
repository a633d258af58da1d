"""Lets `python -m bench` stand for the `bench` command."""

from bench.cli.main import main

main(prog_name="bench")
