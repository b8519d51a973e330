#include "formats/tflite/table.h"

#include <algorithm>

namespace qcast {

Table& Table::Set(std::string_view name, Value value) {
  const auto place = std::ranges::lower_bound(fields_, name, {}, &Field::first);
  if (place != fields_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    fields_.emplace(place, name, std::move(value));
  }
  return *this;
}

void Table::Erase(std::string_view name) {
  std::erase_if(fields_,
                [&](const Field& field) { return field.first == name; });
}

bool Table::operator==(const Table& other) const = default;

}  // namespace qcast
