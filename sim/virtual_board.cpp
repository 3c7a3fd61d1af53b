// Clocks the generated system. Each message on standard input is fed to it as bytes, and what it
// has sent by the time it is idle goes back as one message. A message starts with its length,
// and a reply before that with the cycles that it took.
#include <cstdint>
#include <cstdio>
#include <vector>

#include "Vtrispike.h"
#include "verilated.h"

int main() {
  VerilatedContext context;
  // Memories without initial contents start at random, so that nothing can lean on zeros.
  context.randReset(2);
  context.randSeed(1);
  Vtrispike top{&context};
  std::vector<uint8_t> in, out;
  auto tick = [&] {
    top.clk = 0;
    top.eval();
    if (top.tx_valid) out.push_back(top.tx_payload);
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
