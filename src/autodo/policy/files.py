"""Opening a policy file of either kind."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from autodo.errors import InputError, as_path
from autodo.policy.policy import FORMAT, FORMAT_VERSION, Policy
from autodo.storage import LARGEST_ARCHIVE, NewerFormat, check_version, unpack

ADAPTIVE_FORMAT = "autodo-adaptive-policy"
# What a run folder calls its best policy.
POLICY = "policy.autodo"


def policy_from_bytes(content: bytes, source: str = "The policy") -> Any:
    """A `Policy`, or an `AdaptivePolicy`."""
    try:
        header, arrays = unpack(content)
        if header["format"] == ADAPTIVE_FORMAT:
            return import_module("autodo.policy.adaptive").AdaptivePolicy.from_parts(header, arrays)
        if header["format"] != FORMAT:
            raise ValueError("it holds something else")
        check_version(header, FORMAT_VERSION)
        return Policy.from_parts(header, arrays)
    except NewerFormat as error:
        raise InputError(f"{source} was saved by a newer autodo ({error}). Upgrade autodo.") from None
    except Exception as error:
        raise InputError(
            f"{source} is damaged or is not a policy file ({error}). Copy it again from its run folder."
        ) from error


def policy_file(path: str | os.PathLike[str]) -> Path:
    """A run folder stands for its best policy."""
    file = as_path("The policy file", path)
    return file / POLICY if file.is_dir() else file


def load_policy(path: str | os.PathLike[str]) -> Any:
    """Open a policy file. Nothing in the file is executed."""
    file = policy_file(path)
    try:
        if file.stat().st_size > LARGEST_ARCHIVE:
            raise InputError(f"{file} is larger than 1 GiB, so it is not a policy file.")
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the policy file {file}: {error.strerror}.") from error
    return policy_from_bytes(content, str(file))
