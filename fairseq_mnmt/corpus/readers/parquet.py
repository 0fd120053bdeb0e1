"""Parquet, as Hugging Face publishes datasets."""

from collections.abc import Iterator

from fairseq_mnmt.corpus.compression import open_bytes
from fairseq_mnmt.corpus.readers.json_records import flatten
from fairseq_mnmt.corpus.readers.tables import Record
from fairseq_mnmt.corpus.readers.units import Request
from fairseq_mnmt.errors import MnmtError, needing

_ROWS_AT_ONCE = 4096


def read_parquet(request: Request) -> Iterator[Record]:
    with needing("pyarrow", f"The Parquet file {request.path}"):
        from pyarrow import ArrowException, parquet
    with open_bytes(request.path) as file:
        try:
            # Without threads, since the workers are forked while this file is being read.
            for batch in parquet.ParquetFile(file).iter_batches(_ROWS_AT_ONCE, use_threads=False):
                yield from map(flatten, batch.to_pylist(maps_as_pydicts="strict"))
        except (ArrowException, KeyError, ValueError) as error:
            raise MnmtError(f"{request.path} cannot be read as Parquet ({error}).") from None
