"""The kinds of data, and the behaviour that depends on the kind alone."""

from enum import StrEnum

from klgui.runtime.messages import tr, tr_plural


class DataKind(StrEnum):
    """What one sample is. A member equals its string value, which is what users write."""

    IMAGES = "images"
    SIGNALS = "signals"
    TABLE = "table"

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def ndim(self) -> int:
        """The number of axes of a sample, without its channel axis."""
        return 2 if self is DataKind.IMAGES else 1

    @property
    def is_sampled(self) -> bool:
        """Whether values lie on a grid in space or time, so that they can be filtered, cropped and resampled."""
        return self is not DataKind.TABLE

    @property
    def description(self) -> str:
        """The kind as the object of a sentence."""
        return {DataKind.IMAGES: tr("images"), DataKind.SIGNALS: tr("signals"), DataKind.TABLE: tr("a table")}[self]

    def format_sample_count(self, count: int) -> str:
        """Return text such as "12 images"."""
        match self:
            case DataKind.IMAGES:
                return tr_plural("{count:,} image", "{count:,} images", count)
            case DataKind.SIGNALS:
                return tr_plural("{count:,} signal", "{count:,} signals", count)
            case DataKind.TABLE:
                return tr_plural("{count:,} row", "{count:,} rows", count)
