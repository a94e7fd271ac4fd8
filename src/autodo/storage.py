"""Files written whole, and the archive format of policies and checkpoints: JSON and arrays, no pickle."""

import io
import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autodo.errors import InputError

Array = NDArray[Any]

LARGEST_ARCHIVE = 2**30


class NewerFormat(Exception):
    pass


def check_version(header: Mapping[str, Any], newest: int) -> None:
    if header["version"] > newest:
        raise NewerFormat(f"format version {header['version']}; this one reads up to {newest}")


def write_whole(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a reader or a crash finds the old content or the new."""
    draft = path.parent / f".{path.name}.{os.getpid()}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def pack(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal content gives equal bytes.
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, np.asarray(array), allow_pickle=False)
    return buffer.getvalue()


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, Array]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_ARCHIVE:
            raise ValueError("it unpacks to more than 1 GiB")
        # Reading a member whole is what verifies its checksum.
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members.pop("header.json"))
    return header, {
        name.removesuffix(".npy"): np.load(io.BytesIO(data), allow_pickle=False) for name, data in members.items()
    }
