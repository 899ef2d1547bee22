# %% [markdown]
r"""
# 6. KPConv

**What is a convolution, once there is no grid?**

A convolution on an image has one set of weights for "the pixel above" and another for "the pixel
to the left". In a cloud, no point is exactly above any other. PointNet++ gets round this by handing
each neighbour's offset to an MLP and keeping a maximum. KPConv takes the other road. It keeps the
convolution, with weights that sit at places in space, and removes only the grid.

By the end you will be able to

- write a convolution as one matrix a position, and extend it to positions in between;
- show that KPConv on a lattice is exactly `conv3d`;
- place kernel points by repulsion, and even out a cloud with a grid;
- read a learned kernel, and train KPConv to classify and to segment;
- say what a deformable kernel adds, and why it needs two more losses.

**Time:** about 90 minutes, of which the computer needs three. **You need:** lessons 4 and 5.
Set `DATA` to a folder such as ModelNet40's to classify real shapes in section 7; the other sections
always use the built-in ones. The numbers in the text are for the built-in shapes at laptop scale,
and yours may differ by two or three points.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "shapes"
DEVICE = "auto"
SEED = 0

# %%
import copy
import math

import torch
from torch import nn

from course_lib import data, layers, models, ops, training, viz
from course_lib.data.shapes import TWINS
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry import rotation
from course_lib.notebook import cached, interruptible
from course_lib.scales import by_scale

begin("06_kpconv")
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. One matrix a position

A $3 \times 3$ convolution from $C$ channels to $D$ has $9CD$ weights. We usually picture them as
$D$ filters, each a small block. Cut the same weights the other way, by **position**, and they are
nine matrices $W_{uv}$, each of size $C \times D$. With a pixel's channels as a row $f$,

$$\text{out}(i, j) = \sum_{u=0}^{2} \sum_{v=0}^{2} f(i + u,\, j + v)\; W_{uv}.$$

In words: *visit each neighbour, multiply its features by the matrix that belongs to its position,
and add.* (Like every deep learning library, we do not flip the filter. We also leave out the bias.)
"""

# %%
viz.flow(
    ["[9 × C]\nthe neighbours", "*look up by position\none C × D matrix each", "multiply"]
    + ["[9 × D]\ntheir votes", "sum", "[D]\none output pixel"]
)

# %% [markdown]
r"""
By hand, in one dimension: the three pixels $(1, 0)$, $(2, 1)$ and $(0, 3)$ have two channels each.
Let their matrices be the columns $(1, 1)^\top$, $(0, 2)^\top$ and $(5, -1)^\top$. The votes are
1, 2 and $-3$, and the output is 0.

### Exercise 1: convolve by position

Write the formula with slices and `@`, not with `conv2d`. There is no padding, so the result is two
rows and two columns smaller than the image. `matrices[u, v]` is $W_{uv}$.
"""


# %% tags=["exercise:convolve"]
def convolve(image, matrices):
    """image (H, W, C) and matrices (3, 3, C, D) -> (H - 2, W - 2, D)"""
    ### BEGIN SOLUTION
    rows, columns = image.shape[0] - 2, image.shape[1] - 2
    votes = [
        image[u : u + rows, v : v + columns] @ matrices[u, v] for u in range(3) for v in range(3)
    ]
    return sum(votes)
    ### END SOLUTION


# %% tags=["check:convolve"]
check("convolve")

# %% [markdown]
r"""
Here it runs on a picture of a fence, with $C = 1$ and $D = 2$. One output subtracts the left
neighbours from the right ones; the other subtracts the upper from the lower. Here and below, red is
positive and blue is negative.
"""

# %%
picture = torch.zeros(24, 36, 1)
picture[3:22, (torch.arange(36) % 6) >= 3] = picture[7:9] = picture[16:18] = 1
slope = torch.tensor([-1.0, 0, 1]).expand(3, 3)
edges = use("convolve")(picture, torch.stack([slope, slope.T], dim=2)[:, :, None])
viz.images(
    {"input": picture[..., 0], "right − left": edges[..., 0], "lower − upper": edges[..., 1]},
    colorscale={"input": "gray", "right − left": "RdBu_r", "lower − upper": "RdBu_r"},
)

# %% [markdown]
r"""
## 2. Between the positions

The grid did two jobs in that formula: it said who the neighbours are, and which matrix each one
gets. For a cloud, lesson 5 has already dealt with the first. The neighbours of a centre $c$ are the
points $p_j$ within a radius $r$, and their positions are the offsets $y_j = p_j - c$. So

$$\text{out}(c) = \sum_{\lVert y_j \rVert \le r} f_j\; g(y_j),$$

where the **kernel** $g$ must now supply a $C \times D$ matrix for *any* offset in the ball.

Thomas et al. (2019) store only $K$ matrices $W_i$, pin each to a **kernel point** $x_i$ in the
ball, and blend them:

$$g(y) = \sum_{i=1}^{K} h(y, x_i)\, W_i, \qquad
h(y, x_i) = \max\Big(0,\; 1 - \frac{\lVert y - x_i \rVert}{\sigma}\Big).$$

The **influence** $h$ is no MLP this time, but a fixed cone. It is 1 at the kernel point, 0.5 at a distance of $\sigma/2$, and 0
from $\sigma$ on. The distance is measured from the kernel point, not from the centre: that is how
the layer tells left from right.

### Exercise 2: linear influence

There are $M$ centres with $k$ neighbours each. Return $h$ for every neighbour and kernel point.
"""


# %% tags=["exercise:influence"]
def influence(offsets, kernel_points, sigma):
    """offsets (M, k, 3), kernel_points (K, 3) and a number -> (M, k, K)"""
    ### BEGIN SOLUTION
    distances = (offsets[:, :, None] - kernel_points).norm(dim=-1)
    return (1 - distances / sigma).clamp(min=0)
    ### END SOLUTION


# %% tags=["check:influence"]
check("influence")

# %% [markdown]
r"""
Your function now paints a flat kernel with seven points, one unit apart. With $C = D = 1$ each
matrix is one number, here positive on the right and negative on the left, like the edge filter
above. **Predict** what goes wrong when $\sigma$ is very small, and what when it is very large.
"""

# %%
influence_of = use("influence")
angles = torch.arange(6) * math.pi / 3
hexagon = torch.stack([angles.cos(), angles.sin(), 0 * angles], dim=1)
hexagon = torch.cat([torch.zeros(1, 3), hexagon])
ticks = torch.linspace(-2, 2, 101)
canvas = torch.cartesian_prod(ticks, ticks, torch.zeros(1))[:, [1, 0, 2]].view(101, 101, 3)

painted = {}
for sigma in (0.3, 0.75, 3.0):
    g = influence_of(canvas, hexagon, sigma) @ hexagon[:, 0]
    painted[f"σ = {sigma}"] = g.where(canvas.norm(dim=2) <= 1.75, torch.nan)
marks = viz.dots(50 + 25 * hexagon[:, 0], 50 + 25 * hexagon[:, 1], color="black", size=5)
viz.images(
    painted,
    "The kernel g over a ball",
    colorscale="RdBu_r",
    limits=(-1, 1),
    overlays={name: [marks] for name in painted},
)

# %% [markdown]
r"""
With a small $\sigma$ the kernel is mostly holes, and a neighbour that falls into one is not seen at
all. With a large $\sigma$ every neighbour reaches every kernel point, so that only broad trends can
be expressed. In between, the cones just overlap and cover the ball. Only the $W_i$ are learned;
$\sigma$ and the kernel points are chosen beforehand.

## 3. The layer

Building a matrix $g(y_j)$ for every neighbour would be slow. Swap the two sums instead:

$$\text{out}(c) = \sum_i \Big(\underbrace{\sum_j h(y_j, x_i)\, f_j}_{\text{collected by } x_i}\Big) W_i.$$

Each kernel point first **collects** the features near it. That turns any number of neighbours, in
any order, into exactly $K$ rows in a fixed order, and from there on we are back in section 1.
"""

# %%
viz.flow(
    ["[k × C]\nneighbours, any order", "*collect\nwith the k × K influences"]
    + ["[K × C]\nfixed order", "multiply\none matrix each", "sum", "[D]"]
)

# %% [markdown]
r"""
By hand, on a line: put kernel points at 0 and 1, with $\sigma = 1$ and the weights 10 and $-2$.

| neighbour at | its feature | influence of $x = 0$ | influence of $x = 1$ |
|---|---|---|---|
| 0.25 | 4 | 0.75 | 0.25 |
| 1 | 2 | 0 | 1 |

The first kernel point collects $3 + 0$ and the second $1 + 2$, so the output is
$3 \cdot 10 + 3 \cdot (-2) = 24$.

One trap remains. As in lesson 5, a ball has spare slots, and the query's **mask** says which count.
The library fills the others by repeating a real neighbour. A maximum would not notice, but a sum does.

### Exercise 3: kernel point convolution

`features` holds the neighbours' features, already gathered, and `h` their influences. `mask` is
`True` for a real neighbour; any other slot must add nothing. `weights[i]` is $W_i$.
"""


# %% tags=["exercise:kpconv"]
def kpconv(features, h, mask, weights):
    """features (M, k, C), h (M, k, K), mask (M, k) and weights (K, C, D) -> (M, D)"""
    ### BEGIN SOLUTION
    collected = (h * mask[..., None]).mT @ features  # (M, K, C)
    return torch.einsum("mkc,kcd->md", collected, weights)
    ### END SOLUTION


# %% tags=["check:kpconv"]
check("kpconv")

# %% [markdown]
r"""
A ball query and your two functions make the whole layer. It takes a batch of clouds, and `lengths`
if they differ in size. The centres may be the points themselves, or any other places.
"""

# %%
combine = use("kpconv")


def layer(centres, points, features, kernel, radius, slots=32, lengths=None):
    """(B, M, 3), (B, N, 3) and (B, N, C) -> (B, M, D). `kernel` is (points, weights, sigma)."""
    kernel_points, weights, sigma = kernel
    rows, mask = ops.ball_query(centres, points, radius, slots, lengths)
    offsets = ops.gather(points, rows) - centres[:, :, None]
    h = influence_of(offsets.flatten(0, 1), kernel_points, sigma)
    out = combine(ops.gather(features, rows).flatten(0, 1), h, mask.flatten(0, 1), weights)
    return out.unflatten(0, centres.shape[:2])


# %% [markdown]
r"""
### On a lattice it is `conv3d`

Does this deserve to be called a convolution? Let the points be the centres of voxels, and put 27
kernel points on the same lattice. Every neighbour then sits exactly on one kernel point, whose
influence is 1. If all the other influences are 0, the blend has become the look-up of section 1.

### Exercise 4: turn a voxel convolution into a KPConv

`weight` belongs to a `conv3d`. Its entry `weight[d, c, u, v, w]` leads from channel `c` to channel
`d`; the last three indices run along x, y and z, and `(1, 1, 1)` is the middle voxel. Voxels are
`spacing` apart. Return the 27 kernel points, in any order; their matrices, in the same order; and
the **largest** $\sigma$ for which the two layers are equal.
"""


# %% tags=["exercise:from_conv3d"]
def from_conv3d(weight, spacing):
    """weight (D, C, 3, 3, 3) and a number -> kernel_points (27, 3), weights (27, C, D), sigma"""
    ### BEGIN SOLUTION
    cells = [(i, j, k) for i in range(3) for j in range(3) for k in range(3)]
    kernel_points = spacing * (torch.tensor(cells) - 1.0)
    weights = torch.stack([weight[:, :, i, j, k].T for i, j, k in cells])
    return kernel_points, weights, spacing
    ### END SOLUTION


# %% tags=["check:from_conv3d"]
check("from_conv3d")

# %% [markdown]
r"""
For the test we round a chair onto a grid of $16^3$ voxels and give each occupied voxel four random
features. `conv3d` gets the whole grid, zeros and all. Your layer gets the occupied voxels only, as a
shuffled list of points, with a ball that just reaches the corners at $\sqrt3$ spacings.
"""

# %%
shapes = data.load("shapes", SCALE)


def of_class(samples, *names):
    wanted = torch.tensor([shapes.classes.index(name) for name in names])
    return samples[torch.isin(samples.labels, wanted)]


def example(name):
    return of_class(shapes.test, name).points[0]


torch.manual_seed(SEED)
spacing = 1 / 8
voxels = ((example("chair") + 1) / spacing).long().clamp(0, 15).unique(dim=0)
voxels = voxels[torch.randperm(len(voxels))]
features, weight = torch.randn(len(voxels), 4), torch.randn(6, 4, 3, 3, 3)

volume = torch.zeros(4, 16, 16, 16)
i, j, k = voxels.T
volume[:, i, j, k] = features.T
on_grid = nn.functional.conv3d(volume, weight, padding=1)[:, i, j, k].T

lattice, as_kernel = spacing * voxels[None], use("from_conv3d")
on_points = layer(lattice, lattice, features[None], as_kernel(weight, spacing), 1.8 * spacing)[0]
lattice_error = (on_points - on_grid).abs().max().item()
print(f"Outputs reach {on_grid.abs().max():.0f}, and differ by at most {lattice_error:.0e}.")
print(f"conv3d visited {16**3:,} voxels, and KPConv {len(voxels)} points.")

# %% [markdown]
r"""
The two agree up to rounding, and KPConv never visited the empty space. They part company as soon as
a point leaves the lattice. Take a filter whose weights along x are 1, $-2$ and 3, and slide a single
point past it. **Predict** the shape of each layer's output as a function of the point's position.
"""

# %%
filter_ = torch.zeros(1, 1, 3, 3, 3)
filter_[0, 0, :, 1, 1] = torch.tensor([1.0, -2, 3])
places = torch.linspace(-2.4, 2.4, 241)
slid = (places[:, None] * torch.tensor([1.0, 0, 0]))[:, None]  # 241 clouds of one point
gliding, jumping = (
    layer(0 * slid, cloud, torch.ones(241, 1, 1), as_kernel(filter_, 1.0), radius=2.5).flatten()
    for cloud in (slid, slid.round())
)
viz.chart(
    [
        viz.curve(places, jumping, "rounded to a voxel first", "orange"),
        viz.curve(places, gliding, "KPConv", "blue"),
    ],
    "The output as one point slides past the centre",
    x="offset along x, in voxels",
    y="output",
)

# %% tags=["outcome"]
assert lattice_error < 1e-4
assert gliding.diff().abs().max() < 0.11 and jumping.diff().abs().max() > 4.9

# %% [markdown]
r"""
A voxel grid ignores every movement within a cell, and then jumps at its wall. KPConv passes through
the same values at the lattice and joins them with straight lines. It knows *where in the cell* a
point lies.

## 4. Where to put the kernel points

Freed from the grid, we need neither 27 points nor a cube. We want any number $K$, spread evenly
through a ball. The paper lets physics choose: the points repel each other like electric charges,
a spring pulls each towards the centre, and one is held at the centre. They settle at a minimum of

$$E = \sum_i \Big( \lVert x_i \rVert^2 + \sum_{l \ne i} \frac{1}{\lVert x_i - x_l \rVert} \Big).$$

By hand: with one point at the centre and another at a distance $d$, $E = d^2 + 2/d$, since the pair
is counted from both ends. That is 5 at $d = 2$, and least at $d = 1$.

### Exercise 5: the energy

Return $E$. We shall descend its gradient, so keep each point's zero distance to itself away from
any division or root. `torch.pdist(points)` lists the distance of each pair once, and has no such zeros.
"""


# %% tags=["exercise:kernel_energy"]
def kernel_energy(points):
    """(K, 3) -> a tensor that holds one number"""
    ### BEGIN SOLUTION
    pull = (points**2).sum()
    push = 2 * (1 / torch.pdist(points)).sum()
    return pull + push
    ### END SOLUTION


# %% tags=["check:kernel_energy"]
check("kernel_energy")

# %% [markdown]
r"""
We start from random points and go downhill. **Predict** the figures that 4, 6 and 12 points will
form around the central one.
"""

# %%
energy = use("kernel_energy")


@cached
def descend(loss_of, start, rate, steps=400):
    """The tensor that Adam reaches from `start`."""
    value = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([value], rate, betas=(0.9, 0.9))
    for step in interruptible(range(steps)):
        optimiser.param_groups[0]["lr"] = rate * (1 - step / steps)
        optimiser.zero_grad()
        loss_of(value).backward()
        optimiser.step()
    return value.detach()


def with_centre(free):
    return torch.cat([torch.zeros(1, 3), free])


def settled(count):
    """Kernel points, scaled so that the outer ones lie at a mean distance of 1."""
    torch.manual_seed(SEED)
    free = descend(lambda free: energy(with_centre(free)), torch.randn(count - 1, 3), rate=0.1)
    return with_centre(free / free.norm(dim=1).mean())


def cage(kernel_points):
    """The kernel points, with a line between outer ones that are next to each other."""
    outer = kernel_points[1:]
    gaps = torch.cdist(outer, outer).fill_diagonal_(torch.inf)
    a, b = (gaps < 1.35 * gaps.min()).triu().nonzero().T
    return [
        viz.lines(outer[a], outer[b], "grey"),
        viz.points(outer, "blue", size=6),
        viz.points(kernel_points[:1], "red", size=6),
    ]


kernels = {count: settled(count) for count in (5, 7, 13, 15)}
viz.show({f"K = {count}": cage(points) for count, points in kernels.items()})

# %% tags=["outcome"]
# The regular solids in a unit sphere.
for point_count, edge_length, edge_count in (
    (5, (8 / 3) ** 0.5, 6),
    (7, 2**0.5, 12),
    (13, 1.0515, 30),
):
    assert ((torch.pdist(kernels[point_count][1:]) - edge_length).abs() < 0.02).sum() == edge_count
assert abs(energy(kernels[15]) / energy(torch.tensor(layers.repelled_points(15))) - 1) < 1e-3

# %% [markdown]
r"""
A tetrahedron, an octahedron and an icosahedron appear, although the energy mentions none of them.
The paper uses $K = 15$, and so shall we: the centre and a shell of 14. The shell is scaled to about
two thirds of the ball's radius, and each layer turns its copy at random. That is why the kernel
points must be saved along with the weights.

## 5. Grid subsampling

A sum has a weakness that a maximum has not: scan a wall twice as densely, and every output doubles.
A fixed radius does not cure this. It fixes the *size* of a neighbourhood, but not the number of
points in it. So KPConv first evens out the cloud. It lays a grid over space, and replaces the points
in each occupied cell by their **mean**. Unlike a voxel's centre, the mean stays close to the surface.

By hand, with cells of side 0.5: the numbers $-0.2$, 0.1, 0.3 and 0.9 lie in the cells $-1$, 0, 0
and 1, and become $-0.2$, 0.2 and 0.9.

### Exercise 6: grid subsampling

A point $p$ lies in the cell $\lfloor p / \text{cell} \rfloor$. Return one mean for each occupied
cell, in any order. `cells.unique(dim=0, return_inverse=True)` gives the distinct rows, and tells
for each point `which` of them it has. `sums.index_add(0, which, points)` adds each point to that row.
"""


# %% tags=["exercise:grid_subsample"]
def grid_subsample(points, cell):
    """points (N, 3) and a number -> (M, 3)"""
    ### BEGIN SOLUTION
    cells = (points / cell).floor()
    _, rows, counts = cells.unique(dim=0, return_inverse=True, return_counts=True)
    sums = points.new_zeros(len(counts), 3).index_add(0, rows, points)
    return sums / counts[:, None]
    ### END SOLUTION


# %% tags=["check:grid_subsample"]
check("grid_subsample")

# %% [markdown]
r"""
The cell now sets every other length. We follow the authors' code: the ball's radius is **2.5
cells** and $\sigma$ is **1.2 cells** (the paper has 1.0).

Here is a flat floor, scanned from one end, so that its density falls tenfold along its length. The
floor is the same everywhere, and a layer ought to say so. We give every point the feature 1, and
add up what the 14 outer kernel points collect. **Predict** which neighbourhoods give a level output:
a ball, the 20 nearest points, or a ball after grid subsampling.
"""

# %%
subsample = use("grid_subsample")
CELL = 0.1
RADIUS, SIGMA = 2.5 * CELL, 1.2 * CELL
kernel_points = 0.66 * RADIUS * kernels[15]

torch.manual_seed(SEED)
along = -4 * (1 - 0.9 * torch.rand(16_000)).log10()  # from 0 to 4, ever more thinly
floor = torch.stack([along, 4 * torch.rand(16_000) - 2, torch.zeros(16_000)], dim=1)
stations = torch.linspace(0.3, 3.7, 18)
probes = torch.cartesian_prod(stations, torch.linspace(-1.7, 1.7, 20), torch.zeros(1))


@cached
def output_along(points, radius, slots):
    """The mean output at each station, as a multiple of that at the last one."""
    shell = (kernel_points[1:], torch.ones(14, 1, 1), SIGMA)
    out = layer(probes[None], points[None], torch.ones(1, len(points), 1), shell, radius, slots)
    means = out.view(len(stations), -1).mean(dim=1)
    return means / means[-1]


levels = {
    "ball": output_along(floor, RADIUS, 640),
    "20 nearest": output_along(floor, math.inf, 20),
    "grid, then ball": output_along(subsample(floor, CELL), RADIUS, 640),
}
reach = ops.knn(probes[None], floor[None], 20)[0][0, :, -1].view(len(stations), -1).mean(dim=1)
print(f"The 20 nearest reach {reach[0]:.2f} at the dense end and {reach[-1]:.2f} at the thin one.")
viz.chart(
    [viz.curve(stations, out, name, marks=True) for name, out in levels.items()],
    "The same floor, at a falling density",
    x="distance along the floor",
    y="relative output",
)

# %% tags=["outcome"]
assert levels["ball"][0] > 5.5
assert (levels["grid, then ball"] - 1).abs().max() < 0.15
assert levels["20 nearest"][0] < 0.25 and 0.04 < reach[0] < 0.065

# %% [markdown]
r"""
The plain ball reports the scanner, not the floor: its output is seven or eight times as large at
the dense end. The 20 nearest points fail in the opposite way. Where the scan is dense they huddle
within about 0.05 of the centre, almost out of reach of the outer kernel points. A kernel has a
fixed size, and it needs a neighbourhood of that size. Only the grid and the ball together give a
nearly level line.

A grid also gives us **stride**. Double the cell, take the new, fewer points as centres and the old
ones as neighbours, and we have a convolution that halves the resolution. The ball doubles with the
cell, so it never holds more than a few dozen points. Below, one ball is marked on each grid.
"""

# %%
pyramid, cloud = {}, example("crate")
middle = cloud[(cloud - torch.tensor([0.5, 0.35, 0])).norm(dim=1).argmin()]  # of the near wall
pyramid[f"{len(cloud):,} points"] = viz.points(cloud, "blue", size=2)
for cell in (0.1, 0.2, 0.4):
    cloud = subsample(cloud, cell)
    inside = (cloud - middle).norm(dim=1) <= 2.5 * cell
    pyramid[f"cell {cell}: {len(cloud)} points\n{inside.sum()} in the ball"] = [
        viz.points(cloud[~inside], "blue", size=2 + 8 * cell),
        viz.points(cloud[inside], "red", size=2 + 8 * cell),
    ]
viz.show(pyramid)

# %% [markdown]
r"""
The price is plain too. The crate's slats are clear on the first grid, fade on the second and are gone
on the third. **Detail smaller than the first cell is lost before the network sees anything.**

### Question 1

A colleague drops grid subsampling, and instead divides each output by the number of points in its
ball. Which effect of uneven density does that remove, and which does it leave? Think of a ball whose
left half was scanned more densely than its right. What happens to the running time?
"""

# %% [markdown] tags=["written:dividing_by_the_count"]
r"""
Dividing removes a change of density that is the same throughout the ball: twice the points give
twice the sum and twice the count. It does not remove a change *within* the ball. The kernel points
on the dense side still collect a larger share, so a flat wall looks like an edge. The grid evens out
each cell separately, and so deals with both. It also bounds the number of neighbours; without it,
both the centres and the points in each ball grow with the density, and the time with its square.

**Rubric.** 1 point: the overall scale is corrected, but not the imbalance within a ball. 1 point:
the cost now grows with the density, whereas the grid bounds it.
"""

# %% [markdown]
r"""
## 6. What a kernel learns

What should the first layer take as features? Our points have no colour, and KPConv gives every one
**the constant 1**. That is not as empty as it sounds. It is the 1 of an occupied voxel: a kernel
point then collects *how much surface is near it*, and the shape enters through the offsets alone.

To see what can be learned from that, we train the smallest network we can think of on a task that
PointNet found hard: is this wall slatted (basket, crate, fence) or solid (bucket, box, screen)? It
has **one** layer, yours, with eight filters of 15 weights. A weighted sum of the filters gives each
centre a score, and the mean score of 64 centres decides. **Predict** its accuracy; guessing gets 50%.
"""

# %%
slatted, solid = zip(*TWINS[:3], strict=True)


def walls(samples):
    with_gaps, without = (of_class(samples, *names).points for names in (slatted, solid))
    labels = torch.tensor([1] * len(with_gaps) + [0] * len(without))
    return data.Samples(points=torch.cat([with_gaps, without]), labels=labels)


class OneLayer(nn.Module):
    def __init__(self, filters=8):
        super().__init__()
        self.register_buffer("kernel_points", kernel_points)
        self.weights = nn.Parameter(0.3 * torch.randn(15, 1, filters))
        self.norm, self.score = nn.BatchNorm1d(filters), nn.Linear(filters, 1)

    def responses(self, centres, points):
        even, lengths, _ = ops.grid_subsample(points, CELL)
        kernel = (self.kernel_points, self.weights, SIGMA)
        out = layer(centres, even, torch.ones_like(even[..., :1]), kernel, RADIUS, lengths=lengths)
        return self.norm(out.mT).mT.relu()  # (B, M, filters)

    def forward(self, points):
        centres = ops.gather(points, ops.farthest_point_sample(points, 64))
        score = self.score(self.responses(centres, points)).mean(dim=1)
        return torch.cat([-score, score], dim=1)  # solid, slatted


torch.manual_seed(SEED)
tiny = training.Classification(OneLayer(), data.Augmentation(turn="any"), label_smoothing=0)
schedule = training.Schedule(
    epochs=by_scale(SCALE, 1, 4, 10), batch_size=16, learning_rate=0.05, seed=SEED
)
training.fit(tiny, walls(shapes.train), schedule, device=device, progress_bar=False)
tiny_accuracy = training.evaluate(tiny, walls(shapes.test))["accuracy"]
tiny_size = sum(p.numel() for p in tiny.model.parameters())
print(f"{tiny_size} parameters tell slatted from solid in {tiny_accuracy:.0%} of the test shapes.")

# %% [markdown]
r"""
More than nine shapes in ten, with 145 parameters. One layer is enough because it is shared: a slat
looks the same wherever it stands, so every centre of every shape teaches the same few weights.

The explorer shows one filter at a time. On the left is its kernel, enlarged and coloured by weight.
Beside it are two twins, red where the filter responds. The filters are sorted by their vote, from the
most "slatted" to the most "solid". Compare the centre's weight with the shell's, at both ends.
"""

# %%
network = copy.deepcopy(tiny.model).cpu()
votes = network.score.weight[0].detach()
pairs = {
    f"{a} and {b}": torch.stack([example(a), example(b)])
    for a, b in zip(slatted, solid, strict=True)
}
with torch.no_grad():
    responses = {name: network.responses(pair, pair) for name, pair in pairs.items()}


def learned_kernel(rank=1, twins="crate and box"):
    which = votes.argsort(descending=True)[rank - 1]
    weights, response = network.weights[:, 0, which].detach(), responses[twins][..., which]
    signed = {"colorscale": [[0, "#0072B2"], [0.5, "#D8D8D8"], [1, "#C0300A"]], "limits": (-1, 1)}
    enlarged = 0.7 * kernels[15]
    cells = {
        "the kernel": [
            cage(enlarged)[0],
            viz.points(enlarged, weights / weights.abs().max(), size=13, **signed),
        ]
    }
    for name, cloud, values in zip(twins.split(" and "), pairs[twins], response, strict=True):
        strength = values / response.max().clamp(min=1e-6)
        cells[f"{name}: mean {values.mean():.2f}"] = viz.points(cloud, strength, size=3, **signed)
    side = "slatted" if votes[which] > 0 else "solid"
    return viz.scene(cells, f"This filter votes for {side} ({votes[which]:+.2f})", height=360)


viz.explore(learned_kernel, rank=range(1, 9), twins=list(pairs))

# %% tags=["outcome"]
contrast = (network.weights[0, 0] - network.weights[1:, 0].mean(dim=0)).detach()
if SCALE == "laptop":
    assert tiny_accuracy > 0.9 and tiny_size == 145
    assert contrast[votes.argmax()] > 0 > contrast[votes.argmin()]

# %% [markdown]
r"""
The strongest vote for "slatted" comes from a filter with a positive centre and a mostly negative
shell. It asks: *is there surface here, but little around?* That is true on a slat and false in the
middle of a wall. The strongest vote for "solid" has the opposite signs. Image networks learn such
**centre-surround** filters too. Most of the other filters are variations on these two.

## 7. Classification

A full network is built like a CNN for images. At each level the cell doubles and the features widen.
After the first convolution come **residual blocks**, which narrow the features to a quarter with a
per-point layer, convolve them, widen them again, and add the block's input. A mean over the last few
points and an MLP give the class. The paper's KP-CNN has five levels, from a cell of 0.02 on densely
sampled shapes. Our 1,024 points lie about 0.05 apart, so we start at 0.1 and need only three.
"""

# %%
viz.flow(
    ["[N × 3]", "*grid\ncell 0.1", "KPConv\n1 → 32", "strided block\nto cell 0.2, 64"]
    + ["strided block\nto cell 0.4, 128", "block\n128", "mean", "MLP"]
)

# %% [markdown]
r"""
For these longer runs we use `layers.KPConv`. It skips the padding, and the many pairs whose
influence is 0, but it computes what you wrote:
"""


# %%
def compare_with_library(cloud):
    """Return whether `layer` and `layers.KPConv` agree on `cloud` (1, N, 3)."""
    torch.manual_seed(SEED)
    features, conv = torch.randn(1, cloud.shape[1], 5), layers.KPConv(5, 7, RADIUS)
    indices, mask = ops.ball_query(cloud, cloud, RADIUS, 32)
    expected = conv(cloud[0], cloud[0], features[0], layers.Graph.of(indices, cloud.shape[1], mask))
    kernel = (conv.kernel_points, conv.weight.permute(1, 2, 0), SIGMA)
    return torch.allclose(layer(cloud, cloud, features, kernel, RADIUS)[0], expected, atol=1e-5)


same = compare_with_library(subsample(example("chair"), CELL)[None])
print("Same output as the library's:", same)

# %% [markdown]
r"""
We train that network, and a *coarse* one that leaves out the finest level and starts at a cell of
0.2. Each gets only **two epochs**. The vanilla PointNet of lesson 4 gets twelve, since its steps are
cheaper. **Predict** the order of the three, on the twins and on the other classes.
"""

# %%
dataset = data.load(DATA, SCALE)
print(dataset)


def trained(network, options, clouds, points=None):
    torch.manual_seed(SEED)
    augment = data.Augmentation(points, turn="any" if dataset.any_heading else "none")
    task = training.Classification(network(len(dataset.classes), **options), augment)
    schedule = training.Schedule(training.epochs_for(SCALE, clouds, dataset.train), seed=SEED)
    training.fit(task, dataset.train, schedule, device=device)
    return task


common = {"positions": "", "k": 24, "head": (128,), "dropout": 0.1}  # no coordinates as features
coarse = common | {"cell": 0.2, "widths": (32, 128), "blocks": (0, 1)}
fine = common | {"cell": 0.1, "widths": (32, 64, 128), "blocks": (0, 0, 1)}
vanilla = {"input_transform": False, "feature_transform": False}
if SCALE == "paper":
    fine = {}  # the published network
else:
    vanilla |= {"local": (32, 32), "embed": (64, 512), "head": (256, 128), "dropout": 0.1}
tasks = {
    "PointNet": trained(models.PointNetClassifier, vanilla, 50_000, points=384),
    "KPConv, coarse": trained(models.KPConvClassifier, coarse, 8400),
    "KPConv": trained(models.KPConvClassifier, fine, 8400),
}

# %%
twin_names = {name for pair in TWINS for name in pair} if DATA == "shapes" else set()
is_twin = torch.tensor([name in twin_names for name in dataset.classes])[dataset.test.labels]
accuracy = {}
for name, task in tasks.items():
    right = (training.collect(task, dataset.test).predicted == dataset.test.labels).float()
    accuracy[name] = {"all classes": right.mean().item()}
    if is_twin.any():
        accuracy[name]["the twins"] = right[is_twin].mean().item()
        accuracy[name]["the others"] = right[~is_twin].mean().item()
viz.bars(accuracy, "Test accuracy", percent=True)

# %% tags=["outcome"]
assert same
if SCALE == "laptop" and DATA == "shapes":
    pointnet, blurred, sharp = accuracy.values()
    assert sharp["all classes"] > max(0.93, pointnet["all classes"] + 0.05)
    assert sharp["the twins"] > 0.85 and 0.55 < pointnet["the twins"] < 0.72
    assert abs(blurred["all classes"] - pointnet["all classes"]) < 0.03
    assert blurred["the twins"] < sharp["the twins"] - 0.15
    assert min(scores["the others"] for scores in accuracy.values()) > 0.94

# %% [markdown]
r"""
KPConv scores about 95% and PointNet about 85%. The whole gain is on the twins, of which PointNet
gets only some 60 to 70% right. On the other classes an outline is enough, and all three do well.
The coarse network is no better than PointNet, give or take the noise: its cells are wider than the
gaps between the slats, so it is shown a crate that looks much like a box. **The first cell is the
setting to get right.** It is a length, to be chosen by looking at the data.

This network has never been told where a point *is*, only where it lies from its neighbours. We now
disturb the test clouds, without retraining. **Predict** which network suffers more from each change.
"""

# %%
torch.manual_seed(SEED)
probe = dataset.test[torch.randperm(len(dataset.test))[:320]]
clouds = probe.points[:, torch.randperm(probe.points.shape[1])]
quarter = clouds.shape[1] // 4
lopsided = ops.gather(clouds, clouds[..., 0].argsort(dim=1)[:, :quarter]).repeat(1, 4, 1)
disturbed = {
    "intact": clouds,
    "moved aside": clouds + torch.tensor([0.53, -0.31, 0.27]),
    "one end denser": torch.cat([clouds, lopsided + 0.003 * torch.randn_like(lopsided)], 1),
    "75% removed": clouds[:, :quarter],
    "tilted 45°": clouds @ clouds.new_tensor(rotation("x", math.pi / 4)).T,
}
survival = {
    name: {
        change: training.evaluate(tasks[name], probe.replace(points=points))["accuracy"]
        for change, points in disturbed.items()
    }
    for name in ("PointNet", "KPConv")
}
viz.bars(survival, "Accuracy on disturbed clouds", percent=True)

# %% tags=["outcome"]
if SCALE == "laptop" and DATA == "shapes":
    loss = {n: {k: row["intact"] - v for k, v in row.items()} for n, row in survival.items()}
    assert loss["KPConv"]["moved aside"] < 0.06 and loss["PointNet"]["moved aside"] > 0.5
    assert loss["PointNet"]["75% removed"] < 0.06 and loss["KPConv"]["75% removed"] > 0.35
    assert all(row["one end denser"] < 0.03 and row["tilted 45°"] > 0.4 for row in loss.values())

# %% [markdown]
r"""
Moving the cloud ruins PointNet, which reads coordinates, and costs KPConv a few points at most.
That matters in a room, where a chair may stand anywhere. Extra points trouble neither: the maximum
ignores them, and the grid merges them. But **missing** points hurt KPConv badly. A grid cannot fill
an empty cell, so the sums shrink and a solid wall looks full of gaps. (PointNet was trained on
random subsets, and KPConv was not; lesson 5's input dropout is the remedy to try.) Neither network
survives a tilt.

## 8. Segmentation

To label every point, the paper's KP-FCNN climbs back up the grids, like lesson 3's U-Net. The way up is
simpler than in PointNet++: each point copies the features of the nearest coarser point (in our
version, of the coarser cell that it lies in), joins them to its own from the way down, and passes
the result through a per-point layer.
"""

# %%
viz.flow(
    ["[N × 3]", "KPConv", "[fine]", "strided block", "[middle]", "strided block", "[coarse]"],
    ["[coarse]", "*copy up\njoin middle", "MLP", "*copy up\njoin fine", "MLP", "[N × parts]"],
)

# %% [markdown]
r"""
We return to the chairs of lesson 4 and score by mean IoU again. For naming parts it surely helps to
know how high a point is, so we try the constant feature alone, and the constant with the height $z$.
**Predict** whether a network that sees only offsets can tell a leg from a post of the back.
"""

# %%
chairs, test_chairs = of_class(shapes.train, "chair"), of_class(shapes.test, "chair")


def train_segmenter(name, **options):
    """Return the trained model, on the CPU, and its records on the test chairs."""
    torch.manual_seed(SEED)
    model = models.KPConvSegmenter(
        len(shapes.parts),
        head=(32,),
        cell=0.08,
        widths=(32, 64, 64),
        blocks=(0, 0, 1),
        k=24,
        **options,
    )
    task = training.PartSegmentation(model, shapes.class_of_part, data.Augmentation(turn="any"))
    epochs = training.epochs_for(SCALE, 1000, chairs)
    schedule = training.Schedule(epochs=epochs, batch_size=8, learning_rate=0.01, seed=SEED)
    training.fit(task, chairs, schedule, device=device, progress_bar=False)
    records = training.collect(task, test_chairs)
    print(f"{name}: mean IoU {records.iou.mean():.1%}")
    return model.cpu(), records


_, constant_records = train_segmenter("constant", positions="")
_, height_records = train_segmenter("with height", positions="z")


def draw_segmentation(name, index):
    cloud, target, record = (
        test_chairs.points[index],
        test_chairs.parts[index],
        height_records[index],
    )
    style = {"names": shapes.parts, "size": 2.2}
    return {
        f"the {name} chair": viz.points(cloud, labels=target, **style),
        f"{name}: IoU {record.iou:.0%}": viz.points(cloud, labels=record.predicted, **style),
        f"{name}: mistakes": [
            viz.points(cloud, "grey", size=1.5),
            viz.points(cloud[record.predicted != target], "black", size=3),
        ],
    }


ranking = height_records.iou.argsort()
viz.show(
    draw_segmentation("median", ranking[len(ranking) // 2])
    | draw_segmentation("worst", ranking[0]),
    "Truth, and the answer of the network with height",
    columns=3,
    height=580,
)

# %% tags=["outcome"]
if SCALE == "laptop":
    nearby, _ = ops.ball_query(test_chairs.points, test_chairs.points, 0.1, 48)
    parts_nearby = ops.gather(test_chairs.parts[..., None], nearby)[..., 0]
    on_a_border = (parts_nearby != test_chairs.parts[..., None]).any(dim=2)
    assert on_a_border[height_records.predicted != test_chairs.parts].float().mean() > 0.7
    assert on_a_border.float().mean() < 0.35

# %% [markdown]
r"""
It can: both networks reach a mean IoU near 90%. The coarsest ball has a radius of 0.8, enough to
see whether the seat is above or below, and the way up hands that knowledge to every point. The
height helps on some seeds and not on others. The mistakes gather where two parts meet. All points
of one cell get the same label, so no boundary can be sharper than the first grid.

## 9. Deformable kernels

A kernel fills a ball, but a scan is a thin surface. On a flat patch, many of the 15 kernel points
hang in the air and collect little. A **deformable** KPConv moves them, differently at each centre.
A rigid KPConv first looks at the neighbourhood and outputs $3K$ numbers, the shifts $\Delta_i(c)$.
The convolution proper then uses the kernel points $x_i + \Delta_i(c)$. Since $h$ is a continuous
function of their positions, the shifts can be learned by backpropagation.
"""

# %%
viz.flow(
    ["[neighbours]", "rigid KPConv", "[K × 3]\nshifts", "*move the kernel points"]
    + ["KPConv\non the same neighbours", "[D]"]
)

# %% [markdown]
r"""
There is a catch. Once a kernel point is further than $\sigma$ from every neighbour, its influence is
0, and so is the gradient that could bring it back. It is **lost**. The paper therefore adds two
losses. With $m_i = x_i + \Delta_i$ for the moved points,

$$L_\text{fit} = \sum_i \min_j \Big(\frac{\lVert y_j - m_i \rVert}{\sigma}\Big)^2, \qquad
L_\text{rep} = \sum_i \sum_{l \ne i} h(m_i, m_l)^2.$$

The first draws each kernel point to its nearest neighbour, however far that is. The second keeps
kernel points out of each other's cones. By hand, with $\sigma = 2$: one kernel point lies on a
neighbour, and a second floats one unit above it. Then $L_\text{fit} = 0 + 0.5^2 = 0.25$ and
$L_\text{rep} = 2 \cdot 0.5^2 = 0.5$.

### Exercise 7: the two losses

Return both for one centre. `torch.cdist(a, b)` gives the distance from each row of `a` to each of `b`.
We shall descend their gradients, so take the same care with zero distances as in exercise 5.
"""


# %% tags=["exercise:deformation_losses"]
def deformation_losses(moved, offsets, sigma):
    """moved (K, 3), offsets (k, 3) and a number -> fitting, repulsive: one number each"""
    ### BEGIN SOLUTION
    nearest = torch.cdist(moved, offsets).amin(dim=1)
    overlaps = (1 - torch.pdist(moved) / sigma).clamp(min=0)
    return ((nearest / sigma) ** 2).sum(), 2 * (overlaps**2).sum()
    ### END SOLUTION


# %% tags=["check:deformation_losses"]
check("deformation_losses")

# %% [markdown]
r"""
To see what each loss wants, we leave out the network and let your losses move the kernel points
directly. The neighbours lie on a flat patch. **Predict** what the fitting loss does on its own.
"""

# %%
losses = use("deformation_losses")
steps = torch.arange(-2.5, 2.6, 0.5) * CELL
patch = torch.cartesian_prod(steps, steps, torch.zeros(1))
patch = patch[patch.norm(dim=1) <= RADIUS + 1e-6]
upright = kernel_points @ torch.linalg.svd(kernel_points).Vh.T  # its principal axes as x, y and z

arranged = {
    "rigid": upright,
    "fitting only": descend(lambda m: losses(m, patch, SIGMA)[0], upright, rate=0.01),
    "both losses": descend(lambda m: sum(losses(m, patch, SIGMA)), upright, rate=0.01),
}
costs = {name: [float(v) for v in losses(m, patch, SIGMA)] for name, m in arranged.items()}
viz.show(
    {
        f"{name}: {costs[name][0]:.1f} and {costs[name][1]:.1f}": [
            viz.points(patch, "grey", size=3),
            viz.lines(moved, moved * torch.tensor([1, 1, 0]), "sky"),
            viz.points(moved, "red", size=6),
        ]
        for name, moved in arranged.items()
    },
    "Kernel points over a flat patch, with their fitting and repulsive losses",
    view=(35, 30),
)

# %% tags=["outcome"]
assert costs["rigid"][0] > 5 and costs["fitting only"][0] < 0.05 and costs["fitting only"][1] > 4
assert max(costs["both losses"]) < 1

# %% [markdown]
r"""
Fitting alone drops every kernel point onto the surface, where those from above land on or beside
those from below. Two kernel points in one place collect the same features, and one is wasted. With
both losses they spread over the patch: the ball has become a disc.

Now we train the chair segmenter once more, with a deformable kernel in its last block. The library
adds both losses to the task's. We then catch that layer's inputs, to see where its kernel points go.
"""

# %%
deformable_model, deformable_records = train_segmenter("deformable", positions="z", deformable=1)
encoder = deformable_model.encoder
conv, caught = encoder.within[-1][0].conv, []
with torch.no_grad(), conv.register_forward_pre_hook(lambda _, inputs: caught.extend(inputs)):
    encoder(test_chairs.points[:1])
with torch.no_grad():
    centres = caught[0]
    before = centres[:, None] + conv.kernel_points  # (centres, K, 3)
    after = centres[:, None] + conv.positions(*caught)

gap = {
    name: ops.knn(places.view(1, -1, 3), centres[None], 1)[0] / conv.extent
    for name, places in (("rigid", before), ("deformed", after))
}
for state, gaps in gap.items():
    lost = (gaps >= 1).float().mean()
    print(f"{state}: a kernel point is {gaps.mean():.2f} σ from the cloud; {lost:.0%} see nothing")

chosen = {"low": centres[:, 2].argmin(), "middle": centres.norm(dim=1).argmin()}
chosen["high"] = centres[:, 2].argmax()
viz.show(
    {
        f"a {name} centre": [
            viz.points(test_chairs.points[0], "grey", size=1.5),
            viz.lines(before[row], after[row], "black", size=2),
            viz.points(before[row], "sky", size=3.5, name="rigid"),
            viz.points(after[row], "red", size=5, name="deformed"),
        ]
        for name, row in chosen.items()
    },
    height=420,
)

# %% tags=["outcome"]
if SCALE == "laptop":
    ious = [r.iou.mean() for r in (constant_records, height_records, deformable_records)]
    assert min(ious) > 0.84 and max(ious) - min(ious) < 0.06
    assert gap["deformed"].mean() < gap["rigid"].mean()
    assert (gap["deformed"] >= 1).sum() < (gap["rigid"] >= 1).sum()

# %% [markdown]
r"""
The kernel points lean towards the chair, differently at each centre, and fewer of them see nothing.
The score, however, is not reliably better. It is up to five points above the rigid network's in
some runs, and below it in others. The paper finds no gain on single objects, with 92.7% against
the rigid 92.9% on ModelNet40. Its gains come on some large and varied scenes, such as the offices
of S3DIS, where the mean IoU rises from 65.4% to 67.1%. It also gives deformable layers a ball twice
as wide, for the kernel to spread into; ours keeps the same ball, to save time.

### Question 2

A deformable KPConv moves its kernel points to fit each neighbourhood. If you move the whole cloud
sideways, does the layer's output at a point change? What if you tilt the cloud? Argue from the
formulas, for the constant input feature, and say what part grid subsampling plays.
"""

# %% [markdown] tags=["written:moving_and_tilting"]
r"""
Moving the cloud changes nothing. The layer sees positions only as offsets $p_j - c$, and so does the
rigid layer that predicts the shifts, so the outputs simply move with their points. Only the grid
spoils this a little: it is fixed in space, so a moved cloud is cut into other cells, with slightly
different means. Tilting does change the output. The offsets turn but the kernel points do not, so
the neighbours meet other matrices. The shifts come from a rigid kernel with the same weakness, and
nothing forces them to turn with the cloud; any tolerance of tilt must be learned from examples.

**Rubric.** 1 point: unchanged by a move, since only offsets enter, except through the grid's cells.
1 point: changed by a tilt, with a reason why deformation guarantees nothing.
"""

# %% [markdown]
r"""
## 10. Taking stock

The papers' figures are for ModelNet40 and for all 16 classes of ShapeNetPart, after hours on a GPU.
Ours come from under a minute of training each, and by default from shapes that were made to reward
local detail. Compare the pattern down each column, not the values across.
"""

# %%
comparison = {
    "accuracy, vanilla PointNet": (accuracy["PointNet"]["all classes"], 87.1),
    "accuracy, rigid KPConv": (accuracy["KPConv"]["all classes"], 92.9),
    "part IoU, rigid KPConv": (height_records.iou.mean(), 86.2),
    "part IoU, deformable KPConv": (deformable_records.iou.mean(), 86.4),
}
viz.table({k: {"here": f"{a:.1%}", "paper": f"{b}%"} for k, (a, b) in comparison.items()})

# %% [markdown]
r"""
**What to remember.** A convolution is one matrix a position. KPConv pins the matrices to points in
a ball and blends them by distance, which on a lattice is `conv3d`. Because it sums, it needs a mask
for the padding and a grid for the density. The first cell sets every length in the network.

**Its limits.** That cell must be chosen for the data: too large and the detail is lost, too small
and the balls are empty. A grid can thin a cloud but cannot fill it. The kernel does not turn with
the shape. And neighbours are always those that are near *in space*; the next lesson lets the network
choose its own.

To go further, `course3d train kpconv --data FOLDER --minutes 10 --out runs/kpconv` trains a wider
classifier from a terminal. The recipes `kpconv-deformable`, `kpconv-parts` and `kpconv-scenes` do
the same for deformable kernels, for the parts of all classes, and for scanned rooms.

**Papers**

- Thomas, Qi, Deschaud, Marcotegui, Goulette and Guibas. *KPConv: Flexible and Deformable
  Convolution for Point Clouds.* ICCV 2019.
- Dai, Qi, Xiong, Li, Zhang, Hu and Wei. *Deformable Convolutional Networks.* ICCV 2017: learned
  shifts, for images.
- Hermosilla, Ritschel, Vázquez, Vinacua and Ropinski. *Monte Carlo Convolution for Learning on
  Non-Uniformly Sampled Point Clouds.* SIGGRAPH Asia 2018: dividing by the density instead.
"""

# %%
progress()
