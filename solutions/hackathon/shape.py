# %% [markdown]
r"""
# Hackathon: shape from one image

**What does the back of this thing look like?**

You get one small grey picture of an object, and must give 1,024 points that cover its whole
surface, the side that faces away included. Half of the answer is measurement: the outline and the
shading say where the visible surface is. The other half is knowledge: chairs have four legs, even
when the picture shows three. There are 21 kinds of object, and you are not told which this is.

Run all cells first: in a minute or two you will have a submission. Then improve on it.
**You need:** lesson 10. Lesson 15 will help.
"""

# %% tags=["parameters"]
TEAM = "baseline"  # your team's name, which names your submission
PACK = None  # the organiser's folder; None makes a practice event
SCALE = "laptop"
DEVICE = "auto"

# %%
import torch

from course_lib import hackathon, models, notebook, training, viz
from course_lib.data import Samples
from course_lib.scales import by_scale
from course_lib.starters import record_training, write_submission
from course_lib.training.generation import PointGeneration

notebook.enable_resuming()  # cache training, and resume it after an interrupt
pack = hackathon.pack_for("shape", PACK, SCALE)
names = pack.classes
print(pack, f"train: {pack.train}", f"test:  {pack.test}", sep="\n")

# %% [markdown]
r"""
## 1. The data

A picture has two channels, the shading and the object's mask, of 64 by 64 pixels. Its `points` are
in the viewer's frame: z is up, x is towards the camera and y to its right, and the picture spans
-1 to 1. Training samples also have the class in `labels`, and the camera's bearing and elevation in
`angles`, in degrees. **The test samples have only `pictures`.**
"""


# %%
def show_pictures(samples):
    captions = [f"{i}: {names[label]}" for i, label in enumerate(samples.labels)]
    pictures = dict(zip(captions, samples.pictures[:, 0], strict=True))
    viz.show(viz.images(pictures, colorscale="Gray", limits=(0, 255)))
    return captions


first = pack.train[:4]
viz.show(dict(zip(show_pictures(first), first.points, strict=True)), height=300)

# %% [markdown]
r"""
## 2. The metric

A point is *near* a cloud if it is within 0.07 of one of its points, which is about two pixels. The
precision $P$ is the share of your points that are near the truth, and the recall $R$ the share of
the true points that are near yours. The score is the mean over the objects of the **F-score**

$$F = \frac{2PR}{P + R}.$$

A fog of points has a good recall, and a knot on one corner a good precision. Neither has a good F.

## 3. The baseline

A narrow point-set generator, trained on the Chamfer distance of a single guess. `fit` holds back a
tenth of the samples, and keeps the weights that do best on them. Everything in this cell is yours
to change.
"""

# %%
torch.manual_seed(0)
model = models.PointSetGenerator(widths=(16, 24, 48, 64), hidden=(128, 128))
task = PointGeneration(model, guesses=1)
schedule = training.Schedule(by_scale(SCALE, 5, 10, 40), learning_rate=0.005)
with record_training(pack, model, TEAM) as training_record:
    training.fit(task, pack.train, schedule, device=DEVICE, on_report=viz.LiveCurves("chamfer"))


def answer(batch):
    return Samples(points=model(batch.pictures))


_, held_back = pack.train.split(schedule.validation_fraction)
predicted = hackathon.in_batches(answer, model, held_back)
score = pack.score(predicted, held_back)
print(f"F-score on {len(held_back)} held-back objects: {score:.1%}.")

# %% [markdown]
r"""
## 4. Where it fails

Four held-back objects, evenly spaced from the worst to the best. The truth is grey and the guess
is blue. Turn them to face the camera, and then to the side: which is worse, the outline or the depth?
"""

# %%
each = pack.track.records(predicted, held_back).value
rows = each.argsort()[torch.linspace(0, len(each) - 1, 4).long()]
guesses = {
    f"{caption}, {each[row]:.0%}": [
        viz.points(held_back.points[row], "grey", size=1.6),
        viz.points(predicted.points[row], "blue", size=1.6),
    ]
    for caption, row in zip(show_pictures(held_back[rows]), rows, strict=True)
}
viz.show(guesses, height=300)

by_class = {names[c]: float(each[held_back.labels == c].mean()) for c in held_back.labels.unique()}
ordered = dict(sorted(by_class.items(), key=lambda item: item[1]))
viz.show(viz.bars({"F-score": ordered}, "F-score by class", y_range=(0, 1), percent=True))

# %% [markdown]
r"""
## 5. Submit

A submission is `points`: 1,024 for each test picture, in any order. `write_submission` checks it as
the organiser will, and writes the file that you hand in. It prints a warning if the model's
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
| Train on distances that are not squared, or on a smooth F-score | Squares punish a far miss so hard that the network hedges, with a fog | 10 |
| Add the earth mover's distance, or push neighbouring points apart | The Chamfer distance lets points bunch, which costs recall | 10 |
| Predict `labels` and `angles` too, and draw the shape in its own frame | Most of these objects are symmetric, so one side gives the other | 4, 15 |
| Project each point into the picture, and refine it with the features there | A short code cannot hold where every leg is | 2, 14 |
| Retrieve the likest training picture, with `training.shape_baselines.nearest_image` | Its shape is crisp, if wrong. Can a network bend it to fit? | 10 |
| Average over the picture and its mirror image; train wider, for longer | Has the validation curve stopped falling? | 10 |

To change the loss, subclass `PointGeneration` and override `loss(batch)`. Change one thing at a
time, and write down what you expect before you run it.

**Read:** Fan, Su and Guibas, *A Point Set Generation Network for 3D Object Reconstruction from a
Single Image*, CVPR 2017. Tatarchenko et al., *What Do Single-view 3D Reconstruction Networks
Learn?*, CVPR 2019.
"""
