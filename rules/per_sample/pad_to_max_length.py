"""LL208: text is padded far beyond the longest text in each batch."""

from collections.abc import Iterable

from loaderlint import Context, Finding, Rule


class PadToMaxLength(Rule):
    """Text is padded to a fixed length, far beyond the longest text in each batch.

    ## What it reports

    `loaderlint profile` alone reports this, as a note at the loader, with the share of padding.
    Every batch of token ids has the same width, and padding each to its longest text would take
    off at least a quarter of that, and at least 8 tokens. The padding is read from
    `attention_mask`, or else from a run of one id at the end of the rows.

    It stays silent on packed sequences, on `pad_to_multiple_of`, and where a fixed shape has a
    purpose: under `torch.compile` or XLA, and at the width of CLIP's text encoder (77).

    ## Why

    The model computes on padding as on any other token, and attention grows with the square of
    the width. The cost is in the step and not in the wait, so the loader looks fast.

    ## Example

    ```python
    from torch.utils.data import DataLoader


    def batches(texts, tokenizer):
        def collate(batch):
            return tokenizer(batch, padding="max_length", truncation=True, return_tensors="pt")

        return DataLoader(texts, batch_size=32, shuffle=True, collate_fn=collate)
    ```

    ## Remedy

    Pad each batch to its longest text. Where the data is tokenized beforehand, leave it unpadded
    and collate with `DataCollatorWithPadding` or `pad_sequence`.

    ```python
    from torch.utils.data import DataLoader


    def batches(texts, tokenizer):
        def collate(batch):
            return tokenizer(batch, padding="longest", truncation=True, return_tensors="pt")

        return DataLoader(texts, batch_size=32, shuffle=True, collate_fn=collate)
    ```

    ## Fix safety

    There is no fix.

    ## When to ignore it

    Where the model needs one width, as when it flattens the sequence, attends to the padding, or
    is captured in a CUDA graph.
    """

    code = "LL208"
    name = "pad-to-max-length"
    gate = ()
    reads = "runs"

    def check(self, ctx: Context) -> Iterable[Finding]:
        return ()
