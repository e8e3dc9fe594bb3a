// The squared distance of each row from one centre, with the answer that it must give.
func.func @squared_error() {
  %points = util.unfoldable_constant
      dense<[[1.0, 2.0, 3.0, 4.0], [0.0, 0.0, 0.0, 0.0], [2.0, 2.0, 2.0, 2.0]]> : tensor<3x4xf32>
  %centre = util.unfoldable_constant dense<[1.0, 1.0, 2.0, 2.0]> : tensor<4xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<3xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<3xf32>) -> tensor<3xf32>
  %errors = linalg.generic {
      indexing_maps = [affine_map<(row, k) -> (row, k)>, affine_map<(row, k) -> (k)>,
                       affine_map<(row, k) -> (row)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%points, %centre : tensor<3x4xf32>, tensor<4xf32>) outs(%start : tensor<3xf32>) {
  ^bb0(%p: f32, %c: f32, %sum: f32):
    %gap = arith.subf %p, %c : f32
    %square = arith.mulf %gap, %gap : f32
    %next = arith.addf %sum, %square : f32
    linalg.yield %next : f32
  } -> tensor<3xf32>
  check.expect_eq_const(%errors, dense<[6.0, 10.0, 2.0]> : tensor<3xf32>) : tensor<3xf32>
  return
}
