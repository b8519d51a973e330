#include "quant/type_text.h"

#include <array>
#include <charconv>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace qcast {
namespace {

// Like MLIR: six digits where they are exact, else all that the type has. A
// float literal always needs its point.
template <typename Real>
std::string ShortestText(Real value) {
  std::string text = absl::StrFormat("%.6G", value);
  Real parsed = 0;
  std::from_chars(text.data(), text.data() + text.size(), parsed);
  if (parsed != value) {
    text =
        absl::StrFormat("%.*G", std::numeric_limits<Real>::max_digits10, value);
  }
  const size_t exponent = std::min(text.find('E'), text.size());
  if (exponent < text.size() && text[exponent + 2] == '0') {
    text.erase(exponent + 2, 1);
  }
  if (text.find('.') == std::string::npos) text.insert(exponent, ".0");
  return text;
}

// Reads tokens from the front of a text, and remembers the first failure.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text), rest_(text) {}

  bool Accept(std::string_view token) {
    SkipSpaces();
    if (!status_.ok() || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Fail("'" + std::string(token) + "'");
  }

  template <typename T>
  T Number() {
    SkipSpaces();
    T value{};
    const auto [end, error] =
        std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) Fail("a number");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  // Reads "low:high>".
  template <typename T>
  std::pair<T, T> Bounds() {
    const T low = Number<T>();
    Expect(":");
    const T high = Number<T>();
    Expect(">");
    return {low, high};
  }

  absl::Status Finish() {
    Expect(">");
    SkipSpaces();
    if (!rest_.empty()) Fail("the end");
    return status_;
  }

 private:
  void SkipSpaces() {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0]))
      rest_.remove_prefix(1);
  }

  void Fail(const std::string& expected) {
    constexpr size_t kMostShown = 100;
    status_.Update(Invalid("expected ", expected, " at column ",
                           text_.size() - rest_.size() + 1, " of ",
                           std::string(text_.substr(0, kMostShown))));
  }

  std::string_view text_;
  std::string_view rest_;
  absl::Status status_;
};

absl::StatusOr<StorageType> ParseStorage(Scanner& scanner) {
  const bool is_signed = !scanner.Accept("ui") && !scanner.Accept("u");
  if (is_signed && !scanner.Accept("si")) scanner.Expect("i");
  auto whole = StorageType::Create(scanner.Number<int>(), is_signed);
  if (!scanner.Accept("<")) return whole;
  const auto [min, max] = scanner.Bounds<int64_t>();
  return whole.ok() ? whole->WithRange(min, max) : whole;
}

}  // namespace

std::string RealToString(float value) { return ShortestText(value); }

std::string ToString(const UniformType& type) {
  const StorageType& storage = type.storage();
  std::string text = absl::StrCat(
      "!quant.uniform<", storage.is_signed() ? "i" : "u", storage.bits());
  if (storage != storage.Whole()) {
    absl::StrAppend(&text, "<", storage.min(), ":", storage.max(), ">");
  }
  std::vector<std::string> pairs;
  for (size_t i = 0; i < type.scales().size(); ++i) {
    pairs.push_back(ShortestText(type.scales()[i]));
    if (const int64_t zero_point = type.zero_points()[i]; zero_point != 0) {
      absl::StrAppend(&pairs.back(), ":", zero_point);
    }
  }
  if (const std::optional<int> axis = type.axis()) {
    return absl::StrCat(text, ":f32:", *axis, ", {", absl::StrJoin(pairs, ","),
                        "}>");
  }
  return absl::StrCat(text, ":f32, ", pairs.front(), ">");
}

std::string ToString(const CalibratedType& type) {
  return absl::StrCat("!quant.calibrated<f32<", RealToString(type.range().min),
                      ":", RealToString(type.range().max), ">>");
}

absl::StatusOr<UniformType> ParseUniformType(std::string_view text) {
  Scanner scanner(text);
  scanner.Expect("!quant.uniform<");
  const absl::StatusOr<StorageType> storage = ParseStorage(scanner);
  scanner.Expect(":");
  if (!scanner.Accept("f16") && !scanner.Accept("bf16")) scanner.Expect("f32");
  const bool per_axis = scanner.Accept(":");
  const int axis = per_axis ? scanner.Number<int>() : 0;
  scanner.Expect(",");
  if (per_axis) scanner.Expect("{");
  std::vector<double> scales;
  std::vector<int64_t> zero_points;
  do {
    scales.push_back(scanner.Number<double>());
    zero_points.push_back(scanner.Accept(":") ? scanner.Number<int64_t>() : 0);
  } while (per_axis && scanner.Accept(","));
  if (per_axis) scanner.Expect("}");
  QCAST_RETURN_IF_ERROR(scanner.Finish());
  QCAST_RETURN_IF_ERROR(storage.status());
  return per_axis ? UniformType::PerAxis(*storage, axis, scales, zero_points)
                  : UniformType::PerTensor(*storage, scales[0], zero_points[0]);
}

absl::StatusOr<CalibratedType> ParseCalibratedType(std::string_view text) {
  Scanner scanner(text);
  scanner.Expect("!quant.calibrated<");
  scanner.Expect("f32");
  scanner.Expect("<");
  const auto [min, max] = scanner.Bounds<float>();
  QCAST_RETURN_IF_ERROR(scanner.Finish());
  return CalibratedType::Create({min, max});
}

}  // namespace qcast
