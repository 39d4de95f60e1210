"""Passing remarks to the user."""

from __future__ import annotations

import logging

from psygnal import Signal

logger = logging.getLogger(__name__)


class Messages:
    """What has just happened, or gone wrong. Each message takes the place of the one before."""

    posted = Signal(str, bool)
    """The words, and whether they are about a problem."""

    def info(self, words: str) -> None:
        if words:
            logger.info("%s", words)
        self.posted.emit(words, False)

    def problem(self, words: str) -> None:
        logger.info("Problem: %s", words)
        self.posted.emit(words, True)

    def clear(self) -> None:
        self.info("")
