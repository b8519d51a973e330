#include "formats/tflite/writer.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/os/file.h"
#include "base/os/large.h"
#include "formats/tflite/fields.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/leftovers.h"
#include "ir/convert.h"

namespace qcast {
namespace {

using Tables = Table::Tables;

constexpr uint64_t kAlignment = 16;
// A flatbuffer ends at 2 GiB, and the graph needs some of that.
constexpr uint64_t kMaxInlineBytes = (uint64_t{1} << 31) - (256 << 20);

// Larger buffers go to the file from where they are, without a copy.
constexpr uint64_t kMaxCopiedBytes = 256 << 10;

template <typename T>
Table::Ints ToInts(const std::vector<T>& values) {
  return {values.begin(), values.end()};
}

uint64_t Aligned(uint64_t offset) {
  return (offset + kAlignment - 1) / kAlignment * kAlignment;
}

void StoreUniformType(const UniformType& type, Table& tensor) {
  auto stored = tensor.Take<Tables>("quantization");
  if (stored.empty()) stored.emplace_back("QuantizationParameters");
  stored[0]
      .Set("scale", Table::Reals(type.scales().begin(), type.scales().end()))
      .Set("zero_point", type.zero_points());
  if (const std::optional<int> axis = type.axis()) {
    stored[0].Set("quantized_dimension", *axis);
  }
  tensor.Set("quantization", std::move(stored));
}

void StoreBlockType(const UniformType& type, int64_t scales_id, Table& tensor) {
  const Table details = Table("BlockwiseQuantization")
                            .Set("scales", scales_id)
                            .Set("zero_points", kNoTensor)
                            .Set("block_size", type.block_size());
  tensor.Set(
      "quantization",
      Tables{Table("QuantizationParameters").Set("details", Tables{details})});
}

Tables WritePorts(const std::vector<Signature::Port>& ports,
                  const std::vector<TensorId>& ids) {
  Tables stored;
  for (const Signature::Port& port : ports) {
    stored.emplace_back("TensorMap")
        .Set("name", port.name)
        .Set("tensor_index", ids[port.position]);
  }
  return stored;
}

class Writer {
 public:
  absl::StatusOr<std::vector<Buffer>> Write(const Model& model) && {
    Table root = WriteRoot(model);
    uint64_t total = 0;
    for (const Buffer& buffer : buffers_) total += Aligned(buffer.size());
    const bool outside = model.uses_offset_buffers || total > kMaxInlineBytes;

    QCAST_ASSIGN_OR_RETURN(
        std::vector<Buffer> pieces,
        outside ? WithOffsets(std::move(root)) : WithLists(std::move(root)));
    pieces.insert(pieces.end(), model.leftovers.begin(), model.leftovers.end());
    const uint64_t size = TotalSize(pieces);
    if (model.archive.has_value()) {
      QCAST_ASSIGN_OR_RETURN(pieces.emplace_back(),
                             MoveArchive(model.archive.view(), size));
    }
    return pieces;
  }

 private:
  // The buffers follow the flatbuffer, which holds their offsets.
  absl::StatusOr<std::vector<Buffer>> WithOffsets(Table root) const {
    // Offsets depend on the flatbuffer's size, but not its size on them.
    root.Set("buffers", WriteBuffers(kAlignment));
    QCAST_ASSIGN_OR_RETURN(Buffer flatbuffer, EncodeFlatbuffer(root));
    root.Set("buffers", WriteBuffers(Aligned(flatbuffer.size())));
    QCAST_ASSIGN_OR_RETURN(flatbuffer, EncodeFlatbuffer(root));
    std::vector<Buffer> pieces = {flatbuffer};
    uint64_t size = flatbuffer.size();
    for (const Buffer& buffer : buffers_) {
      if (buffer.size() == 0) continue;
      size = PadTo(kAlignment, size, pieces) + buffer.size();
      pieces.push_back(buffer);
    }
    return pieces;
  }

  // The buffers are lists in the flatbuffer, and the large ones are its last.
  absl::StatusOr<std::vector<Buffer>> WithLists(Table root) const {
    root.Set("buffers", WriteBuffers(0));
    QCAST_ASSIGN_OR_RETURN(const Buffer flatbuffer, EncodeFlatbuffer(root));
    std::vector<Buffer> pieces(1);
    std::map<size_t, uint64_t> places;
    uint64_t size = flatbuffer.size();
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].size() <= kMaxCopiedBytes) continue;
      // A list's length comes just before its aligned elements.
      size = PadTo(kAlignment, size + sizeof(uint32_t), pieces);
      places[i] = size - sizeof(uint32_t);
      pieces.push_back(
          Buffer::Own(std::vector{static_cast<uint32_t>(buffers_[i].size())}));
      pieces.push_back(buffers_[i]);
      size += buffers_[i].size();
    }
    QCAST_ASSIGN_OR_RETURN(pieces[0], PointBuffersAt(places, flatbuffer, size));
    return pieces;
  }

  int64_t BufferIndex(const Buffer& buffer) {
    if (!buffer.has_value()) return 0;
    const auto [place, added] =
        buffer_indices_.emplace(buffer.view(), buffers_.size());
    if (added) buffers_.push_back(buffer);
    return place->second;
  }

  // Inline if `offset` is zero, else one after another from there.
  Tables WriteBuffers(uint64_t offset) const {
    Tables stored;
    for (const Buffer& buffer : buffers_) {
      Table& table = stored.emplace_back("Buffer");
      if (offset != 0 && buffer.size() > 0) {
        table.Set("offset", static_cast<int64_t>(offset))
            .Set("size", static_cast<int64_t>(buffer.size()));
        offset += Aligned(buffer.size());
      } else if (buffer.has_value()) {
        table.Set("data", buffer.size() <= kMaxCopiedBytes
                              ? buffer
                              : buffer.Slice(0, 0));
      }
    }
    return stored;
  }

  // Operators of one type share a code, with the highest version among them.
  int64_t CodeIndex(const Operator& op) {
    const OpCode stored = IsCustom(op.code) ? OpCode::CUSTOM : op.code;
    const auto [place, added] =
        code_indices_.emplace(std::pair(stored, op.custom_code), codes_.size());
    if (added) {
      const auto code = static_cast<int>(stored);
      constexpr auto kLastOldCode =
          static_cast<int>(OpCode::PLACEHOLDER_FOR_GREATER_OP_CODES);
      codes_.emplace_back("OperatorCode")
          .Set("builtin_code", code)
          .Set("deprecated_builtin_code", std::min(code, kLastOldCode));
      if (!op.custom_code.empty()) {
        codes_.back().Set("custom_code", op.custom_code);
      }
    }
    Table& code = codes_[place->second];
    code.Set("version", std::max(code.Int("version"), op.version));
    return place->second;
  }

  Table WriteTensor(const Tensor& tensor) {
    Table stored = WriteRareFields(tensor);
    stored.Set("name", tensor.name)
        .Set("type", static_cast<int>(tensor.type))
        .Set("shape", ToInts(tensor.shape))
        .Set("is_variable", tensor.is_variable)
        .Set("buffer", BufferIndex(tensor.data));
    if (!tensor.shape_signature.empty()) {
      stored.Set("shape_signature", ToInts(tensor.shape_signature));
    }
    if (tensor.quantization && !tensor.has_blocks()) {
      StoreUniformType(*tensor.quantization, stored);
    }
    return stored;
  }

  Table WriteOperator(const Operator& op) {
    Table stored = StoredTable(op.extras, "Operator");
    stored.Set("opcode_index", CodeIndex(op))
        .Set("inputs", ToInts(op.inputs))
        .Set("outputs", ToInts(op.outputs));
    if (!op.intermediates.empty()) {
      stored.Set("intermediates", ToInts(op.intermediates));
    }
    if (const Table options = OptionsOf(op); !options.type().empty()) {
      stored.Set(OptionsField(options), Tables{options});
    }
    if (op.custom_options.has_value()) {
      stored.Set("custom_options", op.custom_options);
    }
    return stored;
  }

  Table WriteSubgraph(const Subgraph& graph) {
    Tables tensors;
    for (const Tensor& tensor : graph.tensors) {
      tensors.push_back(WriteTensor(tensor));
    }
    for (size_t id = 0; id < graph.tensors.size(); ++id) {
      const Tensor& tensor = graph.tensors[id];
      if (!tensor.has_blocks()) continue;
      StoreBlockType(*tensor.quantization, std::ssize(tensors), tensors[id]);
      tensors.push_back(WriteTensor(BlockScalesOf(tensor)));
    }
    Tables operators;
    for (const Operator& op : graph.operators) {
      operators.push_back(WriteOperator(op));
    }
    Table stored = StoredTable(graph.extras, "SubGraph");
    stored.Set("tensors", std::move(tensors))
        .Set("operators", std::move(operators))
        .Set("inputs", ToInts(graph.inputs))
        .Set("outputs", ToInts(graph.outputs));
    if (!graph.name.empty()) stored.Set("name", graph.name);
    return stored;
  }

  Table WriteRoot(const Model& model) {
    Tables subgraphs;
    for (const Subgraph& graph : model.subgraphs) {
      subgraphs.push_back(WriteSubgraph(graph));
    }
    Tables signatures;
    for (const Signature& signature : model.signatures) {
      const Subgraph& graph = model.subgraphs[signature.subgraph];
      signatures.emplace_back(StoredTable(signature.extras, "SignatureDef"))
          .Set("signature_key", signature.key)
          .Set("subgraph_index", signature.subgraph)
          .Set("inputs", WritePorts(signature.inputs, graph.inputs))
          .Set("outputs", WritePorts(signature.outputs, graph.outputs));
    }
    Tables metadata;
    for (const Metadata& entry : model.metadata) {
      metadata.emplace_back("Metadata")
          .Set("name", entry.name)
          .Set("buffer", BufferIndex(entry.data));
    }
    Table root = StoredTable(model.extras, "Model");
    Table::Ints unnamed;
    for (const Buffer& data : model.unnamed_metadata) {
      unnamed.push_back(BufferIndex(data));
    }
    if (!unnamed.empty()) root.Set("metadata_buffer", unnamed);
    root.Set("version", kFormatVersion)
        .Set("operator_codes", codes_)
        .Set("subgraphs", std::move(subgraphs))
        .Set("signature_defs", std::move(signatures))
        .Set("metadata", std::move(metadata));
    return root;
  }

  std::vector<Buffer> buffers_ = {Buffer()};
  std::map<std::string_view, int64_t, ByContent> buffer_indices_;
  Tables codes_;
  std::map<std::pair<OpCode, std::string>, int64_t> code_indices_;
};

}  // namespace

absl::StatusOr<std::vector<Buffer>> SerializeModel(const Model& model) {
  return Writer().Write(model);
}

}  // namespace qcast
