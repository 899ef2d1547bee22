# %% [markdown]
r"""
# Hackathon: LiDAR odometry

**How far has the car moved, judging only by what it sees?**

A robot must know where it is, but wheels slip and satellites vanish between buildings. **Odometry**
keeps count from the sensor alone: find the motion between each sweep and the next, and add the
motions up. Errors add up too. Turn $0.1°$ too far just once, and a kilometre later you are 1.7 m to
one side.

A fixed point $p$ in the first sweep's axes lies at $Rp + t$ in the second's. The rotation $R$ and
shift $t$ are the *scene's* motion, the reverse of the car's: drive 2 m forward, and
$t = (-2, 0, 0)$. ICP finds them by pairing nearest points, fitting a motion, and repeating. With a
good first guess it is hard to beat, but a street sets four traps:

- **Repetition.** A row of parked cars also fits itself one car further on.
- **The ground.** Lasers draw rings on it that travel with the sensor, and so vote for standing still.
- **Traffic.** Other cars do not stay where they were.
- **Skew.** A sweep takes 0.1 s, in which a car at 14 m/s covers 1.4 m. Each point is measured from a
  different place.

Run all cells first: in about two minutes you will have a submission. Then improve on it.
**You need:** LiDAR from lesson 2, and ICP from lesson 9.
"""

# %% tags=["parameters"]
TEAM = "baseline"  # your team's name, which names your submission
PACK = None  # the organiser's folder; None makes a practice event
SCANS = None  # for section 5: a folder of consecutive real sweeps, as KITTI's .bin files
SCALE = "laptop"
DEVICE = "auto"

# %%
import torch
from torch import nn

from course_lib import hackathon, notebook, ops, training, viz
from course_lib.data import Samples
from course_lib.hackathon.tracks.driving import read_sweeps
from course_lib.hackathon.tracks.motions import LIMITS, motion_between, moved, passes, pose_errors
from course_lib.hackathon.tracks.odometry import MotionSearch, from_above, upper_parts
from course_lib.layers import ConvBlock
from course_lib.ops.rigid import icp
from course_lib.scales import by_scale
from course_lib.starters import record_training, write_submission

notebook.enable_resuming()  # cache training, and resume it after an interrupt
pack = hackathon.pack_for("odometry", PACK, SCALE)
print(pack, f"train: {pack.train}", f"test:  {pack.test}", sep="\n")

# %% [markdown]
r"""
## 1. The data

A pair is two sweeps, `points` and `next_points`, with the sensor at the origin, x forward and z up.
Their rows do not correspond. Sweeps have been lost in between, so the gap, `seconds`, is anything
from 0.1 to 1.2. Training pairs also have `motions`: $t$, and then $R$ as a **rotation vector**,
whose direction is the axis and whose length is the angle in radians.
"""


# %%
def overlaid(pair, motions):
    """A batch of one pair, after its first sweep has been moved."""
    return [
        viz.points(moved(pair.points, motions)[0], "blue", name="first sweep", size=1.8),
        viz.points(pair.next_points[0], "orange", name="second sweep", size=1.8),
    ]


ABOVE = (180, 90)  # the car drives up the page
pair = pack.train[pack.train.motions[:10, :3].norm(dim=1).argmax()[None]]  # the longest of ten
cells = {"as recorded": overlaid(pair, 0 * pair.motions), "aligned": overlaid(pair, pair.motions)}
viz.show(cells, f"{pair.seconds[0]:.1f} s apart, from above", view=ABOVE)

# %% [markdown]
r"""
## 2. The metric

An estimate is out by $\lVert \hat t - t \rVert$ metres, and by the angle of $\hat R R^\top$. Its
**recall** at the level $\tau$ is the share of pairs with

$$\lVert \hat t - t \rVert \le \tau \ \text{metres} \quad \text{and} \quad
\angle(\hat R R^\top) \le 5\tau \ \text{degrees}.$$

Your score is the **mean recall** over $\tau$ = 0.02, 0.05, 0.1, 0.2, 0.5 and 1. Higher is better.
The loose levels reward never getting lost, and the tight ones precision.

## 3. The baseline

Search coarsely, then refine. A small network turns each sweep, seen from above, into a map of
features. We turn the first sweep through 13 headings, and slide each map over the second's to see
where they agree. A Fourier transform tries all the shifts at once. `MotionSearch` treats the
candidates as classes, so the network learns which things are worth matching, though even untrained
it is usually right. ICP then starts from the winner.
Everything in this cell is yours to change.
"""


# %%
class Correlator(nn.Module):
    def __init__(self, cells=64, side=80.0):
        super().__init__()
        self.cells, self.side = cells, side
        self.describe = nn.Sequential(ConvBlock(2, 4, 8), nn.Conv2d(8, 4, 3, padding=1))
        self.turns = torch.linspace(-40, 40, 13).deg2rad()
        shifts, zero = side * torch.fft.fftfreq(cells), torch.zeros(1)
        grid = torch.cartesian_prod(self.turns, shifts, shifts, zero, zero, zero)
        self.register_buffer("candidates", grid.roll(-1, 1))  # (K, 6), with the turn last

    def forward(self, points, next_points):  # -> (B, K), a score for each candidate
        turned = [ops.turn_about_z(points, turn) for turn in self.turns.to(points.device)]
        maps = from_above(torch.cat([next_points, *turned]), self.cells, self.side)
        spectra = torch.fft.rfft2(self.describe(maps).float()).unflatten(0, (-1, len(points)))
        agreement = torch.fft.irfft2((spectra[:1] * spectra[1:].conj()).sum(2))  # (turns, B, x, y)
        return agreement.transpose(0, 1).flatten(1) / self.cells


def refined(pairs, motions):
    """ICP from `motions`: far-reaching without the ground, then short-reaching with it."""
    for part, reach in ((upper_parts(pairs), 2.0), (pairs, 0.7)):
        aligned = icp(moved(part.points, motions), part.next_points, reach, rounds=30)
        motions = motion_between(part.points, aligned)
    return motions


torch.manual_seed(0)
model = Correlator()
task = MotionSearch(model)
schedule = training.Schedule(by_scale(SCALE, 1, 2, 4), batch_size=4, learning_rate=0.02)
with record_training(pack, model, TEAM) as training_record:
    training.fit(task, pack.train, schedule, device=DEVICE)


def answer(batch):
    return Samples(motions=refined(batch, task.best(batch)))


# %% [markdown]
r"""
## 4. Where it fails

On the pairs that `fit` held back, ICP alone often gets lost, and the search seldom does. But look
at the last row, which cheats. Even from the true motion, this ICP walks away: a point's nearest
neighbour is never quite the same point, and both sweeps are skewed. Most of the score that remains
is for precision.
"""

# %%
taught, held_back = pack.train.split(schedule.validation_fraction)
truth = held_back.motions
mean = taught.motions.mean(0).expand_as(truth)
guess = hackathon.in_batches(lambda b: Samples(motions=task.best(b)), model, held_back).motions
refine_cached = notebook.cached(refined)
predicted = refine_cached(held_back, guess)
estimates = {
    "no motion": 0 * truth,
    "the mean motion": mean,
    "ICP from no motion": refine_cached(held_back, 0 * truth),
    "ICP from the mean motion": refine_cached(held_back, mean),
    "the search alone": guess,
    "the baseline: both": predicted,
    "oracle: ICP from the truth": refine_cached(held_back, truth),
}
rows = {}
for name, motions in estimates.items():
    recalls = passes(motions, truth).float().mean(0)
    rows[name] = {f"{limit:g} m": f"{r:.0%}" for limit, r in zip(LIMITS, recalls, strict=True)}
    rows[name]["mean recall"] = pack.score(Samples(motions=motions), held_back)
viz.table(rows)

alone = estimates["ICP from the mean motion"]
lost = pose_errors(alone, truth)[0].argmax()[None]
worst_pair = upper_parts(held_back[lost])
comparison = {
    "ICP alone": overlaid(worst_pair, alone[lost]),
    "the baseline": overlaid(worst_pair, predicted[lost]),
}
viz.show(comparison, "Where ICP alone is most lost, without the ground", view=ABOVE)

speeds = truth[:, :3].norm(dim=1) / held_back.seconds
errors = [viz.dots(speeds, pose_errors(predicted, truth)[0])]
viz.show(viz.chart(errors, "The baseline's errors", x="speed (m/s)", y="metres", log="y"))

# %% tags=["outcome"]
if SCALE == "laptop":
    *others, baseline, oracle = (row["mean recall"] for row in rows.values())
    assert max(others) < baseline and oracle < 0.7

# %% [markdown]
r"""
## 5. Real sweeps

Set `SCANS` to try your method on three real sweeps, such as KITTI's (Geiger et al., 2012). Without
true poses there are still two tests. The **residual**, from a point to the other sweep's nearest,
should shrink. And the **loop** should close: going from sweep 0 to 1 to 2 should equal going
straight from 0 to 2. Neither proves you right. Standing still closes every loop.
"""

# %%
if SCANS:
    whole, thin = read_sweeps(SCANS)
    real = Samples(
        points=thin[[0, 1, 0]], next_points=thin[[1, 2, 2]], seconds=torch.tensor([0.1, 0.1, 0.2])
    )
    found = hackathon.in_batches(answer, model, real).motions
    high = upper_parts(real).points
    steps = {}
    for i, (start, end) in enumerate([(0, 1), (1, 2), (0, 2)]):
        both = torch.cat([high[i], moved(high, found)[i]])[None]
        before, after = ops.knn(both, whole[end][None], 1)[0].view(2, -1).median(1).values.tolist()
        steps[f"{start} → {end}"] = {
            "shift (m)": float(found[i, :3].norm()),
            "turn (°)": float(found[i, 3:].norm().rad2deg()),
            "median residual before (m)": before,
            "after": after,
        }
    viz.table(steps)

    chained = motion_between(thin[:1], moved(moved(thin[:1], found[:1]), found[1:2]))
    gap, angle = map(float, pose_errors(chained, found[2:]))
    print(f"0 → 1 → 2 differs from 0 → 2 by {gap:.3f} m and {angle:.2f}°.")

    near = [sweep[(sweep[:, 2] > -1.3) & (sweep.norm(dim=1) < 20)][None, ::4] for sweep in whole]
    real_pair = Samples(points=near[0], next_points=near[2])
    real_panels = {
        "as recorded": overlaid(real_pair, 0 * found[2:]),
        "aligned": overlaid(real_pair, found[2:]),
    }
    viz.show(real_panels, "Real sweeps 0 and 2, within 20 m and without the ground", view=ABOVE)

# %% tags=["outcome"]
if SCANS:
    assert all(step["after"] < step["median residual before (m)"] for step in steps.values())
    assert gap < 0.2 * steps["0 → 2"]["shift (m)"]

# %% [markdown]
r"""
## 6. Submit

A submission is `motions`, six numbers for each test pair. `write_submission` checks it as the
organiser will, and writes the file that you hand in. It prints a warning if the model's training is
unfinished or out of date.
"""

# %%
test_predictions = hackathon.in_batches(answer, model, pack.test)
write_submission(pack, test_predictions, model, training_record, TEAM)

# %% [markdown]
r"""
## 7. Ideas

| Try | Why it may help |
|---|---|
| Minimise the distance to the partner's *plane*, with `estimate_normals` | Walls and rings can then slide, and stop voting for what they cannot know |
| Weight matches down as they get longer, or learn the weights | Traffic and newly seen things have no true partner |
| Undo the skew, using your motion divided by `seconds`; `driving.skewed` shows how it arose | Better still, solve for each sweep's speed: the car brakes and steers |
| Refine the best few candidates, and keep the closest fit | The runner-up is often right |
| Train a network to correct what ICP leaves | Its errors have a pattern |

**Read:**

- Vizzo et al., *KISS-ICP: In Defense of Point-to-Point ICP*, RA-L 2023. Start here.
- Zhang and Singh, *LOAM: Lidar Odometry and Mapping in Real-time*, RSS 2014.
- Dellenbach et al., *CT-ICP: Real-time Elastic LiDAR Odometry with Loop Closure*, ICRA 2022.
- Barnes, Weston and Posner, *Masking by Moving*, CoRL 2019: a learned search like ours, for radar.
"""
