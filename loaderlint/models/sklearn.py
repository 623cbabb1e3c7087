"""scikit-learn."""

from loaderlint.models.schema import Kind, Library, Model, Type

_ESTIMATOR = Type(
    {
        "fit_transform": Model(Kind.ARRAY, "view or copy"),
        "fit transform predict": Model(memory="view or copy"),
    },
    hints="fit_transform fit transform predict",
)
SKLEARN = Library(
    "sklearn",
    {
        "model_selection.train_test_split": Model(Kind.LIST, "shallow copy", "split"),
        "datasets.make_*": Model(Kind.TUPLE, yields=Kind.ARRAY),
    },
    types=(_ESTIMATOR,),
)
