// Row sums under a nested layout: 8 lanes and 2 sub-groups share each row.
#rows = #iree_vector_ext.nested_layout<
  subgroup_tile = [1, 2], batch_tile = [2, 2], outer_tile = [1, 1],
  thread_tile = [4, 8], element_tile = [1, 4],
  subgroup_strides = [0, 1], thread_strides = [8, 1]>

func.func @row_sums(%tile: vector<8x128xf32>, %sums: vector<8xf32>) -> vector<8xf32> {
  %laid = iree_vector_ext.to_layout %tile to layout(#rows) : vector<8x128xf32>
  %next = vector.multi_reduction <add>, %laid, %sums [1] : vector<8x128xf32> to vector<8xf32>
  return %next : vector<8xf32>
}

// -----

// 48 threads hold their own ids. They reduce in clusters, and then all together.
func.func @ids() attributes {subgroup_size = 16} {
  %c1 = arith.constant 1 : index
  %c48 = arith.constant 48 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c48, %sy = %c1, %sz = %c1) {
    %id = arith.index_cast %tx : index to i32
    %highest = gpu.subgroup_reduce maxsi %id cluster(size = 4, stride = 2) : (i32) -> i32
    %total = gpu.all_reduce add %id uniform {} : (i32) -> i32
    gpu.terminator
  }
  return
}
