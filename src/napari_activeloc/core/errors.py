"""The errors that users and their scripts meet."""


class ActiveLocError(Exception):
    """Bad input or an unusable file. The message names the cause and is fit to show as it is."""


class UnreadableImageError(ActiveLocError):
    """One image cannot be read. A run over many reports it and goes on."""


class ChannelMismatchError(UnreadableImageError):
    """An image has other channels than those that the model learned from."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""
