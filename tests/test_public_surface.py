"""What users may rely on, against `data/public-surface.txt`. A release may add lines there, and never take one away.

`PYTHONPATH=examples python tests/test_public_surface.py` prints the surface as it is now.
"""

import dataclasses
import enum
import importlib
import inspect
import re
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest
from vector_add import add_kernel

import tilewright
from tilewright import cli, comm, pto, pytest_plugin
from tilewright.check import report as checked
from tilewright.cli.judging import Judgement
from tilewright.perf import advice
from tilewright.perf import report as profiled
from tilewright.pto.compiling import JitFunction
from tilewright.pto.prefetching import PrefetchEvent
from tilewright.targets import FAMILIES
from tilewright.triton_backend.options import OPTION_NAMES

TESTS = Path(__file__).parent
MODULES = ("", ".testing", ".comm", ".comm.language", ".comm.device", ".pto", ".pto.comm", ".pto.pipe", ".pto.tile")
MADE_BY_USERS = {"AsyncSession", "ParallelGroup", "ReadyQueue", "Stream", "Tiling", "ptr"}
"""Instances of the other classes are handed out, and their constructors are private."""


def parameters(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "_semantic")
    ]
    return str(inspect.Signature(bare))


def described(name, thing):
    if isinstance(thing, enum.EnumType):
        yield f"{name}: {' '.join(thing.__members__)}"
    elif inspect.isclass(thing):
        yield name + (parameters(thing) if thing.__name__ in MADE_BY_USERS else "")
        inherited = {*dir(Exception), *dir(tuple)}
        for member in sorted(member for member in set(dir(thing)) - inherited if not member.startswith("_")):
            yield from described(f"{name}.{member}", getattr(thing, member))
    else:
        yield name + (parameters(thing) if inspect.isfunction(thing) else "")


def names():
    for suffix in MODULES:
        module = importlib.import_module(f"tilewright{suffix}")
        for name in sorted(module.__all__):
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    yield f"pto.jit options {parameters(JitFunction)}"
    yield from described("pto.jit(...)", JitFunction)
    yield from described("pto.prefetch_async(...)", PrefetchEvent)


def handed_out():
    """Attributes that only instances have, which `names` can't see."""
    things = {}

    @pto.jit
    def kernel(x: pto.ptr(pto.f32)):
        tile, view = pto.alloc_tile([64], pto.f32), pto.make_tensor_view(x, [64])
        part = pto.partition_view(view, [0], [64])
        fifos = pto.pipe.c2v(id=0, slot_size=256), pto.pipe.bidirectional(id=1, slot_size=256)
        made = (x, tile, tile[0], view, part, pto.get_block_idx(), *fifos, pto.comm.ParallelGroup([part], 0))
        things.update({type(thing).__name__: thing for thing in made})
        raise InterruptedError

    with pytest.raises(InterruptedError):
        kernel.compile()
    compiled = add_kernel.warmup(*np.zeros((3, 8), np.float32), 8, BLOCK=1024, grid=(1,))
    loaded = tilewright.load(TESTS / "data" / "release-0.1" / "add_kernel.pto")
    others = (kernel, loaded, pto.f32, pto.ptr(pto.f32), comm.Stream(), *comm.launch(lambda world: world, 1))
    things |= {type(thing).__name__.lstrip("_"): thing for thing in others}
    for name, thing in things.items():
        yield from (f"an instance of {name}: {member}" for member in vars(thing) if not member.startswith("_"))
    yield from (f"a compiled Triton kernel: {member}" for member in dir(compiled) if not member.startswith("_"))
    yield from (f"a compiled Triton kernel: metadata.{name}" for name in vars(compiled.metadata).keys() - OPTION_NAMES)
    yield from (f"a compiled Triton kernel: asm[{stage!r}]" for stage in compiled.asm)


def flags():
    yield from (f"tilewright {option}" for parameter in cli.command.params for option in parameter.opts)
    for verb, command in cli.command.commands.items():
        for parameter in command.params:
            choices = getattr(parameter.type, "choices", ())
            if isinstance(parameter, click.Option) and not parameter.hidden:
                yield " ".join(["tilewright", verb, *parameter.opts, *parameter.secondary_opts, *choices])
            elif choices:
                yield " ".join(["tilewright", verb, *choices])
    options = []
    group = SimpleNamespace(addoption=lambda flag, **details: options.append(f"pytest {flag}"))
    pytest_plugin.pytest_addoption(SimpleNamespace(getgroup=lambda *about: group))
    yield from options
    yield from (f"target {' '.join(aliases)}: {chip}" for chip, aliases in FAMILIES.items())


def variables():
    sources = (path.read_text(encoding="utf-8") for path in Path(tilewright.__file__).parent.rglob("*.py"))
    return sorted({name for source in sources for name in re.findall(r'"(TILEWRIGHT_\w+)"', source)})


def json_fields():
    records = {
        "check": (checked.Report, checked.Finding, checked.Related),
        "profile": (profiled.Report, profiled.Launch, profiled.Line, advice.Advice),
    }
    for tool, kinds in records.items():
        for kind in kinds:
            yield f"{tool} JSON {kind.__name__}: {' '.join(field.name for field in dataclasses.fields(kind))}"
    yield f"check JSON vendor: {' '.join(Judgement._fields)}"
    yield from (f"finding {kind}: {severity}" for kind, severity in checked.SEVERITIES.items())
    yield from (f"advice {kind}" for kind in advice.KINDS)


def surface():
    return [*names(), *sorted(handed_out()), *flags(), *variables(), *json_fields()]


def test_the_surface_is_the_promised_one():
    promised, present = set((TESTS / "data" / "public-surface.txt").read_text().splitlines()), set(surface())
    assert not promised - present, "this would break users' code"
    assert not present - promised, "make it private, or document it and add it to data/public-surface.txt"


def test_every_variable_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in (TESTS.parent / "docs").glob("*.md"))
    assert [name for name in variables() if f"`{name}" not in manual] == []


if __name__ == "__main__":
    tilewright.activate()
    print("\n".join(surface()))
