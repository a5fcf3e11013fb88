"""The mean signal of a class."""

from dataclasses import dataclass

from klgui.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class ClassMeanSignal:
    """The mean and standard deviation of a class, with a sample's axes."""

    name: str
    class_code: int
    mean: Array
    std: Array
