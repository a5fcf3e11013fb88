import os
from pathlib import Path

import pytest

os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ["KLGUI_LANGUAGE"] = "en"


@pytest.fixture(scope="session")
def datasets():
    """The folder of public data sets, which is not part of the project."""
    folder = Path(os.environ.get("KLGUI_DATASETS", ""))
    if not (folder / "orl").is_dir():
        pytest.skip("KLGUI_DATASETS does not name the public data")
    return folder
