"""Asks inference about the argument of `reveal(...)`."""

import libcst as cst

from loaderlint import syntax
from loaderlint.analysis.analyses import Analyses
from loaderlint.analysis.inference.inference import Inference
from loaderlint.project.project import Vocabulary
from support import project

IMPORTS = "import numpy as np, torch\nfrom torch.utils.data import *\n"


def revealed(files, describe=lambda analyses, value: value.literal or value.kind.name):
    files = files if isinstance(files, dict) else {"program.py": IMPORTS + files}
    with project(files) as (session, folder):
        path = str(folder / next(iter(files)))
        analyses = Analyses(Inference(session.project_of(path), Vocabulary()))
        module = analyses.values.project.module(path)
        nodes = (n for block in module.parts_with("reveal") for n in module.parse(block).nodes)
        call = next(n for n in nodes if type(n) is cst.Call and syntax.last_name(n) == "reveal")
        return {describe(analyses, value) for value in analyses.values.of(call.args[0].value)}
