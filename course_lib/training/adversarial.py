"""Training a voxel generator against a discriminator, and to rebuild shapes from photos."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, softplus

from ..data import Samples
from .dice import soft_dice_loss
from .muon import Muon
from .overlaps import paired_ious, set_scores
from .schedule import Schedule
from .task import Descend, Task


def discriminator_loss(real: Tensor, fake: Tensor) -> Tensor:
    """-log D(x) - log(1 - D(G(z))), from logits, with each term averaged over its batch."""
    return softplus(-real).mean() + softplus(fake).mean()


def generator_loss(fake: Tensor) -> Tensor:
    """-log D(G(z)), from logits. Unlike log(1 - D), it is steep while the generator is losing."""
    return softplus(-fake).mean()


def draw_noise(mean: Tensor, log_variance: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
    """Draws `(B, C)` from Gaussians, and each one's KL divergence `(B,)` from the standard one."""
    divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
    return mean + (log_variance / 2).exp() * normal, divergence


def rebuilding_loss(logits: Tensor, voxels: Tensor) -> Tensor:
    """Cross-entropy, with full cells counted twice, and Dice, for the sake of slender shapes."""
    truth = voxels.to(logits.dtype)
    entropy = binary_cross_entropy_with_logits(logits, truth, pos_weight=truth.new_tensor(2))
    return 65 * entropy + 10 * soft_dice_loss(logits.sigmoid()[:, None], truth[:, None])


class VoxelGeneration(Task):
    """For a `VoxelGAN`, on `.voxels`, `.labels` and `.photos`: the paper's 3D-VAE-GAN.

    Every step rebuilds shapes from photos. The share `contested` of them also plays a round against
    the discriminator, in which half of the fakes are rebuilt shapes and half come from pure noise.

    The scores are `set_scores`, for as many samples as the split has shapes, and `photo_iou`, the
    mean IoU of the shapes rebuilt from their first photos. No loss of a GAN says how good it is.
    """

    monitor, higher_is_better = "discrepancy", False
    model: Any

    def __init__(self, model: nn.Module, contested: float = 0.5) -> None:
        super().__init__(model)
        self.contested = contested

    def optimisers(self, schedule: Schedule) -> list[torch.optim.Optimizer]:
        makers = nn.ModuleList([self.model.encoder, self.model.generator])
        rate, judge = schedule.learning_rate, self.model.discriminator
        return [
            Muon(makers, rate, schedule.weight_decay)
            if schedule.muon
            else torch.optim.Adam(makers.parameters(), rate, (0.5, 0.99)),
            torch.optim.Adam(judge.parameters(), rate / 4, (0.5, 0.99), fused=True),
        ]

    def step(self, batch: Samples, descend: Descend) -> Tensor:
        if torch.rand(()) >= self.contested:
            return descend(lambda: self._rebuild(batch, extra=0)[0], 0)
        self.model.discriminator.requires_grad_(False)  # the gradient only passes through it
        try:
            loss = descend(lambda: self.loss(batch), 0)
        finally:
            self.model.discriminator.requires_grad_(True)
        descend(lambda: self._judge(batch), 1)
        return loss

    def loss(self, batch: Samples) -> Tensor:
        """The generator's and the encoder's. The fakes are kept for the discriminator's turn."""
        half = len(batch) // 2
        loss, logits = self._rebuild(batch, extra=half)
        fakes, labels = logits[half:].sigmoid(), batch.labels.roll(-half)
        self._fakes = fakes.detach(), labels
        return loss + generator_loss(self.model.discriminator(fakes, labels))

    def _rebuild(self, batch: Samples, extra: int) -> tuple[Tensor, Tensor]:
        """The autoencoder's loss, and the logits of the rebuilt shapes and of `extra` samples."""
        model, photos = self.model, batch.photos[:, torch.randint(batch.photos.shape[1], ())]
        scores, mean, log_variance = model.encoder(photos)
        noise, divergence = draw_noise(mean, log_variance, torch.randn_like(mean))
        codes = [model.codes(batch.labels, noise), model.codes(batch.labels[:extra])]
        logits = model.generator(torch.cat(codes))
        loss = rebuilding_loss(logits[: len(batch)], batch.voxels) + 0.05 * divergence.mean()
        return loss + cross_entropy(scores, batch.labels), logits

    def _judge(self, batch: Samples) -> Tensor:
        judge, (fakes, labels) = self.model.discriminator, self._fakes
        del self._fakes  # a trained task must hash as one whose run came from the cache
        verdicts = judge(torch.cat([batch.voxels, fakes]), torch.cat([batch.labels, labels]))
        # R1 (Mescheder et al., 2018): a verdict should be flat at real shapes. Two will do.
        real = batch.voxels[:2].float().requires_grad_()
        (slope,) = torch.autograd.grad(judge(real, batch.labels[:2]).sum(), real, create_graph=True)
        return discriminator_loss(*verdicts.chunk(2)) + 2.5 * slope.square().sum() / len(real)

    def predict(self, batch: Samples) -> tuple[Tensor, Tensor]:
        """For each row a sample of its class, drawn from its seed, and its first photo rebuilt."""
        model, draws = self.model, (torch.Generator().manual_seed(s) for s in batch.seeds.tolist())
        noise = torch.stack([torch.randn(model.noise_size, generator=draw) for draw in draws])
        codes = model.codes(batch.labels, noise.to(batch.labels.device))
        return model(codes), model.reconstruct(batch.photos[:, 0])

    def records(self, batch: Samples) -> Samples:
        samples, rebuilt = self.predict(batch)
        iou = paired_ious(rebuilt, batch.voxels)
        return Samples(voxels=batch.voxels, labels=batch.labels, samples=samples, iou=iou)

    def scores(self, records: Samples) -> dict[str, float]:
        scores = set_scores(records.samples, records.voxels, records.labels)
        return scores | {"photo_iou": float(records.iou.mean())}
