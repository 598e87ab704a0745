"""Finds a missing disk behind a path that cannot be used."""

from typing import Optional, Set


def unmounted_above(path: str) -> Optional[str]:
    """Return the folder that holds `path`, if fstab mounts something there and nothing is."""

    def mount_points(table: str) -> Set[str]:
        with open(table, errors="replace") as file:
            rows = [line.split() for line in file]
        paths = (row[1] for row in rows if row[1:] and not row[0].startswith("#"))
        return {each.replace("\\040", " ").rstrip("/") for each in paths}

    try:
        absent = mount_points("/etc/fstab") - mount_points("/proc/self/mounts")
    except OSError:
        return None
    return next((each for each in absent if each and (path + "/").startswith(each + "/")), None)
