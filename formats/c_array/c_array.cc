#include "formats/c_array/c_array.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/os/file.h"

namespace qcast {
namespace {

// In these, $name and $NAME stand for the identifier in either case. Names from
// the model appear only in string literals, never in comments.
constexpr const char* kSource = R"(/* Written by qcast. Do not edit. */

#ifdef __cplusplus
#define $NAME_ALIGNED alignas(16)
extern "C" {
#else
#define $NAME_ALIGNED _Alignas(16)
#endif
$NAME_ALIGNED extern const unsigned char $name_data[$size];
#ifdef __cplusplus
}
#endif

/* Kernels read the weights in place, and need them aligned. */
$NAME_ALIGNED const unsigned char $name_data[$size] = {)";

constexpr const char* kHeader = R"(/* Written by qcast. Do not edit. */

#ifndef $NAME_QCAST_H_
#define $NAME_QCAST_H_

#define $NAME_SIZE $size

#ifdef __cplusplus
extern "C" {
#endif
extern const unsigned char $name_data[$NAME_SIZE];
#ifdef __cplusplus
}
#endif

/* The most that tensors hold at once, and the whole arena as predicted for
   TFLite Micro's reference kernels. */
#define $NAME_PEAK_ACTIVATION_BYTES $peak
#define $NAME_ARENA_BYTES $arena

/* real = SCALE * (code - ZERO_POINT) */
$ports
#define $NAME_OPERATOR_COUNT $count
$others
#ifdef __cplusplus
/* Takes a tflite::MicroMutableOpResolver<$NAME_OPERATOR_COUNT>. */
template <typename Resolver>
bool $name_register_operators(Resolver& resolver) {
  (void)resolver;
  int failures = 0;
$calls  return failures == 0;
}
#endif

#endif
)";

std::string Identifier(const std::string& path) {
  std::string name = std::filesystem::path(path).stem().string();
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return absl::ascii_isalpha(name[0]) ? name : "model_" + name;
}

// Octal escapes have a fixed length, and leave no trigraph or comment mark.
std::string Quoted(const std::string& text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (absl::ascii_isalnum(c) ||
        std::string_view(" _-.:;").find(c) != std::string_view::npos) {
      literal += c;
    } else {
      absl::StrAppendFormat(&literal, "\\%03o", static_cast<unsigned char>(c));
    }
  }
  return literal + "\"";
}

std::string PortMacros(const std::string& prefix,
                       const std::vector<Tensor>& ports) {
  std::string text =
      absl::StrCat("#define ", prefix, "_COUNT ", ports.size(), "\n");
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor& port = ports[i];
    const auto define = [&](const char* key, const auto&... value) {
      absl::StrAppend(&text, "#define ", prefix, "_", i, "_", key, " ",
                      value..., "\n");
    };
    define("NAME", Quoted(port.name));
    define("TYPE", Quoted(ToString(port.type)));
    define("RANK", port.shape.size());
    // C has no empty list.
    if (!port.shape.empty()) {
      define("SHAPE", "{", absl::StrJoin(port.shape, ", "), "}");
    }
    define("ELEMENTS", NumElements(port.shape));
    if (const std::optional<UniformType>& type = port.quantization) {
      define("SCALE", absl::StrFormat("%#.9gf", type->scale()));
      define("ZERO_POINT", "(", type->zero_point(), ")");
    }
  }
  return text;
}

// The method of MicroMutableOpResolver for an operator that Micro has.
std::string ResolverMethod(const std::string& type) {
  const std::map<std::string, std::string> irregular = {
      {"BATCH_MATMUL", "BatchMatMul"},
      {"CUMSUM", "CumSum"},
      {"PADV2", "PadV2"},
      {"TFLite_Detection_PostProcess", "DetectionPostprocess"},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"},
      {"ethos-u", "EthosU"}};
  if (irregular.contains(type)) return "Add" + irregular.at(type);
  if (constexpr std::string_view kSignal = "Signal";
      type.starts_with(kSignal)) {
    return "Add" + type.substr(kSignal.size());
  }
  std::string method = "Add";
  for (const auto word : absl::StrSplit(type, '_')) {
    absl::StrAppend(&method, word.substr(0, 1),
                    word == "2D" ? "D" : absl::AsciiStrToLower(word.substr(1)));
  }
  return method;
}

std::string Header(const Firmware& info, const std::string& name,
                   uint64_t size) {
  const std::string upper = absl::AsciiStrToUpper(name);
  const std::map<std::string, bool>& is_in_micro = info.is_in_micro;
  std::string calls;
  std::vector<std::string> others;
  for (const auto& [type, is_known] : is_in_micro) {
    if (is_known) {
      absl::StrAppend(&calls, "  failures += resolver.", ResolverMethod(type),
                      "() != 0;\n");
    } else {
      others.push_back(Quoted(type));
    }
  }
  const std::string other_macro = absl::StrCat(
      "/* TFLite Micro has no kernel for these. Register your own. */\n",
      "#define ", upper, "_OTHER_OPERATORS {", absl::StrJoin(others, ", "),
      "}\n");
  return absl::StrReplaceAll(
      kHeader, {{"$name", name},
                {"$NAME", upper},
                {"$size", absl::StrCat(size)},
                {"$peak", absl::StrCat(info.peak_activation_bytes)},
                {"$arena", absl::StrCat(info.arena_bytes)},
                {"$ports", PortMacros(upper + "_INPUT", info.inputs) +
                               PortMacros(upper + "_OUTPUT", info.outputs)},
                {"$count", absl::StrCat(is_in_micro.size())},
                {"$others", others.empty() ? "" : other_macro},
                {"$calls", calls}});
}

std::string Source(const std::vector<Buffer>& pieces, const std::string& name) {
  constexpr int kBytesPerLine = 12;
  constexpr const char* kDigits = "0123456789abcdef";
  std::string text = absl::StrReplaceAll(
      kSource, {{"$name", name},
                {"$NAME", absl::AsciiStrToUpper(name)},
                {"$size", absl::StrCat(TotalSize(pieces))}});
  int64_t count = 0;
  for (const Buffer& piece : pieces) {
    for (const uint8_t byte : piece.As<uint8_t>()) {
      if (count++ % kBytesPerLine == 0) text += "\n ";
      text += {' ', '0', 'x', kDigits[byte / 16], kDigits[byte % 16], ','};
    }
  }
  text += "\n};\n";
  return text;
}

}  // namespace

CArray ToCArray(const std::vector<Buffer>& pieces, const Firmware& firmware,
                const std::string& path) {
  const std::string name = Identifier(path);
  return {Source(pieces, name), Header(firmware, name, TotalSize(pieces))};
}

bool IsCArrayHeader(std::string_view text) {
  const std::string_view header = kHeader;
  return text.starts_with(header.substr(0, header.find('\n')));
}

}  // namespace qcast
