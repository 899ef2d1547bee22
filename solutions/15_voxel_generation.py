# %% [markdown]
r"""
# 15. Completing and generating voxel shapes

**What is on the side of the chair that the scanner never saw?**

You would answer without walking round it: the rest of its legs, and a flat underside. You know what
chairs are like. In lesson 3 a grid went into a network and a label came out. Here a *shape* comes
out, and we take the evidence away step by step, from a partial scan to no input at all, until the
network has only its knowledge of shapes to go on. Then we give it back one photograph.

By the end you will be able to

- turn a depth image into full, empty and unknown cells, and train a network to fill in the last;
- write the two losses of a generative adversarial network (GAN), and recognise its collapse;
- test whether generated shapes are varied and new;
- move about in a generator's space of codes, and enter it from a photograph.

**Time:** about 90 minutes, of which the computer needs two to four. **You need:** lesson 3.
Each network is first trained *live*, for seconds; then we load *shipped* weights, trained on the
same built-in data for some minutes. Set `DATA` to a folder of meshes, such as ModelNet10's, to
complete real shapes; generation stays built in. The text quotes figures for the built-in set at
laptop scale.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "voxels"
DEVICE = "auto"
SEED = 0

# %%
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional as F

from course_lib import data, training, viz
from course_lib.data import voxel_shapes
from course_lib.data.scanned_meshes import scan_meshes
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry import raycasting, voxels
from course_lib.notebook import cached
from course_lib.scales import by_scale
from course_lib.training.overlaps import paired_ious, set_scores

begin("15_voxel_generation")
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. What a scan knows

Our shapes are airplanes, chairs, sofas and tables. Each faces +x and is scaled to fit a grid of 32
cells a side, in which it is solid. Each has also been scanned once, by a perfect depth camera in a
random direction.

Follow one ray of that camera. The cell where it stops is **full**. The cells that it crossed on the
way are **empty**, or it would have stopped sooner. Of the cells beyond, it says nothing: they are
**unknown**. A plain occupancy grid gives the last two kinds the same 0, and so throws away the
most useful thing that a scan has to tell: where the rest of the shape *cannot* be.
"""

# %%
shapes = data.load("voxels", SCALE)
scanned = scan_meshes(DATA, SCALE) or shapes
print(f"Completion uses {scanned.name}: {len(scanned.train):,} + {len(scanned.test):,} shapes.")


def cubes(grid, color="sky"):
    """A boolean grid as something that a scene can draw."""
    return viz.mesh(voxels.voxel_mesh(grid), color)


chair = voxels.to_unit_cube(data.make_shape("chair", seed=3))
caster = raycasting.RayCaster(chair)
whole = torch.from_numpy(voxels.voxelise_mesh(chair, 32, solid=True))
scan = voxel_shapes.scan(caster, bearing=0, elevation=30)
viz.show(
    {
        "the shape": cubes(whole),
        "full": cubes(scan == 1, "blue"),
        "unknown": cubes(scan == -1, "grey"),
    },
    "A chair scanned from the front, and seen from the side",
    view=(65, 15),
)

# %% [markdown]
r"""
The unknown cells are the shape's shadow, with the camera as the lamp. By hand: a pixel measures a
depth of 2, and we allow a margin of 0.25 for the size of a cell. Cells at depths 1, 1.9, 2.1 and 3
along its ray are empty, full, full and unknown.

### Exercise 1: what a ray reveals

`depths` holds each cell's depth, and `measured` what its pixel saw, which is infinity if the ray
met nothing. Return 1 where the two are within `margin`, 0 for a cell further in front, and $-1$ for
one further behind.
"""


# %% tags=["exercise:cell_states"]
def cell_states(depths, measured, margin):
    """Two tensors of one shape -> a tensor of that shape, holding 1, 0 and -1"""
    ### BEGIN SOLUTION
    states = torch.where(depths < measured, 0, -1)
    return torch.where((depths - measured).abs() <= margin, 1, states)
    ### END SOLUTION


# %% tags=["check:cell_states"]
check("cell_states")

# %%
camera = voxel_shapes.camera_at(bearing=0, elevation=30)
depth_image = np.nan_to_num(raycasting.render(caster, camera).depth, nan=np.inf)
pixels, cell_depths = camera.project(voxels.cell_centres(32)[:, 16])  # the middle slice
column, row = np.moveaxis(pixels.round().astype(int).clip(0, camera.width - 1), -1, 0)
states = use("cell_states")(
    torch.tensor(cell_depths), torch.tensor(depth_image[row, column]), 1 / 32
)

paint = torch.tensor([[0.7, 0.7, 0.7], [0.95, 0.97, 1], [0, 0.45, 0.7]])
slices = {"the shape": whole[:, 16], "by your rule": states, "the library's scan": scan[:, 16]}
viz.images(
    {name: paint[cells.long().T.flip(0) + 1] for name, cells in slices.items()},
    "Down the middle, with the camera at the upper right: full is blue, unknown is grey",
)

# %% [markdown]
r"""
The library is a little more cautious. A ray through a cell's centre can slip past a thin leg that
cuts the cell's corner, so it calls a cell empty only if the neighbouring pixels agree.

## 2. Two answers to beat

We score a completed shape $A$ against the true shape $B$ by their **intersection over union**,

$$\text{IoU} = \frac{|A \cap B|}{|A| + |B| - |A \cap B|}.$$

The share of correct cells would flatter everyone, since some 94% of a grid is air. For the rows of
cells $(1, 1, 1, 0)$ and $(0, 1, 1, 1)$ the IoU is $2 / 4$. Notice how harsh it is on thin things: a
leg two cells wide, misplaced by one, scores a third. Notice too that $|A \cap B|$ is a dot product,
so that one matrix product compares every shape of one set with every shape of another.

### Exercise 2: the overlap of every pair

Entry `[i, j]` is the IoU of `a[i]` and `b[j]`. Let two empty grids score 0. We will compare
hundreds of grids with thousands, so use a matrix product, and do not broadcast the grids
themselves.
"""


# %% tags=["exercise:iou_table"]
def iou_table(a, b):
    """Booleans (N, X, Y, Z) and (M, X, Y, Z) -> (N, M)"""
    ### BEGIN SOLUTION
    a, b = a.flatten(1).float(), b.flatten(1).float()
    shared = a @ b.T
    return shared / (a.sum(dim=1)[:, None] + b.sum(dim=1) - shared).clamp(min=1)
    ### END SOLUTION


# %% tags=["check:iou_table"]
check("iou_table")

# %% [markdown]
r"""
Before we train anything, we should know what can be had for nothing. The laziest answer is to
**copy** the scan's full cells. A better one is to **retrieve** the training shape that fits the
scan best. That is a serious rival, for a network that had merely memorised its training set would
be doing just this. To be fair to it, we measure the fit in the known cells only. Against the scan
$(1, 1, 0, ?, ?)$, the shape $(1, 1, 0, 1, 1)$ fits perfectly, and $(1, 1, 1, 0, 0)$ scores $2/3$.

### Exercise 3: retrieval

`scans` holds the states of exercise 1. For each scan return the row of `shapes` with the highest
IoU, with all cells that are unknown in that scan left out of both the intersection and the union.
Do not broadcast the grids: two matrix products will do.
"""


# %% tags=["exercise:retrieve"]
def retrieve(scans, shapes):
    """States (N, X, Y, Z) and booleans (M, X, Y, Z) -> (N,) integers"""
    ### BEGIN SOLUTION
    full, empty = (scans == 1).flatten(1).float(), (scans == 0).flatten(1).float()
    columns = shapes.flatten(1).float().T
    union = full.sum(dim=1, keepdim=True) + empty @ columns
    return (full @ columns / union.clamp(min=1)).argmax(dim=1)
    ### END SOLUTION


# %% tags=["check:retrieve"]
check("retrieve")

# %%
best_fit = use("retrieve")


@cached
def retrieve_indices(scans):
    return best_fit(scans, scanned.train.voxels)


def simple_guesses(scans):
    found = scanned.train.voxels[retrieve_indices(scans)]
    return {
        "copy the scan": scans == 1,
        "retrieve": found,
        "retrieve, then correct": torch.where(scans == -1, found, scans == 1),
    }


def mean_ious(guesses, truth):
    return {name: float(paired_ious(guess, truth).mean()) for name, guess in guesses.items()}


test = scanned.test
baseline_guesses = simple_guesses(test.scans)
baseline_ious = mean_ious(baseline_guesses, test.voxels)
viz.table({name: {"IoU": iou} for name, iou in baseline_ious.items()})

# %% [markdown]
r"""
A scan holds under a third of its shape. The best of 1,600 training shapes does more than twice as
well, and better still once we overwrite it with what the scan shows. That is the figure to beat.

## 3. The encoder-predictor network

The **3D-EPN** of Dai, Qi and Nießner (2017) reads two channels, for us "is it full?" and "is it
unknown?". Strided convolutions shrink the grid to a single vector, in which any part of the scan
can inform any other: a leg here implies a leg there. Transposed convolutions grow it back, and end
in one logit for each cell. As in lesson 3's U-Net, **skip connections** hand each level of the
encoder to the same level of the predictor.
"""

# %%
viz.flow(
    ["[32³ × 2]\nscan", "conv", "[16³ × 16]", "conv", "[8³ × 32]", "conv", "[4³ × 32]", "conv", "[32]"],
    ["[32]", "*MLP", "up", "[4³ × 32]\n+ skip", "up", "[8³ × 32]\n+ skip", "up", "[16³ × 16]\n+ skip", "up", "[32³]\nlogits"],
)  # fmt: skip

# %% [markdown]
r"""
The known cells need no prediction, so we keep them as they are, and the loss ignores them. An
unknown cell is filled if the network gives it a probability above one half. With $U$ the unknown
cells, $y_c$ the truth and $p_c$ the sigmoid of the logit, the loss is the binary cross-entropy

$$L = -\frac{1}{|U|} \sum_{c \in U} \big[\,y_c \log p_c + (1 - y_c) \log (1 - p_c)\,\big].$$

By hand: of three cells one is known, one is full and was given $p = 0.5$, and one is empty and was
given $p = 0.1$. The loss is $(0.693 + 0.105) / 2 = 0.40$, whatever was said about the first. (The
paper masks its loss in the same way, but predicts each cell's distance to the surface.)

### Exercise 4: a loss on the unknown cells

`voxels` is the truth. Take one mean over all the unknown cells of the batch; there is at least one.
`F.binary_cross_entropy_with_logits` applies the sigmoid for you, and wants floats as targets.
"""


# %% tags=["exercise:unknown_cell_loss"]
def unknown_cell_loss(logits, voxels, scans):
    """Logits, true booleans and states, all (B, X, Y, Z) -> a tensor that holds one number"""
    ### BEGIN SOLUTION
    losses = F.binary_cross_entropy_with_logits(logits, voxels.float(), reduction="none")
    unknown = scans == -1
    return (losses * unknown).sum() / unknown.sum()
    ### END SOLUTION


# %% tags=["check:unknown_cell_loss"]
check("unknown_cell_loss")

# %% [markdown]
r"""
Your loss now trains two networks for two epochs, one with the skips and one without.
**Predict** where each will land among the three simple answers.
"""


# %%
def train_briefly(task, samples, recipe, shapes_seen):
    """With the recipe's settings, but only until it has seen about this many shapes."""
    epochs = training.epochs_for(SCALE, shapes_seen, samples, paper=50)
    schedule = replace(recipe.at(SCALE).schedule, epochs=epochs, seed=SEED)
    training.fit(task, samples, schedule, device=device, progress_bar=False)
    return task


def train_epn(skips):
    torch.manual_seed(SEED)
    network = epn_recipe.network(**epn_recipe.at(SCALE).options, skips=skips)
    task = training.Completion(network, criterion=criterion)
    return train_briefly(task, scanned.train, epn_recipe, 3200)


epn_recipe, criterion = training.recipe_named("epn"), use("unknown_cell_loss")
epn = training.load_shipped("epn")[0].requires_grad_(False)
epn_tasks = {
    "live, no skips": train_epn(skips=False),
    "live EPN": train_epn(skips=True),
    "shipped EPN": training.Completion(epn),
}
epn_guesses = {name: training.collect(task, test).predicted for name, task in epn_tasks.items()}
guesses = baseline_guesses | epn_guesses
completion = baseline_ious | mean_ious(epn_guesses, test.voxels)
viz.bars({"": completion}, "Completing shapes that were not trained on", y="mean IoU", height=320)


# %%
def coloured(guess, truth):
    """What is right in blue, and what should not be there in red."""
    return [cubes(guess & truth), cubes(guess & ~truth, "red")]


shown = {"scan": "copy the scan", "retrieved": "retrieve", "shipped EPN": "shipped EPN"}
cells = {}
for i in (1, 2, 3):
    for caption, name in shown.items():
        iou = paired_ious(guesses[name][[i]], test.voxels[[i]]).item()
        cells[f"{i}. {caption}, {iou:.2f}"] = coloured(guesses[name][i], test.voxels[i])
    cells[f"{i}. truth"] = cubes(test.voxels[i], "grey")
viz.show(cells, "Three test shapes, with the IoU. Red cells are not in the truth", columns=4)

# %% [markdown]
r"""
Seconds of training are enough to beat plain retrieval, and to draw about level with the corrected
kind. The shipped network, after 15 epochs, is well ahead of both. A retrieved shape is clean but is
some *other* chair, with its seat and legs in other places; the network builds on the one in front
of it. Without skips it does worse, because everything about the scan must then pass through 32
numbers.

What if the shape is of a kind that was never in the training set? **Predict** which suffers more on
benches, lamps and stools: the network, or retrieval.
"""


# %%
@cached
def score_unseen_class(kind):
    seeds = range(100 * SEED, 100 * SEED + by_scale(SCALE, 2, 16, 100))
    unseen = data.Samples.join([voxel_shapes.observe(data.make_shape(kind, s), s) for s in seeds])
    answers = simple_guesses(unseen.scans) | {"shipped EPN": epn.complete(unseen.scans)}
    return mean_ious(answers, unseen.voxels)


on_strangers = {kind: score_unseen_class(kind) for kind in ("bench", "lamp", "stool")}
viz.table(on_strangers, corner="mean IoU")

# %% [markdown]
r"""
Retrieval has nothing suitable to offer. The network loses too, but stays ahead, because much of
what it learned is local and holds for any object: a surface has some thickness, and a leg that
enters a shadow carries on.

In the explorer, move the camera round a shape and see where the guesses go wrong. You can add a
second scan from the opposite side. Since the states run unknown, empty, full as $-1$, 0, 1, two
scans are fused by taking their maximum.
"""


# %%
def complete_from(shape="chair", bearing=180, scans=1):
    mesh = voxels.to_unit_cube(data.make_shape(shape, seed=3))
    truth = torch.from_numpy(voxels.voxelise_mesh(mesh, 32, solid=True))[None]
    sides = [
        voxel_shapes.scan(raycasting.RayCaster(mesh), bearing + 180 * k, 25) for k in range(scans)
    ]
    fused = torch.stack(sides).amax(dim=0, keepdim=True)
    guess = epn.complete(fused)
    panels = {
        "scanned": cubes(fused[0] == 1, "blue"),
        "completed": coloured(guess[0], truth[0]),
        "truth": cubes(truth[0], "grey"),
    }
    return viz.scene(panels, f"Shipped EPN: IoU {paired_ious(guess, truth).item():.2f}", height=340)


bearings = by_scale(SCALE, [0, 180], [0, 90, 180], range(0, 360, 30))
viz.explore(complete_from, shape=["chair", "lamp"], bearing=bearings, scans=[1, 2])

# %% [markdown]
r"""
### Question 1

Suppose that a table's far leg is hidden, and that in the training tables with just this scan it
stands equally often in each of four separate places. What probability minimises the loss in those
cells, and what does the completed table look like? Would a larger network or more data help? Give
your reason.
"""

# %% [markdown] tags=["written:averaged_leg"]
r"""
Cross-entropy is least when $p_c$ is the cell's true frequency, so each of the four places gets 1/4.
All fall below the threshold of 1/2, and the table has no leg there at all, although every training
table had one. A larger network or more data would only approach this optimum more closely. The
fault is in the loss, which judges each cell alone and so cannot ask for "exactly one of these". We
need a loss that looks at the whole shape, and a random input with which to choose one of the four.

**Rubric.** 1 point: the optimum is 1/4, so the leg vanishes. 1 point: neither helps, because the
loss treats the cells separately.
"""

# %% [markdown]
r"""
## 4. A loss that is learned

Now take the scan away. A **generator** $G$ is the predictor half of the network above, fed with a
**code** $z$ of random numbers. We would like every code to give a plausible shape. But no training
shape is *the* right answer to a given $z$, so there is nothing to compare with, cell by cell.

A **generative adversarial network** (Goodfellow et al., 2014) trains a second network to be the
loss. This **discriminator** $D$ is a voxel classifier like those of lesson 3, with two classes,
real and fake. The generator learns through it: the gradient of $D$'s verdict tells each cell which
way to change in order to look more real. The **3D-GAN** (Wu et al., 2016) plays this game on
voxels. The paper trains one for each class. To save time we train one for all four, so our code is
the class, as four flags, followed by 12 normal random numbers, and $D$ is told the class too.
"""

# %%
viz.flow(
    ["[4 + 12]\ncode z", "*generator G\n4³, 8³, 16³", "[32³]\nfake shape"],
    ["[32³]\nreal or fake shape", "*discriminator D\n16³, 8³, 4³", "[1]\nlogit: is it real?"],
)

# %% [markdown]
r"""
With $D$ read as a probability, and means taken over the batch, the players take turns to minimise

$$L_D = -\log D(x) - \log\big(1 - D(G(z))\big), \qquad L_G = -\log D(G(z)).$$

By hand: if $D$ gives a real shape 0.9 and a fake 0.2, then $L_D = 0.105 + 0.223$ and $L_G = 1.61$.
If the fakes were perfect, $D$ could only answer 0.5, and $L_D$ would be $2 \log 2 = 1.39$.

Why does $G$ not simply maximise $L_D$, by minimising $\log(1 - D)$? With respect to $D$'s logit,
that has the slope $-D$, which is nearly zero just when the fakes are at their worst. The slope of
$-\log D$ is $D - 1$, which is then at its steepest.

### Exercise 5: the two losses

You are given $D$'s *logits*, before the sigmoid, for $N$ real and $M$ fake shapes. Return
$L_D$ and $L_G$. They must stay finite for logits of ±200: use `F.logsigmoid`, and the fact that
$1 - \operatorname{sigmoid}(t) = \operatorname{sigmoid}(-t)$.
"""


# %% tags=["exercise:gan_losses"]
def gan_losses(real, fake):
    """(N,) and (M,) -> the discriminator's loss and the generator's, one number each"""
    ### BEGIN SOLUTION
    for_discriminator = -F.logsigmoid(real).mean() - F.logsigmoid(-fake).mean()
    return for_discriminator, -F.logsigmoid(fake).mean()
    ### END SOLUTION


# %% tags=["check:gan_losses"]
check("gan_losses")

# %% [markdown]
r"""
Here is the whole game, with your losses. There are two optimisers, one for each player's weights,
and `descend` takes a step with one of them. We play some 200 rounds. **Predict** what the first
samples will look like: blurred chairs, noise, or something else?
"""

# %%
losses, gan_recipe = use("gan_losses"), training.recipe_named("3d-gan")


class PlainGame(training.VoxelGeneration):
    def step(self, batch, descend):
        G, D, labels = self.model.generator, self.model.discriminator, batch.labels
        fakes = G(self.model.codes(labels)).sigmoid()  # not thresholded: we need the gradient
        unused = torch.zeros(1, device=fakes.device)
        descend(lambda: losses(D(batch.voxels, labels), D(fakes.detach(), labels))[0], 1)
        return descend(lambda: losses(unused, D(fakes, labels))[1], 0)


def new_gan():
    torch.manual_seed(SEED)
    return gan_recipe.network(len(shapes.classes), **gan_recipe.at(SCALE).options)


def picture(grid, size=150):
    if not grid.any():
        return np.ones((size, size, 3))
    lens = voxel_shapes.camera_at(35, 22, size, fov=32)
    view = raycasting.render(voxels.voxel_mesh(grid), lens, (0.4, 0.75, 1), light=(0.6, -0.5, 0.9))
    return np.where(view.faces[..., None] < 0, 1, view.colors)


@cached
def render_row(grids):
    return np.hstack([picture(grid) for grid in grids])


def gallery(rows, title=""):
    """A row of pictures for each named batch of grids."""
    return viz.images({name: render_row(grids) for name, grids in rows.items()}, title, columns=1)


def generate_samples(model):
    """One sample for each test shape, and of its class."""
    return training.collect(training.VoxelGeneration(model), shapes.test).samples


labels, real = shapes.test.labels, shapes.test.voxels
is_chair = labels == shapes.classes.index("chair")
plain = train_briefly(PlainGame(new_gan()), shapes.train, gan_recipe, 3200)
game_samples = generate_samples(plain.model)
gallery({"real chairs": real[is_chair][:7], "live samples": game_samples[is_chair][:7]})

# %% [markdown]
r"""
These are not chairs. Worse, they are all much the *same* non-chair. This is **mode collapse**:
$D$ judges one shape at a time, so $G$ does best by sending every code to whichever shape fools it
most at the moment. The discriminator also has the easier job, and once it is always right its
advice is poor. The paper trains for far longer, and pauses $D$ whenever it is over 80% accurate.

## 5. Judging a generator

The losses will not tell us how good a generator is, since each is measured against an opponent who
keeps changing. Instead we draw as many samples as there are test shapes, and compare the two sets.

- **Fidelity** is the mean IoU of a sample with its *nearest* real shape, the one with the highest
  IoU.
- **Variety** is 1 less the mean IoU between two samples of one class.
- **Coverage** is the share of the real shapes that are the nearest of at least one sample
  (Achlioptas et al., 2018). If two samples both pick the first of five shapes, it is $1/5$.

### Exercise 6: coverage

`ious` has a row for each sample and a column for each real shape. There are no ties.
"""


# %% tags=["exercise:coverage"]
def coverage(ious):
    """(samples, real shapes) -> one number"""
    ### BEGIN SOLUTION
    reached = ious.argmax(dim=1).unique()
    return len(reached) / ious.shape[1]
    ### END SOLUTION


# %% tags=["check:coverage"]
check("coverage")

# %% [markdown]
r"""
A score means little until we know what a perfect generator would get, and we have one: more real
shapes, from the training split. We also enter a cheat, which always answers with the *average*
shape of the class. **Predict** the perfect generator's coverage, and the cheat's fidelity.
"""

# %%
table_of, covered = use("iou_table"), use("coverage")


@cached
def judged(grids):
    scores = set_scores(grids, real, labels) | {"coverage": float(covered(table_of(grids, real)))}
    return {k: round(scores[k], 2) for k in ("fidelity", "variety", "coverage", "discrepancy")}


train = shapes.train
averages = torch.stack([train.voxels[train.labels == c].float().mean(0) > 0.4 for c in range(4)])
reference_scores = {
    "other real shapes": judged(train.voxels[: len(real)]),
    "the class's average": judged(averages[labels]),
    "live, game only": judged(game_samples),
}
viz.table(reference_scores)

# %% [markdown]
r"""
Even real shapes cover little more than half, because by chance some are picked twice and others
not at all. And the cheat, with four shapes in all, gets three quarters of their fidelity. So
fidelity must never be read alone. The last column joins the two concerns. Over pairs from one
class, the **discrepancy** is the mean IoU of two samples, plus that of two real shapes, less twice
that of one of each. It is 0, give or take chance, when both sets come from the same source. The
training loop uses it, on held-back training shapes, to choose which epoch's weights to keep.

## 6. An encoder steadies the game

Nothing in the game obliges $G$ to make *every* kind of chair. The paper's **3D-VAE-GAN** adds
that obligation. An **encoder** $E$, a 2D network, looks at a photograph of a training shape and
proposes a code, from which $G$ must rebuild that very shape. Now a forgotten chair has a cost.
Our $E$ also names the class, which sets the code's four flags.
"""

# %%
viz.flow(
    ["[64 × 64]\nphotograph", "*encoder E", "[class, μ, σ]", "draw", "[z]", "generator G", "[32³]\nrebuilt shape"]
)  # fmt: skip

# %% [markdown]
r"""
Left alone, $E$ could put its codes anywhere, and a random $z$ would land in a gap that $G$ has
never visited. So, as in any **variational autoencoder** (VAE), $E$ gives each random entry of the
code a mean $\mu$ and a standard deviation $\sigma$. We draw $\mu + \sigma\varepsilon$, with
$\varepsilon$ a standard normal number, which lets gradients reach both. And we charge $E$ the
**Kullback–Leibler divergence** from the distribution that we shall sample from later:

$$L_\text{KL} = \tfrac12 \sum_k \big(\mu_k^2 + \sigma_k^2 - 1 - \log \sigma_k^2\big), \qquad
L = L_G + \alpha_1 L_\text{KL} + \alpha_2 L_\text{rebuild}.$$

Here $L_\text{rebuild}$ compares the rebuilt grid with the true one, cell by cell, and the $\alpha$
are fixed weights. The divergence is in *nats*, of which 5.5 make a byte.

By hand: $\mu = 0$, $\sigma = 1$ is free, and tells $G$ nothing. The precise message $\mu = 1$,
$\sigma = 0.1$ costs $(1 + 0.01 - 1 + 4.61) / 2 = 2.3$. The encoder pays only for what is worth it.

### Exercise 7: a draw, and its price

The encoder outputs $\log \sigma^2$, so that any value is valid. `normal` holds the $\varepsilon$.
Return the draws, and $L_\text{KL}$ for each row.
"""


# %% tags=["exercise:draw_noise"]
def draw_noise(mean, log_variance, normal):
    """Three times (B, C) -> (B, C) and (B,)"""
    ### BEGIN SOLUTION
    variance = log_variance.exp()
    price = 0.5 * (mean**2 + variance - 1 - log_variance).sum(dim=1)
    return mean + variance.sqrt() * normal, price
    ### END SOLUTION


# %% tags=["check:draw_noise"]
check("draw_noise")

# %% [markdown]
r"""
Do we still need the discriminator? We train the autoencoder live without it, and then load the
shipped network, which had both, for 130 epochs. It also had help that the paper's did not: the
rebuilding loss is cross-entropy plus lesson 3's Dice loss; $D$ judges rebuilt shapes as well as
random ones, on half of the steps; $D$ pays a penalty for steep gradients, known as R1; and $G$
begins with two linear layers. Such measures are the price of a GAN in twenty minutes of CPU.
"""

# %%
autoencoder = training.VoxelGeneration(new_gan(), contested=0)
autoencoder_samples = generate_samples(train_briefly(autoencoder, train, gan_recipe, 4800).model)
gan = training.load_shipped("3d-gan")[0].requires_grad_(False)
shipped_samples = generate_samples(gan)
generator_scores = reference_scores | {
    "live, rebuilding only": judged(autoencoder_samples),
    "shipped, both": judged(shipped_samples),
}
viz.table(generator_scores)

torch.manual_seed(SEED)
fresh = {name: gan(gan.codes(torch.full((7,), c))) for c, name in enumerate(shapes.classes)}
gallery(
    {"live, rebuilding only: chairs": autoencoder_samples[is_chair][:7]}
    | {f"shipped: {name}s": grids for name, grids in fresh.items()},
    "Samples from random codes, not picked or cleaned",
)

# %% [markdown]
r"""
The briefly trained autoencoder makes a backrest and a seat, but where it is unsure it leaves things
out, like the table leg of question 1. Its fidelity is about that of real shapes, since a bland
shape is close to everything, but it covers few of them. A discriminator objects to a chair without
legs. Most shipped samples can be named at a glance and differ in build, and their variety is close
to that of real shapes. (Its longer training deserves part of the credit.) They still cover a little
less, and you will find broken legs and stray cells. Chairs and tables fare worst, since a thin seat
or top can be at many heights, and a code between two of them may give both, or neither.

### Are they copies?

A generator that replayed its training set would pass every test so far. So we put the nearest
training shape under each sample. A picture is not enough, though: among 400 sofas there is always
a similar one. The fair question is whether samples lie closer to the training set than *unseen
real shapes* do.
"""


# %%
@cached
def find_nearest_training_shapes(grids):
    """Return each grid's highest IoU with a training shape, and the index of that shape."""
    ious = table_of(grids, train.voxels)
    return ious.amax(dim=1), ious.argmax(dim=1)


closeness, nearest = find_nearest_training_shapes(shipped_samples)
real_closeness, _ = find_nearest_training_shapes(real)
viz.show(
    {f"sample {i}": cubes(shipped_samples[i]) for i in range(1, 6)}
    | {f"nearest to {i}: {closeness[i]:.2f}": cubes(train.voxels[nearest[i]], "grey") for i in range(1, 6)},
    columns=5,
)  # fmt: skip

# %%
share = torch.linspace(0, 1, len(shipped_samples))
viz.chart(
    [
        viz.curve(values.sort().values, share, f"{name}, mean {values.mean():.2f}", color)
        for name, values, color in (
            ("shipped samples", closeness, "blue"),
            ("unseen real shapes", real_closeness, "orange"),
        )
    ],
    "Copies would pile up at the right edge",
    x="IoU with the nearest training shape",
    y="share at or below",
    x_range=(0, 1),
    percent=True,
)

# %% [markdown]
r"""
The samples are no closer to the training set than new real shapes are, so they are not plain
copies. Some are far from it for a poor reason, of course: they are faulty.

### Question 2

A cheat replays training shapes, each moved by one cell along every axis. Would the test above catch
it, and why? Propose a stricter test, and say how you would keep its comparison with unseen real
shapes fair.
"""

# %% [markdown] tags=["written:shifted_copies"]
r"""
No. Legs and tops are a cell or two thick, so the move destroys much of their overlap with the
original, and the copies look even less like the training set than new shapes do (a mean nearest IoU
of 0.57, against 0.74). To mend the test, take the best IoU over small shifts too: the copies then
score about 1. Unseen real shapes must get the same search, since more tries raise anyone's best
score.

**Rubric.** 1 point: no, because IoU is harsh on thin parts that are slightly misplaced. 1 point:
align the shapes or search over shifts, for the unseen real shapes as well.
"""

# %% [markdown]
r"""
## 7. The space of codes

A generator that has understood something should also make sense *between* its samples. Blending two
grids cell by cell only fades one shape into the other. Here we blend their codes,
$z = (1 - t)\,z_0 + t\,z_1$, and let the shipped $G$ draw each step. The ends are the codes that $E$
gives to two photographs.
"""


# %%
@cached
def codes_of(photos):
    scores, mean, _ = gan.encoder(photos)
    return gan.codes(scores.argmax(dim=1), mean)


codes, t = codes_of(train.photos[:, 0]), torch.linspace(0, 1, 7)[:, None]
volume = train.voxels.flatten(1).sum(dim=1)
chairs, sofas = (torch.where(train.labels == shapes.classes.index(n))[0] for n in ("chair", "sofa"))
slim, stout = chairs[volume[chairs].argsort()[[len(chairs) // 10, -1 - len(chairs) // 10]]]
gallery(
    {
        "a slim chair to a stout one": gan(torch.lerp(codes[slim], codes[stout], t)),
        "a chair to a sofa": gan(torch.lerp(codes[stout], codes[sofas[0]], t)),
    }
)

# %% [markdown]
r"""
Within a class, the steps are chairs in their own right, whose parts move and grow. Between classes
the middle steps are ragged, for the generator was never given flags that are half raised.

Directions can have a meaning too. The 3D-GAN paper takes a chair with arms, subtracts one without,
and adds the difference to a third. A single pair differs in many ways, so we use two groups, in
whose means the other differences cancel:

$$z' = z + a\,\big(\bar z_\text{with} - \bar z_\text{without}\big).$$

By hand: if the codes $(2, 5)$ and $(4, -5)$ have a trait, and $(0, 1)$ and $(0, -1)$ lack it, its
direction is $(3, 0)$.

### Exercise 8: arithmetic with shapes

`has_trait` says which of the `examples` are in the first group. Move every code by `amount`, the
$a$ of the formula.
"""


# %% tags=["exercise:add_trait"]
def add_trait(codes, examples, has_trait, amount):
    """(B, C), (N, C), booleans (N,) and a number -> (B, C)"""
    ### BEGIN SOLUTION
    direction = examples[has_trait].mean(dim=0) - examples[~has_trait].mean(dim=0)
    return codes + amount * direction
    ### END SOLUTION


# %% tags=["check:add_trait"]
check("add_trait")


# %%
@cached
def find_chairs_with_arms(seeds):
    arm_label = data.shapes.PARTS.index("chair arm")
    return torch.tensor([arm_label in data.make_shape("chair", s).face_labels for s in seeds])


moved, examples = use("add_trait"), chairs[:200]
widths = train.voxels[examples].any(dim=3).any(dim=1).sum(dim=1)
traits = {
    "arms": find_chairs_with_arms(train.seeds[examples].tolist()),
    "width": widths > widths.float().mean(),
}
starts = codes[examples[~traits["arms"]][:3]]  # the first three chairs without arms


def edit(trait="arms", amount=1.0):
    edited = gan(moved(starts, codes[examples], traits[trait], amount))
    panels = {f"chair {i + 1}": cubes(grid, "grey") for i, grid in enumerate(gan(starts))}
    panels |= {f"{i + 1}, edited": cubes(grid) for i, grid in enumerate(edited)}
    return viz.scene(panels, columns=3, height=460)


viz.explore(edit, trait=list(traits), amount=[-1.0, 1.0, 1.5])

# %% [markdown]
r"""
No part label was used in training, yet there is a direction that adds arms, and one that widens a
chair. They are neither sure nor pure. Other things that go with the trait in the codes, such as the
kind of legs, may change as well.

## 8. A shape from one photograph

The encoder was brought in to steady the game, but $G(E(\text{photo}))$ is useful in itself: it is
**single-view reconstruction**. These photographs are of test shapes, which neither network has
seen. We rebuild each from the mean code, and from one of your draws. **Predict** how the IoU will
compare with the EPN's, which had a depth image to go on.
"""


# %%
@cached
def find_similar_photos(photos):
    """Return, for each photograph, the index of the training shape with the most similar one."""
    training_photos = train.photos.flatten(0, 1)
    distances = torch.cdist(photos.flatten(1).float(), training_photos.flatten(1).float())
    return distances.argmin(dim=1) // voxel_shapes.PHOTOS


torch.manual_seed(SEED)
photos = shapes.test.photos[:, 0]
scores, mean, log_variance = gan.encoder(photos)
noise, price = use("draw_noise")(mean, log_variance, torch.randn_like(mean))
rebuilt = training.collect(training.VoxelGeneration(gan), shapes.test).iou
photo_iou = {"shipped 3D-VAE-GAN": float(rebuilt.mean())}
photo_iou |= mean_ious(
    {
        "the shape of the most similar training photo": train.voxels[find_similar_photos(photos)],
        "the class's average": averages[labels],
    },
    real,
)
viz.table({name: {"mean IoU": iou} for name, iou in photo_iou.items()})
print(
    f"A photograph's code costs {price.mean():.0f} nats, or {price.mean() / np.log(256):.1f} bytes."
)

strips = {
    "the mean code": gan.reconstruct(photos[:7]),
    "a draw": gan(gan.codes(scores[:7].argmax(dim=1), noise[:7])),
    "truth": real[:7],
}
viz.images(
    {"photographs": torch.cat(list(photos[:7]), dim=1)[..., None].expand(-1, -1, 3) / 255}
    | {name: render_row(grids) for name, grids in strips.items()},
    columns=1,
)

# %% [markdown]
r"""
The network beats looking up the most similar training photograph, but falls well short of the EPN.
A photograph gives no depths and no known cells, and there are no skips: all that $G$ learns about
the shape is its class and a message of a few bytes, which is what the divergence counts. So it
gives you *a* chair of the right kind and proportions, rather than *this* chair.

## 9. Taking stock

Neither paper reports IoU, and their shapes are ShapeNet's, so no score can be compared directly.
The 3D-EPN is scored by the error of its distance field. The 3D-GAN is judged by eye, by
reconstructions from real photographs, and by its discriminator, whose features classify ModelNet40
with 83.3% accuracy although it was trained without labels. What we can compare is the size.
"""


# %%
def weights(network):
    return f"{sum(p.numel() for p in network.parameters()) / 1e6:.1f} million"


with torch.device("meta"):  # count the weights without making them
    published_epn, published_gan = epn_recipe.network(), gan_recipe.network(num_classes=1)
viz.table(
    {
        "EPN: weights": {"here": weights(epn), "published": weights(published_epn)},
        "EPN: a cell holds": {"here": "occupancy", "published": "a distance"},
        "generator: weights": {
            "here": weights(gan.generator),
            "published": weights(published_gan.generator),
        },
        "generator: grid": {"here": "32³", "published": "64³"},
        "generator: random numbers": {"here": gan.noise_size, "published": 200},
    }
)

# %% tags=["outcome"]
assert set(states.unique().tolist()) == {-1, 0, 1}
if SCALE == "laptop":
    perfect, cheat, shipped = (
        generator_scores[name]
        for name in ("other real shapes", "the class's average", "shipped, both")
    )
    assert 0.5 < perfect["coverage"] < 0.65 and abs(perfect["discrepancy"]) <= 0.01
    assert 0.7 < cheat["fidelity"] / perfect["fidelity"] < 0.8 and cheat["variety"] == 0
    assert generator_scores["live, game only"]["coverage"] < 0.15
    assert generator_scores["live, rebuilding only"]["fidelity"] > perfect["fidelity"] - 0.05
    assert shipped["coverage"] > 0.7 * perfect["coverage"]
    assert shipped["variety"] > 0.85 * perfect["variety"]
    assert shipped["discrepancy"] < generator_scores["live, rebuilding only"]["discrepancy"] / 2
    assert closeness.mean() < real_closeness.mean() + 0.03
    assert max(photo_iou, key=photo_iou.get) == "shipped 3D-VAE-GAN"
if SCALE == "laptop" and scanned is shapes:
    assert completion["retrieve"] > 2 * completion["copy the scan"]
    assert completion["live EPN"] > completion["retrieve"]
    assert abs(completion["live EPN"] - completion["retrieve, then correct"]) < 0.03
    assert completion["shipped EPN"] > completion["retrieve, then correct"] + 0.05
    assert completion["live EPN"] > completion["live, no skips"]
    assert completion["shipped EPN"] > photo_iou["shipped 3D-VAE-GAN"] + 0.1
    for ious in on_strangers.values():
        assert max(ious, key=ious.get) == "shipped EPN"

# %% [markdown]
r"""
**What to remember.** Empty and unknown are different, and a network should be told which is which.
A loss on single cells gives the average of the plausible answers, which is good when the evidence
is strong and legless when it is weak. A discriminator judges whole shapes, but does not by itself
demand all of them. And every score for a generator needs real shapes beside it as a yardstick.

**Its limits.** Our shapes are aligned and simple, our scans exact, and our photographs grey on
white; real ones are none of these. Doubling the resolution costs eight times as much, which is why
the 3D-EPN paper adds its fine detail afterwards, with patches from a database. Lesson 10 generates
points instead of cells. Later work predicts a continuous distance at any point of space, and has
largely replaced the adversarial game with diffusion.

To go further, `course3d train epn --out runs/epn` and
`course3d train 3d-gan --epochs 130 --out runs/gan` repeat the shipped runs.

**Papers**

- Dai, Qi and Nießner. *Shape Completion using 3D-Encoder-Predictor CNNs and Shape Synthesis.* CVPR
  2017.
- Wu, Zhang, Xue, Freeman and Tenenbaum. *Learning a Probabilistic Latent Space of Object Shapes via
  3D Generative-Adversarial Modeling.* NeurIPS 2016.
- Goodfellow et al. *Generative Adversarial Nets.* NeurIPS 2014.
- Larsen, Sønderby, Larochelle and Winther. *Autoencoding beyond Pixels using a Learned Similarity
  Metric.* ICML 2016: the VAE-GAN.
- Mescheder, Geiger and Nowozin. *Which Training Methods for GANs do actually Converge?* ICML 2018:
  R1.
- Achlioptas, Diamanti, Mitliagkas and Guibas. *Learning Representations and Generative Models for
  3D Point Clouds.* ICML 2018: coverage.
"""

# %%
progress()
