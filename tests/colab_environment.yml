# Colab's versions of what the kit uses, from the pip-freeze.txt of googlecolab/backend-info
# (October 2026). Like Colab, it lacks Open3D, trimesh, plyfile and laspy.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pip
  - pip:
      - anywidget==0.9.21
      - cloudpickle==3.1.2
      - filelock==4.2.4
      - h5py==3.14.0
      - ipykernel==6.17.1
      - ipython==7.34.0
      - ipywidgets==7.7.1
      - jupyter_client==7.4.9
      - matplotlib==3.10.0
      - nbformat==5.11.1
      - nibabel==5.4.2
      - numba==0.61.2
      - numpy==2.1.3
      - pandas==2.2.3
      - pillow==11.3.0
      - plotly==5.24.1
      - pooch==1.9.0
      - psutil==5.9.5
      - safetensors==0.8.0
      - scikit-image==0.25.2
      - scikit-learn==1.6.1
      - scipy==1.16.3
      - torch==2.11.0
      - tqdm==4.67.3
      - traitlets==5.7.1
