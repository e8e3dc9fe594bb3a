"""A cache that is cold only where a test needs it to be."""

from redfarm_runner.cache import FORMAT, DiskCache


def cache_without(folder, *sections):
    """Makes `folder` a REDFARM_CACHE that shares the other sections with the present one."""
    (folder / FORMAT).mkdir(parents=True)
    for section in {"devices", "drivers", "limits", "binaries", "probed"}.difference(sections):
        shared = DiskCache(section).folder
        shared.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / FORMAT / section).symlink_to(shared)
    return folder
