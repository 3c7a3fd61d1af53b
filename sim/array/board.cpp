// Clocks the generated system in front of the chips' models. The cells are in Python, behind
// board.py. A message is a letter, two numbers, a length, and that many bytes.
//
// From board.py:  W  bytes from the host
//                 T  let some ticks pass, with this level at the trigger pin
//                 P  put these levels on the chips' pins
//                 R  the voltage that was asked for
// To board.py:    S  at this tick, the gate's code and the light; the gate switches as binary text
//                 R  at this tick, what voltage do this read code, these columns and rows give?
//                 V  the rule that was violated
//                 D  done at this tick, with these outputs; the bytes for the host
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "Vtrispike.h"
#include "front_end.h"
#include "verilated.h"

struct Message {
  int64_t kind, first, second;
  std::string bytes;
};

void send(char kind, int64_t first, int64_t second, const std::string& bytes) {
  const int64_t head[] = {kind, first, second, int64_t(bytes.size())};
  std::fwrite(head, sizeof head, 1, stdout);
  std::fwrite(bytes.data(), 1, bytes.size(), stdout);
}

Message receive() {
  std::fflush(stdout);
  int64_t head[4];
  if (std::fread(head, sizeof head, 1, stdin) != 1) std::exit(0);
  Message message{head[0], head[1], head[2], std::string(head[3], 0)};
  if (std::fread(message.bytes.data(), 1, head[3], stdin) != size_t(head[3])) std::exit(0);
  return message;
}

int main(int count, char** arguments) {
  Options options;
  for (int k = 1; k + 1 < count; k += 2) options[arguments[k]] = std::atof(arguments[k + 1]);
  const Nanoseconds cycle_ns = 1e9 / options["clock_hz"];
  const int64_t tick_cycles = options["tick_cycles"];
  const bool skips = options["skips"];

  VerilatedContext context;
  context.randReset(2);
  context.randSeed(1);
  Vtrispike top{&context};

  // For the cells, time stands still between operations.
  int64_t cycle = 0, began_at = 0, ticks_before = 0;
  bool running = false;
  auto tick_at = [&](int64_t at) {
    return ticks_before + (running ? (at - began_at) / tick_cycles : 0);
  };
  FrontEnd front_end(options);
  front_end.stimulate = [&](Hc595Chain::Bits gates, int code, bool light) {
    send('S', tick_at(cycle), 2 * code + light, gates.any() ? gates.to_string() : "0");
  };
  front_end.measure = [&](Nanoseconds at, unsigned rows, unsigned columns, int code) {
    send('R', tick_at(at / cycle_ns), code * 65536 + (columns << 8 | rows), "");
    double volts;
    std::memcpy(&volts, receive().bytes.data(), sizeof volts);
    return volts;
  };

  std::string sent;
  unsigned pins = ~0u;
  auto step = [&](bool may_skip) {
    top.skip = may_skip && top.skippable_cycles;
    cycle += 1 + (top.skip ? top.skippable_cycles : 0);
    top.clk = 0;
    top.eval();
    if (top.tx_valid && !top.rst) sent.push_back(top.tx_payload);
    top.clk = 1;
    top.eval();
    if (bool(top.running) != running) {
      ticks_before = tick_at(cycle + tick_cycles - 1);
      running = top.running;
      began_at = cycle;
    }
    const unsigned seen =
        top.pins_dac_sclk << DAC_SCLK | top.pins_dac_sync_n << DAC_SYNC_N |
        top.pins_gate_din << GATE_DIN | top.pins_read_din << READ_DIN |
        top.pins_shift_clock << SHIFT_CLOCK | top.pins_shift_data << SHIFT_DATA |
        top.pins_shift_latch << SHIFT_LATCH | top.pins_enable_n << ENABLE_N |
        top.pins_light << LIGHT | top.pins_scl_pull << SCL_PULL | top.pins_sda_pull << SDA_PULL;
    if (seen == pins) return;
    pins = seen;
    front_end.update(cycle * cycle_ns, pins);
    top.pins_scl = front_end.scl;
    top.pins_sda = front_end.sda;
    top.pins_shift_return = front_end.chain.last_bit();
  };

  top.rx_valid = top.trigger = 0;
  top.tx_ready = top.rst = 1;
  step(false);
  top.rst = 0;
  for (;;) {
    const Message message = receive();
    if (message.kind == 'W') {  // bytes from the host
      top.rx_valid = 1;
      for (char byte : message.bytes) {
        top.rx_payload = uint8_t(byte);
        step(false);
      }
      top.rx_valid = 0;
      do step(false);
      while (!top.idle);
    } else if (message.kind == 'T') {  // some ticks pass, or fewer if the operation ends
      const int64_t start = cycle, end = cycle + message.first * tick_cycles;
      top.trigger = message.second;
      while (cycle < end && (running || cycle < start + 2 * tick_cycles)) step(skips);
      for (int k = 0; k < 4; ++k) step(false);
    } else {  // 'P': levels straight to the chips, to test their models
      front_end.update(message.first / 1e3, message.second);
    }
    if (!front_end.rules.broken.empty()) send('V', cycle * cycle_ns, 0, front_end.rules.broken);
    send('D', tick_at(cycle), pins | top.leds << 16 | top.failed << 24 | running << 25, sent);
    sent.clear();
  }
}
