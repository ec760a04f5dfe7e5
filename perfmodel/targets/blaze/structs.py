"""The library's TilingData structs: their members in order, since its logs dump them as words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from struct import calcsize, unpack_from
from typing import NamedTuple

Values = dict[str, int]


class Member(NamedTuple):
    part: str  # the struct within the struct that holds it, or nothing
    name: str
    code: str  # its type, as the struct module spells it


class Struct(NamedTuple):
    name: str
    members: tuple[Member, ...]

    def offsets(self) -> Iterator[tuple[Member, int]]:
        end = 0
        for member in self.members:
            width = calcsize(member.code)
            start = end + -end % width
            yield member, start
            end = start + width

    @property
    def size(self) -> int:
        *_, (last, start) = self.offsets()
        return start + calcsize(last.code)

    def unpack(self, data: bytes) -> Values:
        """Of two members that share a name, the inner one is that which kernels read."""
        values: Values = {}
        for member, start in self.offsets():
            values.setdefault(member.name, unpack_from("<" + member.code, data, start)[0])
        return values

    def assignments(self, values: Mapping[str, float]) -> Iterator[str]:
        """A line for each member that has a value, under the name of the part that holds it."""
        part = ""
        for member in self.members:
            if member.name in values:
                if member.part != part:
                    part = member.part
                    yield f"// in {part or self.name}:"
                value = values[member.name]
                yield f"{member.name} = {f'{value}f' if member.code == 'f' else int(value)};"


def members(names: str, code: str = "I") -> tuple[Member, ...]:
    return tuple(Member("", name, code) for name in names.split())


def within(part: str, inner: tuple[Member, ...]) -> tuple[Member, ...]:
    return tuple(m._replace(part=f"{part}.{m.part}" if m.part else part) for m in inner)


_EDGES = "mBaseTailSplitCnt nBaseTailSplitCnt mTailMain nTailMain"
# The tiling of Ascend C's Matmul API, which the library's older kernels are built on.
CUBE_TILING = members(
    "usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK depthA1 depthB1 "
    "stepM stepN isBias transLength iterateOrder shareMode shareL1Size shareL0CSize shareUbSize "
    "batchM batchN singleBatchM singleBatchN stepKa stepKb depthAL1CacheUB depthBL1CacheUB "
    "dbL0A dbL0B dbL0C ALayoutInfoB ALayoutInfoS ALayoutInfoN ALayoutInfoG ALayoutInfoD "
    "BLayoutInfoB BLayoutInfoS BLayoutInfoN BLayoutInfoG BLayoutInfoD CLayoutInfoB CLayoutInfoS1 "
    "CLayoutInfoN CLayoutInfoG CLayoutInfoS2 BatchNum mxTypePara",
    "i",
)

# ops-nn: matmul/mat_mul_v3/op_kernel/arch35/mat_mul_tiling_data.h
MATMUL = Struct(
    "MatMulV3BasicTilingData",
    members("usedCoreNum m n k mL1 nL1 kL1 baseM baseN baseK skSingleCoreK")
    + members(f"mTailCnt nTailCnt {_EDGES}")
    + members("mmadParam l1BufferNum l0cDB ubDB", "B")
    + members("l2CacheDisable sliceM srcNdStride rowStride innerBatch"),
)
BATCH = Struct(
    "BatchMatMulV3BasicTilingData",
    within("matMulTilingData", MATMUL.members) + members("batchDimAll batchX3"),
)
ITERBATCH = Struct(
    "BatchMatMulV3IterBatchBasicTilingData",
    members("m n k b iterBatchL1 iterBatchL0 mmadParam baseM baseN baseK")
    + members("innerBatch batchX3 needNdDma l2CacheDisable"),
)
BROADCAST = Struct(
    "BatchMatMulV3TilingData",
    within(
        "matMulTilingData",
        within("tCubeTiling", CUBE_TILING)
        + members(f"mTailCnt nTailCnt kTailCnt {_EDGES} mmadParam aswWindowLen l2CacheDisable"),
    )
    + members("aBatchDimAll bBatchDimAll cBatchDimAll biasBatchDimAll")
    + members(" ".join(f"{operand}BatchDim{axis}" for axis in range(4) for operand in "abc"))
    + members("iterBatch batchOutNum batchSplitFactor mL1 nL1 kL1")
    + members("mmadParam l1BufferNum ubDB l0cDB", "B")
    + members("sliceM srcNdStride innerBatch iterBatchL1 iterBatchL0")
    + members("broadcastAxisA broadcastAxisB"),
)

# ops-nn: matmul/quant_batch_matmul_v3/op_kernel/arch35/quant_batch_matmul_v3_tiling_data.h
_BATCHES = members("batchA batchB batchC") + members(
    " ".join(f"batch{operand}{axis}" for operand in "ABC" for axis in (1, 2, 3, 4))
)
_SCALE_BLOCK = "groupSizeM groupSizeN groupSizeK"
_QUANT_PARAMS = within(
    "params", _BATCHES + members(f"x1QuantMode x2QuantMode biasThreeDim biasDtype {_SCALE_BLOCK}")
)
_QUANT_TILE = within(
    "matmulTiling",
    members("m n k baseM baseN baseK kAL1 kBL1 scaleKL1")
    + members("nBufferNum isBias dbL0C weightMustHitL2", "B"),
)
_WINDOW = within("adaptiveSlidingWin", members(f"mTailTile nTailTile {_EDGES}"))
QUANT = Struct("QuantBatchMatmulV3BasicAPITilingData", _QUANT_PARAMS + _QUANT_TILE + _WINDOW)
QUANT_STREAMK = Struct(
    "QuantBatchMatmulV3StreamKBasicAPITilingData",
    _QUANT_PARAMS
    + _QUANT_TILE
    + within("streamKTiling", members("singleCoreK kL1 reserved0 reserved1"))
    + _WINDOW,
)
QUANT_UNBATCHED = Struct(
    "QuantBatchMatmulV3TensorAPIWithoutBatchTilingData",
    members("m n k kAL1 kBL1 scaleKL1")
    + members(f"baseM baseN baseK {_SCALE_BLOCK} mTailTile nTailTile {_EDGES}", "H")
    + members("x1QuantMode x2QuantMode isBias biasDtype nBufferNum dbL0C weightMustHitL2", "B")
    + members("reserved0", "B")
    + members("reserved1 reserved2"),
)
QUANT_MIX = Struct(
    "QuantBatchMatmulV3TilingDataParams",
    within(
        "params",
        _BATCHES
        + members("singleCoreBatch isPerTensor isPertoken isDoubleScale biasThreeDim")
        + members("ubCalcM ubCalcN needUbBuffer realSingleCoreM realSingleCoreN biasDtype ubSize")
        + members(f"isMClash isNClash {_SCALE_BLOCK} l2CacheDisable reserved"),
    )
    + within("matmulTiling", CUBE_TILING)
    + within(
        "tileL2cacheTiling",
        members("mTileCntL2 nTileCntL2 mTileBlock nTileBlock calOrder isBasicTiling"),
    )
    + _WINDOW,
)
# ops-nn: matmul/quant_matmul_activation_quant/op_kernel/arch35/*_tiling_data.h
ACTIVATION = Struct(
    "QuantMatmulActivationQuantTilingData",
    within("mmTilingData", QUANT.members)
    + members("activationType scaleAlg roundMode", "B")
    + members("dstTypeMax"),
)

# ops-transformer afa32a0c: gmm/grouped_matmul/op_kernel/arch35/grouped_matmul_tiling_data_apt.h
GROUPED = Struct(
    "GMMNoQuantTilingData",
    within(
        "gmmNoQuantParam",
        members("groupNum coreNum singleWeight singleX singleY groupType groupListType", "i")
        + members("hasBias mTailCnt nTailCnt weightNoL2Cache placeHolder"),
    )
    + within("mmTilingData", CUBE_TILING),
)
_GROUP_PARAMS = within(
    "gmmQuantParams",
    members("groupNum activeType aQuantMode bQuantMode")
    + members("singleX singleW singleY groupType groupListType hasBias", "b")
    + members("reserved", "H"),
)
_GROUP_TILE = within(
    "mmTilingData",
    members("m n k baseM baseN baseK kAL1 kBL1 scaleKAL1 scaleKBL1")
    + members("isBias dbL0C l1BufferStage reserved1", "B")
    + members("reserved2"),
)
_GROUP_SHAPES = within(
    "gmmArray", members(" ".join(f"{axis}List[{i}]" for axis in "mkn" for i in range(128)), "i")
)
GROUPED_MX = Struct("GMMQuantBasicApiTilingData", _GROUP_PARAMS + _GROUP_TILE)
GROUPED_QUANT = Struct(
    "GMMQuantTilingData", _GROUP_PARAMS + _GROUP_SHAPES + within("mmTilingData", CUBE_TILING)
)
EXPERTS = Struct(
    "GMMWeightQuantTilingData",
    within(
        "gmmWeightQuantParam",
        members("groupNum coreNum")
        + members("kSize nSize", "Q")
        + members("singleX singleWeight singleY groupType groupListType hasBias", "b")
        + members("cubeNumBlocksN reserved", "B")
        + members("groupSize mainBlockSize")
        + members("mainBlockCount", "Q")
        + members("firstTailBlockSize secondTailBlockSize", "H")
        + members("firstTailBlockCount secondTailBlockCount", "H"),
    )
    + _GROUP_SHAPES
    + within("mmTilingData", CUBE_TILING),
)

# ops-nn: matmul/gemm_syrk and matmul/quant_batch_matmul_inplace_add
SYRK = Struct(
    "GemmSyrkTilingData",
    members("m n k batch baseBlock baseK kL1 usedCoreNum") + members("alpha beta", "f"),
)
ADD = QUANT._replace(name="QuantBatchMatmulInplaceAddTilingData")
MX_ADD = QUANT_UNBATCHED._replace(name="QuantBatchMatmulInplaceAddTensorAPIWithoutBatchTilingData")

# ops-transformer: gmm/quant_grouped_matmul_inplace_add
_LIST_TYPE = members("groupListType reserved1", "B") + members("reserved2", "H")
GROUPED_ADD = Struct(
    "QGmmInplaceAddTilingDataParams",
    within("quantGmmInplaceAddParams", members("groupNum") + _LIST_TYPE)
    + within("mmTilingData", CUBE_TILING),
)
GROUPED_ADD_PER_TENSOR = Struct(
    "QGmmInplaceAddBasicApiTilingData",
    within("gmmQuantParams", members("groupNum aQuantMode bQuantMode") + _LIST_TYPE)
    + within(
        "mmTilingData",
        members("m n k baseM baseN baseK kAL1 kBL1 scaleKAL1 scaleKBL1")
        + members("dbL0C reserved1", "B")
        + members("reserved2", "H")
        + members("reserved3"),
    ),
)
