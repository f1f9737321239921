import pytest
import torch
from torch import nn

from thoraxai.errors import RefusalError
from thoraxai.learning import trainer
from thoraxai.learning.trainer import Schedule, train


def network():
    return nn.Sequential(nn.Linear(3, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 1))


def batch(rng):
    inputs = torch.randn(32, 3) * rng.uniform(0.5, 1.5)
    return inputs, inputs.sum(1, keepdim=True)


def fit(checkpoint, draw=batch, seed=0):
    schedule = Schedule(steps=120, learning_rate=0.03, seed=seed)
    return train(
        network, draw, nn.MSELoss(), schedule, device=torch.device("cpu"), checkpoint=checkpoint
    )


def weights(trained):
    return torch.cat([tensor.flatten() for tensor in trained.state_dict().values()])


def test_it_learns(tmp_path):
    assert fit(tmp_path / "a")(torch.tensor([[0.5, 1.0, -0.5]])).item() == pytest.approx(1, abs=0.2)


def test_the_seed_decides_the_weights(tmp_path):
    first = weights(fit(tmp_path / "a"))
    assert torch.equal(first, weights(fit(tmp_path / "b")))
    assert not torch.equal(first, weights(fit(tmp_path / "c", seed=1)))


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    unbroken = weights(fit(tmp_path / "a"))
    monkeypatch.setattr(trainer, "CHECKPOINT_EVERY_SECONDS", -1)
    drawn = []

    def interrupted(rng):
        drawn.append(rng)
        if len(drawn) == 50:
            raise KeyboardInterrupt
        return batch(rng)

    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "b", interrupted)
    assert torch.equal(weights(fit(tmp_path / "b", interrupted)), unbroken)
    assert len(drawn) == 121


def test_divergence_stops_the_run(tmp_path):
    with pytest.raises(RefusalError, match="diverged"):
        fit(tmp_path / "a", lambda rng: (torch.randn(4, 3), torch.full((4, 1), torch.inf)))


def test_a_map_thinner_than_the_kernel_learns_as_in_single_precision(tmp_path, monkeypatch):
    def trained(dtype):
        monkeypatch.setattr(trainer, "fastest_dtype", lambda device: dtype)
        return train(
            lambda: nn.Conv3d(48, 16, 3, padding=1),
            lambda rng: (torch.randn(16, 48, 2, 2, 2), torch.zeros(16, 16, 2, 2, 2)),
            nn.functional.mse_loss,
            trainer.SgdSchedule(20),
            device=torch.device("cpu"),
            checkpoint=tmp_path / str(dtype),
        ).weight

    assert torch.equal(trained(torch.bfloat16), trained(torch.float32))
