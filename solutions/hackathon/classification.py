# %% [markdown]
r"""
# Hackathon: occluded, cluttered scans

**What is this object, when you see one side of it, behind something else?**

The lessons classified whole shapes, floating alone. A robot never meets one. Its detector hands
over a loose box of points from a single viewpoint, with some floor in it, perhaps a wall, and
whatever stood in front. When Uy et al. (2019) cut such boxes from real scans, PointNet
scored 68%, against 89% on clean models. Your job is to close such a gap.

Run all cells first: in a minute or two you will have a submission. Then improve on it.
**You need:** lesson 4. Lessons 5 to 7 will help.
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
pack = hackathon.pack_for("classification", PACK, SCALE)
names = pack.classes
print(pack, f"train: {pack.train}", f"test:  {pack.test}", sep="\n")

# %% [markdown]
r"""
## 1. The data

A scan is `points` `(N, 3)`, with z up, at any heading, centred and scaled to the unit sphere. So
size is no clue. Training scans also have `labels`. Generated ones have `on_object` too, which marks
the points on the object itself, blue in the figure. **The test scans have only `points`.** Turn the
figure to see how much of each object is missing.
"""


# %%
def drawn(scan):
    if "on_object" not in scan.tensors:  # the organiser's own data
        return viz.points(scan.points, size=2)
    own, rest = scan.points[scan.on_object], scan.points[~scan.on_object]
    return [viz.points(own, "blue", size=2), viz.points(rest, "grey", size=2)]


first = pack.train[:8]
viz.show({f"{i}: {names[label]}": drawn(first[i]) for i, label in enumerate(first.labels)})

# %% [markdown]
r"""
## 2. The metric

**Accuracy:** the share of scans that you name correctly. On $n$ scans, an accuracy $a$ has a
standard error of $\sqrt{a(1-a)/n}$. For the 300 that we hold back that is up to three points, so a
gain of one point in one run means nothing yet.

## 3. The baseline

A small PointNet without T-Nets. `fit` holds back a tenth of the training scans, and keeps the
weights that do best on them. Everything in this cell is yours to change.
"""

# %%
torch.manual_seed(0)
model = models.PointNetClassifier(
    len(names),
    local=(32, 32),
    embed=(64, 256),
    head=(128,),
    dropout=0.1,
    input_transform=False,
    feature_transform=False,
)
task = training.Classification(model, Augmentation(256, turn="any"))
schedule = training.Schedule(epochs=by_scale(SCALE, 8, 20, 100))
with record_training(pack, model, TEAM) as training_record:
    training.fit(task, pack.train, schedule, device=DEVICE, on_report=viz.LiveCurves())


def answer(batch):
    return Samples(labels=task.predict(batch).argmax(-1))


_, held_back = pack.train.split(schedule.validation_fraction)
predicted = hackathon.in_batches(answer, model, held_back)
score = pack.score(predicted, held_back)
print(f"Accuracy on {len(held_back)} held-back scans: {score:.1%}. Chance: {1 / len(names):.1%}.")

# %% [markdown]
r"""
## 4. Where it fails

Each row of the matrix is a true class. Look for pairs that are mistaken for each other, and then at
the scans below it: could *you* name them? If you can, what did you look at that the network cannot?
"""

# %%
confusion = training.confusion_matrix(held_back.labels, predicted.labels, len(names))
viz.show(viz.matrix(confusion, "True classes (rows) and predicted ones", names=names))

wrong = (predicted.labels != held_back.labels).nonzero()[:6, 0].tolist()
mistakes = {
    f"{i}: {names[held_back.labels[i]]}, not {names[predicted.labels[i]]}": drawn(held_back[i])
    for i in wrong
}
if mistakes:
    viz.show(mistakes)

# %% tags=["outcome"]
assert score > 2 / len(names)

# %% [markdown]
r"""
## 5. Submit

A submission is `labels`, one for each test scan. `write_submission` checks it as the organiser
will, and writes the file that you hand in. It prints a warning if the model's training is
unfinished or out of date.
"""

# %%
test_predictions = hackathon.in_batches(answer, model, pack.test)
write_submission(pack, test_predictions, model, training_record, TEAM)

# %% [markdown]
r"""
## 6. Ideas

| Try | Why it may help | Lesson |
|---|---|---|
| Look at neighbourhoods: `PointNet2Classifier`, `KPConvClassifier`, `DGCNNClassifier` | One maximum over single points cannot tell slats from a solid wall | 5, 6, 7 |
| Predict `on_object` with a second head, or first segment and then classify | Clutter wins many of the maxima, and pushes the object's own points out | 4, 14 |
| Remove the floor, and centre and scale again | The clutter decides where the object lies in the unit sphere | 1, 11 |
| Cut away a side, or paste in another scan's clutter | It makes new occlusions from the scans that you have | 2, 4 |
| Average the logits over several turns and mirror images | It costs no training, and errors at different headings partly cancel | 12 |
| Train on all the points, for longer | Has the validation curve stopped rising? | 4 |

Change one thing at a time, and write down what you expect before you run it.

**Read:** Uy et al., *Revisiting Point Cloud Classification: A New Benchmark Dataset and
Classification Model on Real-World Data*, ICCV 2019.
"""
