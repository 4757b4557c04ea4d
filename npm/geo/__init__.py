"""The ground: grids, regridding, the satellite's viewing angle, and terrain."""
