// A model as C source, for firmware without a file system.

#ifndef QCAST_FORMATS_C_ARRAY_C_ARRAY_H_
#define QCAST_FORMATS_C_ARRAY_C_ARRAY_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace qcast {

// What the header says of the model.
struct Firmware {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::map<std::string, bool> is_in_micro;  // By each type of operator.
  int64_t peak_activation_bytes = 0;
  int64_t arena_bytes = 0;
};

struct CArray {
  std::string source;
  std::string header;
};

// The identifiers start with the name of the file at `path`.
CArray ToCArray(const std::vector<Buffer>& pieces, const Firmware& firmware,
                const std::string& path);

bool IsCArrayHeader(std::string_view text);

}  // namespace qcast

#endif  // QCAST_FORMATS_C_ARRAY_C_ARRAY_H_
