# The environment of `make env`, for conda. pyproject.toml lists the packages, which come from PyPI.
# docs/setup.md shows how to choose PyTorch's CPU or CUDA build.
name: course3d
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --editable .[lab,instructor,site,dev]
