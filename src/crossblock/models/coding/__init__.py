"""Coding variables of any type as the numeric columns that PLSC and PLSCA decompose."""

from crossblock.models.coding.frame import Frame
from crossblock.models.coding.scheme import Coding
from crossblock.models.coding.syntax import CodingOption

__all__ = ["Coding", "CodingOption", "Frame"]
