"""JUnit XML: a suite for each file, and a failed case for each finding."""

from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from loaderlint.engine.finding import Finding
from loaderlint.report import ci
from loaderlint.report.terminal import place, printable


def render(findings: Sequence[Finding], colour: bool) -> str:
    root = Element("testsuites", _counts("loaderlint", len(findings)))
    for path, group in groupby(findings, lambda finding: finding.location.path):
        name = printable(ci.checkout_path(path))
        cases = [_case(finding, name) for finding in group]
        SubElement(root, "testsuite", _counts(name, len(cases))).extend(cases)
    if not findings:
        # Some services take a report with no cases for a broken one.
        suite = SubElement(root, "testsuite", _counts("loaderlint", 0))
        SubElement(suite, "testcase", name="No findings", classname="loaderlint")
    indent(root)
    # As ASCII it is right whatever encoding the stream has.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _counts(name: str, failures: int) -> dict[str, str]:
    return {"name": name, "tests": str(failures or 1), "failures": str(failures), "errors": "0"}


def _case(finding: Finding, file: str) -> Element:
    where, message = place(finding.location), printable(finding.message)
    line = ci.file_range(finding.location)[0].row
    # Services merge the cases that share a name.
    name = f"{finding.code} {finding.name} at {where}"
    case = Element("testcase", name=name, classname=file, file=file, line=str(line))
    failure = SubElement(case, "failure", message=message, type=str(finding.severity))
    failure.text = "\n".join([f"{where}: {message}", *ci.details(finding)])
    return case
