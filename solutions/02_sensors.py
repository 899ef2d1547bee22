# %% [markdown]
r"""
# 2. Sensors

**Where does 3D data come from, and how is it flawed?**

No sensor measures a point. It measures a brightness, a delay or a count of photons, and a
calculation turns that into geometry. Each calculation fails in its own way, and a network trained
on the result inherits the failures. So we treat every sensor alike: **simulate** what it records of
a known scene, **invert** the recording with your code, and **measure** the error against the truth.
The results collect in one table.

By the end you will be able to

- recover depth from two photographs, from projected light and from travel time;
- say how error grows with distance, and how a LiDAR's points thin out;
- reconstruct a volume from X-rays and extract a surface;
- explain the holes in a scan.

**Time:** about two hours, of which the computer needs under a minute. **You need:** lessons 0 and 1.
Set `DATA` to a folder of RGB-D frames (`*.depth.png`, as in 7-Scenes), a CT volume (`*.nii.gz`) or
a LiDAR scan (`points*.npy`, `*.bin`), or to the parent of folders named `7scenes`, `ct` and
`semantickitti`. Whatever it lacks stays simulated. The text quotes laptop scale, and nothing is
trained, so `DEVICE` is unused.
"""

# %% tags=["parameters"]
SCALE = "laptop"
DATA = "simulated"
DEVICE = "auto"

# %%
import math
from pathlib import Path

import numpy as np
import torch
from skimage.io import imread
from torch.nn.functional import avg_pool2d

from course_lib import data, viz
from course_lib.exercises import begin, check, hint, progress, use  # noqa: F401
from course_lib.geometry import (
    Mesh,
    Volume,
    coded_light,
    laser,
    lidar,
    multiview,
    rotation,
    sample_faces,
    stereo,
    time_of_flight,
    tomography,
)
from course_lib.geometry.cameras import Camera
from course_lib.geometry.depth_noise import noisy_depth
from course_lib.geometry.primitives import box
from course_lib.geometry.raycasting import RayCaster, render
from course_lib.geometry.studio import Studio, beside, rays_through
from course_lib.notebook import cached
from course_lib.scales import by_scale

begin("02_sensors")

# %% [markdown]
r"""
Three helpers serve the whole lesson. They make a row of the table, hand the simulators' arrays to
your functions, and look for real data.
"""


# %%
def summarize_errors(sensor, scene, errors):
    """Print and return a row of the final table. `errors` are in metres, or NaN for no reading."""
    errors = abs(errors[np.isfinite(errors)])
    median, gross = 1000 * np.median(errors), np.mean(errors > 0.1)
    print(f"{sensor}: {len(errors):,} points, median error {median:.1f} mm, {gross:.1%} over 10 cm")
    return {
        "sensor": sensor,
        "scene": scene,
        "points": len(errors),
        "median": median,
        "gross": gross,
    }


def solved(name):
    """`use(name)` for the NumPy arrays that the simulators make."""
    answer = use(name)
    return lambda *arguments: np.asarray(
        answer(*(torch.tensor(a.copy()).float() if np.ndim(a) else a for a in arguments))
    )


def real_file(folder, *patterns):
    places = (
        [] if DATA == "simulated" else [Path(DATA).expanduser() / name for name in (folder, "")]
    )
    return next((f for place in places for p in patterns for f in sorted(place.glob(p))), None)


if DATA != "simulated" and not Path(DATA).expanduser().is_dir():
    raise ValueError(f'DATA must be "simulated" or a directory, but there is no directory {DATA}.')
real_frame = real_file("7scenes", "*.depth.png")
real_ct = real_file("ct", "*.nii.gz", "*.nii")
real_sweep = real_file("semantickitti", "points*.npy", "*.bin")
if DATA != "simulated" and not (real_frame or real_ct or real_sweep):
    raise ValueError(f"{DATA} holds none of the files that are listed at the top of this lesson.")

# %% [markdown]
r"""
## 1. One photograph is not enough

A pinhole camera with a focal length of $f$ pixels sends the point $(x, y, z)$, with $z$ along its
line of sight, to the pixel $(fx/z,\ fy/z)$, counted from the image's centre. Multiply the point by
any positive number and the fractions do not change: with $f = 500$, both $(0.4, 0, 2)$ and
$(0.8, 0, 4)$ land 100 pixels to the right. **A pixel names a ray, not a point.** Here we slide each
point of a chair along its own ray.
"""

# %%
chair_rng = np.random.default_rng(0)
chair, _ = sample_faces(data.make_shape("chair", seed=3), 2500, chair_rng)
eye = Camera.looking_at((1.5, 1.0, 1.0), (0, 0, 0.45), fov=45)
slide = 1 + 0.3 * np.sin(9 * chair[:, 2:]) + chair_rng.uniform(-0.05, 0.05, (len(chair), 1))
impostor = eye.position + slide * (chair - eye.position)
seen = {"chair": (chair, "blue", 5), "impostor": (impostor, "orange", 2.5)}
viz.show(
    {n: viz.points(p, c, size=1.5) for n, (p, c, _) in seen.items()}, view=(-40, 15), height=300
)
spots = [viz.dots(*(eye.project(p)[0] * [1, -1]).T, n, c, size=s) for n, (p, c, s) in seen.items()]
viz.chart(spots, "What the camera sees of both", x="column", y="−row", equal=True)

# %% [markdown]
r"""
The two images are identical. Every 3D sensor supplies the missing number in one of three ways: it
crosses the ray with a second ray or a plane (**triangulation**, sections 2 to 4), it times light
along the ray (**time of flight**, 5 and 6), or it sends rays right through the object from all
sides (**tomography**, 7).

## 2. Stereo

Put a second camera a **baseline** $L$ to the right of the first, facing the same way. A point then
appears in the same row of both images, at $fx/z$ in the left and $f(x - L)/z$ in the right. The
difference is its **disparity** $d$:

$$d = \frac{fL}{z}, \qquad\text{so}\qquad z = \frac{fL}{d}.$$

By hand: with $f = 700$ pixels and $L = 0.54$ m, a disparity of 10 pixels means 37.8 m. A disparity
of 9 means 42 m. One pixel is worth $z^2/(fL)$ metres, so **the error of triangulation grows with
the square of the distance**. The diagram shows why: each camera knows a thin wedge, and the point
can be anywhere in their overlap.
"""

# %%
wedges = [
    viz.curve(
        [0, 5, 5, 0], [y, *(y - y * 5 / z + np.array([-0.07, 0.07])), y], name * (z == 1), color
    )
    for z in (1, 2, 3.5)
    for y, name, color in ((0.5, "left camera", "blue"), (-0.5, "right camera", "orange"))
]
overlaps = [
    viz.curve(*np.transpose(corners), "where the point may be" * (z == 1), "black")
    | {"fill": "toself"}
    for z, e in ((1, 0.014), (2, 0.014), (3.5, 0.014))
    for corners in [[(z / (1 + 2 * e * z), 0), (z, e * z), (z / (1 - 2 * e * z), 0), (z, -e * z)]]
]
viz.chart(
    wedges + overlaps,
    "From above",
    x="depth (m)",
    y_range=(-0.6, 0.6),
    x_range=(0, 4.2),
    height=280,
)

# %% [markdown]
r"""
### Exercise 1: depth from disparity

Turn an image of disparities into depths. A disparity that is zero, negative or NaN has no depth:
return NaN there. Throughout this lesson NaN means "no reading".
"""


# %% tags=["exercise:depth_from_disparity"]
def depth_from_disparity(disparity, focal, baseline):
    """(H, W) pixels, a float in pixels and a float in metres -> (H, W) metres"""
    ### BEGIN SOLUTION
    return torch.where(disparity > 0, focal * baseline / disparity, torch.nan)
    ### END SOLUTION


# %% tags=["check:depth_from_disparity"]
check("depth_from_disparity")

# %% [markdown]
r"""
### Exercise 2: find the disparity

The hard part is to find each pixel's partner. If a left row reads `1 1 1 9 5` and the right row
`1 9 5 1 1`, the 9 has plainly moved two columns, but a lone 1 could have gone anywhere. So **block
matching** compares a square window about the pixel in row $v$ and column $u$:

$$\text{cost}(d, v, u) = \operatorname*{mean}_{(i, j)\ \in\ \text{window}} \big\lvert\, \text{left}[v + i, u + j] - \text{right}[v + i, u + j - d] \,\big\rvert.$$

Return each pixel's $d$ of least cost, from 0 to `count - 1`. The window's side is odd, and the check
ignores the image's borders. Loop over $d$ only: a loop over pixels would take many minutes.
`image.roll(d, dims=1)` shifts an image $d$ columns to the right. `avg_pool2d`, which is already
imported, takes a stack of images `(count, H, W)`. With stride 1 and padding it averages the window
about every pixel.
"""


# %% tags=["exercise:match_blocks"]
def match_blocks(left, right, count, window):
    """Two grey images (H, W) and two integers -> (H, W) integers"""
    ### BEGIN SOLUTION
    differences = torch.stack([(left - right.roll(d, dims=1)).abs() for d in range(count)])
    return avg_pool2d(differences, window, stride=1, padding=window // 2).argmin(dim=0)
    ### END SOLUTION


# %% tags=["check:match_blocks"]
check("match_blocks")

# %% [markdown]
r"""
For this sensor we have real photographs with a known truth, from the Middlebury benchmark. We match
left to right and also right to left, and keep the pixels on which both agree. **Predict** where the
gaps will be. Missing readings are drawn grey.
"""

# %%
match, to_depth = solved("match_blocks"), solved("depth_from_disparity")


@cached
def match_both_ways(left, right, count, window):
    mirrored = match(right[:, ::-1], left[:, ::-1], count, window)
    return stereo.cross_check(match(left, right, count, window), mirrored[:, ::-1])


shrink = by_scale(SCALE, 3, 1, 1)
pair = stereo.motorcycle(shrink)
disparity = match_both_ways(pair.left, pair.right, 64 // shrink, 9)
# The two images have different centres, which takes `offset` pixels off every disparity.
depth, exact = (
    to_depth(d + pair.offset, pair.focal, pair.baseline) for d in (disparity, pair.disparity)
)
stereo_row = summarize_errors("stereo, real photographs", "motorcycle, 2 to 5 m", depth - exact)
viz.images(
    {"left": pair.left, "right": pair.right, "true depth, m": exact, "your depth, m": depth},
    columns=2,
    colorscale={"left": "gray", "right": "gray"},
    limits=dict.fromkeys(["true depth, m", "your depth, m"], (2, 5)),
)

# %% [markdown]
r"""
The typical pixel is right to a centimetre or two, yet about one in seven is off by more than 10 cm:
a wrong match is not slightly wrong. The gaps lie to the *left* of each near object, where the right
camera cannot see the background, and on blank or shiny surfaces. Is there a best window? Try it.
"""

# %%
small = stereo.motorcycle(by_scale(SCALE, 4, 2, 2))
known = np.isfinite(small.disparity)


def with_window(window=5):
    found = stereo.match_blocks(small.left, small.right, 32, window)
    wrong = abs(found - small.disparity) > 1
    marked = np.where(wrong[..., None], [0.84, 0.37, 0], small.left[..., None])
    title = f"{wrong[known].mean():.0%} of pixels are more than one pixel off"
    return viz.images({"disparity": found, "where it is wrong": marked}, title)


viz.explore(with_window, window=[1, 3, 5, 9, 15, 31, 61])

# %% tags=["outcome"]
if SCALE == "laptop":
    assert 10 < stereo_row["median"] < 25
    assert 0.12 < stereo_row["gross"] < 0.16
bad = [
    abs(stereo.match_blocks(small.left, small.right, 32, w) - small.disparity)[known] > 1
    for w in (1, 9, 61)
]
assert bad[1].mean() < min(bad[0].mean(), bad[2].mean())

# %% [markdown]
r"""
A small window matches by chance. A large one assumes that all its pixels share a depth, so it
fattens some objects and erases thin ones, such as the slats of the bench.

## 3. Many views, unknown cameras

From here to section 5 every sensor faces the same simulated corner, with Open3D casting the rays.
It has a blank wall, a slatted crate and a nearly black stool.
"""


# %%
def placed(name, x, y, turn):
    shape = data.make_shape(name, seed=3)
    return Mesh(shape.vertices @ rotation("z", turn).T + [x, y, 0.005], shape.faces)


things = [  # with the share of light that each reflects
    (box((-1.3, -1.2), (-4, 4), (0, 3)), 0.8),
    (box((-1.3, 3), (-4, 4), (-0.1, 0)), 0.6),
    (placed("bookshelf", -0.95, 0.3, 0), 0.5),
    (placed("chair", 0.2, -0.7, 0.6), 0.7),
    (placed("crate", 0.5, 0.1, 0.5), 0.9),
    (placed("stool", 0.1, 0.8, 0), 0.02),
]
corner = Mesh.join([mesh for mesh, _ in things], range(len(things)))
studio = Studio(corner, np.array([albedo for _, albedo in things])[corner.face_labels])
width, target, CORNER = by_scale(SCALE, 280, 400, 640), (0, 0, 0.55), "corner, 2 to 4 m"
camera = Camera.looking_at((2.7, 0, 1.3), target, width, width * 3 // 4, fov=50)
truth = studio.view(camera)

# %% [markdown]
r"""
A single camera can serve too, if you walk about with it. But now the second position is unknown,
and partners no longer share a row. **Structure from motion** recovers the move and the scene
together.

**Keypoints** are spots distinctive enough to be found again. SIFT cuts out a patch around each,
brings it to a standard size and heading, and describes it by 128 numbers. Similar descriptions are
then **matched**. A true match obeys a rule: its two
rays and the baseline lie in one plane. Eight matches are enough to solve that rule linearly for
the move, but one false match ruins the answer. So **RANSAC** draws eight at random, solves, counts
the other matches that agree, and keeps the best of many draws. If 80% of matches are true, a draw
is clean with probability $0.8^8 = 0.17$, and 40 draws all fail less than once in a thousand times.

Keypoints need texture, so for this sensor alone we paint the scene with blotches. Like wallpaper
they repeat, which invites false matches.
"""

# %%
viz.flow(
    ["[2 images]", "keypoints", "matches", "*RANSAC", "[turn, direction]", "triangulate", "[N × 3]"]
)
moved = Camera.looking_at((2.6, 0.55, 1.45), target, camera.width, camera.height, fov=50)
multiview_rng = np.random.default_rng(0)
photos = [studio.photograph(c, multiview_rng, mottled=True) for c in (camera, moved)]
first, second = cached(multiview.match_keypoints)(*photos)
a, b = rays_through(camera, first), rays_through(moved, second)
turn, direction, agree = multiview.relative_pose(a, b, 1 / camera.fx, multiview_rng)
print(f"{len(agree)} matches, of which {agree.sum()} agree with one move to within a pixel")

strokes = np.stack([first, second, np.nan * first], 1)  # NaN lifts the pen between matches
drawn = [
    viz.curve(*strokes[agree == ok].reshape(-1, 2).T, color=c) for ok, c in ((1, "sky"), (0, "red"))
]
captions = ["first, with keypoints", "second, with each match's path: rejected in red"]
overlays = dict(zip(captions, [[viz.dots(*first.T, color="orange", size=4)], drawn], strict=True))
viz.images(dict(zip(captions, photos, strict=True)), colorscale="gray", overlays=overlays)

# %% [markdown]
r"""
### Exercise 3: where two rays meet

One ray is $s\,a$, from the origin. The other is $c + t\,b$, from the second camera's centre $c$.
Both $a$ and $b$ are unit vectors. Measured rays never quite meet, so return the point **midway**
between their closest points. The gap between those is perpendicular to both rays, which with
$m = a \cdot b$ gives

$$s - m\,t = a \cdot c, \qquad m\,s - t = b \cdot c.$$

Solve these for $s$ and $t$. By hand: $a = (0, 0, 1)$, $b = (-0.6, 0, 0.8)$ and $c = (3, 0, 0)$ give $m = 0.8$, $s = 4$, $t = 5$
and the point $(0, 0, 4)$.
"""


# %% tags=["exercise:triangulate"]
def triangulate(a, b, centre):
    """Unit directions (N, 3) and (N, 3), and the second camera's centre (3,) -> (N, 3)"""
    ### BEGIN SOLUTION
    m = (a * b).sum(dim=1)
    s = (a @ centre - m * (b @ centre)) / (1 - m**2)
    t = m * s - b @ centre
    return (s[:, None] * a + centre + t[:, None] * b) / 2
    ### END SOLUTION


# %% tags=["check:triangulate"]
check("triangulate")

# %% [markdown]
r"""
RANSAC returned the *direction* of the move, so we take its length to be 1. **Predict** how the
points will compare with the real scene.
"""

# %%
unscaled = solved("triangulate")(a[agree], b[agree] @ turn.T, direction)
true_move = (np.linalg.inv(camera.pose) @ moved.pose)[:3, 3]
length, true_depths = np.linalg.norm(true_move), studio.true_depth(camera, a[agree])
off_course = math.degrees(math.acos(direction @ true_move / length))
print(f"The move was {length:.2f} m long, and its direction was found to {off_course:.1f}°")
multiview_errors = length * unscaled[:, 2] - true_depths
multiview_row = summarize_errors("multi-view, given the scale", CORNER, multiview_errors)
true_points = a[agree] / a[agree, 2:] * true_depths[:, None]
plans = [
    viz.dots(*true_points[:, [2, 0]].T, "truth", "grey", size=9),
    viz.dots(*unscaled[:, [2, 0]].T, "move taken as 1", "orange", size=4),
    viz.dots(*(length * unscaled[:, [2, 0]]).T, f"move taken as {length:.2f} m", "blue", size=4),
    viz.dots([0], [0], "first camera", "black", symbol="triangle-left", size=12),
]
viz.chart(
    plans,
    "From above",
    x="depth",
    y="sideways",
    x_range=(-0.3, 8),
    y_range=(3.3, -3.3),
    equal=True,
    height=400,
)

# %% tags=["outcome"]
assert off_course < 1.5 and agree.mean() > 0.7
assert abs(np.median(unscaled[:, 2] / true_depths) - 1.7) < 0.1
assert multiview_row["median"] < 30

# %% [markdown]
r"""
The shape is right and the size is 1.7 times too large. A doll's house photographed with small
steps gives the same images as a real one, so **photographs fix a scene only up to scale**, until
one known length is supplied. Programs such as COLMAP extend this to thousands of images, refine
all poses and points together, and then fill in the sparse cloud by dense matching.

## 4. Bring your own light

Passive sensors depend on the scene's texture. An **active** one replaces a camera by a light
source. A projector is a camera run backwards: each of its pixels sends out a known ray, and each
of its columns a known plane.

The simplest is **laser triangulation**. A laser fanned into a sheet draws a line on the scene. The
line is the brightest thing in its image row, so there is nothing to match.

### Exercise 4: where a ray meets a sheet of light

The camera is at the origin, and a lit pixel's ray is $t\,r$. The sheet passes through the laser at
$p$ with normal $n$, so its points $x$ satisfy $n \cdot x = n \cdot p$. Find $t$ and return the
point. By hand: $r = (0, 0, 1)$, $n = (1, 0, 0.25)$ and $p = (0.5, 0, 0)$ give $0.25\,t = 0.5$, and
the point $(0, 0, 2)$. Each ray has its own normal.
"""


# %% tags=["exercise:meet_planes"]
def meet_planes(rays, normals, point):
    """(N, 3), (N, 3) and (3,) -> (N, 3)"""
    ### BEGIN SOLUTION
    t = (normals @ point) / (normals * rays).sum(dim=1)
    return t[:, None] * rays
    ### END SOLUTION


# %% tags=["check:meet_planes"]
check("meet_planes")

# %% [markdown]
r"""
We sweep the sheet across the corner, with the laser 25 cm to the right of the camera. In each
photograph we find the line, and your function turns its pixels into points.
"""

# %%
baseline, meet = 0.25, solved("meet_planes")
partner = beside(camera, baseline)
projector = Camera.looking_at(partner.position, target, 1024, 768, fov=56)

columns = np.linspace(60, 960, 40)  # the sheet is swept across the scene in 40 photographs
laser_rng = np.random.default_rng(0)
lit = studio.project(laser.line_patterns(columns, projector.width), projector, camera, laser_rng)
unlit = studio.project([np.zeros(projector.width)], projector, camera, laser_rng)
pixels, which = laser.find_lines(lit - unlit)
rays = rays_through(camera, pixels)
laser_points = meet(rays, *laser.column_planes(projector, columns[which], camera))
laser_errors = laser_points[:, 2] - studio.true_depth(camera, rays)
laser_row = summarize_errors("laser line, 40 positions", CORNER, laser_errors)
viz.images(
    {"one position": lit[9], "all 40, overlaid": lit.max(0)}, colorscale="gray", limits=(0, 0.7)
)

# %% [markdown]
r"""
The line jumps sideways wherever the depth does. Its centre can be located to a fraction of a pixel,
which makes this sensor precise, except where an edge cuts off part of the line's width. And it takes
one photograph for each line.

### Structured light

To cover the scene in one shot, project a fixed pattern of random dots. The first Kinect did so in
infrared, and compared one camera's image with a stored image of the pattern. We use the variant
with two cameras, so that your block matcher serves unchanged. **Predict** what it makes of the
blank wall, with the dots off and on.
"""

# %%
dots_rng = np.random.default_rng(0)
dots = [coded_light.dot_pattern(projector, dots_rng)]
plain_pair = [studio.photograph(c, dots_rng) for c in (camera, partner)]
dots_pair = [studio.project(dots, projector, c, dots_rng)[0] for c in (camera, partner)]
plain_depth, dots_depth = (
    to_depth(match_both_ways(left, right, width // 7, 7), camera.fx, baseline)
    for left, right in (plain_pair, dots_pair)
)
plain_row = summarize_errors("stereo, no texture", CORNER, plain_depth - truth.depth)
dots_row = summarize_errors("structured light, dots", CORNER, dots_depth - truth.depth)

left_images = {"dots off": plain_pair[0], "dots on": dots_pair[0]}
depth_images = {plain_row["sensor"]: plain_depth, dots_row["sensor"]: dots_depth}
viz.images(
    left_images | depth_images,
    columns=2,
    colorscale=dict.fromkeys(left_images, "gray"),
    limits=dict.fromkeys(depth_images, (2, 4.2)),
)

# %% [markdown]
r"""
Without texture the matcher matches the cameras' noise. With dots the same code is right to a few
centimetres. The bands on the wall are the steps between whole disparities. Rounding to a whole pixel
leaves a median error of a quarter of a pixel, so section 2 predicts $z^2/(4fL)$. Let us check.
"""

# %%
middles = np.arange(2.25, 4.1, 0.3)
missed = abs(dots_depth - truth.depth)
measured = np.array([np.nanmedian(missed[abs(truth.depth - z) < 0.15]) for z in middles])
predicted = middles**2 / (4 * camera.fx * baseline)
growth = [
    viz.curve(middles, 1000 * predicted, "z² / 4fL", "grey"),
    viz.dots(middles, 1000 * measured, "measured", "blue", size=10),
]
viz.chart(growth, "Error against distance", x="depth (m)", y="median error (mm)", height=280)

# %% tags=["outcome"]
assert np.allclose(measured, predicted, rtol=0.3, atol=0)

# %% [markdown]
r"""
### Coded light

If the scene holds still, we can do without windows altogether. Project black and white stripes,
each pattern twice as fine as the last. Ten patterns spell out, at every pixel, a ten-digit number
that names one of 1,024 projector columns, and exercise 4 does the rest. One camera is enough.
(A rig with two can use the number instead as a signature, to match their pixels.)

Plain binary is a fragile spelling. Between columns 3 and 4, `011` becomes `100`, so a pixel on that
border is unsure of every digit and might read `111`. In the **Gray code** neighbours differ in just
one digit, and a doubtful pixel is off by one column.

| Column | 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 |
|---|---|---|---|---|---|---|---|---|
| Binary | 000 | 001 | 010 | 011 | 100 | 101 | 110 | 111 |
| Gray | 000 | 001 | 011 | 010 | 110 | 111 | 101 | 100 |

### Exercise 5: read the code

A lit black surface can be darker than an unlit white one, so each pattern is also shown inverted.
Gray digit $g_k$ is 1 where photograph $k$ is brighter than its inverse. The binary digits, most
significant first, are $b_0 = g_0$ and $b_k = b_{k-1} \oplus g_k$, where $\oplus$ is exclusive or.
So Gray `110` is binary `100`, column 4. Return each pixel's column.
"""


# %% tags=["exercise:decode_gray"]
def decode_gray(photos, inverses):
    """Two stacks of brightness (digits, H, W) -> (H, W) integers"""
    ### BEGIN SOLUTION
    digit, column = 0, 0
    for gray in (photos > inverses).long():
        digit = digit ^ gray
        column = 2 * column + digit
    return column
    ### END SOLUTION


# %% tags=["check:decode_gray"]
check("decode_gray")

# %% [markdown]
r"""
We scan the corner twice, in plain binary and in the Gray code. **Predict** which will differ: the
typical error, or the number of gross ones.
"""

# %%
every_ray = rays_through(camera, np.indices((camera.width, camera.height)).T)  # (H, W, 3)
decoders = {
    "binary": lambda on, off: coded_light.decode_binary(on > off),
    "Gray": solved("decode_gray"),
}
stripe_rng, coded_depths, coded_rows = np.random.default_rng(0), {}, {}
for code, decode in decoders.items():
    stripes = coded_light.stripe_patterns(projector.width, gray=code == "Gray")
    on, off = (studio.project(p, projector, camera, stripe_rng) for p in (stripes, 1 - stripes))
    planes = laser.column_planes(projector, decode(on, off).ravel(), camera)
    decoded_depth = meet(every_ray.reshape(-1, 3), *planes)[:, 2].reshape(truth.depth.shape)
    decoded_depth[abs(on - off).max(0) <= 0.03] = np.nan  # too faint to read
    coded_depths[code] = decoded_depth
    coded_rows[code] = summarize_errors(f"coded light, {code}", CORNER, decoded_depth - truth.depth)

stripe_images = {f"Gray pattern {k + 1} of 10": on[k] for k in (3, 5)}
misses = {f"{code}: error, cm": 100 * abs(coded_depths[code] - truth.depth) for code in decoders}
viz.images(
    stripe_images | misses,
    columns=2,
    colorscale=dict.fromkeys(stripe_images, "gray"),
    limits=dict.fromkeys(misses, (0, 10)),
)

# %% tags=["outcome"]
assert plain_row["gross"] > 0.5
assert laser_row["median"] < coded_rows["Gray"]["median"]
assert dots_row["median"] < 50
assert coded_rows["Gray"]["gross"] < 0.0005 < coded_rows["binary"]["gross"]
on_stool = corner.face_labels[truth.faces] == 5
assert np.isfinite(dots_depth[on_stool]).mean() > 0.3
assert np.isnan(coded_depths["Gray"][on_stool]).mean() > 0.9

# %% [markdown]
r"""
The medians are equal, but binary leaves dotted seams of gross errors along its stripe borders. Both lose
the black stool, which returns too little light, and a strip to the left of every object. That is a
**shadow**: the camera sees it and the projector does not. A longer baseline buys precision with
wider shadows.

An **RGB-D camera** packs such a sensor beside a colour camera. The rooms of later lessons are
scanned with this model of one: noise that grows as $z^2$, shadows, and no reading at grazing angles.
With a real frame you also get the gaps between the depths that occur in it, which grow likewise.
"""

# %%
if real_frame:
    millimetres = imread(real_frame)
    frame = np.where((millimetres > 0) & (millimetres < 65535), millimetres / 1000, np.nan)
    beside_it = real_frame.parent.glob(real_frame.name.replace("depth.png", "color.*"))
    colours = {file.name: imread(file) for file in beside_it}
    levels = np.unique(frame[np.isfinite(frame)])
    steps = [viz.dots(levels[1:], 1000 * np.diff(levels), size=4)]
    viz.show(
        viz.chart(
            steps,
            "The depths that occur in the real frame",
            x="depth (m)",
            y="gap to the last (mm)",
        )
    )
else:
    room = data.make_room(0)
    kinect = room.cameras[0].resized(320)
    view = render(room.caster, kinect, room.colors)
    frame = noisy_depth(room.caster, kinect, view, np.random.default_rng(0))
    colours = {"colour": view.colors}
source = "real" if real_frame else "simulated"
title = f"A {source} frame: {np.isnan(frame).mean():.0%} of pixels have no depth"
viz.images(colours | {"depth, m": frame}, title)

# %% [markdown]
r"""
## 5. Time of flight

Light covers 30 cm in a nanosecond. If a pulse returns after a time $t$, it has gone there and back,
so the surface is at the range $r = ct/2$, where $c$ is now the speed of light. By hand: 66.7 ns
means 10 m. Emitter and receiver sit together, so there are hardly any shadows.

Timing a pulse to a centimetre takes a clock good to 67 picoseconds. Most **time-of-flight
cameras**, the second Kinect among them, avoid that. Their lamp flickers at a frequency $F$, and the
echo lags by a phase $\varphi$. Each pixel takes four exposures, a quarter of a cycle apart:

$$I_k = G + A\cos\!\left(\varphi - k\frac{\pi}{2}\right), \qquad r = \frac{c}{2F}\cdot\frac{\varphi}{2\pi}.$$
"""

# %%
cycle, lag = np.linspace(0, 5, 100), math.atan2(8, 6)
waves = [
    viz.curve(cycle, 5 + 5 * np.cos(cycle * np.pi / 2), "echo from range 0", "grey", dash="dash"),
    viz.curve(cycle, 5 + 5 * np.cos(lag - cycle * np.pi / 2), "echo from 1.11 m", "blue"),
    viz.dots(range(4), [8, 9, 2, 1], "the four exposures", "red", size=11),
]
viz.chart(waves, "One pixel at 20 MHz", x="k, in quarters of a cycle", y="light", height=260)

# %% [markdown]
r"""
### Exercise 6: range from phase

The background glow $G$ and the strength $A$ are unknown. But $I_0 - I_2 = 2A\cos\varphi$ and
$I_1 - I_3 = 2A\sin\varphi$ are free of $G$, and the angle of that pair does not depend on $A$. By hand: the exposures 8, 9, 2, 1 give 6 and 8, so $\varphi = 0.927$,
and at 20 MHz $r = 1.11$ m. Take $\varphi$ between 0 and $2\pi$, and $c$ = 299,792,458 m/s.
`torch.atan2(y, x)` gives the angle of the point $(x, y)$, between $-\pi$ and $\pi$.
"""


# %% tags=["exercise:range_from_phase"]
def range_from_phase(samples, frequency):
    """(4, H, W) and a float in hertz -> (H, W) metres"""
    ### BEGIN SOLUTION
    phase = torch.atan2(samples[1] - samples[3], samples[0] - samples[2]) % (2 * math.pi)
    return 299_792_458 / (2 * frequency) * phase / (2 * math.pi)
    ### END SOLUTION


# %% tags=["check:range_from_phase"]
check("range_from_phase")

# %% [markdown]
r"""
A higher frequency turns the same error in phase into a smaller error in range. **Predict** what
happens to our wall, 4 m away, at 50 MHz. Then move the slider.
"""

# %%
to_range = solved("range_from_phase")
brightness = studio.albedo[truth.faces] * truth.hits.cosines


def flight_depth(megahertz):
    rng = np.random.default_rng(0)
    samples = time_of_flight.phase_samples(truth.hits.ranges, brightness, 1e6 * megahertz, rng)
    ranges = np.where(
        time_of_flight.amplitude(samples) > 150, to_range(samples, 1e6 * megahertz), np.nan
    )
    return ranges * every_ray[..., 2]  # a range is along the ray, a depth along the axis


def with_frequency(megahertz=20):
    found = flight_depth(megahertz)
    pictures = {"depth, m": found, "error, cm": 100 * abs(found - truth.depth)}
    title = f"Median error {np.nanmedian(pictures['error, cm']):.1f} cm"
    return viz.images(pictures, title, limits={"depth, m": (0, 4.2), "error, cm": (0, 10)})


phase_depth = flight_depth(20)
phase_row = summarize_errors("time of flight, 20 MHz", CORNER, phase_depth - truth.depth)
viz.explore(with_frequency, megahertz=[5, 10, 20, 30, 50, 100])

# %% tags=["outcome"]
errors = [np.nanmedian(abs(flight_depth(f) - truth.depth)) for f in (10, 20, 50)]
assert 1.8 < errors[0] / errors[1] < 2.2 and errors[2] > 2
assert np.isnan(phase_depth[on_stool]).mean() > 0.9

# %% [markdown]
r"""
The phase **wraps** at the range $c/2F$, which is 3 m at 50 MHz: the wall jumps to about 1 m, with
no sign that anything is amiss. Real cameras combine several frequencies to undo this.

Here is the corner as four sensors would hand it to a network. Turn it to see the wall edge-on, and
look for the stool.
"""


# %%
def drawn_apart(cloud):
    """The middle of the corner, with the wall and the floor in grey."""
    cloud = cloud[(abs(cloud - [0, 0, 0.7]) < [1.6, 1.3, 0.9]).all(1)]
    backdrop = (cloud[:, 0] < -1.1) | (cloud[:, 2] < 0.04)
    furniture = viz.points(cloud[~backdrop], cloud[~backdrop, 0], limits=(-1.2, 1.4), size=1.3)
    return [viz.points(cloud[backdrop], "grey", size=1), furniture]


clouds = {"laser line": laser_points @ camera.pose[:3, :3].T + camera.position}
sensor_depths = {
    "structured light, dots": dots_depth,
    "coded light": coded_depths["Gray"],
    "time of flight": phase_depth,
}
clouds |= {n: camera.back_project(d)[::2, ::2].reshape(-1, 3) for n, d in sensor_depths.items()}
viz.show({name: drawn_apart(cloud) for name, cloud in clouds.items()}, columns=2, view=(30, 22))

# %% [markdown]
r"""
Only the two-camera rig finds part of the stool, by its outline against the floor. To the others it
is a hole.

### Question 1

A robot must pick white boxes from a moving belt, 2 m below its sensor. Choose between passive
stereo, Gray-coded light, projected dots and time of flight. Rule out two, with a reason for each,
and name a flaw that the data from your choice will still have.
"""

# %% [markdown] tags=["written:choose_a_sensor"]
r"""
Passive stereo fails because white boxes have no texture to match. Gray coding needs 20 photographs
of a still scene, and on a moving belt a pixel's digits would come from different surfaces. Projected
dots need one shot, so I choose them. The data will have a shadow beside each box, fattened edges
from the matching window, and depth in steps.

**Rubric.** 1 point: passive stereo ruled out by texture, and coded light by motion. 1 point: dots
or time of flight, with a true flaw (shadows, edges, steps; or noise, wrapping, dark surfaces).
"""

# %% [markdown]
r"""
## 6. LiDAR

A flickering lamp is no match for sunlight at 50 m. A **LiDAR** puts its light into short pulses
along narrow beams, times each echo, and steers the beams over the scene. A spinning one turns a
column of lasers about ten times a second. Others steer a single beam with prisms or mirrors.
"""

# %%
patterns = {
    "spinning, 16 beams": lidar.spinning_pattern(16, 90, (-15, 15), (-90, 0)).reshape(-1, 3),
    "rosette, by two prisms": lidar.rosette_pattern(3000, 60) @ rotation("z", math.radians(40)).T,
}
marks = []
for name, directions in patterns.items():
    x, y, z = directions.T
    marks.append(viz.dots(np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z)), name, size=2.5))
viz.chart(marks, "Two scan patterns", x="azimuth (°)", y="elevation (°)", equal=True)

# %% [markdown]
r"""
### Exercise 7: from a sweep to points

A spinning LiDAR records a **range image**: one row for each beam's elevation $\theta$ above the
horizontal, one column for each azimuth $\phi$, anticlockwise from +x. A range $r$ is the point

$$r\,(\cos\theta\cos\phi,\ \cos\theta\sin\phi,\ \sin\theta).$$

By hand: $r = 2$, $\theta = -30°$ and $\phi = 90°$ give $(0, 1.73, -1)$. Pulses with no echo are NaN.
Leave them out, and return the other points row by row. The angles come in radians.
"""


# %% tags=["exercise:sweep_points"]
def sweep_points(ranges, elevations, azimuths):
    """(beams, steps), (beams,) and (steps,) -> (N, 3)"""
    ### BEGIN SOLUTION
    level = ranges * elevations.cos()[:, None]
    height = ranges * elevations.sin()[:, None]
    points = torch.stack([level * azimuths.cos(), level * azimuths.sin(), height], dim=2)
    return points[~ranges.isnan()]
    ### END SOLUTION


# %% tags=["check:sweep_points"]
check("sweep_points")

# %% [markdown]
r"""
Here is one sweep of 64 beams from the roof of a car: part of its range image, and then your points.
"""

# %%
street, roof = data.make_street(0), np.array([0, 0, 1.73])
beams = lidar.spinning_pattern(64, 1440)
echoes = data.scenes.scan_street(street, np.random.default_rng(0), beams).attributes
ranges = np.full((64, 1440), np.nan)
ranges.flat[echoes["ray"]] = echoes["range"]
elevations, azimuths = np.radians(np.linspace(2, -24.8, 64)), np.radians(np.arange(-180, 180, 0.25))
sweep = solved("sweep_points")(ranges, elevations, azimuths)
true_hits = street.caster.cast(roof, beams).points[np.isfinite(ranges)]
lidar_errors = np.linalg.norm(roof + sweep - true_hits, axis=1)
lidar_row = summarize_errors("spinning LiDAR", "street", lidar_errors)

sweeps = {"simulated": sweep}
if real_sweep:
    scan = data.read(real_sweep).points
    sweeps["real"] = scan - [*np.median(scan[:, :2], axis=0), 0]  # centred, roughly, on the sensor
viz.show(
    viz.images({"the 120° ahead: range, m": ranges[:, 960:480:-1].repeat(2, 0)}, limits=(0, 40))
)
close = {name: p[abs(p[:, :2]).max(1) < 25] for name, p in sweeps.items()}
viz.show(
    {name: viz.points(p, size=1, limits=(-2.2, 0.8)) for name, p in close.items()},
    view=(200, 45),
    height=520,
)

# %% [markdown]
r"""
Each beam draws a ring on the road. Every object shows only its near side and hides a wedge behind
it. The sky returns nothing, and neither do dark or slanted surfaces far away.

The range error hardly depends on distance. What suffers is density. Our pulses are 0.25° apart
sideways and 0.43° vertically, so 10 m away they fall 4.4 cm and 7.4 cm apart, and a board of
1.8 m × 1.5 m, the back of a car, should get about 830. **Predict** its count at 40 m.
"""

# %%
distances = np.array([5, 10, 20, 40, 80])
boards = [RayCaster(box((x, x + 0.1), (-0.9, 0.9), (0, 1.5))) for x in distances]
board_rng = np.random.default_rng(0)
counts = [len(lidar.lidar_scan(board, roof, beams, board_rng).points) for board in boards]
viz.table({"points on the board": {f"{x} m": n for x, n in zip(distances, counts, strict=True)}})

edges = np.geomspace(5, 60, 12)
density = {
    name: np.histogram(np.hypot(*p.T[:2]), edges)[0] / np.diff(np.pi * edges**2)
    for name, p in sweeps.items()
}
falls = [
    viz.curve(np.sqrt(edges[1:] * edges[:-1]), d, name, marks=True) for name, d in density.items()
]
viz.chart(
    falls, "The whole sweep, by distance", x="distance (m)", y="points per m² of ground", log="y"
)

# %% tags=["outcome"]
assert abs(counts[1] / 830 - 1) < 0.1 and 40 < counts[3] < 65
assert density["simulated"][0] > 100 * density["simulated"][-1]

# %% [markdown]
r"""
Four times as far, one sixteenth of the points: about 50. Within a single sweep the density varies
more than a hundredfold. Remember this when a network chooses neighbourhoods in lessons 5 and 6.

### Question 2

A classifier is trained on 1,024 points drawn uniformly from whole meshes of cars, and then applied
to cars cut out of LiDAR sweeps. Give three differences between the two kinds of cloud, each with
its physical cause. How would you change the training data?
"""

# %% [markdown] tags=["written:mesh_to_lidar"]
r"""
The sweep shows only the side that faces the sensor, and nearer things hide parts of that, because
light stops at the first surface. The count falls as $1/r^2$ and the points lie in rows, because
the beams diverge at fixed angles. Black paint and glass leave holes, because they return too little
light. I would train on simulated sweeps of the meshes, from random distances and headings, with
occluders, noise and dropped returns.

**Rubric.** 1 point: three differences with causes (occlusion, density, pattern, missing returns,
noise). 1 point: training data that reproduces them, by simulation, augmentation or real scans.
"""

# %% [markdown]
r"""
## 7. Computed tomography

Everything so far stops at the first surface. X-rays pass through, weakened by the **attenuation**
$\mu$ of whatever they cross. Of $n_0$ photons sent along a ray, $n$ arrive, and

$$-\ln\frac{n}{n_0} = \int_{\text{ray}} \mu \,\mathrm{d}s.$$

A row of detectors gives one such sum for each of many parallel rays: a **view**. The views of one
slice over half a turn, stacked as rows, form its **sinogram**, in which each small feature traces a
sine wave. Scanners report $\mu$ as a **CT number**, $1000\,(\mu / \mu_\text{water} - 1)$: air is
−1000, water 0, and bone several hundred or more.

To invert, smear each view back along its rays and add them all. By hand, for one dense pixel seen
from two sides, each view is $(0, 1, 0)$:

$$\begin{pmatrix} 0&0&0 \\ 0&1&0 \\ 0&0&0 \end{pmatrix} \;\longrightarrow\; \begin{pmatrix} 0&1&0 \\ 0&1&0 \\ 0&1&0 \end{pmatrix} + \begin{pmatrix} 0&0&0 \\ 1&1&1 \\ 0&0&0 \end{pmatrix} = \begin{pmatrix} 0&1&0 \\ 1&2&1 \\ 0&1&0 \end{pmatrix}.$$

The peak is in the right place, but it has leaked. With many views the leak becomes a blur. To
describe it, write a row as a sum of waves: the **Fourier transform** gives the strength of the wave
of each frequency $\nu$, and those strengths are the row's **spectrum**. Slow waves are the outline,
and fast ones the detail. The blur weights each wave by $1/\lvert\nu\rvert$. **Filtered back-projection** cancels it
beforehand, by multiplying the spectrum of each view by $\lvert\nu\rvert$.

### Exercise 8: the ramp filter

Take the Fourier transform of each row, multiply by the absolute frequency in cycles a sample, and
transform back to real numbers. `torch.fft.fft` and `torch.fft.ifft` go there and back, and
`torch.fft.fftfreq(n)` lists the frequencies for a row of length `n`. The row $(0, 1, 0, 0)$
becomes $(-\tfrac18, \tfrac14, -\tfrac18, 0)$: those negative flanks will erase the other views' leaks.
"""


# %% tags=["exercise:ramp_filter"]
def ramp_filter(rows):
    """(views, detectors) -> (views, detectors)"""
    ### BEGIN SOLUTION
    ramp = torch.fft.fftfreq(rows.shape[1]).abs()
    return torch.fft.ifft(torch.fft.fft(rows) * ramp).real
    ### END SOLUTION


# %% tags=["check:ramp_filter"]
check("ramp_filter")

# %% [markdown]
r"""
We scan a made-up chest, or the real volume in `DATA`, which then plays the truth. Every view is a
dose of radiation. **Predict** how few will do, then try.
"""

# %%
sharpen = solved("ramp_filter")
if real_ct:
    body = tomography.square_slices(data.read(real_ct))
else:
    body = tomography.chest_phantom(*by_scale(SCALE, (64, 20), (112, 48), (224, 96)))
size, pixel = len(body.values), float(np.linalg.norm(body.affine[:3, 0]))
middle = np.rot90(body.values[:, :, body.values.shape[2] // 2])


def reconstruct(rows):
    # Padding keeps the Fourier transform from joining a row's two ends.
    return tomography.ct_numbers(
        tomography.back_project(sharpen(tomography.padded(rows)), pixel, size)
    )


def with_views(views=180):
    rows = tomography.sinogram(middle, pixel, views, np.random.default_rng(0))
    found = reconstruct(rows)
    pictures = {
        "truth": middle,
        "sinogram": rows[np.arange(rows.shape[1]) * views // rows.shape[1]],
    }
    pictures |= {
        "smeared back": tomography.back_project(rows, pixel, size),
        "filtered first": found,
    }
    title = f"Median error {np.median(abs(found - middle)):.0f} CT units"
    shades = dict.fromkeys(["truth", "filtered first"], (-1000, 700))
    return viz.images(pictures, title, colorscale="gray", limits=shades)


viz.explore(with_views, views=[1, 2, 4, 8, 16, 32, 64, 180])

# %% [markdown]
r"""
Too few views leave streaks. They fade once there are about as many views as pixels across.

Slice upon slice gives a **volume**, and a threshold turns the volume into a surface, by lesson 1's
marching cubes. At −400 the surface is wherever air meets tissue; at 180 it is bone. We measure how
far our bone lies from the bone of the true volume. That flatters the scanner, since this truth has
no detail finer than the scanner's own pixels.
"""


# %%
@cached
def scan_volume(volume):
    """Simulate a CT scan of each slice of `volume`, and return the reconstructed volume."""
    rng = np.random.default_rng(0)
    sinograms = (tomography.sinogram(s, pixel, size, rng) for s in np.moveaxis(volume.values, 2, 0))
    return Volume(np.stack([reconstruct(rows) for rows in sinograms], 2), volume.affine)


scanned = scan_volume(body)
skin, bone, true_bone = (
    tomography.surface_above(v, t) for v, t in ((scanned, -400), (scanned, 180), (body, 180))
)
bone_errors = RayCaster(true_bone).distance(bone.vertices) / 1000
ct_row = summarize_errors("CT, surface of bone", f"body, {pixel:.1f} mm pixels", bone_errors)
viz.show({"above −400": viz.mesh(skin, "sand"), "above 180": viz.mesh(bone, "grey")}, view=(70, 35))

# %% tags=["outcome"]
sinograms = [tomography.sinogram(middle, pixel, n, np.random.default_rng(0)) for n in (16, 180)]
few, many = (np.median(abs(reconstruct(rows) - middle)) for rows in sinograms)
assert many < 25 and few > 3 * many
assert ct_row["median"] < pixel / 2

# %% [markdown]
r"""
**Magnetic resonance imaging** (MRI) also fills a grid, from the radio signals of hydrogen in a strong
magnet. Its cells may hold more than one number: several contrasts of the tissue, as in lesson 3; a
series in time that follows the brain's activity (functional MRI); or the directions in which water
spreads along nerve fibres (diffusion tensor imaging). To a network these are just more channels.

## 8. Taking stock
"""

# %%
results = [stereo_row, multiview_row, laser_row, plain_row, dots_row, *coded_rows.values()]
results += [phase_row, lidar_row, ct_row]
viz.table(
    {
        row["sensor"]: {"scene": row["scene"], "points": f"{row['points']:,}"}
        | {"median error": f"{row['median']:.1f} mm", "over 10 cm": f"{row['gross']:.1%}"}
        for row in results
    },
    "sensor",
)

# %% tags=["outcome"]
assert len({row["sensor"] for row in results}) == 10

# %% [markdown]
r"""
Read the last two columns together: a small median can hide many gross errors. The simulated rows
reflect the baselines, lamps and noise that we chose, so they do not rank products. They are of the
size that real devices show:

| Sensor | Here | Published |
|---|---|---|
| Projected dots | median of 2 to 3 cm, at 2 to 4 m | first Kinect: from a few millimetres nearby to about 4 cm at its greatest range (Khoshelham and Oude Elberink) |
| Spinning LiDAR | 64 beams, with 2 cm of noise put in | KITTI's scanner: 64 beams, accurate to 2 cm, out to 120 m (Geiger et al.) |

**What to remember.** Triangulation needs a correspondence and a baseline; its error grows as $z^2$,
and it casts shadows. Time of flight needs neither, but it needs an echo, and a LiDAR's points thin
out as $1/r^2$. Only tomography sees inside. A gap in a scan means "unknown", never "empty".

**Its limits.** Our surfaces are matt, our scenes still and our calibration perfect. Real light bounces
more than once, passes through glass and glances off mirrors. A pixel on an edge mixes two depths and
floats between them, a moving LiDAR skews its sweep, and metal streaks a CT. Expect real data to be
worse than ours.

**Papers**

- Scharstein, Hirschmüller, Kitajima, Krathwohl, Nešić, Wang and Westling. *High-Resolution Stereo
  Datasets with Subpixel-Accurate Ground Truth.* GCPR 2014: the source of the motorcycle.
- Lowe. *Distinctive Image Features from Scale-Invariant Keypoints.* IJCV 2004.
- Fischler and Bolles. *Random Sample Consensus.* Communications of the ACM, 1981.
- Khoshelham and Oude Elberink. *Accuracy and Resolution of Kinect Depth Data for Indoor Mapping
  Applications.* Sensors, 2012.
- Sarbolandi, Lefloch and Kolb. *Kinect Range Sensing: Structured-Light versus Time-of-Flight
  Kinect.* CVIU 2015.
- Geiger, Lenz, Stiller and Urtasun. *Vision Meets Robotics: The KITTI Dataset.* IJRR 2013.
- Kak and Slaney. *Principles of Computerized Tomographic Imaging.* 1988.
"""

# %%
progress()
