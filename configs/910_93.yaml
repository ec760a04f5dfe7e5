# One die of Ascend910_93 (Atlas A3), as in the 9391 and 9392: the 910B1's cores and memory.
format: 1
extends: 910B1
