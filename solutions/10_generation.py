# %% [markdown]
r"""
# 10. Generating point clouds

**How much of a shape can be recovered from one picture?**

Look at a photograph of a chair and you know, roughly, what it is like from behind. No law of
optics tells you so: infinitely many objects give that very image. You know because you have seen
chairs. In this lesson a network learns the same trick. Until now point clouds went *into* our
networks; now one must come *out*, and that raises two new problems. How do we score a set whose
order means nothing? And what should a network answer when several answers are right?

By the end you will be able to

- write the Hausdorff, Chamfer and earth mover's distances, and say what each one overlooks;
- predict the shape that a loss prefers when the truth is uncertain;
- train a point-set generator on rendered pictures, and test it against two stubborn baselines;
- draw several plausible shapes for one view, and try a photograph of your own.

**Time:** about 90 minutes, of which the computer needs two. **You need:** lessons 3 and 4. Set
`DATA` to a folder of meshes, such as ModelNet10's, to test on pictures of real models in section 8.
Training stays on built-in pictures, and the text quotes their figures.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "pictures"
DEVICE = "auto"
SEED = 0

# %%
import math
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image
from scipy.optimize import linear_sum_assignment

from course_lib import data, ops, training, viz
from course_lib.data.mesh_pictures import pictures_of_folder
from course_lib.data.photographs import read_photograph
from course_lib.data.pictures import load_unseen
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry.cameras import Camera
from course_lib.geometry.raycasting import render
from course_lib.notebook import cached, interruptible
from course_lib.scales import by_scale
from course_lib.training import generation
from course_lib.training.shape_baselines import class_mean, nearest_image, thumbnails

begin("10_generation")
torch.manual_seed(SEED)
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. How far apart are two sets?

A network writes its points in some order, and the truth lists its own in another. Comparing row $i$
with row $i$ would punish a perfect answer for being shuffled. So every distance between sets must
first decide **which points to compare**. Each point can take its nearest neighbour in the other
set, which gives different pairs in the two directions. Or we can insist that every point has
exactly one partner. Either way we want two things of a distance: that it agrees with our eye about
which shapes are alike, and that it is cheap and has a useful gradient.
"""


# %%
def panels(cells, columns, width, tall, height):
    """Flat drawings side by side. A cell lists (points, colour); (n, 2, 2) points are segments."""
    traces, captions = [], []
    for number, (caption, items) in enumerate(cells.items()):
        corner = torch.tensor([number % columns * width, -(number // columns) * tall])
        captions.append({"x": float(corner[0]), "y": float(corner[1]) - 0.44 * tall})
        captions[-1] |= {"text": caption, "showarrow": False}
        for xy, colour in items:
            xy = xy.detach() + corner
            if xy.ndim == 3:
                broken = torch.cat([xy, xy[:, :1] * math.nan], dim=1).flatten(0, 1)
                traces.append(viz.curve(*broken.T, color=colour))
            else:
                traces.append(viz.dots(*xy.T, color=colour, size=10 if len(xy) < 20 else 4))
    figure = viz.chart(traces, equal=True, height=height)
    figure.layout["xaxis"]["visible"] = figure.layout["yaxis"]["visible"] = False
    figure.layout |= {"annotations": captions, "margin": dict.fromkeys("lrtb", 8)}
    return figure


a = torch.tensor([[[-1.0, 0.5], [-0.9, -0.1], [-0.6, 0.8], [-0.5, 0.2], [0.7, -0.6]]])
b = torch.tensor([[[-0.2, 0.6], [0.3, -0.3], [0.8, 0.7], [1.0, 0.1], [1.1, -0.4]]])
pairings = {
    "from blue to the nearest orange": (a[0], b[0, ops.knn(a, b, 1)[1].flatten()]),
    "from orange to the nearest blue": (b[0], a[0, ops.knn(b, a, 1)[1].flatten()]),
    "one partner each": (a[0], b[0, ops.best_matching(a, b)[0]]),
}
both = [(a[0], "blue"), (b[0], "orange")]
links = {name: [(torch.stack(ends, dim=1), "grey"), *both] for name, ends in pairings.items()}
panels(links, columns=3, width=3.2, tall=2.3, height=230)

# %% [markdown]
r"""
The first two pictures need one quantity, the distance from a point $x$ to a set $B$:

$$d(x, B) = \min_{y \in B} \lVert x - y \rVert.$$

Our case by hand lies on a line: $A = \{0\}$ and $B = \{1, 3\}$. From $A$ to $B$ there is one
distance, 1. From $B$ to $A$ there are two, 1 and 3.

### Exercise 1: the distance to the nearest point

Return the distance, not squared, from each point of `a` to the set `b`, without `ops.knn`. In the
docstring, `B` counts the clouds of the batch as usual, and `C` is any number of coordinates. We
will follow the gradient of this function, so it must stay finite where two points coincide:
`torch.cdist` and `.norm` see to that, and a bare `sqrt` does not.
"""


# %% tags=["exercise:nearest_distances"]
def nearest_distances(a, b):
    """(B, N, C) and (B, M, C) -> (B, N)"""
    ### BEGIN SOLUTION
    return (a[:, :, None] - b[:, None]).norm(dim=-1).amin(dim=2)
    ### END SOLUTION


# %% tags=["check:nearest_distances"]
check("nearest_distances")

# %% [markdown]
r"""
The **Hausdorff distance** reports the *worst case*, the longest line in the first two pictures:

$$d_\text{H}(A, B) = \max\Big\{ \max_{x \in A} d(x, B),\; \max_{y \in B} d(y, A) \Big\}.$$

It is a guarantee: no point of either set is farther than this from the other. By hand it is 3.

### Exercise 2: the Hausdorff distance

Return one value for each pair of sets. You may call `nearest_distances`.
"""


# %% tags=["exercise:hausdorff"]
def hausdorff(a, b):
    """(B, N, C) and (B, M, C) -> (B,)"""
    ### BEGIN SOLUTION
    return torch.maximum(nearest_distances(a, b).amax(dim=1), nearest_distances(b, a).amax(dim=1))
    ### END SOLUTION


# %% tags=["check:hausdorff"]
check("hausdorff")

# %% [markdown]
r"""
As a loss it is poor, because only one pair of points gets a gradient. The **Chamfer distance**
takes the *average case*, so that every point is pulled somewhere:

$$d_\text{C}(A, B) = \frac{1}{|A|} \sum_{x \in A} d(x, B)^2 + \frac{1}{|B|} \sum_{y \in B} d(y, A)^2.$$

If $A$ is the prediction, the first term says "put no point where there is no surface" and the
second "leave no surface without a point". Either alone is easy to cheat: the first by heaping all
points on one spot of the surface, the second by filling space with them. By hand we get
$1 + (1 + 9)/2 = 6$.

Beware when you compare papers. The same name is used for the *sums* of squares, as in the paper of
this lesson (11 by hand), and for means without squares (3). Nor is it a distance in the
mathematician's sense. For the one-point sets $\{0\}$, $\{1\}$ and $\{2\}$, the direct way costs 8
and the detour through the middle $2 + 2$, which breaks the triangle inequality.

### Exercise 3: the Chamfer distance

Write the formula above, with means of squares.
"""


# %% tags=["exercise:chamfer"]
def chamfer(a, b):
    """(B, N, C) and (B, M, C) -> (B,)"""
    ### BEGIN SOLUTION
    there, back = nearest_distances(a, b), nearest_distances(b, a)
    return there.square().mean(dim=1) + back.square().mean(dim=1)
    ### END SOLUTION


# %% tags=["check:chamfer"]
check("chamfer")

# %% [markdown]
r"""
The third picture is the *best case* under a stricter rule. Think of $A$ as equal heaps of earth and
of $B$ as holes that take one heap each. The **earth mover's distance** (EMD) is the mean length of
a trip, under the best one-to-one plan $\phi$:

$$d_\text{EM}(A, B) = \min_{\phi : A \to B} \frac{1}{|A|} \sum_{x \in A} \lVert x - \phi(x) \rVert.$$

The sets must be of one size. Take $A = \{0, 2\}$ and $B = \{1, -2\}$. If 0 grabs its nearest hole,
1, then 2 must walk to $-2$, for a total of $1 + 4$. The other plan costs $2 + 1$, so the distance
is $3/2$. Greed fails, and $N!$ plans are too many to try, but this *assignment problem* has exact
solvers that take of the order of $N^3$ steps.

A solver has no gradient, and needs none. A small enough move of the points almost never changes
the best plan, so we find the plan, hold it fixed, and differentiate the lengths of its trips.

### Exercise 4: the earth mover's distance

`rows, columns = linear_sum_assignment(costs)` takes one `(N, N)` NumPy array, and picks one entry
in each row and column so that their sum is least. Loop over the batch, and keep the result
differentiable: only the solver should see a detached copy.
"""


# %% tags=["exercise:earth_movers"]
def earth_movers(a, b):
    """(B, N, C) and (B, N, C) -> (B,)"""
    ### BEGIN SOLUTION
    means = []
    for table in torch.cdist(a, b):
        rows, columns = linear_sum_assignment(table.detach().numpy())
        means.append(table[rows, columns].mean())
    return torch.stack(means)
    ### END SOLUTION


# %% tags=["check:earth_movers"]
check("earth_movers")

# %% [markdown]
r"""
Now damage a noisy copy of a ring in two ways. *Strays* are points thrown far outside. *Crowding*
slides the points along the ring, so that one side grows dense and the other sparse. **Predict**
which distance reacts most to a single stray, and which to crowding. Then move the controls. The
title gives each distance as a multiple of its value for the undamaged copy.
"""

# %%
distances = {"Hausdorff": use("hausdorff"), "Chamfer": use("chamfer"), "EMD": use("earth_movers")}


def on_circle(angles):
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def evenly(count):
    return torch.arange(count) * 2 * math.pi / count


torch.manual_seed(SEED)
ring, jitter = on_circle(evenly(200)), 0.03 * torch.randn(200, 2)


def damaged(strays, crowding):
    copy = on_circle(evenly(200) + crowding * evenly(200).sin()) + jitter
    copy[torch.arange(strays) * 37 % 200] *= 1.8
    return copy


def growth(copy):
    copies, rings = torch.stack([copy, damaged(0, 0)]), ring.expand(2, -1, -1)
    return {name: float(torch.div(*d(copies, rings))) for name, d in distances.items()}


def compare(strays=0, crowding=0.0):
    copy = damaged(strays, crowding)
    title = ",   ".join(f"{name} × {factor:.1f}" for name, factor in growth(copy).items())
    dots = [viz.dots(*ring.T, "ring", "grey", size=4), viz.dots(*copy.T, "copy", "blue", size=5)]
    return viz.chart(dots, title, x_range=(-3, 3), y_range=(-2, 2), equal=True, height=380)


viz.explore(compare, strays=[0, 1, 3, 10], crowding=[0.0, 0.3, 0.6, 0.9])

# %%
reaction = {"one stray": growth(damaged(1, 0)), "crowding 0.9": growth(damaged(0, 0.9))}
viz.table({k: {name: f"× {v:.1f}" for name, v in row.items()} for k, row in reaction.items()})

# %% [markdown]
r"""
One stray in 200 takes over the Hausdorff distance. The Chamfer distance feels it too, because it
squares, and the EMD hardly at all. With crowding the order is reversed. Every point still has a
neighbour close by, so the first two see almost nothing, while the EMD must shift earth from the
dense side to the sparse. **The Chamfer distance is nearly blind to density.** It is nevertheless
the usual loss, because it is much cheaper: a nearest neighbour needs no negotiation with other
points.

## 2. The shape that a loss prefers

A picture never settles a shape completely. A network that must give one answer $X$, when the truth
$Y$ could be any of several, does best with the **mean shape**

$$\bar X = \arg\min_X \; \mathbb{E}_Y \big[ d(X, Y) \big].$$

Here $\mathbb{E}_Y$ averages over the possible truths. For numbers and squared error, $\bar X$ is
the ordinary mean. For sets it depends on $d$, and we need no network to find it: we let the points
of $X$ be the parameters, and descend your distances. We try a ring of uncertain radius, and a mug
seen from above whose handle is on the left or on the right. **Predict** the four results. Will
either loss give a shape that could really occur?
"""


# %%
def rings(count):
    return (0.5 + 0.6 * torch.rand(count, 1, 1)) * on_circle(evenly(96))


def mugs(count):
    handle = 0.22 * on_circle(evenly(24)) + torch.tensor([0.95, 0])
    mug = torch.cat([0.73 * on_circle(evenly(72)), handle])
    return mug * (2 * torch.randint(2, (count, 1, 1)) - 1)


@cached
def descend(start, family, loss):
    """Move the points of `start` to lower `loss` on fresh shapes of the family."""
    free, steps = start.clone().requires_grad_(), by_scale(SCALE, 10, 200, 1000)
    optimiser = torch.optim.Adam([free], lr=0.04)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in interruptible(range(steps)):
        optimiser.zero_grad()
        loss(free.expand(12, *free.shape), family(12)).mean().backward()
        optimiser.step()
        decay.step()
    return free.detach()


torch.manual_seed(SEED)
means, mean_panels = {}, {}
for family in (rings, mugs):
    examples = 0.45 * family(4) + 0.85 * on_circle(evenly(4) + math.pi / 4)[:, None]
    mean_panels[f"four of the {family.__name__}, at half size"] = [(xy, "grey") for xy in examples]
    for loss_name, colour in (("Chamfer", "blue"), ("EMD", "red")):
        mean = descend(0.5 * torch.randn(96, 2), family, distances[loss_name])
        means[family, loss_name] = mean
        mean_panels[f"{loss_name} mean of the {family.__name__}"] = [(mean, colour)]
panels(mean_panels, columns=3, width=3.4, tall=2.9, height=480)

# %% [markdown]
r"""
The Chamfer distance **hedges**. A single point is enough to cover a whole neighbourhood, so it pays
to put a few wherever a surface *might* be. The ring becomes a haze, and the mug gets the ghosts of
two handles. The EMD cannot do that, since it must account for every point, and so it **averages
positions**. For the rings that gives a crisp ring of middling size. For the mugs it is no help: a
point anywhere between its two possible homes travels equally far on average, so many quite
different clouds tie. Chance picks one, usually with points stranded inside the mug.

No larger network would mend these faults. They belong to the loss.

## 3. Several guesses

The way out is to stop asking for one answer. Let the network make $n$ guesses, and charge it only
for the best. This is the **min-of-N loss** (its N is our $n$, not the number of points):

$$L = \min_{i = 1, \dots, n} d_\text{C}(X_i, Y).$$

Only the winner gets a gradient, so a guess is never dragged towards a truth that another guess
already covers. By hand, with one point a set: let the guesses be $\{0\}$ and $\{3\}$. The truth
$\{1\}$ is at Chamfer distances 2 and 8 from them, and costs 2. The truth $\{3\}$ costs 0. A batch
of these two samples has the mean loss 1.

### Exercise 5: the min-of-N loss

Each sample has its own $n$ guesses and its own winner. Return the mean over the batch, as a tensor
with no axes. You may call `chamfer`.
"""


# %% tags=["exercise:min_of_n"]
def min_of_n(guesses, truth):
    """(B, n, N, C) and (B, M, C) -> a scalar"""
    ### BEGIN SOLUTION
    each = torch.stack([chamfer(guess, truth) for guess in guesses.unbind(dim=1)], dim=1)
    return each.amin(dim=1).mean()
    ### END SOLUTION


# %% tags=["check:min_of_n"]
check("min_of_n")

# %% [markdown]
r"""
We start two guesses from slightly shaken copies of the Chamfer mean, and descend your loss.
"""

# %%
torch.manual_seed(SEED)
pair = descend(means[mugs, "Chamfer"] + 0.02 * torch.randn(2, 96, 2), mugs, use("min_of_n"))
guess_panels = {f"guess {k + 1}": [(guess, "green")] for k, guess in enumerate(pair)}
panels(guess_panels, columns=2, width=3.4, tall=2.2, height=210)

# %% [markdown]
r"""
Nobody told the guesses to differ. Whichever was a little better on the left-handed mugs won them,
improved on them, and was free to give up the other handle. The handles have fewer points than the
true ones, because the Chamfer distance still does not care about density.

## 4. Pictures with their shapes

To learn from pictures we need the true 3D shape behind each, and hardly any photograph comes with
one. So we go the easy way round: start from a mesh, **render** it from a random side, in random
paint and light, and sample 1,024 points from its whole surface, hidden parts included.

The input has two channels of 64 × 64 pixels: brightness, and a **mask** of the object. One picture
cannot tell a doll's chair nearby from a real one far away, so we crop each to its object and
measure the shape in the picture's own units: its width runs from $-1$ to $1$.

The points are given in the **viewer's frame**: z is up, x points towards the camera and y to its
right. Turn the chair, and its target turns with it. We could instead have every chair face one
way, but that would invite the network to recognise the chair and recall a shape, and it would
leave "the front" of an unfamiliar object undefined.
"""

# %%
dataset = data.load("pictures", SCALE)
train, test = dataset.train, dataset.test
print(dataset)


def show_pictures(samples, names):
    named = {name: picture[0] for name, picture in zip(names, samples.pictures, strict=True)}
    viz.show(viz.images(named, columns=max(6, len(named)), colorscale="gray", limits=(0, 255)))


def show_clouds(names, rows):
    """A column for each name and a row for each method, 40° to the right of the camera."""
    cells = {
        f"{name}: {method}": viz.points(clouds[column], size=1.6)
        for method, clouds in rows.items()
        for column, name in enumerate(names)
    }
    viz.show(cells, columns=len(names), view=(40, 20), height=60 + 165 * len(rows))


show_pictures(test[:8], dataset.classes)

# %% [markdown]
r"""
## 5. Two baselines

A plausible cloud proves little. Tatarchenko et al. (2019) found that leading networks for this
task did no better than methods that merely *recognise* the object. We build two of those first.

The **class mean** is section 2's mean shape under the Chamfer distance, fitted to each class of the
training set. It never looks at the picture. To make it hard to beat we tell it what a network has
to work out: the true class, heading, centroid and size of each test shape.

**Retrieval** finds the most similar training picture and returns that picture's points. We halve
the pictures' resolution, which forgives a leg that is one pixel off, and flatten each into a row.

### Exercise 6: finding the most similar picture

For each row of `queries`, return the index of the row of `known` at the least Euclidean distance.
Among $(4, 4)$, $(0, 1)$ and $(1, 0)$, the query $(2, 0)$ finds row 2. The rows are long, so avoid
an `(M, N, C)` tensor of differences. Again, do without `ops.knn`.
"""


# %% tags=["exercise:nearest_rows"]
def nearest_rows(queries, known):
    """(M, C) and (N, C) -> (M,) integers"""
    ### BEGIN SOLUTION
    return torch.cdist(queries, known).argmin(dim=1)
    ### END SOLUTION


# %% tags=["check:nearest_rows"]
check("nearest_rows")

# %%
found = use("nearest_rows")(thumbnails(test.pictures[:8]), thumbnails(train.pictures))
show_pictures(train[found], [f"for the {name}" for name in dataset.classes])

# %% [markdown]
r"""
Compare these with the pictures above. Most matches are good, but a sofa seen from behind can pass
for a bed. The library's `nearest_image` does the same, and searches the mirror images too.

We score each method by the Chamfer distance, by the EMD, and by the **F-score**. That is
$2PR / (P + R)$, where the *precision* $P$ is the share of the predicted points within 0.1 of the
truth, and the *recall* $R$ the share of the true points within 0.1 of the prediction. It is the one
score for which higher is better.

From here on we use the library's distances, which are faster than
yours. Its approximate EMD lets the points bid for partners in an auction, and is typically less
than 1% too high; we measure it on the first 96 shapes.
"""


# %%
@cached
def scores(predicted, truth):
    few = by_scale(SCALE, 4, 96, 400)  # the EMD is the dear one
    errors = ops.chamfer_distance(predicted, truth)
    return {
        "Chamfer": float(errors.mean()),
        "its median": float(errors.median()),
        "EMD": float(ops.approximate_earth_movers_distance(predicted[:few], truth[:few]).mean()),
        "F-score": float(generation.f_score(predicted, truth).mean()),
    }


fit_class_means, retrieve_shapes = cached(class_mean), cached(nearest_image)
baseline_answers = {
    "class mean": fit_class_means(train, test, steps=by_scale(SCALE, 3, 300, 1000), seed=SEED),
    "retrieval": retrieve_shapes(train, test.pictures),
}
viz.table({name: scores(clouds, test.points) for name, clouds in baseline_answers.items()})

# %% [markdown]
r"""
## 6. The point-set generation network

Fan, Su and Guibas (2017) start with an ordinary convolutional encoder. What should turn its
**code**, the vector that sums up the picture, into points? They observe that objects consist of two
kinds of structure, and give each a branch.

Large smooth surfaces, such as a seat, are common to many objects, and neighbouring points on them
have nearly the same coordinates. The **deconvolution branch** exploits that. Its *transposed
convolutions*, once called deconvolutions, enlarge a feature map by letting each pixel write a small
block. With them it paints a small image whose three channels are not red, green and blue but x, y
and z. Each pixel is a point, and the image is a *sheet* bent into space. It also receives the
encoder's feature maps, as in lesson 3's U-Net, so it knows where in the picture things are.

Thin, intricate parts follow no such rule. For them the **fully connected branch** gives every point
weights of its own. The union of the two sets is just a concatenation, since the loss ignores order.

Last, a **random vector** $r$ perturbs the code. Each draw gives another guess, and the min-of-N
loss, with $n = 2$, gives the network a reason to use it. When we want a single answer we set
$r = 0$.
"""

# %%
viz.flow(
    ["[2 × 64 × 64]\npicture, mask", "convolutions", "[code]", "*add\nthe random vector r"],
    ["[code]", "transposed convolutions\nwith the encoder's maps", "[9 × 16 × 16]\nthree sheets"],
    ["[code]", "fully connected layers", "[768]\n256 free points"],
    ["[sheets, free points]", "*join", "[1024 × 3]", "min-of-N loss"],
)

# %% [markdown]
r"""
The paper paints one sheet of 24 × 32 points. Ours has as many points on three sheets of 16 × 16.
They start out flat, facing the camera, and the network learns how to bend them, which saves time.

### Exercise 7: from two branches to one set

There are $S$ sheets and $M$ free points. The channels of `sheets` are x, y, z of the first sheet,
then x, y, z of the second, and so on. A row of `free` runs x, y, z, x, y, z too. Return all the
points, in any order. For one sheet of two pixels with the channels $(1, 2)$, $(3, 4)$ and $(5, 6)$,
and `free` $= (7, 8, 9)$, they are $(1, 3, 5)$, $(2, 4, 6)$ and $(7, 8, 9)$.
"""


# %% tags=["exercise:join_branches"]
def join_branches(sheets, free):
    """(B, 3 S, H, W) and (B, 3 M) -> (B, S H W + M, 3)"""
    ### BEGIN SOLUTION
    B, _, H, W = sheets.shape
    on_sheets = sheets.reshape(B, -1, 3, H, W).permute(0, 1, 3, 4, 2).reshape(B, -1, 3)
    return torch.cat([on_sheets, free.reshape(B, -1, 3)], dim=1)
    ### END SOLUTION


# %% tags=["check:join_branches"]
check("join_branches")

# %% [markdown]
r"""
We train one network **live**, for five epochs, which takes about a minute. Then we load the
**shipped** weights, which come with the course: the same network after 13 epochs on five times as
many shapes, none of them in our test set. Your function assembles the answers of both. **Predict**
which baselines each will beat, and by which score.
"""

# %%
options = {"epochs": by_scale(SCALE, 1, 5, None), "seed": SEED, "device": device}
run = training.train("psgn", dataset, SCALE, **options, on_report=viz.LiveCurves("chamfer"))
live, (shipped, _) = run.model.cpu(), training.load_shipped("psgn")
join = use("join_branches")


@cached
@torch.no_grad()
def reconstruct(pictures, model=shipped):
    return torch.cat([join(*model.branches(batch)) for batch in pictures.split(64)])


answers = baseline_answers | {
    "live": reconstruct(test.pictures, live),
    "shipped": reconstruct(test.pictures, shipped),
}
results = {name: scores(clouds, test.points) for name, clouds in answers.items()}
viz.table(results)

# %% [markdown]
r"""
In mean Chamfer distance, the live network already beats retrieval, though not yet our well-informed
class mean. The shipped one beats both. That is not merely because it has seen more shapes: given
the same 12,000, retrieval reaches only 0.021.

The other columns are more sobering. Retrieval's *median* is far below its mean: it is usually good,
and now and then badly wrong. And by the EMD, both baselines beat both networks, which were never
asked to spread their points evenly. Which method is best depends on the distance that you choose,
so look at the clouds as well. We draw them from 40° to the right of where the camera stood.
"""

# %%
rows = [dataset.classes.index(name) for name in ("airplane", "chair", "lamp", "mug", "table")]
names = [dataset.classes[row] for row in rows]
shown = {name: answers[name][rows] for name in ("retrieval", "live", "shipped")}
show_clouds(names, shown | {"truth": test.points[rows]})

# %% [markdown]
r"""
The live network has the rough bulk of each object. The shipped one gives shapes that you can name,
hidden sides included. But it shows the habits of section 2: edges are hazy, and where the place of
a leg is in doubt there is a thin scatter of points instead of a leg.

### Question 1

Retrieval's clouds look sharper than the network's, yet its mean Chamfer distance is much worse.
Explain both facts. Then name a use of a reconstruction for which you would distrust the Chamfer
distance, and say what you would measure instead.
"""

# %% [markdown] tags=["written:sharp_or_close"]
r"""
Retrieval returns a real, evenly sampled shape, so it is always sharp, but it commits to another
object's details and depth. When those are wrong, whole parts are far from the truth, and squaring
makes such misses dear. The network minimises the expected Chamfer distance, so it gives a mean
shape: a few points wherever a surface might be. That is never far off, and looks blurred. For
meshing the cloud, or for deciding where a gripper can pass, stray points and uneven density matter
and the Chamfer distance hardly sees them. The EMD, or an F-score with a small threshold, would.

**Rubric.** 1 point: retrieval commits and is punished for large misses, while the network hedges
because that is what its loss prefers. 1 point: a use in which density or sharpness matters, with a
measure that is sensitive to it.
"""

# %% [markdown]
r"""
### What each branch does

Do the branches divide the work as intended? Below, the sheets' points are blue and the free points
red. Underneath is the first sheet alone, with each pixel joined to its neighbours in the grid. From
here on, all results are those of the shipped weights.
"""


# %%
@cached
@torch.no_grad()
def predict_branch_points(pictures):
    """Return the points of the sheets (B, 3, 16, 16, 3) and the free points (B, 256, 3)."""
    clouds = shipped(pictures)  # the library lists the sheets first, row by row
    return clouds[:, :768].unflatten(1, (3, 16, 16)).clone(), clouds[:, 768:].clone()


sheets, free = predict_branch_points(test.pictures)
branch_panels = {
    name: [
        viz.points(sheets[row].flatten(0, 2), "blue", name="deconvolution", size=1.8),
        viz.points(free[row], "red", name="fully connected", size=2.2),
    ]
    for name, row in zip(names, rows, strict=True)
}
for name, grid in zip(names, sheets[rows, 0], strict=True):
    branch_panels[f"{name}: a sheet"] = [
        viz.lines(g[:-1].flatten(0, 1), g[1:].flatten(0, 1), "blue", size=1.5)
        for g in (grid, grid.transpose(0, 1))
    ]
viz.show(branch_panels, columns=len(names), view=(40, 20), height=400)

step_on_sheet = float(sheets.diff(dim=3).norm(dim=-1).median())
step_in_free = float(free.diff(dim=1).norm(dim=-1).median())
print(f"From one point to the next: {step_on_sheet:.2f} on a sheet, {step_in_free:.2f} if free")

# %% [markdown]
r"""
Neighbouring pixels land close together, though no loss asks for it: shared convolution weights make
smooth maps the easy ones to learn. A sheet bends round the mug and crumples onto the lamp. The free
points have no such order, and they supply most of the far-flung parts, such as legs, the handle and
the airplane's tail. The division is a tendency and no more, for both colours turn up on the large
surfaces.

## 7. One view, several shapes

Now we let $r$ vary, and draw eight guesses for each test picture. **Predict:** in which of the
directions x, y and z will the guesses disagree most about the size of the object? We show the
picture on which they disagree most, with its smallest and its largest guess.
"""


# %%
@cached
@torch.no_grad()
def sample_guesses(samples):
    """Return eight guesses for each picture, and the error of the best of the first 1, 2 and 8."""
    guesses = torch.cat([shipped.guesses(batch, 8) for batch in samples.pictures.split(32)])
    errors = {n: float(generation.min_of_n(guesses[:, :n], samples.points)) for n in (1, 2, 8)}
    return guesses, errors


torch.manual_seed(SEED)
guesses, error_of = sample_guesses(test)
sizes = guesses.amax(dim=2) - guesses.amin(dim=2)  # (pictures, guesses, 3)
doubt = sizes.std(dim=1)
print(
    "Deviation of the size:", *(f"{a} {v:.3f} " for a, v in zip("xyz", doubt.mean(0), strict=True))
)
print("Chamfer distance of the best of", *(f"{n}: {v:.4f} " for n, v in error_of.items()))

row = int(doubt.sum(dim=1).argmax())
order = sizes[row].sum(dim=1).argsort()
show_pictures(test[[row]], [dataset.classes[test.labels[row]]])
choices = {"smallest guess": guesses[row, order[0]], "largest guess": guesses[row, order[-1]]}
choices["truth"] = test.points[row]
viz.show({name: viz.points(cloud, size=1.8) for name, cloud in choices.items()}, view=(75, 20))

# %% [markdown]
r"""
They disagree most along x, the line of sight. Width can be read off the picture, and height
roughly, but the length of a sofa seen from its end cannot. That is what the network has learned to
spend its randomness on. The best of several guesses is closer to the truth than a single one. The
variety is modest, however: with $n = 2$ the guesses stretch and shift one shape, and do not offer
different designs.

## 8. Classes that it has never seen

Has the network learned about shape, or about eight classes? Here are four others. They have no
class mean, and retrieval can only offer the nearest familiar thing. **Predict** which of benches,
stairs, stools and vases will suffer most.
"""


# %%
def try_on(other):
    """Score the shipped network and retrieval on a set's classes, and show a few shapes."""
    samples = other.test
    clouds = {"retrieval": retrieve_shapes(train, samples.pictures)}
    clouds["shipped"] = reconstruct(samples.pictures)
    errors = {name: ops.chamfer_distance(c, samples.points) for name, c in clouds.items()}
    groups = {name: samples.labels == label for label, name in enumerate(other.classes)}
    groups["all classes"] = samples.labels >= 0
    table = {k: {m: float(e[own].mean()) for m, e in errors.items()} for k, own in groups.items()}
    viz.table(table, "Chamfer distance")
    names = other.classes[:5]
    firsts = [int(groups[name].nonzero()[0]) for name in names]
    show_pictures(samples[firsts], names)
    show_clouds(names, {"shipped": clouds["shipped"][firsts], "truth": samples.points[firsts]})
    return table


unseen = try_on(load_unseen(SCALE))

# %% [markdown]
r"""
The error is several times that on familiar classes, yet still well below retrieval's. So the
network does more than look shapes up, but it leans heavily on what it knows. A stool is nearly a
small table, and does best. Stairs resemble nothing in the training set, and come out as furniture.

If `DATA` is a folder of meshes with z up, the next cell renders eight of each class and repeats the
test. Those shapes were drawn by people, so even their chairs are new to the network.
"""

# %%
if DATA != "pictures":
    try:
        real = try_on(pictures_of_folder(DATA, per_class=by_scale(SCALE, 1, 8, 50)))
    except ValueError as data_error:
        print(data_error, "The lesson stays with the built-in pictures.")

# %% [markdown]
r"""
## 9. A photograph of your own

Photograph one whole object, upright, from a little above and from two or three times its own size
away. Then make a **mask** in any image editor: white on the object, black elsewhere, gaps between
legs included. A cut-out on a transparent background, such as a phone can make, needs no mask.

`read_photograph` turns the files upright, removes the background and the colour, and crops as the
training pictures were cropped. Until you give it paths it gets a stand-in, which the next cell
renders and stores as a phone would: lying on its side, with a note that says which way is up.
"""


# %%
@cached
def render_chair():
    """Return a noisy colour image of a chair in front of a wall, and the chair's mask."""
    camera = Camera.looking_at((2.0, -1.3, 1.4), (0, 0.1, 0.45), width=300, height=400, fov=28)
    view = render(data.make_shape("chair", seed=3), camera, face_colors=(0.75, 0.45, 0.25))
    wall = np.linspace((0.9, 0.9, 0.8), (0.4, 0.5, 0.45), 400)[:, None]
    image = np.where(view.faces[..., None] >= 0, view.colors, wall)
    return image + np.random.default_rng(SEED).normal(0, 0.02, image.shape), view.faces >= 0


colours, chair_mask = render_chair()
photo_directory = tempfile.TemporaryDirectory()
stand_in = Path(photo_directory.name) / "photo.jpg", Path(photo_directory.name) / "mask.png"
note = Image.Exif()
note[ExifTags.Base.Orientation] = 6
Image.fromarray(np.rot90(255 * colours.clip(0, 1)).astype(np.uint8)).save(stand_in[0], exif=note)
Image.fromarray(chair_mask).save(stand_in[1])
viz.images({"stand-in photograph": colours, "its mask": chair_mask}, columns=5, colorscale="gray")

# %%
PHOTO = None  # your photograph, such as "mug.jpg"
MASK = None  # its mask, such as "mug-mask.png"; leave None for a cut-out

try:
    picture = read_photograph(PHOTO, MASK) if PHOTO else read_photograph(*stand_in)
except ValueError as photo_error:
    print(photo_error)
else:
    show_pictures(data.Samples(pictures=picture[None]), ["the network's input"])
    own = reconstruct(picture[None])[0]
    viz.show(viz.points(own, size=2.2), "The camera was on the +x side", view=(40, 20), height=380)

# %% [markdown]
r"""
The stand-in is kinder than reality. Real things have patterns, highlights and shadows, which our
renderer never drew, so expect the outline to do most of the work.

### Question 2

You photograph a mug whose handle is hidden behind it. Describe what a network trained with the
plain Chamfer loss would put at the back, and what the min-of-N loss could give instead. A friend
then reports the best of 1,000 guesses for each test picture as the network's error. Why is that
not comparable with the error of retrieval?
"""

# %% [markdown] tags=["written:hidden_handle"]
r"""
The handle could be anywhere in the hidden sector, at several sizes. The Chamfer mean covers all
those places thinly, since leaving a possible handle without any point costs more than a few
misplaced points: a haze behind the mug, and no handle. With min-of-N only the best guess is
charged, so different values of $r$ can each commit to one handle. But picking the best guess needs
the true shape, which a user does not have, and the figure improves with every extra guess, even for
a network that guesses wildly. Retrieval gave one answer. Either both get one, or both get their
best of 1,000.

**Rubric.** 1 point: a thin spread over the possible places, against guesses that each commit.
1 point: the best guess is chosen with the truth, so the methods must get equally many.
"""

# %% [markdown]
r"""
## 10. Taking stock

The paper trained on renderings of ShapeNet, at 192 × 256 pixels and in colour, with a far larger
network. Its rival was 3D-R2N2, which predicts voxels, so it converted its points to voxels and
compared the overlap with the truth. That is another score on other shapes, so the two columns
below cannot be compared.
"""

# %%
chamfer_of = {name: row["Chamfer"] for name, row in results.items()}
viz.table(
    {name: {"here: Chamfer distance": f"{value:.4f}"} for name, value in chamfer_of.items()}
    | {
        "shipped, unseen classes": {
            "here: Chamfer distance": f"{unseen['all classes']['shipped']:.4f}"
        }
    }
    | {"3D-R2N2, one view": {"paper: IoU": "0.56"}, "the paper's network": {"paper: IoU": "0.64"}}
)

# %% tags=["outcome"]
stray, crowded = reaction.values()
assert stray["Hausdorff"] > stray["Chamfer"] > stray["EMD"]
assert crowded["EMD"] > 5 * max(crowded["Chamfer"], crowded["Hausdorff"])
assert step_in_free > 3 * step_on_sheet
assert error_of[8] < error_of[2] < error_of[1]
assert doubt.mean(0).argmax() == 0
assert chamfer_of["shipped"] < min(chamfer_of["class mean"], chamfer_of["retrieval"])
if SCALE == "laptop":
    haze, crisp = (means[rings, name].norm(dim=1).std() for name in ("Chamfer", "EMD"))
    assert haze > 0.05 and crisp < 0.01
    assert means[mugs, "Chamfer"][:, 0].min() < -0.9 < 0.9 < means[mugs, "Chamfer"][:, 0].max()
    assert (means[mugs, "EMD"].norm(dim=1) < 0.6).any()
    handles = {(bool(x.min() < -0.9), bool(x.max() > 0.9)) for x in pair[..., 0]}
    assert handles == {(True, False), (False, True)}
    assert chamfer_of["class mean"] < chamfer_of["live"] < chamfer_of["retrieval"]
    assert results["retrieval"]["its median"] < 0.6 * chamfer_of["retrieval"]
    emd_of = {name: row["EMD"] for name, row in results.items()}
    assert max(emd_of["class mean"], emd_of["retrieval"]) < min(emd_of["live"], emd_of["shipped"])
    strange = unseen["all classes"]
    assert 2 * chamfer_of["shipped"] < strange["shipped"] < 0.75 * strange["retrieval"]
    assert min(unseen, key=lambda name: unseen[name]["shipped"]) == "stool"
    assert max(unseen, key=lambda name: unseen[name]["shipped"]) == "stairs"

# %% [markdown]
r"""
**What to remember.** A loss for sets must choose which points to compare. Nearest neighbours are
cheap and overlook density; a matching sees density and is dear. Under uncertainty the loss decides
what the answer looks like, and charging only the best of several guesses lets them commit. And
always ask how well plain recognition would have done.

**Its limits.** The output is a fixed number of loose points, with no surface, no inside and no true
size. Thin parts blur. The network needs a mask, an upright object and a view like those it was
trained on, and what it puts on the hidden side is a habit of its training set, not a measurement.
Later methods bend sheets into meshes (AtlasNet), predict a field of occupancy, or replace the
random vector by a diffusion process.

To go further, `course3d train psgn --out runs/psgn` trains this network for longer from a terminal,
the hackathon's [shape track](hackathon/shape.ipynb) sets a score to beat, and
lesson 15 generates voxels instead.

**Papers**

- Fan, Su and Guibas. *A Point Set Generation Network for 3D Object Reconstruction from a Single
  Image.* CVPR 2017.
- Choy, Xu, Gwak, Chen and Savarese. *3D-R2N2: A Unified Approach for Single and Multi-view 3D
  Object Reconstruction.* ECCV 2016.
- Groueix, Fisher, Kim, Russell and Aubry. *A Papier-Mâché Approach to Learning 3D Surface
  Generation.* CVPR 2018: AtlasNet.
- Tatarchenko, Richter, Ranftl, Li, Koltun and Brox. *What Do Single-view 3D Reconstruction Networks
  Learn?* CVPR 2019: the case for recognition baselines, the viewer's frame and the F-score.
"""

# %%
progress()
