// Clocks the generated system. Each message on standard input is fed to it as bytes, and what it
// has sent by the time it is idle goes back as one message. A message starts with its length,
// and a reply before that with the cycles that it took. An empty message is a reset.
//
// With HAS_FAULTS the arguments are the fault to switch on and the most cycles to run in all, and
// the replies meet back-pressure.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "Vtrispike.h"
#include "verilated.h"

int main(int, char** arguments) {
  VerilatedContext context;
  // Memories without initial contents start at random, so that nothing can lean on zeros.
  context.randReset(2);
  context.randSeed(1);
  Vtrispike top{&context};
  std::vector<uint8_t> in, out;
#ifdef HAS_FAULTS
  top.fault = std::atoi(arguments[1]);
  long long cycles_left = std::atoll(arguments[2]);
  std::minstd_rand stalls;
#endif
  auto tick = [&] {
#ifdef HAS_FAULTS
    if (!cycles_left--) std::exit(1);
    top.tx_ready = stalls() >> 16 & 1;
#endif
    top.clk = 0;
    top.eval();
    if (top.tx_valid && top.tx_ready) out.push_back(top.tx_payload);
    top.clk = 1;
    top.eval();
  };

  top.rx_valid = 0;
  top.tx_ready = 1;
  top.rst = 1;
  tick();
  top.rst = 0;
  uint32_t length;
  while (std::fread(&length, sizeof length, 1, stdin) == 1) {
    in.resize(length);
    if (std::fread(in.data(), 1, length, stdin) != length) break;
    out.clear();
    if (!length) {
      top.rst = 1;
      tick();
      top.rst = 0;
    }
    top.rx_valid = 1;
    for (uint8_t byte : in) {
      top.rx_payload = byte;
      tick();
    }
    top.rx_valid = 0;
    uint32_t cycles = 0;
    do tick(), cycles++;
    while (!top.idle);
    length = out.size();
    std::fwrite(&cycles, sizeof cycles, 1, stdout);
    std::fwrite(&length, sizeof length, 1, stdout);
    std::fwrite(out.data(), 1, length, stdout);
    std::fflush(stdout);
  }
  top.final();
}
