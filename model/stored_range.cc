#include "model/stored_range.h"

#include "quant/dense.h"

namespace qcast {

Range StoredRange(const Tensor& tensor) {
  for (const Table& stored : tensor.extras.Get<Table::Tables>("quantization")) {
    const Range range = {
        FindExtremes(stored.Get<Table::Reals>("min")).range.min,
        FindExtremes(stored.Get<Table::Reals>("max")).range.max};
    if (!range.empty()) return range;
  }
  return {};
}

void SetStoredRange(Tensor& tensor, const Range& range) {
  tensor.extras.Erase("quantization");
  if (range.empty()) return;
  Table stored("QuantizationParameters");
  stored.Set("min", Table::Reals{range.min})
      .Set("max", Table::Reals{range.max});
  tensor.extras.Set("quantization", Table::Tables{stored});
}

}  // namespace qcast
