// The signals that cocotb may touch, around the generated system.
module bench;
  reg clk /*verilator public_flat_rw*/, rst /*verilator public_flat_rw*/;
  reg record /*verilator public_flat_rw*/ = 0;
  reg [8:0] rx /*verilator public_flat_rw*/ = 0;
  wire idle /*verilator public_flat_rd*/;
  wire tx_valid /*verilator public_flat_rd*/;
  wire [7:0] tx_payload /*verilator public_flat_rd*/;
  wire probe_valid /*verilator public_flat_rd*/;
  wire [1:0] probe_signal /*verilator public_flat_rd*/;
  wire [23:0] probe_step /*verilator public_flat_rd*/;
  wire [15:0] probe_row /*verilator public_flat_rd*/;
  wire [15:0] probe_column /*verilator public_flat_rd*/;
  wire [47:0] probe_value /*verilator public_flat_rd*/;

  trispike system (
      .clk(clk), .rst(rst), .idle(idle),
      .rx_valid(rx[8]), .rx_payload(rx[7:0]), .rx_ready(),
      .tx_valid(tx_valid), .tx_payload(tx_payload), .tx_ready(1'b1),
      .probe_valid(probe_valid), .probe_signal(probe_signal), .probe_step(probe_step),
      .probe_row(probe_row), .probe_column(probe_column), .probe_value(probe_value)
  );

  initial $c("Verilated::traceEverOn(true);");
  // Loading a network would fill the file with nothing of interest.
  always @(posedge record) begin
    $dumpfile("waveform.vcd");
    $dumpvars;
  end
endmodule
