"""safetensors."""

from loaderlint.models.schema import Content, Library, Model, Reads, Writes

SAFETENSORS = Library(
    "safetensors",
    {
        "torch.load_file": Model(
            formats="safetensors", reads=Reads(Content.ARRAY, is_nested=True, gives_torch=True)
        ),
        "numpy.load_file": Model(formats="safetensors", reads=Reads(Content.ARRAY, is_nested=True)),
        "torch.save_file": Model(formats="safetensors", writes=Writes((1,))),
    },
)
