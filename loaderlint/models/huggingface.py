"""Hugging Face's transformers and tokenizers, and the `from_pretrained` that others copied."""

from loaderlint.models.schema import Content, Library, Model, Reads, Type, Writes

_LOADS = Model(formats="pretrained", reads=Reads(Content.MODEL, gives_torch=True))
_PRETRAINED = Type({"save_pretrained": Model(formats="pretrained", writes=Writes())})

TRANSFORMERS = Library(
    "transformers", {"pipeline": _LOADS, "**set_seed": Model(seeds="all")}, types=(_PRETRAINED,)
)
TOKENIZERS = Library(
    "tokenizers", {"Tokenizer": {"from_file from_pretrained": Model(reads=Reads(Content.MODEL))}}
)
ANY_PACKAGE = Library("*", {"**.from_pretrained": _LOADS})
