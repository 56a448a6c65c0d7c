"""Generic ground vehicles, 4 to 9 m long, standing on z = 0 with the front along +x.

`design_rng` samples what the variants of a design share: the layout and its dimensions. `variant_rng`
samples their differences: a scale error of up to 3%, the turret angle, the load and some stowage.
"""

import numpy as np
from numpy.random import Generator

from radarshot.simulate.mesh import Mesh
from radarshot.simulate.targets.parts import QUADRANT, Assembly, make_block

# Used cyclically; every second design is built as two variants.
TARGET_TYPES = ("tank", "car", "carrier", "dozer", "truck", "howitzer", "tracked", "van")


def build_vehicle(target_type: str, design_rng: Generator, variant_rng: Generator, sag: float) -> Mesh:
    parts = Assembly(sag)
    builder = {"truck": _add_truck, "car": _add_car, "van": _add_car, "dozer": _add_dozer}.get(
        target_type, _add_armored_vehicle
    )
    builder(parts, target_type, design_rng, variant_rng)
    mesh = parts.to_mesh().transformed(np.diag(variant_rng.uniform(0.97, 1.03, 3))).centred()
    return mesh.moved((0, 0, mesh.extent[2] / 2))


def _add_armored_vehicle(
    parts: Assembly, target_type: str, design_rng: Generator, variant_rng: Generator
) -> None:
    draw, is_heavy = design_rng.uniform, target_type in ("tank", "howitzer")
    length, width = (draw(6, 7), draw(2.9, 3.5)) if is_heavy else (draw(5.2, 7.6), draw(2.4, 3))
    sill, deck = draw(0.95, 1.15), draw(1.4, 1.65) if is_heavy else draw(1.65, 2.1)
    glacis, side = draw(0.7, 1.8), draw(0.02, 0.2 if is_heavy else 0.45)
    lower = make_block(length, width - 1.1, sill - 0.39, front=draw(0.4, 0.9), rear=draw(0.05, 0.4))
    parts.add(lower, (0, 0, sill + 0.01), roll=180)
    parts.add(
        make_block(length, width, deck - sill, front=glacis, rear=draw(0.02, 0.4), side=side), (0, 0, sill)
    )
    if target_type == "carrier":
        _add_wheels(
            parts, np.linspace(-0.33, 0.3, design_rng.integers(2, 5)) * length, width, draw(0.48, 0.58), 0.38
        )
    else:
        _add_tracks(parts, 0.92 * length, width, sill - 0.08, design_rng)
    _add_stowage(
        parts,
        (-length / 2 + 0.5, length / 2 - glacis),
        width / 2 - side - 0.15,
        deck,
        14,
        design_rng,
        variant_rng,
    )
    _add_lamps(parts, length / 2 - 0.3 * glacis, 0.36 * width, sill + 0.3 * (deck - sill) + 0.08)
    if is_heavy and design_rng.random() < 0.6:  # fuel drums
        parts.add(parts.make_cylinder(0.85, 0.28), (-length / 2 - 0.1, 0.55, deck), yaw=90, pair=True)

    turret = Assembly(parts.sag)
    turret_width = width * (draw(0.65, 0.8) if is_heavy else draw(0.35, 0.55))
    height = draw(0.9, 1.2) if target_type == "howitzer" else turret_width * draw(0.28, 0.4)
    if target_type != "howitzer" and design_rng.random() < 0.5:
        outline = parts.resample_curve(
            height * np.cos(QUADRANT), turret_width / 2 * np.sqrt(np.sin(QUADRANT))
        )
        dome = parts.make_revolved(*outline, aspect_ratio=1.1)
        turret.add(dome, (0, 0, 0), pitch=-90)
    else:
        slope, turret_length = height * draw(0.1, 0.4), turret_width * draw(1.1, 1.4)
        turret.add(
            make_block(turret_length, turret_width, height, front=2 * slope, rear=slope / 2, side=slope),
            (0, 0, 0),
        )
    barrel, bore = (draw(3.6, 4.4), draw(0.07, 0.1)) if is_heavy else (draw(1.5, 2.8), draw(0.03, 0.05))
    steps = barrel * np.array([0, 0.35, 0.35, 0.65, 0.65, 0.75, 0.75, 1])
    gun = parts.make_revolved(steps, bore * np.array([2.4, 2.4, 1.1, 1.1, 1.5, 1.5, 1, 1]))
    turret.add(gun, (0, 0, height / 2), pitch=-variant_rng.uniform(0, 8))
    roof = (-0.3 * turret_width, 0.2 * turret_width)
    _add_stowage(
        turret, roof, 0.3 * turret_width, 0.92 * height, 6 if is_heavy else 2, design_rng, variant_rng
    )
    x = length * (draw(-0.25, -0.12) if target_type == "howitzer" else draw(-0.08, 0.06))
    parts.add(turret.to_mesh(), (x, 0, deck - 0.01), yaw=variant_rng.normal(0, 8))


def _add_truck(parts: Assembly, target_type: str, design_rng: Generator, variant_rng: Generator) -> None:
    draw = design_rng.uniform
    length, width, tire = draw(6, 8.6), draw(2.2, 2.5), draw(0.48, 0.6)
    floor, hood = 2 * tire + 0.15, design_rng.choice([0.2, draw(1, 1.6)])
    cab, roof = draw(1.4, 1.9), draw(1.3, 1.7)
    parts.add(make_block(length - 0.2, 0.9, floor - 0.6), (0, 0, 0.62))
    axles = [length / 2 - 1.1, *(-length / 2 + 1.2 + 2.3 * tire * np.arange(design_rng.integers(1, 3)))]
    _add_wheels(parts, np.array(axles), width, tire, 0.35)
    parts.add(make_block(0.15, width, 0.2), (length / 2, 0, 0.75))
    engine = make_block(hood + 0.2, 0.65 * width, 0.75, front=0.1, side=0.1)
    parts.add(engine, (length / 2 - hood / 2 - 0.2, 0, floor - 0.15))
    x = length / 2 - hood - cab / 2 - 0.1
    parts.add(
        make_block(cab, width - 0.15, roof, front=draw(0.1, 0.5), rear=0.05, side=0.12), (x, 0, floor - 0.1)
    )
    mirror = make_block(0.06, 0.2, 0.35)
    parts.add(mirror, (x + cab / 3, width / 2 + 0.05, floor + 0.8), yaw=variant_rng.normal(0, 10), pair=True)
    parts.add(parts.make_cylinder(1.1, 0.26), (x - cab, 0.35 * width, 0.8), pair=True)
    _add_lamps(parts, length / 2 - 0.1, 0.4 * width, floor)

    bed, wall, body = length - hood - cab - 0.45, draw(0.45, 0.9), design_rng.integers(3)
    x = (bed - length) / 2
    parts.add(make_block(bed, width, 0.12), (x, 0, floor))
    if body == 0:  # an open bed
        parts.add(make_block(bed - 0.02, 0.05, wall), (x, width / 2 - 0.04, floor + 0.1), pair=True)
        for end in (-1, 1):
            parts.add(
                make_block(0.05, width - 0.06, wall - 0.02), (x + end * (bed / 2 - 0.05), 0, floor + 0.1)
            )
    elif body == 1:  # a box
        parts.add(make_block(bed - 0.04, width - 0.04, 1.1 + wall), (x, 0, floor + 0.1))
    else:  # a tanker
        tank = parts.make_spindle(bed, 0.46 * width, nose=0.1, tail=0.1, aspect_ratio=0.7)
        parts.add(tank, (x, 0, floor + 0.32 * width))
    top = floor + (0.12, 1.2 + wall, 0.6 * width)[body]
    _add_stowage(parts, (x - 0.4 * bed, x + 0.4 * bed), 0.3 * width, top, 7, design_rng, variant_rng)
    for rib in np.linspace(-0.45, 0.45, design_rng.integers(3, 7)):
        parts.add(make_block(0.08, 0.1, wall), (x + rib * bed, width / 2 + 0.01, floor - 0.05), pair=True)


def _add_car(parts: Assembly, target_type: str, design_rng: Generator, variant_rng: Generator) -> None:
    draw, is_van = design_rng.uniform, target_type == "van"
    length, width = (draw(4.8, 6), draw(1.9, 2.1)) if is_van else (draw(4.1, 5), draw(1.7, 1.9))
    waist, roof = (draw(1, 1.2), draw(0.8, 1.3)) if is_van else (draw(0.8, 1), draw(0.5, 0.7))
    aspect_ratio = (waist - 0.2) / width
    body = parts.make_spindle(
        length, width / 2, nose=draw(0.08, 0.16), tail=0.05, base=0.8, aspect_ratio=aspect_ratio, exponent=4
    )
    parts.add(body, (0, 0, waist / 2 + 0.1))
    cabin = length * (draw(0.72, 0.8) if is_van else draw(0.5, 0.68))
    x = (cabin - length) / 2 + 0.1 if is_van else -length * draw(0.04, 0.12)
    rear = 0.08 if is_van else draw(0.2, 0.8)
    glazing = make_block(cabin, 0.92 * width, roof + 0.1, front=draw(0.5, 0.9), rear=rear, side=0.18)
    parts.add(glazing, (x, 0, waist - 0.1))
    _add_wheels(parts, np.array([-0.29, 0.31]) * length, width + 0.04, 0.37 if is_van else 0.32, 0.22)
    mirror = make_block(0.08, 0.2, 0.13)
    parts.add(
        mirror, (x + cabin / 2 - 0.4, width / 2 + 0.03, waist), yaw=variant_rng.normal(0, 10), pair=True
    )
    for end in (-1, 1):
        parts.add(make_block(0.3, 0.85 * width, 0.14), (end * (length / 2 - 0.1), 0, 0.35))
    _add_lamps(parts, length / 2 - 0.15, 0.33 * width, 0.7 * waist)
    _add_stowage(
        parts,
        (x - cabin / 2 + rear, x + cabin / 2 - 0.9),
        0.25 * width,
        waist + roof,
        2,
        design_rng,
        variant_rng,
    )


def _add_dozer(parts: Assembly, target_type: str, design_rng: Generator, variant_rng: Generator) -> None:
    draw = design_rng.uniform
    length, width, deck = draw(3.4, 4.6), draw(2.2, 2.8), draw(1.6, 2)
    _add_tracks(parts, 0.9 * length, width, 0.95, design_rng)
    parts.add(make_block(length, width - 1.15, deck - 0.45, front=0.1, side=0.05), (0, 0, 0.45))
    cab, x = draw(1.2, 1.6), -0.25 * length
    parts.add(make_block(cab, width - 0.5, deck - 1), (x, 0, 1.02))
    parts.add(make_block(cab + 0.2, width - 0.7, 0.08), (x, 0, deck + 1.15))
    for end in (-1, 1):
        parts.add(
            make_block(0.09, 0.09, 1.2), (x + end * 0.45 * cab, width / 2 - 0.45, deck - 0.02), pair=True
        )
    parts.add(parts.make_cylinder(1.1, 0.07), (0.25 * length, 0.25, deck + 0.5), pitch=90)

    blade_x, lift, blade = length / 2 + draw(0.6, 0.9), variant_rng.uniform(0.05, 0.4), draw(0.55, 0.75)
    parts.add(make_block(0.1, width + 0.5, blade), (blade_x, 0, lift + blade), pitch=180 - draw(10, 25))
    parts.add(make_block(0.1, width + 0.46, blade), (blade_x, 0, lift + blade - 0.03), pitch=draw(5, 20))
    parts.add(make_block(blade_x, 0.16, 0.2), (blade_x / 2, width / 2 + 0.1, lift + 0.4), pair=True)
    parts.add(parts.make_cylinder(1.5, 0.07), (blade_x - 0.55, 0.7, deck - 0.4), pitch=45, pair=True)
    parts.add(make_block(0.6, 1.4, 0.3), (-length / 2 - 0.25, 0, 0.7))
    _add_stowage(parts, (x, 0.45 * length), width / 2 - 0.75, deck, 6, design_rng, variant_rng)


def _add_wheels(parts: Assembly, axles: np.ndarray, track: float, radius: float, width: float) -> None:
    wheel = parts.make_wheel(radius, width)
    for x in axles:
        parts.add(wheel, (x, (track - width) / 2, radius), yaw=90, pair=True)


def _add_tracks(parts: Assembly, length: float, width: float, height: float, design_rng: Generator) -> None:
    """Road wheels, sprocket and idler inside a loop of track, whose sloping ends carry cleats."""
    count, y, contact_length = design_rng.integers(5, 8), width / 2 - 0.28, length - 1.4
    radius = min(0.46 * contact_length / (count - 1), 0.38)
    hub_to_rim = radius * np.array([0.1, 0.25, 0.27, 0.8, 0.82, 1, 1])
    wheel = parts.make_revolved([0.2, 0.2, 0.1, 0.1, 0.18, 0.18, -0.2], hub_to_rim)
    sprocket = parts.make_cylinder(0.48, 0.28)
    for x in np.linspace(-contact_length / 2, contact_length / 2, count):
        parts.add(wheel, (x, y, radius + 0.05), yaw=90, pair=True)
    parts.add(make_block(contact_length, 0.5, 0.06), (0, y, 0), pair=True)
    parts.add(make_block(length - 0.4, 0.5, 0.05), (0, y, height - 0.05), pair=True)
    for end in (-1, 1):
        parts.add(sprocket, (end * (length / 2 - 0.25), y, height - 0.29), yaw=90, pair=True)
        for fraction in np.linspace(0, 1, 5):
            position = end * (contact_length / 2 + 0.1 + 0.6 * fraction), y, 0.05 + (height - 0.45) * fraction
            parts.add(make_block(0.14, 0.52, 0.06), position, pitch=-end * 40, pair=True)


def _add_lamps(parts: Assembly, x: float, y: float, z: float) -> None:
    parts.add(parts.make_spindle(0.2, 0.09, nose=0.2, tail=0.8), (x, y, z), pair=True)


def _add_stowage(
    parts: Assembly,
    x: tuple[float, float],
    y: float,
    z: float,
    count: int,
    design_rng: Generator,
    variant_rng: Generator,
) -> None:
    """Add hatches, boxes and brackets to a deck. Their corner reflectors dominate a vehicle's RCS."""
    for rng, item_count in ((design_rng, count), (variant_rng, count // 3 + 1)):
        for _ in range(item_count):
            # Random depths keep the items' faces from being coplanar.
            position = rng.uniform(*x), rng.uniform(-y, y), z - rng.uniform(0.01, 0.03)
            size, choice = rng.uniform(0.12, 0.35), rng.random()
            yaw = rng.normal(0, 2) if rng.random() < 0.7 else rng.uniform(0, 90)
            if choice < 0.25:
                parts.add(parts.make_cylinder(rng.uniform(0.2, 0.5), size), position, pitch=90)
            elif choice < 0.65:
                box = make_block(size * rng.uniform(1, 3), 1.3 * size, size * rng.uniform(0.5, 1))
                parts.add(box, position, yaw=yaw)
            else:
                parts.add(make_block(size, 0.03, 0.6 * size), position, yaw=yaw)
                parts.add(make_block(0.03, size, 0.55 * size), position, yaw=yaw)
