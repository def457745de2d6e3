"""`tilewright opt`: IR in, IR out."""

from __future__ import annotations

import sys
from pathlib import Path

from tilewright import settings
from tilewright.diagnostics import error, format_bytes
from tilewright.dialects.common import setting
from tilewright.dialects.text import decode, parse, to_text
from tilewright.passes import pipeline
from tilewright.passes.compilation import Compilation

MAX_FILE_BYTES = 16 << 20


def optimize(file: str, passes: str, target: str | None, multibuffer: bool | None, *, locations: bool) -> str:
    steps: list[pipeline.Pass] = []
    for name in filter(None, map(str.strip, passes.split(","))):
        if name != "all" and name not in pipeline.PASSES:
            raise error("usage", f"there is no pass {name!r}", help=f"the passes are {', '.join(pipeline.PASSES)}")
        steps += pipeline.TO_TTIR + pipeline.TO_PTO if name == "all" else [pipeline.PASSES[name]]
    module = parse(decode(_read(file)), "<stdin>" if file == "-" else file)
    chip = settings.configure(target or ("a5" if setting(module, "pto.target_arch") == "a5" else None)).target
    compilation = Compilation(chip, chip.multibuffers_by_default if multibuffer is None else multibuffer)
    pipeline.run(module, steps, compilation)
    for warning in compilation.warnings:
        settings.warn(warning)
    return to_text(module, locations=locations)


def _read(file: str) -> bytes:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as failure:
        raise error("usage", f"can't read {file}: {failure.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise error("usage", f"{file} is larger than {format_bytes(MAX_FILE_BYTES)}")
    return content
