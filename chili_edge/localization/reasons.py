"""Why a target has no position."""

NO_DEPTH = "no_depth"
DEPTH_OUT_OF_STEP = "depth_out_of_step"
EMPTY_BOX = "empty_box"
TOO_CLOSE = "too_close"
OUT_OF_RANGE = "out_of_range"
TOO_HIDDEN = "too_hidden"
AMBIGUOUS = "ambiguous"
