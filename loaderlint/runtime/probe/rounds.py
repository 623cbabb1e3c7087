"""Skips the middle of the program's epoch and step loops, so that a tour reaches what follows."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial, wraps
from typing import Any

from .imports import after_import
from .journal import Journal
from .plan import LONG_PASS

LOOP_FUNCTION = "__loaderlint_loop__"
DUE_FUNCTION = "__loaderlint_due__"
_LEAST_ROUNDS = 2
# A loop of at most this many rounds that builds loaders may be over folds or tasks.
_FEW_ROUNDS = 10
_LIGHTNING_EPOCHS = 3


def plant(tree: ast.Module, functions: Collection[str]) -> None:
    """Pass what each `for` statement of these functions loops over through `Progress.abridged`."""

    def visit(node: ast.AST, function: str) -> None:
        if isinstance(node, ast.For) and function in functions:
            name = ast.copy_location(ast.Name(LOOP_FUNCTION, ast.Load()), node.iter)
            node.iter = ast.copy_location(ast.Call(name, [node.iter], []), node.iter)
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                visit(child, child.name if isinstance(child, ast.FunctionDef) else function)

    if functions:
        visit(tree, "<module>")


def periodic_tests(test: ast.expr) -> list[ast.expr]:
    """The parts of a condition that are like `step % 500 == 0` or `not step % 500`."""
    if isinstance(test, ast.BoolOp):
        return [each for value in test.values for each in periodic_tests(value)]
    operand = None
    if isinstance(test, ast.Compare) and [type(each) for each in test.ops] == [ast.Eq]:
        operand = test.left
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        operand = test.operand
    return [test] if isinstance(operand, ast.BinOp) and isinstance(operand.op, ast.Mod) else []


def hasten(tree: ast.Module, tests: Collection[str]) -> None:
    """Pass the periodic parts of these `if` statements' conditions through `Progress.is_due`."""

    def hastened(test: ast.expr, name: str) -> ast.expr:
        if isinstance(test, ast.BoolOp):
            test.values = [hastened(value, name) for value in test.values]
        elif periodic_tests(test):
            call = ast.Call(ast.Name(DUE_FUNCTION, ast.Load()), [ast.Constant(name), test], [])
            return ast.fix_missing_locations(ast.copy_location(call, test))
        return test

    # Parsed again here, as Python versions print conditions differently.
    wanted = {ast.dump(ast.parse(each, mode="eval").body) for each in tests}
    for node in list(ast.walk(tree)) if wanted else ():
        if isinstance(node, ast.If) and ast.dump(node.test) in wanted:
            node.test = hastened(node.test, f"{node.lineno}:{ast.dump(node.test)}")


class Progress:
    """How far the program has got with each role's loaders. Only counts decide, never time."""

    def __init__(self) -> None:
        self.drawn: list[str] = []
        """The role behind each batch."""
        self.begun: list[str] = []
        """The role behind each pass."""
        self.ended: Counter[str] = Counter()
        self.thorough: Counter[str] = Counter()
        """The samples that thorough passes have fetched."""
        self.built = 0
        self._asked: Counter[str] = Counter()
        self.on_skip: Callable[[], None] = lambda: None

    def is_due(self, name: str, is_really: object) -> bool:
        """What the program does every so many steps, it also does at the second."""
        self._asked[name] += 1
        return bool(is_really) or self._asked[name] == _LEAST_ROUNDS

    def abridged(self, iterable: Any) -> Any:
        is_bar = any(cls.__name__ == "tqdm" for cls in type(iterable).__mro__)
        numbers = iterable.iterable if is_bar else iterable
        return self._rounds(numbers) if type(numbers) is range and numbers[4:] else iterable

    def _rounds(self, numbers: range) -> Iterator[int]:
        first, built = len(self.drawn), self.built
        for count, number in enumerate(numbers, 1):
            begun = len(self.begun)
            yield number
            if count < _LEAST_ROUNDS or len(self.drawn) == first:
                continue
            # Only the first loader counts, as one rank alone may run the evaluation.
            role = self.drawn[first]
            is_seen = count >= LONG_PASS or self.ended[role] >= 2 or self.begun.count(role) >= 3
            is_epoch_loop = role in self.begun[begun:]
            is_long = numbers[LONG_PASS:] or (
                is_epoch_loop and (self.built == built or numbers[_FEW_ROUNDS:])
            )
            if is_seen and is_long and numbers[count + 1 :]:
                self.on_skip()
                yield from _landmarks(numbers[count:])
                return


def _landmarks(numbers: range) -> list[int]:
    """The last number, and the roundest with the one before it, as `step % 500 == 0` wants."""
    round_numbers = [digit * 10**power for power in range(18) for digit in (1, 2, 5)]
    roundest = max((each for each in round_numbers if each in numbers), default=numbers[-1])
    chosen = {each for each in (roundest - 1, roundest, numbers[-1]) if each in numbers}
    return sorted(chosen, key=numbers.index)


PROGRESS = Progress()


def limit_lightning(journal: Journal) -> None:
    """Lightning has the epoch loop in its own code."""
    for package in ("lightning.pytorch", "pytorch_lightning"):
        after_import(f"{package}.trainer.trainer", partial(_limit_epochs, journal))


def _limit_epochs(journal: Journal, module: Any) -> None:
    fit = module.Trainer.fit

    @wraps(fit)
    def short_fit(trainer: Any, *args: Any, **options: Any) -> Any:
        epochs = trainer.max_epochs
        is_resumed = options.get("ckpt_path") or trainer.current_epoch
        if not is_resumed and (epochs is None or not 0 <= epochs <= _LIGHTNING_EPOCHS):
            trainer.fit_loop.max_epochs = _LIGHTNING_EPOCHS
            journal.write("tour", what="skipped")
        return fit(trainer, *args, **options)

    module.Trainer.fit = short_fit
