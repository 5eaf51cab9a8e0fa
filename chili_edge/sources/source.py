"""What every source offers."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator

from chili_edge.frame import Frame


class Source(ABC):
    """Iterate over it for frames, and close it, best by `with`. A second loop goes on from the
    first."""

    live = False  # a live source gives its newest frame and never ends
    dropped = 0  # frames that came while the reader was busy
    read_ahead = 2  # files that may be decoded early, on other threads

    def __init__(self) -> None:
        self._frames = self._read()

    @abstractmethod
    def _read(self) -> Generator[Frame, None, None]: ...

    def close(self) -> None:
        """Safe to call twice."""
        self._frames.close()

    def __iter__(self) -> Iterator[Frame]:
        return self

    def __next__(self) -> Frame:
        return next(self._frames)

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
