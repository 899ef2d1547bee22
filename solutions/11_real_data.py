# %% [markdown]
r"""
# 11. Real data sets and your own scans

**What stands between a file from a scanner and a score that you can trust?**

The other lessons hand you clouds that are centred, upright, evenly sampled and honestly split.
Real data arrives with none of this, and most of its faults raise no error. A network trains
happily on mirrored chairs, on walls rounded to the nearest half metre, and on its own test set.

By the end you will be able to

- say what the standard public data sets hold, on what terms, and where each has a trap;
- read a scan, keep its precision, remove stray points and thin it out;
- find which way is up, from the points alone;
- measure how far a careless split inflates a score, and write one that does not.

**Time:** about 90 minutes, of which the computer needs two. **You need:** lesson 1. The last
experiment trains a PointNet, but treats it as a closed box.

Nothing is downloaded: the lesson simulates a scan and writes it to a real file. To work on a scan
of your own, set `DATA` to its path, or to a directory of scans, of which the first is used. If the
file is a mesh, its vertices are the points. The numbers in the text describe the simulated scan. A
directory with a subdirectory for each class of object replaces the shapes in the last experiment
instead.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "shapes"
DEVICE = "auto"
SEED = 0

# %%
import math
from dataclasses import replace

import numpy as np
import torch

from course_lib import data, ops, training, viz
from course_lib.data import Samples, practice
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry import to_unit_sphere
from course_lib.notebook import cached
from course_lib.scales import by_scale

begin("11_real_data")

# %% [markdown]
r"""
## 1. A tour of the public data sets

Public sets of surfaces come in three families. The figure shows a stand-in for each from our own
generators, since most of the real ones may not be passed on. Turn it, and look at what is
*missing*. The designed object is complete. The room has holes wherever no camera looked. The
street is a set of rings, with a shadow behind every object.
"""


# %%
@cached
def simulate_examples():
    room = data.scenes.scan_room(data.make_room(1))
    street = data.scenes.scan_street(data.make_street(1))
    near = np.linalg.norm(street.points, axis=1) < 30
    return {
        "a designed object": 0.8 * data.to_cloud(data.make_shape("chair", seed=3), 2048),
        "a scanned room": to_unit_sphere(room.points, by_box=True),
        "one LiDAR sweep": to_unit_sphere(street.points[near], by_box=True),
    }


viz.show({name: viz.points(p, size=1.4) for name, p in simulate_examples().items()}, view=(160, 40))

# %% [markdown]
r"""
### Designed objects

| Set | What it holds | Terms |
|---|---|---|
| **ModelNet40** | 12,311 CAD meshes in 40 classes: 9,843 for training and 2,468 for testing. ModelNet10 has 4,899 in 10 classes. | Academic research; no account needed |
| **ShapeNetCore** | About 51,300 aligned meshes in 55 classes, named by WordNet | Non-commercial research and education; on request |
| **ShapeNetPart** | 16,881 of its shapes as clouds, in 16 classes, with 50 kinds of part | As above |
| **ShapeNetSem** | 12,000 models in 270 classes, with true sizes and estimates of material and weight | As above |

Both ModelNets are cut from a collection of 151,128 models in 660 classes. Papers on reconstruction
mostly use 13 classes of ShapeNetCore, with 24 renderings of each model.

These are drawings, not measurements: free of noise, seen from all sides, and standing alone. Their
units are arbitrary, and a flat table top may be two triangles while its legs are thousands, so one
samples by area and never just takes the vertices. "ModelNet40" also names several things. The
meshes have z up, but the HDF5 clouds that most papers use have y up, and three training shapes
fewer.

### Rooms

| Set | What it holds | Terms |
|---|---|---|
| **ScanNet** | 1,513 scans of 707 spaces, fused from RGB-D video into meshes with object labels | A signed agreement |
| **S3DIS** | About 270 rooms in six areas of three buildings; coloured points in 13 classes | A form with terms |
| **SUN RGB-D** | 10,335 single RGB-D frames from four kinds of sensor, with 3D boxes | Open; cite it and its three source sets |

ScanNet also keeps each frame's camera pose. Crowd workers painted its labels, which serve
benchmarks for naming objects, labelling voxels and retrieving matching CAD models.

Read its two numbers in the table again: most spaces were scanned more than once. `scene0000_00` and
`scene0000_01` are the same room, which section 6 will show to matter. Boxes differ too. Those used
for ScanNet are square to the axes and fitted to the visible points, while those of SUN RGB-D are
turned and cover the hidden parts of an object as well. In the files prepared for the detector
VoteNet, the latter store *half* sizes and a *clockwise* heading. For S3DIS, some papers test on
Area 5 and others average over all six areas, and the two figures cannot be compared.

### Streets

| Set | What it holds | Terms |
|---|---|---|
| **KITTI** (objects) | 7,481 LiDAR sweeps with images and boxes, and 7,518 whose labels are secret | CC BY-NC-SA 3.0 |
| **KITTI-360** | 100,000 sweeps along 73.7 km, with labels for points and pixels | CC BY-NC-SA 3.0 |
| **Waymo Open** | 1,150 drives of 20 seconds, from five LiDARs and five cameras, with tracked boxes | Its own non-commercial licence |

KITTI's points are in the LiDAR's frame (forward, left, up), but its boxes are in the camera's
(right, down, forward). They list height before width and length, and are placed by their bottom,
not their centre. Only objects in the camera's view have boxes, so a detector that finds a car
behind the vehicle is right, and would be marked wrong. KITTI-360 labels clouds accumulated over
many sweeps, which are far denser than what a car sees at one moment. Waymo stores each sweep as
images of ranges, and marks zones that nobody labelled.

### Volumes

**BraTS** holds MRI scans, not CT, of brain tumours. The 2020 edition has 369 training cases, each
with four contrasts on a grid of 240 × 240 × 155 cells of 1 mm. The labels are background and three
*regions* of a tumour, numbered 1, 2 and 4: code that expects 0 to 3 fails. Unlike CT, MRI has no
fixed unit, so each volume is normalised by itself. BraTS needs an account, but its earlier data
are also Task 1 of the **Medical Segmentation Decathlon**, under CC BY-SA 4.0.

Terms change, so read them at the source, and before you publish weights or build a product. In a
terminal, `course3d data` lists the sets that the kit knows by name, and `course3d data download
modelnet10` shows the terms and fetches one. `data.load` turns each into this course's conventions.

### The commonest trap: which way is up?

Graphics programs mostly put y up; surveyors and this course put z up. It is tempting to swap the
two columns. But exchanging two axes is a *reflection*: its matrix has determinant $-1$. The right
conversion is a quarter turn about x, which takes the old y to z and the old z to $-$y:

$$\underbrace{\begin{pmatrix} 1 & 0 & 0 \\ 0 & 0 & 1 \\ 0 & 1 & 0 \end{pmatrix}}_{\text{swap: } \det = -1}
\qquad\qquad \underbrace{\begin{pmatrix} 1 & 0 & 0 \\ 0 & 0 & -1 \\ 0 & 1 & 0 \end{pmatrix}}_{\text{turn: } \det = +1}$$

### Exercise 1: from y up to z up

Apply the turn to every row of `points`. By hand, $(1, 2, 3)$ becomes $(1, -3, 2)$.
"""


# %% tags=["exercise:y_to_z"]
def y_to_z(points):
    """(N, 3) with y up -> (N, 3) with z up"""
    ### BEGIN SOLUTION
    x, y, z = points.unbind(dim=1)
    return torch.stack([x, -z, y], dim=1)
    ### END SOLUTION


# %% tags=["check:y_to_z"]
check("y_to_z")

# %%
step, tread = torch.cartesian_prod(torch.arange(16.0), torch.linspace(0, 1, 240)).T
angle, radius = 0.4 * (step + (15 * tread) % 1), 0.15 + tread
stairs = torch.stack([radius * angle.sin(), 0.17 * step, radius * angle.cos()], dim=1)
versions = {"y up": stairs, "turned": use("y_to_z")(stairs), "swapped": stairs[:, [0, 2, 1]]}
viz.show({name: viz.points(p, step, size=2.5) for name, p in versions.items()}, view=(20, 25))

# %% [markdown]
r"""
Both staircases now stand, and each looks fine alone. But climb them, from dark to light: one winds
to the left and the other to the right. A classifier of chairs would never notice. A network that
reads traffic, or tells a left lung from a right one, would learn the wrong world.

## 2. Reading a scan without losing it

The rest of the lesson takes one scan through these steps:
"""

# %%
viz.flow(
    [
        "[file]",
        "read\nin float64",
        "subtract\nan origin",
        "clean\ndrop strays",
        "thin out\none point a cell",
        "stand up\nfind the floor",
        "*split\nby group",
        "[samples]",
    ]
)

# %% [markdown]
r"""
`data.read(path)` opens PLY, LAS, PCD, OBJ, text tables and more. It keeps colours and labels, and
leaves the coordinates as they are in the file. `data.browse(path)` does the same for a whole
folder, one item at a time. Our simulated room has every common fault at once, and is saved as LAS,
the surveyors' format. Before anything else, print the extremes and look at the cloud. (From a
terminal, `course3d view FILE` draws it.)
"""


# %%
@cached
def simulate_scan():
    return data.browse(practice.write_practice_scan(SCALE)).train[0]


simulated = data.holds_objects(DATA)  # objects are for section 6, so the scan is then simulated
scan = simulate_scan() if simulated else practice.own_scan(DATA)
if scan is None:
    raise ValueError(f'DATA must be "shapes" or a path, not the built-in set {DATA!r}.')
print(f"{'Simulated' if simulated else 'Your'} scan {scan.name}: {len(scan.points):,} points")
for axis, values in zip("xyz", scan.points.T, strict=True):
    print(f"  {axis} from {values.min():,.3f} to {values.max():,.3f}")

taken = np.random.default_rng(0).permutation(len(scan.points))[:500_000]  # enough for a lesson
raw = torch.from_numpy(scan.points[taken])
colors = None if scan.colors is None else torch.from_numpy(scan.colors[taken]).float()
labels = None if scan.segments is None else torch.from_numpy(scan.segments[taken])
viz.show(viz.points(raw, colors), view=(-70, 25))

# %% [markdown]
r"""
The room is tilted, and sits in a haze of points that belong to nothing. The printed numbers show a
third fault, which no figure would reveal: y is five million. These are **map coordinates**, metres
north of the equator, and any scan that was tied to satellite positioning has them.

Networks compute in float32, which keeps 24 significant binary digits, however large the number.
Around a number $x$, the values that it can represent are therefore

$$\Delta(x) = 2^{\lfloor \log_2 |x| \rfloor - 23}$$

apart. By hand: 5 lies between $2^2$ and $2^3$, so $\Delta = 2^{-21}$, half a micrometre. Five
million lies between $2^{22}$ and $2^{23}$, so $\Delta = 2^{-1}$: **half a metre**. Centring the
cloud afterwards cannot bring the lost digits back. The order of the two steps is everything.

### Exercise 2: map coordinates for a network

`points` is float64. Choose an origin within the cloud, such as its mean. Return the points relative
to it, in float32 and with their detail intact, and the origin itself in float64. With the origin,
whatever the network finds can be put back on the map.
"""


# %% tags=["exercise:to_local"]
def to_local(points):
    """(N, 3) float64 -> local points (N, 3) float32, origin (3,) float64"""
    ### BEGIN SOLUTION
    origin = points.mean(dim=0)
    return (points - origin).float(), origin
    ### END SOLUTION


# %% tags=["check:to_local"]
check("to_local")

# %% [markdown]
r"""
**Predict** what the room looks like if you convert first and subtract second. Its x is about half a
million, its y five million and its z about a hundred.
"""

# %%
local, origin = use("to_local")(raw)
spoiled = (raw.float() - origin).float()
orders = {"subtract, then convert": local, "convert, then subtract": spoiled}
errors = {name: (p + origin - raw).abs().amax(dim=0) for name, p in orders.items()}
viz.table(
    {name: dict(zip("xyz", (1000 * e).tolist(), strict=True)) for name, e in errors.items()},
    "largest error, mm",
)
viz.show({name: viz.points(p, colors) for name, p in orders.items()}, view=(-15, 25))

# %% tags=["outcome"]
assert errors["subtract, then convert"].max() < 1e-3
if simulated:
    assert 0.24 < errors["convert, then subtract"][1] < 0.2501

# %% [markdown]
r"""
The room has been cut into slices half a metre apart: points moved by up to 250 mm along y, 16 mm
along x, and next to nothing along z. No error was raised, and the loss would still go down.
`data.load` subtracts before it converts. If you write a loader of your own, watch for the
innocent `torch.tensor(points, dtype=torch.float32)`.

## 3. Removing strays

Dust, reflections, and beams that graze an edge all return points in mid-air. They are few, but
several of our tools are ruled by extremes. One stray sets the radius of the unit sphere, and
**farthest point sampling**, which thins a cloud by repeatedly picking the point farthest from all
picks so far, is drawn to them.

A point on a surface has close neighbours, and a stray does not. So we give each point a score, the
mean distance to its $k$ nearest other points, and drop those whose score is far above the rest:

$$d_i = \frac{1}{k}\sum_{j \in \mathcal{N}_k(i)} \lVert p_i - p_j \rVert, \qquad
\text{keep } p_i \text{ if } d_i \le \operatorname{mean}(d) + s \cdot \operatorname{std}(d).$$

Here $\mathcal{N}_k(i)$ lists those $k$ neighbours, and we take $s = 2$. This is **statistical
outlier removal**. By hand, for points at 0, 1, 2 and 10 on a line and $k = 2$, the scores are 1.5,
1, 1.5 and 8.5.

### Exercise 3: how far away the neighbours are

Return $d_i$ for every point. A table of all distances would not fit in memory, so use
`ops.knn(queries, points, k)`. It takes batches `(B, N, 3)` and returns distances and indices, each
`(B, N, k)`, nearest first. Mind that the nearest point to any point is itself.
"""


# %% tags=["exercise:loneliness"]
def loneliness(points, k):
    """(N, 3) and an int -> (N,)"""
    ### BEGIN SOLUTION
    distances, _ = ops.knn(points[None], points[None], k + 1)
    return distances[0, :, 1:].mean(dim=1)
    ### END SOLUTION


# %% tags=["check:loneliness"]
check("loneliness")

# %% [markdown]
r"""
One point in a hundred of the simulated scan is a stray. **Predict:** of the first 100 picks of
farthest point sampling, how many are strays?
"""

# %%
score = cached(use("loneliness"))(local, 8)
keep = score <= score.mean() + 2 * score.std()
first_picks = ops.farthest_point_sample(local[None], 100)[0]
print(f"Dropped {(~keep).sum():,} points, {(~keep).float().mean():.1%} of the scan,")
print(f"but {(~keep)[first_picks].sum()} of the first 100 picks of farthest point sampling.")
if simulated:
    stray = labels == practice.CLASSES.index("stray")
    caught, lost = (~keep)[stray].float().mean(), (~keep)[~stray].float().mean()
    print(f"Caught {caught:.0%} of the true strays, and lost {lost:.2%} of the true surface.")
viz.show(
    [
        viz.points(local[keep], "grey", name="kept"),
        viz.points(local[~keep], "red", name="dropped", size=2),
    ],
    view=(-70, 25),
)

# %% tags=["outcome"]
if simulated and SCALE == "laptop":
    assert caught > 0.8 and lost < 0.002 and (~keep)[first_picks].sum() > 60

# %% [markdown]
r"""
Most of the picks are strays: a network that chooses its centres this way, as lesson 5's does, would
have spent them on empty air. The filter catches most strays, and loses almost none of the surface.
The ones that it misses lie close to a surface, where they do the least harm.

### Question 1

You apply this filter, with the same settings, to one sweep of a car's LiDAR. Which *true* points
will it remove, and why does that matter for a detector? Suggest a change to the score that helps.
"""

# %% [markdown] tags=["written:strays_at_range"]
r"""
The beams fan out, so the spacing of true points grows with range. One threshold for the whole sweep
removes distant surfaces and thin objects: far pedestrians, who have only a few points to begin
with, vanish before the detector sees them. Dividing each score by the point's range, or by the
scores of its neighbours, compares it with the spacing that is normal there.

**Rubric.** 1 point: distant (or thin) objects, because density falls with range. 1 point: a score
or threshold that adapts to range or to local density.
"""

# %% [markdown]
r"""
## 4. Thinning out

A scanner puts most of its points on whatever is nearest. That density describes where the scanner
stood, not the room, and a random subset would inherit it. **Grid subsampling** removes it: divide
space into cubes of side $\ell$, and replace the points in each cube by their mean. The point $p$
lies in the cube $\lfloor p / \ell \rfloor$. `ops.grid_subsample` returns the means and, for each
point, the number of its cell.

Positions and colours can be averaged. Labels cannot: halfway between class 2 (bookshelf) and class
4 (chair) lies class 3, a cabinet that was never there. Labels **vote** instead. Real scans also
have points that nobody labelled, marked $-1$, and these should abstain. By hand:

| Labels in the cell | 4, 4, 1 | −1, −1, 3 | −1 |
|---|---|---|---|
| The cell's label | 4 | 3 | −1 |

### Exercise 4: a label for each cell

`cells[i]` is the cell of point `i`; the cells are numbered from 0 to $M - 1$, and none is empty.
`labels[i]` is a class below `classes`, or $-1$. Return each cell's commonest class, or $-1$ if no
point in it has one. Break ties as you like. There will be tens of thousands of cells, so count the
votes in an `(M, classes)` table. `torch.bincount` counts how often each integer occurs; a
loop over cells would pass the check, but be slow.
"""


# %% tags=["exercise:majority"]
def majority(cells, labels, classes):
    """Integers (N,), integers (N,) and an int -> integers (M,)"""
    ### BEGIN SOLUTION
    count = int(cells.max()) + 1
    pairs = (cells * classes + labels)[labels >= 0]
    votes = torch.bincount(pairs, minlength=count * classes).view(count, classes)
    return torch.where(votes.sum(dim=1) > 0, votes.argmax(dim=1), -1)
    ### END SOLUTION


# %% tags=["check:majority"]
check("majority")

# %% [markdown]
r"""
The cell's size is a trade. To measure its price, copy each cell's label back to its points: the
share that comes back right is the best that any network on those cells could score. **Predict**
what happens to the number of points when the cell doubles. Does it fall by 2, by 4 or by 8?
"""

# %%
clean = local[keep]
span = float((clean.amax(dim=0) - clean.amin(dim=0)).max())
cell = float(f"{span / 150:.1g}")  # suits a room or a valley, in any unit
sizes = [cell * factor for factor in (1, 2, 4, 8)]
vote = use("majority")
known, point_labels = [], None
if labels is not None and (labels[keep] >= 0).any():
    known = labels[keep][labels[keep] >= 0].unique()
    point_labels = torch.where(labels[keep] >= 0, torch.searchsorted(known, labels[keep]), -1)
names = [practice.CLASSES[code] if simulated else f"class {code}" for code in known]


@cached
def subsample_scan(size):
    """Return the cells' means, their labels, and the share of points that keep their label."""
    means, _, cells = (result[0] for result in ops.grid_subsample(clean[None], size))
    if point_labels is None:
        return means, None, None
    voted = vote(cells, point_labels, len(known))
    return means, voted, (voted[cells] == point_labels)[point_labels >= 0].float().mean()


thinned, size_rows = {}, {}
for size in sizes:
    means, cell_labels, kept_share = subsample_scan(size)
    thinned[size], size_rows[f"{size:g}"] = (means, cell_labels), {"points": f"{len(means):,}"}
    if kept_share is not None:
        size_rows[f"{size:g}"]["labels kept"] = f"{kept_share:.1%}"
viz.table(size_rows, "cell")


def at_size(cell_size=sizes[1]):
    means, voted = thinned[cell_size]
    layer = viz.points(means, labels=voted, names=names)
    return viz.scene(layer, f"{len(means):,} points", view=(-70, 25), axes=False)


viz.explore(at_size, cell_size=sizes)

# %% tags=["outcome"]
counts = [len(means) for means, _ in thinned.values()]
if simulated and SCALE == "laptop":
    assert all(3 < counts[i] / counts[i + 1] < 5 for i in range(3))

# %% [markdown]
r"""
The count falls by about 4, not 8: the points lie on surfaces, and a surface has two dimensions.
Move the slider and watch what goes first. Walls and floor survive any size, and so the share of
right labels stays high, but legs and small things merge with their surroundings. Choose the cell
for the smallest object that you care about.

## 5. Which way is up?

Nearly every network in this course leans on z being up: we augment with turns about z, and boxes
turn only about z. A phone records gravity, but a reconstruction from photographs may come out at
any angle. In a room or a street, the floor is usually the largest plane, so let us find that.

A least-squares fit to the whole scan would be dragged off by walls and furniture. **RANSAC**,
random sample consensus, guesses instead. Draw three points $a, b, c$. They span a plane with the
unit normal $n$, and a point $p$ *supports* that plane if it is closer than a tolerance $\tau$:

$$n = \frac{(b - a) \times (c - a)}{\lVert (b - a) \times (c - a) \rVert}, \qquad |(p - a) \cdot n| < \tau.$$

Try many triples and keep the best. If a share $w$ of the points is floor, $T$ triples all miss it
with probability $(1 - w^3)^T$. For $w = 0.2$ and $T = 1000$ that is 3 in 10,000.

By hand: $(0, 0, 1)$, $(2, 0, 1)$ and $(0, 2, 1)$ give the cross product $(0, 0, 4)$, so
$n = (0, 0, 1)$. With $\tau = 0.1$, the point $(5, 5, 1.02)$ supports the plane and $(2, 2, -1)$
does not.

### Exercise 5: counting the points on a plane

`triples[t]` holds the rows $a$, $b$ and $c$. Return the number of supporters of each triple's
plane. `torch.linalg.cross` works along the last axis. Three points in a line span no plane, and
must get 0.
"""


# %% tags=["exercise:plane_support"]
def plane_support(points, triples, tolerance):
    """(N, 3), (T, 3, 3) and a float -> counts (T,)"""
    ### BEGIN SOLUTION
    a, b, c = triples.unbind(dim=1)
    normals = torch.linalg.cross(b - a, c - a)
    normals = normals / normals.norm(dim=1, keepdim=True)  # NaN for a line, which nothing supports
    heights = points @ normals.T - (a * normals).sum(dim=1)  # (N, T)
    return (heights.abs() < tolerance).sum(dim=0)
    ### END SOLUTION


# %% tags=["check:plane_support"]
check("plane_support")

# %% [markdown]
r"""
We search among the thinned points, where a count measures area and not nearness to the scanner.
Three noisy points give only a rough plane, so we then fit one to the winner's neighbourhood: its
normal is the direction in which those points spread least, as in lesson 1. A plane
has two sides, and up is the side on which the rest of the scan lies.
"""

# %%
torch.manual_seed(SEED)
points, voted = thinned[cell]
some = points[torch.randperm(len(points))[:4000]]
triples = some[torch.randint(len(some), (3000, 3))]
support = use("plane_support")(some, triples, cell / 2)


def fit_plane(members):
    middle = members.mean(dim=0)
    return middle, torch.linalg.eigh((members - middle).T.cov()).eigenvectors[:, 0]


floor = triples[support.argmax()]
for _ in range(3):
    anchor, up = fit_plane(floor)
    heights = (points - anchor) @ up
    floor = points[heights.abs() < cell / 2]
up = up if heights.mean() > 0 else -up
print(f"The largest plane holds {len(floor) / len(points):.0%} of the points.")
print(f"Up is {up.numpy().round(3)}, {math.degrees(up[2].clamp(-1, 1).acos()):.1f}° from z.")
if simulated:
    off = math.degrees(np.arccos(np.clip(up.numpy() @ practice.TRUE_UP, -1, 1)))
    print(f"That is within {max(off, 0.01):.2f}° of the truth.")

# %% [markdown]
r"""
It remains to turn the scan. The rows of a rotation matrix are the new axes, written in the old
ones: three unit vectors at right angles, with $x' \times y' = z'$. We know the last, for $z'$ is
the floor's upward normal $u$. For $x'$, any unit vector at right angles to $u$ will do, since the
heading is free. The cross product of $u$ with a helper vector gives one, unless the two are
parallel. Then $y' = z' \times x'$.

By hand, for $u = (0, 1, 0)$: choose $x' = (1, 0, 0)$, so that $y' = (0, 0, -1)$. Those three rows
are the matrix of exercise 1.

### Exercise 6: the turn that stands a scan up

`up` is $u$. Return any rotation matrix $R$ with $Ru = (0, 0, 1)$. It must work for every unit
vector, the axes included, and it must not mirror.
"""


# %% tags=["exercise:upright"]
def upright(up):
    """A unit vector (3,) -> a rotation matrix (3, 3)"""
    ### BEGIN SOLUTION
    helper = torch.eye(3)[up.abs().argmin()]
    x = torch.linalg.cross(helper, up)
    x = x / x.norm()
    return torch.stack([x, torch.linalg.cross(up, x), up])
    ### END SOLUTION


# %% tags=["check:upright"]
check("upright")

# %%
standing = (points - anchor) @ use("upright")(up).T
on_floor = standing[:, 2].abs() < cell / 2
viz.show(
    [
        viz.points(standing[on_floor], "grey", name="the largest plane"),
        viz.points(standing[~on_floor], standing[~on_floor, 2], name="height"),
    ],
    view=(35, 50),
)

# %% tags=["outcome"]
if simulated and SCALE == "laptop":
    assert off < 0.5

# %% [markdown]
r"""
The room stands, to a fraction of a degree, with its floor at height 0. But look at this figure
whenever the scan is yours. In a narrow corridor the largest plane is a wall, in a full room it may
be the ceiling, and on a hillside the ground is not level. If your file is already upright, as
surveys are, leave it so.

## 6. Splitting without leakage

A test score is a forecast of how the network will do on data that it has never seen. It is honest
only if the test data are as new to it as the future will be. When they are near copies of training
data, we speak of **leakage**, and 3D data is full of near copies: neighbouring points of a wall,
consecutive frames of a drive, two scans of a room, two slices of a patient.

The remedy is to find the **group** that near copies share, and keep each group on one side. By
hand: eight frames come from the drives 70, 30, 70, 90, 30, 30, 50 and 90. To hold out a quarter, we
draw one of the four *drives*, say 30, and test on all three of its frames.

### Exercise 7: splitting by group

`groups[i]` is any integer that names the group of sample `i`. Of the $G$ different groups, choose
`round(fraction * G)` at random. Return a mask that is `True` for their samples. `torch.isin` may
help.
"""


# %% tags=["exercise:hold_out"]
def hold_out(groups, fraction):
    """Integers (N,) and a float -> booleans (N,), True for a test sample"""
    ### BEGIN SOLUTION
    names = groups.unique()
    chosen = names[torch.randperm(len(names))[: round(fraction * len(names))]]
    return torch.isin(groups, chosen)
    ### END SOLUTION


# %% tags=["check:hold_out"]
check("hold_out")

# %% [markdown]
r"""
First, within one scan. Our "model" knows nothing about shape: it gives each test point the label of
the nearest training point. We split the points once at random, and once by square tiles of the
floor plan, and average over ten draws of each. **Predict** its accuracy under the random split.
"""

# %%
split = use("hold_out")
corner = standing[:, :2].amin(dim=0)
tiles = ((standing[:, :2] - corner) / (standing[:, :2] - corner).max() * 3.999).long()
groupings = {"by point": torch.arange(len(standing)), "by tile": 4 * tiles[:, 0] + tiles[:, 1]}

torch.manual_seed(SEED)
beside = torch.tensor([1.1 * (standing[:, 0] - corner[0]).max(), 0])
plans, copied, summary = [], {}, {}
for column, (name, groups) in enumerate(groupings.items()):
    asked, answers = [], []
    for _ in range(10):
        tested = split(groups, 0.3)
        nearest = ops.knn(standing[None, tested], standing[None, ~tested], 1)[1][0, :, 0]
        asked.append(torch.where(tested)[0])
        answers.append(torch.where(~tested)[0][nearest])
    asked, answers = torch.cat(asked), torch.cat(answers)
    gap = (standing[asked] - standing[answers]).norm(dim=1).median()
    summary[name] = {"median distance to a training point": float(gap)}
    if voted is not None:
        truth, right = voted[asked], (voted[answers] == voted[asked]).float()
        copied[name] = float(np.mean([right[truth == c].mean() for c in truth.unique() if c >= 0]))
        summary[name]["mean accuracy over the classes"] = f"{copied[name]:.0%}"
    drawn = torch.rand(len(standing)) < 5000 / len(standing)
    for side, mask, color in (("training", ~tested, "sky"), ("test", tested, "red")):
        x, y = (standing[drawn & mask, :2] - corner + column * beside).T
        plans.append(viz.dots(x, y, side if column else "", color, size=3))
viz.show(viz.chart(plans, "From above: split by point (left) and by tile (right)", equal=True))
viz.table(summary, "split")

# %% tags=["outcome"]
if simulated and SCALE == "laptop":
    assert copied["by point"] > 0.85 and copied["by tile"] < copied["by point"] - 0.2

# %% [markdown]
r"""
Under the random split, every test point has a training point a few centimetres away, and copying
looks like an excellent method. With tiles, much of that score is gone. What is left is still a
leak, since walls and furniture run across the borders. Whole rooms are better groups than tiles,
and whole buildings better than rooms.

Does a real network exploit a leak too? We take just five objects of each class and "scan" each of
them eight times, with different points and fresh noise. One PointNet is trained after a random
split of the scans, and one after a split by object. Each reports its test score. Then both meet
what they were built for: objects that were in neither set. **Predict** the four bars.
"""

# %%
objects = data.load(DATA if data.holds_objects(DATA) else "shapes", SCALE)
print(f"The objects come from {objects.name}.")
torch.manual_seed(SEED)
few = torch.cat(
    [torch.where(objects.train.labels == c)[0][:5] for c in objects.train.labels.unique()]
)
object_of_scan = few[torch.randperm(len(few))].repeat_interleave(by_scale(SCALE, 2, 8, 8))


def rescan(samples):
    """Half of each cloud's points, with noise."""
    count, size, _ = samples.points.shape
    halves = ops.gather(samples.points, torch.rand(count, size).argsort(dim=1)[:, : size // 2])
    return Samples(points=halves + 0.005 * torch.randn_like(halves), labels=samples.labels)


def train_on_split(groups):
    """Hold out a quarter of the groups of `scans` as the test set, and train on the others."""
    is_test = split(groups, 0.25)
    dataset = replace(objects, train=scans[~is_test], test=scans[is_test])
    options = {"epochs": by_scale(SCALE, 1, 30, 100), "seed": SEED, "device": DEVICE}
    return training.train("pointnet-vanilla", dataset, SCALE, **options)


scans, unseen = rescan(objects.train[object_of_scan]), rescan(objects.test)
runs = {
    "split by scan": train_on_split(torch.randperm(len(scans))),
    "split by object": train_on_split(object_of_scan),
}
validated = {name: run.metrics["validation_accuracy"] for name, run in runs.items()}
reported = {name: run.metrics["test_accuracy"] for name, run in runs.items()}
actual = {name: training.evaluate(run.task, unseen)["accuracy"] for name, run in runs.items()}
scores = {"its own test set": reported, "new objects": actual}
viz.show(viz.bars(scores, "PointNet's accuracy", percent=True, y_range=(0, 1)))
score_rows = scores | {"its validation set": validated}
viz.table({name: {k: f"{v:.1%}" for k, v in row.items()} for name, row in score_rows.items()})

# %% tags=["outcome"]
if SCALE == "laptop" and DATA == "shapes":
    assert reported["split by scan"] > actual["split by scan"] + 0.12
    assert reported["split by object"] < actual["split by object"] + 0.05
    assert validated["split by object"] > actual["split by object"] + 0.12
    assert abs(actual["split by scan"] - actual["split by object"]) < 0.15

# %% [markdown]
r"""
On new objects the two networks are much alike. What differs is what they told us. The split by scan
promised far more than it delivered, because recognising an object again is easier than recognising
its class. The split by object made no such promise. Its forecast is noisy, because its many test
scans show only two dozen objects, and it errs on the cautious side: the classes that gave most
objects to the test set had the fewest left to learn from.

The benchmarks take the same care. ScanNet is split by space and not by scan. The usual division of
KITTI's labelled frames, 3,712 for training and 3,769 for validation, keeps each drive on one side.
Validation needs it as well. Look at the table's last row: the training loop chose its validation
set scan by scan, so that score is inflated for both networks.

### Question 2

A hospital gives you 600 MRI volumes: three visits each of 200 patients, half of them from one
scanner and half from another. A colleague makes ten augmented copies of every volume, shuffles the
6,000, and tests on a tenth. Name two leaks. How would you split the data if the network is to be
used at a *different* hospital, and why?
"""

# %% [markdown] tags=["written:hospital_split"]
r"""
Augmented copies of one volume land on both sides, and so do the visits of one patient, whose
anatomy hardly changes. I would split by patient first, and augment only the training side. Another
hospital also means another scanner, so I would hold out one scanner's patients entirely, or better,
test on data from a second hospital.

**Rubric.** 1 point: both leaks, copies and patients. 1 point: a split by scanner or site, made
before augmenting, with its reason.
"""

# %% [markdown]
r"""
## 7. Taking stock

These figures are for the simulated scan and the built-in shapes.

| Step | Done carelessly | Done well |
|---|---|---|
| Map coordinates to float32 | points move by up to 250 mm | by less than 0.001 mm |
| Strays, 1% of the scan | take most of the first 100 samples | most removed, at almost no cost |
| The up axis | 55° off | within half a degree |
| The split | the score is inflated by about 20 points | a noisy but cautious forecast |

Even an honest score holds only for data like the test set. PointNet's paper reports 89.2% on the
CAD models of ModelNet40. On the hardest variant of ScanObjectNN, whose objects were cut from real
scans with their holes and their background, the same architecture reaches 68.2% (Uy et al.),
although it is trained on such scans and there are only 15 classes. Expect the second figure, not
the first.

**What to remember.** Print a file's extremes and look at it before you train. Subtract before you
convert, turn and never swap, and let labels vote. Split by whatever near copies share. Forgetting
any of this raises no error, and a careless split even raises your score.

**Its limits.** Our strays were spread evenly, which is the easy case: real ones come in sheets
behind mirrors and windows, and keep each other company. We did not align several scans with one
another, and we took the unit on trust. A file rarely says whether it is in metres, millimetres or
feet, so measure a door. And our leak was made large on purpose, with few objects and many scans of
each.

To go further, put your own objects in one folder a class, with the scans of each object together in
a subfolder, and run `course3d train quick --data FOLDER --out run`. The loader keeps each subfolder
on one side of the test split. Add `--up y` if your files need it. Then `course3d evaluate run`
writes a report with the network's worst mistakes, and `course3d predict run FILE` names the object
in a new file. The course's `docs/own-data.md` describes all three, for labelled scans too. For
practice on occluded, cluttered scans, try the hackathon's [classification
track](hackathon/classification.ipynb).

**Papers**

- Wu et al. *3D ShapeNets.* CVPR 2015: ModelNet.
- Chang et al. *ShapeNet.* 2015. Its parts are from Yi et al., *A Scalable Active Framework for
  Region Annotation in 3D Shape Collections*, SIGGRAPH Asia 2016.
- Dai et al. *ScanNet.* CVPR 2017.
- Armeni et al. *3D Semantic Parsing of Large-Scale Indoor Spaces.* CVPR 2016: S3DIS.
- Song, Lichtenberg and Xiao. *SUN RGB-D.* CVPR 2015.
- Geiger, Lenz and Urtasun. *Are We Ready for Autonomous Driving?* CVPR 2012: KITTI.
- Liao et al. *KITTI-360.* TPAMI 2022.
- Sun et al. *Scalability in Perception for Autonomous Driving.* CVPR 2020: Waymo Open.
- Menze et al. *The Multimodal Brain Tumor Image Segmentation Benchmark.* IEEE TMI 2015: BraTS.
- Uy et al. *Revisiting Point Cloud Classification.* ICCV 2019: ScanObjectNN.
- Fischler and Bolles. *Random Sample Consensus.* Communications of the ACM, 1981.
"""

# %%
progress()
