"""`tilewright opt`: IR in, IR out."""

from __future__ import annotations

import linecache
import sys
from functools import partial, wraps
from itertools import chain
from pathlib import Path

from xdsl.dialects import func

from tilewright import settings
from tilewright.diagnostics import TilewrightError, error, format_bytes
from tilewright.dialects.common import location_of, setting
from tilewright.dialects.text import decode, parse, printable, to_text
from tilewright.passes import lowering, pipeline
from tilewright.passes.compilation import Compilation

MAX_FILE_BYTES = 16 << 20
_LONGEST_QUOTE = 160


def optimize(file: str, passes: str, target: str | None, multibuffer: bool | None, *, locations: bool) -> str:
    steps: list[pipeline.Pass] = []
    for name in filter(None, map(str.strip, passes.split(","))):
        if name != "all" and name not in pipeline.PASSES:
            raise error("usage", f"there is no pass {name!r}", help=f"the passes are {', '.join(pipeline.PASSES)}")
        steps += pipeline.TO_TTIR + pipeline.TO_PTO if name == "all" else [pipeline.PASSES[name]]
    text, name = decode(_read(file)), "<stdin>" if file == "-" else file
    # Errors quote their line. Python can't read it again from a pipe, or in most encodings.
    linecache.cache[name] = (len(text), None, [printable(line, _LONGEST_QUOTE) for line in text.split("\n")], name)
    module = parse(text, name)
    chip = settings.configure(target or ("a5" if setting(module, "pto.target_arch") == "a5" else None)).target
    chosen = Compilation(chip, chip.multibuffers_by_default if multibuffer is None else multibuffer)
    modules = chain([module], iter(partial(parse, text, name), None))
    module, compilation = lowering.lower(modules.__next__, [_guarded(step) for step in steps], chosen)
    for warning in compilation.warnings:
        settings.warn(warning)
    return to_text(module, locations=locations)


def _guarded(step: pipeline.Pass) -> pipeline.Pass:
    """A pass relies on what the front end and the earlier passes guarantee, and a file guarantees none of it."""

    @wraps(step)
    def run(kernel: func.FuncOp, compilation: Compilation) -> None:
        try:
            step(kernel, compilation)
        except TilewrightError:
            raise
        except Exception as failure:
            name, cause = step.__name__.replace("_", "-"), printable(repr(failure), _LONGEST_QUOTE)
            help = "check its types, and that the passes before this one have run"
            message = f"{name} can't handle {kernel.sym_name.data}: {cause}"
            raise error("unsupported", message, location_of(kernel), help) from failure

    return run


def _read(file: str) -> bytes:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as failure:
        raise error("usage", f"can't read {file}: {failure.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise error("usage", f"{file} is larger than {format_bytes(MAX_FILE_BYTES)}")
    return content
