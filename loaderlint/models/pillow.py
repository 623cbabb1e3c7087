"""Pillow."""

from loaderlint.models.schema import Content, Kind, Library, Model, Reads, Type, Writes

IMAGE = Type(
    {
        "copy convert crop resize rotate point transpose": Model(Kind.IMAGE, "copy"),
        "getpixel split getbbox tobytes histogram": Model(memory="copy"),
        "load getdata": Model(memory="view"),
        "paste putalpha putpixel close": Model(Kind.NONE, changes="values"),
        "thumbnail": Model(Kind.NONE, changes="shape"),
        "save": Model(Kind.NONE, "none", formats="image", writes=Writes()),
        "*": Model(Kind.IMAGE),
    },
    {
        "size": Model(Kind.TUPLE, "none", "measure"),
        "width height": Model(Kind.INT, "none", "measure"),
    },
    kind=Kind.IMAGE,
    common="convert",
)
PILLOW = Library(
    "PIL",
    {
        "Image": {
            "open": Model(Kind.IMAGE, formats="image", reads=Reads(Content.IMAGE, keeps_open=True)),
            "fromarray": Model(Kind.IMAGE, "view or copy"),
            "new": Model(Kind.IMAGE, "copy"),
        },
        "ImageDraw.Draw": Model(memory="view", changes="values"),
    },
    types=(IMAGE,),
    annotations={"Image.Image": Kind.IMAGE},
    usual_names={"Image": "PIL.Image"},
    is_pure=True,
)
