"""One update, without fairseq: its mini-batches, objectives, loss and optimizer."""

from fairseq_mnmt.training import remedies  # noqa: F401 (registers them, before any of a plugin)
