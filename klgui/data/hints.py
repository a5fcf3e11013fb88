"""What the readers take from earlier data, so that they read new files in the same way."""

from dataclasses import dataclass

from klgui.data.dataset import CategoricalColumns
from klgui.data.kinds import DataKind
from klgui.data.options import ParseInfo


@dataclass(frozen=True)
class ReadHints:
    """Properties of the reference data, which take precedence over a reader's inference. See `Dataset`."""

    kind: DataKind
    columns: tuple[str, ...]
    categorical_columns: CategoricalColumns
    channels: tuple[str, ...]
    parse_info: ParseInfo

    @property
    def has_one_sample_per_file(self) -> bool:
        """Whether each table or array file of the reference data was one image or recording."""
        return self.kind.is_sampled and self.parse_info.samples_in is None and self.parse_info != ParseInfo()
