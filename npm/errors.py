"""Mistakes that a user can put right. The command prints these without a traceback."""


class NowcastError(Exception):
    """The base of every error that names a cause in the user's files or request."""


class InputError(NowcastError):
    """A file, folder or argument cannot be used."""


class MissingFrameError(NowcastError):
    """The scene lacks an image or a rain field at a time that is needed."""


class LimitError(NowcastError):
    """The input is past a stated limit of size."""


class ModelError(NowcastError):
    """A model is unknown, damaged, or unfit for the request."""


class TrainingError(NowcastError):
    """Training cannot start or go on."""


class DownloadError(NowcastError):
    """Data could not be fetched."""


class MissingKeyError(DownloadError):
    """A service needs a key or a login that is absent or was refused."""


class OutputError(NowcastError):
    """A result cannot be written where it was asked for."""


class MissingExtraError(NowcastError):
    """An optional library is not installed."""
