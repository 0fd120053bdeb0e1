"""Open, check, average and extend a checkpoint, without going through fairseq."""

ZIP_MAGIC = b"PK\x03\x04"  # how a checkpoint's file starts
