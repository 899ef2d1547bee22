# %% [markdown]
r"""
# 9. Scene flow

**Where did each point go, when no point is ever measured twice?**

A single scan shows a cyclist beside the road. Two scans, a tenth of a second apart, show whether
the cyclist is about to cross it. We would like that knowledge for everything in view, including
things that no detector has a name for. But a scanner does not follow points. It throws new rays
each time, and they land in new places.

By the end you will be able to

- relate scene flow to optical flow, and score an estimate of it;
- align two clouds with ICP, and say when that is enough;
- write FlowNet3D's two new layers, the flow embedding and set upconvolution;
- judge a network trained on flying furniture by what it does in a street.

**Time:** about two hours, of which the computer needs two minutes. **You need:** lesson 5.
Set `DATA` to a folder of real pairs, such as FlyingThings3D's or KITTI's, to score them in
section 8. The numbers in the text are for the built-in data at laptop scale.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "flying"
DEVICE = "auto"
SEED = 0

# %%
import math
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from course_lib import data, ops, training, viz
from course_lib.data.flying import CAMERA
from course_lib.data.loading import BUILT_IN
from course_lib.data.street_pairs import street_pairs
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.notebook import cached, interruptible
from course_lib.scales import by_scale

begin("09_scene_flow")
torch.manual_seed(SEED)
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. A motion for every point

We are given two clouds, $\{p_i\}$ and $\{q_j\}$, called the first and the second **frame**, each in
the sensor's own axes at the time. The **scene flow** of $p_i$ is the vector $d_i$ that carries that
speck of surface to its place in the second frame. It belongs to the *first* frame, and it includes
the sensor's motion: drive forward, and a parked car flows towards you.

Nobody can label such vectors by hand, so networks learn them from simulation. The usual source is
FlyingThings3D, in which random objects tumble past a moving camera. Our built-in set imitates it
with the shapes of earlier lessons, blown up to several metres.
"""

# %%
flying = data.load("flying", SCALE)
test = flying.test
print({name: tuple(test.tensors[name].shape) for name in sorted(test.tensors)})
SHOWN = 2  # the pair in the figures
pair = test[SHOWN : SHOWN + 1]
points, next_points, flow, visible = (
    tensor[0] for tensor in (pair.points, pair.next_points, pair.flow, pair.visible)
)
FROM_SENSOR = (180, 8)
frames = [
    viz.points(points, "blue", name="first frame", size=1.6),
    viz.points(next_points, "orange", name="second frame", size=1.6),
]
viz.show(
    [*frames, viz.arrows(points[:150], flow[:150], "black", name="true flow", size=2)],
    "Two scans, seen from the sensor. Drag to see the depth",
    view=FROM_SENSOR,
    axes=False,
)

# %% [markdown]
r"""
It is tempting to write `flow = next_points - points`. But row 7 of one scan has nothing to do with
row 7 of the other, and no reordering would help. The place $p_i + d_i$ usually falls *between* the
second scan's points. Sometimes it is not scanned at all, because it has left the view or gone
behind something. Such a point is **occluded**, and is marked false in `visible`.
"""

# %%
gaps = ops.knn(test.points + test.flow, test.next_points, 1)[0][..., 0]
print(f"mean length of the true flow:  {test.flow.norm(dim=2).mean():.2f} m")
print(f"mean length of row minus row: {(test.next_points - test.points).norm(dim=2).mean():.2f} m")
print(f"occluded: {1 - test.visible.float().mean():.0%} of the points")
print(f"a visible point lands {gaps[test.visible].mean():.2f} m from the nearest scanned one")

# %% [markdown]
r"""
### Optical flow is its shadow

A camera records the same motion as **optical flow**, a shift in pixels. Our sensor looks along $+x$
with $y$ to the left and $z$ up. With a focal length of $f$ pixels it sees the point $(x, y, z)$ at

$$u = -f\,y/x, \qquad v = -f\,z/x,$$

measured rightward and downward from the middle of the image. The optical flow is the pixel of
$p_i + d_i$ less the pixel of $p_i$. Take $f = 1000$ and the point $(10, 2, 0)$, at $u = -200$.
Move it to $(8, 2, 0)$, and $u = -250$. Move it 0.5 m to the left instead, and $u = -250$ again. The
image cannot tell the two apart, and a motion along the ray it does not see at all.

### Exercise 1: optical flow

Return each point's shift in $u$ and in $v$. `flow` holds the $d_i$, and `focal` is $f$.
"""


# %% tags=["exercise:optical_flow"]
def optical_flow(points, flow, focal):
    """points and flow (N, 3) -> (N, 2) in pixels"""

    ### BEGIN SOLUTION
    def pixel(p):
        return -focal * p[:, 1:] / p[:, :1]

    return pixel(points + flow) - pixel(points)
    ### END SOLUTION


# %% tags=["check:optical_flow"]
check("optical_flow")


# %%
def strokes(starts, vectors, name, color):
    """A flat segment from each start, along its vector."""
    path = torch.stack([starts, starts + vectors, math.nan * starts], dim=1).flatten(0, 1)
    return viz.curve(*path.T, name, color)


pixels = torch.from_numpy(CAMERA.project(points)[0]).float()
shifts = use("optical_flow")(points, flow, CAMERA.fx)
viz.chart(
    [
        viz.dots(*pixels.T, "", points[:, 0], size=4),
        strokes(pixels[:150], shifts[:150], "", "black"),
    ],
    "The same 150 vectors in the image. Far points are yellow",
    x="column",
    y="row",
    x_range=(0, CAMERA.width),
    y_range=(CAMERA.height, 0),
    equal=True,
    height=480,
)

# %% [markdown]
r"""
## 2. Keeping score

The **end-point error** of an estimate $\hat d_i$ is $\lVert \hat d_i - d_i \rVert$, the distance
between the tips of the two arrows. It is not squared: an estimate that is out by $(3, 4, 0)$ has an
error of 5. Its mean is the headline figure of every paper, and it will be our training loss too.

Always ask *which points count*. Some papers leave out occluded points, some the ground, and some
everything beyond 35 m. Like FlowNet3D's authors, we score the visible points.

### Exercise 2: end-point error

Return one number: the mean error over all the points of the batch for which `counted` is true.
"""


# %% tags=["exercise:end_point_error"]
def end_point_error(predicted, flow, counted):
    """predicted and flow (B, N, 3), and a boolean mask (B, N) -> a tensor with no axes"""
    ### BEGIN SOLUTION
    return (predicted - flow).norm(dim=-1)[counted].mean()
    ### END SOLUTION


# %% tags=["check:end_point_error"]
check("end_point_error")

# %% [markdown]
r"""
A mean can hide a few wild arrows among many good ones, so two **accuracies** go with it. The strict
one is the share of points whose error is at most 0.05 m **or** at most 5% of the true flow's
length. The loose one allows 0.1 m or 10%. An error of 0.3 m on a flow of 4 m is 7.5%, which passes
the loose test only. So does an error of 0.08 m on a point at rest.

### Exercise 3: accuracy

Return the share of all the points that pass, for a `limit` such as 0.05, which is both the metres
and the fraction. Some flows are zero.
"""


# %% tags=["exercise:flow_accuracy"]
def flow_accuracy(predicted, flow, limit):
    """predicted and flow (..., 3) -> a tensor with no axes, from 0 to 1"""
    ### BEGIN SOLUTION
    errors = (predicted - flow).norm(dim=-1)
    return ((errors <= limit) | (errors <= limit * flow.norm(dim=-1))).float().mean()
    ### END SOLUTION


# %% tags=["check:flow_accuracy"]
check("flow_accuracy")

# %% [markdown]
r"""
## 3. Three answers without learning

The first baseline says that **nothing moves**. Its error is the mean length of the flow, and no
other figure means much without it. The second sends each point to its **nearest neighbour** in the
next frame.

### Exercise 4: the nearest neighbour

Return the flow that takes each of `points` to the nearest of `next_points`.
`ops.knn(queries, points, k)` returns distances and rows, each with a last axis of length `k`, and
`ops.gather(points, rows)` picks such rows.
"""


# %% tags=["exercise:nearest_flow"]
def nearest_flow(points, next_points):
    """(B, N, 3) and (B, M, 3) -> (B, N, 3)"""
    ### BEGIN SOLUTION
    _, rows = ops.knn(points, next_points, 1)
    return ops.gather(next_points, rows[..., 0]) - points
    ### END SOLUTION


# %% tags=["check:nearest_flow"]
check("nearest_flow")

# %% [markdown]
r"""
Here is a corner, seen from above, that moves 1 m to the right and 0.4 m up the page. **Predict**
which way the arrows will point on each of its two walls.
"""

# %%
to_nearest = use("nearest_flow")


def corner(count):
    along = torch.linspace(-3, 5, count)
    return torch.stack([along.clamp(min=0), (-along).clamp(min=0), 0 * along], dim=1)


before, after = corner(25), corner(90) + torch.tensor([1, 0.4, 0])
guessed = to_nearest(before[None], after[None])[0]
viz.chart(
    [
        viz.dots(*before.T[:2], "first frame", "blue"),
        viz.dots(*after.T[:2], "second frame", "orange", size=5),
        strokes(before[:, :2], torch.tensor([1, 0.4]), "true flow", "grey"),
        strokes(before[:, :2], guessed[:, :2], "to the nearest point", "black"),
    ],
    "A corner, moved",
    equal=True,
    height=400,
)

# %% [markdown]
r"""
A wall that slides along itself looks unchanged, so close up only the motion *across* a surface can
be seen. This is the **aperture problem**. Neither wall knows the answer, yet the two together do.
Any good method must combine evidence over a whole object.

The third baseline combines it over the whole *scene*, by allowing just one rigid motion. Suppose
that each point $p_i$ has a target $t_i$ and a weight $w_i$. The turn and shift with the least
weighted sum of squared distances have a closed form (Kabsch, 1976). Subtract the weighted centroids
$\bar p$ and $\bar t$, and with points as rows take a singular value decomposition, which
writes a matrix as a turn or mirror $U$, a stretch $S$, and another turn or mirror $V^\top$:

$$U S V^\top = \sum_i w_i\, (p_i - \bar p)^\top (t_i - \bar t), \qquad R = U F V^\top, \qquad
p_i \mapsto (p_i - \bar p)\,R + \bar t.$$

The diagonal matrix $F = \operatorname{diag}(1, 1, \det UV^\top)$ is the identity unless $UV^\top$
is a mirror. Then it flips one axis back, which gives the best true rotation. If the targets are
merely shifted copies, the sum is symmetric, $U = V$, and $R$ is the identity, as it should be.

### Exercise 5: the best rigid motion

Return the moved points, for one cloud. The weights need not sum to 1. `torch.linalg.svd` returns
$U$, $S$ and $V^\top$.
"""


# %% tags=["exercise:rigid_fit"]
def rigid_fit(points, targets, weights):
    """points and targets (N, 3), and weights (N,) -> (N, 3)"""
    ### BEGIN SOLUTION
    shares = weights / weights.sum()
    centred, centre = points - shares @ points, shares @ targets
    u, _, vh = torch.linalg.svd((shares[:, None] * centred).T @ (targets - centre))
    unmirror = torch.diag(torch.tensor([1, 1, torch.det(u @ vh)]))
    return centred @ u @ unmirror @ vh + centre
    ### END SOLUTION


# %% tags=["check:rigid_fit"]
check("rigid_fit")

# %% [markdown]
r"""
We have no targets, but we can guess them. **Iterative closest point** (ICP) takes the nearest
neighbours as targets, fits a rigid motion, and repeats. Each round improves the matches, which
improves the fit. Ours ignores matches longer than 1 m. **Predict** which it will align better, the
best-covered object alone or the whole scene. Then step through the rounds.
"""

# %%
fit, error_of = use("rigid_fit"), use("end_point_error")


def icp_rounds(cloud):
    history = [cloud]
    for _ in range(64):
        step = to_nearest(history[-1][None], next_points[None])[0]
        history.append(fit(history[-1], history[-1] + step, (step.norm(dim=1) < 1) + 1e-9))
    return history


owners = pair.instances[0]
subsets = {"one object": owners == owners.mode().values, "the whole scene": owners >= 0}
aligned = {name: icp_rounds(points[rows]) for name, rows in subsets.items()}


def icp_error(moving, rounds):
    rows = subsets[moving]
    estimate = aligned[moving][rounds] - points[rows]
    return float(error_of(estimate[None], flow[None, rows], visible[None, rows]))


def icp_after(moving="one object", rounds=0):
    moved = viz.points(aligned[moving][rounds], "blue", name="first frame, moved", size=1.6)
    title = f"End-point error {icp_error(moving, rounds):.2f} m"
    return viz.scene([moved, frames[1]], title, view=FROM_SENSOR, axes=False)


viz.explore(icp_after, moving=list(subsets), rounds=[0, 1, 2, 4, 8, 16, 32, 64])
print("After 64 rounds:", ", ".join(f"{name} {icp_error(name, 64):.2f} m" for name in subsets))

# %% [markdown]
r"""
Given one rigid object and a start that is close enough, ICP is right to a few centimetres. But we
picked that object with the true labels, which a sensor does not supply. Given the whole scene, it
must find one compromise between all the motions.

Now for all the test pairs, with the library's ICP, which runs until its matches stop changing.
"""

# %%
accuracy_of = use("flow_accuracy")


def report(estimates, pairs):
    """Show a table of scores on the visible points, and return each method's error."""
    seen, rows, errors = pairs.visible, {}, {}
    for name, estimate in estimates.items():
        errors[name] = float(error_of(estimate, pairs.flow, seen))
        rows[name] = {"error (m)": f"{errors[name]:.3f}"}
        for column, limit in (("strict accuracy", 0.05), ("loose accuracy", 0.1)):
            rows[name][column] = f"{accuracy_of(estimate[seen], pairs.flow[seen], limit):.0%}"
        for column, mask in (("occluded", ~seen), ("moving", pairs.tensors.get("moving"))):
            if mask is not None and mask.any():
                rows[name][f"error if {column}"] = f"{error_of(estimate, pairs.flow, mask):.3f}"
    viz.table(rows)
    return errors


@cached
def baselines(pairs):
    methods = training.FLOW_BASELINES
    return {name: method(pairs.points, pairs.next_points) for name, method in methods.items()}


baseline_estimates = baselines(test)
baseline_errors = report(baseline_estimates, test)

# %% [markdown]
r"""
The nearest neighbour is too local, and ICP too global. We want something between them, which works
out for itself which points move together.

## 4. The flow embedding

To match a point, we should know what its surroundings look like. Set abstraction from lesson 5
gives each $p_i$ a feature vector $f_i$, and with the same weights it gives each $q_j$ one, $g_j$.
We could now pick the most similar $q_j$ and call that the match. But the true match was never
scanned, and on a flat wall all the candidates look alike.

FlowNet3D (Liu, Qi and Guibas, 2019) puts the decision off. Each nearby $q_j$ is a **candidate**,
which proposes the motion $q_j - p_i$ and offers its features as evidence. Joining all the proposals
in one long vector would depend on their order. They are a set, and we know how to read a set: a
shared network $h$, then a maximum.

$$e_i = \max_{j \text{ near } i}\; h\big(q_j - p_i,\; f_i,\; g_j\big).$$
"""

# %%
viz.flow(
    [
        "[pᵢ, fᵢ]\none point of frame 1",
        "k candidates\nfrom frame 2",
        "[k × (3 + 2C)]\nqⱼ - pᵢ, fᵢ, gⱼ",
        "h: shared MLP",
        "*max over k",
        "[eᵢ]\nflow embedding",
    ]
)

# %% [markdown]
r"""
Try it on a line. A point at 0 has the feature 5. Its candidates lie at $-1$, 2 and 3, with the
features 9, 5 and 1. Let $h$ be the offset less $10\,|f - g|$. The three outputs are $-41$, 2 and
$-37$, and their maximum is 2, the offset of the candidate that looks right. A learned $h$ has many
outputs, so $e_i$ can also say "0.4 m across this wall, and I cannot tell how far along it". It is
not yet a flow, but evidence for later layers to combine.

### Exercise 6: the flow embedding

`rows` lists each point's $k$ candidates, as `ops.knn` would. Join the offset, $f_i$ and $g_j$ in
that order along the last axis. The function `h` maps `(..., 3 + 2C)` to `(..., D)`.
"""


# %% tags=["exercise:flow_embedding"]
def flow_embedding(points, features, next_points, next_features, rows, h):
    """(B, N, 3), (B, N, C), (B, M, 3), (B, M, C) and rows (B, N, k) -> (B, N, D)"""
    ### BEGIN SOLUTION
    offsets = ops.gather(next_points, rows) - points[:, :, None]
    g = ops.gather(next_features, rows)
    f = features[:, :, None].expand_as(g)
    return h(torch.cat([offsets, f, g], dim=-1)).amax(dim=2)
    ### END SOLUTION


# %% tags=["check:flow_embedding"]
check("flow_embedding")

# %% [markdown]
r"""
Handing $h$ both vectors leaves it to *learn* what "similar" means. We could instead compare them
ourselves, and hand it only the result.

| `kind` | What $h$ is told | Numbers | For $f = (3, 4)$, $g = (6, 8)$ |
|---|---|---|---|
| `"euclidean"` | $\lVert f - g \rVert$ | 1 | 5 |
| `"cosine"` | $1 - f \cdot g \,/\, (\lVert f \rVert \lVert g \rVert)$ | 1 | 0 |
| `"product"` | $f_c\, g_c$ for each feature $c$ | $C$ | (18, 32) |
| `"learned"` | $f$, then $g$ | $2C$ | (3, 4, 6, 8) |

### Exercise 7: four comparisons

Return what the table says for the given `kind`. Keep the last axis even where it has length 1. No
vector is zero.
"""


# %% tags=["exercise:compare"]
def compare(f, g, kind):
    """f and g (..., C) -> (..., 1), (..., C) or (..., 2C)"""
    ### BEGIN SOLUTION
    if kind == "euclidean":
        return (f - g).norm(dim=-1, keepdim=True)
    if kind == "cosine":
        lengths = f.norm(dim=-1, keepdim=True) * g.norm(dim=-1, keepdim=True)
        return 1 - (f * g).sum(dim=-1, keepdim=True) / lengths
    return f * g if kind == "product" else torch.cat([f, g], dim=-1)
    ### END SOLUTION


# %% tags=["check:compare"]
check("compare")

# %% [markdown]
r"""
Your two functions will now learn a task in which matching is everything. A swarm of gnats scatters,
each in its own direction. Every gnat carries a fingerprint of eight numbers, which is read with
some noise. One flow embedding and one linear layer must say where each went. As a control, `"none"`
is told only the offsets. **Predict** which comparison learns fastest.
"""

# %%
embed, compared = use("flow_embedding"), use("compare")


@cached
def learn_gnats(kind, steps):
    """Train with the comparison `kind`, and return the mean loss of every 20 steps."""

    def told(edges):
        offsets, f, g = edges.split([3, 8, 8], dim=-1)
        return offsets if kind == "none" else torch.cat([offsets, compared(f, g, kind)], dim=-1)

    width = told(torch.ones(19)).shape[-1]
    h, head = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, 16)), nn.Linear(16, 3)
    optimiser, losses = torch.optim.Adam([*h.parameters(), *head.parameters()], 0.01), []
    for _ in interruptible(range(steps)):
        gnats, moves, prints = (
            3 * torch.rand(8, 16, 3),
            torch.randn(8, 16, 3),
            torch.randn(8, 16, 8),
        )
        moved, reread = gnats + 0.3 * moves, prints + 0.2 * torch.randn_like(prints)
        rows = ops.knn(gnats, moved, 8)[1]
        estimate = head(embed(gnats, prints, moved, reread, rows, lambda edges: h(told(edges))))
        loss = error_of(estimate, moved - gnats, torch.ones(8, 16, dtype=torch.bool))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return torch.stack([window.mean() for window in torch.tensor(losses).split(20)])


kinds = ("euclidean", "cosine", "product", "learned", "none")
curves = {}
for kind in kinds:
    torch.manual_seed(SEED)
    curves[kind] = learn_gnats(kind, by_scale(SCALE, 40, 500, 2000))
print("Final error:", ", ".join(f"{kind} {curve[-1]:.3f}" for kind, curve in curves.items()))
viz.chart(
    [
        viz.curve(20 * torch.arange(len(c)) + 10, c, kind, marks=len(c) == 1)
        for kind, c in curves.items()
    ],
    "Following gnats. Every step has new swarms",
    x="training step",
    y="end-point error",
)

# %% [markdown]
r"""
The two distances learn fastest, because they arrive knowing what "similar" means. The learned
comparison stalls for about a hundred steps while it finds that out, and then nearly catches up.
With offsets alone the error stays several times higher: the nearest gnat is often the wrong one.

This task was made for distances, since its fingerprints were fixed and distinct. In a real network
the features are learned too, and may be useful for more than matching: an edge should be read
differently from a wall. FlowNet3D's authors found the learned comparison best, and it is our
default.

## 5. The way back up

Further set abstractions merge the embeddings over larger and larger regions, which is where the two
walls of a corner meet. The result lives on a few dozen centres, and must get back to every point.

PointNet++ did that by interpolation, a weighted mean of the nearest centres. A mean never leaves
the range of its inputs, and its weights know only distance. **Set upconvolution** learns the way
up. It is set abstraction with the roles changed: each *fine* point $p_i$ gathers the *coarse*
centres $c_j$ within a radius, with their features $f_j$:

$$f'_i = \max_{j \,:\, \lVert c_j - p_i \rVert \le r}\; h\big(c_j - p_i,\; f_j\big).$$

### Exercise 8: set upconvolution

`coarse` holds the $f_j$. Join the offset and $f_j$ in that order. The outputs of `h` may be
negative, and a point with no centre in reach gets zeros. The clouds are small, so you may work on
all pairs.
"""


# %% tags=["exercise:set_upconv"]
def set_upconv(points, centres, coarse, radius, h):
    """points (B, N, 3), centres (B, M, 3) and their features (B, M, C) -> (B, N, D)"""
    ### BEGIN SOLUTION
    offsets = centres[:, None] - points[:, :, None]
    z = coarse[:, None].expand(-1, points.shape[1], -1, -1)
    inside = offsets.norm(dim=-1, keepdim=True) <= radius
    outputs = h(torch.cat([offsets, z], dim=-1)).masked_fill(~inside, -math.inf)
    return torch.where(inside.any(dim=2), outputs.amax(dim=2), 0)
    ### END SOLUTION


# %% tags=["check:set_upconv"]
check("set_upconv")

# %% [markdown]
r"""
Take a rod along $x$ that swings about its middle, so that it moves sideways by $0.2\,x$. Three
centres each know their own flow $d$ and the rate of turn, $\omega = 0.2$. The centre at 2 has
$d = 0.4$. From the tip at 3 its offset is $-1$, and $h = d - \omega \cdot \text{offset}$ gives 0.6,
which is right. Here is that $h$, set by hand, beside interpolation.
"""

# %%
rod = torch.linspace(-3, 3, 61)[None, :, None] * torch.tensor([1.0, 0, 0])
centres = rod[:, 10::20]
known = torch.stack([0.2 * centres[..., 0], torch.full((1, 3), 0.2)], dim=-1)
upconv = use("set_upconv")(
    rod, centres, known, 1.5, lambda e: e[..., 3:4] - e[..., 4:] * e[..., :1]
)
interpolated = ops.interpolate(rod, centres, known)
viz.chart(
    [
        viz.curve(rod[0, :, 0], upconv[0, :, 0], "set upconvolution, and the truth", "blue"),
        viz.curve(rod[0, :, 0], interpolated[0, :, 0], "interpolation", "orange"),
        viz.dots(centres[0, :, 0], known[0, :, 0], "centres", "black", size=10),
    ],
    "Carrying a turn from three centres to the whole rod",
    x="position along the rod (m)",
    y="sideways flow (m)",
)

# %% [markdown]
r"""
## 6. FlowNet3D, and where to mix

We have all the parts. The paper calls set abstraction **set conv**. Both frames go through the
first set convs, with shared weights. They meet in the flow embedding, and from there on only the
first frame's points remain. On the way up, each level is also joined with its own features from the
way down. These are the paper's sizes:
"""

# %%
viz.flow(
    ["[2 × 2048 points]\nboth frames", "set conv\n1024, r = 0.5 m", "set conv\n256, r = 1 m"],
    ["*flow embedding\n256, r = 5 m", "set conv\n64, r = 2 m", "set conv\n16, r = 4 m"],
    ["4 set upconvs\n64, 256, 1024, 2048", "linear", "[2048 × 3]\nflow"],
)

# %% [markdown]
r"""
Why should the frames meet in the middle? They could meet anywhere.

- **Early:** at the raw points. Positions are exact, but no point knows yet what it is part of.
- **Middle:** after some set convs, when points have features and are still fairly dense.
- **Late:** after all of them, when each frame has been boiled down to a few rich descriptions.

Our laptop network has three levels, each with a quarter of the points of the one before, and
`mix_after` says how many come before the flow embedding. We train each choice live, for one pass
over the training pairs at 1,024 points. A fourth run mixes in the middle, but compares no features.
**Predict** the order of the four.
"""


# %%
def trial(**options):
    count = by_scale(SCALE, 128, 1024, 2048)
    train, held_out = (
        data.Samples(**{name: tensor[:, :count] for name, tensor in split.tensors.items()})
        for split in (flying.train, test)
    )
    run = training.train(
        "flownet3d",
        replace(flying, train=train, test=held_out),
        SCALE,
        epochs=by_scale(SCALE, 1, 1, 20),
        options=options,
        seed=SEED,
        device=device,
        progress_bar=False,
    )
    return run.metrics["test_error"]


middle, late = by_scale(SCALE, (1, 3), (1, 3), (2, 4))
trials = {
    "early": trial(mix_after=0),
    "middle": trial(mix_after=middle),
    "late": trial(mix_after=late),
    "offsets only": trial(mix_after=middle, compare="none"),
}
viz.bars(
    {"baselines": baseline_errors, "trained here": trials},
    "After about a hundred steps",
    y="end-point error (m)",
)

# %% [markdown]
r"""
Late mixing is far behind. Its 16 centres a frame lie metres apart, and are not the same places in
the two frames, so the offsets between them say little about a motion of under a metre. The other
three already beat ICP.

Between those three there is little to choose, and that is a finding. In a hundred steps the network
learns to read offsets, but not yet to use features, so it loses nothing by having none. Early
mixing even has finer offsets to read. It pays with a short reach, because its $k = 16$ candidates
among the raw points span only a small patch, and with four times as many embeddings to compute. The
paper's early and late networks are cruder than ours: one reads both clouds as a single cloud, and
the other joins one vector from each. After full training it finds the middle clearly best. Our
short runs confirm only that late is worse.

### Question 1

A long, flat wall fills the view and slides 0.5 m along itself. What can the flow embedding of a
point in its middle know about that motion, whatever its weights? Now a pillar stands out from the
wall, 3 m from that point. Trace how FlowNet3D could give the point its right flow, layer by layer.
"""

# %% [markdown] tags=["written:aperture"]
r"""
Nothing. The point's candidates form the same flat patch whether or not the wall slides, and all
have the same features, so the embedding can tell only that there was no motion across the wall. The
pillar's sides face along the wall, so the embeddings there do record the slide. The set convs after
the flow embedding pool over several metres, and bring that evidence and the wall's into one coarse
centre. The set upconvs carry the result back to the point. This relies on a learned assumption,
that surfaces which adjoin usually move together.

**Rubric.** 1 point: the local input is the same with and without the slide, so only the motion
across the wall is known. 1 point: evidence arises at the pillar, is pooled by the later set convs,
and returns through the upconvs.
"""

# %% [markdown]
r"""
## 7. The trained network

From here on we use **shipped weights**: the same laptop network, mixing in the middle, after about
8,000 steps on 2,048 points a frame. It has never met the shapes of the test pairs.
"""

# %%
network, _ = training.load_shipped("flownet3d")


@cached
@torch.no_grad()
def predict(pairs):
    batches = zip(pairs.points.split(10), pairs.next_points.split(10), strict=True)
    return torch.cat([network(*both) for both in batches])


estimates = baseline_estimates | {"FlowNet3D": predict(test)}
flying_errors = report(estimates, test)
on_pair = {name: estimate[SHOWN] for name, estimate in estimates.items()}
misses = {name: (on_pair[name] - flow).norm(dim=1) for name in ("ICP", "FlowNet3D")}
viz.show(
    {
        name: viz.points(points, miss, name="error (m)", limits=(0, 0.8), size=1.8)
        for name, miss in misses.items()
    },
    view=FROM_SENSOR,
)

# %% [markdown]
r"""
The error is about 0.24 m, just under half of ICP's. Occluded points are harder, since their motion
must be guessed from their neighbours'. The accuracies are sobering: only one arrow in four passes
even the loose test. The network finds roughly the right motion for each object, where ICP, given
one object, found it to a few centimetres.

A flow can also be judged without the truth. **Warp** the first frame, by moving each point to
$p_i + t\,\hat d_i$, and at $t = 1$ it should lie on the second. Run the slider for each method.
One of them fits the second frame perfectly and is still wrong: watch what it does to the shapes.
"""


# %%
def warp(method="FlowNet3D", t=0.0):
    moved = points + t * (on_pair | {"true flow": flow})[method]
    layer = viz.points(moved, "blue", name="first frame, warped", size=1.6)
    return viz.scene([layer, frames[1]], view=FROM_SENSOR, axes=False)


methods = ["FlowNet3D", "ICP", "nearest neighbour", "true flow"]
viz.explore(warp, method=methods, t=[0.0, 0.2, 0.4, 0.6, 0.8, 1.0])

# %% [markdown]
r"""
## 8. From flying furniture to the street

The paper's boldest experiment trains on FlyingThings3D and tests on real LiDAR scans from KITTI. It
can work because the network sees only offsets within small balls, and a moving corner looks much
the same on a cabinet as on a van. We do likewise with the simulated LiDAR of lesson 2: two sweeps
of a street, 0.1 s apart. As is usual, we remove the ground, whose rings of points travel with the
sensor, and everything more than 35 m ahead.

The network has never seen a street. **Predict** whether it beats ICP, over all the points and on
those that really move.
"""

# %%
streets = street_pairs(by_scale(SCALE, 3, 30, 400))
on_streets = baselines(streets) | {"FlowNet3D": predict(streets)}
print(f"{streets.moving.float().mean():.0%} of the points lie on something that moves")
street_errors = report(on_streets, streets)

# %% [markdown]
r"""
Over all the points it is a draw, at about 0.2 m, and ICP has the better accuracies. A street is
mostly one rigid body, which is just what ICP assumes. On the points that move, ICP is little better
than the nearest neighbour, and the network has less than half its error. The mean hides the very
points that a driver cares about.

### What moves?

Flow lets us find moving things without knowing what they are. Everything that stands still shares
one rigid motion, the reverse of the sensor's. We fit that to the flow with your `rigid_fit`,
several times, each time giving less weight to the points that disagree. Whatever is still more than
0.3 m out is called moving. This is **motion segmentation**.
"""


# %%
def moves(cloud, estimate, threshold=0.3):
    weights = torch.ones(len(cloud))
    for _ in range(10):
        left_over = (cloud + estimate - fit(cloud, cloud + estimate, weights)).norm(dim=1)
        weights = 1 / (left_over + 0.02)
    return left_over > threshold


found, overlap = {}, {}
for name, flows in (("true flow", streets.flow), ("FlowNet3D", on_streets["FlowNet3D"])):
    found[name] = torch.stack([moves(*both) for both in zip(streets.points, flows, strict=True)])
    overlap[name] = (found[name] & streets.moving).sum() / (found[name] | streets.moving).sum()
    print(f"from {name}: IoU {overlap[name]:.0%} with the points that move")

busy = int(streets.moving.sum(dim=1).argsort()[len(streets) * 3 // 4])
panels = {"what moves": streets.moving} | {f"from {name}": mask for name, mask in found.items()}
viz.show(
    {
        name: viz.points(
            streets.points[busy], labels=2 * mask[busy] - 1, names={-1: "still", 1: "moving"}
        )
        for name, mask in panels.items()
    },
    view=(180, 55),
)

# %% [markdown]
r"""
Even the true flow misses some, since a pedestrian covers less than 0.3 m between two sweeps. The
network's flow gives about half that overlap. Its errors on still things are nearly as large as the
threshold, so some of them are marked too. One more rigid fit for each cluster of marked points
would be the natural next step.

### Real scans

If `DATA` names a folder of real pairs, the next cell scores up to 20 of them with the same shipped
weights. A full LiDAR sweep, which we know by its ground labels, is cut as our streets were. It
keeps four times as many points, since it looks all round. A folder of few pairs is drawn from
several times.
"""


# %%
def drawn(record, rng):
    """A real pair as one sample, with independent draws from its two frames."""
    sweep, rows = "ground" in record.masks, []
    for cloud in (record.points, record.next_points):
        in_range = (cloud[:, 2] > 0.3) & (np.linalg.norm(cloud[:, :2], axis=1) < 35)
        kept = rng.permutation(np.flatnonzero(in_range) if sweep else len(cloud))
        rows.append(np.resize(kept, 8192 if sweep else 2048))
    first, second = (chosen[None] for chosen in rows)
    return data.Samples(
        points=torch.tensor(record.points[first]).float(),
        next_points=torch.tensor(record.next_points[second]).float(),
        flow=torch.tensor(record.flow[first]).float(),
        visible=torch.tensor(record.visible[first]),
        moving=torch.tensor(record.masks.get("dynamic", 0 * record.visible)[first]).bool(),
    )


records = []
if DATA not in BUILT_IN and not data.holds_objects(DATA):
    folder = data.browse(DATA)
    records = [r for r in (folder.test or folder.train)[:20] if hasattr(r, "flow")]
if not records:
    print(f"DATA = {DATA!r} has no real pairs with flow, so there is nothing more to score.")
else:
    rng = np.random.default_rng(SEED)
    real = data.Samples.join([drawn(r, rng) for r in records * max(1, 8 // len(records))])
    report(baselines(real) | {"FlowNet3D": predict(real)}, real)

# %% [markdown]
r"""
### Question 2

A company reports a mean end-point error of 0.04 m on LiDAR recorded in town traffic, where 2% of
the points lie on things that move, by 1 m a frame on average. Show that this figure does not prove
that their method notices any moving object. What would you ask them to report instead?
"""

# %% [markdown] tags=["written:mostly_still"]
r"""
A method that finds only the sensor's own motion, as ICP does, can be right to 0.02 m on the 98% of
points that stand still, and wrong by the full 1 m on the rest. Its mean is
$0.98 \times 0.02 + 0.02 \times 1 \approx 0.04$ m, and it has missed every moving object. I would
ask for the error on moving and on still points separately, ideally by class, since pedestrians have
few points and small motions. I would also ask for the zero-flow and ICP baselines on the same
points, and whether ground, far and occluded points were counted.

**Rubric.** 1 point: a calculation or argument that one rigid motion reaches this mean. 1 point:
separate errors for moving points, with a baseline or a statement of which points count.
"""

# %% [markdown]
r"""
## 9. Taking stock

The paper's network has about a million weights and learns from 20,000 pairs on a GPU. Our shipped
one has 73,000, and had under twenty minutes on one core. The scenes differ too, so compare the rows
within a column, and not the columns. On flying objects we see the paper's result, with a smaller
margin. In the street we match ICP, where the paper beats it.
"""

# %%
published = {"ICP": ("0.50", "0.39"), "FlowNet3D": ("0.17", "0.12")}
viz.table(
    {
        name: {
            "flying shapes, here": f"{flying_errors[name]:.2f}",
            "FlyingThings3D, paper": things,
            "streets, here": f"{street_errors[name]:.2f}",
            "KITTI, paper": kitti,
        }
        for name, (things, kitti) in published.items()
    },
    "end-point error (m)",
)

# %% tags=["outcome"]
assert torch.allclose(upconv[..., 0], 0.2 * rod[..., 0], atol=1e-5)
assert interpolated[..., 0].max() < 0.41
assert icp_error("one object", 64) < 0.1 < 0.3 < icp_error("the whole scene", 64)
if SCALE == "laptop":
    assert list(baseline_errors.values()) == sorted(baseline_errors.values(), reverse=True)
    at_start = {kind: curve[:5].mean() for kind, curve in curves.items()}
    assert set(sorted(kinds, key=at_start.get)[:2]) == {"euclidean", "cosine"}
    assert curves["learned"][2] > 0.4 and curves["learned"][-1] < 0.06
    assert all(curves["none"][-1] > 2.5 * curves[kind][-1] for kind in kinds[:4])
    others = [error for name, error in trials.items() if name != "late"]
    assert max(others) < baseline_errors["ICP"] < trials["late"]
    assert max(others) - min(others) < 0.06
    assert flying_errors["FlowNet3D"] <= 0.5 * min(baseline_errors.values())
    assert abs(street_errors["FlowNet3D"] - street_errors["ICP"]) < 0.03
    on_movers = {n: error_of(e, streets.flow, streets.moving) for n, e in on_streets.items()}
    assert on_movers["FlowNet3D"] < 0.5 * on_movers["ICP"]
    assert 0.4 < overlap["FlowNet3D"] / overlap["true flow"] < 0.65

# %% [markdown]
r"""
**What to remember.** Two scans share surfaces, not points. A flow embedding gathers each point's
candidate motions without choosing between them, further set convs combine that evidence over
objects, and set upconvs hand the answer back. Read every error beside the zero-flow and ICP
baselines, and ask which points were counted.

**Its limits.** The network sees no motion beyond the reach of its candidates. Nothing makes it keep
an object rigid. Its radii are in metres, and it expects the density that it was trained on. It also
guesses only once, where later methods warp the first frame and look again.

To go further, `course3d train flownet3d --data street-pairs --out runs/streets` trains on the
streets themselves, and a folder of real pairs can take their place. Two hackathon tracks start from
this lesson: [scene flow](hackathon/flow.ipynb), and [odometry](hackathon/odometry.ipynb), which
asks for the sensor's own motion.

**Papers**

- Liu, Qi and Guibas. *FlowNet3D: Learning Scene Flow in 3D Point Clouds.* CVPR 2019.
- Vedula, Baker, Rander, Collins and Kanade. *Three-Dimensional Scene Flow.* ICCV 1999.
- Mayer et al. *A Large Dataset to Train Convolutional Networks for Disparity, Optical Flow, and
  Scene Flow Estimation.* CVPR 2016: FlyingThings3D, from the University of Freiburg.
- Besl and McKay. *A Method for Registration of 3-D Shapes.* PAMI 1992: ICP.
- Kabsch. *A Solution for the Best Rotation to Relate Two Sets of Vectors.* Acta Crystallographica
  A, 1976.
- Wu, Wang, Li, Liu and Fuxin. *PointPWC-Net.* ECCV 2020: warping from coarse to fine.
"""

# %%
progress()
