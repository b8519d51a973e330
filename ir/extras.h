#ifndef QCAST_IR_EXTRAS_H_
#define QCAST_IR_EXTRAS_H_

#include <any>
#include <memory>
#include <utility>

namespace qcast {

// What a file says of a part of a model beyond the graph's own fields. Only the
// format that read it looks inside, so that writing loses nothing.
class Extras {
 public:
  template <typename T>
  static Extras Of(T value) {
    Extras extras;
    extras.value_ = std::make_shared<const std::any>(std::move(value));
    return extras;
  }

  // Null for a part that qcast has made, or another format has read.
  template <typename T>
  const T* As() const {
    return std::any_cast<T>(value_.get());
  }

 private:
  std::shared_ptr<const std::any> value_;
};

}  // namespace qcast

#endif  // QCAST_IR_EXTRAS_H_
