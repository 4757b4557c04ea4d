"""A layer's frames on their way to the browser: a byte a cell, compressed, and coloured only when shown."""

import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.display.scales import MISSING
from workbench.layers import Layer

MAX_CELLS = 80_000_000  # in all the frames of one player; past either limit, cells are pooled
MAX_BYTES = 32_000_000
PREVIEW_CELLS = 320  # along the longer side

# Only as many cells are coloured as the screen can show at this zoom. Bokeh's colour mapper would do them all.
SHOW = """
const codesOf = ({store}, step) => (store._codes ??= [])[step] ??= new Response(
  new Blob([store.data.packed[step]]).stream().pipeThrough(new DecompressionStream("deflate"))
).arrayBuffer()
const {start, end, bounds} = plot.x_range, [rows, columns] = maps[0].shape
const needed = plot.inner_width * devicePixelRatio * (bounds[1] - bounds[0]) / (end - start) / columns
const share = needed > 0.5 ? 1 : Math.ceil(8 * needed) / 8
const high = Math.ceil(share * rows), wide = Math.ceil(share * columns)
const step = Math.min(slider.value, maps[0].texts.length - 1), wanted = `${step} ${share}`
if (slider._wanted == wanted || !share || !maps.every(({store}) => store.data.packed.length)) return
slider._wanted = wanted
Promise.all(maps.map((map) => codesOf(map, step))).then((buffers) => {
  if (slider._wanted != wanted) return
  const across = Int32Array.from({length: wide}, (_, column) => (column + 0.5) * columns / wide)
  for (const [index, {source, palette, header, texts}] of maps.entries()) {
    const all = new Uint8Array(buffers[index]), colours = Uint32Array.from(palette)
    const codes = new Uint8Array(high * wide), pixels = new Uint32Array(high * wide)
    for (let row = 0, cell = 0; row < high; row++) {
      const first = Math.floor((row + 0.5) * rows / high) * columns
      for (let column = 0; column < wide; column++, cell++)
        pixels[cell] = colours[codes[cell] = all[first + across[column]]]
    }
    const shaped = (name, array) => [new source.data[name][0].constructor(array.buffer, [high, wide])]
    source.data = {image: shaped("image", pixels), code: shaped("code", codes)}
    source._step = step
    header.text = texts[step]
  }
  const ahead = (map) => map.texts.forEach((_, other) => codesOf(map, other))
  clearTimeout(slider._ahead)
  slider._ahead = setTimeout(() => maps.forEach(ahead), 1000)
})
"""


class Frames(NamedTuple):
    packed: list[np.ndarray]  # for each step, its codes, deflated
    empty: list[bool]  # for each step, whether no cell is known
    has_gaps: bool  # some step is known only in part
    shape: tuple[int, ...]
    pooling: int

    def preview(self, step: int) -> np.ndarray:
        """The codes of one step, thinned out, to go with the page itself."""
        codes = np.frombuffer(zlib.decompress(self.packed[step].tobytes()), "u1").reshape(self.shape)
        share = min(1, PREVIEW_CELLS / max(self.shape))
        counts = [math.ceil(share * size) for size in self.shape]
        picks = [
            ((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(counts, self.shape, strict=True)
        ]
        return codes[np.ix_(*picks)]


class Packed(list[Frames]):
    """The frames of each layer of a player."""

    @property
    def nbytes(self) -> int:
        return sum(blob.size for frames in self for blob in frames.packed)


def pooled(codes: np.ndarray, factor: int, coldest: bool) -> np.ndarray:
    """Blocks of `factor` cells a side, each keeping its heaviest rain or coldest cloud."""
    if factor == 1:
        return codes
    # Missing is 255, which wraps to the end that loses.
    ranks, keep = (codes, np.minimum) if coldest else (codes + np.uint8(1), np.maximum)
    for axis in (0, 1):
        ranks = keep.reduceat(ranks, np.arange(0, ranks.shape[axis], factor), axis=axis)
    return ranks if coldest else ranks - np.uint8(1)


def _pack(layer: Layer, first: int, pooling: int) -> Frames:
    packed, missing = [], []
    for values in layer.values[first:]:
        codes = pooled(layer.scale.encode(values), pooling, coldest=layer.scale.smooth)
        packed.append(np.frombuffer(zlib.compress(codes.tobytes(), 1), "u1"))
        missing.append(np.count_nonzero(codes == MISSING) / codes.size)
    empty = [share == 1 for share in missing]
    return Frames(packed, empty, any(0 < share < 1 for share in missing), codes.shape, pooling)


def pack_layers(shown: Sequence[Layer], first: int, max_bytes: int = MAX_BYTES) -> Packed:
    """The steps from `first` on, at the finest pooling that fits."""
    cells = sum(layer.values[first:].size for layer in shown)
    pooling = math.ceil(math.sqrt(cells / MAX_CELLS))
    while True:
        frames = Packed(_pack(layer, first, pooling) for layer in shown)
        if frames.nbytes <= max_bytes:
            return frames
        pooling += 1
