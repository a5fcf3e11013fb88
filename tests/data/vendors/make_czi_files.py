"""Writes the CZI test files with Zeiss's own library, pylibCZIrw, which has no wheel for Python 3.14.

Run it in this directory: uv run --no-project --python 3.11 --with pylibCZIrw make_czi_files.py
"""

import numpy as np
from pylibCZIrw import czi

stacks = np.arange(2 * 3 * 2 * 8 * 12, dtype=np.uint16).reshape(2, 3, 2, 8, 12)  # scene, Z, C, Y, X
with czi.create_czi("scenes.czi", exist_ok=True, compression_options="zstd1:") as file:
    for scene, z, channel in np.ndindex(stacks.shape[:3]):
        file.write(stacks[scene, z, channel], location=(100 * scene, 0), plane={"Z": z, "C": channel}, scene=scene)
    file.write_metadata(channel_names={0: "DAPI", 1: "EGFP"}, scale_x=0.25e-6, scale_y=0.25e-6, scale_z=1e-6)

bgr = np.arange(6 * 12 * 3, dtype=np.uint8).reshape(6, 12, 3)[..., ::-1]
with czi.create_czi("rgb_mosaic.czi", exist_ok=True) as file:
    for left in (0, 6):
        file.write(np.ascontiguousarray(bgr[:, left : left + 6]), location=(left, 0))
