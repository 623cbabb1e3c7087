import subprocess
import sys

import pytest

from support import check

pytest.importorskip("lightning")

SCRIPT = """
from pathlib import Path

import lightning as L
from torch.utils.data import DataLoader


class Model(L.LightningModule):
    def prepare_data(self):
        self.prepared = "set"

    def setup(self, stage):
        self.set_up = "set"

    def predict_dataloader(self):
        seen = [hasattr(self, "prepared") and self.prepared, self.set_up]
        Path(f"rank{self.global_rank}").write_text(repr(seen))
        return DataLoader(range(2))

    def predict_step(self, batch):
        return None


trainer = L.Trainer(accelerator="cpu", devices=2, strategy="ddp_fork", logger=False)
trainer.predict(Model(), return_predictions=False)
"""


def test_only_the_first_process_gets_what_prepare_data_sets(tmp_path):
    (finding,) = check(SCRIPT, "LL411")
    assert finding.severity == "error"
    assert "`self.prepared`" in finding.message
    (tmp_path / "train.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, capture_output=True, check=True)
    assert (tmp_path / "rank0").read_text() == "['set', 'set']"
    assert (tmp_path / "rank1").read_text() == "[False, 'set']"
