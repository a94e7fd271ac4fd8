"""An adaptive policy whose observations outlive the server."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock

from autodo.errors import InputError
from autodo.policy.files import load_policy, policy_from_bytes
from autodo.policy.policy import Policy
from autodo.storage import write_whole


class NotSaved(Exception):
    pass


def default_state_file(policy_file: Path) -> Path:
    """Named after the policy's content, so that a new policy in the same place starts from its own prior."""
    digest = hashlib.sha256(policy_file.read_bytes()).hexdigest()[:8]
    return policy_file.with_name(f"{policy_file.stem}.learnt-{digest}.autodo")


class Learner:
    """`file` is itself a policy file. One server at a time may hold it."""

    def __init__(self, policy: Any, file: Path) -> None:
        self._file, self._lock = file, filelock.FileLock(f"{file}.lock", timeout=0, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{file} is in use by another server. Stop it, or give another --state file.") from None
        except OSError as error:
            raise InputError(f"Cannot keep observations in {file}: {error.strerror}. Give another --state.") from error
        self.policy = load_policy(file) if file.exists() else policy
        if isinstance(self.policy, Policy) or _untaught(self.policy) != _untaught(policy):
            raise InputError(f"{file} belongs to another policy. Give another --state file.")
        self._saved = self.policy.to_bytes()
        # Kernels are loaded now, and not during the first request.
        self.policy.copy().act(self.policy.states[0])

    def change(self, how: Callable[[Any], None]) -> None:
        """On disk before it is acknowledged, and undone if it cannot be, so that a retry counts once."""
        how(self.policy)
        content = self.policy.to_bytes()
        try:
            write_whole(self._file, content)
        except InputError as error:
            self.policy = policy_from_bytes(self._saved)
            raise NotSaved(f"Nothing was learnt. {error}") from error
        self._saved = content

    def close(self) -> None:
        self._lock.release()


def _untaught(policy: Any) -> bytes:
    fresh = policy.copy()
    fresh.reset()
    return bytes(fresh.to_bytes())
