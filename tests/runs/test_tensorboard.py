"""TensorBoard's curves agree with a run's own history."""

import struct
from collections import defaultdict

import fairseq_jobs
import pytest
from runs_for_tests import LAST
from tensorboardX.proto.event_pb2 import Event

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint

pytestmark = pytest.mark.slow


def curves(folder):
    """A record is its length, a checksum, an event and another checksum."""
    (path,) = folder.iterdir()
    data, found = path.read_bytes(), defaultdict(dict)
    while data:
        (length,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        for value in event.summary.value:
            found[value.tag][event.step] = value.simple_value
    return found


def test_tensorboard_has_a_curve_for_each_direction(unbroken):
    folder, log = unbroken("mnmt_attn")
    card, board = Checkpoint.load(folder / LAST).card, folder.with_name("board")
    validation = curves(board / "valid")
    assert len(card.supervised) == 6
    for direction in card.supervised:
        for key in (f"loss_{direction}", f"bleu_{direction}"):
            history = {entry["update"]: entry[key] for entry in card.validations}
            assert validation[key] == pytest.approx(history)

    logged = defaultdict(dict)
    for entry in fairseq_jobs.logged(log, "train_inner"):
        for key, value in entry.items():
            if key.startswith("loss_") and value is not None:
                logged[key][int(entry["num_updates"])] = float(value)
    training = curves(board / "train_inner")
    assert len(logged) > 6
    for key, history in logged.items():
        assert training[key] == pytest.approx(history)
