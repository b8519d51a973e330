// Between FlatBuffers and Tables. The schema drives both directions, so a table
// or field that is added to it round-trips with no change to the code.

#ifndef QCAST_FORMATS_TFLITE_FLATBUFFER_H_
#define QCAST_FORMATS_TFLITE_FLATBUFFER_H_

#include <map>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/status.h"
#include "formats/tflite/table.h"

namespace qcast {

// Of the file format. It is the only one that LiteRT reads.
constexpr int kFormatVersion = 3;

// Verifies a .tflite file and returns its Model table. Lists of bytes are
// slices of `file`. A field that the schema lacks is an error, since writing
// the model again would lose it.
struct Flatbuffer {
  Table root;
  size_t size = 0;  // Up to the end of the last thing that it refers to.
};
absl::StatusOr<Flatbuffer> DecodeFlatbuffer(const Buffer& file);

// The inverse. Lists of bytes are aligned to 16 bytes from the start.
absl::StatusOr<Buffer> EncodeFlatbuffer(const Table& model);

// The type of the table with that name, whatever its case and its underscores.
// Empty if there is none, or it has no fields.
std::string FindTableType(const std::string& name);

// A field of a table, as the schema has it.
struct FieldInfo {
  std::string name;
  int bits = 0;           // Of an integer; one for a bool.
  Table::Value fallback;  // Its default, which also shows its kind.
};
std::vector<FieldInfo> FieldsOf(const std::string& type);

// Makes some of an encoded model's buffers, by index, take their data from
// lists at those places in a file that starts with the model.
absl::StatusOr<Buffer> PointBuffersAt(const std::map<size_t, uint64_t>& places,
                                      const Buffer& model, uint64_t file_size);

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_FLATBUFFER_H_
