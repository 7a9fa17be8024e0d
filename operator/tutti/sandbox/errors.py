"""How the sandbox fails."""


class SandboxError(Exception):
    """The sandbox could not do what was asked; the message names the cause."""


class PortTaken(SandboxError):
    """Another process took a port between our choosing it and our program binding it."""
