import json
import re

from support import REPOSITORY
from support.samples import ERROR, NOTE, WARNING, notebook


def test_the_documented_vs_code_task_matches_each_finding(cli, put):
    page = (REPOSITORY / "docs/integrations.md").read_text()
    [task] = json.loads(re.search(r"### VS Code.*?```json(.*?)```", page, re.DOTALL)[1])["tasks"]
    pattern = task["problemMatcher"]["pattern"]
    put({"my runs/a.py": ERROR, "z.py": WARNING + NOTE, "n.ipynb": notebook(WARNING)})
    lines = cli(*task["args"]).stdout.splitlines()
    matches = filter(None, (re.match(pattern["regexp"], line) for line in lines))
    fields = [pattern[name] for name in ("file", "line", "column", "severity", "code", "message")]
    assert [(*m.group(*fields[:5]), m[fields[5]].split()[0]) for m in matches] == [
        ("my runs/a.py", "7", "17", "error", "LL101", "`loader`"),
        ("z.py", "6", "17", "warning", "LL101", "`loader`"),
        ("z.py", "8", "11", None, "LL002", "This"),
    ]
