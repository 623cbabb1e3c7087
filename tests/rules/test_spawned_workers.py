"""LL408 and LL409: what fails once workers are spawned."""

import pickle
import subprocess
import sys

import pytest

from support import check, run

SCRIPT = """
from torch.utils.data import DataLoader


def first(samples):
    return samples[0]


def main():
    options = dict(multiprocessing_context="spawn")
    for sample in DataLoader([7], num_workers=1, collate_fn={collate}, **options):
        print(sample)


{start}
"""
GUARDED = 'if __name__ == "__main__":\n    main()'


def reported(source):
    return [(finding.code, finding.severity) for finding in check(source, "LL408,LL409")]


def run_script(source, folder):
    (folder / "train.py").write_text(source)
    command = [sys.executable, "train.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.filterwarnings("ignore:Got pickle error")
def test_a_lambda_cannot_be_sent():
    source = SCRIPT.format(collate="lambda samples: samples[0]", start=GUARDED)
    assert reported(source) == [("LL408", "error")]
    with pytest.raises((AttributeError, pickle.PicklingError), match="local object"):
        run(source).main()


def test_an_unguarded_script_starts_itself_again(tmp_path):
    source = SCRIPT.format(collate="first", start="main()")
    assert reported(source) == [("LL409", "error")]
    done = run_script(source, tmp_path)
    assert done.returncode == 1
    assert "An attempt has been made to start a new process" in done.stderr


def test_both_remedies_together_run(tmp_path):
    source = SCRIPT.format(collate="first", start=GUARDED)
    assert reported(source) == []
    assert run_script(source, tmp_path).stdout == "7\n"
