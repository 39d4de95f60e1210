"""The pretrained detector's backbones: the work that each leaves, and the processor time that it takes.

The ConvNeXt is fine-tuned, and the others stay frozen.

python benchmarks/backbones.py DATA_SET...
"""

import sys
import time

from common import DataSet, row, work_left

from napari_activeloc.core.progress import silent
from napari_activeloc.detectors.pretrained.download import MEGABYTES, weights_file

LEARNED = 8
SCANNED = 16

row("set", "backbone", "work left", "processor seconds to learn a frame", "to scan one")
for data in map(DataSet, sys.argv[1:]):
    for backbone in MEGABYTES:
        weights_file(backbone, silent)
        with data.project(detector="pretrained", ordered=False, parameters={"backbone": backbone}) as project:
            started = time.process_time()
            data.learn_evenly(project, LEARNED)
            project.learn()
            learned = time.process_time()
            left = work_left(project, data.rest(project, SCANNED))
            scanned = time.process_time()
            row(data.name, backbone, left, (learned - started) / LEARNED, (scanned - learned) / SCANNED)
