"""The last line of a report on a change claims no more than was compared."""

import pytest

from loaderlint.runtime.hardware import Hardware
from loaderlint.runtime.recording import Place
from loaderlint.runtime.validation.coverage import Coverage
from loaderlint.runtime.validation.report import blocks
from loaderlint.runtime.validation.results import Data, Measurement, Validation, Verdict


@pytest.mark.parametrize(
    ("extent", "is_partial"),
    [
        ({"length": 4000, "samples": 192}, True),
        ({"length": 4000, "samples": 4000}, False),
        ({"length": 4000, "samples": 3968, "whole_epochs": 2}, False),
        ({"is_stream": True, "samples": 500}, True),
        ({"is_stream": True, "samples": 500, "has_end": True}, False),
    ],
)
def test_a_partial_comparison_says_so(extent, is_partial):
    loaders = [Coverage(Place("train.py", 9), **extent)]
    change = Measurement(data=Data.IDENTICAL, ruling=Verdict.NO_GAIN, loaders=loaders)
    validation = Validation(("python", "train.py"), Hardware("a CPU", 2), change=change)
    last = list(blocks(validation))[-1].text
    assert last.startswith("Same batches, at the same speed.")
    assert ("Not every sample was compared" in last) == is_partial
