# %% [markdown]
r"""
# 13. Graphs and meshes

**How can a network recognise a knee in a pose that it has never seen?**

A chair keeps its shape. A person does not: when you sit down, every coordinate of your body
changes, and so do most distances between its points. Yet your skin is much the same. An ant that
lived on it, and measured only the ground under its feet, would hardly notice. This lesson builds
networks that see what the ant sees.

By the end you will be able to

- derive graph convolution from $AHW$, and say what self-loops and normalisation are for;
- explain over-smoothing, and measure it;
- compute distances along a surface, and turn them into features that survive bending;
- write a convolution for curved surfaces, and train a geodesic CNN.

**Time:** about 90 minutes, of which the computer needs two. **You need:** lessons 4 and 7.
The figures are built in, whatever `DATA` says, since none of the course's public sets has labelled
meshes that bend. Numbers in the text are for laptop scale, and yours may differ by a few points.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "poses"
DEVICE = "auto"
SEED = 0

# %%
import math
from functools import partial

import numpy as np
import torch
from torch import nn

from course_lib import data, layers, models, training, viz
from course_lib.data import poses
from course_lib.data.figures import PARTS, make_figure
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry import Mesh, geodesics, rotation
from course_lib.layers.geodesic_conv import patch_weights
from course_lib.notebook import cached
from course_lib.scales import by_scale
from course_lib.training.vertex_labelling import VertexLabelling

begin("13_graphs_and_meshes")
device = training.pick_device(DEVICE)

# %% [markdown]
r"""
## 1. Where coordinates fail

Our data are rubber figures, and the task is to give each vertex one of eight body parts. Every
figure has its own proportions and its own mesh, with 768 vertices in random order, so a vertex's
number says nothing. In the training set each joint is bent by at most a quarter of its range. In
the test set each is bent by 60% or more. All the figures face the same way.
"""

# %%
dataset = poses.load_poses(SCALE, SEED)
train, familiar = dataset.train.split(0.15)  # familiar poses, but bodies that are not trained on
test = dataset.test
print(f"{len(train)} figures to train on, {len(familiar)} in familiar poses, {len(test)} in new")


def mesh_of(samples, row):
    return Mesh(samples.points[row].double().numpy(), samples.faces[row].numpy())


def painted(mesh, labels):
    """Each face takes the commonest label of its three corners."""
    return viz.mesh(mesh, labels=torch.as_tensor(labels)[mesh.faces].mode().values, names=PARTS)


gallery = {
    f"{name} {row + 1}": painted(mesh_of(samples, row), samples.parts[row])
    for name, samples in (("training", train), ("test", test))
    for row in range(3)
}
viz.show(gallery, columns=3, view=(40, 15), height=540)

# %% [markdown]
r"""
We begin with what we know: an MLP that labels each vertex from its own $(x, y, z)$, and PointNet,
which adds a summary of the whole shape. Both get the usual stretching and mirroring in training.
**Predict** which of the two will do better in the new poses.
"""


# %%
def run_trial(name, build_model, inputs, epochs):
    """Train a new model on the tensors named in `inputs`. Return `{name: (task, accuracies)}`."""
    torch.manual_seed(SEED)
    augment = data.Augmentation() if "points" in inputs else None
    task = VertexLabelling(build_model(), inputs, augment)
    epochs = by_scale(SCALE, 1, epochs, epochs)
    schedule = training.Schedule(epochs=epochs, batch_size=2, learning_rate=0.01, seed=SEED)
    training.fit(task, train, schedule, device=device, progress_bar=False)
    old, new = (training.evaluate(task, s, 2)["accuracy"] for s in (familiar, test))
    print(f"{name}: {old:.0%} in familiar poses, {new:.0%} in new ones")
    return {name: (task, {"familiar poses": old, "new poses": new})}


small = {"local": (32, 32), "embed": (64, 128), "head": (64, 32)}
build_pointnet = partial(
    models.PointNetSegmenter, 8, **small, input_transform=False, feature_transform=False
)
xyz_trials = run_trial("MLP on xyz", partial(layers.Head, 3, 32, 32, 8), ["points"], epochs=4)
xyz_trials |= run_trial("PointNet", build_pointnet, ["points"], epochs=6)

# %% [markdown]
r"""
Both do well in familiar poses and badly in new ones. They have learned that a hand is whatever lies
far out to the side, which was true of every figure that they saw. PointNet falls further, although
it knows more: its summary of a crouching figure is unlike any that it has met, and that summary is
fed to every vertex.

We could train on more poses, but with ten joints there are a great many. The alternative is the one
that PointNet took for order: build a network that *cannot see* what should not matter. For that we
need the part of the mesh that we have ignored so far, its edges.

## 2. Graph convolution

A **graph** is a set of $V$ nodes, with edges between some pairs. Atoms and bonds form one. So do
papers and their citations, the words of a sentence, the tracks in a particle detector, the calls in
a program, and a mesh's vertices and edges. DGCNN had to invent its graph from nearest neighbours. A
mesh brings its own, and keeps it when it bends: a hand that comes near the head does not become its
neighbour.

We write the graph as its **adjacency matrix** $A$, with $A_{ij} = 1$ if an edge joins $i$ and $j$
and 0 otherwise. Our example for working by hand is a square made of the two faces $(0, 1, 2)$ and
$(0, 2, 3)$.
"""

# %%
corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
outline = viz.curve(*corners[[0, 1, 2, 3, 0, 2]].T, color="grey")
nodes = [
    viz.dots([x], [y], f"vertex {i}: h = {i + 1}", size=22) for i, (x, y) in enumerate(corners)
]
viz.chart([outline, *nodes], "Four vertices, five edges, one feature h", equal=True, height=280)

# %% [markdown]
r"""
Put the features in a matrix $H$, one row a vertex. Row $i$ of the product $AH$ is then the sum of
the features of $i$'s neighbours:

$$AH = \begin{pmatrix} 0&1&1&1 \\ 1&0&1&0 \\ 1&1&0&1 \\ 1&0&1&0 \end{pmatrix}
\begin{pmatrix} 1\\2\\3\\4 \end{pmatrix} = \begin{pmatrix} 9\\4\\7\\4 \end{pmatrix}.$$

### Exercise 1: the adjacency matrix

Each row of `faces` holds the numbers of a triangle's three vertices, and the mesh has `count`
vertices. Return $A$ as floats. It is symmetric, holds only 0 and 1, and has 0 on its diagonal.
"""


# %% tags=["exercise:adjacency"]
def adjacency(faces, count):
    """(F, 3) integers -> (count, count)"""
    ### BEGIN SOLUTION
    A = torch.zeros(count, count)
    following = faces.roll(-1, dims=1)
    A[faces, following] = 1
    A[following, faces] = 1
    return A
    ### END SOLUTION


# %% tags=["check:adjacency"]
check("adjacency")

# %% [markdown]
r"""
Add a learned matrix $W$ to mix the features, and an activation $\sigma$, and we have a layer:

$$H' = \sigma(AHW).$$

Like a convolution, it is local and uses the same weights everywhere. Renumbering the vertices only
reorders its rows. But it has two faults.

**A vertex forgets itself.** Vertices 1 and 3 had the features 2 and 4, and both came out as 4,
because they have the same neighbours. The cure is a **self-loop** at every vertex: use
$\hat A = A + I$, which gives $(10, 6, 10, 8)$.

**The numbers grow.** Each layer multiplies them by about the number of neighbours, the **degree**.
Dividing each row by its degree would give a mean. Kipf and Welling (2017) share that division
between the two ends of each edge, which keeps the matrix symmetric:

$$S = D^{-1/2} \hat A\, D^{-1/2}, \qquad S_{ij} = \frac{\hat A_{ij}}{\sqrt{D_{ii}\, D_{jj}}}.$$

Here $D$ is the diagonal matrix of the degrees $D_{ii} = \sum_j \hat A_{ij}$, which *include the
self-loop*. For the square they are $(4, 3, 4, 3)$, so $S_{00} = 1/4$ and
$S_{01} = 1/\sqrt{12} \approx 0.29$.

### Exercise 2: self-loops and normalisation

Turn $A$ into $S$.
"""


# %% tags=["exercise:normalise"]
def normalise(A):
    """(V, V) -> (V, V)"""
    ### BEGIN SOLUTION
    looped = A + torch.eye(len(A))
    scale = looped.sum(dim=1).rsqrt()
    return scale[:, None] * looped * scale[None, :]
    ### END SOLUTION


# %% tags=["check:normalise"]
check("normalise")

# %% [markdown]
r"""
### Exercise 3: graph convolution

Write the finished layer, $H' = \sigma(SHW)$, with a ReLU for $\sigma$. A stack of these is a
**graph convolutional network** (GCN).
"""


# %% tags=["exercise:graph_conv"]
def graph_conv(H, S, W):
    """H (V, C), S (V, V) and W (C, C') -> (V, C')"""
    ### BEGIN SOLUTION
    return (S @ H @ W).relu()
    ### END SOLUTION


# %% tags=["check:graph_conv"]
check("graph_conv")

# %% [markdown]
r"""
A vertex of a closed triangle mesh has about six neighbours on average. We give each vertex of one
figure the feature 1 and apply your layer ten times, with $W = 1$. **Predict** the size of the
result with $A$, with $A + I$ and with $S$.
"""

# %%
load_figure = cached(make_figure)
figure = load_figure(SEED)
faces, truth, count = torch.tensor(figure.faces), torch.tensor(figure.labels), len(figure.vertices)
A = use("adjacency")(faces, count).float()
S, layer = use("normalise")(A), use("graph_conv")

growth = {}
for name, matrix in (("A", A), ("A + I", A + torch.eye(count)), ("S", S)):
    H = torch.ones(count, 1)
    for _ in range(10):
        H = layer(H, matrix, torch.eye(1))
    growth[name] = H.mean().item()
    print(f"{name}: the mean feature after ten layers is {growth[name]:,.1f}")

torch.manual_seed(SEED)
fast, H = layers.GraphConv(5, 7), torch.randn(count, 5)
theirs = fast(H, layers.mesh_graph(faces[None], count)).relu()
same_layer = torch.allclose(layer(H, S, fast.mix.weight.T), theirs, atol=1e-5)
print(f"{(S > 0).float().mean():.1%} of S is not zero. Same result as the library's:", same_layer)

# %% [markdown]
r"""
About $6^{10}$, about $7^{10}$, and 1. The last line shows that $S$ is nearly all zeros, so the
library's `GraphConv` keeps only a list of the edges. Its cost grows with their number, not with
$V^2$.

## 3. Over-smoothing

One layer lets a vertex hear its neighbours, and $n$ layers let it hear everything within $n$ edges.
From a hand to a foot is some thirty edges. Why not stack a hundred layers?

Set $W = I$ to see what $S$ does alone. We take the figure's true labels, replace 60% of them by
random ones, and encode each as a row with a single 1. After $n$ layers, each vertex answers with
its largest feature. **Predict** which $n$ gives the best accuracy: nearer 5, 50 or 500?
"""


# %%
@cached
def smooth_labels(labels):
    """Return the labels after 0, 1, 2, 4, ..., 4096 layers."""
    H, answers = nn.functional.one_hot(labels, 8).float(), {0: labels}
    for n in range(1, 4097):
        H = layer(H, S, torch.eye(8))
        if math.log2(n).is_integer():
            answers[n] = H.argmax(dim=1)
    return answers


torch.manual_seed(SEED)
noisy = torch.where(torch.rand(count) < 0.6, torch.randint(8, (count,)), truth)
answers = smooth_labels(noisy)
right = {n: (answer == truth).float().mean().item() for n, answer in answers.items()}
print(", ".join(f"{n} layers: {right[n]:.0%}" for n in (0, 1, 8, 64, 512, 4096)))

steps = list(right)[1:]
smoothed = viz.curve(steps, [right[n] for n in steps], "after n layers", marks=True)
before = viz.curve([1, 4096], [right[0]] * 2, "the noisy labels", "grey", dash="dash")
viz.chart(
    [smoothed, before], "Smoothing noisy labels", x="layers", y="accuracy", log="x", percent=True
)


# %%
def after_smoothing(n=8):
    both = {"truth": painted(figure, truth), f"after {n} layers": painted(figure, answers[n])}
    return viz.scene(both, f"{right[n]:.0%} of the vertices are right", view=(35, 15), height=380)


viz.explore(after_smoothing, n=[0, 1, 2, 8, 32, 128, 512, 4096])

# %% [markdown]
r"""
A few layers repair most of the damage, because neighbours usually share a label and errors are
outvoted. Then the same averaging starts to erase the parts themselves, until one label covers the
whole figure. This is **over-smoothing**.

The eigenvalues of $S$ explain it. An eigenvector is a pattern on the vertices that $S$ only scales,
by its eigenvalue $\lambda$, and any feature is a sum of such components. On a connected graph the
largest is exactly 1, with the eigenvector $\sqrt{D_{ii}}$, and all the others are smaller in size.
In $S^n H$ each component is multiplied by its $\lambda^n$, so only the first survives. Every row
tends to the same vector, times $\sqrt{D_{ii}}$: all that a vertex remembers is its degree.
"""

# %%
eigenvalues = torch.linalg.eigvalsh(S.double()).flip(0)
for rank in (1, 2, 10, 100):
    value = eigenvalues[rank - 1].item()
    print(f"eigenvalue {rank}: {value:.4f}, which after 32 layers leaves {value**32:.1%}")

# %% [markdown]
r"""
Fine patterns have small eigenvalues, and die first. A mesh smooths slowly, since its edges join
only near neighbours. In a citation graph any two papers are a few edges apart, which is one reason
why the published GCN has just two layers.

### Question 1

A $3 \times 3$ image convolution can detect an edge that runs from north to south, and image
networks are often a hundred layers deep. Explain why a layer $\sigma(SHW)$ cannot tell which way a
pattern runs, and why stacking it tends to blur, where stacking image convolutions need not.
"""

# %% [markdown] tags=["written:why_it_blurs"]
r"""
An image convolution has its own matrix for each of nine positions, so it can subtract the west from
the east. A graph's neighbours have no positions: all pass through the same $W$ and are added with
fixed weights that depend only on degrees, so exchanging the features of two neighbours of equal
degree changes nothing. Those fixed weights are also all positive. Every layer therefore takes a
local average, which shrinks each component by its eigenvalue, and $W$ cannot undo that, as it mixes
features and not vertices. An image filter can learn differences, or the identity.

**Rubric.** 1 point: one shared matrix and an unordered sum, against a matrix for each position.
1 point: the spatial weights are fixed and positive, so each layer averages.
"""

# %% [markdown]
r"""
## 4. Distance along the surface

The graph survives bending, but what shall we put in $H$? Coordinates would let the pose back in. We
want **intrinsic** quantities, those that can be measured without leaving the surface. The basic one
is the **geodesic distance**, the length of the shortest path on the surface between two points.
Roll up a sheet of paper: its ends come close in space, but on the paper they are as far apart as
ever. A change of shape that keeps all geodesic distances is an **isometry**.

On a mesh we can approximate the path by a walk along edges. Let $L_{ij}$ be the length of the edge
from $i$ to $j$, with $\infty$ where there is none and 0 on the diagonal. Start with $d = 0$ at the
source and $\infty$ elsewhere, and let every vertex look for a better way in:

$$d_j \leftarrow \min_i\, (d_i + L_{ij}).$$

This is a graph layer too, with min in place of the sum and plus in place of the product. Give our
square the sides $L_{01} = L_{12} = L_{23} = 1$ and $L_{03} = 4$, and make the diagonal edge a
detour of length 5. From vertex 0, the rounds give $(0, 1, 5, 4)$, $(0, 1, 2, 4)$ and
$(0, 1, 2, 3)$, and then nothing changes.

### Exercise 4: shortest walks

`lengths` is $L$. Repeat the update until nothing changes, and return $d$. A vertex that cannot be
reached keeps its $\infty$.
"""


# %% tags=["exercise:shortest_walks"]
def shortest_walks(lengths, source):
    """(V, V) and a vertex's number -> (V,)"""
    ### BEGIN SOLUTION
    d = lengths[source]
    while True:
        better = (d[:, None] + lengths).amin(dim=0)
        if torch.equal(better, d):
            return better
        d = better
    ### END SOLUTION


# %% tags=["check:shortest_walks"]
check("shortest_walks")

# %% [markdown]
r"""
The explorer bends one figure, and colours it by the distance from the tip of its left hand,
measured straight through space and along the skin. **Predict** whether the geodesic distances will
stay *exactly* the same.
"""

# %%
walk = use("shortest_walks")
fingertip = int(figure.vertices[:, 1].argmax())
bends = {bend: load_figure(SEED, bend) for bend in (0.0, 0.25, 0.5, 0.75, 1.0)}


@cached
def measure_distances(mesh):
    euclidean = torch.cdist(*[torch.tensor(mesh.vertices)] * 2).float()
    lengths = euclidean.where(A > 0, math.inf).fill_diagonal_(0)
    return {"Euclidean": euclidean[fingertip].clone(), "geodesic": walk(lengths, fingertip)}


distances = {bend: measure_distances(mesh) for bend, mesh in bends.items()}

change = {}
for kind, at_rest in distances[0].items():
    change[kind] = ((distances[1][kind] - at_rest).abs().sum() / at_rest.sum()).item()
    print(f"Bending changes the {kind} distances by {change[kind]:.0%} on average.")


def from_the_fingertip(bend=1.0):
    mesh, style = bends[bend], {"name": "metres", "limits": (0, 2.2)}
    source = viz.points(mesh.vertices[[fingertip]], "black", size=6)
    both = {kind: [viz.mesh(mesh, d, **style), source] for kind, d in distances[bend].items()}
    return viz.scene(both, view=(40, 15), height=400)


viz.explore(from_the_fingertip, bend=list(bends))

# %% [markdown]
r"""
The geodesic colours ride along with the skin, but not exactly. They change a little, since a joint
stretches the skin on its outside and squeezes it on the inside: a pose is only *nearly* an
isometry. Our walks are also a little too long, as they cannot cut across a face. On equilateral
triangles the excess is up to 15%, however fine the mesh.

### An intrinsic feature

Nobody will mark the fingertip on a test figure, so we need a feature that each vertex can measure
for itself. Let the ant tie a rope of length $r$ to a vertex, and survey the **geodesic disc** that
it can reach. On a plane the disc's area is $\pi r^2$. On a dome it is less, and on a saddle more.
On a thin limb it is less as soon as the disc meets itself round the back. So we take

$$g_r(i) = \frac{1}{\pi r^2} \sum_{j:\; d(i, j) \le r} a_j,$$

where $a_j$, the area of vertex $j$, is a third of the area of the faces round it. By hand: from
the pole of a unit sphere, a rope of length $\pi/2$ reaches the equator. The area is $2\pi$, against
$\pi^3/4$ on a plane, so $g = 0.81$.

### Exercise 5: disc areas

Row $i$ of `distances` holds the distances from one source to all the vertices, `areas` holds the
$a_j$, and `radius` is $r$. Return $g_r$ for each source.
"""


# %% tags=["exercise:disc_areas"]
def disc_areas(distances, areas, radius):
    """distances (M, V), areas (V,) and a number -> (M,)"""
    ### BEGIN SOLUTION
    return ((distances <= radius) * areas).sum(dim=1) / (math.pi * radius**2)
    ### END SOLUTION


# %% tags=["check:disc_areas"]
check("disc_areas")

# %%
survey = use("disc_areas")


def draw_disc_areas(mesh):
    table = geodesics.geodesic_distances(mesh, np.arange(count))  # your walks, by a faster method
    g = survey(torch.tensor(table).float(), torch.tensor(geodesics.vertex_areas(mesh)).float(), 0.4)
    return viz.mesh(mesh, g, name="g", limits=(0.3, 1.2))


viz.show(
    {"at rest": draw_disc_areas(bends[0]), "bent": draw_disc_areas(bends[1])},
    "Disc area for a rope of 0.4 m",
    view=(40, 15),
    height=400,
)

# %% [markdown]
r"""
Hands and feet are dead ends, with little ground within reach. There is most at the hips and
shoulders, where several parts meet. The data set holds $g_r - 1$ for six ropes, from 0.15 to 0.4 m,
as its `features`. From now on these six numbers are all that a vertex knows of itself.

We give them to an MLP, and to GCNs of three depths, with BatchNorm between the layers.
**Predict** which depth will do best.
"""

# %%
disc_trials = run_trial("MLP on discs", partial(layers.Head, 6, 32, 32, 8), ["features"], epochs=4)
for depth in (2, 8, 24):
    build_gcn = partial(models.GCN, 8, 6, widths=(32,) * (depth - 1), dropout=0, norm=True)
    disc_trials |= run_trial(f"GCN, {depth} layers", build_gcn, ["features", "faces"], epochs=4)

# %% [markdown]
r"""
Alone, the features are ambiguous: one tube is much like another. A GCN resolves that from context,
since the tube next to a hand must be a forearm. With eight layers it is far ahead of both networks
on coordinates in the new poses. Did you expect 24 layers to collapse? They do not: in familiar
poses they score about the same as eight, and in new ones the order changes from run to run. As the
curve of section 3 showed, 24 rounds of averaging still leave most of a body part standing. On this
mesh the extra depth mainly costs time.

## 5. Polar patches

A GCN can only average its neighbours. To have real filters, as on an image, we must say *where*
each neighbour lies. A curved surface has no global grid, but a small disc round a vertex $p$ can be
given **geodesic polar coordinates**: $\rho$, the geodesic distance from $p$, and
$\theta \in [0, 2\pi)$, the direction in which the shortest path sets out.

The library finds them by unrolling the mesh onto a plane, edge by edge, outwards from $p$. Here are
three such **patches**, with a radius of 0.2 m, coloured by $\theta$.
"""

# %%
spots = {"chest": (0.2, 0, 0.25), "left arm": (0.1, 0.5, 0.37), "right knee": (0.1, -0.25, -0.5)}
centres = [int(np.linalg.norm(figure.vertices - at, axis=1).argmin()) for at in spots.values()]


def draw_patches(mesh):
    patches = geodesics.polar_patches(mesh, poses.PATCH_RADIUS)
    ring = patches.rho[centres] > 0
    members, degrees = patches.neighbours[centres][ring], np.degrees(patches.theta[centres][ring])
    return [
        viz.mesh(mesh, "#DDDDDD"),
        viz.points(mesh.vertices[members], degrees, name="θ, degrees", limits=(0, 360), size=5),
        viz.points(mesh.vertices[centres], "red", size=6),
    ]


viz.show(
    {"at rest": draw_patches(bends[0]), "bent": draw_patches(bends[0.75])},
    view=(35, 15),
    height=440,
)

# %% [markdown]
r"""
The patches bend with the body. The one on the arm reaches almost all the way round, and that is the
limit: on a larger disc two shortest paths would meet at the back, and a point would have two
angles. Notice also that $\theta = 0$ points a different way in each patch. We shall return to that.

The vertices lie at irregular places, whereas a filter wants a fixed array. So Masci et al. (2015)
resample each patch onto a polar grid of $R$ rings and $T$ angles. Their **patch operator** turns a
feature $f$ into a small round image $P$, in which each bin is a weighted mean over the surface
points $q$ near $p$:

$$P(\rho, \theta) = \int w_{\rho,\theta}(q)\, f(q)\, \mathrm{d}q.$$

The weight is a bell in the radial direction times a bell in the angular one, scaled so that it sums
to one. On a mesh the integral is a sum over the neighbours $j$, and $\mathrm{d}q$ is the area
$a_j$. With $\rho$ as a fraction of the patch's radius, the bin in ring $r$ at angle $t$ has

$$w_j = \frac{a_j\, e^{-u_j^2}\, e^{-v_j^2}}{\sum_l a_l\, e^{-u_l^2}\, e^{-v_l^2}}, \qquad
u_j = R\rho_j - \big(r + \tfrac12\big), \qquad
v_j = \frac{T}{2\pi}\Big(\theta_j - \frac{2\pi t}{T}\Big).$$

Both $u$ and $v$ count bins. The difference of angles must be taken the short way round, between
$-\pi$ and $\pi$. By hand, with $T = 8$ and $t = 0$: a neighbour at 315° is −45° away, so
$v = -1$, and it gets $e^{-1} = 0.37$ of the weight that it would get at 0°.

### Exercise 6: the weights of a bin

Return $w$ for one bin of a patch with $k$ vertices. `ring` and `angle` are $r$ and $t$, counted
from 0, and `rings` and `angles` are $R$ and $T$. The centre of the patch, where $\rho = 0$, has no
direction: give it $v = 0$ in every bin.
"""


# %% tags=["exercise:bin_weights"]
def bin_weights(rho, theta, areas, ring, angle, rings, angles):
    """rho, theta and areas (k,), and four integers -> (k,)"""
    ### BEGIN SOLUTION
    u = rings * rho - (ring + 0.5)
    gap = (theta - 2 * math.pi * angle / angles + math.pi) % (2 * math.pi) - math.pi
    v = torch.where(rho > 0, gap, 0) * angles / (2 * math.pi)
    weights = areas * torch.exp(-(u**2) - v**2)
    return weights / weights.sum()
    ### END SOLUTION


# %% tags=["check:bin_weights"]
check("bin_weights")

# %%
RINGS, ANGLES = 2, 8
weigh, sample = use("bin_weights"), poses.describe(figure)
(rho, theta), areas = sample.polar[0, centres[0]].T, sample.areas[0, centres[0]]


def flat(radius, turn):
    return np.multiply(radius, np.cos(turn)), np.multiply(radius, np.sin(turn))


circle, spokes = np.linspace(0, 2 * np.pi, 65), (np.arange(ANGLES) + 0.5) * 2 * np.pi / ANGLES
grid = [viz.curve(*flat((r + 1) / RINGS, circle), color="grey") for r in range(RINGS)]
grid += [viz.curve(*flat([0, 1], turn), color="grey") for turn in spokes]


def one_bin(ring=1, angle=1):
    weights = weigh(rho, theta, areas, ring, angle, RINGS, ANGLES)[areas > 0]
    places = flat(rho[areas > 0].numpy(), theta[areas > 0].numpy())
    middle = flat([(ring + 0.5) / RINGS], 2 * np.pi * angle / ANGLES)
    marks = [
        viz.dots(*places, color=weights, size=13),
        viz.dots(*middle, "middle of the bin", "red", size=11, symbol="x"),
    ]
    title = f"The chest's patch, unrolled. Largest weight: {weights.max():.2f}"
    return viz.chart(grid + marks, title, equal=True, height=420)


viz.explore(one_bin, ring=range(RINGS), angle=range(ANGLES))

# %% [markdown]
r"""
The bins overlap, so none is ever empty, and a small move of a vertex makes only a small change. The
weights depend on the mesh alone, and all layers share them. What remains is a weighted sum: a bin
with the weights $(0.5, 0.25, 0.25)$ on neighbours whose features are $(2, 4, 8)$ holds 4.

### Exercise 7: the patch operator

Row $i$ of `neighbours` lists the $k$ vertices in the patch of vertex $i$, and `weights[i, r, t]`
holds their $k$ weights in one bin. Resample the features `f` onto every vertex's grid. Use no loop
over the vertices, as we shall train with this; `torch.einsum` helps.
"""


# %% tags=["exercise:patch_operator"]
def patch_operator(f, neighbours, weights):
    """f (V, C), neighbours (V, k) and weights (V, R, T, k) -> (V, R, T, C)"""
    ### BEGIN SOLUTION
    return torch.einsum("vrtk,vkc->vrtc", weights, f[neighbours])
    ### END SOLUTION


# %% tags=["check:patch_operator"]
check("patch_operator")

# %% [markdown]
r"""
## 6. Angular max pooling

Every vertex now has its image $P$, with $C$ channels. A filter $W$ is an array of the same shape,
and its response is the sum of their products, just as in an ordinary convolution.

But where is $\theta = 0$? A surface has no north. Our patches start from an arbitrary edge, and no
cleverer rule can work everywhere: on a surface like a sphere's, every smooth field of directions
breaks down somewhere, as hair does at the crown. So the **geodesic convolution** tries the filter
at all $T$ rotations, and **angular max pooling** keeps the best:

$$y = \max_{s}\; \sum_{r,\,t,\,c} P_{r,\,t,\,c}\; W_{r,\;(t - s) \bmod T,\;c}.$$

By hand, with one ring, four angles and one channel: the patch $(0, 3, 2, 0)$ and the filter
$(2, 1, 0, 0)$ give the responses 3, 8, 4 and 0, so $y = 8$. Start the patch one bin later, as
$(3, 2, 0, 0)$, and they are 8, 4, 0 and 3. It is PointNet's trick again: the arbitrary choice only
reorders a list, and a maximum ignores order.
"""

# %%
viz.flow(
    [
        "[V × C]\nfeatures",
        "patch operator",
        "[V × R × T × C]\npatches",
        "C′ filters\nat T rotations",
        "[V × T × C′]\nresponses",
        "*max over T",
        "[V × C′]",
    ]
)

# %% [markdown]
r"""
### Exercise 8: geodesic convolution

Return $y$ for every vertex and each of the $C'$ filters. There is no bias and no activation. A loop
over the rotations is fine, and `tensor.roll(s, dims=...)` shifts an axis round by `s` places.
"""


# %% tags=["exercise:geodesic_conv"]
def geodesic_conv(patches, filters):
    """patches (V, R, T, C) and filters (C', R, T, C) -> (V, C')"""
    ### BEGIN SOLUTION
    turned = [filters.roll(s, dims=2) for s in range(filters.shape[2])]
    responses = [torch.einsum("vrtc,drtc->vd", patches, one) for one in turned]
    return torch.stack(responses).amax(dim=0)
    ### END SOLUTION


# %% tags=["check:geodesic_conv"]
check("geodesic_conv")

# %% [markdown]
r"""
Your two functions make a layer. We compare it with the library's, and train a network that has
just this one convolution.
"""

# %%
resample, convolve = use("patch_operator"), use("geodesic_conv")
PATCHES = ["neighbours", "polar", "areas"]


class OneConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = nn.Parameter(0.1 * torch.randn(16, RINGS, ANGLES, 6))
        self.label = nn.Sequential(layers.NormReLU(16), layers.Head(16, 32, 8))

    def forward(self, features, neighbours, polar, areas):
        weights = patch_weights(*polar.unbind(-1), areas, RINGS, ANGLES)  # every bin at once
        meshes = zip(features, neighbours, weights, strict=True)
        return self.label(torch.stack([convolve(resample(*m), self.filters) for m in meshes]))


torch.manual_seed(SEED)
library_conv = layers.GeodesicConv(6, 16, RINGS, ANGLES)
weights = patch_weights(*sample.polar.unbind(-1), sample.areas, RINGS, ANGLES)
actual = convolve(
    resample(sample.features[0], sample.neighbours[0], weights[0]), library_conv.filters
)
expected = library_conv(sample.features, sample.neighbours, weights)[0]
same_conv = torch.allclose(actual, expected, atol=1e-5)
print("Same result as the library's:", same_conv)
conv_trial = run_trial("one geodesic convolution", OneConvolution, ["features", *PATCHES], epochs=4)

# %% [markdown]
r"""
## 7. A geodesic CNN

One convolution is already well ahead of the MLP on the same features. The **geodesic CNN** stacks
three, between layers that treat each vertex alone. These are the published widths, on a grid of
5 rings and 16 angles. At laptop scale we use 16, 16 and 32 filters on 2 rings and 8 angles.
"""

# %%
viz.flow(
    [
        "[V × C]\nintrinsic features",
        "linear\n16",
        "*geodesic conv\n32",
        "*geodesic conv\n64",
        "*geodesic conv\n128",
        "linear\n256",
        "[V × labels]\nscores",
    ]
)

# %% [markdown]
r"""
We train it three times: as described; with one angle only, so that its filters are plain rings; and
with $(x, y, z)$ in place of the disc areas. **Predict** which change will cost more in new poses.
"""

# %%
narrow = {"widths": (16, 16, 32), "head": (32,), "rings": RINGS}
size, angles = ({}, 16) if SCALE == "paper" else (narrow, ANGLES)
cnn_trials = {}
for variant, input_name, channel_count, angle_count in (
    ("geodesic CNN", "features", 6, angles),
    ("geodesic CNN, rings only", "features", 6, 1),
    ("geodesic CNN on xyz", "points", 3, angles),
):
    build_cnn = partial(models.GeodesicCNN, 8, channel_count, **size, angles=angle_count)
    cnn_trials |= run_trial(variant, build_cnn, [input_name, *PATCHES], epochs=6)

trials = xyz_trials | disc_trials | conv_trial | cnn_trials
tasks = {name: task for name, (task, _) in trials.items()}
accuracy = {name: scores for name, (_, scores) in trials.items()}
shown = ["MLP on xyz", "PointNet", "MLP on discs", "GCN, 8 layers"]
shown += ["geodesic CNN on xyz", "geodesic CNN, rings only", "geodesic CNN"]
by_pose = {
    kind: {
        name.replace(", ", "\n").replace(" on ", "\non "): accuracy[name][kind] for name in shown
    }
    for kind in ("familiar poses", "new poses")
}
viz.bars(by_pose, "Vertices labelled correctly", percent=True, y_range=(0, 1), height=380)

# %%
labelled = {"truth": test.parts} | {
    name: training.collect(tasks[name], test[:2]).predicted
    for name in ("PointNet", "GCN, 8 layers", "geodesic CNN")
}
predictions = {
    f"{row + 1}: {name}": painted(mesh_of(test, row), parts[row])
    for row in (0, 1)
    for name, parts in labelled.items()
}
viz.show(predictions, columns=4, view=(40, 15), height=500, legend=False)

# %% [markdown]
r"""
The geodesic CNN labels 85 to 90% of the vertices correctly, in poses far from any that it was
trained on. Its three convolutions beat the GCN's eight; against 24, the order varies between runs.
The *input* matters most: the same network on coordinates is about as good in familiar poses, and
20 to 30 points worse in new ones. Intrinsic layers cannot undo a feature that gives the pose away.

The angles matter much less. They gain a point or two in familiar poses. In new ones the two
networks are close, and their order depends on `SEED`. A limb is nearly the same all the way round, and
rings already let a filter compare near with far, which a GCN's layer cannot do. The paper's task,
finding one particular vertex, is much finer than ours.

The geodesic CNN still loses some points between familiar and new poses. Does the network still see
the pose in some way, or is the skin stretching? An exact isometry tells the two apart. We stand a
test figure on its head and measure it afresh. Then we also give every patch a new, random zero
direction.
"""

# %%
upright = mesh_of(test, 0)
headstand = poses.describe(Mesh(upright.vertices @ rotation("y", math.pi).T, upright.faces))
torch.manual_seed(SEED)
spin = torch.rand(1, count, 1, 1) * torch.tensor([0, 2 * math.pi])  # added to (rho, theta)
changed = {
    "upside down": headstand,
    "and new zeros": headstand.replace(polar=headstand.polar + spin),
}
kept = {
    name: {
        how: training.evaluate(tasks[name], s.replace(parts=labelled[name][:1]))["accuracy"]
        for how, s in changed.items()
    }
    for name in ("PointNet", "geodesic CNN")
}
viz.table(
    {n: {how: f"{v:.1%}" for how, v in row.items()} for n, row in kept.items()}, "labels kept"
)

# %% [markdown]
r"""
Turning the figure over changes none of the geodesic CNN's labels. That was never learned: nothing
in its input has changed. New zero directions change a few, because the maximum covers only
rotations by whole bins. The loss in new poses therefore comes from the stretching of the skin.

### Question 2

A scanner captures a person who stands with one hand on a hip, and its software fuses the two into
one surface. Explain what that does to the input of the geodesic CNN and to that of PointNet. Then
name a labelling task in which you would *want* a network that is not intrinsic, and say why.
"""

# %% [markdown] tags=["written:when_intrinsic_fails"]
r"""
The fused mesh has a short cut. The hand was a dead end, more than a metre's walk from the hip, and
is now next to it. Discs and patches near the contact spill from one onto the other, so the hand
looks like a junction, and each convolution spreads the error further. That is no isometry, so the
network has no protection. PointNet reads no edges and its points have hardly moved, so the fusing
itself costs it nothing. An intrinsic network is the wrong choice whenever the pose is the answer:
finding the raised hand, or telling sitting from standing, or an open laptop from a closed one. Such
shapes are nearly isometric, and so give nearly the same input.

**Rubric.** 1 point: the new connection changes geodesic distances and patches, but not coordinates.
1 point: a task whose answer differs between isometric shapes, with that reason.
"""

# %% [markdown]
r"""
## 8. Taking stock

Kipf and Welling classify the papers of the Cora citation graph by topic. Their task is not ours, so
compare the pattern: with the same features, listening to the neighbours is worth a great deal.
Masci et al. match each of the 6,890 vertices of the FAUST human meshes to its place on a template.
They start from other intrinsic features, and report how far along the surface each match lands
from the right place, so no figure of theirs fits
in this table.
"""

# %%
published = {"MLP on discs": "55.1% (an MLP)", "GCN, 2 layers": "81.5%"}
viz.table(
    {
        name: {kind: f"{value:.1%}" for kind, value in scores.items()}
        | {"paper, on Cora": published.get(name, "")}
        for name, scores in accuracy.items()
    }
)

# %% tags=["outcome"]
assert same_layer
assert same_conv
assert growth["A + I"] > growth["A"] > 6**10 / 2
assert abs(growth["S"] - 1) < 0.05
assert right[8] > right[0] + 0.3
assert len(answers[4096].unique()) == 1
assert abs(eigenvalues[0] - 1) < 1e-5
assert change["geodesic"] < change["Euclidean"] / 2
if SCALE == "laptop":
    old, new = ({n: a[kind] for n, a in accuracy.items()} for kind in by_pose)
    assert min(old["MLP on xyz"], old["PointNet"]) > 0.85
    assert new["PointNet"] < new["MLP on xyz"] < 0.7
    assert new["GCN, 8 layers"] > max(new["MLP on xyz"], new["GCN, 2 layers"]) + 0.08
    assert abs(old["GCN, 24 layers"] - old["GCN, 8 layers"]) < 0.02
    assert new["GCN, 24 layers"] > new["GCN, 2 layers"]
    assert new["one geodesic convolution"] > new["MLP on discs"] + 0.08
    assert old["geodesic CNN"] > new["geodesic CNN"] > 0.84
    assert new["geodesic CNN"] > new["GCN, 8 layers"]
    assert abs(old["geodesic CNN on xyz"] - old["geodesic CNN"]) < 0.02
    assert new["geodesic CNN on xyz"] < new["geodesic CNN"] - 0.1
    assert old["geodesic CNN"] > old["geodesic CNN, rings only"]
    assert -0.02 < new["geodesic CNN, rings only"] - new["geodesic CNN"] < 0.05
    assert kept["geodesic CNN"]["upside down"] == 1 > kept["geodesic CNN"]["and new zeros"] > 0.95

# %% [markdown]
r"""
**What to remember.** A graph convolution averages over neighbours and then mixes features;
self-loops keep a vertex's own voice, and normalisation keeps the scale. Too much averaging erases
everything. Polar patches give the neighbours positions, so that filters can have a shape, and a
maximum over rotations removes the arbitrary zero direction. With intrinsic inputs as well, the
network ignores isometries by construction.

**Its limits.** The geodesic CNN needs a clean mesh: holes, and parts that touch and fuse, change
its distances. Its patches must be small, and have a fixed size in metres. Pooling lets each filter
choose its own rotation, so the next layer cannot tell how two patterns were turned relative to each
other. And our labels do not separate left from right, which distances alone could never do: a
mirror image is an isometry too.

To go further, `course3d train geodesic-cnn --data poses --out runs/geodesic` trains for longer, and
`gcn` names the graph network. The hackathon's [registration track](hackathon/registration.ipynb)
asks for more than parts: where each point of a bending body has gone.

**Papers**

- Kipf and Welling. *Semi-Supervised Classification with Graph Convolutional Networks.* ICLR 2017.
- Li, Han and Wu. *Deeper Insights into Graph Convolutional Networks for Semi-Supervised Learning.*
  AAAI 2018: over-smoothing.
- Masci, Boscaini, Bronstein and Vandergheynst. *Geodesic Convolutional Neural Networks on
  Riemannian Manifolds.* ICCV Workshops 2015.
- Schmidt, Grimm and Wyvill. *Interactive Decal Compositing with Discrete Exponential Maps.*
  SIGGRAPH 2006: the unrolling behind our patches.
"""

# %%
progress()
