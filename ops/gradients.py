"""Turns the tables' gradient formulas into C that builds nodes. See src/gradient/rules.c."""

import ast
from collections.abc import Iterator

import table

OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.BitAnd: "logical_and",
    ast.Eq: "equal",
    ast.Lt: "less",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}


def applied(name: str, *operands: ast.expr) -> str:
    arguments = [*map(to_c, operands), "NULL", "NULL"][:3]
    return f"node_op(OP_{name.upper()}, {', '.join(arguments)})"


def to_c(formula: ast.expr) -> str:
    match formula:
        case ast.Name(name):
            return f"t->{name}"
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
            return f"number(t, {ast.literal_eval(formula)!r})"
        case ast.UnaryOp(ast.USub(), operand):
            return applied("negative", operand)
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
            return applied(OPERATORS[type(operator)], left, right)
        case ast.Call(ast.Name(name), operands):
            return applied(name, *operands)
    raise ValueError(f"a gradient cannot hold {ast.unparse(formula)}")


def cotangents(op: table.Op) -> Iterator[tuple[int, str]]:
    """Each operand whose cotangent is not zero, with that cotangent."""
    gives_floats = "f" in op.expressions and op.rule not in ("compare", "logical")
    if len(op.gradients) != (op.arity if gives_floats else 0):
        raise ValueError(f"{op.name} needs a gradient for each operand just if it gives floats")
    for operand, text in enumerate(op.gradients):
        formula = ast.parse(text, mode="eval").body
        if any(isinstance(part, ast.Name) and part.id == "g" for part in ast.walk(formula)):
            yield operand, to_c(formula)
        elif text != "0":
            yield operand, applied("chain", ast.Name("g"), formula)
