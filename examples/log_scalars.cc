#include <tfkeep/summary_writer.h>

int main() {
  tfkeep::SummaryWriter writer("runs/first");  // View with: tensorboard --logdir runs
  for (int step = 0; step < 100; ++step) {
    writer.add_scalar("train/loss", 1.0 / (step + 1), step);
  }
  writer.close();  // The destructor flushes too, but only close() can report a full disk.
}
