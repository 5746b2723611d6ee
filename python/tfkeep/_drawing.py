"""Pictures for the summary writer. Each needs the library that PyTorch's writer needs for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfkeep._arrays import Array


def with_boxes(
    image: Array, layout: str, boxes: Array, labels: Sequence[str] | None, rescale: float
) -> Array:
    """RGB pixels, as HWC, with a frame for each row of left, top, right and bottom."""
    from PIL import Image, ImageDraw

    image = image.transpose([layout.index(axis) for axis in "HWC" if axis in layout])
    scale = 1 if image.dtype.kind in "iu" else 255
    image = (image.astype(np.float32) * scale).clip(0, 255).astype(np.uint8)
    picture = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image).convert("RGB")
    pen = ImageDraw.Draw(picture)
    for number, (x0, y0, x1, y1) in enumerate(boxes.tolist()):
        (left, right), (top, bottom) = sorted((x0, x1)), sorted((y0, y1))
        pen.rectangle((left, top, right, bottom), outline="red", width=2)
        if labels:
            pen.rectangle(pen.textbbox((left, top), labels[number]), fill="red")
            pen.text((left, top), labels[number], fill="black")
    return np.asarray(picture.resize((int(picture.width * rescale), int(picture.height * rescale))))


def rendered(figure: Any, close: bool) -> Array:
    """The RGB pixels of a Matplotlib figure, as HWC."""
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.array(canvas.buffer_rgba())[..., :3]
    if close:
        pyplot.close(figure)
    return pixels
