"""From corpora to a data folder, and from that to a stream of mini-batches. No torch."""
