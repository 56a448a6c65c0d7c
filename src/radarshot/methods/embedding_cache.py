"""A cache of per-echo features, so that an evaluation encodes each echo once."""

from collections.abc import Callable, Hashable

import numpy as np

from radarshot.arrays import Array, as_indices, namespace

# The capacity of a cache.
_CAPACITY_BYTES = 2**28


class EmbeddingCache:
    """Memoizes a row-wise function by the rows' content. It is cleared when it is full."""

    def __init__(self) -> None:
        self.indices: dict[int, int] = {}
        self.buffers: dict[str, Array] = {}
        self.shape_key: Hashable = None

    def __call__(
        self,
        rows: np.ndarray,
        encode: Callable[[list[int]], dict[str, Array]],
        shape_key: Hashable = None,
        value_key: Hashable = None,
    ) -> dict[str, Array]:
        """Return the named features of all `rows`, and compute only those that are not cached.

        Args:
            rows: The inputs, one per echo.
            encode: Maps indices into `rows` to named arrays with one entry per index.
            shape_key: All else that determines the features' shapes. A new value clears the cache.
            value_key: All else that determines the features' values.
        """
        salt = hash(value_key)
        keys = [hash((salt, row.tobytes())) for row in rows]
        missing = {key: row for row, key in enumerate(keys) if key not in self.indices}
        capacity = min(map(len, self.buffers.values()), default=0)
        if shape_key != self.shape_key or len(self.indices) + len(missing) > capacity:
            self.indices, self.buffers, self.shape_key = {}, {}, shape_key
            missing = {key: row for row, key in enumerate(keys)}
        if missing:
            self._store(list(missing), encode(list(missing.values())))
        indices = np.array([self.indices[key] for key in keys])
        return {name: buffer[as_indices(indices, buffer)] for name, buffer in self.buffers.items()}

    def _store(self, keys: list[int], features: dict[str, Array]) -> None:
        start, capacity = (
            len(self.indices),
            max(len(keys), _CAPACITY_BYTES // sum(values[0].nbytes for values in features.values())),
        )
        for name, values in features.items():
            if name not in self.buffers:
                shape = (capacity, *values.shape[1:])
                self.buffers[name] = namespace(values).empty(shape, dtype=values.dtype, device=values.device)
            self.buffers[name][start : start + len(keys)] = values
        self.indices.update(zip(keys, range(start, start + len(keys)), strict=True))
