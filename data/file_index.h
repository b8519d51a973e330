// Finding what belongs to a sample by the name of its file.

#ifndef QCAST_DATA_FILE_INDEX_H_
#define QCAST_DATA_FILE_INDEX_H_

#include <map>
#include <span>
#include <string>
#include <vector>

namespace qcast {

// With each accent in one form: a Mac stores those of file names in the other.
std::string Composed(const std::string& text);

class FileIndex {
 public:
  // The names may lack their folders and their extension.
  explicit FileIndex(const std::vector<std::string>& names);

  // The places of the names that end most like the path.
  std::span<const size_t> Find(const std::string& path) const;

 private:
  std::map<std::string, std::vector<size_t>> places_;  // By each end.
};

}  // namespace qcast

#endif  // QCAST_DATA_FILE_INDEX_H_
