// Changes a model's fields, where changing its bytes would mostly make a file
// that the FlatBuffers verifier turns away.

#include <bit>
#include <cstring>
#include <limits>
#include <random>

#include "formats/tflite/flatbuffer.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace qcast::fuzz {
namespace {

// How likely a field is to be changed. Lists and options matter most.
int Weight(const Table::Field& field) {
  const auto* tables = std::get_if<Table::Tables>(&field.second);
  if (tables == nullptr) {
    if (std::holds_alternative<std::string>(field.second)) return 0;
    return std::holds_alternative<int64_t>(field.second) ? 1 : 6;
  }
  int weight = 0;
  for (const Table& table : *tables) {
    for (const Table::Field& inner : table.fields()) weight += Weight(inner);
  }
  return field.first.starts_with("builtin_options") ? 4 * weight : weight;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t Below(size_t count) { return random_() % count; }

  void operator()(Table& table) {
    std::vector<int> weights;
    for (const Table::Field& field : table.fields()) {
      weights.push_back(Weight(field));
    }
    if (weights.empty()) return;
    auto [name, value] = table.fields()[std::discrete_distribution<size_t>(
        weights.begin(), weights.end())(random_)];
    std::visit(*this, value);
    table.Set(name, std::move(value));
  }

  void operator()(int64_t& number) {
    constexpr int64_t kEdges[] = {0,   0,     -1,      1,         255,
                                  -99, 65536, 1 << 30, INT32_MAX, INT32_MIN};
    const uint64_t near = static_cast<uint64_t>(number) + Below(5) - 2;
    const int64_t choices[] = {static_cast<int64_t>(near),
                               static_cast<int64_t>(Below(20)),
                               kEdges[Below(std::size(kEdges))]};
    number = choices[Below(std::size(choices))];
  }

  void operator()(float& number) {
    using Limits = std::numeric_limits<float>;
    const float choices[] = {0,
                             -number,
                             number * 1e6F,
                             number / 1e6F,
                             Limits::max(),
                             Limits::denorm_min(),
                             Limits::infinity(),
                             Limits::quiet_NaN()};
    number = choices[Below(std::size(choices))];
  }

  void operator()(std::string& text) { text.clear(); }

  // Constants are mostly int32 or float32.
  void operator()(Buffer& buffer) {
    std::string bytes(buffer.view());
    if (bytes.size() < 4) return;
    char* word = &bytes[Below(bytes.size() / 4) * 4];
    int32_t whole = 0;
    std::memcpy(&whole, word, 4);
    if (whole > -65536 && whole < 65536) {
      int64_t number = whole;
      (*this)(number);
      whole = static_cast<int32_t>(number);
    } else {
      auto number = std::bit_cast<float>(whole);
      (*this)(number);
      whole = std::bit_cast<int32_t>(number);
    }
    std::memcpy(word, &whole, 4);
    buffer = Buffer::Own(std::move(bytes));
  }

  void operator()(Table::Tables& tables) {
    if (!tables.empty()) (*this)(tables[Below(tables.size())]);
  }

  template <typename T>
  void operator()(std::vector<T>& numbers) {
    if (numbers.empty() || Below(6) == 0) numbers.push_back(1);
    const auto place = numbers.begin() + Below(numbers.size());
    if (Below(6) == 0) {
      numbers.erase(place);
    } else {
      (*this)(*place);
    }
  }

 private:
  std::mt19937 random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  Mutator mutate(seed);
  absl::StatusOr<Flatbuffer> model =
      DecodeFlatbuffer(Buffer::Own(std::vector(data, data + size)));
  if (model.ok() && mutate.Below(4) != 0) {
    mutate(model->root);
    const absl::StatusOr<Buffer> file = EncodeFlatbuffer(model->root);
    if (file.ok() && file->size() <= max_size) {
      std::memcpy(data, file->data(), file->size());
      return file->size();
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // namespace qcast::fuzz
