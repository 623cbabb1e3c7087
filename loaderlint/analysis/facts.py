"""The analyses, wired together."""

from loaderlint.analysis.arrays import Arrays
from loaderlint.analysis.batches import Batches
from loaderlint.analysis.calls import Calls
from loaderlint.analysis.classes import Classes
from loaderlint.analysis.containers import Containers
from loaderlint.analysis.dataset_code import DatasetCode
from loaderlint.analysis.datasets import Datasets
from loaderlint.analysis.draws import Draws
from loaderlint.analysis.frameworks import Frameworks
from loaderlint.analysis.inference import Inference
from loaderlint.analysis.loaders import Loaders
from loaderlint.analysis.names import Names
from loaderlint.analysis.project import Project, Vocabulary
from loaderlint.analysis.reach import Reach
from loaderlint.analysis.repetition import Loops
from loaderlint.analysis.results import Results
from loaderlint.analysis.rows import Rows
from loaderlint.analysis.storage import Storage
from loaderlint.analysis.workers import Workers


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
