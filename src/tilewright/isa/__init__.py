"""The instruction table, one file a family.

An instruction is declared once. Its dialect op, text form, verifier, sync effects and conformance test derive from
its entry.
"""

from tilewright.isa import convert, elementwise, expand, masks, matrix, move, reduce, sort, transfer
from tilewright.isa.declaration import Instruction

INSTRUCTIONS: dict[str, Instruction] = {
    instruction.name: instruction
    for family in (elementwise, masks, convert, reduce, expand, transfer, move, sort, matrix)
    for instruction in family.INSTRUCTIONS
}
