#pragma once

#include <span>

#include "pairwise/kernel_matrix.hpp"

namespace fastml::svm {

// Adds to `decisions` the kernel sums of each query (right row) for each pair of classes. Every
// support vector (left row) is compared with a query once, whatever the number of classes.
//
// The layout is that of train_classifier. A machine whose coefficients are one row has a single
// sum, and so may put all its support vectors in one of two classes.
void add_kernel_sums(const pairwise::KernelMatrix& kernel, std::span<const Index> class_starts,
                     MatrixView<const double> coefficients, MatrixView<double> decisions);

// For each row and class, the votes and the sum of the decisions in its favour.
void count_votes(MatrixView<const double> decisions, MatrixView<double> votes,
                 MatrixView<double> confidence);

}  // namespace fastml::svm
