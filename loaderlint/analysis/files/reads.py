"""The library calls that read from disk, and what each one gives."""

from __future__ import annotations

import re
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.files import naming
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind
from loaderlint.analysis.syntax import module_of


class Content(StrEnum):
    IMAGE = "image"
    """Also medical volumes and rasters."""
    AUDIO = "audio"
    VIDEO = "video"
    ARRAY = "array"
    """Also tensors, meshes and point clouds."""
    TABLE = "table"
    TEXT = "text"
    """What an open file's `read` gives, which may be bytes."""
    OBJECT = "object"
    """Pickle, JSON, YAML and XML."""
    MODEL = "model"
    """Also tokenizers."""
    HANDLE = "handle"
    """An open file, archive or database. Nothing has been read yet."""


MEDIA = (Content.IMAGE, Content.AUDIO, Content.VIDEO)


class Read(NamedTuple):
    content: Content
    call: cst.Call
    name: str
    """`numpy.load`, or `.read` for a method."""
    source: cst.BaseExpression | None
    """The path, or the open file, that it reads from."""
    is_whole: bool
    """False where it maps the file, or takes only a header or a part."""

    @property
    def is_media(self) -> bool:
        return self.content in MEDIA

    @property
    def is_for_writing(self) -> bool:
        mode = syntax.argument(self.call, "mode", 0 if self.name == ".open" else 1)
        writes = ("w", "x") if self.name == "h5py.File" else ("w", "x", "a")
        return type(mode) is cst.SimpleString and mode.raw_value.startswith(writes)


def _table(**names_by_content: str) -> dict[str, Content]:
    return {n: Content[kind] for kind, names in names_by_content.items() for n in names.split()}


_FUNCTIONS = _table(
    IMAGE="""PIL.Image.open cv2.imread cv2.imdecode imageio.imread imageio.volread skimage.io.imread
        tifffile.imread matplotlib.pyplot.imread matplotlib.image.imread scipy.misc.imread
        scipy.ndimage.imread mmcv.imread mmcv.imfrombytes torchvision.io.read_image
        torchvision.io.decode_image torchvision.io.decode_jpeg torchvision.io.decode_png
        torchvision.io.image.read_image torchvision.datasets.folder.default_loader
        torchvision.datasets.folder.pil_loader nibabel.load SimpleITK.ReadImage pydicom.dcmread
        pydicom.read_file nrrd.read medpy.io.load rawpy.imread astropy.io.fits.getdata
        keras.utils.load_img keras.preprocessing.image.load_img tensorflow.keras.utils.load_img
        tensorflow.keras.preprocessing.image.load_img""",
    AUDIO="""torchaudio.load librosa.load librosa.core.load soundfile.read scipy.io.wavfile.read
        pydub.AudioSegment.from_file pydub.AudioSegment.from_wav whisper.load_audio
        wfdb.rdsamp wfdb.rdrecord""",
    VIDEO="""torchvision.io.read_video torchvision.io.video.read_video skvideo.io.vread
        imageio.mimread mediapy.read_video""",
    ARRAY="""numpy.load numpy.fromfile numpy.loadtxt numpy.genfromtxt numpy.memmap torch.load
        scipy.io.loadmat mat73.loadmat hdf5storage.loadmat scipy.sparse.load_npz
        safetensors.torch.load_file safetensors.numpy.load_file trimesh.load trimesh.load_mesh
        open3d.io.read_point_cloud open3d.io.read_triangle_mesh plyfile.PlyData.read laspy.read""",
    TABLE="""pandas.read_csv pandas.read_table pandas.read_parquet pandas.read_feather
        pandas.read_json pandas.read_excel pandas.read_hdf pandas.read_pickle polars.read_csv
        polars.read_parquet pyarrow.parquet.read_table geopandas.read_file anndata.read_h5ad""",
    TEXT="torchvision.io.read_file csv.reader csv.DictReader",
    OBJECT="""pickle.load dill.load joblib.load json.load ujson.load yaml.load yaml.safe_load
        yaml.full_load tomllib.load toml.load mmcv.load mmengine.load omegaconf.OmegaConf.load
        xml.etree.ElementTree.parse lxml.etree.parse pycocotools.coco.COCO""",
    MODEL="""spacy.load torch.hub.load torch.jit.load clip.load whisper.load_model
        fasttext.load_model onnxruntime.InferenceSession tokenizers.Tokenizer.from_file
        sentence_transformers.SentenceTransformer cv2.CascadeClassifier dlib.shape_predictor
        gensim.models.KeyedVectors.load gensim.models.KeyedVectors.load_word2vec_format
        gensim.models.Word2Vec.load ultralytics.YOLO transformers.pipeline timm.create_model
        sentencepiece.SentencePieceProcessor facenet_pytorch.MTCNN torchtext.vocab.GloVe
        torchtext.vocab.FastText gensim.downloader.load""",
    HANDLE="""open io.open codecs.open gzip.open gzip.GzipFile bz2.open bz2.BZ2File lzma.open
        zipfile.ZipFile tarfile.open tarfile.TarFile h5py.File tables.open_file pandas.HDFStore
        lmdb.open lmdb.Environment cv2.VideoCapture decord.VideoReader av.open imageio.get_reader
        soundfile.SoundFile wave.open rasterio.open netCDF4.Dataset openslide.OpenSlide
        sqlite3.connect""",
)
_ON_REQUEST = {
    "netCDF4.Dataset": (Content.ARRAY, "[:] array"),
    "zarr.open": (Content.ARRAY, "[:] array"),
    "nibabel.load": (Content.IMAGE, "get_fdata get_data array asarray asanyarray"),
    "rasterio.open": (Content.IMAGE, "read"),
    "osgeo.gdal.Open": (Content.IMAGE, "ReadAsArray"),
    "astropy.io.fits.open": (Content.IMAGE, "astype array copy"),
    "decord.VideoReader": (Content.VIDEO, "get_batch asnumpy"),
    "av.open": (Content.VIDEO, "decode"),
    "wave.open": (Content.AUDIO, "readframes"),
    "mne.io.read_raw": (Content.AUDIO, "get_data load_data"),
    "xarray.open_": (Content.ARRAY, "values to_numpy load compute"),
    "tables.open_file": (Content.ARRAY, "read"),
}
_MAPPING = frozenset({"map", "imap", "apply", "delayed"})
_FILE_METHODS = frozenset({"read", "readline", "readlines"})
_PATH_METHODS = frozenset({"read_text", "read_bytes"})
_SHORT_NAMES = frozenset(
    {*(name.rpartition(".")[2] for name in _FUNCTIONS), *_FILE_METHODS, *_PATH_METHODS}
    | {"from_pretrained"}
)
_ARRAY_MAKERS = frozenset(
    {"array", "asarray", "ascontiguousarray", "tensor", "as_tensor", "Tensor", "FloatTensor"}
)
_SOURCE_KEYWORD = re.compile(r"f|fp|file|fname|filename|name|uri|\w*path\w*")
_PARTS = frozenset(
    {
        *("mmap_mode", "mmap", "nrows", "chunksize", "iterator", "max_rows", "count", "offset"),
        *("num_frames", "frame_offset", "frames", "duration", "start", "stop", "start_pts"),
        *("end_pts", "filters", "where", "stop_before_pixels", "index"),
    }
)


def read_by(call: cst.Call, frame: Frame | None, values: Inference) -> Read | None:
    short = syntax.last_name(call)
    on = syntax.receiver(call)
    if on is not None and short not in _SHORT_NAMES:
        if not [a for a in call.args if a.keyword and a.keyword.value in ("pretrained", "weights")]:
            return None
    name = values.library_name(call)
    is_model = name.endswith(".from_pretrained") or name.startswith("torchvision.models.")
    if content := Content.MODEL if is_model else _FUNCTIONS.get(name):
        is_whole = content is not Content.HANDLE and not _takes_part(call, name, frame, values)
        return Read(content, call, name, _source(call), is_whole)
    if on is None or name:
        return None
    if short in _PATH_METHODS:
        return Read(Content.TEXT, call, f".{short}", on, is_whole=True)
    if short in _FILE_METHODS and values.of(on, frame).may_be(Kind.FILE):
        return Read(Content.TEXT, call, f".{short}", on, short != "readline" and not call.args)
    if short == "open" and values.of(on, frame).may_be(Kind.PATH):
        return Read(Content.HANDLE, call, ".open", on, is_whole=False)
    return None


class OnRequest(NamedTuple):
    """A reader that takes only a header, until the data is asked for."""

    content: Content
    requests: str
    """The members and functions that ask for it."""

    def is_asked_by(self, use: cst.CSTNode) -> bool:
        """Whether this use reads the data, rather than a store's labels or coordinates."""
        keys = naming.words(*syntax.walk(use, cst.SimpleString))
        members = naming.words_in(*map(syntax.last_name, syntax.walk(use, cst.Attribute)))
        if self.content is Content.ARRAY and naming.mention(keys | members, naming.SIDE_DATA):
            return False
        is_whole = type(use) is cst.Subscript and all(map(_is_everything, use.slice))
        return ("[:]" if is_whole else syntax.last_name(use)) in self.requests.split()


@lru_cache(1024)
def on_request(name: str) -> OnRequest | None:
    found = (each for prefix, each in _ON_REQUEST.items() if name.startswith(prefix))
    return next((OnRequest(*each) for each in found), None)


def mapped_reader(call: cst.Call, values: Inference) -> Read | None:
    """The read that `map(cv2.imread, paths)` makes for each path."""
    given, short = syntax.positional(call), syntax.last_name(call)
    if short not in _MAPPING or not given or not syntax.dotted(given[0]):
        return None
    if short == "delayed" and not values.library_name(call).startswith("joblib."):
        return None
    name = values.library_name(given[0])
    content = _FUNCTIONS.get(name)
    paths = given[1] if len(given) > 1 else syntax.receiver(call)
    return Read(content, call, name, paths, content is not Content.HANDLE) if content else None


def copied_table(node: cst.CSTNode, frame: Frame | None, values: Inference) -> cst.CSTNode | None:
    """The HDF5 table that this copies whole: `table[:]`, `table[()]` or `np.array(table)`."""
    table: cst.CSTNode | None = None
    if (type(node) is cst.Subscript and all(map(_is_everything, node.slice))) or (
        type(node) is cst.Attribute and node.attr.value == "value"
    ):
        table = node.value
    elif type(node) is cst.Call and syntax.last_name(node) in _ARRAY_MAKERS:
        table = next(iter(syntax.positional(node)), None)
    if table is None or not module_of(node).holds("h5") or syntax.is_target(node):
        return None
    if type(table) is cst.Call and syntax.last_name(table) == "astype":
        table = syntax.receiver(table) or table
    found = values.of(table, frame)
    if found.seems(Kind.HDF5) or _is_member_of_group(table, frame, values):
        return table
    # A key of unknown type may pick a row or a table, but nobody writes `[()]` after a row.
    is_in_group = type(table) is cst.Subscript and values.of(table.value, frame).seems(Kind.HDF5)
    is_empty_index = type(node) is cst.Subscript and type(syntax.single_index(node)) is cst.Tuple
    return table if is_in_group and is_empty_index else None


def _is_member_of_group(table: cst.CSTNode, frame: Frame | None, values: Inference) -> bool:
    """`table` in `for name, table in file.items()`."""
    for target in bindings.reaching(table) if type(table) is cst.Name else ():
        for above in islice(syntax.ancestors(target), 3):
            members = getattr(above, "iter", None)
            if type(members) is cst.Call and (group := syntax.receiver(members)):
                return values.of(group, frame).seems(Kind.HDF5)
    return False


def _is_everything(part: cst.SubscriptElement) -> bool:
    match part.slice:
        case cst.Slice(lower=None, upper=None, step=None):
            return True
        case cst.Index(value=cst.Ellipsis() | cst.Tuple(elements=[])):
            return True
    return False


def _source(call: cst.Call) -> cst.BaseExpression | None:
    named = (a.value for a in call.args if a.keyword and _SOURCE_KEYWORD.fullmatch(a.keyword.value))
    return next(iter(syntax.positional(call)), None) or next(named, None)


def _takes_part(call: cst.Call, name: str, frame: Frame | None, values: Inference) -> bool:
    limits = [arg.value for arg in call.args if arg.keyword and arg.keyword.value in _PARTS]
    if name in ("numpy.load", "torchvision.io.read_video", "torchaudio.load", "soundfile.read"):
        limits += syntax.positional(call)[1:2]
    return name == "numpy.memmap" or any(values.of(e, frame).truth is not False for e in limits)
