#pragma once

#include <vector>

#include "cluster/any_rows.hpp"

namespace fastml::cluster {

struct ColumnSpread {
  std::vector<double> means;
  std::vector<double> squares;  // of the deviations from the mean, summed
};

// There must be a row. A NaN or an infinity among the rows shows in the result.
ColumnSpread column_spread(const AnyRows& rows);

}  // namespace fastml::cluster
