#include "formats/mlir/syntax.h"

#include <algorithm>
#include <bit>
#include <set>

#include "absl/strings/numbers.h"
#include "formats/mlir/elements.h"
#include "formats/mlir/scanner.h"
#include "ir/node.h"
#include "ir/rearrange.h"

namespace qcast::mlir {

const Attribute& Attribute::operator[](std::string_view key) const {
  static const auto* const absent = new Attribute();
  const auto item = std::ranges::find(items, key, &Attribute::name);
  return item != items.end() ? *item : *absent;
}

std::string Attribute::String() const {
  if (kind == Kind::kWord) return std::string(text);
  if (kind != Kind::kString && kind != Kind::kSymbol) return "";
  return Unquote(text.substr(kind == Kind::kSymbol ? 1 : 0));
}

std::optional<double> Attribute::Number() const {
  if (kind != Kind::kNumber) return std::nullopt;
  const std::optional<uint64_t> bits = ParseElement(text, ElementType::FLOAT32);
  if (!bits) return std::nullopt;
  return std::bit_cast<float>(static_cast<uint32_t>(*bits));
}

std::optional<int64_t> Attribute::Int() const {
  if (kind != Kind::kNumber && kind != Kind::kWord) return std::nullopt;
  return ParseElement(text, ElementType::INT64);
}

std::optional<std::vector<int64_t>> Attribute::Ints() const {
  constexpr int64_t kMostNumbers = 1 << 10;
  if (kind == Kind::kDense) {
    if (!type.tensor || type.tensor->num_elements() > kMostNumbers) {
      return std::nullopt;
    }
    const absl::StatusOr<Tensor> elements = ReadElements({}, *this);
    if (!elements.ok()) return std::nullopt;
    return Operand::Of(BroadcastTo(*elements, type.tensor->shape)).Ints();
  }
  if (const std::optional<int64_t> one = Int()) return std::vector{*one};
  if (kind != Kind::kList) return std::nullopt;
  std::vector<int64_t> ints;
  for (const Attribute& item : items) {
    const auto part = item.Ints();
    if (!part) return std::nullopt;
    ints.insert(ints.end(), part->begin(), part->end());
  }
  return ints;
}

std::span<const ValueId> Region::results() const {
  if (operations.empty()) return {};
  return operations.back().operands;
}

std::string Module::PlaceOf(std::string_view part) const {
  const char* start = part.data();
  return mlir::PlaceOf(text, start);
}

std::span<const Mention> Module::MentionsIn(std::string_view part) const {
  const auto from = [&](const char* place) {
    return std::ranges::lower_bound(
        mentions, place, {}, [](const Mention& m) { return m.text.data(); });
  };
  return {from(part.data()), from(part.data() + part.size())};
}

std::vector<ValueId> Module::FreeValues(const Operation& op) const {
  std::set<ValueId> free;
  for (const Mention& mention : MentionsIn(op.text)) {
    if (mention.kind == Mention::Kind::kValue && mention.value < op.first_inner)
      free.insert(mention.value);
  }
  return {free.begin(), free.end()};
}

const Operation* Module::FindFunction(const std::string& name) const {
  const auto index = function_indices.find(name);
  return index != function_indices.end() ? &functions[index->second] : nullptr;
}

std::string Module::NameAt(std::string_view location, int index) const {
  Scanner scanner(location);
  for (int depth = 0; depth < kMaxNesting && scanner.ok(); ++depth) {
    if (scanner.Peek() == '"') {
      const std::string_view name = scanner.String();
      return scanner.Peek() == ':' ? "" : Unquote(name);  // A file's line.
    }
    if (scanner.Peek() == '#') {
      const auto alias = aliases.find(scanner.Name('#'));
      if (alias == aliases.end()) break;
      scanner = Scanner(alias->second);
    } else if (scanner.AcceptWord("fused")) {
      if (scanner.Peek() == '<') scanner.Balanced();
      scanner.Expect("[");
      for (; index > 0 && scanner.Peek() == '"'; --index) {
        scanner.String();
        scanner.Accept(",");
      }
    } else if (scanner.AcceptWord("loc") || scanner.AcceptWord("callsite")) {
      scanner.Expect("(");
    } else {
      break;
    }
  }
  return "";
}

}  // namespace qcast::mlir
