// Which input each of the user's files and arrays is for.

#ifndef QCAST_DATA_INPUT_SOURCES_H_
#define QCAST_DATA_INPUT_SOURCES_H_

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "data/data_options.h"
#include "data/source.h"
#include "ir/graph.h"

namespace qcast {

// The position of an input or output, by its name in the signature or its
// tensor's; -1 if there is none.
int FindPort(const std::string& name, const std::vector<std::string>& names,
             const Subgraph& graph, const std::vector<TensorId>& ids);

// For messages: 'a', 'b'.
std::string QuotedNames(const std::vector<std::string>& names);

// Finds the sources that one [INPUT=]PATH holds, by the position of the input.
class InputSources {
 public:
  using Sources = std::map<int, std::unique_ptr<Source>>;

  // `needed` are the inputs that take data.
  InputSources(const Model& model, const EntryPoint& point,
               std::vector<int> needed, const DataOptions& options)
      : model_(model),
        graph_(model.subgraphs[point.subgraph]),
        point_(point),
        needed_(std::move(needed)),
        options_(options),
        headings_(point.inputs.size()) {}

  absl::StatusOr<Sources> Open(std::string path);

 private:
  // Fails for a path that still has a signature before it.
  absl::Status CheckSignature(const std::string& path) const;
  int Find(const std::string& name) const;
  Destination To(int position) const;

  const Model& model_;
  const Subgraph& graph_;
  const EntryPoint& point_;
  std::vector<int> needed_;
  const DataOptions& options_;
  // By input: those of its first table, whose order the later ones get.
  std::vector<std::vector<std::string>> headings_;
};

}  // namespace qcast

#endif  // QCAST_DATA_INPUT_SOURCES_H_
