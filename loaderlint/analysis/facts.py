"""The analyses, wired together."""

from loaderlint.analysis.arrays.arrays import Arrays
from loaderlint.analysis.batches.batches import Batches
from loaderlint.analysis.batches.rows import Rows
from loaderlint.analysis.files.dataset_code import DatasetCode
from loaderlint.analysis.files.project import Project, Vocabulary
from loaderlint.analysis.language.calls import Calls
from loaderlint.analysis.language.classes import Classes
from loaderlint.analysis.language.containers import Containers
from loaderlint.analysis.language.inference import Inference
from loaderlint.analysis.language.names import Names
from loaderlint.analysis.language.results import Results
from loaderlint.analysis.pipeline.datasets import Datasets
from loaderlint.analysis.pipeline.draws import Draws
from loaderlint.analysis.pipeline.loaders import Loaders
from loaderlint.analysis.pipeline.reach import Reach
from loaderlint.analysis.pipeline.repetition import Loops
from loaderlint.analysis.storage.storage import Storage
from loaderlint.analysis.workers.frameworks import Frameworks
from loaderlint.analysis.workers.workers import Workers


class Facts:
    """One is made for each checked file, so no file's findings depend on which came before."""

    def __init__(self, project: Project, vocabulary: Vocabulary) -> None:
        self.project = project
        self.vocabulary = vocabulary
        self.dataset_code = DatasetCode(project, vocabulary)
        self.values = Inference(self)
        self.names = Names(self)
        self.classes = Classes(self)
        self.calls = Calls(self)
        self.results = Results(self)
        self.containers = Containers(self)
        self.loaders = Loaders(self)
        self.datasets = Datasets(self)
        self.reach = Reach(self)
        self.loops = Loops(self)
        self.draws = Draws(self)
        self.arrays = Arrays(self)
        self.batches = Batches(self)
        self.frameworks = Frameworks(self)
        self.rows = Rows(self)
        self.storage = Storage(self)
        self.workers = Workers(self)

    def fresh(self) -> "Facts":
        return Facts(self.project, self.vocabulary)

    def close(self) -> None:
        """Cut the cycles through this object, so that trees are freed without a collection."""
        vars(self).clear()
