// A projection with a bias, and most of a tiling.
func.func @projection(%x: tensor<768x512xbf16>, %w: tensor<1280x512xbf16>, %b: tensor<1280xf32>) -> tensor<768x1280xbf16> {
  %rows = arith.constant 128 : i64
  %columns = arith.constant 256 : i64
  %depth = arith.constant 64 : i64
  %band = arith.constant 2 : i64
  %empty = tensor.empty() : tensor<768x1280xbf16>
  %y = hivm.hir.matmul ins(%x, %w : tensor<768x512xbf16>, tensor<1280x512xbf16>)
         outs(%empty : tensor<768x1280xbf16>)
         bias = %b : tensor<1280xf32>
         b_transpose
         block_sizes(%rows, %columns, %columns : i64, i64, i64)
         process_sizes(%rows, %columns, %depth : i64, i64, i64)
         swizzle_offset = %band : i64 -> tensor<768x1280xbf16>
  return %y : tensor<768x1280xbf16>
}
