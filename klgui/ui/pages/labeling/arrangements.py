"""The sections into which each tab of the Label mode divides the samples."""

from enum import StrEnum

import numpy as np

from klgui.data.labels import UNLABELED
from klgui.model.labeling.clustering import Clusters
from klgui.runtime.arrays import split_indices_by_key
from klgui.runtime.messages import tr
from klgui.ui.pages.labeling.status import LabelingStatus
from klgui.ui.widgets.section_grid import GridSection


class Arrangement(StrEnum):
    """The tabs, in their order."""

    CLUSTERS = "clusters"
    CLASSES = "classes"
    SUSPECTS = "suspects"
    AUDIT = "audit"


TAB_TITLES = {
    Arrangement.CLUSTERS: tr("Clusters"),
    Arrangement.CLASSES: tr("By class"),
    Arrangement.SUSPECTS: tr("Probably wrong"),
    Arrangement.AUDIT: tr("Random sample"),
}
TAB_TOOLTIPS = {
    Arrangement.CLUSTERS: tr("The samples that are best labelled next, and then all samples by similarity"),
    Arrangement.CLASSES: tr("The samples of each class, with the least certain predictions first"),
    Arrangement.SUSPECTS: tr("The labels that the other labels contradict, most probably wrong first"),
    Arrangement.AUDIT: tr("The samples from which the accuracy is measured. Their predictions are hidden."),
}
EMPTY_TEXTS = {
    Arrangement.CLUSTERS: tr("Finding clusters of similar samples…"),
    Arrangement.CLASSES: tr("No sample has a class yet."),
    Arrangement.SUSPECTS: tr("No label is contradicted by the others."),
    Arrangement.AUDIT: tr("Measure accuracy draws a random sample of the unlabelled samples."),
}


def build_sections(arrangement: Arrangement, status: LabelingStatus, clusters: Clusters) -> list[GridSection]:
    """Return the non-empty sections of `arrangement`."""
    match arrangement:
        case Arrangement.CLUSTERS:
            sections = [GridSection(tr("Label these next"), status.suggested_indices)] + [
                GridSection(tr("Cluster {number}", number=number), members)
                for number, members in enumerate(clusters.list_members(), 1)
            ]
        case Arrangement.CLASSES:
            sections = _build_class_sections(status)
        case Arrangement.SUSPECTS:
            sections = _build_suspect_sections(status)
        case Arrangement.AUDIT:
            sections = [GridSection(tr("Random sample"), np.array(status.record.audit.sample_indices, np.intp))]
    return [section for section in sections if len(section.indices)]


def _build_class_sections(status: LabelingStatus) -> list[GridSection]:
    edits = status.edits
    codes = np.where(edits.codes == UNLABELED, status.predicted_codes, edits.codes)
    codes[status.pending_audit_indices] = UNLABELED  # the section would reveal a confirmed prediction
    margins = status.result.predictions.margins if status.result else np.zeros(len(codes))
    order = np.argsort(np.where(status.manual_codes == UNLABELED, margins, np.inf), kind="stable")
    groups = split_indices_by_key(order[codes[order] != UNLABELED], codes)
    groups.sort(key=lambda members: codes[members[0]])
    return [GridSection(edits.classes[codes[members[0]]], members) for members in groups]


def _build_suspect_sections(status: LabelingStatus) -> list[GridSection]:
    if (result := status.current_result) is None:
        return []
    classes, codes, predicted = status.edits.classes, status.edits.codes.astype(np.intp), result.predictions.codes
    return [
        GridSection(
            tr(
                "Labelled {label}, but predicted {prediction}",
                label=classes[codes[members[0]]],
                prediction=classes[predicted[members[0]]],
            ),
            members,
        )
        for members in split_indices_by_key(result.suspect_indices, codes * len(classes) + predicted)
    ]
