"""Write dinov2.npz, the reference output of the network, with transformers and PyTorch.

klgui depends on neither, so run it in a temporary environment:

    uv run --no-project --with torch --with transformers tests/network/reference/generate_dinov2.py
"""

from pathlib import Path

import numpy as np
import torch
import transformers

REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
GRID_SHAPES = {"square": (16, 16), "wide": (3, 7), "tall": (40, 2)}

model = transformers.AutoModel.from_pretrained("facebook/dinov2-small", revision=REVISION, attn_implementation="eager")
rng, arrays = np.random.default_rng(0), {}
for name, (rows, columns) in GRID_SHAPES.items():
    # Blocks of 7 × 7 equal pixels keep the file small, and still differ within a patch.
    blocks = rng.integers(0, 256, (2 * rows, 2 * columns, 3), dtype=np.uint8)
    blocks[:rows, :columns] //= 4
    blocks[0, 0], blocks[-1, -1] = 0, 255
    pixels = (blocks.repeat(7, 0).repeat(7, 1) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        output = model(torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None], output_attentions=True)
    tokens = output.last_hidden_state[0].numpy()
    arrays |= {
        f"{name}_blocks": blocks,
        f"{name}_class_token": tokens[0],
        f"{name}_patch_mean": tokens[1:].mean(axis=0),
        f"{name}_first_components": tokens[1:, :2].reshape(rows, columns, 2),
        f"{name}_attention": output.attentions[-1][0, :, 0, 1:].mean(0).numpy().reshape(rows, columns),
    }
versions = f"transformers {transformers.__version__}, torch {torch.__version__}"
np.savez_compressed(Path(__file__).with_name("dinov2.npz"), versions=versions, **arrays)
