#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "base/buffer.hpp"

namespace fastml::svm {

// Leading parts of kernel rows, in a bounded arena. When it is full it admits nothing more: the
// solver visits its rows in cycles, in which evicting the oldest would miss every time.
class RowCache {
 public:
  // A held row is made of these: one an entry if entries are multiples of a step, and else two.
  using Word = std::int32_t;

  // `step` is that of pairwise::Link.
  RowCache(Index rows, double bytes, double step);

  // The row, if at least `length` of its entries are held.
  Word* find(Index row, Index length) const {
    return std::ssize(held_[row]) >= length * words_ ? held_[row].data() : nullptr;
  }
  // Room for a row that is not held, or null. The caller writes it.
  Word* admit(Index row, Index entries);
  void write(Word* row, Range places, const double* entries) const;
  // The entries at these places, which may be put in `scratch`.
  const double* read(const Word* row, Range places, double* scratch) const;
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

  double step_;
  Index words_;  // of an entry
  Index capacity_;
  Buffer<Word> arena_;
  Index used_ = 0;
  bool overflowed_ = false;
  std::vector<std::span<Word>> held_;
  std::vector<std::span<Word>> released_;
  Index round_ = 0;
  std::deque<Use> recent_uses_;
  std::vector<Index> last_round_;
  std::vector<double> spent_;
};

}  // namespace fastml::svm
