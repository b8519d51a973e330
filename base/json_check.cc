#include "base/json_check.h"

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

namespace qcast {
namespace {

constexpr size_t kMaxDepth = 64;

class Checker final : public nlohmann::json::json_sax_t {
 public:
  const absl::Status& status() const { return status_; }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return true;
  }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return Enter(); }
  bool start_array(size_t /*size*/) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(std::string& name) override {
    return keys_.back().insert(name).second ||
           Fail("the key '", name, "' is given twice");
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // The library's message starts with its own code for the error.
    const std::string what = error.what();
    return Fail("it is not valid JSON:", what.substr(what.find(']') + 1));
  }

 private:
  bool Enter() {
    keys_.emplace_back();
    return keys_.size() <= kMaxDepth ||
           Fail("it is nested over ", kMaxDepth, " levels deep");
  }

  bool Leave() {
    keys_.pop_back();
    return true;
  }

  template <typename... Parts>
  bool Fail(const Parts&... parts) {
    status_ = Invalid(parts...);
    return false;
  }

  std::vector<std::set<std::string>> keys_;  // Of each open object or list.
  absl::Status status_;
};

}  // namespace

absl::Status CheckJson(std::string_view text) {
  // The library would stop at a zero byte, as if the text ended there.
  QCAST_REQUIRE(text.find('\0') == std::string_view::npos,
                "it is not UTF-8 text. Save it as JSON in UTF-8");
  Checker checker;
  nlohmann::json::sax_parse(text, &checker);
  return checker.status();
}

}  // namespace qcast
