"""The `tilewright` command."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import tilewright
from tilewright.cli.script import run_program
from tilewright.diagnostics import TilewrightError, error, finding_of, format_bytes

app = typer.Typer(
    help="Compile Triton kernels for Ascend NPUs to PTO, and run them on this CPU.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
_SCRIPT_OWNS_THE_REST = {"allow_interspersed_args": False}

TargetOption = Annotated[
    str | None,
    typer.Option(
        metavar="T", show_default=False, help="A chip, or a2, a3 or a5. Default: TRITON_ASCEND_ARCH, or Ascend910B1."
    ),
]
Script = Annotated[str, typer.Argument(metavar="SCRIPT", show_default=False, help="A Python script.")]
Arguments = Annotated[
    list[str] | None, typer.Argument(metavar="[ARGS]...", show_default=False, help="The script's own.")
]


class Stage(StrEnum):
    TTIR = "ttir"
    PTO = "pto"


class Topic(StrEnum):
    TARGETS = "targets"


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tilewright {tilewright.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """The callback of `--version` does the work."""


@app.command(context_settings=_SCRIPT_OWNS_THE_REST)
def run(
    script: Script,
    arguments: Arguments = None,
    target: TargetOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Make every warning an error.")] = False,
    is_module: Annotated[bool, typer.Option("-m", help="SCRIPT names a module, as with python -m.")] = False,
) -> None:
    """Run a script as python would, with its Triton kernels on the simulated chip."""
    tilewright.activate(target, strict=strict)
    run_program(script, arguments or [], is_module=is_module)


@app.command(context_settings=_SCRIPT_OWNS_THE_REST)
def export(
    script: Script,
    emit: Annotated[Stage, typer.Option(show_default=False, help="What to write.")],
    directory: Annotated[Path, typer.Option("-o", metavar="DIR", show_default=False, help="Where to write it.")],
    arguments: Arguments = None,
    target: TargetOption = None,
) -> None:
    """Run a script, and write one file for each variant of each kernel that it compiles."""
    from tilewright.export import Exporter
    from tilewright.triton_backend import kernel

    tilewright.activate(target)
    exporter = Exporter(directory, emit)
    kernel.observers.append(
        lambda compiled, variant: exporter.add(
            compiled.name, compiled.options.arch, compiled.text(emit, variant), allows_overlap=bool(variant.storage)
        )
    )
    try:
        run_program(script, arguments or [], is_module=False)
    finally:
        for path in exporter.written:
            print(f"wrote {path}", file=sys.stderr)
    if not exporter.written:
        raise error("export", f"{script} compiled no kernel, so there is nothing to write")


@app.command()
def opt(
    file: Annotated[
        str, typer.Argument(metavar="FILE", show_default=False, help="IR as text, or - for standard input.")
    ],
    passes: Annotated[str, typer.Option("-p", "--passes", metavar="A,B", help="Passes in order, or `all`.")] = "",
    target: TargetOption = None,
    multibuffer: Annotated[bool | None, typer.Option(show_default=False, help="Default: on for a2 and a3.")] = None,
    locations: Annotated[bool, typer.Option("--locations", help="Print each op's source location.")] = False,
) -> None:
    """Read IR, run passes on it, and print it."""
    from tilewright.cli.opt import optimize

    print(optimize(file, passes, target, multibuffer, locations=locations), end="")


@app.command()
def info(topic: Annotated[Topic, typer.Argument(help="What to list.")] = Topic.TARGETS) -> None:
    """List the chips."""
    from tilewright.targets import FAMILIES, TARGETS, Space

    rows = [("target", "family", "cube", "vector", *(space.name for space in Space), "also called")]
    for name, target in TARGETS.items():
        sizes = (format_bytes(target.capacity[space]) for space in Space)
        cores = map(str, (target.cube_cores, target.vector_cores))
        rows.append((name, target.family, *cores, *sizes, ", ".join(FAMILIES.get(name, ()))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def main() -> None:
    try:
        app(prog_name="tilewright")
    except TilewrightError as failure:
        print(failure, file=sys.stderr)
        raise SystemExit(2 if finding_of(failure).kind in ("usage", "target", "setting") else 1) from None
