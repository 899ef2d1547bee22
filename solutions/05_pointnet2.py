# %% [markdown]
r"""
# 5. PointNet++

**How can a network see detail in a cloud that has no grid?**

PointNet looks at each point alone and then at all of them at once, with nothing in between, and so
it cannot tell a fence from a screen. An image network has the in-between: it finds edges in small
windows, then parts in larger windows of edges. PointNet++ does the same for points, and the thing
that it slides over the cloud is PointNet itself.

By the end you will be able to

- choose well-spread centres, gather their neighbours, and describe each patch in local coordinates;
- stack such levels, and say how far each one sees;
- predict what uneven density does to a local network, and train one to withstand it;
- carry features back to every point, to label the parts of a chair and the furniture of a room.

**Time:** about two hours, of which the computer needs three to five minutes. **You need:** lesson 4.
Set `DATA` to a folder of real shapes or labelled rooms to use it wherever it has the labels. The
numbers in the text are for the built-in data at laptop scale; another `SEED` moves them a little.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "shapes"
DEVICE = "auto"
SEED = 0

# %%
import numpy as np
import torch
from torch import nn

from course_lib import data, layers, models, ops, training, viz
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.notebook import cached
from course_lib.scales import by_scale

begin("05_pointnet2")
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. Where to look

A convolution must settle three things: where to put its windows, what lies in each, and how to sum
it up. On a grid the first two come free. PointNet++ needs a step for each, and calls the three
together **set abstraction**. It turns a cloud into a smaller cloud with richer features.
"""

# %%
viz.flow(
    [
        "[N × (3 + C)]\npoints",
        "*sample\nM centres",
        "*group\nk each",
        "[M × k × (3 + C)]\npatches",
        "*PointNet\non each patch",
        "[M × (3 + D)]\ncentres",
    ]
)

# %% [markdown]
r"""
The centres should leave no part of the shape out. We can measure that by the **covering radius**,
the distance from the worst-served point to its nearest centre:

$$\rho = \max_{i}\ \min_{j}\ \lVert p_i - c_j \rVert.$$

Balls of radius $\rho$ around the centres hold every point, and no smaller ones do. Take the eleven
points $0, 1, \dots, 10$ on a line. The centres $0, 1, 2$ give $\rho = 8$, while $0, 5, 10$ give 2.

### Exercise 1: the covering radius

Return $\rho$ for each cloud. `torch.cdist(a, b)` gives all distances between two batches of points.
"""


# %% tags=["exercise:covering_radius"]
def covering_radius(points, centres):
    """(B, N, 3) and (B, M, 3) -> (B,)"""
    ### BEGIN SOLUTION
    return torch.cdist(points, centres).amin(dim=2).amax(dim=1)
    ### END SOLUTION


# %% tags=["check:covering_radius"]
check("covering_radius")

# %% [markdown]
r"""
The measure suggests a method: make the worst-served point the next centre, and repeat. This is
**farthest point sampling** (FPS). On our line, starting from 0, it picks 10. Each point's gap to
its *nearest* pick is then $0, 1, 2, 3, 4, 5, 4, 3, 2, 1, 0$, so the third pick is 5. Finding the
best possible centres is NP-hard, but this greedy rule is never worse than twice the best $\rho$
(Gonzalez, 1985).

### Exercise 2: farthest point sampling

Start from row 0 of each cloud, and return the rows in the order picked. Loop over the picks but
not over the points: if you remember each point's gap, a new pick costs only $N$ distances. You may
assume that no two points coincide.
"""


# %% tags=["exercise:farthest_points"]
def farthest_points(points, count):
    """(B, N, 3) -> (B, count) row numbers"""
    ### BEGIN SOLUTION
    picks = [torch.zeros(len(points), dtype=torch.long, device=points.device)]
    gaps = torch.full_like(points[..., 0], torch.inf)
    for _ in range(count - 1):
        latest = points[torch.arange(len(points)), picks[-1]]
        gaps = torch.minimum(gaps, (points - latest[:, None]).norm(dim=2))
        picks.append(gaps.argmax(dim=1))
    return torch.stack(picks, dim=1)
    ### END SOLUTION


# %% tags=["check:farthest_points"]
check("farthest_points")

# %% [markdown]
r"""
The cheap alternative is to pick at random. **Predict** how many random centres it takes to cover a
shape as well as 64 farthest ones. The explorer colours each point by its gap.
"""

# %%
sample, cover = use("farthest_points"), use("covering_radius")
shapes = data.load("shapes", SCALE)


def only(samples, classes, names):
    return samples[torch.isin(samples.labels, torch.tensor([classes.index(n) for n in names]))]


chair = only(shapes.test, shapes.classes, ["chair"]).points[:1]
clouds = torch.cat([chair, shapes.test.points[:41]])
torch.manual_seed(SEED)
orders = {
    "random": ops.gather(clouds, torch.rand(clouds.shape[:2]).argsort(dim=1)[:, :256]),
    "farthest": ops.gather(clouds, sample(clouds, 256)),  # any first M of these are FPS too
}


def coverage(centres=64):
    cells = {}
    for name, order in orders.items():
        picked = order[:1, :centres]
        gaps = ops.knn(chair, picked, 1)[0].flatten()
        cells[f"{name}: ρ = {cover(chair, picked).item():.2f}"] = [
            viz.points(chair[0], gaps, name="gap", limits=(0, 0.3), size=2.2),
            viz.points(picked[0], "red", size=4),
        ]
    return viz.scene(cells, height=380)


counts = [8, 16, 32, 64, 128, 256]
rho = {k: {m: cover(clouds, v[:, :m]).mean().item() for m in counts} for k, v in orders.items()}
viz.table({k: {m: f"{r:.2f}" for m, r in v.items()} for k, v in rho.items()}, "mean ρ, by centres")
viz.explore(coverage, centres=counts)

# %% tags=["outcome"]
assert rho["random"][128] > 1.1 * rho["farthest"][64]
assert abs(rho["random"][256] / rho["farthest"][64] - 1) < 0.2

# %% [markdown]
r"""
It takes about four times as many. Random picks clump in some places and miss others, and they
follow the cloud's density, whereas FPS follows its shape. The price is $N \times M$ distances, in a
loop that must run in order, and an appetite for stray points, which are the farthest of all.

Your version depends on which point comes first, as the published one does, so a network built on
it is not exactly invariant to order. `ops.farthest_point_sample` starts from the point farthest
from the centroid, which mends that.

## 2. What is near

There are two natural neighbourhoods. The **$k$ nearest** points have a fixed number and a varying
reach. A **ball** has a fixed reach $r$ and a varying number of points. Tensors need a fixed shape,
so a ball gets $k$ slots and a **mask** that says which of them count.

By hand: a centre at 0 has points at $0, -0.1, 0.3, 0.6$ and $2$. Its four nearest include 0.6. A
ball with $r = 0.5$ and $k = 4$ has the same four slots, and the mask (yes, yes, yes, no).

### Exercise 3: ball query

For each centre, find the points at a distance of at most `radius`. If there are more than $k$, keep
the nearest $k$. Return their rows, in any order, and a mask that is `True` for them. A masked slot
may hold any valid row. Assume $k \le N$, and do without `ops.knn`.
"""


# %% tags=["exercise:ball_query"]
def ball_query(centres, points, radius, k):
    """(B, M, 3) and (B, N, 3) -> indices (B, M, k) and mask (B, M, k)"""
    ### BEGIN SOLUTION
    distances, indices = torch.cdist(centres, points).topk(k, dim=2, largest=False)
    return indices, distances <= radius
    ### END SOLUTION


# %% tags=["check:ball_query"]
check("ball_query")

# %% [markdown]
r"""
On an evenly sampled shape the two hardly differ. But a scanner puts many points on what is close
and few on what is far. We imitate that by drawing 400 of the chair's points, with a strong
preference for high ones. **Predict** what becomes of each kind of neighbourhood at the feet.
"""

# %%
query = use("ball_query")


def uneven(clouds, count, axis):
    """`count` points of each cloud, drawn 30 times as eagerly at one end of `axis` as at the other."""
    along = clouds[..., axis] - clouds[..., axis].amin(dim=1, keepdim=True)
    return ops.gather(clouds, torch.multinomial(30 ** (along / along.amax(1, keepdim=True)), count))


torch.manual_seed(SEED)
scanned = uneven(chair, 400, axis=2)
by_height = scanned[:, scanned[0, :, 2].argsort()]
probes = by_height[:, [0, -20]]  # one centre on a foot, and one on the backrest


def neighbourhoods(radius=0.2, k=24):
    reach, nearest = ops.knn(probes, scanned, k)
    indices, mask = query(probes, scanned, radius, scanned.shape[1])
    (far, near), (few, many) = reach[0, :, -1].tolist(), mask[0].sum(dim=1).tolist()
    members = {
        f"{k} nearest: reach {near:.2f} above, {far:.2f} below": nearest.flatten(),
        f"ball: {many} points above, {few} below": indices[mask],
    }
    rest = [viz.points(scanned[0], "grey", size=1.6), viz.points(probes[0], "red", size=6)]
    cells = {
        name: [*rest, viz.points(scanned[0, r], "blue", size=3.5)] for name, r in members.items()
    }
    return viz.scene(cells, height=380)


viz.explore(neighbourhoods, radius=[0.1, 0.2, 0.4], k=[8, 24, 64])

# %% tags=["outcome"]
reach = ops.knn(probes, scanned, 24)[0][0, :, -1]
crowd = query(probes, scanned, 0.2, 400)[1][0].sum(dim=1)
assert reach[0] > 2 * reach[1] and crowd[1] > 3 * crowd[0]

# %% [markdown]
r"""
Where points are scarce, the $k$ nearest reach out until they find enough, and a pattern learned at
one size is applied at another. The ball keeps its size and goes hungry instead. PointNet++ chooses
balls, so that a feature means the same thing everywhere; on evenly sampled shapes its authors found
little between the two (90.7% against 90.3%). Note that a ball with more points than slots keeps
only its nearest $k$ here, and so shrinks. The original code keeps the first $k$ by row number.

## 3. A PointNet for every patch

Each ball is a little cloud, and we know what to do with those. The one new idea is to give its
points **local coordinates**, as offsets from the centre $c_i$:

$$f'_i = \max_{j \,:\, \lVert p_j - c_i \rVert \le r} h\Big(\frac{p_j - c_i}{r},\ f_j\Big).$$

The same MLP $h$ serves every ball, and the balls may overlap. Shift the cloud and no offset
changes, so a slat looks the same wherever it stands and need be learned only once. Dividing by $r$
is a later refinement (Qian et al., 2022), which keeps the inputs of $h$ between $-1$ and $1$ for
balls of any size. The $f_j$ are whatever features the points already have.

By hand: with the centre $(2, 1, 0)$ and $r = 0.5$, a neighbour at $(2.25, 1, -0.1)$ with the
feature 8 becomes the row $(0.5, 0, -0.2, 8)$.

### Exercise 4: patches in local coordinates

Build that row for every slot of every ball, masked or not. The offset comes first. `ops.gather(rows, indices)`
is lesson 0's `pick_rows`, and turns `(B, N, C)` and `(B, M, k)` into `(B, M, k, C)`.
"""


# %% tags=["exercise:local_patches"]
def local_patches(features, points, centres, indices, radius):
    """(B, N, C), (B, N, 3), (B, M, 3) and (B, M, k) -> (B, M, k, 3 + C)"""
    ### BEGIN SOLUTION
    offsets = ops.gather(points, indices) - centres[:, :, None]
    return torch.cat([offsets / radius, ops.gather(features, indices)], dim=3)
    ### END SOLUTION


# %% tags=["check:local_patches"]
check("local_patches")

# %% [markdown]
r"""
### Exercise 5: the maximum over a ball

After $h$, take each feature's maximum over the slots that count. The rows $(1, -4)$, $(3, -2)$ and
$(9, 9)$ with the mask (yes, yes, no) give $(3, -2)$. A ball with no point at all gives zeros.
"""


# %% tags=["exercise:masked_max"]
def masked_max(values, mask):
    """(B, M, k, D) and (B, M, k) -> (B, M, D)"""
    ### BEGIN SOLUTION
    best = values.masked_fill(~mask[..., None], -torch.inf).amax(dim=2)
    return torch.where(mask.any(dim=2, keepdim=True), best, 0)
    ### END SOLUTION


# %% tags=["check:masked_max"]
check("masked_max")

# %% [markdown]
r"""
Your four pieces make a whole level. We try it on the twins that defeated PointNet, with a single
question: has this shape fine structure (basket, crate, fence, stairs) or is it smooth (bucket, box,
screen, ramp)? The network describes 24 patches and takes the maximum over them. It is never told
where they lie. A second copy differs in one respect: it does not subtract the centres, so it knows
exactly where every point is. **Predict** which does better.
"""

# %%
patches_of, pool = use("local_patches"), use("masked_max")


def describe(centres, points, features, h, radius, k, local=True):
    indices, mask = query(centres, points, radius, k)
    origins = centres if local else torch.zeros_like(centres)
    return pool(h(patches_of(features, points, origins, indices, radius)), mask)


class OneLevel(nn.Module):
    def __init__(self, local):
        super().__init__()
        self.local, self.h = local, layers.SharedMLP(3 + 1, 16, 32)
        self.patch, self.classify = layers.SharedMLP(32, 64), layers.Head(64, 2)

    def forward(self, points):
        centres = ops.gather(points, sample(points, 24))
        ones = torch.ones_like(points[..., :1])  # bare points have no features yet
        described = describe(centres, points, ones, self.h, 0.2, 16, self.local)
        return self.classify(self.patch(described).amax(dim=1))


def fit(task, samples, seen, batch_size=32):
    """Train until about `seen` clouds have gone by, so that a larger set takes no longer."""
    epochs = training.epochs_for(SCALE, seen, samples, paper=200)
    rate = by_scale(SCALE, 0.01, 0.01, 0.002)
    schedule = training.Schedule(epochs, batch_size=batch_size, learning_rate=rate, seed=SEED)
    training.fit(task, samples, schedule, device=device, progress_bar=False)
    return task


twins = [name for pair in data.shapes.TWINS for name in pair]
is_fine = torch.tensor([name in twins[::2] for name in shapes.classes]).long()
pairs = [only(split, shapes.classes, twins) for split in (shapes.train, shapes.test)]
detail_train, detail_test = (split.replace(labels=is_fine[split.labels]) for split in pairs)


def score_one_level(local):
    torch.manual_seed(SEED)
    task = fit(training.Classification(OneLevel(local)), detail_train, seen=3200, batch_size=16)
    return training.evaluate(task, detail_test)["accuracy"]


detail_accuracy = {
    "local coordinates": score_one_level(local=True),
    "the cloud's coordinates": score_one_level(local=False),
}
for coordinates, score in detail_accuracy.items():
    print(f"{coordinates}: {score:.0%} right, where guessing gets 50%")

# %% tags=["outcome"]
if SCALE == "laptop":
    assert detail_accuracy["local coordinates"] > 0.83
    assert detail_accuracy["the cloud's coordinates"] < 0.65

# %% [markdown]
r"""
With local coordinates about nine answers in ten are right. Without them, the same weights, points
and training do little better than a coin. The gain comes from one subtraction.

### Question 1

Show that the second network computes nearly the same kind of function as a plain PointNet. What,
then, does subtracting the centre add? Name one thing that the first network cannot know about a
shape, and say how a second level gets it back.
"""

# %% [markdown] tags=["written:local_coordinates"]
r"""
Without the subtraction, $h$ depends on $p_j$ alone, and a maximum over balls of maxima over their
points is just a maximum over all the points covered. That is PointNet; only the small MLP between
the two maxima notices the grouping. With the subtraction, $h$ depends on a *pair* of points, so it
can respond to how they lie relative to each other, and in the same way everywhere. But the first
network sees a bag of patches: it cannot know how they are arranged, such as whether a flat piece
lies above or below some legs. The centres keep their coordinates, so a second level sees the
offsets between them beside their features.

**Rubric.** 1 point: nested maxima collapse into one, whereas offsets relate two points and are
unchanged by shifts. 1 point: the arrangement is lost, and returns through the centres' coordinates.
"""

# %% [markdown]
r"""
## 4. Levels upon levels

The output of set abstraction is again points with features, so we can apply it again, with fewer
centres and larger balls. A last PointNet reads all that remain, coordinates included.
"""

# %%
viz.flow(
    [
        "[1024 × 3]",
        "*set abstraction\nr = 0.2",
        "[128 × (3 + 32)]",
        "*set abstraction\nr = 0.45",
        "[32 × (3 + 64)]",
    ],
    ["[32 × (3 + 64)]", "PointNet", "[256]", "MLP", "[classes]"],
)

# %% [markdown]
r"""
The input points that can affect a feature are its **receptive field**. A centre of level 2 listens
to centres up to $r_2$ away, each of which listened to points up to $r_1$ away, so the radii add:
it sees as far as $0.2 + 0.45 = 0.65$, unless full balls cut it short. The explorer follows your
`ball_query` down from the red centre: blue points reach it, and black ones are the level's other
centres. Compare a centre on a leg with one on the seat.
"""

# %%
# For each level: the number of centres, and a ball's radius, its slots and the widths of its h.
LEVELS = [(128, [(0.2, 16, (16, 32))]), (32, [(0.45, 16, (64, 64))])]


def trace_receptive_fields(cloud):
    """Return each level's centres, and a mask (centres, N) of the points that reach them."""
    pyramid, fields = [cloud], [torch.eye(cloud.shape[1], dtype=torch.bool)]
    for centre_count, [(radius, k, _)] in LEVELS:
        pyramid.append(ops.gather(pyramid[-1], sample(pyramid[-1], centre_count)))
        indices, mask = query(pyramid[-1], pyramid[-2], radius, k)
        fields.append((fields[-1][indices[0]] & mask[0, ..., None]).any(dim=1))
    return pyramid, fields


pyramid, fields = trace_receptive_fields(chair)


def receptive_field(centre=4):
    cells = {}
    for level in (1, 2):
        field = fields[level][centre]
        cells[f"level {level} sees {int(field.sum())} points"] = [
            viz.points(chair[0, ~field], "grey", size=1.5),
            viz.points(chair[0, field], "blue", size=3),
            viz.points(pyramid[level][0], "black", size=2.5),
            viz.points(pyramid[level][0, [centre]], "red", size=7),
        ]
    return viz.scene(cells, height=380)


sizes = [field.sum(dim=1).float().mean().item() for field in fields[1:]]
print(f"On average a centre sees {sizes[0]:.0f} points at level 1, and {sizes[1]:.0f} at level 2.")
viz.explore(receptive_field, centre=range(10))

# %% tags=["outcome"]
assert sizes[1] > 5 * sizes[0] and torch.equal(pyramid[2], pyramid[1][:, :32])
assert torch.cdist(pyramid[2], chair)[0][fields[2]].max() <= 0.651

# %% [markdown]
r"""
Unlike a convolution's window, the field takes the form of the surface, and spends nothing on empty
space. Now for the real contest, on all the classes. From here on we use the library's level, which
computes the same as yours without ever building the patches. PointNet is the network of lesson 4,
T-Nets and all, and sees the training set three times as often, since its steps are cheaper.
**Predict** on which classes PointNet++ will gain.
"""

# %%
torch.manual_seed(SEED)
ball = layers.BallPointNet(inputs=1, radius=0.2, k=16, widths=(16, 32)).eval()
inputs = pyramid[1], chair, torch.randn(1, chair.shape[1], 1)
with torch.no_grad():
    # The library's h, taken apart so that your functions can call it on patches.
    h = lambda rows: ball.rest.last.per_point(ball.rest.norm(ball.first(rows)))  # noqa: E731
    same_level = torch.allclose(describe(*inputs, h, 0.2, 16), ball(*inputs), atol=1e-4)
print("Same features as the library's:", same_level)

given = data.load(DATA, SCALE)
objects = given if data.holds_objects(DATA) else shapes
classes = objects.classes
turn = "any" if objects.any_heading else "none"


def train_classifier(network, options, seen, point_count=None):
    torch.manual_seed(SEED)
    model = network(len(classes), **options)
    task = training.Classification(model, data.Augmentation(point_count, turn))
    return fit(task, objects.train, seen)


CLASSIFIER = {"levels": LEVELS, "embed": (128, 256), "head": (128,), "dropout": 0.1}
classifiers = {
    "PointNet": train_classifier(
        models.PointNetClassifier, training.RECIPES["pointnet"].at(SCALE).options, 25_200, 384
    ),
    "PointNet++": train_classifier(
        models.PointNet2Classifier, by_scale(SCALE, CLASSIFIER, CLASSIFIER, {}), 8400
    ),
}

is_twin = torch.tensor([name in twins for name in classes])[objects.test.labels]
groups = {"all classes": torch.ones_like(is_twin), "the twins": is_twin, "the others": ~is_twin}


def score_groups(name, task):
    is_correct = (training.collect(task, objects.test).predicted == objects.test.labels).float()
    parameter_count = sum(p.numel() for p in task.model.parameters())
    print(f"{name}: {is_correct.mean():.1%} with {parameter_count:,} parameters")
    return {group: is_correct[mask].mean().item() for group, mask in groups.items() if mask.any()}


accuracy = {name: score_groups(name, task) for name, task in classifiers.items()}
viz.bars(accuracy, f"Test accuracy on {objects.name}", percent=True, height=300)

# %% tags=["outcome"]
assert same_level
if SCALE == "laptop" and DATA == "shapes":
    before, after = accuracy["PointNet"], accuracy["PointNet++"]
    assert after["all classes"] > max(0.95, before["all classes"] + 0.03)
    assert before["the twins"] < 0.7 and after["the twins"] > 0.95
    assert after["the others"] - before["the others"] < 0.08

# %% [markdown]
r"""
PointNet++ is almost always right, with under a third of the parameters. Its whole lead is on the
twins, where PointNet names the pair and then guesses; the longer training of lesson 4 gained it
only a few points. We built these shapes to need local detail, so do not expect such a gap
elsewhere: on ModelNet40, where the outline usually gives the class away, the paper's is a point
and a half. (With `DATA` set to ModelNet40, this budget gives PointNet++ a single epoch, and it comes
second. It needs the ten minutes of the command in section 8.)

## 5. When the density changes

Small balls have a weakness. A ball that held sixteen points in training holds two or three when the
cloud is eight times thinner, and a smooth wall then looks as full of holes as a fence. The paper
has three remedies.

**Multi-scale grouping** (MSG) puts several balls around each centre, each with its own PointNet,
and joins their results. Where the small ball starves, the large one still has something to say.
Large balls around the many centres of the first level are costly, though. **Multi-resolution
grouping** (MRG) waits for the second level, where centres are few, and gives each two descriptions:
the usual one, built from the level below, and one from a PointNet that reads the raw points of the
region directly. What we had so far is **single-scale grouping** (SSG).
"""

# %%
viz.flow(
    ["[SSG]", "small ball\nof points", "large ball\nof level-1 features"],
    [
        "[MSG]",
        "*small and large balls\nof points, joined",
        "*two balls\nof level-1 features, joined",
    ],
    [
        "[MRG]",
        "small ball\nof points",
        "*large ball\nof level-1 features, joined to one of raw points",
    ],
)

# %% [markdown]
r"""
Neither design knows by itself which scale to trust. The third remedy teaches it. **Random input
dropout** draws a rate $\theta$ for each training cloud, uniformly between 0 and 0.95, and drops each
of its points with probability $\theta$. Of 1,024 points, a cloud with $\theta = 0.75$ keeps about
256, while the next in the batch may keep nearly all.

To keep the batch rectangular, a dropped point is not deleted but replaced by a copy of the cloud's
first point. A copy changes no maximum, and FPS picks none while a distinct point is left. (The
copies do crowd the few balls around that point.)

### Exercise 6: random input dropout

Draw each cloud's $\theta$ between 0 and `most`, and return the thinned clouds as a new tensor. Make
your random numbers with `torch.rand(..., device=points.device)`.
"""


# %% tags=["exercise:input_dropout"]
def input_dropout(points, most):
    """(B, N, 3) -> (B, N, 3)"""
    ### BEGIN SOLUTION
    clouds, size, _ = points.shape
    rates = most * torch.rand(clouds, 1, 1, device=points.device)
    dropped = torch.rand(clouds, size, 1, device=points.device) < rates
    return torch.where(dropped, points[:, :1], points)
    ### END SOLUTION


# %% tags=["check:input_dropout"]
check("input_dropout")

# %% [markdown]
r"""
We train five small networks on the eight twin classes (on real data, on the first eight), and test
them on thinner clouds and on uneven ones, like those below. **Predict** which matters more: the
grouping, or the dropout?
"""

# %%
drop = use("input_dropout")
chosen = twins if set(twins) <= set(classes) else classes[:8]
density_train, density_test = (
    only(split, classes, chosen) for split in (objects.train, objects.test)
)
torch.manual_seed(SEED)
size = density_test.points.shape[1]
shuffled = density_test.points[:, torch.randperm(size)]
thinned = {f"{size // n:,} points": shuffled[:, : size // n] for n in (1, 2, 4, 8)}
thinned[f"{size // 2}, uneven"] = uneven(density_test.points, size // 2, axis=0)
example_indices = {
    name: density_test.labels.tolist().index(classes.index(name)) for name in chosen[4:6] or chosen
}
viz.show(
    {
        f"{class_name}\n{name}": viz.points(points[index], "blue", size=1.5)
        for class_name, index in example_indices.items()
        for name, points in thinned.items()
    },
    columns=len(thinned),
    view=(115, 12),
)


# %%
class WithDropout(training.Classification):
    def predict(self, batch):  # so that BatchNorm's statistics are measured on thinned clouds too
        return self.model(drop(batch.points, 0.95))


second = (16, [(0.6, 16, (32, 64))])
single = {"levels": [(64, [(0.2, 16, (16, 32))]), second]}
multi = {
    "levels": [
        (64, [(0.2, 16, (16, 32)), (0.4, 32, (16, 16))]),
        (16, [(0.6, 16, (32, 64)), (0.9, 32, (16, 16))]),
    ]
}
designs = {
    "SSG": (single, training.Classification),
    "MSG": (multi, training.Classification),
    "SSG + dropout": (single, WithDropout),
    "MSG + dropout": (multi, WithDropout),
    "MRG + dropout": (single | {"shortcut": (0.6, 64, (16, 32))}, WithDropout),
}


def score_densities(grouping, task_type):
    """Train one design, and return its test accuracy at each density."""
    torch.manual_seed(SEED)
    model = models.PointNet2Classifier(
        len(classes), embed=(128,), head=(64,), dropout=0, **grouping
    )
    fit(task_type(model, data.Augmentation(None, turn)), density_train, seen=4800, batch_size=24)
    scorer = training.Classification(model)  # no dropout in the test
    return {
        density: training.evaluate(scorer, density_test.replace(points=points))["accuracy"]
        for density, points in thinned.items()
    }


robust = {name: score_densities(*design) for name, design in designs.items()}
viz.bars(robust, "Test accuracy as the clouds thin out", percent=True)

# %% tags=["outcome"]
if SCALE == "laptop" and DATA == "shapes":
    for design, result in robust.items():
        assert result["1,024 points"] > 0.85
        if "dropout" in design:
            assert result["256 points"] > 0.65 and 0.45 < result["128 points"] < 0.8
            assert result["512, uneven"] > robust["SSG"]["512, uneven"] + 0.05
        else:
            assert result["256 points"] < 0.55

# %% [markdown]
r"""
The dropout matters more. Without it, both groupings are excellent at the density that they were
trained on and collapse at a quarter of it: a larger ball is no help to a network that never had a
reason to rely on it. With dropout all three decline gently, and do better on the uneven clouds,
although none was trained on such a gradient. MSG and MRG bring no dependable gain in so short a
training, and may well come out behind. The paper, which trains for hours, finds MSG with dropout
the best at almost every density: it loses under a point between 1,024 points and 256.

At 128 points even the best is often wrong. Look at the thinned fence: the holes between its points
are now as large as those between its slats.

### Question 2

A car's LiDAR puts about a hundred times fewer points on a pedestrian at 50 m than on one at 5 m.
Say what happens to a first-level neighbourhood on the distant one if it is a ball, and if it is the
$k$ nearest points. Would MSG, trained only on near pedestrians, solve the problem? Use the results
above, and say what no method can do.
"""

# %% [markdown] tags=["written:distant_pedestrian"]
r"""
Points lie ten times as far apart. A ball keeps its size but holds little more than its own centre,
whose offset is zero, so its feature says almost nothing. The $k$ nearest are all there, but span
ten times the distance, perhaps the whole person and some road, which $h$ has never seen. MSG alone
is no cure: its large ball still has content, but a network trained on dense clouds has had no
reason not to rely on the small one. It must meet thin clouds in training, through dropout or real
distant examples; above, dropout brought most of the gain. Even then, detail finer than the spacing
of the points is gone, as the twins at 128 points show.

**Rubric.** 1 point: the ball empties, while the $k$ nearest change scale. 1 point: several scales
help only if training shows varying density, and lost detail cannot be recovered.
"""

# %% [markdown]
r"""
## 6. The way back up

Segmentation needs an answer for each of the 1,024 points, but we have come down to 32. **Feature
propagation** climbs back, one level at a time. Each finer point $p$ takes a weighted mean of the
features of its three nearest centres:

$$f(p) = \frac{\sum_{i=1}^{3} w_i\, f_i}{\sum_{i=1}^{3} w_i}, \qquad w_i = \frac{1}{\lVert p - c_i \rVert^2}.$$

By hand: centres at the distances $1, 2, 2$ with the features $0, 3, 3$ have the weights
$1, \frac14, \frac14$, and give $1.5 / 1.5 = 1$. As $p$ nears a centre, that one's weight takes over.

### Exercise 7: interpolation

Write the formula. Every centre is also one of the finer points, so distances of 0 do occur: add
`1e-10` to the squared distances. You may use `ops.knn(points, centres, 3)`, which returns plain
distances and rows, both `(B, N, 3)`.
"""


# %% tags=["exercise:interpolate"]
def interpolate(features, centres, points):
    """features (B, M, C) at centres (B, M, 3) -> features (B, N, C) at points (B, N, 3)"""
    ### BEGIN SOLUTION
    distances, rows = ops.knn(points, centres, 3)
    weights = 1 / (distances[..., None] ** 2 + 1e-10)
    return (weights * ops.gather(features, rows)).sum(dim=2) / weights.sum(dim=2)
    ### END SOLUTION


# %% tags=["check:interpolate"]
check("interpolate")

# %% [markdown]
r"""
How much can interpolation do alone? Suppose that the network were perfect at the centres. We give
each its true part, as a one-hot vector, and let your function spread these over the chair.
**Predict** where the mistakes will be.
"""

# %%
spread = use("interpolate")
parts = only(shapes.test, shapes.classes, ["chair"]).parts[:1]
one_hot = nn.functional.one_hot(parts, len(shapes.parts)).float()
cells, recovered = {}, {}
for count in (8, 32, 128):
    picks = sample(chair, count)
    guess = spread(ops.gather(one_hot, picks), ops.gather(chair, picks), chair).argmax(dim=2)
    wrong = (guess != parts)[0]
    recovered[count] = 1 - wrong.float().mean().item()
    cells[f"{count} centres: {recovered[count]:.0%} right"] = [
        viz.points(chair[0, ~wrong], labels=guess[0, ~wrong], names=shapes.parts, size=2),
        viz.points(chair[0, wrong], "black", name="wrong", size=2.5),
    ]
viz.show(cells, height=360)

# %% tags=["outcome"]
assert recovered[8] < recovered[32] < recovered[128] < 1

# %% [markdown]
r"""
The mistakes lie where parts meet: a coarse level knows *what* is there, but not exactly where it
ends. So after each interpolation a **skip connection** appends the features that the same points
had on the way down, and a shared MLP merges the two. (The paper calls it a *unit PointNet*; in an
image it would be a $1 \times 1$ convolution.) The result has the shape of lesson 3's U-Net.
"""

# %%
viz.flow(
    [
        "[1024 points]",
        "set abstraction",
        "[128]",
        "set abstraction",
        "[32]",
        "PointNet",
        "[summary]",
    ],
    [
        "[summary]",
        "*propagate\nskip from the 32",
        "[32]",
        "*propagate\nskip from the 128",
        "[128]",
        "*propagate\nskip from the input",
        "[1024 × parts]",
    ],
)

# %% [markdown]
r"""
We train it on chairs beside PointNet's segmenter, and score both by the mean IoU of lesson 4.
**Predict** how much the hierarchy gains.
"""

# %%
parted = objects if objects.class_of_part and "chair" in classes else shapes
train_chairs, test_chairs = (
    only(split, parted.classes, ["chair"]) for split in (parted.train, parted.test)
)
plain = {"input_transform": False, "feature_transform": False}
plain |= by_scale(SCALE, *[{"local": (32, 64), "embed": (256,), "head": (64, 64)}] * 2, {})
PART_SEGMENTER = {"levels": LEVELS, "embed": (128,), "up": ((64,), (64,), (64,)), "head": (32,)}


def segment_chairs(network, options, point_count=None):
    """Train on `point_count` points of each chair. Return the test records and the mean IoU."""
    torch.manual_seed(SEED)
    model = network(len(parted.parts), **options)
    augment = data.Augmentation(point_count, "any")
    task = training.PartSegmentation(model, parted.class_of_part, augment)
    records = training.collect(fit(task, train_chairs, seen=1600, batch_size=8), test_chairs)
    return records, task.scores(records)["instance_miou"]


part_results = {
    "PointNet": segment_chairs(models.PointNetSegmenter, plain, 256),
    "PointNet++": segment_chairs(
        models.PointNet2Segmenter, by_scale(SCALE, PART_SEGMENTER, PART_SEGMENTER, {})
    ),
}
part_iou = {name: iou for name, (_, iou) in part_results.items()}
print(*(f"{name}: mean IoU {iou:.1%}" for name, iou in part_iou.items()), sep="\n")

part_labels = {"truth": test_chairs.parts}
part_labels |= {name: records.predicted for name, (records, _) in part_results.items()}
viz.show(
    {
        f"chair {index + 1}: {name}": viz.points(
            test_chairs.points[index], labels=labels[index], names=parted.parts, size=2.2
        )
        for index in range(min(2, len(test_chairs)))
        for name, labels in part_labels.items()
    },
    columns=3,
    height=560,
)

# %% tags=["outcome"]
if SCALE == "laptop" and DATA == "shapes":
    assert min(part_iou.values()) > 0.83
    assert abs(part_iou["PointNet++"] - part_iou["PointNet"]) < 0.04

# %% [markdown]
r"""
Both do well, and the hierarchy brings no gain. A chair is centred and upright, so a point's
position and a summary of the whole nearly settle its part. The paper's gain on chairs is small too,
from 89.6% to 90.8%. To see what the hierarchy is for, we need a task in which position says little.

## 7. Rooms

In **semantic segmentation** each point of a scene gets the class of the thing that it lies on. A
chair may now stand anywhere, among a dozen other things, and one summary must serve them all. Our
rooms are simulated scans, each fused from four noisy depth images, with hidden sides missing. We
use no colour. Scenes stay in metres, since size is a clue, and so the radii are in metres too:
0.35 for a corner of a seat, 0.8 for a chair, 1.6 for a bed.

Most points are floor or wall, which makes accuracy flattering. We therefore compute an IoU for each
class, over all the test rooms together, and take the mean. **Predict** which classes PointNet can
find from a point's position and a summary of the room.
"""

# %%
rooms = given if "segments" in given.train.tensors else data.load("rooms", SCALE)
print(rooms)
ROOM_SEGMENTER = {
    "levels": [
        (384, [(0.35, 16, (16, 32))]),
        (96, [(0.8, 16, (32, 64))]),
        (24, [(1.6, 16, (64, 64))]),
    ],
    "embed": (64,),
    "up": ((64,), (64,), (64,), (32,)),
    "head": (32,),
}
wide = training.RECIPES["pointnet2-scenes"].paper.options


def train_room_segmenter(network, options, point_count):
    torch.manual_seed(SEED)
    model = network(len(rooms.classes), **options)
    augment = data.Augmentation(point_count, "any", stretch=0.05)
    task = training.SceneSegmentation(model, point_count, augment)
    return fit(task, rooms.train, seen=2240, batch_size=4)


segmenters = {
    "PointNet": train_room_segmenter(models.PointNetSegmenter, plain, 2048),
    "PointNet++": train_room_segmenter(
        models.PointNet2Segmenter,
        by_scale(SCALE, ROOM_SEGMENTER, ROOM_SEGMENTER, wide),
        by_scale(SCALE, 1024, 4096, 16_384),
    ),
}
scores, ious, room_labels = {}, {}, {"truth": rooms.test.segments}
for name, task in segmenters.items():
    records = training.collect(task, rooms.test, batch_size=8)
    scores[name], room_labels[name] = task.scores(records), records.predicted
    ious[name] = dict(zip(rooms.classes, task.class_ious(records).tolist(), strict=True))
    print(f"{name}: accuracy {scores[name]['accuracy']:.1%}, mean IoU {scores[name]['miou']:.1%}")
viz.bars(ious, "IoU of each class in the test rooms", percent=True)


# %%
def from_above(points, labels):
    """A room with its walls cut down, so that we can see in."""
    low = points[:, 2] < 1.5
    return viz.points(points[low], labels=labels[low], names=rooms.classes, size=1.7)


viz.show(
    {name: from_above(rooms.test.points[0], labels[0]) for name, labels in room_labels.items()},
    view=(35, 60),
    columns=2,
    height=620,
)

# %% tags=["outcome"]
if SCALE == "laptop" and DATA == "shapes":
    assert scores["PointNet++"]["miou"] > 1.5 * scores["PointNet"]["miou"]
    assert all(min(iou["floor"], iou["wall"]) > 0.7 for iou in ious.values())
    furniture = {k: np.mean([v[n] for n in data.scenes.ROOM_OBJECTS]) for k, v in ious.items()}
    assert furniture["PointNet"] < 0.12 and 0.2 < furniture["PointNet++"] < 0.5

# %% [markdown]
r"""
Both find the floor, which is low, and the walls, which are far out. PointNet finds a little
of the furniture and misses several kinds altogether. PointNet++ reaches about twice its mean IoU,
though it is far from done: after so short a training it sees where the furniture is, but often
mixes up the kinds. Raise `seen` if you have the time. (The original PointNet eased the task by
cutting rooms into blocks a metre wide, which is a neighbourhood chosen by hand.)

### A whole scan

A real scan has far more points than the 4,096 that the network was trained on, crowded near the
scanner. Section 5 warns us not to feed it a new density. `training.label_scan` cuts a large scan
into room-sized tiles, evens each out on a grid, and gives the network as many points as it is used
to. It then interpolates the scores to all the other points, with the formula of exercise 7. Here
is a new room, scanned finely.
"""


# %%
@cached
def simulate_room_scan(image_width):
    rng = np.random.default_rng(SEED)
    return data.scenes.scan_room(data.make_room(rng), rng, width=image_width)


scan = simulate_room_scan(by_scale(SCALE, 64, 320, 640))
segmenter = segmenters["PointNet++"]
answers = training.label_scan(segmenter.model, scan.points, segmenter.points)
print(f"{len(answers):,} points labelled.")
if rooms.classes == data.scenes.ROOM_CLASSES:
    agreement = (answers == scan.labels).mean()
    print(f"{agreement:.0%} of the labels are right.")
viz.show(from_above(scan.points, answers), view=(35, 55), axes=False)

# %% tags=["outcome"]
assert answers.shape == scan.labels.shape
if SCALE == "laptop" and DATA == "shapes":
    assert agreement > 0.6

# %% [markdown]
r"""
For a scan of your own, in metres with z up, pass `data.read(path).points`. Expect floors and walls
to carry over better than furniture: this network has seen only our simulated kinds.

## 8. Taking stock

The paper's figures are for ModelNet40, ShapeNetPart (where its network also had normals) and
ScanNet (scored on voxels, with MSG and dropout), after hours on a GPU. Ours come from under a
minute of training on other data, so compare the *gaps* between the two networks.
"""

# %%
comparison = {
    "classification, accuracy": ({k: v["all classes"] for k, v in accuracy.items()}, 89.2, 90.7),
    "parts, mean IoU": (part_iou, 83.7, 85.1),
    "rooms, accuracy": ({k: v["accuracy"] for k, v in scores.items()}, 73.9, 84.5),
}
viz.table(
    {
        name: {f"{network}, here": f"{value:.1%}" for network, value in ours.items()}
        | {"PointNet, paper": f"{first}%", "PointNet++, paper": f"{second}%"}
        for name, (ours, first, second) in comparison.items()
    }
)

# %% [markdown]
r"""
**What to remember.** Sample, group, and run a shared PointNet on offsets; then repeat. Local
coordinates let one pattern be learned once for all places. Interpolation and skip connections lead
back to every point. A local network learns the density that it is shown, so show it many.

**Its limits.** The radii are set by hand, in the units of the data. Offsets ignore shifts but not
rotations. Sampling and searching take time that PointNet does not need. Within a ball, each
neighbour meets the same MLP and only the maximum survives; lesson 6 replaces that by a true kernel,
with weights at places in space. And neighbours are always those that are close in space; lesson 7
lets the features choose them.

To go further, `course3d train pointnet2 --data FOLDER --minutes 10 --out runs/pointnet2` trains a
larger classifier from a terminal. The recipes `pointnet2-msg`, `pointnet2-mrg`, `pointnet2-parts`
and `pointnet2-scenes` are its variants.

**Papers**

- Qi, Yi, Su and Guibas. *PointNet++: Deep Hierarchical Feature Learning on Point Sets in a Metric
  Space.* NeurIPS 2017.
- Gonzalez. *Clustering to Minimize the Maximum Intercluster Distance.* Theoretical Computer
  Science, 1985: farthest point sampling and its factor of two.
- Qian, Li, Peng, Mai, Hammoud, Elhoseiny and Ghanem. *PointNeXt: Revisiting PointNet++ with
  Improved Training and Scaling Strategies.* NeurIPS 2022: how far the same design goes when it is
  trained better.
- Dai, Chang, Savva, Halber, Funkhouser and Nießner. *ScanNet: Richly-annotated 3D Reconstructions
  of Indoor Scenes.* CVPR 2017.
"""

# %%
progress()
