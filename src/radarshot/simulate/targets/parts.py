"""Closed solids from which targets are assembled. Each lies along x; lengths are in meters."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from radarshot.simulate.mesh import Mesh

# Default chord error (sagitta) of a facet: 1/30 of a wavelength at X band.
SAG = 0.001
# Angles at which a curved outline is sampled before `Assembly.resample_curve`.
QUADRANT = np.linspace(0, np.pi / 2, 200)


class Assembly:
    """The parts of one target. Curved parts are tessellated to a chord error of at most `sag`."""

    def __init__(self, sag: float = SAG) -> None:
        self.sag = sag
        self.parts: list[Mesh] = []

    def add(
        self,
        part: Mesh,
        position: ArrayLike,
        *,
        roll: float = 0,
        pitch: float = 0,
        yaw: float = 0,
        pair: bool = False,
    ) -> None:
        """Rotate a part about x, y and z in that order (degrees), and translate it. `pair` adds its
        y-mirror.
        """
        placed = part.transformed(Rotation.from_euler("xyz", [roll, pitch, yaw], True).as_matrix()).moved(
            position
        )
        self.parts += [placed, placed.transformed(np.diag([1, -1, 1]))] if pair else [placed]

    def sample_arc(self, radius: float, angle: float) -> np.ndarray:
        """Return angles from 0 to `angle` radians, spaced for a chord error of `sag` at this radius."""
        return np.linspace(0, angle, int(np.ceil(angle * np.sqrt(max(radius / (8 * self.sag), 2)))) + 1)

    def resample_curve(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Resample a dense curve by curvature, so that all chords have about the same error."""
        steps = np.diff(x + 1j * y)
        bends = np.abs(np.gradient(np.unwrap(np.angle(steps))))
        # A chord of length l that turns through θ sags by lθ / 8.
        chords = np.r_[0, np.sqrt(np.abs(steps) * bends / (8 * self.sag)).cumsum()]
        chosen = np.linspace(0, chords[-1], int(chords[-1]) + 3)
        return np.interp(chosen, chords, x), np.interp(chosen, chords, y)

    def make_revolved(
        self, x: ArrayLike, radius: ArrayLike, *, aspect_ratio: float = 1, exponent: float = 2
    ) -> Mesh:
        """Sweep a superellipse along x, with height / width = `aspect_ratio`. `exponent` 2 is an ellipse."""
        along, across = np.broadcast_arrays(
            np.asarray(x, float)[:, None], np.asarray(radius, float)[..., None]
        )
        angle = self.sample_arc(across.max() * max(aspect_ratio, 1) * (exponent - 1), 2 * np.pi)[:-1]
        polar_radius = across / (np.abs(np.cos(angle)) ** exponent + np.abs(np.sin(angle)) ** exponent) ** (
            1 / exponent
        )
        # The polygon keeps the area of the curve, and so the mean phase of its return.
        polar_radius *= np.sqrt(angle[1] / np.sin(angle[1]))
        rings = np.broadcast_arrays(
            along, polar_radius * np.cos(angle), polar_radius * np.sin(angle) * aspect_ratio
        )
        return make_loft(np.stack(rings, axis=-1))

    def make_spindle(
        self,
        length: float,
        radius: float,
        *,
        nose: float = 0.5,
        tail: float = 0.5,
        base: float = 0,
        nose_exponent: float = 1,
        aspect_ratio: float = 1,
        exponent: float = 2,
    ) -> Mesh:
        """Make a centered, streamlined body; by default, an ellipsoid.

        Args:
            length, radius: Overall length and half-width.
            nose, tail: Tapered fractions of the length.
            base: Radius of the flat rear end, as a fraction of `radius`.
            nose_exponent: 1 for a round nose, up to 2 for a pointed one.
            aspect_ratio, exponent: Of the cross section; see `make_revolved`.
        """
        cos, sin = np.cos(QUADRANT), np.sin(QUADRANT)
        front = self.resample_curve(length * (0.5 - nose + nose * cos), radius * sin**nose_exponent)
        rear = self.resample_curve(
            length * (tail - 0.5 - tail * sin), radius * (base + (1 - base) * cos**nose_exponent)
        )
        return self.make_revolved(*np.hstack([front, rear]), aspect_ratio=aspect_ratio, exponent=exponent)

    def make_cylinder(self, length: float, radius: float) -> Mesh:
        return self.make_revolved([-length / 2, length / 2], radius)

    def make_duct(
        self, length: float, radius: float, depth: float, *, aspect_ratio: float = 1, exponent: float = 2
    ) -> Mesh:
        """A nacelle that runs back from x = 0, open to `depth` behind a round lip, with a spinner inside."""
        lip = 0.08 * radius
        hub, rim = self.sample_arc(radius / 3, np.pi / 2), self.sample_arc(lip, np.pi)
        outline = np.hstack(
            [
                [radius / 2 * np.cos(hub) - depth, radius / 3 * np.sin(hub)],
                [[-depth], [radius - 2 * lip]],
                [lip * (np.sin(rim) - 1), radius - lip * (1 + np.cos(rim))],
                [[-0.7 * length, -length], [radius, 0.7 * radius]],
            ]
        )
        return self.make_revolved(*outline, aspect_ratio=aspect_ratio, exponent=exponent)

    def make_wing(self, span: float, root: float, tip: float, sweep: float, thickness: float = 0.06) -> Mesh:
        """A tapered airfoil along +y, with its root's leading edge at the origin, swept back in degrees."""
        chordwise = np.sin(QUADRANT) ** 2
        # The four-digit NACA section, with a closed trailing edge.
        half = np.polyval([-0.1036, 0.2843, -0.3516, -0.1260, 0], chordwise) + 0.2969 * np.sqrt(chordwise)
        x, z = np.divide(self.resample_curve(root * chordwise, root * 5 * thickness * half), root)
        x, z = np.r_[x, x[-2:0:-1]], np.r_[z, -z[-2:0:-1]]
        rings = []
        for y in np.linspace(0, span, int(span) + 2):
            chord = root + (tip - root) * y / span
            leading_edge = -y * np.tan(np.radians(sweep))
            rings.append(np.column_stack([leading_edge - chord * x, np.full_like(x, y), chord * z]))
        return make_loft(np.array(rings))

    def make_wheel(self, radius: float, width: float) -> Mesh:
        """A wheel with round shoulders, and a dish and a hub on its +x side."""
        shoulder = self.sample_arc(width / 2, np.pi)
        dish = np.array([[0.45, 0.45, 0.1, 0.1], [0.2, 0.25, 0.27, 0.6]]) * [[width], [radius]]
        tire = [width / 2 * np.cos(shoulder), radius * (0.8 + 0.2 * np.sin(shoulder))]
        return self.make_revolved(*np.hstack([dish, [[width / 2], [0.62 * radius]], tire]))

    def to_mesh(self) -> Mesh:
        return Mesh.join(self.parts)


def make_block(
    length: float, width: float, height: float, *, front: float = 0, rear: float = 0, side: float = 0
) -> Mesh:
    """Make a box on z = 0, whose top is inset by `front`, `rear` and `side`."""

    def make_ring(ahead: float, behind: float, y: float, z: float) -> list[tuple[float, float, float]]:
        return [(ahead, y, z), (behind, y, z), (behind, -y, z), (ahead, -y, z)]

    x, y = length / 2, width / 2
    return make_loft(np.array([make_ring(x, -x, y, 0), make_ring(x - front, rear - x, y - side, height)]))


def make_loft(rings: np.ndarray) -> Mesh:
    """The solid through (rings, points, xyz) convex outlines, with a flat cap at each end."""
    count, points, _ = rings.shape
    a = np.arange(count * points).reshape(count, points)
    b = np.roll(a, -1, axis=1)
    start, end = np.full(points, a.size), np.full(points, a.size + 1)
    strips = [(a[:-1], b[:-1], b[1:]), (a[:-1], b[1:], a[1:]), (start, b[0], a[0]), (end, a[-1], b[-1])]
    mesh = Mesh(
        np.vstack([*rings, rings[0].mean(0), rings[-1].mean(0)]),
        np.vstack([np.stack(strip, axis=-1).reshape(-1, 3) for strip in strips]),
    )
    is_inverted = (mesh.area_vectors * mesh.triangles[:, 0]).sum() < 0
    return Mesh(mesh.vertices, mesh.faces[:, ::-1]) if is_inverted else mesh
