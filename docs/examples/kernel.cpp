// The types of a CATLASS matmul for the 910B, as its host code declares them.
#include "catlass/gemm/kernel/basic_matmul.hpp"

#include "catlass/arch/arch.hpp"
#include "catlass/gemm/block/block_mmad.hpp"
#include "catlass/gemm/block/block_swizzle.hpp"
#include "catlass/gemm/dispatch_policy.hpp"
#include "catlass/gemm/gemm_type.hpp"
#include "catlass/layout/layout.hpp"

namespace projection {
using namespace Catlass;

constexpr uint32_t SIDE = 64;
constexpr uint32_t DEPTH = 128;
constexpr bool UNIT_FLAG = false;

using Matrix = Gemm::GemmType<half, layout::RowMajor>;
using Block = Gemm::Block::BlockMmad<
    Gemm::MmadAtlasA2Pingpong<UNIT_FLAG>,
    GemmShape<SIDE, 2 * SIDE, DEPTH>,      // in L1
    GemmShape<SIDE, 2 * SIDE, DEPTH / 4>,  // in L0
    Matrix, Matrix, Matrix>;
using Order = Gemm::Block::GemmIdentityBlockSwizzle<3, 0>;
using Kernel = Gemm::Kernel::BasicMatmul<Block, void, Order>;
}  // namespace projection
