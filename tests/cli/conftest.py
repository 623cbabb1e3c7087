import json

import pytest

from support import write


@pytest.fixture
def put(workdir):
    return lambda files: write(workdir, files)


@pytest.fixture
def found(cli):
    """`file:row code` for each finding of `loaderlint check ARGS`."""

    def invoke(*args, **options):
        result = cli("check", "--output-format", "json", *args, **options)
        assert result.exit_code in (0, 1), result.stderr
        findings = json.loads(result.stdout)
        return [f"{f['filename']}:{f['location']['row']} {f['code']}" for f in findings]

    return invoke


@pytest.fixture
def flagged(found):
    """The files with findings."""
    return lambda *args: sorted({each.partition(":")[0] for each in found(*args)})


@pytest.fixture
def refusal(cli):
    """The message of a command that must exit 2."""

    def invoke(*args, **options):
        result = cli(*args, **options)
        assert result.exit_code == 2, result.output
        return result.stderr

    return invoke
