#include "base/json.h"

#include <cmath>
#include <limits>
#include <stdexcept>
#include <tuple>
#include <vector>

namespace qcast::json {

absl::Status Check(std::string_view text) try {
  constexpr int kMaxDepth = 64;
  // The library would stop at a zero byte, as if the text ended there.
  QCAST_REQUIRE(text.find('\0') == std::string_view::npos,
                "it is not UTF-8 text. Save it as JSON in UTF-8");
  std::vector<std::set<std::string>> keys(kMaxDepth + 1);  // By depth.
  // It keeps no value: with a callback, building a list takes quadratic time.
  std::ignore = Json::parse(text, [&](int depth, Json::parse_event_t event,
                                      Json& parsed) {
    using enum Json::parse_event_t;
    if ((event == object_start || event == array_start) && depth >= kMaxDepth) {
      throw std::invalid_argument(
          absl::StrCat("it is nested over ", kMaxDepth, " levels deep"));
    }
    if (event == object_start) keys[depth + 1].clear();
    if (event == key && !keys[depth].insert(parsed).second) {
      throw std::invalid_argument(absl::StrCat(
          "the key '", parsed.get<std::string>(), "' is given twice"));
    }
    return false;
  });
  return absl::OkStatus();
} catch (const std::invalid_argument& error) {
  return Invalid(error.what());
} catch (const Json::exception& error) {
  // The library's message starts with its own code for the error.
  const std::string what = error.what();
  return Invalid("it is not valid JSON:", what.substr(what.find(']') + 1));
}

absl::StatusOr<Json> Parse(std::string_view text) {
  QCAST_RETURN_IF_ERROR(Check(text));
  return Json::parse(text);
}

absl::Status Field::Require(std::initializer_list<const char*> keys) const {
  if (!value_.is_object()) return Error("must be an object");
  for (const char* key : keys) {
    QCAST_REQUIRE(value_.contains(key) && !value_[key].is_null(), "'",
                  PathTo(key), "' is missing");
  }
  return absl::OkStatus();
}

absl::Status Field::ForEachMember(
    const std::function<absl::Status(const std::string&, const Field&)>& take)
    const {
  QCAST_RETURN_IF_ERROR(Require({}));
  for (const auto& [key, value] : value_.items()) {
    QCAST_RETURN_IF_ERROR(take(key, Field(value, PathTo(key))));
  }
  return absl::OkStatus();
}

absl::Status Field::ForEachElement(
    const std::function<absl::Status(const Field&)>& take) const {
  if (!value_.is_array()) return Error("must be a list");
  for (size_t i = 0; i < value_.size(); ++i) {
    QCAST_RETURN_IF_ERROR(
        take(Field(value_[i], absl::StrCat(path_, "[", i, "]"))));
  }
  return absl::OkStatus();
}

absl::Status Field::Read(std::string& text) const {
  if (!value_.is_string()) return Error("must be a string");
  text = value_.get<std::string>();
  return absl::OkStatus();
}

absl::Status Field::Read(bool& flag) const {
  if (!value_.is_boolean()) return Error("must be true or false");
  flag = value_.get<bool>();
  return absl::OkStatus();
}

absl::Status Field::Read(int& count) const {
  int64_t number = 0;
  if (!Read(number).ok() || number < 1 ||
      number > std::numeric_limits<int>::max()) {
    return Error("must be a whole number from 1 to 2^31 - 1");
  }
  count = static_cast<int>(number);
  return absl::OkStatus();
}

absl::Status Field::Read(int64_t& number) const {
  // Some programs write 8 as 8.0.
  const long double value =
      value_.is_number() ? value_.get<long double>() : NAN;
  if (!(std::abs(value) <= INT64_MAX && value == std::floor(value))) {
    return Error("must be a whole number");
  }
  number = static_cast<int64_t>(value);
  return absl::OkStatus();
}

absl::Status Field::Read(double& scale) const {
  if (!value_.is_number() ||
      value_.get<double>() < std::numeric_limits<float>::min() ||
      value_.get<double>() > std::numeric_limits<float>::max()) {
    return Error("must be a number above zero that fits a float");
  }
  // Scales are float32, and one that is at the bound must count as within it.
  scale = value_.get<float>();
  return absl::OkStatus();
}

absl::Status Field::ReadNumber(double& number) const {
  if (!value_.is_number() ||
      std::abs(value_.get<double>()) > std::numeric_limits<float>::max()) {
    return Error("must be a number that fits a float");
  }
  number = value_.get<double>();
  return absl::OkStatus();
}

absl::Status ReadObject(const Field& object, const Choices<Reader>& readers,
                        const Reader& others) {
  return object.ForEachMember([&](const std::string& key, const Field& field) {
    const auto reader = readers.find(key);
    if (reader != readers.end()) return reader->second(field);
    return others ? others(field)
                  : field.Error("is not a known key. The keys here are ",
                                Names(readers));
  });
}

absl::Status CheckVersion(const Field& root, const char* what, int newest) {
  QCAST_RETURN_IF_ERROR(root.Require({"version"}));
  int version = 0;
  QCAST_RETURN_IF_ERROR(root["version"].Read(version));
  QCAST_REQUIRE(version <= newest, "the ", what, " has version ", version,
                ", and this qcast reads up to ", newest, ". Use a newer qcast");
  return absl::OkStatus();
}

}  // namespace qcast::json
