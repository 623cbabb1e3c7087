"""Runs the shared analyses on one small program."""

from contextlib import contextmanager

import libcst as cst

from loaderlint import syntax
from loaderlint.analysis.analyses import Analyses
from loaderlint.analysis.inference.inference import Inference
from loaderlint.project.project import Vocabulary
from support import project

IMPORTS = "import copy, numpy as np, pandas as pd, torch\nfrom torch.utils.data import *\n"


@contextmanager
def analysed(program):
    """The analyses, and a function that finds the first expression with a given spelling."""
    with project(IMPORTS + program) as (session, folder):
        path = str(folder / "program.py")
        analyses = Analyses(Inference(session.project_of(path), Vocabulary()))
        module = analyses.values.project.module(path)
        parts = (part for block in module.statements for part in block.parts)
        nodes = [
            n for p in parts for n in module.parse(p).nodes if isinstance(n, cst.BaseExpression)
        ]
        yield analyses, lambda text: next(n for n in nodes if syntax.text(n) == text)


def in_function(body):
    """Statements, separated by `;` or new lines, as the body of a function of unknown callers."""
    return "def f(self, x, y, unknown):\n" + "".join(f"  {line}\n" for line in body.split("\n"))
