"""Queries and checks of the available memory."""

from contextlib import suppress
from pathlib import Path

import psutil

from klgui.runtime.errors import InputError

MEMORY_CHECK_THRESHOLD_BYTES = 2**28  # asking the system takes longer than jobs below this size
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUPS = Path("/proc/self/cgroup")
# By controller (none in version 2): the limit file, and the memory.stat key of unreclaimable memory.
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def get_available_memory() -> int:
    """Return the free bytes, within any container limit and any cap on the address space."""
    limits = *_read_cgroup_free_bytes(), *_read_address_space_free_bytes()
    return max(0, min([int(psutil.virtual_memory().available), *limits]))


def has_free_memory(byte_count: int) -> bool:
    """Return whether `byte_count` bytes are available."""
    return byte_count <= MEMORY_CHECK_THRESHOLD_BYTES or byte_count <= get_available_memory()


def require_memory(byte_count: int, job: str, remedy: str) -> None:
    """Raise InputError unless `byte_count` bytes are available.

    `job` is the translated label of the operation, such as "Reading the file", and `remedy` a translated sentence.
    """
    if not has_free_memory(byte_count):
        raise InputError(
            "{job}: this needs {required:.1f} GiB of memory, and {free:.1f} GiB is free. {remedy}",
            code="insufficient_memory",
            job=job,
            required=byte_count / 2**30,
            free=get_available_memory() / 2**30,
            remedy=remedy,
        )


def _read_cgroup_free_bytes() -> list[int]:
    free_bytes = []
    for line in _PROCESS_CGROUPS.read_text().splitlines() if _PROCESS_CGROUPS.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_filename, usage_key = _CGROUP_FILES[controller]
        group = Path(name.lstrip("/"))
        for ancestor in (group, *group.parents):
            directory = _CGROUP_ROOT / controller / ancestor
            with suppress(OSError, ValueError, KeyError):  # no such level, or a limit of "max"
                usage = dict(entry.split() for entry in (directory / "memory.stat").read_text().splitlines())
                free_bytes.append(int((directory / limit_filename).read_text()) - int(usage[usage_key]))
    return free_bytes


def _read_address_space_free_bytes() -> list[int]:
    if not hasattr(psutil, "RLIMIT_AS"):
        return []
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0]
    return [] if limit == psutil.RLIM_INFINITY else [limit - process.memory_info().vms]
