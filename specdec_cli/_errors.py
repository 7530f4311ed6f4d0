"""Failures that the user can act on. Each message names the cause and the remedy."""


class SpecdecError(Exception):
    exit_code: int


class CheckFailed(SpecdecError):
    """A gate or a check failed."""

    exit_code = 1


class BadInput(SpecdecError):
    """A flag, a file, a profile or a pair of models is wrong."""

    exit_code = 2


class EnvironmentFailure(SpecdecError):
    """The network, an access right, the disk, the memory or a device failed."""

    exit_code = 3


class Cancelled(Exception):
    """The caller asked for a generation to stop. The engine can go on."""
