// Streams frames through the module `TOP, and prints every output beat. tests/verilog_bench.py
// writes the input files and judges what is printed. Ports are numbered, with the inputs first.
module bench;
    parameter INPUTS = 1, PORTS = 2, BITS = 8, VECTORS = 1, RUNS = 1, PATIENCE = 1, TAIL = 1;

    reg [BITS-1:0] vectors [0:INPUTS*VECTORS-1];
    reg [31:0] runs [0:RUNS*PORTS*5-1];
    reg aclk = 0, aresetn = 0, unfinished, cut, started;
    // The bench drives `willing`, an input's valid or an output's ready. `answer` is the other.
    reg [PORTS-1:0] willing = 0, moves, waiting;
    wire [PORTS-1:0] answer, last;
    reg [INPUTS*BITS-1:0] s_data = 0;
    wire [PORTS*BITS-1:0] m_data;
    reg [BITS:0] offered [0:PORTS-1];
    integer run, clock, quiet, p, seed = 1;
    // A port in a run: its beats, the chance in 256 that it is willing on a clock, the clock on
    // which it stops, for how long all must be still before it goes on, and its number of vectors.
    // A run with no beats to wait for is cut off.
    integer beats [0:PORTS-1], chance [0:PORTS-1], stop [0:PORTS-1], still [0:PORTS-1];
    integer length [0:PORTS-1], done [0:PORTS-1];

    `TOP dut (
        `include "pins.vh"
        .aclk(aclk), .aresetn(aresetn)
    );

    task fail(input [8*40-1:0] what);
        begin
            $display("fault %0d %0d %0s, after %0d input beats", run, clock, what, done[0]);
            $finish;
        end
    endtask

    function draw(input integer p);
        draw = ($random(seed) & 255) < chance[p] && (clock < stop[p] || !still[p]);
    endfunction

    task drive(input integer p);
        begin
            if (clock >= stop[p] && quiet >= still[p]) still[p] = 0;
            if (p >= INPUTS) willing[p] = draw(p);
            else if (!willing[p] || moves[p]) begin
                willing[p] = done[p] < beats[p] && draw(p);
                // An idle clock carries a wrong beat, which the design must ignore.
                s_data[p*BITS +: BITS] = vectors[p*VECTORS + done[p] % length[p]]
                    ^ {BITS{!willing[p]}};
            end
        end
    endtask

    task watch_output(input integer p, input [BITS:0] beat);
        begin
            if (waiting[p] && {answer[p], beat} !== {1'b1, offered[p]})
                fail("a waiting beat changed");
            waiting[p] = answer[p] && !willing[p];
            offered[p] = beat;
            if (moves[p]) $display("beat %0d %0d %0d %b %h", run, p, clock, beat[BITS], beat[BITS-1:0]);
            if (!cut && done[p] > beats[p]) fail("a beat follows the last frame");
        end
    endtask

    initial begin
        $readmemh("vectors.hex", vectors);
        $readmemh("runs.hex", runs);
        for (run = 0; run < RUNS; run = run + 1) begin
            for (p = 0; p < PORTS; p = p + 1) begin
                clock = 5 * (run * PORTS + p);
                {beats[p], chance[p], stop[p]} = {runs[clock], runs[clock+1], runs[clock+2]};
                {still[p], length[p], done[p]} = {runs[clock+3], runs[clock+4], 32'd0};
            end
            {clock, quiet, waiting, started, unfinished} = 1;
            cut = !beats[INPUTS];
            #1 {aclk, aresetn, willing} = 0;
            #1 aclk = 1;
            while (unfinished) begin
                #1 {aclk, aresetn} = 2'b01;
                for (p = 0; p < PORTS; p = p + 1) drive(p);
                #1 if (^answer === 1'bx) fail("a handshake is unknown");
                moves = willing & answer;
                quiet = moves ? 0 : quiet + 1;
                if (moves && !started) $display("start %0d %0d", run, clock);
                started = started || moves;
                unfinished = !cut && quiet < TAIL;
                for (p = 0; p < PORTS; p = p + 1) begin
                    done[p] = done[p] + moves[p];
                    if (p >= INPUTS) watch_output(p, {last[p], m_data[p*BITS +: BITS]});
                    unfinished = unfinished || done[p] < beats[p];
                end
                if (quiet > PATIENCE) fail("the design hangs");
                clock = clock + 1;
                aclk = 1;
            end
        end
        $finish;
    end
endmodule
