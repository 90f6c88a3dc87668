import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    """Around a framework's imports. The bare name `outrider` is not offered, since an index may give another's."""
    try:
        yield
    except ImportError as error:
        how = f"pip install '.[{extra}]', or for the client alone pip install './clients/python[{extra}]'"
        message = f"{error}. This adapter needs the extra {extra!r}: in Outrider's folder, run {how}"
        raise type(error)(message, name=error.name) from error
