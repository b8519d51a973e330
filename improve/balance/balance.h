// Chooses factors for the columns of matrices, so that the weights which meet
// large inputs get finer steps, and those inputs no longer set the step of all
// others. This follows AWQ (Lin et al., 2023) and SmoothQuant (Xiao et al.,
// 2022), with a model of the noise in place of trials.

#ifndef QCAST_IMPROVE_BALANCE_BALANCE_H_
#define QCAST_IMPROVE_BALANCE_BALANCE_H_

#include <span>
#include <vector>

#include "improve/planned_weights.h"
#include "improve/rows.h"

namespace qcast {

struct Balance {
  // Empty if none would help. Each is the reciprocal of a StorableFactor.
  std::vector<float> factors;
  double gain_db = 0;  // As predicted, at the layers' outputs.
};

// The matrices all read those rows.
Balance ChooseBalance(const std::vector<PlannedWeights>& matrices,
                      const Rows& rows);

// By column: the mean square of the inputs, kept above zero.
std::vector<float> ColumnEnergies(const Rows& rows);

// What a lookup adds to each of those, since it minds every column alike.
float TableEnergy(const std::vector<float>& energies);

}  // namespace qcast

#endif  // QCAST_IMPROVE_BALANCE_BALANCE_H_
