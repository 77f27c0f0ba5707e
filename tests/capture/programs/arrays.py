"""Array arithmetic through pyopencl, which has a loader of its own."""

import numpy as np
import pyopencl as cl
import pyopencl.array

queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))
ramp = cl.array.to_device(queue, np.arange(1000, dtype=np.float32))
assert (2 * ramp + ramp).get()[999] == 2997
assert (ramp * ramp - 1).get()[3] == 8
