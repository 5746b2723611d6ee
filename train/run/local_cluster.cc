#include <tfkeep/local_cluster.h>

#include <fmt/core.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <tfkeep/error.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <set>
#include <system_error>

#include "base/require.h"

namespace tfkeep {
namespace {

[[noreturn]] void fail(const std::string& action, int number) {
  throw Error(ErrorCode::Io,
              fmt::format("cannot {}: {}", action, std::generic_category().message(number)));
}

int free_port() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const general = reinterpret_cast<sockaddr*>(&address);
  const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) fail("find a free port", errno);
  const bool found = bind(probe, general, size) == 0 && getsockname(probe, general, &size) == 0;
  const int reason = errno;
  close(probe);
  if (!found) fail("find a free port", reason);
  return ntohs(address.sin_port);
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t start(std::vector<std::string> command, const std::string& tf_config) {
  constexpr std::string_view variable = "TF_CONFIG=";
  std::vector<std::string> environment{std::string(variable) + tf_config};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with(variable)) environment.emplace_back(*entry);
  }
  pid_t process = 0;
  const int fault = posix_spawnp(&process, command[0].c_str(), nullptr, nullptr,
                                 pointers_to(command).data(), pointers_to(environment).data());
  if (fault != 0) fail("start " + command[0], fault);
  return process;
}

}  // namespace

LocalCluster::LocalCluster(const std::vector<std::string>& command, std::size_t num_workers,
                           std::size_t num_ps) {
  if (command.empty() || num_workers == 0)
    refuse("a local cluster needs a command and at least one worker");
  std::set<int> ports;
  while (ports.size() < num_workers + num_ps) ports.insert(free_port());
  auto port = ports.begin();
  for (const auto& [job, count] : {std::pair<const char*, std::size_t>("chief", 1),
                                   {"worker", num_workers - 1},
                                   {"ps", num_ps}}) {
    std::vector<std::string> addresses;
    while (addresses.size() < count) addresses.push_back(fmt::format("localhost:{}", *port++));
    if (count > 0) spec_.add_job(job, addresses);
  }
  try {
    for (const std::string& job : spec_.jobs()) {
      for (const std::int32_t index : spec_.task_indices(job)) {
        tasks_.push_back(
            {start(command, fmt::format(R"({{"cluster":{},"task":{{"type":"{}","index":{}}}}})",
                                        spec_.to_json(), job, index))});
      }
    }
  } catch (...) {
    kill_all();
    throw;
  }
}

LocalCluster::~LocalCluster() { kill_all(); }

void LocalCluster::kill_all() noexcept {
  for (const Task& task : tasks_) {
    if (task.status) continue;
    kill(task.process, SIGKILL);
    waitpid(task.process, nullptr, 0);
  }
}

void LocalCluster::send_signal(std::size_t task, int number) {
  if (task >= tasks_.size())
    throw Error(ErrorCode::NotFound, fmt::format("the cluster has no task {}", task));
  if (!tasks_[task].status && kill(tasks_[task].process, number) != 0) fail("signal a task", errno);
}

int LocalCluster::wait(std::size_t task) {
  send_signal(task, 0);  // Only checks that there is such a task.
  for (int status = 0; !tasks_[task].status;) {
    if (waitpid(tasks_[task].process, &status, 0) >= 0) {
      tasks_[task].status = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
    } else if (errno != EINTR) {
      fail("wait for a task", errno);
    }
  }
  return *tasks_[task].status;
}

std::vector<int> LocalCluster::wait_all() {
  std::vector<int> statuses;
  while (statuses.size() < tasks_.size()) statuses.push_back(wait(statuses.size()));
  return statuses;
}

}  // namespace tfkeep
