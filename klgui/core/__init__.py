"""The mathematics, on plain arrays."""

import klgui.runtime  # noqa: F401  (records IMPORT_TIME before any module with kernels or their constants loads)
