"""One update, without fairseq: its mini-batches, objectives, loss and optimizer."""

# These register the objectives, in an order that a seed's mini-batches depend on.
from fairseq_mnmt.training import remedies, lessons  # noqa: F401, I001
