#include "base/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <exception>
#include <limits>
#include <mutex>

#include "base/crew.hpp"
#include "base/errors.hpp"
#include "base/nested.hpp"
#include "base/rehearsal.hpp"
#include "base/team_size.hpp"

namespace fastml {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = std::chrono::milliseconds(50);
// Going to sleep and being woken costs about this long, so shorter waits spin.
constexpr auto kSpinTime = std::chrono::microseconds(100);
// Some tens of microseconds of work, which repays waking a thread.
constexpr double kOperationsPerThread = 1e5;

struct ThreadState {
  Job* job = nullptr;
  bool owns_job = false;
  bool in_loop = false;
  int limit = 0;
  // The crew that this thread leads, except while it runs one of the crew's items.
  Crew* crew = nullptr;
};

thread_local ThreadState this_thread;
thread_local Rehearsal* rehearsal = nullptr;

// Marks this thread as inside a loop while it lives, with this crew to help it or none.
class InLoop {
 public:
  explicit InLoop(Crew* crew) : saved_(this_thread) {
    this_thread = {.job = saved_.job, .owns_job = saved_.owns_job, .in_loop = true, .crew = crew};
  }
  ~InLoop() { this_thread = saved_; }

 private:
  ThreadState saved_;
};

std::atomic<int> core_count{std::numeric_limits<int>::max()};

// libgomp's pool does not survive a fork: a child that opens a parallel region waits for ever.
std::atomic<bool> forked{false};
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

// One parallel loop. Each worker starts on a contiguous share of the items, which keeps its data
// in its own cache from loop to loop, and then helps with the shares of the others.
class Team {
 public:
  Team(Index items, int threads, detail::ItemFunction function, const void* body)
      : function_(function), body_(body), job_(this_thread.job), shares_(threads) {
    for (int worker = 0; worker < threads; ++worker) {
      shares_[worker].next = items * worker / threads;
      shares_[worker].end = items * (worker + 1) / threads;
    }
  }

  void run(TeamSize& size) {
#pragma omp parallel num_threads(static_cast<int>(shares_.size()))
    {
      const int worker = omp_get_thread_num();
      if (worker == 0) size.started();
      const ThreadState saved = this_thread;
      this_thread = {.job = job_, .owns_job = worker == 0 && saved.owns_job, .in_loop = true};
      work(worker);
      if (worker == 0) {
        poll_until_finished(omp_get_num_threads() - 1);
      } else {
        report_finished();
      }
      this_thread = saved;
    }
    if (failure_) std::rethrow_exception(failure_);
    if (job_ && job_->cancelled()) throw Cancelled{};
  }

 private:
  struct alignas(kCacheLine) Share {
    std::atomic<Index> next;
    Index end;
  };

  void work(int worker) noexcept {
    try {
      for (std::size_t step = 0; step < shares_.size(); ++step) {
        Share& share = shares_[(worker + step) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const Index item = share.next.fetch_add(1, std::memory_order_relaxed);
          if (item >= share.end) break;
          check_cancelled();
          function_(body_, item, worker);
        }
      }
    } catch (const Cancelled&) {
      // run() throws the cause once all workers have stopped.
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      if (job_) job_->cancel();
    }
  }

  void report_finished() {
    const std::lock_guard lock(mutex_);
    ++finished_;
    all_finished_.notify_one();
  }

  // Only the calling thread can see Ctrl-C, so it must not sit in OpenMP's barrier while another
  // worker is busy with a long item.
  void poll_until_finished(int others) {
    if (!this_thread.owns_job) return;
    const auto done = [&] { return finished_ == others; };
    for (const auto stop = Clock::now() + kSpinTime; Clock::now() < stop;) {
      if (done()) return;
    }
    while (true) {
      {
        std::unique_lock lock(mutex_);
        if (all_finished_.wait_for(lock, kPollInterval, done)) return;
      }
      job_->poll();
    }
  }

  detail::ItemFunction function_;
  const void* body_;
  Job* job_;
  std::vector<Share> shares_;
  std::mutex mutex_;
  std::condition_variable all_finished_;
  std::atomic<int> finished_{0};
  std::exception_ptr failure_;
};

}  // namespace

Job::Job(bool (*interrupted)())
    : interrupted_(interrupted), outer_(this_thread.job), next_poll_(Clock::now() + kPollInterval) {
  if (rehearsal) rehearsal->lap(false);
  this_thread.job = this;
  this_thread.owns_job = true;
}

Job::~Job() {
  if (rehearsal) rehearsal->lap(true);
  this_thread.job = outer_;
  this_thread.owns_job = outer_ != nullptr;
}

void Job::poll() {
  if (cancelled() || Clock::now() < next_poll_) return;
  if (interrupted_()) cancel();
  next_poll_ = Clock::now() + kPollInterval;
}

void check_cancelled() {
  const ThreadState& state = this_thread;
  if (!state.job) return;
  if (state.owns_job) state.job->poll();
  if (state.job->cancelled()) throw Cancelled{};
}

void set_core_count(int cores) { core_count = std::max(cores, 1); }

int set_thread_limit(int limit) { return std::exchange(this_thread.limit, limit); }

int max_threads() {
  const ThreadState& state = this_thread;
  if (!state.crew && (state.in_loop || forked)) return 1;
  const int allowed = state.crew  ? state.crew->size()
                      : rehearsal ? rehearsal->threads()
                                  : std::min(omp_get_max_threads(), core_count.load());
  return state.limit > 0 ? std::min(allowed, state.limit) : allowed;
}

int threads_for(double operations) {
  return static_cast<int>(std::clamp<double>(operations / kOperationsPerThread, 1, max_threads()));
}

void detail::run_items(Index items, int threads, ItemFunction function, const void* body) {
  if (threads > 1 && items > 1 && max_threads() > 1) {
    threads = static_cast<int>(std::min<Index>({items, threads, max_threads()}));
    Crew* crew = this_thread.crew;
    if (rehearsal || (crew && items <= Crew::kMaxItems)) {
      const InLoop in_loop(nullptr);
      return rehearsal ? rehearsal->run(items, threads, function, body)
                       : crew->lead(items, threads, function, body);
    }
    TeamSize size(crew ? 1 : threads);
    if (size.threads() > 1) return Team(items, size.threads(), function, body).run(size);
  }
  for (Index item = 0; item < items; ++item) {
    check_cancelled();
    function(body, item, 0);
  }
}

void parallel_crews(Index items, int crew_count, int threads,
                    const std::function<void(Index, int)>& body) {
  threads = std::min({threads, max_threads(), Crew::kMaxSize});
  if (threads <= crew_count || this_thread.crew) return parallel_for(items, crew_count, body);
  std::deque<Crew> crews;
  for (int crew = 0; crew < crew_count; ++crew) {
    crews.emplace_back(static_cast<int>(ceil_div(threads - crew, crew_count)));
  }
  const auto lead = [&](Index item, int crew) {
    const InLoop in_loop(&crews[crew]);
    body(item, crew);
  };
  if (rehearsal) return parallel_for(items, crew_count, lead);

  // A helper keeps its item of this loop until it is dismissed, so one is left for each leader.
  std::atomic<Index> next{0};
  parallel_for(threads, threads, [&](Index, int worker) {
    Crew& own = crews[worker % crew_count];
    if (worker >= crew_count) return own.help(worker / crew_count);
    struct Dismissal {
      Crew& own;
      std::deque<Crew>& crews;
      ~Dismissal() {
        // A leader that has not come by now may never come.
        own.has_leader = false;
        for (Crew& crew : crews) {
          if (!crew.has_leader) crew.dismiss();
        }
      }
    } dismissal{own, crews};
    own.has_leader = true;
    for (Index item = next++; item < items; item = next++) {
      check_cancelled();
      lead(item, worker);
    }
  });
}

void parallel_nested(Index items, int threads, const std::function<void(Index, int)>& body) {
  if (items <= 1) return parallel_for(items, 1, body);
  parallel_crews(items, static_cast<int>(std::min<Index>(items, threads)), threads, body);
}

bool leads_crew() { return this_thread.crew != nullptr; }

void begin_rehearsal(int threads) {
  require(threads > 0 && !rehearsal, "A rehearsal needs threads, and cannot lie within another.");
  rehearsal = new Rehearsal(threads);
}

RehearsalTimes end_rehearsal() {
  const std::unique_ptr<Rehearsal> ended(std::exchange(rehearsal, nullptr));
  require(ended != nullptr, "No rehearsal has begun.");
  ended->lap(false);
  return ended->times();
}

}  // namespace fastml
