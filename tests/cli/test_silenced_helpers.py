"""A fault in a general helper is reported at the call, and can be silenced at either place."""

import json

TRAIN = """
    from torch.utils.data import DataLoader

    from helpers import count

    loader = DataLoader(make(), batch_size=8)
    print(count(loader))
"""
HELPER = """
    def count(source):
        return len(list(source)){}
"""


def test_a_comment_in_the_helper_hides_it_and_is_not_unused(found, put):
    put({"train.py": TRAIN, "helpers.py": HELPER.format("")})
    assert found() == ["train.py:6 LL103"]
    put({"helpers.py": HELPER.format("  # loaderlint: ignore[LL103]")})
    assert found() == []


def test_a_comment_for_another_rule_does_not(found, put):
    put({"train.py": TRAIN, "helpers.py": HELPER.format("  # loaderlint: ignore[LL302]")})
    assert found() == ["helpers.py:2 LL002", "train.py:6 LL103"]


def test_a_baseline_that_has_it_in_the_helper_hides_it(found, put):
    entry = {
        "code": "LL103",
        "scope": "count",
        "source": "list(source)",
        "statement": "return len(list(source))",
        "message": "All the batches of `source` are loaded only to count them",
    }
    known = json.dumps({"version": 1, "files": {"helpers.py": [entry]}})
    put({"train.py": TRAIN, "helpers.py": HELPER.format(""), "known.json": known})
    assert found("--baseline", "known.json") == []
