"""safetensors."""

from loaderlint.models.schema import Content, Library, Model, Opens, Reads, Writes

_SAVES = Model(memory="none", formats="safetensors", writes=Writes((1,)))

SAFETENSORS = Library(
    "safetensors",
    {
        # For torch it maps the file, and each tensor is a view of that. For NumPy it copies.
        "torch.load_file": Model(
            formats="safetensors", reads=Reads(Content.ARRAY, is_partial=True)
        ),
        "numpy.load_file": Model(formats="safetensors", reads=Reads(Content.ARRAY, is_nested=True)),
        "torch.save_file numpy.save_file": _SAVES,
        "safe_open": Model(
            formats="safetensors",
            opens=Opens(survives_fork=True, has_picklable_opener=False, is_keyed=True),
        ),
    },
    is_pure=True,
)
