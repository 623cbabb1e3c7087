"""What the lines that a run points to say, where the run alone cannot tell a fault from a plan."""

import ast
import re
from collections.abc import Iterable
from typing import Literal

from loaderlint.runtime.recording import Place
from loaderlint.runtime.validation.outline import Outline, Statement, last_name, stores
from loaderlint.runtime.validation.version import Version

Purpose = Literal["training", "evaluation"]

_EVALUATION = re.compile(r"(?<![a-z])(eval|val(?![a-z])|valid|test|dev(?![a-z])|predict|infer)")
_STATE = re.compile(r"hidden|state|mem|carry|cache|^h[\dx]?$")
_RANK = re.compile(r"rank|process_index", re.IGNORECASE)
_SEEDING_OR_LOGGING = re.compile(r"seed|rng|Random|Generator|^(print|info|debug|log)$")
_DIVIDERS = ("scatter", "broadcast", "split_between_processes")
_CONVERSIONS = frozenset(
    """
    tensor as_tensor from_numpy Tensor FloatTensor LongTensor IntTensor DoubleTensor BoolTensor
    array asarray ascontiguousarray astype to type float double half long int bool
    float32 float64 int32 int64 clone copy contiguous detach item tolist numpy
    squeeze unsqueeze reshape view flatten permute transpose t div sub mul add
    len tuple list dict items values isinstance divmod slice super __getitem__
    """.split()
)
_INDEXING_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.Return, ast.If, ast.Assert, ast.Pass)


class Source:
    """Each file is parsed when it is first asked about."""

    def __init__(self) -> None:
        self._outlines: dict[str, Outline] = {}

    def statement(self, place: Place) -> Statement | None:
        if place.path not in self._outlines:
            self._outlines[place.path] = Outline([place.path], Version())
        return self._outlines[place.path].at(*place)

    def named_purpose(self, places: Iterable[Place]) -> Purpose | None:
        """By the first of these lines that says so in its names, or else in its function's."""
        for statement in filter(None, map(self.statement, places)):
            for names in (
                statement.mentions,
                [statement.function.name] if statement.function else (),
            ):
                text = " ".join(names).lower()
                if "train" in text or _EVALUATION.search(text):
                    return "training" if "train" in text else "evaluation"
        return None

    def calls_backward(self, drawn_at: Place) -> bool:
        return any("backward" in each.mentions for each in self._loop(drawn_at))

    def is_epoch_loop(self, drawn_at: Place) -> bool:
        """Whether a `for` loop uses the batches itself, rather than passing them on."""
        statement = self.statement(drawn_at)
        nodes = (node for each in self._loop(drawn_at) for node in each.expressions)
        is_loop = statement is not None and isinstance(statement.node, ast.For)
        return is_loop and not any(isinstance(node, ast.Yield) for node in nodes)

    def turns_off_gradients(self, drawn_at: Place) -> bool:
        return any(each.mentions & {"no_grad", "inference_mode"} for each in self._loop(drawn_at))

    def carries_state(self, drawn_at: Place) -> bool:
        """As `out, hidden = model(x, hidden)` does, for which the order must stay."""
        for each in self._loop(drawn_at):
            if isinstance(each.node, ast.Assign):
                carried = set(map(last_name, stores(each))) & _names([each.node.value])
                if any(map(_STATE.search, carried)) or (carried and "detach" in each.mentions):
                    return True
        return False

    def divides_by_rank(self, drawn_at: Place) -> bool:
        """Whether the loop takes its rank's part of each batch, or its rank's batches."""
        return any(_is_share(node) for each in self._loop(drawn_at) for node in each.expressions)

    def only_seeds_or_logs(self, place: Place) -> bool:
        """Whether that is all that becomes of the worker's number that is read there."""
        if not (statement := self.statement(place)):
            return False
        if _only_seeds_or_logs(statement, {"id", "num_workers"}):
            return True
        targets = stores(statement)
        if not (statement.function and targets and all(isinstance(e, ast.Name) for e in targets)):
            return False
        names = set(map(last_name, targets))
        others = (each for each in statement.function.runs if each is not statement)
        return all(_only_seeds_or_logs(each, names) for each in others)

    def only_indexes(self, lines: Iterable[tuple[str, int, int]]) -> bool:
        """Each line comes with the number of its calls that the probe has followed."""
        followed: dict[Statement | None, int] = {}
        for path, row, calls in lines:
            statement = self.statement(Place(path, row))
            followed[statement] = followed.get(statement, 0) + calls
        return all(each and _only_indexes(each, calls) for each, calls in followed.items())

    def _loop(self, place: Place) -> list[Statement]:
        """The statements of the innermost loop there."""
        statement = self.statement(place)
        around = statement.enclosing if statement else ()
        loop = next((each for each in around if each.is_loop), None)
        return [loop, *loop.runs] if loop else []


def _only_indexes(statement: Statement, followed_calls: int) -> bool:
    others = [call for call in statement.calls if last_name(call.func) not in _CONVERSIONS]
    nodes = statement.expressions
    targets = (each for each in nodes if isinstance(each, ast.Attribute | ast.Subscript))
    return (
        isinstance(statement.node, _INDEXING_STATEMENTS)
        and len(others) <= followed_calls
        and not any(isinstance(each.ctx, ast.Store) for each in targets)
        and not any(isinstance(each, ast.MatMult | ast.Pow) for each in nodes)
    )


def _is_share(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=function):
            return last_name(function) in _DIVIDERS
        case ast.Subscript(slice=part):
            return any(map(_RANK.search, _names([part])))
        case ast.BinOp(op=ast.Mult()):
            return any(map(_RANK.search, _names([node])))
        case ast.Compare():
            has_remainder = any(isinstance(each, ast.Mod) for each in ast.walk(node))
            return has_remainder and any(map(_RANK.search, _names([node])))
    return False


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {name for node in nodes for each in ast.walk(node) if (name := last_name(each))}


def _only_seeds_or_logs(statement: Statement, names: set[str]) -> bool:
    targets = list(map(last_name, stores(statement)))
    if targets and all("seed" in each for each in targets):
        return True
    calls = (each for each in statement.calls if _SEEDING_OR_LOGGING.search(last_name(each.func)))
    given = {node for call in calls for e in (*call.args, *call.keywords) for node in ast.walk(e)}
    return all(each in given for each in statement.expressions if last_name(each) in names)
