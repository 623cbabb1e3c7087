"""Quick constructors for nodes.

LibCST's own assign each field through `object.__setattr__`, build the default brackets anew and
validate the result, which together take five times as long.
"""

import dataclasses
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

import libcst as cst

from loaderlint.source.nodes import adapt_node_classes

N = TypeVar("N", bound=cst.CSTNode)

adapt_node_classes()


def _maker(cls: type[N], *given: str) -> Callable[..., N]:
    """A function of the given fields, generated as `dataclasses` generates `__init__`."""
    names: dict[str, Any] = {"new": object.__new__, "cls": cls}
    lines = [f"def make({', '.join(given)}):", "node = new(cls)"]
    for field in dataclasses.fields(cls):
        lines.append(f"node.{field.name} = {field.name}")
        if field.name not in given:
            factory = field.default_factory
            names[field.name] = field.default if factory is dataclasses.MISSING else factory()
    exec("\n ".join([*lines, "return node"]), names)
    return cast(Callable[..., N], names["make"])


name = _maker(cst.Name, "value")
label = lru_cache(4096)(name)
"""The name of an attribute. It has no place of its own, and so can be shared."""
integer = _maker(cst.Integer, "value")
string = _maker(cst.SimpleString, "value")
concatenation = _maker(cst.ConcatenatedString, "left", "right")
format_string = _maker(cst.FormattedString, "parts", "start", "end")
format_text = _maker(cst.FormattedStringText, "value")
format_field = _maker(cst.FormattedStringExpression, "expression", "conversion", "format_spec")
attribute = _maker(cst.Attribute, "value", "attr")
call = _maker(cst.Call, "func", "args")
argument = _maker(cst.Arg, "value", "keyword", "star")
subscript = _maker(cst.Subscript, "value", "slice")
subscript_element = _maker(cst.SubscriptElement, "slice")
index = _maker(cst.Index, "value")
slice_ = _maker(cst.Slice, "lower", "upper", "step")
element = _maker(cst.Element, "value")
tuple_ = _maker(cst.Tuple, "elements", "lpar", "rpar")
list_ = _maker(cst.List, "elements")
binary_operation = _maker(cst.BinaryOperation, "left", "operator", "right")
comparison = _maker(cst.Comparison, "left", "comparisons")
comparison_target = _maker(cst.ComparisonTarget, "operator", "comparator")
parameter = _maker(cst.Param, "name", "annotation", "default", "star")
assignment = _maker(cst.Assign, "targets", "value")
assignment_target = _maker(cst.AssignTarget, "target")
expression_statement = _maker(cst.Expr, "value")
line = _maker(cst.SimpleStatementLine, "body")
indented_block = _maker(cst.IndentedBlock, "body")
if_ = _maker(cst.If, "test", "body", "orelse")
else_ = _maker(cst.Else, "body")
for_ = _maker(cst.For, "target", "iter", "body", "orelse", "asynchronous")
return_ = _maker(cst.Return, "value")
augmented_assignment = _maker(cst.AugAssign, "target", "operator", "value")
function = _maker(cst.FunctionDef, "name", "params", "body", "returns")
class_ = _maker(cst.ClassDef, "name", "body", "bases", "keywords")
decorator = _maker(cst.Decorator, "decorator")
suite = _maker(cst.SimpleStatementSuite, "body")
with_ = _maker(cst.With, "items", "body")
with_item = _maker(cst.WithItem, "item", "asname")
as_name = _maker(cst.AsName, "name")
dict_ = _maker(cst.Dict, "elements")
generator = _maker(cst.GeneratorExp, "elt", "for_in", "lpar", "rpar")
clause_test = _maker(cst.CompIf, "test")
parameters = _maker(cst.Parameters, "params", "star_arg", "kwonly_params", "star_kwarg")
annotation = _maker(cst.Annotation, "annotation")
float_ = _maker(cst.Float, "value")
dict_element = _maker(cst.DictElement, "key", "value")
unary_operation = _maker(cst.UnaryOperation, "operator", "expression")
boolean_operation = _maker(cst.BooleanOperation, "left", "operator", "right")
conditional = _maker(cst.IfExp, "test", "body", "orelse")
list_comprehension = _maker(cst.ListComp, "elt", "for_in")
clause = _maker(cst.CompFor, "target", "iter", "ifs", "inner_for_in", "asynchronous")


def fill(node: cst.CSTNode, field: str, value: object) -> None:
    """Complete a node that has just been made."""
    object.__setattr__(node, field, value)
