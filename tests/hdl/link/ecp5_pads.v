// The ECP5's cells that LiteEth's RGMII uses, as far as a simulation needs them.
`timescale 1ns / 1ps

module DELAYG #(parameter DEL_MODE = "", parameter DEL_VALUE = 0) (input A, output reg Z);
  always @(A) Z <= #(0.025 * DEL_VALUE) A;
  initial #0.001 Z <= A;
endmodule

// Q0 is what came with a rising edge, and Q1 what came with the falling one after it.
module IDDRX1F (input SCLK, input D, output reg Q0 = 0, output reg Q1 = 0);
  reg rising = 0, falling = 0;
  always @(posedge SCLK) {rising, Q0, Q1} <= {D, rising, falling};
  always @(negedge SCLK) falling <= D;
endmodule

module ODDRX1F (input SCLK, input D0, input D1, output reg Q = 0);
  reg second = 0;
  always @(posedge SCLK) {Q, second} <= {D0, D1};
  always @(negedge SCLK) Q <= second;
endmodule

module FD1S3BX (input D, input PD, input CK, output reg Q = 1);
  always @(posedge CK or posedge PD) Q <= PD | D;
endmodule
