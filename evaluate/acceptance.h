// What a comparison on some samples says about other samples like them. Every
// standard error is the jackknife's, over the samples.

#ifndef QCAST_EVALUATE_ACCEPTANCE_H_
#define QCAST_EVALUATE_ACCEPTANCE_H_

#include <functional>

#include "evaluate/comparison.h"

namespace qcast {

struct Estimate {
  double value = 0;
  double error = 0;
};

// How many standard errors, estimated from so many samples, cover what `z`
// known ones would.
double StudentQuantile(double z, double samples);

// `without` gives the statistic of all samples but one, or of all for -1.
Estimate Jackknife(int64_t samples,
                   const std::function<double(int64_t)>& without);

// How many standard errors cover the figure of as many other samples, 39 times
// in 40.
double ErrorsToPredict(double samples);

// By how many dB the candidate has less loss. Both are on the same samples, and
// if one stopped early, the other's later ones do not count. The loss is a
// language model's KL divergence, or else each output's noise.
Estimate GainDb(const Comparison& candidate, const Comparison& incumbent);

// The gain that a model must bring if it costs so many times as much. Twice the
// cost must halve the noise's power, as the mean of two runs with independent
// rounding would.
double PriceDb(double cost_ratio);

// The same for time that nobody has offered to spend. People quantize to go
// faster, and twice the bits give eight more for four times the products. So
// twice the time must give four bits.
double UnaskedPriceDb(double time_ratio);

// The acceptance rule: the gain exceeds the price by more than its standard
// error (Breiman et al., 1984).
bool IsBetter(const Comparison& candidate, const Comparison& incumbent,
              double cost_ratio = 1);

// The standard error of an output's SQNR, towards less.
double SqnrErrorDb(const Comparison::Output& output);

// What as many other samples will keep to, 39 times in 40. The drop is a share
// of the samples, and needs labels.
double LeastSqnrDb(const Comparison::Output& output);
double MostTop1Drop(const Comparison& comparison);

}  // namespace qcast

#endif  // QCAST_EVALUATE_ACCEPTANCE_H_
