"""Finds from text alone the blocks that speak of a loader, or may lead to one."""

import re
from collections.abc import Collection

from loaderlint.project.definitions import Definition, named_in
from loaderlint.project.import_graph import reachable
from loaderlint.project.project import Project, Vocabulary
from loaderlint.source.blocks import Block
from loaderlint.source.masking import words_of
from loaderlint.source.module import Module

_TARGETS = re.compile(r"^([\w \t,]++)(?::[^=\n]*+)?=(?!=)", re.MULTILINE)
_LOADER_WORDS = (
    *("*oader", "*OADER", "dl", "*_dl", "*dl_", "*_queue", "batches"),
    *(
        f"*{split}_{end}"
        for split in ("train", "val", "valid", "dev", "test", "data")
        for end in ("iter", "batches")
    ),
)


def loader_blocks(project: Project, module: Module, vocabulary: Vocabulary) -> Collection[Block]:
    """Those with a loader's usual names, a loader factory, or a global that a loader is put in."""

    def find() -> dict[Block, None]:
        factories = [factory.rpartition(".")[2] for factory in vocabulary.loader_factories]
        builders = map(project.module, project.index.loader_builders(module.path))
        files = [module, *filter(None, builders)]
        names = {name for each in files for name in _globals_beside(each, ["*Loader", *factories])}
        return dict.fromkeys(module.gated([*_LOADER_WORDS, *factories, *sorted(names)]))

    return project.remember(("loader blocks", module, vocabulary), find).keys()


def _globals_beside(module: Module, gate: list[str]) -> set[str]:
    """The names that are assigned in the top-level statements that pass a gate."""
    statements = (block for block in module.gated(gate) if not (block.name or block.owner))
    # Nothing can import what the main guard assigns, and the guard is loader code itself.
    shared = (block.text for block in statements if not block.has("__name__"))
    return words_of(" ".join(targets for text in shared for targets in _TARGETS.findall(text)))


def may_lead_to_loader(project: Project, start: Definition, vocabulary: Vocabulary) -> bool:
    """Whether a top-level block speaks of a loader, or names code that does, however indirectly."""
    return any(
        (each.owner or each) is block
        for module, block in reachable([start], lambda at: named_in(project, at))
        for each in loader_blocks(project, module, vocabulary)
    )
