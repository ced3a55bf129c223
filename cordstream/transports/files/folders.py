"""The files that some paths stand for."""

from collections.abc import Sequence
from pathlib import Path

from cordstream.schema.errors import InputError


def list_files(paths: Sequence[str]) -> list[str]:
    """A folder gives all the files under it, by name.

    Empty ones are passed over, as are those that tools leave beside data, such as `_SUCCESS`.
    """
    files: list[str] = []
    for path in paths:
        folder = Path(path)
        if path == "-" or not folder.is_dir():
            files.append(path)
            continue
        found = [
            str(file)
            for file in sorted(folder.rglob("*"))
            if not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
            if file.is_file() and file.stat().st_size
        ]
        if not found:
            raise InputError(f"{path}: the folder holds no files")
        files += found
    if "-" in files[1:]:
        raise InputError("stdin, as `-`, must be the first file, and can be read only once")
    return files
