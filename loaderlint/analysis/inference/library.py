"""What the functions and methods of well-known libraries return."""

import re
from functools import lru_cache

from loaderlint.analysis.inference.values import Kind, Value, Values, just

CONVENTIONAL_NAMES = {
    "np": "numpy",
    "pd": "pandas",
    "torch": "torch",
    "Image": "PIL.Image",
    "tqdm": "tqdm.tqdm",
    **{
        name: f"torch.utils.data.{name}"
        for name in ("DataLoader", "Dataset", "IterableDataset", "TensorDataset", "Subset")
    },
}
"""What a name means when it comes from a star import that cannot be followed."""

_RESPELLINGS = (
    (re.compile(r"(?<=^torch\.utils\.data\.)(?:dataloader|dataset|sampler|distributed)\."), ""),
    (re.compile(r"^(?:pytorch_lightning|lightning\.pytorch)\b"), "lightning"),
    (re.compile(r"^tqdm\.(?:auto|notebook|autonotebook|std)\."), "tqdm."),
    (re.compile(r"^(?:cPickle|_pickle|six\.moves\.cPickle)\b"), "pickle"),
    (re.compile(r"^imageio\.v[23]\."), "imageio."),
    (re.compile(r"^(?:builtins\.|six\.moves\.(?=range|zip|map))"), ""),
    (re.compile(r"^xrange$"), "range"),
)  # fmt: skip
_TORCH_FAMILY = ("torch", "torch_geometric", "monai", "torchdata", "dgl", "accelerate", "torchio")
_OTHER_FRAMEWORKS = (
    *("tensorflow", "keras", "paddle", "mxnet", "mindspore", "oneflow", "jittor", "megengine"),
    *("chainer", "xarray", "netCDF4", "h5py", "pyarrow", "lightgbm", "pydicom", "ray"),
)
_LOADER = re.compile(
    r"Data(?:List)?Loader(?:Shard)?$|^(?:Link)?(?:Neighbor|Cluster|HGT|Subjects)Loader$"
)


def _table(**names_by_kind: str) -> dict[str, Kind]:
    return {name: Kind[kind] for kind, names in names_by_kind.items() for name in names.split()}


_RESULTS = _table(
    INT="""len int ord hash random.randint random.randrange math.ceil math.floor os.cpu_count
        multiprocessing.cpu_count torch.initial_seed torch.numel numpy.ndim""",
    FLOAT="float random.random random.uniform random.gauss time.time time.perf_counter",
    BOOL="bool isinstance hasattr any all callable torch.is_tensor torch.equal numpy.array_equal",
    STRING="str repr format chr os.path.join os.path.basename os.path.dirname os.path.abspath",
    PATH="pathlib.Path pathlib.PurePath",
    LIST="""list sorted os.listdir glob.glob random.sample random.choices
        torch.utils.data.random_split""",
    TUPLE="""tuple divmod numpy.shape numpy.nonzero numpy.meshgrid numpy.histogram torch.split
        torch.chunk torch.unbind torch.meshgrid torch.sort torch.topk torch.Size""",
    SET="set frozenset",
    DICT="dict vars collections.OrderedDict collections.defaultdict collections.Counter",
    RANGE="range tqdm.trange",
    ITERATOR="""iter enumerate zip map filter reversed glob.iglob os.walk os.scandir
        numpy.ndenumerate numpy.ndindex numpy.nditer""",
    TENSOR="""torchvision.io.read_image torchvision.io.decode_image torch.autograd.Variable
        torchvision.transforms.functional.to_tensor torch.nn.utils.rnn.pad_sequence""",
    ARRAY="""cv2.imread cv2.imdecode cv2.resize cv2.cvtColor cv2.flip cv2.warpAffine imageio.imread
        skimage.io.imread tifffile.imread matplotlib.pyplot.imread matplotlib.image.imread
        scipy.misc.imread""",
    FRAME="pandas.DataFrame pandas.concat pandas.merge pandas.get_dummies",
    SERIES="pandas.Series",
    IMAGE="PIL.Image.open PIL.Image.fromarray PIL.Image.new",
    FILE="open io.open codecs.open gzip.open bz2.open lzma.open",
    HDF5="h5py.File",
    RNG="""random.Random numpy.random.RandomState numpy.random.default_rng numpy.random.Generator
        torch.Generator""",
    DATASET="torch.utils.data.Subset",
    OBJECT="""torch.load torch.device torch.no_grad torch.inference_mode torch.manual_seed
        torch.compile torch.finfo torch.iinfo torch.autocast numpy.dtype numpy.finfo numpy.iinfo
        numpy.vectorize numpy.errstate numpy.split numpy.array_split numpy.random.seed""",
)
_ARRAY_PREFIXES = ("numpy.random.", "numpy.linalg.", "numpy.fft.", "scipy.ndimage.")

_ANY_METHODS = _table(
    TENSOR="unsqueeze permute contiguous long detach new_zeros new_ones new_full",
    ARRAY="numpy to_numpy astype fit_transform",
    LIST="tolist readlines splitlines",
    STRING="strip rstrip lstrip lower upper format",
    ITERATOR="items keys values parameters iterrows itertuples",
)
_METHODS = {
    Kind.TENSOR: _table(
        INT="dim numel nelement",
        LIST="tolist",
        ARRAY="numpy",
        TUPLE="split chunk unbind sort topk",
        UNKNOWN="item size max min",
    ),
    Kind.ARRAY: _table(LIST="tolist", TUPLE="nonzero", UNKNOWN="item tobytes"),
    Kind.FRAME: _table(
        ARRAY="to_numpy",
        DICT="to_dict",
        ITERATOR="iterrows itertuples items",
        OBJECT="groupby apply",
        SERIES="mean sum std min max pop",
    ),
    Kind.SERIES: _table(
        ARRAY="to_numpy unique", LIST="tolist to_list", UNKNOWN="item mean sum min max to_dict"
    ),
    Kind.IMAGE: _table(UNKNOWN="getpixel load getdata split getbbox tobytes histogram"),
    Kind.STRING: _table(
        LIST="split rsplit splitlines",
        INT="find rfind index count",
        BOOL="startswith endswith isdigit",
        UNKNOWN="encode partition rpartition",
    ),
    Kind.PATH: _table(
        ITERATOR="glob rglob iterdir",
        FILE="open",
        STRING="read_text as_posix",
        UNKNOWN="exists is_file is_dir read_bytes stat",
    ),
}
_OTHER_METHODS = {
    Kind.FILE: _table(STRING="read readline", LIST="readlines"),
    Kind.HDF5: _table(HDF5="get", ITERATOR="keys items values"),
    Kind.LIST: _table(INT="index count"),
    Kind.RNG: _table(RNG="manual_seed"),
}
_ATTRIBUTES = {
    Kind.TENSOR: _table(TUPLE="shape", TENSOR="T mT data", INT="ndim", OBJECT="dtype device"),
    Kind.ARRAY: _table(TUPLE="shape", ARRAY="T real imag flat", INT="ndim size", OBJECT="dtype"),
    Kind.FRAME: _table(TUPLE="shape", ARRAY="values", FRAME="T"),
    Kind.SERIES: _table(TUPLE="shape", ARRAY="values"),
    Kind.IMAGE: _table(TUPLE="size", INT="width height"),
    Kind.HDF5: _table(TUPLE="shape", ARRAY="value"),
    Kind.PATH: _table(PATH="parent", STRING="name stem suffix"),
}
_ANNOTATIONS = _table(
    TENSOR="torch.Tensor",
    ARRAY="numpy.ndarray numpy.typing.NDArray",
    LIST="typing.List",
    DICT="typing.Dict typing.Mapping collections.abc.Mapping",
    TUPLE="typing.Tuple",
    SET="typing.Set",
    ITERATOR="typing.Iterator typing.Generator collections.abc.Iterator collections.abc.Generator",
    IMAGE="PIL.Image.Image",
)


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


DATA_METHODS = names(
    """append extend format join split strip astype reshape view float long transpose permute
    unsqueeze squeeze copy clone item items keys values tolist numpy sum mean max min size
    contiguous convert replace endswith startswith lower index"""
)
LIKELY_DATA_METHODS = names(
    """to cuda cpu detach byte half double int bool type type_as dim numel unbind flatten ravel
    expand expand_as view_as repeat t abs clamp clip round argmax argsort any all std nonzero mul
    div pow add_ mul_ div_ sub_ pow_ copy_ fill_ zero_ clamp_ masked_fill masked_fill_ scatter_
    index_select new_zeros new_ones new_full new_empty backward rotate crop resize paste point
    rstrip lstrip upper splitlines readlines"""
)
"""Methods of tensors, arrays, images and strings that a project's class may have too."""


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    """One spelling for names that a library exports in several places."""
    for pattern, spelling in _RESPELLINGS:
        name = pattern.sub(spelling, name)
    return name


@lru_cache(maxsize=4096)
def named(name: str) -> Values:
    """The library's module, class or function of this name."""
    return just(Value(Kind.LIBRARY, name=canonical(name)))


@lru_cache(maxsize=4096)
def pipeline_kind(name: str) -> Kind | None:
    """Whether this library class is a loader, a dataset or a sampler."""
    package, short = name.partition(".")[0], name.rpartition(".")[2]
    if package in _OTHER_FRAMEWORKS:
        return None
    if package in _TORCH_FAMILY and _LOADER.search(short):
        return Kind.LOADER
    if short.endswith(("Dataset", "DataPipe")) and short[0].isupper():
        return Kind.DATASET
    if name.startswith(("torchvision.datasets.", "torchaudio.datasets.")) and short[0].isupper():
        return Kind.DATASET
    return Kind.SAMPLER if package in _TORCH_FAMILY and short.endswith("Sampler") else None


@lru_cache(maxsize=4096)
def result_kind(name: str) -> Kind:
    """What calling a library function or class gives."""
    if kind := _RESULTS.get(name) or pipeline_kind(name):
        return kind
    package = name.rpartition(".")[0]
    if package in ("torch", "torch.nn.functional"):
        return Kind.TENSOR
    if package == "numpy" or name.startswith(_ARRAY_PREFIXES):
        return Kind.ARRAY
    if package == "itertools" or name == "itertools.chain.from_iterable":
        return Kind.ITERATOR
    if name.startswith("sklearn.datasets.make_"):
        return Kind.TUPLE
    if package == "math":
        return Kind.FLOAT
    if name.startswith("pandas.read_"):
        return Kind.FRAME
    return Kind.OBJECT if package else Kind.UNKNOWN


def annotation_kind(name: str) -> Kind:
    kind = _ANNOTATIONS.get(name) or _RESULTS.get(name) or pipeline_kind(name)
    return kind or (Kind.TENSOR if re.fullmatch(r"torch\.\w+Tensor", name) else Kind.UNKNOWN)


def method_kind(receiver: Kind, method: str) -> Kind:
    """What a method gives. Most methods of array-like values give their own kind."""
    if receiver in _METHODS:
        return _METHODS[receiver].get(method, receiver)
    return _OTHER_METHODS.get(receiver, {}).get(method) or _ANY_METHODS.get(method, Kind.UNKNOWN)


def attribute_kind(receiver: Kind, attribute: str) -> Kind | None:
    if attribute == "shape":
        return Kind.TUPLE
    return _ATTRIBUTES.get(receiver, {}).get(attribute)


_RANDOM = re.compile(
    r"(?:random|numpy\.random)\.(?!seed$|[gs]et_?state$|Random|default_rng$|Generator$)\w+"
    r"|torch\.(?:rand\w*|bernoulli|multinomial|normal|poisson)"
)


def draws_random_numbers(name: str) -> bool:
    """Whether this function draws from a global generator."""
    return bool(_RANDOM.fullmatch(name))
