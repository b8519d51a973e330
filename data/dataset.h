// The user's data, bound to a model's inputs.

#ifndef QCAST_DATA_DATASET_H_
#define QCAST_DATA_DATASET_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "data/data_options.h"
#include "data/input_sources.h"
#include "data/samples.h"
#include "data/source.h"
#include "ir/graph.h"
#include "kernels/program.h"

namespace qcast {

class Dataset final : public SampleStream {
 public:
  // Data that names no signature goes to each that it fits.
  static absl::StatusOr<Dataset> Open(const Model& model,
                                      const DataOptions& options);

  int64_t size() const override;
  absl::StatusOr<Finish> Take(int64_t position) override;

  // Leaves out all signatures but the first that has data, and returns that. If
  // `keeps` is given, only the samples of the indices that it accepts stay.
  const EntryPoint& KeepFirstEntry(
      const std::function<bool(int64_t)>& keeps = nullptr);

  // Whether the first samples are a Decoder's texts.
  bool has_texts() const {
    return !entries_[0].texts.empty() || entries_[0].writer != nullptr;
  }

  // The number of samples before `max_samples` and the shard are applied.
  int64_t whole_size() const;
  // The number before the shard alone is.
  int64_t chosen_size() const;

  // The place of each of the first signature's samples: its path, if it is a
  // file of its own.
  std::vector<std::string> SampleNames() const;

  // Each source, with the indices in it of the samples that are chosen.
  struct Part {
    Source& source;
    std::vector<int64_t> indices;
  };
  std::vector<Part> Parts() const;
  std::vector<Source*> sources() const;

  // By input, that of its first source.
  std::map<std::string, Scaling> Scalings() const;

 private:
  struct Input {
    // The source of a sample, and its index there.
    std::pair<Source*, int64_t> Find(int64_t index) const;

    std::string name;
    std::vector<std::unique_ptr<Source>> sources;
    Tensor zeros;  // Stands in for the data of a cache, or of what is fed back.
  };

  struct Entry {
    int64_t size() const { return last - first - std::ssize(gaps); }
    int64_t Index(int64_t choice) const;
    // Sets all that follows `whole_size`.
    void Choose(const DataOptions& options);

    EntryPoint point;
    std::vector<Input> inputs;
    std::vector<Sample> texts;  // In place of the inputs.
    // If set, the inputs are its encoder's, and a sample is the text that it
    // writes.
    std::shared_ptr<const Program> writer;
    int64_t whole_size = 0;
    int64_t chosen = 0;
    int64_t spread = 0;  // The chosen samples lie among this many.
    int64_t first = 0;   // The shard's part of the chosen samples.
    int64_t last = 0;
    std::vector<int64_t> gaps;  // Those of that part that are skipped.
  };

  static absl::StatusOr<Entry> Bind(const Model& model, const EntryPoint& point,
                                    const std::vector<std::string>& paths,
                                    const DataOptions& options);

  // Returns whether the paths are texts for a Decoder.
  absl::StatusOr<bool> AddTexts(const Model& model,
                                const std::vector<std::string>& paths,
                                const DataOptions& options);

  std::vector<Entry> entries_;
};

}  // namespace qcast

#endif  // QCAST_DATA_DATASET_H_
