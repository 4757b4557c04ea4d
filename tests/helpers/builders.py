"""Files built to the published layouts of formats for which no real sample can be shipped.

Each builder takes a folder, a UTC time and `field(lon, lat)`, in K or mm/h, and returns the file,
under the name that its provider gives it. Geometry and calibration are worked out here, apart from
the readers. `box=(west, south, east, north)` keeps a large file cheap: `field` is then evaluated
only around the box, and the rest is clear and dry.
"""

import gzip
import shutil
import struct
from functools import lru_cache
from pathlib import Path

import cv2
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyproj

KOREA = "+proj=lcc +lat_1=30 +lat_2=60 +lat_0=38 +lon_0=126 +ellps=WGS84"
GK2A_DISK = "+proj=geos +lon_0=128.2 +h=35785863 +a=6378137 +b=6356752.3 +sweep=y"
GK2A_CALIBRATION = {  # wavenumber, bits, gain, offset, c0, c1, c2
    "ir105": (966.153383926055, 13, -0.0198196955025196, 161.580139160156,
              -0.142866448475177, 1.00064069572049, -5.50443294960498e-07),
    "wv063": (1617.60924253134, 12, -0.0108914673328399, 44.1777038574218,
              -1.76279494011147, 1.00414910562278, -9.83310914319385e-07),
    "wv073": (1365.24999202444, 13, -0.0096982717514038, 79.0608520507812,
              -0.0613124859696595, 1.00019008722941, -1.05863656750499e-07),
}  # fmt: skip
CLEAR = 285.0


def storm(lon0, lat0, radius=0.5, clear=CLEAR, core=205.0):
    """A round cloud as a `field`. `clear=0, core=20` makes it rain instead."""

    def field(lon, lat):
        east = ((lon - lon0 + 180) % 360 - 180) * np.cos(np.radians(lat0))
        return clear + (core - clear) * np.exp(-(east**2 + (lat - lat0) ** 2) / radius**2)

    return field


@lru_cache(maxsize=3)
def _places(crs, x0, dx, nx, y0, dy, ny, box):
    """The window around `box` of a grid in file order, and its longitudes and latitudes."""
    x, y, project = x0 + dx * np.arange(nx), y0 + dy * np.arange(ny), pyproj.Proj(crs) if crs else None
    window = (slice(0, ny), slice(0, nx))
    if box:
        lon, lat = np.meshgrid(np.linspace(box[0] - 1, box[2] + 1), np.linspace(box[1] - 1, box[3] + 1))
        at_x, at_y = project(lon, lat) if project else (lon, lat)
        seen = np.isfinite(at_x)
        spans = ((at_y[seen] - y0) / dy, (at_x[seen] - x0) / dx)
        window = tuple(slice(max(0, int(span.min())), max(0, int(span.max()) + 2)) for span in spans)
    lon, lat = np.meshgrid(x[window[1]], y[window[0]])
    if project:
        lon, lat = project(lon, lat, inverse=True)
    return window, *(np.where(np.isfinite(lat), axis, np.nan) for axis in (lon, lat))


def _paint(field, layout, box, background, encode=np.float32, cut=False):
    """`encode(field)` on the grid `layout`, or with `cut` only around `box`. Space is `encode(NaN)`."""
    window, lon, lat = _places(*layout, box and tuple(box))
    painted = encode(np.where(np.isnan(lat), np.nan, field(lon, lat)))
    if cut:
        return painted
    values = np.full((layout[6], layout[3]), encode(np.array(background, "f8")))
    values[window] = painted
    return values


def _new(folder, name):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder) / name


def _gk2a_words(channel, kelvin):
    wavenumber, _, gain, offset, c0, c1, c2 = GK2A_CALIBRATION[channel]
    effective = (np.sqrt(c1**2 - 4 * c2 * (c0 - kelvin)) - c1) / (2 * c2)
    radiance = 1.191042868e-5 * wavenumber**3 / np.expm1(1.43877696 * wavenumber / effective)
    return np.where(np.isnan(kelvin), 32768, np.rint((radiance - offset) / gain).clip(0)).astype("u2")


@lru_cache(maxsize=1)
def _gk2a_noise():
    """A few counts on the disk, so that the file packs no better than a real one, and where space is."""
    across = (np.arange(5500, dtype="f4") - 2749.5) / 2712
    space = across**2 + across[:, None] ** 2 > 1
    return np.random.default_rng(0).integers(0, 4, (5500, 5500), "u1") * ~space, space


def gk2a(folder, time, field, channel="ir105", *, area="fd", box=None, noise=False, words=None):
    """The 5500 x 5500 full disk, or with `area="ko"` the Korea grid. `words` sets {(row, column): word}."""
    time, (_, bits, gain, offset, c0, c1, c2) = pd.Timestamp(time), GK2A_CALIBRATION[channel]
    if area == "fd":
        step = 35785863 * np.radians(2**16 / 20425338.9033394)
        layout, sector = (GK2A_DISK, -2749.5 * step, step, 5500, 2749.5 * step, -step, 5500), "fd020ge"
        start = (time - pd.Timestamp("2000-01-01 12:00")).total_seconds() + 32.459
        attrs = {
            "satellite_name": "GK-2A", "projection_type": "GEOS", "observation_mode": "FD",
            "channel_spatial_resolution": "2.0", "number_of_columns": 5500, "number_of_lines": 5500,
            "sub_longitude": 2.23751210105673, "cfac": 20425338.9033394, "lfac": -20425338.9033394,
            "coff": 2750.5, "loff": 2750.5, "nominal_satellite_height": 42164000.0,
            "earth_equatorial_radius": 6378137.0, "earth_polar_radius": 6356752.3,
            "DN_to_Radiance_Gain": gain, "DN_to_Radiance_Offset": offset,
            "Teff_to_Tbb_c0": c0, "Teff_to_Tbb_c1": c1, "Teff_to_Tbb_c2": c2,
            "Plank_constant_h": 6.62606957e-34, "light_speed": 299792458.0,
            "Boltzmann_constant_k": 1.3806488e-23, "mission_reference_time": f"{time:%Y%m%d_%H%M%S}",
            "observation_start_time": start, "observation_end_time": start + 540,
        }  # fmt: skip
        dims, chunks = ("dim_image_y", "dim_image_x"), (1375, 1375)
    else:
        layout, sector = (KOREA, -899000, 2000, 900, 899000, -2000, 900), "ko020lc"
        attrs = {
            "standard_parallel1": 30.0, "standard_parallel2": 60.0, "origin_latitude": 38.0,
            "central_meridian": 126.0, "pixel_size": 2000.0, "image_width": 900, "image_height": 900,
            "upper_left_easting": -899000.0, "upper_left_northing": 899000.0,
        }  # fmt: skip
        dims, chunks = ("dim_y", "dim_x"), (900, 900)
    values = _paint(field, layout, box, CLEAR, lambda kelvin: _gk2a_words(channel, kelvin))
    if noise:
        counts, space = _gk2a_noise()
        values = np.where(space, np.uint16(32768), values + counts)
    for cell, word in (words or {}).items():
        values[cell] = word
    path = _new(folder, f"gk2a_ami_le1b_{channel}_{sector}_{time:%Y%m%d%H%M}.nc")
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(attrs)
        for dim, size in zip(dims, values.shape, strict=True):
            file.createDimension(dim, size)
        image = file.createVariable(
            "image_pixel_values", "u2", dims, zlib=True, complevel=1, chunksizes=chunks
        )
        image.setncatts({"channel_name": channel.upper(), "number_of_valid_bits_per_pixel": np.uint8(bits)})
        image[:] = values
        position = file.createVariable("sc_position", "f8")
        position.sc_position_center_pixel = [-26074600.0, 33134900.0, 0.0]
    return path


def gk2a_again(path, time):
    """A copy of a full disk for another slot, far quicker than building one. It is up to 1 K off, so no repeat."""
    time = pd.Timestamp(time)
    copy = _new(path.parent / "again", f"{path.name[:-15]}{time:%Y%m%d%H%M}.nc")
    shutil.copyfile(path, copy)
    with netCDF4.Dataset(copy, "a") as file:
        file.Teff_to_Tbb_c0 += 0.05 * (time.value // (600 * 10**9) % 19)
    return copy


def goes(folder, time, field, channel="ir105", *, satellite=19, box=None, product="L1b-Rad", cut=False):
    """An ABI full disk: radiances, or with `product="L2-CMIP"` or `"L2-MCMIP"` temperatures.

    With `cut` the file holds only the rows and columns around `box`, and is much quicker to build.
    """
    time, height = pd.Timestamp(time) + pd.Timedelta(seconds=20), 35786023.0
    longitude = -75.0 if satellite in (16, 19) else -137.0
    band = {"ir105": 13, "wv063": 8, "wv073": 10}[channel]
    fk1, fk2, bc1, bc2 = 10803.3, 1392.74, 0.0755, 0.99975
    crs = f"+proj=geos +lon_0={longitude} +h={height} +a=6378137 +b=6356752.31414 +sweep=x"
    layout = (crs, -0.151844 * height, 5.6e-5 * height, 5424, 0.151844 * height, -5.6e-5 * height, 5424)
    radiances = product == "L1b-Rad"
    scale, offset = (0.04572892, -1.6443) if radiances else (0.06145332, 89.62)

    def encode(kelvin):
        stored = fk1 / np.expm1(fk2 / (kelvin * bc2 + bc1)) if radiances else kelvin
        return np.where(np.isnan(kelvin), 4095, np.rint((stored - offset) / scale)).astype("i2")

    window = _places(*layout, tuple(box))[0] if cut else (slice(None), slice(None))
    counts, end = _paint(field, layout, box, CLEAR, encode, cut), time + pd.Timedelta(seconds=570)
    named = "" if product == "L2-MCMIP" else f"C{band:02}"
    stamps = f"s{time:%Y%j%H%M%S}6_e{end:%Y%j%H%M%S}4_c{end:%Y%j%H%M%S}9"
    path = _new(folder, f"OR_ABI-{product}F-M6{named}_G{satellite}_{stamps}.nc")
    with netCDF4.Dataset(path, "w") as file:

        def add(name, dtype, dims=(), value=0, fill=None, **attrs):
            chunks = np.minimum(counts.shape, 226)
            packing = {"zlib": True, "complevel": 1, "chunksizes": chunks} if len(dims) == 2 else {}
            variable = file.createVariable(name, dtype, dims, fill_value=fill, **packing)
            variable.set_auto_maskandscale(False)
            variable.setncatts(attrs)
            variable[...] = value

        file.setncatts({
            "platform_ID": f"G{satellite}", "spatial_resolution": "2km at nadir", "scene_id": "Full Disk",
            "time_coverage_start": f"{time:%Y-%m-%dT%H:%M:%S}.6Z",
            "time_coverage_end": f"{end:%Y-%m-%dT%H:%M:%S}.4Z",
        })  # fmt: skip
        for axis, sign, kept in (("y", -1, window[0]), ("x", 1, window[1])):
            cells = np.arange(5424)[kept]
            file.createDimension(axis, len(cells))
            packing = {"scale_factor": np.float32(sign * 5.6e-5), "add_offset": np.float32(-sign * 0.151844)}
            add(axis, "i2", (axis,), cells, units="rad", **packing)
        for suffix in [""] if named else ["_C08", "_C10", "_C13"]:
            add(
                "Rad" if radiances else f"CMI{suffix}", "i2", ("y", "x"), counts, 4095, _Unsigned="true",
                scale_factor=np.float32(scale), add_offset=np.float32(offset),
                units="mW m-2 sr-1 (cm-1)-1" if radiances else "K", grid_mapping="goes_imager_projection",
            )  # fmt: skip
            add(f"DQF{suffix}", "i1", ("y", "x"), -(counts == 4095).astype("i1"), -1, _Unsigned="true")
        add(
            "goes_imager_projection", "i4", grid_mapping_name="geostationary", sweep_angle_axis="x",
            perspective_point_height=height, semi_major_axis=6378137.0, semi_minor_axis=6356752.31414,
            latitude_of_projection_origin=0.0, longitude_of_projection_origin=longitude,
        )  # fmt: skip
        scalars = {
            "planck_fk1": fk1, "planck_fk2": fk2, "planck_bc1": bc1, "planck_bc2": bc2, "yaw_flip_flag": 0,
            "nominal_satellite_subpoint_lat": 0, "nominal_satellite_subpoint_lon": longitude,
            "nominal_satellite_height": height / 1000,
        }  # fmt: skip
        for name, value in scalars.items():
            add(name, "f4", value=value)
    return path


def seviri(folder, time, field, *, box=None, longitude=0.0, lines=(1, 3712)):
    """A native Level 1.5 file of the three channels, laid out by satpy's record types.

    `lines` counts from the south, from 1. `field` gives all three channels.
    """
    from satpy.readers.core.seviri import CALIB
    from satpy.readers.seviri_l1b_native_hdr import get_native_header, native_trailer

    time, step = pd.Timestamp(time), 3000.403165817
    crs = f"+proj=geos +lon_0={longitude} +h=35785831 +a=6378169 +b=6356583.8"
    count = lines[1] - lines[0] + 1
    layout = (crs, 1855 * step, -step, 3712, (lines[0] - 1856) * step, step, count)  # from the south-east
    kelvin = _paint(field, layout, box, CLEAR)
    header = np.zeros(1, get_native_header(True))
    header["15_MAIN_PRODUCT_HEADER"]["FormatName"] = (b"FormatName                  : ", b"NATIVE\n")
    stated = {
        "SelectedBandIDs": "----XX--X---", "SouthLineSelectedRectangle": lines[0],
        "NorthLineSelectedRectangle": lines[1], "EastColumnSelectedRectangle": 1,
        "WestColumnSelectedRectangle": 3712, "NumberLinesVISIR": count, "NumberColumnsVISIR": 3712,
        "NumberLinesHRV": 3 * count, "NumberColumnsHRV": 11136,
    }  # fmt: skip
    for name, value in stated.items():
        header["15_SECONDARY_PRODUCT_HEADER"][name] = (f"{name:28}: ".encode(), f"{value:<49}\n".encode())
    about = header["15_DATA_HEADER"]
    about["SatelliteStatus"]["SatelliteDefinition"]["SatelliteId"] = 324
    about["GeometricProcessing"]["EarthModel"] = (2, 6378.169, 6356.5838, 6356.5838)
    since = time - pd.Timestamp("1958-01-01")
    for name, seconds in (("TrueRepeatCycleStart", 9), ("PlannedRepeatCycleEnd", 909)):
        clock = (since.days, 1000 * (since.seconds + seconds), 0, 0)
        about["ImageAcquisition"]["PlannedAcquisitionTime"][name] = clock
    orbit = about["SatelliteStatus"]["Orbit"]["OrbitPolynomial"]
    orbit["StartTime"][0, 0], orbit["EndTime"][0, 0] = (since.days - 1, 0), (since.days + 2, 0)
    orbit["X"][0, 0, 0], orbit["Y"][0, 0, 0] = (
        2 * 42164 * f(np.radians(longitude)) for f in (np.cos, np.sin)
    )
    image = about["ImageDescription"]
    image["ProjectionDescription"]["LongitudeOfSSP"] = longitude
    image["ReferenceGridVIS_IR"] = (3712, 3712, step / 1000, step / 1000, 2)
    image["Level15ImageProduction"]["PlannedChanProcessing"] = 2
    records = np.zeros((count, 3), [("before", "u1", 62), ("flags", "u1", 3), ("counts", "u1", 4640)])
    records["flags"] = 1
    for at, (index, band, slope) in enumerate(((4, "WV_062", 0.03), (5, "WV_073", 0.05), (8, "IR_108", 0.2))):
        about["RadiometricProcessing"]["Level15ImageCalibration"][0, index] = (slope, -51 * slope)
        wavenumber, alpha, beta = (CALIB[324][band][key] for key in ("VC", "ALPHA", "BETA"))
        radiance = 1.19104e-5 * wavenumber**3 / np.expm1(1.43877 * wavenumber / (alpha * kelvin + beta))
        counts = (
            np.nan_to_num(np.rint(radiance / slope + 51)).clip(0, 1023).astype("u8").reshape(count, -1, 4)
        )
        fives = (counts << np.array([30, 20, 10, 0], "u8")).sum(axis=2).astype(">u8")
        records["counts"][:, at] = fives[..., None].view("u1")[..., 3:].reshape(count, -1)
    end = time + pd.Timedelta(seconds=763)
    path = _new(folder, f"MSG4-SEVI-MSG15-0100-NA-{end:%Y%m%d%H%M%S}.846000000Z-NA.nat")
    path.write_bytes(header.tobytes() + records.tobytes() + np.zeros(1, native_trailer).tobytes())
    return path


def seviri_hrit(folder, time, field, *, segment=5):
    """One uncompressed IR_108 segment of 464 lines, with its prologue and epilogue."""
    from satpy.readers.seviri_l1b_native_hdr import (
        get_native_header,
        hrit_epilogue,
        hrit_prologue,
    )

    native = seviri(folder, time, field, lines=(464 * segment - 463, 464 * segment))
    content, layout = native.read_bytes(), get_native_header(True)
    native.unlink()
    about, prologue = np.frombuffer(content, layout, 1)["15_DATA_HEADER"], np.zeros(1, hrit_prologue)
    for name in prologue.dtype.names:
        prologue[name] = about[name]
    prologue["ImageDescription"]["Level15ImageProduction"]["ImageProcDirection"] = 1
    counts = np.frombuffer(content, "u1", 464 * 3 * 4705, layout.itemsize).reshape(464, 3, -1)[:, 2, 65:]
    loff = 1856 - 464 * (segment - 1)
    records = {
        1: struct.pack(">BHHB", 10, 3712, 464, 0),
        2: struct.pack(">32s4i", b"GEOS(+000.0)".ljust(32), -13642337, -13642337, 1856, loff),
        5: bytes(7),
        128: struct.pack(">hbHHHb", 324, 9, segment, 1, 8, 0),
        129: struct.pack(">iHI3B", 0, 0, 0, 1, 1, 1) * 464,
    }
    parts = {
        "_________-PRO______": ({}, prologue.tobytes()),
        "_________-EPI______": ({}, bytes(hrit_epilogue.itemsize)),
        f"IR_108___-{segment:06}___": (records, counts.tobytes()),
    }
    for part, (stated, body) in parts.items():
        header = b"".join(struct.pack(">BH", key, len(record) + 3) + record for key, record in stated.items())
        path = _new(folder, f"H-000-MSG4__-MSG4________-{part}-{pd.Timestamp(time):%Y%m%d%H%M}-__")
        path.write_bytes(struct.pack(">BHBIQ", 0, 16, 0, 16 + len(header), 8 * len(body)) + header + body)
    return path


FCI_BANDS = {
    "ir105": ("ir_105", 949.97),
    "wv063": ("wv_63", 1597.22),
    "wv073": ("wv_73", 1359.57),
}  # with cm-1
_FCI_OTHERS = [
    "vis_04", "vis_05", "vis_06", "vis_08", "vis_09", "nir_13", "nir_16", "nir_22", "ir_38", "ir_87", "ir_97",
    "ir_123", "ir_133",
]  # fmt: skip
_FCI_STATE = [
    *(f"celestial/{name}" for name in ("earth_sun_distance", "subsolar_latitude", "subsolar_longitude")),
    *(
        f"platform/{name}"
        for name in ("platform_altitude", "subsatellite_latitude", "subsatellite_longitude")
    ),
    "celestial/sun_satellite_distance",
]


def fci(folder, time, field, *, chunks=range(1, 41), box=None, jpeg_ls=False):
    """BODY chunks of an FCI full disk, south first, as a list. `field` gives all three channels.

    The other 13 channels are there, as satpy demands, and empty. `jpeg_ls` packs the counts as EUMETSAT does.
    """
    time, height, step = pd.Timestamp(time), 35786400.0, 5.58871526031607e-5
    crs = f"+proj=geos +lon_0=0 +h={height} +a=6378137 +rf=298.257223563 +sweep=y"
    paths = []
    for chunk in chunks:
        first, last = 5568 * (chunk - 1) // 40 + 1, 5568 * chunk // 40
        cell = step * height
        layout = (crs, -2783.5 * cell, cell, 5568, (first - 2784.5) * cell, cell, last - first + 1)
        kelvin = _paint(field, layout, box, CLEAR)
        start, end = (time + pd.Timedelta(seconds=7 + 14 * at) for at in (chunk - 1, chunk))
        name = (
            f"W_XX-EUMETSAT-Darmstadt,IMG+SAT,MTI1+FCI-1C-RRAD-FDHSI-FD--CHK-BODY---NC4E_C_EUMT_{end:%Y%m%d%H%M%S}_"
            f"IDPFI_OPE_{start:%Y%m%d%H%M%S}_{end:%Y%m%d%H%M%S}_N_{'JLS' if jpeg_ls else ''}_O_"
            f"{6 * time.hour + time.minute // 10 + 1:04}_{chunk:04}.nc"
        )
        paths.append(_new(folder, name))
        _write_fci_chunk(paths[-1], kelvin, range(first, last + 1), height, step, jpeg_ls)
    return paths


def fci_for_africa(folder, time, field, *, box=None):
    """The 3 km disk of `ir_105` in one file, as EUMETCast sends it."""
    time, height, step = pd.Timestamp(time), 35786400.0, 1.5 * 5.58871526031607e-5
    crs, cell = f"+proj=geos +lon_0=0 +h={height} +a=6378137 +rf=298.257223563 +sweep=y", step * height
    kelvin = _paint(field, (crs, -1855.5 * cell, cell, 3712, -1855.5 * cell, cell, 3712), box, CLEAR)
    start, end = (f"{time + pd.Timedelta(seconds=seconds):%Y%m%d%H%M%S}" for seconds in (7, 567))
    name = (
        f"W_XX-EUMETSAT-Darmstadt,IMG+SAT,MTI1+FCI-1C-RRAD-3KM-AF-IR105-x-x---NC4E_C_EUMT_{end}_IDPFI_OPE_"
        f"{start}_{end}_N__C_{6 * time.hour + time.minute // 10 + 1:04}_0000.nc"
    )
    _write_fci_chunk(path := _new(folder, name), kelvin, range(1, 3713), height, step, False, ["ir105"])
    return path


def _write_fci_chunk(path, kelvin, rows, height, step, jpeg_ls, only=None):
    import h5netcdf
    import hdf5plugin

    packing = dict(hdf5plugin.FciDecomp()) if jpeg_ls else {"compression": "gzip", "compression_opts": 1}
    with h5netcdf.File(path, "w") as file:
        file.attrs["platform"] = "MTI1"
        file.dimensions = {"index": 1}
        for name in (
            "index",
            "time",
            "data/swath_direction",
            "data/swath_number",
            *map("state/{}".format, _FCI_STATE),
        ):
            file.create_variable(name, ("index",), data=np.full(1, height if "altitude" in name else 0.0))
        file.create_variable("data/mtg_geos_projection", data=np.int32(0)).attrs.update({
            "grid_mapping_name": "geostationary", "sweep_angle_axis": "y", "perspective_point_height": height,
            "semi_major_axis": 6378137.0, "inverse_flattening": 298.257223563, "longitude_of_projection_origin": 0.0,
        })  # fmt: skip
        every = [*FCI_BANDS.values(), *((band, 0) for band in _FCI_OTHERS)]
        for band, wavenumber in map(FCI_BANDS.get, only) if only else every:
            group = file.create_group(f"data/{band}/measured")
            ny, nx = kelvin.shape if wavenumber else (1, 1)
            group.dimensions = {"y": ny, "x": nx}
            a, b, c1, c2, scale = 0.999, 0.36, 1.191042e-5, 1.438777, 0.05 if band == "ir_105" else 0.012
            scalars = {
                "start_position_row": np.uint16(rows[0]), "end_position_row": np.uint16(rows[-1]),
                "start_position_column": np.uint16(1), "end_position_column": np.uint16(kelvin.shape[1]),
                "radiance_to_bt_conversion_coefficient_wavenumber": wavenumber,
                "radiance_to_bt_conversion_coefficient_a": a, "radiance_to_bt_conversion_coefficient_b": b,
                "radiance_to_bt_conversion_constant_c1": c1, "radiance_to_bt_conversion_constant_c2": c2,
                "radiance_unit_conversion_coefficient": 1.0, "channel_effective_solar_irradiance": 0.0,
            }  # fmt: skip
            for name, value in scalars.items():
                group.create_variable(name, data=value if "position" in name else np.float32(value))
            # Rows count from the south and columns from the west, but the angle x is positive westward.
            for axis, numbers, sign in (("x", range(1, nx + 1), -1), ("y", rows[:ny], 1)):
                stated = {
                    "scale_factor": sign * step,
                    "add_offset": -sign * (kelvin.shape[1] + 1) / 2 * step,
                    "units": "radian",
                }
                group.create_variable(axis, (axis,), data=np.array(numbers, "u2")).attrs.update(stated)
            for name in ("pixel_quality", "index_map"):
                group.create_variable(name, ("y", "x"), "u1", chunks=(ny, nx))
            options = packing if wavenumber else {}
            counts = group.create_variable(
                "effective_radiance", ("y", "x"), "u2", chunks=(ny, nx), fillvalue=65535, **options
            )
            counts.attrs.update({
                "scale_factor": np.float32(scale), "add_offset": np.float32(-10 * scale), "warm_scale_factor": 0.0,
                "warm_add_offset": 0.0, "valid_range": np.uint16([0, 4095]), "units": "mW.m-2.sr-1.(cm-1)-1",
                "long_name": "Effective radiance", "ancillary_variables": "pixel_quality",
            })  # fmt: skip
            if wavenumber:
                radiance = c1 * wavenumber**3 / np.expm1(c2 * wavenumber / (a * kelvin + b))
                counts[...] = np.nan_to_num(np.rint(radiance / scale + 10), nan=65535).astype("u2")


def fy4b(folder, time, field):
    """Rows 500 to 699 of an AGRI disk at 4 km, from 105E, placed as satpy places them. `field` gives all channels."""
    time, height, table = pd.Timestamp(time), 35785863.0, np.linspace(340, 170, 4096).astype("f4")
    crs, cell = (
        f"+proj=geos +lon_0=105 +h={height} +a=6378137 +b=6356752.3",
        height * np.radians(2**16 / 10233137),
    )
    kelvin = _paint(field, (crs, -1373.5 * cell, cell, 2748, 873.5 * cell, -cell, 200), None, 0)
    counts = np.nan_to_num(np.rint((340 - kelvin) / 170 * 4095), nan=65535).astype("u2")
    end = time + pd.Timedelta(seconds=899)
    name = (
        f"FY4B-_AGRI--_N_REGC_1050E_L1-_FDI-_MULT_NOM_{time:%Y%m%d%H%M%S}_{end:%Y%m%d%H%M%S}_4000M_V0001.HDF"
    )
    with h5py.File(path := _new(folder, name), "w") as file:
        file.attrs.update({
            "Satellite Name": "FY4B", "Sensor Identification Code": "AGRI", "NOMCenterLat": 0.0, "NOMCenterLon": 105.0,
            "NOMSatHeight": height, "Begin Pixel Number": 0, "End Line Number": 699, "RegLength": 200, "RegWidth": 2748,
            "Semimajor axis of ellipsoid": 6378137.0, "Semiminor axis of ellipsoid": 6356752.3,
            "Observing Beginning Date": f"{time:%Y-%m-%d}", "Observing Beginning Time": f"{time:%H:%M}:02.1",
            "Observing Ending Date": f"{end:%Y-%m-%d}", "Observing Ending Time": f"{end:%H:%M:%S}",
        })  # fmt: skip
        for band in range(9, 15):
            file.create_dataset(f"Data/NOMChannel{band:02}", data=counts).attrs["FillValue"] = np.uint16(
                [65535]
            )
            file.create_dataset(f"Calibration/CALChannel{band:02}", data=table).attrs["valid_range"] = [
                100,
                500,
            ]
    return path


def insat(folder, time, field):
    """An INSAT-3D imager file with a tenth of the rows and columns, placed as satpy places them.

    `field` gives every infrared channel.
    """
    import h5netcdf

    time, height, table = pd.Timestamp(time), 35778490.0, np.linspace(340, 170, 1024).astype("f4")
    crs = f"+proj=geos +lon_0=82 +h={height} +a=6378137 +b=6356752.314245"
    path = _new(
        folder, f"3DIMG_{time:%d%b%Y_%H%M}_L1B_STD_V01R00.h5".replace(f"{time:%b}", f"{time:%b}".upper())
    )
    with h5netcdf.File(path, "w") as file:
        file.attrs.update({
            "Acquisition_Start_Time": f"{time:%d-%b-%YT%H:%M}:08", "Acquisition_End_Time": f"{time:%d-%b-%YT%H}:27:00",
            "Nominal_Central_Point_Coordinates(degrees)_Latitude_Longitude": [0.0, 82.0],
            "Nominal_Altitude(km)": 36000.0, "Observed_Altitude(km)": height / 1000,
        })  # fmt: skip
        file.dimensions = {"time": 1, "GreyCount": 1024}
        for bands, suffix, number, size in (
            (("MIR", "TIR1", "TIR2"), "", "", 280), (("WV",), "_WV", "1", 140), (("VIS", "SWIR"), "_VIS", "2", 4)
        ):  # fmt: skip
            dims, cell = (f"GeoY{number}", f"GeoX{number}"), height * np.radians(18 / size)
            file.dimensions.update(dict.fromkeys(dims, size))
            kelvin = _paint(field, (crs, -size / 2 * cell, cell, size, size / 2 * cell, -cell, size), None, 0)
            counts = np.nan_to_num(np.rint((340 - kelvin) / 170 * 1023)).astype("u2")
            for name in ("Longitude", "Latitude"):
                file.create_variable(name + suffix, dims, "f4")
            for band in bands:
                file.create_variable(f"IMG_{band}", ("time", *dims), data=counts[None], fillvalue=0)
                for kind in ("TEMP", "RADIANCE", "ALBEDO"):
                    lookup = file.create_variable(f"IMG_{band}_{kind}", ("GreyCount",), data=table)
                    lookup.attrs.update({"units": "K", "long_name": kind})
    return path


def kma(folder, time, field, *, box=None):
    """An HSP composite, named and stamped in Korean time. Where `field` is NaN there is no coverage."""
    local = pd.Timestamp(time) + pd.Timedelta(hours=9)

    def encode(rain):
        return np.where(np.isnan(rain), -30000, np.where(rain < 0.005, -25000, np.rint(rain * 100))).astype(
            "<i2"
        )

    values = _paint(field, (KOREA, -500 * 1120, 500, 2305, -500 * 1680, 500, 2881), box, 0, encode)
    stamp = struct.pack("<h5B", *local.timetuple()[:6])
    header = bytes(3) + stamp + stamp + struct.pack("<3B4h", 10, 1, 0, 2305, 2881, 1, 500)
    path = _new(folder, f"RDR_CMP_HSP_PUB_{local:%Y%m%d%H%M}.bin.gz")
    path.write_bytes(gzip.compress(header.ljust(1024, b"\0") + values.tobytes(), 1, mtime=0))
    return path


def mrms(folder, time, field, *, extent=(-130, 20, -60, 55), box=None, product=1):
    """A PrecipRate message over `extent`, by default all of NOAA's. Where `field` is NaN there is no coverage.

    `product` is the parameter's number: 37 makes it an hour's amount.
    """
    time, (west, south, east, north) = pd.Timestamp(time), extent
    nx, ny = round(100 * (east - west)), round(100 * (north - south))
    layout = (None, west + 0.005, 0.01, nx, north - 0.005, -0.01, ny)
    counts = _paint(
        field, layout, box, 0, lambda rain: np.rint(np.nan_to_num(rain, nan=-3) * 10 + 30).astype("u2")
    )
    edges = (north - 0.005, (west + 0.005) % 360, south + 0.005, (east - 0.005) % 360)
    top, left, bottom, right = (round(1e6 * edge) for edge in edges)
    sections = {
        1: struct.pack(">HHBBBH5BBB", 161, 0, 255, 1, 3, *time.timetuple()[:6], 2, 7),
        3: struct.pack(
            ">BIBBHB15xIIIIIIBIIIIB", 0, nx * ny, 0, 0, 0, 2, nx, ny, 1, 10**6,
            top, left, 48, bottom, right, 10_000, 10_000, 0,
        ),
        4: struct.pack(">HH5B8xB5xBB4x", 0, 0, 6, product, 8, 0, 97, 102, 255, 1),
        5: struct.pack(">IHfHHBB", nx * ny, 41, -30.0, 0, 1, 16, 0),
        6: b"\xff",
        7: cv2.imencode(".png", counts)[1].tobytes(),
    }  # fmt: skip
    body = b"".join(struct.pack(">IB", len(part) + 5, key) + part for key, part in sections.items())
    message = b"GRIB" + struct.pack(">2xBBQ", 209, 2, len(body) + 20) + body + b"7777"
    path = _new(folder, f"MRMS_PrecipRate_00.00_{time:%Y%m%d-%H%M%S}.grib2.gz")
    path.write_bytes(gzip.compress(message, 1, mtime=0))
    return path


def odim(folder, time, field, quantity="RATE", *, minutes=15):
    """A small composite over Denmark. `field` gives the quantity itself; 0 is stored as undetected."""
    time, crs = pd.Timestamp(time), "+proj=laea +lat_0=55 +lon_0=10 +ellps=WGS84"
    start, (left, top) = time - pd.Timedelta(minutes=minutes), pyproj.Proj(crs)(-1.2e5, 1.6e5, inverse=True)

    def encode(values):
        return np.where(np.isnan(values), 65535, np.where(values == 0, 0, (values + 1) / 0.01 + 0.5)).astype(
            "u2"
        )

    groups = {
        "what": {"object": "COMP", "date": f"{time:%Y%m%d}", "time": f"{time:%H%M%S}"},
        "where": {"projdef": crs, "xsize": 150, "ysize": 110, "xscale": 2000.0, "yscale": 2000.0,
                  "UL_lon": left, "UL_lat": top},
        "dataset1/what": {"startdate": f"{start:%Y%m%d}", "starttime": f"{start:%H%M%S}",
                          "enddate": f"{time:%Y%m%d}", "endtime": f"{time:%H%M%S}"},
        "dataset1/data1/what": {"quantity": quantity, "gain": 0.01, "offset": -1.0, "nodata": 65535.0,
                                "undetect": 0.0},
    }  # fmt: skip
    path = _new(folder, f"composite_{quantity}_{time:%Y%m%d%H%M}.h5")
    with h5py.File(path, "w") as file:
        for name, attrs in groups.items():
            file.create_group(name).attrs.update(
                {k: np.bytes_(v) if type(v) is str else v for k, v in attrs.items()}
            )
        values = _paint(field, (crs, -119_000, 2000, 150, 159_000, -2000, 110), None, 0, encode)
        file.create_dataset("dataset1/data1/data", data=values, compression="gzip")
    return path


def _axes(group, **axes):
    for name, (values, attrs) in axes.items():
        group.createDimension(name, len(values))
        variable = group.createVariable(name, values.dtype, (name,))
        variable.setncatts(attrs)
        variable[:] = values


def imerg(folder, time, field, *, run="late", box=None, cut=False):
    """A native V07 half hour of the run "early", "late" or "final": global, or with `cut` only around `box`."""
    time, mark = pd.Timestamp(time), {"early": "-E", "late": "-L", "final": ""}[run]
    layout = (None, -179.95, 0.1, 3600, -89.95, 0.1, 1800)
    rows, columns = _places(*layout, tuple(box))[0] if cut else (slice(None), slice(None))
    rain = _paint(field, layout, box, 0, cut=cut)
    period = f"S{time:%H%M%S}-E{time + pd.Timedelta(seconds=1799):%H%M%S}.{60 * time.hour + time.minute:04}"
    path = _new(folder, f"3B-HHR{mark}.MS.MRG.3IMERG.{time:%Y%m%d}-{period}.V07B.HDF5")
    seconds = np.array([(time - pd.Timestamp("1980-01-06")).total_seconds()], "i4")
    with netCDF4.Dataset(path, "w") as file:
        grid = file.createGroup("Grid")
        _axes(
            grid,
            time=(seconds, {"units": "seconds since 1980-01-06 00:00:00 UTC", "calendar": "julian"}),
            lon=((np.arange(3600) / 10 - 179.95).astype("f4")[columns], {"units": "degrees_east"}),
            lat=((np.arange(1800) / 10 - 89.95).astype("f4")[rows], {"units": "degrees_north"}),
        )
        chunks = np.minimum((1, 145, 1800), (1, *rain.T.shape))
        options = {"zlib": True, "complevel": 1, "chunksizes": chunks, "fill_value": -9999.9}
        variable = grid.createVariable("precipitation", "f4", ("time", "lon", "lat"), **options)
        variable.units = "mm/hr"
        variable[0] = np.nan_to_num(rain.T, nan=-9999.9)
    return path


def mergir(folder, time, field, *, extent):
    """An hour's two frames of `field` over `extent`. The second is 0.05 K warmer, so as to be no repeat."""
    time, (west, south, east, north) = pd.Timestamp(time), extent
    lon, lat = np.arange(west, east, 0.036378), np.arange(south, north, 0.036386)
    days = (time - pd.Timestamp(0)) / pd.Timedelta(days=1) + np.array([0, 1 / 48])
    path = _new(folder, f"merg_{time:%Y%m%d%H}_4km-pixel.nc4")
    with netCDF4.Dataset(path, "w") as file:
        _axes(
            file,
            time=(days, {"units": "days since 1970-01-01"}),
            lat=(lat.astype("f4"), {"units": "degrees_north"}),
            lon=(lon.astype("f4"), {"units": "degrees_east"}),
        )
        variable = file.createVariable("Tb", "f4", ("time", "lat", "lon"), zlib=True, fill_value=-9999)
        variable.units = "K"
        variable[:] = np.nan_to_num(
            field(*np.meshgrid(lon, lat)) + np.array([0, 0.05])[:, None, None], nan=-9999
        )
    return path


def sat2rdr(folder, time, field, *, whole=False, radar=False):
    """A frame in the radar window, or with `whole` on all of the Korea grid. `field` gives every channel."""
    top, left, rows, columns = (0, 0, 900, 900) if whole else (395, 368, 300, 275)
    layout = (KOREA, 2000 * left - 899000, 2000, columns, 899000 - 2000 * top, -2000, rows)
    values = _paint(field, layout, None, 0).astype("f8")
    scales = [
        (269.9956587688451, 15.605464610585223),
        (235.75187581685879, 5.670746857074393),
        (250.51853481967774, 8.350276602414484),
    ]
    path = _new(folder, f"{pd.Timestamp(time):%Y%m%d%H%M}.npy")
    np.save(path, values if radar else np.stack([(values - mean) / spread for mean, spread in scales]))
    return path


def installed(folder, monkeypatch, group, **offers):
    """Make it seem that a package with these entry points is installed."""
    lines = "".join(f"{name} = {target}\n" for name, target in offers.items())
    _new(Path(folder, "site", "outside-1.dist-info"), "entry_points.txt").write_text(f"[{group}]\n{lines}")
    _new(Path(folder, "site", "outside-1.dist-info"), "METADATA").write_text("Name: outside\nVersion: 1\n")
    monkeypatch.syspath_prepend(Path(folder, "site"))


def geotiff(path, values, *, west=10.0, north=11.0, step=0.1, crs="EPSG:4326", **band):
    """One band, given south first. `band` may set its `nodata`, `units`, `scales` and `descriptions`."""
    import rasterio

    placed = rasterio.Affine(step, 0, west, 0, -step, north)
    path, (height, width) = _new(Path(path).parent, Path(path).name), values.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, crs, placed, values.dtype, band.pop("nodata", None)
    ) as file:
        file.write(values[::-1], 1)
        for name, value in band.items():
            setattr(file, name, [value])
    return path


def weather(hours=3, start="2030-08-04", minutes=60):
    """A tidy Dataset of 20 x 28 cells from 10E 9N. No two cells or times are alike, and the peak is 40 mm/h."""
    import xarray as xr

    time = pd.date_range(start, periods=hours * 60 // minutes, freq=f"{minutes}min")
    lat, lon = np.round(9.05 + 0.1 * np.arange(20), 2), np.round(10.05 + 0.1 * np.arange(28), 2)
    cloud = np.stack(
        [storm(10.55 + 0.2 * at, 9.65, clear=0, core=1)(lon, lat[:, None]) for at in range(len(time))]
    )
    kelvin = np.round(290 - 90 * cloud + 2 * (lat[:, None] - 9) + (lon - 10), 1)
    dims = ("time", "lat", "lon")
    return xr.Dataset(
        {
            "ir105": (dims, kelvin, {"units": "K"}),
            "rain": (dims, np.round(40 * cloud**2, 1), {"units": "mm/h"}),
        },
        {"time": time, "lat": lat, "lon": lon},
    )
