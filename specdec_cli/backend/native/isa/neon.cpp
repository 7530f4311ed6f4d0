// NEON with the dot-product instructions: Apple silicon, and Arm's cores since the Cortex-A55.
#include "isa/neon.h"

#include "kernel/all.h"

KERNELS_IF(neon, has_feature(1, 20, "hw.optional.arm.FEAT_DotProd"))
