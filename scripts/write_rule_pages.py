"""Writes docs/rules/ from the rules' docstrings. A test fails while they differ."""

from pathlib import Path

from loaderlint.engine.loading import built_in_rules
from loaderlint.report.rule_pages import manual

folder = Path(__file__).parents[1] / "docs" / "rules"
folder.mkdir(exist_ok=True)
for stale in folder.glob("*.md"):
    stale.unlink()
for name, text in manual(built_in_rules()).items():
    (folder / name).write_text(text, encoding="utf-8")
