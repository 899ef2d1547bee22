# %% [markdown]
r"""
# Hackathon: depth from one image

**How far away is every pixel of a photograph?**

A camera with a focal length of $f$ pixels sees the point $(x, y, z)$ at $(fx/z,\ fy/z)$, measured
from the middle of the image. Multiply $x$, $y$ and $z$ by any number, and the pixel stays where it
is. So geometry alone cannot recover the **depth** $z$: a room and a doll's house give the same
photograph. Stereo and LiDAR settle the matter by measuring something more. With one image you have
to *know* something instead.

You do know things. Close one eye, and the room does not go flat. A chair is about $H = 0.9$ m tall,
so if it spans $h$ pixels it stands at $z = fH/h$. A level camera at a height $c$ sees the floor $v$
pixels below the horizon at $z = fc/v$. Furniture stands on that floor, walls are flat, and a thing
that hides another is nearer. A network can learn such cues from examples. The difficulty is that
they lie far apart: a patch of blank wall says nothing, and takes its depth from the line where the
wall meets the floor. Yet depth also jumps from one pixel to the next at the edge of a table. You
need the whole picture and its finest detail at once.

Run all cells first: in about two minutes you will have a submission. Then improve on it.
**You need:** the pinhole camera of lesson 2, and convolutional networks.
"""

# %% tags=["parameters"]
TEAM = "baseline"  # your team's name, which names your submission
PACK = None  # the organiser's folder; None makes a practice event
SCALE = "laptop"
DEVICE = "auto"

# %%
from itertools import pairwise

import torch
from torch import nn
from torch.nn.functional import interpolate

from course_lib import hackathon, notebook, training, viz
from course_lib.data import Samples
from course_lib.geometry.cameras import Camera
from course_lib.hackathon.tracks.depth import DepthEstimation, relative_error, repainted
from course_lib.layers import ConvBlock, fast_convolutions
from course_lib.scales import by_scale
from course_lib.starters import record_training, write_submission

notebook.enable_resuming()  # cache training, and resume it after an interrupt
pack = hackathon.pack_for("depth", PACK, SCALE)
print(pack, f"train: {pack.train}", f"test:  {pack.test}", sep="\n")

# %% [markdown]
r"""
## 1. The data

Each sample is a different room, through a different lens, from a different height and angle. It has
a colour image in `images`, and $f$ in `focals`. Training samples also have `depth`, in metres along
the camera's axis, not along the ray. A depth of 0, grey in the figure, means that nothing was
measured there: a doorway, or the sky above a wall.
"""


# %%
def with_gaps(depth):
    return depth.where(depth > 0, torch.nan)


first = pack.train[:4]
photos = {f"{i}: f = {focal:.0f}": first.images[i] for i, focal in enumerate(first.focals)}
depths = {f"{i}: metres": with_gaps(depth) for i, depth in enumerate(first.depth)}
viz.show(viz.images(photos | depths))

# %% [markdown]
r"""
## 2. The metric

The **absolute relative error**, or AbsRel, of an estimate $\hat z$ over an image's $n$ measured
pixels is

$$\frac1n \sum_i \frac{\lvert \hat z_i - z_i \rvert}{z_i},$$

and your score is its mean over the images. Lower is better. Saying 2.2 m for 2 m costs 0.1, and so
does 4.4 m for 4 m. Many papers first rescale each estimate to the truth's median. We do not: you
must find the size of the room as well as its shape.

## 3. The baseline

A small U-Net. On the way down, each level halves the image and sees twice as far. On the way up,
each is joined by the finer level that it came from, which remembers the edges. It is told
each pixel's row, and predicts $\log z$, so that equal steps are equal ratios. `repainted` mixes the
colours, or the network would learn the rooms by heart. `DepthEstimation` uses the metric as its
loss; subclass it to try another. Everything in this cell is yours to change.
"""


# %%
class DepthNet(nn.Module):
    def __init__(self, widths=(16, 24, 48, 64)):
        super().__init__()
        self.down = nn.ModuleList(ConvBlock(2, a, b, stride=2) for a, b in pairwise((4, *widths)))
        self.up = nn.ModuleList(ConvBlock(2, a + b, b) for a, b in pairwise(widths[::-1]))
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, images):  # (B, H, W, 3) from 0 to 255 -> (B, H, W) in metres
        rows = torch.linspace(-2, 2, images.shape[1], device=images.device)[:, None, None]
        x = torch.cat([images / 64 - 2, rows.expand_as(images[..., :1])], -1)
        x, levels = x.permute(0, 3, 1, 2), []
        with fast_convolutions(self):
            for down in self.down:
                levels.append(x := down(x))
            for up, finer in zip(self.up, levels[-2::-1], strict=True):
                x = up(torch.cat([interpolate(x, finer.shape[2:]), finer], 1))
        logs = interpolate(self.head(x.float()), images.shape[1:3], mode="bilinear")[:, 0]
        return (logs + 1).clamp(-4, 6).exp()  # the first guess is e, or 2.7 m


torch.manual_seed(0)
model = DepthNet()
task = DepthEstimation(model, repainted)
schedule = training.Schedule(by_scale(SCALE, 4, 12, 40), batch_size=8, learning_rate=0.01)
with record_training(pack, model, TEAM) as training_record:
    training.fit(task, pack.train, schedule, device=DEVICE, on_report=viz.LiveCurves(task.monitor))


def answer(batch):
    return Samples(depth=task.predict(batch))


# %% [markdown]
r"""
A score means little alone. Here are two guesses that never look at the image, and two **oracles**,
which peek at the truth to show what could be gained. All are scored on the tenth of the training
images that `fit` held back.
"""

# %%
taught, held_back = pack.train.split(schedule.validation_fraction)
truth = held_back.depth
predicted = hackathon.in_batches(answer, model, held_back).depth
scale = with_gaps(truth / predicted).flatten(1).nanmedian(1).values[:, None, None]
halved = interpolate(truth[:, None, ::2, ::2], truth.shape[1:])[:, 0]
estimates = {
    "one depth for everything": with_gaps(taught.depth).nanmedian().expand_as(truth),
    "each pixel's usual depth": with_gaps(taught.depth).nanmedian(0).values.expand_as(truth),
    "the baseline": predicted,
    "oracle: the baseline, at the true scale": scale * predicted,
    "oracle: the truth, at half size": halved,
}
scores = {name: pack.score(Samples(depth=depth), held_back) for name, depth in estimates.items()}
viz.table({name: {"AbsRel": score} for name, score in scores.items()})

# %% tags=["outcome"]
if SCALE == "laptop":
    constant, usual, baseline, rescaled, coarse = scores.values()
    assert coarse < rescaled < baseline < 0.9 * usual and usual < constant

# %% [markdown]
r"""
## 4. Where it fails

The baseline knows the rough slope of a room, and little about its furniture. Here are a middling
image and the worst. In the last column, red is too far and blue too near. One colour all over is a
mistake of scale, and a whole object in red has been painted on to whatever lies behind it.
"""

# %%
order = relative_error(predicted, truth).argsort()
middling, worst = order[len(order) // 2], order[-1]
pictures, limits = {}, {}
for name, row in (("middling", middling), ("worst", worst)):
    pictures[name] = held_back.images[row]
    for kind, depth in (("true", truth[row]), ("estimate", predicted[row])):
        pictures[f"{name}: {kind}"] = with_gaps(depth)
        limits[f"{name}: {kind}"] = 0, float(truth[row].max())
    pictures[f"{name}: error"] = predicted[row] / with_gaps(truth[row]) - 1
    limits[f"{name}: error"] = -0.5, 0.5
colours = {"middling: error": "RdBu_r", "worst: error": "RdBu_r"}
viz.show(viz.images(pictures, limits=limits, colorscale=colours))

# %% [markdown]
r"""
Depth images flatter. Push the middling one's pixels back along their rays and look from above:
straight edges bend, and separate objects melt into one sheet.
"""

# %%
height, width = truth.shape[1:]
focal = float(held_back.focals[middling])
level = Camera.looking_at((0, 0, 0), (1, 0, 0)).pose
camera = Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, level)
known = (truth[middling] > 0).numpy()
paint = held_back.images[middling].numpy()[known]
clouds = {
    name: viz.points(camera.back_project(depth[middling])[known], paint, size=2.5)
    for name, depth in (("true", truth), ("estimate", predicted))
}
viz.show(clouds, view=(180, 45))

# %% [markdown]
r"""
## 5. Submit

A submission is `depth`, an image from 0 to 1,000 m for each test sample. `write_submission` checks
it as the organiser will, and writes the file that you hand in. It prints a warning if the model's
training is unfinished or out of date.
"""

# %%
test_predictions = hackathon.in_batches(answer, model, pack.test)
write_submission(pack, test_predictions, model, training_record, TEAM)

# %% [markdown]
r"""
## 6. Ideas

| Try | Why it may help |
|---|---|
| Add each pixel's ray, $(u/f,\ v/f)$, as two more input channels | The baseline ignores `focals`, but both formulas at the top need $f$ |
| Add a level, attention, or a summary of the whole image | Scale is one decision for all the pixels |
| Climb back to full size, and add a loss on the differences between neighbours | The baseline answers at half size, and blur costs it little |
| Choose among bins of depth, or predict a plane at each pixel | At an edge there are two good answers, and their mean is a bad one. On a plane, $1/z$ is linear in $u$ and $v$ |
| Crop and zoom, and correct $f$ to match; or turn the camera, and warp both images | A thousand rooms are few for a larger network |
| Train for longer, and average with the mirror image's estimate | Has the validation curve stopped falling? |

Change one thing at a time, and write down what you expect before you run it. These rooms have no
texture or shadow, so do not expect your network to read a real photograph.

**Read:**

- Eigen, Puhrsch and Fergus, *Depth Map Prediction from a Single Image using a Multi-Scale Deep
  Network*, NeurIPS 2014. Start here.
- Fácil et al., *CAM-Convs: Camera-Aware Multi-Scale Convolutions for Single-View Depth*, CVPR 2019.
- van Dijk and de Croon, *How Do Neural Networks See Depth in Single Images?*, ICCV 2019.
- Bhat, Alhashim and Wonka, *AdaBins: Depth Estimation using Adaptive Bins*, CVPR 2021.
"""
