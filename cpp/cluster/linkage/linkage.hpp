// Hierarchical clustering. Points and distances are finite, and so small that squares stay so.
//
// merge      Two clusters become one. Its height is their distance under the linkage, squared for
//            Ward's.
// chain      Clusters of which each is the nearest to the one before; the last two merge as soon as
//            they are each other's nearest (chain.hpp).
// condensed  The upper triangle of the matrix of distances, row by row, as in SciPy.
#pragma once

#include <span>
#include <vector>

#include "base/matrix.hpp"

namespace fastml::cluster {

enum class Norm { squared_euclidean, manhattan, chebyshev };
enum class Linkage { single, complete, average, ward };

// The clusters that hold rows `a` and `b` join. A merge comes after those of its parts, or is
// higher.
struct Merge {
  Index a;
  Index b;
  double height;
};

// Overwrites the points. Memory grows with their size alone, as it does for spanning_tree.
std::vector<Merge> ward_merges(MatrixView<double> points);

// Single linkage.
std::vector<Merge> spanning_tree(MatrixView<const double> points, Norm norm);

// `distances` is the upper triangle of the matrix, row by row.
void condensed_distances(MatrixView<const double> points, Norm norm, std::span<double> distances);

// Overwrites the distances. For Ward's linkage they are squared.
std::vector<Merge> matrix_merges(std::span<double> distances, Index rows, Linkage linkage);

// SciPy's format: a row (child, child, height, size) per merge, lowest first.
void write_linkage_matrix(std::vector<Merge> merges, MatrixView<double> out);

}  // namespace fastml::cluster
