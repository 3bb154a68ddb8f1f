package bench;

import static bench.Generator.GOLDEN;

import java.util.Locale;
import java.util.concurrent.atomic.LongAccumulator;

/** The timed span, in nanoseconds, and the count and checksum of the outputs. */
record Total(long first, long last, long outputs, long checksum) {
    static final Total NONE = new Total(Long.MAX_VALUE, Long.MIN_VALUE, 0, 0);
    private static final LongAccumulator FIRST = new LongAccumulator(Math::min, Long.MAX_VALUE);

    /** Called by each source instance just before its first record. */
    static void startClock() {
        FIRST.accumulate(System.nanoTime());
    }

    /** The figures of a sink instance that has just had its last output. */
    static Total untilNow(long outputs, long checksum) {
        return new Total(FIRST.get(), System.nanoTime(), outputs, checksum);
    }

    static long hash(Row row) {
        return Generator.mix(((row.a * GOLDEN + row.b) * GOLDEN + row.c) * GOLDEN + row.d);
    }

    Total add(Total other) {
        return new Total(
                Math.min(first, other.first),
                Math.max(last, other.last),
                outputs + other.outputs,
                checksum + other.checksum);
    }

    void print(Args args) {
        System.out.printf(
                Locale.ROOT,
                "{\"workload\":\"%s\",\"records\":%d,\"outputs\":%d,"
                        + "\"checksum\":\"%016x\",\"seconds\":%.6f}%n",
                args.workload(),
                args.records(),
                outputs,
                checksum,
                (last - first) / 1e9);
    }
}
