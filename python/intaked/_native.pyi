from os import PathLike
from typing import Any, final

from intaked._check import Readable

__all__ = ["ChangedError", "Pass", "Profile", "ProfileError", "Rows"]

_Source = str | PathLike[str] | Readable

class ProfileError(ValueError): ...
class ChangedError(OSError): ...

@final
class Profile:
    def __new__(cls, path: str | PathLike[str], metadata: str | PathLike[str] | None = None) -> Profile: ...

@final
class Rows:
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...
    def __len__(self) -> int: ...

@final
class Pass:
    @staticmethod
    def check(source: _Source, name: str | None, profile: Profile, with_rows: bool) -> Pass: ...
    @staticmethod
    def plan(source: _Source, name: str, profile: Profile, today: str, piece_bytes: int) -> Pass: ...
    @staticmethod
    def read_piece(source: _Source, piece: str, profile: Profile, batch_bytes: int) -> Pass: ...
    def __iter__(self) -> Pass: ...

    # The kinds of event are "rows" (Rows), "rejected" (JSON Lines as bytes), "piece" (text that read_piece takes),
    # "report" (JSON) and "accepted" (a bool).
    def __next__(self) -> tuple[str, Any]: ...
