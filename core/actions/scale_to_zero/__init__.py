"""The action that scales an idle service to zero."""

from core.actions.scale_to_zero.action import ScaleToZero

ACTION = ScaleToZero()
