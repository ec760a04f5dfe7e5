"""numba's cache on disk, made to survive damage: whatever cannot be trusted is compiled again."""

import pickle
import zlib
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


class _CheckedFiles(IndexDataCacheFile):
    """Damaged machine code would still load, and then crash or give wrong times."""

    def _save_data(self, name: str, data: Any) -> None:
        packed = self._dump(data)
        super()._save_data(name, (zlib.crc32(packed), packed))

    def _load_data(self, name: str) -> Any:
        checksum, packed = super()._load_data(name)
        return pickle.loads(packed) if zlib.crc32(packed) == checksum else None


class Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # numba would first import all that compiling needs, scipy included. Code that
            # allocates nothing runs without that.
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # with a full disk or an index beyond repair, it still runs
            super().save_overload(signature, result)
