"""The package's exceptions."""


class HoneError(RuntimeError):
    """hone refused a model or a request, or failed. The message gives the cause."""


class InputError(HoneError, ValueError):
    """A name, a type or a shape is not the model's. The message gives both sides."""
