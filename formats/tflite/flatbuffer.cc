#include "formats/tflite/flatbuffer.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "flatbuffers/reflection.h"
#include "tflite_bfbs_generated.h"
#include "tflite_generated.h"

namespace qcast {
namespace {

namespace fb = flatbuffers;
using Offset = fb::Offset<void>;

constexpr size_t kByteAlignment = 16;
constexpr std::string_view kNamespace = "qcast.schema.";

// Shared vectors let a small file decode to a huge one. No converter shares
// them, so this is far above real use.
constexpr size_t kMaxDecodedNumbers = size_t{1} << 28;

const reflection::Schema& Schema() {
  return *reflection::GetSchema(schema::ModelBinarySchema::data());
}

std::string ShortName(const reflection::Object& object) {
  return object.name()->str().substr(kNamespace.size());
}

const reflection::Object& ObjectOf(const reflection::Type& type) {
  return *Schema().objects()->Get(type.index());
}

const auto& UnionMembers(const reflection::Field& field) {
  return *Schema().enums()->Get(field.type()->index())->values();
}

// A union's tag is the field before it.
fb::voffset_t TagOffset(const reflection::Field& field) {
  return field.offset() - sizeof(fb::voffset_t);
}

absl::Status NewerFormat(const std::string& what) {
  return Unsupported("it holds ", what,
                     " that this version of qcast does not know and would "
                     "lose. Use a newer qcast.");
}

class Decoder {
 public:
  explicit Decoder(const Buffer& file) : file_(file) {}

  absl::StatusOr<Table> Decode(const reflection::Object& object,
                               const fb::Table& source) {
    Table table(ShortName(object));
    const auto end = fb::ReadScalar<fb::voffset_t>(source.GetVTable());
    Reach(source.GetVTable(), end);
    Reach(&source, fb::ReadScalar<fb::voffset_t>(source.GetVTable() +
                                                 sizeof(fb::voffset_t)));
    for (int slot = fb::FieldIndexToOffset(object.fields()->size()); slot < end;
         slot += sizeof(fb::voffset_t)) {
      if (source.CheckField(slot)) {
        return NewerFormat("a field of " + table.type());
      }
    }
    for (const reflection::Field* field : *object.fields()) {
      QCAST_RETURN_IF_ERROR(DecodeField(*field, source, table));
    }
    return table;
  }

  size_t end() const { return end_; }

 private:
  void Reach(const void* start, size_t size) {
    end_ =
        std::max(end_, static_cast<const char*>(start) - file_.data() + size);
  }

  absl::Status DecodeField(const reflection::Field& field,
                           const fb::Table& source, Table& table) {
    const reflection::BaseType kind = field.type()->base_type();
    const std::string_view name = field.name()->string_view();
    if (kind == reflection::UType) return absl::OkStatus();
    if (fb::IsInteger(kind)) {
      table.Set(name, fb::GetAnyFieldI(source, field));
    } else if (fb::IsFloat(kind)) {
      table.Set(name, fb::GetFieldF<float>(source, field));
    } else if (!source.CheckField(field.offset())) {
      return absl::OkStatus();
    } else if (kind == reflection::String) {
      const fb::String& text = *fb::GetFieldS(source, field);
      Reach(text.Data(), text.size());
      table.Set(name, text.str());
    } else if (kind == reflection::Vector) {
      QCAST_ASSIGN_OR_RETURN(
          Table::Value list,
          DecodeList(*field.type(), *fb::GetFieldAnyV(source, field)));
      table.Set(name, std::move(list));
    } else {
      const reflection::Type* type = field.type();
      if (kind == reflection::Union) {
        const auto tag = source.GetField<uint8_t>(TagOffset(field), 0);
        if (tag == 0) return absl::OkStatus();
        if (tag >= UnionMembers(field).size()) {
          return NewerFormat("a kind of " + std::string(name));
        }
        type = UnionMembers(field).Get(tag)->union_type();
      }
      Table::Tables nested(1);
      QCAST_ASSIGN_OR_RETURN(
          nested[0], Decode(ObjectOf(*type), *fb::GetFieldT(source, field)));
      table.Set(name, std::move(nested));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Table::Value> DecodeList(const reflection::Type& type,
                                          const fb::VectorOfAny& list) {
    Reach(list.Data(), list.size() * fb::GetTypeSize(type.element()));
    if (type.element() == reflection::UByte) {
      const auto* start = reinterpret_cast<const char*>(list.Data());
      return file_.Slice(start - file_.data(), list.size());
    }
    numbers_ += list.size();
    QCAST_REQUIRE(numbers_ <= kMaxDecodedNumbers,
                  "its lists hold more numbers than any real model's");
    if (type.element() == reflection::Obj) {
      Table::Tables tables(list.size());
      for (size_t i = 0; i < tables.size(); ++i) {
        const auto* item =
            fb::GetAnyVectorElemPointer<const fb::Table>(&list, i);
        QCAST_ASSIGN_OR_RETURN(tables[i], Decode(ObjectOf(type), *item));
      }
      return tables;
    }
    if (type.element() == reflection::Float) {
      const auto* reals = reinterpret_cast<const float*>(list.Data());
      return Table::Reals(reals, reals + list.size());
    }
    Table::Ints ints(list.size());
    for (size_t i = 0; i < ints.size(); ++i) {
      ints[i] = fb::GetAnyVectorElemI(&list, type.element(), i);
    }
    return ints;
  }

  const Buffer& file_;
  size_t numbers_ = 0;
  size_t end_ = 0;
};

// Calls visit with a value of an integer type as wide as `kind`.
template <typename Visit>
auto VisitWidth(reflection::BaseType kind, const Visit& visit) {
  switch (fb::GetTypeSize(kind)) {
    case 1:
      return visit(int8_t{});
    case 2:
      return visit(int16_t{});
    case 4:
      return visit(int32_t{});
    default:
      return visit(int64_t{});
  }
}

class Encoder {
 public:
  absl::StatusOr<Buffer> Encode(const Table& root) && {
    builder_.Finish(EncodeTable(root), schema::ModelIdentifier());
    QCAST_RETURN_IF_ERROR(status_);
    return Buffer::Own(builder_.Release());
  }

 private:
  // Lists and nested tables must be complete before their table starts.
  Offset EncodeTable(const Table& table) {
    const reflection::Object* object = Schema().objects()->LookupByKey(
        (std::string(kNamespace) + table.type()).c_str());
    std::vector<std::function<void()>> add_fields;
    for (const auto& [name, value] : table.fields()) {
      const reflection::Field* field =
          object != nullptr ? object->fields()->LookupByKey(name.c_str())
                            : nullptr;
      if (field == nullptr) {
        status_.Update(absl::InternalError(
            absl::StrCat("the schema has no ", table.type(), ".", name)));
        continue;
      }
      add_fields.push_back(Prepare(*field, value));
    }
    const fb::uoffset_t start = builder_.StartTable();
    for (const auto& add : add_fields) add();
    return builder_.EndTable(start);
  }

  // Writes what the field points to, and returns the step that adds the field.
  std::function<void()> Prepare(const reflection::Field& field,
                                const Table::Value& value) {
    if (const auto* number = std::get_if<int64_t>(&value)) {
      return [this, &field, number] {
        VisitWidth(field.type()->base_type(), [&]<typename T>(T) {
          builder_.AddElement<T>(field.offset(), *number,
                                 field.default_integer());
        });
      };
    }
    if (const auto* real = std::get_if<float>(&value)) {
      return [this, &field, real] {
        builder_.AddElement<float>(field.offset(), *real, field.default_real());
      };
    }
    const Offset offset = EncodeTarget(*field.type(), value);
    return [this, &field, &value, offset] {
      builder_.AddOffset(field.offset(), offset);
      if (field.type()->base_type() != reflection::Union) return;
      const std::string& member = std::get<Table::Tables>(value)[0].type();
      for (const reflection::EnumVal* option : UnionMembers(field)) {
        if (option->name()->string_view() != member) continue;
        builder_.AddElement<uint8_t>(TagOffset(field), option->value(), 0);
      }
    };
  }

  Offset EncodeTarget(const reflection::Type& type, const Table::Value& value) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      return builder_.CreateString(*text).Union();
    }
    if (const auto* bytes = std::get_if<Buffer>(&value)) {
      builder_.ForceVectorAlignment(bytes->size(), 1, kByteAlignment);
      return builder_.CreateVector(bytes->As<uint8_t>().data(), bytes->size())
          .Union();
    }
    if (const auto* reals = std::get_if<Table::Reals>(&value)) {
      return builder_.CreateVector(*reals).Union();
    }
    if (const auto* ints = std::get_if<Table::Ints>(&value)) {
      return EncodeInts(type.element(), *ints);
    }
    std::vector<Offset> tables;
    for (const Table& table : std::get<Table::Tables>(value)) {
      tables.push_back(EncodeTable(table));
    }
    if (type.base_type() != reflection::Vector) return tables.at(0);
    return builder_.CreateVector(tables).Union();
  }

  // Equal lists of 64-bit numbers are stored once. They are zero points, which
  // would otherwise take two thirds of the room of per-channel parameters.
  Offset EncodeInts(reflection::BaseType kind, const Table::Ints& ints) {
    const auto encode = [&]<typename T>(T) {
      return builder_.CreateVector(std::vector<T>(ints.begin(), ints.end()))
          .Union();
    };
    if (kind != reflection::Long) return VisitWidth(kind, encode);
    Offset& shared = wide_lists_[ints];
    if (shared.IsNull()) shared = encode(int64_t{});
    return shared;
  }

  fb::FlatBufferBuilder builder_;
  std::map<Table::Ints, Offset> wide_lists_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Flatbuffer> DecodeFlatbuffer(const Buffer& file) {
  QCAST_REQUIRE(
      file.size() >= 8 && schema::ModelBufferHasIdentifier(file.data()),
      "not a .tflite model: it lacks the TFL3 mark. Give the file that the "
      "LiteRT or TensorFlow Lite converter wrote.");
  const auto* bytes = file.As<uint8_t>().data();
  fb::Verifier verifier(
      bytes, std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  QCAST_REQUIRE(schema::VerifyModelBuffer(verifier),
                "the model is truncated or corrupt (", file.size(),
                " bytes). Copy, download or convert it again.");
  Decoder decoder(file);
  QCAST_ASSIGN_OR_RETURN(Table root, decoder.Decode(*Schema().root_table(),
                                                    *fb::GetAnyRoot(bytes)));
  return Flatbuffer{std::move(root), std::min(decoder.end(), file.size())};
}

absl::StatusOr<Buffer> EncodeFlatbuffer(const Table& model) {
  return Encoder().Encode(model);
}

std::string FindTableType(const std::string& name) {
  const std::string letters = absl::StrCat(
      std::string(kNamespace), absl::StrReplaceAll(name, {{"_", ""}}));
  for (const reflection::Object* object : *Schema().objects()) {
    if (absl::EqualsIgnoreCase(object->name()->c_str(), letters) &&
        object->fields()->size() > 0)
      return ShortName(*object);
  }
  return "";
}

std::vector<FieldInfo> FieldsOf(const std::string& type) {
  const reflection::Object* object =
      Schema().objects()->LookupByKey((std::string(kNamespace) + type).c_str());
  std::vector<FieldInfo> fields;
  if (object == nullptr) return fields;
  for (const reflection::Field* field : *object->fields()) {
    FieldInfo& info = fields.emplace_back(FieldInfo{field->name()->str()});
    const reflection::BaseType kind = field->type()->base_type();
    const reflection::BaseType element = field->type()->element();
    if (fb::IsInteger(kind)) {
      info.bits = kind == reflection::Bool
                      ? 1
                      : 8 * static_cast<int>(fb::GetTypeSize(kind));
      info.fallback = field->default_integer();
    } else if (fb::IsFloat(kind)) {
      info.fallback = static_cast<float>(field->default_real());
    } else if (kind == reflection::String) {
      info.fallback = std::string();
    } else if (element == reflection::UByte) {
      info.fallback = Buffer();
    } else if (element == reflection::Float) {
      info.fallback = Table::Reals();
    } else {
      info.fallback = Table::Ints();
    }
  }
  return fields;
}

absl::StatusOr<Buffer> PointBuffersAt(const std::map<size_t, uint64_t>& places,
                                      const Buffer& model, uint64_t file_size) {
  if (places.empty()) return model;
  QCAST_REQUIRE(file_size < FLATBUFFERS_MAX_BUFFER_SIZE,
                "the model's graph is too large for a flatbuffer");
  const std::span<const uint8_t> bytes = model.As<uint8_t>();
  std::vector<uint8_t> copy(bytes.begin(), bytes.end());
  for (const auto& [index, place] : places) {
    const auto* buffer = reinterpret_cast<const fb::Table*>(
        schema::GetModel(bytes.data())->buffers()->Get(index));
    const size_t field =
        buffer->GetAddressOf(schema::Buffer::VT_DATA) - bytes.data();
    fb::WriteScalar(&copy[field], static_cast<fb::uoffset_t>(place - field));
  }
  return Buffer::Own(std::move(copy));
}

}  // namespace qcast
