"""Image classification on arrays of pixels."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import dense_copy
from ._form import PRECISIONS, choice, count
from ._hub_cache import bundled_model, find_model
from ._loaded_model import LoadedModel, Settings

# extattn_prediction
_PREDICTION = np.dtype(
    [("index", np.uintp), ("probability", np.float64), ("logit", np.float32)], align=True
)

# extattn_pixel_format, by the number of channels: grey, RGB and RGBA.
_FORMATS = {1: 4, 3: 0, 4: 5}
_BGR = 1

# A batch goes to the library in parts. Ctrl-C acts between them, and only one part's pixels are
# copied at a time.
_PART_SECONDS = 0.1
_LONGEST_PART_SECONDS = 1.0
_PART_BYTES = 32 << 20


class Prediction(NamedTuple):
    label: str
    probability: float


def _existing(path: str | os.PathLike[str]) -> Path:
    Path(path).stat()  # raises the OSError that Python programs expect
    return Path(path)


def _pixels_and_format(image: Any) -> tuple[NDArray[np.uint8], int]:
    if isinstance(image, str | os.PathLike):
        raise TypeError("an image must be pixels, not a path: open it first, with Pillow for one")
    if hasattr(image, "getbands"):
        from ._images import upright_pixels  # late, since it needs Pillow

        image = upright_pixels(image)
    # OpenCV's users pass bgr[..., ::-1], which NumPy is slow to copy.
    is_bgr = isinstance(image, np.ndarray) and image.shape[2:] == (3,) and image.strides[2] < 0
    pixels = dense_copy(image[..., ::-1] if is_bgr else image)
    if pixels.dtype != np.uint8:
        raise TypeError(f"pixels must be uint8, from 0 to 255, not {pixels.dtype}")
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in _FORMATS:
        raise ValueError(
            f"an image must be [H, W] or [H, W, C] with C = 1, 3 or 4, not {list(pixels.shape)}; "
            "if it is channels first, move that axis to the end"
        )
    return pixels, _BGR if is_bgr else _FORMATS[pixels.shape[2]]


def _is_batch(images: Any) -> bool:
    return isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4


def _workers(threads: int) -> int:
    cpus = len(os.sched_getaffinity(0))
    return min(threads or cpus, cpus)


def _part_length(seconds_each: float, workers: int) -> int:
    """Threads do best with the same number of whole images each. Failing that, they share one."""
    round_seconds = max(seconds_each * workers, 1e-6)
    if round_seconds > _LONGEST_PART_SECONDS:
        return 1
    return workers * max(1, int(_PART_SECONDS / round_seconds))


class Classifier:
    """A model file, "imagenet" (the default), "cifar10", or a model of transformers or timm.

    The last is given by its folder, or by its name in the Hugging Face cache. `size` is the side of
    the network's input, if that is not to be the model's own.

    An image is uint8 [H, W, 3] RGB, [H, W, 4] RGBA, [H, W] grey or a Pillow image, of any size.
    A list of images or a [B, H, W, C] array gives a result for each.

    A pickle holds the model itself, so it needs none of the files.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        labels: str | os.PathLike[str] | None = None,
        size: int | None = None,
        precision: str = "f32",
        threads: int = 0,
        target: str | None = None,
    ) -> None:
        model = find_model(bundled_model("imagenet") if model is None else model)
        settings = Settings(
            choice("precision", precision, PRECISIONS),
            count("threads", threads, 0),
            target,
            0 if size is None else count("size", size),
        )
        self._model = LoadedModel(model, None if labels is None else _existing(labels), settings)
        self.labels = tuple(self._model.native.labels())
        self._part_length = 1  # until an image has been timed

    def _in_parts(self, images: Any, run: Callable[[list[Any]], bytes]) -> Iterator[bytes]:
        if not _is_batch(images):
            yield run([_pixels_and_format(images)])
            return
        workers = _workers(self._model.settings.threads)
        part, size, began = [], 0, time.perf_counter()
        for number, image in enumerate(images, 1):
            part.append(_pixels_and_format(image))
            size += part[-1][0].nbytes
            is_full = len(part) >= self._part_length or (
                size >= _PART_BYTES and len(part) % workers == 0
            )
            if is_full or number == len(images):
                yield run(part)
                now = time.perf_counter()
                self._part_length = _part_length((now - began) / len(part), workers)
                part, size, began = [], 0, now

    def _rows(
        self, images: Any, run: Callable[[list[Any]], bytes], width: int
    ) -> NDArray[np.float32]:
        values = np.frombuffer(bytearray().join(self._in_parts(images, run)), np.float32)
        return values.reshape(len(images), width) if _is_batch(images) else values

    def __call__(self, images: Any, top: int = 5) -> Any:
        """A list of Prediction, likeliest first."""
        top = min(count("top", top), len(self.labels))
        lists = [
            [Prediction(self.labels[index], p) for index, p, _ in each]
            for found in self._in_parts(images, lambda part: self._model.native.classify(part, top))
            for each in np.frombuffer(found, _PREDICTION).reshape(-1, top).tolist()
        ]
        return lists if _is_batch(images) else lists[0]

    def logits(self, images: Any) -> NDArray[np.float32]:
        """[classes], in the order of `labels`."""
        return self._rows(images, self._model.native.logits, len(self.labels))

    def embed(self, images: Any) -> NDArray[np.float32]:
        """The features that the head reads. A model with no head has them too."""
        native = self._model.native
        return self._rows(images, native.embed, native.embedding_size())
