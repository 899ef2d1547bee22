# %% [markdown]
r"""
# 14. Detection with images

**A camera is good at *what*, and a depth sensor at *where*. How can a detector use both?**

Forty metres down the road, a pedestrian is a dozen LiDAR points that could as well be a bush. In a
photograph the same pedestrian is plain to see, but could be a child nearby or an adult far away.
The detectors of lesson 8 used points alone. Here a 2D detector reads the photograph first, and
tells a 3D network what it saw. **Frustum PointNets** trust it completely, and look only where it
points. **ImVoteNet** takes it as advice, and can make do with a few dozen points in a room.

By the end you will be able to

- move between points and pixels, and between KITTI's axes and ours;
- cut a scan into frustums, and estimate an amodal box in each;
- measure what a good choice of coordinates is worth to a network;
- say which stage of a pipeline loses its objects, in simulation and on real streets;
- lift 2D votes to 3D, and measure what a photograph adds as the points thin out.

**Time:** about two hours, of which the computer needs two. **You need:** lessons 4 and 8.
Set `DATA` to a folder of KITTI's object benchmark to run section 7 on real frames. The numbers in
the text are for laptop scale, and yours may differ by a few points.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "street-views"
DEVICE = "auto"
SEED = 0

# %%
import copy
import math
from itertools import pairwise

import torch

from course_lib import data, models, ops, training, viz
from course_lib.data.kitti_frames import kitti_frames
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry.boxes import box_edges
from course_lib.notebook import cached
from course_lib.ops.frustums import camera_positions, frustum_angles, pixel_rays
from course_lib.ops.rectangles import rectangle_centres
from course_lib.scales import by_scale
from course_lib.training import frustums as pipeline
from course_lib.training.detection_scores import class_precisions
from course_lib.training.frustum_boxes import Shake
from course_lib.training.frustum_fitting import FittedBoxes
from course_lib.training.sparse_views import thin

begin("14_detection_with_images")
torch.manual_seed(SEED)
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. Two views of one street

Each of our **frames** is one moment in a simulated street: a LiDAR sweep, a photograph, and for
every car, pedestrian and cyclist a 3D **box** and a 2D **rectangle**. The box is amodal, so it
includes what is hidden. The rectangle surrounds the visible pixels. The sensors are mounted as on
the car that recorded KITTI, the standard benchmark, and the image has half its resolution.
"""

# %%
streets = data.load("street-views", SCALE)
frames, CLASSES = streets.test, streets.classes[:3]
COLOURS = ("sky", "orange", "green")
CORNERS = torch.tensor([[0, 1], [2, 1], [2, 3], [0, 3]])  # which edges meet in each
SHOWN = 1
frame = frames[SHOWN]


def outlines(rectangles, labels):
    """Rectangles to lay over an image, in a colour for each class."""
    corners = rectangles[:, CORNERS[[0, 1, 2, 3, 0, 0]]]
    corners[:, -1] = math.nan  # lift the pen
    paths = (corners[labels == label].flatten(0, 1).T for label in range(3))
    return [viz.curve(*p, color=colour) for p, colour in zip(paths, COLOURS, strict=True)]


def wires(boxes, colour, name=""):
    return viz.lines(*box_edges(boxes).reshape(-1, 2, 3).swapaxes(0, 1), colour, name=name)


def nearby(points):
    return points[(points[:, 0] < 50) & (points[:, 1].abs() < 14)]


def show_photo(image, overlays):
    """The image once for each caption, with that caption's overlay."""
    viz.show(viz.images(dict.fromkeys(overlays, image), columns=1, overlays=overlays))


show_photo(frame.images, {"labelled rectangles": outlines(frame.rectangles, frame.box_labels)})
boxes = [wires(frame.boxes[frame.box_labels == n], COLOURS[n], CLASSES[n]) for n in range(3)]
STREET = {"view": (235, 30), "axes": False, "height": 420}
viz.show([viz.points(nearby(frame.points), "grey", size=1.2), *boxes], **STREET)

# %% [markdown]
r"""
| | The photograph | The points |
|---|---|---|
| Gives | colour and outline, densely | positions and sizes, in metres |
| Lacks | distance, and so true size | detail: at twice the range, a quarter of the points |
| Neighbours | may be 30 m apart | are really neighbours |
| Fails in | darkness and glare | glass, black paint and spray |

Each has what the other lacks. To combine them we must know which pixel shows which point.

## 2. Calibration

**Calibration** is that knowledge, measured once and stored as matrices. It starts with a change of
axes, for the two sensors disagree about them:

| Axes of | x | y | z |
|---|---|---|---|
| the LiDAR, and this course | forward | left | up |
| the camera | right | down | forward |

KITTI gives three matrices for each frame. `Tr_velo_to_cam` moves a LiDAR point into the reference
camera's axes, `R0_rect` turns it a little to line the stereo cameras up, and `P2` projects it into
the left colour image. Applied in that order they make one $3 \times 4$ **projection matrix** $P$:

$$\begin{pmatrix} u\,d \\ v\,d \\ d \end{pmatrix} = P \begin{pmatrix} x \\ y \\ z \\ 1 \end{pmatrix},
\qquad\text{for example}\qquad
P = \begin{pmatrix} 300 & -400 & 0 & 0 \\ 100 & 0 & -400 & 600 \\ 1 & 0 & 0 & 0 \end{pmatrix}.$$

Here $u$ is the pixel's column, $v$ its row, and $d$ the depth along the camera's axis. The example
is a camera 1.5 m above the origin that looks along x, with a focal length of 400 pixels. By hand,
it takes $(20, 2, 0.5)$ to $(5200, 2400, 20)$, which is the pixel $(260, 120)$ at a depth of 20 m.

KITTI's *labels* are in the camera's axes too. They list height, width and length in that order,
give the middle of the box's *bottom*, and measure the heading $\theta$ about an axis that points
down, so that our yaw is about $-\theta - \pi/2$. The library's loader converts all this. If you
ever write your own, draw its boxes on the points before you train anything.

### Exercise 1: from points to pixels

Return each point's pixel $(u, v)$ and its depth. Divide by the depth whatever its sign.
"""


# %% tags=["exercise:project"]
def project(points, projection):
    """(N, 3) and (3, 4) -> pixels (N, 2) and depths (N,)"""
    ### BEGIN SOLUTION
    scaled = points @ projection[:, :3].T + projection[:, 3]
    return scaled[:, :2] / scaled[:, 2:], scaled[:, 2]
    ### END SOLUTION


# %% tags=["check:project"]
check("project")

# %% [markdown]
r"""
## 3. From a rectangle to a frustum

In the upper picture below, your function lays the sweep over the photograph. If the calibration is
right, the colour of the dots changes exactly at the outlines of objects.

The lower picture shows the work of a small 2D detector. It is a convolutional network that gives
each cell of 4 × 4 pixels a score for "an object of this class is centred here", and the distances
to that object's four edges. Every peak above 0.3 is a detection. Its weights are **shipped**: they
took under five minutes on 1,500 other streets. The paper starts from a network trained on ImageNet
and COCO, and that is much of the method's appeal, since labelled photographs are plentiful and
labelled scans are not.
"""

# %%
detector, _ = training.load_shipped("detector-streets")
proposals = cached(pipeline.propose)(detector, frames.images)  # rectangles, labels and scores
pixels, depths = use("project")(frame.points, frame.projections)
dots = viz.dots(*pixels[::2].T, color=-depths[::2].clamp(7, 45).log(), size=2.5)
detected = outlines(proposals.rectangles[SHOWN], proposals.labels[SHOWN])
show_photo(frame.images, {"the sweep: yellow is near": [dots], "the 2D detector": detected})

# %% [markdown]
r"""
A pixel stands for a whole ray, so a rectangle stands for a pyramid of rays with its tip in the
camera: a **frustum**. The object is somewhere inside. No plane needs computing to find the points
in there, since they are those that project into the rectangle.

There is one trap. The point $(-20, -2, 2.5)$ lies *behind* our example camera, yet $P$ takes it to
$(-5200, -2400, -20)$, and the division gives $(260, 120)$ once more. A LiDAR sees all the way
round.

### Exercise 2: the points of each frustum

A rectangle is `(left, top, right, bottom)`, and rows count downwards, so `top < bottom`. Entry
`[m, n]` of the result says whether point `n` is in the frustum of rectangle `m`.
"""


# %% tags=["exercise:in_frustums"]
def in_frustums(pixels, depths, rectangles):
    """(N, 2), (N,) and (M, 4) -> booleans (M, N)"""
    ### BEGIN SOLUTION
    u, v = pixels.T
    left, top, right, bottom = rectangles.T[:, :, None]
    return (left <= u) & (u <= right) & (top <= v) & (v <= bottom) & (depths > 0)
    ### END SOLUTION


# %% tags=["check:in_frustums"]
check("in_frustums")

# %%
clear = pipeline.clear_objects(frames)  # neither tiny nor mostly hidden: see section 6
rows = clear[SHOWN].nonzero()[:, 0]
rows = rows[frame.boxes[rows, 0].argsort()][torch.linspace(0, len(rows) - 1, 4).long()]
inside = use("in_frustums")(pixels, depths, frame.rectangles[rows])
camera = camera_positions(frame.projections)

layers = [viz.points(nearby(frame.points[~inside.any(0)]), "grey", size=1)]
for row, members in zip(rows, inside, strict=True):
    edges = pixel_rays(frame.rectangles[row][CORNERS], frame.projections)
    reach = frame.boxes[row, 0] + 3
    layers += [
        viz.lines(camera[None], camera + reach * edges, "black", size=1),
        viz.points(
            nearby(frame.points[members & (frame.instances != row)]), "blue", name="others", size=2
        ),
        viz.points(frame.points[members & (frame.instances == row)], "red", name="object", size=2),
    ]
viz.show(layers, "Four frustums", **STREET)

cut_frustums = cached(pipeline.cut_frustums)
cut = cut_frustums(frames, 256)
cut = cut[cut.masks.any(1)]
share, length = cut.masks.float().mean(), (cut.points.amax(1) - cut.points.amin(1))[:, 0].median()
print(f"On average {share:.0%} of a frustum's points lie on its object.")
print(f"The median frustum's points stretch over {length:.0f} m.")

# %% [markdown]
r"""
The search has shrunk from a street to a sliver, and we know the class to look for. But a frustum
also holds the road, whatever stands in front of the object, and the wall far behind it. These are
neighbours in the image and metres apart in space, so they are best separated in 3D.

## 4. Three PointNets and three changes of coordinates

A frustum becomes a box in three stages: pick the object's points, find its centre, and fit the
rest.
"""

# %%
viz.flow(
    [
        "[frustum]\nN × 3, and a class",
        "*turn\nto the central ray",
        "PointNet 1\nobject or not?",
        "[mask]\nM × 3",
    ],
    [
        "[mask]",
        "*subtract\nits centroid",
        "PointNet 2\nthe T-Net",
        "*subtract\nits correction",
        "PointNet 3",
        "[box]",
    ],
)

# %% [markdown]
r"""
All three networks are PointNets from lesson 4, and each also gets the class as a one-hot vector.
The first is a segmenter with two answers. This is **instance segmentation**: a second car in the
frustum counts as background. The other two read only the points that the first has picked.

The three orange steps have no weights. A PointNet is invariant to neither rotation nor translation,
so a car on the left at 30 m and the same car ahead at 10 m are unrelated inputs, to be learned
separately. Each orange step removes a difference that geometry can remove for nothing.

**The turn.** Put the origin in the camera, and turn about z until the ray through the rectangle's
centre runs along +x, as seen from above. A ray $(r_x, r_y, r_z)$ has the bearing
$\alpha = \text{atan2}(r_y, r_x)$. By hand: with the camera at $(1, 0, 2)$ and the ray
$(4, 3, 0)$, the point $(9, 6, 2)$ lies 10 m along that ray, and must become $(10, 0, 0)$.

### Exercise 3: into the frustum's coordinates

Each of the `M` frustums has its own ray. `ops.turn_about_z(points, angles)` turns points
`(..., 3)` anticlockwise by angles that broadcast against `(...)`.
"""


# %% tags=["exercise:turn_to_axis"]
def turn_to_axis(points, camera, rays):
    """(M, N, 3), the camera's position (3,) and central rays (M, 3) -> (M, N, 3)"""
    ### BEGIN SOLUTION
    bearings = torch.atan2(rays[:, 1], rays[:, 0])
    return ops.turn_about_z(points - camera, -bearings[:, None])
    ### END SOLUTION


# %% tags=["check:turn_to_axis"]
check("turn_to_axis")

# %% [markdown]
r"""
**The mask's centroid.** After the turn, objects differ mainly in range. Once the segmenter has
picked its points, we subtract their mean. Unlike a classifier we do not scale them, since a part's
size in metres says how much of the object is missing.

### Exercise 4: the centroid of a mask

A point is in the mask if its logit is above 0. With points at $x = 8, 20, 22, 40$ and logits
$-2, 3, 0.3, -1$, the centroid has $x = 21$. Early in training a mask may be empty, and one NaN
would ruin every weight: for such a frustum, return the mean of all its points.
"""


# %% tags=["exercise:mask_centroids"]
def mask_centroids(points, logits):
    """(B, N, 3) and (B, N) -> (B, 3)"""
    ### BEGIN SOLUTION
    mask = logits > 0
    mask = mask | ~mask.any(dim=1, keepdim=True)
    return (points * mask[:, :, None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
    ### END SOLUTION


# %% tags=["check:mask_centroids"]
check("mask_centroids")

# %% [markdown]
r"""
**The T-Net.** A sensor sees only the near side of a car, so the centroid is not the centre. A small
PointNet predicts the difference, much as a seed votes in lesson 8. It shares its name with the
T-Net of lesson 4, but it gives a translation, and it is told the right answer in training.

Below are the true centres of the test streets' cars after each change, from above, by way of your
two functions and the **shipped** network. Watch the scales of the axes.
"""

# %%
network, _ = training.load_shipped("frustum-pointnet")
cars = cut_frustums(frames, 256, turn=False)
cars = cars[(cars.labels == 0) & clear[tuple(cars.places.T)] & cars.masks.any(1)]
car_rectangles = frames.rectangles[tuple(cars.places.T)]
rays = pixel_rays(rectangle_centres(car_rectangles), frame.projections)  # one camera for all

both = (
    torch.cat([cars.boxes[:, None, :3], cars.points], dim=1) + camera
)  # in the street's coordinates
turned_centres, turned = use("turn_to_axis")(both, camera, rays).split([1, 256], dim=1)
with torch.no_grad():
    output = network(turned, cars.labels)
centres_in = {
    "street": both[:, 0],
    "frustum": turned_centres[:, 0],
    "mask": turned_centres[:, 0] - use("mask_centroids")(turned, output.logits),
    "T-Net": turned_centres[:, 0] - output.centres,
}
traces = [viz.dots(*xyz.T[:2], f"{name} coordinates", size=5) for name, xyz in centres_in.items()]
axes = {"x": "x (m)", "y": "y (m)", "equal": True}
viz.show(viz.chart(traces, "Where is the centre of a car?", y_range=(-15, 15), **axes))
viz.show(viz.chart(traces, "Close up", x_range=(-2, 4), y_range=(-1.5, 1.5), **axes))
to_go = {name: xyz.norm(dim=1).median().item() for name, xyz in centres_in.items()}
print("Median distance from the origin:", ", ".join(f"{n} {m:.2f} m" for n, m in to_go.items()))

# %% tags=["outcome"]
if SCALE == "laptop":
    assert 0.3 < share < 0.65 and length > 10
    assert centres_in["frustum"][:, 1].std() < 0.15 * centres_in["street"][:, 1].std()
    assert to_go["street"] > 15 and 0.8 < to_go["mask"] < 1.8 and to_go["T-Net"] < 0.35
    assert (centres_in["mask"][:, 0] > 0).float().mean() > 0.9

# %% [markdown]
r"""
A street shrinks to a line, the line to a patch a metre or two *behind* the visible points, and the
patch to a spot. Little is left for the last network to find.

### The box and its loss

That network describes its box as VoteNet does, which took the idea from this paper: an offset of
the centre, one of 12 heading bins with a residual, and a size template with a residual. The box
comes out in the last coordinates, and has to be carried back through all three changes.

### Exercise 5: back to the street

Each box `(x, y, z, length, width, height, yaw)` is given relative to its row of `centres`: the
centroid plus the T-Net's correction, in the frustum's coordinates. `angles` are the bearings
$\alpha$. By hand: a box 1 m beyond the centre $(19, 0, -1)$, with $\alpha = \pi/2$ and the camera
at $(1, 0, 2)$, is at $(1, 20, 1)$. Think about its yaw too, which you need not wrap.
"""


# %% tags=["exercise:to_world"]
def to_world(boxes, centres, angles, camera):
    """(M, 7), (M, 3), (M,) and (3,) -> (M, 7)"""
    ### BEGIN SOLUTION
    places = ops.turn_about_z(boxes[:, :3] + centres, angles) + camera
    return torch.cat([places, boxes[:, 3:6], (boxes[:, 6] + angles)[:, None]], dim=1)
    ### END SOLUTION


# %% tags=["check:to_world"]
check("to_world")

# %% [markdown]
r"""
The loss has a term for the mask, for both estimates of the centre, and for each choice and
residual. None of these knows about the others, though the IoU depends on them together: ten degrees
of heading move a car's corner by 40 cm, and a pedestrian's by 7. The **corner loss** puts all
errors into one currency, the metres between the predicted corners $c_k$ and the true ones
$c_k^{*}$:

$$L_\text{corner} = \min\Big(\frac18\sum_{k=1}^8 \lVert c_k - c_k^{*}\rVert,\ \ \frac18\sum_{k=1}^8 \lVert c_k - c_k^{**}\rVert\Big).$$

The $c_k^{**}$ belong to the true box after a half turn. From a few points a car's front and back
look alike, and mistaking them costs no IoU, so it should not cost metres here. The heading bins
still teach which end is which. The paper sums over the corners, where we average.

### Exercise 6: the corner loss

`ops.box_corners` turns boxes `(n, 7)` into corners `(n, 8, 3)`, always in the same order. A box
that is off by $(0.3, 0.4, 0)$ has a loss of 0.5, whether it faces forwards or backwards.
"""


# %% tags=["exercise:corner_loss"]
def corner_loss(predicted, boxes):
    """(n, 7) and the true boxes (n, 7) -> (n,)"""
    ### BEGIN SOLUTION
    turned = boxes + torch.tensor([0, 0, 0, 0, 0, 0, math.pi])
    corners = ops.box_corners(predicted)
    straight = (corners - ops.box_corners(boxes)).norm(dim=-1).mean(dim=-1)
    backwards = (corners - ops.box_corners(turned)).norm(dim=-1).mean(dim=-1)
    return torch.minimum(straight, backwards)
    ### END SOLUTION


# %% tags=["check:corner_loss"]
check("corner_loss")

# %% [markdown]
r"""
Now your functions finish the job for four cars. Take their points away, and see how long the
shipped network's box survives, and what it falls back on. **Predict** the fewest points that still
give an IoU above 0.5.
"""

# %%
angles = frustum_angles(car_rectangles, frame.projections)
well_seen = (cars.sizes >= 128).nonzero()[:, 0]
chosen = well_seen[torch.linspace(0, len(well_seen) - 1, 4).long()]
back, loss_of = use("to_world"), use("corner_loss")


def thinned(points_kept=128):
    cells = {}
    kept = torch.linspace(0, 255, points_kept).long()
    with torch.no_grad():
        out = network(turned[chosen][:, kept], cars.labels[chosen])
    local = network.box_code.decode(out.code, torch.zeros(3))
    found = back(local, out.centres, angles[chosen], camera)
    true = cars.boxes[chosen] + torch.cat([camera, torch.zeros(4)])
    ious, losses = ops.paired_box_iou(found, true), loss_of(found, true)
    for n, points in enumerate(both[chosen][:, 1 + kept]):
        close, picked = (points - true[n, :3]).norm(dim=1) < 3.2, out.logits[n] > 0
        cells[f"{n + 1}: IoU {ious[n]:.2f}\ncorners {losses[n]:.2f} m"] = [
            viz.points(points[close & ~picked], "grey", name="left out", size=3),
            viz.points(points[close & picked], "blue", name="mask", size=3),
            wires(true[n], "black", "true"),
            wires(found[[n]][losses[[n]] < 3], "red", "predicted"),  # unless it is far off
        ]
    return viz.scene(cells, columns=2, view=(205, 35), height=520)


viz.explore(thinned, points_kept=[4, 8, 16, 32, 64, 128])

# %% [markdown]
r"""
## 5. What are the changes of coordinates worth?

We train four tiny networks **live**, each with one orange step more than the last, on frustums cut
at the labelled rectangles. All have the same segmenter, box network and loss. **Predict** which
step gains least.
"""

# %%
TINY = {
    "points": (96, 48),
    "local": (32,),
    "segmenter": ((32, 128), (32,)),
    "centre_net": ((32, 64), (64,)),
    "box_net": ((32, 64, 128), (128,)),
}
sizes = network.box_code.sizes  # the mean size of each class


def trial(turn, centre_mask, t_net):
    """The 3D IoU of each clear car in the test streets, after a short training."""
    torch.manual_seed(SEED)
    train, test = (
        cut_frustums(s, by_scale(SCALE, 96, 96, 1024), turn) for s in (streets.train, frames)
    )
    model = models.FrustumPointNet(
        sizes.tolist(), centre_mask=centre_mask, t_net=t_net, **by_scale(SCALE, TINY, TINY, {})
    )
    task = training.FrustumBoxes(model, Shake(slope=0))
    schedule = training.Schedule(by_scale(SCALE, 1, 9, 30), learning_rate=0.01, seed=SEED)
    training.fit(task, train[train.masks.any(1)], schedule, device=device, progress_bar=False)
    return training.collect(task, test[(test.labels == 0) & clear[tuple(test.places.T)]]).ious


trials = {
    "no change": trial(False, False, False),
    "+ turn": trial(True, False, False),
    "+ mask centroid": trial(True, True, False),
    "+ T-Net": trial(True, True, True),
}
above = {
    limit: {name: (ious > limit).float().mean().item() for name, ious in trials.items()}
    for limit in (0.5, 0.7)
}
series = {f"IoU above {limit}": shares for limit, shares in above.items()}
viz.show(
    viz.bars(
        series, "Cars with a good box, after seconds of training", percent=True, y_range=(0, 1)
    )
)
print("IoU above 0.5:", ", ".join(f"{name} {part:.0%}" for name, part in above[0.5].items()))

# %% tags=["outcome"]
if SCALE == "laptop":
    plain, turned_only, centred, full = above[0.5].values()
    assert plain < 0.15 and centred > 0.7 and full > 0.7
    assert plain + 0.1 < turned_only < centred - 0.1
    assert abs(full - centred) < 0.1

# %% [markdown]
r"""
With no change almost nothing works: the network must place a box to within decimetres from
coordinates that run to tens of metres. The turn removes one of those large coordinates, and the
centroid the other, and each gains tens of points. The T-Net's effect is much smaller, too
small for one short run to settle. The paper, with long training on KITTI, finds the same pattern:
12.5%, 48.1%, 71.5% and 74.3% of cars above IoU 0.7.

## 6. The whole pipeline

From here on both networks are the **shipped** ones. Which objects should count? KITTI's "moderate"
level leaves out those that are small, largely hidden or cut off. In that spirit we call an object
**clear** if its rectangle is at least 12.5 pixels high (KITTI's 25, at our resolution) and has at
least half the area of the rectangle round its whole box. An object is **found** if a box of its
class has a 3D IoU above 0.5 with it. One that the 2D detector misses is a failure, and so is an
empty frustum or mask.

Is learning needed at all, once we have the frustum? Our yardstick drops the ground, keeps the most
crowded stretch of the frustum that is as long as the class, and fits a box. A second version then
grows that box, away from the camera, to the class's mean size.
"""


# %%
def format_score(value, spec=".0%"):
    """Format `value`, which is NaN if there were too few objects to compute it."""
    return "n/a" if math.isnan(value) else format(value, spec)


lift = cached(pipeline.lift)
results = {
    "fitted box": lift(FittedBoxes(sizes, grow=False), frames, proposals),
    "fitted and grown": lift(FittedBoxes(sizes), frames, proposals),
    "Frustum PointNet": lift(network, frames, proposals),
    "... from labelled rectangles": lift(network, frames, pipeline.labelled_rectangles(frames)),
}
ious = {name: pipeline.object_ious(records) for name, records in results.items()}
groups = {f"clear {name}s": clear & (frames.box_labels == n) for n, name in enumerate(CLASSES)}
groups["all cars"] = frames.box_labels == 0
found = {
    name: {group: (values[rows] > 0.5).float().mean().item() for group, rows in groups.items()}
    for name, values in ious.items()
}
counts = {"how many": {group: int(rows.sum()) for group, rows in groups.items()}}
viz.table(
    {n: {g: format_score(v) for g, v in row.items()} for n, row in found.items()} | counts, "found"
)

whole = results["Frustum PointNet"]
precisions = zip(CLASSES, class_precisions(whole, 0.5, 3).tolist(), strict=True)
strict = (ious["... from labelled rectangles"][groups["clear cars"]] > 0.7).float().mean()
print(f"From labelled rectangles, {format_score(strict)} of the clear cars are above IoU 0.7.")
ap_labels = [f"{name} {format_score(ap, '.2f')}" for name, ap in precisions]
print("AP at IoU 0.5, over all objects:", ", ".join(ap_labels))


def show_boxes(points, result, title):
    true = wires(result.boxes[result.box_labels >= 0], "black", "true")
    predicted = wires(result.found[result.found_labels >= 0], "red", "predicted")
    points = points[(points.abs() < result.boxes[:, :3].abs().amax(0) + 4).all(1)]
    viz.show([viz.points(points, "grey", size=1.2), true, predicted], title, **STREET)


show_boxes(frame.points, whole[SHOWN], "From photograph and sweep to boxes")

# %% tags=["outcome"]
if SCALE == "laptop":
    tight, grown, learned, labelled = found.values()
    assert learned["clear cars"] > 0.9 and 0.75 < learned["all cars"] < 0.85 and strict > 0.9
    assert min(learned, key=learned.get) == "clear pedestrians"
    assert learned["clear cars"] > grown["clear cars"] > tight["clear cars"]
    assert labelled["all cars"] - learned["all cars"] > 1 - labelled["clear cars"]

# %% [markdown]
r"""
The pipeline finds over nine in ten of the clear cars, and about eight in ten of all cars. The
fitted box fails because it surrounds only what was seen. Knowing a car's size mends much of that,
but not the heading or a wrong choice of points. Pedestrians are hardest: they stand in groups, and
a shift of 20 cm already brings their IoU down to about 0.5.

Far objects have few points. **Predict** which matters more, the range or the count: is a far car
with 30 points harder than a near one that is hidden but for 30?
"""

# %%
ranges = frames.boxes[..., :2].norm(dim=-1)
points_on = torch.stack(
    [(i + 1).bincount(minlength=1 + ranges.shape[1])[1:] for i in frames.instances]
)
errors = 1 - ious["... from labelled rectangles"]


def mean_error(rows):
    return errors[rows].mean().item() if rows.sum() >= 5 else math.nan


def by_band(values, edges):
    """For each class, the mean error in each band of `values`."""
    names = [f"{a} to {b}" for a, b in pairwise(edges)] + [f"{edges[-1]} or more"]
    bands = torch.bucketize(values, torch.tensor(edges), right=True) - 1
    return {
        kind: {
            name: mean_error((bands == b) & (frames.box_labels == n))
            for b, name in enumerate(names)
        }
        for n, kind in enumerate(CLASSES)
    }


by_range, by_count = by_band(ranges, [0, 15, 25, 35]), by_band(points_on, [1, 10, 30, 100])
ERROR_AXIS = {"y": "1 - IoU", "y_range": (0, 1), "percent": True}
viz.show(viz.bars(by_range, "Error from labelled rectangles", x="range (m)", **ERROR_AXIS))
viz.show(viz.bars(by_count, x="points on the object", **ERROR_AXIS))
sparse = (frames.box_labels == 0) & (points_on >= 15) & (points_on < 60)
near, far = (mean_error(sparse & side) for side in (ranges < 30, ranges >= 30))
print("Error on cars with 15 to 59 points:")
print(f"{format_score(near)} within 30 m, and {format_score(far)} beyond.")

# %% tags=["outcome"]
if SCALE == "laptop":
    counted, ranged = list(by_count["car"].values()), list(by_range["car"].values())
    assert counted[0] - counted[-1] > 2 * (ranged[-1] - ranged[0]) > 0
    assert near > far

# %% [markdown]
r"""
The error grows gently with range, and steeply as the points run out. Yet the count is not all: with
similar counts, the near car is the harder. A far car's few points are spread over its outline,
whereas a near car has so few only when all but a scrap of it is hidden.

### Question 1

A colleague has a month to improve this pipeline, and proposes a larger box network. Use this
section's table to say what you would work on instead, if the aim is to find *all* cars, and why.
Then name one situation in which no improvement of the 3D networks could help, and say why not.
"""

# %% [markdown] tags=["written:weakest_stage"]
r"""
I would work on the 2D stage. Labelled rectangles add about ten points to the share of all cars, and
with them the 3D networks miss hardly a clear car: what they still miss has very few points.
The stages form a chain: an object without a rectangle has no frustum. At night or
against a low sun the 2D detector would see nothing, and the pipeline would report an empty street
although the LiDAR had measured every car.

**Rubric.** 1 point: the 2D detector, argued from the gap between detected and labelled rectangles.
1 point: a case without a rectangle (darkness, glare, occlusion, outside the image), with the reason
that later stages cannot recover it.
"""

# %% [markdown]
r"""
## 7. Real streets

Both networks have only ever seen flat colours and faceted cars. With `DATA` set to KITTI, the next
cell draws a real frame with its labels, and runs the networks, unchanged, on up to 40 frames.
**Predict** which of the two will suffer more.
"""


# %%
def detect_in_frame(sample):
    """Return the boxes from the labelled rectangles and, given an image, from the detected ones."""
    runs = {"labelled rectangles": lift(network, sample, pipeline.labelled_rectangles(sample))}
    if "images" in sample.tensors:
        runs["2D detector"] = cached(training.detect_with_frustums)(detector, network, sample)
    return runs


kitti = {  # without vans, trucks and trams
    name: sample.replace(box_labels=sample.box_labels.where(sample.box_labels < 3, -1))
    for name, sample in kitti_frames(DATA).items()
}
scored = {name: detect_in_frame(sample) for name, sample in kitti.items()}


def tally(source, label):
    """How many objects of a class were found, on the frames that this source could read."""
    runs = [runs[source] for runs in scored.values() if source in runs]
    values = torch.cat(
        [torch.zeros(0), *(pipeline.object_ious(r)[r.box_labels == label] for r in runs)]
    )
    counts = f"{(values > 0.5).sum()} and {(values > 0.25).sum()}"
    return f"{counts} of {len(values)}"


def show_kitti_photo(name):
    """Show the image of frame `name` twice: with its labels, and with the 2D detections."""
    one, guessed = kitti[name][0], scored[name]["2D detector"][0]
    on_objects = project_points(one.points[one.instances >= 0], one.projections)[0]
    labels = [
        viz.dots(*on_objects.T, color="red", size=2),
        *outlines(one.rectangles, one.box_labels),
    ]
    overlays = {f"{name}: labels, and the points in the 3D boxes": labels}
    overlays["the 2D detector"] = outlines(guessed.rectangles, guessed.found_labels)
    show_photo(one.images, overlays)


if not kitti:
    print(
        f"{DATA} is not a labelled folder of KITTI, so this lesson used only the built-in streets."
    )
else:
    sources = ("labelled rectangles", "2D detector")
    table = {s: {name: tally(s, n) for n, name in enumerate(CLASSES)} for s in sources}
    viz.table(table, "IoU above 0.5 and 0.25")
    project_points = use("project")
    for frame_name in [name for name in kitti if "2D detector" in scored[name]][:2]:
        show_kitti_photo(frame_name)
    busiest = max(kitti, key=lambda name: (kitti[name].box_labels >= 0).sum())
    kitti_result = scored[busiest]["labelled rectangles"][0]
    show_boxes(kitti[busiest].points[0], kitti_result, f"{busiest}, from labelled rectangles")

# %% [markdown]
r"""
We tried four real frames, three of them with images. From KITTI's own rectangles, the 3D networks
put 3 of 7 cars, 5 of 17 pedestrians and both cyclists above IoU 0.5, and 20 of those 26 objects
above 0.25. That is far below the simulation, but mostly in the right place. From our 2D detector's
rectangles they found none of the 4 objects in those images: it sees cars in hedges and shadows. So
few objects give only a rough idea. To do better, train on the real thing:
`course3d train frustum-pointnet --data FOLDER --out RUN`, and likewise `detector-2d`.

### Question 2

You can afford to label 200 real frames. Would you spend the effort on rectangles or on 3D boxes?
Explain why the two networks carry over so differently, and name one difference between simulated
and real *points* that could still mislead the 3D networks, with its effect on the box.
"""

# %% [markdown] tags=["written:simulation_gap"]
r"""
On rectangles, since the 2D detector is the stage that fails outright, and they are quicker to draw.
Pixels depend on texture, light, shadow and the camera, none of which the simulation gets right.
Points record only shape, in true metres, and a real car has nearly the shape and size of ours.
Still, real roads slope, real paint and glass lose other returns, and real labels leave more room
round a pedestrian, so that a box which hugs the points scores a low IoU.

**Rubric.** 1 point: rectangles, because appearance differs far more than geometry. 1 point: a
difference in the points or their labels, with its effect on the box.
"""

# %% [markdown]
r"""
## 8. ImVoteNet: the image as an adviser

Most phones have no LiDAR. As one moves, **SLAM** (simultaneous localisation and mapping) follows
*corners* of the image, spots of sharp contrast that are easy to find again, and triangulates them
as in lesson 2. That leaves a photograph and a handful of 3D points. We go indoors and imitate that:
of a depth camera's 4,096 points we keep those that land on the photograph's strongest corners. A
chair may be left with three.

**ImVoteNet** is lesson 8's VoteNet with advice from a 2D detector. Recall that a *seed* is a
scanned point with features, which votes for its object's centre. ImVoteNet projects each seed into
the image, looks up the rectangle that it lands in, and appends three **cues** to its features. A
seed in no rectangle still votes, so the image has no veto. One in several is copied, and each copy
heeds one of them: our network takes the two with the best scores, and the exercises only the best.

| Cue | What the seed is told |
|---|---|
| Geometric | which way its rectangle's centre lies, in 3D |
| Semantic | the rectangle's class, and the detector's score |
| Texture | the colour of its pixel |

**The geometric cue.** The step $(\Delta u, \Delta v)$ from a seed's pixel to its rectangle's centre
is a **2D vote**. The object's 3D centre lies near the ray through the rectangle's, so a search in
three dimensions has become a search along a line. For a first guess, suppose that it has the seed's
own depth $d$. The offset $o$ from the seed to that guess is the **pseudo vote**. Write the
projection of section 2 once for the guess and once for the seed, and subtract. The last column of
$P$ cancels, which leaves its first three columns, a $3 \times 3$ matrix $A$:

$$A\,o = d \begin{pmatrix} \Delta u \\ \Delta v \\ 0 \end{pmatrix}, \qquad\text{so}\qquad
o = d\,A^{-1} \begin{pmatrix} \Delta u \\ \Delta v \\ 0 \end{pmatrix}.$$

By hand, with the camera of section 2: a vote of 40 pixels to the right at a depth of 3 m needs
$A\,o = (120, 0, 0)$, so $o = (0, -0.3, 0)$. That is 0.3 m to the right, since y points left. The
network also gets the ray's direction, and must learn how far to slide along it.

### Exercise 7: from a 2D vote to a 3D one

Each row of `votes` is a $(\Delta u, \Delta v)$. Return each seed's pseudo vote $o$, as a row.
`torch.linalg.inv` inverts a matrix.
"""


# %% tags=["exercise:lift_votes"]
def lift_votes(votes, depths, projection):
    """2D votes (N, 2), their seeds' depths (N,) and (3, 4) -> offsets (N, 3)"""
    ### BEGIN SOLUTION
    steps = torch.cat([votes, torch.zeros(len(votes), 1)], dim=1)
    return depths[:, None] * steps @ torch.linalg.inv(projection[:, :3]).T
    ### END SOLUTION


# %% tags=["check:lift_votes"]
check("lift_votes")

# %% [markdown]
r"""
### Exercise 8: the semantic cue

Three points cannot tell a chair from a stool, but their rectangle may. `inside[m, n]` says whether
seed `n` lies in rectangle `m`, as in exercise 2, and each rectangle has a class in `labels` and a
positive score in `scores`. Give each seed a row of zeros. Of the rectangles that it lies in, take
the one with the highest score, and write that score in the column of its class. With three classes,
a seed in one rectangle of class 2 and score 0.4 and another of class 0 and score 0.9 gets
$(0.9, 0, 0)$. A seed in none keeps its zeros.
"""


# %% tags=["exercise:semantic_cues"]
def semantic_cues(inside, labels, scores, num_classes):
    """Booleans (M, N) for M rectangles and N seeds, (M,) and (M,) -> (N, num_classes)"""
    ### BEGIN SOLUTION
    best, rows = (inside * scores[:, None]).max(dim=0)
    return torch.nn.functional.one_hot(labels[rows], num_classes) * best[:, None]
    ### END SOLUTION


# %% tags=["check:semantic_cues"]
check("semantic_cues")

# %% [markdown]
r"""
Four of your functions now advise 128 corners of one room. In the photograph, each yellow stroke is
a 2D vote. In the scene under it, each stroke is the same vote lifted to 3D.
"""

# %%
rooms = data.load("room-views", SCALE)
FURNITURE, ROOM = data.scenes.ROOM_OBJECTS, by_scale(SCALE, 0, 13, 13)
alone, advised = (
    training.task_for(*training.load_shipped(name), rooms)
    for name in ("votenet-sparse", "imvotenet")
)
room = thin(rooms.test[[ROOM]], 128, corners=True)[0]
seen = advised.detect(rooms.test[[ROOM]])  # the shipped 2D detector, down to a score of 0.1
rectangles, labels, scores = (part[seen.scores > 0] for part in seen)

seed_pixels, seed_depths = use("project")(room.points, room.projections)
in_rectangles = use("in_frustums")(seed_pixels, seed_depths, rectangles)
sure, kinds = use("semantic_cues")(in_rectangles, labels, scores, len(FURNITURE)).max(dim=1)
heeded = (in_rectangles * scores[:, None]).argmax(dim=0)
votes = rectangle_centres(rectangles)[heeded] - seed_pixels
offsets, told = use("lift_votes")(votes, seed_depths, room.projections), sure > 0

used = rectangles[heeded[told].unique()]
strokes = torch.stack([seed_pixels, seed_pixels + votes, seed_pixels * math.nan], dim=1)
strokes = strokes[told].flatten(0, 1)
overlays = {
    "128 corners": [viz.dots(*seed_pixels.T, color="yellow", size=5)],
    "their 2D votes": [viz.curve(*strokes.T, color="yellow"), *outlines(used, 0 * used[:, 0])],
}
viz.show(viz.images(dict.fromkeys(overlays, room.images), overlays=overlays))

true = wires(room.boxes[room.box_labels >= 0], "black", "true")
corners = viz.points(room.points, "grey", size=3)
ends = (room.points + offsets)[told]
lifted = viz.lines(room.points[told], ends, labels=kinds[told], names=FURNITURE)
behind = math.degrees(math.atan2(*room.projections[2, [1, 0]])) + 180
INDOORS = {"view": (behind, 50), "axes": False, "height": 440}
viz.show([corners, true, lifted], "Pseudo votes, coloured by the semantic cue", **INDOORS)

owned = told & (room.instances >= 0)
wanted = (room.boxes[room.instances, :3] - room.points)[owned]
before, after = (gap.norm(dim=1).median() for gap in (wanted, wanted - offsets[owned]))
print(f"Median distance to the true centre: seeds {before:.2f} m, their guesses {after:.2f} m.")

# %% [markdown]
r"""
In the image the votes meet. In space each keeps its own depth, so they end strung out along the
ray. Even so they have come nearly half of the way, with nothing learned in 3D. The advice is often
bad: the chair's back is also taken for a cabinet, and corners on its outline may lie on the floor
far behind.

**Three towers.** Given two kinds of input, a network tends to lean on the one that is quicker to
learn, and to neglect the other. So ImVoteNet has three **towers**, each a copy of the part of
VoteNet that turns seeds into boxes. One sees only the points' features, one only the cues, and one
both. Training descends a weighted sum of their losses, so that each kind must be of use alone. This
is **gradient blending**. Only the joint tower is used afterwards.
"""

# %%
viz.flow(
    ["[points]", "PointNet++", "[point features]\nfor each seed", "points tower\n0.3 of the loss"],
    ["[photograph]", "2D detector\nfrozen", "*three cues", "MLP", "image tower\n0.3 of the loss"],
    ["[point features, image features]", "*joint tower\n0.4 of the loss", "[boxes]"],
)

# %% [markdown]
r"""
Our ImVoteNet and its rival, a VoteNet, are **shipped**. They have the same backbone, and took the
same steps on the same 3,000 rooms, each thinned to between 32 and 1,024 corners or random points.
An object that has lost all its points still counts. **Predict** how many points VoteNet needs to
match an ImVoteNet that has only 32.
"""

# %%
RIVALS = {"VoteNet": alone, "ImVoteNet": advised}


@cached
def compute_room_map(task, **settings):
    """Return the test mAP of a copy of `task` with these attributes. The default is 128 corners."""
    variant = copy.copy(task)
    vars(variant).update(settings)
    return training.evaluate(variant, rooms.test)["map25"]


def draw_room_boxes(task):
    made = training.collect(task, rooms.test[[ROOM]])[0]
    return [corners, true, wires(made.found[made.scores > 0.3], "red", "predicted")]


room_panels = {name: draw_room_boxes(task) for name, task in RIVALS.items()}
viz.show(room_panels, "Boxes from 128 corners", **INDOORS | {"height": 340})

COUNTS = by_scale(SCALE, [32, 128], [32, 128, 1024], [32, 64, 128, 256, 512, 1024])
maps, map_curves = {}, []
for (name, task), colour in zip(RIVALS.items(), ("blue", "red"), strict=True):
    for kind, dash in (("corners", "solid"), ("random", "dash")):
        values = [compute_room_map(task, points=n, corners=kind == "corners") for n in COUNTS]
        maps[name, kind] = values
        map_curves += [viz.curve(COUNTS, values, f"{name}, {kind}", colour, dash=dash, marks=True)]
        print(f"{name}, {kind}:", ", ".join(f"{value:.2f}" for value in values))
MAP_AXIS = {"y": "mAP at IoU 0.25", "y_range": (0, 1)}
viz.show(viz.chart(map_curves, x="number of points", log="x", **MAP_AXIS))

# %% tags=["outcome"]
if SCALE == "laptop":
    assert after < 0.65 * before
    for sampling in ("corners", "random"):
        points_only, with_image = (torch.tensor(maps[name, sampling]) for name in RIVALS)
        gains = with_image - points_only
        assert gains.min() > 0.03 and gains[:2].min() > gains[2]
        assert with_image[0] > 3 * points_only[0] and abs(with_image[0] - points_only[1]) < 0.03
    assert all(math.dist(maps[name, "corners"], maps[name, "random"]) < 0.04 for name in RIVALS)

# %% [markdown]
r"""
The photograph helps most when points are few. At 32 points VoteNet is nearly blind, and the
photograph more than triples its mAP, to what it would reach alone with four times the points. At
1,024 the points say more for themselves, and the gain is about 0.08. Corners do no better than random
points: more of them lie on furniture, but they crowd on its outlines. Each network was trained
once, for minutes, so read nothing into a gap of 0.02.

What is each cue worth? In training, each was hidden in a tenth of the rooms, so we can take it away
without retraining. We can also read the other two towers, and replace the 2D detector by the
labels. **Predict** which cue will be missed most.
"""

# %%
CUES = {"geometric", "semantic", "texture"}
variants = {"all cues": {}} | {f"no {cue}": {"cues": CUES - {cue}} for cue in sorted(CUES)}
variants |= {f"{tower} tower": {"tower": tower} for tower in ("points", "image")}
variants["labelled rectangles"] = {"detect": pipeline.labelled_rectangles}
worth = {name: compute_room_map(advised, **settings) for name, settings in variants.items()}
viz.bars({"": {k: round(v, 2) for k, v in worth.items()}}, "ImVoteNet on 128 corners", **MAP_AXIS)

# %% tags=["outcome"]
if SCALE == "laptop":
    lost = {name: worth["all cues"] - value for name, value in worth.items()}
    assert min(lost["no geometric"], lost["no semantic"]) > 0.08 > 0.02 > abs(lost["no texture"])
    assert min(lost["points tower"], lost["image tower"]) > 0.08
    assert abs(worth["points tower"] - maps["VoteNet", "corners"][1]) < 0.03
    assert -lost["labelled rectangles"] > lost["points tower"]

# %% [markdown]
r"""
The geometric and the semantic cue are each worth about a third of the score. Texture is worth next
to nothing here, where the colour of furniture says little of its kind. The points tower is level
with VoteNet, the image tower a little above it, and the joint tower far above both. And as in the
street, the 2D detector holds us back: perfect rectangles would add more than the photograph has
added so far.

### Question 3

The lights go out, so that the 2D detector finds nothing, but a depth sensor still supplies points.
What do Frustum PointNets and ImVoteNet each report, and why? Then the lights come on, but the
camera has been knocked a few degrees out of its calibration. Which cues suffer, and how?
"""

# %% [markdown] tags=["written:image_fails"]
r"""
Without rectangles there are no frustums, so Frustum PointNets report nothing. ImVoteNet's seeds
come from the points, and still vote with zeros for their geometric and semantic cues. It does
worse, and may take the missing rectangles for evidence of background, but it can find objects. A
knocked camera spoils all three cues, since each is read at the seed's projected pixel. Every ray
misses its object's centre, by 20 cm at 4 m for three degrees, and seeds near an outline get a
neighbour's class and colour.

**Rubric.** 1 point: nothing against a weaker result, because the image gates one method and only
adds features to the other. 1 point: all cues depend on the projection, with the effect on one.
"""

# %% [markdown]
r"""
## 9. Taking stock

| | Here, on simulated streets | The paper, on KITTI |
|---|---|---|
| Cars from labelled rectangles, IoU above 0.7 | 94% of the clear ones (shipped) | 74.3% |
| The whole pipeline, cars | 93% of the clear ones above IoU 0.5 (shipped) | AP 64.7 at IoU 0.7 |
| ... pedestrians and cyclists, IoU 0.5 | 63% and 83% of the clear ones | AP 41.6 and 53.5 |

The paper's figures are for its first version, which is the one built here, and its APs are for the
moderate level. With PointNet++ in place of PointNet, cars reach 70.4. In 2018 the method led
KITTI's ranking, most clearly for pedestrians and cyclists, which are hard to find from points
alone. The data, the rules and the measures all differ, so the columns cannot be ranked: our streets
are level, and hold four kinds of car.

| mAP at IoU 0.25 | VoteNet | ImVoteNet |
|---|---|---|
| Here, simulated rooms, 32 corners (shipped) | 0.06 | 0.20 |
| ... 128 corners | 0.20 | 0.36 |
| ... 1,024 corners | 0.44 | 0.52 |
| The paper, SUN RGB-D, 20,000 points | 0.577 | 0.634 |

Again the data differ, so compare the gaps and not the levels.

**What to remember.** Use each sensor for what it is good at, and let geometry remove whatever it
can before a network starts to learn. A photograph can decide where to look, which is quick and
brittle, or only advise, which helps most where points are scarce.

**Its limits.** A frustum gives one box, so two people in one rectangle confuse the mask. The box
network never sees the photograph, which could often tell it the heading. The sensors must be
calibrated and synchronised. Above all the stages form a chain, and what the image misses is lost
for good. ImVoteNet escapes that, but has the opposite weakness: an object with no point on it casts
no vote, however plain it is in the photograph. And our corners have a depth camera's accuracy,
where SLAM from one camera gives noisier points, and no scale.

To go further, `course3d train imvotenet --out runs/imvotenet` trains the indoor network from a
terminal.

**Papers**

- Qi, Liu, Wu, Su and Guibas. *Frustum PointNets for 3D Object Detection from RGB-D Data.* CVPR
  2018.
- Qi, Chen, Litany and Guibas. *ImVoteNet: Boosting 3D Object Detection in Point Clouds with Image
  Votes.* CVPR 2020.
- Zhou, Wang and Krähenbühl. *Objects as Points.* 2019: the model for our 2D detector.
- Geiger, Lenz and Urtasun. *Are We Ready for Autonomous Driving?* CVPR 2012: KITTI.
"""

# %%
progress()
