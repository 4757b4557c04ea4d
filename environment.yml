# conda env create -f environment.yml, from the root of a checkout. Then: nowcast demo
name: npm-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu>=2.6  # or pytorch-gpu
  - cartopy>=0.25,<0.26  # 0.26 breaks GeoViews' projections
  - dask-core
  - geopandas-base
  - geoviews-core
  - h5py
  - holoviews
  - huggingface_hub
  - hvplot
  - ipywidgets
  - jupyterlab
  - matplotlib-base
  - netcdf4
  - panel
  - papermill
  - pyogrio
  - python-eccodes
  - rasterio
  - scipy
  - xarray
  - zarr
  - pip
  # The project itself, and what conda-forge lacks or cannot solve with the above, such as satpy.
  - pip:
      - --editable .[all]
