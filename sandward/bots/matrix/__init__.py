"""Matrix, through matrix-nio."""

from sandward.bots.matrix.platform import Matrix

__all__ = ["Matrix"]
