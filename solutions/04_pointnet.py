# %% [markdown]
r"""
# 4. PointNet

**How can a network read a list whose order means nothing?**

A cloud of 1,024 points can be written down in $1024! \approx 10^{2639}$ orders, and every one of
them is the same chair. We could round the points onto a 3D grid of voxels, at a cubic cost in memory.
PointNet takes the points as they are, and its answer to the question fits on one line.

By the end you will be able to

- explain why sorting, a plain MLP and a recurrent network all fail on sets;
- build networks that are invariant or equivariant to order *by construction*;
- write PointNet, its T-Net transform and its segmentation head;
- predict which damage to a cloud it survives, and say what it cannot see.

**Time:** about 90 minutes, of which the computer needs three to five. **You need:** lesson 0.
Set `DATA` to a folder such as ModelNet40's to classify real shapes. The numbers quoted in the text
are for the built-in shapes at laptop scale, and yours may differ by a few points.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "shapes"
DEVICE = "auto"
SEED = 0

# %%
import math

import numpy as np
import torch
from torch import nn

from course_lib import data, layers, models, ops, training, viz
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry import rotation
from course_lib.scales import by_scale

begin("04_pointnet")
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. Order is the problem

Our task is to name the class of a cloud. Each one has been centred, scaled to the unit sphere, and
left at whatever heading it came in.
"""

# %%
if not data.holds_objects(DATA):
    raise ValueError(f'DATA must be "shapes" or a directory of objects by class, not {DATA!r}.')
dataset = data.load(DATA, SCALE)
classes, test = dataset.classes, dataset.test
print(dataset)


def example(name):
    """The first test cloud of a class, or of the first class if this set has no such name."""
    return test.points[test.labels == (classes.index(name) if name in classes else 0)][0]


preferred = [name for name in ("chair", "lamp", "airplane", "table", "stairs") if name in classes]
featured = (preferred + [name for name in classes if name not in preferred])[:5]
viz.show({name: viz.points(example(name), size=1.7) for name in featured})

# %% [markdown]
r"""
There are three obvious things to try.

1. **Flatten** the $N \times 3$ matrix and feed it to an MLP. But then the first three weights
   belong to "the first point", which is a leg in one cloud and the backrest in the next.
2. **Sort** the points first, say by height. That removes the arbitrary order, but not smoothly:
   $(0, 0, 0.50)$ comes before $(1, 1, 0.51)$, and after a nudge of 0.02 the two change places, so
   that four inputs jump by a whole unit. No way of sorting points in space avoids such jumps.
3. **Read the points one by one** with a recurrent network, in a new order each time, and hope that
   it learns to ignore the order.

We give each of them 64 points a cloud and the same number of training steps. As in lesson 3,
`training.fit` is the usual loop of batches, cross-entropy and an optimiser. **Predict** their
ranking before you run the cell.
"""


# %%
def flat_mlp(*first):  # `layers.Head` is an MLP through the given widths
    return nn.Sequential(*first, nn.Flatten(), layers.Head(64 * 3, 256, 256, len(classes)))


class SortByHeight(nn.Module):
    def forward(self, points):
        return ops.gather(points, points[..., 2].argsort(dim=1))  # lesson 0's `pick_rows`


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.read = nn.LSTM(3, 64, batch_first=True)
        self.classify = layers.Head(64, 128, len(classes))

    def forward(self, points):
        return self.classify(self.read(points)[0][:, -1])  # the state after the last point


def trial(model):
    """Train briefly on 64 points a cloud; return the accuracy on the test split."""
    train, held_out = (
        data.Samples(points=s.points[:, :64], labels=s.labels) for s in (dataset.train, test)
    )
    shuffle = data.Augmentation(turn="any" if dataset.any_heading else "none")

    def augment(batch, generator):
        order = torch.randperm(64, generator=generator)
        return shuffle(batch.replace(points=batch.points[:, order]), generator)

    task = training.Classification(model, augment)
    schedule = training.Schedule(epochs=training.epochs_for(SCALE, 35_000, train), seed=SEED)
    training.fit(task, train, schedule, device=device, progress_bar=False)
    return training.evaluate(task, held_out)["accuracy"]


torch.manual_seed(SEED)  # the same initial weights each time that this cell runs
baseline_accuracy = {
    "MLP": trial(flat_mlp()),
    "MLP, sorted": trial(flat_mlp(SortByHeight())),
    "LSTM": trial(Recurrent()),
}
print(*(f"{name}: {value:.0%}" for name, value in baseline_accuracy.items()), sep="\n")

# %% [markdown]
r"""
Guessing would score 5%, so all three learn something, and sorting helps most: the heights of the
points, in order, already say a good deal about furniture. But the MLP and the LSTM spend their few
steps on discovering that order is noise, and no amount of training makes them ignore it *exactly*.
We will build a network that cannot do otherwise, and return to this contest with it.

## 2. Symmetric functions

A function is **symmetric**, or **invariant to permutation**, if reordering its inputs never changes
its value:

$$f(x_1, \dots, x_N) = f(x_{\pi(1)}, \dots, x_{\pi(N)}) \quad\text{for every permutation } \pi.$$

The sum and the maximum are symmetric. Applied to raw coordinates, though, they report only a
centroid or the corner of a bounding box. The trick is to **lift each element first**, with any
function $h$, and to process the pooled result with any function $\gamma$:

$$f(x_1, \dots, x_N) = \gamma\Big(\operatorname*{pool}_i\, h(x_i)\Big).$$

Whatever $h$ and $\gamma$ are, $f$ is symmetric, since the order is lost in the pooling. How much
else is lost? Take plain numbers, $h(x) = (x, x^2, x^3, \dots)$ and sum pooling. The results are the
**power sums** $s_m = \sum_i x_i^m$. For the set $\{1, 2, 3\}$ they are $s_1 = 6$ and $s_2 = 14$,
and from these two follow quantities that seem to need every *pair* of elements:

$$2\sum_{i<j} x_i x_j = s_1^2 - s_2 = 22, \qquad \sum_{i<j} (x_i - x_j)^2 = N s_2 - s_1^2 = 6.$$

Check the second by hand: $1 + 4 + 1$.

### Exercise 1: power sums

Each row of `x` is a set of numbers. Return $s_1, \dots, s_\text{degree}$ for each set.
"""


# %% tags=["exercise:power_sums"]
def power_sums(x, degree):
    """(B, N) -> (B, degree)"""
    ### BEGIN SOLUTION
    return torch.stack([(x**k).sum(dim=1) for k in range(1, degree + 1)], dim=1)
    ### END SOLUTION


# %% tags=["check:power_sums"]
check("power_sums")

# %% [markdown]
r"""
In fact $N$ power sums lose *nothing but the order*. Newton's identities turn them into the
polynomial whose roots are the elements, so we can get the set back:
"""

# %%
secret = torch.tensor([[3.0, -1.0, 4.0, 1.5]])
sums = use("power_sums")(secret, 4)[0].tolist()
coefficients = [1.0]
for k in range(1, 5):
    coefficients.append(-sum(coefficients[k - i] * sums[i - 1] for i in range(1, k + 1)) / k)
print("power sums:", sums, "  recovered set:", np.sort(np.roots(coefficients)).round(3))

# %% [markdown]
r"""
So every symmetric function of $N$ numbers is some $\gamma$ of their power sums. For points in space
we would need mixed powers such as $x^2 y z$ too, and many of them. It is better to *learn* the lift.

## 3. Deep Sets

Zaheer et al. (2017) write the same recipe as $\rho\big(\sum_i \phi(x_i)\big)$, with two MLPs. Their
theorem says that every symmetric function of sets from a *countable* universe has this form; for
real coordinates it holds for sets of a fixed size, and the sum must be at least as wide as the set
is large. Here is a task that no single element can solve: from 100 samples of a 2D Gaussian,
estimate its **correlation**. Nobody tells the network the formula. **Predict** whether it can match
the textbook's.
"""


# %%
def gaussian_sets(count):
    correlation = 1.9 * torch.rand(count, 1) - 0.95
    x, noise = torch.randn(2, count, 100)
    y = correlation * x + (1 - correlation**2).sqrt() * noise
    return data.Samples(points=torch.stack([x, y], dim=2), targets=correlation)


torch.manual_seed(SEED)
brief = training.Schedule(epochs=by_scale(SCALE, 1, 6, 20), seed=SEED)
set_count = by_scale(SCALE, 100, 3000, 20_000)
estimator = training.Regression(models.DeepSets(1, (32, 32), (32,), "mean", dropout=0, channels=2))
training.fit(estimator, gaussian_sets(set_count), brief, device=device, progress_bar=False)

unseen = gaussian_sets(300)
truth, learned = unseen.targets[:, 0], training.collect(estimator, unseen).predicted[:, 0]
textbook = torch.stack([torch.corrcoef(sample.T)[0, 1] for sample in unseen.points])
errors = [float((estimate - truth).abs().mean()) for estimate in (textbook, learned)]
viz.chart(
    [
        viz.dots(truth, textbook, f"textbook formula, mean error {errors[0]:.3f}", "grey", size=5),
        viz.dots(truth, learned, f"Deep Sets, mean error {errors[1]:.3f}", "blue", size=5),
    ],
    "One dot for each set of 100 samples",
    x="true correlation",
    y="estimate",
)

# %% [markdown]
r"""
The network does about as well as the statistician's formula.

Some tasks need one output *for each* element. Shuffling the input should then shuffle the output
in the same way, which is called **equivariance**. Applying one function to each element separately
is equivariant, but blind: no element knows its company. Deep Sets lets each element see the mean:

$$y_i = x_i W_\text{own} + \Big(\frac1N \sum_j x_j\Big) W_\text{others}.$$

Apart from a bias, *every* linear layer that is equivariant to permutation has this form. By hand:
with $W_\text{own} = 1$ and $W_\text{others} = -1$, the set $(1, 2, 6)$ becomes $(-2, -1, 3)$, each
element's departure from the mean.

### Exercise 2: the equivariant layer

Write the formula for a batch of sets. There is no bias and no activation.
"""


# %% tags=["exercise:equivariant_layer"]
def equivariant_layer(x, own, others):
    """x (B, N, C) and two weight matrices (C, D) -> (B, N, D)"""
    ### BEGIN SOLUTION
    return x @ own + x.mean(dim=1, keepdim=True) @ others
    ### END SOLUTION


# %% tags=["check:equivariant_layer"]
check("equivariant_layer")

# %% [markdown]
r"""
Your layer will now find the **outlier** in a set of twelve: eleven points form a cluster somewhere
in the plane, and one stands apart. The network gives each element a score, and a softmax over the
set picks one. **Predict** how often it is right if we hold $W_\text{others}$ at zero.
"""

# %%
layer = use("equivariant_layer")


def odd_one_out(count):
    points = 6 * torch.rand(count, 1, 2) - 3 + 0.1 * torch.randn(count, 12, 2)
    outlier = torch.randint(12, (count,))
    points[range(count), outlier] += 0.6 * nn.functional.normalize(torch.randn(count, 2), dim=1)
    return data.Samples(points=points, labels=outlier)


class Detective(nn.Module):
    def __init__(self, sees_others):
        super().__init__()
        self.own, self.others = (nn.Parameter(0.5 * torch.randn(2, 32)) for _ in range(2))
        self.sees_others, self.score = sees_others, nn.Linear(32, 1)

    def forward(self, x):
        hidden = layer(x, self.own, self.sees_others * self.others).relu()
        return self.score(hidden)[..., 0]  # (B, N)


def measure_outlier_accuracy(sees_others):
    torch.manual_seed(SEED)
    task = training.Classification(Detective(sees_others), label_smoothing=0)
    schedule = training.Schedule(epochs=brief.epochs, learning_rate=0.03, seed=SEED)
    training.fit(task, odd_one_out(set_count), schedule, device=device, progress_bar=False)
    return training.evaluate(task, odd_one_out(500))["accuracy"]


outlier_accuracy = {
    "each element alone": measure_outlier_accuracy(sees_others=0),
    "with the set's mean": measure_outlier_accuracy(sees_others=1),
}
for variant, accuracy in outlier_accuracy.items():
    print(f"{variant}: the outlier is found in {accuracy:.0%} of the sets")

# %% [markdown]
r"""
Alone, an element cannot know that it is odd, since the cluster may be anywhere. The best it can do
is to bet on lying far out in some direction, which works less than half the time. One mean, shared
by all, makes the task easy. The paper also runs the idea the other way, to *expand* a set: given a
few words on one theme, it scores which others would fit in.

## 4. Vanilla PointNet

PointNet (Qi et al., 2017) is the same recipe for points in space, with **the maximum** as its pool:

$$f(\{p_1, \dots, p_N\}) = \gamma\Big(\max_i\, h(p_i)\Big).$$

Here $h$ is an MLP that is *shared*: the same weights meet every point. The maximum is taken for
each of its $D$ features separately, and we call the resulting vector the **summary** of the cloud
(the paper's "global feature"). If three points have the features $(1, 0)$, $(4, 2)$ and $(0, 5)$,
the summary is $(4, 5)$, which is no single point's row. This bare form is called *vanilla*.

Nothing here fixes $N$, so one network reads clouds of any size, and a repeated point changes
nothing. A colour or a normal only lengthens the input of $h$. And $h$ may be as deep as we like,
provided that each of its layers treats every point alone.
"""

# %%
viz.flow(
    [
        "[N × 3]\npoints",
        "h: shared MLP\nequivariant",
        "[N × D]\nfeatures",
        "*max over N\ninvariant",
        "[D]\nsummary",
        "γ: MLP",
        "[classes]\nscores",
    ]
)

# %% [markdown]
r"""
### Exercise 3: PointNet

`h` and `gamma` are given as functions. Like `nn.Linear`, each acts on the last axis of a tensor of
any shape: `h` turns 3 numbers into $D$, and `gamma` turns $D$ into a score for each class.
"""


# %% tags=["exercise:pointnet"]
def pointnet(points, h, gamma):
    """(B, N, 3) -> (B, classes)"""
    ### BEGIN SOLUTION
    return gamma(h(points).amax(dim=1))
    ### END SOLUTION


# %% tags=["check:pointnet"]
check("pointnet")

# %% [markdown]
r"""
It now joins the contest of section 1, with the same 64 points and the same number of steps.
"""

# %%
forward = use("pointnet")


class SmallPointNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.h = layers.SharedMLP(3, 32, 64, 128)  # Linear, BatchNorm and ReLU, three times
        self.gamma = layers.Head(128, 128, len(classes))

    def forward(self, points):
        return forward(points, self.h, self.gamma)


torch.manual_seed(SEED)
small = SmallPointNet()
accuracy_of = baseline_accuracy | {"PointNet": trial(small)}
cloud = test.points[:1].to(device)
change = small(cloud) - small(cloud[:, torch.randperm(cloud.shape[1])])
print(f"Shuffling a cloud changes PointNet's scores by {change.abs().max().item():.1g}.")
viz.bars({"": accuracy_of}, "Test accuracy from 64 points", percent=True, height=300)

# %% [markdown]
r"""
Shuffling changes nothing, and it never did, not even before training. PointNet wins, although it
has fewer weights than the MLPs, because every point of every cloud trains the same $h$.

### Why a maximum is enough

It seems reckless to keep one number in $N$. Yet the paper proves that nothing essential need be
lost. Call two clouds close if every point of each has a point of the other nearby; the largest such
gap is their **Hausdorff distance**.

> **Theorem.** Let $f$ be a function of point sets in a bounded region, continuous in the Hausdorff
> distance. For every $\varepsilon > 0$ there are a width $D$ and continuous functions $h$ and
> $\gamma$ such that $\lvert f(S) - \gamma(\max_{p \in S} h(p)) \rvert < \varepsilon$ for all $S$.

The proof is a picture. Cut the region into $D$ cells, and let feature $j$ of $h$ be 1 for a point
in cell $j$ and 0 elsewhere (with a slightly blurred edge, to be continuous). The maximum then says
which cells are occupied. From that, $\gamma$ can rebuild the cloud to within half a cell's diagonal
and apply $f$ to the copy. The explorer runs exactly this $h$ and $\gamma$ through your `pointnet`.
"""

# %%
original = example("chair")


def rebuilt_from_summary(cells_a_side=8):
    ticks = (torch.arange(cells_a_side) + 0.5) * 2 / cells_a_side - 1
    centres = torch.cartesian_prod(ticks, ticks, ticks)

    def h(points):  # one feature a cell: is this the cell that the point lies in?
        cell = ops.knn(points.reshape(1, -1, 3), centres[None], 1)[1].view(points.shape[:-1])
        return torch.zeros(*cell.shape, len(centres)).scatter_(-1, cell[..., None], 1)

    copy = centres[forward(original[None], h, lambda summary: summary)[0] > 0]
    gaps = torch.cdist(original, copy)
    hausdorff = max(gaps.amin(0).max(), gaps.amin(1).max())
    both = {
        "the cloud": viz.points(original, size=2),
        "rebuilt": viz.points(copy, size=60 / cells_a_side),
    }
    return viz.scene(
        both, f"D = {len(centres):,} features, Hausdorff distance {hausdorff:.2f}", height=380
    )


viz.explore(rebuilt_from_summary, cells_a_side=[4, 6, 8, 12, 16, 24])

# %% [markdown]
r"""
So at worst PointNet can imitate a voxel grid. The theorem does not say that training will find
this $h$, and we hope it does not: halving the error takes eight times the features. A trained $h$
spends its few hundred features far more cleverly, as section 7 shows.

## 5. Alignment with T-Nets

Order is dealt with, but pose is not: turn a chair and every coordinate changes. PointNet's remedy
is a **T-Net**, a second, smaller PointNet that looks at the cloud and predicts a matrix $A$, which
is then applied to all the points. No one supplies the right matrix. The T-Net learns whichever
makes classification easier. A second T-Net does the same to the points' features.
"""

# %%
viz.flow(
    [
        "[N × 3]",
        "*T-Net\n3 × 3",
        "shared MLP\n64, 64",
        "*T-Net\n64 × 64",
        "shared MLP\n64, 128, 1024",
        "max",
        "MLP\n512, 256, classes",
    ]
)

# %% [markdown]
r"""
Those are the published widths; at laptop scale ours are about half as wide. A T-Net does not
output $A$ itself but its departure from the identity, $A = I + \Delta$, from a last layer that
starts at zero. Training thus begins with the points untouched, rather than scrambled.

### Exercise 4: apply a T-Net's output

`change` holds the $C^2$ entries of each cloud's $\Delta$, row by row. Return $x\,(I + \Delta)$, with
the points as rows. It must work for any $C$. Create $I$ with `torch.eye(C, device=x.device)`.
"""


# %% tags=["exercise:align"]
def align(x, change):
    """x (B, N, C) and change (B, C * C) -> (B, N, C)"""
    ### BEGIN SOLUTION
    clouds, _, width = x.shape
    return x @ (torch.eye(width, device=x.device) + change.reshape(clouds, width, width))
    ### END SOLUTION


# %% tags=["check:align"]
check("align")

# %% [markdown]
r"""
A $64 \times 64$ matrix has 4,096 free entries and could easily flatten the features, losing
information for good. An *orthogonal* matrix, one with $AA^\top = I$, only rotates or reflects. So
the loss gains 0.001 times

$$L_\text{reg} = \lVert I - AA^\top \rVert_F^2,$$

the sum of the squares of all entries of $I - AA^\top$. By hand: for $A = 2I$ in 3D the difference
is $-3I$, and the penalty is $3 \cdot 9 = 27$.

### Exercise 5: the orthogonality penalty

Return the mean of $L_\text{reg}$ over a batch of matrices, without the factor 0.001. `A.mT`
transposes each of them.
"""


# %% tags=["exercise:orthogonality_penalty"]
def orthogonality_penalty(A):
    """(B, C, C) -> a tensor that holds one number"""
    ### BEGIN SOLUTION
    identity = torch.eye(A.shape[-1], device=A.device)
    return (identity - A @ A.mT).square().sum(dim=(1, 2)).mean()
    ### END SOLUTION


# %% tags=["check:orthogonality_penalty"]
check("orthogonality_penalty")

# %% [markdown]
r"""
### Training the real thing

We now train PointNet without and with its T-Nets. Each step sees a random 384 of each cloud's
points, stretched and mirrored, and for the built-in shapes also turned about z. A tenth of the
training set is held back to choose the best epoch, and the test split is scored once, afterwards.

These longer runs use the library's PointNet. It computes the function that you wrote, as the first
line of output confirms, but several times faster, for a reason that section 7 will reveal.
"""

# %%
torch.manual_seed(SEED)
fast = models.PointNetClassifier(len(classes)).eval()
with torch.no_grad():
    yours = forward(test.points[:4], fast.encoder.per_point, fast.classify)
    print("Same scores as the library's:", torch.allclose(yours, fast(test.points[:4]), atol=1e-5))

epochs = training.epochs_for(SCALE, 65_000, dataset.train)  # enough to see 65,000 clouds
options = {"epochs": epochs, "device": device, "seed": SEED}
vanilla = training.train("pointnet-vanilla", dataset, SCALE, **options)
live = viz.LiveCurves(title="With T-Nets")
full = training.train("pointnet", dataset, SCALE, **options, on_report=live, progress_bar=False)
viz.table(
    {
        name: {
            "test accuracy": f"{run.metrics['test_accuracy']:.1%}",
            "parameters": f"{run.metrics['parameters']:,}",
            "seconds": round(run.metrics["train_seconds"]),
        }
        for name, run in (("vanilla", vanilla), ("with T-Nets", full))
    }
)

# %% [markdown]
r"""
Both score between 80% and 90%. The T-Nets add about 50% more weights and take more time, but in so
short a training they bring no clear gain. The accuracy may even be a few points lower, which is
about as much as another seed can change it. Even in the paper, after hours of training, they add
only two points: nearly all of PointNet's power is in the vanilla form.

What has the input T-Net learned? Below, one chair is shown at four headings, and under
each is what your `align` makes of it. **Predict:** will the lower four look alike?
"""


# %%
def turned(points, axis, degrees):
    return points @ points.new_tensor(rotation(axis, math.radians(degrees))).T


headings = [0, 45, 90, 180]
copies = torch.stack([turned(original, "z", degrees) for degrees in headings])
with torch.no_grad():
    matrices = full.model.encoder.input_transform(copies.to(device)).cpu()
aligned = use("align")(copies, (matrices - torch.eye(3)).flatten(1))
penalty = use("orthogonality_penalty")(matrices)
print(f"Penalty of these 3 × 3 matrices: {penalty:.2f}. A rotation would score 0.")
aligned = aligned / aligned.norm(dim=2).max()
cells = {f"{d}°": c for d, c in zip(headings, copies, strict=True)}
cells |= {f"{d}°, after the T-Net": c for d, c in zip(headings, aligned, strict=True)}
viz.show(
    {k: viz.points(c, original[:, 2], size=1.6) for k, c in cells.items()}, columns=4, height=520
)

# %% [markdown]
r"""
They do not. The T-Net distorts the chair a little, but the four copies still face four ways. Nothing in the
loss asks for a standard pose, and the input matrix is not even held to be a rotation. Keep the two
ideas apart: **pooling guarantees invariance to order; a T-Net guarantees nothing.**

## 6. What does it survive?

Real scans are sampled differently each time, have holes and stray points, and arrive tilted. We
damage the test clouds in each of these ways, without retraining. **Predict** which is worse for a
network built on a maximum: losing half of the points, or gaining 1% of stray ones?
"""

# %%
torch.manual_seed(SEED)
probe = test[torch.randperm(len(test))[:500]]
clouds, size = probe.points, probe.points.shape[1]


def with_strays(share):
    count = round(share * size)
    directions = nn.functional.normalize(torch.randn(len(clouds), count, 3), dim=2)
    return torch.cat(
        [clouds[:, count:], directions * torch.rand(len(clouds), count, 1) ** (1 / 3)], 1
    )


shuffled = clouds[:, torch.randperm(size)]
damaged = {
    "intact": clouds,
    "a random half": shuffled[:, : size // 2],
    "the other half": shuffled[:, size // 2 :],
    "an eighth": shuffled[:, : size // 8],
    "one side cut off": ops.gather(clouds, clouds[..., 0].argsort(dim=1)[:, : size * 3 // 4]),
    "1% strays": with_strays(0.01),
    "turned 90°": turned(clouds, "z", 90),
    "tilted 45°": turned(clouds, "x", 45),
}
survival = {
    name: {
        harm: training.evaluate(run.task, probe.replace(points=points))["accuracy"]
        for harm, points in damaged.items()
    }
    for name, run in (("vanilla", vanilla), ("with T-Nets", full))
}
viz.bars(survival, "Accuracy on damaged clouds", percent=True)

# %% [markdown]
r"""
- **Resampling and missing points** matter little. The two halves share no point, yet score about
  the same as the whole. (The paper loses 3.8 points when a random half is missing.)
- **Strays** are far worse: ten points in a thousand do more harm than losing five hundred. The
  paper's network withstands 20% of them, but only after it was trained with such points.
- **A turn about z** is harmless only because training showed the network every heading. (Real
  sets are trained at their own headings, and then a turn does harm.)
- **A tilt**, which it has never seen, is ruinous, with or without T-Nets.

### Question 1

Use the formula $\gamma(\max_i h(p_i))$ to explain why losing half of the points at random costs
less than gaining 1% of stray ones. How would you expect the two results to change if the pool were
a mean?
"""

# %% [markdown] tags=["written:missing_against_stray"]
r"""
Removing a point changes a feature only if that point held its maximum, and then a neighbour with
almost the same value takes over, since $h$ is continuous. A stray point lies where the shape has
nothing, so it can win many features outright and change them by a lot; one such point is enough.
A mean gives each point the weight $1/N$, so 1% of strays would move the summary only slightly. A
random half would leave the mean about the same too, though uneven density would now shift it.

**Rubric.** 1 point: a lost winner is replaced by a close runner-up, whereas a single stray can take
over a maximum. 1 point: a mean dilutes the strays.
"""

# %% [markdown]
r"""
## 7. Critical points and the upper-bound shape

Each of the $D$ features takes its maximum at one point. Those winners are the cloud's **critical
points**. There are at most $D$ of them, and deleting all the others leaves the summary *exactly* as
it was. In the example $(1, 0)$, $(4, 2)$, $(0, 5)$, rows 1 and 2 are critical and row 0 is not.

### Exercise 6: critical points

Given the features of one cloud, return the row numbers of its critical points, each once, in any
order. You may assume that there are no ties.
"""


# %% tags=["exercise:critical_points"]
def critical_points(features):
    """(N, D) -> a flat tensor of integers"""
    ### BEGIN SOLUTION
    return features.argmax(dim=0).unique()
    ### END SOLUTION


# %% tags=["check:critical_points"]
check("critical_points")

# %% [markdown]
r"""
We can also go the other way and ask which points could be *added* unnoticed. With the summary
$(4, 5)$, a new point with the features $(4, 1)$ changes nothing, but one with $(3, 6)$ does. All
the points of space that change nothing form the **upper-bound shape**.

### Exercise 7: the upper-bound shape

Each row of `candidates` holds the features of one new point. Return `True` for those that would
leave `summary` as it is.
"""


# %% tags=["exercise:changes_nothing"]
def changes_nothing(candidates, summary):
    """(M, D) and (D,) -> (M,) booleans"""
    ### BEGIN SOLUTION
    return (candidates <= summary).all(dim=1)
    ### END SOLUTION


# %% tags=["check:changes_nothing"]
check("changes_nothing")

# %% [markdown]
r"""
We try both on the trained vanilla network, with points scattered through the whole cube as the
candidates. **Predict** where on a chair the critical points lie.
"""

# %%
find_critical, is_unnoticed = use("critical_points"), use("changes_nothing")


@torch.no_grad()
def h(points):
    """The trained vanilla network's features for one cloud, `(N, D)`."""
    return vanilla.model.encoder.per_point(points[None].to(device))[0].cpu()


torch.manual_seed(SEED)
space = 2 * torch.rand(by_scale(SCALE, 5000, 60_000, 60_000), 3) - 1
space_features = h(space)


def bounds_of(cloud):
    features = h(cloud)
    return cloud[find_critical(features)], space[is_unnoticed(space_features, features.amax(0))]


def what_pointnet_sees(shape):
    cloud = example(shape)
    critical, extra = bounds_of(cloud)
    return viz.scene(
        {
            f"{len(cloud):,} points": viz.points(cloud, "blue", size=1.8),
            f"{len(critical)} critical": [
                viz.points(cloud, "grey", size=1),
                viz.points(critical, "red", size=3),
            ],
            "upper-bound shape": viz.points(torch.cat([cloud, extra]), size=2.5),
        },
        height=380,
    )


critical, extra = bounds_of(original)
summaries = [h(cloud).amax(0) for cloud in (original, critical, torch.cat([original, extra]))]
same_summary = all(torch.allclose(summaries[0], other, atol=1e-4) for other in summaries)
print("All three clouds have the same summary:", same_summary)
viz.explore(what_pointnet_sees, shape=featured)

# %% [markdown]
r"""
Under a third of the points decide everything. They trace the outline: corners, rims and the tips of
legs, a skeleton that the network chose for itself. The upper-bound shape is a swollen copy, with
narrow gaps filled in. **Every cloud that contains the critical points and lies within the upper
bound gets exactly the same scores.** That explains the robustness to missing points, and it should
also worry us: what if the class depended on one of those gaps?

This is also why the library's PointNet is fast. Only a winning point receives a gradient through
the maximum, so the $N \times D$ table of features never has to be stored: it is enough to note the
winners as the products are computed. `layers.PooledLinear` does that.

## 8. A label for every point

**Part segmentation** asks of each point whether it belongs to a leg, a seat or a back. The output
must be equivariant. A point's own features say where it is, but not in what: the same height is a
seat on one chair and a leg on a taller one. The summary knows the whole shape, but is the same for
all points. PointNet gives each point both, $64 + 1024 = 1088$ numbers at the published size.
"""

# %%
viz.flow(
    ["[N × 3]", "shared MLP", "[N × 64]\nown features", "shared MLP", "max", "[1024]\nsummary"],
    ["[N × 64, 1024]\nboth", "*join", "[N × 1088]", "shared MLP", "[N × parts]\nscores"],
)

# %% [markdown]
r"""
### Exercise 8: join local and global

Append its cloud's summary to each point's features. With the features $(1), (2), (3)$ and the
summary $(8, 9)$, the rows are $(1, 8, 9)$, $(2, 8, 9)$ and $(3, 8, 9)$.
"""


# %% tags=["exercise:join_features"]
def join_features(local, summary):
    """(B, N, C) and (B, D) -> (B, N, C + D)"""
    ### BEGIN SOLUTION
    repeated = summary[:, None].expand(-1, local.shape[1], -1)
    return torch.cat([local, repeated], dim=2)
    ### END SOLUTION


# %% tags=["check:join_features"]
check("join_features")

# %% [markdown]
r"""
We train this head on built-in chairs, whatever `DATA` is, once as you wrote it and once with the
summary blanked out. The score is the **intersection over union** (IoU): for each part, the points
that both truth and prediction give to it, divided by those that either does. We average it over
the parts of a shape, and then over the shapes. By hand: with 4 true points, 6 predicted and 3 in
common, a part scores $3/7$. **Predict** what goes wrong without the summary.
"""

# %%
shapes = data.load("shapes", SCALE)
chairs, test_chairs = (
    s[s.labels == shapes.classes.index("chair")] for s in (shapes.train, shapes.test)
)
join = use("join_features")


class Segmenter(nn.Module):
    def __init__(self, sees_summary):
        super().__init__()
        self.sees_summary = sees_summary
        self.local = layers.SharedMLP(3, 32, 64)
        self.pool = layers.PooledLinear(64, 128)  # one more shared layer, then the maximum
        self.label = layers.Head(64 + 128, 64, 64, len(shapes.parts))

    def forward(self, points, category):
        local = self.local(points)
        return self.label(join(local, self.sees_summary * self.pool(local)))


def train_segmenter(sees_summary):
    """Return the mean IoU on the test chairs, and the predicted part of each of their points."""
    torch.manual_seed(SEED)
    augment = data.Augmentation(192, turn="any")
    task = training.PartSegmentation(Segmenter(sees_summary), shapes.class_of_part, augment)
    epochs = training.epochs_for(SCALE, 6_000, chairs)
    schedule = training.Schedule(epochs=epochs, batch_size=12, learning_rate=0.01, seed=SEED)
    training.fit(task, chairs, schedule, device=device, progress_bar=False)
    records = training.collect(task, test_chairs)
    return task.scores(records)["instance_miou"], records.predicted


iou, labelled = {}, {"truth": test_chairs.parts}
for name, sees_summary in (("own features only", 0), ("with the summary", 1)):
    iou[name], labelled[name] = train_segmenter(sees_summary)
    print(f"{name}: mean IoU {iou[name]:.1%}")

viz.show(
    {
        f"chair {row + 1}: {name}": viz.points(
            test_chairs.points[row], labels=parts[row], names=shapes.parts, size=2.2
        )
        for row in (0, 1)
        for name, parts in labelled.items()
    },
    columns=3,
    height=560,
)

# %% [markdown]
r"""
Without the summary, the network can only paint fixed regions of space, and its boundaries cut
through the parts. With it, the boundaries move to fit each chair.

## 9. What PointNet cannot see

Finally, where do the classifier's mistakes fall? Rows are true classes and columns are answers.
"""

# %%
records = training.collect(full.task, test)
confusion = training.confusion_matrix(records.labels, records.predicted, len(classes))
viz.matrix(
    confusion, "PointNet with T-Nets on the test split", names=classes, x="answer", y="truth"
)

# %%
mistakes = (confusion + confusion.T).triu(diagonal=1)
counts, places = mistakes.flatten().topk(min(4, len(classes)))
pairs = [[classes[c] for c in divmod(place, len(classes))] for place in places.tolist()]
share = counts.sum() / mistakes.sum().clamp(min=1)
print(f"{share:.0%} of all mistakes are between", ", ".join(" and ".join(pair) for pair in pairs))
twins = {
    f"{pair[side]} ({n + 1})": example(pair[side])
    for side in (0, 1)
    for n, pair in enumerate(pairs)
}
viz.show({name: viz.points(cloud, size=1.8) for name, cloud in twins.items()}, columns=len(pairs))

# %% [markdown]
r"""
Almost all the mistakes fall within four pairs of *twins*, which share an outline and differ only
close up: slats or a solid wall, steps or a slope. Turn the figure and you will see the difference
in a moment. PointNet places each cloud in the right pair, and then often has to guess. (With real
data the worst pairs are others, and some of those confuse people too.)

### Question 2

You can tell a ramp from a staircase at a glance. Explain why that is hard for PointNet, although
the theorem of section 4 says that it is possible. Then propose a change to the network that would
make it easy, and show that your network still ignores the order of the points.
"""

# %% [markdown] tags=["written:local_detail"]
r"""
The two differ in how each point lies relative to its neighbours, but $h$ sees one point at a time,
in absolute coordinates. To notice steps it would need a feature for each small region in which a
step might or might not be, for every size and heading; the theorem allows that only with a huge
$D$, and nothing learned in one place carries over to another. Instead, gather each point's nearest
neighbours, subtract the point's position, and run a small shared PointNet on each such patch before
the global maximum. The set of neighbours does not depend on row order, and both poolings are
symmetric, so the whole is still invariant.

**Rubric.** 1 point: no interaction between neighbours before the pooling, so the theorem needs an
impractical width. 1 point: a workable local operation, with an argument for invariance.
"""

# %% [markdown]
r"""
## 10. Taking stock

The paper's figures are for the 40 classes of ModelNet40 and the 16 of ShapeNetPart, with 1,024 or
more points and hours on a GPU. Ours come from seconds of training, and by default from other
shapes, so only the order of the rows can be compared. Both agree that pooling beats the three
alternatives. They disagree about second place: given long training, the paper's LSTM overtakes
sorting. Note too that our first three rows saw only 64 points.
"""

# %%
comparison = {
    "MLP": (accuracy_of["MLP"], 24.2),
    "MLP, sorted": (accuracy_of["MLP, sorted"], 45.0),
    "LSTM": (accuracy_of["LSTM"], 78.5),
    "vanilla PointNet": (vanilla.metrics["test_accuracy"], 87.1),
    "PointNet with T-Nets": (full.metrics["test_accuracy"], 89.2),
    "part segmentation, mean IoU": (iou["with the summary"], 83.7),
}
viz.table({k: {"here": f"{a:.1%}", "paper": f"{b}%"} for k, (a, b) in comparison.items()})

# %% tags=["outcome"]
assert change.abs().max() < 1e-4
assert same_summary
if SCALE == "laptop":
    assert max(accuracy_of, key=accuracy_of.get) == "PointNet"
    assert errors[1] < 1.3 * errors[0]
    assert outlier_accuracy["each element alone"] < 0.55
    assert outlier_accuracy["with the set's mean"] > 0.95
    assert iou["with the summary"] > iou["own features only"] + 0.1
    assert min(run.metrics["test_accuracy"] for run in (vanilla, full)) > 0.8
if SCALE == "laptop" and DATA == "shapes":
    assert accuracy_of["MLP, sorted"] > max(accuracy_of["MLP"], accuracy_of["LSTM"])
    assert -0.05 < full.metrics["test_accuracy"] - vanilla.metrics["test_accuracy"] < 0.03
    assert full.metrics["test_accuracy"] < 0.9
    assert (aligned[0] - aligned[2]).norm(dim=1).mean() > 0.2
    for after in survival.values():
        assert abs(after["a random half"] - after["intact"]) < 0.05
        assert after["1% strays"] < after["a random half"] - 0.05
        assert abs(after["turned 90°"] - after["intact"]) < 0.04
        assert after["tilted 45°"] < 0.5
    assert 0.12 < len(critical) / len(original) < 0.3
    assert share > 0.85
    assert {frozenset(pair) for pair in pairs} == set(map(frozenset, data.shapes.TWINS))

# %% [markdown]
r"""
How did PointNet stand against other representations? Its paper gives this table for ModelNet40.
The classes differ in size, so the mean of their accuracies differs from the overall one: always
check which is quoted.

| Method | Input | Mean of the classes | Overall |
|---|---|---|---|
| spherical harmonics, made by hand | mesh | 68.2% | |
| light field descriptor, made by hand | 10 pictures | 75.5% | |
| VoxNet (lesson 3) | 12 turned grids | 83.0% | 85.9% |
| subvolume supervision (lesson 3) | 20 turned grids | 86.0% | 89.2% |
| multi-view CNN (lesson 12) | 80 pictures | 90.1% | |
| PointNet | one cloud | 86.2% | 89.2% |

It equalled the best voxel network in a single pass, with a fraction of the work. Pictures stayed ahead.

**What to remember.** A shared function, a symmetric pool and a head make a network that ignores
order by construction. Joining the summary back to each point makes it equivariant instead. With a
maximum, a few critical points decide everything.

**Its limits.** Invariance to order is exact; invariance to pose and to sampling is only learned,
and only as far as the training data goes. Its features are tied to absolute coordinates, so what
it learns in one place is no use in another. And no point ever meets its neighbours. The next three
lessons are three ways of introducing them: PointNet++, KPConv and DGCNN.

To go further, `course3d train pointnet --data FOLDER --minutes 5 --out runs/pointnet` trains this
network from a terminal, and `pointnet-parts` segments all the built-in classes.

**Papers**

- Qi, Su, Mo and Guibas. *PointNet: Deep Learning on Point Sets for 3D Classification and
  Segmentation.* CVPR 2017.
- Zaheer, Kottur, Ravanbakhsh, Póczos, Salakhutdinov and Smola. *Deep Sets.* NeurIPS 2017.
- Wagstaff, Fuchs, Engelcke, Posner and Osborne. *On the Limitations of Representing Functions on
  Sets.* ICML 2019: why the sum must be as wide as the set is large.
- Jaderberg, Simonyan, Zisserman and Kavukcuoglu. *Spatial Transformer Networks.* NeurIPS 2015: the
  origin of the T-Net, which has nothing to do with attention.
"""

# %%
progress()
