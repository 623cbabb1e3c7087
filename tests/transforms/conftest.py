from contextlib import ExitStack
from textwrap import dedent, indent

import libcst as cst
import pytest

from loaderlint.analysis.analyses import Analyses
from loaderlint.analysis.inference.inference import Inference
from loaderlint.project.project import Vocabulary
from support import project

PROGRAM = """\
import itertools, math, random
import numpy as np
import torch


def sample(given, flag):
    x, out = np.zeros(50, dtype=np.float32), np.zeros(50)
    grid, image = np.zeros((50, 40), dtype=np.uint8), np.zeros((50, 40))
{}
"""


@pytest.fixture
def first_loop():
    """Puts code in a function with a few arrays, and gives its first loop and the analyses."""
    with ExitStack() as stack:

        def parse(code):
            text = PROGRAM.format(indent(dedent(code).strip(), "    "))
            session, folder = stack.enter_context(project(text))
            path = str(folder / "program.py")
            inference = Inference(session.project_of(path), Vocabulary())
            module = inference.project.module(path)
            nodes = (n for block in module.parts_with("sample") for n in module.parse(block).nodes)
            loops = (each for each in nodes if type(each) in (cst.For, cst.ListComp))
            return next(loops), Analyses(inference)

        yield parse
