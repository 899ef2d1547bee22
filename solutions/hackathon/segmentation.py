# %% [markdown]
r"""
# Hackathon: room segmentation

**Which points are the desk, when you have only glanced at the room twice?**

Each room was recorded by a depth camera from two opposite viewpoints. Near surfaces are dense and
far ones are sparse and noisy, and much of the furniture stands in the shadow of other furniture.
The floor and the walls are easy, and hold most of the points. The score is won on the rest.

Run all cells first: in a minute or two you will have a submission. Then improve on it.
**You need:** lesson 5. Lessons 6 and 8 will help.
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
pack = hackathon.pack_for("segmentation", PACK, SCALE)
names = pack.classes
print(pack, f"train: {pack.train}", f"test:  {pack.test}", sep="\n")

# %% [markdown]
r"""
## 1. The data

A room is `points` `(N, 3)` in metres, with z up and at any heading. Training rooms have a class for
each point in `segments`, where -1 would mean unlabelled. Generated ones also have `instances`, the
number of the piece of furniture that a point lies on. **The test rooms have only `points`.**
"""


# %%
def painted(room, segments):
    return viz.points(room.points, labels=segments, names=names, size=2)


rooms = {f"room {i}": painted(pack.train[i], pack.train.segments[i]) for i in range(2)}
viz.show(rooms, view=(35, 60), height=420)

# %% [markdown]
r"""
## 2. The metric

For each class, over all rooms together, the **intersection over union** is

$$\text{IoU} = \frac{\text{points that are of the class, and were called so}}
{\text{points that are of the class, or were called so}}.$$

The score is its mean over the classes. A lamp thus counts as much as the floor, which has over
ten times the points.

## 3. The baseline

A PointNet++ with two levels. It sees 2,048 of a room's points, and its scores are interpolated to
the others. `fit` holds back a tenth of the rooms, and keeps the weights that do best on them.
Everything in this cell is yours to change.
"""

# %%
torch.manual_seed(0)
model = models.PointNet2Segmenter(
    len(names),
    # A level is (centres, [(radius, most neighbours, widths)]).
    levels=[(256, [(0.4, 16, (32, 64))]), (48, [(1.2, 16, (64, 96))])],
    embed=(128,),
    up=[(96,), (64,), (32,)],
    head=(32,),
)
task = training.SceneSegmentation(model, 2048, Augmentation(2048, "any", stretch=0.05))
schedule = training.Schedule(by_scale(SCALE, 20, 15, 60), batch_size=8, learning_rate=0.01)
with record_training(pack, model, TEAM) as training_record:
    training.fit(task, pack.train, schedule, device=DEVICE, on_report=viz.LiveCurves("miou"))


def answer(batch):
    return Samples(segments=task.predict(batch).argmax(-1))


_, held_back = pack.train.split(schedule.validation_fraction)
predicted = hackathon.in_batches(answer, model, held_back)
score = pack.score(predicted, held_back)
print(f"Mean IoU on {len(held_back)} held-back rooms: {score:.1%}.")

# %% [markdown]
r"""
## 4. Where it fails

Compare each class's IoU with its share of the points. Then look at the room with the most wrong
points: is a wrong object wrong all over, or a patchwork of several classes? The two faults have
different cures.
"""

# %%
records = pack.track.records(predicted, held_back)
ious = training.SceneSegmentation.class_ious(records).nan_to_num()
shares = records.confusion.sum((0, 2)) / records.confusion.sum()
columns = {"IoU": ious, "share of the points": shares}
by_class = {key: dict(zip(names, each.tolist(), strict=True)) for key, each in columns.items()}
viz.show(viz.bars(by_class, "Held-back rooms", y_range=(0, 1), percent=True))

worst = int(
    ((predicted.segments != held_back.segments) & (held_back.segments >= 0)).sum(1).argmax()
)
room = held_back[worst]
both = {"truth": painted(room, room.segments), "baseline": painted(room, predicted.segments[worst])}
viz.show(both, view=(35, 60), height=420)

# %% tags=["outcome"]
if SCALE == "laptop":
    assert shares[names.index("floor")] + shares[names.index("wall")] > 0.5
    assert shares[names.index("floor")] > 10 * shares[names.index("lamp")]

# %% [markdown]
r"""
## 5. Submit

A submission is `segments`: a class for every point of every test room. `write_submission` checks it
as the organiser will, and writes the file that you hand in. It prints a warning if the model's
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
| Weight the loss by class, or add a Dice loss | The loss counts points, but the metric counts classes | 3 |
| Even out the density with `ops.grid_subsample`, or drop most of the floor and walls | Centres and neighbours are spent on surfaces that are already right | 5, 6 |
| More centres, a third level, or two radii a level | A chair's leg is far thinner than a 40 cm ball | 5 |
| `KPConvSegmenter` | It samples on a grid, so uneven density troubles it less | 6 |
| Give each point its normal as a feature | The first level need not then learn to tell level surfaces from upright ones | 1, 11 |
| Vote for objects' centres, cluster the votes, and give each cluster one class | It cures the patchwork, and `instances` has the labels for it | 8 |
| Average the logits over several turns and subsets of the points | It costs no training | 12 |

To change the loss, subclass `training.SceneSegmentation` and override `loss(batch)`. Change one
thing at a time, and write down what you expect before you run it.

**Read:** Qi et al., *PointNet++*, NeurIPS 2017. Thomas et al., *KPConv*, ICCV 2019.
"""
