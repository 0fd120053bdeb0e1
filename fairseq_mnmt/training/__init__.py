"""One update, without fairseq: its mini-batches, objectives, loss and optimizer."""

from fairseq_mnmt.training import remedies, teaching  # noqa: F401 (registers them, in this order)
