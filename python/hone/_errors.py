"""The package's exceptions."""


class HoneError(RuntimeError):
    """hone refused a model or a request, or failed. The message gives the cause."""


class InputError(HoneError, ValueError):
    """A name, a type, a shape or an index does not suit the model. The message gives both sides."""


class UnsupportedError(HoneError):
    """The model is valid, but has something that hone cannot run."""
