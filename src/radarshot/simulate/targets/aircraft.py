"""Generic airframes, about 8 to 23 m long, with the nose along +x.

`design_rng` samples what the variants of a design share: the layout and its dimensions. `variant_rng`
samples their differences: a scale error of up to 3%, stores, fairings and antennas.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from radarshot.simulate.mesh import Mesh
from radarshot.simulate.targets.parts import Assembly, make_block

# Used cyclically; every second design is built as two variants.
TARGET_TYPES = ("fighter", "drone", "twinjet", "transport", "delta", "jetdrone", "twinjet", "fighter")


def build_airframe(target_type: str, design_rng: Generator, variant_rng: Generator, sag: float) -> Mesh:
    parts = Assembly(sag)
    builder = {"drone": _add_drone, "jetdrone": _add_drone, "transport": _add_transport}.get(
        target_type, _add_combat_aircraft
    )
    builder(parts, target_type, design_rng, variant_rng)
    return parts.to_mesh().transformed(np.diag(variant_rng.uniform(0.97, 1.03, 3))).centred()


@dataclass
class _Wing:
    """A pair of trapezoidal lifting surfaces. Lengths are in meters, and angles in degrees."""

    x: float
    z: float
    span: float
    root: float
    tip: float
    sweep: float
    dihedral: float = 0
    thickness: float = 0.05
    y: float = 0

    def add_to(self, parts: Assembly) -> _Wing:
        surface = parts.make_wing(self.span, self.root, self.tip, self.sweep, self.thickness)
        parts.add(surface, (self.x, self.y, self.z), roll=self.dihedral, pair=self.dihedral != 90)
        return self

    def locate_leading_edge(self, span_fraction: float) -> np.ndarray:
        sweep, dihedral = np.radians([self.sweep, self.dihedral])
        outwards = np.array([-np.tan(sweep), np.cos(dihedral), np.sin(dihedral)])
        return np.array([self.x, self.y, self.z]) + span_fraction * self.span * outwards

    def compute_chord(self, span_fraction: float) -> float:
        return self.root + span_fraction * (self.tip - self.root)


def _add_combat_aircraft(
    parts: Assembly, target_type: str, design_rng: Generator, variant_rng: Generator
) -> None:
    draw, is_twinjet, is_delta = design_rng.uniform, target_type == "twinjet", target_type == "delta"
    length = draw(16, 19.5) if is_twinjet else draw(12.5, 16)
    radius, aspect_ratio = (length * draw(0.048, 0.06), draw(0.65, 0.8) if is_twinjet else draw(0.85, 1.05))
    height, nose = radius * aspect_ratio, draw(0.33, 0.45)
    fuselage = parts.make_spindle(
        length,
        radius,
        nose=nose,
        tail=0.25,
        base=0.6,
        nose_exponent=draw(1.4, 1.8),
        aspect_ratio=aspect_ratio,
    )
    parts.add(fuselage, (0, 0, 0))
    canopy = parts.make_spindle(
        draw(2.6, 4), draw(0.35, 0.45), nose=0.35, tail=0.65, aspect_ratio=draw(1.2, 1.6)
    )
    parts.add(canopy, (length * draw(0.2, 0.29), 0, 0.7 * height))

    inlet_radius, x = draw(0.33, 0.48), length * draw(0.12, 0.24)
    inlet = parts.make_duct(
        0.45 * length, inlet_radius, draw(0.5, 1.4), aspect_ratio=draw(0.8, 1.3), exponent=draw(2, 3)
    )
    if target_type == "fighter" and design_rng.random() < 0.5:
        parts.add(inlet, (x, 0, -height - 0.8 * inlet_radius))
    else:
        parts.add(inlet, (x, radius + 0.8 * inlet_radius, -height * draw(0.2, 0.6)), pair=True)
    nozzle = parts.make_duct(2.2, 0.55 * radius if is_twinjet else 0.65 * radius, draw(0.4, 0.55))
    parts.add(nozzle, (-length / 2 - 0.6, 0.56 * radius * is_twinjet, 0), yaw=180, pair=is_twinjet)

    root, span = (length * (draw(0.52, 0.6) if is_delta else draw(0.3, 0.4)), length * draw(0.29, 0.35))
    sweep = np.degrees(np.arctan(0.9 * root / span)) if is_delta else draw(26, 46)
    x = root - 0.43 * length if is_delta else length * draw(0.04, 0.12)
    z, tip = height * draw(-0.3, 0.4), root * (0.08 if is_delta else 0.22)
    wing = _Wing(x, z, span, root, tip, sweep, draw(-3, 2)).add_to(parts)
    if is_delta:
        _Wing(length * draw(0.24, 0.3), 0.3 * height, draw(1.5, 2.2), 1.6, 0.4, draw(45, 55)).add_to(parts)
    else:
        _Wing(-0.33 * length, -0.1, span * draw(0.52, 0.66), 0.18 * length, 0.8, draw(32, 48)).add_to(parts)
    cant, y = (draw(62, 86), 0.8 * radius) if is_twinjet else (90, 0)
    x, fin_span = -length * draw(0.22, 0.3), length * draw(0.19, 0.25)
    fin = _Wing(x, 0, fin_span, 0.22 * length, 1, draw(35, 50), cant, y=y).add_to(parts)
    parts.add(
        parts.make_spindle(draw(0.7, 1.3), draw(0.06, 0.1)),
        fin.locate_leading_edge(0.95) - (0.4, 0, 0),
        pair=is_twinjet,
    )

    if design_rng.random() < 0.6:
        _add_store(parts, wing.locate_leading_edge(1) - (wing.tip / 2, 0, 0), draw(2.6, 3.2), 0.07)
    _add_pylons(parts, wing, np.linspace(0.42, 0.8, design_rng.integers(2, 4)), 1, design_rng, variant_rng)
    _add_fittings(parts, length, radius, height, nose, design_rng, variant_rng)


def _add_drone(parts: Assembly, target_type: str, design_rng: Generator, variant_rng: Generator) -> None:
    draw, is_jet = design_rng.uniform, target_type == "jetdrone"
    length = draw(11, 14.5) if is_jet else draw(8, 11)
    radius = length * draw(0.042, 0.055)
    parts.add(parts.make_spindle(length, radius, nose=0.2, tail=0.4, base=0.3, nose_exponent=1.1), (0, 0, 0))
    dome = parts.make_spindle(length * draw(0.25, 0.35), 0.85 * radius, nose=0.35, tail=0.65)
    parts.add(dome, (0.31 * length, 0, radius * draw(0.4, 0.6)))
    turret_radius = draw(0.2, 0.3)
    parts.add(
        parts.make_spindle(2 * turret_radius, turret_radius),
        (length * draw(0.25, 0.38), 0, -radius - turret_radius / 2),
    )

    span, root = length * draw(0.7, 0.9), length * draw(0.11, 0.15)
    wing = _Wing(length * draw(0, 0.1), -0.3 * radius, span, root, 0.4 * root, draw(2, 9), draw(0, 3), 0.14)
    wing.add_to(parts)
    tail_dihedral = draw(30, 50) * (1 if is_jet else design_rng.choice([-1, 1]))
    _Wing(
        -0.35 * length, 0, length * draw(0.2, 0.26), root, 0.5 * root, draw(8, 22), tail_dihedral, 0.1
    ).add_to(parts)
    inlet_radius = radius * (draw(0.7, 0.9) if is_jet else draw(0.3, 0.4))
    inlet = parts.make_duct(0.3 * length, inlet_radius, draw(1.5, 3) * inlet_radius)
    parts.add(inlet, (-draw(0.05, 0.15) * length, 0, radius + 0.8 * inlet_radius))
    if not is_jet:
        _add_propeller(parts, np.array([-length / 2 - 0.1, 0, 0]), draw(0.9, 1.3), 3, variant_rng, pair=False)
    _add_pylons(parts, wing, np.linspace(0.2, 0.36, design_rng.integers(1, 3)), 0.55, design_rng, variant_rng)
    _add_fittings(parts, length, radius, radius, 0.2, design_rng, variant_rng)


def _add_transport(parts: Assembly, target_type: str, design_rng: Generator, variant_rng: Generator) -> None:
    draw = design_rng.uniform
    length, propellers = draw(18, 22.5), design_rng.random() < 0.6
    radius = length * draw(0.052, 0.064)
    parts.add(
        parts.make_spindle(length, radius, nose=0.17, tail=0.35, base=0.12, nose_exponent=1.25), (0, 0, 0)
    )
    parts.add(parts.make_spindle(3.2, 0.7 * radius, nose=0.4, tail=0.6), (0.36 * length, 0, 0.38 * radius))

    span, root = length * draw(0.45, 0.54), length * draw(0.14, 0.18)
    sweep = draw(3, 9) if propellers else draw(20, 30)
    z = radius * design_rng.choice([-0.6, 0.8])
    wing = _Wing(length * draw(0.08, 0.15), z, span, root, 0.35 * root, sweep, draw(1, 5), 0.13).add_to(parts)
    fin = _Wing(-0.29 * length, 0, draw(3.8, 4.8), 0.18 * length, 1.6, draw(22, 35), 90, 0.1).add_to(parts)
    x, _, z = fin.locate_leading_edge(float(design_rng.choice([0.1, 0.95])))
    _Wing(min(x, -0.38 * length), z, 0.35 * span, 2, 0.9, sweep + 8, 0, 0.1).add_to(parts)

    inlet_radius, overhang, blade = draw(0.42, 0.62), draw(1.2, 2), draw(1.2, 1.5)
    nacelle = parts.make_duct(3.4, inlet_radius, draw(0.4, 0.9))
    for span_fraction in (0.3, 0.58)[: design_rng.integers(1, 3)]:
        front = wing.locate_leading_edge(span_fraction) + np.array([overhang, 0, -0.9 * inlet_radius])
        parts.add(nacelle, front, pair=True)
        if propellers:
            _add_propeller(
                parts, front + np.array([0.2, 0, 0.9 * inlet_radius]), blade, 4, variant_rng, pair=True
            )
    flap_fairing = parts.make_spindle(1.5, 0.13)
    for span_fraction in np.linspace(0.2, 0.8, design_rng.integers(2, 5)):
        parts.add(
            flap_fairing,
            wing.locate_leading_edge(span_fraction) - (0.9 * wing.compute_chord(span_fraction), 0, 0.1),
            pair=True,
        )
    _add_fittings(parts, length, radius, radius, 0.17, design_rng, variant_rng)


def _add_propeller(
    parts: Assembly, position: np.ndarray, radius: float, blades: int, variant_rng: Generator, *, pair: bool
) -> None:
    parts.add(parts.make_spindle(0.9, 0.16 * radius), position, pair=pair)
    blade = Assembly()
    blade.add(parts.make_wing(radius, 0.22, 0.12, 2, 0.12), (0, 0, 0), pitch=variant_rng.uniform(45, 70))
    for roll in variant_rng.uniform(0, 360) + np.arange(blades) * 360 / blades:
        parts.add(blade.to_mesh(), position, roll=roll, pair=pair)


def _add_pylons(
    parts: Assembly,
    wing: _Wing,
    span_fractions: np.ndarray,
    size: float,
    design_rng: Generator,
    variant_rng: Generator,
) -> None:
    for span_fraction in span_fractions:
        top = wing.locate_leading_edge(span_fraction) - (
            wing.compute_chord(span_fraction) * design_rng.uniform(0.1, 0.25),
            0,
            0,
        )
        chord, drop = size * design_rng.uniform(1.2, 1.9), design_rng.uniform(0.3, 0.45)
        parts.add(parts.make_wing(drop, chord, chord, -20, 0.07), top, roll=-90, pair=True)
        if variant_rng.random() < 0.75:
            radius = size * variant_rng.uniform(0.09, 0.55 * (1 - span_fraction) + 0.02)
            position = top - (chord * variant_rng.uniform(0.2, 0.5), 0, drop + 0.8 * radius)
            _add_store(parts, position, size * variant_rng.uniform(2.4, 4.2), radius)


def _add_store(parts: Assembly, position: np.ndarray, length: float, radius: float) -> None:
    """Add a pair of missiles or, at a large radius, drop tanks."""
    nose = min(5 * radius / length, 0.4)
    parts.add(
        parts.make_spindle(length, radius, nose=nose, tail=nose, base=0.5, nose_exponent=1.15),
        position,
        pair=True,
    )
    fin = make_block(0.12 * length, 0.015, radius + 0.18, front=0.08 * length)
    for roll in (45, 135, 225, 315):
        parts.add(fin, position - (0.42 * length, 0, 0), roll=roll, pair=True)


def _add_fittings(
    parts: Assembly,
    length: float,
    radius: float,
    height: float,
    nose: float,
    design_rng: Generator,
    variant_rng: Generator,
) -> None:
    """Add blisters, scoops and blade antennas to the fuselage, most of them common to all variants."""
    for rng, count in ((design_rng, design_rng.integers(6, 11)), (variant_rng, variant_rng.integers(2, 5))):
        for _ in range(count):
            x, roll = length * rng.uniform(-0.25, 0.55 - nose), rng.uniform(-110, 110)
            position = x, -radius * np.sin(np.radians(roll)), height * np.cos(np.radians(roll))
            size, choice = rng.uniform(0.08, 0.2), rng.random()
            if choice < 0.5:
                parts.add(parts.make_spindle(size * rng.uniform(2.5, 6), size), position)
            elif choice < 0.75:
                front = size * rng.uniform(0, 0.3)
                scoop = make_block(4 * size, 1.2 * size, 0.5 * size, front=front, rear=3 * size)
                parts.add(scoop, position, roll=roll)
            else:
                parts.add(parts.make_wing(2.5 * size, 2 * size, size, 25, 0.1), position, roll=roll + 90)
