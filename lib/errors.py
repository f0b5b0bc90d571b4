"""The three ways in which a step can stop short."""


class InputError(ValueError):
    """The user's file, array or flag is at fault; the message names the cause."""


class SolverError(RuntimeError):
    """A solver crashed, or its answer failed our own check."""


class OutOfTime(Exception):
    """The deadline passed before the step had a result."""


def expect(name: str, value: object, kind: type) -> None:
    """Catch the commonest slip in a call, such as a path where the loaded object belongs."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}")
