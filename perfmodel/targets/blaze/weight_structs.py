"""The TilingData of the kernels for quantised weights."""

from __future__ import annotations

from perfmodel.targets.blaze.structs import CUBE_TILING, Struct, members, within

_CUBE = within("matmulTiling", CUBE_TILING)
# ops-nn: weight_quant_batch_matmul_v2_arch35_tiling_data.h
SPLIT = Struct(
    "WeightQuantBatchMatmulV2ASTilingDataParams",
    members("cubeNumBlocksM cubeNumBlocksN hasBias firstTailBlockCount secondTailBlockCount")
    + members("weightL2Cacheable mainBlockL1Size firstTailBlockL1Size secondTailBlockL1Size")
    + members("aPreloadSize")
    + members("groupSize mainBlockCount mSize kSize nSize", "Q")
    + _CUBE,
)
GROUPS = Struct(
    "WeightQuantBatchMatmulV2RegBaseTilingDataParams",
    members("cubeNumBlocksN cubeNumBlocksM vecCoreParallel reserve1", "B")
    + members("AL1Pingpong BL1Pingpong", "H")
    + members("kSize nSize groupSize mSize nBubSize kBubSize", "Q")
    + _CUBE,
)
# ops-nn: quant_batch_matmul_v4_tiling_data_apt.h
SWAT = Struct(
    "QuantBatchMatmulV4WeightQuantMxSwatTilingData",
    members(
        "m n k baseM baseN baseK tileShapeKL1 tileShapeScaleKL1 usedCoreNum cubeNumBlocksM "
        "cubeNumBlocksN iterateOrder mTailTile nTailTile mBaseTailSplitCnt nBaseTailSplitCnt "
        "mTailMain nTailMain nBubSize kBubSize groupSize hasBias hasX1Scale hasX2Scale weightNz "
        "yDtype l1BufferNum reserved"
    ),
)
