"""How the frames that users give become the input of an imported network."""

from typing import Literal

from twncc.errors import TwnccError
from twncc.importers.source import SourceInput
from twncc.ir.frame_layout import FrameLayout
from twncc.progress import log

LayoutChoice = Literal["model", "channels-last"]
"""Frames are as the model's input has them, or have had their first axis moved to the end."""


def frame_layout(input: SourceInput, choice: LayoutChoice | None) -> FrameLayout | None:
    """The network's layout, or None if frames need no rearranging."""
    layout = input.layout
    own, shape = list(layout.frame_shape), list(layout.shape)
    if not layout.transposes and layout.keeps_shape:
        return None
    if choice == "channels-last" and not layout.moves_channels:
        raise TwnccError(
            f"the model does not take its channels first, so give it frames of shape {own} and "
            "leave --layout out"
        )
    if layout.optional:
        log.info(f"frames may have the model's shape, {own}, or their channels last, {shape}")
    elif choice == "channels-last":
        return None
    elif choice is None and input.channels_first and layout.moves_channels:
        raise TwnccError(
            f"the model takes its channels first, as {own}, and frames with their channels last "
            "have that shape too. Say which yours are: --layout model or --layout channels-last"
        )
    else:
        log.info(f"frames have the model's shape, {own}; the design's port takes {layout}")
    return layout
