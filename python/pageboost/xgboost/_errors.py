"""The exception and the warnings that a script written for XGBoost expects."""

from .._errors import Error, UsageError, warn

XGBoostError = Error


def lacks(what: str, remedy: str = "use XGBoost for this") -> UsageError:
    """Returns the error for something that XGBoost has and pageboost does not."""
    return UsageError(f"pageboost does not support {what}; {remedy}")


def lacks_distributed(name: str) -> AttributeError:
    """Returns the error for a name in XGBoost's modules for training on several machines."""
    remedy = "use pageboost.dask, or give pageboost.train an MPI communicator"
    return AttributeError(lacks(f"xgboost.{name}", remedy))


def warn_user(message: str) -> None:
    """Warns with XGBoost's category, so that a script's filters still apply."""
    warn(message, UserWarning)
