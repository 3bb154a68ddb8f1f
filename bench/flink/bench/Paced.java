package bench;

import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.connector.source.SourceOutput;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.util.Collector;

/**
 * Temp-jump on an open-loop source, with the latency of each output from when its record was due.
 *
 * <p>A record's index travels as its timestamp. Times are in microseconds.
 */
record Paced(long rate, long records) implements Serializable {
    private static final long SECOND = 1_000_000;
    /** Records are released at the multiples of this. */
    private static final long TICK = 100;
    /** A source that has not ended so long after its last record was due gives up. */
    private static final long PATIENCE = 500_000;
    private static final long BUCKET = 10;

    static DataStream<Row> build(Inputs inputs) {
        Args args = inputs.args();
        Generator generator = args.generator();
        var paced = new Paced(args.rate(), args.records());
        IndexFeed.Emitter emitter = (i, out) -> out.collect(generator.event(i, Spec.FEW_KEYS), i);
        var readings = inputs.untimed((instance, parallelism) ->
                new Feed(paced, new IndexFeed(paced.records, instance, parallelism, emitter)));
        return TempJump.of(readings, inputs).process(new Latencies(paced, args.warmUp(), args.histogram()));
    }

    private long due(long index) {
        return index * SECOND / rate;
    }

    /** The first index that has not been released at this time. */
    private long released(long time) {
        return (time - time % TICK) * rate / SECOND;
    }

    /** It starts when it is first used, which is at the first read. One thread ticks for all. */
    private static final class Clock {
        private static final long START = System.nanoTime();
        private static volatile CompletableFuture<Void> nextTick = new CompletableFuture<>();

        static {
            Thread ticker = new Thread(Clock::tick, "ticker");
            ticker.setDaemon(true);
            ticker.start();
        }

        static long now() {
            return (System.nanoTime() - START) / 1_000;
        }

        private static void tick() {
            while (true) {
                LockSupport.parkNanos((TICK - now() % TICK) * 1_000);
                var tick = nextTick;
                nextTick = new CompletableFuture<>();
                tick.complete(null);
            }
        }
    }

    private static final class Feed implements FeedSource.Feed<Event> {
        private final Paced paced;
        private final IndexFeed indices;
        private CompletableFuture<Void> available = FeedSource.AT_ONCE;

        Feed(Paced paced, IndexFeed indices) {
            this.paced = paced;
            this.indices = indices;
        }

        @Override
        public boolean emit(SourceOutput<Event> output) {
            // Taken before the time, so that no tick is missed.
            var tick = Clock.nextTick;
            long time = Clock.now();
            boolean more = indices.emitBelow(Math.min(paced.released(time), paced.records), output);
            available = more ? FeedSource.AT_ONCE : tick;
            return indices.position() < paced.records && time <= paced.due(paced.records) + PATIENCE;
        }

        @Override
        public CompletableFuture<Void> available() {
            return available;
        }

        @Override
        public long position() {
            return indices.position();
        }
    }

    /** Runs in the sink's chain. At the end it appends a line "microseconds count" for each bucket. */
    private static final class Latencies extends ProcessFunction<Row, Row> {
        private final Paced paced;
        private final long warmUp;
        private final String file;
        private long[] counts = new long[0];

        Latencies(Paced paced, long warmUp, String file) {
            this.paced = paced;
            this.warmUp = warmUp;
            this.file = file;
        }

        @Override
        public void processElement(Row row, Context context, Collector<Row> out) {
            long index = context.timestamp();
            int bucket = (int) ((Clock.now() - paced.due(index) + BUCKET - 1) / BUCKET);
            if (bucket >= counts.length) {
                counts = Arrays.copyOf(counts, 2 * bucket + 1);
            }
            // Without a branch, which would have the JIT compiler start again when the warm-up ends.
            counts[bucket] += (warmUp - 1 - index) >>> 63;
            out.collect(row);
        }

        @Override
        public void close() throws IOException {
            var lines = new StringBuilder();
            for (int bucket = 0; bucket < counts.length; bucket++) {
                if (counts[bucket] > 0) {
                    lines.append(bucket * BUCKET).append(' ').append(counts[bucket]).append('\n');
                }
            }
            // A long text is written in several pieces.
            synchronized (Latencies.class) {
                Files.writeString(Path.of(file), lines, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
            }
        }
    }
}
