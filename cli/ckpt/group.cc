#include "cli/ckpt/verbs.h"
#include "cli/groups.h"

namespace tfkeep::cli {

void define_ckpt(Command& program) {
  Command& group = program.add("ckpt", "Inspect, verify and edit checkpoints");
  ckpt::define_ls(group);
  ckpt::define_show(group);
  ckpt::define_stats(group);
  ckpt::define_diff(group);
  ckpt::define_verify(group);
  ckpt::define_convert(group);
  ckpt::define_average(group);
  ckpt::define_apply(group);
  ckpt::define_history(group);
  ckpt::define_prune(group);
  ckpt::define_watch(group);
}

}  // namespace tfkeep::cli
