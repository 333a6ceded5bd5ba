// What is kept of the rows that a search finds. A search knows nothing else of its purpose.
#pragma once

#include <span>
#include <vector>

#include "base/matrix.hpp"

namespace fastml::neighbors {

// One thread handles a query from open() to close(). open() and offer() return the query's radius,
// which never grows. The search must offer, once and in any order, each row within the last radius.
class Results {
 public:
  virtual ~Results() = default;
  virtual double open(Index query) = 0;
  virtual double offer(Index query, Index row, double distance) = 0;
  virtual void close(Index query) = 0;
  // Of rows at one distance, only this many of the lowest indices can matter; kNoRow if all
  // do. If it is limited, the radius falls to a distance only when enough rows are that near.
  virtual Index most_tied() const;
};

// For queries that are not rows of the searched matrix.
inline constexpr Index kNoOwnRows = -1;
// Stands in the place of a neighbour when too few rows were offered.
inline constexpr Index kNoRow = INT64_MAX;

// The k nearest rows by (distance, index), kept in the output arrays themselves. Unless `own_rows`
// is kNoOwnRows, query i is row own_rows + i, and is not its own neighbour.
class Nearest final : public Results {
 public:
  Nearest(MatrixView<double> distances, MatrixView<Index> indices, Index own_rows)
      : distances_(distances), indices_(indices), own_rows_(own_rows) {}

  double open(Index query) override;
  double offer(Index query, Index row, double distance) override;
  void close(Index query) override;
  Index most_tied() const override { return distances_.cols + 1; }

 private:
  MatrixView<double> distances_;
  MatrixView<Index> indices_;
  Index own_rows_;
};

struct Neighbor {
  double distance;
  Index row;
};

// All rows within each query's radius, by index or by (distance, index).
class Within final : public Results {
 public:
  Within(std::span<const double> radii, bool by_distance, Index own_rows)
      : radii_(radii), by_distance_(by_distance), own_rows_(own_rows), found_(radii.size()) {}

  double open(Index query) override { return radii_[query]; }
  double offer(Index query, Index row, double distance) override;
  void close(Index query) override;

  // Where each query's neighbours start when all are laid end to end, and then their number.
  std::vector<Index> starts() const;
  void move_to(std::span<const Index> starts, double* distances, Index* indices);

 private:
  std::span<const double> radii_;
  bool by_distance_;
  Index own_rows_;
  std::vector<std::vector<Neighbor>> found_;
};

}  // namespace fastml::neighbors
