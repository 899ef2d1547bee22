# %% [markdown]
r"""
# 0. Start here

**What does a chair look like to a computer?**

A photograph is a grid of colours, and deep learning knows what to do with grids. A depth camera,
a LiDAR or a 3D scanner returns something else: a list of positions at which it met a surface. The
list has no rows and columns, no fixed length and no meaningful order. This course is about
networks that learn from such data all the same.

They are needed wherever a picture is not enough. A car or a drone must know how far away an
obstacle is, and a robot where to grip. A headset must know which table should hide a virtual
object, and a surgeon how large a tumour is. The tasks are those of images, with one more dimension:
to name an object, to label its parts, to find it in a scene, to follow it, and to generate one.

By the end you will be able to

- draw a 3D object and turn it with the mouse;
- handle a whole batch of point clouds as one tensor, without a loop;
- read what an exercise's check tells you when your code is wrong;
- find your way through the rest of the course.

**Time:** 10 minutes if you know PyTorch's broadcasting, 30 if it is new. The code runs in seconds.
**You need:** Python, and the idea of a matrix product. Later lessons assume that you have trained a
small neural network before. No GPU and no download is needed anywhere.

Run a cell with **Shift + Enter**. Every lesson begins with the same settings:

| Setting | Meaning |
|---|---|
| `SCALE` | `"laptop"` trains small networks in minutes on two CPU cores. `"paper"` uses the published sizes and wants a GPU. `"smoke"` only proves that the code runs. |
| `DATA` | The name of a built-in set, which is generated on your machine, or a folder of real data. |
| `DEVICE` | `"auto"` takes a CUDA GPU if there is one, and otherwise the CPU. |
| `SEED` | Only in lessons that train. Change it to see how much of a result is luck. |

This first lesson ignores these settings.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "shapes"
DEVICE = "auto"

# %%
import math

import numpy as np
import torch

from course_lib import data, viz
from course_lib.exercises import begin, check, hint, progress, use
from course_lib.geometry import sample_faces

begin("00_start_here")

# %% [markdown]
r"""
## 1. A first figure

On the left is a chair as a designer would store it: a **mesh**, a surface made of triangles. On
the right is the same chair as a sensor might report it: a **point cloud**, positions on that
surface and nothing else. Drag to turn the figure, scroll to zoom, and click a name in the legend
to hide that part.
"""

# %%
chair = data.make_shape("chair", seed=3)
points, _ = sample_faces(chair, 2000, np.random.default_rng(0))
parts = viz.mesh(chair, labels=chair.face_labels, names=data.shapes.PARTS)
viz.show({f"{len(chair.faces)} triangles": parts, "2,000 points": points})
print(points[:4].round(3))

# %% [markdown]
r"""
The four rows under the figure are the first four points, each an $(x, y, z)$ in metres. Throughout
the course **z is up**. The colours on the right merely show height: the cloud itself does not say
which point belongs to a leg, nor which points are neighbours. You recognise the chair at once.
Teaching a network to do so, from those rows alone, takes up much of this course.

Cells like that one only draw, and you need not study them. Your work is in the exercises.

How many points does it take? Figures with controls are called **explorers**. Lower the count until
you could no longer name the object, then try another one.
"""


# %%
def sampled(shape="chair", count=1024):
    cloud, _ = sample_faces(data.make_shape(shape, seed=3), count, np.random.default_rng(0))
    return viz.scene(cloud / abs(cloud).max(), f"{count:,} points", axes=False, height=380)


viz.explore(sampled, shape=["chair", "lamp", "airplane"], count=[16, 64, 256, 1024, 4096])

# %% [markdown]
r"""
A few hundred points are usually enough, and most published classifiers use 1,024. That is 3,072
numbers, as many as a colour image of 32 × 32 pixels.

## 2. Clouds in batches

Networks train on many clouds at once, so we stack them into one tensor of shape `(B, N, C)`:

| Axis | Letter | Runs over |
|---|---|---|
| 0 | `B` | the clouds of the batch |
| 1 | `N` | the points of one cloud |
| 2 | `C` | the channels of one point: first x, y, z, and later learned features |

The course keeps to these letters. Later, `D` is a layer's number of output channels, `M` counts
the points that we ask about, and `k` the neighbours of each.

Nearly every bug in this field is a right operation on a wrong axis, so it pays to practise. Here
are five objects, each at its true size and somewhere in a room.
"""

# %%
rng = np.random.default_rng(1)
names = ["mug", "chair", "lamp", "table", "sofa"]
places = [(1.5, 0.8, 0), (0, -1.2, 0), (-1.6, 1.8, 0), (1.2, -0.9, 0), (-1.5, 0.2, 0)]
objects = [sample_faces(data.make_shape(name, seed=3), 1024, rng)[0] for name in names]
batch = torch.tensor(np.stack(objects) + np.array(places)[:, None], dtype=torch.float32)

print("batch:", batch.shape, "  one cloud:", batch[1].shape, "  one point:", batch[1, 0].shape)
viz.show([viz.points(c, name=name, size=2) for c, name in zip(batch, names, strict=True)])

# %% [markdown]
r"""
A **reduction** such as `mean`, `sum`, `amax` or `amin` removes the axis that you name:
`batch.amax(dim=1)` runs over the points and leaves `(B, 3)`, the largest x, y and z of each cloud.

### Exercise 1: the size of each cloud

Return the length of each cloud along x, y and z, that is, the largest coordinate less the
smallest. For the two points $(0, 0, 0)$ and $(4, 2, 1)$ the answer is $(4, 2, 1)$.

Replace the two placeholder lines with your code, run the cell, and then run the check below it.
"""


# %% tags=["exercise:extents"]
def extents(clouds):
    """(B, N, 3) -> (B, 3)"""
    ### BEGIN SOLUTION
    return clouds.amax(dim=1) - clouds.amin(dim=1)
    ### END SOLUTION


# %% tags=["check:extents"]
check("extents")

# %% [markdown]
r"""
### How the exercises work

Try a wrong answer on purpose: reduce over axis 2 instead, and run both cells again. The check tries
your function on fresh inputs, **names the mistake** when it recognises one, and shows the smallest
input that failed. It accepts any right answer, however it is written, provided that it
leaves its inputs unchanged.

Three more functions help you:

- `hint("extents")` gives one more hint each time you run it.
- `use("extents")` returns your function if it passes, and otherwise the library's, and says which.
  Later cells use it, so **an unsolved exercise never blocks you**: Run All always reaches the end.
- `progress()` lists what you have solved. Only your own code earns points.

Before you hand a notebook in, save it and run `course3d check NOTEBOOK` in a terminal. It prints
the score that the automatic grading would give. Written answers are marked by a person.
"""

# %%
hint("extents")
sizes = use("extents")(batch).tolist()
viz.table(
    {n: dict(zip("xyz", s, strict=True)) for n, s in zip(names, sizes, strict=True)}, "metres"
)

# %% [markdown]
r"""
## 3. A standard position and size

A mug is a mug in any corner of the room. Before classifying an object we therefore move its mean
to the origin and scale it until its farthest point is at distance 1:

$$p_i \leftarrow p_i - \frac{1}{N}\sum_j p_j, \qquad\text{then}\qquad p_i \leftarrow \frac{p_i}{\max_j \lVert p_j \rVert}.$$

Both steps combine a large tensor with a small one, which PyTorch does by **broadcasting**. It lines
the two shapes up *from the right*, and stretches every axis of length 1 to match:

| Shapes | Result |
|---|---|
| `(B, N, 3)` and `(B, 1, 3)` | each cloud's own vector meets all of its points |
| `(B, N, 3)` and `(B, 1, 1)` | each cloud's own number meets all of its coordinates |
| `(B, N, 3)` and `(B, 3)` | an error, since `B` is lined up with `N`; or, if `B` equals `N`, silent nonsense |

You get an axis of length 1 by passing `keepdim=True` to a reduction, or by indexing with `None`:
if `m` is `(B, 3)`, then `m[:, None]` is `(B, 1, 3)`.

### Exercise 2: centre each cloud

Subtract from each cloud the mean of its own points.
"""


# %% tags=["exercise:centre"]
def centre(clouds):
    """(B, N, 3) -> (B, N, 3)"""
    ### BEGIN SOLUTION
    return clouds - clouds.mean(dim=1, keepdim=True)
    ### END SOLUTION


# %% tags=["check:centre"]
check("centre")

# %% [markdown]
r"""
### Exercise 3: scale to the unit sphere

The clouds are already centred. Divide each by the distance from the origin to its farthest point.
Use one number for all three axes, so that a long table stays long. `v.norm(dim=-1)` gives the
lengths of the vectors along the last axis of `v`.
"""


# %% tags=["exercise:fit_unit_sphere"]
def fit_unit_sphere(clouds):
    """Centred clouds (B, N, 3) -> (B, N, 3)"""
    ### BEGIN SOLUTION
    radii = clouds.norm(dim=2).amax(dim=1)
    return clouds / radii[:, None, None]
    ### END SOLUTION


# %% tags=["check:fit_unit_sphere"]
check("fit_unit_sphere")

# %% [markdown]
r"""
### Exercise 4: turn about the vertical

An object may also face any direction. A turn by the angle $\theta$ about z, anticlockwise as seen
from above, takes a point $p$, written as a column, to $Rp$:

$$R = \begin{pmatrix} \cos\theta & -\sin\theta & 0 \\ \sin\theta & \cos\theta & 0 \\ 0 & 0 & 1 \end{pmatrix}.$$

By hand: a quarter turn has $\cos\theta = 0$ and $\sin\theta = 1$, and takes $(1, 0, 0)$ to
$(0, 1, 0)$. Our points, though, are *rows*. Recall that $(Rp)^\top = p^\top R^\top$, and that `@`
multiplies every matrix of a batch at once. The angle is a plain number, in radians, so use
`math.cos` and `math.sin`.
"""


# %% tags=["exercise:turn_about_z"]
def turn_about_z(clouds, angle):
    """(B, N, 3) and a float -> (B, N, 3)"""
    ### BEGIN SOLUTION
    cos, sin = math.cos(angle), math.sin(angle)
    turn = torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return clouds @ turn.T
    ### END SOLUTION


# %% tags=["check:turn_about_z"]
check("turn_about_z")

# %% [markdown]
r"""
Now your three functions drive a figure. **Predict** which will be drawn larger, the mug or the sofa.
"""

# %%
standard = use("fit_unit_sphere")(use("centre")(batch))
turned = use("turn_about_z")(standard, math.pi / 2)
first_row = dict(zip(names, standard, strict=True))
second_row = {f"{name}, turned": cloud for name, cloud in zip(names, turned, strict=True)}
viz.show({caption: viz.points(c, size=1.6) for caption, c in (first_row | second_row).items()})

# %% tags=["outcome"]
assert torch.allclose(standard.norm(dim=2).amax(dim=1), torch.ones(5))
assert sizes[4][1] > 10 * sizes[0][1]

# %% [markdown]
r"""
Neither: each now just fits a sphere of radius 1, although the sofa was more than ten times as wide.

### Question 1

Scaling to the unit sphere throws information away. Name two classes of object that it makes harder
to tell apart, and one task for which you would not scale at all. Give a reason for each.
"""

# %% [markdown] tags=["written:size_is_lost"]
r"""
A mug and a bucket (or a stool and a table, a toy car and a car) have much the same shape and differ
mainly in size, which is what scaling removes. I would not scale a street scan in which cars are to
be detected: the sensor gives true metres, a car's size is a strong cue, and the boxes must be in metres.

**Rubric.** 1 point: a pair that differs mainly in size, with that reason. 1 point: a task in which
true size is a cue or is part of the answer.
"""

# %% [markdown]
r"""
## 4. Finding neighbours

In an image, a pixel's neighbours are the next row and column. In a cloud, rows 7 and 8 may lie at
opposite ends of the object, so neighbours must be found by measuring. Two small tools do it, and
you will meet both in almost every lesson.

### Exercise 5: all distances at once

For each cloud, entry `[i, j]` is the Euclidean distance from row `i` of `a` to row `j` of `b`. From
$(0, 0, 0)$ to $(3, 4, 0)$ it is 5. No loop is needed: give `a` and `b` one new axis each, in
different places, so that their difference broadcasts to `(B, M, N, 3)`.
"""


# %% tags=["exercise:distance_table"]
def distance_table(a, b):
    """(B, M, 3) and (B, N, 3) -> (B, M, N)"""
    ### BEGIN SOLUTION
    return (a[:, :, None] - b[:, None]).norm(dim=-1)
    ### END SOLUTION


# %% tags=["check:distance_table"]
check("distance_table")

# %% [markdown]
r"""
### Exercise 6: pick points by index

A search returns row numbers, different ones for each cloud. Return the points that they name:
`result[b, j]` is `clouds[b, indices[b, j]]`. When a tensor is indexed with two integer tensors, as
in `clouds[which_cloud, which_row]`, those two broadcast against each other like any others.
"""


# %% tags=["exercise:pick_rows"]
def pick_rows(clouds, indices):
    """(B, N, 3) and integers (B, k) -> (B, k, 3)"""
    ### BEGIN SOLUTION
    which_cloud = torch.arange(len(clouds))[:, None]
    return clouds[which_cloud, indices]
    ### END SOLUTION


# %% tags=["check:pick_rows"]
check("pick_rows")

# %% [markdown]
r"""
Together they find a neighbourhood. The figure compares the 60 points *nearest* to each cloud's
first point with the 60 points that merely *come first in the list*.
"""

# %%
distances = use("distance_table")(standard[:, :1], standard)[:, 0]  # (B, N)
nearest = use("pick_rows")(standard, distances.topk(60, largest=False).indices)  # (B, 60, 3)
viz.show(
    {
        names[b]: [
            viz.points(standard[b], "grey", size=1.4),
            viz.points(standard[b, :60], "blue", name="first 60 rows", size=3),
            viz.points(nearest[b], "red", name="60 nearest", size=3),
        ]
        for b in (0, 1, 2)
    }
)

# %% [markdown]
r"""
The nearest points form a patch; the first rows are scattered over the whole object.

### Question 2

Suppose the rows of a cloud are shuffled. What happens to the results of `extents` and of `centre`?
Which of the two behaviours should a network have that names the object, and which a network that
names the part under each point?
"""

# %% [markdown] tags=["written:shuffled_rows"]
r"""
`extents` does not change, since a maximum and a minimum ignore order. `centre` returns the same
points, shuffled in the same way as its input. A classifier should behave like `extents`, for the
object is the same. A part labeller should behave like `centre`: each label must follow its point.

**Rubric.** 1 point: unchanged, and shuffled alike. 1 point: both networks matched correctly.
"""

# %% [markdown]
r"""
A result that ignores a change of its input is **invariant** to it, and one that changes along with
the input is **equivariant**. Lesson 4 builds a network from these two ideas.

One limit is worth remembering too: the table of all distances needs $N^2$ numbers, which
is 4 MB for 1,024 points and 40 GB for one LiDAR scan of 100,000. The library's `ops.knn` and
`ops.ball_query` find the same neighbours without it.

## 5. Interrupting and restarting

Later lessons train networks, and one cell can take a minute. You may **interrupt** it with the stop
button. Training then ends, keeps the model so far, and says so. Run the cell again to resume. You
may also run any earlier cell again: unless you have edited something, no result changes.

Finished training and other slow results are stored on disk, in a **cache**. So after a restart, Run
All takes seconds. A network is trained again only if its settings, its data or your code for it has
changed. To train everything again, run `from course_lib import notebook` and then
`notebook.clear_cache()`.

Colab deletes its disk when the runtime ends. To keep the cache on Google Drive, add this cell at the
top of each notebook, before the set-up cell:

```python
import os
from google.colab import drive

drive.mount("/content/drive")
os.environ["COURSE3D_CACHE"] = "/content/drive/MyDrive/course3d-cache"
```

## 6. The map of the course

The core lessons build on each other in order. You can take an elective as soon as you have
reached the lesson beside it.

| Core lesson | Its question | Elective |
|---|---|---|
| 1. Representations | In what forms can a shape be stored? | 11. Real data sets and your own scans |
| 2. Sensors | Where does 3D data come from, and how is it flawed? | |
| 3. Voxel CNNs | How far does the image recipe carry? | 12. Octrees, views and video; 15. Generating voxels |
| 4. PointNet | How can a network read an unordered set? | |
| 5. PointNet++ | How can it see detail as well as outline? | |
| 6. KPConv | What is a convolution without a grid? | |
| 7. DGCNN | What if the network chooses its own neighbours? | 13. Graphs and meshes |
| 8. Detection | Where are the objects in a scene? | 14. Detection with images |
| 9. Scene flow | How did each point move? | |
| 10. Generation | How can a network produce a shape? | |

The course ends in a **hackathon**. `notebooks/hackathon/` holds a starter notebook for each of its
eight tracks, with a baseline to beat and ideas to try.

Each lesson works as this one did: a picture, a case small enough to do by hand, your code, and then
a measurement. When it asks you to predict a result, do: a wrong prediction is the quickest way to
find out what you have misunderstood. Save your notebook before you close it, and run the last cell
to see where you stand.
"""

# %%
progress()
