"""One module per output format, each with `render(findings, colour) -> str`."""

from collections.abc import Sequence
from importlib import import_module

from loaderlint.engine.finding import Finding

FOR_PEOPLE = ("full", "concise")


def render(output_format: str, findings: Sequence[Finding], *, colour: bool = False) -> str:
    module = import_module(f"{__name__}.{output_format.replace('-', '_')}")
    return str(module.render(findings, colour))
