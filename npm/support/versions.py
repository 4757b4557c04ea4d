"""The one check that a stored file is not from a later release."""

from npm.support.errors import InputError


def check_format(found: int, latest: int, origin: object, error: type[Exception] = InputError) -> None:
    """Refuse `origin`, whose format version is `found`, if this release knows only those up to `latest`."""
    if found > latest:
        raise error(f"{origin} was written by a later release. Upgrade npm-workbench to open it.")
