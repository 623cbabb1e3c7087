"""LibCST's node for each operator, and how tightly it binds. One node of each is enough."""

from typing import Any

import libcst as cst

NAMED, TEST, OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND = range(9)
SHIFT, SUM, PRODUCT, UNARY, POWER, AWAIT = range(9, 15)

_ARITHMETIC = {
    "|": ("BitOr", BIT_OR),
    "^": ("BitXor", BIT_XOR),
    "&": ("BitAnd", BIT_AND),
    "<<": ("LeftShift", SHIFT),
    ">>": ("RightShift", SHIFT),
    "+": ("Add", SUM),
    "-": ("Subtract", SUM),
    "*": ("Multiply", PRODUCT),
    "@": ("MatrixMultiply", PRODUCT),
    "/": ("Divide", PRODUCT),
    "//": ("FloorDivide", PRODUCT),
    "%": ("Modulo", PRODUCT),
    "**": ("Power", POWER),
}
BINARY: dict[str, Any] = {
    **{token: getattr(cst, name)() for token, (name, _) in _ARITHMETIC.items()},
    "and": cst.And(),
    "or": cst.Or(),
}
AUGMENTED: dict[str, cst.BaseAugOp] = {
    f"{token}=": getattr(cst, f"{name}Assign")() for token, (name, _) in _ARITHMETIC.items()
}
PREFIXES: dict[str, tuple[cst.BaseUnaryOp, int]] = {
    "not": (cst.Not(), NOT),
    "+": (cst.Plus(), UNARY),
    "-": (cst.Minus(), UNARY),
    "~": (cst.BitInvert(), UNARY),
}
COMPARISONS: dict[str, cst.BaseCompOp] = {
    "==": cst.Equal(),
    "!=": cst.NotEqual(),
    "<": cst.LessThan(),
    "<=": cst.LessThanEqual(),
    ">": cst.GreaterThan(),
    ">=": cst.GreaterThanEqual(),
    "is": cst.Is(),
    "in": cst.In(),
    "not": cst.NotIn(),
}
IS_NOT = cst.IsNot()
STRENGTHS = {
    **{token: strength for token, (_, strength) in _ARITHMETIC.items()},
    **dict.fromkeys(COMPARISONS, COMPARISON),
    **dict.fromkeys(".([", AWAIT),
    ":=": NAMED,
    "if": TEST,
    "or": OR,
    "and": AND,
}
"""Of each token that can go on from an operand."""
