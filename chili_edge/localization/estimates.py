"""The layout of the locator network's answer: one row for each box."""

FORMAT_VERSION = 1

POSITION = slice(0, 3)  # points are metres in the colour camera's frame
STALK_END = slice(3, 6)
TIP = slice(6, 9)
SURFACE_Z = 9  # the measured depth that the position rests on
SUPPORT = 10  # cells that agree with it
DIAMETER = 11  # three logarithms of metres
LENGTH = 12
UNCERTAINTY = 13
HIDDEN = 14  # the rest are logits
OFF_FRUIT = 15
TOO_CLOSE = 16
STALK_END_SEEN = 17
TIP_SEEN = 18
STALK_END_OFF = 19
