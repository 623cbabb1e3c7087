"""tqdm, and rich's progress bar."""

from loaderlint.models.schema import Kind, Library, Model

TQDM = Library(
    "tqdm",
    {"tqdm tqdm_notebook": Model(operation="wrap"), "trange": Model(Kind.RANGE, "none")},
    aliases={f"tqdm.{module}.": "tqdm." for module in ("auto", "notebook", "autonotebook", "std")},
    usual_names={"tqdm": "tqdm.tqdm"},
    star_exports={"tqdm": "tqdm trange"},
)
RICH = Library("rich", {"progress.track": Model(operation="wrap")})
