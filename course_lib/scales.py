"""The three sizes at which every lesson, data set and recipe exists."""

SCALES = ("smoke", "laptop", "paper")


def by_scale[T](scale: str, smoke: T, laptop: T, paper: T) -> T:
    """The one of three values that belongs to `scale`."""
    if scale not in SCALES:
        raise ValueError(f"The scale must be one of {', '.join(SCALES)}, not {scale!r}.")
    return (smoke, laptop, paper)[SCALES.index(scale)]
