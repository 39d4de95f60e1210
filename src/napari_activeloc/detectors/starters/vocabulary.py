"""Matching the user's names of classes with those of a ready-made model."""

from __future__ import annotations

import re
from collections.abc import Collection

COCO_CLASSES = (
    *("person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light"),
    *("fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow"),
    *(
        "elephant",
        "bear",
        "zebra",
        "giraffe",
        "backpack",
        "umbrella",
        "handbag",
        "tie",
        "suitcase",
        "frisbee",
    ),
    *(
        "skis",
        "snowboard",
        "sports ball",
        "kite",
        "baseball bat",
        "baseball glove",
        "skateboard",
        "surfboard",
    ),
    *("tennis racket", "bottle", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple"),
    *("sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch"),
    *("potted plant", "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard"),
    *("cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase"),
    *("scissors", "teddy bear", "hair drier", "toothbrush"),
)
_OTHER_NAMES = {
    "person": "people, pedestrian, human, walker, player, passenger",
    "bicycle": "bike, cycle",
    "car": "auto, automobile, vehicle",
    "motorcycle": "motorbike, scooter, moped, vehicle",
    "airplane": "aeroplane, plane, aircraft",
    "bus": "coach, vehicle",
    "truck": "lorry, vehicle",
    "boat": "ship",
    "cow": "cattle, animal",
    **dict.fromkeys(
        ("bird", "cat", "dog", "horse", "sheep", "elephant", "bear", "zebra", "giraffe"), "animal"
    ),
    "sports ball": "ball, football",
    "couch": "sofa",
    "potted plant": "pot plant, houseplant",
    "dining table": "table",
    "tv": "television, tv monitor, monitor, screen",
    "mouse": "computer mouse",
    "cell phone": "phone, mobile phone, smartphone",
    "refrigerator": "fridge",
}
_AMBIGUOUS = ("mouse",)
"""COCO means the computer's, and our users the animal."""


def matching_classes(name: str, known: Collection[str] = COCO_CLASSES) -> list[str]:
    """Those of a model's classes that the user's name stands for, whatever its case, spaces or plural."""

    def spellings(text: str) -> set[str]:
        plain = re.sub(r"[\W_]+", "", text.casefold())
        return {plain, plain + "s", plain + "es"}

    wanted = re.sub(r"[\W_]+", "", name.casefold())
    exact = [each for each in known if wanted in spellings(each) and each not in _AMBIGUOUS]
    names = {each: _OTHER_NAMES[each].split(", ") for each in known if each in _OTHER_NAMES}
    return exact or [
        each for each, others in names.items() if any(wanted in spellings(other) for other in others)
    ]
