#ifndef QCAST_FORMATS_TFLITE_TABLE_H_
#define QCAST_FORMATS_TFLITE_TABLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/buffer.h"

namespace qcast {

// A table of the schema as named values.
class Table {
 public:
  using Ints = std::vector<int64_t>;
  using Reals = std::vector<float>;
  // A nested table, or a union's member, is a list of one.
  using Tables = std::vector<Table>;
  // Booleans and enumerations are integers; a list of bytes is a Buffer.
  using Value =
      std::variant<int64_t, float, std::string, Buffer, Ints, Reals, Tables>;
  using Field = std::pair<std::string, Value>;

  Table() = default;
  explicit Table(std::string type) : type_(std::move(type)) {}

  // The table's name in the schema; empty for no table.
  const std::string& type() const { return type_; }
  const std::vector<Field>& fields() const { return fields_; }

  // Null if the field is absent or of another kind.
  template <typename T>
  const T* Find(std::string_view name) const {
    for (const Field& field : fields_) {
      if (field.first == name) return std::get_if<T>(&field.second);
    }
    return nullptr;
  }

  template <typename T>
  T Get(std::string_view name, const T& absent = {}) const {
    const T* value = Find<T>(name);
    return value != nullptr ? *value : absent;
  }
  int Int(std::string_view name, int absent = 0) const {
    return static_cast<int>(Get<int64_t>(name, absent));
  }
  bool Bool(std::string_view name) const { return Int(name) != 0; }

  // Removes a field and returns its value.
  template <typename T>
  T Take(std::string_view name) {
    const T* found = Find<T>(name);
    T value = found != nullptr ? std::move(*const_cast<T*>(found)) : T();
    Erase(name);
    return value;
  }

  Table& Set(std::string_view name, Value value);
  void Erase(std::string_view name);

  bool operator==(const Table& other) const;

 private:
  std::string type_;
  std::vector<Field> fields_;  // Sorted by name.
};

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_TABLE_H_
