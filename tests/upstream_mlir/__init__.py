"""Runs exported Linalg with upstream MLIR 19, which shares no code with Tilewright."""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from tilewright.runtime.buffers import Buffer, as_buffers
from tilewright.variants import Variant
from upstream_mlir.stand_ins import DESCRIPTOR, with_stand_ins

MISSING = "needs mlir-opt and mlir-cpu-runner of MLIR 19 (conda-forge: mlir=19), on the PATH or in TILEWRIGHT_TEST_MLIR"
_PASSES = """inline symbol-dce convert-elementwise-to-linalg one-shot-bufferize=allow-return-allocs-from-loops
    convert-bufferization-to-memref convert-linalg-to-loops expand-strided-metadata lower-affine convert-math-to-llvm
    convert-math-to-libm arith-expand=include-bf16 convert-scf-to-cf finalize-memref-to-llvm convert-func-to-llvm
    convert-arith-to-llvm convert-cf-to-llvm reconcile-unrealized-casts"""
_MARGIN = b"\xa5" * 4096
# Standard input is a file that holds every tensor.
_MAIN = """
llvm.func @mmap(!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
func.func @run_the_grid() {{
  %null = llvm.mlir.zero : !llvm.ptr
  %size = arith.constant {size} : i64
  %start = arith.constant 0 : i64
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %read_write = arith.constant 3 : i32
  %file = llvm.call @mmap(%null, %size, %read_write, %one, %zero, %start)
    : (!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
  %blank = llvm.mlir.zero : {descriptor}
  %filled = llvm.insertvalue %file, %blank[1] : {descriptor}
  %memory = builtin.unrealized_conversion_cast %filled : {descriptor} to memref<?xi8>
  %none = arith.constant 0 : index
  {definitions}
  scf.for %z = %zero to {grid[2]} step %one : i32 {{
    scf.for %y = %zero to {grid[1]} step %one : i32 {{
      scf.for %x = %zero to {grid[0]} step %one : i32 {{
        func.call @{kernel}({arguments}, %x, %y, %z) : ({types}) -> ()
      }}
    }}
  }}
  return
}}
"""


@cache
def tools():
    """The folder of both, or None."""
    found = shutil.which("mlir-cpu-runner", path=os.environ.get("TILEWRIGHT_TEST_MLIR"))
    if found and (folder := Path(found).resolve().parent).joinpath("mlir-opt").exists():
        version = subprocess.run([folder / "mlir-opt", "--version"], capture_output=True, text=True).stdout
        return folder if "version 19." in version else None


def launch(kernel, grid, arguments, stream=None):
    """To take the place of `CompiledKernel._launch`."""
    for address, content in run(kernel._variants.text("linalg", Variant()), grid, values_of(kernel, arguments)).items():
        if content != ctypes.string_at(address, len(content)):
            ctypes.memmove(address, content, len(content))


def values_of(kernel, arguments):
    return as_buffers(kernel._signature_for(arguments).values(arguments))


def run(linalg, grid, values):
    """What each storage holds afterwards, by its address. The tensors themselves are left alone."""
    sizes = {value.storage: value.size for value in values if isinstance(value, Buffer)}
    image, starts = bytearray(_MARGIN), {}
    for address, size in sizes.items():
        starts[address] = len(image)
        image += ctypes.string_at(address, size) + _MARGIN[: -size % 64] + _MARGIN
    opening, _, rest = with_stand_ins(linalg).partition("\n")
    text = opening + _main(linalg, len(image), starts, [*values, *grid]) + rest
    lowered = _call("mlir-opt", *(f"--{name}" for name in _PASSES.split()), input=text)
    libraries = ",".join(map(str, sorted(tools().parent.glob("lib/libmlir_c_runner_utils.so*"))[:1]))
    with tempfile.TemporaryFile(buffering=0) as memory, tempfile.NamedTemporaryFile("w", suffix=".mlir") as program:
        memory.write(image)
        print(lowered, file=program, flush=True)
        options = ("-e", "run_the_grid", "--entry-point-result=void", f"--shared-libs={libraries}")
        # So a buffer that is read before it is filled holds no zeros.
        _call("mlir-cpu-runner", program.name, *options, stdin=memory, env={**os.environ, "MALLOC_PERTURB_": "128"})
        memory.seek(0)
        after = memory.read()
    contents = {address: after[start : start + sizes[address]] for address, start in starts.items()}
    for address, start in starts.items():
        image[start : start + sizes[address]] = contents[address]
    assert image == after, "the kernel wrote outside its tensors"
    return contents


def _call(tool, *arguments, **keywords):
    done = subprocess.run([tools() / tool, *arguments], capture_output=True, text=True, timeout=120, **keywords)
    assert done.returncode == 0, f"{tool} ended with {done.returncode}: {done.stderr[:2000]}"
    return done.stdout


def _main(linalg, size, starts, values):
    kernel, signature = re.search(r"^\s*func\.func @(\w+)\((.*?)\) attributes", linalg, re.DOTALL | re.M).groups()
    types = re.findall(r"%\w+: ([\w<?>]+)", signature)
    definitions, names = [], ["%memory", "%memory"]
    for number, (kind, value) in enumerate(zip(types[2:-3], values, strict=True)):
        names.append(name := f"%argument{number}")
        if isinstance(value, Buffer):
            definitions.append(f"{name}.at = arith.constant {starts[value.storage] + value.offset} : index")
            definitions.append(f"{name} = memref.view %memory[{name}.at][%none] : memref<?xi8> to {kind}")
        elif kind.startswith("i"):
            definitions.append(f"{name} = arith.constant {int(value)} : {kind}")
        else:
            definitions.append(f"{name}.wide = arith.constant {np.float64(value).view(np.uint64):#x} : f64")
            definitions.append(f"{name} = arith.truncf {name}.wide : f64 to {kind}")
    return _MAIN.format(
        size=size,
        descriptor=DESCRIPTOR,
        definitions="\n  ".join(definitions),
        grid=names[-3:],
        kernel=kernel,
        arguments=", ".join(names),
        types=", ".join(types),
    )
