import pytest

torch = pytest.importorskip("torch")

from poseprior.errors import PosepriorError  # noqa: E402
from poseprior.neural import runtime  # noqa: E402
from poseprior.neural.runtime import (  # noqa: E402
    TensorFormat,
    choose_device,
    seeded,
)
from poseprior.neural.training import Checkpoint, Schedule, optimise  # noqa: E402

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


@pytest.mark.parametrize(
    ("capability", "flag", "expected"),
    [("AVX512", True, True), ("AVX512", False, False), ("AVX2", True, False)],
)
def test_bfloat16_needs_the_processor_and_pytorch_to_use_it(
    monkeypatch, capability, flag, expected
):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(runtime, "get_host_cpu_features", lambda: {"avx512bf16": flag})
    assert runtime.has_bf16.__wrapped__(torch.device("cpu")) is expected


def test_a_training_that_diverges_stops_and_keeps_no_checkpoint(tmp_path):
    checkpoint = start(tmp_path / "toy", 0, {})
    with pytest.raises(PosepriorError, match=r"diverged: use a learning rate under 0\.1"):
        optimise(checkpoint, Schedule(3, 1, 0.5), 0, lambda step: torch.tensor(float("nan")))
    assert not checkpoint.path.exists()


def test_the_learning_rate_rises_holds_and_falls(tmp_path):
    checkpoint, rates = start(tmp_path / "toy", 0, {}), []

    def backpropagate(step):
        rates.append(checkpoint.optimiser.param_groups[0]["lr"])
        return torch.tensor(float(step))

    reports = []
    schedule = Schedule(steps=8, warm_up=2, decay=0.5, round_steps=5)
    optimise(checkpoint, schedule, 0, backpropagate, lambda *report: reports.append(report))
    assert rates == pytest.approx([0.05, 0.1, 0.1, 0.1, 0.1, 0.075, 0.05, 0.025])
    assert reports == [(5, 2.0), (8, 6.0)]
    assert checkpoint.restore() == 5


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
