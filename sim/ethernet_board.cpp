// Clocks the system that takes datagrams, at the end of a gigabit wire. Times are the board's, in
// seconds. Standard input brings commands, each a Command and then `bytes` of a datagram:
//   SEND     the datagram starts to arrive at `time_s`, or once the wire is free
//   RECEIVE  runs until a datagram has left or the board is idle, and gives that datagram or none
//   WAIT     runs until `time_s`
// Only RECEIVE is answered: by an Answer, and then the datagram.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <vector>

#include "Vtrispike.h"
#include "verilated.h"

enum Kind : uint32_t { SEND, RECEIVE, WAIT };
constexpr int PEER_WORDS = 3;
constexpr double WORD_S = 32e-9;
// Before the payload: the preamble and the Ethernet, IP and UDP headers. After it: the checksum,
// and the gap to the next frame. A frame is at least 64 bytes.
constexpr double HEAD_S = 50 * 8e-9, TAIL_S = 16 * 8e-9, SHORTEST_PAYLOAD_S = 18 * 8e-9;

struct Command {
  double time_s;
  uint32_t kind, bytes, peer[PEER_WORDS], unused;
};

struct Answer {
  double time_s;
  uint64_t cycles;
  uint32_t bytes, peer[PEER_WORDS];
};

struct Datagram {
  double time_s;  // of its first word as it arrives; of its end as it leaves
  uint32_t peer[PEER_WORDS];
  std::vector<uint32_t> words;
};

static double payload_s(size_t words) { return std::max(words * WORD_S, SHORTEST_PAYLOAD_S); }

class Board {
 public:
  Board(VerilatedContext* context, double clock_hz) : top(context), cycle_s(1 / clock_hz) {
    top.rst = 1;
    top.rx_valid = top.tx_ready = 0;
    top.clk = 0;
    top.eval();
    top.clk = 1;
    top.eval();
    top.rst = 0;
  }

  void send(Datagram datagram) {
    datagram.time_s = std::max({datagram.time_s, inward_free_s, now_s}) + HEAD_S;
    inward_free_s = datagram.time_s + payload_s(datagram.words.size()) + TAIL_S;
    arriving.push_back(std::move(datagram));
  }

  void wait(double until_s) {
    while (now_s < until_s) tick();
  }

  void receive() {
    while (left.empty() && !(is_idle() && arriving.empty())) {
      // An idle board gains nothing from the time until the next datagram.
      if (is_idle()) now_s = std::max(now_s, arriving.front().time_s);
      tick();
    }
    Datagram datagram{now_s};
    if (!left.empty()) {
      datagram = std::move(left.front());
      left.pop_front();
    }
    Answer answer{datagram.time_s, cycles, uint32_t(4 * datagram.words.size())};
    std::copy_n(datagram.peer, PEER_WORDS, answer.peer);
    std::fwrite(&answer, sizeof answer, 1, stdout);
    std::fwrite(datagram.words.data(), 1, answer.bytes, stdout);
    std::fflush(stdout);
  }

 private:
  // A datagram shows itself in `idle` two cycles after its last word.
  bool is_idle() const { return top.idle && !words_given && cycles > last_word_cycle + 2; }

  void tick() {
    top.rx_valid = !arriving.empty() && now_s >= arriving.front().time_s + words_given * WORD_S;
    if (top.rx_valid) {
      const Datagram& next = arriving.front();
      top.rx_word = next.words[words_given];
      top.rx_is_last = words_given + 1 == next.words.size();
      for (int at = 0; at < PEER_WORDS; at++) top.rx_peer[at] = next.peer[at];
    }
    top.tx_ready = now_s >= outward_free_s;
    top.clk = 0;
    top.eval();
    if (top.rx_valid && top.rx_ready) note_word_given();
    if (top.tx_valid && top.tx_ready) take_word();
    top.clk = 1;
    top.eval();
    now_s += cycle_s;
    cycles++;
  }

  void note_word_given() {
    last_word_cycle = cycles;
    words_given++;
    if (!top.rx_is_last) return;
    arriving.pop_front();
    words_given = 0;
  }

  void take_word() {
    if (leaving.words.empty()) {
      leaving.time_s = now_s + HEAD_S + payload_s(top.tx_length_words) + TAIL_S;
      outward_free_s = now_s + HEAD_S;
      for (int at = 0; at < PEER_WORDS; at++) leaving.peer[at] = top.tx_peer[at];
    }
    leaving.words.push_back(top.tx_word);
    outward_free_s += WORD_S;
    if (!top.tx_is_last) return;
    if (leaving.words.size() != top.tx_length_words) std::exit(1);
    outward_free_s = leaving.time_s = std::max(leaving.time_s, now_s + TAIL_S);
    left.push_back(std::move(leaving));
    leaving = {};
  }

  Vtrispike top;
  const double cycle_s;
  double now_s = 0, inward_free_s = 0, outward_free_s = 0;
  uint64_t cycles = 0, last_word_cycle = 0;
  size_t words_given = 0;
  std::deque<Datagram> arriving, left;
  Datagram leaving{};
};

int main(int, char** arguments) {
  VerilatedContext context;
  // Memories without initial contents start at random, so that nothing can lean on zeros.
  context.randReset(2);
  context.randSeed(1);
  Board board(&context, std::atof(arguments[1]));
  Command command;
  while (std::fread(&command, sizeof command, 1, stdin) == 1) {
    if (command.kind == WAIT) board.wait(command.time_s);
    if (command.kind == RECEIVE) board.receive();
    if (command.kind != SEND) continue;
    // As from LiteEth, even an empty datagram has a word, and a part of one is filled up.
    Datagram datagram{command.time_s};
    datagram.words.resize(std::max(1u, (command.bytes + 3) / 4));
    std::copy_n(command.peer, PEER_WORDS, datagram.peer);
    if (std::fread(datagram.words.data(), 1, command.bytes, stdin) != command.bytes) break;
    board.send(std::move(datagram));
  }
}
