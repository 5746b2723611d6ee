#pragma once

#include "cli/command.h"

namespace tfkeep::cli::ckpt {

void define_ls(Command& group);
void define_show(Command& group);
void define_stats(Command& group);
void define_diff(Command& group);
void define_verify(Command& group);
void define_convert(Command& group);
void define_average(Command& group);
void define_apply(Command& group);
void define_history(Command& group);
void define_prune(Command& group);
void define_watch(Command& group);

}  // namespace tfkeep::cli::ckpt
