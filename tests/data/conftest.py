import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def write_file(tmp_path):
    """Write text, bytes or an image below `tmp_path`, and return its path."""

    def write_content(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write_content


@pytest.fixture
def make_image(rng):
    return lambda *shape: rng.integers(0, 256, shape or (12, 20), dtype=np.uint8)


@pytest.fixture
def stack_samples():
    return lambda data: np.array([data.sample(index) for index in range(len(data))])
