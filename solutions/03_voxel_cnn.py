# %% [markdown]
r"""
# 3. Voxel CNNs

**How far does the image recipe carry?**

A convolutional network reads a grid of pixels, and lesson 1 showed how to turn any shape into a
grid of voxels. So the obvious first network for 3D data is the one that we already have, with one
more index in every formula. It works, and for medical scans it is still the usual choice. It also
sends a bill that grows eightfold whenever we ask for twice the detail.

By the end you will be able to

- write 3D convolution, pooling and batch normalisation, and count their parameters and work;
- say how a network's answer changes when the object moves, and why;
- train a VoxNet, look at what its filters respond to, and weigh resolution against cost;
- label every cell of an MRI scan with a U-Net, and score the result honestly.

**Time:** about two hours, of which the computer needs three to five minutes. **You need:** lessons 0 and 1.
Set `DATA` to a folder of real shapes, such as ModelNet40's, for sections 4 to 7, or to a task of the
Medical Segmentation Decathlon for sections 8 and 9. Everything is trained live. The numbers quoted
in the text are for the built-in data at laptop scale, and yours may differ by a few points.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "shapes"
DEVICE = "auto"
SEED = 0

# %%
import copy
import itertools
import time

import numpy as np
import torch
from torch import nn

from course_lib import data, layers, ops, training, viz
from course_lib.data import volumes
from course_lib.data.cubes import CubeAugmentation
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry import Mesh, Volume, voxels
from course_lib.notebook import cached
from course_lib.scales import by_scale
from course_lib.viz.volumes import slices

begin("03_voxel_cnn")
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. From two dimensions to three

Our first task is to name the class of an object, given as a cloud of 1,024 points at any heading.
`ops.occupancy_grid` is your `voxelise` from lesson 1, for a whole batch. Grids follow torch's
layout, `(B, C, X, Y, Z)`: unlike a cloud's, their **channels** come before the axes of space. An
occupancy grid has one channel, which is 1 in a full cell and 0 in an empty one.
"""

# %%
given = data.load(DATA, SCALE)
has_volumes = {"volumes", "segments"} <= given.train.tensors.keys()
if not (data.holds_objects(DATA) or has_volumes):
    raise ValueError(f"DATA must hold objects by class or labelled volumes, but {DATA!r} does not.")
objects = given if data.holds_objects(DATA) else data.load("shapes", SCALE)
classes, test = objects.classes, objects.test
print(objects)


def cubes(grid, colour="orange", bounds=(-1, 1), **style):
    return viz.mesh(voxels.voxel_mesh(grid, bounds), colour, **style)


def gridded(name, resolution):
    """The first test cloud of a class, as a grid `(R, R, R)`."""
    cloud = test.points[test.labels == classes.index(name)][:1]
    return ops.occupancy_grid(cloud, resolution)[0, 0]


preferred = [name for name in ("chair", "lamp", "airplane", "table") if name in classes]
featured = (preferred + [name for name in classes if name not in preferred])[:4]
viz.show({name: cubes(gridded(name, 32)) for name in featured}, "32 cells a side")

# %% [markdown]
r"""
We could feed all $32^3 = 32{,}768$ cells to an MLP. Its first layer would need that many weights
for each neuron, and having learned what a leg looks like in one corner, it would have to learn it
again in every other. A **convolution** makes two savings. It is *local*: each output looks at a
small window. And it *shares* its weights: one small array, the **filter**, is used at every position.

In an image the window slides along two axes. At each stop we multiply it by the filter, entry by
entry, and add. This filter finds top edges, where a full row has an empty one above it:

$$\begin{pmatrix} 0&0&0 \\ 1&1&0 \\ 1&1&1 \end{pmatrix} \star \begin{pmatrix} -1&-1 \\ 1&1 \end{pmatrix} = \begin{pmatrix} 2&1 \\ 0&1 \end{pmatrix}.$$

In a volume the window is a cube of side $k$, and slides along three axes, $s$ cells at a time; $s$
is the **stride**. A layer has $D$ filters, each with a bias, and each makes one output channel:

$$y_d(i, j, l) = b_d + \sum_{c=1}^{C}\; \sum_{u, v, w = 0}^{k-1} W_{d,c}(u, v, w)\; x_c(si + u,\; sj + v,\; sl + w).$$

Notice how differently space and channels are treated. Along space, a filter is small and its
weights are reused. Along the channels it does not slide: it spans them all, with separate weights
for each. (Strictly, this is a cross-correlation: a mathematician's convolution flips the filter
first. For learned weights it makes no difference.)

### Exercise 1: 3D convolution

Write the formula without torch's convolutions. Use only the windows that lie wholly inside the
grid. Loops over the output cells are fine, but handle the batch, the channels and the filters with
tensor operations. The sides X, Y and Z may differ, and $k$ is not always 3.
"""


# %% tags=["exercise:conv3d"]
def conv3d(x, weight, bias, stride):
    """x (B, C, X, Y, Z), weight (D, C, k, k, k), bias (D,) and an int -> (B, D, X', Y', Z')"""
    ### BEGIN SOLUTION
    k = weight.shape[-1]
    sides = [(side - k) // stride + 1 for side in x.shape[2:]]
    y = x.new_zeros(len(x), len(weight), *sides)
    for cell in itertools.product(*map(range, sides)):
        a, b, c = (stride * index for index in cell)
        window = x[:, :, a : a + k, b : b + k, c : c + k]
        y[:, :, cell[0], cell[1], cell[2]] = window.flatten(1) @ weight.flatten(1).T + bias
    return y
    ### END SOLUTION


# %% tags=["check:conv3d"]
check("conv3d")

# %% [markdown]
r"""
Here is the top-edge filter in 3D: nine weights of $+1$ in its middle layer, nine of $-1$ above
them, and zeros below. So it counts the full cells in the middle of its window, less those at the
top. Move it through a $5^3$ grid that holds a table top on one leg. Full cells under a $+1$ turn red,
and those under a $-1$ blue. Before each move, work out what your function will write next.
"""

# %%
convolve = use("conv3d")
upward = torch.tensor([0.0, 1, -1]).expand(3, 3, 3)  # the weights change along z only
toy = torch.zeros(5, 5, 5)
toy[:, :4, 2] = 1
toy[2, 2, :2] = 1
response = convolve(toy[None, None], upward[None, None], torch.zeros(1), 1)[0, 0]
stops = torch.cartesian_prod(*[torch.arange(3)] * 3).flip(1)  # x changes fastest


def frame(corners, side, colour, size=2):
    """The edges of a cube at each of the lowest `corners`."""
    unit = torch.cartesian_prod(*[torch.tensor([0.0, 1])] * 3)
    edges = side * unit[(torch.cdist(unit, unit) == 1).triu().nonzero()]  # (12, 2, 3)
    ends = (corners.reshape(-1, 1, 1, 3) + edges).flatten(0, 1)
    return viz.lines(ends[:, 0], ends[:, 1], colour, size=size)


def moving_filter(stop=13):
    done, here, origin = stops[: stop + 1], stops[stop], stops[0]
    values, laid = response[tuple(done.T)], torch.zeros_like(toy)
    laid[tuple(slice(i, i + 3) for i in here)] = upward
    colours = {1: "red", -1: "blue", 0: "white"}
    before = [cubes(toy * (laid == w), colour, (0, 5)) for w, colour in colours.items()]
    before += [
        frame(toy.nonzero(), 1, "black", 1),
        frame(origin, 5, "grey"),
        frame(here, 3, "green", 6),
    ]
    written = viz.points(done + 0.5, values, size=12, limits=(-9, 9), name="output")
    after = [frame(origin, 3, "grey"), written, frame(here, 1, "green", 6)]
    plus, minus = (int(toy[laid == w].sum()) for w in (1, -1))
    title = f"Output cell {tuple(here.tolist())}: {plus} − {minus} = {values[-1]:.0f}"
    return viz.scene({"input, 5 × 5 × 5": before, "output, 3 × 3 × 3": after}, title, height=400)


viz.explore(moving_filter, stop=range(27))

# %% [markdown]
r"""
The output is a volume too, a **feature map**, which says *where* the filter's pattern occurs. Turn
the same filter to face along x and along y, and we have a layer with three output channels. Below
are the cells of a chair at which each channel reaches 6, of a possible 9.
"""

# %%
chair = voxels.voxelise_mesh(voxels.to_unit_cube(data.make_shape("chair", seed=3)), 22)
chair = nn.functional.pad(torch.from_numpy(chair).float(), [2] * 6)[None, None]
filters = torch.stack([upward, upward.transpose(0, 2), upward.transpose(1, 2)])[:, None]
maps = cached(convolve)(chair, filters, torch.zeros(3), 1)  # loops are slow, so store the result
facings = {"faces up": "red", "faces +x": "blue", "faces +y": "green"}
ghost = viz.points(voxels.cell_centres(24)[chair[0, 0, 1:-1, 1:-1, 1:-1] > 0], "grey", size=1)
found = {n: [ghost, cubes(m >= 6, facings[n])] for n, m in zip(facings, maps[0], strict=True)}
viz.show({"input": cubes(chair[0, 0, 1:-1, 1:-1, 1:-1])} | found)

# %% [markdown]
r"""
Eighty-one weights have found the seat, the back and the sides, and would find them anywhere. A
second layer, reading these three channels, could look for a level surface that meets an upright one.

## 2. Sizes and costs

Each layer trims the grid, because the window must fit inside it. To prevent that, we may first
add $p$ layers of zeros on every side, called **padding**. A side of $n$ cells then becomes

$$n' = \Big\lfloor \frac{n + 2p - k}{s} \Big\rfloor + 1.$$

By hand: a $5^3$ input with 4 channels meets one $3^3$ filter, with stride 1 and no padding. The
output is $3^3$, with one channel. The filter has $4 \cdot 27 = 108$ weights and a bias, so 109
parameters. Each weight is used once for each output cell: $108 \cdot 27 = 2{,}916$ multiplications.

### Exercise 2: what a layer costs

For a cubic input, return three integers: the output's side, the number of parameters (with the
biases), and the number of multiplications for one sample.
"""


# %% tags=["exercise:layer_cost"]
def layer_cost(side, channels, filters, k, stride, padding):
    """Six ints -> (output side, parameters, multiplications)"""
    ### BEGIN SOLUTION
    out = (side + 2 * padding - k) // stride + 1
    weights = filters * channels * k**3
    return out, weights + filters, weights * out**3
    ### END SOLUTION


# %% tags=["check:layer_cost"]
check("layer_cost")

# %% [markdown]
r"""
**VoxNet** (Maturana and Scherer, 2015) was one of the first 3D CNNs for objects, and is about as
small as one can be: two convolutions, a pooling that halves each side, and two dense layers. A dense
layer is just a filter as large as its input, so your function covers those too. **Predict** which
layer has the most parameters, and which does the most work.
"""

# %%
viz.flow(
    [
        "[1 × 32³]",
        "32 filters\nk = 5, s = 2",
        "32 filters\nk = 3, s = 1",
        "max pool\n2 × 2 × 2",
        "flatten",
        "dense\n128",
        "dense\n40",
    ]
)

# %%
cost = use("layer_cost")
published = {
    "convolution 1": cost(32, 1, 32, 5, 2, 0),
    "convolution 2": cost(14, 32, 32, 3, 1, 0),
    "dense 1": cost(6, 32, 128, 6, 1, 0),
    "dense 2": cost(1, 128, 40, 1, 1, 0),
}
viz.table(
    {
        name: {"output side": side, "parameters": f"{count:,}", "multiplications": f"{work:,}"}
        for name, (side, count, work) in published.items()
    }
)

# %% [markdown]
r"""
They are different layers. The first dense layer holds 96% of the parameters, and the convolutions
do over 98% of the work. A count of parameters says little about a CNN's speed.

## 3. Pooling and normalisation

Two more layers carry over from images, by the same rule: treat the three axes of space alike, and
keep the channels apart. **Max pooling** cuts each channel into blocks of $2 \times 2 \times 2$ cells
and keeps the largest value of each. A block that holds $1, 0, 3, 0, -2, 6, 0, 0$ becomes 6. We still
know that the pattern occurred, though less exactly where, and seven eighths of the cells are gone.

### Exercise 3: max pooling

All three sides are even. Do not use torch's pooling: reshaping and a maximum are enough.
"""


# %% tags=["exercise:max_pool"]
def max_pool(x):
    """(B, C, X, Y, Z) -> (B, C, X / 2, Y / 2, Z / 2)"""
    ### BEGIN SOLUTION
    B, C, X, Y, Z = x.shape
    return x.reshape(B, C, X // 2, 2, Y // 2, 2, Z // 2, 2).amax(dim=(3, 5, 7))
    ### END SOLUTION


# %% tags=["check:max_pool"]
check("max_pool")

# %% [markdown]
r"""
**Batch normalisation** keeps the numbers in a useful range, however the weights before it drift.
It gives each channel $c$ a mean of 0 and a variance of 1:

$$\hat x_c = \frac{x_c - \mu_c}{\sqrt{\sigma_c^2 + 10^{-5}}}.$$

The mean $\mu_c$ and the variance $\sigma_c^2$ are taken over every cell *of every sample in the
batch*. The eight values above have the mean 1 and the variance $42 / 8 = 5.25$, so the 6 becomes 2.18.
The full layer then applies a learned scale and shift to each channel. After training it uses stored
statistics, so that an answer does not depend on the rest of the batch: that is what `model.eval()`
switches on.

### Exercise 4: batch normalisation

Return $\hat x$, without torch's own layer. The variance is the plain mean of the squared
differences, as in the example.
"""


# %% tags=["exercise:batch_norm"]
def batch_norm(x):
    """(B, C, X, Y, Z) -> the same shape"""
    ### BEGIN SOLUTION
    axes = (0, 2, 3, 4)
    centred = x - x.mean(dim=axes, keepdim=True)
    return centred / (centred.square().mean(dim=axes, keepdim=True) + 1e-5).sqrt()
    ### END SOLUTION


# %% tags=["check:batch_norm"]
check("batch_norm")

# %% [markdown]
r"""
Convolution, normalisation, ReLU and perhaps a pooling make one **block**, and a CNN is a few blocks
in a row. From block to block the grid shrinks and the channels multiply.
Here the chair's feature maps go through the rest of yours. Torch's layers compute the same,
far faster, so the networks below use those, packed as `layers.ConvBlock`.
"""

# %%
pool = use("max_pool")
pooled = pool(use("batch_norm")(maps).relu())
block = nn.Sequential(nn.Conv3d(1, 3, 3, bias=False), nn.BatchNorm3d(3), nn.ReLU(), nn.MaxPool3d(2))
block[0].weight.data = filters
same_as_torch = torch.allclose(pooled, block(chair), atol=1e-3)
print(f"{tuple(chair.shape)} -> {tuple(pooled.shape)}. The same as torch's block: {same_as_torch}")
strong = pooled[0] > 0.6 * pooled[0].amax(dim=(1, 2, 3), keepdim=True)
coarse = {n: [ghost, cubes(m, facings[n])] for n, m in zip(facings, strong, strict=True)}
viz.show(coarse, "The strongest cells after pooling", height=320)

# %% [markdown]
r"""
## 4. From a volume to a vector

Move the chair, and its feature maps move with it: convolution is **equivariant** to shifts. A
class should not move at all. It should be **invariant**, and whether it is depends on how we get from
the last feature map to the vector that the dense layers read. There are two usual ways.

**Flattening** writes all $C \cdot X \cdot Y \cdot Z$ numbers in a row, as VoxNet does. **Global
average pooling** keeps one number for each channel, its mean over all three axes:

$$g_c = \frac{1}{XYZ} \sum_{i, j, l} x_c(i, j, l).$$

By hand, along one axis: the maps $(0, 8, 0, 0)$ and $(0, 0, 8, 0)$ flatten to two vectors with
nothing in common, and both average to 2. *Global max pooling* keeps the 8 instead.

### Exercise 5: global average pooling

Return $g_c$ for each sample and channel.
"""


# %% tags=["exercise:global_average"]
def global_average(x):
    """(B, C, X, Y, Z) -> (B, C)"""
    ### BEGIN SOLUTION
    return x.mean(dim=(2, 3, 4))
    ### END SOLUTION


# %% tags=["check:global_average"]
check("global_average")

# %% [markdown]
r"""
Now we train our first networks, one of each kind. Both have three blocks, of which two have a stride
of 2, which is a cheaper way to halve a grid than pooling. The object fills $16^3$ cells in a tall,
empty shaft, always at the same height during training. Afterwards we raise it, a cell at a time.
**Predict** the two curves of accuracy against height.

`training.fit` is the usual loop: take a batch, compute the cross-entropy loss, step the optimiser.
It mirrors, stretches and turns the clouds as we ask, holds back a tenth of them to choose the best
epoch, and serves every lesson from here on.
"""

# %%
average = use("global_average")


def conv_block(inputs, outputs, k=3, stride=1):
    return layers.ConvBlock(3, inputs, outputs, k, stride)  # padded, with BatchNorm and ReLU


class InAShaft(nn.Module):
    def __init__(self, to_vector, length):
        super().__init__()
        self.blocks = nn.Sequential(
            conv_block(1, 16, stride=2), conv_block(16, 32, stride=2), conv_block(32, 32)
        )
        self.to_vector, self.dense = to_vector, layers.Head(length, 64, len(classes))
        self.raised = 0

    def forward(self, points):
        grids = ops.occupancy_grid(points, 16)
        grids = nn.functional.pad(grids, (12 + self.raised, 20 - self.raised))  # (B, 1, 16, 16, 48)
        with layers.fast_convolutions(self):  # 16-bit numbers, where the processor has them
            maps = self.blocks(grids)  # (B, 32, 4, 4, 12)
        return self.dense(self.to_vector(maps.float()))


def measure_accuracy_by_height(network):
    """Train `network` at height 0, and return its accuracy on `probe` at each of `heights`."""
    augment = data.Augmentation(turn="any" if objects.any_heading else "none")
    task = training.Classification(network, augment)
    epochs = training.epochs_for(SCALE, 8_000, objects.train)  # enough to see 8,000 clouds
    schedule = training.Schedule(epochs=epochs, learning_rate=0.01, seed=SEED)
    training.fit(task, objects.train, schedule, device=device, progress_bar=False)
    accuracies = []
    for height in heights:
        network.raised = height
        accuracies.append(training.evaluate(task, probe)["accuracy"])
    return accuracies


torch.manual_seed(SEED)  # the same test clouds and initial weights each time that this cell runs
probe = test[torch.randperm(len(test))[:400]]
heights, by_height = range(9), {}
for name, network in {
    "flattening": InAShaft(nn.Flatten(), 32 * 4 * 4 * 12),
    "global average": InAShaft(average, 32),
}.items():
    by_height[name] = measure_accuracy_by_height(network)
    print(f"{name}: {sum(p.numel() for p in network.parameters()):,} parameters")
curves = [viz.curve(heights, values, name, marks=True) for name, values in by_height.items()]
viz.chart(curves, x="cells raised", y="test accuracy", y_range=(0, 1), percent=True)

# %% [markdown]
r"""
Where they were trained, both work. But the flattening network has a separate weight for each
place, and four cells higher it is lost. The averaging one, with a tenth of the parameters, is
exactly as good at heights 4 and 8 as at 0. In between it is not, which may surprise you.

### Question 1

Explain why the curve of the averaging network repeats every four cells, and why it dips in between.
Then give one change, to the network or to its training, that would flatten the curve, with its price.
"""

# %% [markdown] tags=["written:shifts_and_strides"]
r"""
Two strides of 2 make one cell of the last map stand for four of the input. A shift by four moves
that map by exactly one cell, and the mean does not notice, as long as the object stays clear of the
ends. A smaller shift does not move the map but changes it: each surface now falls under other
weights of the strided filters, in a way that training never showed them. So a strided convolution is
equivariant only to multiples of its stride. We could train with random shifts, which takes longer
and makes the invariance only approximate; or use stride 1 throughout, which is exact but leaves the
last layers 64 times as many cells and a smaller view.

**Rubric.** 1 point: the period is the product of the strides, and other shifts change the features
themselves. 1 point: a workable remedy, with its price.
"""

# %% [markdown]
r"""
## 5. Training a VoxNet

When objects come already cut out, there is a simpler cure: centre each one, and scale it to fill
the grid. The library's `VoxNet` does that, and can then afford to flatten, which lets it use *where*
a feature lies. At laptop scale it has three padded blocks: 16 filters with $k = 5$ and $s = 2$, then
32 with $k = 3$ and $s = 2$, then 64 with $k = 3$ and $s = 1$.

We train it at three resolutions. The built-in set includes four pairs of *twins*, such as a slatted
crate and a box, which share an outline and differ only close up. **Predict** the accuracy at each
resolution, for the twins and for the other classes.
"""

# %%
resolutions = (8, 16, 32)
pair = ("crate", "box") if {"crate", "box"} <= set(classes) else featured[:2]
viz.show(
    {f"{name}, R = {r}": cubes(gridded(name, r)) for name in pair for r in resolutions},
    columns=3,
    height=480,
)


# %%
def train_voxnet(resolution, recipe="voxnet"):
    options = {"resolution": resolution, "padded": True}
    epochs = training.epochs_for(SCALE, 12_000, objects.train)
    settings = {"epochs": epochs, "seed": SEED, "device": device, "progress_bar": False}
    return training.train(recipe, objects, SCALE, options=options, **settings)


runs = {r: train_voxnet(r) for r in resolutions}
twins = [name for names in data.shapes.TWINS for name in names if objects.name == "shapes"]
is_twin = torch.tensor([name in twins for name in classes])[test.labels]
groups = {"all classes": torch.ones_like(is_twin)}
groups |= {"twins": is_twin, "the others": ~is_twin} if twins else {}
is_correct = {r: training.collect(runs[r].task, test).predicted == test.labels for r in resolutions}
accuracy = {
    group: {f"R = {r}": is_correct[r][mask].float().mean().item() for r in resolutions}
    for group, mask in groups.items()
}
viz.bars(accuracy, "Test accuracy", percent=True)

# %% [markdown]
r"""
An outline survives on a very coarse grid: 512 cells are enough to name nine in ten of the other
objects. What resolution buys is detail. At $R = 8$ the network does little better than to guess between
two twins, and at $R = 32$ it mostly tells them apart. (On ModelNet40, a
benchmark of designed objects in 40 classes, the score goes from about 67% to 78%.)

### The bill

Why stop at 32? Your `layer_cost` gives the work of the convolutions, and we time one forward pass
of them on your processor. Memory counts their outputs for a batch of 32, which training must keep
until the backward pass.
"""

# %%
voxnet = copy.deepcopy(runs[32].model).cpu()
convolutions = [layer for layer in voxnet.modules() if isinstance(layer, nn.Conv3d)]


@cached
def measure_seconds_per_grid(grids):
    with torch.no_grad():
        voxnet.encode(grids)  # the first call at a new size is slow
        start = time.perf_counter()
        voxnet.encode(grids)
    return (time.perf_counter() - start) / len(grids)


def compute_cost_row(resolution):
    side, work, values = resolution, 0, 0
    for conv in convolutions:
        shape = conv.in_channels, conv.out_channels, conv.kernel_size[0]
        side, _, products = cost(side, *shape, conv.stride[0], conv.padding[0])
        work, values = work + products, values + conv.out_channels * side**3
    grids = ops.occupancy_grid(test.points[:4], resolution)
    return {
        "multiplications": f"{work / 1e6:,.0f} million",
        "time a shape": f"{1000 * measure_seconds_per_grid(grids):.2f} ms",
        "memory a batch": f"{32 * 4 * values / 1e6:,.0f} MB",
        "full cells": f"{grids.mean():.2%}",
    }


timed_resolutions = by_scale(SCALE, (16, 32), (16, 32, 64, 128), (16, 32, 64, 128, 256))
viz.table({f"R = {r}": compute_cost_row(r) for r in timed_resolutions})

# %% [markdown]
r"""
Each doubling multiplies work and memory by eight, and the time follows roughly. At $R = 128$, still
a thumbnail by the standards of photographs, each minute of training at $R = 32$ becomes an hour.
Nearly all of it would go on empty space, and since our clouds have only 1,024 points, the finer grid
would hold hardly anything new.

## 6. What has it learned?

One way to understand a channel is to search the test shapes for the inputs that excite it most.
A cell of a feature map depends only on a cube of the input, its **receptive field**. Each layer
widens that cube by $k - 1$ times the product of the strides before it. Our filters' sides are 5, 3 and 3
and our strides 2, 2 and 1, so it grows from 5 cells to $5 + 2 \cdot 2 = 9$, and then to
$9 + 2 \cdot 4 = 17$.

The first layer's filters are small volumes, so we can also look at them directly, slice by slice. On
the left, red weights ask for a full cell and blue ones for an empty cell. On the right is the mean of
the 50 windows, one a shape, that excite the same filter most. Dark cells are full in most of them.
"""


# %%
@cached
def find_peaks(points):
    """For each layer: each channel's maximum in each cloud, its position, and the field's side."""
    peaks, field, step = {}, 1, 1
    batches = voxnet.voxelise(points).split(50)
    for depth, conv in enumerate(convolutions, 1):
        with torch.no_grad():
            batches = [voxnet.features[depth - 1](batch) for batch in batches]
        field, step = field + (conv.kernel_size[0] - 1) * step, step * conv.stride[0]
        strength, indices = torch.cat(batches).flatten(2).max(dim=2)  # (shapes, channels)
        centres = step * torch.stack(torch.unravel_index(indices, batches[0].shape[2:]), dim=2)
        peaks[depth] = strength, centres, field
    return peaks


def strip(cube):
    """A cube's level slices side by side, with a gap between them."""
    return nn.functional.pad(cube.permute(1, 2, 0), (0, 1), value=torch.nan).flatten(1)[:, :-1]


grids, peaks = voxnet.voxelise(probe.points), find_peaks(probe.points)
strength, centres, _ = peaks[1]
padded, sheets = nn.functional.pad(grids[:, 0], [2] * 6), {}
for number, weight in enumerate(convolutions[0].weight.detach()[:4, 0]):
    rows = strength[:, number].argsort(descending=True)[:50]
    windows = [padded[row][tuple(slice(i, i + 5) for i in centres[row, number])] for row in rows]
    sheets[f"filter {number}"] = strip(weight / weight.abs().max())
    sheets[f"what excites filter {number}"] = strip(torch.stack(windows).mean(dim=0))
viz.images(
    sheets,
    "Cubes of 5 × 5 × 5, each as five level slices from the bottom to the top",
    columns=2,
    colorscale={name: "RdBu_r" if name.startswith("filter") else "Reds" for name in sheets},
    limits={name: (-1 if name.startswith("filter") else 0, 1) for name in sheets},
)

# %% [markdown]
r"""
The weights look more like noise than like our hand-made filter. They began at random, training was
short, and most patterns of 125 cells never occur on a surface, so little forces them to be tidy. What
they respond to is often simpler: one or two dark slices among pale ones are a level plate, which is
what our own filter looked for.

Deeper filters read other filters' outputs, so their weights mean even less to the eye, but the search
still works. The explorer frames the receptive field in the four shapes where a channel peaks highest.
"""


# %%
def most_exciting(layer=2, channel=0):
    strength, centres, field = peaks[layer]
    shown = {}
    for rank, row in enumerate(strength[:, channel].argsort(descending=True)[:4], 1):
        cells, centre = grids[row, 0].nonzero(), centres[row, channel]
        seen = (cells - centre).abs().amax(dim=1) <= field // 2
        shown[f"{rank}. {classes[probe.labels[row]]}"] = [
            viz.points(cells[~seen], "grey", size=1.5),
            viz.points(cells[seen], "red", size=2),
            frame(centre - field / 2, field, "black", 1),
        ]
    return viz.scene(shown, f"A receptive field of {field} cells a side", height=300)


viz.explore(most_exciting, layer=list(peaks), channel=range(6))

# %% [markdown]
r"""
Look for what the four red pieces have in common. In the first layer it can only be a scrap of
surface. The later ones have room for a part, such as the corner of a seat with its leg, and one
channel often finds the same thing in several classes. Nobody asked for parts: they are what local,
shared filters can describe cheaply. Some channels will resist any name.

## 7. Two relatives

**3D ShapeNets** (Wu et al., 2015) came a few months before VoxNet, and introduced the ModelNet data
set. It also slides filters through an occupancy grid, of $30^3$ cells, but it is a *convolutional deep
belief network*: a model of the probability of a grid and its label together, trained one layer at a
time. That lets it fill in the unseen side of a depth image as well as name it. As a classifier it was
soon overtaken by plain CNNs trained from end to end.

Qi et al. (2016) found that such networks quickly learn their training shapes by heart, after which
the loss has nothing more to teach. Their remedy, **subvolume supervision**, sets a harder task beside
the real one. The last feature map is cut into its eight octants, and each octant, which has seen only
a part of the object, must name the class alone:

$$L = L_\text{whole} + \frac18 \sum_{o=1}^{8} L_o.$$

The eight extra classifiers are thrown away after training. **Predict** how well one octant can
do, and what the whole network gains.
"""

# %%
viz.flow(
    ["[grid]", "blocks", "[last feature map]", "flatten", "dense layers", "[class scores]"],
    ["[last feature map]", "*mean of each octant", "[8 × C]", "*8 linear layers", "[8 × scores]"],
)


# %%
@cached
def measure_octant_accuracy(model, samples):
    with torch.no_grad():
        batches = model.voxelise(samples.points).split(50)
        logits = torch.cat([model.classify_octants(model.encode(batch)) for batch in batches])
    return (logits.argmax(dim=1) == samples.labels[:, None]).float().mean().item()


helped = train_voxnet(32, "voxnet-subvolumes")
alone = measure_octant_accuracy(helped.model.cpu(), probe)
compared = {
    "one octant, on average": alone,
    "whole, with subvolumes": helped.metrics["test_accuracy"],
    "whole, without": runs[32].metrics["test_accuracy"],
}
viz.bars({"": compared}, "Test accuracy at R = 32", percent=True, height=300)

# %% [markdown]
r"""
A single octant names most of the built-in objects, and about a third of ModelNet40's, partly because
its receptive field reaches well past the middle.
The whole network gains nothing that another seed would not also give or take. That is no refutation:
this is a remedy for overfitting, which so short a training leaves little time for.

## 8. A label for every cell

For surfaces, a grid is a wasteful container. But a CT or MRI scan *is* a grid, with a measurement in
every cell, and here 3D CNNs are at home. The usual task is **segmentation**: give each cell a class.

MRI can image one head in several ways, each of which makes other tissues bright. These *contrasts*,
with names such as T1 and FLAIR, are the input's channels, like the colours of a photograph. Our built-in scans are toys in the manner
of the BraTS challenge. Each holds a tumour with a dead **core**, a **rim** that takes up an injected
contrast agent, and swollen tissue, or **oedema**, around it. MRI has no fixed unit, so each channel of
each scan is brought to mean 0 and deviation 1. Page through one, and find the channel that shows each part.
"""

# %%
real_scans = has_volumes and DATA != "volumes"
scans = given if real_scans else data.load("volumes", SCALE)
kinds, (_, channel_count, side, _, _) = scans.classes, scans.train.volumes.shape
contrasts = [f"channel {c}" for c in range(channel_count)] if real_scans else volumes.CHANNELS
scan, truth = scans.test.volumes[0], scans.test.segments[0]
shares = (
    scans.train.segments.flatten().bincount(minlength=len(kinds)) / scans.train.segments.numel()
)
print(
    scans,
    *(f"{kind}: {s:.1%} of the cells" for kind, s in zip(kinds, shares, strict=True)),
    sep="\n",
)


def fullest_slice(labels):
    return int(torch.as_tensor(labels > 0).sum(dim=(0, 1)).argmax())


def scan_viewer(z=fullest_slice(truth)):  # noqa: B008
    shown = dict(zip(contrasts, scan, strict=True)) | {"labels": scan[0]}
    return slices(shown, z, labels={"labels": truth}, names=kinds, columns=5)


viz.explore(scan_viewer, z=range(side))

# %% [markdown]
r"""
A network that answers "background" everywhere is right in more than 97% of the cells, and useless.
We need a score that ignores the easy emptiness. For one class, let $T$ be the cells that truly belong
to it and $P$ the cells that we give to it. Their **Dice coefficient** is

$$\text{Dice} = \frac{2\,\lvert T \cap P \rvert}{\lvert T \rvert + \lvert P \rvert},$$

which is 1 if they are equal and 0 if they do not meet. By hand: with 4 true cells, 6 predicted and 3
in common, it is $6/10$. We compute it for each scan and each class but the background, average over
the scans, and then over the classes, so that a small part counts as much as a large one.

### Exercise 6: Dice

Return the coefficient for each pair of masks in a batch. If both masks of a pair are empty, return 1 for it.
"""


# %% tags=["exercise:dice"]
def dice(a, b):
    """Two boolean tensors (B, X, Y, Z) -> (B,)"""
    ### BEGIN SOLUTION
    overlap = (a & b).sum(dim=(1, 2, 3))
    sizes = a.sum(dim=(1, 2, 3)) + b.sum(dim=(1, 2, 3))
    return torch.where(sizes > 0, 2 * overlap / sizes, 1.0)
    ### END SOLUTION


# %% tags=["check:dice"]
check("dice")

# %% [markdown]
r"""
The cross-entropy loss has the same blind spot as accuracy. It is a mean over the cells, so a class
that fills one cell in 500 has little say in it. We would rather descend on Dice itself, but a count
has no gradient. Milletari et al. (2016) put the predicted *probabilities* $p$ in place of the mask. In
a common form of their idea, with $t = 1$ in the true cells and 0 elsewhere, the **soft Dice loss** is

$$L = 1 - \frac{1 + 2 \sum p\,t}{1 + \sum p + \sum t},$$

with sums over the cells. The ones keep an empty class from giving $0/0$. By hand: for
$p = (0.9, 0.4, 0.7, 0)$ and $t = (1, 1, 0, 0)$ it is $1 - 3.6/5 = 0.28$.

### Exercise 7: the soft Dice loss

Compute $L$ for each sample and each class, and return the mean of them all.
"""


# %% tags=["exercise:dice_loss"]
def dice_loss(p, t):
    """Probabilities and targets, both floats (B, classes, X, Y, Z) -> a tensor of one number"""
    ### BEGIN SOLUTION
    cells = (2, 3, 4)
    soft = (2 * (p * t).sum(dim=cells) + 1) / (p.sum(dim=cells) + t.sum(dim=cells) + 1)
    return 1 - soft.mean()
    ### END SOLUTION


# %% tags=["check:dice_loss"]
check("dice_loss")

# %% [markdown]
r"""
## 9. The U-Net

To label a cell we need two things that pull in opposite directions. We need *context*: a bright
cell may be the tumour's rim or a healthy blood vessel, and only its surroundings can tell. Pooling
gives a wide view cheaply. But we also need *precision*, and pooling throws away exactly where
things are.

The **U-Net** (Ronneberger et al., 2015; in 3D, Çiçek et al., 2016) has both. It goes down to coarse
grids as a classifier does, and climbs back up. At each level a **skip connection** hands the fine
features across, to be joined with the coarse ones on their return. One level looks like this, and
its "deeper" part may be another such level:
"""

# %%
viz.flow(
    [
        "[C × 32³]\nx",
        "max pool",
        "[C × 16³]",
        "*deeper",
        "[D × 16³]",
        "enlarge",
        "[D × 32³]\ncontext",
    ],
    ["[C × 32³]\nx again: the skip", "*join with the context", "[(C + D) × 32³]", "merge"],
)

# %% [markdown]
r"""
By hand, along one axis and with a `deeper` that changes nothing: $x = (1, 5, 2, 0)$ pools to $(5, 2)$
and is enlarged to $(5, 5, 2, 2)$. The first cell now holds the two channels $(1, 5)$: its own value,
and news of its neighbour.

### Exercise 8: one level of a U-Net

`deeper` and `merge` are given as functions, and each takes one tensor. Pool by the maximum, as in
exercise 3. Enlarge by repeating each cell twice along each axis. For `merge`, concatenate `x` and
the context along the channels, with `x` first. Here you may use torch's layers, such as
`nn.functional.max_pool3d` and `nn.functional.interpolate`.
"""


# %% tags=["exercise:unet_level"]
def unet_level(x, deeper, merge):
    """(B, C, X, Y, Z) with even sides -> whatever `merge` returns"""
    ### BEGIN SOLUTION
    coarse = deeper(nn.functional.max_pool3d(x, 2))
    context = nn.functional.interpolate(coarse, scale_factor=2)
    return merge(torch.cat([x, context], dim=1))
    ### END SOLUTION


# %% tags=["check:unet_level"]
check("unet_level")

# %% [markdown]
r"""
Two of your levels, one inside the other, make a small U-Net. We train it with cross-entropy plus your
Dice loss, and then take away one thing at a time: the Dice loss; the skip connections; and all
context, which leaves a network of $1^3$ filters that sees each cell alone. **Predict** their order.
"""

# %%
level, overlap_loss, score = use("unet_level"), use("dice_loss"), use("dice")


class Level(nn.Module):
    def __init__(self, deeper, merge, skip):
        super().__init__()
        self.deeper, self.merge, self.skip = nn.Sequential(*deeper), merge, skip

    def forward(self, x):
        def without_skip(joined):
            blanked = joined.clone()
            blanked[:, : x.shape[1]] = 0
            return self.merge(blanked)

        return level(x, self.deeper, self.merge if self.skip else without_skip)


def class_scores(inputs):
    """A last layer that starts from each class's share. From even odds, rare ones may die out."""
    layer = nn.Conv3d(inputs, len(kinds), 1)
    layer.bias.data = shares.clamp(min=1e-6).log()
    return layer


def small_unet(skip=True):
    torch.manual_seed(SEED)  # every variant starts from the same weights, for a fair comparison
    inner = Level([conv_block(16, 32), conv_block(32, 16)], conv_block(16 + 16, 8), skip)
    outer = Level([conv_block(8, 16), inner], class_scores(8 + 8), skip)
    return nn.Sequential(conv_block(channel_count, 8), outer)


class Labelling(training.VolumeSegmentation):
    def predict(self, batch):
        with layers.fast_convolutions(self.model):
            return self.model(batch.volumes).float().contiguous()

    def loss(self, batch):
        logits = self.predict(batch)
        targets = torch.zeros_like(logits).scatter_(1, batch.segments[:, None], 1)  # one-hot
        overlap = overlap_loss(logits.softmax(dim=1)[:, 1:], targets[:, 1:])  # not the background
        return nn.functional.cross_entropy(logits, batch.segments) + self.dice_weight * overlap


def train_and_predict(network, dice_weight):
    """Train `network`, and return its labels for the test scans."""
    task = Labelling(network, CubeAugmentation(), dice_weight)
    schedule = training.Schedule(epochs=scan_epochs, batch_size=2, learning_rate=0.03, seed=SEED)
    training.fit(task, scans.train, schedule, device=device, progress_bar=False)
    return training.collect(task, scans.test, batch_size=4).predicted


def compute_scores(predicted):
    row = {
        f"Dice, {kinds[k]}": score(scans.test.segments == k, predicted == k).mean().item()
        for k in range(1, len(kinds))
    }
    row["mean Dice"] = np.mean(list(row.values()))
    return row | {"accuracy": (predicted == scans.test.segments).float().mean().item()}


torch.manual_seed(SEED)
each_cell = nn.Sequential(conv_block(channel_count, 16, k=1), class_scores(16))
rivals = {
    "U-Net": (small_unet(), 1),
    "no Dice loss": (small_unet(), 0),
    "no skips": (small_unet(skip=False), 1),
    "no context": (each_cell, 1),
}
scan_epochs = training.epochs_for(SCALE, 400, scans.train)
labelled = {name: train_and_predict(network, weight) for name, (network, weight) in rivals.items()}
labelled["all background"] = torch.zeros_like(scans.test.segments)
scores = {name: compute_scores(predicted) for name, predicted in labelled.items()}
viz.table({name: {k: f"{v:.3f}" for k, v in row.items()} for name, row in scores.items()})


# %%
def answer_viewer(z=fullest_slice(truth)):  # noqa: B008
    answers = {"truth": truth} | {name: labelled[name][0] for name in rivals}
    return slices(dict.fromkeys(answers, scan[-1]), z, labels=answers, names=kinds, columns=5)


viz.explore(answer_viewer, z=range(side))

# %% [markdown]
r"""
Accuracy hardly tells the five rows apart, and Dice does. The slices show what each part was for:

- **Without context**, the network cannot tell the tumour from its healthy look-alikes. It marks specks
  all over the head, and misses much of the core, which resembles the brain's own fluid.
- **Without skips**, the tumour is found, but drawn in blocks of $2^3$ cells, too coarse for its layers.
- **Without the Dice loss**, the rare rim and core lag behind. The size of this gap depends on the
  seed, and longer training narrows it.

(On the Decathlon's real scans of the hippocampus, whose two parts are larger, only the lack of
context does much harm.)

### A scan at its own size

Real scans come in all sizes. The loader stretches each to a cube, and so far we have scored on
those cubes. A doctor wants labels on the scan's own cells. `training.label_volume` stretches a scan
in the same way, runs the network, and interpolates the class scores back before it picks the winners.
We try it with the library's U-Net, which has four levels and *learns* how to enlarge, by a transposed
convolution: each coarse cell writes a weighted $2^3$ block.
"""

# %%
unet = training.train(
    "unet", scans, SCALE, epochs=scan_epochs, seed=SEED, device=device, progress_bar=False
)
if real_scans:
    record = data.browse(DATA).test[0]
else:
    record = volumes.make_head(int(scans.test.seeds[0]), (60, 72, 48))
answer = training.label_volume(unet.model, record.volume.values)
whole = score(torch.from_numpy(record.segments > 0)[None], torch.from_numpy(answer > 0)[None])
print(f"Mean Dice on the test cubes: {unet.metrics['test_dice']:.3f}")
print(f"One scan of {answer.shape} cells, all its parts as one: Dice {whole.item():.3f}")


def surfaces(labels):
    """A translucent skin round each class."""
    present = [k for k in range(1, len(kinds)) if (labels == k).any()]
    skins = [voxels.isosurface(Volume(labels == k, record.volume.affine), 0.5) for k in present]
    if not skins:
        return viz.points(np.zeros((0, 3)))
    skin = Mesh.join(skins, present)
    return viz.mesh(skin, labels=skin.face_labels, names=kinds, opacity=0.35)


viz.show({"truth": surfaces(record.segments), "U-Net": surfaces(answer)}, height=400)

# %% [markdown]
r"""
The two printed Dice scores cannot be compared. The first is a mean over classes, on the cubes. The
second joins the classes into one, on the scan's own grid, where the truth has finer detail. Always
ask how a Dice score was averaged, and on which grid.

### Question 2

One scan has a tumour that is a cube of 20 cells a side, and another a cube of 4. A network finds both,
at the right size but one cell too far along x. Compute the two Dice scores. Then compute a single Dice
from the cells of both scans pooled, and say why a medical study should not report only that.
"""

# %% [markdown] tags=["written:dice_and_size"]
r"""
The overlaps are $19 \cdot 20^2 = 7{,}600$ of 8,000 cells and $3 \cdot 4^2 = 48$ of 64, so the scores
are 0.95 and 0.75: the same error costs a small object far more. Pooled, Dice is $7{,}648 / 8{,}064 = 0.948$,
against a mean of 0.85 over the scans. Had the small tumour been missed altogether, the pooled score
would still be 0.946. It speaks only for large tumours, whereas each scan is a patient, and small
tumours are the ones most worth finding.

**Rubric.** 1 point: 0.95, 0.75 and about 0.95. 1 point: pooling weights each scan by its tumour's
size, and so hides failures on small ones.
"""

# %% [markdown]
r"""
## 10. Taking stock

The published figures are accuracies over all of ModelNet40's test shapes, as tabulated in the
PointNet paper. They come from long training on grids made from meshes, and the last two combine
12 and 20 turned copies of each test shape. Ours come from under a minute, and by default from
other, easier shapes, so the columns cannot be compared. The third published network is also
deeper than the second.
"""

# %%
viz.table(
    {
        "3D ShapeNets": {"here": "not trained", "published": "84.7%"},
        "VoxNet": {"here": f"{compared['whole, without']:.1%}", "published": "85.9%"},
        "with subvolume supervision": {
            "here": f"{compared['whole, with subvolumes']:.1%}",
            "published": "89.2%",
        },
    }
)

# %% tags=["outcome"]
assert same_as_torch
assert [field for _, _, field in peaks.values()][:2] == [5, 9]
_, counts, works = np.array(list(published.values())).T
assert counts.sum() == 921_736
assert round(counts[2] / counts.sum(), 2) == 0.96 and works[:2].sum() > 0.98 * works.sum()
flat, averaged = by_height["flattening"], by_height["global average"]
assert np.allclose(averaged[:5], averaged[4:], atol=0.006)
mean_dice = {name: row["mean Dice"] for name, row in scores.items()}
if SCALE == "laptop":
    assert flat[4] < averaged[4] and runs[32].metrics["test_accuracy"] > 0.7
    assert abs(compared["whole, with subvolumes"] - compared["whole, without"]) < 0.03
    assert mean_dice["U-Net"] > mean_dice["no context"] + 0.1
    assert min(unet.metrics["test_dice"], whole) > 0.7
if SCALE == "laptop" and twins:
    assert min(flat[0], averaged[0]) > 0.6 and flat[4] < 0.3 and averaged[2] < averaged[0] - 0.03
    assert alone > 0.5
    assert accuracy["the others"]["R = 8"] > 0.88 and accuracy["all classes"]["R = 32"] > 0.9
    assert accuracy["twins"]["R = 8"] < 0.65 and accuracy["twins"]["R = 32"] > 0.8
if SCALE == "laptop" and not real_scans:
    assert shares[0] > 0.97 and all(row["accuracy"] > 0.95 for row in scores.values())
    assert mean_dice["U-Net"] > max(mean_dice["no Dice loss"] + 0.02, mean_dice["no skips"] + 0.2)
    lost = {key: value - scores["no Dice loss"][key] for key, value in scores["U-Net"].items()}
    assert lost["Dice, rim"] + lost["Dice, core"] > 2 * lost["Dice, oedema"]
    assert scores["no context"]["Dice, core"] < 0.6

# %% [markdown]
r"""
**What to remember.** A 3D CNN is local and shared along three axes, and dense along the channels.
Convolution is equivariant to shifts, by multiples of its stride; invariance comes from global pooling.
A U-Net joins coarse context to fine detail, and Dice keeps a rare class from being ignored.

**Its limits.** Work and memory grow as $R^3$, and on a surface nearly all of it is spent on nothing.
Whatever is smaller than a cell is lost before the network starts. Nothing in a convolution copes with
a turn, which must be learned from turned examples. And our toy heads are far easier than patients:
nothing here is fit for medical use. Lesson 12 keeps the grid but skips its empty parts, as today's
best networks for large scenes do, and takes time as the third axis. Lesson 4 gives up the grid.

To go further, `course3d train voxnet --data FOLDER --out runs/voxnet` trains for longer from a
terminal, and `course3d train unet` does the same for volumes. `docs/performance.md` has their scores on
ModelNet40 and on real MRI of the hippocampus.

**Papers**

- Maturana and Scherer. *VoxNet: A 3D Convolutional Neural Network for Real-Time Object Recognition.*
  IROS 2015.
- Wu, Song, Khosla, Yu, Zhang, Tang and Xiao. *3D ShapeNets: A Deep Representation for Volumetric
  Shapes.* CVPR 2015.
- Qi, Su, Nießner, Dai, Yan and Guibas. *Volumetric and Multi-View CNNs for Object Classification on 3D
  Data.* CVPR 2016: subvolume supervision.
- Ronneberger, Fischer and Brox. *U-Net: Convolutional Networks for Biomedical Image Segmentation.*
  MICCAI 2015.
- Çiçek, Abdulkadir, Lienkamp, Brox and Ronneberger. *3D U-Net: Learning Dense Volumetric Segmentation
  from Sparse Annotation.* MICCAI 2016.
- Milletari, Navab and Ahmadi. *V-Net: Fully Convolutional Neural Networks for Volumetric Medical Image
  Segmentation.* 3DV 2016: the Dice loss.
"""

# %%
progress()
