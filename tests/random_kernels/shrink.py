"""Cut a kernel that disagrees down to a few lines that disagree in the same way."""

import ast
import re

_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Subscript)


def shrink(program, disagreement):
    kind = disagreement.partition("\n")[0]

    def still_fails(tree):
        try:
            return (_with_source(program, tree).disagreement() or "").partition("\n")[0] == kind
        except Exception:  # The cut left no valid kernel, and NumPy refused it.
            return False

    tree = ast.parse(program.source)
    for cut in (_cut_statements, _cut_expressions, _cut_statements):
        cut(tree, lambda: still_fails(tree))
    return _with_source(program, tree)


def _with_source(program, tree):
    """Also drops the arguments that are no longer used."""
    kernel = tree.body[-1]
    used = set(re.findall(r"\w+", "\n".join(map(ast.unparse, kernel.body))))
    arguments = {name: value for name, value in program.arguments.items() if name in used}
    kernel.args.args = [ast.arg(name, None, None) for name in arguments]
    return program._replace(source=ast.unparse(tree) + "\n", arguments=arguments)


def _cut_statements(node, still_fails):
    for body in (getattr(node, "orelse", []), getattr(node, "body", [])):
        for position in reversed(range(len(body))):
            statement = body[position]
            # Without its last line, a while loop would never end.
            if isinstance(node, ast.While) and position == len(body) - 1:
                continue
            for replacement in ([], *([statement.body] if isinstance(statement, ast.If | ast.For) else [])):
                body[position : position + 1] = replacement
                if still_fails():
                    break
                body[position : position + len(replacement)] = [statement]
            else:
                _cut_statements(statement, still_fails)


def _operands(node):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (*_OPERATIONS, ast.Name)):
            yield child
        elif isinstance(child, ast.Attribute):
            yield child.value


def _cut_expressions(node, still_fails):
    """Puts an operand in the place of its operation."""
    for field, value in ast.iter_fields(node):
        slots = value if isinstance(value, list) else vars(node)
        for key in range(len(value)) if isinstance(value, list) else [field]:
            if isinstance(node, ast.While) and (field == "test" or key == len(node.body) - 1):
                continue
            while isinstance(original := slots[key], _OPERATIONS):
                for slots[key] in _operands(original):
                    if still_fails():
                        break
                else:
                    slots[key] = original
                    break
            if isinstance(slots[key], ast.AST):
                _cut_expressions(slots[key], still_fails)
