"""Tells whether code that a file's findings may depend on is missing or unreadable here."""

from collections.abc import Callable, Iterable

from loaderlint.project.discovery import work_tree_of
from loaderlint.project.import_graph import (
    ALWAYS_LIBRARIES,
    LIKELY_LIBRARIES,
    ImportGraph,
    reachable,
)
from loaderlint.project.inputs import UNCACHEABLE
from loaderlint.project.project import Project
from loaderlint.source.imports import Import
from loaderlint.source.module import Module

# Widely used packages, which no one would expect to find in the project.
_LIBRARIES = {
    *ALWAYS_LIBRARIES,
    *LIKELY_LIBRARIES,
    *("albumentations", "click", "datasets", "deepspeed", "diffusers", "einops", "fire", "hydra"),
    *("imageio", "joblib", "kornia", "librosa", "lmdb", "loguru", "marimo", "matplotlib", "mlflow"),
    *("monai", "nibabel", "nltk", "numba", "omegaconf", "peft", "polars", "pyarrow", "pydantic"),
    *("pytest", "ray", "requests", "rich", "safetensors", "seaborn", "six", "skimage", "soundfile"),
    *("tensorboard", "tensorboardX", "tensorflow", "timm", "tokenizers", "torch_geometric"),
    *("torchdata", "torchmetrics", "torchtext", "typer", "typing_extensions", "wandb", "IPython"),
}


def is_fully_in_sight(project: Project, module: Module) -> bool:
    """False if another checkout may show more: with a submodule or a generated file, say."""
    project.index.depend_on([UNCACHEABLE])
    graph = project.index.graph
    if any(path.endswith(".py") and path != module.path for path in graph.unreadable):
        return False
    if (work_tree := work_tree_of(project.root)) and work_tree.absent_sources():
        return False
    below = reachable([module.path], project.index.imported_by)
    if any(_lacks_own_module(graph, path) for path in {*below, *graph.dependents(module.path)}):
        return False
    near = _neighbours(module.path, project.index.imported_by) | _neighbours(
        module.path, graph.importers
    )
    others = (project.module(path) for path in near - {module.path} if path in graph.entries)
    return all(each and _is_understood(project, each) for each in (module, *others))


def _neighbours(path: str, step: Callable[[str], Iterable[str]]) -> set[str]:
    """What is one step away, looking through packages."""
    return set(reachable(step(path), lambda at: step(at) if at.endswith("__init__.py") else ()))


def _lacks_own_module(graph: ImportGraph, path: str) -> bool:
    """Whether it imports from a relative module that is not there."""
    listed = graph.entries[path].imports.split() if path in graph.entries else ()
    modules = {dotted.rpartition(".")[0] for dotted in listed if "." in dotted.lstrip(".")}
    return any(each[0] == "." and not graph.resolve(path, each) for each in modules)


def _is_understood(project: Project, module: Module) -> bool:
    """All of it parses, and what it imports is the project's or a well-known library's."""
    statements = (each for same in module.imports.values() for each in same)
    parts = (part for block in module.statements for part in (block, *block.members))
    return all(_is_found(project, module, each) for each in statements) and all(
        module.is_plain_python(part) or not module.problem(part) for part in parts
    )


def _is_found(project: Project, module: Module, statement: Import) -> bool:
    if statement.module.partition(".")[0] in _LIBRARIES:
        return True
    path = project.index.resolve(module.path, statement.module)
    if path is None or statement.name == "*":
        return path is not None
    if project.index.resolve(module.path, statement.target):
        return True
    # What a package does not mention would have to be a module in it.
    holder, member = project.module(path), statement.target.rpartition(".")[2]
    return holder is not None and (holder.has_star_import or holder.holds(member))
