"""The errors that users and their scripts meet."""


class ActiveLocError(Exception):
    """Bad input or an unusable file. The message names the cause and is fit to show as it is."""


class UnreadableImageError(ActiveLocError):
    """One image cannot be read. A run over many reports it and goes on."""


class ChannelMismatchError(UnreadableImageError):
    """An image has other channels than those that the model learned from."""


class DetectorUnavailableError(ActiveLocError):
    """A detector cannot run here, since a package or a download is out of reach. Another one may."""


class MissingImagesError(ActiveLocError):
    """A project's file is sound, but someone has to say where its images are."""

    @property
    def cause(self) -> str:
        """Without the advice for scripts."""
        return str(self.args[0])

    def __str__(self) -> str:
        return f"{self.cause} Give the project its images (in a script, pass images=)."


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""
