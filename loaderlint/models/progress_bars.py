"""tqdm, and rich's progress bar."""

from loaderlint.models.schema import Kind, Library, Model

_BAR = Model(operation="wrap", iterates="once")
TQDM = Library(
    "tqdm",
    {"tqdm tqdm_notebook": _BAR, "trange": Model(Kind.RANGE, "none")},
    aliases={f"tqdm.{module}.": "tqdm." for module in ("auto", "notebook", "autonotebook", "std")},
    usual_names={"tqdm": "tqdm.tqdm"},
    star_exports={"tqdm": "tqdm trange"},
)
RICH = Library("rich", {"progress.track": _BAR})
