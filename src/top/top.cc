#include "top/top.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/event_fd.h"
#include "base/process.h"
#include "top/top_view.h"

namespace davit {
namespace {

Look terminal_look() {
  auto locale = environment("LC_ALL");
  for (const auto* name : {"LC_CTYPE", "LANG"}) locale = locale.empty() ? environment(name) : locale;
  return {::isatty(STDOUT_FILENO) && environment("NO_COLOR").empty() && environment("TERM") != "dumb",
          has_substring(lower(locale), "utf")};
}

/// Columns and rows.
std::pair<int, int> terminal_size() {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0)
    return {size.ws_col, size.ws_row};
  return {std::clamp(parse_number(environment("COLUMNS")).value_or(::isatty(STDOUT_FILENO) ? 80 : 132), 40, 1000), 24};
}

Table table_of(const TopView& view) { return view.document.contains("nodes") ? cluster_table(view) : node_table(view); }

/// While it lives, keys come one at a time and the alternate screen is shown, with no cursor and no wrapping.
class WholeScreen {
 public:
  WholeScreen() {
    ::tcgetattr(STDIN_FILENO, &saved_);
    auto raw = saved_;
    raw.c_lflag &= ~(ICANON | ECHO | ISIG);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    print("\033[?1049h\033[?25l\033[?7l");
  }
  WholeScreen(const WholeScreen&) = delete;
  WholeScreen& operator=(const WholeScreen&) = delete;
  ~WholeScreen() {
    std::fputs("\033[0m\033[?7h\033[?25h\033[?1049l", stdout);
    std::fflush(stdout);
    ::tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
  }

 private:
  termios saved_{};
};

class TopSession {
 public:
  explicit TopSession(Json first) {
    view_.is_live = true;
    view_.update(std::move(first));
  }

  /// From the fetching thread. A failure leaves the last document on show.
  void take(Json document, std::string problem) {
    const std::lock_guard lock(mutex_);
    if (problem.empty()) view_.update(std::move(document));
    problem_ = std::move(problem);
  }

  void press(std::string_view keys) {
    const std::lock_guard lock(mutex_);
    for (; !keys.empty(); keys.remove_prefix(1)) {
      const bool is_sequence = keys.size() > 2 && keys[0] == '\033';
      if (is_sequence) keys.remove_prefix(2);
      const char key = keys[0];
      const int step = key == (is_sequence ? 'B' : 'j') ? 1 : key == (is_sequence ? 'A' : 'k') ? -1 : 0;
      const int turn = key == (is_sequence ? '6' : ' ') ? 1 : key == (is_sequence ? '5' : 'b') ? -1 : 0;
      view_.selected = std::clamp<int>(view_.selected + step, 0, std::max<size_t>(view_.items().size(), 1) - 1);
      follows_selection_ |= step != 0;
      scroll_ += turn * page_;
      view_.shows_processes ^= key == 'p';
      shows_charts_ ^= key == 'c';
    }
  }

  std::string frame() {
    const std::lock_guard lock(mutex_);
    const auto [columns, rows] = terminal_size();
    view_.columns = columns;
    auto table = table_of(view_);
    Lines body;
    int first = 0, last = 0;  // of the selected block
    for (int index = 0; std::cmp_less(index, table.blocks.size()); ++index) {
      if (index == view_.selected) first = static_cast<int>(body.size());
      body.insert(body.end(), table.blocks[index].begin(), table.blocks[index].end());
      if (index == view_.selected) last = static_cast<int>(body.size());
    }
    const int length = static_cast<int>(body.size());
    Lines lines = {table.title};
    if (!problem_.empty()) add_wrapped(lines, "Out of date: " + problem_, 1, columns, Ink::kRed);
    if (shows_charts_) {
      const auto charts = draw_charts(view_, std::clamp(rows - 3 - length, rows / 4, std::max(rows / 2, rows / 4)));
      lines.insert(lines.end(), charts.begin(), charts.end());
    }
    lines.push_back(table.heading.fill_to(columns, Ink::kHeading));
    page_ = std::max(1, rows - 1 - static_cast<int>(lines.size()));
    if (std::exchange(follows_selection_, false)) scroll_ = std::min(std::max(scroll_, last - page_), first);
    scroll_ = std::clamp(scroll_, 0, std::max(0, length - page_));
    lines.insert(lines.end(), body.begin() + scroll_, body.begin() + std::min(length, scroll_ + page_));
    lines.resize(rows - 1);
    lines.push_back(footer(length - scroll_ - page_));

    std::string text;
    const auto look = terminal_look();
    for (int row = 0; row < rows; ++row) {
      // Erasing after a full line would take its last cell.
      text += concat("\033[", row + 1, "H", lines[row].width() < columns ? "" : "\033[K",
                     lines[row].render(columns, look), lines[row].width() < columns ? "\033[K" : "");
    }
    return text;
  }

 private:
  Line footer(int hidden) const {
    Line line;
    for (const auto& [key, meaning] :
         {std::pair{"j k", "select"}, {"space b", "page"}, {"p", "processes"}, {"c", "charts"}, {"q", "quit"}}) {
      if (*key != 'p' || !view_.document.contains("nodes"))
        line.add(concat(" ", key), Ink::kBold).add(concat(" ", meaning, " "), Ink::kFaint);
    }
    return hidden > 0 ? line.right(concat(hidden, " more"), view_.columns - 1 - line.width(), Ink::kYellow) : line;
  }

  std::mutex mutex_;
  TopView view_;
  std::string problem_;
  bool shows_charts_ = true;
  bool follows_selection_ = false;
  int scroll_ = 0, page_ = 1;
};

/// Returns whether the user has left, and not only asked for the shell.
bool attend(TopSession& session, const EventFd& news, const EventFd& leave) {
  const WholeScreen screen;
  while (!leave.is_set()) {
    news.clear();
    print(session.frame());
    pollfd waits[] = {{STDIN_FILENO, POLLIN, 0}, {news.fd(), POLLIN, 0}, {leave.fd(), POLLIN, 0}};
    if (::poll(waits, std::size(waits), -1) <= 0 || !waits[0].revents) continue;
    char bytes[256];
    const std::string_view keys(bytes, std::max<ssize_t>(::read(STDIN_FILENO, bytes, sizeof bytes), 0));
    if (keys.empty() || keys.find_first_of("q\003\004") != keys.npos) break;
    if (has_substring(keys, "\032")) return false;
    session.press(keys);
  }
  return true;
}

}  // namespace

bool has_screen() { return ::isatty(STDIN_FILENO) && ::isatty(STDOUT_FILENO) && environment("TERM") != "dumb"; }

void print_top(Json document) {
  TopView view;
  view.columns = terminal_size().first;
  view.update(std::move(document));
  const auto table = table_of(view);
  const auto look = terminal_look();
  auto text = concat(table.title.render(view.columns, look), "\n", table.heading.render(view.columns, look), "\n");
  for (const auto& block : table.blocks) {
    for (const auto& line : block) text += line.render(view.columns, look) + "\n";
  }
  print(text);
}

void run_top(Json first, const std::function<Json()>& fetch, std::chrono::milliseconds interval) {
  static const EventFd kNews, kLeave;
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGQUIT}) std::signal(number, [](int) { kLeave.notify(); });
  std::signal(SIGWINCH, [](int) { kNews.notify(); });
  TopSession session(std::move(first));
  std::thread([&] {
    for (; !kLeave.wait(interval); kNews.notify()) {
      try {
        session.take(fetch(), {});
      } catch (const std::exception& error) {
        session.take({}, one_line(error));
      }
    }
  }).detach();
  try {
    while (!attend(session, kNews, kLeave)) std::raise(SIGTSTP);
  } catch (const std::exception& error) {
    std::_Exit(report("davit", error));
  }
  std::_Exit(0);
}

}  // namespace davit
