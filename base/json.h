// Reading JSON that people write, with errors that name the field.

#ifndef QCAST_BASE_JSON_H_
#define QCAST_BASE_JSON_H_

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace qcast::json {

using Json = nlohmann::json;

template <typename T>
using Choices = std::map<std::string, T>;

template <typename T>
std::string Names(const Choices<T>& choices) {
  return absl::StrJoin(choices, ", ", [](std::string* out, const auto& choice) {
    *out += choice.first;
  });
}

// Fails on text that is no JSON, on nesting far beyond real use, and on a key
// given twice, of which the last would win silently.
absl::Status Check(std::string_view text);

// Checks, and then parses.
absl::StatusOr<Json> Parse(std::string_view text);

// A value, and the path of keys by which errors name it.
class Field {
 public:
  Field(const Json& value, std::string path)
      : value_(value), path_(std::move(path)) {}

  const Json& value() const { return value_; }
  const std::string& path() const { return path_; }

  template <typename... Parts>
  absl::Status Error(const Parts&... parts) const {
    return Invalid("'", path_, "' ", parts...);
  }

  // A member that is there.
  Field operator[](const std::string& key) const {
    return {value_[key], PathTo(key)};
  }
  // Fails unless it is an object, in which those members are not null.
  absl::Status Require(std::initializer_list<const char*> keys) const;

  absl::Status ForEachMember(
      const std::function<absl::Status(const std::string&, const Field&)>& take)
      const;
  absl::Status ForEachElement(
      const std::function<absl::Status(const Field&)>& take) const;

  // Adds what `read` makes of each element of a list.
  template <typename List, typename Read>
  absl::Status ReadList(List& values, const Read& read) const {
    return ForEachElement([&](const Field& element) {
      typename List::value_type value{};
      QCAST_RETURN_IF_ERROR(read(element, value));
      values.insert(values.end(), std::move(value));
      return absl::OkStatus();
    });
  }

  absl::Status Read(std::string& text) const;
  absl::Status Read(bool& flag) const;
  absl::Status Read(int& count) const;       // Above zero.
  absl::Status Read(int64_t& number) const;  // Any whole number.
  absl::Status Read(double& scale) const;    // A positive float32.
  absl::Status ReadNumber(double& number) const;

  template <typename T>
  absl::Status Read(T& value, const Choices<T>& choices) const {
    const auto choice = value_.is_string()
                            ? choices.find(value_.get<std::string>())
                            : choices.end();
    if (choice == choices.end()) {
      return Error("must be one of ", Names(choices));
    }
    value = choice->second;
    return absl::OkStatus();
  }

 private:
  std::string PathTo(const std::string& key) const {
    return path_.empty() ? key : path_ + "." + key;
  }

  const Json& value_;
  std::string path_;
};

using Reader = std::function<absl::Status(const Field&)>;

template <typename T>
Reader Into(T& value) {
  return [&value](const Field& field) { return field.Read(value); };
}

template <typename T>
Reader Into(T& value, Choices<T> choices) {
  return [&value, choices = std::move(choices)](const Field& field) {
    return field.Read(value, choices);
  };
}

// For a key that is read elsewhere, or means nothing to qcast.
inline absl::Status Skip(const Field& /*field*/) { return absl::OkStatus(); }

// A key without a reader goes to `others`, and is an error if that is empty.
absl::Status ReadObject(const Field& object, const Choices<Reader>& readers,
                        const Reader& others = {});

// Checks the 'version' of a file, before any key whose meaning depends on it.
absl::Status CheckVersion(const Field& root, const char* what, int newest);

}  // namespace qcast::json

#endif  // QCAST_BASE_JSON_H_
