#include "ir/distinct.h"

#include <unordered_map>

namespace qcast {

Distinct FindDistinct(const Operand& values) {
  Distinct distinct;
  VisitElementType(values.type, [&]<typename T>(T) {
    std::unordered_map<T, int64_t> numbers;
    for (int64_t i = 0; i < values.size(); ++i) {
      const auto [place, is_new] =
          numbers.emplace(values.as<T>()[i], distinct.firsts.size());
      if (is_new) distinct.firsts.push_back(i);
      distinct.numbers.push_back(place->second);
    }
  });
  return distinct;
}

}  // namespace qcast
