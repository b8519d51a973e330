#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/os/file.h"
#include "flatbuffers/reflection.h"
#include "formats/tflite/fields.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/writer.h"
#include "ir/control_flow.h"
#include "ir/edit.h"
#include "tests/test_util.h"
#include "tflite_bfbs_generated.h"

namespace qcast {
namespace {

using Tables = Table::Tables;

Buffer Serialized(const Model& model) {
  std::string bytes;
  for (const Buffer& piece :
       SerializeModel(model).value_or(std::vector<Buffer>())) {
    bytes += piece.view();
  }
  return Buffer::Own(bytes);
}

Buffer Example() {
  return *MapFile(QCAST_SOURCE_DIR "/testdata/fashion_mnist/model.tflite");
}

// A file's content, with what its indices point to in their place, and without
// the fields that say nothing.
Table Meaning(const Table& table, const Table& root) {
  Table result(table.type());
  for (auto [name, value] : table.fields()) {
    if (name == "buffers" || name == "operator_codes") continue;
    if (name == "buffer") {
      const Tables& buffers = *root.Find<Tables>("buffers");
      const int index = table.Int(name);
      value = index == 0 ? Buffer() : buffers[index].Get<Buffer>("data");
    } else if (name == "metadata_buffer") {
      Tables contents;
      for (const int64_t index : std::get<Table::Ints>(value)) {
        contents.push_back(Meaning(Table().Set("buffer", index), root));
      }
      value = contents;
    } else if (name == "opcode_index") {
      const Table& code =
          (*root.Find<Tables>("operator_codes"))[table.Int(name)];
      value = absl::StrCat(std::max(code.Int("builtin_code"),
                                    code.Int("deprecated_builtin_code")),
                           code.Get<std::string>("custom_code"));
    } else if (auto* children = std::get_if<Tables>(&value)) {
      for (Table& child : *children) child = Meaning(child, root);
      if (name == "quantization" && children->front().fields().empty()) {
        children->clear();
      }
    }
    const std::vector<Table::Value> blanks = {
        0, std::string(), Buffer(), Table::Ints(), Table::Reals(), Tables()};
    if (std::ranges::count(blanks, value) == 0) result.Set(name, value);
  }
  return result;
}

void ExpectRoundTrip(const Buffer& file) {
  const Table before = DecodeFlatbuffer(file)->root;
  const Model model = ParseModel(file).value();
  const Buffer written = Serialized(model);
  const Table after = DecodeFlatbuffer(written)->root;
  EXPECT_TRUE(Meaning(before, before) == Meaning(after, after));
  EXPECT_EQ(ParseModel(written)->archive, model.archive);
  for (const Table& buffer : *after.Find<Tables>("buffers")) {
    const Buffer data = buffer.Get<Buffer>("data");
    EXPECT_TRUE(data.size() == 0 || (data.data() - written.data()) % 16 == 0);
  }
}

TEST(FileFormatTest, TheExampleRoundTrips) { ExpectRoundTrip(Example()); }

TEST(FileFormatTest, TheCorpusRoundTrips) {
  const char* corpus = std::getenv("QCAST_CORPUS");
  if (corpus == nullptr) GTEST_SKIP() << "QCAST_CORPUS is not set";
  int count = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(corpus)) {
    if (entry.path().extension() != ".tflite") continue;
    SCOPED_TRACE(entry.path());
    const Buffer file = *MapFile(entry.path());
    // LiteRT refuses these too.
    const absl::Status status = ParseModel(file).status();
    if (FailsWith(status, "format version is") ||
        FailsWith(status, "[-1] is negative")) {
      continue;
    }
    ExpectRoundTrip(file);
    ++count;
  }
  EXPECT_GT(count, 130);
}

Table::Value UnusualValue(const reflection::Type& type) {
  if (type.base_type() == reflection::Float) return 1.5F;
  if (type.base_type() == reflection::String) return "text";
  if (type.base_type() != reflection::Vector) {
    return type.base_type() == reflection::Bool ? 1 : 3;
  }
  if (type.element() == reflection::UByte) {
    return Buffer::Own(std::string("bytes"));
  }
  return type.element() == reflection::Float ? Table::Value(Table::Reals{2.5F})
                                             : Table::Ints{1, 0, 1};
}

TEST(FileFormatTest, EveryOptionTableRoundTrips) {
  const reflection::Schema& format =
      *reflection::GetSchema(schema::ModelBinarySchema::data());
  Subgraph graph;
  Tables tables;
  for (const char* name :
       {"qcast.schema.BuiltinOptions", "qcast.schema.BuiltinOptions2"}) {
    for (const reflection::EnumVal* member :
         *format.enums()->LookupByKey(name)->values()) {
      if (member->value() == 0) continue;
      Table& options = tables.emplace_back(member->name()->str());
      for (const reflection::Field* field :
           *format.objects()->Get(member->union_type()->index())->fields()) {
        options.Set(field->name()->str(), UnusualValue(*field->type()));
      }
      const Table stored =
          Table("Operator")
              .Set(name[strlen(name) - 1] == '2' ? "builtin_options_2"
                                                 : "builtin_options",
                   Tables{options});
      ReadAttributes(stored, graph.operators.emplace_back(
                                 Operator{.extras = Extras::Of(stored)}));
    }
  }
  ASSERT_EQ(graph.operators.size(), 126 + 23);
  const Model read = ParseModel(Serialized({.subgraphs = {graph}})).value();
  for (size_t i = 0; i < graph.operators.size(); ++i) {
    EXPECT_TRUE(OptionsOf(read.subgraphs[0].operators[i]) == tables[i])
        << tables[i].type();
  }
}

TEST(FileFormatTest, DroppingTensorsKeepsThoseThatHoldBlockScales) {
  Builder b;
  b.Floats({1}, {0});
  const TensorId scales = b.Floats({1}, {0.5});
  const TensorId weights = b.Floats({1}, {1});
  b.graph.tensors[weights].parameter_tensors = {scales};
  Subgraph graph = b.Finish({weights}).subgraphs[0];
  DropUnusedTensors(graph);
  ASSERT_EQ(graph.tensors.size(), 2);
  EXPECT_EQ(
      graph.tensors[graph.tensors[graph.outputs[0]].parameter_tensors.at(0)]
          .name,
      "t1");
}

TEST(FileFormatTest, RefusesBrokenModels) {
  const auto broken = [](const auto& spoil) {
    Model model = ParseModel(Example()).value();
    spoil(model.subgraphs[0]);
    const absl::StatusOr<Model> read = ParseModel(Serialized(model));
    return read.ok() ? CheckStructure(*read) : read.status();
  };
  EXPECT_OK(broken([](Subgraph&) {}));
  EXPECT_TRUE(
      FailsWith(broken([](Subgraph& g) { g.operators[0].inputs[0] = 999; }),
                "tensor 999 does not exist"));
  EXPECT_TRUE(
      FailsWith(broken([](Subgraph& g) { g.operators[0].inputs.resize(1); }),
                "input 1 is missing"));
  EXPECT_TRUE(FailsWith(broken([](Subgraph& g) {
                          g.tensors[g.operators[0].inputs[1]].shape[0] *= 2;
                        }),
                        "its shape needs"));
  EXPECT_TRUE(FailsWith(
      broken([](Subgraph& g) { g.tensors[0].shape = {1 << 30, 1 << 30}; }),
      "too large"));
  EXPECT_TRUE(FailsWith(
      broken([](Subgraph& g) { std::swap(g.operators[0], g.operators[1]); }),
      "already in use"));
  EXPECT_TRUE(FailsWith(broken([](Subgraph& g) {
                          g.operators[0] = {.code = OpCode::STABLEHLO_COMPOSITE,
                                            .inputs = g.inputs,
                                            .outputs = g.operators[0].outputs};
                        }),
                        "call themselves"));
  for (size_t size = 0; size + 8 < Example().size(); size += 997) {
    EXPECT_FALSE(ParseModel(Example().Slice(0, size)).ok()) << size;
  }
}

}  // namespace
}  // namespace qcast
