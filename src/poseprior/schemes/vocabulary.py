"""The words that keypoint names are made of. Each entry lists the spellings of its first word."""


def _spellings(*entries: str) -> dict[str, str]:
    return {word: entry.split()[0] for entry in entries for word in entry.split()}


SIDES = _spellings(
    "left near nearside lft lt links gauche izquierda",
    "right off offside far rgt rt rechts droite derecha",
)

ENDS = _spellings("front fore anterior pro frt", "back hind rear posterior meta hnd")

POSITIONS = _spellings(
    "base root start begin beginning origin proximal prox",
    "middle mid midpoint meso half center centre",
    "tip end distal dist",
    "top upper up high",
    "bottom bot lower low down",
    "inner medial inside nasal",
    "outer outside temporal",
)

LEG_PARTS = _spellings(
    "leg legs limb",
    "arm",
    "scapula scap blade",
    "shoulder shoulders shldr",
    "crest iliac ilium illiac coxae",
    "ischium buttock ischial",
    "hip hips trochanter coxa haunch",
    "thigh thai femur",
    "humerus",
    "elbow olecranon",
    "stifle patella",
    "knee",
    "forearm radius ulna",
    "shin tibia gaskin calf",
    "wrist carpus carpal",
    "hock tarsus tarsal heel",
    "ankle",
    "fetlock pastern mtp mcp metatarsal metacarpal",
    "paw paws hoof hooves foot feet",
    "hand palm",
    "toe toes digit claw",
    "finger fingers thumb pinky",
)

MIDLINE_PARTS = _spellings(
    "nose snout muzzle",
    "lip",
    "mouth",
    "jaw mandible",
    "chin",
    "tongue",
    "head skull",
    "forehead",
    "poll occiput nape",
    "neck",
    "throat",
    "chest sternum breast brisket",
    "withers wither",
    "spine backbone dorsum",
    "body trunk torso centroid",
    "thorax",
    "loin lumbar",
    "croup pelvis rump sacrum",
    "girth",
    "belly abdomen stomach",
    "tail",
)

PAIRED_PARTS = _spellings(
    "eye eyes",
    "ear ears pinna",
    "antler horn",
    "flank side lateral lat waist",
    "nostril",
    "pupil",
    "whisker whiskers",
)

NO_QUADRUPED_HAS = _spellings(
    "wing wings",
    "beak bill",
    "antenna antennae",
    "haltere",
    "proboscis",
    "fin fins",
    "gill gills operculum",
    "bladder",
    "peduncle",
    "tentacle",
)

PARTS = LEG_PARTS | MIDLINE_PARTS | PAIRED_PARTS | NO_QUADRUPED_HAS

OBJECTS = _spellings(
    "arena maze box cage chamber tank enclosure platform",
    "feeder food pellet reward spout lickport lickspout port poke nosepoke water bottle dish",
    "obstacle obs object obj toy ball cup shelter nest pole perch",
    "joystick lever handle wheel treadmill beam ladder rung tube",
    "led light lamp cue speaker screen",
    "wall floor door ruler calibration landmark open closed tl tr",
)

FILLERS = _spellings("of the joint point marker")
"""Words that add nothing to a name."""

OWNERS = _spellings(
    "animal individual ind subject track id male female resident intruder pup",
    "mouse rat dog cat horse cow pig bear fly bird fish",
    "black white brown red green blue",
    "cam camera view mirror",
)
"""Words that say whose point it is, or which camera saw it."""

EDGES = _spellings("corner", "edge")
"""Words that name an object when alone, and a place on a part (a mouth's corner) beside one."""

ONLY_ANIMALS_HAVE = frozenset(
    {"tail", "paw", "paws", "hoof", "hooves", "snout", "muzzle", "withers", "wither", "hock"}
    | {"stifle", "fetlock", "antler", "horn", "whisker", "croup"}
)
"""Spellings that tell a four-legged animal from a person."""

ONLY_THE_HOOFED_HAVE = frozenset({"hoof", "hooves", "fetlock", "pastern", "poll", "horn"})
"""Spellings of those who keep horses and cattle, to whom a knee is the wrist."""

WORDS = frozenset({*SIDES, *ENDS, *POSITIONS, *PARTS, *OBJECTS, *FILLERS, *OWNERS, *EDGES})
