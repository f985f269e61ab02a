// The compiled driver: plays runs on a Verilated design as bench.py's `play` does, clock for clock.
//
// It reads runs.txt and vectors/ in the current folder and writes a line of records.jsonl for each
// run. It judges nothing; check.py does. TWNCC_PINS is PIN(name) for each pin of the design.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "Vtop.h"
#include "verilated.h"
#include "verilated_syms.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ports are copied as little-endian bytes");

namespace twncc {

using Count = std::uint64_t;
using Byte = std::uint8_t;

// The marks on a beat, as in design.py.
constexpr Count LAST = 1, FIRST = 2, SHORT = 4, ERROR = 4;

struct Run {
    Count frames, waits, cut, patience, tail, watch_from, watch_to;
    std::vector<Count> inputs, pieces;
    std::vector<std::vector<Count>> gaps, sinks;
};

template <typename Item>
std::istream& operator>>(std::istream& in, std::vector<Item>& list) {
    Count size = 0;
    in >> size;
    list.resize(size);
    for (Item& item : list) in >> item;
    return in;
}

std::istream& operator>>(std::istream& in, Run& run) {
    return in >> run.frames >> run.waits >> run.cut >> run.patience >> run.tail >>
           run.watch_from >> run.watch_to >> run.inputs >> run.pieces >> run.gaps >> run.sinks;
}

std::string quoted_hexadecimal(const void* data, std::size_t size) {
    std::string text;
    for (auto byte = static_cast<const Byte*>(data) + size; byte-- != data;) {
        text += "0123456789abcdef"[*byte >> 4];
        text += "0123456789abcdef"[*byte & 15];
    }
    return '"' + text.substr(std::min(text.find_first_not_of('0'), text.size() - 1)) + '"';
}

void append(std::string& list, const std::string& item) {
    list += (list.empty() ? "" : ",") + item;
}

const char* json(bool value) { return value ? "true" : "false"; }

// The bytes of one pin. A design may lack it.
struct Pin {
    std::string name;
    Byte* bytes = nullptr;
    std::size_t size = 0;

    bool is_high(bool absent = false) const { return bytes ? *bytes : absent; }
    void set(bool level) const {
        if (bytes) *bytes = level;
    }
    std::string quoted() const { return bytes ? quoted_hexadecimal(bytes, size) : "\"\""; }
};

struct Pins {
    Vtop top{""};
#define PIN(name) {#name, {#name, reinterpret_cast<Byte*>(&top.name), sizeof top.name}},
    std::map<std::string, Pin> named{TWNCC_PINS};
    Pin clock, reset;
#if VM_TRACE
    VerilatedVcdC waves;
    Count picoseconds = 0;

    Pins() {
        Verilated::traceEverOn(true);
        top.trace(&waves, 99);
        waves.open("waves.vcd");
    }
#endif

    // The one that the script names next.
    Pin read(std::istream& script) {
        std::string name;
        script >> name;
        return named[name];
    }

    void set_clock(bool level) {
        clock.set(level);
        top.eval();
#if VM_TRACE
        waves.dump(picoseconds);
        picoseconds += 5000;
#endif
    }
};

// The pins of one stream, in the order of SIGNALS in design.py.
struct Port {
    Pin valid, ready, data, last, first, keep, error;
    Count frame_beats = 0;

    Port(std::istream& script, Pins& pins) {
        for (Pin* pin : {&valid, &ready, &data, &last, &first, &keep, &error})
            *pin = pins.read(script);
        script >> frame_beats;
    }
};

// Offers an input its vectors, with the run's gaps between them.
struct Source : Port {
    Count bits = 0, packet_beats = 1, last_bytes = 0, beats = 0, sent = 0, gap = 0;
    bool offered = false;
    std::vector<Byte> vectors;
    std::vector<Count> gaps;
    // The number of each beat to send, and the marks to turn over on it.
    std::vector<std::pair<Count, Count>> damaged;

    Source(std::istream& script, Pins& pins) : Port(script, pins) {
        std::string file;
        script >> bits >> packet_beats >> last_bytes >> file;
        std::ifstream lines("vectors/" + file);
        for (std::string line; lines >> line;) {
            const std::size_t start = vectors.size();
            vectors.resize(start + data.size);
            for (std::size_t digit = 0; digit < line.size(); ++digit) {
                const char letter = line[line.size() - 1 - digit];
                const int value = letter <= '9' ? letter - '0' : letter - 'a' + 10;
                vectors[start + digit / 2] |= value << 4 * (digit % 2);
            }
        }
    }

    void start(const Run& run, std::size_t port) {
        gaps = run.gaps[port], beats = run.inputs[port], sent = 0, gap = gaps[0];
        damaged.clear();
        for (std::size_t piece = 0; piece < run.pieces.size(); piece += 3)
            for (Count beat = 0; beat < run.pieces[piece + 1]; ++beat)
                damaged.emplace_back(run.pieces[piece] + beat, run.pieces[piece + 2]);
    }

    void offer() {
        const auto next = sent < damaged.size() ? damaged[sent] : std::pair<Count, Count>{sent, 0};
        drive(gap == 0 && sent < beats, next.first, next.second);
    }

    // Idle clocks carry wrong data and marks.
    void drive(bool is_valid, Count beat = 0, Count turned = 0) {
        valid.set(offered = is_valid);
        std::memcpy(data.bytes, &vectors[beat * data.size % vectors.size()], data.size);
        if (!offered)
            for (Count bit = 0; bit < bits; bit += 8)
                data.bytes[bit / 8] ^= (1 << std::min<Count>(bits - bit, 8)) - 1;
        const bool ends = (beat + 1) % packet_beats == 0;
        const Count marks = (LAST * ends + FIRST * (beat % frame_beats == 0)) ^
                            (offered ? turned : LAST | FIRST | SHORT);
        last.set(marks & LAST);
        first.set(marks & FIRST);
        if (!keep.bytes) return;
        std::memset(keep.bytes, 0, keep.size);
        const Count kept = (ends ? last_bytes : bits / 8) - ((marks & SHORT) != 0);
        for (Count bit = 0; bit < kept; ++bit) keep.bytes[bit / 8] |= 1 << bit % 8;
    }

    // Whether the next clock has the first digit of a word.
    bool word_follows() const {
        if (!offered) return gap == 1;
        return (sent + 1) % frame_beats == 0 && gaps[(sent + 1) % gaps.size()] == 0;
    }

    bool moved() {
        gap -= gap != 0;
        if (!offered || !ready.is_high(true)) return false;
        gap = gaps[++sent % gaps.size()];
        return true;
    }
};

// Takes an output's beats when the run says so, and records them.
struct Sink : Port {
    using Port::Port;
    std::vector<Count> levels;
    Count phase = 0, phase_clocks = 0;
    std::int64_t left = 0;
    bool waits = false, takes = false;
    std::string waiting, samples;

    void start(const Run& run, std::size_t port) {
        levels = run.sinks[port], waits = run.waits, left = run.frames * frame_beats;
        phase = phase_clocks = 0;
        waiting = samples = "";
    }

    void offer() {
        while (phase_clocks == levels[phase % levels.size()]) ++phase, phase_clocks = 0;
        ++phase_clocks;
        ready.set(takes = !ready.bytes || (waits ? !waiting.empty() : phase % 2 == 0));
    }

    // `left` falls below zero if anything follows the last frame.
    bool moved(Count clock) {
        const bool offered = valid.is_high();
        if (!offered && !error.is_high() && waiting.empty()) return false;
        const Count marks =
            ERROR * error.is_high() + offered * (LAST * last.is_high() + FIRST * first.is_high());
        const std::string beat = std::to_string(marks) + "," + keep.quoted() + "," + data.quoted();
        if (takes || !offered || beat != waiting)
            append(samples, "[" + std::to_string(clock) + "," + json(offered) + "," + json(takes) +
                                "," + beat + "]");
        waiting = offered && !takes ? beat : "";
        left -= (offered && takes) || left == 0;
        return offered && takes;
    }
};

// Records the beats that leave one layer in the watched frames.
struct Probe {
    std::string prefix;
    Count beats_per_frame = 0, count = 0;
    const VerilatedVar *valid, *ready, *data;
    std::string beats;

    void connect(const std::string& top) {
        const VerilatedScope* scope = Verilated::threadContextp()->scopeFind(top.c_str());
        auto find = [&](const std::string& name) {
            const VerilatedVar* wire = scope ? scope->varFind(name.c_str()) : nullptr;
            if (wire) return wire;
            std::cerr << "error: the top module has no wire " << name << '\n';
            std::exit(1);
        };
        valid = find(prefix + "_valid");
        ready = find(prefix + "_ready");
        data = find(prefix + "_data");
        count = 0;
        beats.clear();
    }

    void sample(const Run& run) {
        if (!*static_cast<CData*>(valid->datap()) || !*static_cast<CData*>(ready->datap())) return;
        const Count frame = count++ / beats_per_frame;
        if (frame >= run.watch_from && frame < run.watch_to)
            append(beats, quoted_hexadecimal(data->datap(), data->entSize()));
    }
};

class Player {
public:
    explicit Player(std::istream& script) {
        Count count = 0;
        script >> top_ >> kind_;
        pins_.clock = pins_.read(script);
        pins_.reset = pins_.read(script);
        for (script >> count; count--;) sources_.emplace_back(script, pins_);
        for (script >> count; count--;) sinks_.emplace_back(script, pins_);
        script >> count;
        probes_.resize(count);
        for (Probe& probe : probes_) script >> probe.prefix >> probe.beats_per_frame;
    }

    // Returns the record, as JSON.
    std::string play(const Run& run) {
        const bool axi = kind_ == "network", serial = kind_ == "serial";
        pins_.reset.set(!axi);
        for (Source& source : sources_) source.drive(false);
        for (Sink& sink : sinks_) sink.ready.set(false);
        pins_.set_clock(false);
        for (Sink& sink : sinks_)
            if (axi && sink.valid.is_high())
                return "{\"fault\":\"" + sink.valid.name + " is high during reset\"}";
        pins_.set_clock(true);
        const bool watching = run.watch_to != 0;
        if (watching)
            for (Probe& probe : probes_) probe.connect(top_);

        for (std::size_t port = 0; port < sources_.size(); ++port) sources_[port].start(run, port);
        for (std::size_t port = 0; port < sinks_.size(); ++port) sinks_[port].start(run, port);
        Count sent = 0, quiet = 0, clocks = 0, first_input = 0;
        std::string fault;
        while (true) {
            for (Source& source : sources_) source.offer();
            for (Sink& sink : sinks_) sink.offer();
            pins_.reset.set((serial && sources_[0].word_follows()) != axi);
            pins_.set_clock(false);

            ++quiet;
            bool done = true, extra = false;
            for (Source& source : sources_) {
                if (source.moved()) {
                    if (sent == 0) first_input = clocks;
                    if (++sent % 1024 == 0) progress_ << '.' << std::flush;
                    quiet = 0;
                }
                done &= source.sent == source.beats;
            }
            for (Sink& sink : sinks_) {
                if (sink.moved(clocks)) quiet = 0;
                done &= sink.left == 0;
                extra |= sink.left < 0;
            }
            if (extra) break;
            if (watching)
                for (Probe& probe : probes_) probe.sample(run);
            pins_.set_clock(true);
            ++clocks;

            if (run.cut ? sources_[0].sent == run.cut : done && quiet >= run.tail) break;
            if (quiet > run.patience) {
                fault = "the design hangs";
                break;
            }
        }
        std::string samples, probes;
        for (Sink& sink : sinks_) append(samples, "[" + sink.samples + "]");
        if (watching)
            for (Probe& probe : probes_)
                append(probes, '"' + probe.prefix + "\":[" + probe.beats + "]");
        return "{\"first_input\":" + std::to_string(first_input) +
               ",\"inputs\":" + std::to_string(sent) + ",\"clocks\":" + std::to_string(clocks) +
               ",\"fault\":\"" + fault + "\",\"samples\":[" + samples +
               "],\"probes\":{" + probes + "}}";
    }

private:
    Pins pins_;
    std::string top_, kind_;
    std::vector<Source> sources_;
    std::vector<Sink> sinks_;
    std::vector<Probe> probes_;
    std::ofstream progress_{"progress"};
};

}  // namespace twncc

int main() {
    std::ifstream script("runs.txt");
    std::ofstream records("records.jsonl");
    const auto player = std::make_unique<twncc::Player>(script);
    for (twncc::Run run; script >> run;) records << player->play(run) << std::endl;
    return !records;
}
