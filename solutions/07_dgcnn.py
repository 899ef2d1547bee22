# %% [markdown]
r"""
# 7. DGCNN

**Who should count as a point's neighbour: whoever is near, or whoever is alike?**

PointNet++ and KPConv both let a point consult the points around it, and both settle who those are
from the coordinates alone. Yet the best guide to one leg of a chair may be another leg, half a
metre away. The dynamic graph CNN, DGCNN, treats the cloud as a graph, and redraws that graph after
every layer, among points whose *features* are close.

By the end you will be able to

- turn a cloud into a graph, and write EdgeConv, the layer that runs on it;
- say what each choice of edge function can and cannot see;
- rebuild the graph in feature space, and measure what that changes;
- weigh our four point networks against each other in size, time and accuracy.

**Time:** about 80 minutes, of which the computer needs three to five. **You need:** lessons 4 to 6.
Set `DATA` to a folder such as ModelNet40's to classify real shapes. The numbers quoted in the text
are for the built-in shapes at laptop scale, and another `SEED` moves them by a few points.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "shapes"
DEVICE = "auto"
SEED = 0

# %%
import copy
import timeit

import torch
from torch import nn

from course_lib import data, layers, models, ops, training, viz
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.notebook import cached
from course_lib.scales import by_scale

begin("07_dgcnn")
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. From a cloud to a graph

A mesh says which vertices are joined. A cloud does not, so we supply the edges ourselves. In the
**$k$-nearest graph** each point $i$ listens to the set $\mathcal N(i)$ of the $k$ points closest
to it. The closest is the point itself, at distance zero, and DGCNN keeps that **self-loop**. The
whole graph is then a table of $N \times k$ row numbers.

Take four points on a line, with $k = 2$. We shall use them throughout.

| row $i$ | 0 | 1 | 2 | 3 |
|---|---|---|---|---|
| position $x_i$ | 0 | 1 | 3 | 7 |
| rows in $\mathcal N(i)$ | 0, 1 | 1, 0 | 2, 1 | 3, 2 |

The graph is **directed**: row 3 listens to row 2, which does not return the interest. Every point
has exactly $k$ sources, however sparse its surroundings, so there is no radius to choose and no
half-empty ball to mask. The price is that a neighbourhood has no fixed size in metres.

### Exercise 1: the $k$-nearest graph

For each row of `x`, return the row numbers of its `k` nearest rows in the same cloud, itself
included, in any order. Use the Euclidean distance over all $C$ columns: soon they will not be
coordinates. `torch.cdist` and `topk` will help; `ops.knn` is not allowed.
"""


# %% tags=["exercise:knn_graph"]
def knn_graph(x, k):
    """(B, N, C) -> (B, N, k) integers"""
    ### BEGIN SOLUTION
    return torch.cdist(x, x).topk(k, dim=2, largest=False).indices
    ### END SOLUTION


# %% tags=["check:knn_graph"]
check("knn_graph")

# %% [markdown]
r"""
Here is your graph on a chair. **Predict** what goes wrong when $k$ is very small, and when it is
large, and then move the slider.
"""

# %%
shapes = data.load("shapes", SCALE)
nearest = use("knn_graph")


def chairs_of(split):
    """A split's chairs, thinned to 384 points."""
    chairs = split[split.labels == shapes.classes.index("chair")]
    return data.Samples(
        points=chairs.points[:, :384], parts=chairs.parts[:, :384], labels=chairs.labels
    )


chairs, test_chairs = chairs_of(shapes.train), chairs_of(shapes.test)

# For the pictures: the chair whose legs stand out most, seen from the front and a little aside.
on_leg = test_chairs.parts == shapes.parts.index("chair leg")
shown = int((on_leg * test_chairs.points[..., :2].square().sum(dim=2)).sum(dim=1).argmax())
chair, chair_parts = test_chairs.points[shown], test_chairs.parts[shown]
back = chair[chair_parts == shapes.parts.index("chair back")].mean(dim=0)
FRONT = {"view": (float(back[1].atan2(back[0]).rad2deg()) + 210, 18), "legend": False}


def edges_of(graph):
    ends = chair.repeat_interleave(graph.shape[1], dim=0), chair[graph.flatten()]
    return [viz.lines(*ends, "blue", size=1.5), viz.points(chair, "black", size=1.5)]


def graph_on_a_chair(k=6):
    graph = nearest(chair[None], k)[0]
    return viz.scene(edges_of(graph), f"{graph.numel():,} edges", axes=False, height=420, **FRONT)


viz.explore(graph_on_a_chair, k=[2, 3, 4, 6, 10, 20, 40])

# %% [markdown]
r"""
With a small $k$ the graph falls into islands, between which no message can pass. With a large one,
edges cut through the air from leg to seat, and the graph no longer follows the surface. The paper
takes $k = 20$ for 1,024 points.

## 2. EdgeConv

From here on $x_i$ is whatever describes point $i$: at first its position, and later its features.
A layer on a graph does two things. It computes a message on each edge, from the features at the
two ends, with one **edge function** $h$ that all the edges share. Then each point pools the
messages that reach it:

$$x_i' = \operatorname*{pool}_{j \in \mathcal N(i)} h(x_i, x_j).$$

As in PointNet, the pool is symmetric, so the order of the neighbours is lost. Shuffling the cloud
renumbers the graph but joins the same points, so the layer is equivariant. What remains to choose
is what $h$ may look at.

| Edge function | Message | Pool | What a point learns |
|---|---|---|---|
| weighted sum | $x_j \Theta$ | sum | where its neighbours are, on average |
| global only | $h(x_i)$ | max | where it is; this is PointNet |
| local only | $h(x_j - x_i)$ | max | the shape of its patch, but not where that lies |
| both ends | $h(x_i, x_j)$ | max | in principle, everything |
| global and local | $h(x_i, x_j - x_i)$ | max | the same, with place and shape set apart |

The first row imitates an image convolution, but there the pixel to the left and the pixel to the
right have a matrix each. Neighbours in a graph have no such names, so they must share one, and the
layer can only blur. KPConv's kernel points were one way out. DGCNN's is the last row, with an MLP
as $h$, and that is what **EdgeConv** usually means.
"""

# %%
viz.flow(
    [
        "[N × C]\nfeatures",
        "k nearest",
        "[N × k × 2C]\nxᵢ and xⱼ − xᵢ",
        "h: shared MLP",
        "[N × k × D]\nmessages",
        "*max over k",
        "[N × D]\nnew features",
    ]
)

# %% [markdown]
r"""
By hand, let $h(u, v) = u + 2v$. On the two edges of row 1, the pair $(x_i, x_j - x_i)$ is $(1, 0)$
for the self-loop and $(1, -1)$ for row 0. Their messages are $1$ and $-1$, so $x_1' = 1$.
Row 0 has $(0, 0)$ and $(0, 1)$, so $x_0' = 2$. The whole line becomes $(2, 1, 3, 7)$.

### Exercise 2: EdgeConv

Return $\max_j h(x_i, x_j - x_i)$. To save time we often compute new features for only $M$ of the
$N$ points, so the $x_i$ come separately, in `own`. For each, `neighbours` names $k$ rows of `x`.
`ops.gather(x, neighbours)` fetches all the $x_j$, shaped $(B, M, k, C)$. The function `h` takes one
tensor, whose last axis holds the $C$ numbers of $x_i$ followed by those of $x_j - x_i$.
"""


# %% tags=["exercise:edge_conv"]
def edge_conv(x, neighbours, own, h):
    """x (B, N, C), neighbours (B, M, k) and own (B, M, C) -> (B, M, D)"""
    ### BEGIN SOLUTION
    x_j = ops.gather(x, neighbours)
    x_i = own[:, :, None].expand_as(x_j)
    return h(torch.cat([x_i, x_j - x_i], dim=3)).amax(dim=2)
    ### END SOLUTION


# %% tags=["check:edge_conv"]
check("edge_conv")

# %% [markdown]
r"""
### Five edge functions, compared

Each contestant is a PointNet whose first layer is replaced by one layer on the graph, at 64
well-spread points. Four of them run your `edge_conv`, and differ only in what they let $h$ see.
We score the twin classes of lesson 4, which differ only close up, apart from the others, which
differ in outline. Then we move every test cloud half a unit along each axis and score again.

**Predict** which contestants can tell the twins apart, and which survive the move.
"""

# %%
dataset = data.load(DATA, SCALE)
classes, test = dataset.classes, dataset.test
augment = data.Augmentation(turn="any" if dataset.any_heading else "none")
convolve = use("edge_conv")
print(dataset)


def learn(task, samples, clouds, rate, batch_size=32):
    """Train until about this many clouds have been seen, so that a larger set takes no longer."""
    epochs = training.epochs_for(SCALE, clouds, samples, paper=250)
    rate = by_scale(SCALE, rate, rate, 0.001)
    schedule = training.Schedule(epochs, batch_size=batch_size, learning_rate=rate, seed=SEED)
    training.fit(task, samples, schedule, device=device, progress_bar=False)
    return task


SEES = {  # from an edge's own end and its step to the neighbour
    "global only": lambda own, step: [own],
    "local only": lambda own, step: [step],
    "both ends": lambda own, step: [own, own + step],
    "global and local": lambda own, step: [own, step],
}


class OneLayer(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.mlp = layers.SharedMLP(6 if kind in ("both ends", "global and local") else 3, 32)
        self.rest = nn.Sequential(layers.PooledLinear(32, 128), layers.Head(128, 64, len(classes)))

    def h(self, edges):
        return self.mlp(torch.cat(SEES[self.kind](*edges.chunk(2, dim=-1)), dim=-1))

    def forward(self, points):
        own = ops.gather(points, ops.farthest_point_sample(points, 64))
        neighbours = ops.knn(own, points, 12)[1]
        if self.kind == "weighted sum":  # one matrix serves all neighbours, so add them first
            return self.rest(self.mlp(ops.gather(points, neighbours).sum(dim=2)))
        return self.rest(convolve(points, neighbours, own, self.h))


# %%
twin_names = {name for pair in data.shapes.TWINS for name in pair if set(pair) <= set(classes)}
is_twin = torch.tensor([name in twin_names for name in classes])[test.labels]
trials = {
    "twins": test[is_twin],
    "other classes": test[~is_twin],
    "all, moved": test.replace(points=test.points + 0.5),
}
contest = {trial: {} for trial, samples in trials.items() if len(samples)}
for kind in ("weighted sum", *SEES):
    torch.manual_seed(SEED)
    task = learn(training.Classification(OneLayer(kind), augment), dataset.train, 8400, 0.02)
    for trial, scores in contest.items():
        scores[kind] = training.evaluate(task, trials[trial])["accuracy"]
viz.bars(contest, "Test accuracy with one layer on the graph", percent=True)

# %% tags=["outcome"]
claims_apply = SCALE == "laptop" and DATA == "shapes"
if claims_apply:
    twins, others, moved = contest.values()
    assert max(twins["weighted sum"], twins["global only"]) < 0.62
    assert min(twins["local only"], twins["global and local"]) > 0.85
    assert twins["global and local"] > twins["both ends"] + 0.05
    assert others["local only"] == min(others.values())
    assert others["global and local"] > 0.94
    unmoved = (twins["local only"] * is_twin + others["local only"] * ~is_twin).mean()
    assert abs(moved["local only"] - unmoved) < 0.01
    assert sorted(moved.values())[-2] < 0.5

# %% [markdown]
r"""
The weighted sum and "global only" recognise outlines, but between twins they toss a coin. "Local
only" is the reverse: it names about nine twins in ten, and is the weakest on the other classes,
since a bag of small flat patches says little about whether they make a desk or a table. "Global
and local" does both jobs. "Both ends" is given the same information, yet in this short training it
falls behind on the twins; question 1 asks why.

The move shows what the position costs. A shift cancels in $x_j - x_i$, so "local only" gives the
same answers as before. Every contestant that reads a position collapses. EdgeConv is therefore
*not* invariant to shifts, and relies on our having centred the cloud.

### An edge for the price of a point

Your `edge_conv` multiplies by a matrix $k$ times for each point. Most of that work is repeated.
The first step of $h$ is linear, and if we cut its matrix into the half $\Phi$ that meets $x_i$ and
the half $\Theta$ that meets the difference, it computes

$$e_{ij} = x_i \Phi + (x_j - x_i)\,\Theta.$$

This can be written as $e_{ij} = a_j + b_i$, one term that depends only on the neighbour and one
that depends only on the point. With the numbers $\Phi = 1$ and $\Theta = 3$, for instance,
$e_{ij} = 3x_j - 2x_i$.

### Exercise 3: two terms a point

Return $a$ and $b$ for all the points. Each is `x` times a matrix, and no graph is needed.
"""


# %% tags=["exercise:point_terms"]
def point_terms(x, phi, theta):
    """x (B, N, C) and two matrices (C, D) -> a and b, both (B, N, D)"""
    ### BEGIN SOLUTION
    return x @ theta, x @ (phi - theta)
    ### END SOLUTION


# %% tags=["check:point_terms"]
check("point_terms")

# %% [markdown]
r"""
There is more to gain. A ReLU never reverses the order of two numbers, so it can wait until after
the maximum, and $b_i$ is the same on all of a point's edges:

$$\max_j \operatorname{ReLU}(a_j + b_i) = \operatorname{ReLU}\big(b_i + \max_j a_j\big).$$

With a single layer in $h$, then, all that is left to do on an edge is a comparison.
"""

# %%
torch.manual_seed(SEED)
x, (phi, theta) = torch.randn(2, 256, 64), torch.randn(2, 64, 64) / 8
graph = nearest(x, 20)
a, b = use("point_terms")(x, phi, theta)
by_point = (b + ops.gather(a, graph).amax(dim=2)).relu()
by_edge = convolve(x, graph, x, lambda edges: (edges @ torch.cat([phi, theta])).relu())
print(f"Largest difference between the two forms: {(by_point - by_edge).abs().max():.0e}")

# %% tags=["outcome"]
assert torch.allclose(by_point, by_edge, atol=1e-4)

# %% [markdown]
r"""
They agree up to rounding, and one takes $2CD$ multiplications a point where the other takes $k$
times as many. `layers.EdgeConv` works this way, with BatchNorm folded in, and we use it from here.

### Question 1

"Both ends" and "global and local" can compute exactly the same functions. Show this for the first
linear step of $h$. Then explain why they need not learn equally fast. Think of the sizes of $x_i$
and $x_j - x_i$, and of what the weights must do to respond to the patch's shape alone.
"""

# %% [markdown] tags=["written:same_functions"]
r"""
$x_i U + x_j V = x_i (U + V) + (x_j - x_i) V$, so $\Phi = U + V$ and $\Theta = V$ turn either form
into the other. But neighbours are close together, so $x_j$ is almost $x_i$, and with random weights
the position swamps the small difference. To see shape alone, "both ends" needs $U \approx -V$: two
large terms must cancel precisely, and any step that moves one matrix without the other spoils it.
"Global and local" needs only $\Phi \approx 0$, and can then adjust $\Theta$ freely.

**Rubric.** 1 point: the change of weights between the two forms. 1 point: the ends are nearly equal,
so shape needs a fine cancellation in one form, and has weights of its own in the other.
"""

# %% [markdown]
r"""
## 3. The dynamic graph

Nothing in `knn_graph` needs its input to be a position. After one EdgeConv each point has a vector
of features, and we can look for its nearest neighbours among *those*. DGCNN alternates the two
steps, with a new graph for each layer $l$:

$$\mathcal N^{(l)} = \operatorname{knn}\big(x^{(l-1)}\big), \qquad
x^{(l)} = \operatorname{EdgeConv}_l\big(x^{(l-1)}, \mathcal N^{(l)}\big).$$

Only the first graph, made from the coordinates $x^{(0)}$, lives in space. Our line became
$(2, 1, 3, 7)$. Row 2 used to listen to row 1; now row 0 is closer, and the edge moves there.

Choosing neighbours is a discrete step, and no gradient passes through it. Training changes the
features so that the messages on the *present* edges are more useful, and the next graph follows
as a side effect. Nothing asks for a good graph.

### Exercise 4: alternate graph and layer

`convs` is a list of layers, each called as `conv(x, neighbours)`, and `graph_of(x)` returns the
neighbours of the rows of `x`. Run the layers in turn, each on the graph of its own input. Return
the outputs of all the layers side by side, the first layer's first, without the coordinates.
"""


# %% tags=["exercise:dynamic_features"]
def dynamic_features(points, convs, graph_of):
    """(B, N, 3) -> (B, N, the sum of the layers' widths)"""
    ### BEGIN SOLUTION
    x, outputs = points, []
    for conv in convs:
        x = conv(x, graph_of(x))
        outputs.append(x)
    return torch.cat(outputs, dim=2)
    ### END SOLUTION


# %% tags=["check:dynamic_features"]
check("dynamic_features")

# %% [markdown]
r"""
### Classification

The rest of the classifier is a PointNet that reads these features in place of coordinates. Joining
all the layers lets it use fine detail from the first as well as context from the last. The widths
below are the published ones.
"""

# %%
viz.flow(
    ["[N × 3]", *(f"*graph, EdgeConv\n{width}" for width in (64, 64, 128, 256))],
    [
        "[N × 512]\nall four, joined",
        "shared MLP\n1024",
        "max and mean\nover N",
        "MLP\n512, 256, classes",
    ],
)

# %% [markdown]
r"""
Unlike PointNet++ and KPConv, the published network never thins the cloud: all $N$ points pass
through every layer. Ours is narrower, pools with the maximum alone, and takes one short cut. Its
first layer describes only 128 well-spread points, though from their neighbours among all 1,024.

The cell first compares your stack with the library's. A few features may differ, where rounding
breaks a near tie between two neighbours. In lesson 4, PointNet needed well over ten epochs to reach the middle eighties. **Predict**
DGCNN's score after three.
"""

# %%
stack = use("dynamic_features")
torch.manual_seed(SEED)
untrained = models.DGCNNClassifier(len(classes)).encoder.eval()
with torch.no_grad():
    yours = stack(chair[None], untrained.convs, lambda x: nearest(x, untrained.k))
    agreeing = torch.isclose(yours, torch.cat(untrained(chair[None])[1], 2), atol=1e-4)
print(f"{agreeing.float().mean():.0%} of your features equal the library's.")

HEAD = {"head": (128,), "dropout": 0.1}


def classifier(network, **small):
    """Train a small form of a network, or at paper scale the published one."""
    torch.manual_seed(SEED)
    model = network(len(classes), **by_scale(SCALE, small | HEAD, small | HEAD, {}))
    return learn(training.Classification(model, augment), dataset.train, 12_600, 0.01)


dgcnn = classifier(
    models.DGCNNClassifier, convs=((32,), (32,), (64,)), k=12, keep=128, embed=256, mean=False
)
dgcnn_accuracy = training.evaluate(dgcnn, test)["accuracy"]
print(f"DGCNN's test accuracy: {dgcnn_accuracy:.1%}")

# %% tags=["outcome"]
assert agreeing.float().mean() > 0.95
if claims_apply:
    assert dgcnn_accuracy > 0.96

# %% [markdown]
r"""
Almost nothing is left to get wrong, twins included. That also makes this task useless for asking
whether the *dynamic* graph deserves the credit. We need one with room to improve.

## 4. Part segmentation and the input transform

Since every point keeps its features through all the layers, labelling the points needs no way back
up, and no interpolation. As in lesson 4, each point's features are joined to the summary of its
cloud, and a shared MLP names the part. (With several classes, the class is joined on too.)

The paper's segmenter begins with an **input transform**, a T-Net that predicts a $3 \times 3$
matrix $A$ and replaces each point $p$ by $pA$. It differs from PointNet's in that its first layer
is an EdgeConv, so that it can read directions from small patches. And it has a new power: the
first graph is built *after* it. A rotation would leave that graph as it was, but a stretch does
not. From the origin, $(1, 0, 0)$ is farther than $(0, 0, 0.5)$; stretch z threefold, and it is
nearer.
"""

# %%
viz.flow(
    ["[N × 3]", "EdgeConv", "shared MLP", "max", "MLP", "[3 × 3]\nA"],
    ["[N × 3]", "*times A", "graph, EdgeConv\nthree times", "join the summary", "[N × parts]"],
)

# %% [markdown]
r"""
We train three segmenters on built-in chairs, whatever `DATA` is. One keeps the graph of the
coordinates for all its layers, one rebuilds it, and one has the input transform as well. The score
is the mean IoU of lesson 4. **Predict** their order, and the size of the gaps.
"""

# %%
SMALL = {"convs": ((32,), (32,), (32,)), "k": 10, "embed": 64, "head": (64,)}
SMALL["transform_widths"] = ((32,), (64,), (32,))
VARIANTS = {
    "fixed graph": {"dynamic": False, "input_transform": False},
    "dynamic graph": {"input_transform": False},
    "dynamic, with transform": {"input_transform": True},
}


def train_segmenter(variant):
    torch.manual_seed(SEED)
    model = models.DGCNNSegmenter(len(shapes.parts), **variant, **by_scale(SCALE, SMALL, SMALL, {}))
    task = training.PartSegmentation(model, shapes.class_of_part, data.Augmentation(turn="any"))
    return learn(task, chairs, 2400, 0.02, batch_size=12)


encoders, iou, labelled = {}, {}, {"truth": test_chairs.parts}
for name, variant in VARIANTS.items():
    segmenter = train_segmenter(variant)
    records = training.collect(segmenter, test_chairs)
    iou[name], labelled[name] = segmenter.scores(records)["instance_miou"], records.predicted
    encoders[name] = segmenter.model.encoder.cpu().requires_grad_(False)
    print(f"{name}: mean IoU {iou[name]:.1%}")

viz.show(
    {name: viz.points(chair, labels=parts[shown], size=2.8) for name, parts in labelled.items()},
    "Parts, true and predicted",
    height=340,
    **FRONT,
)

# %% tags=["outcome"]
if claims_apply:
    assert min(iou.values()) > 0.9
    assert max(iou.values()) - min(iou.values()) < 0.03

# %% [markdown]
r"""
All three score in the low nineties, within about two points of each other. A new seed changes a
score by as much, and can change the order. So this experiment shows no sure gain from rebuilding
the graph, and none from the transform. The paper's own gain is small too: on ModelNet40 its
baseline, with a fixed graph, scores 91.7% and the full network 92.9%. A percentage point is worth having, but
it takes long runs to measure one.

What did the transform learn? Below is one chair at two headings, and what the network makes of
each. The singular values of $A$ are the factors by which it stretches three perpendicular
directions, so a rotation has three ones.
"""

# %%
aligner = encoders["dynamic, with transform"]


def matrices_for(clouds):
    return aligner.transform(aligner.transform_edges(clouds, nearest(clouds, aligner.k)))


matrices = matrices_for(test_chairs.points)
stretches = torch.linalg.svdvals(matrices).median(dim=0).values
along = matrices.norm(dim=2).median(dim=0).values  # row i of A is what becomes of axis i
print("Median singular values:", *(f"{value:.1f}" for value in stretches))
print("Median stretch of x, y and z:", *(f"{value:.1f}" for value in along))

pair = torch.stack([chair, chair[:, [1, 0, 2]] * torch.tensor([-1, 1, 1])])  # a quarter turn
after = pair @ matrices_for(pair)
after = after / after.norm(dim=2).max()
captions = ["a chair", "turned 90°", "the first, times A", "the second, times A"]
viz.show(
    {
        caption: viz.points(cloud, labels=chair_parts, size=2.5)
        for caption, cloud in zip(captions, [*pair, *after], strict=True)
    },
    height=340,
    **FRONT,
)

# %% tags=["outcome"]
if claims_apply:
    assert stretches[0] > 1.3 * stretches[2]
    assert along[2] > along[:2].max()

# %% [markdown]
r"""
It is no rotation, and it has not turned the two chairs to face one way. It stretches height
relative to width, which makes neighbourhoods flatter and suits parts that lie one above another.
As in lesson 4, a T-Net learns whatever lowers the loss, and that need not be an alignment.

## 5. From geometry to meaning

The scores say little about what goes on inside, so let us look. We cannot draw a space of 32
features, but we can choose one point, and paint every other by its distance from that one.

### Exercise 5: distance from a chosen point

Return the Euclidean distance of each row of `features` from the row numbered `row`, divided by the
largest of them, so that layers of different scales can share one colour bar. For the rows $(3, 4)$,
$(0, 0)$ and $(0, 10)$ and `row=1`, that is $(0.5, 0, 1)$. The rows are never all equal.
"""


# %% tags=["exercise:distance_from"]
def distance_from(features, row):
    """(N, C) -> (N,)"""
    ### BEGIN SOLUTION
    distances = (features - features[row]).norm(dim=1)
    return distances / distances.max()
    ### END SOLUTION


# %% tags=["check:distance_from"]
check("distance_from")

# %% [markdown]
r"""
The explorer shows the segmenter with the dynamic graph, layer by layer. The chosen point is red,
and dark points are close to it. It starts at a foot, and the slider moves it up the chair.
**Predict** where the dark points will be in the last layer.
"""

# %%
distances_of, encoder = use("distance_from"), encoders["dynamic graph"]
SPACES = ["in space", "after layer 1", "after layer 2", "after layer 3"]


def spaces_of(clouds):
    """The coordinates, and each layer's features."""
    return dict(zip(SPACES, [clouds, *encoder(clouds)[1]], strict=True))


spaces = {name: x[0] for name, x in spaces_of(chair[None]).items()}
spread = ops.farthest_point_sample(chair[None], 16)[0]
choices = spread[chair[spread, 2].argsort()].tolist()  # from the floor upwards


def seen_from(point):
    row, style = choices[point], {"name": "distance", "limits": (0, 1), "size": 3.2}
    cells = {
        name: [
            viz.points(chair, distances_of(x, row), **style),
            viz.points(chair[row, None], "red", size=7),
        ]
        for name, x in spaces.items()
    }
    title = f"From a point on the {shapes.parts[chair_parts[row]]}"
    return viz.scene(cells, title, columns=2, height=600, **FRONT)


viz.explore(seen_from, point=range(len(choices)))

# %% [markdown]
r"""
In space the dark region is a ball, which takes in whatever happens to be near. Layer by layer it
changes shape to follow the part. Seen from a foot, the seat just above recedes, and the *other* feet
tend to darken, though they are far off in space. Nobody told the network to arrange its features
so. It has to give these points one label, and the easy way is to give them similar features.

One chair can mislead, so we put a number on it: how often does an edge join two points of the same
part? If the rows of our line belong to the parts A, A, B and B, then of its four edges that are not
self-loops, only the one between rows 2 and 1 crosses a border. The agreement is $3/4$.

### Exercise 6: edges that stay within a part

Return the share of one cloud's edges whose two ends have the same part. Column 0 of `neighbours`
holds the self-loops: leave it out.
"""


# %% tags=["exercise:part_agreement"]
def part_agreement(neighbours, parts):
    """(N, k) and (N,) integers -> one number from 0 to 1"""
    ### BEGIN SOLUTION
    return (parts[neighbours[:, 1:]] == parts[:, None]).float().mean()
    ### END SOLUTION


# %% tags=["check:part_agreement"]
check("part_agreement")

# %% [markdown]
r"""
We also measure how long the edges are *in space*. **Predict:** can edges grow longer and yet cross
fewer borders?
"""

# %%
agreement_of, clouds = use("part_agreement"), test_chairs.points
graphs = {name: ops.knn(x, x, encoder.k)[1] for name, x in spaces_of(clouds).items()}
agreement = {
    name: sum(map(float, map(agreement_of, graph, test_chairs.parts))) / len(clouds)
    for name, graph in graphs.items()
}
length = {
    name: float(torch.cdist(clouds[:, :, None], ops.gather(clouds, graph[..., 1:])).mean())
    for name, graph in graphs.items()
}
viz.table(
    {
        name: {"edges within a part": f"{agreement[name]:.1%}", "mean length": length[name]}
        for name in SPACES
    },
    corner="graph built",
)
viz.show({name: edges_of(g[shown, :, :4]) for name, g in graphs.items()}, height=340, **FRONT)

# %% tags=["outcome"]
if claims_apply:
    assert list(length.values()) == sorted(length.values())
    assert agreement["after layer 3"] > agreement["in space"] + 0.01

# %% [markdown]
r"""
They can. In feature space the edges grow longer with each layer, and yet more of them stay within
a part. The picture draws each point's three nearest: most edges are still short, since the features
include position, but more and more run level, across the gaps between points at the same height.
(The last graph is the one that a fourth layer would use.)

### How far does a point see?

A point's **receptive field** is the set of input points whose messages can reach it. On a fixed
graph it grows by one ring of neighbours a layer. In two layers, row 3 of our line hears from rows
3 and 2, which had heard from 3, 2 and 1. When each layer has its own graph, the order matters.

### Exercise 7: the receptive field

`graphs[0]` is the graph of the first layer and `graphs[-1]` that of the last; all have self-loops.
Return the rows of the input that reach point `row` of the last layer's output, each once, in any
order.
"""


# %% tags=["exercise:receptive_field"]
def receptive_field(graphs, row):
    """(layers, N, k) integers -> a flat tensor of integers"""
    ### BEGIN SOLUTION
    rows = graphs[-1][row]
    for graph in reversed(graphs[:-1]):
        rows = graph[rows].unique()
    return rows
    ### END SOLUTION


# %% tags=["check:receptive_field"]
check("receptive_field")

# %% [markdown]
r"""
We follow the messages back through three layers, on the graph in space and on the rebuilt ones.
**Predict** how much farther the dynamic graph sees.
"""

# %%
field_of = use("receptive_field")
routes = {
    "fixed graph": torch.stack([graphs["in space"]] * 3, dim=1),
    "dynamic graph": torch.stack([graphs[name] for name in SPACES[:3]], dim=1),
}
reach, cells = {}, {}
for graph_type, route in routes.items():
    farthest = [
        torch.cdist(cloud[row, None], cloud[field_of(layered, row)]).max()
        for cloud, layered in zip(clouds, route, strict=True)
        for row in range(16)
    ]
    reach[graph_type] = distance = float(torch.stack(farthest).mean())
    print(f"{graph_type}: the farthest point that is heard lies {distance:.2f} away, on average")
    heard = field_of(route[shown], choices[0])
    cells[f"{graph_type}: {len(heard)} points"] = [
        viz.points(chair[~torch.isin(torch.arange(len(chair)), heard)], "grey", size=2),
        viz.points(chair[heard], "blue", size=3.5),
        viz.points(chair[choices[0], None], "red", size=7),
    ]
viz.show(cells, "What reaches a foot in three layers", height=400, **FRONT)

# %% tags=["outcome"]
if claims_apply:
    assert 1.05 < reach["dynamic graph"] / reach["fixed graph"] < 1.5

# %% [markdown]
r"""
On a chair that is up to 2 units across, three fixed layers reach about 0.4. The dynamic graph
reaches farther, though on average only by a fifth or so. It *can* cross the whole cloud in one
step, but with ten neighbours among hundreds of points it seldom does. PointNet++ and KPConv widen
their view by thinning the cloud; our segmenter leans on the summary instead.

### Question 2

You are to label a scanned street of a million points. How many distances does your `knn_graph`
compute there? Give one more reason why rebuilding the graph in feature space is harder there than on
a chair, or less useful. Then propose a design that keeps EdgeConv and avoids both, and say how a
point still learns of its wider surroundings.
"""

# %% [markdown] tags=["written:a_million_points"]
r"""
Grids and k-d trees find neighbours quickly in three dimensions, but hardly help in 64, so each layer
compares nearly all pairs: $10^{12}$ distances. The network also never thins the cloud, so every
layer holds features for a million points. And a point of the road has thousands of look-alikes; its
$k$ nearest in feature space tell it nothing new, while the kerb beside it may go unheard. One could
keep the graph in space, thin the cloud on a grid between layers so that the receptive field grows,
and interpolate back; or cut the street into blocks of a few thousand points.

**Rubric.** 1 point: about $10^{12}$ distances, and a second reason. 1 point: a design that removes
that cost, and says how a point still gets its context.
"""

# %% [markdown]
r"""
## 6. Four networks, side by side

We have now met four ways to read a cloud. They differ chiefly in three choices.

| | A point listens to | Messages are combined by | The cloud is thinned |
|---|---|---|---|
| PointNet | nobody | one maximum, at the end | never |
| PointNet++ | a ball in space | an MLP and a maximum | by farthest points |
| KPConv | a ball in space | kernel points and a sum | on a grid |
| DGCNN | the $k$ nearest in features | an MLP and a maximum | never, as published |

The DGCNN paper compares networks by size, time and accuracy, and so shall we. The other three get what
our DGCNN got: the same clouds of 1,024 points, augmentation, head and schedule. PointNet goes
without T-Nets, which did not help it in lesson 4. Size is four bytes a weight. Time is the best of
several forward passes, for each cloud of a batch, neighbour search included. `@cached` stores
each measurement; remove that line to measure again on every run.

**Predict** whether the largest network will be the slowest.
"""

# %%
VANILLA = {"input_transform": False, "feature_transform": False}
LEVELS = ((128, [(0.2, 16, (32, 32))]), (32, [(0.45, 16, (64, 64))]))
GRIDS = {"cell": 0.1, "widths": (32, 64, 128), "blocks": (0, 0, 1), "k": 20, "positions": "xyz"}
trained = {
    "PointNet": classifier(models.PointNetClassifier, local=(32,), embed=(64, 256), **VANILLA),
    "PointNet++": classifier(models.PointNet2Classifier, levels=LEVELS, embed=(128, 256)),
    "KPConv": classifier(models.KPConvClassifier, **GRIDS),
    "DGCNN": dgcnn,
}
accuracy = {name: training.evaluate(task, test)["accuracy"] for name, task in trained.items()}

# %%
batch = test.points[: by_scale(SCALE, 1, 8, 32)].to(device)


def megabytes(model):
    return 4 * sum(weight.numel() for weight in model.parameters()) / 1e6


@cached
def measure_costs(model):
    model = copy.deepcopy(model).to(device).eval()
    with torch.no_grad():  # fetching the result makes a GPU finish its work before the clock stops
        seconds = timeit.repeat(
            lambda: model(batch).cpu(), number=1, repeat=by_scale(SCALE, 2, 5, 9)
        )
    return {"size, MB": f"{megabytes(model):.2f}", "ms": f"{1e3 * min(seconds) / len(batch):.1f}"}


viz.table(
    {
        name: measure_costs(task.model) | {"test accuracy": f"{accuracy[name]:.1%}"}
        for name, task in trained.items()
    },
    corner="trained here",
)

# %% tags=["outcome"]
if claims_apply:
    assert accuracy["DGCNN"] > accuracy["PointNet"] + 0.03
    assert 0.75 < accuracy["PointNet"] < 0.85
    assert all(score > 0.95 for name, score in accuracy.items() if name != "PointNet")

# %% [markdown]
r"""
The great divide is between PointNet, at about 80%, and the three networks that look at neighbours,
all above 95%. Among those three, a point or two says more about our choice of widths than about
the methods. All four are of much the same size, yet their times differ several-fold. A weight costs
memory once, but time at every point or edge that uses it, and a neighbour search has no weights.

Size and time need no training, so we can measure those at the published widths too. Beside them
stands the DGCNN paper's table: ModelNet40, 1,024 points, overall accuracy,
and times on a GPU. KPConv is not in it; that accuracy is from its own paper, with more points.
"""

# %%
torch.manual_seed(SEED)
published = {  # our network, and the paper's size, time and accuracy
    "PointNet, vanilla": (models.PointNetClassifier(40, **VANILLA), 9.4, 6.8, 87.1),
    "PointNet": (models.PointNetClassifier(40), 40, 16.6, 89.2),
    "PointNet++": (models.PointNet2Classifier(40), 12, 163.2, 90.7),
    "KPConv": (models.KPConvClassifier(40), "", "", 92.9),
    "PCNN": (None, 94, 117.0, 92.3),
    "DGCNN, baseline": (None, 11, 19.7, 91.7),
    "DGCNN": (models.DGCNNClassifier(40), 21, 27.2, 92.9),
}
viz.table(
    {
        name: (measure_costs(model) if model is not None else {})
        | {"paper: MB": str(size), "paper: ms": str(ms), "ModelNet40": f"{score}%"}
        for name, (model, size, ms, score) in published.items()
    },
    corner="published widths",
)

# %% tags=["outcome"]
sizes = {name: megabytes(row[0]) for name, row in published.items() if row[0] is not None}
assert 1.8 < sizes["PointNet"] / sizes["DGCNN"] < 2.2
assert all(2 < published[name][1] / sizes[name] < 3 for name in sizes if name != "KPConv")

# %% [markdown]
r"""
Size is again a poor guide to time: PointNet has twice the weights of DGCNN, mostly in fully
connected layers that run once a cloud, and is much the faster. And read such tables with care.
The paper's sizes are two to three times ours for networks of the same name; a saved file that also
held Adam's two running averages for each weight would be three times as large. Its PointNet++ is
six times slower than its DGCNN, which you will probably not find with our single-scale one. A time
measures a program and a processor as much as a method.

### How much is recipe, and how much architecture

A table of accuracies credits each figure to a network. But every row also had a **recipe**: an
optimiser, a learning rate, an augmentation, a loss and a budget. To tell the two apart we need an
**ablation**, which changes one thing at a time and holds the rest still.

Here is one that we ran on ModelNet40, with a small PointNet without T-Nets and a small DGCNN. We
began with a customary recipe: AdamW at a rate of 0.001, and each training cloud turned by a random
angle about $z$. Then we made four changes, each on top of the last:

1. Stop turning the clouds.
2. Raise the learning rate to 0.008.
3. Smooth the labels: the target spreads a fifth of its weight evenly over all classes.
4. Replace AdamW by Muon, which makes all singular values of a weight matrix's step about equal, so
   that no few directions dominate it.

Each run had three epochs, half a minute or less on one core. It was scored on 1,969 shapes held
back from the training split, because a test split that guides choices is no longer a test.

**Predict** which wins: DGCNN with the customary recipe, or PointNet with all four changes.
"""

# %%
RECIPE_STEPS = ["customary", "no turning", "higher rate", "label smoothing", "Muon"]
ablation = {  # measured by benchmarks/ablation.py: the mean of two seeds
    "PointNet": dict(zip(RECIPE_STEPS, [0.684, 0.768, 0.812, 0.811, 0.845], strict=True)),
    "DGCNN": {"customary": 0.769, "Muon": 0.884},
}
viz.bars(
    ablation,
    "Each change is added to those on its left",
    y="validation accuracy",
    percent=True,
)

# %% [markdown]
r"""
PointNet wins, by more than seven points. The recipe is worth 16 points to it and 11 to DGCNN.
The architecture is worth 8 under the customary recipe, and 4 under the better one, where DGCNN
also takes nearly twice the time. So the question has no single answer: what an architecture is worth
depends on how it is trained.

Half of PointNet's gain comes from *removing* an augmentation. These shapes do not face every way
equally often, so turning them sets a harder task than the one that is scored. On shapes that may
face any way, you must turn. Label smoothing made no difference that we can detect. Two seeds differed
by up to 1.6 points, and an accuracy of 80% on 1,969 shapes has a standard error of 0.9, so ignore
any gap under two points.

Three epochs flatter whatever learns fast, so expect smaller gaps from long runs, but not none.
Qian et al. (2022, *PointNeXt*) retrained PointNet++ with a newer recipe and the same architecture,
and its accuracy on ScanObjectNN rose from 77.9% to 86.1%, past its successors. When a new
network beats an old one by a point, ask whether the old one was given the new recipe.

To repeat the ablation, in about five minutes, run `python benchmarks/ablation.py FOLDER` on your
copy of ModelNet40; `--epochs` and `--seeds` make it longer. `course3d train quick` trains this DGCNN
with all four changes.

### The rest of the field

The paper's table of accuracies names five more methods. Each is another answer to the question
of these four lessons: how do you convolve what has no grid?

| Method | Idea | ModelNet40 |
|---|---|---|
| **VRN**, Voxception-ResNet | Make a grid after all, and run a very deep 3D CNN with Inception-style and residual blocks on the voxels. | 89.0% from one view, 91.3% from several |
| **ECC**, edge-conditioned convolution | A small network turns each edge's label, such as its offset, into the weight matrix for that neighbour. | 87.4% |
| **Kd-Net** | Halve the cloud again and again in a k-d tree, then merge features from the leaves to the root, with weights for each level and splitting axis. | 90.6% |
| **PointCNN** | Predict from a patch a $k \times k$ matrix that weights and reorders its points, then apply an ordinary convolution. | 92.2% |
| **PCNN** | Extend the points' features to a function on all of space, convolve that, and read the result off at the points. | 92.3% |

It lists VRN's figures under mean class accuracy; the others are overall. Its remaining
rows, 3D ShapeNets (84.7%), VoxNet (85.9%) and Subvolume (89.2%), work on voxels, as in lesson 3.

## 7. Taking stock

**What to remember.** EdgeConv is a small PointNet on each point's edges. Give it the point, to say
where, and the difference, to say what shape. A graph can be built from any features, and one built
from trained features joins points that play the same role.

**Its limits.** The search among features takes time in proportion to $N^2$, in every layer. The $k$
nearest points cover a smaller patch in a denser cloud, so a change of sensor changes every edge.
The term $x_i$ gives up invariance to shifts, and nothing provides invariance to rotation. And in our
experiments the graph that names the method mattered far less than the edge function. For part
segmentation the paper reports a mean IoU of 85.2% on ShapeNetPart, against PointNet's 83.7%. Our
chairs, in the low nineties, are another and an easier task.

To go further, `course3d train dgcnn --data FOLDER --minutes 10 --out runs/dgcnn` trains this
network from a terminal. Lesson 13 takes up graphs that come with the data, such as a mesh's edges.

**Papers**

- Wang, Sun, Liu, Sarma, Bronstein and Solomon. *Dynamic Graph CNN for Learning on Point Clouds.*
  ACM Transactions on Graphics, 2019.
- Brock, Lim, Ritchie and Weston. *Generative and Discriminative Voxel Modeling with Convolutional
  Neural Networks.* 2016.
- Simonovsky and Komodakis. *Dynamic Edge-Conditioned Filters in Convolutional Neural Networks on
  Graphs.* CVPR 2017.
- Klokov and Lempitsky. *Escape from Cells: Deep Kd-Networks for the Recognition of 3D Point Cloud
  Models.* ICCV 2017.
- Li, Bu, Sun, Wu, Di and Chen. *PointCNN: Convolution on X-Transformed Points.* NeurIPS 2018.
- Atzmon, Maron and Lipman. *Point Convolutional Neural Networks by Extension Operators.* ACM
  Transactions on Graphics, 2018.
- Qian, Li, Peng, Mai, Hammoud, Elhoseiny and Ghanem. *PointNeXt: Revisiting PointNet++ with Improved
  Training and Scaling Strategies.* NeurIPS 2022.
"""

# %%
progress()
