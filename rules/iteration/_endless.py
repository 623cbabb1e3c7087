"""The restarting generator that the fixes for LL101 and LL102 insert."""

import libcst as cst

from loaderlint import Patch

_ENDLESS = '''
def endless_batches(loader):
    """Yield batches for ever, starting a new pass whenever one ends."""
    while True:
        is_empty = True
        for batch in loader:
            is_empty = False
            yield batch
        if is_empty:
            return
'''


def endless_batches(patch: Patch, used_at: cst.CSTNode) -> str:
    """Define the generator in the file, and return its name."""
    return patch.helper("endless_batches", _ENDLESS, used_at)
