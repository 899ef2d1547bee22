# %% [markdown]
r"""
# 8. Detection

**How do you find the centre of an object when no point lies there?**

A robot that is to fetch a chair needs more than a label on each point. It needs a list: so many
objects, of these kinds, in these places, this large and facing that way. An image detector lets the
pixel in the middle of an object speak for it. But a scanner sees only surfaces, and the middle of a
table is thin air. The remedy is older than deep learning: let the surfaces *vote*.

By the end you will be able to

- describe objects by boxes, and score a detector with IoU, suppression and average precision;
- find half-hidden shapes with the generalised Hough transform;
- write VoteNet's targets and losses, train it, and measure what its voting is worth;
- say how H3DNet's faces and edges sharpen a box.

**Time:** about two and a half hours, of which the computer needs two minutes.
**You need:** lesson 5. Set `DATA` to a folder of scans with boxes, such as the public set
SUN RGB-D, to meet real rooms in section 7. The numbers in the text are for the built-in data at
laptop scale.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "rooms"
DEVICE = "auto"
SEED = 0

# %%
import math

import numpy as np
import torch

from course_lib import data, models, ops, training, viz
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry.boxes import box_edges
from course_lib.notebook import cached
from course_lib.scales import by_scale
from course_lib.training import detection, detection_scores
from course_lib.training.clustering_baseline import detect_by_clustering
from course_lib.training.recipes.votenet import class_sizes

begin("08_detection")
torch.manual_seed(SEED)
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. Boxes

Furniture stands upright, so seven numbers place it: a centre $(x, y, z)$, a length, width and
height, and a **yaw** or **heading**, the direction in which it faces, anticlockwise from $+x$. Such
a box is **oriented**. It is also **amodal**: it covers the whole object, the parts that no camera
saw included.

Here is one of our test rooms, fused from four simulated depth images, with its walls cut down. Ten
kinds of furniture have boxes. Plants, screens and heaps of clutter have none, and must be ignored.
"""

# %%
rooms = data.load("rooms", SCALE)
names = data.scenes.ROOM_OBJECTS
room = rooms.test[3]


def scan(points):
    """A room in grey, with its walls cut down so that we can see in."""
    return viz.points(points[points[:, 2] < points[:, 2].min() + 1.6], "grey", size=1.4)


def outlines(boxes, labels, names=names):
    """Each box's twelve edges, coloured by class. A label of -1 marks padding."""
    edges = box_edges(boxes[labels >= 0]).reshape(-1, 2, 3)
    each = np.repeat(np.asarray(labels[labels >= 0]), 12)
    return viz.lines(edges[:, 0], edges[:, 1], labels=each, names=names, size=4)


owned = room.instances >= 0
furniture = viz.points(room.points[owned], labels=room.segments[owned], names=names, size=2)
layers = [scan(room.points[~owned]), furniture, outlines(room.boxes, room.box_labels)]
viz.show(layers, view=(35, 50), axes=False, height=520)

# %% [markdown]
r"""
## 2. Keeping score

A predicted box is never exactly right, so we measure its **intersection over union** with the true
one:

$$\text{IoU}(A, B) = \frac{|A \cap B|}{|A| + |B| - |A \cap B|}.$$

Two unit cubes half a unit apart share a volume of $\tfrac12$ and together fill $\tfrac32$, so their
IoU is $\tfrac13$. Shifted by a half along *all three* axes they share $\tfrac18$, and it is
$\tfrac1{15}$. Errors multiply in three dimensions, and so indoor benchmarks accept 0.25 as a hit
where image benchmarks ask for 0.5.

### Exercise 1: the overlap of two boxes

Begin with boxes that are square to the axes: a centre and three *full* sizes. Their intersection is
again such a box, or is empty. Return the IoU of every pair. All sizes are positive.
"""


# %% tags=["exercise:aligned_iou"]
def aligned_iou(a, b):
    """(N, 6) and (M, 6), rows of (x, y, z, length, width, height) -> (N, M)"""
    ### BEGIN SOLUTION
    a, b = a[:, None], b[None]
    low = torch.maximum(a[..., :3] - a[..., 3:] / 2, b[..., :3] - b[..., 3:] / 2)
    high = torch.minimum(a[..., :3] + a[..., 3:] / 2, b[..., :3] + b[..., 3:] / 2)
    shared = (high - low).clamp(min=0).prod(dim=2)
    return shared / (a[..., 3:].prod(dim=2) + b[..., 3:].prod(dim=2) - shared)
    ### END SOLUTION


# %% tags=["check:aligned_iou"]
check("aligned_iou")

# %% [markdown]
r"""
Turned boxes still overlap in a simple range of heights, but their footprints meet in a polygon of
up to eight sides. `ops.box_iou` finds it by cutting one footprint along each side of the other.
Below, your function compares a box with a shifted copy, and the library's with a turned one.
"""

# %%
overlap = use("aligned_iou")
typical = dict(zip(names, class_sizes(rooms)["sizes"], strict=False))
shifts, turns = torch.linspace(0, 0.6, 31), torch.linspace(0, math.pi, 61)
shifted, turned = [], []
for name, size in {
    "stool": (0.4, 0.4, 0.6),
    "bookshelf": (0.35, 1.1, 1.5),
    "bed": (2.1, 1.4, 1.0),
}.items():
    box = torch.tensor([[0, 0, 0, *size, 0]])
    moved = box + shifts[:, None] * torch.tensor([0.8, 0.6, 0, 0, 0, 0, 0])
    shifted.append(viz.curve(shifts, overlap(box[:, :6], moved[:, :6])[0], name))
    spun = box + turns[:, None] * torch.eye(7)[6]
    turned.append(viz.curve(turns.rad2deg(), ops.box_iou(box, spun)[0], name))
IOU_CHART = {"y": "IoU", "y_range": (0, 1), "height": 270}
viz.show(viz.chart(shifted, "A box against itself, shifted", x="metres", **IOU_CHART))
viz.show(viz.chart(turned, "... and turned", x="degrees", **IOU_CHART))

# %% [markdown]
r"""
An error of 20 cm hardly troubles a bed and nearly loses a stool. A quarter turn means nothing to
the stool and ruins the bookshelf. And IoU never notices a box that faces backwards.

A detector proposes many boxes for each object, each with a **score** for its confidence.
**Non-maximum suppression** (NMS) thins them out: go through them from the best score down, and keep
a box unless it overlaps one that *has been kept* by more than a threshold. Suppose that A, B and C
stand in a row with scores 0.9, 0.8 and 0.7, and B overlaps both its neighbours. A stays and removes
B. So C stays too: B is no longer there to remove it.

### Exercise 2: non-maximum suppression

`ious[i, j]` is the IoU of boxes `i` and `j`. Return the rows that stay, best score first, as a list
or a tensor of integers. No two scores are equal.
"""


# %% tags=["exercise:suppress"]
def suppress(ious, scores, threshold):
    """(N, N) and (N,) -> the rows to keep"""
    ### BEGIN SOLUTION
    kept = []
    for row in scores.argsort(descending=True).tolist():
        if not (ious[row, kept] > threshold).any():
            kept.append(row)
    return kept
    ### END SOLUTION


# %% tags=["check:suppress"]
check("suppress")

# %% [markdown]
r"""
Now take one class, and rank its detections from all the rooms by score. A detection is a **hit** if
it overlaps a true object of that class enough, and no better detection has claimed that object.
After the first $n$ detections, **precision** is hits over $n$, and **recall** is hits over the
number of objects. With two objects and the ranking hit, miss, hit:

| $n$ | 1 | 2 | 3 |
|---|---|---|---|
| precision | 1 | 1/2 | 2/3 |
| recall | 1/2 | 1/2 | 1 |
| best precision from here on | 1 | 2/3 | 2/3 |

The last row fills in the dips: nobody would stop at $n = 2$ when going on improves both measures.
**Average precision** (AP) is the area under that filled curve, against recall. Recall rises only at
a hit, and by the same step each time, so here AP $= \tfrac12 \cdot 1 + \tfrac12 \cdot \tfrac23 =
0.83$. Its mean over the classes is **mAP**.

### Exercise 3: average precision

Return the AP of one class. `hits` says which detections are hits, and they come in no particular
order. Some of the `object_count` objects may never be found. `torch.cummax` gives a running
maximum.
"""


# %% tags=["exercise:average_precision"]
def average_precision(hits, scores, object_count):
    """(N,) booleans, (N,) scores and a positive whole number -> one number"""
    ### BEGIN SOLUTION
    hits = hits[scores.argsort(descending=True)]
    precision = hits.cumsum(dim=0) / torch.arange(1, len(hits) + 1)
    best_from_here = precision.flip(0).cummax(dim=0).values.flip(0)
    return best_from_here[hits].sum() / object_count
    ### END SOLUTION


# %% tags=["check:average_precision"]
check("average_precision")

# %% [markdown]
r"""
Before any network, try the obvious. Remove the floor and the walls. Join points that are within
14 cm of each other into lumps. Fit a box to each lump, and name it after the class whose typical
size is nearest. **Predict** its mAP at IoU 0.25: nearer 0.2, 0.5 or 0.8?
"""


# %%
area_under = use("average_precision")


@cached
def precisions(found, threshold):
    """Each class's AP on the test rooms, by your function."""
    found = found.replace(boxes=rooms.test.boxes, box_labels=rooms.test.box_labels)
    hits, each = detection_scores.detection_hits(found, threshold), {}
    for label, name in enumerate(names):
        named, objects = found.found_labels == label, int((found.box_labels == label).sum())
        if objects and named.any():
            each[name] = float(area_under(hits[named], found.scores[named], objects))
        elif objects:
            each[name] = 0.0
    return each


def mean_ap(found, threshold):
    return float(np.mean(list(precisions(found, threshold).values())))


def sure_boxes(found, least_score=0.5):
    return outlines(found.found, found.found_labels.where(found.scores >= least_score, -1))


clustered = cached(detect_by_clustering)(rooms.test.points, list(typical.values()))
print(f"Clustering: mAP {mean_ap(clustered, 0.25):.2f} at IoU 0.25")
truth = [scan(room.points), outlines(room.boxes, room.box_labels)]
lumps = [scan(room.points), sure_boxes(clustered[3], 0)]
viz.show({"truth": truth, "a box for each lump": lumps}, view=(35, 60))

# %% tags=["outcome"]
if SCALE == "laptop":
    assert 0.1 < mean_ap(clustered, 0.25) < 0.3

# %% [markdown]
r"""
It works for a piece of furniture that stands alone in full view. But a table and the stools under
it merge, a half-hidden chair falls into pieces, and size is a poor guide to class. *Touching* is
the wrong test of belonging together. We need a better one.

## 3. The Hough transform

Here is one: points belong together if they **agree on where their object is**.

Take a rod of length 4 on a line. Something that looks like a left end says "the centre is 2 to my
right", and a right end says "2 to my left". We see left ends at 1 and 8, and right ends at 5 and 6.
They vote for 3, 10, 3 and 4. Two votes agree, so there is probably a rod at 3, although we saw
nothing at 3 itself.

Ballard's **generalised Hough transform** does this for any shape. From one example of the shape,
make a **look-up table** with a row for each piece of its outline: the piece's *kind* (which way its
edge faces) and its *offset* to the centre. In a new picture, each edge pixel looks up all the rows
of its own kind, and casts a vote at its position plus each offset. An **accumulator** counts the
votes.

### Exercise 4: the generalised Hough transform

The picture is `pixels` with their `kinds`, and the look-up table is `offsets` with their
`offset_kinds`. Pixels and offsets are whole numbers, as (row, column). Return the count of votes in
each cell of a `size` × `size` grid, and drop votes that fall outside it. Loops are fine.
"""


# %% tags=["exercise:hough_votes"]
def hough_votes(pixels, kinds, offsets, offset_kinds, size):
    """(N, 2), (N,) and the table (T, 2), (T,) -> (size, size) counts"""
    ### BEGIN SOLUTION
    votes = (pixels[:, None] + offsets)[kinds[:, None] == offset_kinds]
    votes = votes[((votes >= 0) & (votes < size)).all(dim=1)]
    return torch.bincount(votes[:, 0] * size + votes[:, 1], minlength=size**2).view(size, size)
    ### END SOLUTION


# %% tags=["check:hough_votes"]
check("hough_votes")

# %% [markdown]
r"""
This floor plan has three armchairs, two of them touching, with a square crate and some specks of
noise. Small rings mark the chairs' centres in the accumulator. **Predict** which does the
accumulator more harm: hiding 60% of each outline, or turning the chairs by 20°. Then try both.
"""

# %%
count_votes = use("hough_votes")
SIZE = 72


def armchair(centre, degrees=0):
    """The pixels of an outline, and which of 16 ways each faces."""
    corners = torch.tensor(
        [[-7.0, -8], [7, -8], [7, -4], [-2, -4], [-2, 4], [7, 4], [7, 8], [-7, 8]]
    )
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = corners @ torch.tensor([[cos, sin], [-sin, cos]]) + torch.tensor(centre)
    return outline_of(corners)


def outline_of(corners):
    pieces = []
    for start, side in zip(corners, corners.roll(-1, 0) - corners, strict=True):
        steps = torch.linspace(0, 1, round(float(side.norm())) + 1)[:-1, None]
        kind = (torch.atan2(side[1], side[0]) / math.tau * 16).round() % 16
        pieces.append(torch.cat([(start + steps * side).round(), kind.expand(len(steps), 1)], 1))
    return torch.cat(pieces).long()


table = armchair((0, 0))
generator = torch.Generator().manual_seed(SEED)
centres = torch.tensor([[16, 16], [16, 33], [50, 52]])
crate = outline_of(torch.tensor([[40.0, 6], [64, 6], [64, 28], [40, 28]]))
specks = torch.randint(SIZE, (150, 3), generator=generator) % torch.tensor([SIZE, SIZE, 16])
chances = torch.rand(3 * len(table), generator=generator)


def hough(hidden=0.4, turned_by=0):
    chairs = torch.cat([armchair(centre, turned_by) for centre in centres.tolist()])
    edges = torch.cat([chairs[chances >= hidden], crate, specks])
    counts = count_votes(edges[:, :2], edges[:, 2], -table[:, :2], table[:, 2], SIZE)
    plan = torch.ones(SIZE, SIZE)
    plan[edges[:, 0], edges[:, 1]] = 0
    marks = [viz.dots(centres[:, 1], centres[:, 0], color="red", size=16, symbol="circle-open")]
    pictures = {"edges": plan, "votes": counts}
    scales = {"edges": "gray", "votes": "Viridis"}
    return viz.images(pictures, colorscale=scales, overlays={"votes": marks})


viz.explore(hough, hidden=[0.0, 0.2, 0.4, 0.6, 0.8], turned_by=[0, 5, 10, 20, 45])

# %% [markdown]
r"""
Touching does no harm, and the specks scatter their votes. Hiding part of a chair only lowers its
peak, until in the end the crate outvotes it. But the look-up table knows one chair at one angle.
Turn the chairs by 20° and the peaks are gone, while the crate's long sides still collect votes.
Real furniture comes in every shape and heading, and no list could hold them all. So we will *learn*
the look-up.

## 4. VoteNet

Why vote at all, and not let each point propose a box directly? Look at how far an object's centre
lies from the nearest scanned point of that object, and from a typical one.
"""

# %%
nearest, usual = {name: [] for name in names}, {name: [] for name in names}
for scene in (rooms.test[row] for row in range(len(rooms.test))):
    for row, label in enumerate(scene.box_labels[scene.box_labels >= 0].tolist()):
        distances = (scene.points[scene.instances == row] - scene.boxes[row, :3]).norm(dim=1)
        nearest[names[label]].append(float(distances.min()))
        usual[names[label]].append(float(distances.median()))
reach = {
    title: {name: round(float(np.mean(values)), 2) for name, values in lists.items() if values}
    for title, lists in {"nearest point": nearest, "median point": usual}.items()
}
viz.bars(reach, "From an object's centre to its own points", y="metres")

# %% [markdown]
r"""
Even the nearest point is 10 to 30 cm from the centre, and a typical one is half a metre away or
more on all but chairs and stools. A ball around a surface point therefore sees one side of its
object, and just as much of the floor and the neighbours. **VoteNet** first moves the points of one
object together, and only then draws its ball.
"""

# %%
viz.flow(
    [
        "[N × 3]\npoints",
        "backbone\nPointNet++, down and up",
        "[M × (3 + C)]\nseeds",
        "*vote\nshared MLP",
        "[M × (3 + C)]\nvotes",
    ],
    [
        "sample and group\nK balls of 0.3 m",
        "PointNet\non each ball",
        "[K × 78]\nproposals",
        "NMS",
        "[boxes]",
    ],
)

# %% [markdown]
r"""
The **backbone** is lesson 5's segmentation network, stopped part of the way back up. Its only input
feature is height above the floor. It leaves $M = 1{,}024$ **seeds**: points $p_i$ of the scan whose
features $f_i$ describe a metre or two around them. A shared MLP takes the place of the look-up
table, and gives each seed one **vote**, which has features as well as a place:

$$[\Delta p_i, \Delta f_i] = \text{MLP}(f_i), \qquad v_i = p_i + \Delta p_i, \qquad g_i = f_i + \Delta f_i.$$

We know where a vote should go: to the centre $c_i$ of the object that its seed lies on. Seeds on
the floor, the walls and the clutter have no right answer, and are left free:

$$L_\text{vote} = \frac{1}{M_\text{on}} \sum_{i \text{ on an object}} \lVert v_i - c_i \rVert_1.$$

The norm $\lVert \cdot \rVert_1$ adds up the absolute errors in x, y and z. By hand: a seed at
$(2, 0, 1)$ on a table centred at $(1, 0, 0.4)$, with the offset $(-0.8, 0.1, -0.6)$, votes for
$(1.2, 0.1, 0.4)$ and costs $0.2 + 0.1 + 0 = 0.3$.

### Exercise 5: the vote loss

`seeds` holds the $p_i$ and `offsets` the $\Delta p_i$. `owners[b, i]` is the row of `centres[b]`
that seed `i` of room `b` lies on, or $-1$. A room has up to $G$ objects. $M_\text{on}$ counts over
the whole batch. If it is zero, return a zero that is still computed from `offsets`, such as a sum
over no seeds, so that `backward` works.
"""


# %% tags=["exercise:vote_loss"]
def vote_loss(offsets, seeds, owners, centres):
    """(B, M, 3), (B, M, 3), (B, M) and (B, G, 3) -> one number"""
    ### BEGIN SOLUTION
    targets = centres[torch.arange(len(centres))[:, None], owners]
    errors = (seeds + offsets - targets).abs().sum(dim=2)[owners >= 0]
    return errors.sum() / max(len(errors), 1)
    ### END SOLUTION


# %% tags=["check:vote_loss"]
check("vote_loss")

# %% [markdown]
r"""
### From votes to proposals

An accumulator would not be differentiable, and would throw the features away. But the votes are
just another point cloud, so VoteNet applies a set abstraction to them. Farthest point sampling
picks $K$ seeds, a ball of 0.3 m around the vote of each makes a **cluster**, and a PointNet turns
each cluster into a **proposal**: a box, a class, and an **objectness**, its belief that there is an
object here at all. Voting and proposing are thus two stages of *one* network, and the errors of the
boxes train the votes too.

To train a proposal we must decide which object it answers for. A cluster's position is the vote in
the middle of its ball, and distances are Euclidean again. A cluster within 0.3 m of an
object's centre is **positive**, and must predict the nearest such object. One more than 0.6 m from
every centre is **negative**, and must only say "nothing here". Those between are ignored.

### Exercise 6: positives and negatives

For each cluster's position return 1 for positive, 0 for negative and $-1$ for ignored. Rooms hold
different numbers of objects, so their `centres` are padded, and `real` is false for the padding.
"""


# %% tags=["exercise:cluster_states"]
def cluster_states(clusters, centres, real):
    """(B, K, 3), (B, G, 3) and (B, G) booleans -> (B, K) of 1, 0 and -1"""
    ### BEGIN SOLUTION
    distances = torch.cdist(clusters, centres).masked_fill(~real[:, None], torch.inf)
    gap = distances.amin(dim=2)
    return torch.where(gap < 0.3, 1, torch.where(gap > 0.6, 0, -1))
    ### END SOLUTION


# %% tags=["check:cluster_states"]
check("cluster_states")

# %% [markdown]
r"""
### Choose, then correct

The box's centre is predicted as an offset from the cluster. Its yaw cannot be regressed so simply.
A plain table looks the same at 0° and at 180°, and a network that is pulled towards both can settle
on 90°, the worst answer of all. So VoteNet *classifies* the yaw into one of 12 **bins**, where it
is free to back two answers at once, and regresses only the small **residual** within the bin.

Bin $b$ is centred on $b$ times 30°, and the residual is measured in half bins, from $-1$ to $1$. So
100° is bin 3 with residual $10/15$. And −10° is bin 0 with residual $-10/15$, as is 350°.

### Exercise 7: heading bins

`yaw` is in radians, and may have any sign or size. Return the bins as `torch.long`.
"""


# %% tags=["exercise:heading_bins"]
def heading_bins(yaw, bins):
    """(N,) -> the nearest bin (N,), from 0 to bins - 1, and the residual (N,)"""
    ### BEGIN SOLUTION
    in_bins = yaw / (2 * math.pi / bins)
    closest = in_bins.round()
    return closest.long() % bins, 2 * (in_bins - closest)
    ### END SOLUTION


# %% tags=["check:heading_bins"]
check("heading_bins")

# %%
yaw = torch.linspace(-math.pi, math.pi, 720)
index, residual = use("heading_bins")(yaw, 12)
code = [
    viz.dots(yaw.rad2deg(), v, name, size=3)
    for name, v in {"bin": index, "residual": residual}.items()
]
viz.chart(
    code,
    "179° and −179° get the same bin, and nearly the same residual",
    x="yaw in degrees",
    height=280,
)

# %% [markdown]
r"""
Size is treated alike: choose one of ten **templates**, the classes' mean sizes, and correct each
side by a fraction. A proposal thus has an objectness, three offsets, a score and a residual for
each bin, a score and three residuals for each template, and ten class scores:
$1 + 3 + 12 \cdot 2 + 10 \cdot 4 + 10 = 78$ numbers. The loss has a term for each group:

| Term | Taken over | Form | Weight |
|---|---|---|---|
| vote | seeds on objects | absolute error | 1 |
| objectness | positive and negative clusters | cross-entropy | 0.5 |
| centre, heading residual, size residual | positive clusters | smooth | 1 each |
| heading bin | positive clusters | cross-entropy | 0.3 (the paper has 0.1) |
| size template, class | positive clusters | cross-entropy | 0.1 each |

Here "smooth" is the absolute error with its corner rounded off. Only the residuals of the *true*
bin and the *true* template are trained.

### Watching it learn

We now train a VoteNet with a seventh of the published number of weights, on your vote loss, for
about a minute. The curve shows how far a vote lands from its target, on rooms that are held back.
"""


# %%
your_vote_loss = use("vote_loss")


def proposals_for(task):
    """What a detector makes of our room, and which object each of its seeds lies on."""
    with training.evaluation.evaluating(task.model) as place:
        batch = rooms.test[3:4].to(place)
        made = task.predict(batch)
        return made, task.owners(batch, getattr(made, "proposals", made))[0].cpu()


def record_votes(task):
    """Return the `seeds`, `votes` and `owners` of our room, on the CPU."""
    made, owners = proposals_for(task)
    return data.Samples(seeds=made.seeds[0], votes=made.votes[0], owners=owners).to("cpu")


class YourDetection(training.Detection):
    def losses(self, batch):
        made = self.predict(batch)
        owners = self.owners(batch, made)
        losses = detection.proposal_losses(self.model.head, made, owners, batch)
        offsets = made.votes - made.seeds
        return losses | {"vote": your_vote_loss(offsets, made.seeds, owners, batch.boxes[..., :3])}

    def records(self, batch):
        made = self.predict(batch)
        error = detection.vote_loss(made.votes, self.owners(batch, made), batch.boxes)
        found = detection.detections(made).replace(boxes=batch.boxes, box_labels=batch.box_labels)
        return found.replace(vote_error=error.expand(len(batch)))

    def scores(self, records):
        """Return one epoch's row of the history, with a snapshot for the next figure."""
        vote_error = float(records.vote_error.mean())
        return super().scores(records) | {"vote error": vote_error, "snapshot": record_votes(self)}


recipe = training.RECIPES["votenet"].at(SCALE)
point_count, cluster_count = by_scale(SCALE, (1024, 64), (4096, 128), (20_000, 256))
torch.manual_seed(SEED)
network = models.VoteNet(list(typical.values()), **recipe.options | {"proposals": cluster_count})
live = YourDetection(network, point_count, data.Augmentation(point_count, "any", stretch=0.1))
untrained_votes = record_votes(live)

schedule = training.Schedule(
    by_scale(SCALE, 2, 8, 180), batch_size=4, learning_rate=recipe.schedule.learning_rate, seed=SEED
)
curves = viz.LiveCurves("vote error", "Votes converge (metres, summed over x, y and z)")
history = training.fit(
    live, rooms.train, schedule, device=device, on_report=curves, progress_bar=False
)
live_detections = training.collect(live, rooms.test, 8)
print(f"mAP {mean_ap(live_detections, 0.25):.2f} at IoU 0.25")

# %%
snapshots = [untrained_votes, *history.column("snapshot")]
last_epoch = len(snapshots) - 1


def votes_of(snapshot, flight=1.0, everyone=False):
    places = snapshot.seeds.lerp(snapshot.votes, flight)
    on = snapshot.owners >= 0
    edges = box_edges(room.boxes[room.box_labels >= 0]).reshape(-1, 2, 3)
    drawn = [
        viz.points(places[on], labels=snapshot.owners[on], size=3.5),
        viz.lines(edges[:, 0], edges[:, 1], "grey", size=2),
    ]
    return drawn + [viz.points(places[~on], "grey", size=1.5)] * everyone


def while_learning(epoch=last_epoch):
    title = "Votes of the seeds that lie on furniture, a colour for each object"
    return viz.scene(votes_of(snapshots[epoch]), title, view=(35, 55), axes=False, legend=False)


viz.explore(while_learning, epoch=range(len(snapshots)))

# %% tags=["outcome"]
if SCALE == "laptop":
    errors = history.column("vote error")
    assert errors[-1] < 0.8 * errors[0]
    assert mean_ap(live_detections, 0.25) > 2 * mean_ap(clustered, 0.25)

# %% [markdown]
r"""
At epoch 0 the votes lie close to their seeds. Epoch by epoch they leave the surfaces and
draw together inside their boxes. They are still loose, since the network has seen fewer than 300
rooms, but it already has more than twice the mAP of clustering.

## 5. What is a vote worth?

From here on we use **shipped weights**, which come with the course: the same network, trained for
longer on 2,400 other rooms. Send its seeds on their way. The grey ones lie on no object, and no
vote loss has told them where to go.
"""


# %%
def shipped(name):
    model, description = training.load_shipped(name)
    return training.task_for(model.to(device), description, rooms)


votenet = shipped("votenet")
final_votes = record_votes(votenet)


def seeds_fly(flight=0.0):
    return viz.scene(
        votes_of(final_votes, flight, everyone=True), view=(35, 55), axes=False, legend=False
    )


viz.explore(seeds_fly, flight=np.linspace(0, 1, 11))

# %% [markdown]
r"""
Chairs and tables that touch are pulled apart into separate knots. Your functions can now finish
the job. On the left are the $K = 256$ clusters, sorted by your rule. On the right are the confident
proposals that survive your suppression. (In the library only boxes of one class compete, so that a
chair cannot remove the table that it stands under.)
"""

# %%
made, _ = proposals_for(votenet)
boxes, clusters = made.boxes[0].cpu(), made.clusters.cpu()
states = use("cluster_states")(clusters, room.boxes[None, :, :3], room.box_labels[None] >= 0)[0]
chances_of_class, labels = made.classes[0].cpu().softmax(dim=1).max(dim=1)
scores = chances_of_class * made.objectness[0].cpu().sigmoid()
rivalry = ops.box_iou(boxes, boxes) * (labels[:, None] == labels)
kept = use("suppress")(rivalry, scores, 0.25)
kept = kept[scores[kept] > 0.5]
print(
    f"{int((states == 1).sum())} positive clusters, {int((scores > 0.5).sum())} confident proposals,"
)
print(f"{len(kept)} after suppression, for {int((room.box_labels >= 0).sum())} objects.")
sorted_clusters = [
    viz.points(clusters[0, states == state], color, name=name, size=4.5)
    for state, name, color in [
        (1, "positive", "red"),
        (-1, "ignored", "sand"),
        (0, "negative", "black"),
    ]
]
stage_panels = {
    "clusters": [scan(room.points), *sorted_clusters],
    "detections": [scan(room.points), outlines(boxes[kept], labels[kept])],
}
viz.show(stage_panels, view=(35, 60))

# %% [markdown]
r"""
Is it really the voting that does the work? **BoxNet** is the same network, trained on the same
rooms for as long, except that its seeds stay where they are. Each cluster sits on a surface, and
answers for the object that it sits on. **Predict** which classes will miss the votes most.
"""

# %%
results = {
    "clustering": clustered,
    "VoteNet, trained here": live_detections,
    "BoxNet": training.collect(shipped("boxnet"), rooms.test, 8),
    "VoteNet": training.collect(votenet, rooms.test, 8),
}
by_class = {name: precisions(results[name], 0.25) for name in ("BoxNet", "VoteNet")}
viz.show(viz.bars(by_class, "AP at IoU 0.25", percent=True, y_range=(0, 1)))
viz.table(
    {
        name: {f"mAP at {iou}": f"{mean_ap(found, iou):.1%}" for iou in (0.25, 0.5, 0.7)}
        for name, found in results.items()
    }
)

# %% tags=["outcome"]
if SCALE == "laptop":
    assert mean_ap(results["VoteNet"], 0.25) >= 0.7
    gaps = [mean_ap(results["VoteNet"], t) - mean_ap(results["BoxNet"], t) for t in (0.25, 0.5)]
    assert [round(100 * gap) for gap in gaps] == [5, 17] and mean_ap(results["BoxNet"], 0.7) < 0.1
    vote_gains = {name: by_class["VoteNet"][name] - by_class["BoxNet"][name] for name in names}
    assert set(sorted(vote_gains, key=vote_gains.get)[-2:]) == {"cabinet", "stool"}

# %% [markdown]
r"""
At IoU 0.25 the votes are worth 5 points in these 80 rooms, and 3 in a larger sample of 400.
BoxNet's seeds see a metre or two around them, and that is mostly enough to notice an object and
name it. The largest gains are for cabinets, which show one or two blank faces much like a pillar's,
and for stools, which hide under tables.

The real difference is in how well the boxes *fit*: 17 points at IoU 0.5, and at 0.7 BoxNet has
almost nothing left. It must guess the far side of an object from the near side. A cluster of votes
holds reports from every side that was scanned, and already sits at the centre.

### Question 1

A colleague saves time by pooling each cluster's *positions* only, as a classical accumulator would,
and dropping the votes' features. The centres come out almost as well as before. What gets much
worse, and why? And why does better voting make it worse still?
"""

# %% [markdown] tags=["written:votes_need_features"]
r"""
Size, heading and class get much worse. Every seed of an object is trained to vote for the same
place, so the positions in a cluster say where the object is and little else: a bed and a stool both
become a small knot. Only the features remember which part of what kind of object each vote came
from. With poor votes, the shape of the scatter still echoes the object's; with perfect votes the
cluster is a single point, and only the number of votes is left.

**Rubric.** One point for naming size, heading or class, because the positions have collapsed and
the features carry the shape. One point for seeing that tighter votes leave even less in the
positions.
"""

# %% [markdown]
r"""
## 6. H3DNet: faces and edges

VoteNet's mAP falls quickly as we ask for a tighter fit. It finds the objects, but some of its boxes
are loose, since one pooled vector must supply every side. Yet a seed on a table top knows *exactly*
where the top of the box is. **H3DNet** lets such seeds say so. A box has 19 **primitives**: its
centre, 6 face centres and 12 edge centres. In half sizes along the box's own axes they are the
triples $u \in \{-1, 0, 1\}^3$ with no, one or two entries that are not zero. In the room, $u$ lies
at

$$p = c + R(\text{yaw})\,\big(u \odot s / 2\big),$$

where $s$ holds the three sizes, $\odot$ multiplies entry by entry, and $R$ turns anticlockwise
about z. For a box of length 2 at the origin with a yaw of 90°, the front face $u = (1, 0, 0)$ is at
$(0, 1, 0)$.

### Exercise 8: the primitives of a box

`places` holds $P$ triples $u$, and a row of `boxes` is $c$, $s$ and the yaw. Return the point $p$
for every box and triple.
"""


# %% tags=["exercise:primitives"]
def primitives(boxes, places):
    """(K, 7) and (P, 3) -> (K, P, 3)"""
    ### BEGIN SOLUTION
    x, y, z = (places * boxes[:, None, 3:6] / 2).unbind(dim=2)
    cos, sin = boxes[:, 6:].cos(), boxes[:, 6:].sin()
    return boxes[:, None, :3] + torch.stack([cos * x - sin * y, sin * x + cos * y, z], dim=2)
    ### END SOLUTION


# %% tags=["check:primitives"]
check("primitives")

# %% [markdown]
r"""
Each seed now votes three times: for its object's centre, its nearest face's and its nearest edge's.
It also predicts whether it lies close enough to a face or an edge, here 15 cm, to be heeded. Below
are the shipped H3DNet's votes around one object, with your primitives of the true box in black.
"""

# %%
locate = use("primitives")
h3dnet = shipped("h3dnet")
refined, owners = proposals_for(h3dnet)
chosen = owners[owners >= 0].mode().values
chosen_box, own = room.boxes[chosen][None], owners == chosen
triples = torch.cartesian_prod(*[torch.tensor([-1.0, 0, 1])] * 3)
wireframe, primitive_panels = box_edges(chosen_box).reshape(-1, 2, 3), {}
for axes, kind in enumerate(["centres", "faces", "edges"]):
    heeded = own & (refined.flags[kind][0].cpu() > 0) if axes else own
    true_primitives = locate(chosen_box, triples[triples.abs().sum(dim=1) == axes])[0]
    primitive_panels[kind] = [
        viz.points(room.points[room.instances == chosen], "grey", size=1.8),
        viz.lines(wireframe[:, 0], wireframe[:, 1], "grey", size=2),
        viz.points(
            refined.primitives[kind][0].cpu()[heeded], ["blue", "orange", "green"][axes], size=3.5
        ),
        viz.points(true_primitives, "black", size=4),
    ]
chosen_class = names[room.box_labels[chosen]]
viz.show(primitive_panels, f"Votes for the primitives of a {chosen_class}", height=340)

# %% [markdown]
r"""
The votes gather, loosely, at the primitives that the scan shows, such as the top and its rim. The
others get few or none. No one kind
is enough to build boxes from, so H3DNet uses them to *refine* VoteNet's. Each proposal works out
where its own 19 primitives are, and looks around each for votes of that kind. If the votes for a
face lie 10 cm farther out than the face, it should move. An MLP reads all 19 comparisons and
corrects the centre, the sizes, the yaw and the scores.

Our H3DNet began from the shipped VoteNet and was trained further, so to beat VoteNet would prove
little. For a fair test we show *one* network different kinds of primitive. It is used to that: each
kind was hidden from it in a quarter of its training rooms. We ask for a tight fit, an IoU of 0.7.
**Predict** which kind helps most, and which objects gain nothing.
"""


# %%
@cached
@torch.no_grad()
def refined_with(kinds):
    batches = training.scans.at_most(rooms.test.points, h3dnet.points).split(8)
    found = [detection.detections(h3dnet.model(points.to(device), kinds)) for points in batches]
    return data.Samples.join(found).to("cpu")


choices = {"none": [], "centres": ["centres"], "faces": ["faces"], "edges": ["edges"]}
choices["all three"] = ["centres", "faces", "edges"]
ablation = {title: refined_with(kinds) for title, kinds in choices.items()}
tight = {title: precisions(found, 0.7) for title, found in ablation.items()}
viz.table(
    {
        title: {name: f"{value:.0%}" for name, value in tight[title].items()}
        | {"mean": f"{mean_ap(found, 0.7):.1%}", "mean at 0.5": f"{mean_ap(found, 0.5):.1%}"}
        for title, found in ablation.items()
    },
    corner="AP at IoU 0.7, with",
)

# %% tags=["outcome"]
if SCALE == "laptop":
    gains = {name: tight["all three"][name] - tight["none"][name] for name in names}
    assert min(gains[name] for name in ("bed", "bookshelf", "cabinet", "desk")) > 0.15
    assert max(gains["lamp"], gains["stool"]) < 0.03
    assert mean_ap(ablation["edges"], 0.7) > mean_ap(ablation["faces"], 0.7)
    for iou, margin in ((0.5, 0.01), (0.7, 0.1)):
        rivals = (mean_ap(found, iou) for found in (ablation["none"], results["VoteNet"]))
        assert mean_ap(ablation["all three"], iou) > max(rivals) + margin

# %% [markdown]
r"""
The primitives add about 3 points at IoU 0.5 and 14 at 0.7, and without them the network is hardly
better than VoteNet. Centres add nothing, since the proposals were made from them. Edges help most:
the votes along an edge pin down two faces and a direction at once. And the gains go to the boxy
things, such as beds, bookshelves, cabinets and desks, whose own edges *are* the edges of their box.
A round lamp or stool has nothing in the corners of its box to vote with, and gains nothing.

### Question 2

Our boxes are amodal. Those used with ScanNet, a large set of scanned rooms, are instead fitted to
the points that were scanned. On which kind of label would you expect face and edge primitives to
help more? Think of a sofa with its back against a wall, seen from the front.
"""

# %% [markdown] tags=["written:amodal_primitives"]
r"""
On boxes fitted to the scanned points. Every face of such a box touches a scanned point, by
construction, so there are seeds close to all six faces, and they know where those faces are. The
sofa's amodal box has a back face and rear edges that no camera saw. No seed of the sofa lies near
them, so they get no votes, and their place must still be guessed from the size of typical sofas.
The papers agree: H3DNet gains more over VoteNet on ScanNet than on SUN RGB-D.

**Rubric.** One point for choosing the fitted boxes, because each of their faces has points on it.
One point for explaining that a hidden face has no nearby seeds, and so no votes.
"""

# %% [markdown]
r"""
## 7. A scan that it has never met

`training.detect` takes a scan of any density and origin, evens it out, draws as many points as the
network is used to, and returns boxes in the scan's own coordinates. If `DATA` names real scans, we
try the first of them. Otherwise we imitate one: a new room, seen by a *single* camera, as those of
SUN RGB-D are. The shipped network has only ever seen rooms from four sides.
"""


# %%
@cached
def scan_new_room():
    """Return the points that one camera sees, and the boxes and class names of visible objects."""
    rng = np.random.default_rng(SEED)
    scene = data.make_room(rng)
    cloud = data.scenes.scan_room(scene, rng, scene.cameras[:1], width=200)
    rows, counts = np.unique(cloud.attributes["instance"], return_counts=True)
    rows = rows[(rows >= 0) & (counts >= 50)]
    return cloud.points, scene.boxes[rows], [names[label] for label in scene.box_labels[rows]]


real = None if DATA in data.loading.BUILT_IN or data.holds_objects(DATA) else data.browse(DATA)
frame = None if real is None else (real.test or real.train)[0]
if isinstance(frame, data.public.records.Scan):
    points = frame.points if frame.in_view is None else frame.points[frame.in_view]
    true_boxes = np.zeros((0, 7)) if frame.boxes is None else frame.boxes
    true_names = [] if frame.boxes is None else [real.classes[i] for i in frame.box_labels]
    print(f"{frame.name} of {real.folder.name}. Sections 1 to 6 used the built-in rooms.")
else:
    points, true_boxes, true_names = scan_new_room()
    print("A built-in room, from one camera.")

found = training.detect(votenet.model, points, votenet.points, widest=math.inf)
overlaps = torch.nn.functional.pad(ops.box_iou(torch.from_numpy(true_boxes), found.boxes), (0, 1))
best, partner = overlaps.max(dim=1)
called = [
    names[found.labels[j]] if iou >= 0.25 else "missed"
    for iou, j in zip(best, partner, strict=True)
]
print(f"{len(found)} detections for {len(true_names)} labelled objects.")
for true_name in dict.fromkeys(true_names):
    answers = [answer for name, answer in zip(true_names, called, strict=True) if name == true_name]
    print(f"What became of each {true_name}:", ", ".join(answers))

legend = list(dict.fromkeys([*names, *true_names]))
true_labels = np.array([legend.index(name) for name in true_names], int)
even = ops.grid_subsample(torch.from_numpy(points)[None], 0.06)[0][0]
shown = viz.points(even[:: 1 + len(even) // 12_000], "grey", size=1.3)
scan_panels = {
    "labels": [shown, outlines(true_boxes, true_labels, legend)],
    "shipped VoteNet": [shown, outlines(found.boxes, found.labels, legend)],
}
viz.show(scan_panels, view=(250, 45))

# %% [markdown]
r"""
Expect a fall. With one side of each object missing, and points several times denser than in
training, the network meets patterns that it never learned. Real rooms add real furniture and a real
sensor's flaws. On a frame of SUN RGB-D with seven labelled chairs, it finds one, and makes four
false reports besides. On a street from KITTI it finds nothing, as it should: it knows no cars.

So these weights hardly carry over, though the papers show that the method does. A detector has to
be trained on the sensor and the objects that it will meet.

## 8. Taking stock

The papers' figures are for real rooms, after many hours on a GPU. Ours are for simulated rooms,
which are far easier, so compare the *order* of the rows and not their level. (Our H3DNet had more
training than our VoteNet; section 6 has the fair comparison.)

VoteNet's figures surprised the field, because it reads no colour. The best earlier detectors used
photographs as well, and reached 54.0% on SUN RGB-D (lesson 14's Frustum PointNets) and 40.2% on
ScanNet.
"""

# %%
papers = {
    "BoxNet": ("53.0%", "45.4%", ""),
    "VoteNet": ("57.7%", "58.6%", "33.5%"),
    "H3DNet": ("60.1%", "67.2%", "48.1%"),
}
columns = ("SUN RGB-D, 0.25", "ScanNet, 0.25", "ScanNet, 0.5")
viz.table(
    {
        name: {f"here, {iou}": f"{mean_ap(found, iou):.1%}" for iou in (0.25, 0.5)}
        | dict(zip(columns, papers.get(name, ()), strict=False))
        for name, found in (results | {"H3DNet": ablation["all three"]}).items()
    },
    corner="mAP",
)

# %% [markdown]
r"""
**What to remember.** A detector is scored by ranking: IoU decides the hits, and AP rewards putting
them first. Surfaces can find a centre that none of them touches by voting for it, and votes with
features are a point cloud like any other. Where a quantity is ambiguous, choose and then correct.

**Its limits.** The boxes are upright, and the radii suit furniture. Most seeds and clusters are
spent on the floor and the walls; in a street, nearly all would be. Suppression is a fixed rule that
the network cannot learn around. And an object with a handful of points is a guess, however plain
it would be in a photograph. Lesson 14 brings in the photograph.

To go further, `course3d train votenet --data FOLDER --out runs/votenet` trains on your own scans.
The recipes `boxnet` and `h3dnet` are the other two networks, and the hackathon's [detection
track](hackathon/detection.ipynb) sets a score to beat.

**Papers**

- Ballard. *Generalizing the Hough Transform to Detect Arbitrary Shapes.* Pattern Recognition, 1981.
- Qi, Litany, He and Guibas. *Deep Hough Voting for 3D Object Detection in Point Clouds.* ICCV 2019.
- Zhang, Sun, Yang and Huang. *H3DNet: 3D Object Detection Using Hybrid Geometric Primitives.*
  ECCV 2020. It has four backbones where we have one, and scores each match separately.
- Song, Lichtenberg and Xiao. *SUN RGB-D: A RGB-D Scene Understanding Benchmark Suite.* CVPR 2015.
"""

# %%
progress()
