import pytest

torch = pytest.importorskip("torch")

from poseprior.errors import PosepriorError  # noqa: E402
from poseprior.neural.runtime import (  # noqa: E402
    TensorFormat,
    choose_device,
    seeded,
)
from poseprior.neural.training import Checkpoint  # noqa: E402

TOY = TensorFormat("toy", 2, "make one")


def test_file_round_trips(tmp_path):
    tensor = torch.arange(6.0).reshape(2, 3).T
    TOY.save(tmp_path / "toy", {"a": tensor}, {"names": ["é"]})
    tensors, description = TOY.load(tmp_path / "toy")
    assert torch.equal(tensors["a"], tensor)
    assert description == {"names": ["é"]}


def test_wrong_files_are_named(tmp_path):
    path = tmp_path / "toy"
    with pytest.raises(PosepriorError, match="no such file: make one"):
        TOY.load(path)
    TensorFormat("toy", 1, "").save(path, {"a": torch.ones(9)}, {})
    with pytest.raises(PosepriorError, match="version 2, found version 1"):
        TOY.load(path)
    with pytest.raises(PosepriorError, match="expected a kite, found a toy"):
        TensorFormat("kite", 1, "").load(path)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(PosepriorError, match="damaged"):
        TOY.load(path)


def test_unknown_device_lists_the_real_ones():
    with pytest.raises(PosepriorError, match="use cpu"):
        choose_device("cuda:99")


def test_seeding_leaves_the_callers_generator_alone():
    before = torch.get_rng_state()
    with seeded(1):
        first = torch.rand(3)
    with seeded(1):
        assert torch.equal(torch.rand(3), first)
    assert torch.equal(torch.get_rng_state(), before)


def start(target, seed, recipe):
    with seeded(seed):
        network = torch.nn.Linear(3, 1)
    return Checkpoint(target, recipe, network, torch.optim.AdamW(network.parameters(), 0.1))


def advance(training):
    training.optimiser.zero_grad()
    training.network(torch.eye(3)).square().sum().backward()
    training.optimiser.step()


def test_resumed_training_matches_an_unbroken_one(tmp_path):
    whole, resumed = (start(tmp_path / "toy", seed, {"noise": (4,)}) for seed in (0, 1))
    advance(whole)
    whole.save(1)
    with pytest.raises(PosepriorError, match="unfinished training"):
        resumed.start(resume=False, force=False)
    assert resumed.start(resume=False, force=True) == 0
    assert resumed.start(resume=True, force=False) == 1
    advance(whole)
    advance(resumed)
    assert torch.equal(whole.network.weight, resumed.network.weight)
    with pytest.raises(PosepriorError, match=r"noise \[4\], not \[5\]"):
        start(tmp_path / "toy", 0, {"noise": (5,)}).restore()
