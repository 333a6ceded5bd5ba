#pragma once

#include <deque>
#include <span>
#include <vector>

#include "base/buffer.hpp"

namespace fastml::svm {

// Leading parts of kernel rows, in a bounded arena. When it is full it admits nothing more: the
// solver visits its rows in cycles, in which evicting the oldest would miss every time.
class RowCache {
 public:
  RowCache(Index rows, double bytes);

  // The row, if at least `length` of its entries are held.
  double* find(Index row, Index length) const {
    return std::ssize(held_[row]) >= length ? held_[row].data() : nullptr;
  }
  // Room for a row that is not held, or null. The caller fills it.
  double* admit(Index row, Index length);
  void release(Index row);

  // Most rows are used for a few rounds and never again, and fresh memory is slow to touch. So a
  // row makes way soon after its last use, until computing it has cost enough operations an entry.
  void note_use(Index row, double cost);
  void end_round();

  // Moves entry sources[j] of each row to place j. Later rows are no longer than `sources`.
  void reorder(std::span<const Index> sources);
  // Keeps only whole rows, since later rows are whole again.
  void drop_partial_rows();

 private:
  struct Use {
    Index row;
    Index round;
  };

  void clear();

  Index capacity_;
  Buffer<double> arena_;
  Index used_ = 0;
  bool overflowed_ = false;
  std::vector<std::span<double>> held_;
  std::vector<std::span<double>> released_;
  Index round_ = 0;
  std::deque<Use> recent_uses_;
  std::vector<Index> last_round_;
  std::vector<double> spent_;
};

}  // namespace fastml::svm
