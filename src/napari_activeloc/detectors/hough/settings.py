"""The Hough forest's advanced parameters."""

from pydantic import Field

from napari_activeloc.detectors.base import DetectorSettings


class HoughSettings(DetectorSettings):
    """The first seven are those of Yao et al., Fig. 6."""

    patches_per_leaf: int = Field(
        default=200,
        ge=10,
        le=2000,
        title="Patches kept per leaf",
        description="A leaf keeps a random subset of this size, from which it can split later.",
    )
    votes_per_leaf: int = Field(
        default=10,
        ge=1,
        le=100,
        title="Votes per leaf",
        description="How many object centres a patch votes for in each tree.",
    )
    min_patches_per_child: int = Field(
        default=20,
        ge=1,
        le=500,
        title="Patches needed to split",
        description="A leaf splits only if both halves get this many patches.",
    )
    tests_per_node: int = Field(
        default=150,
        ge=1,
        le=20000,
        title="Tests per node",
        description="Random two-pixel tests tried for each split. More make learning slower.",
    )
    max_depth: int = Field(
        default=20, ge=1, le=40, title="Tree depth", description="Trees stop growing at this depth."
    )
    trees: int = Field(
        default=6,
        ge=1,
        le=32,
        title="Trees",
        description="More trees are a little more accurate, and slower.",
    )
    patch_fraction: float = Field(
        default=1.0,
        ge=0.01,
        le=1,
        title="Share of patches that vote",
        description="Less than 1 skips some patches when detecting, which is quicker.",
    )
    second_stage: bool = Field(
        default=True,
        title="Check and tighten boxes",
        description="A small network rescores each box and moves its edges. Off gives the plain forest.",
    )
    turn_examples: bool = Field(
        default=True,
        title="Learn from turned copies",
        description="Also learn from mirrored and rotated copies, if your objects occur that way round.",
    )
