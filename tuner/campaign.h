// A job's tasks on one kind of CPU: decides what to measure next, so that the budget goes where the models gain most.
// It neither measures nor writes, so one process and a farm drive it alike. Used by one thread at a time.
#pragma once

#include <deque>

#include "tuner/workbench.h"

namespace hone {

struct CampaignOptions {
  Strategy strategy = Strategy::kModel;
  uint64_t seed = 0;
  std::map<std::string, double> peaks;  // For each target of the tasks.
  // Whether findings reach the log before the next call, and other processes may write there too.
  bool shares_log = false;
};

struct Allowance {
  absl::Duration budget = absl::InfiniteDuration();  // Final retiming included.
  absl::Duration spent;
  // Candidates in all; defaults and retimings do not count. With a number here, the search goes on even where nothing
  // more seems to be gained.
  std::optional<int64_t> trials;
  int64_t workers = 1;
};

class Campaign {
 public:
  using Ticket = int64_t;

  // `bench` must outlive the campaign.
  static absl::StatusOr<std::unique_ptr<Campaign>> Open(Workbench& bench, const std::vector<TuningTask>& tasks,
                                                        CampaignOptions options);
  Campaign(const Campaign&) = delete;
  Campaign& operator=(const Campaign&) = delete;
  // Abandons what is still out, so that other campaigns can take it up.
  ~Campaign();

  // Up to `count` more requests. None means that it is done, or waits for results.
  absl::StatusOr<std::vector<std::pair<Ticket, v1::TrialRequest>>> Next(size_t count, const Allowance& allowance);
  // REQUIRES: the ticket is out, and `result` has a measurement for each schedule.
  Findings Finish(Ticket ticket, const v1::TrialResult& result, absl::Duration took);

  bool done() const;
  bool wants_model() const { return options_.strategy == Strategy::kModel && report_.ending == TuningReport::kRunning; }
  absl::Duration SearchTimeLeft(const Allowance& allowance) const;
  // Finished or out.
  int64_t candidates() const { return report_.trials + candidates_out_; }
  // Its tasks are in the order given.
  const TuningReport& Report();

 private:
  struct Entry {
    std::shared_ptr<TaskTuner> tuner;
    TaskReport* report;
    bool exhausted = false;
    bool finalized = false;
  };
  using Started = std::pair<Entry*, Experiment>;

  Campaign(Workbench& bench, CampaignOptions options);
  double Promise(const Entry& entry, const Allowance& allowance) const;
  absl::Status Propose(Entry& entry, size_t count, const Allowance& allowance);
  absl::StatusOr<std::optional<Started>> StartCandidate(size_t wanted, const Allowance& allowance);
  absl::Status StartRetimings(bool final, size_t count, std::vector<Started>& started);
  bool may_wait_for_quiet() const;

  Workbench& bench_;
  CampaignOptions options_;
  std::mt19937_64 random_;
  TuningReport report_;
  std::vector<Entry> entries_;  // The largest first, in case time runs out.
  std::deque<std::pair<Entry*, Proposal>> proposals_;
  std::map<Ticket, Started> out_;
  Ticket next_ticket_ = 0;
  int64_t candidates_out_ = 0;
  absl::Duration time_left_;
  absl::Duration spent_on_disturbed_finals_;
};

}  // namespace hone
