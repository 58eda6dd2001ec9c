"""The ways work ends that are not bugs."""


class Refused(Exception):
    """What was asked cannot be done. The message is one sentence for the person who asked."""


class Unreachable(Refused):
    """The bucket does not answer; the same request may work later."""


class Interrupted(Exception):
    """A job was told to stop: it was cancelled, its worker is shutting down, or another attempt took over."""
