"""The anatomical landmarks that the rig carries, and places on the body as blends of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

MIDLINE = (
    "nose",
    "upper_lip",
    "chin",
    "forehead",
    "poll",  # the back of the skull, where the neck begins
    "neck_middle",
    "withers",
    "back_front",
    "back_middle",
    "loin",
    "croup",
    "tail_base",
    "tail_1",  # a third of the way along
    "tail_2",  # two thirds of the way along
    "tail_end",
    "throat",  # under the neck, at the head end
    "chest",  # under the neck, at the breastbone
    "girth",  # under the ribs, behind the elbows
    "belly",
)

PAIRED = (
    "eye",
    "eye_inner",
    "eye_outer",
    "ear_base",
    "ear_tip",
    "antler_base",
    "antler_tip",
    "mouth_corner",
    "flank",
    "scapula",  # the top of the shoulder blade
    "shoulder",  # the joint between shoulder blade and upper arm
    "elbow",
    "wrist",  # the carpus: a horse's front "knee"
    "front_fetlock",
    "front_paw",
    "front_toe",
    "point_of_hip",
    "buttock",  # the ischium
    "hip",  # the joint between pelvis and thigh
    "stifle",  # the true knee
    "hock",  # the ankle
    "back_fetlock",
    "back_paw",
    "back_toe",
)

LANDMARKS = MIDLINE + tuple(f"{side}_{name}" for side in ("left", "right") for name in PAIRED)

EXACT = 0.015  # an eye or a nose: placement as a share of body size
USUAL = 0.03  # a joint under the skin
LOOSE = 0.05  # a word that labellers read in different ways

_OPPOSITE = {"left": "right", "right": "left"}


@dataclass(frozen=True)
class Place:
    """Weights of landmarks, which sum to 1, and the standard deviation of labels around them."""

    weights: Mapping[str, float]
    placement: float = USUAL

    def on_side(self, side: str) -> "Place":
        """Put paired landmarks that have no side on ``side``; with none, midway between both."""
        sides = [side] if side else ["left", "right"]
        weights: dict[str, float] = {}
        for landmark, weight in self.weights.items():
            sided = [f"{each}_{landmark}" for each in sides] if landmark in PAIRED else [landmark]
            for name in sided:
                weights[name] = weights.get(name, 0) + weight / len(sided)
        return Place(weights, self.placement)

    def mirrored(self) -> "Place":
        """Return the same place on the other side."""
        weights = {}
        for landmark, weight in self.weights.items():
            side, bare = split_side(landmark)
            weights[f"{_OPPOSITE[side]}_{bare}" if side else bare] = weight
        return Place(weights, self.placement)


def split_side(landmark: str) -> tuple[str, str]:
    """Return a landmark's side, empty on the midline, and the rest of its name."""
    side, _, bare = landmark.partition("_")
    return (side, bare) if side in _OPPOSITE else ("", landmark)


def at(placement: float = USUAL, /, **weights: float) -> Place:
    """Return the place at a blend of landmarks, whose weights may be on any scale."""
    total = sum(weights.values())
    return Place({name: weight / total for name, weight in weights.items() if weight}, placement)


def along(chain: Sequence[str], share: float, placement: float = LOOSE) -> Place:
    """Return the place that lies ``share`` (0 to 1) of the way along a chain of landmarks."""
    steps = round(share * (len(chain) - 1), 6)
    first = min(int(steps), len(chain) - 2)
    return at(placement, **{chain[first]: first + 1 - steps, chain[first + 1]: steps - first})
