"""Reading one image once for everything that uses it at the same time."""

from weakref import WeakValueDictionary

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.sources import SampleSource
from klgui.runtime.arrays import Array

_images_in_use: WeakValueDictionary[tuple[SampleSource, int], Array] = WeakValueDictionary()


def read_image(data: Dataset, index: int) -> Array:
    """Return one image as (height, width, channels), with finite values. Never write to it.

    While any caller holds the result, as the viewer does, other callers get it without reading the file again.
    """
    key = data.source, int(data.source_indices[index])
    if (image := _images_in_use.get(key)) is None:
        image = _images_in_use[key] = data.get_batch(np.array([index]))[0]
    return np.asarray(image)
