"""Forecasts that other programs wrote, as runs: CF NetCDF or Zarr, pysteps' export, and GRIB."""
