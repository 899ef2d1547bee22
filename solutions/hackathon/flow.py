# %% [markdown]
r"""
# Hackathon: scene flow

**Where did each point go, when no point is ever measured twice?**

A dozen or so objects tumble past a depth sensor, which is moving too. You get two scans, and must
give every point of the first the vector that carries it to its place in the second. The scans
sample the surfaces independently, so no point has a partner, and some have no surface left to
match: they have slipped behind something, or out of view.

Run all cells first: in a minute or two you will have a submission. Then improve on it.
**You need:** lesson 9.
"""

# %% tags=["parameters"]
TEAM = "baseline"  # your team's name, which names your submission
PACK = None  # the organiser's folder; None makes a practice event
SCALE = "laptop"
DEVICE = "auto"

# %%
import torch

from course_lib import hackathon, models, notebook, training, viz
from course_lib.data import Augmentation, Samples
from course_lib.scales import by_scale
from course_lib.starters import record_training, write_submission

notebook.enable_resuming()  # cache training, and resume it after an interrupt
pack = hackathon.pack_for("flow", PACK, SCALE)
print(f"train: {pack.train}", f"test:  {pack.test}", sep="\n")

# %% [markdown]
r"""
## 1. The data

A pair is `points` and `next_points` `(N, 3)`, in metres, each in the sensor's own axes at the time.
Training pairs have the `flow` of `points`, and whether each is still `visible` in the second scan.
Generated ones also have `instances`, the number of the object that a point lies on.
**The test pairs have only the two clouds.**
"""

# %%
pair, FROM_SENSOR = pack.train[0], (180, 8)
scans = [
    viz.points(pair.points, "blue", name="first scan", size=1.6),
    viz.points(pair.next_points, "orange", name="second scan", size=1.6),
    viz.arrows(pair.points[::12], pair.flow[::12], "black", name="some of the flow", size=2),
]
viz.show(scans, view=FROM_SENSOR, axes=False)

# %% [markdown]
r"""
## 2. The metric

The **end-point error** is the distance from your vector $\hat d_i$ to the true one, averaged over
all points, hidden ones too, and over all pairs. Lower is better.

$$\text{EPE} = \frac{1}{N} \sum_i \lVert \hat d_i - d_i \rVert$$

## 3. The baseline

A narrow FlowNet3D, which compares the scans at one point in eight. `fit` holds back a tenth of the
pairs, and keeps the weights that do best on their visible points, which is what the curve shows.
Everything in this cell is yours to change.
"""

# %%
torch.manual_seed(0)
model = models.FlowNet3D(
    # A ball is (radius, most neighbours, widths). A level down keeps one point in so many.
    down=[(8, (1.2, 10, (32,))), (4, (3.0, 12, (64,))), (4, (6.0, 8, (64,)))],
    embed=(4.0, 12, (48,)),
    up=[(8.0, 4, (64,)), (4.0, 4, (48,)), (2.0, 2, (16,))],
    mix_after=1,
)
task = training.SceneFlow(model, 2048, Augmentation(2048, stretch=0.1))
schedule = training.Schedule(by_scale(SCALE, 6, 10, 40), batch_size=8, learning_rate=0.015)
with record_training(pack, model, TEAM) as training_record:
    training.fit(task, pack.train, schedule, device=DEVICE, on_report=viz.LiveCurves("error"))


def answer(batch):
    return Samples(flow=model(batch.points, batch.next_points))


_, held_back = pack.train.split(schedule.validation_fraction)
predicted = hackathon.in_batches(answer, model, held_back)
score = pack.score(predicted, held_back)
still = pack.score(Samples(flow=0 * held_back.flow), held_back)
print(f"EPE on {len(held_back)} held-back pairs: {score:.3f} m. With no motion: {still:.3f} m.")

# %% [markdown]
r"""
## 4. Where it fails

Here is the worst held-back pair. If the flow were right, the moved points would lie on the second
scan. Do errors belong to single points, or to whole objects? And which objects?
"""

# %%
errors = (predicted.flow - held_back.flow).norm(dim=-1)
for name, mask in (("stay visible", held_back.visible), ("become hidden", ~held_back.visible)):
    if mask.any():
        print(f"The {mask.float().mean():.0%} of points that {name}: {errors[mask].mean():.3f} m.")

worst = int(errors.mean(1).argmax())
worst_pair = held_back[worst]
landed = [
    viz.points(worst_pair.points + predicted.flow[worst], "blue", size=1.6),
    viz.points(worst_pair.next_points, "orange", size=1.6),
]
shaded = viz.points(worst_pair.points, errors[worst], name="metres", size=2)
viz.show({"moved, on the second scan": landed, "error": shaded}, view=FROM_SENSOR)

# %% tags=["outcome"]
assert score < still

# %% [markdown]
r"""
## 5. Submit

A submission is `flow`: a vector for each of `points`, in every test pair. `write_submission` checks
it as the organiser will, and writes the file that you hand in. It prints a warning if the model's
training is unfinished or out of date.
"""

# %%
test_predictions = hackathon.in_batches(answer, model, pack.test)
write_submission(pack, test_predictions, model, training_record, TEAM)

# %% [markdown]
r"""
## 6. Ideas

| Try | Why it may help | Lesson |
|---|---|---|
| Move the points by your estimate, run the network again, and add the two | The second pass has only a small motion to find | 9 |
| Cluster the first scan, and fit one motion to each cluster's flow with `ops.rigid.rigid_fit` | Objects are rigid: six numbers each, and not three a point. Hidden points come along | 8, 9 |
| Finish each cluster with `ops.rigid.icp` | The network finds the valley, and ICP its bottom | 9 |
| Compare the scans at more points, with more neighbours | One point in eight leaves a small object only a few | 5, 9 |
| Optimise each test pair's flow for a low Chamfer distance and for smoothness | It needs no labels | 10 |
| Make more pairs, by moving the `instances` of a first scan yourself | A few hundred pairs are very few for a wider network | 9 |

Change one thing at a time, and write down what you expect before you run it.

**Read:** Liu, Qi and Guibas, *FlowNet3D*, CVPR 2019. Gojcic et al., *Weakly Supervised Learning of
Rigid 3D Scene Flow*, CVPR 2021. Li, Pontes and Lucey, *Neural Scene Flow Prior*, NeurIPS 2021.
"""
