// The Arty's top module between its crystal and a serial port. It prints each byte of the reply.
`timescale 1ns / 1ps

module MMCME2_BASE #(
    parameter real CLKIN1_PERIOD = 0, CLKFBOUT_MULT_F = 5, CLKOUT0_DIVIDE_F = 1,
    parameter integer DIVCLK_DIVIDE = 1
) (input CLKIN1, CLKFBIN, RST, PWRDWN, output CLKFBOUT, output reg CLKOUT0 = 0, LOCKED = 0);
  always #(CLKIN1_PERIOD * DIVCLK_DIVIDE / CLKFBOUT_MULT_F * CLKOUT0_DIVIDE_F / 2) CLKOUT0 = !CLKOUT0;
  initial #1000 LOCKED = 1;
endmodule

module bench;
  parameter BYTES = 1, BIT_NS = 1;
  reg [7:0] request[0:BYTES-1], reply;
  reg rx = 1;
  wire tx;
  integer sent, place, heard;
  trispike top (.clk100_0__io(1'b0), .uart_0__rx__io(rx), .uart_0__tx__io(tx));

  initial begin
    $readmemh("request.hex", request);
    #25000;
    for (sent = 0; sent < BYTES; sent = sent + 1)
      for (place = 0; place < 10; place = place + 1) begin
        rx = {1'b1, request[sent], 1'b0} >> place;
        #BIT_NS;
      end
    #(BIT_NS * 400) $finish;
  end

  always @(negedge tx)
    if ($time > 25000) begin
      #(BIT_NS / 2);
      for (heard = 0; heard < 8; heard = heard + 1) #BIT_NS reply[heard] = tx;
      $display("byte %h", reply);
    end
endmodule
