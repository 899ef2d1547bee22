# %% [markdown]
r"""
# Hackathon: non-rigid registration

**A body has moved. Where is each of its points now?**

To **register** one shape to another is to move it until the two coincide, each part on its
counterpart. It is how a texture passes from one scan of an actor to the next, and how a surgeon's
plan follows an organ that has shifted. For a rigid object the answer is six numbers. Here the object
bends, so each point $x_i$ of the **source** gets a displacement $d_i$ of its own.

That freedom is the trouble. Send every point to its nearest neighbour in the **target**, and the fit
is perfect, though a hand may have become part of a hip. Lying *on* the target is easy. Lying on the
*right part* of it needs a second demand, and classical methods minimise the sum of both:

$$\sum_i \min_j \lVert x_i + d_i - y_j \rVert^2
\;+\; \lambda \sum_{i,\,k \text{ neighbours}} \lVert d_i - d_k \rVert^2 .$$

The first term pulls the source on to the target's points $y_j$. The second, a **stiffness**, asks
neighbours to move alike. Like ICP, this finds the nearest valley, which is the right one only if the
motion is small. Learned methods first *recognise* the parts, wherever they have gone. They have
troubles too: one patch of a limb looks like any other, the left arm looks like the right, and a
scanner sees only one side, so many points have no partner at all.

Run all cells first: in about two minutes you will have a submission. Then improve on it.
**You need:** lessons 4 and 9. Lessons 7 and 13 will help.
"""

# %% tags=["parameters"]
TEAM = "baseline"  # your team's name, which names your submission
PACK = None  # the organiser's folder; None makes a practice event
SCALE = "laptop"
DEVICE = "auto"

# %%
import torch
from torch import nn

from course_lib import hackathon, models, notebook, ops, training, viz
from course_lib.data import Augmentation, Samples
from course_lib.data.figures import PARTS
from course_lib.ops.rigid import icp, rigid_fit
from course_lib.scales import by_scale
from course_lib.starters import record_training, write_submission
from course_lib.training.scene_flow import end_point_errors, nearest_flow

notebook.enable_resuming()  # cache training, and resume it after an interrupt
pack = hackathon.pack_for("registration", PACK, SCALE)
print(pack, f"train: {pack.train}", f"test:  {pack.test}", sep="\n")

# %% [markdown]
r"""
## 1. The data

Each pair is a new figure, about 1.8 m tall, in two unrelated poses that face within 40° of $+x$.
The source, `points`, covers all of it. The target, `next_points`, is a noisy scan from one side.
Each cloud is sampled afresh and centred on its own mean, and their rows do not correspond.

Training pairs also have the true $d_i$, as `flow`, and two aids for each source point: whether the
scanner could see its new place (`visible`), and its body part (`parts`). In the figures a point
keeps its colour as it moves.
"""


# %%
def painted(pair, flow=0):
    low, high = pair.points.aminmax(dim=0)
    colours = ((pair.points - low) / (high - low)).roll(-1, 1)
    return viz.points(pair.points + flow, colours, size=3)


def target(pair):
    return viz.points(pair.next_points, "black", size=2)


FRONT = (15, 10)
cells = {}
for i in range(2):
    pair = pack.train[i]
    cells[f"{i}: source"], cells[f"{i}: target"] = painted(pair), target(pair)
    cells[f"{i}: the answer"] = painted(pair, pair.flow)
viz.show(cells, columns=3, view=FRONT)

# %% [markdown]
r"""
## 2. The metric

The **end-point error** of estimates $\hat d_i$ is their mean distance from the truth, in metres:

$$\frac1N \sum_i \lVert \hat d_i - d_i \rVert .$$

Your score is its mean over the pairs, and lower is better. Hidden points count. So does sliding
along the surface, which the Chamfer distance would forgive.

## 3. The baseline

One PointNet gives every point of both clouds a **descriptor**, $f_i$ or $g_j$. A source point then
moves to an average of the target, weighted towards the points that are described alike:

$$x_i + \hat d_i = \sum_j w_{ij}\, y_j, \qquad w_{ij} = \frac{e^{f_i \cdot g_j}}{\sum_k e^{f_i \cdot g_k}} .$$

Unlike choosing the one best match, this **soft correspondence** has a gradient, so the metric itself
can teach the descriptors. Everything in this cell is yours to change.
"""


# %%
class Matcher(nn.Module):
    def __init__(self):
        super().__init__()
        plain = {"input_transform": False, "feature_transform": False}
        self.describe = models.PointNetSegmenter(  # 32 numbers a point
            32, local=(32, 32), embed=(48, 64), head=(64,), **plain
        )

    def forward(self, points, next_points):  # (B, N, 3) and (B, M, 3) -> (B, N, 3)
        likeness = self.describe(points) @ self.describe(next_points).mT  # (B, N, M)
        return likeness.softmax(-1) @ next_points - points


torch.manual_seed(0)
model = Matcher()
task = training.SceneFlow(model, pack.train.points.shape[1], Augmentation(192, stretch=0.1))
task.monitor = "error_with_hidden"
schedule = training.Schedule(by_scale(SCALE, 6, 40, 60), batch_size=8, learning_rate=0.01)
with record_training(pack, model, TEAM) as training_record:
    training.fit(task, pack.train, schedule, device=DEVICE, on_report=viz.LiveCurves(task.monitor))


def answer(batch):
    return Samples(flow=model(batch.points, batch.next_points))


# %% [markdown]
r"""
We score it on the pairs that `fit` held back, beside three methods that learn nothing and three
**oracles**, which peek at the truth. No one rigid motion will do. Even perfect matching leaves much,
since hidden points have no partner. But a few rigid pieces, rightly placed, leave little.
"""

# %%
_, held_back = pack.train.split(schedule.validation_fraction)
source, scan, truth = held_back.points, held_back.next_points, held_back.flow
predicted = hackathon.in_batches(answer, model, held_back).flow
centres = ops.gather(source, ops.farthest_point_sample(source, 16))
pieces = ops.knn(source, centres, 1)[1]
jointed = sum(
    (pieces == i) * rigid_fit(source, source + truth, pieces[..., 0] == i) for i in range(16)
)
estimates = {
    "no motion": torch.zeros_like(source),
    "the nearest target point": nearest_flow(source, scan),
    "rigid ICP": icp(source, scan, rounds=30) - source,
    "oracle: the best rigid motion": rigid_fit(source, source + truth) - source,
    "the baseline": predicted,
    "oracle: the best target point": truth + nearest_flow(source + truth, scan),
    "oracle: 16 rigid pieces": jointed - source,
}
scores = {name: pack.score(Samples(flow=flow), held_back) for name, flow in estimates.items()}
viz.table({name: {"end-point error (m)": score} for name, score in scores.items()})

# %% tags=["outcome"]
if SCALE == "laptop":
    *others, baseline, matched, in_pieces = scores.values()
    assert 2 * in_pieces < matched < baseline < 0.8 * min(others)

# %% [markdown]
r"""
## 4. Where it fails

A middling pair, and the worst. Nothing in the baseline knows that a body keeps its shape. An average
of scanned points cannot reach the far side, so limbs grow thin, and a point that hesitates between
two limbs lands in the air between them.
"""

# %%
errors = end_point_errors(predicted, truth)
order = errors.mean(1).argsort()
error_panels = {}
for name, row in (("middling", order[len(order) // 2]), ("worst", order[-1])):
    example = held_back[row]
    error_panels[f"{name}: target"] = target(example)
    error_panels[f"{name}: the answer"] = painted(example, example.flow)
    error_panels[f"{name}: the estimate"] = painted(example, predicted[row])
viz.show(error_panels, columns=3, view=FRONT)

if "parts" in held_back.tensors:  # the organiser's own data has none
    by_part = {
        name: {part: errors[seen & (held_back.parts == i)].mean() for i, part in enumerate(PARTS)}
        for name, seen in (("seen", held_back.visible), ("hidden", ~held_back.visible))
    }
    viz.show(viz.bars(by_part, "The error by body part", y="metres"))

# %% [markdown]
r"""
## 5. Submit

A submission is `flow`, a displacement for each of the test pairs' `points`. `write_submission`
checks it as the organiser will, and writes the file that you hand in. It prints a warning if the
model's training is unfinished or out of date.
"""

# %%
test_predictions = hackathon.in_batches(answer, model, pack.test)
write_submission(pack, test_predictions, model, training_record, TEAM)

# %% [markdown]
r"""
## 6. Ideas

| Try | Why it may help |
|---|---|
| Describe neighbourhoods, with `DGCNNSegmenter` or `PointNet2Segmenter` | A PointNet knows where a point is, but hardly what it is attached to |
| Teach the weights $w_{ij}$ directly, by cross-entropy with the target point nearest to $x_i + d_i$; or predict `parts` too | The loss now accepts any weights that have the right average |
| Add a layer that corrects $\hat d_i$ from its neighbours', or move the source and match again | It can leave the scanned side, and the second motion is small |
| Minimise the sum at the top with Adam, starting from the network's answer | The network finds the valley, and optimisation its floor. Pull from each *target* point instead, since all of those have a partner |
| Fit one `rigid_fit` to each limb, or make the stiffness preserve distances | A turning arm keeps its lengths, though its points do not move alike |
| Turn the two clouds separately; cut new scans from `points + flow` | There are few pairs, but each holds two whole bodies |

Change one thing at a time, and write down what you expect before you run it.

**Read:**

- Amberg, Romdhani and Vetter, *Optimal Step Nonrigid ICP Algorithms for Surface Registration*,
  CVPR 2007. Start here.
- Myronenko and Song, *Point Set Registration: Coherent Point Drift*, TPAMI 2010.
- Groueix et al., *3D-CODED: 3D Correspondences by Deep Deformation*, ECCV 2018.
- Li and Harada, *Lepard: Learning Partial Point Cloud Matching in Rigid and Deformable Scenes*,
  CVPR 2022.
"""
