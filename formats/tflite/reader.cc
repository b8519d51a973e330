#include "formats/tflite/reader.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "formats/tflite/fields.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/implied.h"
#include "formats/tflite/leftovers.h"
#include "ir/convert.h"

namespace qcast {
namespace {

using Tables = Table::Tables;

absl::Status CheckIndex(int64_t index, size_t count, const char* what) {
  QCAST_REQUIRE(index >= 0 && std::cmp_less(index, count), what, " ", index,
                " does not exist");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<TensorId>> TakeTensorIds(Table& table,
                                                    std::string_view field,
                                                    const Subgraph& graph,
                                                    bool optional = false) {
  const auto ids = table.Take<Table::Ints>(field);
  for (const int64_t id : ids) {
    if (optional && id == kNoTensor) continue;
    QCAST_RETURN_IF_ERROR(CheckIndex(id, graph.tensors.size(), "tensor"));
  }
  return std::vector<TensorId>(ids.begin(), ids.end());
}

// Moves the parameters out of `stored` if they make a valid type.
std::optional<UniformType> TakeUniformType(Table& stored,
                                           const Tensor& tensor) {
  const auto scales = stored.Get<Table::Reals>("scale");
  const auto zero_points = stored.Get<Table::Ints>("zero_point");
  const int axis = stored.Int("quantized_dimension");
  const std::optional<StorageType> storage = StorageOf(tensor.type);
  if (!storage || scales.empty() || scales.size() != zero_points.size()) {
    return std::nullopt;
  }
  const bool per_axis = scales.size() > 1;
  if (per_axis && (axis < 0 || axis >= tensor.rank() ||
                   tensor.shape[axis] != std::ssize(scales))) {
    return std::nullopt;
  }
  auto type =
      per_axis
          ? UniformType::PerAxis(*storage, axis, {scales.begin(), scales.end()},
                                 zero_points)
          : UniformType::PerTensor(*storage, scales[0], zero_points[0]);
  if (!type.ok()) return std::nullopt;
  stored.Erase("scale");
  stored.Erase("zero_point");
  if (per_axis) stored.Erase("quantized_dimension");
  return *std::move(type);
}

// The same for blocks, whose scales are in another tensor.
void TakeBlockType(const Subgraph& graph, Tensor& tensor) {
  if (!tensor.has_other_quantization) return;
  Table rest = *tensor.extras.As<Table>();
  const auto stored = rest.Take<Tables>("quantization");
  const std::optional<StorageType> storage = StorageOf(tensor.type);
  if (stored.empty() || !storage || storage->bits() >= 8 ||
      tensor.quantization || !tensor.is_dense_constant()) {
    return;
  }
  for (const Table& details : stored[0].Get<Tables>("details")) {
    if (details.type() != "BlockwiseQuantization" ||
        details.Int("scales") == kNoTensor ||
        details.Int("zero_points") != kNoTensor) {
      continue;
    }
    const Tensor& scales = graph.tensors[details.Int("scales")];
    if (scales.type != ElementType::FLOAT16 || !scales.is_dense_constant()) {
      continue;
    }
    const auto type =
        UniformType::PerBlock(*storage, details.Int("block_size"),
                              scales.data.Slice(0, scales.num_bytes()));
    if (!type.ok() || !FitsBlocks(*type, tensor.shape)) continue;
    tensor.quantization = *type;
    ReadRareFields(rest, tensor);
    tensor.extras = Extras::Of(rest);
  }
}

bool SaysNothing(const Table& table) {
  return std::ranges::all_of(table.fields(), [](const Table::Field& field) {
    return field.second == Table::Value(0) ||
           field.second == Table::Value(Table::Ints()) ||
           field.second == Table::Value(Table::Reals());
  });
}

absl::StatusOr<std::vector<Signature::Port>> ReadPorts(
    const Tables& stored, const std::vector<TensorId>& ids) {
  std::vector<Signature::Port> ports;
  for (const Table& port : stored) {
    const auto name = port.Get<std::string>("name");
    auto place = std::ranges::find(ids, port.Int("tensor_index"));
    QCAST_REQUIRE(place != ids.end(), "the signature's '", name,
                  "' is no input or output of its subgraph");
    // A tensor that is returned twice has a name for each position.
    for (auto again = place; again != ids.end(); ++again) {
      if (*again == *place &&
          std::ranges::count(ports, again - ids.begin(),
                             &Signature::Port::position) == 0) {
        place = again;
        break;
      }
    }
    ports.push_back({name, static_cast<int>(place - ids.begin())});
  }
  return ports;
}

// Each Read function takes the fields that it understands out of a table, and
// keeps the rest as `extras`.
class Reader {
 public:
  Reader(const Buffer& file, size_t flatbuffer_size, const Buffer& weights)
      : file_(file),
        weights_(weights),
        known_{file.Slice(0, flatbuffer_size)} {}

  absl::StatusOr<Model> Read(Table root) && {
    const auto version = root.Take<int64_t>("version");
    QCAST_REQUIRE(version == kFormatVersion, "its format version is ", version,
                  ", and LiteRT reads only ", kFormatVersion);
    codes_ = root.Take<Tables>("operator_codes");
    for (Table& stored : root.Take<Tables>("buffers")) {
      QCAST_ASSIGN_OR_RETURN(buffers_.emplace_back(),
                             TakeBytes(stored, "data", "offset", "size"));
    }
    // Buffer 0 means "no data", whatever it holds.
    buffers_.resize(std::max<size_t>(buffers_.size(), 1));
    buffers_[0] = Buffer();
    if (weights_.has_value()) QCAST_RETURN_IF_ERROR(TakeExternalBuffers(root));

    for (Table& stored : root.Take<Tables>("subgraphs")) {
      QCAST_RETURN_IF_ERROR(
          ReadSubgraph(stored, model_.subgraphs.emplace_back()));
    }
    QCAST_REQUIRE(!model_.subgraphs.empty(), "the model has no subgraph");
    ReadRegions(model_);
    for (Table& stored : root.Take<Tables>("signature_defs")) {
      QCAST_RETURN_IF_ERROR(
          ReadSignature(stored, model_.signatures.emplace_back()));
    }
    for (const Table& stored : root.Take<Tables>("metadata")) {
      QCAST_ASSIGN_OR_RETURN(const Buffer data, BufferAt(stored.Int("buffer")));
      model_.metadata.push_back({stored.Get<std::string>("name"), data});
    }
    for (const int64_t index : root.Take<Table::Ints>("metadata_buffer")) {
      QCAST_ASSIGN_OR_RETURN(model_.unnamed_metadata.emplace_back(),
                             BufferAt(index));
    }
    QCAST_ASSIGN_OR_RETURN(model_.archive, MoveArchive(file_.view(), 0));
    const size_t archive_size = model_.archive.size();
    known_.push_back(file_.Slice(file_.size() - archive_size, archive_size));
    model_.leftovers = FindLeftovers(file_, known_);
    NoteWhoReadsLeftovers();
    model_.extras = Extras::Of(std::move(root));
    return std::move(model_);
  }

 private:
  // A few leftovers are usual: old converters wrote tables that nothing uses.
  void NoteWhoReadsLeftovers() {
    for (Subgraph& graph : model_.subgraphs) {
      for (Operator& op : graph.operators) {
        op.reads_leftovers =
            std::ranges::any_of(model_.leftovers, [&](const Buffer& run) {
              return PointsAt(op.custom_options, file_, run);
            });
      }
    }
  }

  absl::Status TakeExternalBuffers(Table& root) {
    root.Erase("external_buffer_groups");
    const auto all = root.Take<Tables>("external_buffers");
    for (const Table& stored : all) {
      const auto offset = static_cast<uint64_t>(stored.Get<int64_t>("offset"));
      const auto size = static_cast<uint64_t>(stored.Get<int64_t>("length"));
      const auto packing = stored.Get<std::string>("packing");
      QCAST_REQUIRE(stored.Int("group") == all[0].Int("group"),
                    "its weights are in several files");
      QCAST_REQUIRE(packing.empty() || packing == "unpacked",
                    "its weights are packed as '", packing, "'");
      QCAST_REQUIRE(
          offset <= weights_.size() && size <= weights_.size() - offset,
          "its weights are truncated: they have ", weights_.size(),
          " bytes, and a tensor at byte ", offset);
      externals_[stored.Get<int64_t>("id")] = weights_.Slice(offset, size);
    }
    return absl::OkStatus();
  }

  // Bytes are inline, or lie after the flatbuffer at an offset above 1.
  absl::StatusOr<Buffer> TakeBytes(Table& table, std::string_view data_field,
                                   std::string_view offset_field,
                                   std::string_view size_field) {
    const auto data = table.Take<Buffer>(data_field);
    const auto offset =
        static_cast<uint64_t>(table.Take<int64_t>(offset_field));
    const auto size = static_cast<uint64_t>(table.Take<int64_t>(size_field));
    if (data.has_value() || offset <= 1) return data;
    QCAST_REQUIRE(offset <= file_.size() && size <= file_.size() - offset,
                  "the model is truncated: it has ", file_.size(),
                  " bytes, and weights at byte ", offset);
    model_.uses_offset_buffers = true;
    return known_.emplace_back(file_.Slice(offset, size));
  }

  absl::StatusOr<Buffer> BufferAt(int64_t index) const {
    QCAST_RETURN_IF_ERROR(CheckIndex(index, buffers_.size(), "buffer"));
    return buffers_[index];
  }

  absl::Status ReadTensor(Table& stored, Tensor& tensor) const {
    tensor.name = stored.Take<std::string>("name");
    tensor.type = static_cast<ElementType>(stored.Take<int64_t>("type"));
    tensor.is_variable = stored.Take<int64_t>("is_variable") != 0;
    QCAST_ASSIGN_OR_RETURN(tensor.shape,
                           CheckedShape(stored.Take<Table::Ints>("shape")));
    const auto signature = stored.Take<Table::Ints>("shape_signature");
    tensor.shape_signature.assign(signature.begin(), signature.end());
    for (Table& parameters : stored.Take<Tables>("quantization")) {
      tensor.quantization = TakeUniformType(parameters, tensor);
      if (!SaysNothing(parameters)) {
        stored.Set("quantization", Tables{parameters});
      }
    }
    QCAST_ASSIGN_OR_RETURN(tensor.data,
                           BufferAt(stored.Take<int64_t>("buffer")));
    if (weights_.has_value() && stored.Bool("external_buffer")) {
      const auto id = stored.Take<int64_t>("external_buffer");
      QCAST_REQUIRE(externals_.contains(id), "external buffer ", id,
                    " does not exist");
      tensor.data = externals_.at(id);
    }
    ReadRareFields(stored, tensor);
    tensor.extras = Extras::Of(std::move(stored));
    if (tensor.data.size() == 0 && tensor.num_elements() > 0) {
      tensor.data = Buffer();
    }
    if (!tensor.is_dense_constant()) return absl::OkStatus();
    QCAST_REQUIRE(
        std::cmp_greater_equal(tensor.data.size(), tensor.num_bytes()),
        "it has ", tensor.data.size(), " bytes, and its shape needs ",
        tensor.num_bytes());
    const auto address = reinterpret_cast<uintptr_t>(tensor.data.data());
    if (address % std::max(ByteWidth(tensor.type), 1) != 0) {
      const std::string_view bytes = tensor.data.view();
      tensor.data = Buffer::Own(std::vector<char>(bytes.begin(), bytes.end()));
    }
    return absl::OkStatus();
  }

  absl::Status ReadOperator(Table& stored, const Subgraph& graph,
                            Operator& op) {
    const auto index = stored.Take<int64_t>("opcode_index");
    QCAST_RETURN_IF_ERROR(CheckIndex(index, codes_.size(), "operator code"));
    const Table& code = codes_[index];
    op.code = static_cast<OpCode>(std::max(
        code.Int("builtin_code"), code.Int("deprecated_builtin_code")));
    QCAST_REQUIRE(op.code >= OpCode::ADD, "its code is negative");
    op.custom_code = code.Get<std::string>("custom_code");
    op.version = code.Int("version");
    QCAST_ASSIGN_OR_RETURN(op.inputs, TakeTensorIds(stored, "inputs", graph,
                                                    /*optional=*/true));
    QCAST_ASSIGN_OR_RETURN(op.outputs, TakeTensorIds(stored, "outputs", graph));
    QCAST_ASSIGN_OR_RETURN(op.intermediates,
                           TakeTensorIds(stored, "intermediates", graph));
    ReadAttributes(stored, op);
    QCAST_ASSIGN_OR_RETURN(
        op.custom_options,
        TakeBytes(stored, "custom_options", "large_custom_options_offset",
                  "large_custom_options_size"));
    op.extras = Extras::Of(std::move(stored));
    if (op.code == OpCode::CUSTOM) RecognizeCustom(op);
    return absl::OkStatus();
  }

  absl::Status ReadSubgraph(Table& stored, Subgraph& graph) {
    graph.name = stored.Take<std::string>("name");
    for (Table& item : stored.Take<Tables>("tensors")) {
      Tensor& tensor = graph.tensors.emplace_back();
      const absl::Status status = ReadTensor(item, tensor);
      QCAST_RETURN_IF_ERROR(At(status, "tensor '", tensor.name, "'"));
    }
    for (Tensor& tensor : graph.tensors) {
      for (const TensorId id : tensor.parameter_tensors) {
        QCAST_RETURN_IF_ERROR(CheckIndex(id, graph.tensors.size(), "tensor"));
      }
      TakeBlockType(graph, tensor);
    }
    QCAST_ASSIGN_OR_RETURN(graph.inputs,
                           TakeTensorIds(stored, "inputs", graph));
    QCAST_ASSIGN_OR_RETURN(graph.outputs,
                           TakeTensorIds(stored, "outputs", graph));
    for (Table& item : stored.Take<Tables>("operators")) {
      Operator op;
      QCAST_RETURN_IF_ERROR(At(ReadOperator(item, graph, op), "operator ",
                               graph.operators.size()));
      graph.operators.push_back(std::move(op));
    }
    graph.extras = Extras::Of(std::move(stored));
    return absl::OkStatus();
  }

  absl::Status ReadSignature(Table& stored, Signature& signature) const {
    signature.key = stored.Take<std::string>("signature_key");
    const auto index = stored.Take<int64_t>("subgraph_index");
    QCAST_RETURN_IF_ERROR(
        CheckIndex(index, model_.subgraphs.size(), "subgraph"));
    signature.subgraph = static_cast<int>(index);
    const Subgraph& graph = model_.subgraphs[index];
    QCAST_ASSIGN_OR_RETURN(
        signature.inputs,
        ReadPorts(stored.Take<Tables>("inputs"), graph.inputs));
    QCAST_ASSIGN_OR_RETURN(
        signature.outputs,
        ReadPorts(stored.Take<Tables>("outputs"), graph.outputs));
    signature.extras = Extras::Of(std::move(stored));
    return absl::OkStatus();
  }

  const Buffer& file_;
  const Buffer& weights_;
  std::map<int64_t, Buffer> externals_;
  std::vector<Buffer> known_;  // The parts of it that are accounted for.
  Tables codes_;
  std::vector<Buffer> buffers_;
  Model model_;
};

}  // namespace

absl::StatusOr<Model> ParseModel(const Buffer& file, const Buffer& weights) {
  QCAST_ASSIGN_OR_RETURN(Flatbuffer decoded, DecodeFlatbuffer(file));
  absl::StatusOr<Model> model =
      Reader(file, decoded.size, weights).Read(std::move(decoded.root));
  QCAST_REQUIRE(model.ok(), model.status().message(),
                ". Copy, download or convert the model again.");
  return model;
}

}  // namespace qcast
