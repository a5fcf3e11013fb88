"""Wavelet-packet features, fuzzy selection and Karhunen-Loève projection for lab data.

The public names load on first use, so that the window opens before numba and scipy do.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from klgui.version import __version__ as __version__

if TYPE_CHECKING:
    from klgui.data.dataset import Dataset as Dataset
    from klgui.data.loading import load as load
    from klgui.data.objects.segmenting import segment_objects as segment_objects
    from klgui.export.api import export_table as export_table
    from klgui.model.comparison.analysis import compare_classes as compare_classes
    from klgui.model.defects.training import fit_defect_model as fit_defect_model
    from klgui.model.edits import edit as edit
    from klgui.model.evaluation.checks import evaluate as evaluate
    from klgui.model.labeling.engine import suggest_samples as suggest_samples
    from klgui.model.model import fit as fit
    from klgui.model.model import separability as separability
    from klgui.model.recipes.recipe import Recipe as Recipe
    from klgui.model.regions.masks import evaluate_region_model as evaluate_region_model
    from klgui.model.regions.masks import fit_region_model as fit_region_model
    from klgui.model.storage.files import load_model as load_model
    from klgui.model.storage.files import save_model as save_model
    from klgui.runtime.errors import InputError as InputError

_MODULE_BY_NAME = {
    "InputError": "klgui.runtime.errors",
    "Dataset": "klgui.data.dataset",
    "load": "klgui.data.loading",
    "segment_objects": "klgui.data.objects.segmenting",
    "edit": "klgui.model.edits",
    "Recipe": "klgui.model.recipes.recipe",
    "fit": "klgui.model.model",
    "separability": "klgui.model.model",
    "evaluate": "klgui.model.evaluation.checks",
    "compare_classes": "klgui.model.comparison.analysis",
    "suggest_samples": "klgui.model.labeling.engine",
    "fit_defect_model": "klgui.model.defects.training",
    "fit_region_model": "klgui.model.regions.masks",
    "evaluate_region_model": "klgui.model.regions.masks",
    "export_table": "klgui.export.api",
    "load_model": "klgui.model.storage.files",
    "save_model": "klgui.model.storage.files",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'klgui' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)
