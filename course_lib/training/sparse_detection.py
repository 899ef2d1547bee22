"""Finding objects from a handful of points: VoteNet alone, and ImVoteNet with a photograph."""

from collections.abc import Callable, Collection
from hashlib import sha1
from typing import Any

import torch
from torch import Tensor, nn

from ..data import Augmentation, Samples
from ..models.image_detector import ImageDetector, Rectangles
from ..models.imvotenet import CUES
from ..models.votenet import Proposals, VoteHead
from ..ops.frustums import boxes_out_of_frames
from .detection import detections, proposal_losses, weighted_sum
from .detection_scores import detection_scores
from .sparse_views import Thinning, camera_poses, from_the_camera, thin
from .task import Task

BLEND = {"image": 0.3, "points": 0.3, "joint": 0.4}  # each tower's share of the loss


class SparseDetection(Task):
    """For a `VoteNet` on frames as in `room-views`, which it sees after `Thinning`.

    It is scored by `detection_scores` on `points` points a frame, which lie at `corners` of the
    photograph or at random. Change either to score another density.
    """

    monitor = "map25"
    model: Any

    def __init__(self, model: nn.Module, augment: Augmentation, points: int = 128) -> None:
        self.thinning = Thinning(augment)
        super().__init__(model, self.thinning)
        self.points, self.corners = points, True

    def thinned(self, batch: Samples) -> Samples:
        """A batch as training sees it, even if it has not been through `augment`."""
        done = "lengths" in batch.tensors
        return batch if done else self.thinning(batch, torch.Generator().manual_seed(0))

    def predict(self, batch: Samples) -> Any:
        return self.model(self.thinned(batch).points)

    def loss(self, batch: Samples) -> Tensor:
        batch = self.thinned(batch)
        return _loss(self.model.head, self.predict(batch), batch)

    def propose(self, frames: Samples) -> Proposals:
        return self.model(frames.points)

    def records(self, batch: Samples) -> Samples:
        """`detections` in the frames' own coordinates, and the frames' boxes if they have any."""
        found = detections(self.propose(from_the_camera(thin(batch, self.points, self.corners))))
        return found.replace(
            found=boxes_out_of_frames(found.found, *camera_poses(batch.projections)),
            **{n: batch.tensors[n] for n in ("boxes", "box_labels") if n in batch.tensors},
        )

    def scores(self, records: Samples) -> dict[str, float]:
        return detection_scores(records)


class ImageVoting(SparseDetection):
    """For an `ImVoteNet`, whose rectangles come from `detect(frames)`, such as a `FrozenDetector`.

    The loss blends the three towers'. Scores are those of `tower`, given only the `cues`.
    """

    def __init__(
        self, model: nn.Module, augment: Augmentation, detect: Callable[[Samples], Rectangles]
    ) -> None:
        super().__init__(model, augment)
        self.detect, self.tower = detect, "joint"
        self.cues: Collection[str] = CUES

    def predict(self, batch: Samples) -> dict[str, Proposals]:
        return self._run(self.thinned(batch), CUES, BLEND)

    def loss(self, batch: Samples) -> Tensor:
        batch = self.thinned(batch)
        towers = self.predict(batch).items()
        losses = [
            BLEND[name] * _loss(self.model.towers[name], made, batch) for name, made in towers
        ]
        return torch.stack(losses).sum()

    def propose(self, frames: Samples) -> Proposals:
        return self._run(frames, self.cues, [self.tower])[self.tower]

    def _run(
        self, frames: Samples, cues: Collection[str], towers: Collection[str]
    ) -> dict[str, Proposals]:
        found = self.detect(frames)
        return self.model(frames.points, frames.images, frames.projections, found, cues, towers)


def _loss(head: VoteHead, made: Proposals, batch: Samples) -> Tensor:
    owners = batch.instances.gather(1, made.seed_rows)
    return weighted_sum(proposal_losses(head, made, owners, batch))


class FrozenDetector:
    """Frames -> the rectangles that score `least` or more. Each photograph is read only once."""

    def __init__(self, detector: ImageDetector, least: float = 0.1) -> None:
        self.detector, self.least = detector.eval(), least
        self.known: dict[bytes, list[Tensor]] = {}

    def get_hash_state(self) -> tuple[ImageDetector, float]:
        """For the result cache: `known` only saves time."""
        return self.detector, self.least

    def __call__(self, frames: Samples) -> Rectangles:
        images = frames.images
        keys = [sha1(image.tobytes()).digest() for image in images.cpu().numpy()]
        if new := [row for row, key in enumerate(keys) if key not in self.known]:
            with torch.autocast(images.device.type, enabled=False):
                found = self.detector.to(images.device).detect(images[new], self.least)
            self.known |= {keys[row]: parts for row, *parts in zip(new, *found, strict=True)}
        columns = zip(*(self.known[key] for key in keys), strict=True)
        return Rectangles(*(torch.stack([x.to(images.device) for x in c]) for c in columns))
