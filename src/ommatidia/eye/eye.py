"""The one type that describes any compound eye."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ommatidia.errors import InputError
from ommatidia.eye import layouts, lenslet
from ommatidia.eye.facets import FacetGeometry
from ommatidia.eye.fields import mean_overlap
from ommatidia.eye.flat_map import notebook_png
from ommatidia.eye.keys import FacetKeys, checked_keys
from ommatidia.eye.limits import check_angles, check_counts
from ommatidia.eye.neighbours import Indices, nearest
from ommatidia.files import PathLike
from ommatidia.geometry import Floats, direction, level_axes, orientation, rotation, unit

if TYPE_CHECKING:
    from ommatidia.camera.rig import Rig

RING_RADIUS_M = 0.110
_NOTEBOOK_BLUE = np.array([0.5, 1.0, 2.0])
ONE_RECEPTOR = "acceptance_deg makes a facet one receptor; leave out size and pitch_deg"


@dataclass(frozen=True, eq=False, repr=False)
class Eye(FacetGeometry):
    """N facets, each an S×S pinhole image or one receptor with a Gaussian acceptance function.

    The ray of the pixel in row r and column c is
    `directions + (c - (S-1)/2) * step_x + (r - (S-1)/2) * step_y`.

    `Eye.load`, `Eye.fit` and the layouts make one, and each `with_` method returns a changed
    copy. An eye has at most 250,000 facets and 25 million pixels.

    Attributes:
        name: Shown in pictures and stored in outputs.
        size: S, the pixels along a facet's side.
        directions: (N, 3) the facets' unit axes.
        origins: (N, 3) metres from the eye's centre.
        step_x: (N, 3) how the ray changes from one column of pixels to the next.
        step_y: (N, 3) how it changes from one row to the next.
        acceptance_deg: (N,) the full width at half maximum of Gaussian receptors, or `None` for
            square pixels.
        sides: (N,) -1 for the facets of a left eye and 1 for a right one, or `None` if not stated.
        grid: (G, G) the facet in each cell of SegNet's square grid, in which ring k is the k-th
            square. It is `None` for an eye that forms none.
        source: What `--eye` takes to give this eye, or `None` for one that a program made.
        diameter_um: Of each lenslet, or `None` for ideal optics, which neither diffract nor count
            photons.
        wavelength_nm: At which all three colours diffract.
        keys: A number or a word for each facet, by name, such as a map's `p`, `q` and `rootid`.
            Subsets, files and results keep them.
    """

    grid: Indices | None = None
    source: str | None = None
    diameter_um: float | None = None
    wavelength_nm: float = lenslet.GREEN_NM
    keys: FacetKeys = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_counts(len(self), self.size)
        kinds = dict.fromkeys(("directions", "origins", "step_x", "step_y", "acceptance_deg"), "f8")
        for name, kind in (kinds | {"grid": "i8", "sides": "i8"}).items():
            if (value := getattr(self, name)) is not None:
                array = np.array(value, kind, order="C")
                array.flags.writeable = False
                object.__setattr__(self, name, array)
        if self.acceptance_deg is not None and self.size != 1:
            raise InputError(ONE_RECEPTOR)
        sides = self.sides
        if sides is not None and (sides.shape != (len(self),) or (abs(sides) != 1).any()):
            raise InputError("sides holds -1 for left or 1 for right, once for each facet")
        object.__setattr__(self, "keys", checked_keys(self.keys, len(self)))
        self._check_lenslet()

    def __repr__(self) -> str:
        optics = f"{self.size}×{self.size} pixels" if self.acceptance_deg is None else "Gaussian"
        return f"Eye({self.name!r}, {len(self)} facets, {optics})"

    def _repr_png_(self) -> bytes:
        # The closer its neighbours, the lighter a facet.
        shades = np.median(self.spacings_deg) / np.maximum(self.spacings_deg, 1e-9) / 2
        return notebook_png(self, shades[:, None, None, None] ** 2 * _NOTEBOOK_BLUE, True)

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, so that the copy's arrays are read-only too.
        return Eye, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @staticmethod
    def load(name_or_path: PathLike, axes: str | None = None) -> "Eye":
        """Load a built-in eye, or read a .toml, .csv or CompoundRay .eye file.

        A CSV gives each facet's `azimuth` and `elevation`, in degrees unless the names end in
        `_rad`. Or it gives a direction of any length, as `x`, `y` and `z`, or in columns that are
        named for where they point, such as `forward`, `left` and `up`. The optics are
        `acceptance_deg`, or `size` and `pitch_deg`, and by default receptors as wide as the median
        spacing. `origin_x_m`, `origin_y_m`, `origin_z_m` and `side` (`left` or `right`, or -1 or 1)
        are optional. Other columns become the eye's `keys`, unless they look like a misspelling of
        these. `x`, `y` and `z` are taken for our axes only if the file has optics or origins, or if
        its facets then look ahead within 45°. Connectome maps are recognised. Any other file needs
        its `axes`.

        A .eye file has eight numbers a line: the position in millimetres, the direction, the
        acceptance in radians, and a focal offset, which is dropped. Its axes are right, up and
        forward, but the scanned bees that come with CompoundRay need `left,up,back`.

        Args:
            name_or_path: A name such as `rings-441`, a file, or a folder with a `left.csv` and a
                `right.csv`.
            axes: Where the file's x, y and z point, such as `"forward,left,up"`. For a file without
                a header, give one word a column: `skip` passes over one, and `-azimuth` grows to
                the left. They may also follow the path, as in `"fly.csv:forward,left,up"`.

        Returns:
            The eye.
        """
        from ommatidia.eye.formats import open_eye

        return open_eye(name_or_path, axes)[0]

    def save(self, path: PathLike) -> None:
        """Write the eye to a file.

        Args:
            path: A .toml file holds everything. A .csv does not keep SegNet's grid, and cannot hold
                plain patches or lenslets. CompoundRay's .eye has no place for a version, and holds
                a square facet as one receptor of the same width.
        """
        from ommatidia.eye.formats import save_eye

        save_eye(self, path)

    @staticmethod
    def from_directions(
        directions: ArrayLike,
        size: int | None = None,
        pitch_deg: ArrayLike | None = None,
        acceptance_deg: ArrayLike | None = None,
        origins: ArrayLike | None = None,
        name: str = "custom",
    ) -> "Eye":
        """Make an eye of level facets along any directions.

        Args:
            directions: (N, 3) of any length.
            size: Pixels across a facet, by default 10.
            pitch_deg: The angle of a pixel, by default 0.3°. It is one number, or one for each
                facet.
            acceptance_deg: Makes each facet a Gaussian receptor of this width, and excludes `size`
                and `pitch_deg`. It is one number, or one for each facet.
            origins: (N, 3) metres from the eye's centre.
            name: The eye's name.
        """
        axes = np.asarray(directions, dtype=np.float64)
        if axes.ndim != 2 or axes.shape[1] != 3:
            raise InputError(f"directions must have the shape (N, 3), not {axes.shape}")
        size = _size(size, acceptance_deg)
        check_counts(len(axes), size)
        lengths = np.linalg.norm(axes, axis=1)
        if (bad := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))).size:
            raise InputError(f"the direction of facet {bad[0]} is zero or not finite")
        # Unit vectors stay bit for bit, so that an eye survives a trip through a file.
        axes = axes / np.where(abs(lengths - 1) < 1e-14, 1, lengths)[:, None]
        centres = np.zeros(3) if origins is None else np.asarray(origins, dtype=np.float64)
        if centres.shape not in ((3,), axes.shape) or not np.isfinite(centres).all():
            raise InputError(f"origins must be finite and have the shape (3,) or {axes.shape}")
        if acceptance_deg is None:
            pitch = 0.3 if pitch_deg is None else pitch_deg
            width, acceptance = check_angles("pitch_deg", pitch, len(axes)), None
        else:
            width = acceptance = check_angles("acceptance_deg", acceptance_deg, len(axes))
            if (
                pitch_deg is not None
                and (check_angles("pitch_deg", pitch_deg, len(axes)) != width).any()
            ):
                raise InputError(ONE_RECEPTOR)
        step_x, step_y = np.tan(np.radians(width))[:, None] * np.array(level_axes(axes))
        centres = np.broadcast_to(centres, axes.shape)
        return Eye(name, size, axes, centres, step_x, step_y, acceptance)

    @staticmethod
    def fit(
        rig: "Rig | Sequence[Rig]",
        facets: int | None = None,
        *,
        size: int = 10,
        pitch_deg: float = 0.3,
        spacing_deg: float | None = None,
        look: ArrayLike = (0, 0, 0),
        acute: bool = False,
    ) -> "Eye":
        """Lay level rows of facets wherever a rig sees, and nowhere else.

        Args:
            rig: The cameras, or several rigs that the eye must all cover.
            facets: Ask for about this many, in place of a pitch.
            size: Pixels across a facet.
            pitch_deg: The angle of a pixel. It becomes coarser for cameras with larger pixels, and
                finer for a view so narrow that under 400 facets would see.
            spacing_deg: The angle between facets. By default it is a facet's width.
            look: The sampler's.
            acute: Keep that pitch only in an acute zone, from 24° under the horizon to 12° over it,
                and let it grow to three times `pitch_deg` overhead and straight below. The zone
                also holds that band about each camera's axis, and the whole view of a camera that
                sees under a quarter of the sphere. With `facets`, the eye is even.
        """
        from ommatidia.eye.fit import fit_facets

        rigs = rig if isinstance(rig, Sequence) else [rig]
        spacing = size * pitch_deg if spacing_deg is None else spacing_deg
        axes, scales = fit_facets(rigs, facets, size, pitch_deg, spacing, orientation(look), acute)
        return Eye.from_directions(axes, size, scales * pitch_deg, name=f"fit-{len(axes)}")

    @staticmethod
    def rings(
        count: int = 10,
        stride_deg: float = 3,
        size: int | None = None,
        pitch_deg: float | None = None,
        *,
        first: int = 8,
        growth: int = 8,
        radius_m: float = RING_RADIUS_M,
        acceptance_deg: float | None = None,
    ) -> "Eye":
        """Make the papers' eye: a centre, and rings that start at +x and turn toward +y.

        Args:
            count: How many rings there are.
            stride_deg: The angle between rings.
            size: Pixels across a facet.
            pitch_deg: The angle of a pixel.
            first: The number of facets in ring 1.
            growth: How many more each next ring has.
            radius_m: Of the sphere that the facets sit on.
            acceptance_deg: Makes the facets Gaussian receptors of this width.
        """
        check_counts(
            1 + count * first + growth * count * (count - 1) // 2, _size(size, acceptance_deg)
        )
        axes = layouts.rings(count, stride_deg, first, growth)
        eye = Eye.from_directions(
            axes, size, pitch_deg, acceptance_deg, radius_m * axes, f"rings-{len(axes)}"
        )
        return replace(eye, grid=layouts.ring_grid(count)) if first == growth == 8 else eye

    @staticmethod
    def patches(side: int = 21, fov_deg: float = 63, size: int = 10) -> "Eye":
        """Cut one square pinhole image into plain patches.

        Args:
            side: Patches along a side of the image.
            fov_deg: The angle across the image.
            size: Pixels across a patch.
        """
        check_counts(side * abs(side), size)
        if not 0 < fov_deg < 180:
            raise InputError(f"fov_deg must lie between 0 and 180, not {fov_deg}")
        patch = 2 * np.tan(np.radians(fov_deg) / 2) / side
        y, x = (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2) * patch
        centres = np.stack([x, y, np.ones_like(x)], axis=1)
        axes = unit(centres)
        step_x, step_y = patch / size * axes[:, 2:] * np.eye(3)[:2, None]
        grid = np.arange(side * side).reshape(side, side)
        return Eye(f"patches-{side * side}", size, axes, 0 * axes, step_x, step_y, grid=grid)

    @staticmethod
    def hexagonal(
        radius: int = 12,
        spacing_deg: float = 3,
        size: int | None = None,
        pitch_deg: float | None = None,
        *,
        acceptance_deg: float | None = None,
    ) -> "Eye":
        """Make a hexagon of facets in level rows.

        Args:
            radius: How many rings lie around the centre.
            spacing_deg: The angle between facets.
            size: Pixels across a facet.
            pitch_deg: The angle of a pixel. By default a facet spans one spacing.
            acceptance_deg: Makes the facets Gaussian receptors of this width.
        """
        if radius < 0:
            raise InputError(f"a hexagon's radius cannot be negative, as {radius} is")
        check_counts(1 + 3 * radius * (radius + 1), _size(size, acceptance_deg))
        axes = layouts.hexagon(radius, spacing_deg)
        return _spanning(axes, spacing_deg, size, pitch_deg, acceptance_deg, "hex")

    @staticmethod
    def rectangular(
        columns: int = 21,
        rows: int = 21,
        spacing_deg: float = 3,
        size: int | None = None,
        pitch_deg: float | None = None,
        *,
        acceptance_deg: float | None = None,
    ) -> "Eye":
        """Make a square lattice on a dome, listed from the top left.

        Args:
            columns: Facets across.
            rows: Facets down.
            spacing_deg: The angle between facets.
            size: Pixels across a facet.
            pitch_deg: The angle of a pixel. By default a facet spans one spacing.
            acceptance_deg: Makes the facets Gaussian receptors of this width.
        """
        check_counts(columns * abs(rows), _size(size, acceptance_deg))
        axes = layouts.rectangle(columns, rows, spacing_deg)
        return _spanning(axes, spacing_deg, size, pitch_deg, acceptance_deg, "rectangle")

    @staticmethod
    def cylindrical(
        columns: int = 60,
        rows: int = 20,
        spacing_deg: float = 3,
        size: int | None = None,
        pitch_deg: float | None = None,
        *,
        row_spacing_deg: float | None = None,
        radius_m: float = 0,
        acceptance_deg: float | None = None,
    ) -> "Eye":
        """Make columns at even azimuths around an upright cylinder, and rows at even elevations.

        Args:
            columns: Facets around.
            rows: Facets down.
            spacing_deg: The azimuth between columns.
            size: Pixels across a facet.
            pitch_deg: The angle of a pixel.
            row_spacing_deg: The elevation between rows, if it differs.
            radius_m: Of the cylinder.
            acceptance_deg: Makes the facets Gaussian receptors of this width.
        """
        check_counts(columns * abs(rows), _size(size, acceptance_deg))
        _check_radius(radius_m)
        row_deg = spacing_deg if row_spacing_deg is None else row_spacing_deg
        axes, places = layouts.cylinder(columns, rows, spacing_deg, row_deg)
        eye = _spanning(axes, spacing_deg, size, pitch_deg, acceptance_deg, "cylinder")
        return replace(eye, origins=radius_m * places + 0)

    @staticmethod
    def sphere(
        count: int,
        size: int | None = None,
        pitch_deg: float | None = None,
        *,
        fov_deg: float = 360,
        acceptance_deg: float | None = None,
    ) -> "Eye":
        """Spread facets evenly over the sphere, or over a cap.

        Args:
            count: How many there are.
            size: Pixels across a facet.
            pitch_deg: The angle of a pixel. By default a facet spans one spacing.
            fov_deg: The angle across the cap.
            acceptance_deg: Makes the facets Gaussian receptors of this width.
        """
        check_counts(count, _size(size, acceptance_deg))
        axes, spacing = layouts.spiral(count, fov_deg), layouts.spiral_spacing_deg(count, fov_deg)
        kind = "sphere" if fov_deg == 360 else "cap"
        return _spanning(axes, spacing, size, pitch_deg, acceptance_deg, kind)

    @property
    def diffraction_deg(self) -> float | None:
        """The period of the finest grating that passes the lenslets; `None` for ideal optics."""
        if self.diameter_um is None:
            return None
        return lenslet.diffraction_deg(self.diameter_um, self.wavelength_nm)

    def mean_overlap(self) -> float:
        """The share of a facet's area that another facet also sees, for a far scene."""
        return mean_overlap(self)

    def with_size(self, size: int) -> "Eye":
        """The same facets with `size`×`size` pixels of the same pitch.

        Gaussian receptors become square facets as wide as their acceptance, unless `size` is 1.
        """
        check_counts(len(self), size)
        if size == self.size:
            return self
        if self.acceptance_deg is None:
            return replace(self, size=size)
        return replace(self.with_optics(size, self.acceptance_deg / size), source=self.source)

    def with_optics(
        self,
        size: int | None = None,
        pitch_deg: ArrayLike | None = None,
        acceptance_deg: ArrayLike | None = None,
    ) -> "Eye":
        """Put the same directions behind other pixels, or behind Gaussian receptors.

        Args:
            size: Pixels across a facet.
            pitch_deg: The angle of a pixel: one number, or one for each facet.
            acceptance_deg: The width of a receptor, likewise. It excludes the other two.
        """
        if acceptance_deg is None:
            size = self.size if size is None else size
            if pitch_deg is None:
                return self.with_size(size)
        eye = Eye.from_directions(
            self.directions, size, pitch_deg, acceptance_deg, self.origins, self.name
        )
        return self._lending(eye)

    def with_directions(
        self, directions: ArrayLike, acceptance_deg: ArrayLike | None = None
    ) -> "Eye":
        """The same facets, level along other (N, 3) directions; and receptors of other widths."""
        widths = self.pitches_deg if acceptance_deg is None else acceptance_deg
        return self._levelled(directions, self.origins, widths)

    def with_radius(self, radius_m: float) -> "Eye":
        """The same facets on a sphere of this radius. It matters for a scene that is near."""
        _check_radius(radius_m)
        return replace(self, origins=radius_m * self.directions + 0, source=None)

    def with_lenslet(
        self,
        diameter_um: float,
        focal_length_um: float | None = None,
        pixel_pitch_um: float | None = None,
        wavelength_nm: float = lenslet.GREEN_NM,
    ) -> "Eye":
        """Put the same facets behind round lenslets, which diffract and catch only so many photons.

        The Airy pattern is read out to 6 λ/D. For 10×10 pixels of 0.3° behind 50 µm that takes 40
        samples a pixel, and as many times the work. An eye may have 25 million samples. For pixels
        past 20 λ/D the blur takes less than 0.02 of the contrast, and is left out. A Gaussian
        receptor takes the diameter alone, and its acceptance counts as measured, with the
        diffraction in it.

        Args:
            diameter_um: Of each lenslet.
            focal_length_um: With the pixels' pitch, it sets the angle of a pixel.
            pixel_pitch_um: The distance between pixels on the sensor.
            wavelength_nm: One for all three colours.

        Raises:
            InputError: An acceptance is narrower than diffraction allows, the lenslets would
                overlap at the eye's radius, or its square pixels have several pitches, as in a
                zone.
        """
        pitch_deg = lenslet.pixel_deg(focal_length_um, pixel_pitch_um)
        if pitch_deg is not None and self.acceptance_deg is not None:
            raise InputError(
                "acceptance_deg and focal_length_um both set a facet's width; leave one out"
            )
        eye = replace(self, diameter_um=None).with_optics(pitch_deg=pitch_deg)
        eye = replace(eye, diameter_um=diameter_um, wavelength_nm=wavelength_nm, source=None)
        if len(eye) > 1:
            beside = eye.origins[nearest(eye.directions, eye.directions, 2)[:, 1]]
            apart_um = 1e6 * np.median(np.linalg.norm(eye.origins - beside, axis=1))
            if 0 < apart_um < 0.99 * diameter_um:
                raise InputError(
                    f"lenslets of {diameter_um:g} micrometres overlap: the facets are "
                    f"{apart_um:.3g} apart, so give a larger radius"
                )
        return eye

    def photons(self, lux: float, exposure_s: float, efficiency: float = 1) -> Floats:
        """Count the photons that a pixel catches from a matt white surface.

        They are lux/π × the aperture's area × the pixel's solid angle × the time, at 4.09 × 10¹⁵
        photons a second for each lumen, as at 555 nm.

        Args:
            lux: The illuminance of that surface.
            exposure_s: Of one frame.
            efficiency: The share that is counted, after the lens and any colour filter.

        Returns:
            (N,) the count for a pixel of each facet.
        """
        if self.diameter_um is None:
            raise InputError(f"photons follow from a lenslet's diameter, and {self.name} has none")
        shape = 1 if self.acceptance_deg is None else np.pi / (4 * np.log(2))
        solid_angles_sr = shape * np.radians(self.pitches_deg) ** 2
        return lenslet.photons(self.diameter_um, solid_angles_sr, lux, exposure_s, efficiency)

    def with_zone(
        self, azimuth_deg: float, elevation_deg: float, radius_deg: float, gain: float
    ) -> "Eye":
        """Give the eye an acute zone, where facets are closer and narrower.

        Args:
            azimuth_deg: Of the zone's middle.
            elevation_deg: Of the zone's middle.
            radius_deg: The zone draws its facets from within this angle. The others stay as they
                are.
            gain: How many times closer and narrower the facets are in the middle.
        """
        centre = direction(azimuth_deg, elevation_deg)
        axes, scale = layouts.magnified(self.directions, centre, radius_deg, gain)
        return self._levelled(axes, self.origins, scale * self.pitches_deg)

    def turned(self, turn: ArrayLike) -> "Eye":
        """The eye with its directions and origins turned by a 3×3 matrix, and levelled anew.

        A sampler's `look` turns it rigidly instead.
        """
        matrix = np.asarray(turn, dtype=np.float64)
        if matrix.shape != (3, 3) or not np.allclose(matrix @ matrix.T, np.eye(3), atol=1e-5):
            raise InputError("an eye is turned by a 3×3 rotation matrix")
        axes, origins = self.directions @ matrix.T, self.origins @ matrix.T
        return self._levelled(axes, origins, self.pitches_deg)

    def paired(self, azimuth_deg: float = 0, separation_m: float = 0) -> "Eye":
        """Make two eyes of one: its mirror image on the left, and then itself on the right.

        Args:
            azimuth_deg: How far each is turned outward.
            separation_m: The distance between them.
        """
        right = self.turned(rotation(azimuth_deg))
        axes, origins = (
            np.concatenate([vectors * [-1, 1, 1], vectors])
            for vectors in (right.directions, right.origins + np.array([separation_m / 2, 0, 0]))
        )
        twice = self.subset(np.tile(np.arange(len(self)), 2))
        both = twice._levelled(axes, origins, twice.pitches_deg)
        return replace(both, name=self.name, sides=np.repeat([-1, 1], len(self)))

    def with_keys(self, **keys: ArrayLike) -> "Eye":
        """The eye with more `keys`: for each facet, a number or a word."""
        return replace(self, keys=checked_keys({**self.keys, **keys}, len(self)), source=None)

    def subset(self, indices: Sequence[int] | NDArray[Any]) -> "Eye":
        """The facets with these indices, in this order, or those that a boolean mask picks."""
        chosen = np.arange(len(self))[indices]
        arrays = {
            name: array[chosen]
            for name in ("directions", "origins", "step_x", "step_y", "acceptance_deg", "sides")
            if (array := getattr(self, name)) is not None
        }
        keys = {name: values[chosen] for name, values in self.keys.items()}
        name = f"{len(chosen)} of {self.name}"
        return replace(self, name=name, grid=None, source=None, keys=keys, **arrays)

    def _levelled(self, axes: ArrayLike, origins: Floats, widths: ArrayLike) -> "Eye":
        acceptance = None if self.acceptance_deg is None else widths
        eye = Eye.from_directions(axes, self.size, widths, acceptance, origins, self.name)
        return self._lending(eye)

    def _lending(self, eye: "Eye") -> "Eye":
        """Another eye of the same facets, with what directions and widths do not say."""
        kept = ("grid", "sides", "diameter_um", "wavelength_nm", "keys")
        return replace(eye, **{name: getattr(self, name) for name in kept})

    def _check_lenslet(self) -> None:
        if (limit_deg := self.diffraction_deg) is None:
            return
        if self.acceptance_deg is None and np.ptp(self.pitches_deg) > 1e-3 * self.pitch_deg:
            raise InputError("square pixels behind one kind of lenslet need one pitch throughout")
        if self.acceptance_deg is not None and self.acceptance_deg.min() < limit_deg:
            raise InputError(
                f"an acceptance of {self.acceptance_deg.min():.3g}° is narrower than the "
                f"{limit_deg:.3g}° that diffraction allows a lenslet of {self.diameter_um:g} "
                "micrometres"
            )


def _size(size: int | None, acceptance_deg: ArrayLike | None) -> int:
    if acceptance_deg is not None and size not in (None, 1):
        raise InputError(ONE_RECEPTOR)
    return size if size is not None else 10 if acceptance_deg is None else 1


def _spanning(
    axes: Floats,
    spacing_deg: float,
    size: int | None,
    pitch_deg: float | None,
    acceptance_deg: float | None,
    kind: str,
) -> Eye:
    """An eye whose facets span one spacing, unless either angle is given."""
    if pitch_deg is None and acceptance_deg is None:
        pitch_deg = spacing_deg / _size(size, None)
    return Eye.from_directions(axes, size, pitch_deg, acceptance_deg, name=f"{kind}-{len(axes)}")


def _check_radius(radius_m: float) -> None:
    if not 0 <= radius_m < np.inf:
        raise InputError(f"radius_m must be 0 or more metres, not {radius_m}")
