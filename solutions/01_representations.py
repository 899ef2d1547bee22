# %% [markdown]
r"""
# 1. Representations

**In what forms can a shape be stored, and what does each form forget?**

There is one obvious way to store a picture: a grid of pixels. For a shape there are at least five,
and all are in daily use. A designer draws triangles, a LiDAR returns points, a hospital scanner
fills a grid, a phone records a depth for each pixel, and a network may hold a shape as a function.
The choice matters to us because it decides which networks can read the data at all.

By the end you will be able to

- turn one object into each of these forms, and back, writing the conversions yourself;
- explain why a point cloud's numbers change when the object has not;
- measure what a voxel grid costs, and how much of an object a depth map misses;
- build shapes from formulas, and recover a mesh from a function.

**Time:** about 90 minutes, of which the computer needs under one. Nothing is trained.
**You need:** lesson 0, the cross product, and a memory of what an eigenvector is.

To study an object of your own, set `DATA` to a mesh file or a folder of them; a built-in class such
as `"lamp"` works too. The text describes the built-in chair, so your numbers will differ.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "shapes"
DEVICE = "auto"

# %%
import numpy as np
import torch

from course_lib import data, ops, viz
from course_lib.data.one_mesh import one_mesh
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry import implicit, rotation, sample_faces, voxels
from course_lib.geometry.cameras import Camera
from course_lib.geometry.normals import face_normals
from course_lib.geometry.raycasting import RayCaster, render
from course_lib.notebook import cached
from course_lib.scales import by_scale

begin("01_representations")

# %% [markdown]
r"""
## 1. One object, five forms

We scale the object to fit the cube from $-1$ to $1$, and keep it there for the whole lesson. Turn
the figure, and look at the depth map from behind.
"""

# %%
original, description = one_mesh(DATA)
shape = voxels.to_unit_cube(original)
print(f"The object is {description}: {len(shape.vertices):,} vertices, {len(shape.faces):,} faces.")

caster = RayCaster(shape)  # answers questions about rays and distances
camera = Camera.looking_at(eye=(3.2, -1.6, 1.7), target=(0, 0, 0), width=150, height=180, fov=32)
view = render(caster, camera, face_colors=(0.9, 0.62, 0.3))
probes = voxels.cell_centres(24)[:, 12].reshape(-1, 3)
distances = implicit.signed_distance(caster, probes)
surface_points, _ = sample_faces(shape, 2000, np.random.default_rng(0))

viz.show(
    {
        "mesh": viz.mesh(shape),
        "point cloud": viz.points(surface_points, "blue", size=1.5),
        "voxels": viz.mesh(voxels.voxel_mesh(voxels.voxelise_mesh(shape, 24)), "orange"),
        "depth map": viz.points(view.hits.points[view.faces >= 0], "green", size=1.2),
        "function (one slice)": viz.points(probes, distances, size=4),
    },
    view=(55, 20),
)

# %% [markdown]
r"""
Each arrow below is a conversion that you will meet. You will write the core of the orange ones.
"""

# %%
viz.flow(
    ["[mesh]", "*sample", "[point cloud]", "*voxelise", "[voxels]"],
    [
        "[mesh]",
        "render",
        "[depth map]",
        "*back-project",
        "[point cloud]",
        "*fit planes",
        "[normals]",
    ],
    ["[mesh]", "nearest face", "[signed distance]", "*marching cubes", "[mesh]"],
)

# %% [markdown]
r"""
## 2. Meshes

A **triangle mesh** is two tables. `vertices`, of shape `(V, 3)`, holds positions. `faces`, of
shape `(F, 3)`, holds integers: each row names three rows of `vertices`, the corners of one
triangle. Edges need no table, since they follow from the faces. By custom the corners run
anticlockwise as seen from outside, which tells the two sides of a face apart.

A mesh spends its numbers where they are needed: two triangles describe a flat seat of any size,
while a round leg takes dozens. It can carry colours or texture coordinates at its vertices and
interpolate them over the faces. That suits graphics, and troubles a network. Vertices and edges form
a graph, not a grid, and the same surface can be cut into triangles in endless ways.

For corners $a$, $b$, $c$, the cross product of two edges is perpendicular to the triangle, and its
length is the area of the parallelogram that they span. So

$$\text{area} = \tfrac12 \lVert (b - a) \times (c - a) \rVert.$$

By hand: for $a = (1, 0, 1)$, $b = (4, 0, 1)$ and $c = (2, 2, 1)$ the edges are $(3, 0, 0)$ and
$(1, 2, 0)$. Their cross product is $(0, 0, 6)$, so the triangle faces up and has area 3.

### Exercise 1: the area of each face

Indexing with an integer tensor looks rows up: `vertices[faces[:, 0]]` is the first corner of every
face. `torch.linalg.cross` crosses along the last axis. If you are stuck, here or later, run
`hint("triangle_areas")` with the exercise's name.
"""


# %% tags=["exercise:triangle_areas"]
def triangle_areas(vertices, faces):
    """(V, 3) and integers (F, 3) -> (F,)"""
    ### BEGIN SOLUTION
    a, b, c = vertices[faces].unbind(dim=1)
    return torch.linalg.cross(b - a, c - a).norm(dim=1) / 2
    ### END SOLUTION


# %% tags=["check:triangle_areas"]
check("triangle_areas")

# %% [markdown]
r"""
### From a mesh to points

Most point clouds in benchmarks were never scanned. They were **sampled** from meshes, and a good
sample forgets how the surface was cut up: every square centimetre has the same chance. That takes
two steps.

First, choose a face with probability proportional to its area. Of two faces with areas 1 and 3, the
second should get three points in four.

Second, choose a point in that face. Draw $u$ and $v$ uniformly from 0 to 1. Go the share $s$ of
the way from corner $a$ to the opposite edge, then the share $v$ of the way across:

$$p = (1 - s)\,a + s\,(1 - v)\,b + s\,v\,c, \qquad s = \sqrt{u}.$$

Why the root? The part of the triangle within the share $s$ of the way is a smaller copy with $s^2$
of the area, so it is $s^2$ that must be uniform. By hand: the first half of the way holds a quarter
of the area, and $\sqrt{u} < \frac12$ has probability $\frac14$, as it should. With $s = u$, half of
the points would crowd into that quarter.

### Exercise 2: sample a surface evenly

`triangles[f]` holds the three corners of face `f`. `torch.multinomial(weights, count,
replacement=True)` draws indices in proportion to `weights`, and `torch.rand` draws uniform numbers.
"""


# %% tags=["exercise:sample_surface"]
def sample_surface(triangles, areas, count):
    """Corners (F, 3, 3), areas (F,) and an int -> points (count, 3)"""
    ### BEGIN SOLUTION
    chosen = torch.multinomial(areas, count, replacement=True)
    a, b, c = triangles[chosen].unbind(dim=1)
    s, v = torch.rand(count, 1).sqrt(), torch.rand(count, 1)
    return (1 - s) * a + s * (1 - v) * b + s * v * c
    ### END SOLUTION


# %% tags=["check:sample_surface"]
check("sample_surface")

# %% [markdown]
r"""
Two short cuts are tempting: to take the vertices as the cloud, or to give every face the same
chance. **Predict** which part of the chair each will neglect.
"""

# %%
torch.manual_seed(0)  # the same points each time that this cell runs
vertices, faces = torch.tensor(shape.vertices).float(), torch.tensor(shape.faces).long()
areas, sample = use("triangle_areas")(vertices, faces), use("sample_surface")
by_face = sample(vertices[faces], torch.ones(len(faces)), 2000)  # as if all areas were equal
cloud = sample(vertices[faces], areas, 2000)

ways = {"vertices": vertices, "every face alike": by_face, "by area": cloud}
viz.show({caption: viz.points(points, "blue", size=1.8) for caption, points in ways.items()})
largest_tenth = areas.topk(max(1, len(areas) // 10)).values.sum() / areas.sum()
print(f"The largest tenth of the faces holds {largest_tenth:.0%} of the area.")

# %% [markdown]
r"""
The vertices mark only the corners, and equal chances starve the seat, whose few faces are large.
Both clouds record the designer's habits as much as the shape, and a network would learn those habits.

## 3. Point clouds

A **point cloud** is a set of positions, $\{p_1, \dots, p_N\}$. It stores nothing for empty space,
it can be dense where there is detail, and it is what most sensors produce. Each point may carry
**features** too, such as a colour or a normal. Keep those apart from the coordinates: distances
and neighbours are measured with x, y and z alone.

### The matrix is not the shape

To put a set into a tensor we must make two arbitrary choices: a **reference frame**, and an
**order** for the rows. If $P$ is the $N \times 3$ matrix, then for any rotation $R$, shift $t$ and
permutation matrix $\Pi$,

$$P' = \Pi\,(P R^\top + \mathbf{1}\,t^\top)$$

describes the very same shape. By hand: take the rows $(1, 0, 0)$ and $(0, 2, 1)$. A quarter turn
about z makes them $(0, 1, 0)$ and $(-2, 0, 1)$, and swapping them leaves a matrix that hardly has
an entry in common with the first. The two points are still $\sqrt6$ apart.

The strips below show every fiftieth row of a cloud's matrix, laid on their side: one column a
point, with x, y and z from top to bottom, red if positive and blue if negative.
**Predict:** entry by entry, which is nearer to our
matrix, the same cloud shuffled, or a lamp whose rows happen to be sorted by height like ours?
"""

# %%
torch.manual_seed(0)
ours = cloud[cloud[:, 2].argsort()]
lamp_mesh = voxels.to_unit_cube(data.make_shape("lamp", seed=1))
lamp = torch.tensor(sample_faces(lamp_mesh, len(ours), np.random.default_rng(0))[0]).float()
matrices = {
    "our cloud, sorted by height": ours,
    "in a turned frame": ours @ torch.tensor(rotation("x", np.pi / 2)).float().T,
    "shuffled": ours[torch.randperm(len(ours))],
    "a lamp, sorted by height": lamp[lamp[:, 2].argsort()],
}
strips = {name: matrix[::50].T.repeat_interleave(2, dim=0) for name, matrix in matrices.items()}
viz.images(strips, columns=2, colorscale="RdBu_r", limits=(-1, 1)).display()

gaps = {name: (matrix - ours).norm(dim=1).mean().item() for name, matrix in matrices.items()}
viz.table({name: {"mean distance to our row": f"{gap:.2f}"} for name, gap in gaps.items()})

# %% tags=["outcome"]
if DATA == "shapes":
    assert largest_tenth > 0.4
    assert gaps["a lamp, sorted by height"] < gaps["shuffled"] - 0.1
    assert abs(gaps["a lamp, sorted by height"] - gaps["in a turned frame"]) < 0.1

# %% [markdown]
r"""
Compared row by row, a lamp is more like our chair than the chair itself is, once shuffled. Turning
the frame takes us about as far as the lamp does. An ordinary network, with one weight for each
entry, compares in just this way. And it could not learn every order from examples: 2,000 rows have
more than $10^{5700}$ of them. Lesson 4 builds a network that cannot see the order at all. The frame
is harder to be rid of; we shall centre the cloud, agree that z is up, and train on turned copies.

### Normals

Points have no size, so a cloud has no surface, and no direction in which it faces. We can estimate
that direction, the **normal**, because a small patch of a smooth surface is nearly flat. Take a
point's $k$ nearest neighbours $q_1, \dots, q_k$ with mean $\bar q$. Their spread along a unit
vector $n$ is

$$\sum_j \big((q_j - \bar q) \cdot n\big)^2 = n^\top S\, n, \qquad S = \sum_j (q_j - \bar q)(q_j - \bar q)^\top.$$

The normal is the direction of *least* spread, which is the eigenvector of the $3 \times 3$ matrix
$S$ with the smallest eigenvalue. By hand: the points $(\pm 2, 0, 5)$ and $(0, \pm 1, 5)$ have mean
$(0, 0, 5)$, and $S$ is diagonal with entries 8, 2 and 0. The normal is $(0, 0, 1)$, or equally
$(0, 0, -1)$: the points cannot say which side is outside. For a scan, we pick the side that faces
the sensor.

### Exercise 3: normals from neighbours

Each patch holds one point's neighbours. `torch.linalg.eigh` takes a batch of symmetric matrices and
returns their eigenvalues in rising order, and unit eigenvectors as the *columns* of a second tensor.
`x.mT` swaps the last two axes of `x`. Either sign is right.
"""


# %% tags=["exercise:patch_normals"]
def patch_normals(patches):
    """(N, k, 3) -> unit vectors (N, 3)"""
    ### BEGIN SOLUTION
    centred = patches - patches.mean(dim=1, keepdim=True)
    _, vectors = torch.linalg.eigh(centred.mT @ centred)
    return vectors[:, :, 0]
    ### END SOLUTION


# %% tags=["check:patch_normals"]
check("patch_normals")

# %% [markdown]
r"""
We know the face that each sample came from, and so its true normal. Let us measure the error, on a
clean cloud and on one with noise of 0.01, which is about 5 mm on a real chair. `ops.knn` finds the
neighbours. **Predict:** does a larger $k$ help or harm?
"""

# %%
point_count = by_scale(SCALE, 8_000, 20_000, 20_000)
dense, on_face = sample_faces(shape, point_count, np.random.default_rng(0))
true_normals, fit = face_normals(shape)[on_face], use("patch_normals")
sizes = [4, 8, 16, 32, 64, 128]


@cached
def estimate_normals(noise):
    """Add noise to `dense`, and return its normals `(N, 3)` for each k in `sizes`."""
    noisy = torch.tensor(dense + np.random.default_rng(1).normal(0, noise, dense.shape)).float()
    _, neighbours = ops.knn(noisy[None], noisy[None], max(sizes))
    return {k: fit(noisy[neighbours[0, :, :k]]).numpy() for k in sizes}


normals = {noise: estimate_normals(noise) for noise in (0, 0.01)}
errors = {
    (noise, k): np.degrees(np.arccos(abs((normals[noise][k] * true_normals).sum(1)).clip(max=1)))
    for noise in normals
    for k in sizes
}
mean_errors = {noise: [errors[noise, k].mean() for k in sizes] for noise in normals}
curves = [viz.curve(sizes, e, f"noise {noise}", marks=True) for noise, e in mean_errors.items()]
viz.chart(curves, x="neighbours, k", y="mean error in degrees", y_range=(0, 60)).display()

pins = 0.07 * normals[0.01][32][:300]  # drawn both ways, having no sign
pinned = [viz.mesh(shape, "grey"), viz.lines(dense[:300] - pins, dense[:300] + pins, "red")]
cases = {"clean, k = 8": (0, 8), "noisy, k = 8": (0.01, 8), "noisy, k = 128": (0.01, 128)}
style = {"name": "error in degrees", "limits": (0, 60), "size": 1.6}
maps = {name: viz.points(dense, errors[case], **style) for name, case in cases.items()}
viz.show({"normals: noisy, k = 32": pinned} | maps, columns=2, height=620)

# %% tags=["outcome"]
if DATA == "shapes" and SCALE == "laptop":
    assert mean_errors[0] == sorted(mean_errors[0])
    assert 0 < np.argmin(mean_errors[0.01]) < len(sizes) - 1

# %% [markdown]
r"""
Both. On clean points the smallest patch is best, and errs chiefly at edges. Noise tilts a small patch
at random, and a larger one averages the noise away, until it wraps round a leg or takes in both
sides of a slat. The best $k$ lies between. You will meet this trade again whenever a network
chooses the size of a neighbourhood.

## 4. Voxels

The most direct way to reuse what we know about images is to cut the cube into $R \times R \times R$
cells, called **voxels**, and store one value in each. Here it is a single bit, full or empty. It
could as well be a colour, or the intensity in a medical scan. Neighbours are now the next index, and
the order of the points is gone.

Along each axis, a coordinate $x$ from $-1$ to $1$ falls in the cell

$$i = \min\Big(\Big\lfloor \frac{x + 1}{2}\,R \Big\rfloor,\; R - 1\Big).$$

By hand, with $R = 4$: the point $(-0.7, -0.1, 0.4)$ scales to $(0.6, 1.8, 2.8)$ and falls in cell
$(0, 1, 2)$. The minimum is there for $x = 1$ alone, which would otherwise land in a fifth cell.

### Exercise 4: from points to voxels

Return a grid, indexed `[x, y, z]`, that is true in each cell that holds one point or more. You can
set many cells at once by indexing the grid with three integer tensors, and `clamp(max=...)` takes
the minimum with a number.
"""


# %% tags=["exercise:voxelise"]
def voxelise(points, resolution):
    """(N, 3) from -1 to 1, and an int R -> booleans (R, R, R)"""
    ### BEGIN SOLUTION
    cells = ((points + 1) / 2 * resolution).floor().long().clamp(max=resolution - 1)
    grid = torch.zeros(resolution, resolution, resolution, dtype=torch.bool)
    grid[cells[:, 0], cells[:, 1], cells[:, 2]] = True
    return grid
    ### END SOLUTION


# %% tags=["check:voxelise"]
check("voxelise")

# %% [markdown]
r"""
The explorer sets your grid of 2,000 points beside the library's, which marks every cell that a
triangle passes through. Find the resolution at which the slats of the back come apart, and the one
at which your chair begins to crumble.
"""

# %%
to_grid = use("voxelise")


def in_voxels(resolution=16):
    grids = {
        "from 2,000 points": to_grid(cloud, resolution).numpy(),
        "from the mesh": voxels.voxelise_mesh(shape, resolution),
    }
    cubes = {
        f"{name}: {grid.sum():,} cells": viz.mesh(voxels.voxel_mesh(grid), "orange")
        for name, grid in grids.items()
    }
    return viz.scene(cubes, height=400)


viz.explore(in_voxels, resolution=[8, 16, 24, 32, 64])

# %% [markdown]
r"""
A finer grid cannot add what the points do not hold: once cells are smaller than the gaps between
points, the surface falls into dust. Notice also that both grids mark only the *surface*. From a
mesh we can make a **solid** grid as well, by filling every cell that the outside cannot reach.

**Predict:** when $R$ doubles, what happens to the share of cells that are full, for a surface and
for a solid?
"""

# %%
resolutions = (32, 64, 128)
surface = [voxels.voxelise_mesh(shape, r).mean() for r in resolutions]
solid = [voxels.voxelise_mesh(shape, r, solid=True).mean() for r in resolutions]
viz.table(
    {
        f"R = {r}": {
            "cells": f"{r**3:,}",
            "full, surface": f"{surface[i]:.2%}",
            "full, solid": f"{solid[i]:.2%}",
            "grid, float32": f"{4 * r**3 / 1e6:.2f} MB",
            "surface cells as points": f"{12 * surface[i] * r**3 / 1e6:.2f} MB",
        }
        for i, r in enumerate(resolutions)
    }
)

# %% tags=["outcome"]
if DATA == "shapes":
    assert np.allclose(np.divide(surface[1:], surface[:-1]), 0.5, atol=0.04)
    assert solid[2] / solid[1] > 0.7 and surface[2] < 0.02

# %% [markdown]
r"""
A surface has area but no volume. Doubling $R$ gives four times as many cells on it, among eight
times as many in all, so **the full share halves**. A solid's share instead settles towards the object's true
share of the cube. It approaches from above, because a cell that is barely touched counts as full.

At $R = 128$ more than 98% of the grid holds nothing, and a convolution spends as much work there as
on the chair.

### Question 1

A network's first layer turns a grid into 32 channels of float32 at the same resolution. How much
memory does that output take for a batch of 16 at $R = 128$, and at $R = 256$? By what factor would
it grow between the two if only the surface cells were stored, and why?
"""

# %% [markdown] tags=["written:cost_of_a_grid"]
r"""
$128^3 \times 32 \times 16 \times 4$ bytes is 4.3 GB (4 GiB). At $R = 256$ it is eight times that,
34 GB, for one layer. Surface cells would grow only fourfold, because a surface is two-dimensional:
the number of cells on it is its area divided by the area of a cell's face, which goes as $R^2$.

**Rubric.** 1 point: about 4 GB and eight times as much. 1 point: a factor of four, argued from area
against volume.
"""

# %% [markdown]
r"""
## 5. Depth maps

A **depth map** is an image in which each pixel says how far ahead of the camera the first surface
in that direction lies. With the three colour channels beside it, it is an **RGB-D image**. This is what a Kinect,
a RealSense or a phone's face scanner gives, and since it is a grid, an image network can read it as it is.
"""

# %%
viz.images({"colour": view.colors, "depth": view.depth}, columns=3).display()

# %% [markdown]
r"""
To turn it into points we need the **pinhole model**. The camera has its own axes: x to the right, y
down, and z forward. By similar triangles, the point $(x, y, z)$ appears in column $u$ and row $v$:

$$u = f_x \frac{x}{z} + c_x, \qquad v = f_y \frac{y}{z} + c_y.$$

The focal lengths $f_x, f_y$ are in pixels, and $(c_x, c_y)$ is the pixel straight ahead. A
photograph loses $z$, so these equations cannot be undone. A depth map keeps it: its value *is* $z$,
measured along the camera's axis and not along the slanting ray. Solving for $x$ and $y$ is called
**back-projection**.

By hand: let $f_x = f_y = 500$ and $(c_x, c_y) = (320, 240)$. The pixel in column 420 and row 240
looks 100 pixels to the right, a fifth of the focal length. At depth 2 it is the point $(0.4, 0, 2)$.

### Exercise 5: back-project

`depth[v, u]` is the depth in row `v` and column `u`. Sensors write 0 where they measured nothing,
and those pixels must give no point. Return the others row by row, in the camera's axes. That is the
order in which `torch.nonzero(mask, as_tuple=True)` lists the rows and columns of a mask.
"""


# %% tags=["exercise:back_project"]
def back_project(depth, fx, fy, cx, cy):
    """(H, W) and four floats -> (M, 3), one point for each measured pixel"""
    ### BEGIN SOLUTION
    v, u = torch.nonzero(depth > 0, as_tuple=True)
    z = depth[v, u]
    return torch.stack([(u - cx) / fx * z, (v - cy) / fy * z, z], dim=1)
    ### END SOLUTION


# %% tags=["check:back_project"]
check("back_project")

# %% [markdown]
r"""
The camera's **pose**, a rotation and a shift, then takes the points into the world's axes. The
picture above looked like a whole chair. **Predict** what share of the surface is in it, and what
share eight cameras in a ring at that height would see between them.
"""

# %%
depth = torch.tensor(view.depth).float().nan_to_num(0)
local = use("back_project")(depth, camera.fx, camera.fy, camera.cx, camera.cy).numpy()
lifted = local @ camera.pose[:3, :3].T + camera.position

# Where two pieces overlap, some faces are buried. Those are no part of the surface.
sides = dense + 1e-3 * np.stack([true_normals, -true_normals])
skin = dense[~implicit.occupancy(caster, sides).all(0)]
eyes = [rotation("z", turn * np.pi / 4) @ camera.position for turn in range(8)]
seen = np.stack([caster.visible(eye, skin) for eye in eyes])  # (8, N)
shares = {count: seen[:: 8 // count].any(0).mean() for count in (1, 2, 4, 8)}

unseen = viz.points(skin[~seen[0]], "red", name="hidden", size=1.2)
in_colour = viz.points(lifted, view.colors[view.faces >= 0], size=1.6)
viz.show(
    {
        "your points, from the side": in_colour,
        "what the camera missed": [viz.points(skin[seen[0]], "grey", size=1.2), unseen],
    },
    view=(75, 15),
)
viz.table({"surface seen": {str(n): f"{share:.0%}" for n, share in shares.items()}}, "cameras")

# %% tags=["outcome"]
assert caster.distance(lifted).max() < 1e-3
if DATA == "shapes":
    assert 0.3 < shares[1] < 0.5 and 0.75 < shares[4] <= shares[8] < shares[4] + 0.02 < 0.85

# %% [markdown]
r"""
One view holds less than half of the surface. It has one depth for each pixel, so it misses whatever
faces away, and whatever stands behind something else. That is why depth maps are called **2.5D**.
Four cameras leave about a fifth unseen, chiefly the underside of the seat, and four more at the
same height add almost nothing. A real sensor also loses pixels on dark or shiny surfaces and in its
own shadows, as lesson 2 will show.

Keep this figure in mind when you read a benchmark. A cloud sampled from a mesh shows every side,
and a scanned one never does.

## 6. Shapes as functions

So far we have listed where the shape is. We can instead give a rule that answers for any point $p$.
Such a representation is called **implicit**, and it has no resolution of its own.

An **occupancy function** $o(p)$ is 1 inside and 0 outside, and the surface is where it jumps. A
network that learns one outputs a probability, and the surface is put at 0.5. A **signed distance
function**, or SDF, says more: $f(p)$ is the distance to the surface, with a minus sign inside. The
surface is its zero level, $f(p) = 0$, and its gradient there is the outward normal. Section 4's solid
grid is just such a function, noted down once in each cell. Here are both functions
on an upright slice through the middle of the object.
"""

# %%
plane = voxels.cell_centres(160)[:, 80].transpose(1, 0, 2)[::-1]  # x rightward, z upward
sdf = implicit.signed_distance(caster, plane)
viz.images(
    {"occupancy": sdf < 0, "signed distance": sdf, "the same, in bands of 0.1": sdf // 0.1 % 2},
    colorscale={
        "occupancy": "Blues",
        "signed distance": "RdBu_r",
        "the same, in bands of 0.1": "gray",
    },
    limits={"signed distance": (-0.5, 0.5), "the same, in bands of 0.1": (-2, 1.2)},
).display()

# %% [markdown]
r"""
Away from the chair, occupancy says only "not here". The distance still says how far, and its slope
says which way. It even shows the legs, which the slice does not touch.

Both need the object to *have* an inside, which a mesh does not promise: a lampshade
may be a single sheet, and downloaded models are full of holes and overlapping pieces. Our library
calls a point inside when no ray from it escapes.

Simple shapes have exact formulas. For a ball of radius $r$ about the origin,
$f(p) = \lVert p \rVert - r$. For a box about the origin with half-sizes $h$, symmetry lets us fold
$p$ into the positive corner. Then $q = |p| - h$, taken axis by axis, says how far $p$ is *beyond*
each pair of faces, and there are two cases:

- **Outside**, some entries of $q$ are positive. Only those count, and Pythagoras joins them.
- **Inside**, all are negative. The nearest face is the one whose entry is closest to zero, and that
  entry is the answer.

By hand, with $h = (1, 2, 3)$: the point $(4, 6, 0)$ has $q = (3, 4, -3)$, so $f = 5$. The point
$(0.5, 0, 0)$ has $q = (-0.5, -2, -3)$, so $f = -0.5$.

### Exercise 6: the signed distance to a box

`clamp` or `torch.where` will handle both cases without a loop.
"""


# %% tags=["exercise:box_distance"]
def box_distance(points, half_sizes):
    """(N, 3) and (3,) -> (N,)"""
    ### BEGIN SOLUTION
    q = points.abs() - half_sizes
    return q.clamp(min=0).norm(dim=1) + q.amax(dim=1).clamp(max=0)
    ### END SOLUTION


# %% tags=["check:box_distance"]
check("box_distance")

# %% [markdown]
r"""
Joining two meshes, or cutting one out of another, means finding every pair of triangles that cross.
With signed distances it takes one comparison at each point. Suppose that A and B have these values
at four points:

| | $a$ | $b$ | union | intersection | A without B |
|---|---|---|---|---|---|
| in both | −1 | −3 | −3 | −1 | 3 |
| in A only | −1 | 4 | −1 | 4 | −1 |
| in B only | 2 | −3 | −3 | 2 | 3 |
| in neither | 2 | 4 | 2 | 4 | 2 |

### Exercise 7: join and cut

Find the three rules behind the table. Each needs one call of `torch.minimum` or `torch.maximum`.
For the last, ask first which shape $-b$ describes.
"""


# %% tags=["exercise:booleans"]
def booleans(a, b):
    """Two tensors of signed distances -> union, intersection, and A without B"""
    ### BEGIN SOLUTION
    return torch.minimum(a, b), torch.maximum(a, b), torch.maximum(a, -b)
    ### END SOLUTION


# %% tags=["check:booleans"]
check("booleans")

# %% [markdown]
r"""
Now your box meets a ball. As the ball grows, it breaks through the faces, and the shape on the right
gains holes. To a mesh that would be surgery; to the function it is a change in one number.
"""

# %%
lattice = torch.tensor(voxels.cell_centres(32)).float()
cube = use("box_distance")(lattice.view(-1, 3), torch.tensor([0.6, 0.6, 0.6])).view(32, 32, 32)
combine = use("booleans")


def box_and_ball(radius=0.75):
    results = combine(cube, lattice.norm(dim=-1) - radius)
    meshes = [viz.mesh(voxels.marching_cubes(values.numpy())) for values in results]
    names = ("union", "intersection", "box without ball")
    return viz.scene(dict(zip(names, meshes, strict=True)), view=(70, 25), height=340)


viz.explore(box_and_ball, radius=[0.55, 0.65, 0.75, 0.85])

# %% [markdown]
r"""
The results have the right sign everywhere, and so the right surface, but near a seam they can
understate the distance.

## 7. Back to a mesh

To draw those functions we needed triangles. **Marching cubes** makes them. It evaluates $f$ on a
grid, and looks at each cube of eight neighbouring samples. Wherever an edge of the cube has one end
inside and one outside, the surface must cross it, and a vertex goes there. The eight signs allow
$2^8 = 256$ patterns, and a table says how to join the vertices into triangles for each.

Where on the edge does the vertex go? Assume that $f$ changes linearly from the value $f_p$ at the
end $p$ to $f_q$ at the end $q$. At the share $t$ of the way it is $f_p + t\,(f_q - f_p)$, and we want
the $t$ that makes this zero. By hand: from $f_p = -0.2$ at $p = (2, 0)$ to $f_q = 0.6$ at
$q = (3, 0)$ the value rises by 0.8, so it is zero a quarter of the way along, at $(2.25, 0)$.

### Exercise 8: where the surface crosses an edge

Each row is one edge, whose two values have opposite signs.
"""


# %% tags=["exercise:crossings"]
def crossings(p, q, fp, fq):
    """Ends (N, D) and (N, D), and their values (N,) and (N,) -> points (N, D)"""
    ### BEGIN SOLUTION
    t = fp / (fp - fq)
    return p + t[:, None] * (q - p)
    ### END SOLUTION


# %% tags=["check:crossings"]
check("crossings")

# %% [markdown]
r"""
Here is your function at work in two dimensions, on a disc. It runs twice: on the signed distances,
and on their signs alone, which is all that an occupancy grid keeps. **Predict** where the second
run must put its vertices.
"""

# %%
nodes = torch.cartesian_prod(torch.arange(-4.0, 5), torch.arange(-3.0, 4))
values = (nodes - torch.tensor([0.2, 0.1])).norm(dim=1) - 2.55
inside = values < 0
i, j = torch.where(((nodes[:, None] - nodes).abs().sum(2) == 1) & inside[:, None] & ~inside)
cross, angles = use("crossings"), np.linspace(0, 2 * np.pi, 100)
from_distances = cross(nodes[i], nodes[j], values[i], values[j])
from_signs = cross(nodes[i], nodes[j], values[i].sign(), values[j].sign())

traces = [
    viz.curve(0.2 + 2.55 * np.cos(angles), 0.1 + 2.55 * np.sin(angles), "true outline", "grey"),
    viz.dots(*nodes[inside].T, "sample inside", "black", size=5),
    viz.dots(*nodes[~inside].T, "sample outside", "black", size=5, symbol="circle-open"),
    viz.dots(*from_distances.T, "from distances", "blue", size=9),
    viz.dots(*from_signs.T, "from signs", "red", size=8, symbol="x"),
]
viz.chart(traces, equal=True, height=400).display()

# %% [markdown]
r"""
Signs alone can only give midpoints, so a slope becomes a staircase. Distances place the surface to
a small fraction of a cell. Let us take the chair on the whole round trip, from mesh to grid and back,
and measure two things: how far the new surface strays from the old, and how much of the old has no
new surface within one cell.
"""


# %%
@cached
def rebuild_meshes(resolutions):
    """Return three dictionaries by name: the meshes, their mean errors, and the shares lost."""
    caster, rng = RayCaster(shape), np.random.default_rng(0)
    rebuilt, strays, lost = {}, {}, {}
    for r in resolutions:
        grid = implicit.signed_distance(caster, voxels.cell_centres(r))
        for kind, samples in (("occupancy", grid < 0), ("SDF", grid)):
            name, mesh = f"{kind}, R = {r}", voxels.marching_cubes(samples)
            if len(mesh.faces):  # a thin object may fall between all the samples
                rebuilt[name] = mesh
                strays[name] = caster.distance(sample_faces(mesh, 5000, rng)[0]).mean()
                lost[name] = (RayCaster(mesh).distance(skin) > 2 / r).mean()
    return rebuilt, strays, lost


rebuilt, strays, lost = rebuild_meshes((16, 32, by_scale(SCALE, 48, 64, 128)))
viz.show({"original": viz.mesh(shape, "grey")} | dict(list(rebuilt.items())[:4]))
viz.table({n: {"mean error": f"{strays[n]:.4f}", "lost": f"{lost[n]:.1%}"} for n in rebuilt})

# %% tags=["outcome"]
assert ((from_distances - torch.tensor([0.2, 0.1])).norm(dim=1) - 2.55).abs().max() < 0.06
if DATA == "shapes" and SCALE == "laptop":
    assert all(strays[f"SDF, R = {r}"] < strays[f"occupancy, R = {r}"] for r in (16, 32, 64))
    assert lost["SDF, R = 16"] > 0.03 and lost["SDF, R = 64"] < 0.01

# %% [markdown]
r"""
At each resolution the distances give the smaller error. They do not save thin parts, though. A rod
that passes between the samples, as the posts under the arms do at $R = 16$, changes no sign and so
leaves no trace in either mesh. Only a finer grid, at eight times the cost for each doubling, brings
it back. This is the attraction of keeping the function itself, as the weights of a network, and
choosing the grid later.

### Question 2

A robot takes one depth map of a chair and voxelises the points. It then plans to move its arm
through cells that are empty. Give two different reasons why an empty cell may not be free space.
What more could it work out from the same depth map and the camera's position, to be safe?
"""

# %% [markdown] tags=["written:empty_is_not_free"]
r"""
The cell may be hidden: inside the chair, behind it, or out of view. Or it may hold a visible surface
that gave no point, because the sensor missed it or the points lie farther apart than the cells. Each
measured pixel also proves that its ray was clear up to the measured depth. The robot should mark
only those cells as free, and treat the rest as a third state, unknown.

**Rubric.** 1 point: two distinct reasons (occlusion or the interior; missing or sparse points).
1 point: free space along the rays, with unknown kept apart from free.
"""

# %% [markdown]
r"""
## 8. Taking stock

| Form | Its strength | What it forgets or costs | Read by |
|---|---|---|---|
| Mesh | exact and compact | arbitrary triangles; may have no inside | graph networks, lesson 13 |
| Point cloud | close to the sensor; no empty space | no surface; arbitrary order and frame | lessons 4 to 9 |
| Voxels | neighbours for free | memory grows as $R^3$; detail under a cell | 3D convolutions, lesson 3 |
| Depth map | an image | everything hidden | 2D convolutions, lesson 12 |
| Occupancy, SDF | any resolution; easy to combine | must be queried to be seen; needs an inside | a network that takes a point |
"""

# %% [markdown]
r"""
The shares of full cells that are often quoted to show how empty a grid is come from another object.
They start higher than ours, and halve in the same way.
"""

# %%
quoted = (0.1041, 0.0509, 0.0241)
viz.table(
    {
        name: {f"R = {r}": f"{share:.2%}" for r, share in zip(resolutions, row, strict=True)}
        for name, row in (("our object", surface), ("often quoted", quoted))
    },
    "full cells",
)

# %% [markdown]
r"""
**What to remember.** Every form forgets something, and a conversion cannot bring it back. A cloud's
matrix depends on an arbitrary order and frame. A surface fills about $R^2$ of a grid's $R^3$ cells.
One view shows less than half of an object.

**Its limits.** We measured one object, and every conversion began from a perfect mesh. The shares
depend on the object; the way that they scale does not. We also left out the hardest conversion,
from a noisy, partial cloud to a closed surface, which has to guess what was never seen.
Lesson 2 asks where such clouds come from.

**Papers**

- Lorensen and Cline, *Marching Cubes: A High Resolution 3D Surface Construction Algorithm*,
  SIGGRAPH 1987.
- Hoppe and others, *Surface Reconstruction from Unorganized Points*, SIGGRAPH 1992: normals from
  local planes, and from them a signed distance.
- Curless and Levoy, *A Volumetric Method for Building Complex Models from Range Images*, SIGGRAPH
  1996: many depth maps fused into one grid of distances.
- Osada and others, *Shape Distributions*, ACM Transactions on Graphics 2002: the sampling formula.
- Mescheder and others, *Occupancy Networks*, and Park and others, *DeepSDF*, both CVPR 2019: the
  two functions of section 6, learned.
"""

# %%
progress()
