# %% [markdown]
r"""
# Hackathon: detection in rooms

**Where is each piece of furniture, how large is it, and which way is it turned?**

Each room was recorded by a depth camera from two opposite viewpoints. You must put a box around
every piece of furniture that has a point on it, hidden parts included. Chairs are pushed under
tables, things lie on the beds, and cartons and plants stand about that deserve no box at all.

Run all cells first: in a minute or two you will have a submission. Then improve on it.
**You need:** lesson 8.
"""

# %% tags=["parameters"]
TEAM = "baseline"  # your team's name, which names your submission
PACK = None  # the organiser's folder; None makes a practice event
SCALE = "laptop"
DEVICE = "auto"

# %%
import torch

from course_lib import hackathon, models, notebook, training, viz
from course_lib.data import Augmentation
from course_lib.geometry.boxes import box_edges
from course_lib.hackathon.tracks.detection import OVERLAPS, best_boxes
from course_lib.scales import by_scale
from course_lib.starters import record_training, write_submission
from course_lib.training.detection import detections
from course_lib.training.recipes.votenet import class_sizes

notebook.enable_resuming()  # cache training, and resume it after an interrupt
pack = hackathon.pack_for("detection", PACK, SCALE)
names = pack.classes
print(pack, f"train: {pack.train}", f"test:  {pack.test}", sep="\n")

# %% [markdown]
r"""
## 1. The data

A room is `points` `(N, 3)` in metres, with z up and at any heading. Training rooms have `boxes`,
each `(x, y, z, length, width, height, yaw)`, and their classes in `box_labels`, where -1 is padding.
For each point they also have its class in `segments`, and in `instances` its row of `boxes`, or -1.
**The test rooms have only `points`.**
"""


# %%
def boxed(room, boxes, labels):
    starts, ends = box_edges(boxes[labels >= 0]).reshape(-1, 2, 3).swapaxes(0, 1)
    each = labels[labels >= 0].repeat_interleave(12)
    edges = viz.lines(starts, ends, labels=each, names=names, size=4)
    return [viz.points(room.points, "grey", size=1.4), edges]


first = {f"room {i}": pack.train[i] for i in range(2)}
rooms = {caption: boxed(room, room.boxes, room.box_labels) for caption, room in first.items()}
viz.show(rooms, view=(35, 60), height=420)

# %% [markdown]
r"""
## 2. The metric

Your boxes of one class, from all rooms, are sorted by your score. A box is a hit if it overlaps an
object of that class enough, and no better scored box has claimed that object. **Average precision**
is the area under the resulting curve of precision against recall. The score is its mean over the
classes, and over two meanings of "enough": an intersection over union of 0.25, and of 0.5.

Only the order of your scores matters, and a doubtful box at the end of the list costs nothing.

## 3. The baseline

A VoteNet with two levels, on 2,048 of a room's points. `fit` holds back a tenth of the rooms, and
keeps the weights that do best on them. Everything in this cell is yours to change.
"""

# %%
torch.manual_seed(0)
model = models.VoteNet(
    class_sizes(pack)["sizes"],
    # A level is (centres, [(radius, most neighbours, widths)]). The first level's centres vote.
    levels=[(256, [(0.35, 16, (24, 32))]), (64, [(0.9, 12, (48, 64))])],
    up=[(64,)],
    proposals=64,
    cluster=(0.3, 16, (64, 64)),
    head=(64,),
)
task = training.Detection(model, 2048, Augmentation(2048, "any", stretch=0.1))
schedule = training.Schedule(by_scale(SCALE, 20, 14, 60), batch_size=4, learning_rate=0.01)
with record_training(pack, model, TEAM) as training_record:
    training.fit(task, pack.train, schedule, device=DEVICE, on_report=viz.LiveCurves("map25"))


def answer(batch):
    return best_boxes(detections(task.predict(batch)))


_, held_back = pack.train.split(schedule.validation_fraction)
predicted = hackathon.in_batches(answer, model, held_back)
score = pack.score(predicted, held_back)
print(f"mAP on {len(held_back)} held-back rooms: {score:.1%}.")

# %% [markdown]
r"""
## 4. Where it fails

A class that does well at 0.25 and badly at 0.5 is found, but boxed loosely. One that does badly at
both is missed, or misnamed. The room below shows which, for the baseline's most confident boxes.
"""

# %%
precisions = pack.track.precisions(pack.track.records(predicted, held_back)).nan_to_num()
by_class = {
    f"IoU {overlap}": dict(zip(names, column.tolist(), strict=True))
    for overlap, column in zip(OVERLAPS, precisions.T, strict=True)
}
viz.show(
    viz.bars(by_class, "Average precision on the held-back rooms", y_range=(0, 1), percent=True)
)

room, made = held_back[0], predicted[0]
count = int((room.box_labels >= 0).sum())
both = {
    "truth": boxed(room, room.boxes, room.box_labels),
    f"the baseline's best {count}": boxed(room, made.found[:count], made.found_labels[:count]),
}
viz.show(both, view=(35, 60), height=420)

# %% [markdown]
r"""
## 5. Submit

A submission has 128 boxes for each test room in `found`, with their `scores` and `found_labels`. A
label of -1 marks an unused row, and `best_boxes` cuts or pads any number to 128. `write_submission`
checks it as the organiser will, and writes the file that you hand in. It prints a warning if the
model's training is unfinished or out of date.
"""

# %%
test_predictions = hackathon.in_batches(answer, model, pack.test)
write_submission(pack, test_predictions, model, training_record, TEAM)

# %% [markdown]
r"""
## 6. Ideas

| Try | Why it may help | Lesson |
|---|---|---|
| Drop the floor and the walls before the network chooses its seeds | Most seeds lie on them, and have no object to vote for | 8 |
| More seeds, a third level, all the points, more epochs | A stool may get a single seed, and no ball sees a whole bed | 5, 8 |
| Also predict `segments` for each seed, or weight the class loss more | Many boxes are in the right place under the wrong name | 5, 8 |
| Report each box under its second likeliest class as well | Average precision rewards a hedge that is ranked low | 8 |
| Refine each box from the points in it, or try `H3DNet` | At IoU 0.5 the faces must be right, not just the centre | 8, 14 |
| Paste furniture from one room into another | Rare classes get more examples, in new surroundings | 4 |
| If the rules allow it, fine-tune `training.load_shipped("votenet")` | It has trained far longer, though on denser scans from four viewpoints | 8 |

Change one thing at a time, and write down what you expect before you run it.

**Read:** Qi et al., *Deep Hough Voting for 3D Object Detection in Point Clouds*, ICCV 2019.
Zhang et al., *H3DNet*, ECCV 2020.
"""
