"""CPU time to regrade T1 to L5 of the synthetic CT after a drag: python benchmarks/regrading_speed.py"""

import sys
import time

import numpy as np

from spinemetry import editing
from spinemetry.ct_model import load_model
from spinemetry.imaging.phantom import SPINE, synthetic_ct
from spinemetry.localisation.from_mask import spine_of_mask

phantom = synthetic_ct(SPINE)
spine = spine_of_mask(phantom.mask, phantom.ct)
draft = editing.Draft(spine, phantom.ct, load_model(), tuple(range(len(spine.bodies))))
times = []
for step in range(30):
    start = time.process_time()
    editing.graded(editing.dragged(draft, 8, draft.bodies[8].outline + step / 30))
    times.append(time.process_time() - start)
sys.stdout.write(f"{len(draft.keys)} bodies: median {1000 * np.median(times):.0f} ms\n")
