"""What can go wrong with a user's file."""


class UnreadableError(Exception):
    """Source that cannot be read. The message gives the cause, without the file's name."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause)
        self.offset = offset


class UnwritableError(Exception):
    """A fix that cannot be written. The file is as it was."""
