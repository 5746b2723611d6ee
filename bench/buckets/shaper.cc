// Usage: shaper PORT UPSTREAM_PORT DELAY_MS MB_PER_SECOND COUNTS
// Makes a plain HTTP server on loopback look far away: it delays each reply and paces each
// connection. The file COUNTS holds three 64-bit numbers: requests, bytes up and bytes down.

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
constexpr int pipe_size = 1 << 18;

struct Counts {
  std::atomic<std::uint64_t> requests, bytes_up, bytes_down;
};

struct Link {
  std::chrono::milliseconds delay;
  double bytes_per_second;
  Counts* counts;
};

sockaddr_in on_loopback(const char* port) {
  return {AF_INET, htons(std::strtol(port, nullptr, 10)), {htonl(INADDR_LOOPBACK)}, {}};
}

/// Moves bytes inside the kernel, so that the shaper takes little of the cores.
void pump(const Link& link, int from, int to, std::atomic<std::uint64_t>& count,
          const std::function<void()>& before_piece) {
  int ends[2] = {};
  if (pipe(ends) != 0) return;
  fcntl(ends[0], F_SETPIPE_SZ, pipe_size);
  Clock::time_point due = Clock::now();
  ssize_t left = 0;
  for (char first = 0; left == 0 && recv(from, &first, 1, MSG_PEEK) > 0;) {
    before_piece();
    left = splice(from, nullptr, ends[1], nullptr, pipe_size, 0);
    if (left <= 0) break;
    count += left;
    const std::chrono::duration<double> travel(static_cast<double>(left) / link.bytes_per_second);
    due = std::max(due, Clock::now() - std::chrono::milliseconds(2)) +
          std::chrono::duration_cast<Clock::duration>(travel);
    std::this_thread::sleep_until(due);
    for (ssize_t moved = 0;
         left > 0 && (moved = splice(ends[0], nullptr, to, nullptr, left, 0)) > 0;)
      left -= moved;
  }
  if (left > 0) shutdown(from, SHUT_RDWR);
  shutdown(to, SHUT_WR);
  for (const int end : ends) close(end);
}

void serve(const Link& link, int client, const sockaddr_in& upstream) {
  const int server = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  for (const int end : {client, server}) setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (connect(server, reinterpret_cast<const sockaddr*>(&upstream), sizeof upstream) == 0) {
    std::atomic<bool> awaits_reply{false};
    const std::jthread replies([&] {
      pump(link, server, client, link.counts->bytes_down, [&] {
        if (awaits_reply.exchange(false)) std::this_thread::sleep_for(link.delay);
      });
    });
    pump(link, client, server, link.counts->bytes_up, [&] {
      if (!awaits_reply.exchange(true)) ++link.counts->requests;
    });
  }
  for (const int end : {client, server}) close(end);
}

}  // namespace

int main(int count, char** words) {
  if (count != 6) return 2;
  std::signal(SIGPIPE, SIG_IGN);
  void* const counts =
      mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, open(words[5], O_RDWR), 0);
  const Link link{std::chrono::milliseconds(std::strtol(words[3], nullptr, 10)),
                  std::strtod(words[4], nullptr) * 1e6, static_cast<Counts*>(counts)};
  const sockaddr_in here = on_loopback(words[1]);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (counts == MAP_FAILED ||
      bind(listener, reinterpret_cast<const sockaddr*>(&here), sizeof here) != 0 ||
      listen(listener, 512) != 0)
    return 1;
  for (int client = 0; (client = accept(listener, nullptr, nullptr)) >= 0;)
    std::thread(serve, link, client, on_loopback(words[2])).detach();
}
