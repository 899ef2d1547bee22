# %% [markdown]
r"""
# 12. Octrees, views and video

**Must a 3D convolution pay for the whole cube?**

Lesson 3 left us with a bill: twice the resolution costs eight times the memory. But that network
treats every cell and every axis alike, and data seldom does. A shape leaves most cells empty. Its
surface can be photographed. In a video the third axis is time. Each of these three remarks leads to
a family of networks.

By the end you will be able to

- build an octree, find a leaf from its bit string, and convolve and pool on the leaves;
- write a sparse convolution, and say what each of the two gives up;
- render a cloud, and classify it from its pictures with view pooling;
- split a convolution into space and time at equal cost, and say what a network of single frames
  cannot see.

**Time:** about two hours, of which the computer needs three to five minutes. Octrees (sections 1 to 5),
views (6 and 7) and video (8 to 10) can be read separately, once the cells above them have run.
**You need:** lesson 3. Set `DATA` to a folder such as ModelNet40's to classify real shapes; the
chair in the figures and the videos are always built in. Every network is trained here, from
scratch. The numbers in the text are for the built-in shapes at laptop scale.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "shapes"
DEVICE = "auto"
SEED = 0

# %%
import time
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional as F

from course_lib import data, geometry, layers, models, ops, training, viz
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry import voxels
from course_lib.notebook import cached
from course_lib.scales import by_scale

begin("12_octrees_views_video")
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. Most of the cube is empty

Halve the cells of a grid, and each becomes eight. A surface that crossed the old cell is nearly
flat at that scale, and crosses about four of the new ones. So the grid grows as $R^3$ but its
occupied part only as $R^2$: the finer the grid, the more of our work goes into convolving zeros.

An **octree** spends cells only where there is something to see. Start with one cube, the *root*.
If it holds any surface, **split** it into eight *children*, and treat each child in the same way,
down to the size of a voxel. A node that does not split is a **leaf**. Each split replaces one leaf
by eight, so a tree with $s$ splits has $1 + 7s$ leaves. By hand: a single occupied voxel in an
$8^3$ grid needs three splits, and 22 leaves describe all 512 voxels.

The rule is stated from the top down, but is easier to compute from the bottom up: a node is
occupied if any of its eight children is.

### Exercise 1: one level up

Given the occupied cells at one level, return those of the level above. Cell `[i, j, k]` there
covers the cells `[2i : 2i + 2, 2j : 2j + 2, 2k : 2k + 2]` here.
"""


# %% tags=["exercise:parent_level"]
def parent_level(occupied):
    """(R, R, R) booleans, with R even -> (R / 2, R / 2, R / 2) booleans"""
    ### BEGIN SOLUTION
    half = len(occupied) // 2
    return occupied.reshape(half, 2, half, 2, half, 2).any(dim=(1, 3, 5))
    ### END SOLUTION


# %% tags=["check:parent_level"]
check("parent_level")

# %%
chair = voxels.to_unit_cube(data.make_shape("chair", seed=0))
go_up = use("parent_level")


def surface(side):
    """Every cell that the chair's surface passes through."""
    return torch.from_numpy(voxels.voxelise_mesh(chair, side))


levels = {128: surface(128)}
for side in (64, 32, 16, 8, 4, 2, 1):
    levels[side] = go_up(levels[2 * side])


def leaves_at(side):
    return 1 + 7 * sum(int(level.sum()) for above, level in levels.items() if above < side)


viz.show({f"{side}³": voxels.voxel_mesh(levels[side]) for side in (4, 8, 16, 32)}, height=300)
viz.table(
    {
        f"{side}³": {
            "voxels": f"{side**3:,}",
            "occupied": f"{levels[side].sum():,}",
            "leaves": f"{leaves_at(side):,}",
            "leaves per voxel": f"{leaves_at(side) / side**3:.1%}",
        }
        for side in (16, 32, 64, 128)
    }
)

# %% [markdown]
r"""
The picture shows the occupied nodes at four depths. At each step in the table the voxels multiply
by eight and the leaves by about four, so the octree's share halves. Nothing has been lost, since
we merged only cells that were equal.

## 2. OctNet's grid of shallow octrees

A convolution asks for neighbours all the time, and in a deep tree each such question is a walk
along pointers, which a GPU does badly. OctNet (Riegler et al., 2017) compromises. It cuts space
into a regular grid of blocks of $8^3$ voxels, and gives each block its own octree, at most three
levels deep. Finding the block is a division, and leaves come in four sizes only: 8, 4, 2 and 1.

The explorer cuts through such a structure. Each square is a leaf, and the black cells are occupied.
"""


# %%
def outlined(tree, occupancy, y):
    """The slice at `y` with z up: white for empty leaves, black for full ones, grey borders."""
    zoom = 192 // tree.resolution
    rows = tree.owners()[0, :, int((y + 1) / 2 * tree.resolution)].T.flip(0)
    rows = rows.repeat_interleave(zoom, 0).repeat_interleave(zoom, 1)
    border = (rows != rows.roll(1, 0)) | (rows != rows.roll(1, 1))
    return (1 - occupancy[rows, 0]) * (1 - 0.35 * border)


def octree_of(side):
    """The structure, and the occupancy as one feature a leaf."""
    grid = levels[side][None, None].float()  # (B, C, R, R, R)
    tree = ops.GridOctree.around(grid)
    return tree, tree.from_dense(grid)


trees = {side: octree_of(side) for side in (16, 32, 64)}


def cut(y=-0.5):
    slices = {f"{r}³: {len(tree):,} leaves": outlined(tree, x, y) for r, (tree, x) in trees.items()}
    return viz.images(slices, colorscale="gray", limits=(0, 1))


viz.explore(cut, y=[-0.9, -0.6, -0.5, -0.4, -0.2, 0.0])

# %% [markdown]
r"""
Some empty regions are split for no visible reason: their surface lies in front of the slice or
behind it.

A tree this shallow needs no pointers. Number the nodes of the *complete* tree level by level. The
root is 0, its children are 1 to 8, and in general

$$\text{children}(i) = 8i + 1, \dots, 8i + 8, \qquad
\text{parent}(i) = \Big\lfloor \frac{i - 1}{8} \Big\rfloor,$$

where the child in half $x$, $y$, $z$ (each 0 or 1) comes at place $4x + 2y + z$ among its siblings.
Only the first $1 + 8 + 64 = 73$ nodes can split, so a **bit string** of 73 bits, with 1 for a
split, is the whole structure. The leaves' features are stored in a plain array, in the order of
their node numbers. Here is the tree of the single voxel $(1, 4, 2)$:
"""

# %%
speck = torch.zeros(1, 1, 8, 8, 8)
speck[0, 0, 1, 4, 2] = 1
digits = "".join(map(str, ops.GridOctree.around(speck).bit_strings().flatten().int().tolist()))
print(digits[0], "|", digits[1:9], "|", *(digits[i : i + 8] for i in range(9, 73, 8)))

# %% [markdown]
r"""
The upright bars separate the depths. Counting from 0, the bits that are set are 0, 3 and 26:

| Depth | Nodes that exist | The one that splits | Rows of the leaves |
|---|---|---|---|
| 0 | 0 | 0 | |
| 1 | 1 to 8 | 3 | 0 to 6 |
| 2 | 25 to 32 | 26 | 7 to 13 |
| 3 | 209 to 216 | | 14 to 21 |

To find a leaf's row, count the nodes that exist before it, and take away those that split, since
they store nothing. By hand, for node 27, whose parent is 3: before it come the root, eight children
for each split *before node 3* (there is one), and its two elder siblings, 25 and 26. That makes
$1 + 8 + 2 = 11$. Three of the bits before bit 27 are ones, so its row is $11 - 3 = 8$.

### Exercise 2: from bits to rows

Do the same count for any leaf other than the root. `bits` holds 73 zeros and ones, and `node` is an
integer from 1 to 584.
"""


# %% tags=["exercise:leaf_row"]
def leaf_row(bits, node):
    """(73,) and a leaf's node number -> its row in the array of features"""
    ### BEGIN SOLUTION
    parent, elder_siblings = divmod(node - 1, 8)
    earlier = 1 + 8 * bits[:parent].sum() + elder_siblings
    return int(earlier - bits[:node].sum())
    ### END SOLUTION


# %% tags=["check:leaf_row"]
check("leaf_row")

# %% [markdown]
r"""
Counting ones is a single instruction on most processors. As a test, we take the chair's most
intricate tree, walk down from its root to each of the 512 voxels, and ask for the row.
"""

# %%
find_row = use("leaf_row")
strings = trees[64][0].bit_strings().reshape(-1, 73).long()
bits = strings[strings.sum(1).argmax()]


def leaf_of(x, y, z):
    node = 0
    for half in (4, 2, 1):
        if bits[node]:
            node = 8 * node + 1 + 4 * (x // half % 2) + 2 * (y // half % 2) + z // half % 2
    return node


rows_used = sorted({int(find_row(bits, leaf_of(*voxel))) for voxel in np.ndindex(8, 8, 8)})
print(f"{bits.sum()} splits make {1 + 7 * bits.sum()} leaves.")
print(f"The voxels use {len(rows_used)} different rows, from {rows_used[0]} to {rows_used[-1]}.")

# %% [markdown]
r"""
## 3. Convolution and pooling on the leaves

A layer's features are now a matrix with one row a leaf. What should it mean to convolve them?
OctNet *defines* the answer by way of the dense grid:
"""

# %%
viz.flow(
    [
        "[L × C]\nleaves",
        "unpack\ncopy to voxels",
        "[R³ × C]",
        "*3 × 3 × 3\nconvolution",
        "[R³ × D]",
        "pack\nmean of each leaf",
        "[L × D]\nsame leaves",
    ]
)

# %% [markdown]
r"""
By hand, in one dimension: three leaves of sizes 1, 1 and 2 hold $(0, 6, 0)$, which unpacks to
$(0, 6, 0, 0)$. The filter $(1, 1, 1)$, with zeros beyond the ends, gives $(6, 6, 6, 0)$. Packing
gives $(6, 6, 3)$. The last leaf has room for only one number, so it takes the mean.

### Exercise 3: the definition

`x` has a row for each of the $L$ leaves. `owners` gives the row of the leaf that holds each voxel,
and `weight` is laid out as in `nn.Conv3d`. Unpack, apply `F.conv3d` with a border of zeros that
keeps the size, and pack. A loop over the leaves is accepted, but `index_add` is quicker.
"""


# %% tags=["exercise:leaf_conv"]
def leaf_conv(x, owners, weight):
    """x (L, C), owners (R, R, R) integers, weight (D, C, 3, 3, 3) -> (L, D)"""
    ### BEGIN SOLUTION
    dense = F.conv3d(x[owners].permute(3, 0, 1, 2), weight, padding=1)
    rows = owners.flatten()
    sums = x.new_zeros(len(x), len(weight)).index_add(0, rows, dense.flatten(1).T)
    return sums / rows.bincount()[:, None]
    ### END SOLUTION


# %% tags=["check:leaf_conv"]
check("leaf_conv")

# %% [markdown]
r"""
That saves nothing, since it builds the grid that we meant to avoid. But inside a large leaf the
filter reads the same value everywhere, and only near the rim can anything change. The library
therefore lists, once for each structure, the rows that lie in and around each leaf, and works out
each leaf's mean directly from them. It should agree with your definition, gradients included.

**Pooling** by $2^3$ halves every leaf. Eight leaves of size 1 become one, which keeps their
maximum; a larger leaf is constant, and just keeps its value. Eight trees then fit in one.
**Unpooling**, for the rising half of a U-Net, copies the values back to the finer structure.
Neither needs a mean, so both should equal their dense forms exactly.
"""

# %%
torch.manual_seed(SEED)
tree = trees[32][0]
x = torch.randn(len(tree), 4, requires_grad=True)
weight = torch.randn(6, 4, 3, 3, 3, requires_grad=True)
pooled = tree.coarser.to_dense(tree.pool(x))
pairs = {
    "convolution": (tree.conv(x, weight), use("leaf_conv")(x, tree.owners()[0].long(), weight)),
    "pooling": (pooled, F.max_pool3d(tree.to_dense(x), 2)),
    "unpooling": (tree.to_dense(tree.unpool(tree.pool(x))), F.interpolate(pooled, scale_factor=2)),
}
gaps = {}
for name, results in pairs.items():
    pull = torch.randn_like(results[0])  # any gradient from the layers above
    gradients = [torch.autograd.grad(y, x, pull, retain_graph=True)[0] for y in results]
    gaps[name] = {
        what: ((ours - dense).norm() / dense.norm()).item()
        for what, (ours, dense) in (("outputs", results), ("gradients", gradients))
    }
viz.table(
    {k: {what: f"{gap:.0e}" for what, gap in row.items()} for k, row in gaps.items()}, "Error"
)

# %% [markdown]
r"""
Only rounding separates them.

## 4. What it saves

Training keeps each layer's activations for the backward pass, and they, not the weights, are what
fills a GPU. `models.OctNet` has two convolutions and a pooling for each halving down to $8^3$; with
`dense=True` the same layers run on ordinary grids. We give both the chair, and count every byte
that autograd keeps, the octree's tables of rows included.

**Predict** how the two compare at $16^3$, and the lowest resolution at which the octree needs less
than half of the dense network's memory.
"""


# %%
@cached
def measure_cost(occupied, dense):
    """Return the saved activations in MB, and the CPU seconds of a forward and backward pass."""
    resolution = len(occupied)
    points = (occupied.nonzero()[None] + 0.5) * 2 / resolution - 1  # one in each occupied cell
    model = models.OctNet(10, resolution, head=(), dense=dense)
    byte_count = training.activation_bytes(model, points)
    start_time = time.process_time()
    model(points).sum().backward()
    return byte_count / 1e6, time.process_time() - start_time


torch.manual_seed(SEED)
sides = by_scale(SCALE, [16, 32], [16, 32, 64, 128], [16, 32, 64, 128])
megabytes, seconds = {}, {}
for kind in ("dense", "octree"):
    costs = [measure_cost(levels[side], dense=kind == "dense") for side in sides]
    megabytes[kind], seconds[kind] = zip(*costs, strict=True)

curves = [viz.curve(sides, sizes, kind, marks=True) for kind, sizes in megabytes.items()]
viz.show(
    viz.chart(
        curves,
        "Memory kept for the backward pass, for one chair",
        x="cells a side",
        y="MB",
        log="xy",
    )
)
viz.table(
    {
        f"{side}³": {f"{kind}, MB": megabytes[kind][i] for kind in megabytes}
        | {f"{kind}, CPU seconds": seconds[kind][i] for kind in seconds}
        for i, side in enumerate(sides)
    }
)

# %% [markdown]
r"""
The dense network's memory grows eightfold, and the octree's about fourfold. The octree needs
less than half as much from $32^3$ on. At $128^3$ it needs about a ninth, and is several times
faster. A batch of 32 would take 16 GB on dense
grids, and under 2 GB on octrees. At $16^3$ the two are level: so many cells are near the
surface that the tables cost as much as the merging saves. An octree does not make a coarse grid
cheap. It makes a fine one possible.

It does also learn. Here is a small OctNet after only two passes through the training set. It works
at $32^3$, since a finer grid would be wasted on clouds of 1,024 points.
"""

# %%
dataset = data.load(DATA, SCALE)
classes, test = dataset.classes, dataset.test
print(dataset)


def train_on_shapes(name, shapes_seen):
    """The budget is in shapes, so that a larger set takes no longer."""
    epochs = by_scale(SCALE, 1, max(1, round(shapes_seen / len(dataset.train))), None)
    run = training.train(name, dataset, SCALE, epochs=epochs, seed=SEED, device=device)
    print(f"{name}: {run.metrics['test_accuracy']:.1%} of the test shapes are named correctly.")
    return run


octnet = train_on_shapes("octnet", 8400)

# %% [markdown]
r"""
## 5. Sparse convolution

OctNet still keeps a number for every part of empty space. Its successor keeps none. A **sparse
tensor** is a list of the occupied cells, with a row of features for each, and a hash table or a
sorted list to find a cell's neighbours.

One danger remains. An ordinary convolution writes to every cell that its filter can reach, so each
layer thickens the surface, and the list grows. The **submanifold** sparse convolution (Graham et
al., 2018) computes outputs *only at the cells that are already listed*, the *active* set $A$:

$$y_p = \sum_{o \in \{-1, 0, 1\}^3} W_o\, x_{p + o} \quad\text{for } p \in A,
\qquad\text{with } x_q = 0 \text{ for } q \notin A.$$

By hand, in one dimension: the cells 3, 4 and 6 hold 1, 2 and 5, and the filter is $(1, 1, 1)$.
They become 3, 3 and 5. Cell 5 would have received 7, but it is not listed.

### Exercise 4: sparse convolution

A filter's 27 offsets $o$ are called its *taps*. Row $p$ of `neighbours` holds the rows of the 27
cells around cell $p$, in the same order as the taps along the last axis of `weight.flatten(2)`.
A neighbour that is not listed has the number `M`, one past the last row.
"""


# %% tags=["exercise:sparse_conv"]
def sparse_conv(x, neighbours, weight):
    """x (M, C), neighbours (M, 27) integers, weight (D, C, 3, 3, 3) -> (M, D)"""
    ### BEGIN SOLUTION
    with_zeros = torch.cat([x, x.new_zeros(1, x.shape[1])])
    return torch.einsum("mkc,dck->md", with_zeros[neighbours], weight.flatten(2))
    ### END SOLUTION


# %% tags=["check:sparse_conv"]
check("sparse_conv")

# %% [markdown]
r"""
We now have three convolutions. Let each blur the chair four times with the same filter, whose 27
weights are equal. The dense blur will reach four cells from the surface. **Predict** whether the
octree's reaches less far, as far, or farther.
"""

# %%
convolve_sparse = use("sparse_conv")
blur = torch.full((1, 1, 3, 3, 3), 1 / 27)
fine_tree, on_leaves = trees[64]
on_grid = fine_tree.to_dense(on_leaves)
cells = on_grid[:, 0].nonzero()  # (M, 4): sample, x, y, z
on_cells, neighbours = torch.ones(len(cells), 1), ops.sparse_neighbours(cells).long()
for _ in range(4):
    on_grid = F.conv3d(on_grid, blur, padding=1)
    on_leaves = fine_tree.conv(on_leaves, blur)
    on_cells = convolve_sparse(on_cells, neighbours, blur)

scattered = torch.zeros(64, 64, 64).index_put(tuple(cells[:, 1:].T), on_cells[:, 0])
blurred = {
    f"dense: {64**3:,} numbers": on_grid[0, 0],
    f"octree: {len(fine_tree):,}": fine_tree.to_dense(on_leaves)[0, 0],
    f"sparse: {len(cells):,}": scattered,
}
thickened = (on_grid > 0).sum() / len(cells)
print(f"The dense convolutions leave {thickened:.1f} times as many cells non-zero as they found.")
slices = {name: grid[:, 32].T.flip(0) ** 0.4 for name, grid in blurred.items()}
viz.images({name: -picture for name, picture in slices.items()}, colorscale="gray")

# %% [markdown]
r"""
Each picture is stretched to show its faint values. The dense blur spreads smoothly. The octree's
spreads in blocks, and much farther: whatever touches the rim of a large leaf is shared out over all
of it, and passed on by the next layer. The sparse one never leaves the surface, so two parts that
do not touch learn of each other only when pooling has made them neighbours. It has the simpler
bookkeeping, and it is the one in common use today. Networks built on it remain among the
best for whole rooms and LiDAR sweeps.

### Question 1

A colleague reads that octrees are lossless, and plans to run OctNet on CT scans, with a brightness
in every voxel, "to get the dense network's result in a ninth of the memory". Give two reasons why
the plan fails.
"""

# %% [markdown] tags=["written:lossless"]
r"""
An octree is lossless only where the merged cells are equal. In a CT scan nearly every voxel differs
from its neighbours, if only by noise, so every node must split, and the tables come on top of a
full grid. Our saving came from a surface in constant, empty space. Second, even when the input is
stored exactly, the features are not: a convolution gives different values at the rim and in the
middle of a large leaf, and OctNet replaces them by their mean. So wherever it saves memory, it
computes something other than the dense network.

**Rubric.** 1 point: the saving needs large constant regions, which a scan lacks unless it is
thresholded, with loss. 1 point: averaging over each leaf after every convolution changes the
result.
"""

# %% [markdown]
r"""
## 6. A shape as a few pictures

A surface is two-dimensional, and so is a picture. Twelve pictures of $224^2$ pixels hold fewer
numbers than one grid of $85^3$ voxels, with finer detail. And for pictures there are good networks
already, trained on millions of photographs. The **multi-view CNN** (Su et al., 2015) puts twelve
cameras in a ring, 30° apart and raised by 30°, and renders the mesh from each. It far outdid the
hand-made descriptors of such pictures that came before it.

Our shapes are clouds, which have no faces to shade, so we draw **depth pictures**. First turn the
cloud into the camera's axes: $u$ to the right, $v$ up, and $w$ towards the camera, each between
$-1$ and $1$. In a picture of $S$ pixels a side, with row 0 on top, a point lands at

$$\text{row} = \Big\lfloor \frac{1 - v}{2}\, S \Big\rfloor, \qquad
\text{column} = \Big\lfloor \frac{1 + u}{2}\, S \Big\rfloor, \qquad
\text{with the value } 1 + \frac w2.$$

The background is 0, so even the farthest point stands out from it. Where several points share a
pixel the nearest hides the rest, which graphics calls a *z-buffer*. By hand, with $S = 4$: both
$(0.3, 0.6, 0.4)$ and $(0.4, 0.7, -0.2)$ land in row 0 and column 2, and the pixel shows 1.2.

### Exercise 5: a depth picture

Every point lies inside the picture. A loop is accepted. Without one,
`flat.scatter_reduce(0, places, values, "amax")` keeps the largest value sent to each place.
"""


# %% tags=["exercise:depth_picture"]
def depth_picture(points, size):
    """(N, 3), each row (u, v, w) -> (size, size)"""
    ### BEGIN SOLUTION
    u, v, w = points.T
    pixels = ((1 - v) / 2 * size).long() * size + ((1 + u) / 2 * size).long()
    return torch.zeros(size * size).scatter_reduce(0, pixels, 1 + w / 2, "amax").view(size, size)
    ### END SOLUTION


# %% tags=["check:depth_picture"]
check("depth_picture")

# %%
draw = use("depth_picture")
cameras = ops.view_axes(6).float()  # (6, 3, 3): the rows of each are its right, up and towards
sampled, _ = geometry.sample_faces(chair, 30_000, np.random.default_rng(SEED))
cloud = 0.99 * torch.from_numpy(geometry.to_unit_sphere(sampled, by_box=True)).float()

places = 1.7 * cameras[:, 2]
viz.show(
    [viz.points(cloud[:3000], "blue", size=1.5), viz.arrows(places, -0.35 * places, "red", size=5)],
    "A ring of six cameras",
    axes=False,
    height=320,
)
gallery = {
    f"{60 * number}°, {size} pixels": draw(cloud[:count] @ axes.T, size)
    for count, size in ((30_000, 96), (1024, 32))
    for number, axes in enumerate(cameras)
}
viz.images(gallery, columns=6, colorscale="gray", limits=(0, 1.5))

# %% [markdown]
r"""
The upper row is drawn from 30,000 points. The lower row is what our network gets: six views of
1,024 points at $32^2$ pixels, a fifth as many numbers as a $32^3$ grid.

## 7. View pooling

How should the views be combined? Stacking them as channels would tie each filter to one camera,
although we do not know which way the shape faces. Classifying each view and averaging the verdicts
is better, but then no layer ever sees a mug's handle, from one view, together with its opening,
from another. The multi-view CNN merges them *in the middle*. One network $h$, with shared weights,
describes each of the $V$ pictures $I_i$, and the largest value of each feature goes on to the
classifier $\gamma$:

$$\text{scores} = \gamma\Big(\max_i h(I_i)\Big).$$

If three views give the features $(0, 3)$, $(2, 1)$ and $(1, 1)$, the shape's are $(2, 3)$. This is
the formula of lesson 4's PointNet, with pictures in place of points.
"""

# %%
viz.flow(
    [
        "[N × 3]\npoints",
        "render",
        "[V × S × S]\npictures",
        "h: 2D CNN\nshared",
        "[V × D]",
        "*max over V",
        "γ: MLP",
        "[classes]\nscores",
    ]
)

# %% [markdown]
r"""
### Exercise 6: view pooling

`cnn` is $h$. It takes any number $n$ of one-channel pictures, `(n, 1, H, W)`, and returns `(n, D)`.
"""


# %% tags=["exercise:pool_views"]
def pool_views(pictures, cnn):
    """(B, V, H, W) -> (B, D)"""
    ### BEGIN SOLUTION
    shapes, views, height, width = pictures.shape
    features = cnn(pictures.reshape(shapes * views, 1, height, width))
    return features.reshape(shapes, views, -1).amax(dim=1)
    ### END SOLUTION


# %% tags=["check:pool_views"]
check("pool_views")

# %% [markdown]
r"""
We train the library's version, which has five small convolutions and renders its views afresh at
each step. Then your pooling takes over its weights. Nothing in them fixes the number of views, so
we can change the ring without retraining. **Predict** the accuracy with one camera and with twelve,
for a network that was trained with six.
"""

# %%
mvcnn = train_on_shapes("mvcnn", 25_000)
network, pool = mvcnn.model, use("pool_views")
torch.manual_seed(SEED)
probe = test[torch.randperm(len(test))[: by_scale(SCALE, 16, 600, 600)]].to(device)


@torch.no_grad()
def scores_from(points, views):
    pictures = ops.render_views(points, views, network.size, dot=network.dot)
    return network.classify(pool(pictures, lambda batch: network.describe(batch)[:, 0]))


@cached
def measure_accuracy(view_count):
    scores = torch.cat([scores_from(batch, view_count) for batch in probe.points.split(32)])
    return (scores.argmax(1) == probe.labels).float().mean().item()


by_views = {view_count: measure_accuracy(view_count) for view_count in (1, 2, 3, 6, 12)}
few = probe.points[:16]
turn = few.new_tensor(geometry.rotation("z", 2 * np.pi / network.views))
change = (scores_from(few @ turn.T, network.views) - network(few)).abs().median().item()
print(f"Turning a shape from one camera to the next typically changes a score by {change:.0e}.")
viz.bars(
    {"": by_views},
    "Test accuracy",
    x="cameras at test time",
    y_range=(0, 1),
    percent=True,
    height=300,
)

# %% [markdown]
r"""
With its six views the network names about 95% of the shapes. Twelve gain very little: the new
pictures mostly repeat the old. With one, much of the accuracy goes. That is not only because one
picture says less. A maximum over fewer views is smaller, and the classifier has never met such
features. For the same reason more views can do harm. On ModelNet40, which is trained without
turning the shapes, going from six to twelve costs several points.

Turning the shape by the angle between two cameras only reorders the pictures, which a maximum
cannot notice. Any other turn has to be learned. Which views does the maximum choose? The explorer
gives each picture's share of the features that it wins.
"""


# %%
@torch.no_grad()
def winning_views(shape):
    pictures = network.render(test.points[test.labels == classes.index(shape)][:1].to(device))
    strongest, winner = network.describe(pictures)[0].max(dim=0)
    win_counts = winner[strongest > 0].bincount(minlength=network.views)
    shares = win_counts / win_counts.sum().clamp(min=1)
    captioned = {f"view {v} wins {share:.0%}": pictures[0, v] for v, share in enumerate(shares)}
    return viz.images(captioned, columns=6, colorscale="gray", limits=(0, 1.5))


test_classes = [classes[label] for label in test.labels.unique()]
featured = [c for c in ("chair", "airplane", "bookshelf", "lamp", "sofa") if c in test_classes]
other_classes = [c for c in test_classes if c not in featured]
viz.explore(winning_views, shape=(featured + other_classes)[:5])

# %% [markdown]
r"""
No single view takes all: the description is pieced together from the whole ring. What no camera
sees, however, is lost, be it the inside of a cupboard or the underside of a table.

## 8. Time as a third axis

Stack the frames of a video, and you have a volume $T \times H \times W$ that `Conv3d` accepts as it
is. Some of the first 3D CNNs were built for this, such as C3D (Tran et al., 2015). But many actions
can be guessed from a single frame: a swimming pool suggests swimming. To study motion we use clips
in which no frame gives anything away.

A patterned blob moves on a
still background, in one of eight ways, which are the classes. It slides right, left, up or down; it
orbits in a circle, anticlockwise or clockwise; or it spins on the spot, anticlockwise or clockwise.
It starts anywhere, at any angle, and the picture wraps round at its edges, so one frame of any
class could as well have come from any other.
"""

# %%
videos = data.load("clips", SCALE)
print(videos)


def clip_of(label):
    """Of the test clips of a class, the one whose blob keeps nearest to the middle."""
    clips = videos.test.clips[videos.test.labels == label, 0].float()  # (n, T, H, W)
    return clips[(clips[..., 8:16, 8:16] > 150).sum(dim=(1, 2, 3)).argmax()]


def strip(clip):
    return torch.cat([F.pad(frame, (0, 1), value=255) for frame in clip], dim=1)


strips = {videos.classes[label]: strip(clip_of(label)) for label in (0, 4, 6)}
viz.images(strips, "Eight frames of three clips", columns=1, colorscale="gray", limits=(0, 255))

# %% [markdown]
r"""
What does motion look like to a 3D filter? Cut the volume the other way, keeping one row of pixels
from every frame. The still background becomes upright stripes, and anything that moves becomes a
*slanted* stripe, whose slope is its speed. A detector of motion is thus only a detector of edges,
tilted in space and time.
"""


# %%
def row_through_time(label):
    clip = clip_of(label)
    return clip[:, clip.var(dim=0).sum(dim=1).argmax()]  # the row that changes most


cuts = {videos.classes[label]: row_through_time(label) for label in (0, 1)}
viz.images(cuts, "x runs across, and time runs down", colorscale="gray", limits=(0, 255))

# %% [markdown]
r"""
## 9. Splitting space from time

Time is not a third direction of space: we may turn a picture, but cannot swap its width for its
duration. Tran et al. (2018) therefore replace each filter of $t \times k \times k$ by two steps.
The first, of $1 \times k \times k$, looks within each frame. The second, of $t \times 1 \times 1$,
follows each pixel through time. They call this **(2+1)D** convolution.
"""

# %%
viz.flow(
    ["[C channels]", "*3D\nt × k × k", "[D channels]"],
    [
        "[C channels]",
        "*space\n1 × k × k",
        "[M channels]",
        "ReLU",
        "*time\nt × 1 × 1",
        "[D channels]",
    ],
)

# %% [markdown]
r"""
### Exercise 7: (2+1)D convolution

Apply `spatial` to each frame, then a ReLU, then `temporal` along time. Pad with zeros so that $T$,
$H$ and $W$ all stay the same. There is no bias. `F.conv3d` takes a `padding` for each axis.
"""


# %% tags=["exercise:conv_2plus1"]
def conv_2plus1(clips, spatial, temporal):
    """clips (B, C, T, H, W), spatial (M, C, 3, 3), temporal (D, M, 3) -> (B, D, T, H, W)"""
    ### BEGIN SOLUTION
    within_frames = F.conv3d(clips, spatial[:, :, None], padding=(0, 1, 1)).relu()
    return F.conv3d(within_frames, temporal[..., None, None], padding=(1, 0, 0))
    ### END SOLUTION


# %% tags=["check:conv_2plus1"]
check("conv_2plus1")

# %% [markdown]
r"""
Is this more than a regrouping of the same sum? Without the ReLU it is not: two linear steps make
one 3D filter. Its weight from input channel $c$ to output channel $o$, at frame $\tau$ and pixel
$(i, j)$ of the window, is a sum over the middle channels $m$:

$$\text{merged}_{oc}(\tau, i, j) = \sum_{m=1}^{M} \text{temporal}_{om}(\tau)\; \text{spatial}_{mc}(i, j).$$

We can switch the ReLU off by giving it only positive numbers, and then on again.
"""

# %%
factored = use("conv_2plus1")
torch.manual_seed(SEED)
spatial, temporal = torch.rand(5, 2, 3, 3), torch.randn(4, 5, 3)
merged = torch.einsum("omt,mcij->octij", temporal, spatial)
inputs = {"positive": torch.rand(1, 2, 6, 8, 8), "of both signs": torch.randn(1, 2, 6, 8, 8)}
is_3d = {
    name: torch.allclose(factored(x, spatial, temporal), F.conv3d(x, merged, padding=1), atol=1e-3)
    for name, x in inputs.items()
}
print(
    *(f"Input {name}: equal to one 3D convolution? {same}" for name, same in is_3d.items()),
    sep="\n",
)

# %% [markdown]
r"""
So the split doubles the number of nonlinearities, and makes a new function, which the authors also
found easier to optimise. Is it cheaper? That depends on $M$. The full filter has $t k^2 C D$
weights. With $t = k = 3$ and $C = M = D = 64$, that is $27 \cdot 64^2$, against
$9 \cdot 64^2 + 3 \cdot 64^2$ for the two steps: $12/27$ of the weights, and of the multiplications.
But the authors wanted to know whether the *form* is better, whatever the size. So they widen the
middle until the counts match, here to $M = 144$. (MobileNet's similar split, of space from
*channels*, is made to save work.)

### Exercise 8: the matched width

Return the largest whole $M$ for which the two steps together have no more weights than the full
filter. `inputs` and `outputs` are $C$ and $D$, `frames` is $t$, and `side` is $k$.
"""


# %% tags=["exercise:matched_width"]
def matched_width(inputs, outputs, frames, side):
    """Four integers -> an integer"""
    ### BEGIN SOLUTION
    full = frames * side**2 * inputs * outputs
    return full // (side**2 * inputs + frames * outputs)
    ### END SOLUTION


# %% tags=["check:matched_width"]
check("matched_width")

# %%
width_for = use("matched_width")


def count_weights(kind, in_channels, out_channels):
    layer = layers.SpaceTimeConv(kind, in_channels, out_channels)
    return sum(w.numel() for w in layer.parameters() if w.ndim > 1)


for in_channels, out_channels in ((16, 16), (16, 32), (64, 64)):
    middle = int(width_for(in_channels, out_channels, 3, 3))
    full, split = (count_weights(kind, in_channels, out_channels) for kind in ("3d", "2+1d"))
    channels = f"{in_channels} → {middle} → {out_channels} channels"
    print(f"{channels}: {split:,} weights, against {full:,} in 3D")

# %% [markdown]
r"""
## 10. Four video networks

The same paper tries a third idea, **mixed convolution**. Motion is a local matter, found by
comparing nearby pixels, so perhaps only the early layers need to look along time. The late ones,
which hold most of the weights, can be 2D.

Our four contestants have a first layer and two *residual* blocks: each adds its input to its
output, so that it need learn only a correction. They end in a mean over space and time and a linear
classifier, and differ only in their filters:

| Network | Early layers | Late layers |
|---|---|---|
| frame by frame | 2D | 2D |
| R3D | 3D | 3D |
| R(2+1)D | (2+1)D | (2+1)D |
| mixed, MC3 | 3D | 2D |

After training we also play the test clips backwards, and with their frames shuffled, keeping the
labels. **Predict** which of the two will do R3D more harm.
"""

# %%
recipes = {"frame by frame": "r2d-frames", "R3D": "r3d", "R(2+1)D": "r2plus1d", "mixed": "mc3"}
brief = replace(videos, train=videos.train[: by_scale(SCALE, 32, 2400, None)])
settings = {"epochs": by_scale(SCALE, 1, 2, None), "seed": SEED, "device": device}
runs = {
    name: training.train(recipe, brief, SCALE, **settings, progress_bar=False)
    for name, recipe in recipes.items()
}

held_out = videos.test[: by_scale(SCALE, 16, 400, None)]
torch.manual_seed(SEED)
jumbled = torch.stack([clip[:, torch.randperm(clip.shape[1])] for clip in held_out.clips])
playings = {"forwards": held_out.clips, "backwards": held_out.clips.flip(2), "shuffled": jumbled}
played = {
    how: {
        name: training.evaluate(run.task, held_out.replace(clips=clips))["accuracy"]
        for name, run in runs.items()
    }
    for how, clips in playings.items()
}
viz.bars(played, "Test accuracy on the clips", y_range=(0, 1), percent=True)

# %% [markdown]
r"""
The frame-by-frame network guesses, one time in eight, and the order of the frames makes no
difference to it. The other three all learn the task, the mixed one with half the weights. What
separates them here is too small to rank them by.

Shuffling reduces them to guessing. Playing backwards is *worse* than guessing, so the mistakes
cannot be random. What do the networks answer?
"""

# %%
answers = training.collect(runs["R3D"].task, held_out.replace(clips=playings["backwards"]))
opposite = (answers.predicted == answers.labels ^ 1).float().mean()  # 0 ↔ 1, 2 ↔ 3, ...
print(f"Played backwards, {opposite:.0%} of the clips get the opposite class from R3D.")

# %% [markdown]
r"""
R3D sees the motion clearly, and names its opposite. That is the best evidence that it has learned
motion and nothing else. It is also a warning about augmentation, since reversing or mirroring a
clip can change its class.

### Question 2

The frame-by-frame network treats a clip as the multi-view CNN treats a shape: a shared 2D network,
and then a pooling that ignores order. Suppose that we made it as large as we liked, with any MLP
after the pooling. Show that it could still not pass 50% on these eight classes. Why is the same
design no handicap for views?
"""

# %% [markdown] tags=["written:order_of_frames"]
r"""
A clip and its reversal consist of the same frames, so any pooling that ignores order gives them the
same scores. But reversal takes each class to its opposite (left to right, clockwise to
anticlockwise), and both clips are equally likely. At most one of each such pair is labelled
correctly, so the accuracy is at most 50%. A larger network could approach that bound, by noticing
from the set of frames whether the blob covers a row, a column, a circle or one spot. For a shape,
the order of the views records only which way it happens to face, on which its class does not
depend. There, ignoring order discards a nuisance; here it discards half of the answer.

**Rubric.** 1 point: a clip and its reversal get equal scores but have different labels, hence the
bound. 1 point: the class of a shape does not depend on the order of its views.
"""

# %% [markdown]
r"""
## 11. Taking stock

Our first two rows are for the shapes, and the others for the clips. The published figures come from
real data and long training on GPUs, so they show what each method can reach, and are no yardstick
for ours.

The multi-view CNN's figure is for twelve shaded views of ModelNet40, with a network pretrained on
ImageNet. It is a mean over the classes, by which the best voxel network of its day, 3D ShapeNets,
had 77.3%. (Lesson 3's 84.7% for that network is a mean over the shapes, as ours are.)

The figures for video are torchvision's reproductions of the 18-layer networks, on the 400 human
actions of Kinetics. There the three forms do come apart: (2+1)D leads by four points, and the mixed
network matches R3D with a third of its weights.
"""

# %%
published = {
    "OctNet": (octnet, "", ""),
    "multi-view CNN": (mvcnn, "89.9%", "60 million"),
    "frame by frame": (runs["frame by frame"], "", ""),
    "R3D": (runs["R3D"], "63.2%", "33 million"),
    "R(2+1)D": (runs["R(2+1)D"], "67.5%", "32 million"),
    "mixed": (runs["mixed"], "64.0%", "12 million"),
}
viz.table(
    {
        name: {
            "accuracy here": f"{run.metrics['test_accuracy']:.1%}",
            "weights": f"{run.metrics['parameters']:,}",
            "seconds": round(run.metrics["train_seconds"]),
            "published accuracy": accuracy,
            "published weights": size,
        }
        for name, (run, accuracy, size) in published.items()
    }
)

# %% tags=["outcome"]
assert 3.5 < leaves_at(128) / leaves_at(64) < 5
assert rows_used == list(range(1 + 7 * bits.sum()))
assert all(gap < 1e-4 for row in gaps.values() for gap in row.values())
assert 0.8 < megabytes["octree"][0] / megabytes["dense"][0] < 1.2
assert megabytes["octree"][1] < megabytes["dense"][1] / 2
assert thickened > 2
assert (fine_tree.to_dense(on_leaves) > 0).sum() > 2 * (on_grid > 0).sum()
assert change < 1e-2
assert is_3d == {"positive": True, "of both signs": False}
if SCALE == "laptop":
    dense, octree = megabytes.values()
    assert 7.5 < dense[-1] / dense[-2] < 8.5 and 3.5 < octree[-1] / octree[-2] < 5
    assert 8 < dense[-1] / octree[-1] < 10 and 32 * octree[-1] < 2000
    assert octnet.metrics["test_accuracy"] > 0.7
    assert mvcnn.metrics["test_accuracy"] > 0.8
    assert by_views[1] < by_views[6] - 0.2
    assert all(abs(row["frame by frame"] - 1 / 8) < 0.06 for row in played.values())
    for video_model in ("R3D", "R(2+1)D", "mixed"):
        assert played["forwards"][video_model] > 0.9
        assert played["backwards"][video_model] < 0.05
        assert played["shuffled"][video_model] < 0.3
    assert opposite > 0.9
    scores = [played["forwards"][name] for name in ("R3D", "R(2+1)D", "mixed")]
    assert max(scores) - min(scores) < 0.06
if SCALE == "laptop" and DATA == "shapes":
    assert mvcnn.metrics["test_accuracy"] > 0.92
    assert abs(by_views[12] - by_views[6]) < 0.03

# %% [markdown]
r"""
**What to remember.** Each method uses something that we know about the data. Surfaces are sparse,
so an octree or a list of cells brings the cost from $R^3$ down towards $R^2$. Surfaces are visible,
so a shared 2D network and a maximum over views can classify them. Time differs from space, so a
video's filters can be split, or be 3D only where motion is found.

**Their limits.** Octrees and sparse tensors pay only at high resolution, and only for data that is
mostly empty. Neither is a cheaper way to the dense network's answer: each is a different network.
Their filters are still small cubes on a lattice, which lesson 6 gives up. Their structure comes
from the input, so a network that *generates* a shape must also predict where to split. Views miss
whatever is hidden, need an upright object on its own, and give no direct label for each point.
Video convolutions see a few frames at a time, not a plot.

To go further, `course3d train mvcnn --data FOLDER --out runs/mvcnn` trains for a few minutes from a
terminal, as do `octnet`, `r3d`, `r2plus1d` and `mc3`.

**Papers**

- Riegler, Ulusoy and Geiger. *OctNet: Learning Deep 3D Representations at High Resolutions.* CVPR
  2017.
- Graham, Engelcke and van der Maaten. *3D Semantic Segmentation with Submanifold Sparse
  Convolutional Networks.* CVPR 2018.
- Choy, Gwak and Savarese. *4D Spatio-Temporal ConvNets: Minkowski Convolutional Neural Networks.*
  CVPR 2019: sparse convolution in space and time together.
- Su, Maji, Kalogerakis and Learned-Miller. *Multi-view Convolutional Neural Networks for 3D Shape
  Recognition.* ICCV 2015.
- Tran, Bourdev, Fergus, Torresani and Paluri. *Learning Spatiotemporal Features with 3D
  Convolutional Networks.* ICCV 2015: C3D.
- Tran, Wang, Torresani, Ray, LeCun and Paluri. *A Closer Look at Spatiotemporal Convolutions for
  Action Recognition.* CVPR 2018.
"""

# %%
progress()
