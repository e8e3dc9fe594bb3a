// Greedy decoding: the index of the largest logit in each row.
func.func @next_token(%logits: tensor<8x32000xf16>) -> tensor<8xi32> {
  %lowest = arith.constant 0xFC00 : f16
  %nobody = arith.constant -1 : i32
  %no_scores = tensor.empty() : tensor<8xf16>
  %no_tokens = tensor.empty() : tensor<8xi32>
  %scores = linalg.fill ins(%lowest : f16) outs(%no_scores : tensor<8xf16>) -> tensor<8xf16>
  %tokens = linalg.fill ins(%nobody : i32) outs(%no_tokens : tensor<8xi32>) -> tensor<8xi32>
  %best:2 = linalg.generic {
      indexing_maps = [affine_map<(b, t) -> (b, t)>, affine_map<(b, t) -> (b)>,
                       affine_map<(b, t) -> (b)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%logits : tensor<8x32000xf16>) outs(%scores, %tokens : tensor<8xf16>, tensor<8xi32>) {
  ^bb0(%logit: f16, %score: f16, %token: i32):
    %t = linalg.index 1 : index
    %this = arith.index_cast %t : index to i32
    %better = arith.cmpf ogt, %logit, %score : f16
    %next_score = arith.select %better, %logit, %score : f16
    %next_token = arith.select %better, %this, %token : i32
    linalg.yield %next_score, %next_token : f16, i32
  } -> (tensor<8xf16>, tensor<8xi32>)
  return %best#1 : tensor<8xi32>
}
